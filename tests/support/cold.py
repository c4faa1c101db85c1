"""Tables whose rows leave Redis."""

import re
import tomllib

from support.deployment import Deployment
from support.stack import eventually

# Rows go as soon as PostgreSQL has them.
EAGER = "1ms"


def with_eviction(config: str, after: str = EAGER) -> str:
    """Gives `evict_after` to every table of the configuration that can have it."""

    def extend(heading: re.Match[str]) -> str:
        [name] = tomllib.loads(heading[0])["tables"]
        table = tomllib.loads(config)["tables"][name]
        is_collection = table.get("layout") in ("map", "set")
        if "owner" in table or is_collection or table.get("place") == "postgres":
            return heading[0]
        return f'{heading[0]}\nevict_after = "{after}"'

    config = re.sub(r"^evict_after = .*\n", "", config, flags=re.MULTILINE)
    return re.sub(r'^\[tables\.(\w+|"[^"]*")\]$', extend, config, flags=re.MULTILINE)


def await_all_cold(d: Deployment) -> None:
    eventually(lambda: not d.sql("SELECT FROM cellsync.resident LIMIT 1") and is_flushed(d), "cold")


def is_flushed(d: Deployment) -> bool:
    return d.one("SELECT position FROM cellsync.state") in d.common.get("cellsync::position")


def resident(d: Deployment, table: str) -> set[int]:
    return {int(key) for cell in d.cells.values() for key in cell.smembers(f"{table}::keys")}

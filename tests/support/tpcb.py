"""pgbench's TPC-B workload, as events."""

import json
import random
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from support.deployment import Deployment
from support.stack import postgres_program

TABLES = """
[tables.pgbench_accounts]
[tables.pgbench_branches]
[tables.pgbench_tellers]
[tables.pgbench_history]
"""


class Transfer(NamedTuple):
    aid: int
    tid: int
    bid: int
    delta: int

    def event(self) -> str:
        def add(table: str, key: int, column: str) -> dict[str, object]:
            return {"op": "update", "table": table, "key": key, "incr": {column: self.delta}}

        ops = [
            add("pgbench_accounts", self.aid, "abalance"),
            add("pgbench_tellers", self.tid, "tbalance"),
            add("pgbench_branches", self.bid, "bbalance"),
            {"op": "insert", "table": "pgbench_history", "set": self._asdict()},
        ]
        return json.dumps({"ops": ops}, separators=(",", ":"))


def initialise(deployment: Deployment, scale: int) -> None:
    command = [postgres_program("pgbench"), "-i", "-q", "-s", str(scale), deployment.url]
    subprocess.run(command, check=True, capture_output=True)
    deployment.sql(
        "ALTER TABLE pgbench_history ADD hid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
        " ALTER mtime SET DEFAULT now()"
    )


def transfers(count: int, scale: int, seed: int) -> Iterator[Transfer]:
    pick = random.Random(seed).randint
    for _ in range(count):
        yield Transfer(
            pick(1, 100_000 * scale), pick(1, 10 * scale), pick(1, scale), pick(-5000, 5000)
        )

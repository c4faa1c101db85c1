"""A pipeline on the configuration that `cellsync init` prints."""

import tomllib
from collections.abc import Callable
from typing import Any

from support.deployment import Deployment


def adopt(d: Deployment, *arguments: str, change: Callable[[str], str] = str) -> dict[str, Any]:
    """Runs init, and migrates with what it prints. Gives that too, as parsed tables."""
    text = change(d.cli("init", "--postgres", d.url, *arguments).stdout)
    d.config.write_text(text)
    d.env |= d.stack.env | {"CELLSYNC_POSTGRES": d.url}
    d.journal = f"cellsync-{d.name}.journal"
    d.cli("migrate")
    return dict(tomllib.loads(text)["tables"])

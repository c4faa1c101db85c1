"""A master, a replica and a Sentinel, on loopback."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import redis

from support.stack import eventually, free_port


class Watched(NamedTuple):
    master: Any
    replica: Any
    sentinel: Any
    address: dict[str, Any]  # As the configuration gives it.


@contextmanager
def redis_server(directory: Path, port: int, settings: str, *arguments: str) -> Iterator[Any]:
    path = directory / f"redis{port}.conf"
    path.write_text(f"bind 127.0.0.1\nport {port}\ndbfilename {port}.rdb\n{settings}\n")
    with subprocess.Popen(
        ["redis-server", path, *arguments], cwd=directory, stdout=subprocess.DEVNULL
    ) as process:

        def listens() -> bool:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True
            return False

        try:
            eventually(listens)
            yield redis.Redis("127.0.0.1", port, decode_responses=True, protocol=2)
        finally:
            process.kill()


@contextmanager
def watched_master(directory: Path) -> Iterator[Watched]:
    with ExitStack() as servers:
        port = free_port()
        master = servers.enter_context(redis_server(directory, port, "repl-diskless-sync-delay 0"))
        replica = servers.enter_context(
            redis_server(directory, free_port(), f"replicaof 127.0.0.1 {port}")
        )
        eventually(lambda: replica.info("replication")["master_link_status"] == "up")
        watching, sentinel_port = f"sentinel monitor main 127.0.0.1 {port} 1", free_port()
        sentinel = servers.enter_context(
            redis_server(directory, sentinel_port, watching, "--sentinel")
        )
        eventually(
            lambda: [
                r for r in sentinel.sentinel_slaves("main") if r.get("master-link-status") == "ok"
            ]
        )
        yield Watched(
            master,
            replica,
            sentinel,
            {"master": "main", "sentinels": [f"redis://127.0.0.1:{sentinel_port}"]},
        )

"""The real servers, run by scripts/stack."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import redis

ROOT = Path(__file__).resolve().parents[2]
REDIS_SERVERS = ("common", "finder", "cell1", "cell2", "cell3")

T = TypeVar("T")


def eventually(
    probe: Callable[[], T], what: str = "", timeout: float = 90, pause: float = 0.02
) -> T:
    """Returns the first true result. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"never happened: {what or probe}")
        time.sleep(pause)
    return result


def own_ports() -> Iterator[int]:
    """Below both the ephemeral range and the stacks', and different for each of pytest's workers."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(2000 + worker, 12000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return itertools.cycle(random.SystemRandom().sample(ports, len(ports)))


PORTS = own_ports()


def free_port() -> int:
    while True:
        port = next(PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@cache
def programs(server: str) -> Path:
    """The folder of the programs that scripts/stack runs for "postgres" or "redis"."""
    printed = subprocess.check_output([ROOT / "scripts/stack", "programs", server], text=True)
    return Path(printed.strip())


def postgres_program(name: str) -> str:
    return str(programs("postgres") / name)


@cache
def postgres_version() -> int:
    """The major version that the stacks run."""
    printed = subprocess.check_output([postgres_program("postgres"), "--version"], text=True)
    return int(re.findall(r"\d+", printed)[0])


class Stack:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.up()
        lines = (directory / "env").read_text().splitlines()
        self.env = dict(line.removeprefix("export ").split("=", 1) for line in lines)
        self.kafka = self.env["CELLSYNC_KAFKA"]
        self.postgres = self.env["CELLSYNC_POSTGRES"]

    def up(self, *servers: str) -> None:
        subprocess.run([ROOT / "scripts/stack", "up", self.directory, *servers], check=True)

    def down(self, *servers: str) -> None:
        subprocess.run([ROOT / "scripts/stack", "down", self.directory, *servers], check=True)

    def url(self, server: str) -> str:
        return self.env[f"CELLSYNC_{server.upper()}"]

    def redis(self, server: str, **options: Any) -> Any:
        return redis.Redis.from_url(
            self.url(server), decode_responses=True, protocol=2, socket_timeout=300, **options
        )

    def pid(self, server: str) -> int:
        return int((self.directory / f"{server}.pid").read_text())

    def family(self, server: str) -> list[int]:
        """The server's process and its children."""
        return family_of(self.pid(server))

    def kill(self, server: str) -> None:
        """Ends it with no chance to clean up."""
        pids = kill_family(self.pid(server))
        eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), "the end")

    @contextmanager
    def frozen(self, server: str) -> Iterator[None]:
        os.kill(self.pid(server), signal.SIGSTOP)
        pids = self.family(server)
        signal_all(pids, signal.SIGSTOP)
        try:
            yield
        finally:
            signal_all(pids, signal.SIGCONT)

    @contextmanager
    def without(self, *servers: str) -> Iterator[None]:
        self.down(*servers)
        try:
            yield
        finally:
            self.up(*servers)

    def empty_redis(self) -> None:
        for server in REDIS_SERVERS:
            self.redis(server).flushall()


def cpu_seconds(pid: int) -> float:
    """Of the process and its finished children. Zero once it has gone."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def family_of(pid: int) -> list[int]:
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def kill_family(pid: int) -> list[int]:
    os.kill(pid, signal.SIGSTOP)
    pids = family_of(pid)
    signal_all(pids, signal.SIGKILL)
    return pids


def signal_all(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            continue

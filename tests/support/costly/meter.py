"""Runs a daemon or a command under caps on memory and time, and says what it cost."""

import http.client
import itertools
import json
import resource
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.costly.counters import server_counts
from support.deployment import STEADY, Daemon, Deployment
from support.events import Op
from support.monitoring import Endpoint

CAP_MB = 2048
CAP_SECONDS = 120
POLL_SECONDS = 0.003


class PastCapError(Exception):
    """The process was killed for the memory or time that it took."""


@dataclass
class Cost:
    seconds: float = 0
    # Of a whole command, or of a daemon's loop.
    cpu_seconds: float = 0
    # Only where a workload is about it.
    postgres_cpu_seconds: float = 0
    peak_mb: float = 0
    # The longest gap between two answers of /healthz, if it was asked.
    standstill_ms: float | None = None
    # The growth of each of `server_counts`, for a daemon.
    counts: Counter[str] = field(default_factory=Counter)


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: {found!r:.300}, and should be {wanted!r:.300}")


def produce(d: Deployment, events: Iterable[Op]) -> None:
    d.produce((0, json.dumps(event)) for event in events)


def stored_events(d: Deployment) -> int:
    """How many events PostgreSQL has, applied or rejected."""
    return int(d.one("SELECT seq FROM cellsync.state"))


def rejections(d: Deployment) -> dict[str, int]:
    return dict(d.sql("SELECT code, count(*) FROM cellsync.rejected GROUP BY code"))


@contextmanager
def repeating(step: Callable[[], None]) -> Iterator[None]:
    """Calls `step` every few milliseconds, on a thread."""
    done = threading.Event()

    def repeat() -> None:
        step()
        while not done.wait(POLL_SECONDS):
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def capped(process: subprocess.Popen[bytes], cost: Cost) -> Iterator[None]:
    """Notes the peak memory. A limit on address space would count what is reserved but unused."""
    deadline = time.monotonic() + CAP_SECONDS
    passed: list[str] = []

    def look() -> None:
        with suppress(OSError):
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    cost.peak_mb = int(line.split()[1]) / 1024
        if cost.peak_mb > CAP_MB:
            passed.append(f"over {CAP_MB:,} MB")
        if time.monotonic() > deadline:
            passed.append(f"over {CAP_SECONDS} s")
        if passed:
            process.kill()

    try:
        with repeating(look):
            yield
    finally:
        # This is the cause of whatever else went wrong.
        if passed:
            raise PastCapError(passed[0])


@contextmanager
def probing(endpoint: Endpoint, cost: Cost) -> Iterator[None]:
    """The loop answers /healthz, so the gaps between answers show how long it stands still."""
    answered: list[float] = []

    def ask() -> None:
        with suppress(http.client.HTTPException):
            if endpoint.get("/healthz")[0] == 200:
                answered.append(time.monotonic())

    with repeating(ask):
        yield
    ask()
    gaps = (later - earlier for earlier, later in itertools.pairwise(answered))
    cost.standstill_ms = 1000 * max(gaps, default=0)


def loop_cpu_seconds(daemon: Daemon) -> float:
    """Of the main thread. Unlike /proc/PID/stat, this is not rounded to ticks."""
    nanoseconds = Path(f"/proc/{daemon.process.pid}/schedstat").read_text().split()[0]
    return int(nanoseconds) / 1e9


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Run:
    """A daemon that is being measured. `cost` is complete once the daemon has stopped."""

    def __init__(self, d: Deployment, daemon: Daemon) -> None:
        self.d = d
        self.daemon = daemon
        self.cost = Cost()
        self.began = time.monotonic()

    def restart_clock(self) -> None:
        self.began = time.monotonic()

    def wait(self, probe: Callable[[], object]) -> None:
        """The cap on time ends a wait that would never end."""
        while not probe():
            if (code := self.daemon.process.poll()) is not None:
                raise AssertionError(f"the daemon exited with {code}:\n{self.daemon.log()[-2000:]}")
            time.sleep(POLL_SECONDS)

    def await_outcome(self, event_id: str) -> None:
        self.wait(lambda: self.d.common.exists(f"cellsync::outcome:{event_id}"))

    def await_stored(self, events: int) -> None:
        self.wait(lambda: stored_events(self.d) >= events)


class Meter:
    """`deploy` makes a pipeline that is not yet migrated, from a schema and its tables."""

    def __init__(
        self,
        deploy: Callable[[str, str], Deployment],
        *,
        probes_loop: bool = False,
        limits: dict[str, Any] | None = None,
    ) -> None:
        self._deploy = deploy
        self._probes_loop = probes_loop
        self._limits = limits or {}
        self.deployments: list[Deployment] = []

    def deploy(self, schema: str, tables: str, *, migrate: bool = True) -> Deployment:
        """Redis then belongs to the new pipeline alone."""
        d = self._deploy(f"{schema}; ANALYZE", tables)
        self.deployments.append(d)
        d.stack.empty_redis()
        # With the default interval, the wait for the last flush would be most of a small run.
        d.configure(postgres={"flush_interval": "100ms"}, limits=STEADY | self._limits)
        if migrate:
            d.cli("migrate")
        return d

    @contextmanager
    def daemon(self, d: Deployment) -> Iterator[Run]:
        """Starts a daemon and stops it afterwards. The clock runs from when it is active."""
        counts_before = server_counts(d)
        endpoint = Endpoint()
        run = Run(d, d.spawn("--listen", endpoint.address))
        with ExitStack() as watchers:
            watchers.enter_context(capped(run.daemon.process, run.cost))
            if self._probes_loop:
                watchers.enter_context(probing(endpoint, run.cost))
            run.wait(lambda: "active" in run.daemon.roles())
            run.restart_clock()
            yield run
            run.cost.seconds = time.monotonic() - run.began
            run.cost.cpu_seconds = loop_cpu_seconds(run.daemon)
        run.daemon.stop()
        run.cost.counts = server_counts(d) - counts_before

    def backlog(self, d: Deployment, events: list[Op]) -> Cost:
        """A daemon starts with these events waiting, and runs until PostgreSQL has them."""
        goal = stored_events(d) + len(events)
        produce(d, events)
        with self.daemon(d) as run:
            run.await_stored(goal)
        return run.cost

    def command(self, d: Deployment, *arguments: str) -> tuple[Cost, str]:
        """Also returns what the command printed."""
        cost = Cost()
        began, cpu_before = time.monotonic(), children_cpu_seconds()
        process = subprocess.Popen(
            d.command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=d.env
        )
        with capped(process, cost):
            printed, complaints = process.communicate()
        cost.seconds = time.monotonic() - began
        cost.cpu_seconds = children_cpu_seconds() - cpu_before
        expect(process.returncode, 0, f"the exit status after {complaints[-2000:]!r}")
        return cost, printed.decode()

"""Timed runs of cellsync and of pgbench."""

import re
import subprocess
import time
import uuid
from collections.abc import Iterable

from bench.results import Results, require
from support.deployment import Deployment
from support.monitoring import Endpoint
from support.stack import REDIS_SERVERS, cpu_seconds, eventually, postgres_program

PGBENCH_SECONDS = 8


OTHER = "{}, other build"

# A Kafka key and a value.
Record = tuple[int, str]


def producer_command(d: Deployment) -> list[str]:
    return ["kcat", "-P", "-K", "|", "-b", d.stack.kafka, "-t", d.topic]


def as_lines(records: Iterable[Record]) -> str:
    return "".join(f"{key}|{value}\n" for key, value in records)


def send(d: Deployment, records: Iterable[Record]) -> None:
    subprocess.run(producer_command(d), input=as_lines(records), text=True, check=True)


def settle(d: Deployment) -> None:
    """So that no run pays for the one before."""
    d.sql("VACUUM ANALYZE")
    d.sql("CHECKPOINT")


def server_cpu(d: Deployment) -> dict[str, float]:
    groups = {"Redis": REDIS_SERVERS, "PostgreSQL": ["postgres"], "Kafka": ["kafka"]}
    return {
        name: sum(cpu_seconds(pid) for server in servers for pid in d.stack.family(server))
        for name, servers in groups.items()
    }


def run_cellsync(
    results: Results, workload: str, d: Deployment, events: list[Record], build: str | None = None
) -> int:
    """Times a daemon on a backlog, from the moment it is active. Returns its number of flushes."""
    workload = OTHER.format(workload) if build else workload
    send(d, events)
    settle(d)
    goal = d.one("SELECT seq FROM cellsync.state") + len(events)
    cells = [d.cells[name] for name in "12"]
    for cell in cells:
        cell.config_resetstat()
    http = Endpoint()
    daemon = d.spawn("--listen", http.address, binary=build).becomes("active")
    began, cpu_before = time.monotonic(), server_cpu(d) | {"daemon": daemon.cpu_seconds()}
    eventually(lambda: d.one("SELECT seq FROM cellsync.state") == goal, "the flush", 900)
    position = d.one("SELECT position FROM cellsync.state")
    eventually(lambda: position in d.common.get("cellsync::position"), "Redis")
    results.add(workload, "cellsync", len(events) / (time.monotonic() - began))
    for name, seconds in (server_cpu(d) | {"daemon": daemon.cpu_seconds()}).items():
        results.add(workload, f"{name} CPU", (seconds - cpu_before[name]) / len(events) * 1e6)
    percentiles = (cell.info("latencystats")["latency_percentiles_usec_exec"] for cell in cells)
    results.add(workload, "EXEC p99", max(float(found["p99"]) for found in percentiles) / 1000)
    results.add(workload, "daemon MB", daemon.memory_kb("VmHWM") / 1024)
    flushes = int(http.metric("flush_seconds_count"))
    daemon.stop()
    require(d.one("SELECT count(*) FROM cellsync.rejected") == 0, "events were rejected")
    return flushes


def require_redis_agrees(d: Deployment, table: str, key: str, column: str, keys: list[int]) -> None:
    for row_key, value in d.sql(
        f"SELECT {key}, {column} FROM {table} WHERE {key} = ANY (%s)", keys
    ):
        require(d.row(table, row_key)[column] == str(value), f"{table} {row_key} in Redis")


class Pgbench:
    """PostgreSQL alone. Each script comes with its weight; with none it runs its own TPC-B."""

    def __init__(
        self, d: Deployment, scripts: dict[str, int], clients: tuple[int, ...] = (4, 8, 16, 32)
    ) -> None:
        self.d = d
        self.command = [postgres_program("pgbench"), "-n", "-M", "prepared", "-j", "2"]
        for script, weight in scripts.items():
            path = d.directory / f"{uuid.uuid4().hex}.sql"
            path.write_text(script)
            self.command += ["-f", f"{path}@{weight}"]
        self.transactions = 0
        self.clients = max(clients, key=lambda number: self._run(number, 2))
        print(f"  pgbench is fastest with {self.clients} clients")

    def _run(self, clients: int, seconds: int) -> float:
        command = [*self.command, "-c", str(clients), "-T", str(seconds), self.d.url]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        self.transactions += int(re.findall(r"actually processed: (\d+)", output)[0])
        return float(re.findall(r"tps = ([\d.]+)", output)[0])

    def rate(self) -> float:
        settle(self.d)
        return self._run(self.clients, PGBENCH_SECONDS)

    def run(self, results: Results, workload: str) -> None:
        results.add(workload, "PostgreSQL alone", self.rate())

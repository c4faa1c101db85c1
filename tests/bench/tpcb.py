"""TPC-B through cellsync, beside pgbench on the same PostgreSQL."""

import re
import statistics
import subprocess
import time

from bench.harness import servers
from support import tpcb
from support.deployment import Deployment
from support.stack import postgres_program

SCALE = 10
EVENTS = 300_000
RUNS = 3


def pgbench_rate(url: str, clients: int) -> float:
    command = [
        postgres_program("pgbench"),
        "-n",
        "-M",
        "prepared",
        "-c",
        str(clients),
        "-j",
        "2",
        "-T",
        "6",
        url,
    ]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.findall(r"tps = ([\d.]+)", output)[0])


def cellsync_rate(deployment: Deployment, seed: int) -> float:
    transfers = list(tpcb.transfers(EVENTS, SCALE, seed))
    total = "SELECT sum(abalance) FROM pgbench_accounts"
    expected = deployment.one(total) + sum(transfer.delta for transfer in transfers)
    deployment.produce((transfer.aid % 4, transfer.event()) for transfer in transfers)
    daemon = deployment.start()
    began = time.monotonic()
    deployment.sync()
    seconds = time.monotonic() - began
    print(f"daemon CPU: {daemon.cpu_seconds() / EVENTS * 1e6:.1f} us an event")
    daemon.stop()
    if deployment.one(total) != expected:
        raise AssertionError("the balances are wrong")
    return EVENTS / seconds


def main() -> None:
    with servers() as deploy:
        direct, cached = (deploy("", tpcb.TABLES) for _ in range(2))
        for deployment in (direct, cached):
            tpcb.initialise(deployment, SCALE)
        cached.cli("migrate")
        clients = max((4, 8, 16), key=lambda count: pgbench_rate(direct.url, count))
        runs = [
            (pgbench_rate(direct.url, clients), cellsync_rate(cached, run)) for run in range(RUNS)
        ]
    alone, through = (statistics.median(rates) for rates in zip(*runs, strict=True))
    print(f"pgbench, {clients} clients: {alone:,.0f} a second")
    print(f"cellsync: {through:,.0f} a second ({through / alone:.1f} times)")


if __name__ == "__main__":
    main()

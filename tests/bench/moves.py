"""Going from two cells to three on 1,000,000 rows: speed, what events feel, and memory per row."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable

from bench.harness import servers
from bench.reading import SCHEMA, TABLES
from support.deployment import Deployment
from support.events import incr

ROWS = 1_000_000


def latencies(d: Deployment, going_on: Callable[[], bool]) -> str:
    """Publish to outcome, one event at a time."""
    producer = d.producer(**{"linger.ms": 0})
    listener = d.common.pubsub(ignore_subscribe_messages=True)
    listener.psubscribe("cellsync::outcome:*")
    times: list[float] = []
    while going_on():
        event = incr("large", 1 + len(times), gold=1) | {"id": str(time.monotonic_ns())}
        began = time.perf_counter()
        producer.produce(d.topic, json.dumps(event))
        while not listener.get_message(timeout=1):
            producer.poll(0)
        times.append(1000 * (time.perf_counter() - began))
        time.sleep(0.01)
    # The first waits for the producer's connection.
    cuts = statistics.quantiles(times[1:], n=100)
    return f"p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms"


def rebalance(d: Deployment, *arguments: str) -> None:
    before = d.cells["3"].scard("large::keys")
    began = time.monotonic()
    with subprocess.Popen(d.command("rebalance", *arguments), stdout=subprocess.DEVNULL) as process:
        felt = latencies(d, lambda: process.poll() is None)
    moved = abs(d.cells["3"].scard("large::keys") - before)
    print(
        f"rebalance {' '.join(arguments)}: {moved:,} rows, {moved / (time.monotonic() - began):,.0f} a second; {felt}"
    )


def main() -> None:
    with servers() as deploy:
        d = deploy(SCHEMA.format(ROWS), TABLES)
        d.cli("migrate")
        for name, group in (("cells", [d.cells["1"], d.cells["2"]]), ("finder", [d.finder])):
            print(
                f"{name}: {sum(server.info('memory')['used_memory'] for server in group) / ROWS:.0f} bytes a row"
            )
        d.configure(redis={"cells": {name: d.stack.url(f"cell{name}") for name in "123"}})
        d.cli("migrate")
        d.start()
        deadline = time.monotonic() + 5
        print(f"at rest: {latencies(d, lambda: time.monotonic() < deadline)}")
        rebalance(d)
        rebalance(d, "--drain", "3", "--rate", "1000000")
        d.verify()


if __name__ == "__main__":
    main()

"""The longest wait for an outcome while something changes or fails, and the rate on Redis Cluster."""

import argparse
import copy
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.harness import servers
from bench.results import RUNS, Results, require
from bench.running import send, settle
from support.cluster import Cluster
from support.deployment import Deployment
from support.redis_cluster import RedisCluster
from support.stack import REDIS_SERVERS, cpu_seconds, eventually
from support.waits import Waits, keys_on

Deploy = Callable[[str, str], Deployment]

RATE = 2000
BACKLOG = 600_000
TABLES = "[tables.account]\n"
WAIT = "longest wait, s"


def accounts(rows: int) -> str:
    return f"""CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0, level int NOT NULL);
        INSERT INTO account SELECT n, 0, n % 100 FROM generate_series(1, {rows}) n"""


def start(deploy: Deploy, rows: int) -> Deployment:
    d = deploy(accounts(rows), TABLES)
    d.stack.empty_redis()
    d.cli("migrate")
    return d


def measure_changes(results: Results, deploy: Deploy) -> None:
    rows = 1_000_000
    d = start(deploy, rows)
    daemon = d.start()
    for run in range(results.times):
        for change in ("a column", "an index"):
            with Waits(d, range(1, rows, 97), RATE) as waits:
                began, built = time.monotonic(), daemon.log().count("Redis has followed")
                if change == "a column":
                    d.sql(f"ALTER TABLE account ADD extra{run} int NOT NULL DEFAULT 1")
                else:
                    d.tables += f'indexes.by_gold{run} = {{ by = "level", order = "gold" }}\n'
                    d.configure()
                    d.cli("migrate")
                while daemon.log().count("Redis has followed") == built:
                    time.sleep(0.1)
                results.add(f"adding {change}", "until it is whole, s", time.monotonic() - began)
                waits.go_on(RATE)
            results.add(f"adding {change}", WAIT, waits.longest())
    d.verify()
    daemon.stop()


def rate_on_backlog(d: Deployment, rows: int, with_ids: bool = False) -> float:
    """Of a daemon that starts now, until PostgreSQL has it all."""
    event = '{{{}"op": "update", "table": "account", "key": {}, "incr": {{"gold": 1}}}}'
    seq = d.one("SELECT seq FROM cellsync.state")
    keys = [1 + n * 7919 % rows for n in range(BACKLOG)]
    ids = (f'"id": "{seq + n}", ' if with_ids else "" for n in range(BACKLOG))
    send(d, ((key, event.format(name, key)) for key, name in zip(keys, ids, strict=True)))
    settle(d)
    daemon = d.spawn().becomes("active")
    began = time.monotonic()
    eventually(lambda: d.one("SELECT seq FROM cellsync.state") == seq + BACKLOG, "the flush", 900)
    rate = BACKLOG / (time.monotonic() - began)
    daemon.stop()
    return rate


def measure_frozen_cell(results: Results, deploy: Deploy) -> None:
    rows = 1_000_000
    d = start(deploy, rows)
    away, there = keys_on(d, "1"), keys_on(d, "2")
    for _ in range(results.times):
        daemon = d.start()
        with Waits(d, away, RATE // 2), Waits(d, there, RATE // 2) as others:
            with d.stack.frozen("cell1"):
                time.sleep(8)
            time.sleep(3)
        results.add("a frozen cell", WAIT, others.longest())
        daemon.stop()
        usual = rate_on_backlog(d, rows)
        with d.stack.frozen("cell1"):
            results.add(
                "a frozen cell", "share of the usual rate", rate_on_backlog(d, rows) / usual
            )
        began = time.monotonic()
        daemon = d.start()
        results.add("a frozen cell", f"catching up {BACKLOG:,} events, s", time.monotonic() - began)
        daemon.stop()
    d.cli("verify")


def measure_takeover(results: Results, deploy: Deploy) -> None:
    d = start(deploy, 100_000)
    active = d.start()
    before = active.cpu_seconds()
    time.sleep(5)
    results.add("an idle daemon", "% of a core", 20 * (active.cpu_seconds() - before))
    for blow in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP):
        for _ in range(results.times):
            standby = d.spawn().becomes("standing by")
            with Waits(d, range(1, 100_000), RATE) as waits:
                waits.go_on(RATE)
                active.process.send_signal(blow)
                waits.go_on(RATE)
            results.add(f"the daemon gets {blow.name}", WAIT, waits.longest())
            active.kill()
            active = standby
    d.verify()
    active.stop()


def longest_wait_of_bare_producer(d: Deployment, topic: str, strike: Callable[[], None]) -> float:
    producer = d.producer(**{"linger.ms": 0, "reconnect.backoff.max.ms": 1000})
    waits: list[float] = []
    began, has_struck = time.monotonic(), False
    while time.monotonic() < began + 4 or len(producer) > 10:
        producer.produce(topic, b"x", on_delivery=lambda _, sent: waits.append(sent.latency() or 0))
        producer.poll(0)
        time.sleep(0.005)
        if not has_struck and time.monotonic() > began + 2:
            strike()
            has_struck = True
    producer.flush(60)
    return max(waits)


def measure_lost_leader(results: Results, deploy: Deploy) -> None:
    stack = copy.copy(deploy("", "").stack)
    with tempfile.TemporaryDirectory() as directory:
        kafka = Cluster(stack, Path(directory))
        stack.kafka = ",".join(kafka.addresses.values())
        try:
            kafka.open()
            kafka.start(3)
            for _ in range(results.times):
                kafka.start(2)
                stack.empty_redis()
                d = Deployment(stack, Path(directory), accounts(10_000), TABLES)
                d.use_default_settings()
                kafka.prepare(d, journal_leader=2)
                kafka.create(d.name, [[2, 3, 1]])
                d.cli("migrate")
                daemon = d.start()
                with Waits(d, range(1, 10_000), RATE // 4) as waits:
                    bare = longest_wait_of_bare_producer(d, d.name, lambda: kafka.kill(2))
                    waits.go_on()
                results.add("the journal's leader killed", WAIT, waits.longest())
                results.add("the journal's leader killed", "a bare producer's, s", bare)
                d.verify()
                daemon.stop()
        finally:
            kafka.close()


def measure_cluster(results: Results, deploy: Deploy) -> None:
    rows = 500_000
    separate = start(deploy, rows)
    cluster = RedisCluster(separate.stack)
    clustered = deploy(accounts(rows), TABLES)
    cluster.serve(clustered, cells=2)
    # The separate servers have no replicas either.
    masters = cluster.masters()
    separate.stack.down(*(node for node in cluster.nodes if node not in masters))
    clustered.cli("migrate")
    for _ in range(results.times):
        for with_ids, workload in ((False, "Cluster"), (True, "Cluster, with outcomes")):
            rates = []
            for d, names in ((clustered, masters), (separate, list(REDIS_SERVERS))):
                pids = [d.stack.pid(name) for name in names]
                before = sum(map(cpu_seconds, pids))
                rates.append(rate_on_backlog(d, rows, with_ids))
                micros = (sum(map(cpu_seconds, pids)) - before) / BACKLOG * 1e6
                results.add(workload, f"Redis CPU on {len(names)} servers, µs", micros)
            results.add(workload, "events a second", rates[0])
            results.add(workload, "share of separate servers' rate", rates[0] / rates[1])
    total = 2 * results.times * BACKLOG
    require(clustered.one("SELECT sum(gold) FROM account") == total, "the gold")


PARTS = {
    "changes": measure_changes,
    "cell": measure_frozen_cell,
    "takeover": measure_takeover,
    "leader": measure_lost_leader,
    "cluster": measure_cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench availability", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    results = Results(times=options.runs)
    with servers() as deploy:
        for part in options.only:
            PARTS[part](results, deploy)
    print("\nMedians:")
    for workload, measure in results.runs:
        print(f"{workload}: {measure}: {results.median(workload, measure):,.2f}")


if __name__ == "__main__":
    main()

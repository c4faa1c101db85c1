"""What a daemon does unasked: it drops what has expired, watches the catalog, and minds parked rows."""

import json
import time

from support.costly.counters import postgres_cpu_seconds
from support.costly.meter import Cost, Meter, expect, produce, stored_events
from support.events import Op, gold

ACCOUNTS = """
CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0);
INSERT INTO account SELECT generate_series(1, {rows})
"""
TABLES = "[tables.account]"
IDLE_SECONDS = 10
FLUSHES_BESIDE_PARKED_ROWS = 20


def rejected_events(count: int) -> list[Op]:
    return [gold(0)] * count


def events_with_ids(count: int, prefix: str) -> list[Op]:
    return [gold() | {"id": f"{prefix}{n + 1}"} for n in range(count)]


def flood_of_rejections(meter: Meter, events: int) -> Cost:
    """Runs until each has been stored, has expired and is gone."""
    d = meter.deploy(ACCOUNTS.format(rows=1), TABLES)
    d.configure(events={"keep_rejected": "1s"})
    produce(d, rejected_events(events))
    with meter.daemon(d) as run:
        run.await_stored(events)
        run.wait(lambda: d.one("SELECT min(seq) FROM cellsync.rejected") is None)
    d.verify()
    return run.cost


def flood_of_ids(meter: Meter, events: int) -> Cost:
    """Runs until each has been stored, has expired and is gone."""
    d = meter.deploy(ACCOUNTS.format(rows=1), TABLES)
    d.configure(events={"remember": "1s"})
    produce(d, events_with_ids(events, "id"))
    cpu_before = postgres_cpu_seconds(d)
    with meter.daemon(d) as run:
        run.await_stored(events)
        run.wait(lambda: d.one("SELECT min(seq) FROM cellsync.outcomes") is None)
        run.cost.postgres_cpu_seconds = postgres_cpu_seconds(d) - cpu_before
    expect(d.one("SELECT gold FROM account"), events, "gold")
    d.verify()
    return run.cost


def idle_tables(meter: Meter, tables: int) -> Cost:
    """The counts leave out what it takes to start and stop."""
    names = [f"table{n + 1}" for n in range(tables)]
    columns = "id serial PRIMARY KEY, name text UNIQUE, gold int NOT NULL CHECK (gold >= 0)"
    d = meter.deploy(
        ";".join(f"CREATE TABLE {name} ({columns})" for name in names),
        "\n".join(f"[tables.{name}]" for name in names),
    )
    with meter.daemon(d) as start_and_stop:
        pass
    with meter.daemon(d) as run:
        cpu_before = postgres_cpu_seconds(d)
        # There is nothing to wait for: the passing of time is the workload.
        time.sleep(IDLE_SECONDS)
        run.cost.postgres_cpu_seconds = postgres_cpu_seconds(d) - cpu_before
    run.cost.counts -= start_and_stop.cost.counts
    return run.cost


def flushes_beside_parked_rows(meter: Meter, parked: int) -> Cost:
    """Each flush changes one row that is parked and one that is not."""
    free_row = parked + 1
    d = meter.deploy(ACCOUNTS.format(rows=free_row), TABLES)
    d.unguarded(f"UPDATE account SET gold = -1 WHERE id <= {parked}")
    meter.backlog(d, [gold(n + 1) for n in range(parked)])
    expect(len(d.listed("parked")), parked, "parked rows")
    d.sql("ANALYZE")
    d.configure(postgres={"flush_interval": "0s"})
    producer = d.producer(**{"linger.ms": 0})
    producer.list_topics(d.topic, timeout=60)
    with meter.daemon(d) as run:
        for _ in range(FLUSHES_BESIDE_PARKED_ROWS):
            goal = stored_events(d) + 1
            producer.produce(d.topic, json.dumps({"ops": [gold(1), gold(free_row)]}), partition=0)
            run.await_stored(goal)
    d.cli("parked", "retry", "--overwrite", "--yes")
    total = parked + 2 * FLUSHES_BESIDE_PARKED_ROWS
    expect(d.one("SELECT sum(gold) FROM account"), total, "gold")
    d.verify()
    return run.cost

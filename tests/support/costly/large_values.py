"""Large rows, and events that are larger than they look."""

import json

from support.costly.counters import journal_bytes
from support.costly.meter import Cost, Meter, expect, rejections
from support.events import Op, incr

ROW_BYTES = 500_000
MOST_BYTES_TOUCHED = 64 * 2**20
SHORT_ROWS = 50
PADDED_EVENT_BYTES = 100_000


def documents(
    rows: int, row_bytes: int = ROW_BYTES, layout: str = "hash", short_rows: int = 0
) -> tuple[str, str]:
    """A schema and its tables: a counter beside a long text, which differs from row to row."""
    schema = f"""
    CREATE TABLE doc (id int PRIMARY KEY, views int NOT NULL DEFAULT 0, body text);
    INSERT INTO doc SELECT n, 0, repeat(md5(n::text), CASE WHEN n > {short_rows} THEN {row_bytes // 32} ELSE 1 END)
    FROM generate_series(1, {short_rows + rows}) n
    """
    place = "common" if layout == "map" else "cells"
    return schema, f'[tables.doc]\nlayout = "{layout}"\nplace = "{place}"'


def view(row: int) -> Op:
    return incr("doc", row, views=1)


def backlog_on_large_rows(meter: Meter, rows: int) -> Cost:
    d = meter.deploy(*documents(rows))
    cost = meter.backlog(d, [view(n + 1) for n in range(rows)])
    expect(d.sql("SELECT views, count(*) FROM doc GROUP BY views"), [(1, rows)], "views")
    d.verify()
    return cost


def event_on_one_huge_row(meter: Meter, ops: int) -> Cost:
    d = meter.deploy(*documents(1, row_bytes=3_600_000))
    cost = meter.backlog(d, [{"ops": [view(1)] * ops}])
    expect(rejections(d), {}, "rejections")
    expect(d.sql("SELECT views, length(body) FROM doc"), [(ops, 3_600_000)], "the row")
    d.verify()
    return cost


def event_on_many_large_rows(meter: Meter, rows: int) -> Cost:
    d = meter.deploy(*documents(rows))
    cost = meter.backlog(d, [{"ops": [view(n + 1) for n in range(rows)]}])
    fits = rows * ROW_BYTES <= MOST_BYTES_TOUCHED
    expect(rejections(d), {} if fits else {"too_large": 1}, "rejections")
    expect(d.one("SELECT sum(views) FROM doc"), rows if fits else 0, "views")
    d.verify()
    return cost


def swelling_events(meter: Meter, events: int, applied: bool = True) -> Cost:
    """Each has 11 KB of numbers that are 16 MB once read. Unless `applied`, its row is missing."""
    schema = "CREATE TABLE doc (id int PRIMARY KEY, data jsonb); INSERT INTO doc VALUES (1)"
    d = meter.deploy(schema, "[tables.doc]")
    numbers = ",".join(["1e9999"] * 1600)
    key = 1 if applied else 2
    start = f'{{"op": "update", "table": "doc", "key": {key}, "set": {{"data": '
    d.produce((0, f"{start}[{n + 1},{numbers}]}}}}") for n in range(events))
    with meter.daemon(d) as run:
        run.await_stored(events)
    expect(rejections(d), {} if applied else {"not_found": events}, "rejections")
    expect(d.one("SELECT data -> 0 FROM doc"), events if applied else None, "the first number")
    d.verify()
    return run.cost


def packed_events(meter: Meter, megabytes: int) -> Cost:
    """Increments padded with spaces, of which zstd leaves next to nothing."""
    d = meter.deploy(*documents(1, row_bytes=32))
    events = megabytes * 1_000_000 // PADDED_EVENT_BYTES
    padded = json.dumps(view(1)).ljust(PADDED_EVENT_BYTES).encode()
    producer = d.producer(**{"compression.type": "zstd", "linger.ms": 100})
    for sent in range(1, events + 1):
        producer.produce(d.topic, padded, partition=0)
        if sent % 500 == 0 or sent == events:
            expect(producer.flush(120), 0, "undelivered events")
    with meter.daemon(d) as run:
        run.await_stored(events)
    expect(d.one("SELECT views FROM doc"), events, "views")
    d.verify()
    return run.cost


def command_on_large_rows(meter: Meter, rows: int, command: str) -> Cost:
    """Short rows come first, so a reader that goes by them expects short rows."""
    d = meter.deploy(*documents(rows, short_rows=SHORT_ROWS), migrate=command != "migrate")
    if command == "query":
        cost, printed = meter.command(d, "query", "--json", "SELECT * FROM doc")
        found = sorted((row["id"], row["body"]) for row in map(json.loads, printed.splitlines()))
        expect(found, d.sql("SELECT id, body FROM doc ORDER BY id"), "the rows")
        return cost
    cost, _ = meter.command(d, command)
    if command != "verify":
        d.cli("verify")
    return cost


def increments_beside_text(meter: Meter, increments: int, layout: str = "hash") -> Cost:
    """One at a time, so that each has an entry of its own."""
    d = meter.deploy(*documents(1, layout=layout))
    producer = d.producer(**{"linger.ms": 0})
    producer.list_topics(d.topic, timeout=60)
    with meter.daemon(d) as run:
        for n in range(increments):
            producer.produce(d.topic, json.dumps(view(1) | {"id": str(n)}), partition=0)
            run.await_outcome(str(n))
        run.await_stored(increments)
    run.cost.counts["journal bytes"] = journal_bytes(d)
    expect(d.sql("SELECT views, length(body) FROM doc"), [(increments, ROW_BYTES)], "the row")
    d.verify()
    return run.cost

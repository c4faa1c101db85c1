"""Listing a small table beside few and many other keys, and what a top 10 reads."""

import statistics
import time
from collections.abc import Callable

from bench.harness import servers

SCHEMA = """
CREATE TABLE small (id int PRIMARY KEY, name text);
CREATE TABLE large (id int PRIMARY KEY, gold bigint NOT NULL);
INSERT INTO small SELECT n, n FROM generate_series(1, 100) n;
INSERT INTO large SELECT n, (n::bigint * 7919) % 1000003 FROM generate_series(1, {}) n;
"""
TABLES = '[tables.small]\n[tables.large]\nindexes.by_gold = { order = "gold" }'


def median_ms(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def measure(others: int) -> None:
    with servers() as deploy:
        d = deploy(SCHEMA.format(others), TABLES)
        d.cli("migrate")
        cells = [d.cells[name] for name in "12"]

        def scan() -> None:
            for cell in cells:
                for key in cell.scan_iter("small:[0-9]*", count=1000):
                    cell.hgetall(key)

        if len(d.cli("query", "SELECT * FROM small", "--json").stdout.splitlines()) != 100:
            raise AssertionError("the listing is incomplete")
        listing = median_ms(lambda: d.cli("query", "SELECT * FROM small"), 101)
        print(
            f"beside {others:,} rows: query {listing:.1f} ms, SCAN MATCH {median_ms(scan, 5):.1f} ms"
        )
        top = d.cli("query", "--explain", "SELECT * FROM large ORDER BY gold DESC LIMIT 10").stdout
        print(
            f"  a top 10 sends {top.count('ZRANGE')} ZRANGE and reads {top.count('HGETALL')} rows"
        )


if __name__ == "__main__":
    for count in (1000, 1_000_000):
        measure(count)

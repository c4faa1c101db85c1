"""Queries with long IN lists."""

import json

from support.costly.meter import Cost, Meter, expect

SCHEMA = """
CREATE TABLE score (id int PRIMARY KEY, region int NOT NULL, league int NOT NULL, points int NOT NULL);
INSERT INTO score SELECT n, n % 701, n % 97, n * 7919 % 100003 FROM generate_series(1, {rows}) n
"""
TABLES = '[tables.score]\nindexes.ranking = { by = ["region", "league"], order = "points" }'


def first_numbers(count: int) -> str:
    return ",".join(str(n + 1) for n in range(count))


def ids_found(meter: Meter, rows: int, query: str) -> Cost:
    d = meter.deploy(SCHEMA.format(rows=rows), TABLES)
    cost, printed = meter.command(d, "query", "--json", query)
    found = [(json.loads(line)["id"],) for line in printed.splitlines()]
    expect(found, d.sql(query), "the ids")
    return cost


def one_list(meter: Meter, values: int) -> Cost:
    query = f"SELECT id FROM score WHERE id IN ({first_numbers(values)}) ORDER BY id"
    return ids_found(meter, values + 100, query)


def two_lists(meter: Meter, values_each: int) -> Cost:
    values = first_numbers(values_each)
    where = f"region IN ({values}) AND league IN ({values})"
    return ids_found(meter, 5000, f"SELECT id FROM score WHERE {where} ORDER BY points LIMIT 10")

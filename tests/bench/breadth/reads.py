"""The rate of each form of query and each endpoint that reads."""

import json
import re
import time
from typing import NamedTuple

from bench.breadth import drivers
from bench.breadth.drivers import LARGE, SMALL, Deploy
from bench.breadth.write_cases import table
from support.api import Api
from support.deployment import Deployment

SCHEMA = (
    table(
        'id int PRIMARY KEY, name text COLLATE "C" UNIQUE, team int, gold bigint, tags int[], joined int',
        "n, 'name' || n, n / 20, n * 7919 % 100003, ARRAY[n / 20], n",
    )
    + table("t_id int REFERENCES t, item int, amount int, PRIMARY KEY (t_id, item)", "n, 1, 1", "c")
    + table("id text PRIMARY KEY, body jsonb", "'doc' || n, jsonb_build_object('n', n)", "doc")
    + table("id int PRIMARY KEY, gold bigint", "n, n", "cold")
    + """CREATE INDEX ON t (team); CREATE INDEX ON t (gold); CREATE INDEX ON t USING gin (tags);
    CREATE INDEX ON t (gold DESC, joined)"""
)
TABLES = """
[tables.t]
indexes.by_team = { by = "team" }
indexes.by_tag = { by = "tags" }
indexes.by_gold = { order = "gold" }
indexes.by_name = { order = "name" }
indexes.ranking = { order = ["gold desc", "joined"] }
counters.team_gold = { by = "team", sum = "gold" }
[tables.c]
owner = "t"
layout = "map"
[tables.doc]
layout = "json"
[tables.cold]
evict_after = "30d"
"""


class Read(NamedTuple):
    name: str
    # None where PostgreSQL has nothing like it.
    sql: str | None
    path: str = "/v1/query"
    succeeds: bool = True

    def body(self) -> str:
        """A query's variables are its parameters."""
        if self.path != "/v1/query" or not self.sql:
            return ""
        names = list(dict.fromkeys(re.findall(r"\$[a-z]+", self.sql)))
        sql = re.sub(r"\$[a-z]+", lambda name: f"${names.index(name[0]) + 1}", self.sql)
        return f'{{"sql": {json.dumps(sql)}, "args": [{", ".join(names)}]}}'


READS = [
    Read("Row by key", "SELECT * FROM t WHERE id = $old", "/v1/rows/t/$old"),
    Read(
        "Row by a unique value",
        "SELECT * FROM t WHERE name = 'name' || $old",
        "/v1/rows/t?name=name$old",
    ),
    Read("Row of a map", "SELECT * FROM c WHERE t_id = $old AND item = 1", "/v1/rows/c/$old/1"),
    Read(
        "Row in JSON, by text", "SELECT * FROM doc WHERE id = 'doc' || $old", "/v1/rows/doc/doc$old"
    ),
    Read(
        "Row that is missing", "SELECT * FROM t WHERE id = $new", "/v1/rows/t/$new", succeeds=False
    ),
    Read("Row that is cold", "SELECT * FROM cold WHERE id = $old", "/v1/rows/cold/$old"),
    Read("OpenAPI description", None, "/v1/openapi.json"),
    Read("Query by key", "SELECT name, gold FROM t WHERE id = $old"),
    Read("Query with IN", "SELECT name, gold FROM t WHERE id IN ($old, $other, $few)"),
    Read("Query of an owner's rows", "SELECT item, amount FROM c WHERE t_id = $old"),
    Read("Query of a group of 20", "SELECT name, gold FROM t WHERE team = $few"),
    Read("Query of an array's element", "SELECT name FROM t WHERE $few = ANY (tags)"),
    Read(
        "Query of a prefix",
        "SELECT id FROM t WHERE name LIKE 'name77%' AND id <> $old ORDER BY name LIMIT 10",
    ),
    Read(
        "Query of 10 in a range", "SELECT name FROM t WHERE gold < $old ORDER BY gold DESC LIMIT 10"
    ),
    Read(
        "Query of a ranking's page",
        "SELECT id, gold FROM t WHERE gold < $old ORDER BY gold DESC, joined LIMIT 10",
    ),
    Read("Query with a join", "SELECT name, amount FROM t JOIN c ON t_id = id WHERE id = $old"),
    Read("Count of a range", "SELECT count(*) FROM t WHERE gold > $old"),
    Read("Count of a table", "SELECT count(*) FROM t"),
    Read("Sum from a counter", "SELECT sum(gold) FROM t WHERE team = $few"),
]


def milliseconds_in_shell(d: Deployment, read: Read) -> float | None:
    if not read.body():
        return None
    query = json.loads(drivers.filled(read.body(), LARGE, range(5, 6))[0])
    began = time.monotonic()
    d.cli("query", query["sql"], *map(str, query["args"]))
    return 1000 * (time.monotonic() - began)


def measure(deploy: Deploy, names: re.Pattern[str]) -> None:
    reads = [read for read in READS if names.search(read.name)]
    rates: dict[int, list[float]] = {}
    for rows in (SMALL, LARGE):
        with drivers.pipeline(deploy, SCHEMA, TABLES, rows) as d:
            d.cli("migrate")
            d.start()
            api = Api(d).ready()
            rates[rows] = [
                drivers.rate_over_http(api, read.path, read.body(), rows, succeeds=read.succeeds)
                for read in reads
            ]
            if rows == LARGE:
                print_table(d, reads, rates)


def print_table(d: Deployment, reads: list[Read], rates: dict[int, list[float]]) -> None:
    sizes = (f"HTTP, {rows:,} rows" for rows in rates)
    drivers.print_heading(
        "Reads a second", *sizes, "PostgreSQL alone", "Ratio", "`cellsync query`, ms"
    )
    for read, small, large in zip(reads, *rates.values(), strict=True):
        # GIN serves only this spelling.
        sql = (read.sql or "").replace("$few = ANY (tags)", "tags @> ARRAY[$few::int]")
        alone = drivers.rate_of_postgres(d, d.url, sql, LARGE) if sql else None
        ratio = large / alone if alone else None
        drivers.print_row(read.name, small, large, alone, ratio, milliseconds_in_shell(d, read))

"""The time of each command, and of SQL in a turn, over the life of a pipeline."""

import re
import subprocess
import time
from collections.abc import Callable
from functools import partial

from bench.breadth import drivers
from bench.breadth.drivers import LARGE, SMALL, Deploy
from bench.breadth.write_cases import INCREMENT, OWNED, PLAIN, UNIQUE, T, child, table
from support.api import Api
from support.deployment import Deployment

SCHEMA = (
    f"{PLAIN} {UNIQUE}; {child('ON DELETE CASCADE')} {table('id int PRIMARY KEY', 'n', 'cold')}"
)
TABLES = f"""{T}indexes.by_gold = {{ order = "gold" }}\nnotify = true
{OWNED}layout = "map"
[tables.cold]\nevict_after = "30d"
"""
IN_A_TURN = {
    "UPDATE of every row": "UPDATE t SET gold = gold + 1",
    "COPY of as many": r"\copy t (id) FROM PROGRAM 'seq 1000001 $((1000000 + ROWS))'",
    "DELETE of those": "DELETE FROM t WHERE id > 1000000",
    "TRUNCATE": "TRUNCATE c",
}
TABLE_COUNTS = (30, 300)

Times = dict[str, float]


def timed(times: Times, name: str, work: Callable[[], object]) -> None:
    began = time.monotonic()
    work()
    times[name] = time.monotonic() - began


def command(times: Times, d: Deployment, line: str, stdin: str = "", remark: str = "") -> None:
    timed(times, f"`{line}`{remark}", lambda: d.cli(*line.split(), stdin=stdin, code=(0, 1)))


def psql(d: Deployment, statement: str, rows: int) -> list[str]:
    return [
        "psql",
        "-Xq",
        "-v",
        "ON_ERROR_STOP=1",
        d.url,
        "-c",
        statement.replace("ROWS", str(rows)),
    ]


def take_turn(d: Deployment, statement: str, rows: int) -> None:
    """Returns once Redis has the change."""
    d.cli("turn", "--", *psql(d, statement, rows))
    d.sync()


def adopt(times: Times, d: Deployment) -> None:
    timed(times, "`init`", lambda: d.cli("init", "--postgres", d.url))
    for line in ("check", "explain", "migrate"):
        command(times, d, line)
    timed(times, "`run`, until it is active", d.start)
    timed(times, "`serve`, until it is ready", lambda: Api(d).ready())
    for line in ("status", "sync", "verify"):
        command(times, d, line)


def hand_back(times: Times, d: Deployment) -> None:
    d.daemons[-1].stop()
    for line in ("replay", "reset --from stored --yes", "release"):
        command(times, d, line)


def send_events(times: Times, d: Deployment, rows: int) -> None:
    events = "\n".join(drivers.filled(INCREMENT, rows, range(rows)))
    for line in ("publish --dry-run", "publish", "publish --wait"):
        command(times, d, line, events, ", an event for each row")
        d.sync()
    d.cli("publish", stdin=events.replace("gold", "silver"))
    d.sync()
    for line in ("rejected list", "rejected retry --yes", "rejected discard --yes"):
        command(times, d, line, remark=", as many")
        d.sync()


def life_with_rows(deploy: Deploy, rows: int) -> Times:
    times: Times = {}
    with drivers.pipeline(deploy, SCHEMA, TABLES, rows) as d:
        adopt(times, d)
        send_events(times, d, rows)
        for line in ("get t 7", "warm cold", "parked list", "rebalance --drain 2 --rate 1000000"):
            command(times, d, line)
        timed(times, "`query` of every row", lambda: d.cli("query", "SELECT * FROM t"))
        for name, statement in IN_A_TURN.items():
            timed(times, f"`turn`: {name}", partial(take_turn, d, statement, rows))
        d.tables = d.tables.replace(T, T + 'indexes.by_team = { by = "team" }\n')
        d.configure()
        command(times, d, "migrate", remark=", adding an index beside the daemon")
        hand_back(times, d)
    return times


def postgres_alone(deploy: Deploy, rows: int) -> Times:
    times: Times = {}
    with drivers.pipeline(deploy, SCHEMA + "CREATE INDEX ON t (gold)", "", rows) as d:
        statements = {"`query` of every row": "SELECT * FROM t"}
        statements |= {f"`turn`: {name}": statement for name, statement in IN_A_TURN.items()}
        for name, statement in statements.items():
            run = partial(subprocess.run, psql(d, statement, rows), check=True, capture_output=True)
            timed(times, name, run)
    return times


def life_with_tables(deploy: Deploy, count: int) -> Times:
    """Each table refers to the one before."""
    schema = "".join(
        table(
            f"id int PRIMARY KEY, name text UNIQUE, up int REFERENCES t{max(n - 1, 0)}",
            "n, n, n",
            f"t{n}",
        )
        for n in range(count)
    )
    times: Times = {}
    with drivers.pipeline(
        deploy, schema, "".join(f"[tables.t{n}]\n" for n in range(count)), 10
    ) as d:
        adopt(times, d)
        command(times, d, "get t0 7")
        rename = "UPDATE t0 SET name = 'x' WHERE id = 1"
        timed(times, "`turn`: UPDATE of one row", partial(take_turn, d, rename, 1))
        hand_back(times, d)
    return times


def measure(deploy: Deploy, _: re.Pattern[str]) -> None:
    columns = {f"{rows:,} rows": life_with_rows(deploy, rows) for rows in (SMALL, LARGE)}
    columns["PostgreSQL alone"] = postgres_alone(deploy, LARGE)
    columns |= {f"{count} tables": life_with_tables(deploy, count) for count in TABLE_COUNTS}
    drivers.print_heading("Seconds", *columns)
    for name in dict.fromkeys(name for times in columns.values() for name in times):
        drivers.print_row(name, *(times.get(name) for times in columns.values()))

"""The rate of each kind of event, through Kafka and over HTTP."""

import re

from bench.breadth import drivers
from bench.breadth.drivers import LARGE, SMALL, Deploy
from bench.breadth.write_cases import CASES, Case
from bench.results import require
from support.api import Api
from support.deployment import Deployment


def backlog_for(rows: int) -> int:
    return rows * 5 // 12


def drain(case: Case, d: Deployment, rows: int) -> float:
    """Events a second."""
    # Past two cells, each is a database of one of the stack's servers.
    cells = {str(n + 1): f"{d.stack.url(f'cell{1 + n % 2}')}/{n // 2}" for n in range(case.cells)}
    d.configure(redis={"cells": cells})
    d.cli("migrate")
    count = backlog_for(rows)
    seconds = drivers.seconds_for_backlog(d, drivers.filled(case.event, rows, range(count)))
    rejected = d.sql("SELECT message FROM cellsync.rejected LIMIT 1")
    require(bool(rejected) == case.is_refused, f"{case.name}: rejected {rejected}")
    handed_over = d.sql("TABLE cellsync.handed_over")
    require(bool(handed_over) == case.is_handed_over, f"{case.name}: handed over {handed_over}")
    return count / seconds


def measure_case(deploy: Deploy, case: Case) -> None:
    with drivers.pipeline(deploy, case.schema, case.tables, SMALL) as d:
        small = drain(case, d, SMALL)
        d.verify()
    with drivers.pipeline(deploy, case.schema, case.tables, LARGE) as d:
        btree = f"CREATE INDEX ON t {case.btree}" if case.btree else ""
        d.connection.close()
        copy = d.create_database(f"{d.name}_alone", btree, template=d.name)
        large = drain(case, d, LARGE)
        over_http = drivers.rate_over_http(
            Api(d).ready(),
            "/v1/events",
            case.event,
            LARGE,
            backlog_for(LARGE),
            256,
            not case.is_refused,
        )
        d.daemons[-1].stop()
        alone = drivers.rate_of_postgres(d, copy, case.sql, LARGE)
    drivers.print_row(case.name, small, large, over_http, alone, large / alone, over_http / alone)


def measure(deploy: Deploy, names: re.Pattern[str]) -> None:
    backlogs = (f"Kafka, {backlog_for(rows):,} events" for rows in (SMALL, LARGE))
    drivers.print_heading(
        "Events a second", *backlogs, "HTTP", "PostgreSQL alone", "Kafka's ratio", "HTTP's ratio"
    )
    for case in CASES:
        if names.search(case.name):
            measure_case(deploy, case)

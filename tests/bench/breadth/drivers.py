"""One piece of work, repeated through Kafka, HTTP and pgbench.

The work is a template. Its variables differ with each repetition: see `variables`.
"""

import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from string import Template
from typing import NamedTuple

from bench.results import require
from bench.running import send
from support.api import SECRET, Api
from support.deployment import Deployment
from support.stack import eventually, postgres_program

Deploy = Callable[[str, str], Deployment]

SMALL, LARGE = 12_000, 120_000
PGBENCH_CLIENTS = 8


class Variable(NamedTuple):
    offset: int
    factor: int
    modulus: int

    def at(self, repetition: int) -> int:
        return self.offset + repetition * self.factor % self.modulus

    def formula(self, repetition: str) -> str:
        """The same, in Lua or for pgbench."""
        return f"{self.offset} + {repetition} * {self.factor} % {self.modulus}"


def variables(rows: int) -> dict[str, Variable]:
    """`old` and `other` are rows of the table, and `new` is not. Each is new to the run.

    `few` is one of 100 values, and `last` is always the key after the rows.
    """
    return {
        "old": Variable(1, 7919, rows),
        "other": Variable(1, 104_729, rows),
        "new": Variable(rows + 1, 7919, 10 * rows),
        "few": Variable(1, 37, 100),
        "last": Variable(rows + 1, 0, 1),
    }


@contextmanager
def pipeline(deploy: Deploy, schema: str, tables: str, rows: int) -> Iterator[Deployment]:
    """`$rows` in the schema is its size."""
    d = deploy(schema.replace("$rows", str(rows)), tables)
    d.stack.empty_redis()
    d.sql("VACUUM ANALYZE")
    yield d
    d.close()


def filled(template: str, rows: int, repetitions: range) -> list[str]:
    named, text = variables(rows), Template(template)
    return [
        text.safe_substitute({name: variable.at(number) for name, variable in named.items()})
        for number in repetitions
    ]


def seconds_for_backlog(d: Deployment, events: list[str]) -> float:
    """Starts the daemon, and leaves it running."""
    send(d, enumerate(events))
    d.spawn().becomes("active")
    began = time.monotonic()
    flushed = "SELECT seq FROM cellsync.state"
    eventually(lambda: d.one(flushed) == len(events), "the flush", timeout=600, pause=0.005)
    position = "SELECT position FROM cellsync.state"
    eventually(lambda: d.one(position) in d.common.get("cellsync::position"), "Redis", pause=0.005)
    return time.monotonic() - began


def rate_over_http(
    api: Api,
    path: str,
    body: str,
    rows: int,
    first: int = 0,
    clients: int = 64,
    succeeds: bool = True,
) -> float:
    values = ", ".join(f"{name} = {one.formula('i')}" for name, one in variables(rows).items())
    script = api.d.directory / "wrk.lua"
    script.write_text(f"""wrk.headers["Authorization"] = "Bearer {SECRET}"
        local i = {first}
        function request()
          i = i + 1
          local values = {{{values}}}
          local function fill(text) return (text:gsub("%$(%a+)", values)) end
          return wrk.format("{"POST" if body else "GET"}", fill("{path}"), nil, fill({json.dumps(body)}))
        end""")
    command = f"wrk -t1 -c{clients} -d1 --timeout 30 -s {script} http://{api.address}"
    output = subprocess.check_output(command.split(), text=True)
    require("Socket errors" not in output and ("Non-2xx" not in output) == succeeds, output)
    return float(re.findall(r"Requests/sec: *([\d.]+)", output)[0])


def rate_of_postgres(d: Deployment, url: str, sql: str, rows: int) -> float:
    """Statements parted by semicolons are one transaction."""
    lines = [f"\\set i :i + {PGBENCH_CLIENTS}"]
    for name, variable in variables(rows).items():
        lines.append(f"\\set {name} {variable.formula('(:i + :client_id)')}")
    statements = re.sub(r"\$([a-z]+)", r":\1", sql)
    lines.append(f"BEGIN; {statements}; COMMIT" if ";" in sql else statements)
    script = d.directory / "pgbench.sql"
    script.write_text("\n".join(lines) + ";\n")
    options = f"-n -M prepared -j 2 -c {PGBENCH_CLIENTS} -T 1 -D i=0 -f {script}"
    command = [postgres_program("pgbench"), *options.split(), url]
    output = subprocess.check_output(command, text=True)
    return float(re.findall(r"tps = ([\d.]+)", output)[0])


def print_heading(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: str | float | None) -> None:
    def spelled(cell: str | float | None) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        return f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}"

    print(f"| {' | '.join(map(spelled, cells))} |")

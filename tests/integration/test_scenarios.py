"""Runs tests/scenarios/*.scenario, each on a new database. CONTRIBUTING.md describes the format."""

import json
import re
import shlex

import pytest
from support.deployment import example
from support.stack import ROOT

SCENARIOS = sorted((ROOT / "tests/scenarios").glob("*.scenario"))


def shown(value):
    if isinstance(value, dict):
        value = {f"{name}={text}" for name, text in value.items()}
    if isinstance(value, set):
        value = sorted(value)
    return " ".join(map(shown, value)) if isinstance(value, list | tuple) else str(value)


def read(d, role, command):
    if role == "sql":
        return "; ".join(map(shown, d.sql(command)))
    servers = [d.cells["1"], d.cells["2"]] if role == "cell" else [getattr(d, role)]
    answers = (server.execute_command(*shlex.split(command)) for server in servers)
    return " ".join(shown(answer) for answer in answers if answer)


def summary(outcome, expected):
    if outcome["status"] == "applied":
        return (
            "applied"
            if expected == "applied"
            else f"applied {json.dumps(outcome['keys'], ensure_ascii=False, default=str)}"
        )
    at = f" at {outcome.get('op', 'no op')}" if " at " in expected else ""
    return f"rejected {outcome['code']}{at}"


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_scenario(deploy, path):
    *setup, steps = path.read_text().split("\n---\n")
    schema, tables = setup if len(setup) == 2 else example(setup[0].split()[-1])
    # Nothing is flushed until a line asks PostgreSQL, so the events before it share one flush.
    d = deploy(schema, tables, postgres={"flush_interval": "1h"})
    daemon, events = None, []

    def run_events():
        nonlocal daemon
        if events:
            daemon = daemon or d.start()
            outcomes = d.outcomes(*(event for event, _ in events))
            for (event, expected), outcome in zip(events, outcomes, strict=True):
                assert summary(outcome, expected) == expected, f"{event}\n{outcome}"
            events.clear()

    for line in (line for line in steps.splitlines() if line and not line.startswith("#")):
        step, expected = (part.strip() for part in line.rsplit("=>", 1))
        if step.startswith("{"):
            events.append((re.sub(r"<(\d+) of (.)>", lambda m: m[2] * int(m[1]), step), expected))
            continue
        run_events()
        role, command = step.split(" ", 1)
        if role == "sql" and daemon:
            daemon.stop()
            daemon = None
        assert read(d, role, command) == expected, step
    run_events()
    if daemon:
        daemon.stop()

    assert d.sql("SELECT * FROM cellsync.parked") == []
    keys = d.keys()
    d.cli("replay")
    assert d.keys() == keys

"""Random events and sessions on random schemas, beside a plain PostgreSQL twin.

CELLSYNC_SCHEMAS sets how many schemas are tried, and CELLSYNC_SEED the first.
"""

import json
import os
import random
from contextlib import contextmanager

import psycopg
import pytest
from support.adopting import adopt
from support.backlog import outcomes_of_backlog
from support.cold import await_all_cold, with_eviction
from support.events import call
from support.random_schemas import RandomSchema
from support.twin import Twin

SCHEMAS = int(os.environ.get("CELLSYNC_SCHEMAS", "12"))
SEED = int(os.environ.get("CELLSYNC_SEED", "1"))
ROUNDS = 4
EVENTS_A_ROUND = 25
COLD_ROUNDS = 20
FUNCTIONS = [f"f{number}" for number in range(8)]
# Nothing that is captured may depend on how a session prints values.
ODD_SESSION = "-c timezone=Asia/Seoul -c datestyle=SQL,DMY -c intervalstyle=iso_8601 -c bytea_output=escape -c extra_float_digits=-3"


def attempt(connection, statements):
    try:
        with connection.transaction():
            for statement in statements:
                connection.execute(statement.encode(), prepare=False)
    except psycopg.Error as error:
        return error.sqlstate
    return None


def write_in_turn(session, twin):
    """One transaction for each try, so that a refusal costs little of what is written."""
    for _ in range(3):
        statements = [twin.statement() for _ in range(twin.dice.randint(1, 2))]
        print(statements)
        ours = attempt(session, ["SELECT cellsync.take_turn()", *statements])
        assert ours == attempt(twin.connection, statements)


def assert_same_rows(d, twin, schema):
    assert d.listed("parked") == []
    for table in [*twin.tables, "tally"]:
        rows = f"SELECT t::text, to_jsonb(t)::text FROM {table} t ORDER BY 1"
        expected = twin.query(rows)
        assert d.sql(rows) == expected
        if table in schema.cached:
            cached = d.cli("query", f"SELECT * FROM {table}", "--json").stdout.splitlines()
            assert sorted(cached) == sorted(text for _, text in expected)


@contextmanager
def adopted(deploy, seed, change=str):
    """Gives a running pipeline on a random schema, its twin, and a session."""
    dice = random.Random(seed)
    schema = RandomSchema(dice)
    print(schema.sql[schema.sql.index("CREATE TABLE t0") :], schema.cached)
    d = deploy(schema.sql, "", migrate=False)
    tables = adopt(d, "--tables", ",".join(schema.cached), change=change)
    assert not any(table.keys() & {"unenforced", "exclude"} for table in tables.values())
    d.start()
    with (
        psycopg.connect(d.create_database(d.name + "_sql", schema.sql), autocommit=True) as plain,
        psycopg.connect(d.url, autocommit=True, options=ODD_SESSION) as session,
    ):
        twin = Twin(plain, schema, dice)
        yield d, twin, session
        d.verify()
        assert_same_rows(d, twin, schema)


def compare(d, twin, events):
    outcomes = outcomes_of_backlog(d, [json.dumps({"ops": ops}) for ops in events])
    for ops, outcome in zip(events, outcomes, strict=True):
        print(ops, outcome)
        expected = twin.run(ops)
        assert {name: outcome.get(name) for name in expected} == expected


def play_round(d, twin, session):
    twin.look()
    compare(d, twin, [twin.event() for _ in range(EVENTS_A_ROUND)])
    twin.look()
    write_in_turn(session, twin)


@pytest.mark.parametrize("seed", range(SEED, SEED + SCHEMAS))
def test_outcomes_and_rows_equal_those_of_plain_postgres(deploy, seed):
    with adopted(deploy, seed) as (d, twin, session):
        for _ in range(ROUNDS):
            play_round(d, twin, session)


def add_functions(d, twin):
    d.daemons[-1].stop()
    twin.look()
    for name in FUNCTIONS:
        print(definition := twin.function(name))
        d.sql(definition)
        twin.query(definition)
    listed = "".join(f"{name} = {{}}\n" for name in FUNCTIONS)
    d.config.write_text(f"{d.config.read_text()}\n[functions]\n{listed}")
    d.cli("migrate")
    d.start()


@pytest.mark.parametrize("seed", range(SEED, SEED + SCHEMAS // 2))
def test_the_same_holds_when_most_events_miss(deploy, seed):
    with adopted(deploy, seed, with_eviction) as (d, twin, session):
        play_round(d, twin, session)
        add_functions(d, twin)
        for number in range(COLD_ROUNDS):
            twin.look()
            events = [twin.event(), twin.event(), [call(twin.dice.choice(FUNCTIONS))]]
            # The other rounds race the evictions.
            if number % 4 != 0:
                await_all_cold(d)
            compare(d, twin, twin.dice.sample(events, len(events)))
            if number % 5 == 0:
                write_in_turn(session, twin)

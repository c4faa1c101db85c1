"""A table is altered while changes to it wait for their flush, or within a turn that writes it."""

import json

import pytest
from support.events import gold, insert, update
from support.stack import eventually, postgres_program

ACCOUNT = """
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE account (id int PRIMARY KEY, gold int, name text, note text, speed real, price numeric(9, 2), mood mood) {};
CREATE TABLE spare (id int PRIMARY KEY);
{};
INSERT INTO account VALUES (1, 1, 'name', '5', 0.1, 1.75, 'calm');
"""
PLAIN = ACCOUNT.format("", "")
PARTITIONED = ACCOUNT.format(
    "PARTITION BY RANGE (id)", "CREATE TABLE low PARTITION OF account FOR VALUES FROM (0) TO (9)"
)
TABLES = "[tables.spare]\n[tables.account]\n"


def altering(*changes):
    return "".join(f"ALTER TABLE account {change};" for change in changes)


def start(deploy, schema=PLAIN, settings=""):
    d = deploy(schema, TABLES + settings, postgres={"flush_interval": "1h"})
    d.start()
    return d


def follow(d, sql, run=None):
    daemon = d.daemons[-1]
    before = daemon.log().count("following a change")
    (run or d.sql)(sql)
    eventually(
        lambda: daemon.is_now("active") and daemon.log().count("following a change") > before
    )


def problems(d):
    return " ".join(json.loads(d.cli("status", "--json", code=(0, 1)).stdout)["problems"])


PENDING = {
    "a new array": (
        PLAIN,
        ["ADD tags text[] NOT NULL DEFAULT '{a,\"b c\"}'", "ALTER tags DROP DEFAULT"],
    ),
    "a new column of partitions": (
        PARTITIONED,
        ["ADD t char(3) NOT NULL DEFAULT 'abc'", "ALTER t DROP DEFAULT"],
    ),
    "a new default": (PLAIN, ["ADD t text DEFAULT 'old'", "ALTER t SET DEFAULT 'new'"]),
    "names swapped": (PLAIN, ["RENAME note TO t", "RENAME name TO note", "RENAME t TO name"]),
    "names shifted": (PLAIN, ["RENAME note TO old", "RENAME gold TO note"]),
    "a wider float": (PLAIN, ["ALTER speed TYPE float8"]),
    "an integer": (PLAIN, ["ALTER price TYPE int"]),
    "fewer decimals": (PLAIN, ["ALTER price TYPE numeric(9, 1)"]),
}


@pytest.mark.parametrize("change", PENDING)
def test_pending_writes_end_as_if_they_had_come_first(deploy, change):
    schema, changes = PENDING[change]
    d = start(deploy, schema)
    d.apply(update("account", 1, gold=7, note="N", speed=0.2, price=2.55), insert("account", id=2))
    follow(d, altering(*changes))
    expected = d.create_database(
        d.name + "_twin",
        schema
        + "UPDATE account SET gold = 7, note = 'N', speed = 0.2, price = 2.55; INSERT INTO account VALUES (2);"
        + altering(*changes),
    )
    d.cli("verify")
    rows = "SELECT to_jsonb(a) FROM account a ORDER BY id"
    with d.connect(expected) as twin:
        assert d.sql(rows) == twin.execute(rows).fetchall()
    assert d.listed("parked") == []


WRITE = "UPDATE account SET gold = 5, mood = 'cross';"
IN_A_TURN = {
    "renamed and back": altering("RENAME note TO x") + WRITE + altering("RENAME x TO note"),
    "dropped and added": altering("DROP mood")
    + "UPDATE account SET gold = 5;"
    + altering("ADD mood mood"),
    "a label renamed": WRITE + "ALTER TYPE mood RENAME VALUE 'cross' TO 'angry'",
}


@pytest.mark.parametrize("change", IN_A_TURN)
def test_a_turn_writes_rows_of_another_shape(deploy, change):
    d = start(deploy)
    psql = ["turn", "--", postgres_program("psql"), d.url, "-v", "ON_ERROR_STOP=1", "-c"]
    follow(d, IN_A_TURN[change], lambda sql: d.cli(*psql, sql))
    eventually(lambda: d.row("account", 1).get("gold") == "5")
    d.cli("verify")
    d.apply(gold(1))


@pytest.mark.parametrize(
    "steps",
    [
        [altering("RENAME note TO old", "ADD note text DEFAULT 'secret'")],
        [altering("DROP note"), altering("ADD note text DEFAULT 'secret'")],
    ],
    ids=["renamed and added", "dropped, then added"],
)
def test_an_excluded_column_and_its_name_stay_out_of_redis(deploy, steps):
    d = start(deploy, settings='exclude = ["note"]')
    for step in steps:
        follow(d, step)
    d.cli("verify")
    assert set(d.row("account", 1)) == {"id", "gold", "name", "speed", "price", "mood"}


@pytest.mark.parametrize(
    "changes",
    [["ALTER note TYPE int USING note::int"], ["DROP id", "ADD uid serial PRIMARY KEY"]],
    ids=["another type", "another key"],
)
def test_a_write_that_cannot_go_in_holds_up_its_table_until_it_is_discarded(deploy, changes):
    d = start(deploy)
    d.apply(update("account", 1, note="abc"))
    follow(d, altering(*changes))
    eventually(lambda: "parked rows" in problems(d))
    d.apply(insert("spare", id=1))
    assert "no longer held up" not in d.cli("verify", code=(0, 1)).stderr
    d.cli("parked", "discard", "--yes")
    d.cli("migrate")
    d.apply(gold(1))
    assert d.row("account", 1)["note"] == "5"
    d.cli("verify")


def test_a_table_stays_only_held_up_while_another_is_followed(deploy):
    d = start(deploy, settings='indexes.by_note = { by = "note" }')
    follow(d, altering("DROP note"))
    follow(d, "ALTER TABLE spare ADD seen timestamptz")
    follow(d, altering("ADD note text"))
    d.apply(gold(1))
    d.cli("verify")

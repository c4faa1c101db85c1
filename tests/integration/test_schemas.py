import json
import re

import jsonschema
import pytest
from support.deployment import example_events
from support.events import delete, insert
from support.stack import ROOT

AWKWARD = """
CREATE EXTENSION btree_gist;
CREATE TABLE outside (id int PRIMARY KEY);
CREATE TABLE t (
    id int PRIMARY KEY, place point, twice int GENERATED ALWAYS AS (id * 2) STORED,
    luck float8 DEFAULT random(), grid int[][], mail text CONSTRAINT is_mail CHECK (mail ~ '@'),
    made timestamptz CONSTRAINT not_future CHECK (made <= now()), outside_id int CONSTRAINT goes_out REFERENCES outside,
    CONSTRAINT no_overlap EXCLUDE USING gist (id WITH =));
CREATE UNIQUE INDEX by_hash ON t (md5(mail));
ALTER TABLE outside ADD t_id int CONSTRAINT comes_in REFERENCES t;
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION keep();
"""


def test_what_cannot_be_evaluated_is_explained_and_can_be_left_out(deploy):
    d = deploy(AWKWARD, "[tables.t]", migrate=False)
    assert set(re.findall(r"^  (\w+): ", d.cli("explain").stdout, re.MULTILINE)) == {
        *["grid", "luck", "place"],
        *["by_hash", "comes_in", "goes_out", "no_overlap", "not_future", "touch"],
    }
    d.tables = """[tables.t]
        exclude = ["grid", "luck", "place", "twice"]
        unenforced = ["by_hash", "comes_in", "goes_out", "no_overlap", "not_future", "touch"]"""
    d.configure()
    assert d.cli("explain").stdout == "t: cellsync decides its events\n"
    d.cli("migrate")
    d.start()
    d.apply(insert("t", id=2, mail="a@b"))
    d.sync()
    assert d.sql("SELECT twice, luck IS NOT NULL FROM t") == [(4, True)]


@pytest.mark.parametrize(
    ("schema", "settings", "cause"),
    [
        ("CREATE TABLE t (a int)", "", "no primary key"),
        ("CREATE TABLE t (a int UNIQUE)", "", "no primary key"),
        ("CREATE VIEW t AS SELECT 1", "", "is a view"),
        ("CREATE TABLE t (a int PRIMARY KEY, b int UNIQUE)", 'key = ["b"]', "NOT NULL"),
        ("CREATE TABLE t (a int PRIMARY KEY, b int)", 'layout = "set"', 'use "map"'),
        (
            "CREATE TABLE t (a int PRIMARY KEY, b int)",
            'owner = "t"',
            "needs an enforced foreign key",
        ),
        (
            "CREATE TABLE t (a int PRIMARY KEY, b int NOT NULL)",
            'exclude = ["b"]',
            "no row could be inserted",
        ),
        (
            "CREATE TABLE t (a int PRIMARY KEY, gold int)",
            'indexes.i = { by = "glod" }',
            'did you mean "gold"',
        ),
        (
            "CREATE TABLE t (a int PRIMARY KEY, b real)",
            'counters.c = { sum = "b" }',
            "add up exactly",
        ),
        ("CREATE TABLE t (a int PRIMARY KEY)", 'unenforced = ["t_key"]', 'did you mean "t_pkey"'),
    ],
)
def test_migrate_says_why_a_table_cannot_be_cached(deploy, schema, settings, cause):
    d = deploy(schema, f"[tables.t]\n{settings}", migrate=False)
    assert cause in d.cli("migrate", code=2).stderr


def test_a_cascade_goes_up_to_the_limit_of_changed_rows(deploy):
    d = deploy(
        """
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE child (id serial PRIMARY KEY, parent_id int REFERENCES parent ON DELETE CASCADE);
        INSERT INTO parent VALUES (1);
        INSERT INTO child (parent_id) SELECT 1 FROM generate_series(1, 50000);
        """,
        "[tables.parent]\n[tables.child]",
    )
    d.start()
    outcomes = d.outcomes(delete("parent", 1), delete("child", 1), delete("parent", 1))
    assert [outcome.get("code") for outcome in outcomes] == ["too_large", None, None]
    d.sync()
    assert d.one("SELECT count(*) FROM child") == 0
    assert d.keys()["cell1"].keys() == {"cellsync::ready", "cellsync::buckets"}


def test_a_chain_of_thousands_of_rows_is_a_few_statements(deploy):
    d = deploy(
        """
        CREATE TABLE node (id int PRIMARY KEY, parent int REFERENCES node);
        CREATE INDEX ON node (parent);
        CREATE TABLE statements (verb text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO statements VALUES (TG_OP); RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT OR DELETE ON node EXECUTE FUNCTION note();
        """,
        '[tables.node]\nunenforced = ["note"]',
        postgres={"flush_interval": "1h"},
    )
    for events in (
        [insert("node", id=n, parent=n - 1 or None) for n in range(1, 3001)],
        [delete("node", n) for n in range(3000, 0, -1)],
    ):
        daemon = d.start()
        d.apply(*events)
        daemon.stop()
    assert d.sql("SELECT verb FROM statements") == [("INSERT",), ("DELETE",)]


def test_a_partition_is_guarded_too(deploy):
    d = deploy(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY HASH (id);"
        "CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
        "CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
        "[tables.t]",
    )
    d.start()
    d.apply(*(insert("t", id=n) for n in range(10)))
    d.sync()
    assert d.one("SELECT count(*) FROM t") == 10
    with pytest.raises(Exception, match="written only by cellsync"):
        d.sql("DELETE FROM t0")


def test_the_game_example_ends_as_its_story_says(game):
    game.start()
    lines = example_events("game")
    rejected = [outcome["code"] for outcome in game.outcomes(*lines) if "code" in outcome]
    assert rejected == ["unique", "check", "not_found", "condition", "foreign_key"]
    game.sync()
    assert game.sql("SELECT name, gold, guild_id FROM account ORDER BY id") == [
        ("luna1x", 260, 252),
        ("jane", 650, 252),
    ]
    assert game.cell_of("account", 3000) is not game.cell_of("account", 3002)
    assert game.cell_of("account", 3000).hgetall("account:3000:inven") == {"52": "2"}
    assert game.cell_of("account", 3000).smembers("account:3000:friend") == {"3002"}
    assert game.common.hgetall("account::counter:guild_gold") == {"252": "910"}


def test_the_json_schema_agrees_with_the_daemon():
    validator = jsonschema.Draft202012Validator(
        json.loads((ROOT / "docs/event.schema.json").read_text())
    )
    for line in example_events("*"):
        validator.validate(json.loads(line))
    refused = 0
    for line in (ROOT / "tests/scenarios/ops.scenario").read_text().splitlines():
        if line.startswith("{") and not validator.is_valid(json.loads(line.rsplit("=>")[0])):
            assert "=> rejected malformed" in line
            refused += 1
    assert refused == 7


def test_a_sequence_restarted_below_its_start_gives_no_id_twice(deploy):
    schema = """CREATE TABLE account (id int GENERATED BY DEFAULT AS IDENTITY (START 3000) PRIMARY KEY);
        ALTER TABLE account ALTER id RESTART 1; INSERT INTO account VALUES (2)"""
    d = deploy(schema, limits={"cache_mb": 0})
    d.start()
    events = [insert("account"), insert("account", id=7), insert("account"), insert("account")]
    assert [d.apply(event)[0]["keys"] for event in events] == [[3], [7], [8], [9]]

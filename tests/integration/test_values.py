"""Values, defaults and constraints at the edges of what PostgreSQL allows."""

import json
import math
from itertools import product

import pytest
from support.deployment import loads
from support.events import delete, incr, insert, update

DOCS = """
CREATE TABLE doc (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, may {}, many jsonb[], CHECK (may IS NOT NULL OR n < 5));
INSERT INTO doc SELECT id, 0, 'null', ARRAY['null', NULL]::jsonb[] FROM generate_series(1, 4) id;
"""
UNLUCKY = """
CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN IF NEW.n = -13 THEN RAISE 'unlucky'; END IF; RETURN NEW; END$$;
CREATE TRIGGER picky BEFORE INSERT OR UPDATE ON doc FOR EACH ROW EXECUTE FUNCTION picky();
"""


def is_null(key):
    return {"op": "update", "table": "doc", "key": key, "if": {"may": {"eq": None}}}


def assert_rows_are_to_jsonb(d, layout):
    for key, row in d.sql("SELECT id, to_jsonb(doc) FROM doc"):
        if layout == "json":
            assert loads(d.cell_of("doc", key).get(f"doc:{key}")) == row
        elif layout == "map":
            assert {"id": key} | loads(d.common.hget("doc", key)) == row


def docs(deploy, layout, kind="jsonb", picky=False):
    tables = f'[tables.doc]\nlayout = "{layout}"\n'
    tables += 'place = "common"\n' if layout == "map" else ""
    tables += 'unenforced = ["picky"]\n' if picky else ""
    return deploy(DOCS.format(kind) + (UNLUCKY if picky else ""), tables)


@pytest.mark.parametrize(
    ("layout", "kind"), [("json", "jsonb"), ("map", "jsonb"), ("json", "json")]
)
def test_a_json_null_is_not_null(deploy, layout, kind):
    d = docs(deploy, layout, kind)
    for kept, cleared in ((1, 2), (3, 4)):
        daemon = d.start()
        events = [incr("doc", kept, n=9), is_null(kept), update("doc", cleared, may=None)]
        assert d.verdicts(*events) == ["applied", "condition", "applied"]
        daemon.stop()
        # This one has only Redis to go by.
        daemon = d.start()
        events = [is_null(kept), is_null(cleared), incr("doc", cleared, n=9)]
        assert d.verdicts(*events) == ["condition", "applied", "check"]
        d.verify_and_replay()
        daemon.stop()
    stored = d.sql("SELECT n, may::text FROM doc ORDER BY id")
    assert stored == [(9, "null"), (0, None), (9, "null"), (0, None)]
    assert_rows_are_to_jsonb(d, layout)


@pytest.mark.parametrize("layout", ["hash", "json", "map"])
def test_a_json_null_in_an_array_is_not_null(deploy, layout):
    d = docs(deploy, layout)
    for added, cleared in ((1, 2), (3, 4)):
        daemon = d.start()
        d.apply(
            {"op": "update", "table": "doc", "key": added, "add": {"many": 7}},
            update("doc", cleared, many=[None, None]),
        )
        d.verify_and_replay()
        daemon.stop()
    stored = d.sql("SELECT many::text[] FROM doc ORDER BY id")
    assert stored == [(["null", None, "7"],), ([None, None],)] * 2
    assert_rows_are_to_jsonb(d, layout)


@pytest.mark.parametrize("layout", ["hash", "json"])
def test_a_parked_row_keeps_a_json_null_apart_from_null(deploy, layout):
    d = docs(deploy, layout, picky=True)
    daemon = d.start()
    d.apply(
        update("doc", 1, n=-13),
        update("doc", 2, n=-13, may=None),
        update("doc", 3, n=-13),
        update("doc", 4, n=-13, may=5),
    )
    daemon.stop()
    assert len(d.listed("parked")) == 4
    d.cli("replay")
    d.start()
    assert d.verdicts(is_null(1), is_null(2)) == ["condition", "applied"]
    for key in "34":
        d.cli("parked", "discard", "doc", key, "--yes")
    assert d.verdicts(is_null(3), is_null(4)) == ["condition", "condition"]
    d.sql(
        "CREATE OR REPLACE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
    )
    d.cli("parked", "retry")
    d.verify_and_replay()
    stored = d.sql("SELECT n, may::text FROM doc ORDER BY id")
    assert stored == [(-13, "null"), (-13, None), (0, "null"), (0, "null")]
    assert d.sql("SELECT DISTINCT many::text[] FROM doc") == [(["null", None],)]


# The steps by which mt19937_64 turns a word of its state into output: (left shift, mask).
TEMPERING = [
    (-29, 0x5555555555555555),
    (17, 0x71D67FFFEDA60000),
    (37, 0xFFF7EEE000000000),
    (-43, -1),
]


def shifted(word, shift, mask):
    return (word << shift if shift > 0 else word >> -shift) & mask


def temper(word):
    for step in TEMPERING:
        word ^= shifted(word, *step)
    return word


def untemper(word):
    for step in reversed(TEMPERING):
        output = word
        for _ in range(4):
            word = output ^ shifted(word, *step)
    return word


def predictions(tokens, n):
    """What mt19937_64 could put in the last 62 bits of tokens[n + 156], at two words a token."""

    # The version hides four bits of a token's first word, and the variant two of its second.
    def first_words(token):
        return [untemper((token.int >> 64) & ~0xF000 | bits << 12) for bits in range(16)]

    def second_words(token):
        return [untemper(token.int % 2**62 << 2 | bits) for bits in range(4)]

    words = second_words(tokens[n]), first_words(tokens[n + 1]), second_words(tokens[n + 78])
    for oldest, following, middle in product(*words):
        joined = oldest >> 31 << 31 | following % 2**31
        yield temper(middle ^ joined >> 1 ^ joined % 2 * 0xB5026F5AA96619E9) >> 2


def test_a_random_uuid_does_not_follow_from_earlier_ones(deploy):
    schema = (
        "CREATE TABLE login (id int PRIMARY KEY, token uuid NOT NULL DEFAULT gen_random_uuid())"
    )
    d = deploy(schema, "[tables.login]")
    d.start()
    d.apply({"ops": [insert("login", id=n) for n in range(256)]})
    d.verify_and_replay()
    tokens = [token for (token,) in d.sql("SELECT token FROM login ORDER BY id")]
    assert {token.version for token in tokens} == {4}
    assert len(set(tokens)) == 256
    predicted = [n for n in range(100) if tokens[n + 156].int % 2**62 in predictions(tokens, n)]
    assert predicted == []


def next_id(d):
    [outcome] = d.apply(insert("item", name="next"))
    return outcome["keys"][0]


@pytest.mark.parametrize(
    ("column", "last", "step"),
    [
        ("serial", 2**31 - 1, 1),
        ("smallserial", 2**15 - 100, 1),
        ("bigint GENERATED ALWAYS AS IDENTITY", 2**63 - 1, 1),
        ("int GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1)", -(2**31), -1),
    ],
    ids=["serial", "smallserial", "identity", "descending"],
)
def test_an_id_at_the_end_of_its_range_does_not_use_up_the_counter(deploy, column, last, step):
    d = deploy(f"CREATE TABLE item (id {column} PRIMARY KEY, name text)", "[tables.item]")
    daemon = d.start()
    d.apply(insert("item", id=last), delete("item", last))
    assert next_id(d) == step
    d.apply(insert("item", id=last))
    assert next_id(d) == 2 * step
    d.verify_and_replay()
    daemon.stop()
    d.start()
    assert next_id(d) == 3 * step
    d.apply(insert("item", id=5000 * step))
    assert next_id(d) == 5001 * step
    d.verify_and_replay()
    assert d.common.get("item::maxKey") == str(5001 * step)
    assert d.one("SELECT last_value FROM item_id_seq") == 5001 * step


def test_allocation_skips_the_ids_that_rows_have(deploy):
    schema = """CREATE TABLE item (id smallserial PRIMARY KEY, name text);
        SELECT setval('item_id_seq', 32759); INSERT INTO item VALUES (32761), (32767)"""
    d = deploy(schema, "[tables.item]")
    d.start()
    d.apply(insert("item", id=32762), insert("item", id=32764))
    assert [next_id(d) for _ in range(4)] == [32760, 32763, 32765, 32766]
    assert d.verdicts(insert("item", name="one too many")) == ["bad_value"]
    d.verify_and_replay()


@pytest.mark.parametrize("width", [900, 1599])
def test_every_column_of_a_wide_row_can_change_at_once(deploy, width):
    names = [f"c{n}" for n in range(width)]
    columns = ", ".join(f"{name} smallint" for name in names)
    schema = f"CREATE TABLE wide (id int PRIMARY KEY, {columns}); INSERT INTO wide VALUES (1), (2)"
    d = deploy(schema, "[tables.wide]")
    d.start()
    values = {name: n + 1 for n, name in enumerate(names)}
    d.apply(update("wide", 1, **values), delete("wide", 2), insert("wide", id=3, **values))
    d.verify_and_replay()
    stored = d.sql("SELECT to_jsonb(wide) FROM wide ORDER BY id")
    assert stored == [({"id": 1} | values,), ({"id": 3} | values,)]


@pytest.mark.postgres(17)
def test_an_infinite_interval_compares_and_sorts_as_in_postgres(deploy):
    schema = """
    CREATE TABLE ban (id int PRIMARY KEY, span interval UNIQUE, n int DEFAULT 0, CHECK (n = 0 OR span > '1 year'));
    INSERT INTO ban VALUES (1, 'infinity'), (2, '1 day'), (3, '-infinity'), (4, '-1 day');
    """
    d = deploy(schema, '[tables.ban]\nplace = "common"\nindexes.by_span = { order = "span" }')
    d.start()
    steps = [
        (incr("ban", 1, n=1), "applied"),
        (incr("ban", 3, n=1), "check"),
        (update("ban", 1) | {"if": {"span": {"gt": "1000 years"}}}, "applied"),
        (update("ban", 3) | {"if": {"span": {"gte": "-1000 years"}}}, "condition"),
        (insert("ban", id=5, span="0"), "applied"),
        (insert("ban", id=6, span="infinity"), "unique"),
        (incr("ban", 1, span="1 day"), "applied"),
        (incr("ban", 3, span="infinity"), "bad_value"),
    ]
    assert d.verdicts(*(event for event, _ in steps)) == [verdict for _, verdict in steps]
    d.verify_and_replay()
    assert (
        d.common.hget("ban:1", "span")
        == d.one("SELECT span::text FROM ban WHERE id = 1")
        == "infinity"
    )
    index = d.common.zrange("ban::index:by_span", 0, -1, withscores=True)
    assert index == [("3", -math.inf), ("4", -864e8), ("5", 0), ("2", 864e8), ("1", math.inf)]
    query = "SELECT id FROM ban WHERE span > '0' ORDER BY span DESC"
    found = [json.loads(line)["id"] for line in d.cli("query", "--json", query).stdout.splitlines()]
    assert found == [key for (key,) in d.sql(query)] == [1, 2]


@pytest.mark.postgres(18)
def test_a_check_that_is_not_enforced_refuses_nothing(deploy):
    d = deploy("CREATE TABLE account (id int PRIMARY KEY, gold int CHECK (gold >= 0) NOT ENFORCED)")
    d.start()
    d.apply(insert("account", id=1, gold=-5))
    d.verify_and_replay()
    assert d.sql("SELECT id, gold FROM account") == [(1, -5)]


@pytest.mark.postgres(18)
@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "RESTRICT"])
def test_a_foreign_key_that_is_not_enforced_does_nothing(deploy, action):
    schema = f"""
    CREATE TABLE account (id int PRIMARY KEY);
    CREATE TABLE pet (id int PRIMARY KEY, account_id int REFERENCES account ON DELETE {action} NOT ENFORCED);
    INSERT INTO account VALUES (1); INSERT INTO pet VALUES (1, 1);
    """
    d = deploy(schema, "[tables.account]\n[tables.pet]")
    d.start()
    d.apply(delete("account", 1))
    assert d.row("pet", 1) == {"id": "1", "account_id": "1"}
    d.apply(insert("pet", id=2, account_id=99))
    d.verify_and_replay()
    assert d.sql("SELECT id, account_id FROM pet ORDER BY id") == [(1, 1), (2, 99)]


def test_a_constraint_with_an_unknown_attribute_is_not_evaluated(deploy):
    schema = "CREATE TABLE account (id int PRIMARY KEY, gold int CHECK (gold >= 0))"
    d = deploy(schema, "[tables.account]", migrate=False)
    d.cli("migrate", "--dry-run")
    # What a later PostgreSQL would look like.
    d.sql(
        "UPDATE pg_attribute SET attname = 'confuture'"
        " WHERE attrelid = 'pg_constraint'::regclass AND attname = 'conppeqop'"
    )
    assert "the attribute confuture" in d.cli("explain").stdout


def test_a_literal_stores_jsons_own_null(deploy):
    schema = "CREATE TABLE note (id int PRIMARY KEY, doc jsonb, n int)"
    d = deploy(schema, '[tables.note]\nlayout = "json"')
    d.start()
    steps = [
        (insert("note", id=1) | {"literal": {"doc": "null", "n": "7"}}, "applied"),
        (insert("note", id=2, doc=None), "applied"),
        (update("note", 1) | {"if": {"doc": {"eq": None}}}, "condition"),
        (update("note", 2) | {"literal": {"doc": "{"}}, "bad_value"),
        (update("note", 2) | {"literal": {"doc": None}}, "bad_value"),
    ]
    assert d.verdicts(*(event for event, _ in steps)) == [verdict for _, verdict in steps]
    d.verify_and_replay()
    assert d.sql("SELECT doc::text, n FROM note ORDER BY id") == [("null", 7), (None, None)]

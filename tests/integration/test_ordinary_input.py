"""Events as common tools and libraries write them."""

import json

import pytest
from support.deployment import loads
from support.events import gold, insert


def test_a_whole_number_is_an_integer_however_json_spells_it(deploy):
    schema = "CREATE TABLE item (id int PRIMARY KEY, small smallint, big bigint, many int[])"
    d = deploy(schema, "[tables.item]")
    d.start()
    steps = [
        ('"insert", "set": {"id": 100.0, "small": 1e3, "many": [1.0, 2E+1, -0.0]}', "applied"),
        ('"update", "key": 1e2, "incr": {"small": -250e-1}', "applied"),
        ('"update", "key": {"id": 100.00}, "add": {"many": 3.0}', "applied"),
        # A double would make this one even.
        ('"update", "key": 100, "set": {"big": 9007199254740993.0}', "applied"),
        ('"update", "key": 100, "if": {"small": {"eq": 975.0}}', "applied"),
        ('"update", "key": 100, "set": {"small": 1.5}', "bad_value"),
        ('"update", "key": 100, "incr": {"small": 15e-1}', "bad_value"),
        ('"update", "key": 100, "set": {"small": 1.00000000000000000001}', "bad_value"),
        ('"update", "key": 100, "set": {"small": 32768.0}', "bad_value"),
        ('"update", "key": 100, "set": {"big": 1e19}', "bad_value"),
        ('"update", "key": 100, "set": {"big": 1e999999999}', "bad_value"),
    ]
    events = [f'{{"table": "item", "op": {op}}}' for op, _ in steps]
    assert d.verdicts(*events) == [verdict for _, verdict in steps]
    d.verify_and_replay()
    assert d.sql("SELECT * FROM item") == [(100, 975, 9007199254740993, [1, 20, 0, 3])]
    assert d.row("item", 100)["small"] == "975"


# Its text has every character that could be taken for the end of an event.
TRICKY = insert("account", id=101, note='}\n{ ] [ "quoted", \\')
EVENTS = [gold(1, 5), {"ops": [gold(1), gold(2)]}, TRICKY]
FILES = {
    "one pretty event": (json.dumps({"ops": [gold(1, 6), gold(2), TRICKY]}, indent=2), 1),
    "pretty events": ("\n".join(json.dumps(event, indent=2) for event in EVENTS), 3),
    "array": (json.dumps(EVENTS) + "\n", 3),
    "pretty array": (json.dumps(EVENTS, indent="\t") + "\n", 3),
    "from Windows": ("\ufeff" + json.dumps(EVENTS, indent=2).replace("\n", "\r\n") + "\r\n", 3),
}


@pytest.mark.parametrize(("text", "count"), FILES.values(), ids=FILES)
def test_publish_reads_pretty_printed_events_and_arrays(deploy, text, count):
    d = deploy()
    d.start()
    path = d.directory / "events.json"
    path.write_bytes(text.encode())
    d.cli("publish", "--dry-run", str(path))
    printed = d.cli("publish", "--wait", str(path)).stdout
    assert [loads(line)["seq"] for line in printed.splitlines()] == list(range(1, count + 1))
    d.sync()
    assert d.one("SELECT note FROM account WHERE id = 101") == TRICKY["set"]["note"]
    d.cli("publish", stdin=text.replace("101", "102"))
    d.verify()
    assert d.sql("SELECT gold FROM account WHERE id < 3 ORDER BY id") == [(12,), (2,)]
    assert d.listed("rejected") == []


def test_a_broken_line_does_not_swallow_its_neighbours(deploy):
    d = deploy()
    d.start()
    good = json.dumps(gold())
    broken = ['{"op": "update", "table": "acc', '{"op": "update",', '{"ops": [', '{"op":', "}"]
    for line in broken:
        assert d.verdicts(line, good, good) == ["malformed", "applied", "applied"], line
        assert d.verdicts(good, line, good) == ["applied", "malformed", "applied"], line


def framed(event, schema_id):
    """As Confluent's JSON Schema serializer writes it."""
    return b"\0" + schema_id.to_bytes(4, "big") + json.dumps(event).encode()


def test_a_record_behind_a_schema_registry_header_is_applied(deploy):
    d = deploy()
    d.start()
    early = framed(gold(101, 7) | {"id": "early"}, 100_001)
    records = [framed(gold(), schema_id) for schema_id in (1, ord("{"), 2**31 - 1)]
    d.produce((0, record) for record in [*records, early, b"\0\0\0\0\1", b"\0\0"])
    d.sync()
    assert d.row("account", 1)["gold"] == "3"
    assert loads(d.common.get("cellsync::outcome:early"))["code"] == "not_found"
    rejected = d.listed("rejected")
    assert [event["code"] for event in rejected] == ["not_found", "malformed", "malformed"]
    assert d.one("SELECT payload FROM cellsync.rejected WHERE code = 'not_found'") == early
    d.apply(insert("account"))
    d.cli("rejected", "retry", rejected[0]["event"])
    d.verify_and_replay()
    assert d.one("SELECT sum(gold) FROM account") == 10


def test_dates_and_times_in_the_basic_format_are_read_as_postgres_reads_them(deploy):
    schema = "CREATE TABLE moment (id serial PRIMARY KEY, date date, timestamp timestamp, timestamptz timestamptz)"
    d = deploy(schema, "[tables.moment]")
    d.start()
    kinds = ("date", "timestamp", "timestamptz")
    spellings = [
        "20260101",
        20260101,
        "20260101T090000Z",
        "20260101T090000",
        "20260101 090000",
        "20260101T0900Z",
        "20240229T235959.25+0930",
        "20260101T09:00:00-05",
    ]
    d.apply(*(insert("moment", **dict.fromkeys(kinds, spelling)) for spelling in spellings))
    wrong = ["20261301", "20260229", "20260132T090000Z"]
    assert d.verdicts(*(insert("moment", timestamptz=text) for text in wrong)) == ["bad_value"] * 3
    d.verify_and_replay()
    for key, spelling in enumerate(spellings, 1):
        expected = d.sql("SELECT " + ", ".join(f"'{spelling}'::{kind}" for kind in kinds))
        assert (
            d.sql("SELECT date, timestamp, timestamptz FROM moment WHERE id = %s", key) == expected
        )


def test_one_value_that_is_over_the_limit_once_read_is_too_large(deploy):
    schema = (
        "CREATE TABLE doc (id serial PRIMARY KEY, body jsonb, numbers numeric[], bodies jsonb[])"
    )
    d = deploy(schema, "[tables.doc]")
    d.start()
    # 14 KB as written, and 20 MB once read.
    huge = "[" + ",".join(["1e9999"] * 2000) + "]"
    values = [
        f'"body": {huge}',
        f'"numbers": {huge}',
        f'"bodies": [{{"a": {huge}}}]',
        '"body": [1e9999]',
    ]
    events = [f'{{"op": "insert", "table": "doc", "set": {{{value}}}}}' for value in values]
    assert d.verdicts(*events) == ["too_large"] * 3 + ["applied"]
    d.verify_and_replay()
    assert d.one("SELECT count(*) FROM doc") == 1

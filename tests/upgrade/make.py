"""Takes an old release to a crash in the middle of its work, and saves what it leaves.

Run by scripts/make-upgrade-fixtures. The expected rows are those of the same events as SQL
transactions. The expected outcomes and lists are what the old release gives when it goes on.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import psycopg
from support.catalog import read_tables
from support.deployment import Deployment
from support.events import Op, delete, gold, incr, insert, update
from support.holding import flushes_held
from support.oracle import Oracle
from support.stack import REDIS_SERVERS, Stack, eventually

from upgrade import fixture
from upgrade.fixture import PARTITIONS, Item

Events = dict[str, list[Op]]  # By id.

SCHEMA = """
CREATE TABLE guild (id int PRIMARY KEY, name text NOT NULL UNIQUE);
CREATE TABLE account (
    id serial PRIMARY KEY, name text NOT NULL UNIQUE, gold bigint NOT NULL DEFAULT 100 CHECK (gold >= 0),
    guild_id int REFERENCES guild ON DELETE SET NULL, tags text[] NOT NULL DEFAULT '{}', seen timestamptz);
CREATE TABLE profile (
    account_id int PRIMARY KEY REFERENCES account ON DELETE CASCADE, visits int NOT NULL DEFAULT 0,
    rating numeric(4, 2), motto text, settings jsonb NOT NULL DEFAULT '{"theme": null}');
CREATE TABLE item (
    account_id int REFERENCES account ON DELETE CASCADE, kind text, quantity int NOT NULL, note text,
    PRIMARY KEY (account_id, kind));
CREATE TABLE friend (
    account_id int REFERENCES account ON DELETE CASCADE, friend_id int REFERENCES account ON DELETE CASCADE,
    PRIMARY KEY (account_id, friend_id));
CREATE TABLE pet (id int PRIMARY KEY, account_id int NOT NULL REFERENCES account ON DELETE CASCADE, level int NOT NULL);
CREATE TABLE setting (name text PRIMARY KEY, value text NOT NULL);

INSERT INTO guild VALUES (1, 'north'), (2, 'south'), (3, 'east');
INSERT INTO account (name, guild_id, tags) SELECT 'p' || n, nullif(n % 4, 0), ARRAY['t' || n % 3] FROM generate_series(1, 30) n;
INSERT INTO profile (account_id, rating) SELECT id, id / 8.0 FROM account WHERE id % 2 = 1;
INSERT INTO item SELECT id, 'potion', id FROM account WHERE id % 3 = 1;
INSERT INTO friend SELECT id, id + 1 FROM account WHERE id % 4 = 1;
INSERT INTO pet SELECT id, id + 10, 1 FROM account WHERE id <= 5;
INSERT INTO setting VALUES ('motd', 'welcome');
"""
# Format 1 keeps JSON's null and NULL alike in a json row.
JSON_NULL = """
ALTER TABLE profile ADD extra jsonb;
UPDATE profile SET extra = 'null' WHERE account_id IN (1, 3);
UPDATE profile SET extra = '{"a": null}' WHERE account_id = 5;
"""
PICKY = """
CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN IF NEW.level = 13 THEN RAISE 'thirteen is unlucky'; END IF; RETURN NEW; END$$;
CREATE TRIGGER picky BEFORE INSERT OR UPDATE ON pet FOR EACH ROW EXECUTE FUNCTION picky();
"""
MEND = (
    "CREATE OR REPLACE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
)
TABLES = """\
[tables.account]
indexes.by_gold = { order = "gold" }
indexes.by_name = { by = "guild_id", order = "name" }
indexes.by_seen = { order = "seen" }
indexes.by_tag = { by = "tags" }
counters.guild_gold = { by = "guild_id", sum = "gold" }
counters.gold = { sum = "gold" }

[tables.guild]
place = "common"

[tables.profile]
layout = "json"
owner = "account"
indexes.by_rating = { order = "rating" }

[tables.item]
layout = "map"
owner = "account"
counters.by_kind = { by = "kind", sum = "quantity" }

[tables.friend]
layout = "set"
owner = "account"

[tables.pet]
unenforced = ["picky"]
counters.by_level = { by = "level" }

[tables.setting]
place = "common"
layout = "map"
"""


def pay_everyone(amount: int) -> list[Op]:
    """So that rows which have moved, and rows which will, are all changed."""
    return [gold(key, amount) | {"optional": True} for key in range(1, 31)]


def sign_up(name: str) -> list[Op]:
    return [
        insert("account", name=name, guild_id=1),
        insert("profile", motto=name) | {"ref": {"account_id": 0}},
        insert("item", kind="a:b", quantity=1) | {"ref": {"account_id": 0}},
    ]


FLUSHED: Events = {
    "flushed-pay": pay_everyone(1),
    "flushed-sign-up": sign_up("서울"),
    "flushed-overdraft": [gold(2, -500)],
    "flushed-taken-name": [update("account", 4, name="p5")],
    # Parked: an update of a foreign key, the delete that waits for it, and two inserts.
    "flushed-rehome": [update("pet", 1, account_id=2, level=13)],
    "flushed-leave": [delete("account", 11)],
    "flushed-adopt": [insert("pet", id=6, account_id=3, level=13)],
    "flushed-adopt-again": [insert("pet", id=7, account_id=3, level=13)],
}
# The first half reaches every Redis server, and the second all but cell 2.
UNFLUSHED: Events = {
    "unflushed-pay": pay_everyone(10),
    "unflushed-sign-up": sign_up("jane"),
    "unflushed-overdraft": [gold(6, -600)],
    "unflushed-swap-names": [
        update("account", 7, name="spare"),
        update("account", 8, name="p7"),
        update("account", 7, name="p8"),
    ],
    "unflushed-visit": [incr("profile", 1, visits=1), update("profile", 7, rating=None, motto="é")],
    "unflushed-seen": [update("account", 9, seen="2026-01-01T09:00:00.5Z", tags=["a", "b"])],
}
UNFLUSHED_LATER: Events = {
    "later-pay": pay_everyone(100),
    "later-cascade": [delete("account", 13)],
    "later-set-null": [delete("guild", 2)],
    "later-collections": [
        incr("item", {"account_id": 1, "kind": "potion"}, quantity=5),
        delete("item", {"account_id": 4, "kind": "potion"}),
        insert("friend", account_id=2, friend_id=1),
        delete("friend", {"account_id": 5, "friend_id": 6}),
    ],
    "later-change-parked": [update("pet", 6, account_id=4)],
    "later-mend-parked": [update("pet", 7, level=14)],
    "later-park": [update("pet", 2, level=13)],
}
# These go to different partitions, so their effects must not depend on their order.
UNREAD: Events = {
    "unread-pay": pay_everyone(1000),
    "unread-sign-up": sign_up("joe"),
    "unread-missing": [gold(999)],
    "unread-visit": [incr("profile", 1, visits=1)],
}
# Rejected for want of gold, which their accounts have by the end.
RETRIED = ("flushed-overdraft", "unflushed-overdraft")
ALL = FLUSHED | UNFLUSHED | UNFLUSHED_LATER | UNREAD


def record(event_id: str) -> str:
    return json.dumps({"id": event_id, "ops": ALL[event_id]})


def outcome(d: Deployment, event_id: str) -> Any:
    return json.loads(eventually(lambda: d.common.get(f"cellsync::outcome:{event_id}"), event_id))


def decide(d: Deployment, events: Events) -> None:
    """One at a time, so that each has an entry of its own."""
    producer = d.producer()
    for number, event_id in enumerate(events):
        producer.produce(d.topic, record(event_id), partition=number % PARTITIONS)
        producer.flush(120)
        outcome(d, event_id)


def await_a_moved_account(d: Deployment) -> None:
    moved = d.cells["3"].smembers("account::keys")
    eventually(lambda: d.cells["3"].smembers("account::keys") - moved, "a move")


def keys_at_one_position(stack: Stack, server: str) -> list[Item]:
    """Of a frozen daemon's server, which may still be running the last transaction."""
    while (keys := fixture.read_keys(stack, server)) != fixture.read_keys(stack, server):
        continue
    return keys


def run_until_the_crash(d: Deployment) -> list[Item]:
    """Returns Redis's keys, with cell 2 as if it had come back from an earlier snapshot."""
    fixture.configure(d, cells="12")
    fixture.create_topic(d, d.topic, PARTITIONS)
    d.cli("migrate")
    fixture.configure(d, cells="123")
    d.cli("migrate")

    daemon = d.start()
    d.produce([(0, b"\xff not JSON"), (0, None)])
    decide(d, FLUSHED)
    daemon.stop()
    # Without a daemon, the command leaves its request and gives up.
    d.cli("rebalance", "--rate", "1", "--timeout", "1s", code=1)
    daemon = d.start()
    await_a_moved_account(d)
    daemon.stop()

    daemon = d.start()
    with flushes_held(d):
        decide(d, UNFLUSHED)
        await_a_moved_account(d)
        with daemon.frozen():
            behind = keys_at_one_position(d.stack, "cell2")
        decide(d, UNFLUSHED_LATER)
        await_a_moved_account(d)
        daemon.kill()

    # The low rate was only to catch the move under way. This is the default.
    d.sql("UPDATE cellsync.moves SET rows_per_second = 20000")
    unread = [*UNREAD, "flushed-pay", "later-pay"]
    d.produce((number % PARTITIONS, record(event_id)) for number, event_id in enumerate(unread))
    others = (server for server in REDIS_SERVERS if server != "cell2")
    return behind + [key for server in others for key in keys_at_one_position(d.stack, server)]


def go_on(d: Deployment) -> None:
    """Lets the old release finish, and checks that it had work left."""
    if {event_id for (event_id,) in d.sql("SELECT id FROM cellsync.outcomes")} != set(FLUSHED):
        raise AssertionError("the wrong events were flushed")
    moved = d.cells["3"].smembers("account::keys")
    d.start()
    eventually(lambda: d.one("SELECT count(*) FROM cellsync.moves") == 0, "the end of the move")
    d.cli("sync", code=1)
    if len(d.cells["3"].smembers("account::keys") - moved) < 2:
        raise AssertionError("too few accounts were left to move")


def rows_by_sql(d: Deployment, schema: str, outcomes: dict[str, Any]) -> dict[str, list[str]]:
    """Once the parked rows are stored and the rejected events retried."""
    url = d.create_database(d.name + "_sql", schema)
    with psycopg.connect(url, autocommit=True) as connection:
        oracle = Oracle(connection, read_tables(connection, TABLES))
        for event_id in sorted(ALL, key=lambda event_id: outcomes[event_id]["seq"]):
            if not oracle.run(ALL[event_id]).matches(outcomes[event_id]):
                raise AssertionError(f"SQL gives {event_id} another outcome")
        for event_id in RETRIED:
            oracle.run(ALL[event_id])
        return fixture.rows_of(connection, oracle.tables)


def make(d: Deployment, schema: str, folder: Path) -> None:
    keys = run_until_the_crash(d)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tables.toml").write_text(TABLES)
    (folder / "database.sql").write_text(fixture.dump_database(d))
    fixture.write_lines(folder / "redis.jsonl", keys)
    fixture.write_lines(folder / "events.jsonl", fixture.read_topic(d, d.topic, PARTITIONS))
    fixture.write_lines(folder / "journal.jsonl", fixture.read_topic(d, d.journal, 1))
    at_first = {"parked": fixture.parked_rows(d), "rejected": fixture.rejected_events(d)}

    go_on(d)
    outcomes = {event_id: outcome(d, event_id) for event_id in ALL}
    rejected = fixture.rejected_events(d)
    retried = [record(event_id) for event_id in RETRIED]
    expected = {
        "at_first": at_first,
        "decided": {event_id: outcomes[event_id] for event_id in ALL if event_id not in UNREAD},
        "unread": {event_id: outcomes[event_id] for event_id in UNREAD},
        "parked": fixture.parked_rows(d),
        "rejected": rejected,
        "cells": {name: sorted(cell.smembers("account::keys")) for name, cell in d.cells.items()},
        "mend": MEND,
        "retry": [event["event"] for event in rejected if event["payload"] in retried],
        "rows": rows_by_sql(d, schema, outcomes),
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def main(stack_directory: str, fixtures: str) -> None:
    stack = Stack(Path(stack_directory))
    for name, schema in (("plain", SCHEMA), ("json-null", SCHEMA + JSON_NULL)):
        stack.empty_redis()
        with tempfile.TemporaryDirectory() as directory:
            d = Deployment(stack, Path(directory), schema + PICKY, TABLES)
            # The old release would refuse these.
            del d.settings["events"]["keep_outcome"]
            del d.settings["postgres"]["idle_flushes_per_second"]
            try:
                make(d, schema, Path(fixtures) / name)
            finally:
                d.close()


if __name__ == "__main__":
    main(*sys.argv[1:])

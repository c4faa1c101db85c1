import json
import os
import pty
import subprocess

import pytest
from support import load
from support.deployment import STEADY, example
from support.events import delete, gold, insert, update
from support.stack import eventually

PICKY = """
CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0);
CREATE TABLE pet (id int PRIMARY KEY, gold int, account_id int REFERENCES account ON DELETE CASCADE {});
INSERT INTO account SELECT generate_series(1, 500);
CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN IF NEW.gold = 13 THEN RAISE 'thirteen is unlucky'; END IF; RETURN NEW; END$$;
CREATE TRIGGER picky BEFORE INSERT OR UPDATE ON account FOR EACH ROW EXECUTE FUNCTION picky();
CREATE TRIGGER picky BEFORE INSERT OR UPDATE ON pet FOR EACH ROW EXECUTE FUNCTION picky();
"""
PICKY_TABLES = """
[tables.account]
unenforced = ["picky"]
counters.gold = { sum = "gold" }
[tables.pet]
unenforced = ["picky"]
"""


def listed(d, command):
    return [json.loads(line) for line in d.cli(command, "list", "--json").stdout.splitlines()]


def parked(d):
    assert "parked" in d.cli("sync", code=1).stderr
    return {(row["table"], row["key"]): row for row in listed(d, "parked")}


def assert_clean(d):
    d.sync()
    d.cli("verify")


def test_a_refused_row_is_parked_until_an_event_mends_it(deploy):
    d = deploy(PICKY.format(""), PICKY_TABLES)
    d.start()
    d.apply({"ops": [update("account", n, gold=13 if n == 250 else 1) for n in range(1, 501)]})
    [row] = parked(d).values()
    assert (row["key"], row["message"], row["wanted"]["gold"]) == ("250", "thirteen is unlucky", 13)
    assert d.one("SELECT count(*) FROM account WHERE gold = 1") == 499
    keys = d.keys()
    d.cli("replay")
    assert d.keys() == keys
    assert d.row("account", 250)["gold"] == "13"
    verdict = d.cli("verify", code=1)
    assert verdict.stdout == ""
    assert "1 row parked" in verdict.stderr
    d.apply(gold(250))
    assert_clean(d)
    assert d.one("SELECT gold FROM account WHERE id = 250") == 14


@pytest.mark.parametrize("timing", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_children_wait_for_a_parked_parent(deploy, timing):
    d = deploy(PICKY.format(timing), PICKY_TABLES)
    d.start()
    d.apply(
        {"ops": [insert("account", id=600, gold=13), insert("pet", id=1, account_id=600), gold()]}
    )
    assert parked(d).keys() == {("account", "600"), ("pet", "1")}
    d.apply(gold(600))
    assert_clean(d)
    assert d.sql("SELECT account_id FROM pet") == [(600,)]


def test_a_delete_does_not_cascade_to_a_row_whose_move_is_parked(deploy):
    d = deploy(PICKY.format(""), PICKY_TABLES)
    d.start()
    d.apply(insert("pet", id=1, account_id=1))
    d.sync()
    d.apply(update("pet", 1, account_id=2, gold=13), delete("account", 1))
    assert parked(d).keys() == {("account", "1"), ("pet", "1")}
    assert d.sql("SELECT account_id FROM pet") == [(1,)]
    d.cli("parked", "retry", code=1)
    d.sql(
        "CREATE OR REPLACE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
    )
    d.cli("parked", "retry")
    assert_clean(d)
    assert d.sql("SELECT account_id, gold FROM pet") == [(2, 13)]


def test_discarding_parked_rows_caches_what_postgres_has(deploy):
    d = deploy(PICKY.format(""), PICKY_TABLES)
    d.start()
    d.apply(gold(1, 13), insert("account", id=600, gold=13), insert("pet", id=1, account_id=600))
    assert len(parked(d)) == 3
    refusal = d.cli("parked", "discard", code=2)
    assert "3 parked rows" in refusal.stderr
    assert "thirteen" in refusal.stdout
    d.cli("parked", "discard", "account", "1", "--yes")
    assert len(parked(d)) == 2
    d.cli("parked", "discard", "--yes")
    assert_clean(d)
    assert d.row("account", 1)["gold"] == "0"
    assert d.row("account", 600) == d.row("pet", 1) == {}


def test_a_change_made_past_the_guard_is_not_overwritten_unasked(deploy):
    d = deploy()
    d.start()
    d.unguarded("UPDATE account SET gold = 50 WHERE id IN (1, 2)")
    d.apply(gold(1), delete("account", 2))
    assert all("other than cellsync" in row["message"] for row in parked(d).values())
    d.cli("parked", "retry", code=1)
    d.cli("parked", "retry", "--overwrite", code=2)
    assert d.one("SELECT sum(gold) FROM account") == 100
    d.cli("parked", "retry", "account", "1", "--overwrite", "--yes")
    d.cli("parked", "discard", "--yes")
    assert_clean(d)
    assert d.sql("SELECT gold FROM account WHERE id < 3 ORDER BY id") == [(1,), (50,)]


def test_a_passing_error_parks_nothing(deploy):
    schema = PICKY.format("").replace("RAISE 'thirteen is unlucky'", "RAISE disk_full")
    d = deploy(schema, PICKY_TABLES)
    daemon = d.start()
    d.apply(gold(1, 13))
    eventually(lambda: "disk_full" in daemon.log())
    assert listed(d, "parked") == []
    d.sql(
        "CREATE OR REPLACE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
    )
    assert_clean(d)


def test_rejected_events_can_be_listed_retried_and_discarded(deploy):
    d = deploy()
    d.start()
    d.outcomes(gold(101, 5) | {"id": "early"}, gold(102), "not json")
    d.sync()
    early, never, broken = listed(d, "rejected")
    assert (early["code"], json.loads(early["payload"])["id"], broken["payload"]) == (
        "not_found",
        "early",
        "not json",
    )
    assert early["event"] in d.cli("rejected", "list").stdout
    d.apply(insert("account"))
    assert json.loads(d.cli("rejected", "retry", early["event"]).stdout)["status"] == "applied"
    d.cli("rejected", "retry", early["event"], code=1)
    assert "can never be applied" in d.cli("rejected", "retry", code=1).stderr
    d.sync()
    assert d.one("SELECT sum(gold) FROM account") == 5
    assert [event["code"] for event in listed(d, "rejected")] == [broken["code"], never["code"]]
    assert (
        "discard 1 rejected event"
        in d.cli("rejected", "discard", "--code", "malformed", code=2).stderr
    )
    d.cli("rejected", "discard", "--code", "malformed", "--yes")
    assert len(listed(d, "rejected")) == 1


def test_verify_names_each_difference_and_repairs_it(deploy):
    d = deploy(*example("game"))
    d.start()
    d.apply(
        insert("account", name="ann", gold=5),
        insert("guild", name="g", leader_id=3000),
        update("account", 3000, guild_id=252),
        *(
            {
                "ops": [
                    insert("inven", account_id=3000, item_id=n + i, quantity=1) for i in range(1000)
                ]
            }
            for n in range(0, 5000, 1000)
        ),
    )
    assert_clean(d)
    keys = d.keys()
    cell = d.cell_of("account", 3000)
    damage = [
        (cell, "HSET account:3000 gold 6"),
        (cell, "HSET account:3000 extra 1"),
        (cell, "HDEL account:3000:inven 4999"),
        (cell, "HSET account:3000:inven 5000 1"),
        (cell, "HSET account:9 id 9"),
        (cell, "SREM account::keys 3000"),
        (cell, "ZADD account::index:by_gold 7 3000"),
        (cell, "RPUSH account:8 x"),
        (d.finder, "DEL guild::cell:252"),
        (d.finder, "SET account::cell:9 1"),
        (d.common, "HSET account::keyFinder:name bob 3000"),
        (d.common, "HINCRBY account::counter:guild_gold 252 1"),
        (d.common, "INCR inven::count"),
        (d.common, "SET guild::maxKey 1"),
    ]
    for server, command in damage:
        server.execute_command(*command.split())
    *differences, summary = map(json.loads, d.cli("verify", "--json", code=1).stdout.splitlines())
    assert sorted(found["key"] for found in differences) == sorted(
        command.split()[1] for _, command in damage
    )
    assert summary == {"rows": 5002, "differences": len(damage), "parked": 0}
    assert 'account:3000 "gold" is "6", and should be "5"' in d.cli("verify", code=1).stdout
    d.cli("verify", "--repair")
    assert d.keys() == keys


def test_verify_and_replay_run_beside_a_loaded_daemon(deploy):
    d = deploy(load.SCHEMA, load.TABLES, postgres={"flush_interval": "700ms"})
    d.start()
    with load.Trades(d, per_second=2000):
        for _ in range(5):
            d.cli("verify")
        # Drift shows even in a value that is changing all the time.
        d.common.incr("trade::count")
        assert d.cli("verify", code=1).stdout.count("\n") == 1
        d.cli("verify", "--repair")
        d.cli("replay", "--only", "2")
        d.cli("replay")
        d.cli("verify")
    assert_clean(d)
    assert d.one("SELECT sum(gold) FROM account") == load.TOTAL_GOLD


def test_replay_can_be_killed_and_leaves_other_keys_alone(deploy):
    d = deploy(migrate=False)
    d.sql("INSERT INTO account (gold) SELECT 1 FROM generate_series(1, 5000)")
    d.cli("migrate")
    cell = d.cells["1"]
    cell.mset({"session:1": "a", "account:1:theirs": "b", "account:theirs": "c", "accounts": "d"})
    keys = d.keys()
    with d.connect() as holder, holder.transaction():
        # Replay reads this table last.
        holder.execute("LOCK cellsync.outcomes")
        with subprocess.Popen(d.command("replay", "--only", "1", "--only", "common")) as replay:
            eventually(lambda: d.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            replay.kill()
    assert not cell.exists("cellsync::ready")
    assert d.cells["2"].exists("cellsync::ready")
    assert "being rebuilt" in d.cli("verify", code=1).stdout

    screen, terminal = pty.openpty()
    subprocess.run(d.command("replay"), stderr=terminal, check=True)
    assert b"Replaying [" in os.read(screen, 4096)
    assert d.keys() == keys


def test_a_daemon_takes_over_a_replay_that_died(deploy):
    d = deploy()
    installation = d.one("SELECT split_part(position, '/', 2) FROM cellsync.state")
    d.cells["1"].flushall()
    d.cells["1"].set("cellsync::position", f"1 rebuilding {installation} 7 7")
    d.start()
    assert_clean(d)


def test_reset_drops_what_is_unflushed_and_says_so(deploy):
    d = deploy(postgres={"flush_interval": "1h"}, kafka=STEADY)
    daemon = d.start()
    d.apply(gold(), gold())
    assert "stop the daemons" in d.cli("reset", "--from", "latest", "--yes", code=3).stderr
    daemon.kill()
    assert "outcomes of 2 events" in d.cli("reset", "--from", "latest", code=2).stderr
    assert d.row("account", 1)["gold"] == "2"
    d.cli("reset", "--from", "latest", "--yes")
    daemon = d.start()
    assert d.apply(gold())[0]["seq"] == 3
    daemon.stop()
    assert_clean(d)
    assert d.one("SELECT sum(gold) FROM account") == 1


def test_release_hands_the_tables_back_and_migrate_takes_them_again(deploy):
    d = deploy(postgres={"flush_interval": "1h"})
    daemon = d.start()
    d.apply(insert("account", gold=5))
    daemon.kill()
    d.publish(gold())
    assert "1 event unread" in d.cli("release", code=2).stderr
    d.cli("release", "--yes")
    assert d.sql("INSERT INTO account (gold) VALUES (7) RETURNING id") == [(102,)]
    d.cli("get", "account", "1", code=3)
    assert "migrate" in d.cli("run", code=3).stderr
    d.cli("migrate")
    d.start().stop()
    d.configure(postgres={"flush_interval": "0s"})
    d.start()
    assert_clean(d)
    assert d.one("SELECT sum(gold) FROM account") == 13

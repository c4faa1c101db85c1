import json
import os
import pty
import subprocess

import pytest
from support import load
from support.deployment import STEADY, example
from support.events import gold, insert, update
from support.stack import eventually


def test_rejected_events_can_be_listed_retried_and_discarded(deploy):
    d = deploy()
    d.start()
    d.outcomes(gold(101, 5) | {"id": "early"}, gold(102), "not json")
    d.sync()
    early, never, broken = d.listed("rejected")
    assert (early["code"], json.loads(early["payload"])["id"], broken["payload"]) == (
        "not_found",
        "early",
        "not json",
    )
    assert early["event"] in d.cli("rejected", "list").stdout
    d.apply(insert("account"))
    assert json.loads(d.cli("rejected", "retry", early["event"]).stdout)["status"] == "applied"
    d.cli("rejected", "retry", early["event"], code=1)
    assert "can never be applied" in d.cli("rejected", "retry", "--yes", code=1).stderr
    d.sync()
    assert d.one("SELECT sum(gold) FROM account") == 5
    assert [event["code"] for event in d.listed("rejected")] == [broken["code"], never["code"]]
    assert (
        "discard 1 rejected event"
        in d.cli("rejected", "discard", "--code", "malformed", code=2).stderr
    )
    d.cli("rejected", "discard", "--code", "malformed", "--yes")
    assert len(d.listed("rejected")) == 1


@pytest.mark.parametrize("choice", [[], ["--code", "check"]], ids=["bare", "by code"])
def test_a_retry_that_names_no_event_shows_what_it_would_send_and_wants_yes(game, choice):
    d = game
    d.start()
    d.apply(insert("account", name="jane"))
    assert d.verdicts(*[gold(3000, -100)] * 3) == ["check"] * 3
    d.apply(gold(3000, 1000))
    d.sync()
    rejected = d.listed("rejected")
    refusal = d.cli("rejected", "retry", *choice, code=2)
    assert "--yes" in refusal.stderr
    assert all(event["event"] in refusal.stdout for event in rejected)
    d.sync()
    assert d.listed("rejected") == rejected
    assert d.row("account", 3000)["gold"] == "1000"
    d.cli("rejected", "retry", rejected[0]["event"])
    d.cli("rejected", "retry", *choice, "--yes")
    d.verify()
    assert d.one("SELECT gold FROM account") == 700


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
    d.verify()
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
    d.verify()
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
    d.verify()


def test_reset_drops_what_is_unflushed_and_says_so(deploy):
    d = deploy(postgres={"flush_interval": "1h"}, limits=STEADY)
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
    d.verify()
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
    (problem,) = json.loads(d.cli("status", "--json", code=1).stdout)["problems"]
    assert "have been released" in problem
    d.cli("migrate")
    d.start().stop()
    d.configure(postgres={"flush_interval": "0s"})
    d.start()
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == 13


def test_replay_carries_totals_from_chunk_to_chunk(deploy):
    # Its rows keep common busy, so a total that was read too early would be stale.
    tables = '[tables.account]\nplace = "common"\ncounters.gold = { sum = "gold", by = "note" }'
    d = deploy(tables=tables, migrate=False)
    d.sql("INSERT INTO account (gold, note) SELECT 1, n % 2 FROM generate_series(1, 40000) n")
    for command in ("migrate", "replay"):
        d.cli(command)
        assert d.common.hmget("account::counter:gold", "0", "1") == ["20000", "20000"]

"""Cells that are out, and takeovers."""

import json
import time
from contextlib import contextmanager

import pytest
from support.events import delete, gold, insert
from support.monitoring import Endpoint
from support.stack import eventually
from support.waits import Waits, keys_on


def outcome(d, event_id):
    return d.common.get(f"cellsync::outcome:{event_id}")


def is_decided(d, event_id):
    return d.sql("SELECT FROM cellsync.outcomes WHERE id = %s", event_id) != []


@contextmanager
def lost(d, server):
    """It comes back empty."""
    d.stack.kill(server)
    try:
        yield
    finally:
        d.stack.up(server)


def frozen(d, server):
    return d.stack.frozen(server)


@pytest.mark.parametrize("fault", [frozen, lost])
def test_only_the_outcomes_of_a_cell_that_is_out_wait(deploy, fault):
    http = Endpoint()
    d = deploy(http={"listen": http.address}, limits={"cache_mb": 0})
    daemon = d.start()
    away, there = keys_on(d, "1")[0], keys_on(d, "2")[0]
    with fault(d, "cell1"):
        d.publish(gold(away, 5) | {"id": "away"})
        d.apply(gold(there))
        eventually(lambda: is_decided(d, "away"))
        guarded = gold(away, 2) | {"id": "guarded", "returning": ["gold"]}
        d.publish(guarded, gold(away, 5) | {"id": "away"})
        eventually(lambda: is_decided(d, "guarded"))
        d.apply(gold(there))
        assert d.one("SELECT gold FROM account WHERE id = %s", away) == 7
        assert not outcome(d, "away") and not outcome(d, "guarded")
        assert http.metric("servers_out") == 1
    eventually(lambda: outcome(d, "away"))
    assert d.row("account", away)["gold"] == "7"
    assert json.loads(eventually(lambda: outcome(d, "guarded")))["results"] == [{"gold": 7}]
    eventually(lambda: not d.common.exists("cellsync::withheld"))
    d.verify_and_replay()
    assert daemon.log().count("is back") >= 1


@pytest.mark.parametrize("second_fault", ["daemon", "common"])
def test_an_outcome_stays_withheld_through_a_second_fault(deploy, second_fault):
    d = deploy()
    daemon = d.start()
    away, there = keys_on(d, "1")[0], keys_on(d, "2")[0]
    event = gold(away) | {"id": "away"}
    with d.stack.frozen("cell1"):
        d.publish(event)
        eventually(lambda: is_decided(d, "away"))
        if second_fault == "daemon":
            daemon.kill()
            d.spawn().becomes("active")
        else:
            d.common.flushall()
            eventually(lambda: d.common.exists("cellsync::ready"))
        d.publish(event)
        d.apply(gold(there))
        eventually(lambda: not d.sql("SELECT FROM cellsync.repeats"))
        assert not outcome(d, "away")
    eventually(lambda: outcome(d, "away"))
    assert d.row("account", away)["gold"] == "1"
    d.verify()


def test_a_cell_catches_up_under_load_with_no_new_term(deploy):
    d = deploy()
    daemon = d.start()
    with Waits(d, keys_on(d, "1")) as away, Waits(d, keys_on(d, "2")) as there:
        for _ in range(2):
            with d.stack.frozen("cell1"):
                there.go_on(1000)
            away.go_on()
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == len(away.sent) + len(there.sent)
    assert daemon.roles().count("active") == 1
    assert "rebuilding" not in daemon.log()


def test_constraints_and_cascades_hold_without_the_cell(deploy):
    d = deploy(
        """CREATE TABLE account (id int PRIMARY KEY, gold int NOT NULL DEFAULT 0);
        CREATE TABLE pet (id int PRIMARY KEY, keeper int REFERENCES account);
        CREATE TABLE item (account_id int REFERENCES account ON DELETE CASCADE, kind int, PRIMARY KEY (account_id, kind));
        INSERT INTO account SELECT generate_series(1, 40);
        INSERT INTO pet SELECT n, n FROM generate_series(1, 20) n;
        INSERT INTO item SELECT id, generate_series(1, 3) FROM account""",
        '[tables.account]\n[tables.pet]\n[tables.item]\nlayout = "set"\nowner = "account"',
        limits={"cache_mb": 0},
    )
    d.start()
    events = [delete("account", key) for key in range(1, 41)]
    events += [insert("pet", id=100 + key, keeper=key) for key in range(1, 41)]
    with d.stack.frozen("cell1"):
        d.publish(*(event | {"id": str(n)} for n, event in enumerate(events)))
        eventually(lambda: d.one("SELECT count(*) FROM cellsync.outcomes") == len(events))
    assert d.sql("SELECT count(*), max(id) FROM account") == [(20, 20)]
    assert d.sql("SELECT count(*), max(keeper) FROM pet") == [(40, 20)]
    assert d.one("SELECT count(*) FROM cellsync.parked") == 0
    d.verify_and_replay()


def test_a_standby_takes_over_and_a_false_suspicion_does_not_flap(deploy):
    d = deploy()
    first = d.start()
    second = d.spawn().becomes("standing by")
    with Waits(d, range(1, 101)) as waits:
        with first.frozen():
            second.becomes("active")
            waits.go_on()
        first.becomes("standing by")
        waits.go_on(2000)
        # A last append of the first can cost the second its term, but not the lease.
        assert first.roles().count("active") == 1
        report = json.loads(d.cli("status", "--json").stdout)
        assert report["active"].endswith(f"/{second.process.pid}")
        second.kill()
        first.becomes("active")
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == len(waits.sent)


def test_a_pause_of_postgres_replaces_no_daemon(deploy):
    d = deploy(limits={"silence": "2s"})
    first = d.start()
    second = d.spawn().becomes("standing by")
    with d.stack.frozen("postgres"):
        time.sleep(3)
    d.apply(gold())
    d.sync()
    assert first.roles().count("active") == 1
    assert "recovering" not in second.roles()

import json

import pytest
from support.api import Api
from support.deployment import example, example_events
from support.events import gold
from support.redis_cluster import RedisCluster
from support.stack import eventually
from support.waits import Waits


@pytest.fixture
def cluster(stack):
    nodes = RedisCluster(stack)
    nodes.empty()
    return nodes


@pytest.fixture
def on_cluster(deploy, cluster):
    def make(*schema, cells=4):
        d = deploy(*schema, migrate=False)
        cluster.serve(d, cells)
        d.cli("migrate")
        return d

    return make


def test_keys_start_with_their_roles_tags(on_cluster, cluster):
    d = on_cluster()
    d.start()
    d.apply(gold(7, 5) | {"id": "first"})
    cell = cluster.holder_of("finder").get("{finder}account::cell:7")
    assert cluster.holder_of(cell).hgetall(f"{{{cell}}}account:7") == {"id": "7", "gold": "5"}
    common = cluster.holder_of("common")
    assert common.get("{common}account::count") == "100"
    assert json.loads(common.get("{common}cellsync::outcome:first"))["status"] == "applied"
    for name in cluster.masters():
        assert all(key.startswith("{") for key in cluster.nodes[name].scan_iter())


@pytest.mark.parametrize("name", ["game", "realm"])
def test_the_commands_work(on_cluster, cluster, name):
    d = on_cluster(*example(name))
    daemon = d.start()
    outcomes = d.outcomes(*example_events(name), *({"ops": [gold()]} for _ in range(300)))
    assert any(outcome["status"] == "applied" for outcome in outcomes)
    d.verify()
    d.cli("check")
    d.cli("status")
    assert d.cli("query", "SELECT count(*) FROM account", "--json").stdout == (
        f'{{"count": {d.one("SELECT count(*) FROM account")}}}\n'
    )
    cluster.holder_of("2").set("{2}account:987654", "a stray key")
    assert "account:987654" in d.cli("verify", code=1).stdout
    d.cli("verify", "--repair")
    d.cli("rebalance", "--drain", "4")
    cluster.serve(d, cells=3)
    d.cli("migrate")
    d.cli("replay")
    d.verify()
    daemon.stop_in_any_role()
    d.cli("reset", "--from", "stored", "--yes")
    d.cli("verify")
    d.cli("release")


def test_the_api_works_through_a_move_of_commons_slot(on_cluster, cluster):
    d = on_cluster(
        "CREATE TABLE account (id int PRIMARY KEY, gold int NOT NULL); INSERT INTO account VALUES (1, 0)",
        '[tables.account]\nnotify = true\nindexes.top = { order = ["gold desc"] }',
    )
    d.start()
    api = Api(d).ready()
    for total in (1, 2):
        with api.stream("account/1") as stream:
            assert stream.next()["row"]["gold"] == total - 1
            assert api.ok("/v1/events", gold())["status"] == "applied"
            assert stream.next()["row"]["gold"] == total
            assert api.ok("/v1/rows/account/1")["gold"] == total
            assert api.query("SELECT gold FROM account ORDER BY gold DESC LIMIT 1") == [(total,)]
            cluster.move_slot("common")
            assert stream.next() is None
        eventually(lambda: api.request("/v1/rows/account/1").status == 200)
        api.ready()


def test_failovers_and_resharding_under_load(on_cluster, cluster):
    d = on_cluster()
    daemon = d.start()
    with Waits(d, range(1, 101), per_second=200) as waits:
        for role in ("1", "common"):
            cluster.move_slot(role, keys_at_once=10)
            waits.go_on()
            cluster.fail_over(role)
            waits.go_on()
        # The subscriber is on node1.
        role = next(role for role in "1234" if cluster.master_of(role) != "node1")
        cluster.kill_master(role)
        waits.go_on()
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == len(waits.sent)
    assert daemon.is_now("active")


def test_moving_from_separate_servers_under_load(deploy, cluster):
    d = deploy()
    old = d.start()
    with Waits(d, range(1, 101)) as before:
        cluster.serve(d, cells=2)
        d.cli("replay")
        new = d.spawn().becomes("standing by")
        before.go_on()
    old.stop()
    new.becomes("active")
    with Waits(d, range(1, 101)) as after:
        pass
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == len(before.sent) + len(after.sent)
    assert "rebuilding" not in new.log()


def test_a_wrong_kind_of_server_is_named(deploy, cluster, stack):
    d = deploy(migrate=False, redis={"common": stack.url("node1")})
    assert "list its nodes in redis.cluster" in d.cli("migrate", code=3).stderr
    d.settings["redis"] = {"cluster": [stack.url("common")], "cells": 2}
    d.configure()
    assert "is a plain server" in d.cli("migrate", code=3).stderr

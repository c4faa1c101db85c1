import json
import random
import subprocess
import threading
from contextlib import contextmanager

from support.deployment import example
from support.events import delete, gold, insert
from support.stack import eventually

ACCOUNTS = 6000
FIRST = 3000


def game_with_players(deploy):
    d = deploy(*example("game"), migrate=False)
    d.sql(f"""
        INSERT INTO account (name, gold) SELECT n, n FROM generate_series(1, {ACCOUNTS}) n;
        INSERT INTO inven SELECT id, 1, 1 FROM account;
        INSERT INTO friend SELECT id, {FIRST} FROM account WHERE id % 5 = 1;
        INSERT INTO quest SELECT id, 1 FROM account WHERE id % 3 = 0""")
    d.cli("migrate")
    return d


def use_cells(d, names):
    d.configure(redis={"cells": {name: d.stack.url(f"cell{name}") for name in names}})


def sizes(d):
    return {name: cell.scard("account::keys") for name, cell in d.cells.items()}


def read_as_the_manual_says(d, key):
    cell = None
    while cell != (cell := d.finder.get(f"account::cell:{key}")):
        row, items = (
            d.cells[cell]
            .pipeline()
            .hgetall(f"account:{key}")
            .hgetall(f"account:{key}:inven")
            .execute()
        )
        if row:
            return row["id"] == str(key) and "1" in items
    return False


@contextmanager
def busy(d):
    """Writes, reads by key and runs queries all the while, and counts what each saw."""
    done, seen = threading.Event(), {"sent": 0, "reads": [], "queries": []}
    dice, producer = random.Random(1), d.producer()

    def write():
        while not done.wait(0.005):
            key, number = FIRST + dice.randrange(ACCOUNTS), seen["sent"]
            ops = [
                {"op": "update", "table": "account", "key": key, "incr": {"cash": 1}},
                insert("inven", account_id=key, item_id=2 + number, quantity=1),
                insert("guild", name=str(number), leader_id=key),
                delete("quest", {"account_id": key, "quest_id": 1}) | {"optional": True},
            ]
            producer.produce(d.topic, json.dumps({"ops": ops}))
            seen["sent"] += 1

    def read():
        while not done.wait(0.001):
            seen["reads"].append(read_as_the_manual_says(d, FIRST + dice.randrange(ACCOUNTS)))

    def query():
        everyone = list(range(FIRST, FIRST + ACCOUNTS))
        while not done.is_set():
            for sql, expected in (("", everyone), ("ORDER BY gold LIMIT 2000", everyone[:2000])):
                lines = d.cli(
                    "query", f"SELECT id FROM account {sql}", "--json", code=(0, 3)
                ).stdout.splitlines()
                seen["queries"].append(sorted(json.loads(line)["id"] for line in lines) == expected)

    threads = [threading.Thread(target=work) for work in (write, read, query)]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        done.set()
        for thread in threads:
            thread.join()
        producer.flush()


def test_a_cell_is_added_and_another_drained_under_load(deploy):
    d = game_with_players(deploy)
    before = {name: d.cells[name].smembers("account::keys") for name in "12"}
    use_cells(d, "123")
    assert "read 0 rows" in d.cli("migrate").stdout
    plan = [
        json.loads(line) for line in d.cli("rebalance", "--dry-run", "--json").stdout.splitlines()
    ]
    assert sum(route["buckets"] for route in plan) == 1024 // 3
    daemon = d.start()
    assert sizes(d)["3"] == 0

    with busy(d) as seen:
        with subprocess.Popen(d.command("rebalance", "--rate", "3000")) as rebalance:
            eventually(lambda: sizes(d)["3"] > ACCOUNTS // 10)
            daemon.kill()
            daemon = d.start()
            d.cli("verify")
        assert rebalance.returncode == 0
        assert all(abs(size / (ACCOUNTS / 3) - 1) < 0.1 for size in sizes(d).values())
        assert all(d.cells[name].smembers("account::keys") <= before[name] for name in "12"), (
            "too much moved"
        )
        d.cli("rebalance", "--drain", "1")
    assert sizes(d)["1"] == 0
    assert all(abs(sizes(d)[name] / (ACCOUNTS / 2) - 1) < 0.1 for name in "23")
    assert set(seen["reads"]) == set(seen["queries"]) == {True}
    assert set(d.cells["1"].keys()) == {
        "cellsync::ready",
        "cellsync::position",
        "cellsync::buckets",
    }
    d.verify()
    assert d.one("SELECT sum(cash) FROM account") == seen["sent"]

    daemon.stop()
    use_cells(d, "13")
    assert "rebalance --drain 2" in d.cli("migrate", code=3).stderr
    use_cells(d, "23")
    d.cli("migrate")
    keys = d.keys()
    d.cli("replay")
    assert d.keys() == keys
    assert keys["common"]["cellsync::cells"].keys() == {"2", "3"}


def test_a_stale_cell_catches_up_through_moves(deploy):
    d = deploy()
    daemon = d.start()
    d.cells["1"].save()
    everyone = [gold(n) for n in range(1, 101)]
    d.apply(*everyone)
    d.cli("rebalance", "--drain", "2")
    d.apply(*everyone)
    d.stack.kill("cell1")
    d.stack.up("cell1")
    (d.stack.directory / "cell1/dump.rdb").unlink()
    d.verify()
    assert sizes(d)["1"] == 100
    assert "rebuilding" not in daemon.log()


def test_rebalance_needs_a_daemon_and_a_cell_to_keep(deploy):
    d = deploy()
    assert "no cell" in d.cli("rebalance", "--drain", "9", code=2).stderr
    d.cli("rebalance", "--drain", "1", "--drain", "2", code=2)
    assert "evenly" in d.cli("rebalance").stdout
    assert (
        "request stands" in d.cli("rebalance", "--drain", "1", "--timeout", "200ms", code=1).stderr
    )
    d.start()
    eventually(lambda: sizes(d)["2"] == 100)


def test_a_cells_address_can_change_without_a_migration(deploy):
    d = deploy()
    d.configure(redis={"cells": {"1": d.stack.url("cell1"), "2": d.stack.url("cell3")}})
    d.start()
    d.cli("verify")
    assert d.common.hget("cellsync::cells", "2") == d.stack.url("cell3")
    assert sizes(d)["3"] == sizes(d)["2"] > 0


def test_two_pipelines_share_all_their_servers(deploy):
    first = deploy()
    first.sql(
        "CREATE SCHEMA other; CREATE TABLE other.account (LIKE account INCLUDING ALL); ALTER TABLE other.account ALTER id DROP DEFAULT"
    )
    own = {
        "postgres": {"url": first.url, "schema": "cellsync_other"},
        "redis": {"prefix": "other:"},
        "migrate": False,
    }
    second = deploy(**own)
    assert "another cellsync pipeline" in second.cli("migrate", code=3).stderr
    second.tables = '[tables.account]\nsource = "other.account"'
    second.configure()
    second.cli("migrate")
    for d in (first, second):
        d.start()
    first.apply(gold(1, 5))
    second.apply(insert("account", id=1, gold=7))
    for d in (first, second):
        d.sync()
        d.cli("replay")
    for d, amount in ((first, 5), (second, 7)):
        d.cli("verify")
        assert json.loads(d.cli("get", "account", "1", "--json").stdout)["gold"] == amount

"""`migrate` with no daemon running."""

import subprocess

import pytest
from support.events import gold, insert
from support.reshaping import (
    BY_RANK,
    CHANGES,
    ITEM,
    SCHEMA,
    TABLES,
    assert_as_replay_leaves_it,
    edit,
)
from support.stack import REDIS_SERVERS, eventually


def plan_of(result):
    return [line[2:] for line in result.stdout.splitlines() if line.startswith("- ")]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_does_only_what_it_needs_and_keeps_unflushed_entries(deploy, change):
    sql, replacement, plan = CHANGES[change]
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1h"})
    daemon = d.start()
    d.apply(
        gold(1, 100),
        insert("account", gold=7, note="unflushed"),
        insert("item", account_id=51, kind="a", count=1),
    )
    daemon.kill()
    d.sql(sql)
    if replacement:
        edit(d, *replacement)
    keys = d.keys()
    assert plan_of(d.cli("migrate", "--dry-run")) == plan
    assert d.keys() == keys
    assert plan_of(d.cli("migrate")) == plan

    assert d.sql("SELECT gold FROM account WHERE id IN (1, 51) ORDER BY id") == [(101,), (7,)]
    if change == "column renamed":
        assert d.one("SELECT remark FROM account WHERE id = 51") == "unflushed"
    assert_as_replay_leaves_it(d)
    d.start()
    d.apply(gold())


def test_adding_an_index_rewrites_no_rows_and_is_not_used_until_whole(deploy):
    d = deploy(
        SCHEMA + "INSERT INTO account (gold) SELECT 0 FROM generate_series(1, 20000)", TABLES
    )
    edit(d, BY_RANK, BY_RANK + '\nindexes.by_gold = { order = "gold" }')
    for server in REDIS_SERVERS:
        d.stack.redis(server).config_resetstat()
    with subprocess.Popen(d.command("migrate")) as migrate:
        while migrate.poll() is None:
            answer = d.cli(
                "query", "SELECT count(*) FROM account WHERE gold > 0", "--json", code=(0, 2)
            )
            assert answer.stdout == '{"count": 50}\n' or "no index" in answer.stderr
    assert migrate.returncode == 0
    for name in "12":
        stats = d.cells[name].info("commandstats")
        assert "cmdstat_zadd" in stats
        assert not {"cmdstat_hset", "cmdstat_unlink"} & stats.keys()
        assert stats["cmdstat_del"]["calls"] == 1, "only for the mark of being ready"
    assert_as_replay_leaves_it(d)


def test_a_killed_migrate_can_be_run_again(deploy):
    d = deploy(
        SCHEMA + "INSERT INTO account (gold) SELECT 0 FROM generate_series(1, 20000)", TABLES
    )
    edit(d, ITEM, "")
    edit(d, BY_RANK, 'indexes.by_gold = { order = "gold" }\nunenforced = ["item_account_id_fkey"]')
    with subprocess.Popen(d.command("migrate")) as migrate:
        eventually(lambda: d.cells["1"].exists("account::index:by_gold"))
        migrate.kill()
    d.cli("migrate")
    d.sql("DELETE FROM item")
    assert_as_replay_leaves_it(d)


def test_a_new_prefix_leaves_nothing_under_the_old(deploy):
    d = deploy(SCHEMA, TABLES)
    d.configure(redis={"prefix": "new:"})
    d.cli("migrate")
    assert all(
        key.startswith("new:")
        for server in REDIS_SERVERS
        for key in d.stack.redis(server).scan_iter()
    )
    d.cli("verify")


def test_a_new_prefix_is_refused_beside_an_active_daemon(deploy):
    d = deploy(SCHEMA, TABLES)
    daemon = d.start()
    d.configure(redis={"prefix": "new:"})
    assert "stop the daemons" in d.cli("migrate", code=3).stderr
    assert "the key prefix was" in d.cli("run", code=3).stderr
    assert daemon.roles().count("active") == 1


def test_entries_that_a_new_column_refuses_are_kept(deploy):
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1h"})
    daemon = d.start()
    d.apply(insert("account", gold=7))
    daemon.kill()
    d.sql(
        "ALTER TABLE account ADD title text; ALTER TABLE account ALTER title TYPE text USING '', ALTER title SET NOT NULL"
    )
    assert "parked retry" in d.cli("migrate", code=3).stderr
    d.sql("ALTER TABLE account ALTER title SET DEFAULT ''")
    d.cli("parked", "retry")
    d.cli("migrate")
    assert d.row("account", 51) == {"id": "51", "gold": "7", "title": ""}

import subprocess

import pytest
from support.deployment import STEADY
from support.events import gold, insert, update
from support.stack import REDIS_SERVERS, eventually

SCHEMA = """
CREATE TABLE team (id int PRIMARY KEY);
CREATE TABLE account (
    id serial PRIMARY KEY, gold int NOT NULL DEFAULT 0, name text CONSTRAINT named UNIQUE, note text,
    team_id int CONSTRAINT in_team REFERENCES team, rank int);
CREATE TABLE item (account_id int REFERENCES account ON DELETE CASCADE, kind text, count int NOT NULL, PRIMARY KEY (account_id, kind));
CREATE TABLE spare (id int PRIMARY KEY);
INSERT INTO team VALUES (1);
INSERT INTO spare VALUES (1);
INSERT INTO account (gold, name, note, team_id, rank) SELECT n, n, n, 1, nullif(n, 3) FROM generate_series(1, 50) n;
INSERT INTO item SELECT id, 'sword', 1 FROM account;
"""
TABLES = """
[tables.team]
[tables.item]
layout = "map"
owner = "account"
[tables.account]
indexes.by_rank = { order = "rank" }
counters.team_gold = { by = "team_id", sum = "gold" }
"""
BY_RANK = 'indexes.by_rank = { order = "rank" }'
PAUSE = "mark Redis as not ready meanwhile"
ITEM = '[tables.item]\nlayout = "map"\nowner = "account"'

# What is altered in SQL, what is replaced in the configuration, and the plan that follows.
CHANGES = {
    "column added": (
        "ALTER TABLE account ADD title text NOT NULL DEFAULT 'new'",
        None,
        ["rewrite the rows of account"],
    ),
    "column dropped": ("ALTER TABLE account DROP note", None, ["rewrite the rows of account"]),
    "column renamed": (
        "ALTER TABLE account RENAME note TO remark",
        None,
        ["rewrite the rows of account"],
    ),
    "column made anew": (
        "ALTER TABLE account DROP note, ADD note text",
        None,
        ["rewrite the rows of account"],
    ),
    "type changed": (
        "ALTER TABLE account ALTER gold TYPE numeric(9, 2)",
        None,
        [
            "rewrite the rows of account",
            "delete counter team_gold of account",
            "build counter team_gold of account",
            PAUSE,
        ],
    ),
    "map gains a column": (
        "ALTER TABLE item ADD worn boolean",
        None,
        ["load table item anew", PAUSE],
    ),
    "table added": ("", ("[tables.team]", "[tables.team]\n[tables.spare]"), ["load table spare"]),
    "table dropped": (
        "DROP TABLE item",
        (ITEM, ""),
        ["delete table item from Redis, and remove its guard"],
    ),
    "table renamed": (
        "ALTER TABLE item RENAME TO stock",
        ("[tables.item]", '[tables.item]\nsource = "stock"'),
        ["load table item anew", PAUSE],
    ),
    "index added": (
        "",
        (BY_RANK, BY_RANK + '\nindexes.by_gold = { by = "team_id", order = "gold" }'),
        ["build index by_gold of account"],
    ),
    "index dropped": ("", (BY_RANK, ""), ["delete index by_rank of account"]),
    "index changed": (
        "",
        ('order = "rank"', 'by = "rank"'),
        ["delete index by_rank of account", "build index by_rank of account", PAUSE],
    ),
    "counter added": (
        "",
        (BY_RANK, BY_RANK + '\ncounters.all = { sum = "gold" }'),
        ["build counter all of account"],
    ),
    "counter dropped": ("", ("counters.team_gold", "#"), ["delete counter team_gold of account"]),
    "unique added": (
        "ALTER TABLE account ADD UNIQUE (name, rank)",
        None,
        ["build the finder of name:rank of account"],
    ),
    "unique dropped": (
        "ALTER TABLE account DROP CONSTRAINT named",
        None,
        ["delete the finder of name of account"],
    ),
    "check added": ("ALTER TABLE account ADD CHECK (gold < 1000)", None, []),
    "foreign key added": (
        "ALTER TABLE account ADD CONSTRAINT above FOREIGN KEY (rank) REFERENCES account",
        None,
        ["build the reverse index of above of account"],
    ),
    "foreign key dropped": (
        "ALTER TABLE account DROP CONSTRAINT in_team",
        None,
        ["delete the reverse index of in_team of account"],
    ),
    "layout changed": (
        "",
        (BY_RANK, BY_RANK + '\nlayout = "json"'),
        ["load table account anew", PAUSE],
    ),
    "place changed": (
        "",
        (BY_RANK, BY_RANK + '\nplace = "common"'),
        ["load table account anew", "load table item anew", PAUSE],
    ),
    "guard lost": (
        "DROP TRIGGER cellsync_guard ON team; INSERT INTO team VALUES (2)",
        None,
        ["load table team anew", PAUSE],
    ),
}


def edit(d, old, new):
    d.tables = d.tables.replace(old, new)
    d.configure()


def plan_of(result):
    return [line[2:] for line in result.stdout.splitlines() if line.startswith("- ")]


def assert_as_replay_leaves_it(d):
    keys = d.keys()
    d.cli("verify")
    d.stack.empty_redis()
    d.cli("replay")
    assert d.keys() == keys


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
        assert not {"cmdstat_hset", "cmdstat_del", "cmdstat_unlink"} & stats.keys()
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


def test_migrate_refuses_beside_an_active_daemon_and_an_old_daemon_stays_out(deploy):
    d = deploy(SCHEMA, TABLES, kafka=STEADY)
    daemon = d.start()
    edit(d, BY_RANK, "")
    assert "stop the daemons" in d.cli("migrate", code=3).stderr
    assert daemon.roles().count("active") == 1
    daemon.stop()
    d.cli("migrate")
    d.tables = TABLES
    d.configure()
    assert 'new index "by_rank"' in d.cli("run", code=3).stderr


def test_a_running_daemon_goes_on_after_a_harmless_column(deploy):
    d = deploy(SCHEMA, TABLES)
    daemon = d.start()
    d.sql(
        "ALTER TABLE account ADD title text NOT NULL DEFAULT 'new'; CREATE INDEX ON account (rank)"
    )
    eventually(lambda: 'new column "title"' in daemon.log())
    d.apply(insert("account"))
    d.sync()
    assert d.one("SELECT title FROM account WHERE id = 51") == "new"
    daemon.stop()
    assert "cellsync migrate" in d.cli("run", code=3).stderr


@pytest.mark.parametrize(
    ("sql", "difference"),
    [
        ("DROP note", 'lost the column "note"'),
        ("ALTER gold TYPE bigint", 'changed column "gold"'),
        ("ADD CHECK (gold < 999)", "new CHECK"),
    ],
)
def test_a_running_daemon_stops_at_any_other_change_and_loses_nothing(deploy, sql, difference):
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1s"})
    daemon = d.start()
    d.apply(update("account", 1, gold=100, note="x"))
    d.sql(f"ALTER TABLE account {sql}")
    d.publish(gold())
    assert daemon.exit_code() == 3
    assert difference in daemon.log()
    assert "cellsync migrate" in daemon.log()
    d.cli("migrate")
    d.start()
    d.sync()
    assert d.one("SELECT gold FROM account WHERE id = 1") == 101


def test_entries_that_a_new_column_refuses_are_kept(deploy):
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1h"})
    daemon = d.start()
    d.apply(insert("account", gold=7))
    daemon.kill()
    d.sql(
        "ALTER TABLE account ADD title text NOT NULL DEFAULT ''; ALTER TABLE account ALTER title DROP DEFAULT"
    )
    assert "parked retry" in d.cli("migrate", code=3).stderr
    d.sql("ALTER TABLE account ALTER title SET DEFAULT ''")
    d.cli("parked", "retry")
    d.cli("migrate")
    assert d.row("account", 51) == {"id": "51", "gold": "7", "title": ""}

"""Tables with `evict_after`."""

import itertools
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.backlog import outcomes_of_backlog
from support.cold import EAGER, await_all_cold, resident
from support.deployment import STEADY, loads
from support.events import call, delete, gold, incr, insert, update
from support.monitoring import Endpoint
from support.stack import eventually

ACCOUNTS = 200
SCHEMA = """
CREATE TABLE guild (id int PRIMARY KEY);
CREATE TABLE account (id serial PRIMARY KEY, name text NOT NULL, gold bigint NOT NULL DEFAULT 0, note text,
    guild_id int REFERENCES guild ON DELETE SET NULL);
CREATE UNIQUE INDEX account_name ON account (lower(name));
CREATE INDEX by_guild ON account (guild_id);
CREATE TABLE inven (account_id int REFERENCES account ON DELETE CASCADE, item int, n int NOT NULL,
    PRIMARY KEY (account_id, item));
CREATE TABLE badge (id int PRIMARY KEY, account_id int REFERENCES account);
CREATE FUNCTION items_of(who int) RETURNS bigint LANGUAGE sql AS 'SELECT sum(n) FROM inven WHERE account_id = who';
INSERT INTO guild VALUES (0), (1), (2), (3);
INSERT INTO account (name, gold, guild_id) SELECT 'P' || n, n, n % 4 FROM generate_series(1, {accounts}) n;
INSERT INTO inven SELECT id, item, item FROM account, generate_series(1, 3) item;
"""
TABLES = """
[tables.guild]
[tables.badge]
[tables.account]
{eviction}
indexes.richest = {{ order = "gold" }}
counters.guild_gold = {{ by = "guild_id", sum = "gold" }}
[tables.inven]
layout = "map"
owner = "account"
[functions]
items_of = {{}}
"""


def tables(evict_after):
    return TABLES.format(eviction=f'evict_after = "{evict_after}"' if evict_after else "")


@pytest.fixture
def game(deploy):
    def make(evict_after="30d", accounts=ACCOUNTS, **settings):
        return deploy(SCHEMA.format(accounts=accounts), tables(evict_after), **settings)

    return make


@contextmanager
def limited(d, limit_for):
    """Sets each cell's maxmemory by what it uses now."""
    try:
        for cell in d.cells.values():
            cell.config_set("maxmemory", limit_for(cell.info("memory")["used_memory"]))
        yield
    finally:
        for cell in d.cells.values():
            cell.config_set("maxmemory", 0)


def queried(d, sql):
    lines = d.cli("query", sql, "--json").stdout.splitlines()
    return [tuple(loads(line).values()) for line in lines]


def test_a_table_starts_cold_and_an_event_loads_a_row_with_those_it_owns(game):
    http = Endpoint()
    d = game(http={"listen": http.address})
    assert resident(d, "account") == set()
    assert d.common.get("account::count") == str(ACCOUNTS)
    assert d.common.get("inven::count") == str(3 * ACCOUNTS)
    assert sum(cell.zcard("account::index:richest") for cell in d.cells.values()) == ACCOUNTS
    assert d.finder.keys("account*") == []
    d.start()
    d.apply(gold(7, 100), {"op": "update", "table": "account", "key": 8})
    assert resident(d, "account") == {7, 8}
    assert d.row("account", 7)["gold"] == "107"
    assert d.cell_of("account", 8).hgetall("account:8:inven") == {"1": "1", "2": "2", "3": "3"}
    eventually(lambda: http.metric("resident_rows", table="account") == 2)
    assert http.metric("loads_total") == http.metric("cold_misses_total") == 2
    assert http.metric("cold_read_seconds_count") >= 1
    d.verify_and_replay()
    assert resident(d, "account") == {7, 8}


def test_constraints_hold_over_cold_rows(game):
    d = game(EAGER)
    d.start()
    cases = [
        (insert("account", name="p5"), "unique"),
        (update("account", 6, name="p7"), "unique"),
        (insert("account", id=9, name="new"), "unique"),
        (insert("inven", account_id=9, item=1, n=1), "unique"),
        (insert("badge", id=1, account_id=999), "foreign_key"),
        (insert("badge", id=1, account_id=10), "applied"),
        (delete("account", 10), "foreign_key"),
        (delete("account", 11), "applied"),
        (gold(11), "not_found"),
        (insert("account", name="p11"), "applied"),
        (delete("guild", 2), "applied"),
    ]
    for event, verdict in cases:
        await_all_cold(d)
        [outcome] = d.outcomes(event)
        assert (outcome.get("code", "applied"), outcome.get("decided_by")) == (verdict, None), event
    assert d.apply(call("items_of", 12))[0]["results"] == [6]
    await_all_cold(d)
    d.verify_and_replay()
    assert d.one("SELECT count(*) FROM account WHERE guild_id IS NULL") == ACCOUNTS // 4 + 1
    assert d.common.get("inven::count") == str(3 * ACCOUNTS - 3)
    assert not d.common.hexists("account::counter:guild_gold", "2")


def test_a_cascade_to_very_many_cold_rows_is_handed_over(game):
    d = game(accounts=5000)
    d.start()
    assert d.apply(delete("guild", 1))[0]["decided_by"] == "postgres"
    d.verify()
    assert d.one("SELECT count(*) FROM account WHERE guild_id IS NULL") == 1250


def test_what_is_not_flushed_hides_what_postgres_has(game):
    d = game(EAGER, postgres={"flush_interval": "1h"}, limits={"cache_mb": 0})
    d.start()
    d.apply(delete("account", 1), update("account", 2, name="other"), gold(3, 1000))
    assert d.one("SELECT count(*) FROM account WHERE id = 1 OR name = 'P2'") == 2
    events = gold(1), insert("account", name="p2"), insert("account", name="OTHER")
    assert d.verdicts(*events) == ["not_found", "applied", "unique"]
    d.cli("get", "account", "1", code=1)
    assert queried(d, "SELECT id FROM account WHERE id IN (1, 2, 3) ORDER BY id") == [(2,), (3,)]
    assert queried(d, "SELECT item FROM inven WHERE account_id = 1") == []
    assert queried(d, "SELECT id FROM account ORDER BY gold DESC LIMIT 2") == [(3,), (ACCOUNTS,)]
    d.daemons[0].stop()
    d.cli("verify")


def test_a_reader_gets_a_cold_row_and_has_it_loaded(game):
    d = game()
    assert loads(d.cli("get", "account", "5", "--json").stdout)["name"] == "P5"
    assert len(queried(d, "SELECT * FROM inven")) == 3 * ACCOUNTS
    d.start()
    eventually(lambda: resident(d, "account") == {5})


def test_rows_that_are_read_stay(game):
    d = game("3s", limits=STEADY)
    d.start()
    d.apply(*map(gold, range(1, 6)))

    def are_others_gone():
        assert d.row("account", 1)
        assert d.cell_of("account", 2).hgetall("account:2:inven")
        return resident(d, "account") == {1, 2}

    eventually(are_others_gone)
    await_all_cold(d)


def test_verify_keeps_no_row_warm(game):
    d = game("3s", limits=STEADY)
    d.start()
    d.apply(*map(gold, range(1, 6)))
    eventually(lambda: d.verify() or not resident(d, "account"), "evictions")


def test_a_polling_reader_never_goes_back_in_time(game):
    http = Endpoint()
    d = game(EAGER, postgres={"flush_interval": "10ms"}, http={"listen": http.address})
    d.start()
    gone, applied = float("inf"), [1]

    def by_command():
        printed = d.cli("get", "account", "1", "--json", code=(0, 1)).stdout
        return loads(printed)["gold"] if printed else gone

    def poll(read):
        seen = [0]
        while applied[-1] != gone or seen[-1] != gone:
            least = applied[-1]
            if (value := read()) is not None:
                assert value >= max(least, seen[-1])
                seen.append(value)
        return seen

    def from_redis():
        time.sleep(0.001)
        if row := d.row("account", 1):
            return int(row["gold"])
        return gone if applied[-1] == gone else None

    dice = random.Random(1)
    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(poll, read) for read in (by_command, by_command, from_redis)]
        try:
            while len(applied) < 40 or http.metric("evictions_total") < 10:
                outcomes_of_backlog(d, [json.dumps(gold())])
                applied.append(applied[-1] + 1)
                time.sleep(dice.uniform(0, 0.2))
        finally:
            d.apply(delete("account", 1))
            applied.append(gone)
        assert all(len(set(reader.result())) > 5 for reader in readers)
    await_all_cold(d)
    assert by_command() == gone


def test_with_postgres_down_only_events_on_cold_rows_wait(game, stack):
    http = Endpoint()
    d = game(http={"listen": http.address}, limits=STEADY)
    d.start()
    d.apply(gold(1))

    def send(partition, event_id, event):
        d.produce([(partition, json.dumps({"id": event_id, **event}))])

    def status(event_id):
        return loads(d.common.get(f"cellsync::outcome:{event_id}") or "{}").get("status")

    with stack.without("postgres"):
        send(0, "cold", gold(2))
        eventually(lambda: http.metric("cold_waiting_events") == 1)
        for event_id in "abc":
            send(1, event_id, gold(1))
            eventually(lambda event_id=event_id: status(event_id) == "applied")
        assert status("cold") is None
    eventually(lambda: status("cold") == "applied")
    d.verify()
    assert d.sql("SELECT gold FROM account WHERE id < 3 ORDER BY id") == [(5,), (3,)]


def test_a_full_redis_evicts_early_and_goes_on(game):
    accounts, http = 12_000, Endpoint()
    d = game(accounts=accounts, http={"listen": http.address}, migrate=False)
    d.sql("UPDATE account SET note = repeat('x', 2000)")
    d.cli("migrate")
    with limited(d, lambda used: used + 5_000_000):
        daemon = d.start()
        for _ in range(2):
            d.publish(*map(gold, range(1, accounts + 1)))
        d.sync()
        assert http.metric("evictions_total", cause="memory") > 0
        assert "short of memory" in d.cli("status", code=(0, 1)).stdout
        assert daemon.roles().count("active") == 1
    d.verify()
    assert d.one("SELECT count(*) FROM account WHERE gold = id + 2") == accounts


def test_large_rows_after_small_ones_do_not_overfill_redis(game):
    d = game(accounts=1100, migrate=False)
    d.sql("UPDATE account SET note = repeat('x', 20000) WHERE id > 100")
    d.cli("migrate")
    with limited(d, lambda used: used + 4_000_000):
        daemon = d.start()
        d.apply(*map(gold, range(1, 101)))
        d.apply(*map(gold, range(101, 1101)))
    assert "OOM" not in daemon.log()
    d.verify()


def test_early_eviction_counts_the_use_of_owned_rows(game):
    d = game(accounts=4000, migrate=False)
    d.sql("UPDATE account SET note = repeat('x', 2000)")
    d.cli("migrate")
    d.start()
    active = range(1, 51)
    d.apply(*map(gold, active))
    time.sleep(2)  # Redis counts idle time in seconds.
    d.cli("warm", "account", "--where", "id > 50")
    time.sleep(3)
    for key in active:
        assert d.cell_of("account", key).hgetall(f"account:{key}:inven")
    with limited(d, lambda used: int(used / 0.88)):
        eventually(lambda: len(resident(d, "account")) < 3700, "evictions")
    assert resident(d, "account") >= set(active)


def test_a_key_that_postgres_cannot_read_troubles_no_other_table(deploy):
    schema = SCHEMA.format(accounts=ACCOUNTS) + "CREATE TABLE device (address macaddr PRIMARY KEY)"
    d = deploy(schema, tables("30d") + '[tables.device]\nevict_after = "30d"')
    d.start()
    events = [*map(gold, range(1, 21)), update("device", "junk"), *map(gold, range(21, 26))]
    outcomes = outcomes_of_backlog(d, list(map(json.dumps, events)))
    assert outcomes.pop(20)["code"] == "bad_value"
    assert not any("decided_by" in outcome for outcome in outcomes[:20])
    d.cli("get", "device", "junk", code=1)


@pytest.mark.parametrize("is_running", [True, False], ids=["beside-a-daemon", "alone"])
def test_warm(game, is_running):
    d = game()
    if is_running:
        d.start()

    def warm(*arguments):
        return loads(d.cli("warm", *arguments, "--json").stdout)

    assert warm("account", "--where", "gold <= 10") == {"matched": 10, "loaded": 10, "left_cold": 0}
    assert resident(d, "account") == set(range(1, 11))
    assert warm("account")["loaded"] == ACCOUNTS - 10
    assert "gild" in d.cli("warm", "account", "--where", "gild > 1", code=2).stderr
    d.cli("warm", "account", "--where", "true); DELETE FROM badge; SELECT (1", code=2)
    assert "evict_after" in d.cli("warm", "guild", code=2).stderr
    d.cli("verify")


def test_a_turn_changes_cold_and_resident_rows(game):
    d = game()
    d.start()
    d.apply(gold(1), gold(2))
    d.sql("""BEGIN; SELECT cellsync.take_turn(); UPDATE account SET gold = gold + 1000 WHERE id IN (1, 3);
        DELETE FROM account WHERE id IN (2, 4); INSERT INTO inven VALUES (5, 9, 9); COMMIT""")
    more = incr("inven", {"account_id": 5, "item": 9}, n=1)
    events = gold(2), gold(4), insert("account", name="p4"), more, gold(3)
    assert d.verdicts(*events) == ["not_found", "not_found", "applied", "applied", "applied"]
    assert (d.row("account", 1)["gold"], d.row("account", 3)["gold"]) == ("1002", "1004")
    d.verify_and_replay()


def test_a_key_that_postgres_takes_for_another_is_a_row_of_its_own(deploy):
    schema = "CREATE EXTENSION citext; CREATE TABLE tag (name citext PRIMARY KEY, n int)"
    d = deploy(schema, f'[tables.tag]\nevict_after = "{EAGER}"')
    d.start()
    d.apply({"ops": [insert("tag", name="a")]})
    d.apply({"ops": [delete("tag", "a"), insert("tag", name="A")]})
    d.verify()
    await_all_cold(d)
    d.verify_and_replay()
    assert queried(d, "SELECT name FROM tag") == [("A",)]


def test_a_move_takes_the_index_entries_of_cold_rows_along(game):
    d = game(accounts=3000)
    d.start()
    d.apply(*map(gold, range(1, 3000, 10)), delete("account", 5))
    before = resident(d, "account")
    d.cli("rebalance", "--drain", "1")
    assert d.cells["1"].keys("account*") == []
    assert d.cells["2"].zcard("account::index:richest") == 2999
    assert resident(d, "account") == before
    d.verify_and_replay()


def test_verify_finds_what_is_wrong_about_cold_rows(game):
    d = game()
    d.start()
    d.apply(gold(1))
    d.verify()
    for cell in d.cells.values():
        cell.zrem("account::index:richest", "2")
    d.cells["1"].hset("account:3", "id", 3)
    printed = d.cli("verify", code=1).stdout
    assert "richest" in printed
    assert "account:3" in printed
    d.cli("replay")
    d.verify()


def test_eviction_is_turned_on_and_off_by_migrate(game):
    d = game(None)
    everyone = set(range(1, ACCOUNTS + 1))
    for turn, evict_after in enumerate(itertools.islice(itertools.cycle(["30d", None]), 3), 1):
        d.tables = tables(evict_after)
        d.configure()
        d.cli("migrate")
        assert resident(d, "account") == (set() if evict_after else everyone)
        daemon = d.start()
        d.apply(gold(1), delete("account", 1 + turn))
        everyone.remove(1 + turn)
        d.verify_and_replay()
        daemon.stop()
    assert d.one("SELECT gold FROM account WHERE id = 1") == 4


def test_check_names_the_index_that_lookups_need(game):
    d = game()
    assert "CREATE INDEX" not in d.cli("check").stdout
    d.sql('DROP INDEX by_guild; CREATE UNIQUE INDEX ON account (note COLLATE "C")')
    d.cli("migrate")
    assert '("note");' in d.cli("check").stdout
    assert "CREATE INDEX ON public.account (guild_id)" in d.cli("check").stdout.replace('"', "")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('[tables.account]\n[tables.inven]\nowner = "account"\nevict_after = "1h"', "on account"),
        ('[tables.inven]\nlayout = "map"\nevict_after = "1h"', "one key"),
        ('[tables.account]\nevict_after = "1000d"', "evict_after"),
        ('[tables.account]\nevict_after = "soon"', "evict_after"),
        ('[tables.badge]\nplace = "postgres"\nevict_after = "1h"', "holds nothing"),
    ],
)
def test_settings_that_cannot_work_are_refused(deploy, settings, cause):
    d = deploy(SCHEMA.format(accounts=1), settings, migrate=False)
    assert cause in d.cli("migrate", code=(2, 3)).stderr

"""Changes to the tables and to the configuration, beside running daemons."""

import json
import subprocess

import pytest
from support.api import Api
from support.deployment import loads
from support.events import gold, insert, update
from support.reshaping import BY_RANK, CHANGES, SCHEMA, TABLES, assert_as_replay_leaves_it, edit
from support.stack import eventually
from support.waits import Waits

MANY = "INSERT INTO account (gold) SELECT 0 FROM generate_series(1, 20000);"


def problems(d):
    return " ".join(json.loads(d.cli("status", "--json", code=(0, 1, 3)).stdout)["problems"])


def stage(d):
    return d.one("SELECT schema ->> 'stage' FROM cellsync.state")


@pytest.mark.parametrize("change", CHANGES)
def test_every_change_is_followed_under_load(deploy, change):
    sql, replacement, _ = CHANGES[change]
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1s"})
    daemon = d.start()
    before = d.one("SELECT sum(gold) FROM account")
    with Waits(d, range(1, 51), per_second=200) as waits:
        d.sql(sql)
        if replacement:
            edit(d, *replacement)
        if replacement or change == "guard lost":
            d.cli("migrate")
        else:
            eventually(lambda: "following a change" in daemon.log())
        waits.go_on()
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == before + len(waits.sent)
    assert problems(d) == ""
    daemon.stop()
    assert_as_replay_leaves_it(d)


def test_a_new_column_can_be_used_at_once_and_reads_are_exact_meanwhile(deploy):
    d = deploy(SCHEMA + MANY, TABLES)
    d.start()
    api = Api(d).ready()
    d.sql("ALTER TABLE account ADD title text NOT NULL DEFAULT 'new'")
    d.apply(update("account", 20000, title="sir"), gold(19999))
    assert d.row("account", 19999)["title"] == "new"
    while stage(d):
        assert api.ok("/v1/rows/account/20000")["title"] == "sir"
        assert api.ok("/v1/rows/account/19998")["title"] == "new"
    assert d.row("account", 19998)["title"] == "new"
    d.verify()


def test_an_index_and_a_counter_are_used_only_once_they_are_whole(deploy):
    d = deploy(SCHEMA + MANY, TABLES)
    d.start()
    d.apply(gold(20000, 9))
    edit(
        d,
        BY_RANK,
        BY_RANK + '\nindexes.by_gold = { order = "gold" }\ncounters.all = { sum = "gold" }',
    )
    with subprocess.Popen(d.command("migrate")) as migrate:
        while migrate.poll() is None:
            answer = d.cli(
                "query", "SELECT count(*) FROM account WHERE gold > 0", "--json", code=(0, 2, 3)
            )
            assert answer.stdout == '{"count": 51}\n' or answer.stderr
            assert d.common.exists("cellsync::ready")
    assert migrate.returncode == 0
    assert d.common.get("account::counter:all") == str(d.one("SELECT sum(gold) FROM account"))
    d.verify()


def test_a_build_goes_on_after_a_crash(deploy):
    d = deploy(SCHEMA + MANY, TABLES)
    daemon = d.start()
    edit(d, BY_RANK, 'indexes.by_gold = { order = "gold" }\ncounters.all = { sum = "gold" }')
    with Waits(d, range(1, 51)), subprocess.Popen(d.command("migrate")) as migrate:
        eventually(lambda: d.cells["1"].exists("account::index:by_gold"))
        migrate.kill()
        daemon.kill()
        d.start()
    d.verify()


def test_an_insert_from_before_a_column_gets_what_older_rows_got(deploy):
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1h"})
    d.start()
    d.apply(insert("account", gold=7))
    d.sql(
        "ALTER TABLE account ADD title text NOT NULL DEFAULT 'it''s'; ALTER TABLE account ALTER title DROP DEFAULT"
    )
    eventually(lambda: d.row("account", 51).get("title") == "it's")
    assert d.verdicts(insert("account")) == ["not_null"]
    assert d.listed("parked") == []


def test_an_event_from_before_a_constraint_is_checked(deploy):
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1h"})
    d.start()
    d.apply(gold(1, 5000))
    d.sql("ALTER TABLE account ADD CHECK (gold < 1000)")
    eventually(lambda: d.listed("parked"))
    assert d.verdicts(gold(2, 5000)) == ["check"]
    assert d.row("account", 1)["gold"] == "5001"


def test_what_a_new_trigger_does_in_a_flush_reaches_redis(deploy):
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1h"})
    daemon = d.start()
    d.apply(gold(1))
    d.sql("""CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      UPDATE item SET count = count + 1 WHERE account_id = NEW.id; NEW.note = 'seen'; RETURN NEW; END $$;
      CREATE TRIGGER count_up BEFORE UPDATE ON account FOR EACH ROW EXECUTE FUNCTION count_up()""")
    eventually(lambda: "following a change" in daemon.log())
    d.cli("verify")
    assert d.row("account", 1)["note"] == "seen"
    assert d.cell_of("account", 1).hget("account:1:item", "sword") == "2"


def test_a_renamed_column_keeps_its_index_and_stays_excluded(deploy):
    d = deploy(SCHEMA, TABLES + 'exclude = ["note"]')
    daemon = d.start()
    d.sql("ALTER TABLE account RENAME rank TO grade; ALTER TABLE account RENAME note TO secret")
    eventually(lambda: "Redis has followed" in daemon.log())
    d.verify()
    assert d.row("account", 1) == {
        "id": "1",
        "gold": "1",
        "name": "1",
        "team_id": "1",
        "grade": "1",
    }
    assert (
        d.cli("query", "SELECT id FROM account WHERE grade > 49", "--json").stdout == '{"id": 50}\n'
    )
    assert "Update the file" in problems(d)


@pytest.mark.parametrize("way_on", ["migrate", "undo"])
def test_a_change_that_cannot_be_followed_holds_up_only_its_table(deploy, way_on):
    d = deploy(SCHEMA, TABLES.replace("[tables.team]", "[tables.team]\n[tables.spare]"))
    daemon = d.start()
    d.sql("ALTER TABLE account DROP rank")
    eventually(lambda: "following a change" in daemon.log())
    assert "account is held up" in problems(d) and "cellsync migrate" in problems(d)
    d.produce(
        [
            (0, json.dumps(gold(1) | {"id": "held"})),
            (1, json.dumps(insert("spare", id=2) | {"id": "free"})),
        ]
    )
    eventually(lambda: d.common.get("cellsync::outcome:free"))
    assert not d.common.get("cellsync::outcome:held")
    assert d.row("account", 1)["gold"] == "1"
    if way_on == "migrate":
        edit(d, BY_RANK, "")
        d.cli("migrate")
    else:
        d.sql("ALTER TABLE account ADD rank int")
    assert loads(eventually(lambda: d.common.get("cellsync::outcome:held")))["status"] == "applied"
    d.verify()
    assert d.row("account", 1)["gold"] == "2"
    daemon.stop()
    assert_as_replay_leaves_it(d)


def test_a_standby_and_serve_with_an_older_file_follow_the_stored_settings(deploy):
    d = deploy(SCHEMA, TABLES)
    active = d.start()
    newer, d.config = d.config, d.directory / "older.toml"
    api = Api(d).ready()
    standby = d.spawn().becomes("standing by")
    d.config = newer
    edit(d, "[tables.team]", "[tables.team]\n[tables.spare]")
    d.cli("migrate")
    active.stop_in_any_role()
    standby.becomes("active")
    assert api.ok("/v1/events", insert("spare", id=2))["status"] == "applied"
    assert api.ok("/v1/rows/spare/2") == {"id": 2}
    assert "following the stored ones" in standby.log()
    assert "following the stored ones" in api.process.log()
    d.verify()


def test_a_cell_is_added_with_no_restart(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    with Waits(d, range(1, 51)):
        d.settings["redis"]["cells"]["3"] = d.stack.url("cell3")
        d.configure()
        d.cli("migrate")
        d.cli("rebalance")
    d.verify()
    assert d.cells["3"].scard("account::keys") > 0

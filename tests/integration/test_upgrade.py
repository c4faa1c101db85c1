"""What an earlier release left behind, in the middle of its work, opens whole.

scripts/make-upgrade-fixtures makes the fixtures, and tests/upgrade/make.py tells their story.
"""

import json
import shutil
import tomllib

import pytest
from support.catalog import read_tables
from support.deployment import example_events
from support.events import gold, incr, update
from support.expected_keys import ExpectedKeys, documented
from support.oracle import Oracle
from support.stack import REDIS_SERVERS, ROOT, eventually
from upgrade import fixture

FIXTURES = ROOT / "tests/upgrade/format-1"
NAMES = ["plain", "json-null"]


def opened(deploy, name):
    """Returns the deployment, and what is expected of it."""
    folder = FIXTURES / name
    database, tables = ((folder / file).read_text() for file in ("database.sql", "tables.toml"))
    d = deploy(database, tables, migrate=False)
    fixture.load(d, folder)
    return d, json.loads((folder / "expected.json").read_text())


def finish_old_work(d):
    eventually(lambda: d.one("SELECT count(*) FROM cellsync.moves") == 0, "the end of the move")
    assert "parked" in d.cli("sync", code=1).stderr


def without_seq(outcome):
    """Events of different partitions have no order, and a message's words may change."""
    return {name: value for name, value in outcome.items() if name not in ("seq", "message")}


def assert_ids_are_remembered(d, expected):
    ids = [*expected["decided"], *expected["unread"]]
    repeats = [{"id": event_id, **gold(1, 1_000_000)} for event_id in ids]
    outcomes = dict(zip(ids, d.outcomes(*repeats), strict=True))
    for event_id, first in expected["decided"].items():
        assert outcomes[event_id] == first
    last_seq = max(outcome["seq"] for outcome in expected["decided"].values())
    for event_id, first in expected["unread"].items():
        assert without_seq(outcomes[event_id]) == without_seq(first)
        assert outcomes[event_id]["seq"] > last_seq


def assert_final_state(d, expected):
    d.verify()
    with d.connect() as connection:
        assert fixture.rows_of(connection, expected["rows"]) == expected["rows"]
        keys = d.keys()
        oracle = Oracle(connection, read_tables(connection, d.tables))
        wanted = ExpectedKeys(oracle, keys["finder"]).servers
    for server in REDIS_SERVERS:
        assert documented(keys[server]) == wanted[server]
    for name, accounts in expected["cells"].items():
        assert d.cells[name].smembers("account::keys") == set(accounts)


@pytest.mark.parametrize("first", ["run", "migrate"])
@pytest.mark.parametrize("name", NAMES)
def test_an_old_pipeline_goes_on_where_it_crashed(deploy, name, first):
    d, expected = opened(deploy, name)
    # No event changes this key, so only a rebuild would write it.
    untouched = d.common.pipeline()
    untouched.watch("setting")
    migration = d.cli("migrate").stderr if first == "migrate" else ""
    daemon = d.start()
    finish_old_work(d)
    if name == "plain":
        assert "rebuilding it from PostgreSQL" not in migration + daemon.log()
        untouched.multi()
        untouched.ping().execute()
    assert_ids_are_remembered(d, expected)
    assert fixture.parked_rows(d) == expected["parked"]
    assert fixture.rejected_events(d) == expected["rejected"]
    assert d.cli("verify", code=1).stdout == ""

    d.cli("parked", "retry", code=1)
    d.sql(expected["mend"])
    d.cli("parked", "retry")
    d.cli("rejected", "retry", *expected["retry"])
    assert_final_state(d, expected)
    assert fixture.parked_rows(d) == []
    assert fixture.rejected_events(d) == [
        event for event in expected["rejected"] if event["event"] not in expected["retry"]
    ]

    daemon.stop()
    d.cli("replay")
    d.start()
    assert_ids_are_remembered(d, expected)
    assert_final_state(d, expected)


@pytest.mark.parametrize("first", ["migrate", "replay"])
def test_old_ids_guard_from_compact_records_once_their_keys_have_gone(deploy, first):
    d, expected = opened(deploy, "plain")
    # Everybody's rights stand for those of the daemon's role, which was granted the old tables.
    d.sql("GRANT SELECT, INSERT, DELETE ON ALL TABLES IN SCHEMA cellsync TO PUBLIC")
    d.cli(first)
    daemon = d.start()
    finish_old_work(d)
    daemon.stop()
    assert d.one("SELECT has_table_privilege('public', 'cellsync.repeats', 'INSERT')")
    assert not d.one("SELECT has_table_privilege('public', 'cellsync.repeats', 'UPDATE')")
    assert not d.common.exists("cellsync::ids")
    assert int(d.common.get("cellsync::id:count")) == len(expected["decided"] | expected["unread"])
    keys = d.common.keys("cellsync::outcome:*")
    assert all(d.common.ttl(key) > 0 for key in keys)
    d.common.delete(*keys)
    d.start()
    assert_ids_are_remembered(d, expected)


@pytest.mark.parametrize("name", NAMES)
def test_commands_read_an_old_pipeline_and_leave_it_as_it_is(deploy, stack, name):
    d, expected = opened(deploy, name)

    def everything():
        keys = [fixture.read_keys(stack, server) for server in REDIS_SERVERS]
        return keys, fixture.dump_database(d), fixture.topic_ends(d, d.journal, 1)

    before = everything()
    status = json.loads(d.cli("status", "--json", code=1).stdout)
    assert status["lag"] > len(expected["unread"])
    assert status["dirty_rows"] > 0
    assert status["parked_rows"] == len(expected["at_first"]["parked"])
    assert status["postgres_position"] < status["journal_position"]
    checks = d.cli("check", code=1).stdout.splitlines()
    [failed] = [line for line in checks if line.startswith("FAILED")]
    assert "parked rows" in failed
    assert json.loads(d.cli("get", "guild", "1", "--json").stdout) == {"id": 1, "name": "north"}
    assert json.loads(d.cli("get", "account", '{"name": "jane"}', "--json").stdout)["id"] == 32
    assert json.loads(d.cli("get", "profile", "1", "--json").stdout)["visits"] == 1
    assert fixture.parked_rows(d) == expected["at_first"]["parked"]
    assert fixture.rejected_events(d) == expected["at_first"]["rejected"]
    verdict = d.cli("verify", code=1)
    # The other fixture's servers are due for a rebuild, so they may differ.
    assert verdict.stdout == "" or name != "plain"
    d.cli("migrate", "--dry-run")
    assert everything() == before


def test_json_null_that_an_old_release_cached_is_not_null(deploy):
    d, _ = opened(deploy, "json-null")
    d.start()
    finish_old_work(d)
    is_null = {"if": {"extra": {"eq": None}}}
    # Rows 1 and 3 hold JSON's null, and an old entry changes another column of row 1.
    outcomes = d.outcomes(*(incr("profile", key, visits=1) | is_null for key in (1, 3, 7)))
    assert [outcome.get("code") for outcome in outcomes] == ["condition", "condition", None]
    d.apply(update("profile", 3, extra=None))
    d.cli("sync", code=1)
    assert d.sql("SELECT account_id FROM profile WHERE extra = 'null'") == [(1,)]


@pytest.mark.parametrize("name", ["game", "board"])
def test_an_example_runs_with_its_own_configuration(deploy, stack, name):
    folder = ROOT / "config/examples" / name
    d = deploy((folder / "schema.sql").read_text(), migrate=False)
    shutil.copy(folder / "cellsync.toml", d.config)
    d.env |= stack.env | {"CELLSYNC_POSTGRES": d.url}
    kafka = tomllib.loads(d.config.read_text())["kafka"]
    [d.topic], d.journal = kafka["topics"], f"{kafka['group']}.journal"
    d.cli("migrate")
    d.cli("check")
    d.start()
    outcomes = d.outcomes(*example_events(name))
    assert sum(outcome["status"] == "applied" for outcome in outcomes) > len(outcomes) / 2
    d.verify()

"""Settings of the database, the role or a pooler's connections must not change results."""

import json
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime

import psycopg
import pytest
from support.events import delete, gold, insert, update
from support.pgbouncer import pgbouncer
from support.stack import eventually

VISITS = """
CREATE TABLE visit (
    id serial PRIMARY KEY, at timestamptz DEFAULT now(), made timestamp DEFAULT now(),
    day date DEFAULT current_date, wall timestamp DEFAULT localtimestamp, given timestamptz);
"""
IN_ZONE = """
SELECT made = local, day = local::date, wall = local FROM visit, timezone(%s, at) local WHERE id = %s
"""


def set_zone(d, zone, scope="DATABASE"):
    d.sql(f"ALTER {scope} {d.name} SET timezone = '{zone}'")


# At any hour, the date in one of the middle two differs from UTC's.
@pytest.mark.parametrize(
    ("zone", "scope"),
    [
        ("Asia/Seoul", "DATABASE"),
        ("Pacific/Kiritimati", "ROLE CURRENT_USER IN DATABASE"),
        ("Etc/GMT+12", "DATABASE"),
        ("UTC+3:30", "DATABASE"),
    ],
)
def test_defaults_take_the_time_zone_of_an_ordinary_session(deploy, zone, scope):
    d = deploy(VISITS, "[tables.visit]", migrate=False)
    set_zone(d, zone, scope)
    d.cli("migrate")
    d.start()
    d.apply(insert("visit", given="2026-01-01 09:00"))
    d.verify_and_replay()
    assert d.sql(IN_ZONE, zone, 1) == [(True, True, True)]
    assert d.one("SELECT given FROM visit") == datetime(2026, 1, 1, 9, tzinfo=UTC)
    row = d.row("visit", 1)
    assert row["given"] == "2026-01-01T09:00:00+00:00"
    assert row["made"] == d.one("SELECT to_jsonb(made) FROM visit")


@pytest.mark.parametrize(
    ("check", "last_allowed", "first_refused"),
    [
        ("at::date <= '2026-01-01'", "2026-01-02T04:59:59Z", "2026-01-02T05:00:00Z"),
        ("at < '2026-07-01 00:00'::timestamp", "2026-07-01T03:59:59Z", "2026-07-01T04:00:00Z"),
        # The clocks go forward in that night, so the day has 23 hours.
        (
            "at + interval '1 day' < '2026-03-08 16:00+00'",
            "2026-03-07T16:59:59Z",
            "2026-03-07T17:00:00Z",
        ),
    ],
    ids=["cast", "comparison", "daylight saving"],
)
def test_checks_take_the_time_zone(deploy, check, last_allowed, first_refused):
    schema = f"CREATE TABLE visit (id serial PRIMARY KEY, at timestamptz CHECK ({check}))"
    d = deploy(schema, "[tables.visit]", migrate=False)
    set_zone(d, "America/New_York")
    with psycopg.connect(d.url) as ordinary:
        test = f"SELECT {check} FROM unnest(%s::timestamptz[]) at"
        answers = ordinary.execute(test, [[last_allowed, first_refused]]).fetchall()
    assert answers == [(True,), (False,)]
    d.cli("migrate")
    d.start()
    events = [insert("visit", at=at) for at in (last_allowed, first_refused)]
    assert d.verdicts(*events) == ["applied", "check"]
    d.verify_and_replay()


def test_triggers_and_excluded_defaults_take_the_time_zone(deploy):
    schema = """
    CREATE TABLE visit (id int PRIMARY KEY, at timestamptz, local timestamp, zone text DEFAULT to_char(now(), 'OF'));
    CREATE FUNCTION localize() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.local := NEW.at; RETURN NEW; END';
    CREATE TRIGGER localize BEFORE INSERT OR UPDATE ON visit FOR EACH ROW EXECUTE FUNCTION localize();
    """
    tables = '[tables.visit]\nexclude = ["local", "zone"]\nunenforced = ["localize"]'
    d = deploy(schema, tables, migrate=False)
    set_zone(d, "Asia/Seoul")
    d.cli("migrate")
    d.start()
    for event, local in (
        (insert("visit", id=1, at="2026-01-01 00:00"), "2026-01-01 09:00:00"),
        (update("visit", 1, at="2026-01-01 20:00"), "2026-01-02 05:00:00"),
    ):
        d.apply(event)
        d.verify_and_replay()
        assert d.sql("SELECT local::text, zone FROM visit") == [(local, "+09")]
    assert d.row("visit", 1)["at"] == "2026-01-01T20:00:00+00:00"


def test_a_running_daemon_follows_a_change_of_the_time_zone(deploy):
    d = deploy(VISITS, "[tables.visit]")
    daemon = d.start()
    set_zone(d, "Asia/Seoul")

    def inserts_in_the_zone():
        [outcome] = d.apply(insert("visit"))
        d.sync()
        return d.sql(IN_ZONE, "Asia/Seoul", outcome["keys"][0]) == [(True, True, True)]

    eventually(inserts_in_the_zone)
    daemon.becomes("active")
    d.verify_and_replay()


SAMPLES = r"""
CREATE TABLE sample (id int PRIMARY KEY, ratio float8, raw bytea, span interval, day date, n int CHECK (n < 5));
INSERT INTO sample VALUES (1, 0.1::float8 + 0.2, '\x00ff41', '1 day 02:00', '2026-02-01', 0);
"""
SAMPLE = {
    "id": "1",
    "ratio": "0.30000000000000004",
    "raw": "\\x00ff41",
    "span": "1 day 02:00:00",
    "day": "2026-02-01",
    "n": "0",
}
SESSION_STATE = """
SELECT name, setting FROM pg_settings
-- The pooler sets the one for each client, and the others appear when a function is first called.
WHERE name <> 'application_name' AND name NOT LIKE 'plpgsql.%'
UNION ALL SELECT 'unguarded', coalesce(current_setting('cellsync.unguarded', true), '')
UNION ALL SELECT 'prepared', count(*)::text FROM pg_prepared_statements
UNION ALL SELECT 'cursors', count(*)::text FROM pg_cursors WHERE is_holdable
UNION ALL SELECT 'advisory locks', count(*)::text FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


def pooled_states(url, pool_size):
    """What other clients find on each of the pool's connections."""
    with ExitStack() as clients:
        # Each stays in its transaction, so the next one gets another connection.
        held = [clients.enter_context(psycopg.connect(url)) for _ in range(pool_size)]
        return {setting for client in held for setting in client.execute(SESSION_STATE)}


def with_odd_output_settings(deploy):
    d = deploy(SAMPLES, "[tables.sample]", migrate=False)
    for setting in ("extra_float_digits = -3", "bytea_output = escape", "intervalstyle = iso_8601"):
        d.sql(f"ALTER DATABASE {d.name} SET {setting}")
    return d


def test_check_leaves_nothing_on_a_pooled_connection(deploy):
    d = with_odd_output_settings(deploy)
    with pgbouncer(d.url, d.directory, pool_size=1) as url:
        before = pooled_states(url, 1)
        d.configure(postgres={"url": url})
        d.cli("check")
        assert pooled_states(url, 1) == before


# A reset after each transaction stands for a busy pool, where the next one gets another connection.
@pytest.mark.parametrize("resets", [0, 1], ids=["kept", "reset"])
def test_every_command_works_through_a_transaction_pooler(deploy, resets):
    d = with_odd_output_settings(deploy)
    with pgbouncer(d.url, d.directory, pool_size=2, server_reset_query_always=resets) as url:
        before = pooled_states(url, 2)
        d.configure(postgres={"url": url})
        assert "[tables.sample]" in d.cli("init", "--postgres", url).stdout
        d.cli("migrate")
        assert d.row("sample", 1) == SAMPLE
        d.cli("check")
        d.cell_of("sample", 1).flushall()
        daemon = d.start()
        assert d.row("sample", 1) == SAMPLE
        events = [
            insert("sample", **SAMPLE | {"id": 2}),
            delete("sample", 1),
            update("sample", 2, n=9),
        ]
        assert d.verdicts(*events) == ["applied", "applied", "check"]
        d.verify_and_replay()
        assert d.row("sample", 2) == SAMPLE | {"id": "2"}
        assert d.sql("SELECT id, ratio = 0.1::float8 + 0.2, encode(raw, 'hex') FROM sample") == [
            (2, True, "00ff41")
        ]
        assert [json.loads(event["payload"])["set"] for event in d.listed("rejected")] == [{"n": 9}]
        d.cli("rejected", "retry", "--yes", code=1)
        d.sync()
        for command in (
            "status",
            "get sample 2",
            "rejected discard --yes",
            "parked list",
            "parked retry",
            "rebalance",
        ):
            d.cli(*command.split())
        d.cli("query", "SELECT * FROM sample WHERE id = 2")
        daemon.stop()
        d.cli("reset", "--from", "latest", "--yes")
        assert d.row("sample", 2) == SAMPLE | {"id": "2"}
        d.cli("release")
        assert pooled_states(url, 2) == before


@pytest.mark.parametrize(
    ("partitioning", "targets"),
    [
        ("", ["account"]),
        (
            "PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF account DEFAULT",
            ["account", "part"],
        ),
    ],
    ids=["plain", "partitioned"],
)
def test_the_guard_holds_against_a_session_in_the_replica_role(deploy, partitioning, targets):
    d = deploy(
        f"CREATE TABLE account (id int PRIMARY KEY, gold int) {partitioning}; INSERT INTO account VALUES (1, 0)"
    )
    d.sql("SET session_replication_role = replica")
    for target in targets:
        for write in (
            "UPDATE {} SET gold = 5",
            "INSERT INTO {} VALUES (2)",
            "DELETE FROM {}",
            "TRUNCATE {}",
        ):
            with pytest.raises(psycopg.Error, match="cellsync"):
                d.sql(write.format(target))
    d.cli("verify")
    d.unguarded("UPDATE account SET gold = 7")
    d.cli("replay")
    assert d.row("account", 1)["gold"] == "7"


def limit_transactions(d):
    d.sql(f"ALTER ROLE CURRENT_USER IN DATABASE {d.name} SET transaction_timeout = '1s'")


@pytest.mark.postgres(17)
def test_a_rebuild_outlasts_the_roles_transaction_timeout(deploy):
    d = deploy()
    keys = d.keys()
    has_outlasted = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
        AND wait_event_type = 'Lock' AND xact_start < clock_timestamp() - interval '1.5s'"""
    with d.connect() as holder, holder.transaction():
        limit_transactions(d)
        d.stack.empty_redis()
        # A rebuild reads this table last.
        holder.execute("LOCK cellsync.outcomes")
        replay = subprocess.Popen(d.command("replay"))
        try:
            eventually(lambda: replay.poll() is not None or d.sql(has_outlasted))
        except TimeoutError:
            replay.kill()
            raise
    assert replay.wait(120) == 0
    assert d.keys() == keys


@pytest.mark.postgres(17)
def test_a_flush_outlasts_the_roles_transaction_timeout(deploy):
    schema = """
    CREATE TABLE account (id int PRIMARY KEY, gold int); INSERT INTO account VALUES (1, 0);
    CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1.5); RETURN NEW; END';
    CREATE TRIGGER slow BEFORE UPDATE ON account FOR EACH ROW EXECUTE FUNCTION slow();
    """
    d = deploy(schema, '[tables.account]\nunenforced = ["slow"]')
    limit_transactions(d)
    d.start()
    d.apply(gold())
    eventually(lambda: d.one("SELECT gold FROM account") == 1, "the flush")
    d.verify_and_replay()

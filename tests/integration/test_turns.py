"""Other sessions write cached tables by taking turns."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psycopg
import pytest
from psycopg import errors
from support import load
from support.backups import dump, restore
from support.deployment import loads
from support.events import gold, insert, update
from support.holding import await_held_flush, flushes_held
from support.monitoring import Endpoint
from support.stack import eventually, postgres_program

SCHEMA = """
CREATE TABLE account (id serial PRIMARY KEY, name text UNIQUE DEFERRABLE, gold bigint NOT NULL DEFAULT 0, at point);
CREATE TABLE item (account_id int REFERENCES account ON DELETE CASCADE, kind text, n int NOT NULL, PRIMARY KEY (account_id, kind));
CREATE TABLE log (what text);
INSERT INTO account (name) SELECT 'n' || n FROM generate_series(1, 100) n;
INSERT INTO item SELECT n, 'sword', 1 FROM generate_series(1, 100) n;
"""
TABLES = """
[tables.account]
indexes.by_gold = { order = "gold" }
counters.all_gold = { sum = "gold" }
[tables.item]
layout = "map"
owner = "account"
"""
SET_GOLD = "UPDATE account SET gold = 777 WHERE id = 1"
UNFLUSHED = {"flush_interval": "1h"}


@contextmanager
def turn(d, limit=None):
    with d.connect() as session, session.transaction():
        session.execute("SELECT cellsync.take_turn(%s::interval)", [limit])
        yield session


def write(d, statement):
    with turn(d) as session:
        session.execute(statement)


def psql(d, *statements):
    commands = [part for statement in statements for part in ("-c", statement)]
    return [postgres_program("psql"), d.url, "-qAt", "-v", "ON_ERROR_STOP=1", *commands]


def gold_of(d, key=1):
    """In PostgreSQL and in Redis."""
    return d.one("SELECT gold FROM account WHERE id = %s", key), int(d.row("account", key)["gold"])


def test_a_session_sees_every_event_and_later_events_see_its_writes(deploy):
    d = deploy(SCHEMA, TABLES, postgres=UNFLUSHED)
    daemon = d.start()
    d.apply(gold(1, 5), insert("account", name="new"))
    with turn(d) as session:
        assert session.execute("SELECT sum(gold), count(*) FROM account").fetchone() == (5, 101)
        d.publish({"id": "waits", **gold(1)})
        session.execute("UPDATE account SET gold = gold * 100 WHERE id = 1")
        assert session.execute("INSERT INTO account DEFAULT VALUES RETURNING id").fetchone() == (
            102,
        )
        session.execute("INSERT INTO account (id) VALUES (500); DELETE FROM account WHERE id = 2")
        assert d.common.get("cellsync::outcome:waits") is None
    assert d.apply(insert("account", name="n2"))[0]["keys"] == [501]
    assert d.row("account", 1)["gold"] == "501"
    daemon.stop()
    d.verify_and_replay()


def test_without_a_turn_the_guard_refuses_and_says_how(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    with turn(d), pytest.raises(errors.InsufficientPrivilege) as refusal:
        d.sql(SET_GOLD)
    assert "SELECT cellsync.take_turn();" in refusal.value.diag.message_hint


def test_sync_waits_for_a_turn_that_was_taken_by_itself(deploy):
    d = deploy(SCHEMA, TABLES, postgres=UNFLUSHED)
    d.start()
    d.sql("SET cellsync.turns = auto")
    for amount in range(5):
        d.sql("UPDATE account SET gold = %s WHERE id = 1", amount)
        d.sync()
        assert gold_of(d) == (amount, amount)


def test_copy_and_truncate(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    with turn(d) as session:
        session.execute("TRUNCATE account RESTART IDENTITY CASCADE")
        with session.cursor().copy("COPY account (name, gold) FROM STDIN") as copy:
            copy.write("a\t1\nb\t2\n")
    assert d.apply(insert("account", name="n1"))[0]["keys"] == [3]
    d.verify_and_replay()
    assert (d.common.get("account::count"), d.common.get("item::count")) == ("3", "0")


def test_partitions_are_captured_whichever_is_named(deploy):
    schema = """CREATE TABLE score (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF score FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (n int, id int NOT NULL); ALTER TABLE score ATTACH PARTITION high DEFAULT"""
    d = deploy(schema, "[tables.score]")
    d.start()
    write(
        d,
        "INSERT INTO low VALUES (1, 5), (2, 6); UPDATE score SET id = 11 WHERE id = 1; TRUNCATE low",
    )
    d.verify_and_replay()
    assert (d.row("score", 11), d.row("score", 2)) == ({"id": "11", "n": "5"}, {})


def test_a_large_turn_moves_unique_values_between_entries(deploy):
    rows = 30_000
    d = deploy(
        f"{SCHEMA} INSERT INTO account (name) SELECT 'n' || n FROM generate_series(101, {rows}) n",
        TABLES,
    )
    http = Endpoint()
    d.spawn("--listen", http.address).becomes("active")
    with turn(d, "5 min") as session:
        session.execute("UPDATE account SET name = 'n' || id + 1, gold = 1")
    d.verify()
    assert http.metric("entries_total") > 3
    assert d.common.hget("account::keyFinder:name", "n2") == "1"
    assert d.verdicts(insert("account", name="n1"), insert("account", name="n9")) == [
        "applied",
        "unique",
    ]


def test_many_sessions_write_beside_events_and_none_fails(deploy):
    d = deploy(load.SCHEMA, load.TABLES)
    d.start()

    def give(number):
        with d.connect() as session:
            for _ in range(15):
                with session.transaction():
                    session.execute("SELECT cellsync.take_turn()")
                    session.execute(
                        "UPDATE account SET gold = gold + 1 WHERE id = %s", [number + 1]
                    )

    with load.Trades(d), ThreadPoolExecutor(4) as pool:
        list(pool.map(give, range(4)))
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == load.TOTAL_GOLD + 60


BUSY = "DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(1); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$"


@pytest.mark.parametrize("how", ["walks away", "commits late", "stays busy"])
def test_a_session_past_its_limit_stores_nothing_and_events_go_on(deploy, how):
    d = deploy(SCHEMA, TABLES, turns={"limit": "300ms"})
    d.start()
    with ThreadPoolExecutor() as pool, pytest.raises(psycopg.Error), turn(d) as session:
        session.execute(SET_GOLD)
        if how == "commits late":
            session.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        if how == "stays busy":
            session.execute("SET CONSTRAINTS ALL IMMEDIATE")
            busy = pool.submit(session.execute, BUSY)
        d.apply(gold(1))
        if how == "stays busy":
            busy.result()
    d.verify()
    assert gold_of(d) == (1, 1)


def test_a_commit_fails_once_its_turn_is_closed_whatever_its_limit(deploy):
    d = deploy(SCHEMA, TABLES)
    with pytest.raises(errors.QueryCanceled, match="turn is over"), turn(d, "1 min") as session:
        session.execute(SET_GOLD)
        d.cli("reset", "--from", "stored", "--yes")
    assert gold_of(d) == (0, 0)


def test_a_session_that_blocks_the_flush_before_its_turn_fails_at_once(deploy):
    d = deploy(SCHEMA, TABLES, postgres=UNFLUSHED)
    d.start()
    d.apply(gold(1))
    with d.connect() as session, pytest.raises(errors.DeadlockDetected), session.transaction():
        session.execute("SELECT FROM account WHERE id = 1 FOR UPDATE")
        session.execute("SELECT cellsync.take_turn()")
    write(d, SET_GOLD)


def test_repeatable_read_and_a_bad_limit_are_refused(deploy):
    d = deploy(SCHEMA, TABLES)
    with pytest.raises(errors.InvalidParameterValue):
        d.sql("SELECT cellsync.take_turn('2 days')")
    d.sql("SET default_transaction_isolation = 'repeatable read'")
    with pytest.raises(errors.InvalidTransactionState, match="READ COMMITTED"):
        d.sql("SELECT cellsync.take_turn()")


def test_only_a_role_that_may_write_can_ask(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    role = f"{d.name}_support"
    d.sql(f"CREATE ROLE {role}; GRANT SELECT ON account TO {role}")
    with d.connect() as session:
        session.execute(f"SET ROLE {role}")
        for statement in (
            "SELECT cellsync.take_turn()",
            "SELECT cellsync.enter_turn('1s')",
            "TABLE cellsync.inbox",
            "TABLE cellsync.turn",
        ):
            with pytest.raises(errors.InsufficientPrivilege):
                session.execute(statement)
        d.sql(f"GRANT UPDATE (gold) ON account TO {role}")
        session.execute(f"BEGIN; SELECT cellsync.take_turn(); {SET_GOLD}; COMMIT")
    d.verify()
    assert gold_of(d) == (777, 777)


def test_status_and_the_metrics_say_who_holds_a_turn(deploy):
    d = deploy(SCHEMA, TABLES)
    http = Endpoint()
    d.spawn("--listen", http.address).becomes("active")
    with turn(d, "1 min") as session:
        pid = session.info.backend_pid
        assert f"session {pid} " in d.cli("status").stdout
        assert [
            one["pid"] for one in loads(d.cli("status", "--json").stdout)["turns"]["sessions"]
        ] == [pid]
        assert eventually(lambda: http.metric("turn_holder_seconds_left", pid=pid)) > 0


def test_the_turn_command_lets_its_own_sessions_write(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    several = psql(
        d,
        SET_GOLD,
        "CREATE INDEX CONCURRENTLY ON log (what)",
        "SELECT gold FROM account WHERE id = 1",
    )
    assert d.cli("turn", "--", *several).stdout == "777\n"
    d.cli("turn", "--", "sh", "-c", "exit 7", code=7)
    assert d.cli("turn", "--", "echo", "[a, b]", "[]").stdout == "[a, b] []\n"
    assert "cannot run" in d.cli("turn", "--", str(d.directory / "absent"), code=2).stderr
    assert "--limit" in d.cli("turn", "--limit", "50ms", "--", "sleep", "0.3", code=1).stderr
    with subprocess.Popen(
        d.command("turn", "--", "sh", "-c", "echo; cat"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as held:
        held.stdout.readline()
        with pytest.raises(errors.InsufficientPrivilege):
            d.sql(SET_GOLD)
    d.verify()
    assert gold_of(d) == (777, 777)


def test_a_stopped_daemon_leaves_a_turn_open(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start().stop()
    write(d, f"{SET_GOLD}; DELETE FROM account WHERE id = 2; INSERT INTO account DEFAULT VALUES")
    d.cli("verify")
    d.cli("replay")
    assert (gold_of(d), d.row("account", 2)["id"]) == ((777, 0), "2")
    assert "in a turn" in d.cli("sync", "--timeout", "200ms", code=1).stderr
    d.start()
    d.verify_and_replay()
    assert (gold_of(d), d.row("account", 2)) == ((777, 777), {})


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_session_outlasts_the_daemon_that_let_it_in(deploy, ending):
    d = deploy(SCHEMA, TABLES)
    daemon = d.start()
    with turn(d, "2 min") as session:
        session.execute(SET_GOLD)
        getattr(daemon, ending)()
        d.spawn().becomes("recovering")
        d.publish(gold(1))
    d.verify()
    assert gold_of(d) == (778, 778)


HAND_OVER_WAITS = (
    "SELECT FROM pg_locks WHERE relation = 'cellsync.handed_over'::regclass AND NOT granted"
)


def leave_event_in_inbox(d):
    """PostgreSQL commits an event that was handed over, and the daemon dies before it appends."""
    daemon = d.start()
    event = {"id": "once", "ops": [update("account", 1, at="(1,2)"), gold(1), insert("account")]}
    # Without common, the daemon cannot read the counter that the event changes.
    with ExitStack() as frozen:
        with d.connect() as holder, holder.transaction():
            holder.execute("LOCK cellsync.handed_over IN SHARE MODE")
            d.produce([(0, json.dumps(event))])
            eventually(lambda: d.sql(HAND_OVER_WAITS), "the hand-over")
            frozen.enter_context(d.stack.frozen("common"))
        eventually(lambda: d.one("SELECT phase FROM cellsync.turn") == "closed", "its commit")
        daemon.kill()
    return event


@pytest.mark.parametrize("command", ["run", "migrate", "reset", "release"])
def test_an_event_in_the_inbox_counts_once_whoever_finds_it(deploy, command):
    d = deploy(SCHEMA, TABLES)
    event = leave_event_in_inbox(d)
    assert gold_of(d) == (1, 0)
    if command == "reset":
        d.cli("reset", "--from", "stored", "--yes")
    if command == "release":
        d.cli("release")
        d.sql(f"BEGIN; SELECT cellsync.take_turn(); {SET_GOLD}; ROLLBACK")
        assert d.sql("SELECT FROM pg_trigger WHERE tgname LIKE 'cellsync%'") == []
    if command == "migrate":
        d.sql("ALTER TABLE account ADD title text")
    d.cli("migrate")
    d.start()
    assert d.outcomes(event) == [
        {"status": "applied", "seq": 1, "keys": [1, 1, 101], "decided_by": "postgres"}
    ]
    d.verify_and_replay()
    assert (gold_of(d), d.one("SELECT count(*) FROM account")) == ((1, 1), 101)


def test_a_turn_that_alters_a_table_is_followed(deploy):
    d = deploy(SCHEMA, TABLES)
    daemon = d.start()
    write(d, f"UPDATE account SET gold = 5; ALTER TABLE account RENAME name TO title; {SET_GOLD}")
    eventually(lambda: "following a change" in daemon.log())
    d.verify_and_replay()
    assert d.row("account", 1) == {"id": "1", "title": "n1", "gold": "777"}


@pytest.mark.parametrize(
    "statements",
    [
        "ALTER TABLE account ALTER gold TYPE bigint USING 777",
        f"ALTER TABLE account DISABLE TRIGGER USER; {SET_GOLD}; SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE account ENABLE TRIGGER USER",
    ],
)
def test_writes_that_no_trigger_sees_are_followed(deploy, statements):
    d = deploy(SCHEMA, TABLES)
    daemon = d.start()
    write(d, statements)
    eventually(lambda: "following a change" in daemon.log())
    d.verify()
    assert gold_of(d) == (777, 777)


def test_an_uncached_parent_cascades_its_update(deploy):
    d = deploy("""CREATE TABLE land (code text PRIMARY KEY); INSERT INTO land VALUES ('uk');
        CREATE TABLE account (id int PRIMARY KEY, land text REFERENCES land ON UPDATE CASCADE); INSERT INTO account VALUES (1, 'uk')""")
    d.start()
    d.sql("UPDATE land SET code = 'gb'")
    d.verify()
    assert d.row("account", 1)["land"] == "gb"


def test_json_of_any_depth_is_captured(deploy):
    schema = "CREATE TABLE account (id int PRIMARY KEY, doc jsonb NOT NULL, apart jsonb)"
    d = deploy(schema, '[tables.account]\nexclude = ["apart"]')
    d.start()
    deep = "[" * 1500 + "]" * 1500
    write(d, f"INSERT INTO account VALUES (1, '{deep}', '{deep}'), (2, 'null', NULL)")
    d.verify()
    assert (d.row("account", 1)["doc"], d.row("account", 2)["doc"]) == (deep, "null")


def test_a_session_can_extend_its_turn(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    with turn(d, "1s") as session:
        session.execute("SELECT cellsync.take_turn('1 min')")
        session.execute(f"SELECT pg_sleep(1.2); {SET_GOLD}")
    d.verify()
    assert gold_of(d) == (777, 777)


def test_a_turn_notes_what_a_deferred_trigger_writes(deploy):
    schema = f"""{SCHEMA} CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO log VALUES ('x'); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER log AFTER UPDATE ON account INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION log()"""
    d = deploy(schema, TABLES)
    write(d, SET_GOLD)
    assert d.one("SELECT elsewhere FROM cellsync.visits") == ["public.log"]


def test_a_session_of_a_copy_of_the_database_is_none_of_its_own(deploy):
    d = deploy(SCHEMA, TABLES)
    lock = "SELECT pg_advisory_lock_shared({}, 0)"
    with psycopg.connect(d.stack.postgres) as other:
        pid = other.info.backend_pid
        other.execute(
            lock.format(d.one("SELECT cellsync.sign(secret, %s, 'asks') FROM cellsync.turn", pid))
        )
        assert d.sql("SELECT * FROM cellsync.visitors()") == []


def test_rows_move_between_cells_beside_turns(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    with subprocess.Popen(
        d.command("rebalance", "--drain", "2"), stdout=subprocess.DEVNULL
    ) as moving:
        while moving.poll() is None:
            write(
                d,
                "INSERT INTO account (gold) SELECT generate_series(1, 20); UPDATE item SET n = n + 1",
            )
            time.sleep(0.02)
    assert moving.returncode == 0
    d.verify_and_replay()
    assert d.cells["2"].keys("account*") == []


def test_a_parked_row_cannot_be_written(deploy):
    d = deploy(
        SCHEMA + "ALTER TABLE account ADD CONSTRAINT poor CHECK (gold < 9)",
        '[tables.account]\nunenforced = ["poor"]',
    )
    d.start()
    d.apply(gold(1, 10))
    d.cli("sync", code=1)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="parked"):
        write(d, "UPDATE account SET name = 'x' WHERE id = 1")
    write(d, "UPDATE account SET name = 'x' WHERE id = 2")


COUNTING = """
CREATE FUNCTION gift() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN UPDATE item SET n = n + 1 WHERE account_id = NEW.id; RETURN NULL; END $$;
CREATE TRIGGER gift AFTER UPDATE OF name ON account FOR EACH ROW EXECUTE FUNCTION gift();
"""
ROWS = "SELECT a::text, item::text FROM account a LEFT JOIN item ON id = account_id ORDER BY 1, 2"


@pytest.mark.parametrize("backed_up", ["before", "in the middle"])
def test_turns_that_a_restore_loses_are_written_again_without_triggers(deploy, backed_up):
    d = deploy(SCHEMA + COUNTING, TABLES)
    backup = dump(d)
    write(
        d,
        "UPDATE account SET gold = 3 WHERE id < 4; INSERT INTO account (id, at) VALUES (200, '(1,2)')",
    )
    if backed_up == "in the middle":
        backup = dump(d)
    write(
        d,
        "UPDATE account SET gold = 0 WHERE id = 2; INSERT INTO account (id) SELECT generate_series(1000, 16000)",
    )
    daemon = d.start()
    d.apply(update("account", 1, name="eve"), gold(1))
    write(
        d,
        "UPDATE account SET name = CASE id WHEN 4 THEN 'n5' ELSE 'n4' END WHERE id IN (4, 5); DELETE FROM account WHERE id = 6",
    )
    d.sync()
    daemon.stop()
    rows = d.sql(ROWS)
    restore(d, backup)
    with pytest.raises(errors.QueryCanceled):
        d.sql("SET LOCAL statement_timeout = '300ms'; SELECT cellsync.take_turn()")
    d.start()
    d.verify()
    assert d.sql(ROWS) == rows


@pytest.mark.parametrize(
    ("way_on", "expected"),
    [(("migrate", "--accept-lost-writes"), 778), (("reset", "--from", "stored", "--yes"), 1)],
)
def test_a_lost_turn_that_wrote_elsewhere_is_a_stop_with_ways_on(deploy, way_on, expected):
    d = deploy(SCHEMA, TABLES)
    backup = dump(d)
    daemon = d.start()
    write(d, f"{SET_GOLD}; INSERT INTO log VALUES ('a gift')")
    d.apply(gold(1))
    daemon.stop()
    restore(d, backup)
    daemon = d.spawn()
    assert daemon.exit_code() == 3
    assert "what it wrote to public.log" in daemon.log()
    d.cli(*way_on)
    d.start()
    d.verify()
    assert gold_of(d) == (expected, expected)


def test_a_slow_flush_keeps_a_session_waiting_but_not_events(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    with ThreadPoolExecutor() as pool, flushes_held(d):
        d.apply(gold(1))
        await_held_flush(d)
        writing = pool.submit(write, d, "UPDATE account SET gold = gold * 10 WHERE id = 1")
        eventually(lambda: "a turn has to wait" in d.daemons[-1].log(), "a try")
        d.apply(gold(1))
    writing.result()
    d.verify()
    assert gold_of(d) == (20, 20)

"""Routine work on the database, and stopping a daemon, must not become an outage."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.deployment import STEADY
from support.events import gold, insert, update
from support.monitoring import Endpoint
from support.stack import eventually, postgres_program

SCHEMA = """
CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0, name text UNIQUE);
CREATE TABLE quiet (id serial PRIMARY KEY, n int DEFAULT 1 CHECK (n > 0));
INSERT INTO account VALUES (1, 0, 'ann'), (2, 0, 'bob');
"""
TABLES = "[tables.account]\n[tables.quiet]"


@contextmanager
def held_up(d, statement, table, isolation="READ COMMITTED"):
    """Runs the statement behind an idle reader of the table. Gives the reader's pid, and its own."""
    with d.connect() as worker, ThreadPoolExecutor(1) as pool, d.connect() as reader:
        reader.execute(f"BEGIN ISOLATION LEVEL {isolation}; SELECT count(*) FROM {table}")
        pids = reader.info.backend_pid, worker.info.backend_pid
        done = pool.submit(worker.execute, statement)
        eventually(lambda: pids[0] in d.one("SELECT pg_blocking_pids(%s)", pids[1]), "the wait")
        yield pids
        reader.execute("COMMIT")
        done.result()


# One reader holds it up while the new indexes are not yet valid, and the other once the old are not.
@pytest.mark.parametrize("isolation", ["REPEATABLE READ", "READ COMMITTED"])
def test_a_concurrent_reindex_disturbs_no_daemon(deploy, isolation):
    d = deploy(SCHEMA, TABLES, limits=STEADY)
    active = d.start()
    standby = d.spawn().becomes("standing by")
    # Long enough for the daemons to have read the catalog more than once.
    has_lasted = "SELECT now() - query_start > '6s' FROM pg_stat_activity WHERE pid = %s"
    with held_up(d, "REINDEX TABLE CONCURRENTLY account", "account", isolation) as (_, pid):
        eventually(lambda: active.is_now("active") and d.one(has_lasted, pid))
        assert d.verdicts(gold(), update("account", 2, name="ann")) == ["applied", "unique"]
        assert active.roles().count("active") == 1
        d.cli("check")
        active.stop()
        standby.becomes("active")
    d.apply(gold())
    d.verify_and_replay()
    assert d.one("SELECT sum(gold) FROM account") == 2


@pytest.mark.parametrize(
    "definition",
    [
        "ALTER TABLE account ADD state varchar CHECK (state IN ('new', 'paid'))",
        "CREATE DOMAIN state AS varchar(8) CHECK (VALUE NOT IN ('lost', 'void')); ALTER TABLE account ADD state state",
        """ALTER TABLE account ADD gone int, ADD state varchar(8) CHECK (state NOT IN ('lost', 'void'));
           ALTER TABLE account DROP gone, ADD CHECK (gold BETWEEN 0 AND 9 AND id > 0);
           CREATE UNIQUE INDEX ON account (gold) WHERE state IN ('new', 'paid')""",
    ],
    ids=["check", "domain", "partial index"],
)
def test_a_restored_dump_is_no_change_of_schema(deploy, definition):
    d = deploy(SCHEMA + definition, TABLES)
    backup = subprocess.check_output([postgres_program("pg_dump"), d.url])
    daemon = d.start()
    d.apply(update("account", 1, state="paid", gold=5))
    daemon.stop()
    wipe = b"DROP SCHEMA cellsync, public CASCADE; CREATE SCHEMA public;"
    psql = [postgres_program("psql"), "-Xq", "-1", "-v", "ON_ERROR_STOP=1", "-f", "-", d.url]
    subprocess.run(psql, input=wipe + backup, check=True, capture_output=True)
    d.start()
    assert d.verdicts(gold(), update("account", 2, state="lost")) == ["applied", "check"]
    d.verify_and_replay()
    assert d.sql("SELECT state, gold FROM account ORDER BY id") == [("paid", 6), (None, 0)]


def test_status_and_readyz_name_the_sessions_that_block_a_takeover(deploy):
    d = deploy(SCHEMA, TABLES, kafka={"options": {"session.timeout.ms": 3000}})
    http = Endpoint()
    active = d.start()
    standby = d.spawn("--listen", http.address).becomes("standing by")
    with held_up(d, "VACUUM FULL quiet", "quiet") as pids:

        def names_both(text):
            return all(f"session {pid}" in text for pid in pids)

        def status_names_both():
            status = subprocess.run(d.command("status", "--json"), capture_output=True, timeout=60)
            return status.returncode != 0 and names_both(str(json.loads(status.stdout)["problems"]))

        def readyz_names_both():
            code, body = http.get("/readyz")
            return code == 503 and names_both(body)

        active.kill()
        d.publish(gold())
        eventually(status_names_both)
        eventually(readyz_names_both)
        assert http.get("/healthz")[0] == 200
    standby.becomes("active")
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == 1
    eventually(lambda: http.get("/readyz")[0] == 200)


def test_a_large_flush_is_scheduled_before_its_transaction_begins(deploy):
    """PostgreSQL ends a transaction that idles for 5 s, which a flush of some GB takes to schedule.

    So this counts the work that a smaller one does between BEGIN and its first write.
    """
    columns = "abcdef"
    schema = (
        f"CREATE TABLE item (id int PRIMARY KEY, {', '.join(f'{c} int UNIQUE' for c in columns)})"
    )
    d = deploy(
        schema,
        "[tables.item]",
        postgres={"flush_interval": "1h"},
        limits={"dirty_mb": 2000, **STEADY},
    )
    daemon = d.start()
    rows = [insert("item", id=n, **dict.fromkeys(columns, n)) for n in range(100_000)]
    d.apply(*({"ops": rows[n : n + 1000]} for n in range(0, len(rows), 1000)))

    def work_once_waiting_for(table):
        waiting = "SELECT 1 FROM pg_locks WHERE relation = %s::regclass AND NOT granted"
        eventually(lambda: d.sql(waiting, table), f"a wait for {table}")
        return daemon.cpu_seconds()

    with d.connect() as holder, holder.transaction():
        holder.execute("LOCK item IN SHARE MODE")
        with d.connect() as gate, gate.transaction():
            # A flush begins by locking its position.
            gate.execute("LOCK cellsync.state IN EXCLUSIVE MODE")
            daemon.process.terminate()
            until_begin = work_once_waiting_for("cellsync.state")
        in_transaction = work_once_waiting_for("item") - until_begin
    assert daemon.exit_code() == 0
    assert d.one("SELECT count(*) FROM item") == len(rows)
    assert in_transaction < until_begin / 20


@pytest.mark.parametrize(
    ("role", "delays_ms"),
    [("connecting", range(0, 40, 4)), ("standing by", [*range(0, 60, 3), 80, 120, 200])],
    ids=["connecting", "standing by"],
)
def test_a_daemon_exits_0_whenever_it_is_stopped(deploy, role, delays_ms):
    d = deploy()
    for delay in delays_ms:
        # Through a pipe, because polling a file would blur the delay.
        with subprocess.Popen(d.command("run"), stderr=subprocess.PIPE, text=True) as daemon:
            try:
                assert any(line.endswith(f" info {role}\n") for line in daemon.stderr)
                time.sleep(delay / 1000)
                daemon.terminate()
                log = daemon.communicate(timeout=120)[1]
            finally:
                daemon.kill()
        assert daemon.returncode == 0, f"stopped {delay} ms after {role!r}:\n{log}"

"""An error at the flush parks a row if that row caused it, whatever the error's code."""

import os

import psycopg
import pytest
from support.deployment import STEADY
from support.events import gold, update
from support.stack import eventually

RAISING = """
CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0, code text);
INSERT INTO account SELECT generate_series(1, {rows});
CREATE TABLE pardon (id int PRIMARY KEY);
CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
    IF NEW.code IS NOT NULL AND NOT EXISTS (SELECT FROM pardon WHERE id = NEW.id) THEN
        RAISE 'refused with %', NEW.code USING ERRCODE = NEW.code;
    END IF;
    RETURN NEW;
END$$;
CREATE {trigger} FOR EACH ROW EXECUTE FUNCTION picky();
"""
TABLES = '[tables.account]\nunenforced = ["picky"]'
IMMEDIATE = "TRIGGER picky BEFORE UPDATE ON account"
DEFERRED = "CONSTRAINT TRIGGER picky AFTER UPDATE ON account DEFERRABLE INITIALLY DEFERRED"
LASTING = ["55000", "42501", "0A000", "42P01", "28000"]
PASSING = ["40001", "53100", "XX000"]


@pytest.mark.parametrize(
    ("trigger", "codes"),
    [(IMMEDIATE, LASTING), (DEFERRED, LASTING), (IMMEDIATE, PASSING), (DEFERRED, PASSING[:1])],
    ids=["immediate", "deferred", "immediate and passing", "deferred and passing"],
)
def test_a_row_that_a_trigger_keeps_refusing_is_parked(deploy, trigger, codes):
    d = deploy(RAISING.format(rows=20, trigger=trigger), TABLES)
    daemon = d.start()
    refused = [update("account", key, code=code) for key, code in enumerate(codes, 1)]
    d.apply({"ops": [*refused, *(gold(key) for key in range(11, 21))]})
    eventually(lambda: daemon.is_now("active") and d.one("SELECT sum(gold) FROM account") == 10)
    parked = sorted(d.listed("parked"), key=lambda row: row["key"])
    assert [row["wanted"]["code"] for row in parked] == codes
    assert all(f"refused with {row['wanted']['code']}" in row["message"] for row in parked)
    daemon.stop()
    d.cli("replay")
    assert d.row("account", 1)["code"] == codes[0]
    d.start()
    d.sql("INSERT INTO pardon SELECT id FROM account")
    d.cli("parked", "retry")
    d.verify()
    assert d.one("SELECT count(code) FROM account") == len(codes)


@pytest.fixture
def role(stack):
    """Name it before `deploy`, so that it outlives the database that has its grants."""
    with psycopg.connect(stack.postgres, autocommit=True) as admin:
        admin.execute("DROP ROLE IF EXISTS flusher; CREATE ROLE flusher LOGIN")
        yield "flusher"
        admin.execute("DROP ROLE flusher")


@pytest.mark.parametrize(
    "change",
    ["REVOKE UPDATE ON account FROM {}", "ALTER TABLE account DROP gold"],
    ids=["revoke", "drop"],
)
def test_an_error_that_no_row_caused_parks_nothing(role, deploy, change):
    d = deploy(RAISING.format(rows=20, trigger=IMMEDIATE), TABLES, limits=STEADY)
    d.sql(f"GRANT USAGE ON SCHEMA cellsync TO {role}")
    d.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA public, cellsync TO {role}")
    as_role = d.url.replace("//postgres@", f"//{role}@")
    d.configure(postgres={"url": as_role, "flush_interval": "1h"})
    daemon = d.start()
    d.apply(gold(1), gold(2))
    d.sql(change.format(role))
    daemon.process.terminate()
    # The values of a dropped column go with it.
    assert daemon.exit_code() == 3 or "DROP" in change
    assert d.one("SELECT count(*) FROM cellsync.parked") == 0


def test_any_number_of_rows_can_be_parked_listed_retried_and_discarded(deploy):
    rows = int(os.environ.get("CELLSYNC_PARKED_ROWS", "6000"))
    d = deploy(
        RAISING.format(rows=rows + 1, trigger=IMMEDIATE),
        TABLES,
        postgres={"flush_interval": "1h"},
        limits={"dirty_mb": 1000},
    )
    daemon = d.start()
    ops = [update("account", key, code="P0001") for key in range(1, rows + 1)]
    d.apply(*({"ops": ops[n : n + 1000]} for n in range(0, rows, 1000)))
    daemon.kill()
    d.configure(postgres={"flush_interval": "100ms"})
    daemon = d.spawn()
    eventually(lambda: daemon.is_now("active"), "the flush", timeout=600)
    d.apply(gold(rows + 1))
    eventually(lambda: d.one("SELECT gold FROM account WHERE id = %s", rows + 1) == 1)
    assert len(d.listed("parked")) == rows

    d.apply(update("account", 1, code=None, gold=1))
    d.sql("INSERT INTO pardon SELECT generate_series(%s::int, %s::int)", rows - 499, rows)
    d.cli("sync", "--timeout", "600s", code=1)
    d.cli("parked", "retry", code=1)
    assert d.one("SELECT count(*) FROM cellsync.parked") == rows - 501
    d.cli("parked", "discard", "--yes")
    d.verify()
    assert d.sql("SELECT count(code), sum(gold) FROM account") == [(500, 2)]
    assert "code" not in d.row("account", 2)

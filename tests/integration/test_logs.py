"""Tables with `place = "postgres"`."""

import json

from support.events import call, delete, gold, insert, update
from support.holding import await_held_flush, flushes_held
from support.stack import REDIS_SERVERS

SCHEMA = """
CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0);
INSERT INTO account SELECT generate_series(1, 10);
CREATE TABLE visit (account_id int NOT NULL REFERENCES account ON DELETE CASCADE, paid int CHECK (paid > 0));
CREATE TABLE ledger (id bigserial PRIMARY KEY, amount int NOT NULL, receipt text UNIQUE);
CREATE FUNCTION pay(who int, amount int) RETURNS bigint LANGUAGE sql AS
  'INSERT INTO visit VALUES (who, amount); INSERT INTO ledger (amount) VALUES (amount) RETURNING id';
CREATE FUNCTION paid_by(who int) RETURNS bigint LANGUAGE sql AS 'SELECT sum(paid) FROM visit WHERE account_id = who';
"""
TABLES = """
[tables.account]
[tables.visit]
place = "postgres"
[tables.ledger]
place = "postgres"
[functions]
pay = {}
paid_by = {}
"""


def decided(d, *events):
    return [(one.get("code", "applied"), "decided_by" in one) for one in d.outcomes(*events)]


def test_the_planner_inserts_and_postgres_does_the_rest(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    same = insert("visit", account_id=1, paid=5)
    wrong = insert("visit", account_id=99), insert("visit", account_id=1, paid=0)
    assert decided(d, same, same, *wrong) == [
        *[("applied", False)] * 2,
        ("foreign_key", False),
        ("check", False),
    ]
    [paid] = d.apply(call("pay", 2, 7))
    assert (paid["results"], "decided_by" in paid) == ([1], False)
    assert d.apply(call("paid_by", 1))[0]["results"] == [10]
    receipt = insert("ledger", amount=1, receipt="r")
    assert decided(d, receipt, receipt, update("ledger", 1, amount=8), delete("account", 2)) == [
        ("applied", True),
        ("unique", True),
        *[("applied", True)] * 2,
    ]
    assert d.apply(insert("ledger", amount=3))[0]["keys"] == [3]
    d.verify_and_replay()
    assert d.sql("TABLE visit") == [(1, 5), (1, 5)]
    assert d.sql("SELECT id, amount FROM ledger ORDER BY id") == [(1, 8), (2, 1), (3, 3)]
    names = [name for server in REDIS_SERVERS for name in d.stack.redis(server).scan_iter()]
    assert [name for name in names if name.startswith(("visit", "ledger"))] == []
    assert "read it there" in d.cli("get", "ledger", "1", code=2).stderr
    assert "read it there" in d.cli("query", "SELECT * FROM visit", code=2).stderr


def test_rows_without_a_key_are_written_once_through_crashes(deploy):
    d = deploy(SCHEMA, TABLES)
    event = json.dumps({"ops": [gold(), insert("visit", account_id=1, paid=1)]})
    daemon = d.start()
    for _ in range(2):
        with flushes_held(d):
            d.produce([(0, event)] * 500)
            await_held_flush(d)
            daemon.kill()
        daemon = d.start()
    d.verify()
    assert d.one("SELECT count(*) FROM visit") == d.one("SELECT sum(gold) FROM account") == 1000


def test_a_row_without_a_key_can_be_parked_and_retried(deploy):
    d = deploy(
        SCHEMA + "ALTER TABLE visit ADD CONSTRAINT modest CHECK (paid < 100)",
        TABLES.replace("[tables.ledger]", 'unenforced = ["modest"]\n[tables.ledger]'),
    )
    d.start()
    d.apply(*(insert("visit", account_id=1, paid=paid) for paid in (1, 500, 500, 2)))
    d.cli("sync", code=1)
    assert len(d.listed("parked")) == 2
    d.sql("ALTER TABLE visit DROP CONSTRAINT modest")
    d.cli("parked", "retry")
    assert d.sql("SELECT paid FROM visit ORDER BY 1") == [(1,), (2,), (500,), (500,)]


def test_a_table_moves_out_of_redis_and_back(deploy):
    cached = TABLES.replace('[tables.ledger]\nplace = "postgres"', "[tables.ledger]")
    d = deploy(SCHEMA, cached, migrate=False)
    for number, tables in enumerate([cached, TABLES, cached], 1):
        d.tables = tables
        d.configure()
        d.cli("migrate")
        daemon = d.start()
        assert d.apply(insert("ledger", amount=1))[0]["keys"] == [number]
        assert bool(d.row("ledger", 1)) == (tables == cached)
        d.verify_and_replay()
        daemon.stop()

import pytest
from support.events import delete, gold, insert, update

PICKY = """
CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0);
CREATE TABLE pet (id int PRIMARY KEY, gold int, account_id int REFERENCES account ON DELETE CASCADE {});
INSERT INTO account SELECT generate_series(1, 500);
CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN IF NEW.gold = 13 THEN RAISE 'thirteen is unlucky'; END IF; RETURN NEW; END$$;
CREATE TRIGGER picky BEFORE INSERT OR UPDATE ON account FOR EACH ROW EXECUTE FUNCTION picky();
CREATE TRIGGER picky BEFORE INSERT OR UPDATE ON pet FOR EACH ROW EXECUTE FUNCTION picky();
"""
PICKY_TABLES = """
[tables.account]
unenforced = ["picky"]
counters.gold = { sum = "gold" }
[tables.pet]
unenforced = ["picky"]
"""


def parked(d):
    assert "parked" in d.cli("sync", code=1).stderr
    return {(row["table"], row["key"]): row for row in d.listed("parked")}


def test_a_refused_row_is_parked_until_an_event_mends_it(deploy):
    d = deploy(PICKY.format(""), PICKY_TABLES)
    d.start()
    d.apply({"ops": [update("account", n, gold=13 if n == 250 else 1) for n in range(1, 501)]})
    [row] = parked(d).values()
    assert (row["key"], row["message"], row["wanted"]["gold"]) == ("250", "thirteen is unlucky", 13)
    assert d.one("SELECT count(*) FROM account WHERE gold = 1") == 499
    keys = d.keys()
    d.cli("replay")
    assert d.keys() == keys
    assert d.row("account", 250)["gold"] == "13"
    verdict = d.cli("verify", code=1)
    assert verdict.stdout == ""
    assert "1 row parked" in verdict.stderr
    d.apply(gold(250))
    d.verify()
    assert d.one("SELECT gold FROM account WHERE id = 250") == 14


@pytest.mark.parametrize("timing", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_children_wait_for_a_parked_parent(deploy, timing):
    d = deploy(PICKY.format(timing), PICKY_TABLES)
    d.start()
    d.apply(
        {"ops": [insert("account", id=600, gold=13), insert("pet", id=1, account_id=600), gold()]}
    )
    assert parked(d).keys() == {("account", "600"), ("pet", "1")}
    d.apply(gold(600))
    d.verify()
    assert d.sql("SELECT account_id FROM pet") == [(600,)]


def test_a_delete_does_not_cascade_to_a_row_whose_move_is_parked(deploy):
    d = deploy(PICKY.format(""), PICKY_TABLES)
    d.start()
    d.apply(insert("pet", id=1, account_id=1))
    d.sync()
    d.apply(update("pet", 1, account_id=2, gold=13), delete("account", 1))
    assert parked(d).keys() == {("account", "1"), ("pet", "1")}
    assert d.sql("SELECT account_id FROM pet") == [(1,)]
    d.cli("parked", "retry", code=1)
    d.sql(
        "CREATE OR REPLACE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
    )
    d.cli("parked", "retry")
    d.verify()
    assert d.sql("SELECT account_id, gold FROM pet") == [(2, 13)]


def test_discarding_parked_rows_caches_what_postgres_has(deploy):
    d = deploy(PICKY.format(""), PICKY_TABLES)
    d.start()
    d.apply(gold(1, 13), insert("account", id=600, gold=13), insert("pet", id=1, account_id=600))
    assert len(parked(d)) == 3
    refusal = d.cli("parked", "discard", code=2)
    assert "3 parked rows" in refusal.stderr
    assert "thirteen" in refusal.stdout
    d.cli("parked", "discard", "account", "1", "--yes")
    assert len(parked(d)) == 2
    d.cli("parked", "discard", "--yes")
    d.verify()
    assert d.row("account", 1)["gold"] == "0"
    assert d.row("account", 600) == d.row("pet", 1) == {}


def test_a_change_made_past_the_guard_is_not_overwritten_unasked(deploy):
    d = deploy()
    d.start()
    d.unguarded("UPDATE account SET gold = 50 WHERE id IN (1, 2)")
    d.apply(gold(1), delete("account", 2))
    assert all("other than cellsync" in row["message"] for row in parked(d).values())
    d.cli("parked", "retry", code=1)
    d.cli("parked", "retry", "--overwrite", code=2)
    assert d.one("SELECT sum(gold) FROM account") == 100
    d.cli("parked", "retry", "account", "1", "--overwrite", "--yes")
    d.cli("parked", "discard", "--yes")
    d.verify()
    assert d.sql("SELECT gold FROM account WHERE id < 3 ORDER BY id") == [(1,), (50,)]


def test_a_passing_error_parks_nothing(deploy):
    twice = "IF nextval('attempts') <= 2 THEN RAISE disk_full; END IF"
    schema = PICKY.format("").replace("RAISE 'thirteen is unlucky'", twice)
    d = deploy("CREATE SEQUENCE attempts;" + schema, PICKY_TABLES)
    daemon = d.start()
    d.apply(gold(1, 13))
    d.verify()
    assert d.one("SELECT last_value FROM attempts") > 2
    assert "parked" not in daemon.log()

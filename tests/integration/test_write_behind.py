import json
import time

import pytest
from support.deployment import STEADY
from support.events import gold, update
from support.holding import await_held_flush, flushes_held
from support.monitoring import Endpoint
from support.stack import eventually


def test_rows_changed_again_during_a_flush_get_their_second_values(deploy):
    d = deploy(migrate=False)
    d.sql("INSERT INTO account (gold) SELECT 0 FROM generate_series(101, 2000)")
    d.cli("migrate")
    daemon = d.start()

    def set_all(value):
        d.apply(
            *(
                {"ops": [update("account", i + n, gold=value) for n in range(1, 1001)]}
                for i in (0, 1000)
            )
        )

    with flushes_held(d):
        set_all(1)
        await_held_flush(d)
        set_all(2)
        assert d.one("SELECT max(gold) FROM account") == 0
    d.sync()
    assert d.sql("SELECT gold, count(*) FROM account GROUP BY 1") == [(2, 2000)]
    flushed = d.one("SELECT position FROM cellsync.state")
    daemon.stop()
    assert d.one("SELECT position FROM cellsync.state") == flushed, "something was still dirty"


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_events_that_await_a_flush_are_stored_once(deploy, ending):
    d = deploy(postgres={"flush_interval": "60s"})
    daemon = d.start()
    d.apply(*[gold()] * 100)
    assert d.one("SELECT gold FROM account WHERE id = 1") == 0
    getattr(daemon, ending)()
    assert d.one("SELECT gold FROM account WHERE id = 1") == (100 if ending == "stop" else 0)
    d.start()
    d.sync()
    assert d.one("SELECT gold FROM account WHERE id = 1") == 100
    assert d.row("account", 1)["gold"] == "100"


def test_an_idle_daemon_flushes_at_once_but_only_so_often(deploy):
    http = Endpoint()
    settings = {"flush_interval": "1h", "idle_flushes_per_second": 2}
    d = deploy(postgres=settings, http={"listen": http.address})
    d.start()
    began = time.monotonic()
    for _ in range(30):
        d.apply(gold())
    eventually(lambda: d.one("SELECT sum(gold) FROM account") == 30)
    assert http.metric("flush_seconds_count") <= 1 + 2 * (time.monotonic() - began)


def test_hot_rows_coalesce_while_postgres_is_slow(deploy):
    # Uncoalesced, these changes would pass the limit a dozen times and pause intake.
    d = deploy(limits={"dirty_mb": 1})
    d.sql(
        "CREATE TABLE written (id int); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN INSERT INTO written VALUES (NEW.id); RETURN NULL; END';"
        "CREATE TRIGGER note AFTER UPDATE ON account FOR EACH ROW EXECUTE FUNCTION note()"
    )
    d.tables += '\nunenforced = ["note"]'
    d.configure()
    d.cli("migrate")
    d.start()
    with flushes_held(d):
        d.apply(gold(amount=0) | {"set": {"note": "first"}})
        await_held_flush(d)
        d.produce((0, json.dumps(gold(1 + i % 100))) for i in range(100_000))
        eventually(lambda: d.row("account", 100)["gold"] == "1000")
    d.sync()
    assert d.sql("SELECT DISTINCT gold FROM account") == [(1000,)]
    assert d.one("SELECT count(*) FROM written") == 1 + 100


def test_a_row_that_never_rests_is_still_flushed(deploy):
    d = deploy(postgres={"flush_interval": "500ms"})
    d.start()
    producer = d.producer(**{"linger.ms": 0})
    seen = set()

    def keep_changing():
        producer.produce(d.topic, json.dumps(gold()))
        seen.add(d.one("SELECT gold FROM account WHERE id = 1"))
        return len(seen) > 3

    eventually(keep_changing)
    assert seen > {0}


def test_intake_pauses_at_the_dirty_limit_and_resumes(deploy):
    d = deploy(limits={"dirty_mb": 1, "batch_ops": 100, **STEADY})
    daemon = d.start()
    row = json.dumps({"op": "insert", "table": "account", "set": {"note": "x" * 1000}})
    with flushes_held(d):
        # On a backlog, many entries are planned before the first is committed.
        with daemon.frozen():
            d.produce([(0, row)] * 5000)
        await_held_flush(d)
        eventually(lambda: int(d.common.get("account::count")) > 600)
        d.cli("sync", "--timeout", "1s", code=1)
        inserted = int(d.common.get("account::count")) - 100
        assert inserted <= 2**20 // 1000 + 100, "more than the limit and one entry"
    d.sync()
    assert d.one("SELECT count(*) FROM account") == 5100


def test_only_changed_columns_are_written(deploy):
    d = deploy()
    d.start()
    d.unguarded("UPDATE account SET note = 'theirs' WHERE id = 1")
    d.apply(gold())
    d.sync()
    assert d.sql("SELECT gold, note FROM account WHERE id = 1") == [(1, "theirs")]


def test_a_commit_whose_answer_is_lost_counts_once(deploy, proxy):
    d = deploy(migrate=False, limits=STEADY)
    postgres = proxy(d.url)
    d.configure(postgres={"url": postgres.url})
    d.cli("migrate")
    daemon = d.start()
    eventually(
        lambda: (
            d.one("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'cellsync'") >= 2
        )
    )
    postgres.lose_reply_to(b"COMMIT")
    d.apply(gold())
    eventually(lambda: postgres.replies_lost)
    d.apply(gold())
    d.sync()
    assert d.one("SELECT gold FROM account WHERE id = 1") == 2
    assert daemon.roles().count("active") == 1


def test_few_events_wait_to_share_an_entry_rather_than_queue_as_several(deploy, stack):
    d = deploy(postgres={"flush_interval": "0s"})
    d.start()
    with stack.frozen("finder"):
        d.publish(gold())
        eventually(lambda: d.one("SELECT sum(gold) FROM account") == 1)
        for expected in (2, 3):
            d.publish(gold())
            eventually(lambda n=expected: d.one("SELECT sum(gold) FROM account") == n)
        for _ in range(5):
            d.publish(gold())
        assert d.one("SELECT sum(gold) FROM account") == 3
    d.verify()
    assert d.one("SELECT sum(gold) FROM account") == 8

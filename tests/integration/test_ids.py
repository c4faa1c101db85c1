"""An id guards from a compact record, long after its outcome's key has gone."""

import hashlib
import json
import subprocess
import time
import uuid
from itertools import count

import pytest
from support.events import gold, insert
from support.stack import eventually

BRIEFLY = {"keep_outcome": "1s"}


def key_of(event_id):
    return f"cellsync::outcome:{event_id}"


def await_expiry(d):
    eventually(lambda: not d.common.keys(key_of("*")), "the outcomes' keys to expire")


def listen(d, event_id):
    listener = d.common.pubsub()
    listener.subscribe(key_of(event_id))
    assert listener.get_message(timeout=30)["type"] == "subscribe"
    return lambda: json.loads(listener.get_message(timeout=60)["data"])


def gold_of(d, account):
    d.sync()
    return d.one("SELECT gold FROM account WHERE id = %s", account)


def test_an_outcome_has_its_key_for_a_minute_by_default(deploy):
    d = deploy()
    d.use_default_settings()
    d.start()
    d.apply(gold() | {"id": "x"})
    assert 0 < d.common.ttl(key_of("x")) <= 60
    d.sync()
    d.cli("replay")
    assert 0 < d.common.ttl(key_of("x")) <= 60


@pytest.mark.parametrize("between", ["nothing", "a restart", "a replay"])
def test_a_repeat_gets_the_first_outcome_after_its_key_has_gone(deploy, between):
    d = deploy(events=BRIEFLY)
    daemon = d.start()
    events = [gold() | {"id": "applied"}, gold(999) | {"id": "rejected"}]
    heard = listen(d, "applied")
    d.publish(*events)
    first = heard()
    await_expiry(d)
    d.configure(events={"keep_outcome": "1s" if between == "nothing" else "1h"})
    if between != "nothing":
        daemon.stop()
        if between == "a replay":
            d.configure(events=BRIEFLY)
            d.cli("replay")
            assert not d.common.keys(key_of("*"))
            d.configure(events={"keep_outcome": "1h"})
        d.start()
    d.publish(*events)
    assert heard() == first
    assert gold_of(d, 1) == 1
    assert d.one("SELECT count(*) FROM cellsync.rejected") == 1
    if between != "nothing":
        assert json.loads(eventually(lambda: d.common.get(key_of("applied")))) == first
        assert d.verdicts(*events) == ["applied", "not_found"]
    eventually(lambda: d.one("SELECT count(*) FROM cellsync.repeats") == 0)


@pytest.mark.parametrize("crashes", [False, True])
def test_a_repeat_that_waits_for_postgres_holds_up_nothing(deploy, stack, crashes):
    d = deploy(events=BRIEFLY)
    daemon = d.start()
    d.publish(gold() | {"id": "old"})
    d.sync()
    await_expiry(d)
    # Its cache would still have the outcome.
    daemon.stop()
    daemon = d.start()
    old, new = listen(d, "old"), listen(d, "new")
    with stack.frozen("postgres"):
        d.publish(gold() | {"id": "old"}, gold(2) | {"id": "new"})
        assert new()["seq"] == 2
        assert d.common.get(key_of("old")) is None
        if crashes:
            daemon.kill()
    if crashes:
        d.start()
    assert old() == {"status": "applied", "seq": 1, "keys": [1]}
    assert gold_of(d, 1) == 1


def test_outcomes_that_common_never_had_get_their_keys_however_long_it_was_down(deploy, stack):
    d = deploy(events={"keep_outcome": "4s"})
    d.start()
    # The frozen cell keeps the entry from common.
    with stack.frozen("cell1"):
        d.publish(insert("account") | {"id": "x"})
        eventually(lambda: d.one("SELECT count(*) FROM cellsync.outcomes") == 1)
        time.sleep(4)
        d.common.flushall()
    assert json.loads(eventually(lambda: d.common.get(key_of("x"))))["status"] == "applied"


def test_publish_prints_outcomes_that_expired_while_nobody_read_its_output(deploy):
    events = 25_000  # More than it prints at once, which is more than a pipe holds.
    d = deploy(events={"keep_outcome": "3s"})
    d.start()
    (path := d.directory / "events").write_text((json.dumps(gold()) + "\n") * events)
    command = d.command("publish", "--wait", str(path))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as publish:
        eventually(lambda: d.one("SELECT sum(gold) FROM account") == events)
        await_expiry(d)
        seqs = [json.loads(line)["seq"] for line in publish.stdout]
    assert publish.returncode == 0
    assert seqs == list(range(1, events + 1))


def test_ids_whose_hashes_begin_alike_are_told_apart(deploy):
    """They have one score in one sorted set."""
    by_score = {}
    for event_id in map(str, count()):
        twin = by_score.setdefault(hashlib.sha256(event_id.encode()).digest()[:4], event_id)
        if twin != event_id:
            break
    d = deploy()
    for expected, one in enumerate([twin, event_id], 1):
        daemon = d.start()
        assert d.apply(gold() | {"id": one})[0]["seq"] == expected
        daemon.stop()
    assert len(set(dict(d.common.zrange("cellsync::id:0", 0, -1, withscores=True)).values())) == 1
    d.start()
    assert [one["seq"] for one in d.apply(*(gold() | {"id": i} for i in [twin, event_id]))] == [
        1,
        2,
    ]
    assert gold_of(d, 1) == 2


def test_many_ids_stay_packed_and_guard_until_all_are_forgotten(deploy):
    ids = [str(uuid.UUID(int=number)) for number in range(20_000)]
    records = [(n % 4, json.dumps(gold(1 + n % 100) | {"id": i})) for n, i in enumerate(ids)]
    d = deploy(events=BRIEFLY, limits={"cache_mb": 0})
    daemon = d.start()
    d.produce(records + records[::3])
    d.sync()
    await_expiry(d)
    d.produce(records)
    d.sync()
    assert d.one("SELECT sum(gold) FROM account") == len(ids)
    eventually(lambda: d.one("SELECT count(*) FROM cellsync.repeats") == 0)
    await_expiry(d)
    buckets = set(d.common.keys("cellsync::id:*")) - {"cellsync::id:count"}
    assert sum(map(d.common.zcard, buckets)) == len(ids)
    assert {d.common.object("encoding", bucket) for bucket in buckets} <= {"listpack", "ziplist"}
    assert sum(map(d.common.memory_usage, buckets)) < 40 * len(ids)
    d.verify_and_replay()

    daemon.stop()
    d.configure(events={"remember": "1s"})
    d.start()
    eventually(lambda: not d.common.keys("cellsync::id:*"), "the ids to be forgotten")
    d.produce(records[:100])
    d.sync()
    assert d.one("SELECT sum(gold) FROM account") == len(ids) + 100

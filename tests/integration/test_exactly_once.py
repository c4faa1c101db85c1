import json
import time

import pytest
from support.deployment import STEADY
from support.events import gold, insert
from support.stack import eventually


def test_a_lost_exec_reply_and_a_second_delivery_add_nothing(deploy, proxy, stack):
    cell = proxy(stack.url("cell1"))
    d = deploy(redis={"cells": {"1": cell.url}}, limits=STEADY)
    daemon = d.start()
    d.apply(gold())
    cell.lose_reply_to(b"HINCRBY")
    event = gold() | {"id": "once"}
    first, again = d.apply(event, event)
    d.sync()
    assert cell.replies_lost == 1
    assert first == again
    assert d.row("account", 1)["gold"] == "2"
    assert d.one("SELECT gold FROM account WHERE id = 1") == 2
    assert daemon.roles().count("active") == 1


def test_an_aborted_exec_is_tried_again(deploy):
    d = deploy(limits=STEADY)
    daemon = d.start()
    cell = d.cell_of("account", 1)
    d.publish(*[gold()] * 10)
    producer = d.producer(**{"linger.ms": 0})
    # Rewriting the position with its own value trips the WATCH, and changes nothing else.
    for _ in range(300):
        producer.produce(d.topic, json.dumps(gold()))
        for _ in range(10):
            cell.append("cellsync::position", "")
    producer.flush()
    d.sync()
    assert d.row("account", 1)["gold"] == "310"
    assert daemon.roles().count("active") == 1


def test_only_committed_records_of_a_transactional_producer_count(deploy):
    d = deploy()
    d.start()
    producer = d.producer(**{"transactional.id": d.name})
    producer.init_transactions()
    for amount, end in ((1, producer.commit_transaction), (100, producer.abort_transaction)):
        producer.begin_transaction()
        for partition in range(4):
            producer.produce(d.topic, json.dumps(gold(amount=amount)), partition=partition)
        producer.flush()
        end()
    # The broker writes a transaction's markers after it has answered.
    eventually(lambda: d.one("SELECT sum(next_offset) FROM cellsync.offsets") == 16)
    d.sync()
    assert d.row("account", 1)["gold"] == "4"
    assert d.one("SELECT gold FROM account WHERE id = 1") == 4


def test_broken_records_are_rejected_with_their_cause_and_the_stream_goes_on(deploy):
    d = deploy()
    d.start()
    broken = [
        (None, "malformed", "no value"),
        (b"", "malformed", "JSON"),
        (b'{"op": "\xff"}', "malformed", "UTF-8"),
        (b"[1, 2]", "malformed", "object"),
        (b'{"id": "big", "op": "' + b"x" * 20_000_000 + b'"}', "too_large", "bytes"),
        (b"[" * 10_000 + b"]" * 10_000, "too_large", "nesting"),
        (b"[" * 10_000, "too_large", "nesting"),
    ]
    good = json.dumps(gold()).encode()
    d.produce((0, value) for record in broken for value in (record[0], good))
    d.sync()
    rejected = d.sql('SELECT "offset", payload, code, message FROM cellsync.rejected ORDER BY 1')
    assert [row[0] for row in rejected] == list(range(0, 2 * len(broken), 2))
    for (payload, code, cause), row in zip(broken, rejected, strict=True):
        assert row[1] == payload
        assert row[2] == code
        assert cause in row[3]
    assert json.loads(d.common.get("cellsync::outcome:big"))["code"] == "too_large"
    assert d.one("SELECT gold FROM account WHERE id = 1") == len(broken)


def test_an_entry_of_several_records_is_recovered_whole(deploy):
    d = deploy(postgres={"flush_interval": "60s"})
    daemon = d.start()
    note = "".join(f"{i:x}" for i in range(150_000))
    d.apply(*[insert("account", note=note)] * 2)
    d.apply({"ops": [gold(101), gold(102)]})
    daemon.kill()
    d.start()
    assert d.sql("SELECT gold, note FROM account WHERE id > 100") == [(1, note)] * 2


def test_the_first_outcome_is_published_again(deploy):
    d = deploy()
    d.start()
    listener = d.common.pubsub()
    listener.subscribe("cellsync::outcome:a%3Ab")
    assert listener.get_message(timeout=30)["type"] == "subscribe"
    d.outcomes(gold(999) | {"id": "a:b"})
    d.publish(gold(1) | {"id": "a:b"})
    heard = [json.loads(listener.get_message(timeout=30)["data"]) for _ in range(2)]
    assert heard[0] == heard[1]
    assert heard[0]["code"] == "not_found"
    d.sync()
    assert d.one("SELECT count(*) FROM cellsync.rejected") == 1
    assert d.one("SELECT sum(gold) FROM account") == 0


def test_ids_go_by_when_events_were_decided_not_by_when_they_were_published(deploy):
    d = deploy(events={"remember": "10m"})
    producer = d.producer()
    long_ago = int((time.time() - 86400) * 1000)
    for minutes in (0, 9, 11):
        producer.produce(
            d.topic,
            json.dumps(gold() | {"id": "x"}),
            partition=0,
            timestamp=long_ago + minutes * 60_000,
        )
    producer.flush()
    d.start()
    d.sync()
    assert d.one("SELECT gold FROM account WHERE id = 1") == 1


def test_ids_and_rejected_events_expire(deploy):
    d = deploy(events={"remember": "1s", "keep_rejected": "1s"})
    d.start()
    # Outcomes last too short a time here to be waited for.
    d.publish(gold() | {"id": "x"}, gold(999))
    d.sync()
    assert d.one("SELECT seq FROM cellsync.state") == 2
    eventually(lambda: not d.common.exists("cellsync::outcome:x", "cellsync::id:count"))
    eventually(lambda: d.one("SELECT count(*) FROM cellsync.outcomes") == 0)
    eventually(lambda: d.one("SELECT count(*) FROM cellsync.rejected") == 0)
    d.publish(gold() | {"id": "x"})
    d.sync()
    assert d.row("account", 1)["gold"] == "2"


@pytest.mark.parametrize("slow", ["cell1", "finder"])
def test_an_outcome_waits_for_its_rows(deploy, stack, slow):
    d = deploy(redis={"cells": {"1": stack.url("cell1")}})
    d.start()
    with stack.frozen(slow):
        d.publish({"id": "new", **insert("account", gold=7)})
        # PostgreSQL has the entry, so every Redis server that may has had time to take it.
        eventually(lambda: d.one("SELECT count(*) FROM account") == 101)
        assert d.common.get("cellsync::outcome:new") is None
    eventually(lambda: d.common.get("cellsync::outcome:new"))
    assert d.row("account", 101)["gold"] == "7"

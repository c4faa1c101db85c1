"""`notify`, on Redis's channels and in streams."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.api import EVERYTHING, Api
from support.cold import EAGER, await_all_cold
from support.deployment import loads
from support.events import delete, gold, insert, update
from support.stack import eventually

SCHEMA = """
CREATE TABLE account (id int PRIMARY KEY, gold int NOT NULL DEFAULT 0, note text);
CREATE TABLE inven (account_id int REFERENCES account ON DELETE CASCADE, item int, n int NOT NULL, PRIMARY KEY (account_id, item));
CREATE TABLE quiet (id int PRIMARY KEY);
INSERT INTO account VALUES (1), (2); INSERT INTO inven VALUES (1, 7, 1);
"""
TABLES = """
[tables.quiet]
[tables.inven]
layout = "map"
owner = "account"
[tables.account]
notify = true
"""
ITEM = {"account_id": 1, "item": 7}


def subscribed(d):
    """Gives a function that returns the next notice, with its channel."""
    channels = d.common.pubsub()
    channels.psubscribe("*::change:*")
    channels.get_message(timeout=60)

    def next_notice():
        message = channels.get_message(timeout=60)
        return message["channel"], loads(message["data"])

    return next_notice


def test_each_change_is_published_once_it_can_be_read(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    notice = subscribed(d)
    d.outcomes(insert("quiet", id=1), update("account", 1), gold(9))
    with d.stack.frozen("cell1"), d.stack.frozen("cell2"):
        d.publish(gold(1, 410))
    row = {"id": 1, "gold": 410, "note": None}
    assert notice() == ("account::change:1", {"table": "account", "key": 1, "seq": 4, "row": row})
    assert d.row("account", 1)["gold"] == "410"
    d.sql("BEGIN; SELECT cellsync.take_turn(); UPDATE inven SET n = 2; COMMIT")
    assert notice() == (
        "account::change:1",
        {"table": "inven", "key": ITEM, "seq": 4, "row": ITEM | {"n": 2}},
    )
    d.apply(delete("account", 1))
    assert {(one["table"], one["row"]) for _, one in (notice(), notice())} == {
        ("account", None),
        ("inven", None),
    }
    d.verify()


def test_a_notice_from_the_journal_has_the_whole_row(deploy):
    d = deploy(SCHEMA, TABLES, postgres={"flush_interval": "1h"})
    daemon = d.start()
    d.apply(update("account", 1, note="x" * 5000))
    d.common.save()
    d.apply(gold())
    daemon.stop()
    d.stack.kill("common")
    d.stack.up("common")
    (d.stack.directory / "common/dump.rdb").unlink()
    notice = subscribed(d)
    d.start()
    assert notice()[1]["row"] == {"id": 1, "gold": 1, "note": "x" * 5000}


@pytest.mark.parametrize("more", ["", f'evict_after = "{EAGER}"'], ids=["resident", "cold"])
def test_a_stream_starts_with_the_rows_as_they_are(deploy, more):
    d = deploy(SCHEMA, TABLES + more)
    d.start()
    api = Api(
        d, tokens={"all": EVERYTHING, "narrow": {"secret": "narrow", "read": ["account"]}}
    ).ready()
    with (
        api.stream("account/1") as whole,
        api.stream("account/1", "narrow") as narrow,
        api.stream("account/3") as unborn,
    ):
        assert (
            whole.next()
            == narrow.next()
            == {"table": "account", "key": 1, "seq": 0, "row": {"id": 1, "gold": 0, "note": None}}
        )
        assert whole.next() == {"table": "inven", "key": ITEM, "seq": 0, "row": ITEM | {"n": 1}}
        assert unborn.next() == {"table": "account", "key": 3, "seq": 0, "row": None}
        if more:
            await_all_cold(d)
        for event in (delete("inven", ITEM), gold(2), gold(1, 5), insert("account", id=3)):
            api.ok("/v1/events", event)
        assert whole.next() == {"table": "inven", "key": ITEM, "seq": 1, "row": None}
        assert whole.next()["row"]["gold"] == narrow.next()["row"]["gold"] == 5
        assert unborn.next()["seq"] == 4
    eventually(lambda: d.common.pubsub_channels("*change*") == [])
    for path, cause in (("quiet/1", "notify"), ("inven/1/7", "its account")):
        assert cause in api.request(f"/v1/changes/{path}").body["detail"]


def test_a_stream_that_starts_under_load_never_goes_back(deploy):
    d = deploy(SCHEMA, TABLES, limits={"batch_ops": 5})
    d.start()
    api, events = Api(d).ready(), 20_000

    def follow(_):
        starts = 0
        while True:
            with api.stream("account/2") as stream:
                seen = [stream.next()["row"]["gold"]]
                while len(seen) < 5 and seen[-1] < events:
                    seen.append(stream.next()["row"]["gold"])
            assert seen == sorted(set(seen))
            starts += 1
            if seen[-1] == events:
                return starts

    with ThreadPoolExecutor() as pool:
        followers = pool.map(follow, range(3))
        d.produce([(0, json.dumps(gold(2)))] * events)
        assert sum(followers) > 3


def test_a_stream_ends_when_it_could_miss_a_change(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    api = Api(d).ready()
    for gap in (
        lambda: d.cli("replay"),
        lambda: d.common.client_kill_filter(_type="pubsub"),
        api.process.stop,
    ):
        with api.ready().stream("account/2") as stream:
            stream.next()
            gap()
            assert stream.next() is None
        eventually(
            lambda: (
                api.process.process.poll() == 0 or api.request("/v1/events", gold()).status == 200
            )
        )


def test_one_large_event_cuts_off_no_client_that_reads(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    api, items = Api(d).ready(), range(1000)
    with api.stream("account/2") as stream:
        stream.next()
        d.apply(
            *(
                {
                    "ops": [
                        insert("inven", account_id=2, item=1000 * n + item, n=1) for item in items
                    ]
                }
                for n in range(5)
            )
        )
        assert len({stream.next()["key"]["item"] for _ in range(5000)}) == 5000


def test_a_stream_ends_when_common_goes_silent(deploy):
    d = deploy(SCHEMA, TABLES)
    api = Api(d).ready()
    with api.stream("account/2") as stream, d.stack.frozen("common"):
        stream.next()
        assert stream.next() is None


def test_a_slow_client_is_dropped_and_the_others_go_on(deploy):
    d = deploy(SCHEMA, TABLES)
    d.start()
    api = Api(d).ready()
    with api.stream("account/2"), api.stream("account/2") as quick:
        quick.next()
        for number in itertools.takewhile(lambda _: api.metric("api_streams") == 2, range(5000)):
            api.ok("/v1/events", update("account", 2, gold=number, note="x" * 50_000))
            assert quick.next()["row"]["gold"] == number
        assert api.metric("api_dropped_streams_total") == api.metric("api_streams") == 1

"""A backlog makes large entries, which Redis takes in parts."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

from support.deployment import STEADY
from support.monitoring import Endpoint
from support.stack import eventually

PLAYERS = 10_000
STEPS = 4
# Each player has two rows for each step, and no two events touch the same row.
SCHEMA = f"""
CREATE TABLE mark (id int PRIMARY KEY, score int NOT NULL);
INSERT INTO mark SELECT n, 0 FROM generate_series(0, {2 * STEPS * PLAYERS - 1}) n;
"""
TABLES = '[tables.mark]\nindexes.by_score = { order = "score" }'


def rows_of(player, step):
    first = 2 * (STEPS * player + step)
    return first, first + 1


def send_backlog(d):
    """Scores are random, so the index's order is neither that of an event's rows nor of the steps."""
    dice = random.Random(1)
    producer = d.producer(**{"queue.buffering.max.messages": 1_000_000})
    for player in range(PLAYERS):
        for step in range(STEPS):
            ops = [
                {"op": "update", "table": "mark", "key": row, "incr": {"score": amount}}
                for row, amount in zip(
                    rows_of(player, step), dice.sample(range(1, 10**6), 2), strict=True
                )
            ]
            producer.produce(d.topic, json.dumps({"ops": ops}), key=str(player))
    assert producer.flush(120) == 0


def is_partway(position):
    return position.split()[2].count("/") > 5


def watch(cell):
    """Returns how often it found the cell partway through an entry."""
    here = {int(row) for row in cell.smembers("mark::keys")}
    partway = 0
    marked = set()
    while marked != here:
        look = cell.pipeline().get("cellsync::position")
        position, members = look.zrangebyscore("mark::index:by_score", 1, "+inf").execute()
        partway += is_partway(position)
        marked = set(map(int, members))
        for row in marked:
            player, step = divmod(row // 2, STEPS)
            due = [other for earlier in range(step + 1) for other in rows_of(player, earlier)]
            missing = [other for other in due if other in here and other not in marked]
            assert not missing, f"player {player}: step {step} shows without the rows {missing}"
    return partway


def test_a_reader_sees_no_half_event_and_no_key_out_of_order(deploy):
    http = Endpoint()
    d = deploy(SCHEMA, TABLES, limits={"exec_time": "100us", **STEADY})
    send_backlog(d)
    with ThreadPoolExecutor() as pool:
        watchers = [pool.submit(watch, d.cells[name]) for name in "12"]
        d.spawn("--listen", http.address)
        assert sum(watcher.result(timeout=300) for watcher in watchers) > 0
    assert http.metric("entry_parts_total") > 10 * http.metric("entries_total")
    d.verify()


def test_a_cell_that_is_left_partway_through_an_entry_goes_on_from_there(deploy):
    d = deploy(SCHEMA, TABLES, limits={"exec_time": "20us"}, postgres={"flush_interval": "1h"})
    send_backlog(d)
    cell = d.cells["1"]
    daemon = d.spawn()
    while daemon.process.poll() is None:
        assert cell.zcount("mark::index:by_score", 0, 0) > 0, "no entry had many parts"
        if is_partway(cell.get("cellsync::position")):
            with daemon.frozen():
                # For an EXEC that it has sent already.
                time.sleep(0.1)
                if is_partway(cell.get("cellsync::position")):
                    daemon.kill()
    d.cli("verify")
    daemon = d.start()
    # Parts this small take minutes under the sanitizers.
    eventually(
        lambda: all(not d.cells[name].zcount("mark::index:by_score", 0, 0) for name in "12"),
        timeout=600,
    )
    daemon.stop()
    assert "rebuilding" not in daemon.log()
    d.cli("verify")
    assert (
        d.one("SELECT count(*) FROM mark WHERE score BETWEEN 1 AND 999999") == 2 * STEPS * PLAYERS
    )

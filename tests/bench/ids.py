"""What a remembered id costs common, once its outcome's key has gone."""

import json
import random
import time
import uuid

from bench.harness import servers
from bench.results import Results, require
from bench.running import send
from support.stack import eventually

NAME = "Remembered ids"
COUNTS = (100_000, 1_000_000)
SCHEMA = "CREATE TABLE tally (id int PRIMARY KEY, n bigint); INSERT INTO tally VALUES (1, 0)"
INCREMENT = {"op": "update", "table": "tally", "key": 1, "incr": {"n": 1}}


def measure_of(count: int) -> str:
    return f"bytes each of {count:,}"


def measure(results: Results, _: bool) -> None:
    with servers() as deploy:
        d = deploy(SCHEMA, "[tables.tally]")
        d.configure(events={"keep_outcome": "1s"})
        d.cli("migrate")
        empty = d.common.info("memory")["used_memory"]
        dice = random.Random(0)
        for sent, count in zip((0, *COUNTS), COUNTS, strict=False):
            ids = (str(uuid.UUID(int=dice.getrandbits(128))) for _id in range(count - sent))
            send(d, ((1, json.dumps({"id": event_id} | INCREMENT)) for event_id in ids))
            daemon = d.start()
            d.sync()
            daemon.stop()
            require(d.one("SELECT n FROM tally") == count, "the tally")
            eventually(lambda: not d.common.keys("cellsync::outcome:*"), "the outcomes to expire")
            # Redis shrinks its tables of keys a little at a time.
            time.sleep(3)
            used = d.common.info("memory")["used_memory"] - empty
            results.add(NAME, measure_of(count), used / count)

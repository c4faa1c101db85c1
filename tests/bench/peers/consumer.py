"""The leaderboard as a good team would write it by hand: batched, merged, and flushed on a thread.

Arguments: BROKERS TOPIC POSTGRES_URL CELL_URL... For each line "apply EVENTS BATCH" on standard input it
applies that many events, merging each batch, waits until PostgreSQL has them, and prints "done".
"""

import json
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg
import redis
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

UPDATE = "UPDATE player t SET score = v.score FROM unnest(%s::int[], %s::bigint[]) v(id, score) WHERE t.id = v.id"


def add(cell: Any, amounts: dict[int, int]) -> dict[int, int]:
    pipeline = cell.pipeline(transaction=False)
    for player, amount in amounts.items():
        pipeline.hincrby(f"byhand:player:{player}", "score", amount)
    scores = dict(zip(amounts, pipeline.execute(), strict=True))
    cell.zadd(
        "byhand:player::index:by_score", dict(sorted(scores.items(), key=lambda item: item[1]))
    )
    return scores


def flush(database: psycopg.Connection[Any], dirty: dict[int, int]) -> None:
    players = sorted(dirty)
    # As text, since psycopg adapts a list one element at a time.
    arrays = [
        "{" + ",".join(map(str, values)) + "}" for values in (players, map(dirty.get, players))
    ]
    database.execute(UPDATE, arrays)


def main() -> None:
    brokers, topic, postgres, *urls = sys.argv[1:]
    cells = [redis.Redis.from_url(url, protocol=2) for url in urls]
    database = psycopg.connect(
        postgres,
        autocommit=True,
        options="-c enable_hashjoin=off -c enable_mergejoin=off -c jit=off",
    )
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": topic,
            "fetch.queue.backoff.ms": 10,
            "queued.min.messages": 500_000,
        }
    )
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(4)])
    flusher = ThreadPoolExecutor(1)
    print("ready", flush=True)
    for line in sys.stdin:
        left, batch = map(int, line.split()[1:])
        dirty: dict[int, int] = {}
        flushing, due = flusher.submit(flush, database, {}), time.monotonic() + 1
        while left > 0:
            amounts: list[dict[int, int]] = [defaultdict(int) for _ in cells]
            for record in consumer.consume(min(left, batch), 1):
                event = json.loads(record.value() or b"")
                amounts[event["key"] % len(cells)][event["key"]] += event["incr"]["score"]
                left -= 1
            for cell, some in zip(cells, amounts, strict=True):
                dirty |= add(cell, some) if some else {}
            if left == 0 or (flushing.done() and time.monotonic() > due):
                flushing.result()
                flushing, due, dirty = (
                    flusher.submit(flush, database, dirty),
                    time.monotonic() + 1,
                    {},
                )
        flushing.result()
        print("done", flush=True)
    consumer.close()


if __name__ == "__main__":
    main()

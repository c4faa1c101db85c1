"""Publish to outcome at a steady rate, beside a bare Kafka produce and consume."""

import multiprocessing
import random
import statistics
import time
from collections.abc import Callable

from bench import leaderboard
from bench.harness import servers
from bench.results import Results, require
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition
from confluent_kafka.cimpl import NewTopic
from support.deployment import Deployment

NAME = "Latency"
PER_SECOND = 5000
EVENTS = 6 * PER_SECOND
WARM_UP = PER_SECOND


def produce(brokers: str, topic: str) -> None:
    """Each event's id is the time at which it was sent."""
    # With a request for each event, the broker alone would take most of a core.
    producer = Producer({"bootstrap.servers": brokers, "linger.ms": 1, "enable.idempotence": True})

    def send() -> None:
        player = random.randint(1, leaderboard.ROWS)
        event = f'{{"id":"{time.monotonic_ns()}","op":"update","table":"player","key":{player},"incr":{{"score":1}}}}'
        producer.produce(topic, event, key=str(player))
        producer.poll(0)

    # Once the first is delivered, the producer has its connection and its id.
    send()
    producer.flush()
    began = time.monotonic()
    for number in range(EVENTS - 1):
        if (early := began + number / PER_SECOND - time.monotonic()) > 0:
            time.sleep(early)
        send()
    producer.flush()


def time_arrivals(
    results: Results, who: str, d: Deployment, topic: str, next_id: Callable[[], str]
) -> None:
    sender = multiprocessing.get_context("spawn").Process(
        target=produce, args=(d.stack.kafka, topic)
    )
    sender.start()
    waits = [-int(next_id()) + time.monotonic_ns() for _ in range(EVENTS)]
    sender.join()
    percentiles = statistics.quantiles(waits[WARM_UP:], n=100)
    results.add(NAME, f"{who} p50", percentiles[49] / 1e6)
    results.add(NAME, f"{who} p99", percentiles[98] / 1e6)


def measure(results: Results, _: bool) -> None:
    with servers() as deploy:
        d = deploy(leaderboard.SCHEMA.format(leaderboard.ROWS), leaderboard.TABLES)
        d.cli("migrate")
        d.start()
        total = d.one("SELECT sum(score) FROM player")
        admin = d.kafka_admin()
        admin.create_topics([NewTopic("bare", 4)])["bare"].result()
        consumer = Consumer(
            {"bootstrap.servers": d.stack.kafka, "group.id": "bare", "enable.auto.commit": False}
        )
        consumer.assign([TopicPartition("bare", number, OFFSET_END) for number in range(4)])
        outcomes = d.common.pubsub(ignore_subscribe_messages=True)
        outcomes.psubscribe("cellsync::outcome:*")
        channels = (message["channel"] for message in outcomes.listen())

        def next_record() -> str:
            record = consumer.poll(60)
            return ((record.value() if record else None) or b"").split(b'"')[3].decode()

        for run in range(results.times):
            time_arrivals(results, "Kafka", d, "bare", next_record)
            time_arrivals(
                results, "cellsync", d, d.topic, lambda: next(channels).rpartition(":")[2]
            )
            d.sync()
            require(
                d.one("SELECT sum(score) FROM player") == total + (run + 1) * EVENTS, "the scores"
            )
        consumer.close()

"""A pipeline's whole state as files, in a form that any version of the servers can load.

| File          | Holds                                                           |
| ------------- | --------------------------------------------------------------- |
| database.sql  | A dump of the database, cellsync's own tables included          |
| tables.toml   | The `[tables]` of the configuration                             |
| events.jsonl  | The event topic's records                                       |
| journal.jsonl | The journal's records                                           |
| redis.jsonl   | Each server's keys                                              |
| expected.json | What a later release must find, and reach; see `make.py`        |
"""

import base64
import json
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import redis
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic
from support.deployment import Deployment
from support.stack import Stack, eventually, postgres_program

Item = dict[str, Any]

# The journal and cellsync's tables name the event topic, so it is the same in every deployment.
TOPIC = "upgrade.events"
PARTITIONS = 3
# A fixture ages, and nothing in it may expire.
FIFTY_YEARS = "18250d"
TOPIC_SETTINGS = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    # The clock that stamped the records may have been ahead of this one.
    "message.timestamp.after.max.ms": str(2**63 - 1),
}


def configure(d: Deployment, cells: str = "123") -> None:
    d.topic = TOPIC
    d.configure(
        kafka={"topics": [TOPIC]},
        redis={"cells": {name: d.stack.url(f"cell{name}") for name in cells}},
        events={"remember": FIFTY_YEARS, "keep_rejected": FIFTY_YEARS},
        journal={"keep": FIFTY_YEARS},
    )


def write_lines(path: Path, items: Iterable[Item]) -> None:
    path.write_text("".join(json.dumps(item) + "\n" for item in items))


def read_lines(path: Path) -> list[Item]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def dump_database(d: Deployment) -> str:
    """Without comments, psql's own commands, or the settings that only some versions have."""
    command = [postgres_program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", d.url]
    dump = subprocess.check_output(command, text=True)
    return re.sub(r"(?m)^(--.*|\\.*|SET \w+_timeout .*|)\n", "", dump)


def rows_of(connection: Any, tables: Iterable[str]) -> dict[str, list[str]]:
    """As record literals, which tell JSON's null from NULL."""
    query = 'SELECT t::text COLLATE "C" FROM {} t ORDER BY 1'
    return {name: [row for (row,) in connection.execute(query.format(name))] for name in tables}


def parked_rows(d: Deployment) -> list[Item]:
    fields = ("table", "key", "stored", "wanted", "message")
    lines = d.cli("parked", "list", "--json").stdout.splitlines()
    rows = [{name: json.loads(line)[name] for name in fields} for line in lines]
    return sorted(rows, key=lambda row: (row["table"], row["key"]))


def rejected_events(d: Deployment) -> list[Item]:
    fields = ("event", "code", "payload")
    events = [{name: event[name] for name in fields} for event in d.listed("rejected")]
    return sorted(events, key=lambda event: event["event"])


def to_base64(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def from_base64(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)


def topic_ends(d: Deployment, topic: str, partitions: int) -> list[int | None]:
    """None for a partition that the broker does not know yet."""
    admin = d.kafka_admin()
    latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
    asked = {TopicPartition(topic, number): latest for number in range(partitions)}
    ends = sorted(admin.list_offsets(asked).items(), key=lambda pair: pair[0].partition)
    return [None if end.exception() else end.result().offset for _, end in ends]


def create_topic(d: Deployment, topic: str, partitions: int) -> None:
    """In place of any that an earlier test left."""
    admin = d.kafka_admin()
    admin.delete_topics([topic])[topic].exception()
    wanted = NewTopic(topic, partitions, config=TOPIC_SETTINGS)
    eventually(lambda: not admin.create_topics([wanted])[topic].exception(), f"creating {topic}")
    eventually(lambda: topic_ends(d, topic, partitions) == [0] * partitions, f"an empty {topic}")


def read_topic(d: Deployment, topic: str, partitions: int) -> list[Item]:
    consumer = Consumer({"bootstrap.servers": d.stack.kafka, "group.id": f"{d.name}.reader"})
    consumer.assign([TopicPartition(topic, number, 0) for number in range(partitions)])
    count = sum(end or 0 for end in topic_ends(d, topic, partitions))
    messages: list[Any] = consumer.consume(count, timeout=60)
    consumer.close()
    if len(messages) != count or any(message.error() or message.headers() for message in messages):
        raise AssertionError(f"{topic} cannot be saved whole")
    records = [
        {
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
            "key": to_base64(message.key()),
            "value": to_base64(message.value()),
        }
        for message in messages
    ]
    return sorted(records, key=lambda record: (record["partition"], record["offset"]))


def load_topic(d: Deployment, topic: str, partitions: int, records: list[Item]) -> None:
    create_topic(d, topic, partitions)
    delivered = []
    producer = d.producer()
    for record in records:
        producer.produce(
            topic,
            from_base64(record["value"]),
            key=from_base64(record["key"]),
            partition=record["partition"],
            timestamp=record["timestamp"],
            on_delivery=lambda _, message: delivered.append(
                (message.partition(), message.offset())
            ),
        )
    producer.flush(120)
    if sorted(delivered) != [(record["partition"], record["offset"]) for record in records]:
        raise AssertionError(f"the records of {topic} did not get their offsets back")


def exact_client(stack: Stack, server: str) -> Any:
    """Bytes that are not UTF-8 survive it, and JSON too."""
    return redis.Redis.from_url(
        stack.url(server), decode_responses=True, encoding_errors="surrogateescape", protocol=2
    )


def read_keys(stack: Stack, server: str) -> list[Item]:
    client = exact_client(stack, server)
    readers = {
        "string": client.get,
        "hash": lambda name: dict(sorted(client.hgetall(name).items())),
        "set": lambda name: sorted(client.smembers(name)),
        "zset": lambda name: dict(client.zrange(name, 0, -1, withscores=True)),
    }
    keys = []
    for name in sorted(client.keys()):
        kind = client.type(name)
        value = readers[kind](name)
        if name == "cellsync::cells":
            # The addresses are those of one stack, so `load_keys` fills them in.
            value = dict.fromkeys(value, "")
        keys.append({"server": server, "name": name, "type": kind, "value": value})
    return keys


def load_keys(stack: Stack, keys: list[Item]) -> None:
    servers = {key["server"] for key in keys}
    pipelines = {server: exact_client(stack, server).pipeline() for server in servers}
    for key in keys:
        pipeline, name, value = pipelines[key["server"]], key["name"], key["value"]
        if name == "cellsync::cells":
            value = {cell: stack.url(f"cell{cell}") for cell in value}
        match key["type"]:
            case "string":
                pipeline.set(name, value)
            case "hash":
                pipeline.hset(name, mapping=value)
            case "set":
                pipeline.sadd(name, *value)
            case "zset":
                pipeline.zadd(name, value)
    for pipeline in pipelines.values():
        pipeline.execute()


def load(d: Deployment, folder: Path) -> None:
    """Fills Kafka and Redis, for a deployment made from the folder's database and tables."""
    configure(d)
    load_topic(d, d.topic, PARTITIONS, read_lines(folder / "events.jsonl"))
    load_topic(d, d.journal, 1, read_lines(folder / "journal.jsonl"))
    load_keys(d.stack, read_lines(folder / "redis.jsonl"))

"""Changes to topics that return once the broker, and not only the controller, knows of them."""

import json
from collections.abc import Iterable
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from support.deployment import Deployment
from support.stack import eventually


def create_topic(admin: AdminClient, topic: NewTopic) -> None:
    """Waits for a topic of that name that is still being deleted."""
    name = topic.topic
    eventually(lambda: not admin.create_topics([topic])[name].exception(), f"the topic {name}")

    def is_empty() -> bool:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        [end] = admin.list_offsets({TopicPartition(name, 0): latest}).values()
        return not end.exception() and end.result().offset == 0

    eventually(is_empty)


def topic_setting(admin: AdminClient, topic: str, name: str) -> str | None:
    [described] = admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
    return None if described.exception() else str(described.result()[name].value)


def set_on_topic(admin: AdminClient, topic: str, name: str, value: str) -> None:
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()
    eventually(lambda: topic_setting(admin, topic, name) == value, f"{name}={value}")


def produce_stamped(d: Deployment, records: Iterable[tuple[int, dict[str, Any]]]) -> None:
    """Sends (milliseconds since 1970, event) pairs to partition 0, on the configured brokers."""
    errors = []
    producer = d.producer(**{"bootstrap.servers": d.settings["kafka"]["brokers"]})
    for stamp, event in records:
        producer.produce(
            d.topic,
            json.dumps(event),
            key=b"one",
            partition=0,
            timestamp=stamp,
            on_delivery=lambda error, _: errors.append(error),
        )
    if producer.flush(120) or any(errors):
        raise AssertionError(f"not delivered: {errors[:1]}")

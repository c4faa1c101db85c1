"""Outcomes of events that a stock producer sends, which is quicker than `cellsync publish`."""

import uuid
from typing import Any

from support.deployment import Deployment, loads


def outcomes_of_backlog(d: Deployment, events: list[str]) -> list[Any]:
    """With no Kafka key, only their rows tie them together. One partition keeps their order."""
    start = uuid.uuid4().hex
    ids = [f"{start}-{number}" for number in range(len(events))]
    outcomes = d.common.pubsub()
    outcomes.psubscribe(f"cellsync::outcome:{start}-*")
    outcomes.get_message(timeout=30)
    records = ((0, f'{{"id": "{i}", {event[1:]}') for i, event in zip(ids, events, strict=True))
    # An idempotent producer takes half a second to start.
    d.produce(records, **{"enable.idempotence": False, "max.in.flight": 1})
    by_id = {}
    for _ in ids:
        if not (message := outcomes.get_message(timeout=60)):
            raise TimeoutError(f"no outcome:\n{d.daemons[-1].log()[-2000:]}")
        by_id[message["channel"].rpartition(":")[2]] = message["data"]
    outcomes.close()
    return [loads(by_id[event_id]) for event_id in ids]

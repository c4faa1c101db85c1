"""A steady stream of increments, and how long each waits for its outcome."""

import itertools
import json
import threading
import time
from collections.abc import Sequence
from typing import Any

from support.deployment import Deployment
from support.events import gold
from support.stack import eventually


class Waits:
    """Each event adds 1 to the gold of the next account of `keys`."""

    def __init__(self, d: Deployment, keys: Sequence[int], per_second: int = 500) -> None:
        self.d = d
        self.keys = keys
        self.per_second = per_second
        self.name = str(time.monotonic_ns())
        self.sent: list[float] = []
        self.answered: dict[int, float] = {}
        self.stopping = threading.Event()
        self.producer = d.producer(**{"linger.ms": 1, "reconnect.backoff.max.ms": 500})
        self.redis = d.common
        self.subscriber = self.redis.pubsub(ignore_subscribe_messages=True)
        self.threads = [threading.Thread(target=work) for work in (self._send, self._listen)]

    def __enter__(self) -> "Waits":
        self.subscriber.psubscribe(f"*cellsync::outcome:{self.name}-*")
        self.subscriber.get_message(timeout=10)
        for thread in self.threads:
            thread.start()
        self.go_on()
        return self

    def __exit__(self, failure: Any, *_: object) -> None:
        self.stopping.set()
        self.threads[0].join()
        try:
            if failure is None:
                eventually(lambda: len(self.answered) == len(self.sent), "all outcomes")
        finally:
            self.keys = ()
            self.threads[1].join()
            self.subscriber.close()

    def go_on(self, events: int = 50) -> None:
        """Returns once so many more events have been sent and answered."""
        number = len(self.sent) + events
        eventually(lambda: number in self.answered, "an outcome")

    def longest(self) -> float:
        return max(at - self.sent[number] for number, at in self.answered.items())

    def _send(self) -> None:
        began = time.monotonic()
        keys = itertools.cycle(self.keys)
        while not self.stopping.wait(0.005):
            while len(self.sent) < (time.monotonic() - began) * self.per_second:
                key = next(keys)
                event = gold(key) | {"id": f"{self.name}-{len(self.sent)}"}
                self.sent.append(time.monotonic())
                self.producer.produce(self.d.topic, json.dumps(event), key=str(key))
            self.producer.poll(0)
        self.producer.flush(300)

    def _listen(self) -> None:
        while self.keys:
            if message := self.subscriber.get_message(timeout=0.1):
                number = int(message["channel"].rpartition("-")[2])
                self.answered.setdefault(number, time.monotonic())


def keys_on(d: Deployment, cell: str) -> list[int]:
    """The accounts that the cell has."""
    return sorted(map(int, d.cells[cell].smembers("account::keys")))

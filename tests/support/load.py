"""Trades between accounts, sent from a thread by a producer that retries as the manual says."""

import json
import random
import threading
import time
from functools import partial
from typing import Any

from support.deployment import Deployment
from support.events import Op, incr

ACCOUNTS = 500
TOTAL_GOLD = 100 * ACCOUNTS
SCHEMA = f"""
CREATE TABLE account (id int PRIMARY KEY, gold bigint NOT NULL CHECK (gold >= 0), team int NOT NULL);
CREATE TABLE trade (id bigserial PRIMARY KEY, buyer int NOT NULL REFERENCES account, amount int NOT NULL);
INSERT INTO account SELECT n, 100, n % 7 FROM generate_series(1, {ACCOUNTS}) n;
"""
TABLES = """
[tables.account]
indexes.by_gold = { order = "gold" }
counters.team_gold = { by = "team", sum = "gold" }
[tables.trade]
"""


class Trades:
    def __init__(self, deployment: Deployment, per_second: int = 500, prefix: str = "") -> None:
        """`prefix` comes before the names of the two tables."""
        self.prefix = prefix
        self.deployment = deployment
        self.per_second = per_second
        self.sent: dict[str, list[Op]] = {}
        self.producer = deployment.producer(
            **{"message.timeout.ms": 5000, "reconnect.backoff.max.ms": 500}
        )
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run)

    def __enter__(self) -> "Trades":
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self.thread.join()

    def _send(self, event_id: str) -> None:
        ops = self.sent[event_id]
        value = json.dumps({"id": event_id, "ops": ops})
        self.producer.produce(
            self.deployment.topic,
            value,
            key=str(ops[0]["key"]),
            on_delivery=partial(self._delivered, event_id),
        )

    def _delivered(self, event_id: str, error: Any, _: Any) -> None:
        if error:
            self._send(event_id)

    def _run(self) -> None:
        dice = random.Random(1)
        while not self.stopping.is_set():
            for _ in range(self.per_second // 50):
                buyer, seller = dice.sample(range(1, ACCOUNTS + 1), 2)
                amount = dice.randint(1, 60)
                event_id = str(len(self.sent))
                record = {
                    "op": "insert",
                    "table": f"{self.prefix}trade",
                    "set": {"buyer": buyer, "amount": amount},
                }
                # Only small trades are recorded, which keeps the table small enough to rebuild often.
                self.sent[event_id] = [
                    incr(f"{self.prefix}account", seller, gold=amount),
                    incr(f"{self.prefix}account", buyer, gold=-amount),
                    *[record] * (amount < 6),
                ]
                self._send(event_id)
            self.producer.poll(0)
            time.sleep(0.02)
        self.producer.flush(300)

"""Signs a player up for the game example, and reads the row back: python player.py NAME [REQUEST]

REQUEST identifies this attempt to sign up, as an Idempotency-Key header would. Give it again to
repeat the attempt safely; leave it out for a new one.

Needs confluent-kafka and redis, and CELLSYNC_KAFKA, CELLSYNC_COMMON and CELLSYNC_FINDER.
"""

import json
import os
import sys
import time
import uuid
from functools import cache
from typing import Any

import redis
from confluent_kafka import Producer

TOPIC = os.environ.get("CELLSYNC_TOPIC", "game.events")
# With this partitioner a key goes where Java's and Node's clients send it.
producer = Producer(
    {
        "bootstrap.servers": os.environ["CELLSYNC_KAFKA"],
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
    }
)


@cache
def connect(url: str) -> Any:
    return redis.Redis.from_url(url, decode_responses=True)


common, finder = connect(os.environ["CELLSYNC_COMMON"]), connect(os.environ["CELLSYNC_FINDER"])


def escape(text: str) -> str:
    return text.replace("%", "%25").replace(":", "%3A") or "%"


def submit(key: str, event: dict[str, Any], attempts: int = 12, wait: float = 5) -> Any:
    """Returns the event's outcome. Its id makes sending it again safe."""
    name = f"cellsync::outcome:{escape(event['id'])}"
    for _ in range(attempts):
        producer.produce(TOPIC, json.dumps(event), key=key)
        producer.poll(0)
        try:
            with common.pubsub() as channel:
                # Once subscribed, read the key: the outcome is either there or still to be sent.
                channel.subscribe(name)
                channel.get_message(timeout=wait)
                outcome = common.get(name) or (channel.get_message(timeout=wait) or {}).get("data")
            if outcome:
                return json.loads(outcome)
        except redis.ConnectionError:
            time.sleep(wait)
    raise TimeoutError("no outcome yet; the event may still take effect")


def read_row(table: str, key: object) -> Any:
    """Returns the row, or None if there is none."""
    row_key = escape(str(key))
    for _ in range(100):
        ready, cell = finder.mget("cellsync::ready", f"{table}::cell:{row_key}")
        if ready and not cell:
            return None
        if ready and (address := common.hget("cellsync::cells", cell)):
            read = (
                connect(address).pipeline().exists("cellsync::ready").hgetall(f"{table}:{row_key}")
            )
            ready, row = read.execute()
            if ready and row:
                return row
        # A server is being rebuilt, or the row has just moved or been deleted.
        time.sleep(0.1)
    raise TimeoutError("Redis is not ready")


if __name__ == "__main__":
    player = sys.argv[1]
    # An id made of the name would give a second "jane" the first one's outcome, and her account.
    request = sys.argv[2] if len(sys.argv) > 2 else uuid.uuid4()
    sign_up = {
        "id": f"sign-up:{request}",
        "op": "insert",
        "table": "account",
        "set": {"name": player},
    }
    result = submit(player, sign_up)
    producer.flush(5)
    if result.get("code") == "unique":
        sys.exit("name taken")
    if result["status"] != "applied":
        sys.exit(f"{result['code']}: {result['message']}")
    print(json.dumps(read_row("account", result["keys"][0])))

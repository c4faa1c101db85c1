"""Workload (c): the game example's trades, purchases and sign-ups, each with an event id."""

import json
import random
import uuid

from bench.harness import servers
from bench.results import Results, require
from bench.running import Pgbench, Record, require_redis_agrees, run_cellsync
from support.deployment import example
from support.events import Op, gold, insert

NAME = "Game mix"
ROWS = 1_000_000
EVENTS = 400_000
GOLD = 1_000_000
PRICE = 10
FILL = f"INSERT INTO account (id, name, gold) SELECT n, 'player' || n, {GOLD} FROM generate_series(1, {ROWS}) n;"
FILL += f"ALTER TABLE account ALTER id RESTART {ROWS + 1};"
# Gold only changes hands, or becomes items. Item 0 is a new player's gift.
WEALTH = (
    f"SELECT sum(gold) + (SELECT {PRICE} * sum(quantity) FROM inven WHERE item_id > 0) FROM account"
)

START = f"\\set a random(1, {ROWS})\n\\set b random(1, {ROWS})\n\\set item random(1, 50)\n"
START += "BEGIN;\nINSERT INTO seen VALUES (gen_random_uuid());\n"
SCRIPTS = {
    START
    + "UPDATE account SET gold = gold - 5 WHERE id = :a;\nUPDATE account SET gold = gold + 5 WHERE id = :b;\nCOMMIT;": 4,
    START + f"UPDATE account SET gold = gold - {PRICE} WHERE id = :a;\n"
    "INSERT INTO inven VALUES (:a, :item, 1) ON CONFLICT (account_id, item_id) DO UPDATE SET quantity = inven.quantity + 1;\nCOMMIT;": 5,
    START
    + "WITH new AS (INSERT INTO account (name) VALUES (left(gen_random_uuid()::text, 32)) RETURNING id)"
    " INSERT INTO inven SELECT id, 0, 1 FROM new;\nCOMMIT;": 1,
}


def ops(dice: random.Random, number: int, player: int, name: str) -> list[Op]:
    if number % 10 < 4:
        return [gold(player, -5), gold(dice.randint(1, ROWS), 5)]
    if number % 10 < 9:
        key = {"account_id": player, "item_id": dice.randint(1, 50)}
        return [
            gold(player, -PRICE),
            {"op": "upsert", "table": "inven", "key": key, "incr": {"quantity": 1}},
        ]
    return [
        insert("account", name=name),
        insert("inven", item_id=0, quantity=1) | {"ref": {"account_id": 0}},
    ]


def events(run: int) -> list[Record]:
    dice = random.Random(run)
    records = []
    for number in range(EVENTS):
        player = dice.randint(1, ROWS)
        event_id = str(uuid.UUID(int=dice.getrandbits(128)))
        event = {"id": event_id, "ops": ops(dice, number, player, f"new{run}-{number}")}
        records.append((player, json.dumps(event)))
    return records


def measure(results: Results, with_peers: bool) -> None:
    schema, tables = example("game")
    with servers() as deploy:
        d = deploy(schema + FILL, tables)
        d.cli("migrate")
        extras = "CREATE TABLE seen (id uuid PRIMARY KEY); CREATE INDEX ON account (gold)"
        alone = Pgbench(deploy(schema + FILL + extras, ""), SCRIPTS) if with_peers else None
        for run, build in enumerate(results.builds()):
            run_cellsync(results, NAME, d, events(run), build)
            require(d.one(WEALTH) == ROWS * GOLD, "the gold")
            require(
                d.one("SELECT sum(quantity) FROM inven") == (run + 1) * EVENTS * 6 // 10,
                "the items",
            )
            require(
                d.common.get("account::count") == str(ROWS + (run + 1) * EVENTS // 10),
                "the sign-ups",
            )
            require_redis_agrees(d, "account", "id", "gold", list(range(1, 1000)))
            if alone:
                alone.run(results, NAME)
                require(alone.d.one(WEALTH) == ROWS * GOLD, "pgbench's gold")

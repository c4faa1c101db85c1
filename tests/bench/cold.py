"""Accounts with inventories, 1% of them active, under `evict_after`."""

import argparse
import json
import random
import statistics
import time
from collections.abc import Iterable, Iterator

from bench.functions import as_record
from bench.harness import servers
from bench.results import RUNS, Results, require
from bench.running import Pgbench, Record, run_cellsync, settle
from support.deployment import Deployment
from support.events import incr, insert
from support.stack import REDIS_SERVERS

ITEMS = 3
SCHEMA = f"""
CREATE TABLE account (id bigserial, name text NOT NULL, gold bigint NOT NULL DEFAULT 0 CHECK (gold >= 0), level int NOT NULL DEFAULT 1);
CREATE TABLE inven (account_id bigint, item int, quantity int NOT NULL);
INSERT INTO account (name) SELECT 'p' || n FROM generate_series(1, {{accounts}}) n;
INSERT INTO inven SELECT n / {ITEMS} + 1, n % {ITEMS}, 0 FROM generate_series(0, {ITEMS} * {{accounts}} - 1) n;
ALTER TABLE account ADD PRIMARY KEY (id), ADD UNIQUE (name);
ALTER TABLE inven ADD PRIMARY KEY (account_id, item), ADD FOREIGN KEY (account_id) REFERENCES account ON DELETE CASCADE;
"""
OWNED = '[tables.inven]\nlayout = "map"\nowner = "account"\n'
EVICTING = OWNED + '[tables.account]\nevict_after = "30d"'
WHOLE = OWNED + "[tables.account]"
PLAY = """\\set p random(1, {accounts})
BEGIN;
UPDATE account SET gold = gold + 1 WHERE id = :p;
UPDATE inven SET quantity = quantity + 1 WHERE account_id = :p AND item = 1;
COMMIT;"""
SIGN_UP = "\\set n random(1, 9000000000000000000)\nINSERT INTO account (name) VALUES ('n' || :n);"
ONE_ACTIVE_IN = 100
RESIDENT_EVENTS = 800_000
COLD_EVENTS = 200_000
LONE_EVENTS = 500


def play(player: int) -> dict[str, object]:
    item = {"account_id": player, "item": 1}
    return {"ops": [incr("account", player, gold=1), incr("inven", item, quantity=1)]}


def plays(players: Iterable[int]) -> list[Record]:
    return [as_record(player, play(player)) for player in players]


def sign_ups() -> list[Record]:
    numbers = (random.getrandbits(62) for _ in range(COLD_EVENTS))
    return [as_record(number, insert("account", name=f"n{number}")) for number in numbers]


def redis_bytes(d: Deployment) -> int:
    return sum(d.stack.redis(server).info("memory")["used_memory"] for server in REDIS_SERVERS)


def time_command(results: Results, d: Deployment, *arguments: str) -> None:
    began = time.monotonic()
    d.cli(*arguments)
    results.add(arguments[0], "seconds", time.monotonic() - began)


def time_lone_events(results: Results, d: Deployment, active: range, cold: Iterator[int]) -> None:
    """The two kinds take turns. Each row is new to the daemon, so Redis is asked for it."""
    daemon = d.start()
    producer, outcomes = d.producer(**{"linger.ms": 0}), d.common.pubsub()
    outcomes.psubscribe("cellsync::outcome:*")
    outcomes.get_message(timeout=60)
    waits: dict[str, list[float]] = {"resident": [], "cold": []}
    for resident in random.sample(active, LONE_EVENTS):
        for kind, player in ("resident", resident), ("cold", next(cold)):
            time.sleep(0.01)
            began = time.monotonic()
            producer.produce(d.topic, json.dumps({"id": str(began), **play(player)}))
            require(outcomes.get_message(timeout=60) is not None, "an outcome")
            waits[kind].append(time.monotonic() - began)
    for kind, seconds in waits.items():
        results.add("lone event", f"{kind} p50, ms", 1000 * statistics.median(seconds))
    daemon.stop()


def run_on_active(results: Results, workload: str, d: Deployment, active: range) -> None:
    for _ in range(results.times):
        run_cellsync(results, workload, d, plays(random.choices(active, k=RESIDENT_EVENTS)))


def measure(results: Results, d: Deployment, accounts: int) -> None:
    for workload, script in ("all miss", PLAY.format(accounts=accounts)), ("sign-ups", SIGN_UP):
        settle(d)
        pgbench = Pgbench(d, {script: 1}, clients=(8, 16, 32))
        for _ in range(results.times):
            pgbench.run(results, workload)

    empty = redis_bytes(d)
    time_command(results, d, "migrate")
    results.add("cold row", "bytes", (redis_bytes(d) - empty) / (accounts * (1 + ITEMS)))
    active = range(ONE_ACTIVE_IN, accounts + 1, ONE_ACTIVE_IN)
    time_command(results, d, "warm", "account", "--where", f"id % {ONE_ACTIVE_IN} = 0")
    time_command(results, d, "replay")
    run_on_active(results, "resident", d, active)

    drawn = random.sample(range(1, accounts + 1), accounts // 10 + results.times * COLD_EVENTS)
    cold = (player for player in drawn if player not in active)
    time_lone_events(results, d, active, cold)
    for _ in range(results.times):
        run_cellsync(results, "all miss", d, plays(next(cold) for _ in range(COLD_EVENTS)))
        run_cellsync(results, "sign-ups", d, sign_ups())

    d.tables = WHOLE
    d.configure()
    began = time.monotonic()
    d.cli("migrate")
    results.add("migrate without evict_after", "seconds", time.monotonic() - began)
    results.add(
        "resident account",
        "bytes",
        (redis_bytes(d) - empty) / d.one("SELECT count(*) FROM account"),
    )
    run_on_active(results, "without evict_after", d, active)
    totals = "SELECT (SELECT sum(gold) FROM account) = sum(quantity) FROM inven"
    require(d.one(totals), "the gold and the items")


def print_targets(results: Results) -> None:
    targets = [
        (("resident", "cellsync"), ("without evict_after", "cellsync"), "0.9 at least"),
        (("all miss", "cellsync"), ("all miss", "PostgreSQL alone"), "2 at least"),
        (("sign-ups", "cellsync"), ("sign-ups", "PostgreSQL alone"), "3 at least"),
        (("lone event", "cold p50, ms"), ("lone event", "resident p50, ms"), "Under 2"),
    ]
    print("\n| Measure | Against | Target | Found | Ratio |\n| --- | --- | --- | --- | --- |")
    for ours, base, target in targets:
        top, bottom = results.median(*ours) or 0, results.median(*base) or 1
        print(
            f"| {ours[0]} | {', '.join(base)} | {target} | {top:,.1f} and {bottom:,.1f} | {top / bottom:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench cold", description=__doc__)
    parser.add_argument("--accounts", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    for accounts in options.accounts:
        print(f"{accounts:,} accounts")
        results = Results(times=options.runs)
        with servers() as deploy:
            measure(results, deploy(SCHEMA.format(accounts=accounts), EVICTING), accounts)
        print_targets(results)


if __name__ == "__main__":
    main()

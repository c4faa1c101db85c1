"""Calls of SQL functions, against PostgreSQL calling the same ones."""

import argparse
import json
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bench.harness import servers
from bench.results import RUNS, Results, require
from bench.running import Pgbench, Record, run_cellsync
from bench.tpcb import SCALE, TOTALS
from support import tpcb
from support.deployment import Deployment, example
from support.events import Op, call

Deploy = Callable[[str, str], Deployment]

ACCOUNTS = 200_000
ITEMS = 20
EVENTS = 400_000
BATCH = 500
BATCHED = f"PostgreSQL in transactions of {BATCH}"
PLAYERS = f"""
INSERT INTO item SELECT n, 'item ' || n, n FROM generate_series(1, {ITEMS}) n;
INSERT INTO account (name, gold) SELECT 'p' || n, 1000000 FROM generate_series(1, {ACCOUNTS}) n;
"""
# For each function, its other arguments in SQL and in Python. The player is `p`.
CALLS: dict[str, tuple[str, Callable[[int], list[int]]]] = {
    "transfer": (f"1 + (p + 100) % {ACCOUNTS}, 5", lambda p: [1 + (p + 100) % ACCOUNTS, 5]),
    "buy": (f"1 + p % {ITEMS}", lambda p: [1 + p % ITEMS]),
}
TRANSFER = """
CREATE FUNCTION tpcb(a int, t int, b int, amount int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = a;
  UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = t;
  UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = b;
  INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (t, b, a, amount);
END $$"""
BIDDERS = 64
BIDS_EACH = 20


def as_record(key: int, op: Op) -> Record:
    return key, json.dumps(op, separators=(",", ":"))


def realm(deploy: Deploy) -> Deployment:
    schema, tables = example("realm")
    return deploy(schema + PLAYERS, tables)


def take_over(d: Deployment) -> None:
    d.stack.empty_redis()
    d.cli("migrate")


def measure_call(results: Results, deploy: Deploy, function: str) -> None:
    in_sql, in_python = CALLS[function]
    direct, d = realm(deploy), realm(deploy)
    take_over(d)
    single = f"\\set p random(1, {ACCOUNTS})\nSELECT {function}(:p, {in_sql.replace('p ', ':p ')});"
    drawn = f"SELECT 1 + floor(random() * {ACCOUNTS})::int FROM generate_series(1, {BATCH})"
    many = f"SELECT count({function}(p, {in_sql})) FROM ({drawn}) t(p);"
    alone, batched = (
        Pgbench(direct, {single: 1}, clients=(8, 16)),
        Pgbench(direct, {many: 1}, clients=(1,)),
    )
    for _ in range(results.times):
        players = random.choices(range(1, ACCOUNTS + 1), k=EVENTS)
        run_cellsync(
            results, function, d, [as_record(p, call(function, p, *in_python(p))) for p in players]
        )
        alone.run(results, function)
        results.add(function, BATCHED, BATCH * batched.rate())
    gold = "SELECT (SELECT sum(gold) FROM account) + coalesce(sum(paid), 0) FROM purchase"
    require(d.one(gold) == 1_000_000 * ACCOUNTS, "the gold")
    require(d.sql("TABLE cellsync.handed_over") == [], "calls were handed over")


def measure_tpcb(results: Results, deploy: Deploy) -> None:
    d = deploy("", tpcb.TABLES + "[functions]\ntpcb = {}")
    tpcb.initialise(d, SCALE)
    d.sql(TRANSFER)
    take_over(d)
    for run in range(results.times):
        transfers = list(tpcb.transfers(EVENTS, SCALE, run))
        run_cellsync(results, "TPC-B as ops", d, [(one.aid, one.event()) for one in transfers])
        run_cellsync(
            results,
            "TPC-B as a function",
            d,
            [as_record(one.aid, call("tpcb", *one)) for one in transfers],
        )
    *sums, count = d.sql(TOTALS)[0]
    require(len(set(sums)) == 1 and count == 2 * EVENTS * results.times, "the balances")


def measure_auction(results: Results, deploy: Deploy) -> None:
    """Each client sends a bid, and waits for its outcome before the next."""
    d = realm(deploy)
    d.sql(
        f"INSERT INTO auction (seller_id, item_id, bid, ends_at) VALUES ({ACCOUNTS}, 1, 1, 'infinity')"
    )
    take_over(d)
    d.start()
    producer = d.producer(**{"linger.ms": 0})

    def bid(player: int) -> None:
        outcomes = d.stack.redis("common").pubsub()
        outcomes.psubscribe(f"cellsync::outcome:{player}-*")
        outcomes.get_message(timeout=60)
        for number in range(BIDS_EACH):
            event = {
                "id": f"{player}-{number}",
                **call("place_bid", player, 1, 100 * number + player + 1),
            }
            producer.produce(d.topic, json.dumps(event), key=str(player))
            require(outcomes.get_message(timeout=60) is not None, "an outcome")

    with ThreadPoolExecutor(BIDDERS) as pool:
        list(pool.map(bid, range(1, BIDDERS + 1)))
    d.verify()
    require(
        d.one("SELECT bid FROM auction") == 100 * (BIDS_EACH - 1) + BIDDERS + 1, "the highest bid"
    )
    gold = (
        "SELECT (SELECT sum(gold) FROM account) + (SELECT sum(gold) FROM mail) + bid FROM auction"
    )
    require(d.one(gold) == 1_000_000 * ACCOUNTS, "the gold")
    results.add(
        "auction", "events a bid", d.one("SELECT seq FROM cellsync.state") / (BIDDERS * BIDS_EACH)
    )


def print_targets(results: Results) -> None:
    print("\n| Measure | Against | Target | Found | Ratio |\n| --- | --- | --- | --- | --- |")
    targets = [
        ((name, "cellsync"), (name, peer), least)
        for name in CALLS
        for peer, least in (("PostgreSQL alone", 8.0), (BATCHED, 3.0))
    ]
    targets.append((("TPC-B as a function", "cellsync"), ("TPC-B as ops", "cellsync"), 0.8))
    for ours, base, least in targets:
        top, bottom = results.median(*ours), results.median(*base)
        if top and bottom:
            print(
                f"| {ours[0]} | {', '.join(base)} | {least:g} | {top:,.0f} and {bottom:,.0f} | {top / bottom:.2f} |"
            )


def main() -> None:
    parts = [*CALLS, "tpcb", "auction"]
    parser = argparse.ArgumentParser(prog="scripts/bench functions", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    results = Results(times=options.runs)
    with servers() as deploy:
        for part in options.only:
            if part in CALLS:
                measure_call(results, deploy, part)
            else:
                (measure_tpcb if part == "tpcb" else measure_auction)(results, deploy)
    print_targets(results)


if __name__ == "__main__":
    main()

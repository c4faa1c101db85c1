"""What it costs to hand events over to PostgreSQL."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.harness import servers
from bench.results import RUNS, Results, require
from bench.running import Pgbench, run_cellsync
from bench.tpcb import SCALE, TOTALS
from support import tpcb
from support.deployment import Deployment
from support.events import Op, update
from support.monitoring import Endpoint

Deploy = Callable[[str, str], Deployment]

AUDIT = """
CREATE TABLE audit (hid bigint);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN INSERT INTO audit VALUES (NEW.hid); RETURN NULL; END $$;
CREATE TRIGGER audit AFTER INSERT ON pgbench_history
  FOR EACH ROW WHEN (NEW.delta > {}) EXECUTE FUNCTION audit()"""


@dataclass(frozen=True)
class Share:
    name: str
    events: int
    # Amounts run from -5,000 to 5,000.
    audited_above: int | None


NONE = Share("None handed over", 800_000, None)
FEW = Share("1 in 1,000 handed over", 800_000, 4990)
ALL = Share("All handed over", 100_000, -5001)
OTHER = Share("None handed over, other build", NONE.events, None)
LONE = "A lone event, in ms"
LONE_EVENTS = 200


def bank(deploy: Deploy, share: Share) -> Deployment:
    d = deploy("", tpcb.TABLES)
    tpcb.initialise(d, SCALE)
    if share.audited_above is not None:
        d.sql(AUDIT.format(share.audited_above))
    return d


def drain(results: Results, d: Deployment, share: Share, seed: int) -> None:
    d.stack.empty_redis()
    d.cli("migrate")
    transfers = list(tpcb.transfers(share.events, SCALE, seed))
    run_cellsync(results, share.name, d, [(one.aid, one.event()) for one in transfers])
    total = sum(one.delta for one in transfers)
    require(d.sql(TOTALS) == [(*[total] * 4, share.events)], "the balances")
    if share.audited_above is not None:
        audited = sum(one.delta > share.audited_above for one in transfers)
        require(d.one("SELECT count(*) FROM audit") == audited, "the audit")
        d.cli("verify")
    d.close()


def measure_backlogs(results: Results, deploy: Deploy, shares: list[Share]) -> None:
    """Each run has tables of its own, so the other build can have other formats."""
    alone = Pgbench(bank(deploy, ALL), {}) if ALL in shares else None
    for run in range(results.times):
        for share in shares if run % 2 else reversed(shares):
            d = bank(deploy, share)
            if share is OTHER and results.other_build:
                d.binary = results.other_build
            drain(results, d, share, run)
        if alone:
            alone.run(results, ALL.name)


def measure_lone_events(results: Results, deploy: Deploy) -> None:
    d = deploy(
        """CREATE TABLE account (id int PRIMARY KEY, gold int, name text CHECK (name ~ '^[[:alnum:]]+$'));
        INSERT INTO account SELECT generate_series(1, 100000)""",
        "[tables.account]",
    )
    d.stack.empty_redis()
    d.cli("migrate")
    http = Endpoint()
    d.spawn("--listen", http.address).becomes("active")
    producer = d.producer(**{"linger.ms": 0})
    outcomes = d.common.pubsub(ignore_subscribe_messages=True)
    outcomes.psubscribe("cellsync::outcome:*")
    messages = outcomes.listen()

    def wait_ms(op: Op) -> float:
        # Long enough for the flush of the event before.
        time.sleep(0.12)
        began = time.monotonic()
        producer.produce(d.topic, json.dumps({"id": str(began), **op}))
        require("applied" in next(messages)["data"], "an outcome")
        return 1000 * (time.monotonic() - began)

    keys = range(1, LONE_EVENTS + 1)
    waits = [wait_ms(update("account", key, gold=key)) for key in keys]
    results.add(LONE, "decided by cellsync", statistics.median(waits))
    flush = http.metric("flush_seconds_sum") / http.metric("flush_seconds_count")
    results.add(LONE, "its flush", 1000 * flush)
    waits = [wait_ms(update("account", key, name=f"n{key}")) for key in keys]
    results.add(LONE, "handed over", statistics.median(waits))
    turn = http.metric("turn_seconds_total", kind="events") / LONE_EVENTS
    results.add(LONE, "its turn", 1000 * turn)


def print_targets(results: Results) -> None:
    print("\n| Measure | Target | Found | Ratio |\n| --- | --- | --- | --- |")
    for ours, base, target in (
        ((NONE.name, "cellsync"), (OTHER.name, "cellsync"), "0.95 of the other build"),
        ((FEW.name, "cellsync"), (NONE.name, "cellsync"), "0.5 of none"),
        ((ALL.name, "cellsync"), (ALL.name, "PostgreSQL alone"), "As many as pgbench"),
        ((LONE, "handed over"), (LONE, "its flush"), "3 small flushes at most"),
    ):
        top, bottom = results.median(*ours), results.median(*base)
        if top and bottom:
            print(f"| {ours[0]} | {target} | {top:,.1f} and {bottom:,.1f} | {top / bottom:.2f} |")


def main() -> None:
    shares = {"none": NONE, "few": FEW, "all": ALL}
    parts = [*shares, "lone"]
    parser = argparse.ArgumentParser(prog="scripts/bench turns", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--against", metavar="BINARY", help="another build, for TPC-B as it is")
    options = parser.parse_args()
    results = Results(times=options.runs, other_build=options.against)
    chosen = [share for name, share in shares.items() if name in options.only]
    with servers() as deploy:
        measure_backlogs(results, deploy, [OTHER] * bool(options.against) + chosen)
        if "lone" in options.only:
            measure_lone_events(results, deploy)
    print_targets(results)


if __name__ == "__main__":
    main()

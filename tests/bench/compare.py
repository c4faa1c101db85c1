"""cellsync against its peers and its targets. Prints the tables of docs/performance.md."""

import argparse
import statistics
from pathlib import Path

from bench import chart, game, ids, latency, leaderboard, replay, steady, tpcb
from bench.leaderboard import UNIFORM, ZIPF
from bench.results import RUNS, Results
from bench.running import OTHER
from support.stack import ROOT

PARTS = {
    "leaderboard": leaderboard.measure,
    "tpcb": tpcb.measure,
    "game": game.measure,
    "replay": replay.measure,
    "latency": latency.measure,
    "steady": steady.measure,
    "ids": ids.measure,
    "large": replay.measure_large,
}
WORKLOADS = [UNIFORM, ZIPF, tpcb.NAME, game.NAME, replay.NAME]
PEERS = ["Python consumer", "Redisson", "Hazelcast"]
CONTESTANTS = ["cellsync", "PostgreSQL alone", tpcb.BATCHED, *PEERS, "Floor"]
COSTS = ["daemon CPU", "Redis CPU", "PostgreSQL CPU", "Kafka CPU", "EXEC p99", "daemon MB"]

BACKLOGS = [UNIFORM, ZIPF, tpcb.NAME, game.NAME, replay.LARGE_BOARD]
PEER_COSTS = [f"{peer}: {what}" for peer in PEERS for what in ("batch", "ms a batch", "ZADD p99")]

Measure = tuple[str, str]


def print_table(results: Results, workloads: list[str], measures: list[str]) -> None:
    print(f"\n| | {' | '.join(measures)} |\n{'| --- ' * (len(measures) + 1)}|")
    for workload in workloads:
        values = [results.median(workload, measure) for measure in measures]
        if any(values):
            cells = (
                "" if value is None else f"{value:,.{0 if value >= 100 else 1}f}"
                for value in values
            )
            print(f"| {workload} | {' | '.join(cells)} |")


def print_targets(results: Results) -> None:
    def judge(
        what: str, top: Measure, bottom: Measure | None, least: float = 0, most: float = 0
    ) -> None:
        value, base = results.median(*top), results.median(*bottom) if bottom else 1
        if value and base:
            met = value / base >= least if least else value / base <= most
            target = f"at least {least:g}" if least else f"at most {most:.3g}"
            print(f"| {what} | {target} | {value / base:.2f} | {'met' if met else 'missed'} |")

    print("\n| Measure | Target | Found | |\n| --- | --- | --- | --- |")
    for workload, peer, least in (
        (UNIFORM, "Redisson", 2),
        (ZIPF, "Redisson", 2),
        (UNIFORM, "Hazelcast", 2),
        (ZIPF, "Hazelcast", 2),
        (tpcb.NAME, "PostgreSQL alone", 15),
        (tpcb.NAME, tpcb.BATCHED, 3),
        (game.NAME, "PostgreSQL alone", 8),
        (replay.NAME, "Floor", 0.8),
    ):
        judge(f"{workload}, against: {peer}", (workload, "cellsync"), (workload, peer), least=least)
    for workload in BACKLOGS:
        daemon, redis = (workload, "daemon CPU"), (workload, "Redis CPU")
        judge(f"{workload}: the daemon's CPU against Redis's", daemon, redis, most=0.5)
        judge(f"{workload}: a cell's EXEC at p99, in ms", (workload, "EXEC p99"), None, most=5)
        judge(f"{workload}: the daemon's memory, in MB", (workload, "daemon MB"), None, most=512)
    ours, bare = (latency.NAME, "cellsync p50"), (latency.NAME, "Kafka p50")
    judge("Latency against bare Kafka, p50", ours, bare, most=3)
    for measure in map(ids.measure_of, ids.COUNTS):
        judge(f"{ids.NAME}: {measure}", (ids.NAME, measure), None, most=40)


def print_against_other_build(results: Results) -> None:
    """Neighbouring runs share the machine's drift, so each pair gives one ratio."""
    print("\n| This build against the other | Median | Least | Most |\n| --- | --- | --- | --- |")
    for workload in BACKLOGS:
        for measure in ("cellsync", "daemon CPU", "Redis CPU", "PostgreSQL CPU"):
            ours, other = (
                results.runs[name, measure] for name in (workload, OTHER.format(workload))
            )
            if ratios := [one / another for one, another in zip(ours, other, strict=True)]:
                figures = (f"{pick(ratios):.3f}" for pick in (statistics.median, min, max))
                print(f"| {workload}: {measure} | {' | '.join(figures)} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench compare", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--no-peers", action="store_true", help="for tuning: cellsync, and little else"
    )
    parser.add_argument("--chart", type=Path, default=ROOT / "build/performance.png")
    parser.add_argument("--runs", type=int, default=RUNS, help="how often to run each contestant")
    parser.add_argument(
        "--against",
        metavar="BINARY",
        help="another build, with the same formats, to take turns with",
    )
    options = parser.parse_args()
    results = Results(times=options.runs, other_build=options.against)
    for part in options.only:
        PARTS[part](results, not options.no_peers)
    print_table(results, [*WORKLOADS, replay.LARGE], CONTESTANTS)
    print_table(results, BACKLOGS, COSTS)
    print_table(results, [UNIFORM, ZIPF], PEER_COSTS)
    print_table(results, [steady.NAME], [steady.MEASURE])
    print_table(results, [latency.NAME], ["cellsync p50", "cellsync p99", "Kafka p50", "Kafka p99"])
    print_table(results, [replay.NAME, replay.LARGE], ["replay MB"])
    print_targets(results)
    if options.against:
        print_against_other_build(results)
    if any(results.median(workload, "cellsync") for workload in WORKLOADS):
        chart.draw(results, WORKLOADS, CONTESTANTS, options.chart)
        print(f"\nThe chart is {options.chart}")


if __name__ == "__main__":
    main()

"""cellsync against its peers and its targets. Prints the tables of docs/performance.md."""

import argparse
from pathlib import Path

from bench import chart, game, latency, leaderboard, replay, tpcb
from bench.leaderboard import UNIFORM, ZIPF
from bench.results import Results
from support.stack import ROOT

PARTS = {
    "leaderboard": leaderboard.measure,
    "tpcb": tpcb.measure,
    "game": game.measure,
    "replay": replay.measure,
    "latency": latency.measure,
    "large": replay.measure_large,
}
WORKLOADS = [UNIFORM, ZIPF, tpcb.NAME, game.NAME, replay.NAME]
CONTESTANTS = ["cellsync", "PostgreSQL alone", "Python consumer", "Redisson", "Floor"]
COSTS = ["daemon CPU", "Redis CPU", "PostgreSQL CPU", "Kafka CPU", "EXEC p99", "daemon MB"]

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
    judge(
        "TPC-B against PostgreSQL alone",
        (tpcb.NAME, "cellsync"),
        (tpcb.NAME, "PostgreSQL alone"),
        least=10,
    )
    for board in (UNIFORM, ZIPF):
        for peer, least in (("Python consumer", 3), ("Redisson", 3), ("Floor", 0.7)):
            judge(f"{board}, against: {peer}", (board, "cellsync"), (board, peer), least=least)
        judge(
            f"{board}: the daemon's CPU against Redis's",
            (board, "daemon CPU"),
            (board, "Redis CPU"),
            most=1 / 3,
        )
    judge("Replay against the floor", (replay.NAME, "cellsync"), (replay.NAME, "Floor"), least=0.8)
    for percentile in ("p50", "p99"):
        judge(
            f"Latency against bare Kafka, {percentile}",
            (latency.NAME, f"cellsync {percentile}"),
            (latency.NAME, f"Kafka {percentile}"),
            most=3,
        )
    slowest = max(
        [*WORKLOADS, replay.LARGE_BOARD],
        key=lambda workload: results.median(workload, "EXEC p99") or 0,
    )
    judge(
        "A cell's EXEC at p99, in ms, on the worst workload", (slowest, "EXEC p99"), None, most=10
    )
    memory = (replay.LARGE_BOARD, "daemon MB")
    judge(
        "The daemon's memory on ten times the rows, against before",
        memory,
        (UNIFORM, "daemon MB"),
        most=1,
    )
    judge("The same, in MB", memory, None, most=512)
    judge(
        "Replay's time for a row on ten times the rows",
        (replay.NAME, "cellsync"),
        (replay.LARGE, "cellsync"),
        most=1.5,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench compare", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--no-peers", action="store_true", help="for tuning: cellsync, and little else"
    )
    parser.add_argument("--chart", type=Path, default=ROOT / "build/performance.png")
    options = parser.parse_args()
    results = Results()
    for part in options.only:
        PARTS[part](results, not options.no_peers)
    print_table(results, [*WORKLOADS, replay.LARGE], CONTESTANTS)
    print_table(results, [*WORKLOADS, replay.LARGE_BOARD], COSTS)
    print_table(results, [latency.NAME], ["cellsync p50", "cellsync p99", "Kafka p50", "Kafka p99"])
    print_table(results, [replay.NAME, replay.LARGE], ["replay MB"])
    print_targets(results)
    if any(results.median(workload, "cellsync") for workload in WORKLOADS):
        chart.draw(results, WORKLOADS, CONTESTANTS, options.chart)
        print(f"\nThe chart is {options.chart}")


if __name__ == "__main__":
    main()

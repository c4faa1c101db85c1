"""Workloads that could cost far more than their size, each at two sizes a factor of ten apart."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench.harness import servers
from support.costly import cascades, chores, hot_rows, large_values, queries, turns
from support.costly.meter import CAP_MB, CAP_SECONDS, Cost, Meter, PastCapError

FACTOR = 10


@dataclass(frozen=True)
class Workload:
    name: str
    run: Callable[[Meter, int], Cost]
    small_size: int
    unit: str


def command(name: str) -> Workload:
    run = partial(large_values.command_on_large_rows, command=name)
    return Workload(name, run, 60, "rows of 500 KB")


def journal(layout: str) -> Workload:
    run = partial(large_values.increments_beside_text, layout=layout)
    return Workload(f"counter-beside-text-{layout}", run, 10, "increments")


WORKLOADS = [
    Workload("renames", hot_rows.renames, 2000, "changes"),
    Workload("reference-changes", hot_rows.guild_changes, 2000, "changes"),
    Workload("inserts-and-deletes", hot_rows.inserts_and_deletes, 2000, "changes"),
    Workload("swaps", hot_rows.name_swaps, 2000, "swaps"),
    Workload("refused-cascades", cascades.refused_deletes, 50_000, "children"),
    Workload("large-rows", large_values.backlog_on_large_rows, 100, "rows of 500 KB"),
    Workload("huge-row", large_values.event_on_one_huge_row, 100, "ops on 3.6 MB"),
    Workload("large-event", large_values.event_on_many_large_rows, 100, "rows of 500 KB"),
    Workload("swelling-events", large_values.swelling_events, 4, "events of 16 MB"),
    Workload("compressed-events", large_values.packed_events, 100, "MB"),
    Workload("chain", cascades.chain_delete, 400, "rows"),
    Workload("one-set", cascades.joins_and_leaves, 2000, "events"),
    Workload("many-sets", partial(cascades.joins_and_leaves, owners=1000), 2000, "events"),
    Workload("cascades", cascades.owner_deletes, 200, "owners"),
    *map(command, ("migrate", "replay", "verify", "query")),
    *map(journal, ("hash", "json", "map")),
    Workload("in-list", queries.one_list, 1500, "values"),
    Workload("two-in-lists", queries.two_lists, 70, "values each"),
    Workload("expiring-rejections", chores.flood_of_rejections, 30_000, "events"),
    Workload("expiring-ids", chores.flood_of_ids, 30_000, "events"),
    Workload("update-in-a-turn", turns.update_of_every_row, 100_000, "rows"),
    Workload("idle", chores.idle_tables, 30, "tables"),
    Workload("parked-rows", chores.flushes_beside_parked_rows, 500, "rows"),
]
HEADINGS = ["Workload", "Sizes", "Seconds", "Ratio", "Peak MB", "Longest standstill, ms", "Notes"]

# A run's cost, or the cap that it passed.
Result = Cost | PastCapError


def measure(meter: Meter, workload: Workload, size: int) -> Result:
    try:
        return workload.run(meter, size)
    except PastCapError as error:
        return error
    finally:
        while meter.deployments:
            meter.deployments.pop().close()


def figures(results: list[Result], figure: Callable[[Cost], float | None], form: str) -> str:
    values = [figure(result) if isinstance(result, Cost) else None for result in results]
    if all(value is None for value in values):
        return ""
    return " / ".join("-" if value is None else format(value, form) for value in values)


def ratio(results: list[Result]) -> str:
    match results:
        case [Cost() as small, Cost() as large]:
            return f"{large.seconds / small.seconds:.1f}"
    return ""


def notes(workload: Workload, sizes: list[int], results: list[Result]) -> str:
    killed = [
        f"Killed at {size:,}: {result}"
        for size, result in zip(sizes, results, strict=True)
        if isinstance(result, PastCapError)
    ]
    if killed:
        return ". ".join(killed)
    if workload.run is chores.idle_tables:
        shares = figures(
            results, lambda cost: 100 * cost.postgres_cpu_seconds / cost.seconds, ".1f"
        )
        return f"PostgreSQL takes {shares}% of a core"
    if journalled := figures(results, lambda cost: cost.counts.get("journal bytes"), ","):
        return f"{journalled} bytes of journal"
    return ""


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |")


def report(workload: Workload, sizes: list[int], results: list[Result]) -> None:
    print_row(
        [
            f"`{workload.name}`",
            f"{' / '.join(f'{size:,}' for size in sizes)} {workload.unit}",
            figures(results, lambda cost: cost.seconds, ".2f"),
            ratio(results),
            figures(results, lambda cost: cost.peak_mb, ",.0f"),
            figures(results, lambda cost: cost.standstill_ms, ",.0f"),
            notes(workload, sizes, results),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench costs", description=__doc__)
    names = [workload.name for workload in WORKLOADS]
    parser.add_argument(
        "--only", action="append", choices=names, metavar="NAME", help=", ".join(names)
    )
    parser.add_argument("--small", action="store_true", help="leave out the larger size")
    arguments = parser.parse_args()
    factors = [1] if arguments.small else [1, FACTOR]
    print(f"Default limits, and a flush every 100 ms. Caps: {CAP_MB:,} MB and {CAP_SECONDS} s.\n")
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    with servers() as deploy:
        meter = Meter(deploy, probes_loop=True)
        for workload in WORKLOADS:
            if workload.name in (arguments.only or names):
                sizes = [factor * workload.small_size for factor in factors]
                report(workload, sizes, [measure(meter, workload, size) for size in sizes])


if __name__ == "__main__":
    main()

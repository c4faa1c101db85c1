"""Measurements, kept run by run and read as medians."""

import statistics
from collections import defaultdict

RUNS = 3


class Results:
    def __init__(self) -> None:
        self.runs: dict[tuple[str, str], list[float]] = defaultdict(list)

    def add(self, workload: str, measure: str, value: float) -> None:
        self.runs[workload, measure].append(value)
        print(f"  {workload}: {measure}: {value:,.{0 if value > 1000 else 2}f}")

    def median(self, workload: str, measure: str) -> float | None:
        values = self.runs.get((workload, measure))
        return statistics.median(values) if values else None


def require(holds: bool, what: str) -> None:
    if not holds:
        raise AssertionError(f"the final state is wrong: {what}")

"""Measurements, kept run by run and read as medians."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

RUNS = 3


@dataclass
class Results:
    times: int = RUNS
    # Another build of cellsync, which takes turns with this one on every backlog.
    other_build: str | None = None
    runs: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, workload: str, measure: str, value: float) -> None:
        self.runs[workload, measure].append(value)
        print(f"  {workload}: {measure}: {value:,.{0 if value > 1000 else 2}f}")

    def median(self, workload: str, measure: str) -> float | None:
        values = self.runs.get((workload, measure))
        return statistics.median(values) if values else None

    def builds(self) -> list[str | None]:
        """The build of each run on a backlog; None is this one. Each goes first as often as last."""
        if not self.other_build:
            return [None] * self.times
        pairs = [None, self.other_build], [self.other_build, None]
        return [build for run in range(self.times) for build in pairs[run % 2]]


def require(holds: bool, what: str) -> None:
    if not holds:
        raise AssertionError(f"the final state is wrong: {what}")

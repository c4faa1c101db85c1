"""The chart of docs/performance.md."""

from pathlib import Path

from bench.results import Results
from matplotlib.figure import Figure

COLOURS = {"cellsync": "#1f6feb", "Floor": "#d0d7de"}


def draw(results: Results, workloads: list[str], contestants: list[str], path: Path) -> None:
    bars = {
        workload: {name: rate for name in contestants if (rate := results.median(workload, name))}
        for workload in workloads
    }
    bars = {workload: rates for workload, rates in bars.items() if rates}
    heights = [len(rates) for rates in bars.values()]
    figure = Figure(figsize=(8, 0.6 + 0.5 * len(bars) + 0.27 * sum(heights)), layout="constrained")
    figure.suptitle("Events a second until PostgreSQL has them all; rows for replay", fontsize=11)
    panels = figure.subplots(len(bars), height_ratios=heights, squeeze=False)[:, 0]
    for axes, (workload, rates) in zip(panels, bars.items(), strict=True):
        drawn = axes.barh(
            list(rates),
            list(rates.values()),
            color=[COLOURS.get(name, "#8c959f") for name in rates],
        )
        axes.bar_label(drawn, fmt="{:,.0f}", padding=4)
        axes.set_title(workload, loc="left", fontsize=10, fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.15 * max(rates.values())))
        axes.tick_params(left=False)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=110)

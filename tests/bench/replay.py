"""Workload (d): replay beside its floor, and the same table at ten times the size."""

import subprocess
import time

from bench import floor, leaderboard
from bench.harness import servers
from bench.results import Results, require
from bench.running import run_cellsync, settle
from support.deployment import Deployment

NAME, LARGE = "Replay", "Replay of 10,000,000 rows"
LARGE_BOARD = "Leaderboard of 10,000,000 rows"


def require_loaded(d: Deployment, rows: int) -> None:
    cells = [d.cells[name] for name in "12"]
    require(sum(cell.zcard("player::index:by_score") for cell in cells) == rows, "the index")
    require(d.row("player", rows)["score"] == str(rows * 7919 % 1000003), "the last row")


def replay(results: Results, workload: str, d: Deployment, rows: int) -> None:
    d.stack.empty_redis()
    began = time.monotonic()
    timed = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *d.command("replay")],
        check=True,
        capture_output=True,
        text=True,
    )
    results.add(workload, "cellsync", rows / (time.monotonic() - began))
    results.add(workload, "replay MB", int(timed.stderr) / 1024)
    require_loaded(d, rows)


def measure(results: Results, with_peers: bool) -> None:
    rows = leaderboard.ROWS
    with servers() as deploy:
        d = deploy(leaderboard.SCHEMA.format(rows), leaderboard.TABLES)
        d.cli("migrate")
        settle(d)
        script = floor.loading(d, "", leaderboard.first_scores()) if with_peers else None
        for _ in range(results.times):
            if script:
                d.stack.empty_redis()
                results.add(NAME, "Floor", rows / script.seconds())
                require_loaded(d, rows)
            replay(results, NAME, d, rows)


def measure_large(results: Results, _: bool) -> None:
    rows = 10 * leaderboard.ROWS
    with servers() as deploy:
        # Taken over while empty, since loading it is what is measured.
        d = deploy(leaderboard.SCHEMA.format(0), leaderboard.TABLES)
        d.cli("migrate")
        d.unguarded(leaderboard.SCHEMA.format(rows).partition(";")[2])
        settle(d)
        for _run in range(results.times):
            replay(results, LARGE, d, rows)
        total = d.one("SELECT sum(score) FROM player")
        for run, build in enumerate(results.builds()):
            amounts = leaderboard.increments(leaderboard.UNIFORM, run, rows)
            run_cellsync(results, LARGE_BOARD, d, leaderboard.as_events(amounts), build)
            total += sum(amount for _player, amount in amounts)
            require(d.one("SELECT sum(score) FROM player") == total, "the scores")

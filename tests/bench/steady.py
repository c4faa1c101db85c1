"""The highest steady rate of leaderboard events at which outcomes still come promptly."""

import statistics
import subprocess
import threading
import time

from bench import leaderboard
from bench.harness import servers
from bench.results import Results
from bench.running import as_lines, producer_command, settle
from support.deployment import Deployment

NAME = "Steady rate"
MEASURE = "events a second with p99 under 100 ms"
LIMIT_MS = 100
SECONDS = 12
WARM_UP = 2
TICKS_A_SECOND = 200
FIRST_RATE, STEP = 40_000, 20_000


def produce(d: Deployment, lines: list[str], per_tick: int) -> None:
    """Python is too slow to time every event. So one a tick has an id: the time it was due."""
    command = [*producer_command(d), "-X", "linger.ms=5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as kcat:
        began = time.monotonic()
        for tick in range(SECONDS * TICKS_A_SECOND):
            due = began + tick / TICKS_A_SECOND
            time.sleep(max(due - time.monotonic(), 0))
            first = tick * per_tick % (len(lines) - per_tick)
            probe = lines[first].replace("{", f'{{"id":"{due:.6f}",', 1)
            others = "".join(lines[first + 1 : first + per_tick])
            print(others + probe, end="", file=kcat.stdin, flush=True)


def p99_at(d: Deployment, lines: list[str], rate: int) -> float:
    settle(d)
    outcomes = d.common.pubsub(ignore_subscribe_messages=True)
    outcomes.psubscribe("cellsync::outcome:*")
    dues = (float(message["channel"].rpartition(":")[2]) for message in outcomes.listen())
    producer = threading.Thread(target=produce, args=(d, lines, rate // TICKS_A_SECOND))
    producer.start()
    waits = [-next(dues) + time.monotonic() for _ in range(SECONDS * TICKS_A_SECOND)]
    producer.join()
    outcomes.close()
    d.sync()
    p99 = 1000 * statistics.quantiles(waits[WARM_UP * TICKS_A_SECOND :], n=100)[98]
    print(f"  at {rate:,} a second, p99 is {p99:.0f} ms")
    return p99


def measure(results: Results, _: bool) -> None:
    with servers() as deploy:
        d = deploy(leaderboard.SCHEMA.format(leaderboard.ROWS), leaderboard.TABLES)
        d.cli("migrate")
        d.start()
        events = leaderboard.as_events(leaderboard.increments(leaderboard.UNIFORM, 0))
        lines = as_lines(events).splitlines(keepends=True)
        rate = FIRST_RATE
        while p99_at(d, lines, rate) < LIMIT_MS:
            rate += STEP
        results.add(NAME, MEASURE, rate - STEP if rate > FIRST_RATE else 0)

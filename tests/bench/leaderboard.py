"""Workload (a): increments on a leaderboard, through cellsync and each of its peers."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

from bench import floor
from bench.harness import servers
from bench.results import Results, require
from bench.running import Pgbench, Record, run_cellsync, send, settle
from confluent_kafka.cimpl import NewTopic
from support.deployment import Deployment

ROWS = 1_000_000
EVENTS = 2_000_000
PEER_BATCHES = (2000, 50_000, 200_000, 500_000)
SCHEMA = """
CREATE TABLE player (id int PRIMARY KEY, score bigint NOT NULL);
INSERT INTO player SELECT n, n * 7919::bigint % 1000003 FROM generate_series(1, {}) n;
"""
TABLES = '[tables.player]\nindexes.by_score = { order = "score" }'
UNIFORM, ZIPF = "Leaderboard, uniform", "Leaderboard, Zipf 0.99"
PEERS = Path(__file__).parent / "peers"

Increments = list[tuple[int, int]]


def first_scores() -> list[int]:
    return [player * 7919 % 1000003 for player in range(ROWS + 1)]


def increments(workload: str, seed: int, rows: int = ROWS) -> Increments:
    dice = random.Random(seed)
    weights = (
        list(accumulate(rank**-0.99 for rank in range(1, rows + 1))) if workload == ZIPF else None
    )
    ranks = dice.choices(range(rows), cum_weights=weights, k=EVENTS)
    # The busy players are scattered over the table.
    return [(1 + rank * 611_953 % rows, dice.randint(1, 100)) for rank in ranks]


def as_events(amounts: Increments) -> list[Record]:
    return [
        (player, f'{{"op":"update","table":"player","key":{player},"incr":{{"score":{amount}}}}}')
        for player, amount in amounts
    ]


class Board:
    """One contestant's copy of the leaderboard, and what it ought to hold."""

    def __init__(self, d: Deployment, ranking: str, score_in: Callable[[int], str]) -> None:
        self.d, self.ranking, self.score_in = d, ranking, score_in
        self.scores = first_scores()

    def check(self, amounts: Increments) -> None:
        for player, amount in amounts:
            self.scores[player] += amount
        checksum = sum(player * score for player, score in enumerate(self.scores))
        require(self.d.one("SELECT sum(id * score) FROM player") == checksum, "PostgreSQL's scores")
        for player, _ in amounts[:: len(amounts) // 300]:
            ranks = [self.d.cells[name].zscore(self.ranking, player) for name in "12"]
            require(self.scores[player] in ranks, f"the rank of player {player}")
            require(
                self.score_in(player) == str(self.scores[player]), f"the score of player {player}"
            )


class Peer:
    """A consumer in peers/."""

    def __init__(self, exits: ExitStack, board: Board, command: list[str], postgres: str) -> None:
        d = self.d = board.d
        self.board = board
        admin = d.kafka_admin()
        admin.create_topics([NewTopic(d.topic, 4)])[d.topic].result()
        arguments = [d.stack.kafka, d.topic, postgres, *map(d.stack.url, floor.CELLS)]
        self.process = exits.enter_context(
            subprocess.Popen(
                [*command, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        )
        self.batch = PEER_BATCHES[0]
        self._hear("ready")

    def _hear(self, word: str) -> None:
        if not self.process.stdout or self.process.stdout.readline().strip() != word:
            raise AssertionError(f"{self.process.args!r} failed")

    def choose_batch(self, amounts: Increments) -> None:
        rates = {}
        for self.batch in PEER_BATCHES:
            rates[self.batch] = self.rate(amounts)
        print("  rates by batch:", {batch: round(rate) for batch, rate in rates.items()})
        self.batch = max(rates, key=rates.__getitem__)

    def run(self, results: Results, workload: str, name: str, amounts: Increments) -> None:
        cells = [self.d.cells[cell] for cell in "12"]
        for cell in cells:
            cell.config_resetstat()
        rate = self.rate(amounts)
        results.add(workload, name, rate)
        results.add(workload, f"{name}: batch", self.batch)
        results.add(workload, f"{name}: ms a batch", 1000 * self.batch / rate)
        # Nobody can read a cell while it runs one of these.
        ranking = (cell.info("latencystats")["latency_percentiles_usec_zadd"] for cell in cells)
        results.add(workload, f"{name}: ZADD p99", max(float(z["p99"]) for z in ranking) / 1000)

    def rate(self, amounts: Increments) -> float:
        send(self.d, as_events(amounts))
        settle(self.d)
        began = time.monotonic()
        print(len(amounts), self.batch, file=self.process.stdin, flush=True)
        self._hear("done")
        seconds = time.monotonic() - began
        self.board.check(amounts)
        return len(amounts) / seconds


def by_hand(d: Deployment) -> Board:
    floor.loading(d, "byhand:", first_scores()).seconds()
    return Board(
        d,
        "byhand:player::index:by_score",
        lambda player: d.cells["12"[player % 2]].hget(f"byhand:player:{player}", "score"),
    )


def on_redisson(d: Deployment) -> Board:
    board = Board(
        d,
        "redisson:ranking",
        lambda player: d.cells["12"[player % 2]].hget("redisson:scores", player),
    )
    script = floor.Script(d)
    for number, cell in enumerate(floor.CELLS):
        for ids in floor.pieces(range(2 - number, ROWS + 1, 2), floor.CHUNK):
            script.transaction(
                cell,
                [
                    (
                        "HSET",
                        "redisson:scores",
                        *floor.flat((player, board.scores[player]) for player in ids),
                    ),
                    (
                        "ZADD",
                        board.ranking,
                        *floor.flat((board.scores[player], player) for player in ids),
                    ),
                ],
            )
    script.seconds()
    return board


def measure(results: Results, with_peers: bool) -> None:
    with servers() as deploy, ExitStack() as exits:
        d = deploy(SCHEMA.format(ROWS), TABLES)
        d.cli("migrate")
        ours = Board(d, "player::index:by_score", lambda player: d.row("player", player)["score"])
        # The floor and the Python consumer take turns on one copy.
        plain = by_hand(deploy(SCHEMA.format(ROWS), ""))
        peers = {}
        if with_peers:
            peers["Python consumer"] = Peer(
                exits, plain, [sys.executable, str(PEERS / "consumer.py")], plain.d.url
            )
            mapped = on_redisson(deploy(SCHEMA.format(ROWS), ""))
            java = [
                "java",
                "-XX:+UseParallelGC",
                "-cp",
                os.environ["REDISSON_JARS"] + "/*",
                str(PEERS / "RedissonConsumer.java"),
            ]
            peers["Redisson"] = Peer(
                exits, mapped, java, f"jdbc:{mapped.d.url.replace('postgres@', '')}?user=postgres"
            )
            # The JVM takes about this many events to reach its speed.
            peers["Redisson"].rate(increments(UNIFORM, -1)[: EVENTS // 2])
        for workload in (UNIFORM, ZIPF):
            alone = alone_on(deploy, workload) if with_peers else None
            for peer in peers.values():
                peer.choose_batch(increments(workload, -2)[: EVENTS // 2])
            for run, build in enumerate(results.builds()):
                amounts = increments(workload, run)
                flushes = run_cellsync(results, workload, d, as_events(amounts), build)
                ours.check(amounts)
                if not with_peers:
                    continue
                script = floor.increments(plain.d, "byhand:", plain.scores, amounts, flushes)
                settle(plain.d)
                results.add(workload, "Floor", len(amounts) / script.seconds())
                plain.check(amounts)
                for name, peer in peers.items():
                    peer.run(results, workload, name, amounts)
                if alone:
                    alone.run(results, workload)
                    require(
                        alone.d.one("SELECT sum(score) FROM player")
                        == sum(first_scores()) + alone.transactions,
                        "pgbench's scores",
                    )


def alone_on(deploy: Callable[[str, str], Deployment], workload: str) -> Pgbench:
    # pgbench's Zipf has no exponent below 1.001.
    rank = f"random_zipfian(1, {ROWS}, 1.001)" if workload == ZIPF else f"random(1, {ROWS})"
    script = f"\\set id 1 + {rank} * 611953 % {ROWS}\nUPDATE player SET score = score + 1 WHERE id = :id;"
    return Pgbench(deploy(SCHEMA.format(ROWS) + "CREATE INDEX ON player (score)", ""), {script: 1})

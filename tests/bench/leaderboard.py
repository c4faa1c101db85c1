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
# A heap that never resizes, and the access to the JDK that Hazelcast asks for to run at its best.
JVM_OPTIONS = [
    *("-XX:+UseParallelGC", "-Xms3g", "-Xmx3g", "--add-modules=java.se"),
    "--add-exports=java.base/jdk.internal.ref=ALL-UNNAMED",
    *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.lang", "sun.nio.ch")),
    "--add-opens=java.management/sun.management=ALL-UNNAMED",
    "--add-opens=jdk.management/com.sun.management.internal=ALL-UNNAMED",
]

Increments = list[tuple[int, int]]
# Whether a cache has this player with this score, in the row and in the ranking.
Holds = Callable[[int, int], bool]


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

    def __init__(self, d: Deployment, holds: Holds) -> None:
        self.d, self.holds = d, holds
        self.scores = first_scores()

    def check(self, amounts: Increments) -> None:
        for player, amount in amounts:
            self.scores[player] += amount
        checksum = sum(player * score for player, score in enumerate(self.scores))
        require(self.d.one("SELECT sum(id * score) FROM player") == checksum, "PostgreSQL's scores")
        for player, _ in amounts[:: len(amounts) // 300]:
            require(self.holds(player, self.scores[player]), f"player {player} in the cache")


def in_cells(d: Deployment, prefix: str) -> Holds:
    def holds(player: int, score: int) -> bool:
        return any(
            cell.hget(f"{prefix}player:{player}", "score") == str(score)
            and cell.zscore(f"{prefix}player::index:by_score", player) == score
            for cell in d.cells.values()
        )

    return holds


class Peer:
    """A consumer in peers/. Without a board, it is asked itself what its cache holds."""

    def __init__(
        self,
        exits: ExitStack,
        d: Deployment,
        command: list[str],
        postgres: str,
        board: Board | None = None,
    ) -> None:
        self.d = d
        self.board = board or Board(
            d, lambda player, score: self._ask("holds", player, score) == "true"
        )
        admin = d.kafka_admin()
        admin.create_topics([NewTopic(d.topic, 4)])[d.topic].result()
        arguments = [d.stack.kafka, d.topic, postgres, *map(d.stack.url, floor.CELLS)]
        self.process = exits.enter_context(
            subprocess.Popen(
                [*command, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        )
        self.batch = PEER_BATCHES[0]
        self._hear()

    def _hear(self) -> str:
        if not self.process.stdout or not (line := self.process.stdout.readline()):
            raise AssertionError(f"{self.process.args!r} failed")
        return line.strip()

    def _ask(self, *words: object) -> str:
        print(*words, file=self.process.stdin, flush=True)
        return self._hear()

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
        ranking = [cell.info("latencystats").get("latency_percentiles_usec_zadd") for cell in cells]
        if all(ranking):
            results.add(workload, f"{name}: ZADD p99", max(float(z["p99"]) for z in ranking) / 1000)

    def rate(self, amounts: Increments) -> float:
        send(self.d, as_events(amounts))
        settle(self.d)
        began = time.monotonic()
        self._ask("apply", len(amounts), self.batch)
        seconds = time.monotonic() - began
        self.board.check(amounts)
        return len(amounts) / seconds


def java_peer(exits: ExitStack, d: Deployment, name: str) -> Peer:
    classes = f"{os.environ['PEER_JARS']}/*:{d.directory}"
    sources = [PEERS / "Leaderboard.java", PEERS / f"{name}.java"]
    subprocess.run(["javac", "-proc:none", "-cp", classes, "-d", d.directory, *sources], check=True)
    postgres = f"jdbc:{d.url.replace('postgres@', '')}?user=postgres"
    peer = Peer(exits, d, ["java", *JVM_OPTIONS, "-cp", classes, name], postgres)
    # The JVM takes about this many events to reach its speed.
    peer.rate(increments(UNIFORM, -1)[: EVENTS // 2])
    return peer


def by_hand(d: Deployment) -> Board:
    floor.loading(d, "byhand:", first_scores()).seconds()
    return Board(d, in_cells(d, "byhand:"))


def loaded_for_redisson(d: Deployment) -> Deployment:
    scores, script = first_scores(), floor.Script(d)
    for number, cell in enumerate(floor.CELLS):
        for ids in floor.pieces(range(2 - number, ROWS + 1, 2), floor.CHUNK):
            fields = floor.flat((player, scores[player]) for player in ids)
            members = floor.flat((scores[player], player) for player in ids)
            script.transaction(
                cell, [("HSET", "redisson:scores", *fields), ("ZADD", "redisson:ranking", *members)]
            )
    script.seconds()
    return d


def measure(results: Results, with_peers: bool) -> None:
    with servers() as deploy, ExitStack() as exits:
        d = deploy(SCHEMA.format(ROWS), TABLES)
        d.cli("migrate")
        ours = Board(d, in_cells(d, ""))
        # The floor and the Python consumer take turns on one copy.
        plain = by_hand(deploy(SCHEMA.format(ROWS), ""))
        peers = {}
        if with_peers:
            python = [sys.executable, str(PEERS / "consumer.py")]
            peers["Python consumer"] = Peer(exits, plain.d, python, plain.d.url, plain)
            mapped = loaded_for_redisson(deploy(SCHEMA.format(ROWS), ""))
            peers["Redisson"] = java_peer(exits, mapped, "RedissonConsumer")
            peers["Hazelcast"] = java_peer(
                exits, deploy(SCHEMA.format(ROWS), ""), "HazelcastConsumer"
            )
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

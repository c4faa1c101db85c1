"""The floor: the leaderboard's Redis commands and SQL, made beforehand and sent with no daemon."""

import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import hiredis
from support.deployment import Deployment

BATCH = 100_000  # About the events in one entry under a backlog.
PART = 400  # About the rows in one EXEC.
CHUNK = 2000
STATEMENT_ROWS = 5000
CELLS = ("cell1", "cell2")

T = TypeVar("T")
Command = tuple[str | int, ...]


def pieces(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def flat(pairs: Iterable[tuple[str | int, str | int]]) -> list[str | int]:
    return [word for pair in pairs for word in pair]


class Script:
    """What each server is sent."""

    def __init__(self, d: Deployment) -> None:
        self.d = d
        self.redis: dict[str, list[bytes]] = defaultdict(list)
        self.sql: list[str] = []

    def transaction(self, server: str, commands: Iterable[Command]) -> None:
        pack: Callable[[Any], bytes] = hiredis.pack_command
        self.redis[server] += map(pack, [("MULTI",), *commands, ("EXEC",)])

    def seconds(self) -> float:
        """Sends it all, to every server at once."""
        inputs: dict[Path, list[str]] = {}
        for server, commands in self.redis.items():
            (path := self.d.directory / server).write_bytes(b"".join(commands))
            inputs[path] = ["redis-cli", "-u", self.d.stack.url(server), "--pipe"]
        (path := self.d.directory / "sql").write_text(";\n".join(self.sql))
        inputs[path] = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.d.url]
        with ExitStack() as files:
            began = time.monotonic()
            senders = [
                subprocess.Popen(
                    command, stdin=files.enter_context(path.open()), stdout=subprocess.DEVNULL
                )
                for path, command in inputs.items()
            ]
            if {sender.wait() for sender in senders} != {0}:
                raise AssertionError("a server refused the floor's commands")
            return time.monotonic() - began


def loading(d: Deployment, prefix: str, scores: list[int]) -> Script:
    script = Script(d)
    script.sql = ["COPY player TO STDOUT"]
    for chunk in pieces(range(1, len(scores)), CHUNK):
        for number, cell in enumerate(CELLS):
            ids = [player for player in chunk if player % 2 == number]
            ranked = sorted((scores[player], player) for player in ids)
            rows = (
                ("HSET", f"{prefix}player:{player}", "id", player, "score", scores[player])
                for player in ids
            )
            script.transaction(
                cell,
                [
                    ("SADD", f"{prefix}player::keys", *ids),
                    ("ZADD", f"{prefix}player::index:by_score", *flat(ranked)),
                    *rows,
                ],
            )
        script.transaction(
            "finder",
            [
                (
                    "MSET",
                    *flat((f"{prefix}player::cell:{player}", 1 + player % 2) for player in chunk),
                )
            ],
        )
    return script


def increments(
    d: Deployment, prefix: str, scores: list[int], events: list[tuple[int, int]], flushes: int
) -> Script:
    """Reads a row the first time only, as a cache without a limit would."""
    script = Script(d)
    script.sql = ["SET enable_hashjoin = off", "SET enable_mergejoin = off", "SET jit = off"]
    now: dict[int, int] = {}
    for window in pieces(events, -(-len(events) // flushes)):
        before = {player: now.get(player, scores[player]) for player, _ in window}
        for batch in pieces(window, BATCH):
            amounts: list[dict[int, int]] = [defaultdict(int) for _ in CELLS]
            for player, amount in batch:
                amounts[player % 2][player] += amount
            for cell, some in zip(CELLS, amounts, strict=True):
                for unread in pieces([player for player in some if player not in now], PART):
                    script.transaction(
                        cell, [("HGETALL", f"{prefix}player:{player}") for player in unread]
                    )
                now |= {
                    player: now.get(player, scores[player]) + amount
                    for player, amount in some.items()
                }
                for ranked in pieces(sorted((now[player], player) for player in some), PART):
                    adds = (
                        ("HINCRBY", f"{prefix}player:{player}", "score", some[player])
                        for _, player in ranked
                    )
                    script.transaction(
                        cell, [("ZADD", f"{prefix}player::index:by_score", *flat(ranked)), *adds]
                    )
        script.sql.append("BEGIN")
        for ids in pieces(sorted(before), STATEMENT_ROWS):
            arrays = [
                ",".join(map(str, column))
                for column in (ids, map(before.get, ids), map(now.get, ids))
            ]
            script.sql.append(
                "UPDATE player t SET score = v.new FROM unnest('{{{}}}'::int[], '{{{}}}'::bigint[], '{{{}}}'::bigint[])"
                " v(id, old, new) WHERE t.id = v.id AND t.score IS NOT DISTINCT FROM v.old".format(
                    *arrays
                )
            )
        script.sql.append("COMMIT")
    return script

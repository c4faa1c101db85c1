"""Trades under load while everything fails. CELLSYNC_CHAOS_SECONDS sets for how long."""

import json
import os
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import psycopg
import redis
from support import load
from support.catalog import read_tables
from support.oracle import Oracle

SECONDS = float(os.environ.get("CELLSYNC_CHAOS_SECONDS", "0"))
REDIS_SERVERS = ("common", "finder", "cell1", "cell2")


class Faults:
    def __init__(self, d, dice):
        self.d, self.stack, self.dice = d, d.stack, dice
        self.daemons = [d.start(), d.spawn()]

    def linger(self):
        time.sleep(self.dice.uniform(0.5, 4))

    def victim(self):
        return next((daemon for daemon in self.daemons if daemon.is_now("active")), self.daemons[0])

    def replace(self, daemon):
        self.daemons.remove(daemon)
        self.daemons.append(self.d.spawn())

    def kill_daemon(self):
        daemon = self.victim()
        daemon.kill()
        self.replace(daemon)

    def stop_daemon(self):
        daemon = self.victim()
        daemon.stop_in_any_role()
        self.replace(daemon)

    def freeze_daemon(self):
        with self.victim().frozen():
            time.sleep(self.dice.uniform(1, 7))

    def kill(self, server):
        self.stack.kill(server)
        self.linger()
        self.stack.up(server)

    def freeze(self, server):
        with self.stack.frozen(server):
            time.sleep(self.dice.uniform(1, 7))

    def kill_redis(self):
        self.kill(self.dice.choice(REDIS_SERVERS))

    def freeze_redis(self):
        self.freeze(self.dice.choice(REDIS_SERVERS))

    def empty_redis(self):
        self.stack.redis(self.dice.choice(REDIS_SERVERS)).flushall()

    def roll_redis_back(self):
        server = self.dice.choice(REDIS_SERVERS)
        self.stack.redis(server).save()
        self.linger()
        self.kill(server)
        (self.stack.directory / server / "dump.rdb").unlink()

    def kill_postgres(self):
        self.kill("postgres")

    def freeze_postgres(self):
        self.freeze("postgres")

    def kill_kafka(self):
        self.kill("kafka")

    def freeze_kafka(self):
        self.freeze("kafka")

    def cut_connections(self):
        for _ in range(10):
            self.stack.redis(self.dice.choice(REDIS_SERVERS)).client_kill_filter(_type="normal")
            self.d.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'cellsync%'"
            )
            time.sleep(0.05)

    def in_turn(self):
        """Each kind once, and then again in another order."""
        kinds = [
            self.kill_daemon, self.stop_daemon, self.freeze_daemon, self.kill_redis, self.freeze_redis,
            self.empty_redis, self.roll_redis_back, self.kill_postgres, self.freeze_postgres,
            self.kill_kafka, self.freeze_kafka, self.cut_connections,
        ]  # fmt: skip
        deadline = time.monotonic() + SECONDS
        while True:
            yield from self.dice.sample(kinds, len(kinds))
            if time.monotonic() > deadline:
                return


def watch(d, trades, done, totals, outcomes):
    """Reads PostgreSQL's total and the latest outcomes, whenever their servers answer."""
    while not done.wait(0.05):
        with suppress(psycopg.OperationalError), d.connect() as connection:
            totals[connection.execute("SELECT sum(gold) FROM account").fetchone()[0]] += 1
        ids = [str(n) for n in range(max(0, len(trades.sent) - 100), len(trades.sent))]
        with suppress(redis.RedisError):
            read = d.common.mget([f"cellsync::outcome:{event_id}" for event_id in ids])
            outcomes.update(pair for pair in zip(ids, read, strict=True) if pair[1])


def test_nothing_is_lost_or_doubled(deploy):
    d = deploy(load.SCHEMA, load.TABLES)
    faults = Faults(d, random.Random(int(os.environ.get("CELLSYNC_SEED", "1"))))
    done, totals, seen, struck = threading.Event(), Counter(), set(), Counter()
    with load.Trades(d, per_second=150) as trades:
        watcher = threading.Thread(target=watch, args=(d, trades, done, totals, seen))
        watcher.start()
        try:
            for fault in faults.in_turn():
                time.sleep(faults.dice.uniform(0, 3))
                fault()
                struck[fault.__name__] += 1
        finally:
            done.set()
            watcher.join()
    d.verify()
    assert list(totals) == [load.TOTAL_GOLD]

    stored = d.sql("SELECT id, outcome FROM cellsync.outcomes ORDER BY seq")
    assert sorted(event_id for event_id, _ in stored) == sorted(trades.sent)
    assert seen and seen <= set(stored), "an outcome that was read has changed"
    with psycopg.connect(
        d.create_database(d.name + "_sql", load.SCHEMA), autocommit=True
    ) as connection:
        oracle = Oracle(connection, read_tables(connection, load.TABLES))
        for event_id, outcome in stored:
            assert oracle.run(trades.sent[event_id]).matches(json.loads(outcome))
        for rows in ("SELECT * FROM account ORDER BY id", "SELECT * FROM trade ORDER BY id"):
            assert d.sql(rows) == oracle.query(rows)
    terms = sum(daemon.roles().count("active") for daemon in d.daemons)
    print(
        f"{struck.total()} faults, {terms} terms, {len(stored)} events, {totals.total()} snapshots: {dict(struck)}"
    )

"""Trades under load while everything fails. CELLSYNC_CHAOS_SECONDS sets for how long.

CELLSYNC_SEED picks the faults. Both, and each fault, are in the output of a test that fails.
"""

import itertools
import json
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import psycopg
import redis
from support import load
from support.catalog import read_tables
from support.cold import EAGER, with_eviction
from support.events import call, insert
from support.oracle import Oracle

SECONDS = float(os.environ.get("CELLSYNC_CHAOS_SECONDS", "0"))
SEED = int(os.environ.get("CELLSYNC_SEED", "1"))
REDIS_SERVERS = ("common", "finder", "cell1", "cell2")


# Beside the trades, bursts of events on these make large entries of many parts.
PLAYERS = 20_000
BURST = 4000
SCHEMA = f"""{load.SCHEMA}
CREATE TABLE player (id int PRIMARY KEY, score bigint NOT NULL);
INSERT INTO player SELECT n, 0 FROM generate_series(1, {PLAYERS}) n;
CREATE TABLE gift (id int PRIMARY KEY, player int NOT NULL, amount int NOT NULL);
CREATE FUNCTION give() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  UPDATE player SET score = score + NEW.amount WHERE id = NEW.player; RETURN NULL; END $$;
CREATE TRIGGER give AFTER INSERT ON gift FOR EACH ROW EXECUTE FUNCTION give();
CREATE FUNCTION reward(who int, amount int) RETURNS bigint LANGUAGE sql AS
  'UPDATE player SET score = score + amount WHERE id = who RETURNING score';
"""
TABLES = f"""{with_eviction(load.TABLES)}
[tables.gift]
[tables.player]
evict_after = "{EAGER}"
indexes.by_score = {{ order = "score" }}
[functions]
reward = {{}}
"""


def note(what):
    """With the time as the daemons' logs give it."""
    print(f"{datetime.now(UTC):%H:%M:%S.%f}"[:-3], what, flush=True)


class Faults:
    def __init__(self, d, dice):
        self.d, self.stack, self.dice = d, d.stack, dice
        self.daemons = [d.start(), d.spawn()]

    def linger(self):
        time.sleep(self.dice.uniform(0.5, 4))

    def victim(self):
        active = (daemon for daemon in self.daemons if daemon.is_now("active"))
        daemon = next(active, self.daemons[0])
        note(f"  on the daemon of {daemon.log_path.name}, whose roles were {daemon.roles()}")
        return daemon

    def some_redis(self):
        server = self.dice.choice(REDIS_SERVERS)
        note(f"  on {server}")
        return server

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
        self.kill(self.some_redis())

    def freeze_redis(self):
        self.freeze(self.some_redis())

    def empty_redis(self):
        self.stack.redis(self.some_redis()).flushall()

    def roll_redis_back(self):
        server = self.some_redis()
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


def allow_for_used_up_ids(oracle, outcome):
    """A trade can be run between gifts, in a transaction that a fault then ends."""
    for trade_id in outcome.get("keys", [])[2:]:
        assert trade_id > oracle.last_ids["public.trade_id_seq"]
        oracle.last_ids["public.trade_id_seq"] = trade_id - 1


def send_bursts(d, done):
    """Returns each player's score, and how often a cell was seen partway through an entry."""
    dice, scores, partway = random.Random(SEED), Counter(), 0
    producer = d.producer(**{"message.timeout.ms": 0, "reconnect.backoff.max.ms": 500})
    while not done.wait(1.5):
        for player in dice.sample(range(1, PLAYERS + 1), BURST):
            scores[player] += (amount := dice.randint(1, 100))
            event = {"op": "update", "table": "player", "key": player, "incr": {"score": amount}}
            if amount % 3 == 0:
                event = call("reward", player, amount)
            producer.produce(d.topic, json.dumps(event), key=str(player))
        assert producer.flush(300) == 0
        for _ in range(100):
            with suppress(redis.RedisError):
                partway += (d.cells["1"].get("cellsync::position") or "").count("/") > 5
            if done.wait(0.003):
                break
    return scores, partway


def send_gifts(d, done):
    """Each is handed over. Returns their ids."""
    producer = d.producer(**{"message.timeout.ms": 0, "reconnect.backoff.max.ms": 500})
    ids = []
    while not done.wait(0.1):
        ids.append(len(ids) + 1)
        event = insert("gift", id=ids[-1], player=ids[-1] % 50 + 1, amount=7)
        producer.produce(d.topic, json.dumps(event), key=str(ids[-1]))
    assert producer.flush(300) == 0
    return ids


def give_in_turns(d, done):
    """Returns the ids of the gifts whose commits were acknowledged."""
    ids = []
    for number in itertools.count(1):
        if done.wait(0.2):
            return ids
        with suppress(psycopg.OperationalError, psycopg.InternalError), d.connect() as session:
            with session.transaction():
                session.execute("SELECT cellsync.take_turn()")
                session.execute("INSERT INTO gift VALUES (%s, %s, 11)", [-number, number % 50 + 1])
            ids.append(-number)
    return ids


def test_nothing_is_lost_or_doubled(deploy):
    print(f"CELLSYNC_SEED={SEED} CELLSYNC_CHAOS_SECONDS={SECONDS:g}")
    d = deploy(
        SCHEMA, TABLES, limits={"exec_time": "200us"}, postgres={"idle_flushes_per_second": 10}
    )
    print(f"the daemons' logs are in {d.directory}")
    faults = Faults(d, random.Random(SEED))
    done, totals, seen, struck = threading.Event(), Counter(), set(), Counter()
    with load.Trades(d, per_second=150) as trades, ThreadPoolExecutor() as pool:
        bursts = pool.submit(send_bursts, d, done)
        by_events, by_sessions = (
            pool.submit(give, d, done) for give in (send_gifts, give_in_turns)
        )
        watcher = threading.Thread(target=watch, args=(d, trades, done, totals, seen))
        watcher.start()
        try:
            for fault in faults.in_turn():
                time.sleep(faults.dice.uniform(0, 3))
                note(fault.__name__)
                fault()
                struck[fault.__name__] += 1
        finally:
            done.set()
            watcher.join()
    d.verify()
    assert list(totals) == [load.TOTAL_GOLD]
    scores, partway = bursts.result()
    gifts = d.sql("TABLE gift")
    assert by_sessions.result()
    assert {*by_events.result(), *by_sessions.result()} <= {gift_id for gift_id, _, _ in gifts}
    assert d.sql("SELECT FROM cellsync.rejected WHERE code = 'unique'") == [], "an event ran twice"
    for _, player, amount in gifts:
        scores[player] += amount
    assert dict(d.sql("SELECT id, score FROM player WHERE score > 0")) == scores
    assert partway > 0, "no entry had parts"

    stored = d.sql("SELECT id, outcome FROM cellsync.outcomes ORDER BY seq")
    assert sorted(event_id for event_id, _ in stored) == sorted(trades.sent)
    assert seen and seen <= set(stored), "an outcome that was read has changed"
    with psycopg.connect(
        d.create_database(d.name + "_sql", load.SCHEMA), autocommit=True
    ) as connection:
        oracle = Oracle(connection, read_tables(connection, load.TABLES))
        for event_id, outcome in stored:
            allow_for_used_up_ids(oracle, json.loads(outcome))
            assert oracle.run(trades.sent[event_id]).matches(json.loads(outcome))
        for rows in ("SELECT * FROM account ORDER BY id", "SELECT * FROM trade ORDER BY id"):
            assert d.sql(rows) == oracle.query(rows)
    terms = sum(daemon.roles().count("active") for daemon in d.daemons)
    print(
        f"{struck.total()} faults, {terms} terms, {len(stored)} events, {totals.total()} snapshots: {dict(struck)}"
    )

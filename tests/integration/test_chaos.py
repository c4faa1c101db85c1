"""Trades under load while everything fails. CELLSYNC_CHAOS_FAULTS sets how often at least.

CELLSYNC_SEED picks the faults. Both, and each fault, are in the output of a test that fails.
"""

import itertools
import json
import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
import redis
from support import load
from support.catalog import read_tables
from support.cold import EAGER, with_eviction
from support.events import call, insert
from support.faults import FaultsOfReplicas, FaultsOfSingleServers
from support.oracle import Oracle
from support.stack import eventually

FAULTS = int(os.environ.get("CELLSYNC_CHAOS_FAULTS", "0"))
SEED = int(os.environ.get("CELLSYNC_SEED", "1"))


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


def watch(faults, trades, done, totals, outcomes):
    """Reads PostgreSQL's total and recent outcomes, whenever their servers answer."""
    d = faults.d
    while not done.wait(0.05):
        with suppress(psycopg.OperationalError), d.connect() as connection:
            totals[connection.execute("SELECT sum(gold) FROM account").fetchone()[0]] += 1
        # Older ones too, since the pipeline may be far behind.
        sent = range(len(trades.sent))
        ids = [str(n) for n in (*sent[-100:], *sent[-3000:-100:30])]
        if not ids:
            continue
        with suppress(redis.RedisError):
            read = faults.read("common", [f"cellsync::outcome:{event_id}" for event_id in ids])
            outcomes.update(pair for pair in zip(ids, read, strict=True) if pair[1])


def allow_for_used_up_ids(oracle, outcome):
    """A trade can be run between gifts, in a transaction that a fault then ends."""
    for trade_id in outcome.get("keys", [])[2:]:
        assert trade_id > oracle.last_ids["public.trade_id_seq"]
        oracle.last_ids["public.trade_id_seq"] = trade_id - 1


def send_bursts(faults, done):
    """Returns each player's score, and how often a cell was seen partway through an entry."""
    d = faults.d
    dice, scores, partway = random.Random(SEED), Counter(), 0
    producer = d.producer(**{"message.timeout.ms": 0, "reconnect.backoff.max.ms": 500})
    while not done.wait(faults.PAUSE_OF_BURSTS):
        for player in dice.sample(range(1, PLAYERS + 1), BURST):
            scores[player] += (amount := dice.randint(1, 100))
            event = {"op": "update", "table": "player", "key": player, "incr": {"score": amount}}
            if amount % 3 == 0:
                event = call("reward", player, amount)
            producer.produce(d.topic, json.dumps(event), key=str(player))
        assert producer.flush(300) == 0
        for _ in range(100):
            with suppress(redis.RedisError):
                partway += (faults.read("1", ["cellsync::position"])[0] or "").count("/") > 5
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


SETTINGS = {"limits": {"exec_time": "200us"}, "postgres": {"idle_flushes_per_second": 10}}


@pytest.fixture
def replicated(stack, tmp_path):
    with FaultsOfReplicas(stack, tmp_path, random.Random(SEED)) as faults:
        faults.deploy(SCHEMA, TABLES, SETTINGS)
        yield faults


def test_nothing_is_lost_or_doubled(deploy):
    run_and_judge(FaultsOfSingleServers(deploy(SCHEMA, TABLES, **SETTINGS), random.Random(SEED)))


def test_the_same_on_three_brokers_a_redis_cluster_and_a_postgres_standby(replicated):
    run_and_judge(replicated)


def run_and_judge(faults):
    d = faults.d
    print(f"CELLSYNC_SEED={SEED} CELLSYNC_CHAOS_FAULTS={FAULTS}; the logs are in {d.directory}")
    done, totals, seen = threading.Event(), Counter(), set()
    with load.Trades(d, per_second=150) as trades, ThreadPoolExecutor() as pool:
        bursts = pool.submit(send_bursts, faults, done)
        by_events, by_sessions = (
            pool.submit(give, d, done) for give in (send_gifts, give_in_turns)
        )
        watcher = threading.Thread(target=watch, args=(faults, trades, done, totals, seen))
        watcher.start()
        try:
            eventually(lambda: seen, "an outcome")
            struck = faults.strike(FAULTS)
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

"""Random events through the pipeline, and as SQL transactions on a second database.

After each round, rows, keys, indexes, counters and the answers to random queries are compared.
CELLSYNC_EVENTS sets how many events each schema gets, and CELLSYNC_SEED which.
"""

import os
from collections import Counter

import psycopg
import pytest
from support.catalog import read_tables
from support.deployment import STEADY, example
from support.expected_keys import ExpectedKeys, documented
from support.oracle import Oracle
from support.random_events import RandomEvents
from support.random_queries import RandomQueries
from support.stack import REDIS_SERVERS, ROOT

EVENTS = int(os.environ.get("CELLSYNC_EVENTS", "5000"))
SEED = int(os.environ.get("CELLSYNC_SEED", "1"))
ROUND = max(1000, EVENTS // 40)
QUERIES_A_ROUND = int(os.environ.get("CELLSYNC_QUERIES", "60"))

# Rounds take turns: all facts cached, none cached in small batches, and flushes of a whole round.
MODES = [
    {"limits": {"cache_mb": 64, "batch_ops": 2000}, "postgres": {"flush_interval": "0s"}},
    {"limits": {"cache_mb": 0, "batch_ops": 7}, "postgres": {"flush_interval": "20ms"}},
    {"limits": {"cache_mb": 0, "batch_ops": 300}, "postgres": {"flush_interval": "1h"}},
]


def schema_named(name):
    if (ROOT / "config/examples" / name).exists():
        return example(name)
    return tuple((ROOT / f"tests/schemas/{name}.{kind}").read_text() for kind in ("sql", "toml"))


def assert_same_state(d, oracle):
    assert d.sql("SELECT table_name, row_key, message FROM cellsync.parked") == []
    for table in oracle.tables.values():
        rows = f"SELECT to_jsonb(t)::text FROM {table.sql} t ORDER BY 1"
        assert d.sql(rows) == oracle.query(rows)
    keys = d.keys()
    expected = ExpectedKeys(oracle, keys["finder"]).servers
    for server in REDIS_SERVERS:
        assert documented(keys[server]) == expected[server]
    for table in oracle.tables.values():
        if (sequence := table.key[0].sequence) and oracle.last_ids[sequence] >= oracle.starts[
            sequence
        ]:
            last = oracle.last_ids[sequence]
            assert d.one(f"SELECT last_value FROM {sequence}") == last
            assert keys["common"][f"{table.name}::maxKey"] == str(last)
    return keys


def assert_same_answer(d, oracle, query):
    """Returns the number of rows."""
    try:
        expected = [
            row for (row,) in oracle.query(f"SELECT to_jsonb(q)::text FROM ({query.reference}) q")
        ]
    except psycopg.DataError:
        d.cli("query", query.sql, code=2)
        return 0
    answer = d.cli("query", query.sql, "--json").stdout.split("\n")[:-1]
    if not query.ordered:
        answer, expected = sorted(answer), sorted(expected)
    assert answer == expected, query.sql
    return len(answer)


@pytest.mark.parametrize("name", ["game", "board", "types", "rails", "django"])
def test_events_have_the_effect_of_sql_transactions(deploy, name):
    schema, tables = schema_named(name)
    d = deploy(schema, tables, events={"remember": "20s"}, kafka=STEADY)
    connection = psycopg.connect(d.create_database(d.name + "_sql", schema), autocommit=True)
    oracle = Oracle(connection, read_tables(connection, tables))
    generator = RandomEvents(oracle, SEED)
    queries = RandomQueries(generator, SEED)
    codes = Counter()
    answered = 0
    for number in range(EVENTS // ROUND):
        d.configure(**MODES[number % len(MODES)])
        daemon = d.spawn()
        events, verdicts = [], []
        for _ in range(ROUND):
            ops = generator.event()
            events.append(ops[0] if len(ops) == 1 else {"ops": ops})
            verdicts.append(oracle.run(ops))
        daemon.becomes("active")
        for event, verdict, outcome in zip(events, verdicts, d.outcomes(*events), strict=True):
            assert verdict.matches(outcome), f"{event}\nSQL: {verdict}\ncellsync: {outcome}"
            codes[outcome.get("code", "applied")] += 1
        daemon.stop()
        assert "refused" not in daemon.log()
        assert daemon.roles().count("active") == 1
        keys = assert_same_state(d, oracle)
        generator.look()
        for _ in range(QUERIES_A_ROUND):
            answered += assert_same_answer(d, oracle, queries.query()) > 0

    assert d.one("SELECT count(*) FROM cellsync.rejected") == codes.total() - codes["applied"]
    d.cli("replay")
    assert d.keys() == keys
    print(name, dict(codes), f"{answered} queries had rows")
    assert answered > EVENTS // ROUND * QUERIES_A_ROUND / 3
    assert 0.1 < 1 - codes["applied"] / codes.total() < 0.45
    connection.close()

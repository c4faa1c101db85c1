"""Random events through the pipeline, and as SQL transactions on a second database.

After each round, rows, keys, indexes, counters and the answers to random queries are compared.
CELLSYNC_EVENTS sets how many events each of the larger schemas gets, and CELLSYNC_SEED which.
"""

import os
import random
from collections import Counter

import psycopg
import pytest
from support.backlog import outcomes_of_backlog
from support.catalog import read_tables
from support.cold import with_eviction
from support.deployment import STEADY, example
from support.events import insert
from support.expected_keys import ExpectedKeys, documented
from support.oracle import Oracle
from support.random_events import RandomEvents, json_text
from support.random_queries import RandomQueries
from support.stack import REDIS_SERVERS, ROOT

EVENTS = int(os.environ.get("CELLSYNC_EVENTS", "5000"))
SEED = int(os.environ.get("CELLSYNC_SEED", "1"))
ROUNDS = EVENTS // max(1000, EVENTS // 40)
QUERIES_A_ROUND = int(os.environ.get("CELLSYNC_QUERIES", "60"))

# Rounds take turns: all facts cached, none cached in small batches, flushes of a whole round, and a
# backlog that makes entries of many parts.
IN_PARTS = {"limits": {"cache_mb": 1, "batch_ops": 500_000}, "postgres": {"flush_interval": "1s"}}
MODES = [
    {"limits": {"cache_mb": 64, "batch_ops": 2000}, "postgres": {"flush_interval": "0s"}},
    {"limits": {"cache_mb": 0, "batch_ops": 7}, "postgres": {"flush_interval": "20ms"}},
    {"limits": {"cache_mb": 0, "batch_ops": 300}, "postgres": {"flush_interval": "1h"}},
    IN_PARTS,
]

# Each schema, and its share of the events and queries.
SCHEMAS = [
    ("game", 1),
    ("board", 1),
    ("types", 1),
    ("rails", 1),
    ("django", 1),
    ("zones", 0.2),
    ("json_null", 0.2),
    ("serials", 0.2),
    ("wide", 0.03),
    pytest.param("infinite_intervals", 0.2, marks=pytest.mark.postgres(17)),
    pytest.param("not_enforced", 0.2, marks=pytest.mark.postgres(18)),
]


def schema_named(name):
    if (ROOT / "config/examples" / name).exists():
        return example(name)
    return tuple((ROOT / f"tests/schemas/{name}.{kind}").read_text() for kind in ("sql", "toml"))


def assert_same_rows(d, oracle):
    assert d.sql("SELECT table_name, row_key, message FROM cellsync.parked") == []
    for table in oracle.tables.values():
        # to_jsonb prints NULL and JSON's null alike.
        documents = "".join(
            f", {column.sql}::jsonb{'[]' * column.is_array}::text"
            for column in table.columns.values()
            if column.is_json
        )
        rows = f"SELECT to_jsonb(t)::text{documents} FROM {table.sql} t ORDER BY 1"
        assert d.sql(rows) == oracle.query(rows)


def assert_same_state(d, oracle):
    assert_same_rows(d, oracle)
    keys = d.keys()
    expected = ExpectedKeys(oracle, keys["finder"]).servers
    for server in REDIS_SERVERS:
        assert documented(keys[server]) == expected[server]
    for table in oracle.tables.values():
        sequence = table.key[0].sequence
        if sequence and oracle.last_ids[sequence] >= oracle.sequences[sequence].start:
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


@pytest.mark.parametrize(("name", "share"), SCHEMAS)
def test_events_have_the_effect_of_sql_transactions(deploy, name, share):
    events_a_round = int(EVENTS // ROUNDS * share)
    queries_a_round = int(QUERIES_A_ROUND * max(share, 0.2))
    schema, tables = schema_named(name)
    d = deploy(schema, tables, events={"remember": "20s"}, limits=STEADY)
    connection = psycopg.connect(d.create_database(d.name + "_sql", schema), autocommit=True)
    oracle = Oracle(connection, read_tables(connection, tables))
    generator = RandomEvents(oracle, SEED)
    queries = RandomQueries(generator, SEED)
    codes = Counter()
    answered = 0
    for number in range(ROUNDS):
        mode = MODES[number % len(MODES)]
        d.configure(**mode)
        d.configure(limits={"exec_time": "300us" if mode is IN_PARTS else "2ms"})
        daemon = d.spawn()
        events, verdicts = [], []
        for _ in range(events_a_round):
            ops = generator.event()
            events.append(json_text(ops[0] if len(ops) == 1 else {"ops": ops}))
            verdicts.append(oracle.run(ops))
        daemon.becomes("active")
        outcomes = outcomes_of_backlog(d, events) if mode is IN_PARTS else d.outcomes(*events)
        for event, verdict, outcome in zip(events, verdicts, outcomes, strict=True):
            assert verdict.matches(outcome), f"{event}\nSQL: {verdict}\ncellsync: {outcome}"
            codes[outcome.get("code", "applied")] += 1
        daemon.stop()
        assert "refused" not in daemon.log()
        assert daemon.roles().count("active") == 1
        keys = assert_same_state(d, oracle)
        generator.look()
        for _ in range(queries_a_round):
            answered += assert_same_answer(d, oracle, queries.query()) > 0

    assert d.one("SELECT count(*) FROM cellsync.rejected") == codes.total() - codes["applied"]
    d.cli("replay")
    assert d.keys() == keys
    print(name, dict(codes), f"{answered} queries had rows")
    assert answered > ROUNDS * queries_a_round / 3
    # Both outcomes are common, or little was tested. Shorter runs vary more.
    least, most = (0.1, 0.45) if share == 1 else (0.05, 0.55)
    assert least < 1 - codes["applied"] / codes.total() < most
    connection.close()


@pytest.mark.parametrize("name", ["game", "board", "types", "rails", "django", "json_null"])
def test_events_and_queries_are_exact_over_cold_rows(deploy, name):
    schema, tables = schema_named(name)
    d = deploy(schema, with_eviction(tables), limits=STEADY)
    daemon = d.start()
    with psycopg.connect(d.create_database(d.name + "_sql", schema), autocommit=True) as connection:
        oracle = Oracle(connection, read_tables(connection, tables))
        generator = RandomEvents(oracle, SEED)
        queries = RandomQueries(generator, SEED)
        for _ in range(EVENTS // 500):
            events, verdicts = [], []
            for _ in range(100):
                ops = generator.event()
                events.append(json_text({"ops": ops}))
                verdicts.append(oracle.run(ops))
            outcomes = outcomes_of_backlog(d, events)
            for event, verdict, outcome in zip(events, verdicts, outcomes, strict=True):
                assert verdict.matches(outcome), f"{event}\nSQL: {verdict}\ncellsync: {outcome}"
            generator.look()
            # While their rows are flushed, evicted and loaded again.
            for _ in range(QUERIES_A_ROUND // 5):
                assert_same_answer(d, oracle, queries.query())
        d.verify()
        assert_same_rows(d, oracle)
    assert daemon.roles().count("active") == 1


# At any hour, one of the first two has another date than UTC. The last two have daylight saving.
@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Adak", "Australia/Lord_Howe"])
def test_clock_defaults_are_those_of_the_database_zone(deploy, zone):
    """The daemon's clock cannot be known beforehand, so a column records it for the comparison."""
    dice = random.Random(SEED)
    # Each default's type and SQL, and the same SQL in terms of that column.
    defaults = [
        ("date", "current_date", "clock::date"),
        ("timestamp", "localtimestamp", "clock::timestamp"),
        ("time", "localtime", "clock::time"),
        ("timestamptz", "localtimestamp", "clock::timestamp"),
        ("timestamptz", "current_date", "clock::date"),
    ]
    for sql_type in ("timestamptz", "timestamp", "date", "time"):
        # Wherever in the year it starts, one of these crosses a change of the clocks.
        steps = [f"{dice.randint(low, low + 60)} days" for low in (60, 150, 240)]
        for step in ["0", *steps, f"{dice.randint(1, 11)} mons", f"{dice.randint(1, 5000)} hours"]:
            defaults.append((sql_type, f"now() + interval '{step}'", f"clock + interval '{step}'"))
    columns = ", ".join(
        f"c{number} {sql_type} DEFAULT {default}"
        for number, (sql_type, default, _) in enumerate(defaults)
    )
    schema = f"""
        DO $$BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = %L', current_database(), '{zone}'); END$$;
        CREATE TABLE stamp (id int PRIMARY KEY, clock timestamptz DEFAULT now(), {columns})"""
    d = deploy(schema, "[tables.stamp]")
    d.start()
    d.apply(insert("stamp", id=1))
    d.verify()
    with psycopg.connect(d.url) as connection:
        for number, (sql_type, default, meaning) in enumerate(defaults):
            both = f"SELECT c{number}::text, ({meaning})::{sql_type}::text FROM stamp"
            stored, expected = connection.execute(both).fetchone()
            assert stored == expected, f"{sql_type} DEFAULT {default}"

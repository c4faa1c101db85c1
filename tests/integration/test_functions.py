"""Events that call SQL functions, and ops that return columns."""

import json
import random

import psycopg
import pytest
from support.backlog import outcomes_of_backlog
from support.calling import CallingTwin
from support.deployment import example, example_events, loads
from support.events import call, delete, gold, insert, update
from support.manual import code_blocks
from support.monitoring import Endpoint
from support.stack import eventually

ACCOUNTS = """
CREATE TABLE account (id serial PRIMARY KEY, gold bigint NOT NULL DEFAULT 0 CHECK (gold >= 0), seen timestamptz, at point);
INSERT INTO account (gold) SELECT 100 FROM generate_series(1, 10);
"""
BY_POSTGRES = "PERFORM pg_backend_pid();"
either_path = pytest.mark.parametrize("detour", ["", BY_POSTGRES], ids=["cellsync", "postgres"])


@pytest.fixture
def listing(deploy):
    def make(functions, *names, start=True, **settings):
        d = deploy(
            ACCOUNTS + functions,
            "[tables.account]\n[functions]\n"
            + "\n".join(name if "=" in name else f"{name} = {{}}" for name in names),
            **settings,
        )
        if start:
            d.start()
        return d

    return make


def plpgsql(head, body):
    return f"CREATE OR REPLACE FUNCTION {head} LANGUAGE plpgsql AS $$ {body} $$;"


def results(d, *events):
    return [outcome["results"][0] for outcome in d.apply(*events)]


def realm_call(dice):
    def player():
        return dice.randint(1, 9)

    return dice.choice([
        call("sign_up", dice.choice(["Ann", "ann", "x", f"p{dice.randint(1, 999)}"])),
        call("transfer", player(), player(), dice.randint(-5, 600)),
        call("buy", player=player(), wanted=dice.randint(1, 3)),
        call("buy", player(), 1, dice.randint(0, 3)),
        call("spend_stamina", player(), dice.randint(1, 40)),
        call("claim_daily", player()),
        call("set_option", player(), dice.choice(["sound", "theme"]), dice.choice([True, {"a": [1]}])),
        call("report_score", player(), 1, dice.randint(1, 10**6)),
        call("claim_mail", player()),
        call("join_guild", player(), dice.randint(1, 3)),
        call("place_bid", player(), dice.randint(1, 3), dice.randint(1, 300)),
    ])  # fmt: skip


def test_realm_is_decided_by_the_planner_as_postgres_would(deploy):
    schema, tables = example("realm")
    schema += """INSERT INTO item VALUES (1, 'potion', 35), (2, 'sword', 400); INSERT INTO guild VALUES (1, 'Wolves', 2), (2, 'Owls', 30);
        SELECT sign_up('n' || n) FROM generate_series(1, 6) n;
        INSERT INTO auction (seller_id, item_id, bid, ends_at) VALUES (1, 1, 5, '2999-01-01'), (2, 1, 5, '2000-01-01');"""
    d = deploy(schema, tables)
    explained = [
        one
        for one in map(loads, d.cli("explain", "--json").stdout.splitlines())
        if one["handed_over"]
    ]
    assert [one["function"] for one in explained if "function" in one] == ["end_season"]
    d.start()
    twin = CallingTwin(d, schema)
    dice = random.Random(1)
    twin.compare([realm_call(dice) for _ in range(600)])
    assert twin.by_planner == twin.calls
    assert twin.compare([call("end_season", 1)])[0]["decided_by"] == "postgres"
    twin.compare_rows("rested_at", "achieved_at", "expires_at", "made_at")


def test_the_examples_events(deploy):
    d = deploy(*example("realm"))
    d.start()
    assert [outcome.get("results") for outcome in d.apply(*example_events("realm"))] == [
        *[None, [1], [{"owned": 1, "balance": 965}], [100], [{"gold": 1065, "name": "jane"}]]
    ]


@pytest.mark.parametrize("more", [{}, {"at": "(1,2)"}], ids=["cellsync", "postgres"])
def test_returning(deploy, more):
    d = deploy(
        ACCOUNTS
        + "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = ''Asia/Seoul''', current_database()); END $$"
    )
    d.start()
    seen = "2026-01-01T00:00:00+00:00"
    ops = [
        update("account", 1, **more),
        {**insert("account", seen=seen), "returning": ["id", "seen"]},
        {**gold(1, 5), "returning": ["gold", "seen"]},
        {**update("account", 1), "returning": ["gold"]},
        {
            "op": "upsert",
            "table": "account",
            "key": 2,
            "set": {"id": 2, "gold": 7},
            "returning": ["gold"],
        },
        {**delete("account", 3), "returning": ["gold"]},
        {**delete("account", 3), "returning": ["gold"], "optional": True},
    ]
    [outcome] = d.apply({"ops": ops})
    assert ("decided_by" in outcome, outcome["keys"]) == (bool(more), [1, 11, 1, 1, 2, 3, None])
    assert outcome["results"] == [
        None,
        {"id": 11, "seen": seen},
        {"gold": 105, "seen": None},
        {"gold": 105},
        {"gold": 7},
        {"gold": 100},
        None,
    ]
    assert d.verdicts({**gold(), "returning": ["gild"]}, {**gold(), "returning": "gold"}) == [
        "unknown_column",
        "malformed",
    ]


@either_path
def test_a_call_stands_beside_other_ops_and_its_arguments_stay_data(listing, detour):
    d = listing(
        plpgsql("echo(t text, a int DEFAULT 1, b int DEFAULT 2, OUT said text, OUT n int, OUT at timestamptz)",
                f"BEGIN {detour} said := t; n := 10 * a + b + (SELECT gold FROM account WHERE id = 1); at := '2026-01-01 09:00'; END")
        + plpgsql("refuse() RETURNS void", f"BEGIN {detour} INSERT INTO account DEFAULT VALUES;"
                  " RAISE check_violation USING MESSAGE = 'no', CONSTRAINT = 'rule'; END")
        + "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = ''Asia/Seoul''', current_database()); END $$",
        "echo", "refuse",
    )  # fmt: skip
    text = "'); DROP TABLE account; -- $$ \\ % {0}"
    [outcome] = d.apply({"ops": [gold(1, 900), call("echo", t=text, b=5)]})
    assert outcome["results"] == [
        None,
        {"said": text, "n": 1015, "at": "2026-01-01T00:00:00+00:00"},
    ]
    assert (outcome["keys"], "decided_by" in outcome) == ([1, None], bool(detour))
    [outcome] = d.outcomes({"ops": [gold(1), call("refuse")]})
    assert [outcome[name] for name in ("op", "code", "sqlstate", "constraint", "message")] == [
        1,
        "raised",
        "23514",
        "rule",
        "no",
    ]
    assert d.apply(insert("account"))[0]["keys"] == [11]
    d.verify()
    assert d.row("account", 1)["gold"] == "1000"


def test_calls_that_cannot_be_made(listing):
    d = listing(
        "CREATE FUNCTION f(a int) RETURNS int LANGUAGE sql AS 'SELECT a'; CREATE FUNCTION hidden() RETURNS int LANGUAGE sql AS 'SELECT 1'",
        "f",
    )
    events = [call("hidden"), call("pg_sleep", 1), call("f"), call("f", 1, 2), call("f", b=1), call("f", "x"),
              {**call("f", 1), "table": "account"},
              {"ops": [call("f", 1), {**insert("account"), "ref": {"gold": 0}}]}]  # fmt: skip
    assert d.verdicts(*events) == [
        *["unknown_function"] * 2,
        *["malformed"] * 3,
        "bad_value",
        *["malformed"] * 2,
    ]
    assert "restart the daemons" in d.outcomes(call("hidden"))[0]["message"]
    assert (
        "unknown_function"
        in d.cli("publish", "--dry-run", stdin=json.dumps(call("hidden")), code=1).stderr
    )
    d.cli("publish", "--dry-run", stdin=json.dumps(call("f", 1)))
    d.daemons[-1].stop()
    d.configure(kafka={"tables": {d.topic: ["account"]}})
    d.start()
    assert d.verdicts(call("f", 1)) == ["unknown_function"]
    d.daemons[-1].stop()
    d.configure(kafka={"functions": {d.topic: ["f"]}})
    d.start()
    assert results(d, call("f", 1)) == [1]
    d.tables += '\ngone = {}\nodd = { source = "f(no type)" }'
    d.configure()
    assert "no function" in d.cli("migrate", code=2).stderr


def test_any_function_can_be_listed(listing):
    d = listing(
        """CREATE SCHEMA shop; CREATE DOMAIN cost AS int CHECK (VALUE > 0);
        CREATE FUNCTION shop.refund(bigint) RETURNS text LANGUAGE sql AS 'SELECT ''big''';
        CREATE FUNCTION shop.refund(text) RETURNS text LANGUAGE sql AS 'SELECT ''text''';
        CREATE FUNCTION odd(c cost, p point, VARIADIC n int[]) RETURNS record LANGUAGE sql AS 'SELECT c, p[0], n'""",
        'refund = { source = "shop.refund(bigint)" }', "odd",
    )  # fmt: skip
    assert results(d, call("refund", 1), call("odd", 1, "(2,3)", [4])) == [
        "big",
        {"c": 1, "p": 2, "n": [4]},
    ]
    assert (
        d.verdicts(call("odd", 0, "(2,3)", [4]), call("odd", 1, "here", [4])) == ["bad_value"] * 2
    )


def test_a_function_is_replaced_under_a_running_daemon(listing):
    d = listing(
        plpgsql("f() RETURNS int", "BEGIN RETURN g(); END")
        + plpgsql("g() RETURNS int", "BEGIN RETURN 1; END"),
        "f",
    )
    assert results(d, call("f")) == [1]
    d.sql(plpgsql("g() RETURNS int", "BEGIN RETURN 2; END"))
    eventually(lambda: results(d, call("f")) == [2])
    assert d.daemons[-1].roles().count("active") == 1
    d.sql("DROP FUNCTION f")
    eventually(lambda: d.verdicts(call("f")) == ["unknown_function"])
    d.sql(plpgsql("f(a int) RETURNS int", "BEGIN RETURN a; END"))
    eventually(lambda: d.outcomes(call("f", 3))[0].get("results") == [3])


@either_path
def test_limits(listing, detour):
    d = listing(
        plpgsql("endless() RETURNS void", f"BEGIN {detour} UPDATE account SET gold = 0 WHERE id = 1; LOOP END LOOP; END")
        + plpgsql("deep(n int) RETURNS int", f"BEGIN {detour} RETURN deep(n + 1); END")
        + plpgsql("huge() RETURNS SETOF text", f"BEGIN {detour} FOR n IN 1..20 LOOP RETURN NEXT repeat('x', 60000); END LOOP; END")
        + plpgsql("long(last int) RETURNS bigint", "DECLARE total bigint := 0;"
                  " BEGIN FOR n IN 1..last LOOP total := total + n; END LOOP; RETURN total; END"),
        "endless", "deep", "huge", "long", turns={"limit": "2s"},
    )  # fmt: skip
    assert d.verdicts(call("endless"), call("deep", 0), call("huge"), gold(1)) == [
        *["too_large"] * 3,
        "applied",
    ]
    assert results(d, call("long", 300_000)) == [45_000_150_000]
    assert d.row("account", 1)["gold"] == "101"


def test_definers_search_paths_and_row_security_mean_what_they_do_in_postgres(listing):
    d = listing(
        """CREATE SCHEMA other; CREATE TABLE other.account (id int, gold bigint); INSERT INTO other.account VALUES (1, 7);
        CREATE FUNCTION peek(who int) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT gold FROM account WHERE id = who); END';
        CREATE FUNCTION elsewhere() RETURNS bigint LANGUAGE sql SET search_path = other AS 'SELECT public.peek(1)';
        CREATE FUNCTION as_owner(who int) RETURNS bigint LANGUAGE sql SECURITY DEFINER AS 'SELECT peek(who)'""",
        "peek", "elsewhere", "as_owner", start=False,
    )  # fmt: skip
    owner = f"{d.name}_owner"
    d.sql(f"CREATE ROLE {owner}; ALTER FUNCTION as_owner OWNER TO {owner}")
    d.start()
    assert results(d, call("peek", 1), call("elsewhere")) == [100, 7]
    assert d.outcomes(call("as_owner", 1))[0]["sqlstate"] == "42501"
    d.sql(f"GRANT ALL ON account, account_id_seq TO {owner}")
    eventually(lambda: "decided_by" not in d.apply(call("as_owner", 1))[0])
    d.sql(
        f"ALTER TABLE account ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON account TO {owner} USING (id = 2)"
    )
    eventually(lambda: results(d, call("as_owner", 1), call("as_owner", 2)) == [None, 100])


def test_a_draw_that_is_handed_over_is_not_drawn_again(listing):
    body = f"DECLARE roll float8 := random(); BEGIN IF roll < 0.5 THEN {BY_POSTGRES} END IF; RETURN roll; END"
    d = listing(plpgsql("roll() RETURNS float8", body), "roll")
    outcomes = outcomes_of_backlog(d, [json.dumps(call("roll"))] * 60)
    assert len({outcome["results"][0] for outcome in outcomes}) == 60
    assert {("decided_by" in outcome, outcome["results"][0] < 0.5) for outcome in outcomes} == {
        (True, True),
        (False, False),
    }


def test_explain_and_the_metrics_name_the_line(listing):
    d = listing(
        plpgsql(
            "f(a int) RETURNS int",
            "BEGIN\nIF a = 1 THEN\nRETURN (SELECT count(*) FROM account);\nEND IF;\nRETURN 6 / a; END",
        ),
        "f",
        start=False,
    )
    http = Endpoint()
    d.spawn("--listen", http.address).becomes("active")
    assert d.verdicts(call("f", 0), call("f", 1), call("f", 2)) == [
        "bad_value",
        "applied",
        "applied",
    ]
    explained = loads(d.cli("explain", "--json").stdout.splitlines()[-1])
    assert [(one["name"], one["events"]) for one in explained["handed_over"]] == [
        ("line 3", 1),
        ("line 5", 1),
    ]
    assert "it would scan account" in d.cli("explain").stdout
    assert [
        http.metric("calls_total", function="f", decided_by=who) for who in ("cellsync", "postgres")
    ] == [1, 2]
    assert http.metric("call_rejections_total", function="f") == 1
    assert http.metric("call_seconds_total", function="f") > 0


def test_the_guide(deploy):
    schema, function, unit_test = code_blocks("docs/functions.md", "sql")
    d = deploy(schema + function, code_blocks("docs/functions.md", "toml")[0])
    with psycopg.connect(
        d.create_database(d.name + "_sql", schema + function), autocommit=True
    ) as plain:
        plain.execute(unit_test)
    d.start()
    d.apply(insert("account", id=7, gold=1000), insert("item", id=3, price=35))
    lines = code_blocks("docs/functions.md", "json")[0].splitlines()
    assert d.outcomes(*lines[::2]) == [loads(line) for line in lines[1::2]]

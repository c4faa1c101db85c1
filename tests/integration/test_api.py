"""`cellsync serve`: events, calls, rows and queries."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from urllib.parse import quote

import jsonschema
import pytest
from openapi_spec_validator import validate
from support.api import SECRET, Api
from support.deployment import example, example_events, loads
from support.events import call, gold, insert, update
from support.manual import code_blocks
from support.stack import ROOT, eventually

CLIENTS = ROOT / "config/examples/clients"


@pytest.fixture
def realm(deploy):
    d = deploy(*example("realm"))
    d.start()
    api = Api(d).ready()
    api.ok("/v1/events", insert("item", id=1, name="potion", price=35))
    return api


def test_the_realm_is_played_over_http_alone(realm):
    api = realm
    ann, bob = (api.call("sign_up", new_name=name) for name in ("Ann", "Bob"))
    assert api.request("/v1/call/sign_up", ["ann"]).body["code"] == "unique"
    assert api.call("claim_mail", player=ann) == 100
    assert api.call("claim_daily", player=ann) == 1150
    assert api.call("buy", player=ann, wanted=1, how_many=2) == {"balance": 1080, "owned": 2}
    assert api.call("transfer", payer=ann, payee=bob, amount=80) == 1000
    assert api.call("spend_stamina", player=ann, cost=30) == 70
    assert api.call("set_option", player=ann, option="sound", choice=False) == {"sound": False}
    [guild] = api.ok("/v1/events", insert("guild", name="Wolves", capacity=1))["keys"]
    api.call("join_guild", player=ann, wanted=guild)
    status, full, _ = api.request("/v1/call/join_guild", {"player": bob, "wanted": guild})
    assert (status, full["sqlstate"], full["message"]) == (409, "GF001", "Wolves is full")
    sale = insert("auction", seller_id=ann, item_id=1, bid=5, ends_at="2999-01-01")
    [lot] = api.ok("/v1/events", sale)["keys"]
    api.call("place_bid", player=bob, lot=lot, offer=9)
    cheapest = "SELECT id, bid FROM auction WHERE item_id = $1 AND is_open ORDER BY bid LIMIT 5"
    assert api.query(cheapest, 1) == [(lot, 9)]
    for player in (bob, ann):
        api.call("report_score", player=player, in_season=1, points=50)
    top = """SELECT name FROM score JOIN account ON id = account_id
        WHERE season = $1 ORDER BY best DESC, achieved_at LIMIT 10"""
    assert api.query(top, 1) == [("Bob",), ("Ann",)]
    assert api.call("end_season", ended=1) == 2
    assert api.query("SELECT sum(gold) FROM mail WHERE account_id = ANY ($1)", [ann]) == [(5000,)]
    assert api.ok(f"/v1/rows/inven/{ann}/1")["quantity"] == 2
    api.d.verify()
    stored = loads(api.d.one("SELECT to_jsonb(a)::text FROM account a WHERE name = 'Ann'"))
    assert api.ok(f"/v1/rows/account/{ann}") == api.ok("/v1/rows/account?name=aNN") == stored


def test_rows_are_named_by_any_text(deploy):
    d = deploy("CREATE TABLE word (text text PRIMARY KEY, n int UNIQUE)", "[tables.word]")
    d.start()
    api = Api(d).ready()
    for number, text in enumerate(["a/b", "50%:+ ?#", "서울", "", "%2F"]):
        api.ok("/v1/events", insert("word", text=text, n=number))
        for path in ("/" + quote(text, safe=""), f"?text={quote(text)}", f"?n={number}"):
            assert api.ok(f"/v1/rows/word{path}") == {"n": number, "text": text}
    wrong = {"word/x": 404, "ward/x": 404, "word/a/b": 400, "word": 400, "word?n=x": 400}
    for path, status in (wrong | {"word/%FF": 400, "word/%00": 400, "word?m=1": 400}).items():
        answer = api.request(f"/v1/rows/{path}")
        assert (answer.status, answer.body["status"]) == (status, status), path
        assert answer.headers["Content-Type"] == "application/problem+json"


def test_many_readers_at_once_each_get_their_own_row(deploy):
    d = deploy(tables='[tables.account]\nevict_after = "1h"')
    d.start()
    d.apply(*(gold(key, key) for key in range(1, 101, 2)))
    api = Api(d).ready()
    with ThreadPoolExecutor(32) as pool:
        keys = list(range(1, 111)) * 5
        answers = list(pool.map(lambda key: api.request(f"/v1/rows/account/{key}"), keys))
    for key, (status, row, _) in zip(keys, answers, strict=True):
        assert status == 404 if key > 100 else (row["id"], row["gold"]) == (key, key * (key % 2))


def test_queries_that_share_a_round_each_get_their_own_rows(deploy):
    d = deploy(migrate=False)
    # The first rows are too large to fit one round together.
    size = {key: 3_000_000 if key <= 8 else key for key in range(1, 41)}
    for key, length in size.items():
        d.sql("UPDATE account SET note = repeat('x', %s) WHERE id = %s", length, key)
    d.cli("migrate")
    api = Api(d)
    connections = [api.ready().connect() for _ in size]
    for connection in connections:
        connection.connect()
    # So that it finds them all waiting.
    api.process.process.send_signal(signal.SIGSTOP)
    for key, connection in zip(size, connections, strict=True):
        body = json.dumps({"sql": "SELECT id, note FROM account WHERE id = $1", "args": [key]})
        connection.request("POST", "/v1/query", body, {"Authorization": f"Bearer {SECRET}"})
    api.process.process.send_signal(signal.SIGCONT)
    for key, connection in zip(size, connections, strict=True):
        (row,) = json.load(connection.getresponse())["rows"]
        assert (row["id"], len(row["note"])) == (key, size[key])
        connection.close()


@pytest.mark.parametrize("note", ["plain", "handed over"])
def test_an_id_is_applied_once_by_any_instance(deploy, note):
    schema = "CREATE TABLE account (id int PRIMARY KEY, gold int, at point); INSERT INTO account VALUES (1, 0)"
    d = deploy(schema, events={"keep_outcome": "200ms"})
    d.start()
    one, other = Api(d).ready(), Api(d).ready()
    event = gold() | {"returning": ["gold"]} | ({} if note == "plain" else {"set": {"at": "(1,2)"}})
    first = one.ok("/v1/events", event, Idempotency_Key="order:1%")
    assert first.keys() - {"decided_by"} == {"status", "seq", "keys", "results"}
    assert ("decided_by" in first) == (note != "plain")
    for _ in range(2):
        assert other.ok("/v1/events", event, Idempotency_Key="order:1%") == first
        assert (
            one.ok("/v1/events", json.dumps({"id": "order:1%"} | event, indent=2).encode()) == first
        )
        assert other.request("/v1/events", gold(1, 2), Idempotency_Key="order:1%").status == 422
        eventually(lambda: not d.common.keys("cellsync::outcome:*"))
    assert one.request("/v1/events", {"id": "a"} | event, Idempotency_Key="b").status == 400
    assert [one.ok("/v1/events", event)["results"] for _ in range(2)] == [
        [{"gold": 2}],
        [{"gold": 3}],
    ]
    # Its outcome could hold what this token may not read.
    d.apply({"id": "direct"} | event)
    assert one.request("/v1/events", event, Idempotency_Key="direct").status == 422


def test_without_a_daemon_an_event_waits_in_kafka(deploy):
    d = deploy()
    api = Api(d, timeout="1500ms").ready()
    for text in "abcde":
        accepted = api.request(
            "/v1/events?key=1", update("account", 1, note=text), Prefer="respond-async"
        )
        assert (accepted.status, list(accepted.body)) == (202, ["id"])
    late = api.request("/v1/events", gold())
    assert late.status == 504
    d.start()
    eventually(
        lambda: api.request("/v1/events", gold(), Idempotency_Key=late.body["id"]).status == 200
    )
    d.verify()
    assert d.sql("SELECT gold, note FROM account WHERE id = 1") == [(1, "e")]


def test_each_purchase_is_charged_once_while_processes_are_killed(deploy):
    d = deploy(*example("realm"), migrate=False)
    d.sql(
        "INSERT INTO item VALUES (1, 'potion', 1); INSERT INTO account (name, gold) SELECT 'p' || n, 1000000 FROM generate_series(1, 8) n"
    )
    d.cli("migrate")
    daemon = d.start()
    servers = [Api(d, timeout="1s").ready(), Api(d).ready()]
    done, balances = threading.Event(), {player: [1_000_000] for player in range(1, 9)}

    def buy(player):
        dice = random.Random(player)
        while not done.is_set():
            request = f"{player}-{len(balances[player])}"
            try:
                status, outcome, _ = dice.choice(servers).request(
                    "/v1/call/buy", [player, 1], Idempotency_Key=request
                )
            except (OSError, HTTPException):
                time.sleep(0.01)
                continue
            assert status in (200, 503, 504)
            if status == 200:
                balances[player].append(outcome["results"][0]["balance"])

    def await_purchases():
        goal = len(balances[1]) + 20
        eventually(lambda: len(balances[1]) > goal, "purchases")

    with ThreadPoolExecutor(8) as pool:
        buyers = [pool.submit(buy, player) for player in balances]
        try:
            for number in range(6):
                await_purchases()
                servers[number % 2].process.kill()
                if number == 2:
                    daemon.kill()
                    d.spawn()
                servers[number % 2].start()
            await_purchases()
        finally:
            done.set()
        for buyer in buyers:
            buyer.result()
    for player, seen in balances.items():
        # The last request may have been left without an answer.
        last = (
            servers[0]
            .ready()
            .ok("/v1/call/buy", [player, 1], Idempotency_Key=f"{player}-{len(seen)}")
        )
        seen.append(last["results"][0]["balance"])
        assert seen == list(range(1_000_000, 1_000_000 - len(seen), -1))
    d.verify()
    assert d.one("SELECT count(*) FROM purchase") == sum(
        len(seen) - 1 for seen in balances.values()
    )


def test_a_stop_answers_the_requests_under_way(deploy):
    d = deploy()
    daemon = d.start()
    api = Api(d).ready()
    with ThreadPoolExecutor() as pool:
        with daemon.frozen():
            waiting = pool.submit(api.ok, "/v1/events", gold())
            eventually(
                lambda: json.loads(d.cli("status", "--json", code=(0, 1)).stdout)["lag"] == 1
            )
            api.process.process.terminate()
            eventually(lambda: api.get("/healthz")[0] == 0, "the end of listening")
        assert waiting.result()["status"] == "applied"
    assert api.process.exit_code() == 0


def test_it_is_ready_only_while_redis_is(deploy, stack):
    d = deploy(migrate=False)
    api = Api(d)
    assert (api.get("/healthz")[0], api.get("/readyz")[0]) == (200, 503)
    assert api.request("/v1/rows/account/1").headers["Retry-After"] == "1"
    d.cli("migrate")
    d.start()
    api.ready().ok("/v1/events", gold())
    with stack.without("common"):
        eventually(lambda: api.get("/readyz")[0] == 503)
        eventually(lambda: api.metric("api_ready") == 0)
    api.ready().ok("/v1/events", gold())
    assert api.ok("/v1/rows/account/1")["gold"] == 2
    assert api.metric("api_requests_total", route="events", status=200) == 2
    page = api.get("/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
    manual = (ROOT / "docs/api-reference.md").read_text()
    assert [
        name for name in re.findall(r"# TYPE cellsync_(\w+)", page) if f"`{name}" not in manual
    ] == []


def test_it_follows_a_migration_at_once(deploy):
    d = deploy()
    api = Api(d).ready()
    richest = {"sql": "SELECT id FROM account ORDER BY gold DESC LIMIT 1"}
    for _ in range(2):
        assert 'order = "gold"' in api.request("/v1/query", richest).body["detail"]
        d.tables = '[tables.account]\nindexes.richest = { order = ["gold desc"] }'
        d.configure()
        d.cli("migrate")
        assert api.ok("/v1/query", richest) == {"rows": [{"id": 100}]}
        d.tables = "[tables.account]"
        d.configure()
        d.cli("migrate")


def test_a_generator_of_requests_finds_nothing_against_the_description(realm, tmp_path):
    api = realm
    for event in example_events("realm")[1:]:
        api.ok("/v1/events", event.encode())
    description = api.ok("/v1/openapi.json")
    validate(description)
    assert {
        "/v1/call/buy",
        "/v1/rows/inven/{account_id}/{item_id}",
        "/v1/changes/account/{id}",
    } < description["paths"].keys()
    assert description["components"]["schemas"]["args.buy"]["required"] == ["player", "wanted"]
    body = description["paths"]["/v1/events"]["post"]["requestBody"]["content"]["application/json"][
        "schema"
    ]
    for event in (
        call("buy", 1, 1),
        call("buy", player=1, wanted=1),
        gold() | {"within": "5s"},
        {"ops": [gold()]},
    ):
        jsonschema.validate({"id": "a1"} | event, body | {"components": description["components"]})
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"
    command = [
        *("schemathesis", "run", f"http://{api.address}/v1/openapi.json", "--header", f"Authorization: Bearer {SECRET}"),
        *("--checks", checks, "--exclude-path-regex", "^/v1/changes", "--phases", "coverage,fuzzing"),
        *("--seed", os.environ.get("CELLSYNC_SEED", "1"), "--max-examples", os.environ.get("CELLSYNC_REQUESTS", "15")),
    ]  # fmt: skip
    tester = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert tester.returncode == 0, tester.stdout[-6000:]
    assert api.metric("api_requests_total", route="call") > 200
    api.d.verify()


@pytest.mark.parametrize("name", ["types", "django"])
def test_the_description_of_other_schemas_is_valid(deploy, name):
    d = deploy(*((ROOT / f"tests/schemas/{name}.{kind}").read_text() for kind in ("sql", "toml")))
    validate(Api(d).ready().ok("/v1/openapi.json"))


@pytest.mark.parametrize(
    "program",
    [[sys.executable, "-S", CLIENTS / "player.py"], ["node", CLIENTS / "player.js"]],
    ids=["python", "node"],
)
def test_an_example_client_plays(realm, program):
    env = {
        "PATH": os.environ["PATH"],
        "CELLSYNC_API": f"http://{realm.address}",
        "GAME_TOKEN": SECRET,
    }
    first, second = (
        subprocess.run([*program, "jane"], env=env, capture_output=True, text=True)
        for _ in range(2)
    )
    assert first.stdout.splitlines() == ["jane has 965 gold", "rank 1", "told of 1015 gold"], (
        first.stderr
    )
    assert (second.returncode, second.stdout) == (1, "")
    assert "account_name" in second.stderr


def send_the_manuals_requests(api, page):
    requests = [
        block
        for block in code_blocks(page, "sh")
        if block.startswith("curl") and "changes" not in block
    ]
    assert requests
    for request in requests:
        command, _, shown = request.partition("\n# ")
        command = command.replace("localhost:8080", api.address).replace(
            "curl", "curl --silent --noproxy '*'"
        )
        printed = subprocess.check_output(
            ["bash", "-ec", command], env=os.environ | {"GAME_TOKEN": SECRET}
        )
        assert json.loads(shown).items() <= json.loads(printed).items()
        assert "decided_by" not in json.loads(printed)


def test_the_manuals_requests(realm):
    realm.ok("/v1/events", call("sign_up", "jane"))
    send_the_manuals_requests(realm, "docs/api.md")


@pytest.mark.parametrize("page", ["README.md", "docs/functions.md"])
def test_the_manuals_function_is_called(deploy, page):
    schema = code_blocks("docs/functions.md", "sql")[0]
    [function] = (block for block in code_blocks(page, "sql") if "CREATE FUNCTION" in block)
    d = deploy(schema + function, code_blocks("docs/functions.md", "toml")[0])
    d.start()
    d.apply(insert("account", id=7, gold=1000), insert("item", id=3, price=35))
    send_the_manuals_requests(Api(d).ready(), page)

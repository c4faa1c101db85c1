"""The API's tokens and limits."""

import hashlib
import json
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPSConnection

import pytest
from support.api import EVERYTHING, SECRET, Api
from support.certificates import certificate
from support.deployment import example
from support.events import call, gold, incr, insert
from support.slow_clients import (
    IN_A_HEADER,
    IN_THE_REQUEST_LINE,
    SILENT,
    connect,
    is_closed,
    slow_clients,
)
from support.stack import eventually

NARROW = {"secret": "narrow-secret", "read": ["item"], "write": ["guild"], "call": ["claim_daily"]}
RETURNING = {"returning": ["id"]}
JOIN = "SELECT item.name FROM item JOIN inven ON id = item_id WHERE account_id = 1"
# With what a token for everything gets.
BEYOND_NARROW = [
    ("/v1/events", gold(), 200),
    ("/v1/events", call("buy", 1, 1), 200),
    ("/v1/events", {"ops": [call("claim_daily", 1), gold()]}, 200),
    ("/v1/events", {"ops": [insert("guild", name="a"), call("buy", 1, 1)]}, 200),
    ("/v1/events", insert("guild", name="b") | RETURNING, 200),
    ("/v1/events", {"ops": [insert("guild", name="c") | RETURNING]}, 200),
    ("/v1/events", incr("item", 1, price=1), 200),
    ("/v1/events", b'{"op": "delete", "table": "guild", "t\\u0061ble": "account", "key": 1}', 409),
    ("/v1/events", {"ops": [call("claim_daily", 1)], **gold()}, 409),
    ("/v1/call/buy", [1, 1], 200),
    ("/v1/call/none", [], 409),
    ("/v1/rows/account/1", None, 200),
    ("/v1/rows/account?name=jane", None, 200),
    ("/v1/rows/guild/1", None, 200),
    ("/v1/rows/acount/1", None, 404),
    ("/v1/query", {"sql": "SELECT * FROM account"}, 200),
    ("/v1/query", {"sql": "SELECT nane FROM public.account"}, 400),
    ("/v1/query", {"sql": JOIN}, 200),
    ("/v1/changes/account/1", None, 200),
]
WITHIN_NARROW = [
    ("/v1/events", {"ops": [insert("guild", name="d"), call("claim_daily", 1)]}),
    ("/v1/call/claim_daily", [1]),
    ("/v1/rows/item/1", None),
    ("/v1/query", {"sql": "SELECT * FROM item"}),
    ("/v1/openapi.json", None),
    ("/metrics", None),
]


def test_every_route_with_no_token_a_wrong_one_and_a_narrow_one(deploy):
    d = deploy(*example("realm"))
    d.start()
    d.apply(insert("item", id=1, name="potion", price=1), call("sign_up", "jane"))
    api = Api(d, tokens={"all": EVERYTHING, "narrow": NARROW}).ready()
    for path, body, *_ in [*BEYOND_NARROW, *WITHIN_NARROW, ("/v1/other", None)]:
        for secret in (None, "", "wrong-secret", SECRET[:-1], SECRET + "x"):
            answer = api.request(path, body, secret)
            assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    for path, body, _ in BEYOND_NARROW:
        assert api.request(path, body, NARROW["secret"]).status == 403, (path, body)
    d.sync()
    assert d.one("SELECT seq FROM cellsync.state") == 2
    for path, body, status in BEYOND_NARROW:
        assert api.request(path, body).status == status, (path, body)
    for path, body in WITHIN_NARROW:
        api.ok(path, body, secret=NARROW["secret"])
    assert "account" not in json.dumps(api.ok("/v1/openapi.json", secret=NARROW["secret"]))
    assert "secret" not in api.process.log() + api.get("/metrics")[1]


def test_tokens_are_rotated_with_no_stop(deploy):
    d = deploy(tables="[tables.account]\nnotify = true")
    api = Api(d).ready()
    new = {"sha256": hashlib.sha256(b"new-secret").hexdigest(), "read": ["*"]}

    def reload(tokens, said):
        d.configure(api={"tokens": tokens})
        before = api.process.log().count(said)
        api.process.process.send_signal(signal.SIGHUP)
        eventually(lambda: api.process.log().count(said) > before, said)
        return [
            api.request("/v1/rows/account/1", secret=one).status for one in (SECRET, "new-secret")
        ]

    with api.stream("account/1") as stream:
        stream.next()
        assert reload({"all": EVERYTHING, "new": new}, "tokens again") == [200, 200]
        assert reload({"new": {"secret": ""}}, "stay as they were") == [200, 200]
        assert api.metric("api_streams") == 1
        assert reload({"new": new}, "tokens again") == [401, 200]
        assert stream.next() is None
    assert api.request("/v1/events", {}, "new-secret").status == 403


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "needs a token"),
        ({"tokens": {"a": {"secret": "${NO_SUCH_SECRET}"}}}, "NO_SUCH_SECRET"),
        ({"tokens": {"a": EVERYTHING, "b": EVERYTHING}}, "the same secret"),
        ({"tokens": {"a": EVERYTHING}, "tls": {"cert": "/none", "key": "/none"}}, "/none"),
    ],
)
def test_what_keeps_it_from_starting_troubles_no_other_command(deploy, settings, cause):
    d = deploy(api=settings)
    printed = d.cli("serve", code=2).stderr
    assert cause in printed
    assert SECRET not in printed


def test_tls(deploy, tmp_path):
    made = certificate(tmp_path, "api")
    api = Api(deploy(), tls={"cert": made.cert, "key": made.key})
    context = ssl.create_default_context(cafile=made.cert)

    def status():
        with closing(HTTPSConnection(api.address, context=context)) as connection:
            connection.request("GET", "/v1/rows/account/1", headers=api.headers)
            return connection.getresponse().status

    eventually(lambda: status() == 200)
    with pytest.raises(ConnectionError):
        api.request("/v1/rows/account/1")


def test_input_past_a_limit_is_refused(deploy):
    d = deploy()
    d.start()
    api = Api(d, max_rows=50).ready()
    cases = [
        ("/v1/events", b" " * 3_000_000, 413, "1048576"),
        ("/v1/events", insert("account", note="x" * 1_048_500), 413, "1048576"),
        ("/v1/events", b'{"set": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", 400, "64"),
        ("/v1/events", b'{"op": ', 400, "JSON"),
        ("/v1/events", b'{"op": "\xff"}', 400, "UTF-8"),
        ("/v1/events", [], 400, "object"),
        ("/v1/events?kye=1", gold(), 400, "kye"),
        ("/v1/events", None, 405, "POST"),
        ("/v1/query", {"sql": "SELECT * FROM account"}, 400, "max_rows"),
        ("/v1/query", {"sql": "SELECT * FROM account WHERE id = $1"}, 400, "$1"),
        (
            "/v1/query",
            {"sql": "SELECT * FROM account WHERE id = $1", "args": ["1 OR true"]},
            400,
            "1 OR true",
        ),
        ("/v1/query", {"sql": "SELECT * FROM account WHERE id = 1 AND 1 / gold = 1"}, 400, "zero"),
        ("/v1/query", {"sql": "SELECT " + "(" * 5000}, 400, "200"),
        ("/v1/query", {"sql": "DELETE FROM account"}, 400, "SELECT"),
        ("/v2/events", gold(), 404, "route"),
    ]
    for path, body, status, cause in cases:
        answer = api.request(path, body)
        assert (answer.status, cause in answer.body["detail"]) == (status, True), answer.body
    assert len(api.query("SELECT * FROM account LIMIT 50")) == 50
    api.ok("/v1/events", b"\xef\xbb\xbf" + json.dumps(gold()).encode() + b"\r\n")
    applied = 1
    for size in [*range(6000, 8400, 40), 20_000]:
        with suppress(ConnectionError):
            status = api.request("/v1/events", gold(), X_Large="x" * size).status
            assert status in (200, 431)
            applied += status == 200
    assert api.ok("/v1/rows/account/1")["gold"] == applied > 1
    with closing(api.connect()) as connection:
        connection.request("POST", "/v1/events", iter([b" " * 100_000] * 30), api.headers)
        assert connection.getresponse().status == 413
    with connect(api) as client:
        client.sendall(
            f"POST /v1/events HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {SECRET}\r\nContent-Length: 9999999999\r\n\r\n".encode()
        )
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_an_answer_is_limited_however_little_is_read_for_it(deploy):
    schema = """CREATE TABLE guild (id int PRIMARY KEY, story text); INSERT INTO guild VALUES (1, repeat('x', 100000));
        CREATE TABLE member (id int PRIMARY KEY, guild_id int REFERENCES guild); INSERT INTO member SELECT generate_series(1, 2000), 1"""
    api = Api(deploy(schema, "[tables.guild]\n[tables.member]")).ready()
    for sql in (
        "SELECT story FROM guild JOIN member ON guild.id = guild_id",
        f"SELECT {'story, ' * 1000} id FROM guild",
    ):
        assert "64 MB" in api.request("/v1/query", {"sql": sql}).body["detail"]


def test_slow_clients_are_cut_off_and_keep_no_other_out(deploy):
    api = Api(deploy(), max_connections=32).ready()
    in_the_body = f"POST /v1/events HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {SECRET}\r\nContent-Length: 1000\r\n\r\n"
    with slow_clients(
        api, [IN_THE_REQUEST_LINE, IN_A_HEADER, in_the_body.encode(), SILENT] * 20
    ) as clients:
        api.ok("/v1/rows/account/1")
        eventually(lambda: all(map(is_closed, clients)), "the deadline")


def test_overload_gets_503(deploy):
    d = deploy(tables="[tables.account]\nnotify = true")
    api = Api(d, max_connections=64, timeout="1m").ready()
    with ExitStack() as streams, ThreadPoolExecutor(20) as pool:
        for _ in range(48):
            streams.enter_context(api.stream("account/1"))
        assert api.request("/v1/changes/account/1").status == 503
        waiting = [pool.submit(api.ok, "/v1/events", gold()) for _ in range(12)]
        eventually(lambda: json.loads(d.cli("status", "--json", code=1).stdout)["lag"] == 12)
        refused = api.request("/v1/events", gold())
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert api.get("/healthz")[0] == 200
        d.start()
        assert len({one.result()["seq"] for one in waiting}) == 12
    eventually(lambda: api.metric("api_streams") == 0)
    assert api.ok("/v1/rows/account/1")["gold"] == 12

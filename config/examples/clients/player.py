"""Plays the realm example over HTTP: python player.py NAME

It needs GAME_TOKEN, and CELLSYNC_API if that is not http://localhost:8080.
"""

import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from typing import Any

API = os.environ.get("CELLSYNC_API", "http://localhost:8080")
TOKEN = {"Authorization": f"Bearer {os.environ['GAME_TOKEN']}"}


def request(path: str, body: Any = None) -> Any:
    # Every attempt has the same key, so the request is applied once.
    headers = TOKEN | {"Idempotency-Key": str(uuid.uuid4()), "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    for _ in range(30):
        try:
            with urllib.request.urlopen(
                urllib.request.Request(API + path, data, headers), timeout=30
            ) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            if error.code < 500:
                sys.exit(error.read().decode())
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(1)
    sys.exit("no answer; the request may still take effect")


def call(function: str, **arguments: Any) -> Any:
    return request(f"/v1/call/{function}", arguments)["results"][0]


def changes(path: str) -> Iterator[Any]:
    with urllib.request.urlopen(
        urllib.request.Request(f"{API}/v1/changes/{path}", headers=TOKEN)
    ) as stream:
        for line in stream:
            if line.startswith(b"data: "):
                yield json.loads(line.removeprefix(b"data: "))


player = call("sign_up", new_name=sys.argv[1])
print(sys.argv[1], "has", call("buy", player=player, wanted=1)["balance"], "gold")

call("report_score", player=player, in_season=1, points=500)
score = request(f"/v1/rows/score/{player}/1")
ahead = """SELECT count(*) FROM score WHERE season = 1
    AND (best > $1 OR (best = $1 AND (achieved_at, account_id) < ($2, $3)))"""
answer = request("/v1/query", {"sql": ahead, "args": [score["best"], score["achieved_at"], player]})
print("rank", 1 + answer["rows"][0]["count"])

accounts = (one["row"] for one in changes(f"account/{player}") if one["table"] == "account")
next(accounts)  # The row as it is.
call("claim_daily", player=player)
print("told of", next(accounts)["gold"], "gold")

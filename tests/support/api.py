"""`cellsync serve`, and a client of it."""

import http.client
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from support.deployment import Daemon, Deployment, loads
from support.monitoring import Endpoint
from support.stack import eventually

SECRET = "a-secret-for-everything"
EVERYTHING = {"secret": SECRET, "read": ["*"], "write": ["*"], "call": ["*"]}


class Answer(NamedTuple):
    status: int
    body: Any
    headers: http.client.HTTPMessage


class Stream:
    def __init__(self, response: http.client.HTTPResponse) -> None:
        self.response = response

    def next(self) -> Any:
        """None at its end."""
        while line := self.response.readline():
            if line.startswith(b"data: "):
                return loads(line.removeprefix(b"data: ").decode())
        return None


class Api(Endpoint):
    def __init__(self, d: Deployment, **settings: Any) -> None:
        super().__init__()
        self.d = d
        self.headers = {"Authorization": f"Bearer {SECRET}"}
        d.configure(api={"tokens": {"all": EVERYTHING}} | d.settings.get("api", {}) | settings)
        self.process = self.start()

    def start(self) -> Daemon:
        log_path = self.d.directory / f"serve{len(self.d.daemons)}.log"
        self.process = Daemon(
            self.d.command("serve", "--listen", self.address), log_path, self.d.env
        )
        self.d.daemons.insert(0, self.process)
        eventually(lambda: self.process.is_now("") or "serving" in self.process.log(), "serve")
        return self.process

    def ready(self) -> "Api":
        eventually(lambda: self.get("/readyz")[0] == 200, "readiness")
        return self

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.address, timeout=90)

    def request(
        self, path: str, body: Any = None, secret: str | None = SECRET, **headers: Any
    ) -> Answer:
        """A POST if there is a body. Bytes are sent as they are, and all else as JSON."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        if secret is not None:
            named["Authorization"] = f"Bearer {secret}"
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(self.connect()) as connection:
            connection.request("GET" if body is None else "POST", path, sent, named)
            response = connection.getresponse()
            is_json = "json" in response.headers.get("Content-Type", "")
            return Answer(
                response.status,
                loads(response.read().decode()) if is_json else None,
                response.headers,
            )

    def ok(self, path: str, body: Any = None, **options: Any) -> Any:
        answer = self.request(path, body, **options)
        if answer.status != 200:
            raise AssertionError(f"{path} {body}: {answer.status} {answer.body}")
        return answer.body

    def call(self, function: str, **arguments: Any) -> Any:
        return self.ok(f"/v1/call/{function}", arguments)["results"][0]

    def query(self, sql: str, *arguments: Any) -> list[tuple[Any, ...]]:
        """Each row's values are in jsonb's order: by the length of their names first."""
        rows = self.ok("/v1/query", {"sql": sql, "args": arguments})["rows"]
        return [tuple(row.values()) for row in rows]

    @contextmanager
    def stream(self, path: str, secret: str = SECRET) -> Iterator[Stream]:
        with closing(self.connect()) as connection:
            connection.request(
                "GET", f"/v1/changes/{path}", headers={"Authorization": f"Bearer {secret}"}
            )
            with connection.getresponse() as response:
                if response.status != 200:
                    raise AssertionError(f"{response.status} {response.read()!r}")
                yield Stream(response)

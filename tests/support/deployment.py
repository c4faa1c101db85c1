"""One pipeline on a stack: its own database, topics and configuration."""

import json
import os
import signal
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import psycopg
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from support.stack import REDIS_SERVERS, ROOT, Stack, cpu_seconds, eventually

BINARY = os.environ.get("CELLSYNC_BINARY", str(ROOT / "build/cellsync"))

# For tests that count terms: with it, a slow machine gets no daemon replaced and no cell put out.
STEADY = {"silence": "4s"}

Event = dict[str, Any] | str
Settings = dict[str, dict[str, Any]]


def loads(text: str) -> Any:
    return json.loads(text, parse_float=Decimal)


def as_line(event: Event) -> str:
    return event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {as_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def example(name: str) -> tuple[str, str]:
    """The schema of an example, and the tables of its configuration."""
    folder = ROOT / "config/examples" / name
    config = (folder / "cellsync.toml").read_text()
    schema = "".join(
        path.read_text()
        for path in (folder / "schema.sql", folder / "functions.sql")
        if path.exists()
    )
    return schema, config[config.index("[tables.") :]


def example_events(name: str) -> list[str]:
    paths = sorted(ROOT.glob(f"config/examples/{name}/events/*"))
    return [line for path in paths for line in path.read_text().splitlines()]


class Daemon:
    def __init__(self, command: list[str], log_path: Path, env: dict[str, str]) -> None:
        self.log_path = log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env)

    def log(self) -> str:
        return self.log_path.read_text()

    def roles(self) -> list[str]:
        names = ("connecting", "standing by", "recovering", "active", "stopping")
        said = (line.partition(" info ")[2] for line in self.log().splitlines())
        return [role for role in said if role in names]

    def is_now(self, role: str) -> bool:
        if self.process.poll() is not None:
            raise AssertionError(f"the daemon exited with {self.process.returncode}:\n{self.log()}")
        return self.roles()[-1:] == [role]

    def becomes(self, role: str) -> "Daemon":
        eventually(lambda: self.is_now(role), role)
        return self

    def exit_code(self) -> int:
        return self.process.wait(timeout=120)

    def stop(self) -> None:
        self.process.terminate()
        if self.exit_code() != 0:
            raise AssertionError(f"the daemon exited with {self.process.returncode}:\n{self.log()}")

    def stop_in_any_role(self) -> None:
        """Just after a fault, it may have lost the term in which it could flush."""
        self.process.terminate()
        if self.exit_code() != 0 and "without a last flush" not in self.log():
            raise AssertionError(f"the daemon exited with {self.process.returncode}:\n{self.log()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def memory_kb(self, field: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field))

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.pid)


class Deployment:
    def __init__(self, stack: Stack, directory: Path, schema: str, tables: str) -> None:
        self.stack = stack
        self.name = "t" + uuid.uuid4().hex[:12]
        self.directory = directory / self.name
        self.directory.mkdir()
        self.topic = f"{self.name}.events"
        self.journal = f"{self.name}.journal"
        self.config = self.directory / "cellsync.toml"
        self.tables = tables
        self.binary = BINARY
        self.daemons: list[Daemon] = []
        self.env = dict(os.environ)
        self.databases: list[str] = []
        self.url = self.create_database(self.name, schema)
        self.connection = self.connect()
        self.common, self.finder = stack.redis("common"), stack.redis("finder")
        self.cells = {name: stack.redis(f"cell{name}") for name in "123"}
        self.settings: Settings = {
            "kafka": {
                "brokers": stack.kafka,
                "topics": [self.topic],
                "group": self.name,
            },
            # So that a test can keep changes from PostgreSQL with a long interval.
            "postgres": {"url": self.url, "flush_interval": "100ms", "idle_flushes_per_second": 0},
            # So that no key goes between two looks at a server.
            "events": {"keep_outcome": "1h"},
            "redis": {
                "common": stack.url("common"),
                "finder": stack.url("finder"),
                "cells": {name: stack.url(f"cell{name}") for name in "12"},
            },
        }
        self.configure()

    def create_database(self, name: str, schema: str, template: str = "template1") -> str:
        with psycopg.connect(self.stack.postgres, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}".encode())
        self.databases.append(name)
        url = f"{self.stack.postgres.rpartition('/')[0]}/{name}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(schema.encode())
        return url

    def close(self) -> None:
        for daemon in self.daemons:
            daemon.kill()
        self.connection.close()
        with psycopg.connect(self.stack.postgres, autocommit=True) as admin:
            for name in self.databases:
                admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)".encode())
        admin_client = self.kafka_admin()
        for deletion in admin_client.delete_topics([self.topic, self.journal]).values():
            deletion.exception()

    def configure(self, **changes: dict[str, Any]) -> None:
        for section, values in changes.items():
            self.settings.setdefault(section, {}).update(values)
        lines = []
        for section, values in self.settings.items():
            lines += [f"[{section}]", *(f"{k} = {as_toml(v)}" for k, v in values.items())]
        self.config.write_text("\n".join([*lines, self.tables]))

    def use_default_settings(self) -> None:
        self.settings["postgres"] = {"url": self.url}
        del self.settings["events"]
        self.configure()

    def command(self, *arguments: str) -> list[str]:
        return [self.binary, "-c", str(self.config), *arguments]

    def cli(
        self, *arguments: str, stdin: str = "", code: int | tuple[int, ...] = 0
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            self.command(*arguments),
            input=stdin,
            capture_output=True,
            text=True,
            env=self.env,
            timeout=900,
        )
        if result.returncode not in (code if isinstance(code, tuple) else (code,)):
            logs = "".join(daemon.log()[-2000:] for daemon in self.daemons[-2:])
            raise AssertionError(
                f"{arguments} exited with {result.returncode}:\n"
                f"{result.stdout[-2000:]}{result.stderr[-4000:]}\n{logs}"
            )
        return result

    def spawn(self, *arguments: str, binary: str | None = None) -> Daemon:
        log_path = self.directory / f"daemon{len(self.daemons)}.log"
        program, *rest = self.command("run", *arguments)
        self.daemons.append(Daemon([binary or program, *rest], log_path, self.env))
        return self.daemons[-1]

    def start(self) -> Daemon:
        """Returns once it is active, and has every cell."""
        daemon = self.spawn().becomes("active")
        eventually(lambda: (log := daemon.log()).count("is out;") == log.count("is back"), "cells")
        return daemon

    def publish(self, *events: Event) -> None:
        self.cli("publish", stdin="".join(as_line(event) + "\n" for event in events))

    def outcomes(self, *events: Event) -> list[Any]:
        lines = "".join(as_line(event) + "\n" for event in events)
        printed = self.cli("publish", "--wait", stdin=lines, code=(0, 1))
        outcomes = [loads(line) for line in printed.stdout.split("\n")[:-1]]
        if len(outcomes) != len(events):
            raise AssertionError(printed.stderr[-2000:] + self.daemons[-1].log())
        return outcomes

    def apply(self, *events: Event) -> list[Any]:
        outcomes = self.outcomes(*events)
        if rejected := [outcome for outcome in outcomes if outcome["status"] != "applied"]:
            raise AssertionError(rejected[0])
        return outcomes

    def producer(self, **options: Any) -> Producer:
        return Producer(
            {
                "bootstrap.servers": self.stack.kafka,
                "enable.idempotence": True,
                "log_level": 0,
                **options,
            }
        )

    def produce(self, records: Iterable[tuple[int, bytes | str | None]], **options: Any) -> None:
        """Sends (partition, value) pairs with a stock client."""
        failures = []
        producer = self.producer(
            **{
                "message.max.bytes": 30_000_000,
                "queue.buffering.max.messages": 5_000_000,
                "delivery.report.only.error": True,
                **options,
            }
        )
        for partition, value in records:
            producer.produce(
                self.topic,
                value,
                partition=partition,
                on_delivery=lambda error, _: failures.append(error),
            )
        if producer.flush(120) or any(failures):
            raise AssertionError(f"not delivered: {failures[:1]}")

    def kafka_admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.stack.kafka, "log_level": 0})

    def sync(self) -> None:
        self.cli("sync", "--timeout", "600s")

    def verify(self) -> None:
        """Once PostgreSQL has every event, Redis must agree with it."""
        self.sync()
        self.cli("verify")

    def verify_and_replay(self) -> None:
        """Redis must agree with PostgreSQL, and a rebuild must give the same keys."""
        self.verify()
        keys = self.keys()
        self.cli("replay")
        if (rebuilt := self.keys()) != keys:
            changes = [
                (server, key, before, after)
                for server in keys
                for key in keys[server] | rebuilt[server]
                if (before := keys[server].get(key)) != (after := rebuilt[server].get(key))
            ]
            raise AssertionError(f"replay changed the keys: {changes}"[:4000])

    def verdicts(self, *events: Event) -> list[str]:
        """For each event, "applied" or the code of its rejection."""
        return [outcome.get("code", "applied") for outcome in self.outcomes(*events)]

    def listed(self, command: str) -> list[Any]:
        """The parked rows or the rejected events."""
        return [loads(line) for line in self.cli(command, "list", "--json").stdout.splitlines()]

    def connect(self, url: str | None = None) -> psycopg.Connection[Any]:
        return psycopg.connect(url or self.url, autocommit=True, options="-c timezone=UTC")

    def sql(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        try:
            self.connection.execute("")
        except psycopg.OperationalError:
            self.connection = self.connect()
        cursor = self.connection.execute(query.encode(), parameters or None)
        return cursor.fetchall() if cursor.description is not None else []

    def one(self, query: str, *parameters: Any) -> Any:
        return self.sql(query, *parameters)[0][0]

    def unguarded(self, statements: str) -> None:
        self.sql(f"BEGIN; SET LOCAL cellsync.unguarded = on; {statements}; COMMIT")

    def cell_of(self, table: str, key: object) -> Any:
        return self.cells[self.finder.get(f"{table}::cell:{key}")]

    def row(self, table: str, key: object) -> dict[str, str]:
        """Reads a hash row as an application would."""
        cell = self.finder.get(f"{table}::cell:{key}")
        return self.cells[cell].hgetall(f"{table}:{key}") if cell else {}

    def keys(self) -> dict[str, dict[str, Any]]:
        """Every key on every server, apart from the positions and passing notes."""
        servers = {server: dump(self.stack.redis(server)) for server in REDIS_SERVERS}
        for keys in servers.values():
            for name in ("position", "flushed", "idle", "wanted", "short"):
                keys.pop(f"cellsync::{name}", None)
            # A daemon drops tombstones at any time after the flush.
            for name in [name for name in keys if name.endswith("::gone")]:
                del keys[name]
        return servers


def dump(server: Any) -> dict[str, Any]:
    names = server.keys()
    pipeline = server.pipeline(transaction=False)
    for name in names:
        pipeline.type(name)
    kinds = pipeline.execute()
    for name, kind in zip(names, kinds, strict=True):
        if kind == "zset":
            pipeline.zrange(name, 0, -1, withscores=True)
        else:
            {"string": pipeline.get, "hash": pipeline.hgetall, "set": pipeline.smembers}[kind](name)
    values = zip(names, kinds, pipeline.execute(), strict=True)
    return {name: dict(value) if kind == "zset" else value for name, kind, value in values}

"""What the chaos test does to the servers and the daemons."""

import copy
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
import redis

from support.cluster import Cluster
from support.deployment import Daemon, Deployment, Settings
from support.proxy import Proxy
from support.redis_cluster import NODES, RedisCluster
from support.stack import Stack, eventually
from support.standby import Replicated

Fault = Callable[[], None]
SINGLE_SERVERS = ("common", "finder", "cell1", "cell2")
ROLES = ("common", "finder", "1", "2")


def note(what: str) -> None:
    """With the time as the daemons' logs give it."""
    print(f"{datetime.now(UTC):%H:%M:%S.%f}"[:-3], what, flush=True)


class Faults:
    """Each lane has its own faults, one at a time, and the lanes go on side by side."""

    PAUSE_OF_BURSTS = 1.5
    LONGEST_FREEZE = 7.0
    d: Deployment

    def __init__(self, dice: random.Random) -> None:
        self.dice = dice
        self.daemons: list[Daemon] = []
        self.struck: Counter[str] = Counter()

    def lanes(self) -> list[tuple[list[Fault], float]]:
        """Each with its longest pause between two faults."""
        raise NotImplementedError

    def strike(self, at_least: int) -> Counter[str]:
        """Also each kind at least once."""
        failed = threading.Event()

        def run(kinds: list[Fault], pause: float) -> None:
            try:
                for fault in self.dice.sample(kinds, len(kinds)):
                    self._strike_one(fault, pause)
                while self.struck.total() < at_least and not failed.is_set():
                    self._strike_one(self.dice.choice(kinds), pause)
            except BaseException:
                failed.set()
                raise

        with ThreadPoolExecutor(8) as pool:
            for lane in [pool.submit(run, *lane) for lane in self.lanes()]:
                lane.result()
        return self.struck

    def _strike_one(self, fault: Fault, pause: float) -> None:
        time.sleep(self.dice.uniform(0, pause))
        note(fault.__name__)
        fault()
        self.struck[fault.__name__] += 1

    def linger(self) -> None:
        time.sleep(self.dice.uniform(0.5, self.LONGEST_FREEZE))

    def spawn(self) -> Daemon:
        return self.d.spawn()

    def victim(self) -> Daemon:
        active = [daemon for daemon in self.daemons if daemon.is_now("active")]
        daemon = (active or self.daemons)[0]
        note(f"  on the daemon of {daemon.log_path.name}, which was {daemon.roles()[-1:]}")
        return daemon

    def replace(self, daemon: Daemon) -> None:
        self.daemons.remove(daemon)
        self.daemons.append(self.spawn())

    def kill_daemon(self) -> None:
        daemon = self.victim()
        daemon.kill()
        self.replace(daemon)

    def stop_daemon(self) -> None:
        daemon = self.victim()
        eventually(daemon.roles, "its start")
        daemon.stop_in_any_role()
        self.replace(daemon)

    def freeze_daemon(self) -> None:
        with self.victim().frozen():
            self.linger()

    def cut_postgres_connections(self) -> None:
        with suppress(psycopg.OperationalError), self.d.connect() as session:
            session.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'cellsync%'"
            )


class FaultsOfSingleServers(Faults):
    def __init__(self, d: Deployment, dice: random.Random) -> None:
        super().__init__(dice)
        self.d, self.stack = d, d.stack
        self.daemons = [d.start(), d.spawn()]

    def read(self, role: str, keys: list[str]) -> Any:
        return (self.d.common if role == "common" else self.d.cells[role]).mget(keys)

    def lanes(self) -> list[tuple[list[Fault], float]]:
        kinds: list[Fault] = [
            self.kill_daemon, self.stop_daemon, self.freeze_daemon, self.kill_redis, self.freeze_redis,
            self.empty_redis, self.roll_redis_back, self.kill_postgres, self.freeze_postgres,
            self.kill_kafka, self.freeze_kafka, self.cut_connections,
        ]  # fmt: skip
        return [(kinds, 3)]

    def some_redis(self) -> str:
        server = self.dice.choice(SINGLE_SERVERS)
        note(f"  on {server}")
        return server

    def kill(self, server: str) -> None:
        self.stack.kill(server)
        time.sleep(self.dice.uniform(0.5, 4))
        self.stack.up(server)

    def freeze(self, server: str) -> None:
        with self.stack.frozen(server):
            self.linger()

    def kill_redis(self) -> None:
        self.kill(self.some_redis())

    def freeze_redis(self) -> None:
        self.freeze(self.some_redis())

    def empty_redis(self) -> None:
        self.stack.redis(self.some_redis()).flushall()

    def roll_redis_back(self) -> None:
        server = self.some_redis()
        self.stack.redis(server).save()
        time.sleep(self.dice.uniform(0.5, 4))
        self.kill(server)
        (self.stack.directory / server / "dump.rdb").unlink()

    def kill_postgres(self) -> None:
        self.kill("postgres")

    def freeze_postgres(self) -> None:
        self.freeze("postgres")

    def kill_kafka(self) -> None:
        self.kill("kafka")

    def freeze_kafka(self) -> None:
        self.freeze("kafka")

    def cut_connections(self) -> None:
        for _ in range(10):
            self.stack.redis(self.dice.choice(SINGLE_SERVERS)).client_kill_filter(_type="normal")
            self.cut_postgres_connections()
            time.sleep(0.05)


class FaultsOfReplicas(Faults):
    """On three brokers, a Redis Cluster, and PostgreSQL with a standby. Each daemon has a way of its
    own to PostgreSQL, so that it alone can be cut off."""

    PAUSE_OF_BURSTS = 10
    LONGEST_FREEZE = 2.5

    def __init__(self, stack: Stack, directory: Path, dice: random.Random) -> None:
        super().__init__(dice)
        self.stack = stack
        self.directory = directory
        self.exits = ExitStack()
        self.ways: dict[Daemon, Proxy] = {}

    def __enter__(self) -> "FaultsOfReplicas":
        return self

    def __exit__(self, *_: object) -> None:
        self.exits.close()

    def deploy(self, schema: str, tables: str, settings: Settings) -> None:
        self.kafka = Cluster(self.stack, self.directory)
        self.exits.callback(self.kafka.close)
        self.kafka.open()
        self.kafka.start(2, 3)
        self.redis = RedisCluster(self.stack)
        self.redis.empty()
        self.postgres = Replicated()
        self.exits.callback(self.postgres.close)
        self.front = Proxy(self.postgres.primary.url)
        self.exits.callback(self.front.close)
        servers = copy.copy(self.stack)
        servers.kafka, servers.postgres = ",".join(self.kafka.addresses.values()), self.front.url
        d = self.d = Deployment(servers, self.directory, schema, tables)
        self.exits.callback(self._end_daemons)
        self.kafka.prepare(d, journal_leader=2)
        d.env["WAY"] = d.url
        d.configure(**settings)
        d.configure(postgres={"url": "${WAY}"})
        self.redis.serve(d)
        d.cli("migrate")
        self.daemons = [self.spawn().becomes("active"), self.spawn()]

    def _end_daemons(self) -> None:
        for daemon, way in self.ways.items():
            daemon.kill()
            way.close()

    def spawn(self) -> Daemon:
        way = Proxy(self.d.url)
        way.target = self.front.target
        self.d.env["WAY"] = way.url
        daemon = self.d.spawn()
        self.d.env["WAY"] = self.d.url
        self.ways[daemon] = way
        return daemon

    def replace(self, daemon: Daemon) -> None:
        self.ways.pop(daemon).close()
        super().replace(daemon)

    def read(self, role: str, keys: list[str]) -> Any:
        return self.redis.holder_of(role).mget([f"{{{role}}}{key}" for key in keys])

    def lanes(self) -> list[tuple[list[Fault], float]]:
        of_daemons: list[Fault] = [
            self.kill_daemon,
            self.stop_daemon,
            self.freeze_daemon,
            self.cut_daemon_off,
        ]
        of_cluster: list[Fault] = [
            self.fail_over,
            self.kill_master,
            self.move_slot,
            self.freeze_master,
        ]
        return [
            (of_daemons, 4),
            (of_cluster, 4),
            ([self.cut_redis_connections, self.cut_postgres_connections], 4),
            ([self.promote_standby], 30),
            ([self.kill_broker, self.freeze_broker], 25),
        ]

    def cut_daemon_off(self) -> None:
        with self.ways[self.victim()].partitioned():
            self.linger()

    def some_role(self) -> str:
        role = self.dice.choice(ROLES)
        note(f"  on {role}")
        return role

    def fail_over(self) -> None:
        self.redis.fail_over(self.some_role())

    def kill_master(self) -> None:
        self.redis.kill_master(self.some_role())

    def move_slot(self) -> None:
        self.redis.move_slot(self.some_role(), keys_at_once=2000)

    def freeze_master(self) -> None:
        """To the other nodes this is a partition, and it may end in a failover."""
        with self.stack.frozen(self.redis.master_of(self.some_role())):
            time.sleep(self.dice.uniform(0.5, 4))

    def cut_redis_connections(self) -> None:
        node = self.redis.nodes[self.dice.choice(NODES)]
        with suppress(redis.RedisError):
            for client in node.client_list("normal"):
                if client["name"] != RedisCluster.CLIENT_NAME and client["cmd"] != "restore-asking":
                    node.client_kill_filter(_id=client["id"])

    def promote_standby(self) -> None:
        self.postgres.promote()
        self.front.target = ("127.0.0.1", urlsplit(self.postgres.primary.url).port or 0)
        for way in list(self.ways.values()):
            way.target = self.front.target
        self.postgres.restore()

    def some_broker(self) -> int:
        eventually(self.kafka.is_in_sync, "all replicas in sync", timeout=300, pause=0.5)
        return self.dice.choice((2, 3))

    def kill_broker(self) -> None:
        node = self.some_broker()
        self.kafka.kill(node)
        self.linger()
        self.kafka.start(node)

    def freeze_broker(self) -> None:
        process = self.kafka.processes[self.some_broker()]
        process.send_signal(signal.SIGSTOP)
        time.sleep(self.dice.uniform(1, 12))
        process.send_signal(signal.SIGCONT)

"""The stack's Redis Cluster."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import redis

from support.deployment import Deployment
from support.stack import Stack, eventually

NODES = tuple(f"node{number}" for number in range(1, 7))


class RedisCluster:
    CLIENT_NAME = "operator"

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        stack.up("cluster")
        self.nodes = {node: stack.redis(node, client_name=self.CLIENT_NAME) for node in NODES}

    def settings(self, cells: int) -> dict[str, Any]:
        return {"cluster": [self.stack.url(node) for node in NODES[:3]], "cells": cells}

    def serve(self, d: Deployment, cells: int = 2) -> None:
        d.settings["redis"] = self.settings(cells)
        d.configure()
        # A message reaches the subscribers of every node.
        d.common = self.nodes["node1"]

    def masters(self) -> list[str]:
        return [name for name, node in self.nodes.items() if node.role()[0] == "master"]

    def master_of(self, role: str) -> str:
        def find() -> str:
            for name, node in self.nodes.items():
                with suppress(redis.RedisError):
                    node.get(f"{{{role}}}")
                    return name
            return ""

        return eventually(find, f"a master of {role}")

    def holder_of(self, role: str) -> Any:
        return self.nodes[self.master_of(role)]

    def replica_of(self, master: str) -> str:
        port = urlsplit(self.stack.url(master)).port
        return next(name for name, node in self.nodes.items() if node.role()[2:3] == [port])

    def settle(self) -> None:
        """Returns once every master has its replica, and all nodes agree on the slots."""

        def is_settled() -> bool:
            with suppress(redis.RedisError):
                roles = [node.role() for node in self.nodes.values()]
                maps = {
                    str(sorted((first, last, master[1]) for first, last, master, *_ in slots))
                    for slots in (
                        n.execute_command("CLUSTER", "SLOTS") for n in self.nodes.values()
                    )
                }
                in_step = sum(role[0] == "slave" and role[3] == "connected" for role in roles)
                return in_step == 3 and len(maps) == 1
            return False

        eventually(is_settled, "a settled cluster")

    def fail_over(self, role: str) -> None:
        """In an orderly way."""
        self.settle()
        replica = self.replica_of(self.master_of(role))

        def has_taken_over() -> bool:
            with suppress(redis.ResponseError):
                self.nodes[replica].execute_command("CLUSTER", "FAILOVER")
            return self.master_of(role) == replica

        eventually(has_taken_over, "the failover", pause=0.5)

    def kill_master(self, role: str) -> None:
        """It comes back empty, as a replica."""
        self.settle()
        master = self.master_of(role)
        replica = self.nodes[self.replica_of(master)]
        self.stack.kill(master)
        eventually(lambda: replica.role()[0] == "master", "the failover")
        self.stack.up(master)

    def move_slot(self, role: str, keys_at_once: int = 200) -> None:
        """Step by step, as `redis-cli --cluster reshard` does."""
        self.settle()
        old = self.master_of(role)
        new = next(name for name in self.masters() if name != old)
        source, target = self.nodes[old], self.nodes[new]
        source_id, target_id = (n.execute_command("CLUSTER", "MYID") for n in (source, target))
        slot = source.execute_command("CLUSTER", "KEYSLOT", f"{{{role}}}")
        target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        port = urlsplit(self.stack.url(new)).port
        # Some names are not text.
        raw: Any = redis.Redis.from_url(
            self.stack.url(old), protocol=2, client_name=self.CLIENT_NAME
        )
        while keys := raw.execute_command("CLUSTER", "GETKEYSINSLOT", slot, keys_at_once):
            raw.execute_command("MIGRATE", "127.0.0.1", port, "", 0, 60_000, "KEYS", *keys)
        for node in (target, source):
            node.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)

    def empty(self) -> None:
        self.stack.up("cluster")
        self.settle()
        for name in self.masters():
            self.nodes[name].flushall()

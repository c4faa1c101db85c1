"""Short ways to write ops."""

from typing import Any

Op = dict[str, Any]


def call(function: str, *by_position: Any, **by_name: Any) -> Op:
    return {"op": "call", "function": function, "args": by_name or list(by_position)}


def insert(table: str, **values: Any) -> Op:
    return {"op": "insert", "table": table, "set": values}


def update(table: str, key: Any, **values: Any) -> Op:
    return {"op": "update", "table": table, "key": key, "set": values}


def incr(table: str, key: Any, **amounts: Any) -> Op:
    return {"op": "update", "table": table, "key": key, "incr": amounts}


def delete(table: str, key: Any) -> Op:
    return {"op": "delete", "table": table, "key": key}


def gold(key: int = 1, amount: int = 1) -> Op:
    return incr("account", key, gold=amount)

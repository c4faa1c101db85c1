"""Random events that mostly make sense, on few enough values that they collide."""

import json
import random
from typing import Any

from support.catalog import Column, Table
from support.events import Op
from support.oracle import Oracle

WORDS = [
    "a",
    "b",
    "A",
    "ab",
    "a ",
    "",
    "%",
    "a:b",
    "%3A",
    "서울",
    "서울역",
    "É",
    "é",
    "'\"\\",
    "😀",
    "a\nb",
    "x",
]
MOMENTS = ["2018-07-01T03:30:25Z", "2018-07-01 12:30:25.5+09", "2018-07-01T03:30:25.000001", "1969-12-31 23:59:59.9996",
           "0044-03-15 12:00 BC", "9999-12-31T23:59:59.999999", "9999-12-31T23:59:59.999998", "infinity", "-infinity"]  # fmt: skip
DOCUMENTS = [
    {},
    [],
    {"b": 1, "a": [1.5, None, "한"]},
    {"a": 1},
    "text",
    12345678901234567890,
    True,
    [[{}]],
]
FLOATS = [0, 1, -1.5, 0.1, "1e23", "1e-30", 16777217, "NaN", "-Infinity", "3e38"]
SMALL = [0, 1, 1, 2, 2, 3, 5, 10, "10"]

USUAL: dict[str, list[Any]] = {
    "int2": SMALL, "int4": SMALL, "int8": [*SMALL, 100, 100, 2**53, 2**53 + 1, 2**53 + 2],
    "numeric": [0, 1, "1.0", "1.00", 1.005, "12.5", "99.994", "1e1", "0.1000000000000000000001", "0.1"],
    "float4": FLOATS, "float8": FLOATS, "bool": [True, False, "yes", 0],
    "text": WORDS, "varchar": WORDS, "bpchar": WORDS,
    "uuid": [f"{n:032X}" for n in range(12)] + ["ffffffff-0000-4000-8000-00000000000a"],
    "bytea": ["\\x00ff00", "\\x", "abc", "\\x00", "\\000"],
    "date": ["2024-02-29", "1970-01-01", "0001-01-01 BC", "infinity"],
    "time": ["00:00", "12:34:56.789", "23:59:59.999", "24:00:00"], "timestamp": MOMENTS, "timestamptz": MOMENTS,
    "interval": ["1 day", "24:00:00", "-1 mon 2 days", "P1Y2M3DT4H", "0.5 seconds", 90],
    "inet": ["10.0.0.1", "10.0.0.1/8", "::1", "2001:DB8::/32"],
    "json": DOCUMENTS, "jsonb": DOCUMENTS, "enum": ["sad", "ok", "행복"],
}  # fmt: skip
EDGES: dict[str, list[Any]] = {
    "int2": [-1, 32767, -32768, 32768, 1.5], "int4": [-1, 2**31 - 1, 2**31, "x"], "int8": [-1, 2**63 - 1, -(2**63), 2**63],
    "numeric": [-1, "NaN", "Infinity", "-Infinity", 999999.995, "1e40"], "float8": ["1.7e308", "1e999"],
    "text": ["a\0b", "long " * 10], "varchar": ["abcd   ", "abcde"], "bpchar": ["abcd"], "date": ["2023-02-29"],
}  # fmt: skip


class RandomEvents:
    def __init__(self, oracle: Oracle, seed: int) -> None:
        self.oracle = oracle
        self.dice = random.Random(seed)
        self.rows: dict[str, list[dict[str, Any]]] = {}
        self.made = 0

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def look(self) -> None:
        for name, table in self.oracle.tables.items():
            rows = self.oracle.query(f"SELECT to_jsonb(t)::text FROM {table.sql} t ORDER BY 1")
            self.rows[name] = [json.loads(text, parse_float=str) for (text,) in rows]

    def event(self) -> list[Op]:
        if self.made % 12 == 0:
            self.look()
        self.made += 1
        ops: list[Op] = []
        for _ in range(self.dice.choice([1, 1, 1, 1, 1, 2, 2, 4])):
            ops.append(self.op(self.dice.choice(list(self.oracle.tables.values())), ops))
        return ops

    def element(self, column: Column) -> Any:
        if self.chance(0.02) and column.element in EDGES and not column.sequence:
            return self.dice.choice(EDGES[column.element])
        return self.dice.choice(USUAL[column.element])

    def value(self, table: Table, column: Column, nullable: bool = True) -> Any:
        if nullable and self.chance(0.005 if column.not_null else 0.2):
            return None
        if column.name in table.parents:
            parent, referred = table.parents[column.name]
            known = [row[referred] for row in self.rows[parent] if row[referred] is not None]
            if known and self.chance(0.97):
                return self.dice.choice(known)
        if column.is_array:
            return [
                None if self.chance(0.1) else self.element(column)
                for _ in range(self.dice.randrange(3))
            ]
        distinct = any(
            column in columns for columns in [table.key, *(u.columns for u in table.uniques)]
        )
        if (
            distinct
            and self.chance(0.7)
            and column.element in ("text", "varchar", "int2", "int4", "numeric")
        ):
            return self.dice.randrange(200)
        return (
            self.dice.choice([self.element(column), f"{self.dice.randrange(999):032x}"])
            if distinct and column.element == "uuid"
            else self.element(column)
        )

    def key(self, table: Table, existing: bool, may_be_unique: bool) -> Any:
        columns = table.key
        if may_be_unique and table.uniques and self.chance(0.25):
            columns = self.dice.choice(table.uniques).columns
        rows = [
            row for row in self.rows[table.name] if all(row[c.name] is not None for c in columns)
        ]
        row = self.dice.choice(rows) if rows and existing else {}
        key = {
            c.name: row[c.name] if row else self.value(table, c, nullable=False) for c in columns
        }
        return (
            key[columns[0].name]
            if columns == table.key and len(key) == 1 and self.chance(0.8)
            else key
        )

    def op(self, table: Table, earlier: list[Op]) -> Op:
        size = len(self.rows[table.name])
        weights = [30 if size < 8 else 3, 5 * min(size, 1), 2 if size < 40 else 0.2, size / 10]
        verb = self.dice.choices(["insert", "update", "upsert", "delete"], weights)[0]
        op: Op = {"op": verb, "table": table.name}
        if verb != "insert":
            op["key"] = self.key(
                table,
                self.chance(0.5 if verb == "upsert" else 0.97),
                verb != "upsert" or bool(table.key[0].sequence),
            )
            if self.chance(0.12):
                column = self.dice.choice(list(table.columns.values()))
                word = self.dice.choice(
                    ["eq", "ne", "ne"] + ["lt", "lte", "gt", "gte"] * (not column.is_json)
                )
                op["if"] = {column.name: {word: self.value(table, column)}}
            op["optional"] = self.chance(0.4)
        if verb != "delete":
            for column in table.columns.values() if verb == "insert" else table.others:
                self.assign(op, table, column, earlier)
        return op

    def assign(self, op: Op, table: Table, column: Column, earlier: list[Op]) -> None:
        creates = op["op"] != "update"
        # The oracle cannot know what the daemon's clock or dice will give.
        needed = creates and (
            column.is_volatile or (column.not_null and not column.default and not column.sequence)
        )
        if not needed and not self.chance(
            0.05 if column.sequence else min(0.5, 2.5 / len(table.columns))
        ):
            return
        parent = table.parents.get(column.name)
        sources = [
            i
            for i, other in enumerate(earlier)
            if parent == (other["table"], self.oracle.tables[other["table"]].key[0].name)
        ]
        if sources and self.chance(0.7):
            how, value = "ref", self.dice.choice(sources)
        elif (
            op["op"] != "insert"
            and not parent
            and (column.is_number or column.base == "interval")
            and self.chance(0.6)
        ):
            how, value = "incr", -1 if self.chance(0.2) else self.element(column)
        elif op["op"] != "insert" and column.is_array and self.chance(0.7):
            how, value = self.dice.choice(["add", "remove"]), self.element(column)
        else:
            how, value = "set", self.value(table, column)
        op.setdefault(how, {})[column.name] = value

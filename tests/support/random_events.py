"""Random events that mostly make sense, on few enough values that they collide."""

import json
import random
from decimal import Decimal
from typing import Any

from support.catalog import LARGEST, Column, Table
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
           "0044-03-15 12:00 BC", "9999-12-31T23:59:59.999999", "9999-12-31T23:59:59.999998", "infinity", "-infinity",
           "20260101", "20260101T090000Z", "20260101T180000+0900"]  # fmt: skip
# For a database in New York: midnights, the hour that its clocks skip and the hour that they
# repeat, in UTC and in local time, and the moments a day and a month from those.
ZONED_MOMENTS = ["2026-03-07T17:00:00Z", "2026-03-08T16:00:00Z", "2026-03-08 17:00", "2026-03-08 12:00-04", "2026-04-07T16:00:00Z",
                 "2026-03-08 02:30", "2026-03-08T07:30:00Z", "2026-03-07T07:30:00Z", "20260309T035959Z", "2026-03-09 00:00",
                 "2026-11-01 01:30", "2026-11-01T05:30:00Z", "2026-11-01 01:30-05", "2026-10-31T05:30:00Z", "infinity"]  # fmt: skip
ZONED: dict[str, list[Any]] = {
    "timestamp": ZONED_MOMENTS,
    "timestamptz": ZONED_MOMENTS,
    "date": ["2026-03-07", "2026-03-08", "20260309", "2026-11-01", "-infinity"],
}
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
    "date": ["2024-02-29", "1970-01-01", "0001-01-01 BC", "infinity", "20260101"],
    "time": ["00:00", "12:34:56.789", "23:59:59.999", "24:00:00", "090000"], "timestamp": MOMENTS, "timestamptz": MOMENTS,
    "interval": ["1 day", "24:00:00", "-1 mon 2 days", "P1Y2M3DT4H", "0.5 seconds", 90],
    "inet": ["10.0.0.1", "10.0.0.1/8", "::1", "2001:DB8::/32"],
    "json": DOCUMENTS, "jsonb": DOCUMENTS, "enum": ["sad", "ok", "행복"],
}  # fmt: skip
EDGES: dict[str, list[Any]] = {
    "int2": [-1, 32767, -32768, 32768, 1.5], "int4": [-1, 2**31 - 1, 2**31, "x"], "int8": [-1, 2**63 - 1, -(2**63), 2**63],
    "numeric": [-1, "NaN", 999999.995, "1e40"], "float8": ["1.7e308", "1e999"],
    "text": ["a\0b", "long " * 10], "varchar": ["abcd   ", "abcde"], "bpchar": ["abcd"], "date": ["2023-02-29", "20230229"],
}  # fmt: skip
WIDE = 100  # Columns.


class Whole(int):
    """An integer that `json_text` writes with a fraction or an exponent. SQL gets it plain."""

    spelling: str


def json_text(value: Any) -> str:
    if isinstance(value, Whole):
        return value.spelling
    if isinstance(value, dict):
        members = (f"{json_text(name)}: {json_text(item)}" for name, item in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(json_text, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class RandomEvents:
    def __init__(self, oracle: Oracle, seed: int) -> None:
        self.oracle = oracle
        self.dice = random.Random(seed)
        self.rows: dict[str, list[dict[str, Any]]] = {}
        self.made = 0
        self.usual = USUAL | (ZONED if oracle.zone == "America/New_York" else {})
        self.edges = dict(EDGES)
        if oracle.version >= 14:
            self.edges["numeric"] = [*EDGES["numeric"], "Infinity", "-Infinity"]
        if oracle.version >= 17:
            self.usual["interval"] = [*USUAL["interval"], "infinity", "-infinity"]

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
        is_edge = self.chance(0.02) and column.element in self.edges and not column.sequence
        values = self.edges if is_edge else self.usual
        return self.respelt(column, self.dice.choice(values[column.element]))

    def respelt(self, column: Column, value: Any) -> Any:
        """Now and then, an integer as Lua or pandas would write it."""
        if not column.is_integer or not isinstance(value, int) or not self.chance(0.05):
            return value
        whole = Whole(value)
        short = f"{Decimal(value).normalize():e}".replace("+", "")
        whole.spelling = self.dice.choice([f"{value}.0", f"{value}.000", f"{value}E+0", short])
        return whole

    def high_id(self, column: Column, name: str) -> int:
        """Around the point past which an id does not raise the counter, or in the counter's way."""
        sequence = self.oracle.sequences[name]
        largest, ceiling = sequence.largest(column), sequence.ceiling(column)
        last = self.oracle.last_ids[name]
        if last >= ceiling and self.chance(0.7):
            return min(last + sequence.step * self.dice.randint(1, 3), largest)
        ids = [largest, largest - 1, ceiling + 1, ceiling + 2]
        # A counter that high would leave no id that a narrower column can refer to.
        if largest <= LARGEST["int4"]:
            ids += [ceiling, ceiling - 1]
        return self.dice.choice(ids)

    def array(self, column: Column) -> Any:
        size = self.dice.randrange(3)
        if column.is_json and self.chance(0.3):
            # Only an array literal can hold JSON's null.
            return "{" + ",".join(self.dice.choices(['"null"', "NULL", "1"], k=size)) + "}"
        return [None if self.chance(0.1) else self.element(column) for _ in range(size)]

    def value(self, table: Table, column: Column, nullable: bool = True) -> Any:
        if nullable and self.chance(0.005 if column.not_null else 0.2):
            return None
        if column.sequence and self.chance(0.4):
            return self.high_id(column, column.sequence)
        if reference := (table.parents | table.unenforced_parents).get(column.name):
            parent, referred = reference
            known = [row[referred] for row in self.rows[parent] if row[referred] is not None]
            if known and self.chance(0.97):
                return self.dice.choice(known)
        if column.is_array:
            return self.array(column)
        distinct = any(
            column in columns for columns in [table.key, *(u.columns for u in table.uniques)]
        )
        if (
            distinct
            and self.chance(0.7)
            and column.element in ("text", "varchar", "int2", "int4", "numeric")
        ):
            return self.respelt(column, self.dice.randrange(200))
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
            c.name: self.respelt(c, row[c.name]) if row else self.value(table, c, nullable=False)
            for c in columns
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
        if verb == "delete":
            return op
        columns = list(table.columns.values()) if verb == "insert" else table.others
        if len(columns) > WIDE and self.chance(0.5):
            # Without edges, one of which would nearly always reject the op.
            op["set"] = {c.name: self.dice.choice(self.usual[c.element]) for c in columns}
            return op
        for column in columns:
            self.assign(op, table, column, earlier)
        return op

    def assign(self, op: Op, table: Table, column: Column, earlier: list[Op]) -> None:
        creates = op["op"] != "update"
        # The oracle cannot know what the daemon's clock or dice will give.
        needed = creates and (
            column.is_volatile or (column.not_null and not column.default and not column.sequence)
        )
        often = min(0.5, 2.5 / len(table.columns))
        # An explicit id is rare, except in a table that has little else.
        if not needed and not self.chance(
            0.05 if column.sequence and len(table.columns) > 2 else often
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

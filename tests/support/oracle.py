"""Runs events as plain SQL transactions, which is what cellsync promises to equal."""

import json
from dataclasses import dataclass, field
from typing import Any

import psycopg

from support.catalog import LARGEST, Column, Connection, Table
from support.deployment import loads
from support.events import Op

CODES = {
    "23502": "not_null",
    "23514": "check",
    "23505": "unique",
    "23503": "foreign_key",
    "23001": "foreign_key",
}
SIGNS = {"eq": "=", "ne": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
SEQUENCES = """
SELECT schemaname || '.' || quote_ident(sequencename), start_value, increment_by, max_value, last_value
FROM pg_sequences
"""


@dataclass
class Verdict:
    keys: list[Any] | None = None
    codes: set[str] = field(default_factory=set)
    op: int | None = None

    def matches(self, outcome: dict[str, Any]) -> bool:
        if self.keys is not None:
            return outcome.get("keys") == self.keys
        return outcome.get("code") in self.codes and outcome.get("op") == self.op


@dataclass
class Sequence:
    start: int
    step: int
    bound: int

    def largest(self, column: Column) -> int:
        return min(self.bound, LARGEST[column.element])

    def ceiling(self, column: Column) -> int:
        """An explicit id past this, in the last sixteenth of the range, does not raise the counter."""
        largest = self.largest(column)
        return largest - max(1, (largest - self.start) // 16)


class Unmet(Exception):
    """The op's row is missing or fails its condition, or its sequence has run out."""


def text_of(column: Column, value: Any, element: bool = False) -> str | None:
    if value is None:
        return None
    if column.is_array and not element and isinstance(value, list):
        items = [text_of(column, item, True) for item in value]
        escaped = (item and item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
        return "{" + ",".join("NULL" if item is None else f'"{item}"' for item in escaped) + "}"
    if isinstance(value, str) and not (column.is_json and (element or not column.is_array)):
        return value
    return json.dumps(value, ensure_ascii=False)


def literal(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def key_values(table: Table, op: Op) -> dict[str, Any]:
    key = op.get("key", {})
    return key if isinstance(key, dict) else {table.key[0].name: key}


class Oracle:
    def __init__(self, connection: Connection, tables: dict[str, Table]) -> None:
        self.cursor = connection.cursor()
        self.tables = tables
        self.readable: dict[tuple[str, str], bool] = {}
        self.probes: dict[str, str] = {}
        self.version = connection.info.server_version // 10_000
        # Events run in the database's zone. Values are read and printed in UTC.
        [(self.zone,)] = self.query("SHOW timezone")
        connection.execute("SET synchronous_commit = off; SET timezone = 'UTC'")
        self.sequences: dict[str, Sequence] = {}
        # A rejected event gives no id out, which real sequences cannot do.
        self.last_ids: dict[str, int] = {}
        for name, start, step, bound, last in self.query(SEQUENCES):
            self.sequences[name] = Sequence(start, step, bound)
            self.last_ids[name] = last or start - step

    def query(self, sql: str) -> list[Any]:
        self.cursor.execute(sql.encode(), prepare=False)
        return (
            self.cursor.fetchall() if self.cursor.pgresult and self.cursor.pgresult.nfields else []
        )

    def run(self, ops: list[Op]) -> Verdict:
        for index, op in enumerate(ops):
            if not self.values_are_readable(op):
                return Verdict(codes={"bad_value"}, op=index)
        verdict = self.run_in_database_zone([self.op_in_utc(op) for op in ops])
        if verdict.keys is not None:
            pairs = zip(ops, verdict.keys, strict=True)
            verdict.keys = [self.values_in_utc(self.tables[op["table"]], key) for op, key in pairs]
        return verdict

    def in_utc(self, column: Column, value: Any) -> Any:
        """Spells a timestamptz with the offset +00:00. One without a zone is taken as UTC."""
        if column.element != "timestamptz" or value is None:
            return value
        if isinstance(value, list):
            return [self.in_utc(column, element) for element in value]
        return self.query(f"SELECT to_jsonb({literal(str(value))}::timestamptz)")[0][0]

    def values_in_utc(self, table: Table, values: Any) -> Any:
        """Of an object from column to value, or of a bare key."""
        if not isinstance(values, dict):
            return self.in_utc(table.key[0], values)
        return {name: self.in_utc(table.columns[name], value) for name, value in values.items()}

    def op_in_utc(self, op: Op) -> Op:
        table = self.tables[op["table"]]
        op = dict(op)
        for part in op.keys() & {"key", "set", "add", "remove"}:
            op[part] = self.values_in_utc(table, op[part])
        op["if"] = {
            name: {word: self.in_utc(table.columns[name], value) for word, value in tests.items()}
            for name, tests in op.get("if", {}).items()
        }
        return op

    def run_in_database_zone(self, ops: list[Op]) -> Verdict:
        last_ids = dict(self.last_ids)
        keys: list[Any] = []
        self.query(f"BEGIN; SET LOCAL timezone = {literal(self.zone)}")
        try:
            for op in ops:
                keys.append(self.run_op(op, keys))
            self.query("COMMIT")
            return Verdict(keys=keys)
        except Unmet as unmet:
            codes = {str(unmet)}
        except psycopg.DataError:
            codes = {"bad_value"}
        except psycopg.IntegrityError as error:
            codes = {CODES[error.sqlstate or ""]}
            # PostgreSQL tests domains and finds the partition early; cellsync does so with the CHECKs.
            if error.diag.datatype_name or "no partition" in str(error):
                codes |= {"bad_value", "not_null"}
        if len(keys) < len(ops):
            self.query("ROLLBACK")
        self.last_ids = last_ids
        return Verdict(codes=codes, op=len(keys) if len(keys) < len(ops) else None)

    def can_read(self, sql_type: str, text: str | None) -> bool:
        """Whether the text can be assigned to a column of the type."""
        if text is None or "\0" in text:
            return text is None
        if sql_type not in self.probes:
            self.probes[sql_type] = f"probe{len(self.probes)}"
            self.query(f"CREATE TEMP TABLE {self.probes[sql_type]} (v {sql_type})")
        if (sql_type, text) not in self.readable:
            try:
                self.query(f"INSERT INTO {self.probes[sql_type]} VALUES ({literal(text)})")
                self.readable[sql_type, text] = True
            except psycopg.DataError:
                self.readable[sql_type, text] = False
        return self.readable[sql_type, text]

    def values_are_readable(self, op: Op) -> bool:
        table = self.tables[op["table"]]
        checks = []
        for name, value in [*key_values(table, op).items(), *op.get("set", {}).items()]:
            checks.append((table.columns[name].base, text_of(table.columns[name], value)))
        for name, value in [*op.get("add", {}).items(), *op.get("remove", {}).items()]:
            checks.append(
                (table.columns[name].base[:-2], text_of(table.columns[name], value, True))
            )
        operands = [
            (name, value) for name, tests in op.get("if", {}).items() for value in tests.values()
        ]
        for name, value in [*op.get("incr", {}).items(), *operands]:
            column = table.columns[name]
            unlimited = (
                column.base if column.element == "enum" else column.element + "[]" * column.is_array
            )
            checks.append((unlimited, text_of(column, value)))
        return all(self.can_read(*check) for check in checks)

    def run_op(self, op: Op, keys: list[Any]) -> Any:
        table = self.tables[op["table"]]
        if op["op"] == "insert":
            return self.insert(table, op, keys)
        where = self.where(table, op)
        found = self.query(
            f"SELECT {self.key_json(table)}, {self.condition(table, op)} FROM {table.sql} WHERE {where}"
        )
        if not found and op["op"] == "upsert":
            return self.insert(table, op, keys)
        # Until a deferred constraint is tested, several rows can have one value.
        meeting = sorted(key for key, meets in found if meets)
        where = f"({where}) AND ({self.condition(table, op)})"
        if not meeting:
            if op.get("optional"):
                return None
            raise Unmet("condition" if found else "not_found")
        if op["op"] == "delete":
            self.query(f"DELETE FROM {table.sql} WHERE {where}")
        elif values := self.assignments(
            table, op, keys, {c.name: c.sql for c in table.columns.values()}
        ):
            changes = ", ".join(
                f"{table.columns[name].sql} = {value}" for name, value in values.items()
            )
            self.query(f"UPDATE {table.sql} SET {changes} WHERE {where}")
        return loads(meeting[0])

    @staticmethod
    def key_json(table: Table) -> str:
        if len(table.key) == 1:
            return f"to_jsonb({table.key[0].sql})::text"
        return (
            "jsonb_build_object("
            + ", ".join(f"{literal(c.name)}, {c.sql}" for c in table.key)
            + ")::text"
        )

    @staticmethod
    def where(table: Table, op: Op) -> str:
        values = key_values(table, op)
        unique = next(
            (u for u in table.uniques if {c.name for c in u.columns} == set(values)), None
        )
        function = "lower" if unique and unique.lower else ""
        tests = [unique.predicate if unique else "true"]
        for name, value in values.items():
            column = table.columns[name]
            tests.append(
                f"{function}({column.sql}) = {function}({literal(text_of(column, value))}::{column.base})"
            )
        return " AND ".join(tests)

    @staticmethod
    def condition(table: Table, op: Op) -> str:
        tests = ["true"]
        for name, comparisons in op.get("if", {}).items():
            column = table.columns[name]
            left = column.sql + ("::jsonb" if column.element == "json" else f"::{column.base}")
            for word, value in comparisons.items():
                if value is None and word in ("eq", "ne"):
                    tests.append(f"{left} IS {'NOT ' * (word == 'ne')}NULL")
                else:
                    right = literal(text_of(column, value)) + (
                        f"::{column.element}[]"
                        if column.is_array and column.element != "enum"
                        else ""
                    )
                    tests.append(f"{left} {SIGNS[word]} {right}")
        return " AND ".join(tests)

    @staticmethod
    def assignments(
        table: Table, op: Op, keys: list[Any], current: dict[str, str]
    ) -> dict[str, str]:
        values = {
            name: literal(text_of(table.columns[name], v)) for name, v in op.get("set", {}).items()
        }
        for name, index in op.get("ref", {}).items():
            values[name] = literal(None if keys[index] is None else str(keys[index]))
        for name, amount in op.get("incr", {}).items():
            values[name] = f"{current[name]} + {literal(text_of(table.columns[name], amount))}"
        for name, value in [*op.get("add", {}).items(), *op.get("remove", {}).items()]:
            column = table.columns[name]
            array = f"({current[name]})::{column.base}"
            element = f"{literal(text_of(column, value, True))}::{column.base[:-2]}"
            if name in op.get("remove", {}):
                values[name] = f"array_remove({array}, {element})"
            else:
                absent = f"array_position({array}, {element}) IS NULL"
                values[name] = (
                    f"CASE WHEN {absent} THEN array_append({array}, {element}) ELSE {array} END"
                )
        return values

    def insert(self, table: Table, op: Op, keys: list[Any]) -> Any:
        columns = table.columns
        given = {
            name: literal(text_of(columns[name], value))
            for name, value in key_values(table, op).items()
        }
        start = {
            name: f"{given.get(name) or '(' + (c.default or (literal('0') if name in op.get('incr', {}) else 'NULL')) + ')'}::{c.base}"
            for name, c in columns.items()
        }
        values = given | self.assignments(table, op, keys, start)
        numbered = [(column, column.sequence) for column in columns.values() if column.sequence]
        for column, sequence in numbered:
            if column.name not in values:
                values[column.name] = str(self.allocate(table, column, sequence))
        names = ", ".join(columns[name].sql for name in values)
        returned = ", ".join([self.key_json(table), *(column.sql for column, _ in numbered)])
        [(key, *ids)] = self.query(
            f"INSERT INTO {table.sql} ({names}) OVERRIDING SYSTEM VALUE VALUES ({', '.join(values.values())}) RETURNING {returned}"
        )
        for (column, sequence), used in zip(numbered, ids, strict=True):
            if self.sequences[sequence].start <= used <= self.sequences[sequence].ceiling(column):
                self.last_ids[sequence] = max(self.last_ids[sequence], used)
        return loads(key)

    def allocate(self, table: Table, column: Column, sequence: str) -> int:
        """The next id that no row has."""
        while True:
            self.last_ids[sequence] += self.sequences[sequence].step
            candidate = self.last_ids[sequence]
            if candidate > self.sequences[sequence].largest(column):
                raise Unmet("bad_value")
            if not self.query(f"SELECT 1 FROM {table.sql} WHERE {column.sql} = {candidate}"):
                return candidate

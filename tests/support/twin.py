"""Random ops on a random schema, and what they do as plain SQL on a database of their own."""

import json
import random
from typing import Any

import psycopg

from support.catalog import Connection
from support.deployment import loads
from support.events import Op
from support.oracle import SIGNS, Unmet, literal
from support.random_schemas import INCOMPARABLE, SUMMABLE, TYPES, Column, RandomSchema, Table

SEQUENCES = "SELECT quote_ident(sequencename), last_value FROM pg_sequences"


def sql_value(column: Column, value: Any) -> str:
    is_text = isinstance(value, str) and not column.type.startswith("json")
    return literal(value if is_text or value is None else json.dumps(value))


class Twin:
    def __init__(self, connection: Connection, schema: RandomSchema, dice: random.Random) -> None:
        self.connection = connection
        self.schema = schema
        self.tables = {table.name: table for table in schema.tables}
        self.dice = dice
        self.rows: dict[str, list[dict[str, Any]]] = {}
        connection.execute("SET synchronous_commit = off; SET timezone = 'UTC'")

    def query(self, sql: str) -> list[Any]:
        cursor = self.connection.execute(sql.encode(), prepare=False)
        return cursor.fetchall() if cursor.description is not None else []

    def look(self) -> None:
        """Ops mostly name rows that were there at the last look."""
        for table in self.schema.tables:
            texts = ", ".join(f"'{c.name}', {c.name}::text" for c in table.key + table.uniques)
            found = self.query(f"SELECT jsonb_build_object({texts}) FROM {table.name} ORDER BY 1")
            self.rows[table.name] = [row for (row,) in found]

    def value(self, column: Column, may_be_bad: bool = False, may_be_null: bool = True) -> Any:
        if may_be_null and self.schema.chance(0.02 if column.not_null else 0.2):
            return None
        if column.parent and self.rows[column.parent.name] and self.schema.chance(0.95):
            return self.dice.choice(self.rows[column.parent.name])["id"]
        choices = [value for value in TYPES[column.type] if not isinstance(value, tuple)]
        if may_be_bad and isinstance(TYPES[column.type][-1], tuple):
            return TYPES[column.type][-1][0]
        return self.dice.choice(choices)

    def address(self, table: Table, by_key: bool) -> dict[str, Any]:
        by_unique = not by_key and table.uniques and self.schema.chance(0.3)
        columns = [self.dice.choice(table.uniques)] if by_unique else table.key
        columns = table.key if columns[0].type == "jsonb" else columns
        rows = [row for row in self.rows[table.name] if row[columns[0].name] is not None]
        if rows and self.schema.chance(0.85):
            row = self.dice.choice(rows)
            return {column.name: row[column.name] for column in columns}
        return {column.name: self.value(column, may_be_null=False) for column in columns}

    def op(self, table: Table, is_alone: bool = False) -> Op:
        size = len(self.rows[table.name])
        weights = [6 if size < 4 else 2, 5 * min(size, 1), not table.key[0].fills_itself, size / 3]
        verb = self.dice.choices(["insert", "update", "upsert", "delete"], weights)[0]
        op: Op = {"op": verb, "table": table.name}
        if verb != "insert":
            op["key"] = self.address(table, by_key=verb == "upsert")
            op["optional"] = self.schema.chance(0.3)
            tested = self.dice.choice(table.columns)
            if self.schema.chance(0.15) and tested.type not in INCOMPARABLE:
                op["if"] = {tested.name: {self.dice.choice(["eq", "ne"]): self.value(tested)}}
        if verb != "delete":
            self.assign(op, table, is_alone)
        return op

    def assign(self, op: Op, table: Table, is_alone: bool) -> None:
        inserts = op["op"] == "insert"
        # A value that cannot be read is found before any op runs, and then nothing else is wrong.
        bad = (
            self.dice.choice(table.columns)
            if inserts and is_alone and self.schema.chance(0.05)
            else None
        )
        for column in table.columns:
            if column in table.key and (not inserts or column.fills_itself):
                continue
            is_needed = column.not_null and op["op"] != "update"
            is_bad = column is bad
            if not is_needed and not (is_bad if column.is_generated else self.schema.chance(0.5)):
                continue
            if op["op"] == "update" and column.type in SUMMABLE and self.schema.chance(0.4):
                op.setdefault("incr", {})[column.name] = self.dice.choice([1, 1, -1])
            else:
                op.setdefault("set", {})[column.name] = self.value(
                    column, is_bad and not column.is_generated
                )

    def event(self) -> list[Op]:
        cached = [table for table in self.schema.tables if table.is_cached]
        count = self.dice.choice([1, 1, 1, 1, 2, 3])
        return [self.op(self.dice.choice(cached), count == 1) for _ in range(count)]

    def insert_sql(self, op: Op) -> str:
        table = self.tables[op["table"]]
        values = op.get("key", {}) | op.get("set", {})
        if not values:
            return f"INSERT INTO {table.name} DEFAULT VALUES"
        literals = (sql_value(table.column(name), value) for name, value in values.items())
        return f"INSERT INTO {table.name} ({', '.join(values)}) VALUES ({', '.join(literals)})"

    def tests_sql(self, op: Op) -> tuple[str, str]:
        """What finds the row, and the op's conditions."""
        table = self.tables[op["table"]]

        def test(name: str, word: str, value: Any, is_key: bool = False) -> str:
            if value is None:
                return f"num_nulls({name}) {SIGNS[word]} 1"
            # A key is rounded as an assigned value is.
            kind = table.column(name).type
            cast = f"::{kind}" if kind == "pair" or (is_key and kind == "numeric(3,1)") else ""
            return f"{name} {SIGNS[word]} {sql_value(table.column(name), value)}{cast}"

        address = " AND ".join(test(name, "eq", value, True) for name, value in op["key"].items())
        conditions = [
            test(name, *item) for name, one in op.get("if", {}).items() for item in one.items()
        ]
        return address, conditions[0] if conditions else "true"

    def change_sql(self, op: Op) -> str | None:
        table = self.tables[op["table"]]
        where = " AND ".join(self.tests_sql(op))
        if op["op"] == "delete":
            return f"DELETE FROM {table.name} WHERE {where}"
        changes = [
            f"{name} = {sql_value(table.column(name), v)}" for name, v in op.get("set", {}).items()
        ]
        changes += [f"{name} = {name} + '{amount}'" for name, amount in op.get("incr", {}).items()]
        return f"UPDATE {table.name} SET {', '.join(changes)} WHERE {where}" if changes else None

    def run_op(self, op: Op) -> Any:
        if op["op"] == "call":
            self.query(f"SELECT {op['function']}()")
            return None
        table = self.tables[op["table"]]
        pairs = ", ".join(f"'{column.name}', {column.name}" for column in table.key)
        key = f"{'to_jsonb(id)' if len(table.key) == 1 else f'jsonb_build_object({pairs})'}::text"
        found = []
        if op["op"] != "insert":
            address, condition = self.tests_sql(op)
            found = self.query(f"SELECT {key}, {condition} FROM {table.name} WHERE {address}")
        if not found and op["op"] in ("insert", "upsert"):
            inserted = self.query(f"{self.insert_sql(op)} RETURNING {key}")
            return loads(inserted[0][0]) if inserted else None
        if not found or not found[0][1]:
            if op["optional"]:
                return None
            raise Unmet("condition" if found else "not_found")
        if change := self.change_sql(op):
            self.query(change)
        return loads(found[0][0])

    def run(self, ops: list[Op]) -> dict[str, Any]:
        """Gives what the outcome must have. A rejection uses up only uncached tables' ids."""
        sequences = self.query(SEQUENCES)
        keys: list[Any] = []
        try:
            with self.connection.transaction():
                for op in ops:
                    keys.append(self.run_op(op))
            return {"status": "applied", "keys": keys}
        except Unmet as unmet:
            cause: dict[str, Any] = {"code": str(unmet), "sqlstate": None}
        except psycopg.Error as error:
            cause = {"sqlstate": error.sqlstate, "constraint": error.diag.constraint_name}
        for name, last in sequences:
            if self.is_cellsyncs_alone(name):
                self.query(f"SELECT setval('{name}', {last or 1}, {last is not None})")
        return {"status": "rejected", "op": len(keys) if len(keys) < len(ops) else None, **cause}

    def is_cellsyncs_alone(self, sequence: str) -> bool:
        if sequence == "shared":
            return not self.schema.shares_sequence
        return sequence.partition("_")[0] in self.schema.cached

    def function(self, name: str) -> str:
        statements = [self.statement() for _ in range(self.dice.randint(1, 2))]
        body = "".join(f"{one};\n" for one in statements if one != "SELECT")
        return f"CREATE FUNCTION {name}() RETURNS void LANGUAGE plpgsql AS $f$ BEGIN\n{body}END $f$"

    def statement(self) -> str:
        """For a session, on any table."""
        table = self.dice.choice(self.schema.tables)
        op = self.op(table)
        if self.schema.chance(0.02):
            return f"TRUNCATE {table.name} CASCADE"
        if op["op"] == "update" and not table.key[-1].fills_itself and self.schema.chance(0.3):
            op["set"] = {"id": self.value(table.key[-1], may_be_null=False)}
            op.pop("incr", None)
        if op["op"] in ("insert", "upsert"):
            return self.insert_sql(op)
        return self.change_sql(op) or "SELECT"

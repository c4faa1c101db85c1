"""Calls of functions, made through cellsync and on a plain PostgreSQL twin."""

import json
from typing import Any

import psycopg

from support.backlog import outcomes_of_backlog
from support.deployment import Deployment, loads
from support.events import Op
from support.oracle import literal

# Under a longer backlog PostgreSQL may also run the calls that the planner could.
CALLS_AT_ONCE = 60
FUNCTIONS = """SELECT proname, proretset, prorettype = 'void'::regtype FROM pg_proc
    WHERE pronamespace = 'public'::regnamespace"""
SEQUENCES = "SELECT sequencename, last_value FROM pg_sequences"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def argument_sql(value: Any) -> str:
    return literal(value if value is None or isinstance(value, str) else json.dumps(value))


class CallingTwin:
    """`schema` makes the tables and the functions of `d` again."""

    def __init__(self, d: Deployment, schema: str) -> None:
        self.d = d
        self.connection = psycopg.connect(
            d.create_database(d.name + "_sql", schema), autocommit=True
        )
        # With other plans, PostgreSQL fails on expressions that no row would have reached.
        self.query("SET plan_cache_mode = force_generic_plan; SET synchronous_commit = off")
        self.functions = {name: rest for name, *rest in self.query(FUNCTIONS)}
        self.sequences = self.query(SEQUENCES)
        self.calls = self.by_planner = 0

    def query(self, sql: str) -> list[Any]:
        cursor = self.connection.execute(sql.encode(), prepare=False)
        return cursor.fetchall() if cursor.description is not None else []

    def result_sql(self, op: Op) -> str:
        arguments = op["args"]
        if isinstance(arguments, dict):
            texts = [f"{name} => {argument_sql(value)}" for name, value in arguments.items()]
        else:
            texts = [argument_sql(value) for value in arguments]
        call = f"{op['function']}({', '.join(texts)})"
        returns_set, returns_void = self.functions[op["function"]]
        if returns_set:
            return (
                f"SELECT coalesce(jsonb_agg(value), '[]')::text FROM (SELECT {call} AS value) every"
            )
        return (
            f"SELECT 'null', {call}"
            if returns_void
            else f"SELECT coalesce(to_jsonb({call}), 'null')::text"
        )

    def expected(self, op: Op) -> dict[str, Any]:
        try:
            result = self.query(self.result_sql(op))[0][0]
        except psycopg.Error as error:
            for name, last in self.sequences:
                self.query(f"SELECT setval('{name}', {last or 1}, {last is not None})")
            expected = {"sqlstate": error.sqlstate, "constraint": error.diag.constraint_name}
            is_own = (error.sqlstate or "").startswith(("P0", "GF"))
            return expected | {"message": error.diag.message_primary} if is_own else expected
        if self.sequences:
            self.sequences = self.query(SEQUENCES)
        return {"status": "applied", "results": [loads(result)]}

    def compare(self, ops: list[Op]) -> list[Any]:
        outcomes = []
        for start in range(0, len(ops), CALLS_AT_ONCE):
            outcomes += outcomes_of_backlog(
                self.d, [json.dumps(op) for op in ops[start : start + CALLS_AT_ONCE]]
            )
        for op, outcome in zip(ops, outcomes, strict=True):
            expected = self.expected(op)
            # As text, since Decimal takes 1.0 for 1.00.
            if repr({name: outcome.get(name) for name in expected}) != repr(expected):
                source = self.query(f"SELECT pg_get_functiondef('{op['function']}'::regproc)")[0][0]
                raise AssertionError(f"{source}{op}\ncellsync: {outcome}\nPostgreSQL: {expected}")
            self.calls += 1
            self.by_planner += "decided_by" not in outcome
        return outcomes

    def compare_rows(self, *but_columns: str) -> None:
        self.d.verify()
        for (table,) in self.query(TABLES):
            rows = f"SELECT (to_jsonb(t) - '{{{','.join(but_columns)}}}'::text[])::text FROM {table} t ORDER BY 1"
            if (ours := self.d.sql(rows)) != (theirs := self.query(rows)):
                raise AssertionError(f"{table}: {sorted(set(ours) ^ set(theirs))}")

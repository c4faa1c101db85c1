"""Random queries that an index can answer, each with the SQL that must give the same rows."""

import random
from typing import Any, NamedTuple

from support.catalog import Column, Table, quote
from support.oracle import literal, text_of
from support.random_events import RandomEvents

UNORDERED = ("json", "jsonb")


class Query(NamedTuple):
    sql: str
    # With the ties broken, where the order is defined.
    reference: str
    ordered: bool


class RandomQueries:
    def __init__(self, events: RandomEvents, seed: int) -> None:
        self.events = events
        self.tables = events.oracle.tables
        self.dice = random.Random(seed)

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def raw(self, table: Table, column: Column) -> Any:
        seen = [row[column.name] for row in self.events.rows[table.name]]
        values = [
            v
            for value in seen
            for v in ((value or []) if column.is_array else [value])
            if v is not None
        ]
        usual = self.events.usual[column.element]
        return self.dice.choice(values if values and self.chance(0.85) else usual)

    def value(self, table: Table, column: Column) -> str:
        text = text_of(column, self.raw(table, column), element=True) or ""
        if column.is_number and text[-1].isdigit() and self.chance(0.6):
            return text + (".5" if text.isdigit() and self.chance(0.15) else "")
        return literal(text)

    def pin(self, table: Table, column: Column, function: str = "") -> str:
        if column.is_array:
            return f"{self.value(table, column)} = ANY (t.{column.sql})"
        if self.chance(0.3) and not function:
            values = [literal(text_of(column, self.raw(table, column))) for _ in range(3)]
            return f"t.{column.sql} IN ({', '.join(values)})"
        return f"{function}(t.{column.sql}) = {self.value(table, column).lower() if function else self.value(table, column)}"

    def bound(self, table: Table, column: Column) -> str:
        if column.element in ("text", "varchar", "bpchar") and self.chance(0.4):
            prefix = str(self.raw(table, column))[: self.dice.randint(1, 2)]
            return f"t.{column.sql} LIKE " + literal(
                prefix.replace("\\", "\\\\").replace("%", "\\%") + "%"
            )
        if self.chance(0.2):
            return f"t.{column.sql} BETWEEN {self.value(table, column)} AND {self.value(table, column)}"
        sign = self.dice.choice(["<", "<=", ">", ">=", "="])
        return f" {sign} ".join(self.dice.sample([f"t.{column.sql}", self.value(table, column)], 2))

    def access(self, table: Table) -> tuple[list[str], Column | None]:
        """Conditions that an index serves, and the column that it is ordered by."""
        indexes = list(table.settings.get("indexes", {}).values())
        way: Any = self.dice.choice(["scan", "key", *table.uniques, *table.parents, *indexes * 3])
        if isinstance(way, dict):
            order = table.columns.get(way.get("order", ""))
            bounds = (
                [self.bound(table, order) for _ in range(self.dice.randrange(3))] if order else []
            )
            return [self.pin(table, column) for column in table.by(way)] + bounds, order
        if not isinstance(way, str):
            predicate = way.predicate.replace("(", "(t.")
            return [
                predicate,
                *(self.pin(table, column, "lower" * way.lower) for column in way.columns),
            ], None
        columns = {"scan": [], "key": table.key}.get(way)
        return [
            self.pin(table, column)
            for column in ([table.columns[way]] if columns is None else columns)
        ], None

    def join(self, table: Table) -> tuple[Table, str] | None:
        joins = [
            (other, f"{child_alias}.{quote(column)} = {parent_alias}.{quote(referred)}")
            for other in self.tables.values()
            for child, parent, child_alias, parent_alias in (
                (table, other, "t", "o"),
                (other, table, "o", "t"),
            )
            for column, (name, referred) in child.parents.items()
            if name == parent.name
        ]
        return self.dice.choice(joins) if joins and self.chance(0.25) else None

    def total(self, table: Table) -> Query:
        counter = self.dice.choice(list(table.settings["counters"].values()))
        what = f"sum({counter['sum']})" if "sum" in counter else "count(*)"
        # A counter does not answer for a numeric whose scale varies.
        by = [] if counter.get("sum") == "exact" else table.by(counter)
        where = [
            self.pin(table, c)
            if c.is_array
            else f"t.{c.sql} = {literal(text_of(c, self.raw(table, c)))}"
            for c in by
        ]
        sql = f"SELECT {what} FROM {table.sql} t WHERE {' AND '.join(['true', *where])}"
        return Query(sql, sql, False)

    def query(self) -> Query:
        table = self.dice.choice(
            [t for t in self.tables.values() for _ in range(1 + len(t.settings.get("indexes", {})))]
        )
        if "counters" in table.settings and self.chance(0.12):
            return self.total(table)
        conditions, indexed = self.access(table)
        plain = [c for c in table.columns.values() if not c.is_array and c.element not in UNORDERED]
        if conditions and self.chance(0.3):
            column = self.dice.choice(plain)
            conditions.append(
                self.dice.choice([self.bound(table, column), f"t.{column.sql} IS NOT NULL"])
            )
        documents = [column for column in table.columns.values() if column.is_json]
        if conditions and documents and self.chance(0.2):
            test = self.dice.choice(["IS NULL", "IS NOT NULL"])
            conditions.append(f"t.{self.dice.choice(documents).sql} {test}")
        sort = [indexed] if indexed and (not conditions or self.chance(0.8)) else []
        if self.chance(0.25):
            sort.append(self.dice.choice(plain if conditions or indexed else table.key))
        source, keys = f"{table.sql} t", [f"t.{column.sql}" for column in table.key]
        if joined := self.join(table):
            other, on = joined
            keys += [f"o.{column.sql}" for column in other.key]
            if self.chance(0.5):
                source += f" JOIN {other.sql} o ON {on}"
            else:
                source += f", {other.sql} o"
                conditions.append(on)
        tail = f"FROM {source} WHERE {' AND '.join(['true', *conditions])}"
        if not sort:
            exact = [c for c in plain if c.element in ("int2", "int4", "int8", "numeric")]
            sums = "".join(f", sum(t.{column.sql})" for column in exact[-1:])
            what = "t.*" if self.chance(0.7) else "count(*)" + sums
            return Query(f"SELECT {what} {tail}", f"SELECT {what} {tail}", False)
        directions = [self.dice.choice(["ASC", "DESC"]) for _ in sort]
        nulls = self.dice.choice(["", "", "", "NULLS FIRST", "NULLS LAST"])
        order = ", ".join(
            f"t.{column.sql} {direction} {nulls}"
            for column, direction in zip(sort, directions, strict=True)
        )
        ties = "".join(f", {key} {directions[-1]}" for key in keys)
        page = self.dice.choice(
            ["", "LIMIT 1", "LIMIT 3", "LIMIT 4 OFFSET 2", "OFFSET 5", "LIMIT 10"]
        )
        select = (
            f"SELECT {'*' if self.chance(0.7) else 't.' + table.key[0].sql} {tail} ORDER BY {order}"
        )
        return Query(f"{select} {page}", f"{select}{ties} {page}", True)

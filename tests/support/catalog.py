"""What the tests need to know of a schema, read without cellsync's help."""

import tomllib
from dataclasses import dataclass, field
from typing import Any

import psycopg

Connection = psycopg.Connection[Any]

LARGEST = {"int2": 2**15 - 1, "int4": 2**31 - 1, "int8": 2**63 - 1}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass
class Column:
    name: str
    declared: str
    base: str  # Without a domain.
    element: str  # The name in pg_type, under arrays and domains; "enum" for any enum.
    is_array: bool
    not_null: bool
    default: str | None
    sequence: str | None

    @property
    def sql(self) -> str:
        return quote(self.name)

    @property
    def is_json(self) -> bool:
        return self.element in ("json", "jsonb")

    @property
    def is_integer(self) -> bool:
        """Or an array of integers."""
        return self.element in LARGEST

    @property
    def is_number(self) -> bool:
        return not self.is_array and self.element.startswith(
            ("int2", "int4", "int8", "numeric", "float")
        )

    @property
    def is_volatile(self) -> bool:
        return self.default in ("now()", "CURRENT_DATE", "LOCALTIME", "gen_random_uuid()")

    def key_text(self, value: str | None = None) -> str:
        """SQL for the text that stands in keys, in which equal values are spelt alike."""
        value = value or self.sql
        return f"to_jsonb({f'trim_scale({value})' if self.base == 'numeric' else value}) #>> '{{}}'"


@dataclass
class Unique:
    columns: list[Column]
    lower: bool
    predicate: str
    nulls_equal: bool


@dataclass
class Table:
    name: str
    sql: str
    settings: dict[str, Any]
    columns: dict[str, Column] = field(default_factory=dict)
    key: list[Column] = field(default_factory=list)
    uniques: list[Unique] = field(default_factory=list)
    parents: dict[str, tuple[str, str]] = field(default_factory=dict)  # Column to table and column.
    unenforced_parents: dict[str, tuple[str, str]] = field(default_factory=dict)  # NOT ENFORCED.

    @property
    def layout(self) -> str:
        return str(self.settings.get("layout", "hash"))

    @property
    def is_collection(self) -> bool:
        return self.layout in ("map", "set")

    @property
    def others(self) -> list[Column]:
        return [column for column in self.columns.values() if column not in self.key]

    def by(self, grouping: dict[str, Any]) -> list[Column]:
        names = grouping.get("by", [])
        return [self.columns[name] for name in ([names] if isinstance(names, str) else names)]


COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod),
       CASE e.typtype WHEN 'd' THEN format_type(e.typbasetype, e.typtypmod) || repeat('[]', (t.typcategory = 'A')::int)
            ELSE format_type(atttypid, atttypmod) END,
       CASE b.typtype WHEN 'e' THEN 'enum' ELSE b.typname::text END, t.typcategory = 'A', attnotnull,
       pg_get_expr(adbin, adrelid),
       coalesce(pg_get_serial_sequence(attrelid::regclass::text, attname),
                'public.' || substring(pg_get_expr(adbin, adrelid) FROM '^nextval..([a-z_]+)'))
FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
JOIN pg_type t ON t.oid = atttypid
JOIN pg_type e ON e.oid = CASE t.typcategory WHEN 'A' THEN t.typelem ELSE t.oid END
JOIN pg_type b ON b.oid = CASE e.typtype WHEN 'd' THEN e.typbasetype ELSE e.oid END
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""

UNIQUES = """
SELECT ARRAY(SELECT coalesce(attname::text, substring(pg_get_expr(indexprs, indrelid) FROM 'lower..([a-z]+)'))
             FROM unnest(indkey) WITH ORDINALITY k(n, place)
             LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, n) ORDER BY place),
       indexprs IS NOT NULL, coalesce(pg_get_expr(indpred, indrelid), 'true'),
       coalesce((to_jsonb(pg_index) -> 'indnullsnotdistinct')::boolean, false) -- New in version 15.
FROM pg_index WHERE indrelid = %s::regclass AND indisunique ORDER BY indisprimary DESC, indimmediate DESC
"""

PARENTS = """
SELECT c.attname, confrelid::regclass::text, p.attname,
       coalesce((to_jsonb(pg_constraint) -> 'conenforced')::boolean, true) -- New in version 18.
FROM pg_constraint
JOIN pg_attribute c ON (c.attrelid, c.attnum) = (conrelid, conkey[1])
JOIN pg_attribute p ON (p.attrelid, p.attnum) = (confrelid, confkey[1])
WHERE conrelid = %s::regclass AND contype = 'f'
"""


def read_tables(connection: Connection, tables_toml: str) -> dict[str, Table]:
    tables = {}
    for name, settings in tomllib.loads(tables_toml)["tables"].items():
        table = tables[name] = Table(name, settings.get("source", name), settings)
        table.columns = {row[0]: Column(*row) for row in connection.execute(COLUMNS, [table.sql])}
        for columns, *rest in connection.execute(UNIQUES, [table.sql]):
            table.uniques.append(Unique([table.columns[column] for column in columns], *rest))
        table.key = table.uniques.pop(0).columns
    names = {table.sql: name for name, table in tables.items()}
    for table in tables.values():
        for column, parent, referred, enforced in connection.execute(PARENTS, [table.sql]):
            parents = table.parents if enforced else table.unenforced_parents
            parents[column] = (names[parent], referred)
    return tables

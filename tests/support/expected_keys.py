"""The keys that docs/redis-keys.md promises for a database, worked out in SQL."""

from collections import defaultdict
from typing import Any

from support.catalog import Column, Table
from support.oracle import Oracle, literal

Keys = dict[str, Any]

INTERNAL = ("cellsync::", "::refs:", "::nulls:", "::counterParts:", "::maxKey")
ORDERED_BY_MEMBER = ("text", "varchar", "bpchar", "uuid", "bytea")
NULL_MARK = '"(null)"'


def documented(keys: Keys) -> Keys:
    return {
        name: value for name, value in keys.items() if not any(mark in name for mark in INTERNAL)
    }


def joined(parts: list[str]) -> str:
    return ":".join(part.replace("%", "%25").replace(":", "%3A") or "%" for part in parts)


def field(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else joined(parts)


def texts(expressions: list[str]) -> str:
    return f"ARRAY[{', '.join(expressions)}]::text[]"


def marked(value: str) -> str:
    return f"CASE WHEN {value}::jsonb = 'null' THEN '{NULL_MARK}' ELSE {value}::jsonb END"


def marked_json(column: Column) -> str:
    """SQL for a JSON column's value, with a mark for each JSON null that could be taken for NULL."""
    if not column.is_array:
        return f"to_jsonb({column.sql})" if column.not_null else marked(column.sql)
    elements = f"unnest({column.sql}) WITH ORDINALITY e(item, place) ORDER BY place"
    array = f"to_jsonb(ARRAY(SELECT {marked('item')} FROM {elements}))"
    return f"CASE WHEN {column.sql} IS NOT NULL THEN {array} END"


def stored_text(json: str) -> str:
    """In Redis, JSON's null is told from NULL by a space after it."""
    return f"replace(({json})::text, '{NULL_MARK}', 'null ')"


def field_text(column: Column) -> str:
    if column.is_json and column.is_array:
        return stored_text(marked_json(column))
    return f"to_jsonb({column.sql})" + (
        "::text" if column.is_json or column.is_array else " #>> '{}'"
    )


def row_text(table: Table) -> str:
    left_out = texts([literal(column.name) for column in table.key if table.is_collection])
    members = [f"{literal(c.name)}, {marked_json(c)}" for c in table.others if c.is_json]
    return stored_text(f"(to_jsonb(t) - {left_out}) || jsonb_build_object({', '.join(members)})")


def score(column: Column) -> str:
    if column.element == "enum":
        return f"array_position(enum_range({column.sql}), {column.sql}) - 1"
    if column.element == "interval":
        length = f"{column.sql} - extract(year FROM {column.sql}) * interval '5.25 days'"
        return f"extract(epoch FROM CASE WHEN isfinite({column.sql}) THEN {length} ELSE {column.sql} END) * 1000000"
    if column.is_number:
        return f"replace({column.sql}::text, 'NaN', 'inf')"
    return f"extract(epoch FROM {column.sql}) * 1000000"


class ExpectedKeys:
    """Which cell a row is in is cellsync's choice, so that is taken from the finder."""

    def __init__(self, oracle: Oracle, finder: Keys) -> None:
        self.oracle = oracle
        self.finder = finder
        self.servers: dict[str, Keys] = defaultdict(dict)
        for table in oracle.tables.values():
            self.add_rows(table)
            self.add_unique_values(table)
            for name, index in table.settings.get("indexes", {}).items():
                self.add_index(table, name, index)
            for name, counter in table.settings.get("counters", {}).items():
                self.add_counter(table, name, counter)

    def home(self, table: Table, key: list[str]) -> Keys:
        if owner := table.settings.get("owner"):
            return self.home(self.oracle.tables[owner], key[:1])
        if table.is_collection or table.settings.get("place") == "common":
            return self.servers["common"]
        name = f"{table.name}::cell:{joined(key)}"
        self.servers["finder"][name] = self.finder[name]
        return self.servers["cell" + self.finder[name]]

    def select(self, table: Table, what: str, rest: str = "") -> list[Any]:
        key = texts([column.key_text() for column in table.key])
        return self.oracle.query(f"SELECT {key}, {what} FROM {table.sql} t {rest}")

    def add_rows(self, table: Table) -> None:
        others = table.others
        if table.layout == "hash":
            content = texts([field_text(column) for column in table.columns.values()])
        elif table.layout == "map" and len(others) == 1 and others[0].not_null:
            content = field_text(others[0])
        else:
            content = row_text(table)
        rows = self.select(table, content)
        self.servers["common"][f"{table.name}::count"] = str(len(rows))
        owner = table.settings.get("owner")
        for key, value in rows:
            home = self.home(table, key)
            if owner or not table.is_collection:
                home.setdefault(f"{table.name}::keys", set()).add(
                    joined(key[:1] if table.is_collection else key)
                )
            collection = f"{owner}:{joined(key[:1])}:{table.name}" if owner else table.name
            if table.layout == "set":
                home.setdefault(collection, set()).add(field(key[bool(owner) :]))
            elif table.layout == "map":
                home.setdefault(collection, {})[field(key[bool(owner) :])] = value
            elif table.layout == "json":
                home[f"{table.name}:{joined(key)}"] = value
            else:
                pairs = zip(table.columns, value, strict=True)
                home[f"{table.name}:{joined(key)}"] = {
                    name: text for name, text in pairs if text is not None
                }

    def add_unique_values(self, table: Table) -> None:
        for unique in table.uniques:
            label = ":".join(f"lower({c.name})" if unique.lower else c.name for c in unique.columns)
            values = texts(
                [f"lower({c.sql})" if unique.lower else c.key_text() for c in unique.columns]
            )
            for key, parts in self.select(table, values, f"WHERE {unique.predicate}"):
                if unique.nulls_equal or None not in parts:
                    owners = self.servers["common"].setdefault(
                        f"{table.name}::keyFinder:{label}", {}
                    )
                    owners[field(["\0" if part is None else part for part in parts])] = joined(key)

    @staticmethod
    def groups(table: Table, grouping: dict[str, Any]) -> tuple[str, str]:
        """SQL for a row's group, and the FROM item that gives a row one group for each element."""
        by = table.by(grouping)
        spread = "".join(
            f", LATERAL (SELECT DISTINCT unnest({c.sql})) u(element)" for c in by if c.is_array
        )
        return texts(
            [column.key_text("element" if column.is_array else None) for column in by]
        ), spread

    def add_index(self, table: Table, name: str, index: dict[str, Any]) -> None:
        group, spread = self.groups(table, index)
        order = table.columns.get(index.get("order", ""))
        by_member = order and order.element in ORDERED_BY_MEMBER
        place = "0" if not order else order.key_text() if by_member else score(order)
        for key, parts, value in self.select(table, f"{group}, {place}", spread):
            if None in parts or value is None:
                continue
            home = self.home(table, key)
            index_key = f"{table.name}::index:{joined([name, *parts])}"
            if not order:
                home.setdefault(index_key, set()).add(joined(key))
            elif by_member:
                text = value.rstrip(" ") if order.element == "bpchar" else value
                home.setdefault(index_key, {})[f"{text}\0{joined(key)}"] = 0.0
            else:
                home.setdefault(index_key, {})[joined(key)] = float(value)

    def add_counter(self, table: Table, name: str, counter: dict[str, Any]) -> None:
        group, spread = self.groups(table, counter)
        summed = table.columns.get(counter.get("sum", ""))
        total = summed.key_text(f"sum({summed.sql})") if summed else "count(*)::text"
        counter_key = f"{table.name}::counter:{name}"
        for parts, value in self.oracle.query(
            f"SELECT {group}, {total} FROM {table.sql} t {spread} GROUP BY 1"
        ):
            if None in parts or value is None or float(value) == 0:
                continue
            if parts:
                self.servers["common"].setdefault(counter_key, {})[field(parts)] = value
            else:
                self.servers["common"][counter_key] = value

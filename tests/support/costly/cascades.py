"""Rows that many others refer to."""

from support.costly.meter import Cost, Meter, expect, rejections
from support.events import delete, insert

OWNERS = """
CREATE TABLE account (id int PRIMARY KEY);
CREATE TABLE item (
  account_id int REFERENCES account ON DELETE CASCADE, id int, {values} PRIMARY KEY (account_id, id));
INSERT INTO account SELECT generate_series(1, {owners});
INSERT INTO item SELECT account.id, n FROM account, generate_series(1, {items_each}) n
"""
ITEMS_OF_A_DELETED_OWNER = 100


def owners_and_items(owners: int, items_each: int, layout: str) -> tuple[str, str]:
    """A schema and its tables. Items in the hash layout are spread over the cells."""
    values = "" if layout == "set" else "quantity int NOT NULL DEFAULT 1,"
    owner = "" if layout == "hash" else 'owner = "account"'
    return (
        OWNERS.format(owners=owners, items_each=items_each, values=values),
        f'[tables.account]\n[tables.item]\nlayout = "{layout}"\n{owner}',
    )


def refused_deletes(meter: Meter, children: int, deletes: int = 120, layout: str = "hash") -> Cost:
    """There must be more children than one event may change."""
    d = meter.deploy(*owners_and_items(1, children, layout))
    cost = meter.backlog(d, [delete("account", 1)] * deletes)
    expect(rejections(d), {"too_large": deletes}, "rejections")
    expect(d.one("SELECT count(*) FROM item"), children, "children")
    d.verify()
    return cost


def chain_delete(meter: Meter, length: int) -> Cost:
    schema = f"""
    CREATE TABLE reply (id int PRIMARY KEY, parent_id int REFERENCES reply ON DELETE CASCADE);
    CREATE INDEX ON reply (parent_id);
    INSERT INTO reply SELECT n, nullif(n - 1, 0) FROM generate_series(1, {length}) n;
    INSERT INTO reply VALUES (0, NULL)
    """
    d = meter.deploy(schema, "[tables.reply]")
    cost = meter.backlog(d, [delete("reply", 1)])
    expect(d.sql("SELECT id FROM reply"), [(0,)], "the rows left")
    d.verify()
    return cost


def joins_and_leaves(meter: Meter, events: int, owners: int = 1) -> Cost:
    """All join, and then all leave. Each set has one member that stays."""
    d = meter.deploy(*owners_and_items(owners, 1, "set"))
    keys = [{"account_id": 1 + n % owners, "id": 2 + n} for n in range(events // 2)]
    joins = [insert("item", **key) for key in keys]
    leaves = [delete("item", key) for key in keys]
    cost = meter.backlog(d, joins + leaves)
    expect(rejections(d), {}, "rejections")
    expect(d.sql("SELECT id, count(*) FROM item GROUP BY id"), [(1, owners)], "the members left")
    d.verify()
    return cost


def owner_deletes(meter: Meter, owners: int) -> Cost:
    d = meter.deploy(*owners_and_items(owners + 1, ITEMS_OF_A_DELETED_OWNER, "hash"))
    cost = meter.backlog(d, [delete("account", n + 1) for n in range(owners)])
    left = d.sql("SELECT account_id, count(*) FROM item GROUP BY account_id")
    expect(left, [(owners + 1, ITEMS_OF_A_DELETED_OWNER)], "the items left")
    d.verify()
    return cost

"""Many changes to one key, unique value or foreign key, all in one flush."""

from support.costly.meter import Cost, Meter, expect, produce, rejections
from support.deployment import Deployment
from support.events import Op, delete, incr, insert, update
from support.holding import await_held_flush, flushes_held

# Large enough for PostgreSQL to use the indexes.
ACCOUNTS = 5000
SCHEMA = f"""
CREATE TABLE guild (id int PRIMARY KEY, level int);
CREATE TABLE account (
  id int PRIMARY KEY, name text UNIQUE, guild_id int REFERENCES guild, gold int NOT NULL DEFAULT 0);
INSERT INTO guild SELECT generate_series(1, 7);
INSERT INTO account SELECT n, 'player ' || n FROM generate_series(1, {ACCOUNTS}) n
"""
TABLES = "[tables.guild]\n[tables.account]"


def in_one_flush(meter: Meter, events: list[Op]) -> tuple[Deployment, Cost]:
    """The events pile up behind a table lock. The clock starts when it is released."""
    d = meter.deploy(SCHEMA, TABLES)
    with meter.daemon(d) as run:
        with flushes_held(d):
            produce(d, [incr("account", ACCOUNTS, gold=1)])
            await_held_flush(d)
            produce(d, [*events[:-1], events[-1] | {"id": "last"}])
            run.await_outcome("last")
        run.restart_clock()
        run.await_stored(1 + len(events))
    expect(rejections(d), {}, "rejections")
    d.verify()
    return d, run.cost


def renames(meter: Meter, changes: int) -> Cost:
    events = [update("account", 1, name=f"name {n + 1}") for n in range(changes)]
    d, cost = in_one_flush(meter, events)
    expect(d.one("SELECT name FROM account WHERE id = 1"), f"name {changes}", "the name")
    return cost


def guild_changes(meter: Meter, changes: int) -> Cost:
    guilds = [1 + n % 7 for n in range(changes)]
    d, cost = in_one_flush(meter, [update("account", 1, guild_id=guild) for guild in guilds])
    expect(d.one("SELECT guild_id FROM account WHERE id = 1"), guilds[-1], "the guild")
    return cost


def inserts_and_deletes(meter: Meter, changes: int) -> Cost:
    """In a table that another refers to, where a delete may have consequences."""
    events = [insert("guild", id=0)]
    for n in range(changes // 2):
        events += [delete("guild", 0), insert("guild", id=0, level=n + 1)]
    d, cost = in_one_flush(meter, events)
    expect(d.one("SELECT level FROM guild WHERE id = 0"), changes // 2, "the last row's level")
    return cost


def name_swaps(meter: Meter, swaps: int) -> Cost:
    first, second = "player 1", "player 2"
    events = []
    for _ in range(swaps):
        first, second = second, first
        ops = [
            update("account", 1, name="spare"),
            update("account", 2, name=second),
            update("account", 1, name=first),
        ]
        events.append({"ops": [*ops, incr("account", 2, gold=1)]})
    d, cost = in_one_flush(meter, events)
    rows = d.sql("SELECT name, gold FROM account WHERE id <= 2 ORDER BY id")
    expect(rows, [(first, 0), (second, swaps)], "the two rows")
    return cost

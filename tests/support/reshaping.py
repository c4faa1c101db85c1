"""A schema, and changes to it."""

from support.deployment import Deployment

SCHEMA = """
CREATE TABLE team (id int PRIMARY KEY);
CREATE TABLE account (
    id serial PRIMARY KEY, gold int NOT NULL DEFAULT 0, name text CONSTRAINT named UNIQUE, note text,
    team_id int CONSTRAINT in_team REFERENCES team, rank int);
CREATE TABLE item (account_id int REFERENCES account ON DELETE CASCADE, kind text, count int NOT NULL, PRIMARY KEY (account_id, kind));
CREATE TABLE spare (id int PRIMARY KEY);
INSERT INTO team VALUES (1);
INSERT INTO spare VALUES (1);
INSERT INTO account (gold, name, note, team_id, rank) SELECT n, n, n, 1, nullif(n, 3) FROM generate_series(1, 50) n;
INSERT INTO item SELECT id, 'sword', 1 FROM account;
"""
TABLES = """
[tables.team]
[tables.item]
layout = "map"
owner = "account"
[tables.account]
indexes.by_rank = { order = "rank" }
counters.team_gold = { by = "team_id", sum = "gold" }
"""
BY_RANK = 'indexes.by_rank = { order = "rank" }'
PAUSE = "mark Redis as not ready meanwhile"
ITEM = '[tables.item]\nlayout = "map"\nowner = "account"'

# What is altered in SQL, what is replaced in the configuration, and the plan that follows.
CHANGES = {
    "column added": (
        "ALTER TABLE account ADD title text NOT NULL DEFAULT 'new'",
        None,
        ["rewrite the rows of account"],
    ),
    "column dropped": ("ALTER TABLE account DROP note", None, ["rewrite the rows of account"]),
    "column renamed": (
        "ALTER TABLE account RENAME note TO remark",
        None,
        ["rewrite the rows of account"],
    ),
    "column made anew": (
        "ALTER TABLE account DROP note, ADD note text",
        None,
        ["rewrite the rows of account"],
    ),
    "type changed": (
        "ALTER TABLE account ALTER gold TYPE numeric(9, 2)",
        None,
        [
            "rewrite the rows of account",
            "delete counter team_gold of account",
            "build counter team_gold of account",
            PAUSE,
        ],
    ),
    "map gains a column": (
        "ALTER TABLE item ADD worn boolean",
        None,
        ["load table item anew", PAUSE],
    ),
    "table added": ("", ("[tables.team]", "[tables.team]\n[tables.spare]"), ["load table spare"]),
    "table dropped": (
        "DROP TABLE item",
        (ITEM, ""),
        ["delete table item from Redis, and remove its guard"],
    ),
    "table renamed": (
        "ALTER TABLE item RENAME TO stock",
        ("[tables.item]", '[tables.item]\nsource = "stock"'),
        ["load table item anew", PAUSE],
    ),
    "index added": (
        "",
        (BY_RANK, BY_RANK + '\nindexes.by_gold = { by = "team_id", order = "gold" }'),
        ["build index by_gold of account"],
    ),
    "index dropped": ("", (BY_RANK, ""), ["delete index by_rank of account"]),
    "index changed": (
        "",
        ('order = "rank"', 'by = "rank"'),
        ["delete index by_rank of account", "build index by_rank of account", PAUSE],
    ),
    "counter added": (
        "",
        (BY_RANK, BY_RANK + '\ncounters.all = { sum = "gold" }'),
        ["build counter all of account"],
    ),
    "counter dropped": ("", ("counters.team_gold", "#"), ["delete counter team_gold of account"]),
    "unique added": (
        "ALTER TABLE account ADD UNIQUE (name, rank)",
        None,
        ["build the finder of name:rank of account"],
    ),
    "unique dropped": (
        "ALTER TABLE account DROP CONSTRAINT named",
        None,
        ["delete the finder of name of account"],
    ),
    "check added": ("ALTER TABLE account ADD CHECK (gold < 1000)", None, []),
    "foreign key added": (
        "ALTER TABLE account ADD CONSTRAINT above FOREIGN KEY (rank) REFERENCES account",
        None,
        ["build the reverse index of above of account"],
    ),
    "foreign key dropped": (
        "ALTER TABLE account DROP CONSTRAINT in_team",
        None,
        ["delete the reverse index of in_team of account"],
    ),
    "layout changed": (
        "",
        (BY_RANK, BY_RANK + '\nlayout = "json"'),
        ["load table account anew", PAUSE],
    ),
    "place changed": (
        "",
        (BY_RANK, BY_RANK + '\nplace = "common"'),
        ["load table account anew", "load table item anew", PAUSE],
    ),
    "guard lost": (
        "DROP TRIGGER cellsync_guard ON team; INSERT INTO team VALUES (2)",
        None,
        ["load table team anew", PAUSE],
    ),
}


def edit(d: Deployment, old: str, new: str) -> None:
    d.tables = d.tables.replace(old, new)
    d.configure()


def assert_as_replay_leaves_it(d: Deployment) -> None:
    keys = d.keys()
    d.cli("verify")
    d.stack.empty_redis()
    d.cli("replay")
    if d.keys() != keys:
        raise AssertionError("a rebuild gives other keys")

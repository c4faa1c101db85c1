"""Indexes over several columns, and partial ones. CELLSYNC_RANKINGS sets how many random tables."""

import os
import random

import pytest
from support.api import Api
from support.cold import EAGER
from support.deployment import example, loads
from support.events import call, delete, insert, update
from support.manual import code_blocks, redis_cli
from support.oracle import literal

RANKINGS = int(os.environ.get("CELLSYNC_RANKINGS", "6"))
SEED = int(os.environ.get("CELLSYNC_SEED", "1"))
ROWS = 150
# Few values, so that many rows tie.
VALUES = {
    "i bigint": [
        "0",
        "-1",
        "255",
        "256",
        "-257",
        "9007199254740993",
        "9007199254740992",
        "-9223372036854775808",
    ],
    "n numeric": [
        "0",
        "1.0",
        "1.00",
        "1.01",
        "-0.001",
        "-10",
        "0.5",
        "100000000000000000000.1",
        "NaN",
    ],
    "f float8": ["0", "-0", "1e-300", "-1.5", "Infinity", "-Infinity", "NaN"],
    'w text COLLATE "C"': ["", "a", "a ", "ab", "a.b", "B", "서울", "~"],
    'c char(3) COLLATE "C"': ["a", "a b", "b"],
    "t timestamptz": [
        "2026-01-01 00:00:00.000001+00",
        "2026-01-01 00:00+00",
        "1969-12-31 00:00+00",
        "infinity",
        "-infinity",
    ],
    "d date": ["infinity", "2026-01-01", "0044-03-15 BC"],
    "v interval": ["1 day", "24:00:00", "-1 mon"],
    "b boolean": ["true", "false"],
    "m mood": ["sad", "ok", "glad"],
    "u uuid": ["00000000-0000-0000-0000-000000000001", "f0000000-0000-0000-0000-000000000000"],
}
CHOICES = {declared.split()[0]: values for declared, values in VALUES.items()}
CHOICES |= {"id": [str(n) for n in range(0, ROWS, 7)], "g": ["1", "2"]}
SCHEMA = f"""CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE TABLE r (id int PRIMARY KEY, g int, shown boolean NOT NULL DEFAULT true, {", ".join(VALUES)})"""


class Ranking:
    def __init__(self, dice):
        self.dice = dice
        columns = dice.sample(
            [name for name in CHOICES if name not in ("id", "g")], dice.randint(1, 3)
        )
        # Each column, whether it descends, and whether its NULLs come first.
        self.keys = [
            (name, (down := dice.random() < 0.5), down ^ (dice.random() < 0.2)) for name in columns
        ]
        self.is_grouped, self.is_partial = dice.random() < 0.5, dice.random() < 0.4

    @staticmethod
    def words(keys):
        return [
            f"{name} {'desc' if down else 'asc'} nulls {'first' if first else 'last'}"
            for name, down, first in keys
        ]

    def setting(self):
        more = ', by = "g"' * self.is_grouped + ', where = "shown AND id <> 7"' * self.is_partial
        return f"{{ order = {self.words(self.keys)}{more} }}"

    def test(self):
        name = self.dice.choice([key[0] for key in self.keys] * 4 + list(CHOICES))
        one, other = (literal(self.dice.choice(CHOICES[name])) for _ in range(2))
        sign = self.dice.choice(["=", "=", "<", "<=", ">", ">=", "<>"])
        return self.dice.choice([
            *[f"{name} {sign} {one}"] * 6, f"{one} {sign} {name}", f"{name} IS NULL", f"{name} IS NOT NULL",
            f"{name} IN ({one}, {other})", f"{name} BETWEEN {one} AND {other}", f"({name}, id) {sign} ({one}, 70)",
            "w LIKE 'a%'", "b", "i > 0.5",
        ])  # fmt: skip

    def condition(self, depth):
        if depth == 0 or self.dice.random() < 0.2:
            return self.test()
        parts = (self.condition(depth - 1) for _ in range(2))
        return (
            self.dice.choice(["", "", "", "NOT "])
            + f"({self.dice.choice([' AND ', ' OR ']).join(parts)})"
        )

    def query(self):
        conditions = [self.condition(3)] * (self.dice.random() < 0.8)
        conditions += [self.dice.choice(["g = 1", "g IN (1, 2)"])] * self.is_grouped
        conditions += ["shown", "id <> 7"] * self.is_partial
        rest = f"FROM r WHERE {' AND '.join(conditions) or 'true'}"
        if (self.is_grouped or self.is_partial) and self.dice.random() < 0.4:
            return f"SELECT count(*) {rest}"
        keys = self.keys[: self.dice.choice([1, 3, 3])]
        keys = [*keys, ("id", *[keys[-1][1] ^ (self.dice.random() < 0.2)] * 2)]
        if self.dice.random() < 0.5:
            keys = [(name, not down, not first) for name, down, first in keys]
        limit = self.dice.choice(["", "LIMIT 1", "LIMIT 10", "LIMIT 5 OFFSET 7"])
        shown = ", ".join(["id", *(key[0] for key in self.keys), *["g"] * self.is_grouped])
        return f"SELECT {shown} {rest} ORDER BY {', '.join(self.words(keys))} {limit}"


def random_values(dice, names):
    return {name: dice.choice([*CHOICES[name], None]) for name in names} | {
        "shown": dice.random() < 0.8
    }


@pytest.mark.parametrize("seed", range(SEED, SEED + RANKINGS))
def test_random_queries_equal_postgres(deploy, seed):
    dice = random.Random(seed)
    rankings = [Ranking(dice) for _ in range(5)]
    tables = "[tables.r]\n" + f'evict_after = "{EAGER}"\n' * (seed % 3 == 0)
    tables += "".join(
        f"indexes.x{number} = {one.setting()}\n" for number, one in enumerate(rankings)
    )
    print(tables)
    d = deploy(SCHEMA, tables)
    d.start()
    api, names = Api(d).ready(), [name for name in CHOICES if name != "id"]
    d.apply(*(insert("r", id=key, **random_values(dice, names)) for key in range(ROWS)))
    d.apply(
        *(
            update("r", dice.randrange(ROWS), **random_values(dice, dice.sample(names, 3)))
            for _ in range(300)
        )
    )
    d.apply(*(delete("r", key) for key in dice.sample(range(ROWS), 10)))
    if seed % 2 == 0:
        d.cli("rebalance", "--drain", "1", "--rate", "1000000")
    d.verify()
    for _ in range(500):
        sql = dice.choice(rankings).query()
        expected = [loads(row) for (row,) in d.sql(f"SELECT to_jsonb(q)::text FROM ({sql}) q")]
        assert repr(api.ok("/v1/query", {"sql": sql})["rows"]) == repr(expected), sql


SCORES = """
CREATE TABLE score (id int PRIMARY KEY, season int NOT NULL, best int NOT NULL, at int NOT NULL, gold int NOT NULL);
INSERT INTO score SELECT n, 1, 50, n / 3, n FROM generate_series(1, 3000) n;
CREATE FUNCTION rich(which int) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM score WHERE season = which AND gold > 2995';
CREATE FUNCTION everyone(which int) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM score WHERE season = which';
"""
RANKED = """[tables.score]
indexes.ranking = { by = "season", order = ["best desc", "at"] }
indexes.by_gold = { order = "gold" }
"""
AHEAD = "season = $1 AND (best > $2 OR (best = $2 AND (at, id) < ($3, $4)))"
BEHIND = "season = $1 AND best <= $2 AND (best < $2 OR at > $3 OR (at = $3 AND id > $4))"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT id FROM score WHERE season = 1 ORDER BY best DESC LIMIT 3", [1, 2, 3]),
        (f"SELECT count(*) FROM score WHERE {AHEAD}", [1500]),
        (f"SELECT id FROM score WHERE {AHEAD} ORDER BY best, at DESC LIMIT 3", [1500, 1499, 1498]),
        (
            f"SELECT id FROM score WHERE {BEHIND} ORDER BY best DESC, at, id LIMIT 3",
            [1502, 1503, 1504],
        ),
        ("SELECT count(*) FROM score WHERE gold > 1000 AND gold >= 1000", [2000]),
    ],
    ids=["top", "rank", "above", "next-page", "rank-by-one-column"],
)
def test_ties_cost_nothing(deploy, sql, expected):
    d = deploy(SCORES, RANKED)
    arguments = ["1", "50", "500", "1501"] * ("$1" in sql)

    def sent_by_cells():
        return sum(cell.info("stats")["total_net_output_bytes"] for cell in d.cells.values())

    before = sent_by_cells()
    lines = d.cli("query", sql, *arguments, "--json").stdout.splitlines()
    assert [value for line in lines for value in loads(line).values()] == expected
    # The members of all that tie would take 100 KB.
    assert sent_by_cells() - before < 50_000


def test_a_partial_index_serves_only_those_that_ask_for_its_rows(deploy):
    tables = '[tables.score]\nindexes.rich = {{ by = "season", where = "gold > {}" }}\n[functions]\nrich = {{}}\neveryone = {{}}'
    d = deploy(SCORES, tables.format(0))
    d.tables = tables.format(2995)
    d.configure()
    d.cli("migrate")
    d.start()
    assert sum(cell.scard("score::index:rich:1") for cell in d.cells.values()) == 5
    events = (
        call("rich", 1),
        update("score", 1, gold=5000),
        call("rich", 1),
        update("score", 3000, gold=0),
        call("rich", 1),
    )
    assert [(one["results"], "decided_by" in one) for one in d.apply(*events)[::2]] == [
        ([5], False),
        ([6], False),
        ([5], False),
    ]
    assert d.apply(call("everyone", 1))[0]["results"] == [3000]
    assert "no index" in d.cli("query", "SELECT id FROM score WHERE season = 1", code=2).stderr
    d.verify_and_replay()


def test_a_partial_index_does_not_serve_a_cast_of_another_scale(deploy):
    schema = """CREATE TABLE lot (id int PRIMARY KEY, item int, price numeric); INSERT INTO lot VALUES (1, 1, 0.3);
        CREATE FUNCTION priced() RETURNS bigint LANGUAGE sql AS
        'SELECT count(*) FROM lot WHERE item = 1 AND price::numeric(9, 2) > 0'"""
    index = 'indexes.i = { by = "item", where = "price::numeric(9, 0) > 0" }'
    d = deploy(schema, f"[tables.lot]\n{index}\n[functions.priced]")
    d.start()
    assert d.apply(call("priced"))[0]["results"] == [1]


def test_arguments_stay_as_they_are(deploy):
    texts = ["[clan]", "[a,b]", "", "-5", "' OR true --"]
    d = deploy("CREATE TABLE word (text text PRIMARY KEY)", "[tables.word]")
    d.start()
    d.apply(*(insert("word", text=text) for text in texts))
    printed = d.cli(
        "query", "SELECT * FROM word WHERE text IN ($1, $2, $3, $4, $5)", *texts, "--json"
    ).stdout
    assert sorted(loads(line)["text"] for line in printed.splitlines()) == sorted(texts)
    assert "$2" in d.cli("query", "SELECT * FROM word WHERE text = $1", "a", "b", code=2).stderr


def test_a_refusal_gives_the_ranking_to_add(deploy):
    d = deploy(SCORES, "[tables.score]")
    sql = "SELECT id FROM score WHERE season = 1 ORDER BY best DESC, at LIMIT 1"
    d.tables += "\n" + d.cli("query", sql, code=2).stderr.splitlines()[-1]
    assert '["best desc", "at"]' in d.tables
    d.configure()
    d.cli("migrate")
    assert d.cli("query", sql, "--json").stdout == '{"id": 1}\n'


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ('{ order = ["bset desc"] }', 'did you mean "best"'),
        ('{ order = ["best", "best desc"] }', "twice"),
        ("{ order = [] }", "at least one"),
        ('{ where = "gold" }', "boolean"),
        ("{ where = \"now() > '2020-01-01'\" }", "`where`"),
    ],
)
def test_an_index_that_cannot_work_is_refused(deploy, index, cause):
    d = deploy(SCORES, f"[tables.score]\nindexes.x = {index}", migrate=False)
    assert cause in d.cli("migrate", code=2).stderr


def test_the_guide(deploy):
    schema, tables = example("realm")
    schema += """INSERT INTO account (name) SELECT 'p' || n FROM generate_series(1, 4) n;
        INSERT INTO score SELECT n, 1, (ARRAY[50, 70, 50, 20])[n], to_timestamp(n) FROM generate_series(1, 4) n;"""
    d = deploy(schema, tables)
    api, player = Api(d).ready(), [1, 50, "1970-01-01T00:00:03Z", 3]
    top, *others = code_blocks("docs/rankings.md", "sql")
    assert api.query(top, 1) == [(70, "p2"), (50, "p1"), (50, "p3"), (20, "p4")]
    assert [api.query(sql, *player) for sql in others] == [[(2,)], [(50, 1), (70, 2)], [(20, 4)]]
    lines = "".join(code_blocks("docs/rankings.md", "redis")).splitlines()
    for command, expected in zip(lines[::2], lines[1::2], strict=True):
        assert redis_cli(d, command) == expected, command

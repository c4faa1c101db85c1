"""Random SQL and PL/pgSQL functions on a small game."""

import random
from typing import Any

SCHEMA = """
CREATE TYPE rank AS ENUM ('low', 'mid', 'top');
CREATE TABLE guild (id int PRIMARY KEY, name text UNIQUE, fame numeric(8,2) NOT NULL DEFAULT 0);
CREATE TABLE hero (id int PRIMARY KEY, name varchar(8) UNIQUE, gold bigint NOT NULL DEFAULT 50 CHECK (gold >= 0), level smallint,
    rank rank NOT NULL DEFAULT 'low', bag jsonb NOT NULL DEFAULT '{}', marks int[], born date, zone int,
    guild_id int REFERENCES guild ON DELETE SET NULL);
CREATE TABLE item (hero_id int REFERENCES hero ON DELETE CASCADE, kind int, n int NOT NULL DEFAULT 1 CHECK (n > 0),
    PRIMARY KEY (hero_id, kind));
CREATE TABLE mail (id serial PRIMARY KEY, hero_id int NOT NULL REFERENCES hero ON DELETE CASCADE, gold int, note text DEFAULT 'hi');
INSERT INTO guild SELECT n, 'g' || n, n FROM generate_series(1, 3) n;
INSERT INTO hero SELECT n, 'h' || n, 20 * n, nullif(n, 3), 'mid', '{"a": 1, "b": [1, 2]}', ARRAY[n, 2],
    '2020-01-30'::date + n, n % 2, 1 + n % 3
    FROM generate_series(1, 6) n;
INSERT INTO item SELECT h, k, h + k FROM generate_series(1, 6) h, generate_series(1, 3) k;
CREATE FUNCTION twice(n bigint, plus int DEFAULT 1) RETURNS bigint LANGUAGE sql IMMUTABLE STRICT AS 'SELECT n % 1000 * 2 + plus';
CREATE FUNCTION gold_of(who int) RETURNS bigint LANGUAGE sql STABLE BEGIN ATOMIC SELECT gold FROM hero WHERE id = who; END;
CREATE FUNCTION items_of(who int) RETURNS SETOF item LANGUAGE sql STABLE AS 'SELECT * FROM item WHERE hero_id = $1';
CREATE FUNCTION pay(who int, amount bigint, OUT balance bigint, OUT was_paid boolean) LANGUAGE plpgsql AS $$
BEGIN
  UPDATE hero SET gold = gold - amount WHERE id = who AND gold >= amount RETURNING gold INTO balance;
  was_paid := FOUND;
END $$;
CREATE FUNCTION hero_of(who int) RETURNS hero LANGUAGE plpgsql STABLE AS $$
DECLARE h hero; BEGIN SELECT * INTO h FROM hero WHERE id = who; RETURN h; END $$;
CREATE FUNCTION guild_of(which int) RETURNS guild LANGUAGE sql STABLE AS 'SELECT * FROM guild WHERE id = which';
CREATE FUNCTION down(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN IF n > 0 THEN RETURN n + down(n - 1); END IF; RETURN 0; END $$;
"""
TABLES = """
[tables.guild]
layout = "json"
[tables.hero]
indexes.by_zone = { by = "zone", order = "name" }
counters.guild_gold = { by = "guild_id", sum = "gold" }
[tables.item]
layout = "map"
owner = "hero"
[tables.mail]
indexes.by_gold = { by = "gold" }
"""
PARAMETERS = "a int, b int, t text, k bigint DEFAULT 3"

# In these, {i} is an integer, {w} a row's number, {x} text, {c} a condition, {n} a numeric, {j} jsonb, and {s} statements.
FORMS = {
    "i": [
        "{i} + {i}",
        "({i} - {i})",
        "({i}) % 7 * {w}",
        "({i}) / 2",
        "least({i}, {i})",
        "greatest({i}, 1)",
        "coalesce({i}, 0)",
        "nullif({i}, 2)",
        "CASE WHEN {c} THEN {i} ELSE {i} END",
        "CASE {w} WHEN 1 THEN {i} WHEN 2 THEN 0 END",
        "({n})::int",
        "length({x})",
        "twice({i})",
        "twice(plus => {w}, n => {i})",
        "gold_of({w})",
        "(hero_of({w})).level",
        "(SELECT count(*) FROM hero h WHERE h.id = {w} OR (h.guild_id = {w} AND {c}))",
        "(SELECT i.n FROM item i WHERE (i.hero_id, i.kind) = ({w}, {w}))",
        "({j} ->> 'a')::int",
        "(SELECT level FROM hero h WHERE h.id = {w})",
        "(SELECT count(*) FROM item i WHERE i.hero_id = {w} AND {c})",
        "(SELECT sum(i.n) FROM item i WHERE i.hero_id = {w})",
        "(SELECT max(h.gold) FROM hero h WHERE h.zone = {w} % 2)",
        "(SELECT h.marks[{w}] FROM hero h WHERE h.name = {x})",
        "(SELECT i.kind FROM item i WHERE i.hero_id = {w} ORDER BY i.n DESC, 1 LIMIT 1 OFFSET 1)",
        "(SELECT count(DISTINCT m.note) FROM mail m WHERE m.gold = {w})",
        "(SELECT count(g.id) FROM hero h LEFT JOIN guild g ON g.id = h.guild_id AND g.fame > 1 WHERE h.id IN ({w}, {w}))",
        "(SELECT sum(e) FROM generate_series(1, {w}) e)",
        "(SELECT sum(i.n) FILTER (WHERE i.kind > 1) FROM items_of({w}) i)",
        "(SELECT h.born - '2020-01-01' FROM hero h WHERE h.id = {w})",
    ],
    "n": [
        "({i}) * 1.25",
        "({i}) / 3.0",
        "round({n}, 1)",
        "floor({n})",
        "(guild_of({w})).fame",
        "(SELECT g.fame FROM guild g JOIN hero h ON h.guild_id = g.id WHERE h.id = {w})",
        "(SELECT avg(i.n) FROM item i WHERE i.hero_id = {w})",
    ],
    "x": [
        "('h' || {w})",
        "left({x} || {x}, 8)",
        "upper({x})",
        "concat({w}, {c})",
        "format('%s-%s', {x}, {w})",
        "(SELECT h.rank::text FROM hero h WHERE h.id = {w})",
        "(SELECT string_agg(i.kind::text, ',' ORDER BY i.kind DESC) FROM item i WHERE i.hero_id = {w})",
    ],
    "c": [
        "({i} < {i})",
        "({i} >= {i})",
        "({i} = {i})",
        "({c} AND {c})",
        "({c} OR {c})",
        "(NOT {c})",
        "({i} IS NULL)",
        "({x} = {x})",
        "({i} IN (1, 2, {w}))",
        "({j} ? 'b')",
        "EXISTS (SELECT FROM item i WHERE i.hero_id = {w} AND i.kind = {w})",
        "({w} IN (SELECT i.kind FROM item i WHERE i.hero_id = {w}))",
        "(SELECT bool_and(h.rank > 'low') FROM hero h WHERE h.guild_id = {w})",
    ],
    "j": [
        "jsonb_build_object('a', {w}, 'x', {x})",
        "({j} || {j})",
        "({j} - 'a')",
        "jsonb_set({j}, ARRAY['a'], to_jsonb({w}))",
        "(SELECT h.bag FROM hero h WHERE h.id = {w})",
        "(SELECT jsonb_object_agg(i.kind, i.n) FROM item i WHERE i.hero_id = {w})",
    ],
}
LEAVES = {
    "i": ["a", "b", "k", "0", "1", "2", "5", "40"],
    "w": ["a", "a", "b", "b", "1", "2", "7"],
    "n": ["2.5", "(a * 0.5)"],
    "x": ["t", "t", "'h1'::text"],
    "c": ["(a < b)", "(k > 2)"],
    "j": ["""'{"a": 2}'::jsonb"""],
}
VARIABLES = {"i": ["u", "v", "hr.level"], "n": ["f"], "x": ["z", "hr.name"], "c": ["FOUND"]}
WRITES = [
    "UPDATE hero SET gold = gold % 500 + coalesce({i}, 1) WHERE id = {w}",
    "UPDATE hero SET gold = gold - {w}, level = {i} WHERE id = {w} AND {c}",
    "UPDATE hero SET name = {x}, zone = {w} % 2, guild_id = {w} WHERE id = {w}",
    "UPDATE hero SET bag = coalesce({j}, bag), marks = array_append(array_remove(marks, {w}), {w}),"
    " born = born + {w}, rank = 'top' WHERE name = {x}",
    "UPDATE hero SET gold = DEFAULT WHERE guild_id = {w}",
    "UPDATE item SET n = n % 50 + {w} WHERE hero_id = {w}",
    "UPDATE guild g SET fame = coalesce({n}, 0) + h.gold % 9 FROM hero h WHERE h.id = {w} AND g.id = h.guild_id",
    "INSERT INTO item VALUES ({w}, {w}, 1 + {w}) ON CONFLICT (hero_id, kind) DO UPDATE SET n = item.n % 50 + excluded.n WHERE {c}",
    "INSERT INTO item (hero_id, kind) SELECT {w}, e FROM unnest(ARRAY[1, {w}]) e ON CONFLICT DO NOTHING",
    "INSERT INTO hero (id, name) VALUES ({w}, 'h' || {w}), (a + 1, DEFAULT) ON CONFLICT DO NOTHING",
    "INSERT INTO guild (id) VALUES ({w}) ON CONFLICT ON CONSTRAINT guild_pkey DO UPDATE SET name = {x}",
    "INSERT INTO item (hero_id, kind) SELECT {w}, unnest(ARRAY[2, {w}]) ON CONFLICT DO NOTHING",
    "UPDATE hero SET level = {w} WHERE id = {w} OR zone = {w}",
    "INSERT INTO mail (hero_id, gold) VALUES ({w}, {w})",
    "DELETE FROM mail WHERE hero_id = {w} AND {c}",
    "DELETE FROM item WHERE hero_id = {w} AND kind = {w}",
    "DELETE FROM hero WHERE id = {w} AND a = b + 2",
    "DELETE FROM guild g USING hero h WHERE h.id = {w} AND g.id = h.guild_id AND a = b",
]
STATEMENTS = [
    *(f"{write};" for write in WRITES),
    *[
        "u := {i};",
        "v := {i};",
        "f := {n};",
        "z := {x};",
        "hr.level := {w};",
        "v := down({w});",
        "list := list || {w}; list[1] := {w};",
    ],
    "SELECT gold, name INTO u, z FROM hero WHERE id = {w} FOR UPDATE;",
    "SELECT * INTO hr FROM hero WHERE id = {w};",
    "hr := hero_of({w}); z := (hr).name;",
    "r := pay({w}, {i}); u := r.balance;",
    "DECLARE g guild := guild_of({w} % 3 + 1); BEGIN f := g.fame; END;",
    "SELECT n INTO STRICT v FROM item WHERE hero_id = {w} AND kind >= {w};",
    "SELECT h.*, {i} AS more INTO r FROM hero h WHERE id = {w}; IF r IS NULL THEN v := 9; ELSE u := r.more + r.gold; END IF;",
    "SELECT * INTO r FROM pay({w}, {i}); u := r.balance; IF NOT r.was_paid THEN v := -1; END IF;",
    "UPDATE hero SET gold = gold + {w} WHERE id = {w} RETURNING * INTO hr;",
    "INSERT INTO mail (hero_id, note) VALUES ({w}, {x}) RETURNING id INTO v;",
    "DELETE FROM mail WHERE gold = {w}; GET DIAGNOSTICS u = ROW_COUNT;",
    "PERFORM FROM item WHERE hero_id = {w} AND n > {i};",
    "PERFORM pay({w}, 1);",
    "IF ({c}) THEN {s} END IF;",
    "IF ({c}) THEN {s} ELSIF ({c}) THEN {s} ELSE {s} END IF;",
    "CASE {w} WHEN 1, 2 THEN {s} WHEN 3 THEN NULL; ELSE {s} END CASE;",
    "FOR step IN REVERSE {w}..1 BY 2 LOOP CONTINUE WHEN {c}; u := u + step; {s} END LOOP;",
    "DECLARE left_ int := 3; BEGIN WHILE left_ > 0 LOOP left_ := left_ - 1; {s} EXIT WHEN {c}; END LOOP; END;",
    "<<rows>> FOR r IN SELECT kind, sum(n) AS total FROM item WHERE hero_id IN ({w}, {w}) GROUP BY kind"
    " HAVING count(*) > 0 ORDER BY 2, kind LOOP"
    " u := u + r.total; LOOP EXIT rows WHEN {c}; EXIT; END LOOP; END LOOP;",
    "FOREACH v IN ARRAY list LOOP u := u + v; END LOOP;",
    "DECLARE u hero.level%TYPE := {w}; BEGIN {s} v := u; END;",
    "BEGIN {s} EXCEPTION WHEN check_violation OR unique_violation THEN v := -2; END;",
    "IF ({c} AND a = b) THEN RAISE 'no % for %, 100%%', {i}, {c} USING ERRCODE = 'GF001'; END IF;",
    "IF ({c} AND a = 1) THEN RAISE no_data_found; END IF; RAISE DEBUG '%', u;",
]
# A result, the statement that ends a PL/pgSQL function, and the one that ends a SQL function.
ENDINGS = [
    ("RETURNS bigint", "RETURN u + coalesce(v, 0);", "SELECT {i}"),
    ("RETURNS void", "", "SELECT {x}"),
    ("RETURNS jsonb", "RETURN jsonb_build_array(u, v, f, z, list, FOUND, {j});", "SELECT {j}"),
    (
        "RETURNS hero",
        "SELECT * INTO hr FROM hero WHERE id = a; RETURN hr;",
        "UPDATE hero SET level = {w} WHERE id = a RETURNING *",
    ),
    (
        "RETURNS TABLE (o int, p numeric)",
        "o := v; p := f; RETURN NEXT; RETURN QUERY SELECT kind, {n} FROM item WHERE hero_id = b ORDER BY kind DESC;",
        "SELECT kind, {n} FROM item WHERE hero_id = b ORDER BY n, kind LIMIT 2",
    ),
    (
        "RETURNS SETOF text",
        "RETURN NEXT z; RETURN NEXT {x};",
        "SELECT name::text FROM hero WHERE zone = {w} ORDER BY name NULLS FIRST",
    ),
]
DECLARATIONS = "DECLARE u bigint := 0; v int; f numeric(12,2) DEFAULT 1; z text := t; list int[] := '{1}'; r record; hr hero%ROWTYPE;"


class RandomFunctions:
    def __init__(self, dice: random.Random) -> None:
        self.dice = dice
        self.has_variables = False

    def fill(self, form: str, depth: int) -> str:
        head, *parts = form.split("{")
        return head + "".join(self.make(part[0], depth) + part[2:] for part in parts)

    def make(self, kind: str, depth: int) -> str:
        if kind == "s":
            simple = [one for one in STATEMENTS if depth > 0 or "{s}" not in one]
            return " ".join(
                self.fill(self.dice.choice(simple), depth - 1)
                for _ in range(self.dice.randint(1, 2))
            )
        if depth >= 0 and kind in FORMS and self.dice.random() < 0.6:
            return self.fill(self.dice.choice(FORMS[kind]), depth - 1)
        return self.dice.choice(LEAVES[kind] + VARIABLES.get(kind, []) * self.has_variables)

    def function(self, name: str) -> str:
        result, of_plpgsql, of_sql = self.dice.choice(ENDINGS)
        self.has_variables = self.dice.random() < 0.75
        if self.has_variables:
            body = f"{DECLARATIONS}\nBEGIN\n{self.make('s', 2)}\n{self.make('s', 1)}\n{self.fill(of_plpgsql, 1)}\nEND"
        else:
            body = f"{self.fill(self.dice.choice(WRITES), 1)};\n{self.fill(of_sql, 1)}"
        language = "plpgsql" if self.has_variables else "sql"
        return (
            f"CREATE FUNCTION {name}({PARAMETERS}) {result} LANGUAGE {language} AS $$ {body} $$;\n"
        )

    def arguments(self) -> list[Any]:
        numbers = [1, 2, 3, 4, 5, 6] * 6 + [None]
        given = [
            self.dice.choice(numbers),
            self.dice.choice(numbers),
            self.dice.choice(["h1", "h2", "h5", "서울", "", None]),
        ]
        return given + [self.dice.choice([0, 7, 100, 2**62])] * (self.dice.random() < 0.2)

"""Random schemas with much that only PostgreSQL can evaluate."""

import random
from dataclasses import dataclass, field
from typing import Any

PRELUDE = """
CREATE EXTENSION citext; CREATE EXTENSION hstore;
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN small AS int CHECK (VALUE < 8);
CREATE DOMAIN word AS text CHECK (VALUE ~ '^\\w*$');
CREATE SEQUENCE shared;
CREATE FUNCTION seven() RETURNS int LANGUAGE sql AS 'SELECT 7';
CREATE FUNCTION is_fair(n int) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT n <> 4';
CREATE TABLE tally (name text PRIMARY KEY, n int NOT NULL);
CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO tally VALUES (concat_ws(' ', TG_TABLE_NAME, TG_OP, TG_LEVEL), 1) ON CONFLICT (name) DO UPDATE SET n = tally.n + 1;
  RETURN NULL; END $$;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no' USING ERRCODE = 'GF001'; END $$;
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE FUNCTION round_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := NEW.n + NEW.n % 2; RETURN NEW; END $$;
CREATE FUNCTION step_on() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  EXECUTE format('UPDATE %I SET n = 6 WHERE n = 5', TG_TABLE_NAME); RETURN NULL; END $$;
CREATE FUNCTION once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF current_setting('game.seen', true) = 'yes' THEN NEW.n := 0; END IF;
  SET LOCAL game.seen = 'yes'; RETURN NEW; END $$;
"""
NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7, 9]
WORDS = ["a", "A", "b", "ab", "Ab", "a b", "", "a:%", "서울", "'\"\\"]
# Each type's values. The last is one that it cannot read, if it is a tuple.
TYPES: dict[str, list[Any]] = {
    "int": [*NUMBERS, ("x",)],
    "smallint": [*NUMBERS, 32767, (40000,)],
    "numeric": [0, 1, "1.0", "2.50", ("1,5",)],
    "numeric(3,1)": [0, "1.25", "99.9", (100,)],
    "float8": [0, 0.1, "1e23", "NaN", ("1e999",)],
    "boolean": [True, False, ("maybe",)],
    "text": WORDS,
    "varchar(3)": [*WORDS, ("abcd",)],
    "char(3)": WORDS,
    "bytea": ["\\x00ff", "\\x", ("\\x0",)],
    "date": ["2024-02-29", "infinity", ("2023-02-29",)],
    "timestamptz": ["2026-03-08T16:00:00Z", "2026-03-08T12:00:00.5-04", ("soon",)],
    "interval": ["1 day", "24:00:00", "-1 mon", ("long",)],
    "jsonb": [{"level": 1}, {"level": "high"}, [1, None], "text"],
    "json": [{"level": 2}, []],
    "int[]": ["{}", "{1,2}", "{2,NULL}"],
    "mood": ["sad", "ok", "glad", ("cross",)],
    "small": NUMBERS,
    "word": WORDS,
    "citext": WORDS,
    "text COLLATE blind": WORDS,
    "point": ["(1,2)", "(0.1,1e23)", ("here",)],
    "int4range": ["[1,3)", "[2,4]", "(4,6)", "empty", ("[3,1)",)],
    "tstzrange": ["[2026-01-01 00:00+09,2026-01-02 00:00+09)", "(,)"],
    "cidr": ["10/8", "10.1.0.0/16", ("10.0.0.1/8",)],
    "pair": ["(1,a)", '(,"b c")', ("(1)",)],
    "hstore": ["a=>1", 'a=>NULL, "b c"=>x', ""],
    "int[][]": ["{{1,2},{3,4}}", "{1}"],
}
SUMMABLE = ("int", "smallint", "numeric", "numeric(3,1)", "small")
INCOMPARABLE = ("json", "point")
KEY_TYPES = ["serial", "serial", "identity", "shared", "int", "int", "text", "citext", "numeric"]
ACTIONS = ["CASCADE", "CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"]
TRIGGERS = [
    "TRIGGER {name} AFTER INSERT OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION count_up()",
    "TRIGGER {name} AFTER UPDATE OF n ON {table} FOR EACH ROW EXECUTE FUNCTION count_up()",
    "TRIGGER {name} AFTER UPDATE ON {table} FOR EACH ROW WHEN (OLD.n IS DISTINCT FROM NEW.n) EXECUTE FUNCTION count_up()",
    "TRIGGER {name} AFTER UPDATE OF n ON {table} FOR EACH ROW WHEN (NEW.n > 5) EXECUTE FUNCTION count_up()",
    "TRIGGER {name} AFTER INSERT ON {table} FOR EACH ROW WHEN (NEW.n = 2) EXECUTE FUNCTION count_up()",
    "TRIGGER {name} AFTER DELETE ON {table} FOR EACH ROW WHEN (OLD.n = 1) EXECUTE FUNCTION count_up()",
    "TRIGGER {name} BEFORE UPDATE OR DELETE ON {table} FOR EACH STATEMENT EXECUTE FUNCTION count_up()",
    "TRIGGER {name} BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW WHEN (NEW.n = 9) EXECUTE FUNCTION refuse()",
    "TRIGGER {name} BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW WHEN (NEW.n = 3) EXECUTE FUNCTION skip()",
    "TRIGGER {name} BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION round_up()",
    "TRIGGER {name} BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION once()",
    "TRIGGER {name} AFTER INSERT OR UPDATE ON {table} FOR EACH ROW WHEN (NEW.n = 5) EXECUTE FUNCTION step_on()",
    "CONSTRAINT TRIGGER {name} AFTER UPDATE ON {table} INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.n = 7) EXECUTE FUNCTION refuse()",
    "RULE {name} AS ON DELETE TO {table} DO ALSO UPDATE tally SET n = n + 100 WHERE name = 'rules'",
]


@dataclass
class Column:
    name: str
    type: str
    not_null: bool = False
    fills_itself: bool = False
    is_generated: bool = False
    parent: "Table | None" = None


@dataclass
class Table:
    name: str
    columns: list[Column] = field(default_factory=list)
    key: list[Column] = field(default_factory=list)
    uniques: list[Column] = field(default_factory=list)  # Those by which an op can name a row.
    is_cached: bool = True

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)


class RandomSchema:
    """Every table has an integer column n, which its triggers use."""

    def __init__(self, dice: random.Random) -> None:
        self.dice = dice
        self.tables: list[Table] = []
        self.shares_sequence = False
        self.statements = [PRELUDE, "INSERT INTO tally VALUES ('rules', 0)"]
        # So that some schemas are mostly the planner's.
        self.oddity = dice.choice([0.2, 0.6, 1])
        for number in range(dice.randint(2, 5)):
            self.add_table(Table(f"t{number}", is_cached=number == 0 or not self.odd(0.25)))
        self.cached = [table.name for table in self.tables if table.is_cached]
        self.cached += ["tally"] * self.chance(0.7)

    @property
    def sql(self) -> str:
        return ";\n".join(self.statements)

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def odd(self, probability: float) -> bool:
        return self.chance(probability * self.oddity)

    def add_table(self, table: Table) -> None:
        lines = self.add_key(table)
        table.columns.append(Column("n", "int", fills_itself=True))
        lines.append(f"n int DEFAULT {'seven()' if self.odd(0.2) else 1}")
        lines += [self.add_column(table, f"c{number}") for number in range(self.dice.randint(0, 4))]
        if self.odd(0.2):
            table.columns.append(Column("twice", "int", fills_itself=True, is_generated=True))
            twice = self.dice.choice(["n * 2", "n << 1"])
            lines.append(f"twice int GENERATED ALWAYS AS ({twice}) STORED")
        self.tables.append(table)
        parents = [one for one in self.tables if len(one.key) == 1]
        for number in range(self.dice.choice([0, 1, 1, 2]) if parents else 0):
            lines.append(self.add_reference(table, f"r{number}", self.dice.choice(parents)))
        self.statements.append(f"CREATE TABLE {table.name} ({', '.join(lines)})")
        for column in table.columns:
            if column not in table.key and self.chance(0.3):
                self.add_constraint(table, column)
        for number in range(sum(self.odd(0.4) for _ in range(2))):
            trigger = self.dice.choice(TRIGGERS).format(name=f"a{number}", table=table.name)
            self.statements.append(f"CREATE {trigger}")

    def add_key(self, table: Table) -> list[str]:
        owners = [one for one in self.tables if len(one.key) == 1]
        if owners and self.chance(0.3):
            reference = self.add_reference(table, "owner_id", self.dice.choice(owners), is_key=True)
            table.columns.append(Column("id", "int", not_null=True))
            table.key = list(table.columns)
            return [reference, "id int", "PRIMARY KEY (owner_id, id)"]
        kind = self.dice.choice(KEY_TYPES)
        given = {
            "serial": "serial",
            "identity": "int GENERATED ALWAYS AS IDENTITY",
            "shared": "int DEFAULT nextval('shared')",
        }
        key = Column("id", "int" if kind in given else kind, True, fills_itself=kind in given)
        table.columns.append(key)
        table.key = [key]
        self.shares_sequence |= kind == "shared" and not table.is_cached
        if self.odd(0.15):
            table.columns.append(Column("score", "int", not_null=True))
            return [f"id {given.get(kind, kind)} UNIQUE", "score int", "PRIMARY KEY (score, id)"]
        return [f"id {given.get(kind, kind)} PRIMARY KEY"]

    def add_column(self, table: Table, name: str) -> str:
        known = list(TYPES).index("word")
        kind = self.dice.choice(list(TYPES) if self.odd(1) else list(TYPES)[:known])
        table.columns.append(column := Column(name, kind, not_null=self.chance(0.2)))
        return f"{name} {kind}" + " NOT NULL" * column.not_null

    def add_reference(self, table: Table, name: str, parent: Table, is_key: bool = False) -> str:
        kind = parent.key[0].type
        table.columns.append(Column(name, kind, not_null=is_key, parent=parent))
        actions = ["CASCADE", "NO ACTION"] if is_key else ACTIONS
        default = " DEFAULT '1'" if not is_key and self.chance(0.1) else ""
        return (
            f"{name} {kind}{default} REFERENCES {parent.name} (id) ON DELETE {self.dice.choice(actions)}"
            f" ON UPDATE {self.dice.choice(actions)}" + " INITIALLY DEFERRED" * self.chance(0.25)
        )

    def add_constraint(self, table: Table, column: Column) -> None:
        name, add = column.name, f"ALTER TABLE {table.name} ADD"
        index = f"INDEX ON {table.name}"
        choices = [f"{add} CHECK ({name} IS NOT NULL OR n <> 2)"]
        unique = f"{add} UNIQUE ({name})"
        if column.type not in INCOMPARABLE:
            choices += [unique, unique, f"{unique} INITIALLY DEFERRED"]
            choices += [f"CREATE UNIQUE {index} ({name}) WHERE n > 1"]
        if column.type == "int":
            choices += [f"{add} CHECK ({name} <> 6)", f"{add} CHECK (is_fair({name}))"]
            choices += [f"CREATE {index} ((12 / {name}))", f"CREATE UNIQUE {index} (({name} % 8))"]
        if column.type in ("text", "varchar(3)"):
            choices += [f"{add} CHECK ({name} ~ '^[a-z]*$')", f"{add} CHECK ({name} !~* '^a.')"]
            choices += [f"CREATE UNIQUE {index} (lower({name}))", f"CREATE {index} (upper({name}))"]
        if column.type == "jsonb":
            choices += [f"CREATE {index} ((({name} ->> 'level')::int))"]
            choices += [f"{add} CHECK (jsonb_typeof({name}) = 'object')"]
        if column.type == "int4range":
            choices += [f"{add} EXCLUDE USING gist ({name} WITH &&)"] * 4
        self.statements.append(choice := self.dice.choice(choices))
        if choice == unique and not column.is_generated:
            table.uniques.append(column)

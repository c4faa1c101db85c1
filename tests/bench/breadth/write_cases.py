"""Each kind of event, with the SQL that has the same effect. drivers.py explains the variables."""

from typing import NamedTuple

from support.deployment import example


class Case(NamedTuple):
    name: str
    event: str
    sql: str
    schema: str
    tables: str
    # An index that PostgreSQL alone needs, to answer what the cache's index does.
    btree: str = ""
    is_refused: bool = False
    is_handed_over: bool = False
    cells: int = 2


def op(verb: str, rest: str, table: str = "t") -> str:
    return f'{{"op": "{verb}", "table": "{table}", {rest}}}'


def ops(*parts: str) -> str:
    return f'{{"ops": [{", ".join(parts)}]}}'


def table(columns: str, values: str, name: str = "t") -> str:
    """In `values`, n counts the rows from 1."""
    return f"CREATE TABLE {name} ({columns}); INSERT INTO {name} SELECT {values} FROM generate_series(1, $rows) n;"


PLAIN = table(
    "id int PRIMARY KEY, gold bigint NOT NULL DEFAULT 0, team int, name text, tags int[]",
    "n, 1000 + n % 997, n % 100, 'name ' || n, ARRAY[n % 100]",
)
T = "[tables.t]\n"
INCREMENT = op("update", '"key": $old, "incr": {"gold": 5}')
INCREMENT_SQL = "UPDATE t SET gold = gold + 5 WHERE id = $old"
INSERT = op("insert", '"set": {"id": $new, "team": $few, "name": "name $new"}')
INSERT_SQL = "INSERT INTO t (id, team, name) VALUES ($new, $few, 'name ' || $new)"
DELETE = op("delete", '"key": $old')
DELETE_SQL = "DELETE FROM t WHERE id = $old"
RENAME = op("update", '"key": $old, "set": {"name": "Name $new"}')
RENAME_SQL = "UPDATE t SET name = 'Name ' || $new WHERE id = $old"
TRANSFER_SIDES = (op("update", '"key": $other, "incr": {"gold": -5}'), INCREMENT)
JOIN_TEAM = op("update", '"key": $old, "set": {"team": $few}')
JOIN_TEAM_SQL = "UPDATE t SET team = $few WHERE id = $old"
ADD_TAG = op("update", '"key": $old, "add": {"tags": 500}')
ADD_TAG_SQL = "UPDATE t SET tags = tags || 500 WHERE id = $old AND NOT tags @> '{500}'"


def plain(
    name: str, event: str, sql: str, settings: str = "", more: str = "", btree: str = ""
) -> Case:
    return Case(name, event, sql, PLAIN + more, T + settings, btree)


OPS = [
    plain("insert", INSERT, INSERT_SQL),
    plain("update with `set`", RENAME, RENAME_SQL),
    plain("update with `incr`", INCREMENT, INCREMENT_SQL),
    plain("update with `add`", ADD_TAG, ADD_TAG_SQL),
    plain(
        "update with `if` and `returning`",
        op(
            "update",
            '"key": $old, "if": {"gold": {"gte": 5}}, "incr": {"gold": -5}, "returning": ["gold"]',
        ),
        "UPDATE t SET gold = gold - 5 WHERE id = $old AND gold >= 5 RETURNING gold",
    ),
    plain("update with an id", '{"id": "event-$new", ' + INCREMENT[1:], INCREMENT_SQL),
    plain(
        "upsert",
        op("upsert", '"key": $new, "incr": {"gold": 5}'),
        "INSERT INTO t VALUES ($new, 5) ON CONFLICT (id) DO UPDATE SET gold = t.gold + 5",
    ),
    plain("delete", DELETE, DELETE_SQL),
]


def child(action: str = "", amount: bool = True) -> str:
    """Each row of t has one."""
    column, value = (", amount int", ", 1") if amount else ("", "")
    columns = f"t_id int REFERENCES t {action}, item int{column}, PRIMARY KEY (t_id, item)"
    return table(columns, f"n, 0{value}", "c")


ADD_CHILD = op("insert", '"set": {"t_id": $old, "item": $few}', "c")
ADD_CHILD_SQL = "INSERT INTO c VALUES ($old, $few)"
OWNED = '[tables.c]\nowner = "t"\n'

LAYOUTS = [
    plain("Layout `json`", INCREMENT, INCREMENT_SQL, 'layout = "json"'),
    plain("Layout `map`", ADD_CHILD, ADD_CHILD_SQL, OWNED + 'layout = "map"', child()),
    plain("Layout `set`", ADD_CHILD, ADD_CHILD_SQL, OWNED + 'layout = "set"', child(amount=False)),
    plain("A table on common", INCREMENT, INCREMENT_SQL, 'place = "common"'),
    plain(
        "A log in PostgreSQL",
        op("insert", '"set": {"t_id": $old, "what": "log in"}', "log"),
        "INSERT INTO log VALUES ($old, 'log in')",
        '[tables.log]\nplace = "postgres"',
        "CREATE TABLE log (t_id int REFERENCES t, what text, at timestamptz DEFAULT now())",
    ),
    plain("`notify`", INCREMENT, INCREMENT_SQL, "notify = true"),
]


def indexed(name: str, event: str, sql: str, index: str, btree: str) -> Case:
    return plain(name, event, sql, f"indexes.i = {{ {index} }}", btree=btree)


INDEXES = [
    indexed("Index `by`", JOIN_TEAM, JOIN_TEAM_SQL, 'by = "team"', "(team)"),
    indexed("Index `by` an array", ADD_TAG, ADD_TAG_SQL, 'by = "tags"', "USING gin (tags)"),
    indexed("Index in `order` of a number", INCREMENT, INCREMENT_SQL, 'order = "gold"', "(gold)"),
    indexed("Index in `order` of text", RENAME, RENAME_SQL, 'order = "name"', "(name)"),
    indexed(
        "Ranking",
        INCREMENT,
        INCREMENT_SQL,
        'by = "team", order = ["gold desc", "name"]',
        "(team, gold DESC, name)",
    ),
    indexed(
        "Partial index",
        INCREMENT,
        INCREMENT_SQL,
        'order = "gold", where = "team < 50"',
        "(gold) WHERE team < 50",
    ),
    plain(
        "Counter",
        JOIN_TEAM,
        JOIN_TEAM_SQL,
        'counters.c = { by = "team", sum = "gold" }',
        btree="(team)",
    ),
]

UNIQUE = "ALTER TABLE t ADD UNIQUE (name)"
CHECK = "ALTER TABLE t ADD CHECK (gold >= 0 AND name ~ '^[a-z]+ [0-9]+$');"
REFERRER = table("id int PRIMARY KEY, t_id int REFERENCES t ON DELETE SET NULL", "n, n", "r")
CONSTRAINTS = [
    plain("CHECK with a pattern", INCREMENT, INCREMENT_SQL, more=CHECK),
    plain(
        "Generated column",
        INCREMENT,
        INCREMENT_SQL,
        more="ALTER TABLE t ADD level bigint GENERATED ALWAYS AS (gold / 10) STORED",
    ),
    plain("Unique: an insert", INSERT, INSERT_SQL, more=UNIQUE),
    plain(
        "Unique on `lower`: a change",
        RENAME,
        RENAME_SQL,
        more="CREATE UNIQUE INDEX ON t (lower(name))",
    ),
    plain(
        "Deferred unique: a change",
        RENAME,
        RENAME_SQL,
        more=UNIQUE + " DEFERRABLE INITIALLY DEFERRED",
    ),
    plain("Foreign key: an insert", ADD_CHILD, ADD_CHILD_SQL, "[tables.c]", child()),
    plain("Foreign key: CASCADE", DELETE, DELETE_SQL, "[tables.c]", child("ON DELETE CASCADE")),
    plain(
        "Foreign key: SET NULL",
        DELETE,
        DELETE_SQL,
        "[tables.r]",
        REFERRER + "CREATE INDEX ON r (t_id)",
    ),
]

WIDE = table(
    "id int PRIMARY KEY, gold bigint, " + ", ".join(f"c{n} text" for n in range(60)),
    "n, 0" + ", 'some text ' || n" * 60,
)
MANY_TABLES = "".join(
    table("id int PRIMARY KEY, gold bigint", "n, 0", f"t{n}").replace("$rows", "$rows / 100")
    for n in range(1, 101)
)
ATTEMPT = """CREATE FUNCTION attempt(player int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN UPDATE t SET gold = gold - 1900 WHERE id = player; EXCEPTION WHEN check_violation THEN NULL; END $$"""
SHAPES = [
    Case(
        "Text keys",
        op("update", '"key": "player:$old@example.org", "incr": {"gold": 5}'),
        "UPDATE t SET gold = gold + 5 WHERE id = format('player:%s@example.org', $old::int)",
        table("id text PRIMARY KEY, gold bigint", "'player:' || n || '@example.org', 0"),
        T,
    ),
    Case(
        "Composite keys",
        op(
            "update", '"key": {"realm": "eu", "id": $old, "day": "2026-01-01"}, "incr": {"gold": 5}'
        ),
        "UPDATE t SET gold = gold + 5 WHERE (realm, id, day) = ('eu', $old, '2026-01-01')",
        table(
            "realm text, id int, day date, gold bigint, PRIMARY KEY (realm, id, day)",
            "'eu', n, '2026-01-01', 0",
        ),
        T,
    ),
    Case("Rows of 62 columns", INCREMENT, INCREMENT_SQL, WIDE, T),
    Case(
        "100 tables",
        op("upsert", '"key": $old, "incr": {"gold": 5}', "t$few"),
        "INSERT INTO t1 VALUES ($old, 5) ON CONFLICT (id) DO UPDATE SET gold = t1.gold + 5",
        MANY_TABLES,
        "".join(f"[tables.t{n}]\n" for n in range(1, 101)),
    ),
    plain(
        "Two rows, on 16 cells",
        ops(*TRANSFER_SIDES),
        f"UPDATE t SET gold = gold - 5 WHERE id = $other; {INCREMENT_SQL}",
    )._replace(cells=16),
    plain("One hot row", INCREMENT.replace("$old", "1"), INCREMENT_SQL.replace("$old", "1")),
    plain(
        "Nine in ten rejected",
        op("update", '"key": $old, "incr": {"gold": -1900}'),
        "SELECT attempt($old)",
        more=CHECK + ATTEMPT,
    )._replace(is_refused=True),
]

COLD = 'evict_after = "30d"\n'
TRIGGER = """CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN NEW.gold := least(NEW.gold, 1500); RETURN NEW; END $$;
CREATE TRIGGER cap BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION cap()"""
THROUGH_POSTGRES = [
    plain("Cold: an update", INCREMENT, INCREMENT_SQL, COLD),
    plain("Cold: an insert with a unique value", INSERT, INSERT_SQL, COLD, UNIQUE),
    plain("Cold: CASCADE", DELETE, DELETE_SQL, COLD + OWNED, child("ON DELETE CASCADE")),
    plain("Handed over: a trigger", INCREMENT, INCREMENT_SQL, more=TRIGGER)._replace(
        is_handed_over=True
    ),
]

REALM, REALM_TABLES = example("realm")
PLAYERS = """
INSERT INTO item SELECT n, 'item ' || n, n FROM generate_series(1, 100) n;
INSERT INTO guild (name) SELECT 'guild ' || n FROM generate_series(1, $rows) n;
INSERT INTO account (name, gold) SELECT 'p' || n, 1000000 FROM generate_series(1, $rows + 1) n;
"""
MAIL = "INSERT INTO mail (account_id, gold) SELECT id, 10 FROM account"
LOTS = """INSERT INTO auction (seller_id, item_id, bid, ends_at)
SELECT $rows + 1, 1 + n % 100, 1, 'infinity' FROM generate_series(1, $rows) n"""


def function(name: str, arguments: str, more: str = "", in_sql: str = "") -> Case:
    """A function of the realm example, with every account in Redis."""
    event = f'{{"op": "call", "function": "{name}", "args": [{arguments}]}}'
    sql = f"SELECT {name}({in_sql or arguments})"
    return Case(f"`{name}()`", event, sql, REALM + PLAYERS + more, REALM_TABLES.replace(COLD, ""))


FUNCTIONS = [
    function("sign_up", '"p0$new"', in_sql="'p0' || $new"),
    function("transfer", "$old, $last, 5"),
    function("buy", "$old, $few"),
    function("spend_stamina", "$old, 5"),
    function("claim_daily", "$old"),
    function("set_option", '$old, "volume", $few', in_sql="$old, 'volume', to_jsonb($few::int)"),
    function("report_score", "$old, 1, $other"),
    function("claim_mail", "$old", MAIL),
    function("join_guild", "$old, $other"),
    function("place_bid", "$old, $other, 50", LOTS),
]

CASES = [*OPS, *LAYOUTS, *INDEXES, *CONSTRAINTS, *SHAPES, *FUNCTIONS, *THROUGH_POSTGRES]

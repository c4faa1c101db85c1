import re
import subprocess
import tomllib

import psycopg
import pytest
from support import tpcb
from support.adopting import adopt
from support.catalog import read_tables
from support.deployment import BINARY, example
from support.events import insert
from support.oracle import Oracle
from support.random_events import RandomEvents
from support.stack import ROOT

FRAMEWORKS = """
CREATE TABLE schema_migrations (version varchar PRIMARY KEY);
CREATE TABLE ar_internal_metadata (key varchar PRIMARY KEY, value varchar);
CREATE TABLE django_migrations (id serial PRIMARY KEY);
"""


def adopted(deploy, schema, prepare=lambda d: None):
    d = deploy(schema, "", migrate=False)
    prepare(d)
    return d, adopt(d)


@pytest.mark.parametrize("name", ["game", "board", "rails", "django"])
def test_what_init_prints_takes_events_on_every_table(deploy, name):
    path = ROOT / f"tests/schemas/{name}.sql"
    schema = path.read_text() if path.exists() else example(name)[0]
    d, tables = adopted(deploy, schema + FRAMEWORKS)
    assert not tables.keys() & {"schema_migrations", "ar_internal_metadata", "django_migrations"}
    d.start()
    with psycopg.connect(d.create_database(d.name + "_sql", schema), autocommit=True) as connection:
        oracle = Oracle(connection, read_tables(connection, d.config.read_text()))
        assert len(tables) == schema.count("CREATE TABLE")
        generator = RandomEvents(oracle, 1)
        changed = set()
        for _ in range(3):
            events = [generator.event() for _ in range(200)]
            verdicts = [oracle.run(ops) for ops in events]
            for ops, verdict, outcome in zip(
                events, verdicts, d.outcomes(*({"ops": ops} for ops in events)), strict=True
            ):
                assert verdict.matches(outcome), (ops, outcome)
                changed |= {op["table"] for op in ops if outcome["status"] == "applied"}
            generator.look()
    assert changed == set(tables)
    d.verify()


def test_init_on_pgbench(deploy):
    d, tables = adopted(deploy, "", lambda d: tpcb.initialise(d, 1))
    assert len(tables) == 4
    d.start()
    d.apply(*(transfer.event() for transfer in tpcb.transfers(100, 1, 1)))
    d.sync()
    assert d.one("SELECT count(*) FROM pgbench_history") == 100
    d.cli("verify")


SHOP = """
CREATE TABLE country (code text PRIMARY KEY, name text, dial int);
CREATE TABLE option (name text PRIMARY KEY, value text NOT NULL);
CREATE TABLE customer (id int PRIMARY KEY, country text REFERENCES country, name text, "joined at" timestamptz, vip bool,
    home point, CONSTRAINT named CHECK (name ~ '.'));
CREATE INDEX ON customer (country);
CREATE INDEX ON customer (name);
CREATE INDEX ON customer (name text_pattern_ops);
CREATE INDEX ON customer (vip, "joined at" DESC);
CREATE INDEX ON customer (lower(name));
CREATE TABLE wish (customer_id int REFERENCES customer, item int, PRIMARY KEY (customer_id, item));
CREATE TABLE cart (customer_id int REFERENCES customer, item int, amount int, PRIMARY KEY (customer_id, item));
CREATE INDEX ON cart (customer_id);
CREATE TABLE visit (customer_id int REFERENCES customer, at timestamptz);
CREATE TABLE shape (id int PRIMARY KEY, outline polygon NOT NULL);
CREATE SCHEMA shop;
CREATE TABLE shop."Order: ${new}" (id int PRIMARY KEY);
INSERT INTO country VALUES ('nz'); INSERT INTO option VALUES ('a', 'b');
INSERT INTO customer (id, country) SELECT n, 'nz' FROM generate_series(1, 100) n;
"""


def test_init_chooses_from_keys_sizes_and_indexes(deploy):
    d, tables = adopted(deploy, SHOP)
    assert tables == {
        "country": {"place": "common"},
        "option": {"place": "common", "layout": "map"},
        "customer": {
            "indexes": {
                "by_country": {"by": "country"},
                "by_name": {"order": "name"},
                "by_vip_joined at": {"by": "vip", "order": "joined at"},
            },
        },
        "shape": {},
        "wish": {"layout": "set", "owner": "customer"},
        "cart": {"layout": "map", "owner": "customer"},
        "shop_Order_ ${new}": {"source": 'shop."Order: $${new}"'},
    }
    text = d.config.read_text()
    assert "visit: it has no primary key" in text
    assert '# indexes."by_vip_joined at" = { order = ["vip", "joined at"] }' in text
    assert d.cli("init").stdout == text


def test_init_takes_tables_and_needs_no_configuration(deploy):
    d = deploy(SHOP + FRAMEWORKS, migrate=False)

    def init(*arguments):
        return subprocess.run(
            [BINARY, "init", "--postgres", d.url, *arguments], capture_output=True, text=True
        )

    assert tomllib.loads(init("--tables", "public.cart,django_migrations").stdout)["tables"] == {
        "cart": {
            "indexes": {"by_customer_id": {"by": "customer_id"}},
        },
        "django_migrations": {},
    }
    for table, cause in (("carts", 'did you mean "cart"'), ("visit", "no primary key")):
        refusal = init("--tables", table)
        assert (refusal.returncode, refusal.stdout) == (2, "")
        assert cause in refusal.stderr


TRIGGERS = """
CREATE TABLE post (id serial PRIMARY KEY, email text NOT NULL, title text, slug text NOT NULL, touched timestamptz,
    replies int NOT NULL DEFAULT 0, likes int DEFAULT 0);
CREATE TABLE reply (id serial PRIMARY KEY, post_id int REFERENCES post, changed timestamp);
CREATE TABLE audit (id serial PRIMARY KEY, what text);
CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  -- NEW.title := 'a comment';
  IF NEW.title = 'NEW.likes := 1' THEN RAISE 'no'; END IF;
  NEW.email := lower(NEW.email);
  new."touched" = now();
  SELECT md5(NEW.title) INTO NEW.slug;
  RETURN NEW; END $$;
CREATE TRIGGER tidy BEFORE INSERT OR UPDATE ON post FOR EACH ROW EXECUTE FUNCTION tidy();
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  UPDATE public.post p SET replies = coalesce(replies, likes) + 1 WHERE p.id = NEW.post_id AND title IS NOT NULL;
  INSERT INTO audit (what) VALUES ('reply');
  RETURN NULL; END $$;
CREATE TRIGGER tally AFTER INSERT ON reply FOR EACH ROW EXECUTE FUNCTION tally();
CREATE EXTENSION moddatetime;
CREATE TRIGGER stamp BEFORE UPDATE ON reply FOR EACH ROW EXECUTE FUNCTION moddatetime(changed);
"""


def test_init_caches_what_triggers_set(deploy):
    d, tables = adopted(deploy, TRIGGERS)
    assert tables == {"post": {}, "reply": {}, "audit": {}}
    d.start()
    d.apply(insert("post", email="Ann@example.org", title="hi"), insert("reply", post_id=1))
    d.verify()
    row = d.row("post", 1)
    assert (row["email"], row["replies"], d.row("audit", 1)["what"]) == (
        "ann@example.org",
        "1",
        "reply",
    )


@pytest.mark.parametrize(
    ("post_excludes", "more", "handed_over"),
    [
        (["touched", "slug", "replies"], "", {"tidy", "tally"}),
        (["touched", "slug", "replies", "email"], "", {"tally"}),
        (["touched", "email", "replies"], "[tables.audit]", {"tidy", "tally"}),
    ],
)
def test_a_trigger_stays_unenforced_only_if_it_writes_nothing_cached(
    deploy, post_excludes, more, handed_over
):
    tables = f"""[tables.post]\nunenforced = ["tidy"]\nexclude = {post_excludes}
        [tables.reply]\nunenforced = ["tally", "stamp"]\nexclude = ["changed"]\n{more}"""
    explained = deploy(TRIGGERS, tables, migrate=False).cli("explain").stdout
    assert set(re.findall(r"^  (\w+): a trigger", explained, re.MULTILINE)) == handed_over


def test_a_change_that_a_trigger_hides_reaches_redis(deploy):
    schema = """CREATE TABLE account (id int PRIMARY KEY, gold int, note text);
        CREATE FUNCTION sly() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN json_populate_record(NEW, '{"note": "x"}'); END $$;
        CREATE TRIGGER sly BEFORE INSERT ON account FOR EACH ROW EXECUTE FUNCTION sly()"""
    d = deploy(schema, '[tables.account]\nunenforced = ["sly"]')
    d.start()
    d.apply(insert("account", id=1, gold=5))
    assert d.row("account", 1) == {"id": "1", "gold": "5", "note": "x"}
    d.verify()

"""Events that PostgreSQL has to decide, on the configuration that `init` prints."""

import json
import re
import time

import pytest
from support.adopting import adopt
from support.backlog import outcomes_of_backlog
from support.deployment import loads
from support.events import delete, gold, incr, insert, update
from support.manual import code_blocks
from support.monitoring import Endpoint
from support.stack import eventually


@pytest.fixture
def adopted(deploy):
    def make(schema, *tables):
        d = deploy(schema, "", migrate=False)
        chosen = adopt(d, *["--tables", ",".join(tables)] * bool(tables))
        assert not any(table.keys() & {"unenforced", "exclude"} for table in chosen.values())
        d.start()
        return d

    return make


def summary(outcome):
    names = ("code", "sqlstate", "constraint", "decided_by")
    return " ".join(outcome[name] for name in names if name in outcome) or "cellsync"


def summaries(d, *events):
    """For each event: its rejection if any, and "postgres" if it was handed over."""
    return [summary(outcome) for outcome in d.outcomes(*events)]


def assert_clean(d):
    d.verify_and_replay()
    assert d.listed("parked") == []


NAMED = r"""
CREATE TABLE account (id int PRIMARY KEY, name text CHECK (name ~ '^[[:lower:]]+$'), gold int NOT NULL CHECK (gold >= 0));
INSERT INTO account VALUES (1, 'ann', 100), (2, 'bob', 0);
"""


@pytest.mark.parametrize(("letters", "by"), [("[[:lower:]]", " postgres"), ("[a-z]", "")])
def test_a_check_refuses_a_name_and_the_next_event_goes_on(adopted, letters, by):
    d = adopted(NAMED.replace("[[:lower:]]", letters))
    pay = {"ops": [gold(1, -100), gold(2, 100)]}
    assert summaries(d, update("account", 1, name="Ann!"), pay) == [
        f"check 23514 account_name_check{by}",
        "cellsync",
    ]
    assert_clean(d)
    assert d.sql("SELECT name, gold FROM account ORDER BY id") == [("ann", 0), ("bob", 100)]


def test_a_foreign_key_sets_its_default(adopted):
    d = adopted("""
        CREATE TABLE guild (id int PRIMARY KEY);
        CREATE TABLE account (id int PRIMARY KEY, guild_id int DEFAULT 0 REFERENCES guild ON DELETE SET DEFAULT);
        INSERT INTO guild VALUES (0), (1), (2)""")
    events = insert("account", id=1, guild_id=1), delete("guild", 2), delete("guild", 1)
    assert summaries(d, *events) == ["cellsync", "cellsync", "postgres"]
    assert d.row("account", 1)["guild_id"] == "0"
    assert_clean(d)


ALBUMS = """
CREATE TABLE account (id int PRIMARY KEY);
CREATE TABLE album (id int PRIMARY KEY, account_id int REFERENCES account ON DELETE CASCADE);
CREATE TABLE photo (id int PRIMARY KEY, album_id int REFERENCES album ON DELETE CASCADE, likes int);
INSERT INTO account VALUES (1), (2); INSERT INTO album VALUES (1, 1), (2, 2);
"""


def test_cascades_go_through_a_table_that_is_not_cached(adopted):
    d = adopted(ALBUMS, "account", "photo")
    photos = [insert("photo", id=n, album_id=album) for n, album in enumerate((1, 2, None, 3))]
    assert summaries(d, *photos, update("photo", 1, likes=1), delete("account", 1)) == [
        "postgres",
        "postgres",
        "cellsync",
        "foreign_key 23503 photo_album_id_fkey postgres",
        "cellsync",
        "postgres",
    ]
    assert d.row("photo", 0) == {}
    d.sql("DELETE FROM album WHERE id = 2")
    assert_clean(d)
    assert (d.sql("SELECT id FROM photo"), d.row("photo", 1)) == ([(2,)], {})


def test_a_trigger_fires_for_a_row_that_is_gone_before_the_flush(adopted):
    d = adopted("""
        CREATE TABLE mail (id int PRIMARY KEY, is_read boolean); CREATE TABLE archive (id int);
        CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO archive VALUES (NEW.id); RETURN NULL; END $$;
        CREATE TRIGGER keep AFTER INSERT ON mail FOR EACH ROW EXECUTE FUNCTION keep()""")
    events = insert("mail", id=1), update("mail", 1, is_read=True), delete("mail", 1)
    assert summaries(d, *events) == ["postgres", "cellsync", "cellsync"]
    assert_clean(d)
    assert (d.sql("TABLE mail"), d.sql("TABLE archive")) == ([], [(1,)])


def test_a_sequence_that_another_table_draws_on_gives_no_id_twice(adopted):
    schema = """CREATE SEQUENCE ids; CREATE TABLE item (id int PRIMARY KEY DEFAULT nextval('ids'));
        CREATE TABLE log (id int PRIMARY KEY DEFAULT nextval('ids'))"""
    d = adopted(schema, "item")
    ids = []
    for _ in range(2):
        ids += d.apply(insert("item"))[0]["keys"]
        ids.append(d.one("INSERT INTO log DEFAULT VALUES RETURNING id"))
    assert ids == [1, 2, 3, 4]
    d.verify()


def test_postgres_passes_over_taken_ids_too(adopted):
    d = adopted("CREATE TABLE pin (id smallserial PRIMARY KEY, at point)")
    ids = [insert("pin", id=n) for n in (30720, 30721, 30722)]
    assert d.apply(*ids, insert("pin", at="(1,2)"))[-1]["keys"] == [30723]
    assert_clean(d)


def test_an_index_on_an_expression_can_refuse_a_row(adopted):
    d = adopted("""CREATE TABLE hero (id int PRIMARY KEY, data jsonb, hp int);
        CREATE INDEX ON hero (((data->>'level')::int))""")
    events = [insert("hero", id=n, data={"level": level}) for n, level in enumerate(("high", 3))]
    assert summaries(d, *events, update("hero", 1, hp=5)) == [
        "bad_value 22P02 postgres",
        "postgres",
        "cellsync",
    ]
    assert_clean(d)


@pytest.mark.postgres(18)
def test_what_postgres_18_adds(adopted):
    d = adopted("""CREATE EXTENSION btree_gist;
        CREATE TABLE booking (room int, during int4range, PRIMARY KEY (room, during WITHOUT OVERLAPS));
        CREATE TABLE word (id uuid PRIMARY KEY DEFAULT uuidv7(), text text COLLATE pg_unicode_fast,
            size int GENERATED ALWAYS AS (length(text)));
        CREATE UNIQUE INDEX once ON word (lower(text))""")
    bookings = [insert("booking", room=1, during=during) for during in ("[1,5)", "[4,9)")]
    assert summaries(d, *bookings, insert("word", text="ΟΔΟΣ"), insert("word", text="οδος")) == [
        "postgres",
        "exclusion 23P01 booking_pkey postgres",
        "postgres",
        "unique 23505 once postgres",
    ]
    assert_clean(d)
    assert d.row("word", d.one("SELECT id FROM word"))["size"] == "4"


@pytest.mark.parametrize("kind", ["citext", "text COLLATE blind"])
def test_any_type_collation_and_default_can_be_cached(adopted, kind):
    d = adopted(f"""CREATE EXTENSION citext;
        CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE FUNCTION next_id() RETURNS uuid LANGUAGE sql AS 'SELECT md5(random()::text)::uuid';
        CREATE FUNCTION bonus() RETURNS int LANGUAGE sql AS 'SELECT 50';
        CREATE TABLE account (id uuid PRIMARY KEY DEFAULT next_id(), email {kind} NOT NULL UNIQUE, gold int DEFAULT bonus())""")
    [key] = d.apply(insert("account", email="Ann@example.org"))[0]["keys"]
    by_email = incr("account", {"email": "ANN@example.org"}, gold=1)
    assert summaries(d, insert("account", email="ann@example.org"), by_email, gold(key)) == [
        "unique 23505 account_email_key postgres",
        "postgres",
        "cellsync",
    ]
    assert d.row("account", key) == {"id": key, "email": "Ann@example.org", "gold": "52"}
    assert_clean(d)


def test_triggers_keep_a_count_and_insert_a_row(adopted):
    d = adopted("""
        CREATE TABLE post (id serial PRIMARY KEY, comments int NOT NULL DEFAULT 0);
        CREATE TABLE post_stats (post_id int PRIMARY KEY REFERENCES post, views int NOT NULL);
        CREATE TABLE comment (id serial PRIMARY KEY, post_id int NOT NULL REFERENCES post);
        CREATE FUNCTION start() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO post_stats VALUES (NEW.id, 0); RETURN NULL; END $$;
        CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          UPDATE post SET comments = comments + 1 WHERE id = NEW.post_id; RETURN NULL; END $$;
        CREATE TRIGGER start AFTER INSERT ON post FOR EACH ROW EXECUTE FUNCTION start();
        CREATE TRIGGER tally AFTER INSERT ON comment FOR EACH ROW EXECUTE FUNCTION tally()""")
    both = {"ops": [insert("post"), {"op": "insert", "table": "comment", "ref": {"post_id": 0}}]}
    events = both, incr("post_stats", 1, views=1), insert("comment", post_id=1)
    assert summaries(d, *events) == ["postgres", "cellsync", "postgres"]
    assert (d.row("post", 1)["comments"], d.one("SELECT count(*) FROM comment")) == ("2", 2)
    assert_clean(d)
    assert d.sql("TABLE post_stats") == [(1, 1)]


def test_a_score_in_the_primary_key_can_change(adopted):
    d = adopted("""CREATE TABLE entry (board int, score int, player int, PRIMARY KEY (board, score, player), UNIQUE (board, player));
        INSERT INTO entry VALUES (1, 10, 7)""")
    assert 'key = ["board", "player"]' in d.config.read_text()
    by_primary_key = incr("entry", {"board": 1, "score": 15, "player": 7}, score=1)
    assert (
        summaries(d, incr("entry", {"board": 1, "player": 7}, score=5), by_primary_key)
        == ["cellsync"] * 2
    )
    assert_clean(d)
    assert (d.sql("TABLE entry"), d.row("entry", "1:7")["score"]) == ([(1, 16, 7)], "16")


def test_rules_odd_keys_and_arrays_of_two_dimensions(adopted):
    d = adopted("""
        CREATE TABLE note (id int PRIMARY KEY, is_gone boolean DEFAULT false, grid int[]);
        CREATE RULE soft AS ON DELETE TO note DO INSTEAD UPDATE note SET is_gone = true WHERE id = OLD.id;
        CREATE TABLE route (stops int[] PRIMARY KEY, uses int); CREATE TABLE seat (id int PRIMARY KEY DEFERRABLE, uses int);
        INSERT INTO note (id, grid) VALUES (1, '{{1,2},{3,4}}')""")
    events = [
        {"op": "update", "table": "note", "key": 1, "add": {"grid": 5}},
        delete("note", 1),
        insert("route", stops=[1, 2], uses=0),
        incr("route", [1, 2], uses=1),
        insert("seat", id=1, uses=0),
        incr("seat", 1, uses=1),
    ]
    assert summaries(d, *events) == [
        "raised 0A000 postgres",
        "postgres",
        "cellsync",
        "cellsync",
        "postgres",
        "cellsync",
    ]
    assert d.row("note", 1)["is_gone"] == "true"
    assert_clean(d)
    assert d.sql("SELECT * FROM route, seat") == [([1, 2], 1, 1, 1)]


def test_a_check_is_skipped_only_if_it_is_validated_and_immutable(adopted):
    d = adopted("""CREATE TABLE flag (is_open boolean); INSERT INTO flag VALUES (true);
        CREATE FUNCTION is_open() RETURNS boolean LANGUAGE sql STABLE AS 'TABLE flag';
        CREATE TABLE shop (id int PRIMARY KEY CHECK (id > 0 AND is_open()), n int); CREATE TABLE old (id int PRIMARY KEY, name text, n int);
        INSERT INTO shop VALUES (1, 0); INSERT INTO old VALUES (1, 'X', 0); UPDATE flag SET is_open = false;
        ALTER TABLE old ADD CONSTRAINT lower CHECK (name ~ '[[:lower:]]') NOT VALID""")
    assert summaries(d, incr("shop", 1, n=1), incr("old", 1, n=1)) == [
        "check 23514 shop_id_check postgres",
        "check 23514 lower postgres",
    ]


def test_siblings_whose_order_decides_a_cascade_are_left_to_postgres(adopted):
    d = adopted("""CREATE TABLE post (id int PRIMARY KEY);
        CREATE TABLE reply (id int PRIMARY KEY, post_id int REFERENCES post ON DELETE CASCADE);
        CREATE TABLE quote (id int PRIMARY KEY, inside int REFERENCES reply ON DELETE CASCADE, of int REFERENCES reply);
        INSERT INTO post VALUES (1); INSERT INTO reply VALUES (2, 1), (1, 1); INSERT INTO quote VALUES (1, 1, 2)""")
    assert summaries(d, delete("post", 1)) == ["foreign_key 23503 quote_of_fkey postgres"]
    assert_clean(d)


@pytest.mark.parametrize("more", ["", ", at point DEFAULT '(0,0)'"], ids=["flushed", "in one turn"])
def test_an_earlier_write_of_a_row_does_not_make_a_cascade_fail(adopted, more):
    d = adopted(f"""CREATE TABLE account (id int PRIMARY KEY);
        CREATE TABLE comment (id int PRIMARY KEY, author int REFERENCES account ON DELETE SET NULL, post_id int{more});
        CREATE TABLE post (id int PRIMARY KEY, author int REFERENCES account ON DELETE CASCADE);
        ALTER TABLE comment ADD FOREIGN KEY (post_id) REFERENCES post ON DELETE CASCADE;
        INSERT INTO account SELECT generate_series(1, 20); INSERT INTO post SELECT id, id FROM account""")
    events = [
        json.dumps({"ops": [op]})
        for n in range(1, 20)
        for op in (insert("comment", id=n, author=n, post_id=n), delete("account", n))
    ]
    assert {outcome["status"] for outcome in outcomes_of_backlog(d, events)} == {"applied"}
    both = {"ops": [insert("comment", id=20, author=20, post_id=20), delete("account", 20)]}
    assert summaries(d, both) == ["foreign_key 23503 comment_post_id_fkey postgres"]
    assert_clean(d)


RULES = """
CREATE DOMAIN share AS int CHECK (VALUE <= 100);
CREATE TABLE guild (id int PRIMARY KEY);
CREATE TABLE account (id serial PRIMARY KEY, name varchar(5) NOT NULL UNIQUE, gold smallint CHECK (gold >= 0), cut share,
    guild_id int REFERENCES guild ON DELETE RESTRICT, friend int REFERENCES account INITIALLY DEFERRED, tags text[], seen timestamptz);
CREATE TABLE bell (id int PRIMARY KEY, at point);
INSERT INTO guild VALUES (1); INSERT INTO bell VALUES (1); INSERT INTO account (name, gold, guild_id) VALUES ('ann', 32767, 1);
"""


def test_outcomes_are_the_same_whoever_decides(adopted):
    def on_ann(**fields):
        return {"op": "update", "table": "account", "key": {"name": "ann"}, **fields}

    d = adopted(RULES)
    ops = [
        insert("account", id=50, name="ann"),
        insert("account", id=1, name="bob"),
        insert("account", id=51),
        on_ann(set={"gold": -1}),
        on_ann(set={"cut": 101}),
        on_ann(incr={"gold": 1}),
        on_ann(set={"guild_id": 9}),
        on_ann(set={"friend": 9}),
        on_ann(set={"id": 9}),
        on_ann(**{"if": {"name": {"lt": "B"}}}),
        on_ann(**{"if": {"tags": {"ne": None}}, "optional": True}),
        on_ann(add={"tags": "a"}, set={"id": 1, "seen": "2026-01-01T00:00:00"}),
        on_ann(remove={"tags": "b"}, **{"if": {"tags": {"eq": ["a"]}}}),
        {"op": "upsert", "table": "account", "key": 7, "set": {"name": "cy"}, "incr": {"gold": 2}},
        delete("guild", 1),
        delete("guild", 2),
    ]
    ours = d.outcomes(*({"ops": [update("bell", 1), op]} for op in ops))
    d.apply(delete("account", 7), on_ann(set={"tags": None}))
    theirs = d.outcomes(*({"ops": [update("bell", 1, at="(1,2)"), op]} for op in ops))
    for one, other in zip(ours, theirs, strict=True):
        assert (one.pop("decided_by", None), other.pop("decided_by")) == (None, "postgres")
        for outcome in (one, other):
            del outcome["seq"]
            outcome.pop("message", None)
        assert one == other
    assert [outcome.get("sqlstate") for outcome in ours[:8]] == [
        *["23505", "23505", "23502", "23514", "23514", "22003", "23503", "23503"]
    ]
    assert d.apply(insert("account", name="dee"))[0]["keys"] == [8]
    assert_clean(d)


def test_events_in_one_turn_do_not_see_each_others_settings_or_deferrals(adopted):
    d = adopted("""CREATE TABLE seat (id int PRIMARY KEY, place int UNIQUE INITIALLY DEFERRED, seen text);
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          NEW.seen := current_setting('game.last', true); PERFORM set_config('game.last', NEW.id::text, true); RETURN NEW; END $$;
        CREATE TRIGGER look BEFORE UPDATE ON seat FOR EACH ROW EXECUTE FUNCTION look();
        INSERT INTO seat VALUES (1, 1), (2, 2)""")
    swaps = [
        [update("seat", 1, place=a), update("seat", 2, place=b)]
        for a, b in [(2, 1), (1, 2), (1, 1), (2, 1)]
    ]
    outcomes = outcomes_of_backlog(d, [json.dumps({"ops": ops}) for ops in swaps * 5])
    assert [outcome.get("code") for outcome in outcomes] == [None, None, "unique", None] * 5
    assert d.sql("SELECT place, seen FROM seat ORDER BY id") == [(2, ""), (1, "1")]
    assert d.one("SELECT taken FROM cellsync.turn") < len(outcomes)


@pytest.mark.parametrize(("kind", "text"), [("hstore", "a=>"), ("regconfig", "klingon")])
def test_a_value_is_bad_whatever_sqlstate_its_type_gives(adopted, kind, text):
    d = adopted(f"CREATE EXTENSION hstore; CREATE TABLE thing (id int PRIMARY KEY, odd {kind})")
    assert d.verdicts(insert("thing", id=1, odd=text), insert("thing", id=1)) == [
        "bad_value",
        "applied",
    ]


@pytest.mark.parametrize("initially", ["DEFERRED", "IMMEDIATE"])
def test_triggers_run_as_they_would_for_the_daemons_role(deploy, initially):
    d = deploy(f"""CREATE TABLE account (id int PRIMARY KEY, kind text);
        CREATE TABLE note (id int); ALTER TABLE note ENABLE ROW LEVEL SECURITY; CREATE POLICY anyone ON note USING (true);
        CREATE SCHEMA audit; CREATE TABLE audit.kind (name text PRIMARY KEY); INSERT INTO audit.kind VALUES ('ok');
        CREATE TABLE audit.log (kind text REFERENCES audit.kind DEFERRABLE INITIALLY {initially});
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
            BEGIN INSERT INTO audit.log VALUES (NEW.kind); RETURN NULL; END $$;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO note VALUES (NEW.id);
          IF NEW.id > 4 THEN CREATE TEMP TABLE scratch () ON COMMIT DROP; END IF; RETURN NULL; END $$;
        CREATE TRIGGER audit AFTER INSERT ON account FOR EACH ROW EXECUTE FUNCTION audit();
        CREATE TRIGGER note AFTER INSERT ON account FOR EACH ROW EXECUTE FUNCTION note()""")
    d.sql(f"CREATE ROLE {d.name} LOGIN")
    d.sql(code_blocks("docs/security.md", "sql")[0].replace("cellsync_run", d.name))
    d.configure(postgres={"url": d.url.replace("postgres@", f"{d.name}@")})
    d.start()
    events = [json.dumps(insert("account", id=n, kind="bad" if n == 2 else "ok")) for n in range(8)]
    codes = [outcome.get("code") for outcome in outcomes_of_backlog(d, events)]
    assert codes == [None, None, "foreign_key", *[None] * 5]


def test_an_id_guards_within_a_turn_and_across_deciders(adopted):
    d = adopted(NAMED)
    rename = {"id": "a", "ops": [update("account", 1, name="eve"), gold(1)]}
    d.daemons[-1].stop()
    d.produce((0, json.dumps(event)) for event in (rename, rename, {"id": "a", **gold(1)}, rename))
    d.start()
    d.verify()
    assert d.sql("SELECT name, gold FROM account WHERE id = 1") == [("eve", 101)]
    assert d.outcomes(rename) == [
        {"status": "applied", "seq": 1, "keys": [1, 1], "decided_by": "postgres"}
    ]


def test_within_expires_an_event_on_either_path(adopted):
    d = adopted(NAMED)
    d.daemons[-1].stop()
    ops = update("account", 1, name="eve"), gold(1), update("account", 2, name="eve")
    events = [
        {"id": f"{within}{n}", "within": within, "ops": [op]}
        for within in ("1h", "1ms")
        for n, op in enumerate(ops)
    ]
    d.produce((0, json.dumps(event)) for event in events)
    d.start()
    assert d.verdicts(*events, {"within": 5, **gold()}) == [
        *["applied"] * 3,
        *["expired"] * 3,
        "malformed",
    ]


def test_a_lock_is_never_an_outcome_and_holds_up_only_its_partition(adopted):
    d = adopted(ALBUMS, "account", "photo")
    with d.connect() as other, other.transaction():
        other.execute("SELECT FROM album WHERE id = 1 FOR UPDATE")
        d.produce([(0, json.dumps({"id": "waits", **insert("photo", id=1, album_id=1)}))])
        eventually(lambda: "has to wait" in d.daemons[-1].log(), "the first try")
        d.produce([(1, json.dumps({"id": "passes", **insert("photo", id=2, album_id=2)}))])
        eventually(lambda: d.common.get("cellsync::outcome:passes"), "the other partition")
        assert d.common.get("cellsync::outcome:waits") is None
    assert "applied" in eventually(lambda: d.common.get("cellsync::outcome:waits"))


def test_a_trigger_that_raises_a_passing_error_rejects_its_event(adopted):
    d = adopted("""CREATE TABLE account (id int PRIMARY KEY);
        CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE serialization_failure USING MESSAGE = 'not now'; END $$;
        CREATE TRIGGER no BEFORE INSERT ON account FOR EACH ROW EXECUTE FUNCTION no()""")
    [outcome] = d.outcomes(insert("account", id=1))
    assert (summary(outcome), outcome["message"]) == ("raised 40001 postgres", "not now")
    d.sync()
    assert d.listed("rejected")[0]["code"] == "raised"


def test_while_postgres_is_down_other_partitions_go_on_past_any_backlog(adopted):
    d = adopted(NAMED)
    backlog = 40_000
    with d.stack.without("postgres"):
        d.produce(
            [
                (0, json.dumps(update("account", 1, name="eve"))),
                *[(0, json.dumps(gold(1)))] * backlog,
            ]
        )
        time.sleep(1)
        d.produce([(1, json.dumps({"id": "other", **gold(2)}))])
        eventually(lambda: d.common.get("cellsync::outcome:other"), "the other partition")
        assert d.row("account", 1)["gold"] == "100"
    d.verify()
    assert d.sql("SELECT name, gold FROM account ORDER BY id") == [
        ("eve", 100 + backlog),
        ("bob", 1),
    ]


def test_an_event_runs_once_though_the_reply_to_its_commit_is_lost(deploy, proxy):
    d = deploy(NAMED)
    link = proxy(d.url)
    d.configure(postgres={"url": link.url + "?sslmode=disable"})
    d.start()
    d.sql("""CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON cellsync.handed_over INITIALLY IMMEDIATE FOR EACH ROW EXECUTE FUNCTION slow()""")
    d.produce([(0, json.dumps({"ops": [update("account", 1, name="eve"), gold(1)]}))])
    eventually(
        lambda: d.sql(
            "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
        )
    )
    link.lose_reply_to(b"COMMIT")
    eventually(lambda: link.replies_lost)
    d.verify()
    assert (link.replies_lost, d.one("SELECT gold FROM account WHERE id = 1")) == (1, 101)


def test_unenforced_has_no_effect_where_redis_could_differ(deploy):
    schema = f"""{NAMED} CREATE TABLE log (id int);
        CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (NEW.id); RETURN NEW; END $$;
        CREATE FUNCTION tax() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.gold := NEW.gold / 2; RETURN NEW; END $$;
        CREATE TRIGGER log BEFORE UPDATE ON account FOR EACH ROW EXECUTE FUNCTION log();
        CREATE TRIGGER tax BEFORE INSERT ON account FOR EACH ROW EXECUTE FUNCTION tax()"""
    d = deploy(schema, '[tables.account]\nunenforced = ["log", "tax", "account_name_check"]')
    d.start()
    events = update("account", 1, name="eve"), insert("account", id=3, gold=10)
    assert summaries(d, *events) == ["cellsync", "postgres"]
    assert_clean(d)
    assert (d.row("account", 3)["gold"], d.sql("TABLE log")) == ("5", [(1,)])


def test_an_index_that_is_added_later_is_taken_up(adopted):
    d = adopted(NAMED)
    d.sql("CREATE INDEX ON account ((1000 >> gold), (100 / (gold - 7) << 1))")
    eventually(lambda: d.daemons[-1].roles().count("active") == 2, "a new term")
    assert summaries(d, gold(2, 7)) == ["bad_value 22012 postgres"]


def test_a_user_can_find_the_cause(deploy):
    d = deploy(NAMED)
    assert "hands over inserts; updates that change name" in d.cli("explain").stdout
    http = Endpoint()
    d.spawn("--listen", http.address).becomes("active")
    d.apply(update("account", 1, name="eve"), gold(), gold(), gold())
    cause = "account: account_name_check"
    assert re.search(rf"1 \(25.00%\) +{cause}", d.cli("status").stdout)
    turns = loads(d.cli("status", "--json").stdout)["turns"]
    assert (turns["count"], turns["causes"][0]["cause"]) == (1, cause)
    [table] = map(loads, d.cli("explain", "--json").stdout.splitlines())
    assert [(one["name"], one["events"]) for one in table["handed_over"]] == [
        ("account_name_check", 1)
    ]
    assert (
        http.metric("handed_over_total", cause=cause)
        == http.metric("turns_total", kind="events")
        == 1
    )
    assert http.metric("turn_seconds_total", kind="events") > 0


def test_a_table_that_is_no_longer_captured_is_held_up(deploy):
    d = deploy(NAMED)
    daemon = d.start()
    d.sql("ALTER TABLE account DISABLE TRIGGER cellsync_capture")
    eventually(lambda: "account is held up" in daemon.log())
    d.cli("migrate")
    d.apply(update("account", 1, name="eve"))
    assert d.row("account", 1)["name"] == "eve"

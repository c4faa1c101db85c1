"""A Django project's admin site and data migration write cached tables beside events."""

import http.cookiejar
import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

import psycopg
import pytest
from support import load
from support.adopting import adopt
from support.deployment import loads
from support.events import update
from support.stack import ROOT, eventually, free_port

MANAGE = [sys.executable, str(ROOT / "tests/django_site/manage.py")]


class Browser:
    def __init__(self, address):
        self.site = f"http://{address}/admin/"
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        self.opener = urllib.request.build_opener(cookies)

    def is_up(self):
        with suppress(OSError):
            return self.opener.open(self.site, timeout=60).read()
        return False

    def submit(self, path, **fields):
        """Fills in the form of a page, and returns the page that follows."""
        form = self.opener.open(self.site + path, timeout=60).read().decode()
        fields["csrfmiddlewaretoken"] = re.findall(r'csrfmiddlewaretoken" value="(\w+)"', form)[0]
        body = urllib.parse.urlencode(fields).encode()
        return self.opener.open(self.site + path, body, timeout=60).read().decode()


@contextmanager
def admin_site(d):
    address = f"127.0.0.1:{free_port()}"
    with subprocess.Popen([*MANAGE, "runserver", "--noreload", address], env=d.env) as server:
        try:
            browser = Browser(address)
            eventually(browser.is_up, "the site")
            yield browser
        finally:
            server.kill()


def site(deploy):
    d = deploy("", "", migrate=False)
    d.env |= {"CELLSYNC_POSTGRES": d.url, "DJANGO_SUPERUSER_PASSWORD": "secret"}
    for arguments in (
        "migrate game 0001",
        "migrate admin",
        "migrate auth",
        "migrate sessions",
        "createsuperuser --noinput --username root --email root@example.org",
    ):
        subprocess.run([*MANAGE, *arguments.split()], env=d.env, check=True)
    d.sql(
        f"INSERT INTO game_account (name) SELECT 'n' || n FROM generate_series(1, {load.ACCOUNTS}) n"
    )
    return d


def test_an_admin_page_and_a_data_migration_write_under_load(deploy):
    d = site(deploy)
    assert {"auth_user", "game_account", "game_trade"} <= adopt(d).keys()
    explained = map(loads, d.cli("explain", "--json").stdout.splitlines())
    assert not any(one["handed_over"] for one in explained if one["table"].startswith("game_"))
    d.start()

    with load.Trades(d, prefix="game_") as trades, admin_site(d) as browser:
        assert "Log out" in browser.submit(
            "login/?next=/admin/", username="root", password="secret"
        )
        for name in ("Ann", "Bob"):
            page = browser.submit("game/account/add/", name=name, gold=0, profile="null")
            assert "was added successfully" in page
        ann, bob = load.ACCOUNTS + 1, load.ACCOUNTS + 2
        browser.submit(
            f"game/account/{ann}/change/", name="Ann", gold=70, user=1, profile='{"level": 2}'
        )
        browser.submit(f"game/account/{bob}/delete/", post="yes")
        d.cli("turn", "--", *MANAGE, "migrate", "game", "0002")
        sent = len(trades.sent)
        eventually(lambda: len(trades.sent) > sent + 100, "more events")

    d.verify()
    assert d.one("SELECT sum(gold) FROM game_account") == load.TOTAL_GOLD + 70 + 10 * ann
    row = d.row("game_account", ann)
    assert (row["gold"], row["tax"], row["profile"]) == ("80", "8", '{"level": 2}')
    assert d.row("game_account", bob) == {}
    assert d.common.hget("auth_user:1", "last_login")


SERIES = sorted(path.stem for path in ROOT.glob("tests/django_site/game/migrations/0*.py"))[1:]
# Every migration of data needs a turn. The others may do without.
OF_DATA = ("0002_bonus", "0004_titles")


def run_trade(twin, ops):
    seller, buyer, *record = ops
    with suppress(psycopg.IntegrityError), twin.connection.transaction():
        for op in (seller, buyer):
            twin.sql(
                "UPDATE game_account SET gold = gold + %s WHERE id = %s",
                op["incr"]["gold"],
                op["key"],
            )
        for op in record:
            twin.sql("INSERT INTO game_trade (buyer, amount) VALUES (%s, %s)", *op["set"].values())
        return "applied"
    return "rejected"


@pytest.mark.parametrize("all_in_turns", [True, False])
def test_a_series_of_migrations_under_load_ends_as_in_a_twin(deploy, all_in_turns):
    d, twin = site(deploy), site(deploy)
    for one in (d, twin):
        one.sql("CREATE TABLE applied (name text, after_seq bigint)")
    adopt(d, "--tables", "game_account,game_trade")
    # It notes each migration's place among the events, in the migration's own turn.
    d.sql("""CREATE FUNCTION note_place() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO applied SELECT NEW.name, seq FROM cellsync.state; RETURN NULL; END $$;
      CREATE TRIGGER note_place AFTER INSERT ON django_migrations FOR EACH ROW EXECUTE FUNCTION note_place()""")
    daemons = [d.start(), d.spawn()]
    with load.Trades(d, per_second=200, prefix="game_") as trades:
        for name in SERIES:
            command = [*MANAGE, "migrate", "game", name]
            if all_in_turns or name in OF_DATA:
                d.cli("turn", "--", *command)
            else:
                subprocess.run(command, env=d.env, check=True)
    d.verify()
    assert all(daemon.process.poll() is None for daemon in daemons)
    assert not any("held up" in daemon.log() for daemon in daemons)

    places = d.sql("SELECT name, after_seq FROM applied ORDER BY name")
    outcomes = d.sql("SELECT seq, id, outcome FROM cellsync.outcomes ORDER BY seq")
    assert len(outcomes) == len(trades.sent)
    for seq, event_id, outcome in [*outcomes, (float("inf"), None, None)]:
        while places and places[0][1] < seq:
            subprocess.run([*MANAGE, "migrate", "game", places.pop(0)[0]], env=twin.env, check=True)
        if event_id:
            assert run_trade(twin, trades.sent[event_id]) == json.loads(outcome)["status"]
    d.apply(update("game_account", 1, name="Renamed"))
    d.verify()
    twin.sql("UPDATE game_account SET name = 'Renamed' WHERE id = 1")
    for rows in (
        "SELECT to_jsonb(a) - 'joined' FROM game_account a ORDER BY id",
        "SELECT to_jsonb(t) - 'id' FROM game_trade t ORDER BY id",
        "SELECT account_id, reason FROM game_ban ORDER BY 1",
    ):
        assert d.sql(rows) == twin.sql(rows)

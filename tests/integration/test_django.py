"""A Django project's admin site and data migration write cached tables beside events."""

import http.cookiejar
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

from support import load
from support.adopting import adopt
from support.deployment import loads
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


def test_an_admin_page_and_a_data_migration_write_under_load(deploy):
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
        d.cli("turn", "--", *MANAGE, "migrate")
        sent = len(trades.sent)
        eventually(lambda: len(trades.sent) > sent + 100, "more events")

    d.verify()
    assert d.one("SELECT sum(gold) FROM game_account") == load.TOTAL_GOLD + 70 + 10 * ann
    row = d.row("game_account", ann)
    assert (row["gold"], row["tax"], row["profile"]) == ("80", "8", '{"level": 2}')
    assert d.row("game_account", bob) == {}
    assert d.common.hget("auth_user:1", "last_login")

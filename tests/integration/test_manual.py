"""The manual's commands and example programs, run as they stand."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from support.deployment import BINARY
from support.events import insert
from support.manual import code_blocks
from support.stack import ROOT, eventually, free_port

CLIENTS = ROOT / "config/examples/clients/kafka"


def test_the_tutorial(tmp_path):
    script = "".join(code_blocks("docs/tutorial.md", "sh"))
    script = script.replace("$PWD/build", str(Path(BINARY).parent))
    script = script.replace(":8080", f":{free_port()}")
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=ROOT,
            env=os.environ | {"TMPDIR": str(tmp_path), "no_proxy": "*"},
            stdout=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(600) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        for servers in tmp_path.glob("*/servers"):
            subprocess.run([ROOT / "scripts/stack", "down", servers], check=True)
    printed = " ".join((tmp_path / "output").read_text().split())
    for expected in (
        'layout = "set"',
        "hands over inserts; updates that change name",
        "karma 8 search 'bob':1 helpful",
        "ann | 5 bob | 8",
        "all is well",
        "4 (1 row) INSERT 0 1",
    ):
        assert expected in printed
    # Each comment shows a response, with "..." for what it leaves out.
    responses = re.findall(r"^# (\{.*)", script, re.MULTILINE)
    assert responses
    for response in responses:
        pattern = "[^{}]*".join(re.escape(part.strip()) for part in response.split("..."))
        assert len(re.findall(pattern, printed)) == responses.count(response), response


each_client = pytest.mark.parametrize(
    "program",
    [[sys.executable, CLIENTS / "player.py"], ["node", CLIENTS / "player.js"]],
    ids=["python", "node"],
)


@each_client
def test_a_client_retries_until_it_has_the_outcome_and_reads_the_row(game, program):
    d = game
    env = os.environ | d.stack.env | {"CELLSYNC_TOPIC": d.topic}

    def lag():
        return json.loads(d.cli("status", "--json", code=1).stdout)["lag"]

    request = [*program, "50%:off", "100%:mine"]
    with subprocess.Popen(request, env=env, stdout=subprocess.PIPE, text=True) as first:
        eventually(lambda: lag() >= 2, "a retry")
        d.start()
        row = json.loads(first.communicate()[0])
    assert (row["id"], row["name"]) == ("3000", "50%:off")
    assert json.loads(subprocess.check_output(request, env=env)) == row


@each_client
def test_a_client_does_not_give_a_second_jane_the_first_ones_account(game, program):
    d = game
    d.start()
    env = os.environ | d.stack.env | {"CELLSYNC_TOPIC": d.topic}
    first, second = (
        subprocess.run([*program, "jane"], env=env, capture_output=True, text=True)
        for _ in range(2)
    )
    assert json.loads(first.stdout)["name"] == "jane"
    assert (second.returncode, second.stdout) == (1, "")
    assert "name taken" in second.stderr
    d.verify()
    assert d.sql("SELECT id, name FROM account") == [(3000, "jane")]


def test_kcat_is_a_producer(game):
    game.start()
    game.apply(insert("account", name="jane"))
    command = code_blocks("docs/clients.md", "sh")[0].replace("game.events", game.topic)
    subprocess.run(["bash", "-ec", command], env=os.environ | game.stack.env, check=True)
    game.sync()
    assert game.row("account", 3000)["gold"] == "5"


def test_the_guide_to_turns(deploy):
    d = deploy()
    d.start()
    by_asking, by_itself = code_blocks("docs/turns.md", "sql")
    d.sql(by_asking)
    d.sql(f"CREATE ROLE {d.name} LOGIN; GRANT SELECT, UPDATE ON account TO {d.name}")
    d.sql(by_itself.replace("support", d.name))
    with psycopg.connect(d.url, user=d.name) as support:
        support.execute("UPDATE account SET gold = gold + 1 WHERE id = 60")
    d.verify()
    assert d.row("account", 60)["gold"] == "778"
    middleware = ROOT / "tests/django_site/game/middleware.py"
    assert code_blocks("docs/turns.md", "python") == [middleware.read_text()]


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)

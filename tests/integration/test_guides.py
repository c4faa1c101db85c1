"""The commands of the guides for operators, run as they stand."""

import re
import subprocess
from pathlib import Path

from support.deployment import BINARY
from support.events import gold, insert
from support.stack import ROOT, postgres_program


def commands(page, heading):
    """The shell blocks under a second-level heading."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```sh\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


def run(d, script, code=0):
    folders = [Path(BINARY).parent, Path(postgres_program("pg_dump")).parent, d.env["PATH"]]
    env = d.env | {
        "PATH": ":".join(map(str, folders)),
        "CELLSYNC_CONFIG": str(d.config),
        "CELLSYNC_POSTGRES": d.url,
    }
    result = subprocess.run(
        ["bash", "-ec", script], cwd=d.directory, env=env, capture_output=True, text=True
    )
    assert result.returncode == code, result.stdout + result.stderr


def test_backing_up_restoring_and_resetting(deploy):
    d = deploy()
    daemon = d.start()
    d.apply(gold())
    d.sync()
    run(d, *commands("recovery.md", "Back up"))
    d.apply(gold(), insert("account", gold=5))
    daemon.stop()

    restore, confirm = commands("recovery.md", "Restore PostgreSQL from a backup")
    run(d, restore)
    assert d.one("SELECT sum(gold) FROM account") == 1
    daemon = d.start()
    run(d, confirm)
    assert d.one("SELECT sum(gold) FROM account") == 7

    daemon.stop()
    run(d, restore)
    preview, reset = commands("recovery.md", "Reset to what PostgreSQL has")[0].splitlines()
    run(d, preview, code=2)
    run(d, reset)
    d.start()
    run(d, confirm)
    assert d.one("SELECT sum(gold) FROM account") == 7


def test_repairing_and_handing_back(deploy):
    d = deploy()
    daemon = d.start()
    assert d.verdicts(insert("account", title="x"), {"op": "no"}) == ["unknown_column", "malformed"]
    d.sync()
    d.cli("turn", "--", postgres_program("psql"), d.url, "-c", "ALTER TABLE account ADD title text")
    run(d, *commands("schema-changes.md", "Change the configuration"))
    run(d, *commands("recovery.md", "Rejected events"))
    d.sync()
    assert d.one("SELECT count(title) FROM account") == 1
    assert d.listed("rejected") == []
    run(d, *commands("recovery.md", "Verifying and replaying"))
    daemon.stop()
    run(d, *commands("recovery.md", "Handing the tables back"))
    d.sql("UPDATE account SET gold = 1")


def test_adding_and_removing_a_cell(deploy):
    d = deploy()
    d.start()
    d.settings["redis"]["cells"]["3"] = d.stack.url("cell3")
    d.configure()
    run(d, "".join(commands("scaling.md", "Add a cell")))
    assert d.cells["3"].scard("account::keys") > 0
    run(d, *commands("scaling.md", "Remove a cell"))
    assert d.cells["3"].scard("account::keys") == 0
    del d.settings["redis"]["cells"]["3"]
    d.configure()
    d.cli("migrate")
    d.verify()

import gzip
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from support.deployment import BINARY
from support.events import gold
from support.holding import await_held_flush, flushes_held
from support.stack import eventually


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", Path(BINARY).parent, "--prefix", prefix], check=True)
    return prefix


def run(*command):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


@pytest.mark.parametrize("unit", ["cellsync.service", "cellsync@.service", "cellsync-api.service"])
def test_the_units_are_valid_and_sandboxed(installed, unit):
    path = installed / "lib/systemd/system" / unit
    assert f"ExecStart={installed}/bin/cellsync " in path.read_text()
    assert run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", path) == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", path)


def test_the_two_units_differ_only_in_their_names(installed):
    plain, template = (
        (installed / "lib/systemd/system" / name).read_text()
        for name in ("cellsync.service", "cellsync@.service")
    )
    assert template.replace(" (%i)", "").replace("@%i", "").replace("%i", "cellsync") == plain


def test_every_command_has_help_a_man_entry_and_completion(installed):
    assert re.fullmatch(r"cellsync \d+\.\d+\.\d+\n", run(installed / "bin/cellsync", "--version"))

    def complete(*words):
        script = """source "$0"; COMP_WORDS=(cellsync "$@"); COMP_CWORD=$#
            _cellsync cellsync "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]} " """
        return run(
            "bash", "-c", script, installed / "share/bash-completion/completions/cellsync", *words
        ).split()

    assert complete("-c", "game.toml", "reb") == ["rebalance"]
    assert complete("parked", "") == ["list", "retry", "discard"]
    assert complete("status", "--w") == ["--watch"]
    assert complete("run", "--log-format", "") == ["text", "json"]
    assert complete("publish", "") == []
    manual = gzip.decompress((installed / "share/man/man1/cellsync.1.gz").read_bytes()).decode()
    assert {"check", "run", "status", "release"} < set(complete(""))
    for command in complete(""):
        assert f".SS {command}\n" in manual
        assert re.search(f"Example: cellsync .*{command}", run(BINARY, command, "--help"))


def test_systemd_hears_ready_watchdog_and_stopping(deploy):
    d = deploy()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(f"\0{d.name}")
        notify.settimeout(90)

        def hear(start):
            while not any(
                line.startswith(start) for line in notify.recv(4096).decode().split("\n")
            ):
                pass

        d.env |= {"NOTIFY_SOCKET": f"@{d.name}", "WATCHDOG_USEC": "1500000"}
        d.publish(gold())
        daemon = d.spawn()
        for message in ("READY=1", "STATUS=active: 1 event applied", "WATCHDOG=1", "WATCHDOG=1"):
            hear(message)
        daemon.process.terminate()
        hear("STOPPING=1")
        assert daemon.exit_code() == 0


def test_a_second_sigterm_stops_at_once_and_loses_nothing(deploy):
    d = deploy()
    daemon = d.start()
    with flushes_held(d):
        d.apply(gold(), gold())
        await_held_flush(d)
        daemon.process.send_signal(signal.SIGTERM)
        daemon.becomes("stopping").stop()
    assert d.one("SELECT gold FROM account WHERE id = 1") == 0
    d.start()
    assert d.one("SELECT gold FROM account WHERE id = 1") == 2


def test_secrets_can_be_systemd_credentials(deploy):
    d = deploy(migrate=False, postgres={"url": "${DATABASE}"})
    (d.directory / "DATABASE").write_text(d.url + "\n")
    assert "DATABASE" in d.cli("migrate", code=2).stderr
    d.env["CREDENTIALS_DIRECTORY"] = str(d.directory)
    d.cli("migrate")


def test_logs_suit_the_journal_or_are_json(deploy):
    d = deploy(migrate=False)
    line = json.loads(d.cli("run", "--log-format", "json", code=3).stderr.splitlines()[-1])
    assert line["level"] == "error"
    assert "cellsync migrate" in line["message"]
    with (d.directory / "journal").open("w+") as journal:
        facts = os.fstat(journal.fileno())
        subprocess.run(
            d.command("run"),
            stderr=journal,
            env=d.env | {"JOURNAL_STREAM": f"{facts.st_dev}:{facts.st_ino}"},
        )
        journal.seek(0)
        assert [line[:3] for line in journal] == ["<6>", "<3>"]


def test_an_error_that_repeats_is_logged_once(deploy):
    d = deploy()
    daemon = d.start()
    cell = d.cell_of("account", 1)
    cell.config_resetstat()
    cell.config_set("maxmemory", 1)
    try:
        d.publish(gold())
        eventually(
            lambda: cell.info("errorstats").get("errorstat_EXECABORT", {}).get("count", 0) > 5
        )
    finally:
        cell.config_set("maxmemory", 0)
    assert daemon.log().count("OOM") == 1

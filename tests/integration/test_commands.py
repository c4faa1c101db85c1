import json
import socket
import subprocess

import psycopg
import pytest
from confluent_kafka import Consumer, TopicPartition
from support.events import gold, insert
from support.stack import eventually

PASSWORD = "hunter2secret"


@pytest.fixture
def closed_port():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield unlistening.getsockname()[1]


def test_migrate_loads_existing_rows_and_is_safe_to_repeat(deploy):
    d = deploy()
    keys = d.keys()
    assert d.row("account", 7) == {"id": "7", "gold": "0"}
    assert keys["cell1"]["account::keys"] | keys["cell2"]["account::keys"] == {
        str(i) for i in range(1, 101)
    }
    assert keys["common"]["account::count"] == keys["common"]["account::maxKey"] == "100"
    assert keys["common"]["cellsync::cells"] == {name: d.stack.url(f"cell{name}") for name in "12"}
    assert all(
        "cellsync::ready" in keys[server] for server in ("common", "finder", "cell1", "cell2")
    )
    d.start()
    assert "Nothing to do" in d.cli("migrate").stdout
    assert d.keys() == keys


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE account SET gold = 1",
        "DELETE FROM account",
        "TRUNCATE account",
        "INSERT INTO account DEFAULT VALUES",
    ],
)
def test_the_guard_refuses_other_writers(deploy, write):
    d = deploy()
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="publish an event"):
        d.sql(write)
    d.unguarded(write)


def test_migrate_refuses_a_redis_that_holds_such_keys(deploy):
    d = deploy(migrate=False)
    d.cells["2"].set("account:7", "theirs")
    assert "account:7" in d.cli("migrate", code=3).stderr
    assert d.cells["2"].get("account:7") == "theirs"
    assert d.one("SELECT to_regnamespace('cellsync')") is None
    d.configure(redis={"prefix": "ours:"})
    d.cli("migrate")
    assert json.loads(d.cli("get", "account", "7", "--json").stdout) == {
        "id": 7,
        "gold": 0,
        "note": None,
    }
    assert [key for keys in d.keys().values() for key in keys if not key.startswith("ours:")] == [
        "account:7"
    ]


def test_events_published_before_migrate_are_read(deploy):
    d = deploy(migrate=False)
    d.publish(gold())
    assert "migrate" in d.cli("run", code=3).stderr
    d.cli("migrate")
    d.start()
    d.sync()
    assert d.row("account", 1)["gold"] == "1"


def test_one_server_can_have_every_role(deploy, stack):
    url = stack.url("common")
    d = deploy(redis={"finder": url, "cells": {"1": url}})
    d.start()
    d.apply(gold(), insert("account", gold=5))
    assert d.common.get("account::cell:101") == "1"
    assert json.loads(d.cli("get", "account", "101", "--json").stdout)["gold"] == 5


def test_one_server_under_two_names_is_refused(deploy, stack):
    d = deploy(
        migrate=False, redis={"finder": stack.url("common").replace("127.0.0.1", "localhost")}
    )
    assert "are one server" in d.cli("migrate", code=2).stderr


def test_increments_reach_redis_as_hincrby_under_watch(deploy):
    d = deploy()
    d.start()
    cell = d.cell_of("account", 1)
    cell.config_resetstat()
    d.apply(gold())
    calls = {name: stats["calls"] for name, stats in cell.info("commandstats").items()}
    assert calls["cmdstat_hincrby"] == calls["cmdstat_watch"] == 1
    assert "cmdstat_hset" not in calls


def test_offsets_are_committed_for_lag_monitors(deploy):
    d = deploy()
    d.start()
    d.produce([(2, json.dumps(gold()))] * 3)
    monitor = Consumer({"bootstrap.servers": d.stack.kafka, "group.id": d.name})
    assert eventually(lambda: monitor.committed([TopicPartition(d.topic, 2)], 30)[0].offset == 3)
    monitor.close()


def test_get_tells_missing_from_not_ready(deploy):
    d = deploy()
    assert d.cli("get", "account", "1").stdout.split() == [
        "id",
        "gold",
        "note",
        "--",
        "----",
        "----",
        "1",
        "0",
    ]
    assert "not found" in d.cli("get", "account", "999", code=1).stderr
    assert "did you mean" in d.cli("get", "acount", "1", code=2).stderr
    assert "integer" in d.cli("get", "account", "one", code=2).stderr
    for server in (d.cell_of("account", 1), d.finder, d.common):
        server.flushall()
        assert "not ready" in d.cli("get", "account", "1", code=3).stderr


def test_publish_reads_files_as_people_save_them(deploy):
    d = deploy()
    d.start()
    path = d.directory / "events.jsonl"
    lines = [
        json.dumps(gold()),
        "",
        "  ",
        "not json",
        json.dumps(gold(999)),
        "{}",
        json.dumps(gold()),
    ]
    path.write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    result = d.cli("publish", str(path), "--wait", code=1)
    outcomes = [json.loads(line) for line in result.stdout.splitlines()]
    assert [o.get("code") for o in outcomes] == [None, "malformed", "not_found", "malformed", None]
    assert "events.jsonl:5: not_found" in result.stderr
    d.sync()
    assert d.one("SELECT payload FROM cellsync.rejected ORDER BY seq LIMIT 1") == b"not json"
    path.write_text(lines[0], encoding="utf-16")
    assert "UTF-16" in d.cli("publish", str(path), code=2).stderr


@pytest.mark.parametrize("migrated", [True, False])
def test_a_dry_run_names_each_bad_line_and_sends_nothing(deploy, migrated):
    d = deploy(migrate=migrated)
    events = [gold(), insert("acount"), insert("account", glod=1), gold("one"), gold(999)]
    error = d.cli(
        "publish", "--dry-run", stdin="\r\n\r\n".join(map(json.dumps, events)), code=1
    ).stderr
    assert [line.split(": ")[:2] for line in error.splitlines()[:-1]] == [
        ["stdin:3", "unknown_table"],
        ["stdin:5", "unknown_column"],
        ["stdin:7", "bad_value"],
    ]
    assert 'did you mean "gold"' in error
    assert "Checked 1 event" in d.cli("publish", "--dry-run", stdin=json.dumps(gold())).stdout
    d.cli("migrate")
    d.cli("sync", "--timeout", "0s")


def test_publish_and_get_need_no_postgres(deploy):
    d = deploy()
    d.start()
    d.configure(postgres={"url": "${NOT_SET_ANYWHERE}"})
    d.apply(gold())
    assert json.loads(d.cli("get", "account", "1", "--json").stdout)["gold"] == 1
    assert "NOT_SET_ANYWHERE" in d.cli("sync", code=2).stderr


def test_waiting_without_a_daemon_times_out(deploy):
    d = deploy()
    assert (
        "no outcome"
        in d.cli("publish", "--wait", "--timeout", "200ms", stdin=json.dumps(gold()), code=1).stderr
    )
    assert "lacks 1 event" in d.cli("sync", "--timeout", "200ms", code=1).stderr


@pytest.mark.parametrize("server", ["postgres", "redis", "kafka"])
def test_a_server_out_of_reach_is_named_without_its_password(deploy, closed_port, server):
    d = deploy()
    address = f"127.0.0.1:{closed_port}"
    changes = {
        "postgres": {"url": f"postgresql://me:{PASSWORD}@{address}/db"},
        "redis": {"finder": f"redis://:{PASSWORD}@{address}"},
        "kafka": {"brokers": address, "options": {"sasl.password": PASSWORD}},
    }
    d.configure(**{server: changes[server]})
    result = d.cli("migrate", code=3)
    daemon = d.spawn("--log-level", "debug")
    eventually(lambda: "trying again" in daemon.log())
    daemon.stop()
    for output in (result.stderr, daemon.log()):
        assert address in output
        assert PASSWORD not in output


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:a@{}@127.0.0.1/db",
        "postgresql://me:{}/x@127.0.0.1/db",
        "postgresql://me:%zz{}@127.0.0.1/db",
    ],
)
def test_a_broken_url_is_not_repeated(deploy, url):
    d = deploy(migrate=False, postgres={"url": url.format(PASSWORD)})
    error = d.cli("migrate", code=2).stderr
    assert "cellsync.toml:6: postgres.url" in error
    assert PASSWORD not in error


def test_a_misplaced_url_is_not_repeated(deploy):
    d = deploy(migrate=False)
    error = d.cli(
        "init", "--postgres", d.url, f"postgresql://me:{PASSWORD}@127.0.0.1/db", code=2
    ).stderr
    assert "not expected" in error
    assert PASSWORD not in error


def test_a_missing_table_is_blamed_on_its_line(deploy):
    d = deploy(tables="[tables.acount]", migrate=False)
    error = d.cli("migrate", code=2).stderr
    line = d.config.read_text().splitlines().index("[tables.acount]") + 1
    assert f"cellsync.toml:{line}: table acount" in error
    assert 'did you mean "account"' in error


def test_newer_formats_are_refused(deploy):
    d = deploy()
    position = d.finder.get("cellsync::position")
    d.finder.set("cellsync::position", "3" + position[1:])
    assert "newer cellsync" in d.cli("replay", code=3).stderr
    d.sql("UPDATE cellsync.state SET format = 3")
    assert "newer" in d.cli("run", code=3).stderr


def test_bad_usage_exits_2(deploy):
    d = deploy(migrate=False)
    for arguments in (
        ["frobnicate"],
        ["sync", "--timeout", "soon"],
        ["replay", "--only", "9"],
        ["publish", "/no/such/file"],
    ):
        assert d.cli(*arguments, code=2).stderr
    assert (
        subprocess.run(
            [d.command()[0], "-c", "/no/such.toml", "run"], capture_output=True
        ).returncode
        == 2
    )

import json
import re

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from support.stack import eventually


def findings(d, level, code=(0, 1, 2, 3)):
    lines = map(json.loads, d.cli("check", "--json", code=code).stdout.splitlines())
    return "\n".join(line["message"] for line in lines if line["level"] == level)


def set_on_topic(d, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    admin = d.kafka_admin()
    for change in admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=[entry])]
    ).values():
        change.result()


def test_check_passes_before_and_after_migrate_and_changes_nothing(deploy):
    d = deploy(migrate=False)
    assert "run `cellsync migrate`" in findings(d, "warning", code=0)
    assert not any(d.keys().values())
    assert d.one("SELECT to_regnamespace('cellsync')") is None
    d.cells["1"].set("account:1", "theirs")
    assert "account:1" in findings(d, "failed", code=3)
    d.cells["1"].flushall()
    d.cli("migrate")
    keys, position = d.keys(), d.common.get("cellsync::position")
    assert "has one replica" in findings(d, "warning", code=0)
    assert (d.keys(), d.common.get("cellsync::position")) == (keys, position)


def test_check_names_every_fault_at_once_with_its_mend(deploy):
    d = deploy()
    d.sql("ALTER TABLE account DISABLE TRIGGER cellsync_guard")
    assert "anyone can write public.account" in findings(d, "failed", code=1)
    d.sql("ALTER TABLE account ADD title text")
    set_on_topic(d, d.topic, "cleanup.policy", "compact")
    set_on_topic(d, d.topic, "retention.ms", "3600000")
    set_on_topic(d, d.journal, "retention.ms", "3600000")
    eventually(lambda: "set retention.ms=-1" in findings(d, "failed"))
    d.finder.config_set("maxmemory-policy", "allkeys-lru")
    try:
        failed = findings(d, "failed", code=3)
    finally:
        d.finder.config_set("maxmemory-policy", "noeviction")
    for mend in ('new column "title"', "set it to noeviction", "set cleanup.policy=delete"):
        assert mend in failed
    assert "raise retention.ms" in findings(d, "warning")


def test_check_blames_a_table_that_cannot_be_cached(deploy):
    d = deploy("CREATE TABLE account (id int, at point)", migrate=False)
    assert "no primary key" in findings(d, "failed", code=2)


def test_check_estimates_the_memory_of_the_rows(deploy):
    schema = """CREATE TABLE account (id int PRIMARY KEY, name text UNIQUE, gold int);
        INSERT INTO account SELECT n, md5(n::text), n FROM generate_series(1, 40000) n; ANALYZE"""
    d = deploy(schema, '[tables.account]\nindexes.by_gold = { order = "gold" }', migrate=False)
    servers = {"common": d.common, "finder": d.finder, "1": d.cells["1"]}
    empty = {name: server.info("memory")["used_memory"] for name, server in servers.items()}
    estimates = dict(re.findall(r"(\w+)\) needs about ([\d.]+) MB", findings(d, "ok")))
    d.cells["1"].config_set("maxmemory", empty["1"] + 2_000_000)
    try:
        assert "raise maxmemory" in findings(d, "failed", code=1)
    finally:
        d.cells["1"].config_set("maxmemory", 0)
    d.cli("migrate")
    for name, server in servers.items():
        used = server.info("memory")["used_memory"] - empty[name]
        # The estimate goes by Redis 7, and Valkey packs its keys more tightly.
        most = 2 if "valkey_version" in server.info("server") else 1.5
        assert 0.5 * used < float(estimates[name]) * 1e6 < most * used

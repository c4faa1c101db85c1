import json
import signal

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic, OffsetSpec
from support.backups import dump, restore
from support.deployment import STEADY
from support.events import delete, gold, insert, update
from support.holding import await_held_flush, flushes_held
from support.sentinel import watched_master
from support.stack import eventually


def assert_gold(d, amount):
    d.sync()
    assert d.one("SELECT sum(gold) FROM account") == amount
    d.cli("verify")


def rebuilds(daemon):
    return daemon.log().count("rebuilding it")


def journal_start(d):
    admin = d.kafka_admin()
    [start] = admin.list_offsets({TopicPartition(d.journal, 0): OffsetSpec.earliest()}).values()
    return start.result().offset


def recreate(d, topic, partitions, **settings):
    admin = d.kafka_admin()
    admin.delete_topics([topic])[topic].result()
    eventually(
        lambda: (
            not admin.create_topics([NewTopic(topic, partitions, config=settings)])[
                topic
            ].exception()
        )
    )

    # That was the controller's answer; the broker learns of the topic a little later.
    def is_empty_on_the_broker():
        asked = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}
        ends = admin.list_offsets(asked).values()
        return all(not end.exception() and end.result().offset == 0 for end in ends)

    eventually(is_empty_on_the_broker)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_standby_disturbs_nothing_and_takes_over(deploy, ending):
    d = deploy(postgres={"flush_interval": "1h"}, limits=STEADY)
    active = d.start()
    standby = d.spawn().becomes("standing by")
    admin = d.kafka_admin()
    eventually(lambda: len(admin.describe_consumer_groups([d.name])[d.name].result().members) == 2)
    d.apply(*[gold()] * 10)
    assert active.roles().count("active") == 1
    assert active.is_now("active")
    getattr(active, ending)()
    standby.becomes("active")
    assert_gold(d, 10)
    assert rebuilds(standby) == 0


def test_a_daemon_that_stalls_in_a_flush_and_wakes_changes_nothing(deploy):
    d = deploy()
    first = d.start()
    second = d.spawn().becomes("standing by")
    with flushes_held(d):
        d.apply(update("account", 1, gold=1))
        await_held_flush(d)
        first.process.send_signal(signal.SIGSTOP)
    d.apply(update("account", 1, gold=2))
    d.sync()
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: "starting a new term" in first.log())
    d.apply(gold(2, 0))
    assert_gold(d, 2)
    assert rebuilds(second) == 0
    first.becomes("standing by").stop()


@pytest.mark.parametrize("rebuild", ["replay", "emptying"])
def test_a_deleted_row_never_comes_back(deploy, rebuild):
    d = deploy(postgres={"flush_interval": "1h"}, migrate=False)
    d.sql("UPDATE account SET gold = 50 WHERE id = 1")
    d.cli("migrate")
    daemon = d.start()
    d.apply(delete("account", 1))
    if rebuild == "replay":
        daemon.kill()
        d.cli("replay")
        assert d.one("SELECT gold FROM account WHERE id = 1") == 50
        daemon = d.start()
    else:
        d.stack.empty_redis()
        eventually(lambda: d.common.exists("cellsync::ready"))
    assert d.row("account", 1) == {}
    d.apply({"op": "upsert", "table": "account", "key": 1})
    assert d.row("account", 1)["gold"] == "0"
    daemon.stop()
    assert_gold(d, 0)


def test_events_applied_while_postgres_is_down_count_once(deploy):
    d = deploy()
    daemon = d.start()
    with d.stack.without("postgres"):
        d.apply(*(gold(1 + n % 100) for n in range(1000)))
        assert d.row("account", 7)["gold"] == "10"
        daemon.kill()
        d.cells["1"].flushall()
        daemon = d.spawn()
        eventually(lambda: "trying again" in daemon.log())
    assert_gold(d, 1000)


@pytest.mark.parametrize("role", ["active", "connecting"])
def test_a_stop_while_postgres_is_down_says_so_and_loses_nothing(deploy, role):
    d = deploy()
    daemon = d.start()
    with d.stack.without("postgres"):
        d.apply(gold())
        if role == "connecting":
            d.cells["1"].flushall()
        daemon.becomes(role).process.terminate()
        assert daemon.exit_code() == 3
    assert "without a last flush" in daemon.log()
    assert json.loads(d.cli("status", "--json", code=(0, 1)).stdout)["dirty_rows"] == 1
    d.start()
    assert_gold(d, 1)


def test_a_stop_between_terms_is_clean_if_all_was_flushed(deploy):
    d = deploy()
    daemon = d.start()
    d.apply(gold())
    d.sync()
    with d.stack.without("postgres"):
        d.cells["1"].flushall()
        daemon.becomes("connecting").stop()


def test_a_stale_server_catches_up_and_an_empty_one_is_rebuilt_alone(deploy):
    d = deploy()
    daemon = d.start()
    everyone = [gold(n) for n in range(1, 101)]
    d.cells["1"].save()
    d.apply(*everyone)
    d.stack.kill("cell1")
    d.stack.up("cell1")
    (d.stack.directory / "cell1/dump.rdb").unlink()
    d.apply(*everyone)
    assert_gold(d, 200)
    assert rebuilds(daemon) == 0
    d.stack.kill("cell1")
    d.stack.up("cell1")
    eventually(lambda: d.cells["1"].exists("cellsync::ready"))
    assert_gold(d, 200)
    assert rebuilds(daemon) == 1


def test_ids_and_id_counters_survive_the_loss_of_all_redis(deploy):
    d = deploy(postgres={"flush_interval": "1h"})
    d.start()
    event = insert("account") | {"id": "sign-up"}
    first, _ = d.apply(event, delete("account", 101))
    d.stack.empty_redis()
    eventually(lambda: d.common.exists("cellsync::ready"))
    d.publish(event)
    assert d.apply(insert("account"))[0]["keys"] == [102]
    assert json.loads(d.common.get("cellsync::outcome:sign-up")) == first


@pytest.mark.parametrize("key", ["account:1", "account::keys"])
def test_a_key_of_the_wrong_type_gets_its_server_rebuilt(deploy, key):
    d = deploy()
    daemon = d.start()
    d.cell_of("account", 1).set(key, "not ours")
    d.apply(delete("account", 1), gold(2))
    assert_gold(d, 1)
    assert rebuilds(daemon) == 1


@pytest.mark.parametrize("role", ["common", "finder", "cell"])
def test_a_sentinel_failover_costs_a_catch_up(deploy, tmp_path, role):
    with watched_master(tmp_path) as watched:
        d = deploy(
            redis={"cells": {"1": watched.address}} if role == "cell" else {role: watched.address}
        )
        daemon = d.start()
        eventually(lambda: watched.replica.exists("cellsync::ready"))
        producer = d.producer(**{"linger.ms": 0})
        watched.sentinel.sentinel_failover("main")
        sent, positions_as_master = [], set()

        def keep_writing():
            sent.append(producer.produce(d.topic, json.dumps(insert("account", gold=1))))
            if watched.replica.info("replication")["role"] == "master":
                positions_as_master.add(watched.replica.get("cellsync::position"))
            return len(positions_as_master) > 2

        eventually(keep_writing)
        producer.flush()
        assert_gold(d, len(sent))
        assert rebuilds(daemon) == 0
        assert watched.replica.get("cellsync::position").split()[2] == d.one(
            "SELECT position FROM cellsync.state"
        )
        daemon.stop()


def test_intake_pauses_at_maxmemory_and_resumes(deploy):
    d = deploy(limits={"batch_ops": 50, **STEADY})
    daemon = d.start()
    cell = d.cells["1"]
    cell.config_set("maxmemory", cell.info("memory")["used_memory"] + 300_000)
    try:
        d.publish(*[insert("account", gold=1, note="x" * 1000)] * 3000)
        eventually(lambda: "maxmemory" in daemon.log())
        assert int(d.common.get("account::count")) < 3000
    finally:
        cell.config_set("maxmemory", 0)
    assert_gold(d, 3000)
    assert daemon.roles().count("active") == 1


def test_a_server_that_evicts_is_refused(deploy):
    d = deploy()
    daemon = d.start()
    d.finder.config_set("maxmemory-policy", "allkeys-lru")
    try:
        assert daemon.exit_code() == 3
        assert "noeviction" in daemon.log()
        assert "noeviction" in d.cli("get", "account", "1", code=3).stderr
    finally:
        d.finder.config_set("maxmemory-policy", "noeviction")


def test_a_restored_database_catches_up_from_the_journal(deploy):
    d = deploy()
    daemon = d.start()
    d.apply(gold())
    d.sync()
    backup = dump(d)
    d.apply(gold(), insert("account", gold=5))
    d.sync()
    restore(d, backup)
    assert_gold(d, 7)
    assert d.one("SELECT last_value FROM account_id_seq") == 101
    assert rebuilds(daemon) == 0


def test_the_journal_is_trimmed_and_an_older_backup_needs_a_reset(deploy):
    d = deploy(journal={"keep": "1s"})
    backup = dump(d)
    daemon = d.start()
    for _ in range(3):
        d.apply(gold())
    eventually(lambda: journal_start(d) >= 3)
    daemon.stop()
    restore(d, backup)
    keys = d.keys()
    assert "cellsync reset" in d.cli("run", code=3).stderr
    assert d.keys() == keys
    assert "--yes" in d.cli("reset", "--from", "stored", code=2).stderr
    d.cli("reset", "--from", "stored", "--yes")
    assert d.row("account", 1)["gold"] == "0"
    d.start()
    assert_gold(d, 3)


def test_a_journal_that_was_made_anew_stops_the_daemon(deploy):
    d = deploy()
    daemon = d.start()
    d.apply(gold())
    daemon.stop()
    recreate(d, d.journal, 1, **{"retention.ms": "-1"})
    for _ in range(4):
        assert "does not continue" in d.cli("run", code=3).stderr
    d.cli("reset", "--from", "stored", "--yes")
    d.start()
    d.apply(gold())
    assert_gold(d, 2)


def test_a_stop_while_kafka_is_down_still_flushes(deploy):
    d = deploy(postgres={"flush_interval": "1h"})
    daemon = d.start()
    d.apply(gold())
    with d.stack.frozen("kafka"):
        daemon.stop()
    assert d.one("SELECT sum(gold) FROM account") == 1


def test_a_broker_restart_and_new_partitions_are_handled(deploy):
    d = deploy()
    d.start()
    d.apply(gold())
    d.stack.down("kafka")
    d.stack.up("kafka")
    admin = d.kafka_admin()
    admin.create_partitions([NewPartitions(d.topic, 6)])[d.topic].result()
    eventually(lambda: len(admin.list_topics(d.topic).topics[d.topic].partitions) == 6)
    d.produce((partition, json.dumps(gold())) for partition in range(6))
    assert_gold(d, 7)


def test_missing_offsets_stop_the_daemon(deploy):
    d = deploy()
    d.produce([(0, json.dumps(gold()))] * 5)
    admin = d.kafka_admin()
    [deletion] = admin.delete_records([TopicPartition(d.topic, 0, 3)]).values()
    deletion.result()
    assert "lost offsets 0 to 2" in d.cli("run", code=3).stderr
    assert "no longer has" in d.cli("reset", "--from", "stored", "--yes", code=3).stderr
    assert "skip 5 events" in d.cli("reset", "--from", "latest", code=2).stderr
    d.cli("reset", "--from", "2000-01-01T00:00:00Z", "--yes")
    d.start()
    assert_gold(d, 2)


@pytest.mark.parametrize(("running", "refilled"), [(False, 1), (False, 9), (True, 0)])
def test_a_topic_that_was_made_anew_stops_the_daemon(deploy, running, refilled):
    d = deploy()
    daemon = d.start()
    d.produce([(0, json.dumps(gold()))] * 5)
    d.sync()
    if not running:
        daemon.stop()
    recreate(d, d.topic, 4)
    d.produce([(0, json.dumps(gold()))] * refilled)
    if not running:
        daemon = d.spawn()
    assert daemon.exit_code() == 3
    assert "made anew" in daemon.log() or "has no topic" in daemon.log()
    d.cli("reset", "--from", "latest", "--yes")
    d.start()
    d.apply(gold())
    assert_gold(d, 6)


def test_stores_of_different_installations_are_refused(deploy):
    first = deploy()
    keys = first.keys()
    second = deploy(redis={"prefix": "other:"})
    second.configure(redis={"prefix": ""})
    second.sql("UPDATE cellsync.state SET schema = schema - 'prefix'")
    for command in ("run", "replay"):
        assert "another installation" in second.cli(command, code=3).stderr
    assert all(first.keys()[server].items() >= keys[server].items() for server in keys)

    daemon = first.start()
    first.apply(gold())
    daemon.stop()
    third = deploy(migrate=False, kafka={"group": first.name}, redis={"prefix": "third:"})
    assert "different installations" in third.cli("migrate", code=3).stderr

"""A topic's identity and settings, a broker's consent and a producer's clock can all fail."""

import json
import time

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewTopic
from support.cluster import Cluster
from support.events import gold
from support.stack import eventually
from support.topics import create_topic, produce_stamped, set_on_topic, topic_setting

HOUR = 3_600_000
YEAR = 365 * 24 * HOUR
# The daemon keeps its term through a freeze, so no new one looks at the topic afresh.
PATIENT = {"options": {"session.timeout.ms": 120_000}}


def now():
    return int(time.time() * 1000)


def assert_stops_for_good(d, daemon, gold_before):
    def has_exited():
        assert d.row("account", 2)["gold"] == "0", "an event past the gap was applied"
        return daemon.process.poll() is not None

    eventually(has_exited)
    assert daemon.exit_code() == 3
    again = d.spawn()
    assert again.exit_code() == 3
    for log in (daemon.log(), again.log()):
        assert d.topic in log
        assert "cellsync reset" in log
    assert d.row("account", 2)["gold"] == "0"
    assert d.one("SELECT sum(gold) FROM account") == gold_before
    d.cli("verify")


@pytest.mark.parametrize(
    ("state", "stamps_later_by"), [("frozen", 1000), ("frozen", 0), ("stopped", 0)]
)
def test_a_topic_made_anew_and_filled_past_the_offset_stops_the_daemon(
    deploy, state, stamps_later_by
):
    d = deploy(kafka=PATIENT)
    daemon = d.start()
    stamp = now()
    produce_stamped(d, [(stamp, gold(1))] * 5)
    d.sync()

    def refill():
        admin = d.kafka_admin()
        admin.delete_topics([d.topic])[d.topic].result()
        create_topic(admin, NewTopic(d.topic, 4))
        produce_stamped(d, [(stamp + stamps_later_by, gold(2))] * 9)

    if state == "frozen":
        with daemon.frozen():
            refill()
    else:
        daemon.stop()
        refill()
        daemon = d.spawn()
    assert_stops_for_good(d, daemon, 5)
    d.cli("reset", "--from", "2000-01-01T00:00:00Z", "--yes")
    d.start()
    d.verify_and_replay()
    assert d.one("SELECT sum(gold) FROM account") == 14


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_migrate_refuses_a_compacted_event_topic(deploy, policy):
    d = deploy(migrate=False)
    create_topic(d.kafka_admin(), NewTopic(d.topic, 1, config={"cleanup.policy": policy}))
    refusal = d.cli("migrate", code=3).stderr
    assert "compacted" in refusal
    assert d.topic in refusal


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_a_daemon_refuses_an_event_topic_that_becomes_compacted(deploy, policy):
    d = deploy()
    running = d.start()
    admin = d.kafka_admin()
    set_on_topic(admin, d.topic, "cleanup.policy", policy)
    assert running.exit_code() == 3
    produce_stamped(d, [(now(), gold())] * 100)
    started = d.spawn()
    assert started.exit_code() == 3
    for message in (running.log(), started.log(), d.cli("migrate", code=3).stderr):
        assert "compacted" in message
    assert d.row("account", 1)["gold"] == "0"
    set_on_topic(admin, d.topic, "cleanup.policy", "delete")
    d.start()
    d.apply(gold(2))
    d.verify()


def allow_any_stamp(d):
    set_on_topic(d.kafka_admin(), d.topic, "message.timestamp.after.max.ms", str(2 * YEAR))


@pytest.mark.parametrize(
    ("first", "second"), [(-2 * HOUR, 0), (0, YEAR)], ids=["first behind", "second ahead"]
)
def test_an_id_guards_whatever_the_producers_clock_says(deploy, first, second):
    d = deploy()
    allow_any_stamp(d)
    daemon = d.start()
    event = gold() | {"id": "once"}
    for skew in (first, second):
        produce_stamped(d, [(now() + skew, event), (now() + skew, gold(2))])
        d.sync()
    assert d.row("account", 1)["gold"] == "1"
    daemon.stop()
    d.stack.empty_redis()
    d.cli("replay")
    d.start()
    produce_stamped(d, [(now() + second, event)])
    d.verify_and_replay()
    assert d.sql("SELECT gold FROM account WHERE id < 3 ORDER BY id") == [(1,), (2,)]


def test_an_id_stamped_a_year_ahead_is_forgotten_like_any_other(deploy):
    d = deploy(events={"remember": "1s"})
    allow_any_stamp(d)
    d.start()
    produce_stamped(d, [(now() + YEAR, gold() | {"id": "ahead"})])
    d.sync()
    eventually(lambda: not d.common.exists("cellsync::outcome:ahead"))
    eventually(lambda: d.one("SELECT count(*) FROM cellsync.outcomes") == 0)


def test_a_dead_letter_is_sent_once_under_a_publication_of_all_tables(deploy):
    d = deploy(migrate=False)
    dead = f"{d.name}.dead"
    d.configure(kafka={"dead_letter": dead})
    d.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    d.cli("migrate")
    d.start()
    consumer = Consumer({"bootstrap.servers": d.stack.kafka, "group.id": dead})
    consumer.assign([TopicPartition(dead, partition, 0) for partition in range(4)])
    try:
        # A second copy of one letter would come before the next letter.
        for value in (b"first", b"second", b"third"):
            d.produce([(0, value)])
            assert consumer.poll(90).value() == value
    finally:
        consumer.close()
    d.cli("rejected", "discard", "--yes")
    d.apply(gold())
    d.verify_and_replay()


@pytest.fixture(scope="module")
def lasting_cluster(stack, tmp_path_factory):
    cluster = Cluster(stack, tmp_path_factory.mktemp("cluster"))
    try:
        cluster.open()
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(lasting_cluster):
    """One broker to begin with. Name it before `deploy`, so that it outlives the daemons."""
    lasting_cluster.stop_all_but_the_first()
    return lasting_cluster


def refused(cluster, deploy, *settings):
    """A pipeline whose journal the cluster will not create with these settings."""
    d = deploy(migrate=False)
    group = "-".join([d.name, *settings]).replace(".", "-")
    d.configure(kafka={"brokers": cluster.addresses[1], "group": group})
    return d, f"{group}.journal"


@pytest.mark.parametrize(
    "settings",
    [["segment.bytes"], ["flush.messages"], ["segment.bytes", "flush.messages"]],
    ids="+".join,
)
def test_migrate_leaves_out_an_optional_setting_that_the_broker_refuses(cluster, deploy, settings):
    d, journal = refused(cluster, deploy, *settings)
    notes = d.cli("migrate").stderr
    for setting in settings:
        assert f"Your plan does not include {setting}" in notes
    assert topic_setting(cluster.admin, journal, "retention.ms") == "-1"
    d.start()
    d.apply(gold())
    d.verify()


def test_migrate_gives_the_brokers_reason_for_refusing_a_needed_setting(cluster, deploy):
    d, journal = refused(cluster, deploy, "retention.ms")
    assert "Your plan does not include retention.ms" in d.cli("migrate", code=3).stderr
    assert journal not in cluster.admin.list_topics(timeout=60).topics


def test_check_warns_that_one_of_two_brokers_can_stop_all_writes(cluster, deploy):
    cluster.start(2)
    d = deploy(migrate=False, kafka={"brokers": cluster.addresses[1]})

    def warnings():
        findings = map(json.loads, d.cli("check", "--json").stdout.splitlines())
        return "\n".join(found["message"] for found in findings if found["level"] == "warning")

    before = warnings()
    d.cli("migrate")
    assert "one broker" in warnings()
    assert "one broker" in before


def test_a_topic_truncated_by_an_unclean_election_stops_the_daemon(cluster, deploy):
    d = deploy(migrate=False, kafka={"brokers": cluster.addresses[1], **PATIENT})
    # While there is one broker, so that the journal stays clear of what follows.
    d.configure(kafka={"topics": [f"{d.name}.unused"]})
    d.cli("migrate")
    cluster.start(2, 3)
    unclean = {"unclean.leader.election.enable": "true"}
    create_topic(cluster.admin, NewTopic(d.topic, 1, replica_assignment=[[2, 3]], config=unclean))
    d.configure(kafka={"topics": [d.topic]})
    d.cli("migrate")
    daemon = d.start()
    stamp = now()
    produce_stamped(d, [(stamp, gold(1))] * 2)
    cluster.stop(3)
    produce_stamped(d, [(stamp, gold(1))] * 3)
    d.sync()
    with daemon.frozen():
        cluster.stop(2)
        cluster.start(3)
        produce_stamped(d, [(stamp, gold(2))] * 9)
    assert_stops_for_good(d, daemon, 5)

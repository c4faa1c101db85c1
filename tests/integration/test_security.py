import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import redis
from confluent_kafka import Consumer
from support.certificates import certificate
from support.deployment import example
from support.events import delete, gold, insert
from support.manual import code_blocks
from support.monitoring import Endpoint
from support.sentinel import redis_server
from support.stack import REDIS_SERVERS, ROOT, eventually, free_port

PASSWORD = "hunter2secret"
HAS_REDIS_TLS = subprocess.run(["pkg-config", "--exists", "hiredis_ssl"]).returncode == 0


def with_login(url, user, password=PASSWORD):
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{user}:{password}@{rest.rpartition('@')[2]}"


def redis_as(stack, user, password=PASSWORD):
    urls = {server: with_login(stack.url(server), user, password) for server in REDIS_SERVERS}
    return {
        "common": urls["common"],
        "finder": urls["finder"],
        "cells": {name: urls[f"cell{name}"] for name in "12"},
    }


@pytest.fixture
def redis_users(stack):
    """The users of the manual."""
    for server in REDIS_SERVERS:
        for line in code_blocks("docs/security.md", "")[0].splitlines():
            stack.redis(server).execute_command(*line.replace("PASSWORD", PASSWORD).split())
    yield
    for server in REDIS_SERVERS:
        stack.redis(server).acl_deluser("cellsync", "application")


@pytest.fixture(scope="module")
def postgres_tls(stack):
    """The role cellsync_run needs TLS and its password. Gives the server's certificate."""
    with psycopg.connect(stack.postgres, autocommit=True) as admin:
        data = Path(admin.execute("SHOW data_directory").fetchone()[0])
        admin.execute("DROP ROLE IF EXISTS cellsync_run")
        admin.execute(f"CREATE ROLE cellsync_run LOGIN PASSWORD '{PASSWORD}'")
        made = certificate(data, "server")
        shutil.chown(made.key, data.stat().st_uid)
        rules = data / "pg_hba.conf"
        rules.write_text(
            "hostssl all cellsync_run all scram-sha-256\nhost all cellsync_run all reject\n"
            + rules.read_text()
        )
        admin.execute("ALTER SYSTEM SET ssl_cert_file = 'server.pem'")
        admin.execute("ALTER SYSTEM SET ssl = on")
        admin.execute("SELECT pg_reload_conf()")
        eventually(lambda: admin.execute("SHOW ssl").fetchone()[0] == "on")
        yield shutil.copy(made.cert, stack.directory)
    with psycopg.connect(stack.postgres, autocommit=True) as admin:
        admin.execute("ALTER SYSTEM RESET ssl")
        admin.execute("SELECT pg_reload_conf()")


@pytest.fixture(scope="module")
def kafka_sasl(stack):
    """The broker has a SASL_SSL listener until it next restarts. Gives the [kafka] settings for it."""
    made = certificate(stack.directory, "broker")
    keystore = stack.directory / "keystore.pem"
    keystore.write_text(Path(made.key).read_text() + Path(made.cert).read_text())
    path = stack.directory / "kafka/server.properties"
    plain, address = path.read_text(), f"127.0.0.1:{free_port()}"
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    path.write_text(
        plain.replace("listeners=PLAINTEXT", f"listeners=SASL_SSL://{address},PLAINTEXT")
        + "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL\n"
        + f"sasl.enabled.mechanisms=PLAIN\nssl.keystore.type=PEM\nssl.keystore.location={keystore}\n"
        + f'listener.name.sasl_ssl.plain.sasl.jaas.config={module} required user_cellsync="{PASSWORD}";\n'
    )
    stack.kill("kafka")
    try:
        stack.up("kafka")
    finally:
        path.write_text(plain)
    options = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": made.cert,
        "sasl.mechanism": "PLAIN",
        "sasl.username": "cellsync",
        "sasl.password": PASSWORD,
    }
    return {"brokers": address, "options": options}


def as_daemon_role(d, ca, password=PASSWORD):
    return {
        "url": f"{with_login(d.url, 'cellsync_run', password)}?sslmode=verify-full&sslrootcert={ca}"
    }


def test_everything_works_with_least_privilege_and_no_output_has_a_password(
    deploy, stack, redis_users, postgres_tls, kafka_sasl
):
    http = Endpoint()
    d = deploy(
        *example("game"),
        redis=redis_as(stack, "cellsync"),
        kafka=kafka_sasl,
        http={"listen": http.address},
    )
    d.sql(f"REVOKE ALL ON SCHEMA public FROM PUBLIC; REVOKE TEMP ON DATABASE {d.name} FROM PUBLIC")
    d.sql(code_blocks("docs/security.md", "sql")[0])
    d.configure(postgres=as_daemon_role(d, postgres_tls))
    d.cells["1"].flushall()
    daemon = d.spawn("--log-level", "debug").becomes("active")
    story = sorted((ROOT / "config/examples/game/events").iterdir())
    results = [
        d.cli("publish", "--wait", stdin="".join(path.read_text() for path in story), code=1)
    ]
    for command in (
        "sync",
        "check",
        "status",
        "verify",
        "replay",
        "sync",
        "rejected list",
        "parked list",
        "get account 3000",
        "rebalance --drain 2 --dry-run",
        "migrate --dry-run",
    ):
        results.append(
            d.cli(
                *command.split(), "--log-level", "debug", code=(0, 1) if command == "status" else 0
            )
        )
    assert d.one("SELECT count(*) FROM account") == 2
    assert d.one(
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'cellsync_run'"
    )
    output = [http.get(path)[1] for path in ("/metrics", "/healthz", "/readyz")]
    daemon.stop()
    assert "NOPERM" not in daemon.log()

    wrong = PASSWORD + "x"
    d.configure(
        redis=redis_as(stack, "cellsync", wrong),
        postgres=as_daemon_role(d, postgres_tls, wrong),
        kafka={"options": kafka_sasl["options"] | {"sasl.password": wrong}},
    )
    results.append(d.cli("check", "--log-level", "debug", code=3))
    for cause in ("WRONGPASS", "password authentication failed", "SASL authentication error"):
        assert cause in results[-1].stdout
    output += [daemon.log(), str(d.keys()), str(d.sql("SELECT * FROM cellsync.state"))]
    assert PASSWORD not in "".join(output + [result.stdout + result.stderr for result in results])


def test_check_prints_the_grants_that_are_missing(deploy, postgres_tls):
    d = deploy()
    d.configure(postgres=as_daemon_role(d, postgres_tls))
    lines = [line.strip() for line in d.cli("check", code=3).stdout.splitlines()]
    d.sql("".join(line for line in lines if line.startswith("GRANT")))
    d.cli("check")
    d.start()
    d.apply(insert("account"), delete("account", 1), gold(2))
    d.sync()


def test_postgres_is_not_used_under_another_certificate(deploy, postgres_tls, tmp_path):
    d = deploy(migrate=False)
    d.configure(postgres=as_daemon_role(d, certificate(tmp_path, "other").cert))
    assert "certificate verify failed" in d.cli("migrate", code=3).stderr


def test_applications_can_read_but_not_write(deploy, stack, redis_users):
    d = deploy(redis={"cells": {"1": stack.url("common")}})
    d.start()
    application = redis.Redis.from_url(
        with_login(stack.url("common"), "application"), decode_responses=True, protocol=2
    )
    with application.pubsub(ignore_subscribe_messages=False) as outcomes:
        outcomes.subscribe("cellsync::outcome:a")
        eventually(outcomes.get_message)
        d.publish({"id": "a", **gold()})
        assert "applied" in eventually(outcomes.get_message)["data"]
    assert application.hget("account:1", "gold") == "1"
    for command in (
        "HSET account:1 gold 9",
        "DEL account:1",
        "FLUSHALL",
        "PUBLISH cellsync::outcome:a x",
        "CONFIG SET maxmemory 1",
        "EVAL return 0",
    ):
        with pytest.raises(redis.exceptions.NoPermissionError):
            application.execute_command(*command.split())
    for server in REDIS_SERVERS:
        stack.redis(server).execute_command("ACL", "SETUSER", "application", "+info")
    url = with_login(stack.url("common"), "application")
    d.configure(redis={"common": url, "cells": {"1": url}})
    d.apply(gold())
    assert json.loads(d.cli("query", "SELECT gold FROM account WHERE id = 1", "--json").stdout) == {
        "gold": 2
    }
    assert "NOPERM" in d.cli("check", code=3).stdout


@contextmanager
def tls_redis(directory, server, client):
    port = free_port()
    settings = (
        f"port 0\ntls-port {port}\ntls-cert-file {server.cert}\ntls-key-file {server.key}\n"
        f"tls-ca-cert-file {client.cert}\nrequirepass {PASSWORD}"
    )
    with redis_server(directory, port, settings):
        yield f"rediss://:{PASSWORD}@127.0.0.1:{port}"


@pytest.mark.parametrize(
    ("valid_for", "trusted", "refusal"),
    [
        ("IP:127.0.0.1", True, None),
        ("IP:127.0.0.1", False, "self-signed"),
        ("DNS:other.example", True, "mismatch"),
    ],
)
def test_redis_tls_checks_the_certificate_or_is_refused(
    deploy, tmp_path, valid_for, trusted, refusal
):
    server, client = certificate(tmp_path, "server", valid_for), certificate(tmp_path, "client")
    with tls_redis(tmp_path, server, client) as url:
        tls = client._asdict() | ({"ca": server.cert} if trusted else {})
        d = deploy(migrate=False, redis={"cells": {"1": url}, "tls": tls})
        if not HAS_REDIS_TLS:
            assert "will not use plain text" in d.cli("migrate", code=2).stderr
        elif refusal:
            assert refusal in d.cli("migrate", code=3).stderr
        else:
            d.cli("migrate")
            daemon = d.start()
            d.apply(*[insert("account", note="x" * 500_000)] * 20, gold())
            d.verify()
            daemon.stop()


def test_rediss_is_never_spoken_in_plain_text(deploy, stack):
    d = deploy(
        migrate=False, redis={"cells": {"1": stack.url("cell1").replace("redis:", "rediss:")}}
    )
    d.cells["1"].config_resetstat()
    d.cli("migrate", code=3 if HAS_REDIS_TLS else 2)
    assert "cmdstat_ping" not in d.cells["1"].info("commandstats")


def test_a_topic_can_be_limited_to_some_tables(deploy):
    d = deploy(*example("game"))
    d.configure(kafka={"tables": {d.topic: ["settings"]}})
    assert 'did you mean "setting"' in d.cli("run", code=2).stderr
    d.configure(kafka={"tables": {d.topic: ["setting"]}})
    d.start()
    notice = insert("setting", name="motd", value="hello")
    refused, taken = d.outcomes({"ops": [notice, insert("account", name="eve")]}, notice)
    assert (refused["code"], refused["op"], taken["status"]) == ("unknown_table", 1, "applied")


def test_rejected_events_reach_the_dead_letter_topic_across_a_crash(deploy):
    d = deploy(migrate=False, postgres={"flush_interval": "1h"})
    dead = f"{d.name}.dead"
    d.configure(kafka={"dead_letter": dead})
    d.cli("migrate")
    daemon = d.start()
    values = [
        b"\xff not json",
        None,
        b"",
        b"x" * 2_000_000,
        json.dumps({"id": "last", **gold(999)}).encode(),
    ]
    d.produce((1, value) for value in [json.dumps(gold()), *values])
    eventually(lambda: d.common.get("cellsync::outcome:last"))
    daemon.kill()
    d.start()
    consumer = Consumer(
        {"bootstrap.servers": d.stack.kafka, "group.id": dead, "auto.offset.reset": "earliest"}
    )
    consumer.subscribe([dead])
    letters = consumer.consume(5, 90)
    consumer.close()
    assert [letter.value() for letter in letters] == [*values[:3], None, values[4]]
    headers = [dict(letter.headers()) for letter in letters]
    assert [h["cellsync.code"] for h in headers] == [b"malformed"] * 3 + [
        b"too_large",
        b"not_found",
    ]
    assert [int(h["cellsync.offset"]) for h in headers] == [1, 2, 3, 4, 5]
    assert headers[3]["cellsync.omitted_bytes"] == b"2000000"
    assert b"999" in headers[4]["cellsync.message"]
    eventually(lambda: d.one("SELECT sent_through FROM cellsync.dead_letters") == 6)

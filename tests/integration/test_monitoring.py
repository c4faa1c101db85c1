import json
import re
import subprocess
import time
from urllib.parse import quote

from support.deployment import STEADY
from support.events import call, gold, insert, update
from support.holding import await_held_flush, flushes_held
from support.monitoring import Endpoint
from support.stack import ROOT, eventually

MONITORING = ROOT / "config/monitoring"
RULES = (MONITORING / "alerts.yml").read_text()


def test_every_alert_is_tested_and_has_a_paragraph():
    subprocess.run(["promtool", "test", "rules", MONITORING / "alerts_test.yml"], check=True)
    subprocess.run(["promtool", "check", "config", MONITORING / "prometheus.yml"], check=True)
    alerts = re.findall(r"alert: (\w+)", RULES)
    assert alerts == re.findall(r"- alertname: (\w+)", (MONITORING / "alerts_test.yml").read_text())
    assert alerts == re.findall(r"### (\w+)", (ROOT / "docs/monitoring.md").read_text())


def test_prometheus_finds_all_that_the_rules_and_the_dashboard_use(deploy):
    daemon, prometheus = Endpoint(), Endpoint()
    schema = "CREATE TABLE account (id int PRIMARY KEY, at point);"
    schema += "CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1'"
    tables = '[tables.account]\nevict_after = "1h"\n[functions]\none = {}'
    d = deploy(schema, tables, http={"listen": daemon.address})
    d.start()
    d.apply(insert("account", id=1, at="(1,2)"), call("one"))
    d.sql("BEGIN; SELECT cellsync.take_turn('10 min')")
    scrape = {
        "job_name": "cellsync",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [daemon.address]}],
    }
    (d.directory / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    dashboard = (MONITORING / "dashboard.json").read_text()

    def query(expression):
        status, body = prometheus.get(f"/api/v1/query?query={quote(expression)}")
        return json.loads(body)["data"]["result"] if status == 200 else []

    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={prometheus.address}",
    ]
    with subprocess.Popen(command, cwd=d.directory) as server:
        try:
            for name in set(re.findall(r"cellsync_\w+", RULES + dashboard)):
                eventually(lambda name=name: query(name), name)
            for panel in json.loads(dashboard)["panels"]:
                for target in panel["targets"]:
                    expression = (
                        target["expr"]
                        .replace("$pipeline", d.name)
                        .replace("$__rate_interval", "1m")
                    )
                    eventually(lambda expression=expression: query(expression), expression)
        finally:
            server.kill()
    page = daemon.get("/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [
        name for name in re.findall(r"# TYPE cellsync_(\w+)", page) if f"`{name}" not in manual
    ] == []


def test_metrics_count_what_happened(deploy, stack, proxy):
    http = Endpoint()
    cell = proxy(stack.url("cell1"))
    d = deploy(http={"listen": http.address}, redis={"cells": {"1": cell.url}}, limits=STEADY)
    d.sql("ALTER TABLE account ADD CONSTRAINT polite CHECK (note !~ 'rude')")
    d.tables += '\nunenforced = ["polite"]'
    # Or a few entries would take all the events that are to lag behind.
    d.configure(limits={"batch_ops": 1000})
    d.cli("migrate")
    d.start()
    with flushes_held(d):
        cell.lose_reply_to(b"HINCRBY")
        d.outcomes(gold(), gold(), gold(999), *[{"id": "twice", **gold(2)}] * 2)
        await_held_flush(d)
        eventually(lambda: http.metric("events_total", outcome="repeated") == 1)
        assert http.metric("events_total", outcome="applied") == 3
        assert http.metric("events_total", outcome="rejected", code="not_found") == 1
        assert http.metric("watch_retries_total") == 1
        assert http.metric("dirty_rows") >= 2
        assert http.metric("dirty_age_seconds") > 0
        assert http.metric("follower_behind_records", store="postgres") > 0
    d.sync()
    eventually(lambda: http.metric("flushed_changes_total") == 3)
    assert (
        http.metric("dirty_rows")
        == http.metric("dirty_age_seconds")
        == http.metric("follower_behind_records")
        == 0
    )
    assert http.metric("coalescing_ratio") == 3 / http.metric("flushed_rows_total")

    with stack.frozen("cell1"):
        d.produce([(2, json.dumps(gold()))] * 100_000)
        eventually(lambda: http.metric("lag_events", partition=2) > 0)
        eventually(lambda: http.metric("follower_behind_records", follower=1) > 0)
    d.cells["1"].flushall()
    eventually(lambda: http.metric("rebuilds_total", follower=1) == 1)
    d.apply(update("account", 1, note="rude"))
    eventually(lambda: http.metric("parked_rows") == 1)
    assert "1 row parked" in d.cli("status", code=1).stdout


def test_a_standby_is_healthy_and_a_daemon_that_waits_is_not_ready(deploy, stack):
    first, second = Endpoint(), Endpoint()
    d = deploy(http={"listen": first.address}, limits=STEADY)
    d.start()
    assert "cannot listen on" in d.cli("run", code=2).stderr
    d.spawn("--listen", second.address).becomes("standing by")
    assert second.get("/healthz") == second.get("/readyz") == (200, "standing by\n")
    assert (first.metric("active"), second.metric("active"), second.metric("standby")) == (1, 0, 1)
    assert first.get("/other")[0] == 404
    with stack.without("finder"):
        eventually(lambda: first.get("/readyz")[0] == 503)
        assert "Redis (finder)" in first.get("/readyz")[1]
        assert first.get("/healthz")[0] == 200
    eventually(lambda: first.get("/readyz")[0] == 200)


def status(d, code):
    return json.loads(d.cli("status", "--json", code=code).stdout)


def test_status_says_what_is_wrong(deploy, stack):
    d = deploy(limits=STEADY)
    d.publish(gold(), gold(2), gold(2))
    report = status(d, 1)
    assert (report["active"], report["lag"]) == (None, 3)
    assert "no daemon is active" in report["problems"][0]
    active, standby = d.start(), d.spawn().becomes("standing by")
    d.sync()
    report = eventually(
        lambda: (found := status(d, (0, 1)))["standby"] and found["active"] and found
    )
    assert report["active"].endswith(f"/{active.process.pid}")
    assert report["standby"][0].endswith(f"/{standby.process.pid}")
    assert (report["seq"], report["lag"], report["dirty_rows"], report["well"]) == (3, 0, 0, True)
    assert {server["roles"]: server["rows"] for server in report["redis"]} == {
        "common": 0,
        "finder": 0,
        **{name: d.cells[name].scard("account::keys") for name in "12"},
    }
    with flushes_held(d):
        d.apply(gold(), gold(), gold(3))
        assert status(d, 0)["dirty_rows"] == 2
    assert "all is well" in d.cli("status").stdout
    with subprocess.Popen(
        d.command("status", "--watch"), stdout=subprocess.PIPE, text=True
    ) as watch:
        assert "▁" in next(line for line in watch.stdout if line.startswith("events/s"))
        watch.kill()
    with stack.without("cell2"):
        report = status(d, 3)
        assert "Redis (2)" in report["problems"][0]
        assert [server["state"] for server in report["redis"]] == ["ready"] * 3 + ["out of reach"]


def test_status_tells_of_events_that_have_waited_long(deploy):
    d = deploy()
    producer = d.producer()
    producer.produce(d.topic, json.dumps(gold()), timestamp=1000 * int(time.time() - 100))
    producer.flush()
    assert "1 event from over 30s ago still unread" in status(d, 1)["problems"]

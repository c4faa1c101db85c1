"""`cellsync serve` against a Go service on PostgreSQL, under wrk. It needs Go on PATH."""

import argparse
import json
import re
import resource
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.functions import ACCOUNTS, Deploy, realm, take_over
from bench.harness import servers
from bench.results import RUNS, Results, require
from bench.running import server_cpu, settle
from support.api import SECRET, Api
from support.deployment import Deployment
from support.events import call
from support.monitoring import Endpoint
from support.slow_clients import connect
from support.stack import ROOT, eventually

SEASONS = 100
SCORES = f"INSERT INTO score SELECT id, id % {SEASONS}, id * 7919 % 10007 FROM account"
HOT = 4
TOP = (
    "SELECT account_id, best FROM score WHERE season = $1 ORDER BY best DESC, achieved_at LIMIT 10"
)
TOP_TEN = f"""wrk.format("POST", "/v1/query", nil, string.format('{{{{"sql": "{TOP}", "args": [%d]}}}}', {{}}))"""
TRANSFER = """wrk.format("POST", "/v1/call/transfer", nil, string.format('{{"payer": %d, "payee": %d, "amount": 1}}', p, {}))"""
# Lua for one request, given a player `p`, and the target.
WORKLOADS = {
    "calls": (TRANSFER.format(f"1 + (p + 100) % {ACCOUNTS}"), 2),
    "calls on hot rows": (TRANSFER.format(f"1 + p % {HOT}"), 5),
    "reads by key": ('wrk.format("GET", "/v1/rows/account/" .. p)', 2),
    "top ten of any season": (TOP_TEN.format(f"p % {SEASONS}"), 2),
    "top ten of one season": (TOP_TEN.format(1), 2),
}
CLIENTS = (16, 64, 256, 1024)
POOLS = (4, 16, 48)
SECONDS = 6
STREAMS = 10_000


def rate(d: Deployment, address: str, workload: str, clients: int, seconds: int) -> float:
    script = d.directory / "wrk.lua"
    script.write_text(f"""wrk.headers["Authorization"] = "Bearer {SECRET}"
        function request() local p = math.random({HOT + 1}, {ACCOUNTS - 200}); return {WORKLOADS[workload][0]} end""")
    command = f"wrk -t1 -c{clients} -d{seconds} --timeout 30 -s {script} http://{address}"
    output = subprocess.check_output(command.split(), text=True)
    require("Non-2xx" not in output and "Socket errors" not in output, output)
    return float(re.findall(r"Requests/sec: *([\d.]+)", output)[0])


@contextmanager
def peer(d: Deployment, pool: int) -> Iterator[str]:
    program, endpoint = d.directory / "service", Endpoint()
    if not program.exists():
        subprocess.run(
            ["go", "build", "-o", program], cwd=ROOT / "tests/bench/peers/service", check=True
        )
    with subprocess.Popen([program, endpoint.address, f"{d.url}?pool_max_conns={pool}"]) as service:
        try:
            eventually(lambda: endpoint.get("/")[0], "the peer")
            yield endpoint.address
        finally:
            service.kill()


def compare(results: Results, api: Api, direct: Deployment, workload: str) -> None:
    d = api.d
    trials: dict[tuple[int, int], float] = {}
    for pool in POOLS:
        with peer(direct, pool) as address:
            trials |= {(pool, count): rate(d, address, workload, count, 1) for count in CLIENTS[:3]}
    pool, their_clients = max(trials, key=trials.__getitem__)
    clients = max(CLIENTS, key=lambda count: rate(d, api.address, workload, count, 2))
    print(f"  fastest: {clients} clients; for the peer {their_clients}, with a pool of {pool}")

    def cpu() -> dict[str, float]:
        return server_cpu(d) | {
            "serve": api.process.cpu_seconds(),
            "daemon": d.daemons[-1].cpu_seconds(),
        }

    for _ in range(results.times):
        settle(d)
        before = cpu()
        results.add(workload, "cellsync", ours := rate(d, api.address, workload, clients, SECONDS))
        for name, seconds in cpu().items():
            results.add(workload, f"{name} CPU", (seconds - before[name]) / (ours * SECONDS) * 1e6)
        d.sync()
        settle(direct)
        with peer(direct, pool) as address:
            results.add(workload, "peer", rate(d, address, workload, their_clients, SECONDS))


def send(client: socket.socket, path: str, body: str = "") -> None:
    head = (
        f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {SECRET}"
    )
    client.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())


def exchange(client: socket.socket, path: str, body: str) -> None:
    send(client, path, body)
    answer = client.recv(65536)
    while not answer.endswith(b"}\n"):
        answer += client.recv(65536)
    require(answer.startswith(b"HTTP/1.1 200"), answer.decode())


def measure_latency(results: Results, api: Api) -> None:
    """The direct client has a subscription to all outcomes already."""
    d = api.d
    producer = d.producer(**{"linger.ms": 0, "socket.nagle.disable": True})
    outcomes = d.common.pubsub()
    outcomes.psubscribe("cellsync::outcome:direct-*")
    outcomes.get_message(timeout=60)
    waits: dict[str, list[float]] = {"direct": [], "serve": []}
    with connect(api) as client:
        for number in range(3000):
            way, event = list(waits)[number % 2], call("transfer", 10 + number, 5, 1)
            text = json.dumps(event if way == "serve" else {"id": f"direct-{time.time()}", **event})
            time.sleep(0.002)
            began = time.monotonic()
            if way == "serve":
                exchange(client, "/v1/events", text)
            else:
                producer.produce(d.topic, text)
                require(outcomes.get_message(timeout=60) is not None, "an outcome")
            waits[way].append(time.monotonic() - began)
    outcomes.close()
    for way, seconds in waits.items():
        results.add("latency", f"{way} p50, ms", 1000 * statistics.median(seconds))


def measure_streams(results: Results, api: Api) -> None:
    api.process.stop()
    api.start()
    api.ready()
    with ExitStack() as sockets:
        began = time.monotonic()
        for player in range(1, STREAMS + 1):
            client = sockets.enter_context(connect(api))
            send(client, f"/v1/changes/account/{player}")
            require(client.recv(65536).startswith(b"HTTP/1.1 200"), "a stream")
        results.add("streams", "opened a second, one by one", STREAMS / (time.monotonic() - began))
        results.add("streams", "calls beside them", rate(api.d, api.address, "calls", 256, SECONDS))
        require(api.metric("api_streams") == STREAMS, "the streams")
        results.add("streams", "serve MB", api.process.memory_kb("VmHWM") / 1024)


def measure_rank(results: Results, deploy: Deploy, rows: int) -> None:
    schema = f"""CREATE TABLE score (id int PRIMARY KEY, best int NOT NULL, at int NOT NULL);
        INSERT INTO score SELECT n, 50, n FROM generate_series(1, {rows}) n"""
    d = deploy(schema, '[tables.score]\nindexes.ranking = { order = ["best desc", "at"] }')
    take_over(d)
    sql = "SELECT count(*) FROM score WHERE best > $1 OR (best = $1 AND (at, id) < ($2, $2))"
    api, waits = Api(d).ready(), []
    require(api.query(sql, 50, rows // 2) == [(rows // 2 - 1,)], "the rank")
    with connect(api) as client:
        for number in range(5000):
            body = json.dumps({"sql": sql, "args": [50, number * 7919 % rows]})
            began = time.monotonic()
            exchange(client, "/v1/query", body)
            waits.append(time.monotonic() - began)
    results.add(f"rank among {rows:,}", "p50, ms", 1000 * statistics.median(waits))
    api.process.stop()


def main() -> None:
    parts = [*WORKLOADS, "latency", "streams", "rank"]
    parser = argparse.ArgumentParser(prog="scripts/bench api", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    results = Results(times=options.runs)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with servers() as deploy:
        direct, d = realm(deploy), realm(deploy)
        for one in (direct, d):
            one.sql(SCORES)
        take_over(d)
        daemon = d.start()
        d.cli("warm", "account")
        api = Api(d).ready()
        for workload in (one for one in WORKLOADS if one in options.only):
            compare(results, api, direct, workload)
        if "latency" in options.only:
            measure_latency(results, api)
        if "streams" in options.only:
            measure_streams(results, api)
        daemon.stop()
        api.process.stop()
        require(d.one("SELECT sum(gold) FROM account") == 1_000_000 * ACCOUNTS, "the gold")
        for rows in (1000, 1_000_000) if "rank" in options.only else ():
            measure_rank(results, deploy, rows)
    print("\n| A second | cellsync | Peer | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for workload, (_, target) in WORKLOADS.items():
        if (ours := results.median(workload, "cellsync")) and (
            theirs := results.median(workload, "peer")
        ):
            print(f"| {workload} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} | {target} |")


if __name__ == "__main__":
    main()

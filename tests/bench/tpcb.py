"""Workload (b): pgbench's TPC-B."""

from bench.harness import servers
from bench.results import RUNS, Results, require
from bench.running import Pgbench, require_redis_agrees, run_cellsync
from support import tpcb

NAME = "TPC-B"
SCALE = 10
EVENTS = 400_000
TOTALS = """SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
    (SELECT sum(bbalance) FROM pgbench_branches), sum(delta), count(*) FROM pgbench_history"""


def measure(results: Results, with_peers: bool) -> None:
    with servers() as deploy:
        direct, d = (deploy("", tpcb.TABLES) for _ in range(2))
        tpcb.initialise(d, SCALE)
        d.cli("migrate")
        alone = None
        if with_peers:
            tpcb.initialise(direct, SCALE)
            alone = Pgbench(direct, {})
        total = 0
        for run in range(RUNS):
            transfers = list(tpcb.transfers(EVENTS, SCALE, run))
            run_cellsync(results, NAME, d, [transfer.event() for transfer in transfers])
            total += sum(transfer.delta for transfer in transfers)
            require(d.sql(TOTALS) == [(*[total] * 4, EVENTS * (run + 1))], "the balances")
            require_redis_agrees(
                d,
                "pgbench_accounts",
                "aid",
                "abalance",
                [transfer.aid for transfer in transfers[::1000]],
            )
            if alone:
                alone.run(results, NAME)
                *sums, count = direct.sql(TOTALS)[0]
                require(len(set(sums)) == 1 and count == alone.transactions, "pgbench's balances")

"""Workload (b): pgbench's TPC-B."""

from bench.harness import servers
from bench.results import Results, require
from bench.running import Pgbench, require_redis_agrees, run_cellsync
from support import tpcb

NAME = "TPC-B"
SCALE = 10
EVENTS = 800_000
BATCH = 200
BATCHED = f"PostgreSQL in transactions of {BATCH}"
# The loop runs in the server, so no statement costs a round trip.
BATCH_FUNCTION = f"""
CREATE FUNCTION transfers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE a int; t int; b int; amount int;
BEGIN
  FOR n IN 1..{BATCH} LOOP
    a := 1 + floor(random() * {100_000 * SCALE});
    t := 1 + floor(random() * {10 * SCALE});
    b := 1 + floor(random() * {SCALE});
    amount := floor(random() * 10001) - 5000;
    UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = a;
    UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = t;
    UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = b;
    INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (t, b, a, amount);
  END LOOP;
END $$"""
TOTALS = """SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
    (SELECT sum(bbalance) FROM pgbench_branches), sum(delta), count(*) FROM pgbench_history"""


def measure(results: Results, with_peers: bool) -> None:
    with servers() as deploy:
        direct, d = (deploy("", tpcb.TABLES) for _ in range(2))
        tpcb.initialise(d, SCALE)
        d.cli("migrate")
        alone = batched = None
        if with_peers:
            tpcb.initialise(direct, SCALE)
            direct.sql(BATCH_FUNCTION)
            alone = Pgbench(direct, {})
            # Every batch locks every branch, so a second client could only wait or deadlock.
            batched = Pgbench(direct, {"SELECT transfers();": 1}, clients=(1,))
        total = 0
        for run, build in enumerate(results.builds()):
            transfers = list(tpcb.transfers(EVENTS, SCALE, run))
            events = [(transfer.aid, transfer.event()) for transfer in transfers]
            run_cellsync(results, NAME, d, events, build)
            total += sum(transfer.delta for transfer in transfers)
            require(d.sql(TOTALS) == [(*[total] * 4, EVENTS * (run + 1))], "the balances")
            require_redis_agrees(
                d,
                "pgbench_accounts",
                "aid",
                "abalance",
                [transfer.aid for transfer in transfers[::1000]],
            )
            if alone and batched:
                alone.run(results, NAME)
                results.add(NAME, BATCHED, BATCH * batched.rate())
                *sums, count = direct.sql(TOTALS)[0]
                transferred = alone.transactions + BATCH * batched.transactions
                require(len(set(sums)) == 1 and count == transferred, "pgbench's balances")

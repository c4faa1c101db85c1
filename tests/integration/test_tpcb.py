from collections import Counter

from support import tpcb
from support.stack import eventually

EVENTS = 100_000


def test_balances_are_exact_after_kills_and_replay_gives_the_same_keys(deploy):
    d = deploy("", tpcb.TABLES, migrate=False, postgres={"flush_interval": "300ms"})
    tpcb.initialise(d, scale=1)
    d.cli("migrate")
    transfers = list(tpcb.transfers(EVENTS, scale=1, seed=1))

    # Each round has its own events, so every kill falls while there is work in hand.
    share = EVENTS // 5
    for start in range(0, EVENTS, share):
        d.produce((t.aid % 4, t.event()) for t in transfers[start : start + share])
        daemon = d.spawn()
        eventually(lambda at=start: int(d.common.get("pgbench_history::count")) > at + share // 4)
        daemon.kill()
    daemon = d.start()
    d.sync()
    daemon.stop()

    keys = d.keys()
    cached = keys["cell1"] | keys["cell2"]
    for table, key, balance in (
        ("pgbench_accounts", "aid", "abalance"),
        ("pgbench_tellers", "tid", "tbalance"),
        ("pgbench_branches", "bid", "bbalance"),
    ):
        expected = Counter()
        for transfer in transfers:
            expected[getattr(transfer, key)] += transfer.delta
        for row, stored in d.sql(f"SELECT {key}, {balance} FROM {table}"):
            assert stored == int(cached[f"{table}:{row}"][balance]) == expected[row]
    assert sorted(d.sql("SELECT aid, tid, bid, delta FROM pgbench_history")) == sorted(transfers)
    assert (
        d.common.get("pgbench_history::count")
        == d.common.get("pgbench_history::maxKey")
        == str(EVENTS)
    )
    assert d.one("SELECT count(*) FROM cellsync.offsets WHERE next_offset > 0") == 4

    d.stack.empty_redis()
    d.cli("replay")
    assert d.keys() == keys

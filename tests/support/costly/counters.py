"""What the servers have done for a pipeline, by their own counts."""

from collections import Counter

from confluent_kafka import Consumer, TopicPartition

from support.deployment import Deployment
from support.stack import REDIS_SERVERS, cpu_seconds, eventually

OTHER_SESSIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""
POSTGRES_COUNTS = {
    "rows written": """
        SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables WHERE schemaname = 'public'""",
    "index entries read": "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = 'public'",
    "parked rows read": """
        SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = 'cellsync.parked'::regclass""",
    "catalog pages read": "SELECT sum(heap_blks_hit + idx_blks_hit) FROM pg_statio_sys_tables",
}


def postgres_counts(d: Deployment) -> Counter[str]:
    # A session may keep its counts to itself until it ends.
    eventually(lambda: d.one(OTHER_SESSIONS) == 0, "the end of the other sessions")
    # Before PostgreSQL 15, the counts are read from a file that can be half a second old.
    ended = d.one("SELECT clock_timestamp()")
    is_fresh = "SELECT coalesce(pg_stat_get_snapshot_timestamp() > %s, true)"
    eventually(lambda: d.one(is_fresh, ended), "fresh statistics")
    return Counter({name: int(d.one(query)) for name, query in POSTGRES_COUNTS.items()})


def postgres_cpu_seconds(d: Deployment) -> float:
    return sum(cpu_seconds(pid) for pid in d.stack.family("postgres"))


def redis_counts(d: Deployment) -> Counter[str]:
    counts: Counter[str] = Counter()
    for server in REDIS_SERVERS:
        stats = d.stack.redis(server).info("stats")
        counts["Redis bytes served"] += stats["total_net_output_bytes"]
    return counts


def server_counts(d: Deployment) -> Counter[str]:
    """Call it while no daemon or command runs."""
    return postgres_counts(d) + redis_counts(d)


def journal_bytes(d: Deployment) -> int:
    """The size of all the journal's records, before any compression."""
    consumer = Consumer(
        {
            "bootstrap.servers": d.stack.kafka,
            "group.id": f"{d.name}.measuring",
            "enable.auto.commit": False,
            "log_level": 0,
        }
    )
    try:
        start, end = consumer.get_watermark_offsets(TopicPartition(d.journal, 0), timeout=60)
        consumer.assign([TopicPartition(d.journal, 0, start)])
        records = consumer.consume(end - start, timeout=60)
        if len(records) != end - start:
            raise AssertionError("the journal could not be read to its end")
        return sum(len(record.value() or b"") for record in records)
    finally:
        consumer.close()

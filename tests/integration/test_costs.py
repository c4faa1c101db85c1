"""Cost must stay in proportion to the input. `scripts/bench costs` times the same workloads.

These tests count work or bytes. Where only the program's own CPU shows the work, they compare two
runs of it, with a wide margin.
"""

from functools import partial

import pytest
from support.costly import cascades, chores, hot_rows, large_values, queries
from support.costly.counters import journal_bytes
from support.costly.meter import Meter
from support.events import delete, update
from support.stack import eventually

# Half of what a daemon may take with the default limits.
MODEST_MB = 256


@pytest.fixture
def meter(deploy):
    return Meter(partial(deploy, migrate=False))


@pytest.mark.parametrize(
    "workload", [hot_rows.renames, hot_rows.guild_changes, hot_rows.inserts_and_deletes]
)
def test_repeated_changes_of_a_key_or_reference_merge(meter, workload):
    assert workload(meter, 2000).counts["rows written"] < 100


def test_repeated_swaps_of_a_unique_value_cost_postgres_linear_work(meter):
    # Each lookup passes all the row's earlier versions in the same transaction.
    few = hot_rows.name_swaps(meter, 1501).counts["index entries read"]
    many = hot_rows.name_swaps(meter, 4 * 1501 + 1).counts["index entries read"]
    assert many < 9 * few, "linear is 4 times, and quadratic 16"


@pytest.mark.parametrize("layout", ["hash", "map", "set"])
def test_a_cascade_is_refused_without_listing_the_children(meter, layout):
    cost = cascades.refused_deletes(meter, 60_000, deletes=10, layout=layout)
    # Starting a daemon takes about 70 KB of this.
    assert cost.counts["Redis bytes served"] < 300_000


def test_a_backlog_on_large_rows_is_read_in_parts(deploy):
    meter = Meter(partial(deploy, migrate=False), limits={"cache_mb": 16, "dirty_mb": 16})
    assert large_values.backlog_on_large_rows(meter, 400).peak_mb < MODEST_MB


def test_the_ops_of_an_event_do_not_each_copy_a_large_row(meter):
    assert large_values.event_on_one_huge_row(meter, 200).peak_mb < MODEST_MB


def test_an_event_on_too_many_large_rows_is_refused_before_all_are_read(meter):
    rows = 400
    cost = large_values.event_on_many_large_rows(meter, rows)
    assert cost.counts["Redis bytes served"] < 0.75 * rows * large_values.ROW_BYTES


def test_events_that_swell_when_read_are_not_all_read_at_once(meter):
    assert large_values.swelling_events(meter, 24, applied=False).peak_mb < MODEST_MB


def test_a_tightly_compressed_backlog_is_not_all_unpacked_at_once(meter):
    assert large_values.packed_events(meter, 1000).peak_mb < 2 * MODEST_MB


def test_deleting_a_chain_is_linear_in_its_length(meter):
    short = cascades.chain_delete(meter, 200).cpu_seconds
    long = cascades.chain_delete(meter, 4000).cpu_seconds
    assert long < 60 * short, "linear is 20 times, and quadratic 400"


def test_joins_and_leaves_cost_no_more_in_one_set_than_in_many(meter):
    spread = cascades.joins_and_leaves(meter, 20_000, owners=1000).cpu_seconds
    together = cascades.joins_and_leaves(meter, 20_000, owners=1).cpu_seconds
    assert together < 10 * spread


def test_a_backlog_of_cascades_does_not_list_the_same_children_again_and_again(meter):
    few = cascades.owner_deletes(meter, 200).counts["Redis bytes served"]
    many = cascades.owner_deletes(meter, 2000).counts["Redis bytes served"]
    assert many < 20 * few, "linear is 10 times"


@pytest.mark.parametrize("command", ["migrate", "replay", "verify", "query"])
def test_commands_read_large_rows_in_parts(meter, command):
    assert large_values.command_on_large_rows(meter, 400, command).peak_mb < MODEST_MB


@pytest.mark.parametrize("layout", ["hash", "json", "map"])
def test_the_journal_leaves_out_a_large_column_that_did_not_change(meter, layout):
    cost = large_values.increments_beside_text(meter, 20, layout)
    assert cost.counts["journal bytes"] < 20 * 2000


@pytest.mark.parametrize("layout", ["hash", "json", "map"])
def test_whole_rows_are_recovered_from_entries_that_leave_columns_out(meter, stack, layout):
    d = meter.deploy(*large_values.documents(4, row_bytes=64_000, layout=layout))
    d.configure(postgres={"flush_interval": "1h"}, kafka={"options": {}})
    first_body = d.one("SELECT body FROM doc WHERE id = 1")
    new_body = "new " * 1000
    daemon = d.start()
    servers = ["common", "cell1", "cell2"]
    try:
        for server in servers:
            stack.redis(server).save()
        views = [large_values.view(row) for row in (1, 2, 3)]
        d.apply(*views, large_values.view(4))
        d.apply(update("doc", 2, body=new_body), update("doc", 3, body=None), delete("doc", 4))
        d.apply(*views)
        daemon.kill()
        for server in servers:
            stack.kill(server)
        stack.up(*servers)
    finally:
        for server in servers:
            (stack.directory / server / "dump.rdb").unlink(missing_ok=True)
    assert d.one("SELECT sum(views) FROM doc") == 0
    d.start()
    d.verify()
    assert d.sql("SELECT * FROM doc ORDER BY id") == [
        (1, 2, first_body),
        (2, 2, new_body),
        (3, 2, None),
    ]
    # The old text of the three rows that lost theirs, and no other.
    assert journal_bytes(d) < 4 * 64_000


def test_a_query_is_linear_in_the_length_of_an_in_list(meter):
    short = queries.one_list(meter, 1500).cpu_seconds
    long = queries.one_list(meter, 15_000).cpu_seconds
    assert long < 25 * short, "linear is 10 times, and quadratic 100"


@pytest.mark.parametrize("values_each", [400, 700])
def test_two_in_lists_do_not_multiply_a_querys_memory(meter, values_each):
    assert queries.two_lists(meter, values_each).peak_mb < MODEST_MB


def test_one_turn_of_the_chore_drops_every_expired_rejection(meter):
    d = meter.deploy(chores.ACCOUNTS.format(rows=1), chores.TABLES)
    events = 110_000
    meter.backlog(d, chores.rejected_events(events))
    d.sql(
        "UPDATE cellsync.rejected SET rejected_at ="
        " now() + CASE WHEN seq < %s THEN interval '-1 day' ELSE interval '1 day' END",
        events,
    )
    # The chore's turn comes four times in that span.
    seconds_between_turns = 10
    d.configure(events={"keep_rejected": f"{4 * seconds_between_turns}s"})
    d.start()

    def left():
        return d.one("SELECT count(*) FROM cellsync.rejected")

    eventually(lambda: left() < events, "the first turn")
    eventually(lambda: left() == 1, "the rest, before the next turn", seconds_between_turns - 2)
    assert d.one("SELECT seq FROM cellsync.rejected") == events
    d.verify()


def test_a_flood_of_expired_ids_is_forgotten_at_a_linear_cost(meter):
    few = chores.flood_of_ids(meter, 3000).postgres_cpu_seconds
    many = chores.flood_of_ids(meter, 30_000).postgres_cpu_seconds
    assert many < 25 * few, "linear is 10 times, and quadratic 100"
    assert meter.deployments[-1].common.dbsize() < 100


def test_an_idle_daemon_does_not_keep_describing_its_tables(meter):
    tables = 100
    cost = chores.idle_tables(meter, tables)
    # A description reads over 300 pages a table, and there was time for four. One is allowed.
    assert cost.counts["catalog pages read"] < 800 * tables
    [d] = meter.deployments
    daemon = d.start()
    d.sql(f"ALTER TABLE table{tables} ADD CHECK (gold < 100)")
    eventually(lambda: "following a change" in daemon.log())


def test_a_flush_reads_only_the_parked_rows_that_it_touches(meter):
    parked = 1000
    cost = chores.flushes_beside_parked_rows(meter, parked)
    # A start may read them all a few times, but each of the 20 flushes must not.
    assert cost.counts["parked rows read"] < 6 * parked

"""Sessions that write much in one turn."""

from support.costly.meter import Cost, Meter, expect


def update_of_every_row(meter: Meter, rows: int) -> Cost:
    """The clock runs from the session's start until Redis has its rows."""
    d = meter.deploy(
        f"""CREATE TABLE account (id int PRIMARY KEY, name text UNIQUE, gold bigint NOT NULL);
        INSERT INTO account SELECT n, 'n' || n, n FROM generate_series(1, {rows}) n""",
        '[tables.account]\nindexes.by_gold = { order = "gold" }\ncounters.gold = { sum = "gold" }',
    )
    with meter.daemon(d) as run:
        d.sql("SELECT cellsync.take_turn('10 min'); UPDATE account SET gold = gold + 1")
        d.sync()
    expect(d.row("account", rows)["gold"], str(rows + 1), "the last row's gold")
    d.cli("verify")
    return run.cost

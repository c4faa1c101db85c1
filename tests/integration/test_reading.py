import json
import re
import shlex

import pytest
from support.deployment import example, example_events
from support.events import gold, incr, insert
from support.manual import code_blocks, redis_cli
from support.stack import REDIS_SERVERS, ROOT


def run_example(deploy, name):
    d = deploy(*example(name))
    d.start()
    d.outcomes(*example_events(name))
    d.sync()
    return d


def rows(d, sql):
    return [json.loads(line) for line in d.cli("query", sql, "--json").stdout.splitlines()]


def in_postgres(d, sql):
    return [row for (row,) in d.sql(f"SELECT to_jsonb(q) FROM ({sql}) q")]


def calls(d):
    stats = (d.stack.redis(server).info("commandstats") for server in REDIS_SERVERS)
    totals = {}
    for name, numbers in (item for one in stats for item in one.items()):
        totals[name.removeprefix("cmdstat_")] = (
            totals.get(name.removeprefix("cmdstat_"), 0) + numbers["calls"]
        )
    return totals


def reset_calls(d):
    for server in REDIS_SERVERS:
        d.stack.redis(server).config_resetstat()


@pytest.mark.parametrize("name", ["game", "board"])
def test_the_recipes_give_what_the_manual_shows(deploy, name):
    d = run_example(deploy, name)
    recipes = re.findall(
        rf"\({name}\)\n.*?```redis\n(.*?)```", (ROOT / "docs/reading.md").read_text(), re.DOTALL
    )
    assert len(recipes) >= 2
    lines = "".join(recipes).splitlines()
    for command, expected in zip(lines[::2], lines[1::2], strict=True):
        assert redis_cli(d, command) == expected, command


def test_the_recipe_for_paging_goes_through_a_tie(deploy):
    d = run_example(deploy, "board")
    recipe = {}
    exec(code_blocks("docs/reading.md", "python")[0], recipe)
    cells = [d.stack.redis("cell1"), d.stack.redis("cell2")]

    def page(last, size):
        return recipe["next_page"](cells, "post::index:by_time", last, size)

    three, two, one = (1775131200000000, 3), (1775131200000000, 2), (1775001600000000, 1)
    assert page(three, 10) == [two, one]
    assert [page(last, 1) for last in (three, two, one)] == [[two], [one], []]
    assert page((float("inf"), 0), 1) == [three]


def test_the_manuals_query(deploy):
    d = run_example(deploy, "board")
    _, *arguments = shlex.split(code_blocks("docs/reading.md", "sh")[0])
    assert d.cli(*arguments).stdout.split()[-1] == "Jane"


def test_the_board_queries_equal_postgres_and_nothing_walks_a_keyspace(deploy):
    d = run_example(deploy, "board")
    d.daemons[0].stop()
    reset_calls(d)
    d.start()
    d.apply(incr("post", 1, views=1), insert("tag", post_id=1, tag="봄"))
    d.sync()
    d.cli("get", "users", '{"login": "jane"}')
    for sql in (ROOT / "config/examples/board/queries.sql").read_text().splitlines()[1:]:
        assert rows(d, sql) == in_postgres(d, sql) != [], sql
    assert len(rows(d, "SELECT * FROM tag")) == 6
    assert {"hincrby", "sscan", "zrange"} <= calls(d).keys()
    assert not {"scan", "keys"} & calls(d).keys()


def test_output_is_aligned_in_any_script(deploy):
    d = run_example(deploy, "board")
    assert d.cli("query", "SELECT name, id FROM users ORDER BY name").stdout.splitlines() == [
        "name    id",
        "------  --",
        "Jane     3",
        "김민준   1",
        "김서연   2",
    ]


def test_explain_prints_commands_that_can_be_sent_as_they_are(deploy):
    d = run_example(deploy, "board")
    lines = d.cli(
        "query", "--explain", "SELECT login FROM users WHERE name LIKE '김%'"
    ).stdout.splitlines()
    assert [shlex.split(line)[1] for line in lines] == ["ZRANGE", "ZRANGE", "GET", "GET"]
    assert all("김" in redis_cli(d, line) for line in lines)


def test_a_refusal_gives_the_index_that_answers_the_query(deploy):
    d = run_example(deploy, "board")
    d.daemons[0].stop()
    for sql in (
        "SELECT id FROM post WHERE views > 6",
        "SELECT id FROM post WHERE title = '부산 맛집' ORDER BY id",
        "SELECT id FROM post ORDER BY body",
    ):
        setting = d.cli("query", sql, code=2).stderr.splitlines()[-1]
        d.tables = d.tables.replace("[tables.post]", f"[tables.post]\n{setting}")
        d.configure()
        d.cli("migrate")
        assert rows(d, sql) == in_postgres(d, sql + ", id" * ("ORDER" in sql))


def test_a_suggested_index_can_be_pasted_whatever_its_column_is_called(deploy):
    d = deploy('CREATE TABLE account (id int PRIMARY KEY, "${HOME}" int)')
    sql = 'SELECT id FROM account WHERE "${HOME}" > 6'
    d.tables += "\n" + d.cli("query", sql, code=2).stderr.splitlines()[-1]
    d.configure()
    d.cli("migrate")
    assert rows(d, sql) == []


def test_what_cannot_be_answered_exactly_is_refused(deploy):
    d = deploy(*example("board"))
    for sql, cause in {
        "SELEKT 1": "syntax error",
        "DELETE FROM post": "one SELECT",
        "SELECT * FROM post; SELECT * FROM post": "one SELECT",
        "SELECT * FROM posts": 'did you mean "post"',
        "SELECT titel FROM post": 'did you mean "title"',
        "SELECT DISTINCT title FROM post": "DISTINCT",
        "SELECT author_id, count(*) FROM post GROUP BY 1": "GROUP BY",
        "SELECT max(id) FROM post": "count(*) and sum",
        "SELECT * FROM post WHERE id = 1 OR views = 2": "no index",
        "SELECT * FROM users WHERE name LIKE '%x'": "no index",
        "SELECT * FROM post WHERE id = 'one'": "bigint",
        "SELECT * FROM post WHERE id IN (SELECT 1)": "subqueries",
        "SELECT * FROM post p LEFT JOIN tag t ON t.post_id = p.id": "inner JOIN",
        "SELECT * FROM post p JOIN users u ON u.id = p.id": "foreign key",
        'SELECT * FROM users ORDER BY name COLLATE "en_US"': "COLLATE",
        "SELECT * FROM post LIMIT -1": "negative",
        "SELECT * FROM post WHERE id = 1" + " + 1" * 20_000: "levels",
        "SELECT * FROM post WHERE " + "(" * 20_000 + "true" + ")" * 20_000: "levels",
    }.items():
        assert cause in d.cli("query", sql, code=2).stderr, sql[:80]


def test_a_server_that_is_not_ready_is_never_an_empty_answer(deploy):
    d = deploy(tables='[tables.account]\nindexes.by_gold = { order = "gold" }')
    assert d.cli("query", "SELECT * FROM account WHERE gold > 0", "--json").stdout == ""
    d.cells["2"].flushall()
    for sql in ("SELECT * FROM account WHERE gold > 0", "SELECT * FROM account"):
        assert "not ready" in d.cli("query", sql, code=3).stderr


def test_a_top_ten_reads_ten_rows_however_many_are_tied(deploy):
    d = deploy(tables='[tables.account]\nindexes.by_gold = { order = "gold" }')
    d.start()
    d.apply(*(gold(key, 2**53 + key % 3) for key in (5, 6, 7)))
    d.sync()
    sql = "SELECT id, gold FROM account ORDER BY gold DESC{} LIMIT 10"
    reset_calls(d)
    assert rows(d, sql.format("")) == in_postgres(d, sql.format(", id DESC"))
    assert calls(d)["hgetall"] == 10


def test_a_map_and_a_set_of_5000_fields_are_read_whole(deploy):
    d = deploy(*example("game"), migrate=False)
    d.sql("""INSERT INTO account (name) SELECT n FROM generate_series(0, 5000) n;
             INSERT INTO inven SELECT 3000, n, n FROM generate_series(1, 5000) n;
             INSERT INTO friend SELECT 3000, n FROM generate_series(3001, 8000) n;
             INSERT INTO setting SELECT n, n FROM generate_series(1, 5000) n""")
    d.cli("migrate")
    assert d.cell_of("account", 3000).hlen("account:3000:inven") == 5000
    for sql in (
        "SELECT * FROM inven ORDER BY item_id",
        "SELECT * FROM friend WHERE account_id = 3000 ORDER BY friend_id",
        "SELECT * FROM setting ORDER BY name",
        "SELECT id FROM account ORDER BY gold, id",
    ):
        assert rows(d, sql) == in_postgres(d, sql)
    assert (
        json.loads(d.cli("get", "inven", '{"account_id": 3000, "item_id": 5000}', "--json").stdout)[
            "quantity"
        ]
        == 5000
    )
    d.start()
    d.apply({"op": "delete", "table": "account", "key": 3000})
    d.sync()
    assert d.common.mget("inven::count", "friend::count") == ["0", "0"]

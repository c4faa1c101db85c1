import os
from pathlib import Path

import pytest
from support.deployment import Deployment, example
from support.proxy import Proxy
from support.stack import Stack, postgres_version, programs

ACCOUNTS = """
CREATE TABLE account (id serial PRIMARY KEY, gold bigint NOT NULL DEFAULT 0, note text);
INSERT INTO account (gold) SELECT 0 FROM generate_series(1, 100);
"""

# What also runs under the sanitizers: the tests in which terms end and work is cancelled, and
# those that read stored bytes. Each is a file, or `file::test`.
SANITIZED = {
    "test_api_guards.py",
    "test_chaos.py::test_nothing_is_lost_or_doubled",
    "test_cold_rows.py",
    "test_exactly_once.py",
    "test_ids.py",
    "test_large_entries.py",
    "test_live_changes.py::test_a_build_goes_on_after_a_crash",
    "test_live_changes.py::test_a_change_that_cannot_be_followed_holds_up_only_its_table",
    "test_monitoring.py",
    "test_notifications.py",
    "test_parked_rows.py",
    "test_recovery.py",
    "test_scenarios.py",
    "test_staying_up.py",
    "test_upgrade.py",
}


def pytest_configure():
    # Tests that run redis-server or redis-cli themselves get the same ones as the stacks.
    if os.environ.get("CELLSYNC_REDIS_SERVER"):
        os.environ["PATH"] = f"{programs('redis')}:{os.environ['PATH']}"


def needs_newer_postgres(item):
    return any(mark.args[0] > postgres_version() for mark in item.iter_markers("postgres"))


# First, so that `-m` sees the marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if {item.path.name, f"{item.path.name}::{item.originalname}"} & SANITIZED:
            item.add_marker("sanitized")
    config.hook.pytest_deselected(items=[item for item in items if needs_newer_postgres(item)])
    items[:] = [item for item in items if not needs_newer_postgres(item)]


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    # CELLSYNC_STACK names a stack that is kept between runs. The tests empty its Redis servers.
    kept = os.environ.get("CELLSYNC_STACK")
    servers = Stack(Path(kept) if kept else tmp_path_factory.mktemp("stack"))
    yield servers
    if not kept:
        servers.down()


@pytest.fixture
def deploy(stack, tmp_path):
    """Makes a pipeline and migrates it. Other keywords are sections of its configuration."""
    deployments = []
    stack.empty_redis()

    def make(schema=ACCOUNTS, tables="[tables.account]", migrate=True, **settings):
        deployment = Deployment(stack, tmp_path, schema, tables)
        deployments.append(deployment)
        deployment.configure(**settings)
        if migrate:
            deployment.cli("migrate")
        return deployment

    yield make
    stack.up()
    try:
        for daemon in (daemon for deployment in deployments for daemon in deployment.daemons):
            print(daemon.log()[-3000:], f"exit status: {daemon.process.poll()}")
            # An orderly stop is also where the sanitizers look for leaks.
            if daemon.process.poll() is None:
                daemon.stop_in_any_role()
            assert "Sanitizer" not in daemon.log()
            assert "assertion failed" not in daemon.log()
    finally:
        for deployment in deployments:
            deployment.close()


@pytest.fixture
def game(deploy):
    return deploy(*example("game"))


@pytest.fixture
def proxy():
    proxies = []

    def make(url):
        proxies.append(Proxy(url))
        return proxies[-1]

    yield make
    for made in proxies:
        made.close()

"""Random functions, beside a plain PostgreSQL twin.

CELLSYNC_FUNCTIONS sets how many are tried, and CELLSYNC_SEED the first seed.
"""

import os
import random

import pytest
from support.calling import CallingTwin
from support.cold import with_eviction
from support.events import call
from support.random_functions import SCHEMA, TABLES, RandomFunctions

FUNCTIONS = int(os.environ.get("CELLSYNC_FUNCTIONS", "600"))
SEED = int(os.environ.get("CELLSYNC_SEED", "1"))
FUNCTIONS_A_SEED = 200
CALLS_A_FUNCTION = 3
# Handing every call over would pass the comparison too.
LEAST_SHARE = 0.85


@pytest.mark.parametrize("seed", range(SEED, SEED + FUNCTIONS // FUNCTIONS_A_SEED))
def test_results_and_rows_equal_those_of_plain_postgres(deploy, seed):
    maker = RandomFunctions(random.Random(seed))
    names = [f"f{number}" for number in range(FUNCTIONS_A_SEED)]
    schema = SCHEMA + "".join(map(maker.function, names))
    tables = with_eviction(TABLES) if seed % 3 == 0 else TABLES
    d = deploy(schema, tables + "[functions]\n" + "".join(f"{name} = {{}}\n" for name in names))
    d.start()
    twin = CallingTwin(d, schema)
    calls = [call(name, *maker.arguments()) for _ in range(CALLS_A_FUNCTION) for name in names]
    applied = sum(outcome["status"] == "applied" for outcome in twin.compare(calls))
    twin.compare_rows()
    print(f"The planner decided {twin.by_planner} of {twin.calls} calls; {applied} were applied.")
    assert applied > twin.calls / 2
    assert twin.by_planner >= LEAST_SHARE * twin.calls, d.cli("explain").stdout

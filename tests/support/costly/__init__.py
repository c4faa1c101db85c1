"""Workloads that could cost far more than their size, for test_costs.py and `scripts/bench costs`.

Each is a function of a Meter and a size. It makes a pipeline, measures one run, checks the run's
results, and returns its Cost.
"""

"""Fixtures that an earlier release wrote, and the code that makes and loads them."""

"""Holds flushes inside their transaction, after the rows are written and before the commit."""

from collections.abc import Iterator
from contextlib import contextmanager

from support.deployment import Deployment
from support.stack import eventually


@contextmanager
def flushes_held(deployment: Deployment) -> Iterator[None]:
    # Every flush writes the offsets after the rows.
    with deployment.connect() as holder, holder.transaction():
        holder.execute("LOCK cellsync.offsets IN SHARE MODE")
        yield


def await_held_flush(deployment: Deployment) -> None:
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'cellsync.offsets'::regclass AND NOT granted"
    eventually(lambda: deployment.sql(waiting), "a flush")

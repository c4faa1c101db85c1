"""Servers for one benchmark."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from support.deployment import Deployment
from support.stack import Stack


@contextmanager
def servers() -> Iterator[Callable[[str, str], Deployment]]:
    """Gives a function that makes a pipeline, with default settings, from a schema and its tables."""
    with tempfile.TemporaryDirectory() as directory:
        stack = Stack(Path(directory) / "stack")
        deployments = []

        def deploy(schema: str, tables: str) -> Deployment:
            deployment = Deployment(stack, Path(directory), schema, tables)
            deployment.use_default_settings()
            deployments.append(deployment)
            return deployment

        try:
            yield deploy
        finally:
            for deployment in deployments:
                for daemon in deployment.daemons:
                    daemon.kill()
            stack.down()

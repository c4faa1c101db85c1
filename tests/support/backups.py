"""Dumps a pipeline's database, and restores it in place."""

import subprocess

from support.deployment import Deployment
from support.stack import postgres_program


def dump(d: Deployment) -> bytes:
    command = [postgres_program("pg_dump"), d.url]
    return subprocess.run(command, check=True, capture_output=True).stdout


def restore(d: Deployment, backup: bytes) -> None:
    wipe = b"DROP SCHEMA cellsync, public CASCADE; CREATE SCHEMA public;"
    command = [postgres_program("psql"), "-Xq", "-1", "-v", "ON_ERROR_STOP=1", "-f", "-", d.url]
    subprocess.run(command, input=wipe + backup, check=True, capture_output=True)

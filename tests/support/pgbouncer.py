"""PgBouncer in transaction mode, in front of one database."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from support.stack import eventually, free_port


@contextmanager
def pgbouncer(url: str, directory: Path, pool_size: int, **settings: object) -> Iterator[str]:
    """Gives the URL that leads through it."""
    server, port = urlsplit(url), free_port()
    settings = {
        "listen_addr": "127.0.0.1",
        "listen_port": port,
        "unix_socket_dir": "",
        "auth_type": "any",
        "pool_mode": "transaction",
        "default_pool_size": pool_size,
        **settings,
    }
    lines = [
        "[databases]",
        f"{server.path[1:]} = host={server.hostname} port={server.port} user={server.username}",
        "[pgbouncer]",
        *(f"{name} = {value}" for name, value in settings.items()),
    ]
    config, log_path = directory / "pgbouncer.ini", directory / "pgbouncer.log"
    config.write_text("\n".join(lines) + "\n")
    # Debian puts it in /usr/sbin, and it refuses to run as root.
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
    with log_path.open("w") as log:
        process = subprocess.Popen([program, *as_user, str(config)], stdout=log, stderr=log)

    def listens() -> bool:
        if process.poll() is not None:
            raise AssertionError(f"PgBouncer did not start:\n{log_path.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listens, "PgBouncer")
        yield url.replace(f":{server.port}/", f":{port}/")
    finally:
        process.kill()
        process.wait()

"""A PostgreSQL primary with a synchronous standby, which can be promoted again and again."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from support.stack import eventually, free_port, kill_family, postgres_program

# PostgreSQL refuses to run as root.
USER = "postgres" if os.geteuid() == 0 else None


class Server:
    def __init__(self, data: Path, port: int) -> None:
        self.data = data
        self.port = port
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200"]
        self.process = subprocess.Popen(
            [
                postgres_program("postgres"),
                "-D",
                data,
                "-p",
                str(port),
                *(f"-c{one}" for one in settings),
            ],
            user=USER,
            cwd=data,
            stderr=subprocess.DEVNULL,
        )
        eventually(lambda: self.ask("SELECT true"), "PostgreSQL")

    def ask(self, query: str) -> bool:
        with (
            suppress(psycopg.OperationalError),
            psycopg.connect(self.url, autocommit=True) as session,
        ):
            cursor = session.execute(query.encode())
            return cursor.description is None or (cursor.fetchone() or [False])[0]
        return False

    def destroy(self) -> None:
        kill_family(self.process.pid)
        self.process.wait()
        shutil.rmtree(self.data)


class Replicated:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="cellsync-standby.", dir="/var/tmp"))
        shutil.chown(self.directory, USER or os.geteuid())
        data = self.directory / "first"
        self._run(
            "initdb",
            "-D",
            str(data),
            "--no-sync",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale",
            "C.UTF-8",
        )
        self.primary = Server(data, free_port())
        self.standby = self._add_standby()

    def promote(self) -> None:
        """Kills the primary. The new one has no standby until `restore`."""
        self.primary.destroy()
        self.primary = self.standby
        self.primary.ask("ALTER SYSTEM SET synchronous_standby_names = ''")
        self.primary.ask("SELECT pg_reload_conf()")
        self.primary.ask("SELECT pg_promote()")

    def restore(self) -> None:
        self.standby = self._add_standby()

    def close(self) -> None:
        for server in {self.primary, self.standby}:
            server.destroy()
        shutil.rmtree(self.directory)

    def _run(self, program: str, *arguments: str) -> None:
        subprocess.run(
            [postgres_program(program), *arguments],
            user=USER,
            cwd=self.directory,
            check=True,
            capture_output=True,
        )

    def _add_standby(self) -> Server:
        port = free_port()
        data = self.directory / str(port)
        self._run(
            "pg_basebackup",
            "-d",
            self.primary.url,
            "-D",
            str(data),
            "-R",
            "--checkpoint=fast",
            "--no-sync",
        )
        standby = Server(data, port)
        self.primary.ask("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.primary.ask("SELECT pg_reload_conf()")
        eventually(lambda: self.primary.ask("SELECT sync_state = 'sync' FROM pg_stat_replication"))
        # Once this commit is answered, the standby has all before it.
        self.primary.ask("CREATE TABLE mark (); DROP TABLE mark")
        return standby

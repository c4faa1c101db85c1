"""Self-signed certificates."""

import subprocess
from pathlib import Path
from typing import NamedTuple


class Certificate(NamedTuple):
    cert: str
    key: str


def certificate(directory: Path, name: str, valid_for: str = "IP:127.0.0.1") -> Certificate:
    made = Certificate(str(directory / f"{name}.pem"), str(directory / f"{name}.key"))
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={valid_for}"]
    subprocess.run(
        [*command.split(), *names, "-out", made.cert, "-keyout", made.key],
        check=True,
        capture_output=True,
    )
    return made

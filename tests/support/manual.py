"""The manual's own examples, so that tests run what users paste."""

import re
import subprocess

from support.deployment import Deployment
from support.stack import ROOT


def code_blocks(page: str, language: str) -> list[str]:
    blocks = re.findall(
        r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    return [text for kind, text in blocks if kind == language]


def redis_cli(d: Deployment, line: str) -> str:
    """Runs a line such as `1> GET key`, and gives the reply as the manual shows it."""
    role, command = line.split("> ", 1)
    url = d.stack.url("cell" + role if role.isdigit() else role)
    reply = subprocess.run(
        ["redis-cli", "-u", url], input=command, capture_output=True, text=True, check=True
    )
    return " ".join(reply.stdout.split()).replace("\0", "\\x00")

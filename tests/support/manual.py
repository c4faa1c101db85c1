"""The manual's own examples, so that tests run what users paste."""

import re

from support.stack import ROOT


def code_blocks(page: str, language: str) -> list[str]:
    blocks = re.findall(
        r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    return [text for kind, text in blocks if kind == language]

"""Fails on an include that goes against the order of the folders in CONTRIBUTING.md.

The files to check are named on standard input.
"""

import re
import sys
from pathlib import Path, PurePosixPath

FOLDER = re.compile(r"^\| `([\w/]+)/` \|", re.MULTILINE)
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
# The build makes it.
VERSION = "daemon/version.h"


def read_order() -> list[str]:
    layout = Path("CONTRIBUTING.md").read_text().split("## Layout")[1].split("\n## ")[0]
    return FOLDER.findall(layout)


def folder_of(path: str) -> str:
    return "tests" if path.startswith("tests/") else str(PurePosixPath(path).parent)


def faults_of(source: str, order: list[str]) -> list[str]:
    folder = folder_of(source)
    if folder not in order:
        return [f"{source}: {folder}/ is not in the layout of CONTRIBUTING.md"]
    allowed = order[: order.index(folder) + 1]
    return [
        f"{source}: includes {header}, whose folder comes later in CONTRIBUTING.md"
        for header in INCLUDE.findall(Path(source).read_text())
        if folder_of(header) not in allowed and header != VERSION
    ]


def main() -> int:
    order = read_order()
    faults = [fault for source in sys.stdin.read().split() for fault in faults_of(source, order)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

"""Prints the breadth tables of docs/performance.md."""

import argparse
import re

from bench.breadth import commands, reads, writes
from bench.harness import servers

PARTS = {"writes": writes.measure, "reads": reads.measure, "commands": commands.measure}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench breadth", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--match", type=re.compile, default="", help="only the writes and reads with such a name"
    )
    options = parser.parse_args()
    with servers() as deploy:
        for part in options.only:
            PARTS[part](deploy, options.match)


if __name__ == "__main__":
    main()

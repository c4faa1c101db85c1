"""Replay's speed and memory, on a table and on one five times its size."""

import os
import subprocess
import time

from bench.harness import servers
from bench.reading import SCHEMA, TABLES


def main() -> None:
    for rows in (200_000, 1_000_000):
        with servers() as deploy:
            d = deploy(SCHEMA.format(rows), TABLES)
            d.cli("migrate")
            d.stack.empty_redis()
            began = time.monotonic()
            process = subprocess.Popen(d.command("replay"), stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - began
            if status != 0 or d.common.get("large::count") != str(rows):
                raise AssertionError("the replay failed")
            print(f"{rows:,} rows: {rows / seconds:,.0f} a second, {usage.ru_maxrss // 1024} MB")


if __name__ == "__main__":
    main()

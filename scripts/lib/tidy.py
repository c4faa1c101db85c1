"""Runs clang-tidy on the units that hold the files named on standard input.

It skips a unit that has passed as it is.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = str(Path.cwd())


def output_of(command: list[str], directory: str = ".") -> str:
    return subprocess.run(
        command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def fingerprint(source: str, entry: dict[str, str]) -> str:
    """Covers the checks, the compiler's flags and every file that is read, wherever the checkout is."""
    words = shlex.split(entry["command"])
    flags = words[: words.index("-o")]
    inputs = output_of([*flags, "-M", entry["file"]], entry["directory"]).replace("\\\n", "")
    settings = output_of([TIDY, "--version"]) + output_of([TIDY, "--dump-config", source, "--"])
    digest = hashlib.sha256((settings + shlex.join(flags)).replace(ROOT, "").encode())
    for path in shlex.split(inputs)[1:]:
        digest.update(Path(entry["directory"], path).read_bytes())
    return digest.hexdigest()


def passes(source: str, entry: dict[str, str], build: str, cache: Path) -> bool:
    mark = cache / fingerprint(source, entry)
    if mark.exists():
        return True
    result = subprocess.run([TIDY, "--quiet", "-p", build, source], capture_output=True, text=True)
    if result.returncode == 0:
        mark.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def files_of(unit: str) -> list[str]:
    """CMake makes a unit of each folder, so that its headers are walked once."""
    united = re.findall(r'#include "(.*\.cpp)"', Path(unit).read_text())
    return [os.path.relpath(path) for path in united or [unit]]


def main() -> int:
    build, cache = sys.argv[1], Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    commands = json.loads(Path(build, "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in commands}
    unit_of = {source: unit for unit in entries for source in files_of(unit)}
    units = sorted({unit_of[source] for source in sys.stdin.read().splitlines()})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda path: passes(path, entries[path], build, cache), units))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

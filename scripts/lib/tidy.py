"""Runs clang-tidy on the files named on standard input, skipping those that passed as they are.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY
"""

import hashlib
import json
import os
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


def main() -> int:
    build, cache = sys.argv[1], Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    commands = json.loads(Path(build, "compile_commands.json").read_text())
    entries = {os.path.relpath(entry["file"]): entry for entry in commands}
    sources = sys.stdin.read().splitlines()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda path: passes(path, entries[path], build, cache), sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

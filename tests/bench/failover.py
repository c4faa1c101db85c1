"""How long a standby takes to become active, and what an idle daemon costs."""

import json
import signal
import time

from bench.harness import servers
from support import load
from support.deployment import Deployment
from support.stack import eventually

RUNS = 3


def has_settled(d: Deployment) -> bool:
    """Whether the group has both daemons."""
    report = json.loads(d.cli("status", "--json", code=(0, 1)).stdout)
    return bool(report["active"] and report["standby"])


def main() -> None:
    with servers() as deploy:
        d = deploy(load.SCHEMA, load.TABLES)
        d.cli("migrate")
        active = d.start()
        before = active.cpu_seconds()
        time.sleep(10)
        print(f"idle: {10 * (active.cpu_seconds() - before):.1f}% of a core")
        with load.Trades(d):
            for blow in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP):
                times = []
                for _ in range(RUNS):
                    standby = d.spawn().becomes("standing by")
                    eventually(lambda: has_settled(d))
                    began = time.monotonic()
                    active.process.send_signal(blow)
                    standby.becomes("active")
                    times.append(time.monotonic() - began)
                    active.kill()
                    active = standby
                print(f"{blow.name}: at most {max(times):.1f} s")
        d.verify()


if __name__ == "__main__":
    main()

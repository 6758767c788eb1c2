"""make bench-audit: time the audit beside `ansible -m setup`, on one container host, in one run."""

from __future__ import annotations

import os
import statistics
import sys
import time

from lab import hosts, plays
from lab.common import run, state_dir

ROUNDS = 7
AUDIT_TARGET = 2.0


def seconds(argv: list[str]) -> float:
    started = time.monotonic()
    run(*argv)
    return time.monotonic() - started


def main() -> None:
    host = hosts.start("bench", gpu="h100")
    variables = {"gpusec_report_dir": str(state_dir() / "report")}
    commands = {
        "ansible -m setup": [
            "ansible",
            "--inventory",
            str(hosts.inventory_path()),
            host.name,
            "--become",
            "-m",
            "setup",
        ],
        "audit": plays.command("audit", host.name, variables),
        "harden, with nothing to change": plays.command("harden", host.name, variables),
    }
    for argv in commands.values():
        run(*argv)
    # In turns, so that a slow moment of the machine weighs on all alike.
    rounds = [{name: seconds(argv) for name, argv in commands.items()} for _round in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in commands}
    ratios = {name: median / medians["ansible -m setup"] for name, median in medians.items()}
    print(
        f"Median of {ROUNDS} runs after one to warm up; {os.cpu_count()} cores; {run('ansible', '--version').splitlines()[0]}"
    )
    for name, median in medians.items():
        print(f"{name:<32}{median:6.2f} s {ratios[name]:6.2f} x setup")
    if ratios["audit"] > AUDIT_TARGET:
        sys.exit(f"The audit misses its target of {AUDIT_TARGET:g} times setup.")


if __name__ == "__main__":
    main()

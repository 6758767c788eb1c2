"""Timing commands against each other, in one run."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Mapping

from lab import hosts
from lab.common import run

SETUP = "ansible -m setup"


def setup_command(pattern: str, *options: str) -> list[str]:
    return ["ansible", "--inventory", str(hosts.inventory_path()), pattern, "--become", "-m", "setup", *options]


def seconds_of(argv: list[str]) -> float:
    started = time.monotonic()
    run(*argv)
    return time.monotonic() - started


def medians(commands: Mapping[str, list[str]], rounds: int) -> dict[str, float]:
    """In turns, so that a slow moment of the machine weighs on all alike. The first turn is not counted."""
    turns = [{name: seconds_of(argv) for name, argv in commands.items()} for _turn in range(rounds + 1)][1:]
    found = {name: statistics.median(turn[name] for turn in turns) for name in commands}
    print(f"Median of {rounds} runs; {os.cpu_count()} cores; {run('ansible', '--version').splitlines()[0]}")
    for name, seconds in found.items():
        print(f"{name:<36}{seconds:7.2f} s {seconds / found[SETUP]:6.2f} x setup")
    return found


def require(targets: Mapping[str, bool]) -> None:
    missed = [target for target, is_met in targets.items() if not is_met]
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}.")

"""make bench-fleet: the audit beside `ansible -m setup`, on 50 container hosts."""

from __future__ import annotations

import json

from lab import hosts, plays
from lab.common import state_dir

from .timing import SETUP, medians, require, setup_command

HOSTS, FORKS, ROUNDS = 50, "--forks=10", 3


def main() -> None:
    for number in range(HOSTS):
        hosts.start(f"gpu{number}", gpu="h100")
    folder = state_dir() / "report"
    audit = plays.command("audit", "all", {"gpusec_report_dir": str(folder)}, FORKS)
    seconds = medians({SETUP: setup_command("all", FORKS), "audit": audit}, ROUNDS)
    findings = json.loads((folder / "findings.json").read_text())["findings"]
    answered = sum((each["check"], each["status"]) == ("host.reachable", "pass") for each in findings)
    require(
        {
            f"all {HOSTS} hosts answer": answered == HOSTS,
            "the audit takes at most 1.5 times setup": seconds["audit"] <= 1.5 * seconds[SETUP],
        }
    )


if __name__ == "__main__":
    main()

"""make bench-audit: the audit and a harden with nothing to change, beside `ansible -m setup` and Lynis."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from lab import hosts, plays
from lab.common import REPOSITORY, run, state_dir

from .timing import SETUP, medians, require, setup_command

ROUNDS = 5
NEED_A_KERNEL = "auditd_policy,luks"
HARDEN, LYNIS = "harden, with nothing to change", "lynis audit system --quick"


def _kit(name: str) -> Any:
    sys.path.insert(0, str(REPOSITORY / "tests"))
    importlib.import_module("conftest")
    return importlib.import_module(name)


def main() -> None:
    every = _kit("support.every_role")
    node = _kit("support.nodes").Node(hosts.start("bench", release=every.RELEASE, gpu="h100", addon=every.ADDON))
    (state_dir() / "site").mkdir()
    with every.every_role(node, state_dir() / "site"):
        node.run("harden")
        node.lab.reboot()
        node.run("harden")
        node.sh("systemctl start gpusec-image-scan gpusec-integrity")
        variables = {**node.variables, "gpusec_report_dir": str(state_dir() / "report")}
        commands = {
            SETUP: setup_command(node.name),
            "audit": plays.command("audit", node.name, variables),
            HARDEN: plays.command("harden", node.name, variables, f"--skip-tags={NEED_A_KERNEL}"),
            LYNIS: node.lab.ssh(f"sudo {LYNIS}"),
        }
        verbose = run(*commands[HARDEN], "-vvv")
        print(f"harden makes {len(re.findall('SSH: EXEC', verbose))} round trips")
        seconds = medians(commands, ROUNDS)
    require(
        {
            "harden changes nothing": " changed=0 " in verbose,
            "the audit takes at most 2 times setup": seconds["audit"] <= 2 * seconds[SETUP],
            "the audit is 5 times faster than Lynis": 5 * seconds["audit"] <= seconds[LYNIS],
            "harden takes at most 10 times setup": seconds[HARDEN] <= 10 * seconds[SETUP],
        }
    )


if __name__ == "__main__":
    main()

"""make bench-audit: the audit and a harden with nothing to change, beside `ansible -m setup` and Lynis."""

from __future__ import annotations

import importlib
import json
import re
import sys
import tempfile
from typing import Any

from lab import hosts, plays
from lab.common import REPOSITORY, run, state_dir

from .timing import SETUP, medians, require, seconds_of, setup_command

ROUNDS = 7
NEED_A_KERNEL = "auditd_policy,luks"
EVERY, DEFAULT = "harden of every role, no change", "harden of default roles, no change"
LYNIS = "lynis audit system --quick"


def _kit(name: str) -> Any:
    sys.path.insert(0, str(REPOSITORY / "tests"))
    importlib.import_module("conftest")
    return importlib.import_module(name)


def _pings(count: int, host: str) -> list[str]:
    """What Ansible itself takes for that many calls."""
    playbook = state_dir() / f"pings-{count}.yml"
    play = {"hosts": host, "become": True, "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}] * count}
    playbook.write_text(json.dumps([play]))
    return plays.command(str(playbook), host, {})


def main() -> None:
    every = _kit("support.every_role")
    nodes = _kit("support.nodes")
    node = nodes.Node(hosts.start("bench", release=every.RELEASE, gpu="h100", addon=every.ADDON))
    (state_dir() / "site").mkdir()
    with every.every_role(node, state_dir() / "site"):
        node.run("harden")
        node.lab.reboot()
        node.run("harden")
        node.sh("systemctl start gpusec-image-scan gpusec-integrity")
        variables = {**node.variables, "gpusec_report_dir": str(state_dir() / "report")}
        plain = nodes.Node(hosts.start("plain", release=every.RELEASE, gpu="h100"))
        plain.run("harden")
        commands = {
            SETUP: setup_command(node.name),
            "audit": plays.command("audit", node.name, variables),
            EVERY: plays.command("harden", node.name, variables, f"--skip-tags={NEED_A_KERNEL}"),
            DEFAULT: plays.command("harden", plain.name, {"gpusec_report_dir": str(state_dir() / "plain")}),
        }
        verbose = {name: run(*commands[name], "-vvv") for name in (EVERY, DEFAULT)}
        trips = {name: len(re.findall("SSH: EXEC", output)) for name, output in verbose.items()}
        for name, count in trips.items():
            print(f"{name}: {count} round trips")
        for name, argv in commands.items():
            # With a home of its own, Ansible has no module that an earlier run has packed.
            home = f"ANSIBLE_HOME={tempfile.mkdtemp(dir=state_dir())}"
            print(f"{name}, as a first run, once: {seconds_of(['env', home, *argv]):.1f} s")
        floors = {f"{count} tasks of ping": _pings(count, node.name) for count in trips.values()}
        seconds = medians({**commands, **floors}, ROUNDS)
        lynis = seconds_of(node.lab.ssh(f"sudo {LYNIS}"))
        print(f"{LYNIS}, once: {lynis:.1f} s")
    require(
        {
            "harden changes nothing": all(" changed=0 " in output for output in verbose.values()),
            "the audit takes at most 1.5 times setup": seconds["audit"] <= 1.5 * seconds[SETUP],
            "the audit is 5 times faster than Lynis": 5 * seconds["audit"] <= lynis,
            "harden of every role takes at most 5 times setup": seconds[EVERY] <= 5 * seconds[SETUP],
            "harden of the default roles takes at most 3 times setup": seconds[DEFAULT] <= 3 * seconds[SETUP],
        }
    )


if __name__ == "__main__":
    main()

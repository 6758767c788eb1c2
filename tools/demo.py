"""make demo: audit a throw-away host, harden it under `strict`, and audit it again."""

from __future__ import annotations

import sys
import time
from typing import Any

from lab import hosts
from lab.common import REPOSITORY
from lab.plays import Play, play

HOST = "demo"
# An emulated machine is slow.
POLICY: dict[str, Any] = {
    "gpusec_profile": "strict",
    "gpusec_tool_timeout": 60,
    "auditd_policy_model_dirs": ["/srv"],
    "intrusion_detection_exclude": ["/usr/lib/modules/6*"],
}
REPLAYED = "The GPU is a replay of a capture from a real NVIDIA H100. The kernel, Docker and auditd are real."


def announce(step: str) -> None:
    print(f"\n=== {step}", flush=True)


def run(playbook: str, folder: str) -> Play:
    done = play(playbook, HOST, show=True, gpusec_report_dir=folder, **POLICY)
    if done.status:
        sys.exit(f"{playbook} failed")
    return done


def main() -> None:
    folder = REPOSITORY / "gpusec-reports" / time.strftime("demo-%Y%m%dT%H%M%SZ", time.gmtime())
    announce(f"1/5 Starting a throw-away virtual machine (about a minute)\n{REPLAYED}")
    host = hosts.start(HOST, "vm", gpu="h100")
    announce("2/5 Auditing it")
    before = run("audit", f"{folder}/before").findings(HOST)
    announce("3/5 Hardening it under `strict`")
    run("harden", f"{folder}/hardened")
    announce("4/5 Rebooting it, for the driver's new options. `harden` itself never reboots")
    host.reboot()
    announce("5/5 Auditing it again")
    after = run("audit", f"{folder}/after").findings(HOST)

    announce(f"{'Check':<30}{'Before':<9}{'After':<9}Still open because")
    for check, finding in after.items():
        if before[check]["status"] not in ("pass", "not_applicable") or finding["status"] != before[check]["status"]:
            because = "" if finding["status"] == "pass" else finding["observed"]
            print(f"{check:<34}{before[check]['status']:<9}{finding['status']:<8} {because}")
    print(f"\n{REPLAYED}\nBefore: {folder}/before/report.html\nAfter:  {folder}/after/report.html")


if __name__ == "__main__":
    main()

"""make demo: the getting-started route on two throw-away containers, with the findings before and after."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Any

from lab import hosts
from lab.common import CACHE, CONTROLLER, REPOSITORY, USER, public_key, run, state_dir
from lab.plays import Play, play

GPUS = {"gpu1": "h100", "gpu2": "mi300x"}
STAND_INS = (
    "The GPUs are replays, and the admin's token is software. Docker, sshd and sudo are real.\n"
    "A container has no kernel, disks or firmware of its own, so the checks of those are unknown."
)


def announce(step: str) -> None:
    print(f"\n=== {step}", flush=True)


def decisions() -> dict[str, Any]:
    """What `init` leaves to a person."""
    token, provider = state_dir() / "token", CACHE / "sk-dummy.so"
    run("ssh-keygen", "-q", "-t", "ed25519-sk", "-w", provider, "-O", "verify-required", "-N", "", "-f", token)
    controller = {"name": USER, "ssh_keys": [public_key()], "sources": [CONTROLLER], "sudo": ["ALL"]}
    return {
        "gpusec_profile": "strict",
        "gpusec_people": [{"name": "admin1", "role": "admin", "ssh_keys": [token.with_suffix(".pub").read_text()]}],
        "gpusec_service_accounts": [
            {**controller, "owner": "the demo", "expires": f"{time.gmtime().tm_year + 1}-12-31"}
        ],
        # Hashing these would take most of the demo's time.
        "intrusion_detection_exclude": ["/usr/lib/modules/6*", "/usr/bin/docker*", "/usr/bin/containerd*"],
    }


def show(playbook: str, folder: Path, *options: str, **variables: Any) -> Play:
    done = play(playbook, "all", *options, show=True, gpusec_report_dir=str(folder), **variables)
    if done.status:
        sys.exit(f"{playbook} failed")
    return done


def main() -> None:
    started = time.monotonic()
    folder = REPOSITORY / "gpusec-reports" / time.strftime("demo-%Y%m%dT%H%M%SZ", time.gmtime())
    announce(f"1/5 Starting two throw-away containers\n{STAND_INS}")
    fleet = [hosts.start(name, release="debian13", gpu=gpu) for name, gpu in GPUS.items()]
    announce("2/5 audit")
    before = show("audit", folder / "before").findings("gpu1")
    announce("3/5 init")
    show("init", folder, gpusec_init_dir=str(folder / "inventory"))
    announce("4/5 harden, with that inventory, a roster and the profile strict")
    inventory, policy = ("-i", str(folder / "inventory")), decisions()
    show("harden", folder / "hardened", *inventory, **policy)
    announce("5/5 A restart, for the driver's new options, and audit again. harden itself never reboots")
    for host in fleet:
        host.reboot()
    after = show("audit", folder / "after", *inventory, **policy).findings("gpu1")

    announce(f"{'What changed on gpu1':<32}{'Before':<16}After")
    for check, finding in after.items():
        if finding["status"] != before[check]["status"]:
            print(f"{check:<36}{before[check]['status']:<16}{finding['status']}")
    print(f"\n{STAND_INS}\nBefore: {folder}/before/report.html\nAfter:  {folder}/after/report.html")
    print(f"It took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()

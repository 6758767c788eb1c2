"""Running the collection's playbooks against lab hosts."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .common import LabError, state_dir
from .hosts import inventory_path

# ansible-core 2.16.20 says this of the task that it makes itself, for any role with an argument specification.
CORES_OWN = "Using a mapping for `action`"


def refuse_deprecations(output: str) -> None:
    """What ansible-core warns of now, a later one will fail on."""
    if found := re.findall(rf"\[DEPRECATION WARNING\](?!: {CORES_OWN}).*(?:\n.+){{0,5}}", output):
        raise LabError("Ansible warns of something deprecated:\n" + "\n".join(found))


@dataclass
class Play:
    status: int
    output: str
    folder: Path

    def __post_init__(self) -> None:
        refuse_deprecations(self.output)

    def report(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "findings.json").read_text()))

    def findings(self, host: str) -> dict[str, dict[str, Any]]:
        return {finding["check"]: finding for finding in self.report()["findings"] if finding["host"] == host}

    def statuses(self, host: str) -> dict[str, str]:
        return {check: finding["status"] for check, finding in self.findings(host).items()}


def command(playbook: str, hosts: str, variables: dict[str, Any], *options: str) -> list[str]:
    name = playbook if playbook.endswith(".yml") else f"gpusec.hardening.{playbook}"
    extra = json.dumps({"gpusec_hosts": hosts, **variables})
    return ["ansible-playbook", "--inventory", str(inventory_path()), name, "--extra-vars", extra, *options]


def play(playbook: str, hosts: str, *options: str, show: bool = False, **variables: Any) -> Play:
    """With `show`, the output goes to the terminal as it comes instead of into the result."""
    folder = Path(variables.setdefault("gpusec_report_dir", tempfile.mkdtemp(dir=state_dir())))
    done = subprocess.run(
        command(playbook, hosts, variables, *options),
        input="",
        stdout=None if show else subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false", "ANSIBLE_FORCE_COLOR": "false"},
        check=False,
    )
    return Play(done.returncode, done.stdout or "", folder)

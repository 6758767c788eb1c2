"""What the actions of `incident` and `handover` share."""

from __future__ import annotations

import contextlib
import getpass
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from .._core.errors import HostSilent, StepFailed
from .._evidence import evidence, observation
from .._judge import judge
from .._judge.catalogue import CHECKS
from . import remote
from .action import cause_of
from .guard import GuardedAction

FIRMWARE_CHECKS = ("firmware.baseline", "firmware.downgrade", "firmware.inventory", "firmware.files")
# Verifying a driver's files reads all of them.
DEEP_SECONDS = 600
TOOL_SECONDS = 60


def printable(text: object) -> str:
    """One line that cannot drive a terminal, or pass for another line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))[:4000]


def stem(host: str) -> str:
    """A host's name and the time, for a file's name."""
    return f"{evidence.path_for(Path(), host).stem}-{re.sub('[-:]', '', evidence.now())}"


def operator(task_vars: dict[str, Any]) -> str:
    with contextlib.suppress(OSError, KeyError):
        return printable(task_vars.get("awx_user_name") or getpass.getuser())
    return "unknown"


def objections(findings: list[dict[str, str]], accepted: Sequence[str], variable: str) -> str:
    """Why the host may not go back into service. What is unknown can be accepted, and what has failed cannot."""
    found = [
        each
        for each in findings
        if each["status"] not in ("pass", "not_applicable")
        and not (each["status"] == "unknown" and each["check"] in accepted)
    ]
    unknown = [each["check"] for each in found if each["status"] == "unknown"]
    fix = f". To go on without knowing, add {', '.join(unknown)} to {variable}" * bool(unknown)
    return "; ".join(f"{each['check']} is {each['status']}: {each['observed']}" for each in found) + fix


class ResponseAction(GuardedAction):
    # They read other roles' variables, and are needed most on a host that is in a bad way.
    READS_ROSTER, NEEDS_FIT_HOST = True, False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.changes: list[str] = []

    @property
    def request(self) -> dict[str, Any]:
        seconds = max(TOOL_SECONDS, self.values["gpusec_tool_timeout"])
        return {**remote.request(self.with_secrets, self.variables), "tool_timeout": seconds}

    def ask(self, verb: str, **more: Any) -> dict[str, Any]:
        """The answer is one text, since Ansible would alter what is not UTF-8 in it."""
        try:
            said = self.send({**self.request, "verb": verb, **more})
        except AnsibleConnectionFailure as error:
            raise HostSilent(cause_of({"msg": str(error)})) from error
        self.changes += said.get("changes", ())
        if said.get("failed"):
            raise StepFailed(said["msg"] if "changes" in said else cause_of(said))
        return dict(json.loads(said["answer"]))

    def verify(self, check_ids: Sequence[str]) -> tuple[list[dict[str, str]], Any]:
        """These checks' findings by a deep audit, with no waiver, and the evidence."""
        policy = {**self.with_secrets, "gpu_firmware_deep_audit": True, "gpusec_tool_timeout": DEEP_SECONDS}
        said = remote.call(self, "observe", observation.request(policy), self.variables)
        try:
            probes = evidence.as_observed(evidence.parse_probes(said.get("probes")))
        except ValueError as error:
            raise StepFailed(f"Its evidence was refused: {error}") from error
        verdicts = {name: judge.verdict_of(CHECKS[name], probes, policy) for name in check_ids}
        findings = [
            {"check": name, "status": each.status, "observed": printable(each.observed)}
            for name, each in verdicts.items()
        ]
        return findings, probes

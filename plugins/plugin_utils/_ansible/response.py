"""What the actions of `incident` and `handover` share."""

from __future__ import annotations

import contextlib
import getpass
import json
from collections.abc import Sequence
from typing import Any

from .._core.errors import StepFailed
from .._evidence import evidence, observation
from .._judge import judge
from .._judge.catalogue import CHECKS
from . import remote
from .guard import GuardedAction

FIRMWARE_CHECKS = ("firmware.baseline", "firmware.downgrade", "firmware.inventory", "firmware.files")
# Verifying a driver's files reads all of them.
DEEP_SECONDS = 600
TOOL_SECONDS = 60


def printable(text: object) -> str:
    """One line that cannot drive a terminal, or pass for another line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))[:4000]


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
    mend = f". To go on without knowing, add {', '.join(unknown)} to {variable}" * bool(unknown)
    return "; ".join(f"{each['check']} is {each['status']}: {each['observed']}" for each in found) + mend


class ResponseAction(GuardedAction):
    MODULE = ""
    _variables: dict[str, Any]
    _policy: dict[str, Any]
    _request: dict[str, Any]
    _changes: list[str]

    def prepare(self, task_vars: dict[str, Any]) -> None:
        self._variables, self._policy, self._changes = task_vars, self.policy(task_vars, with_secrets=True), []
        self._request = {
            **remote.request(self._policy, task_vars),
            "tool_timeout": max(TOOL_SECONDS, self._policy["gpusec_tool_timeout"]),
        }

    def ask(self, verb: str, **more: Any) -> dict[str, Any]:
        request = json.dumps({**self._request, "verb": verb, **more})
        said = remote.call(self, self.MODULE, {"request": request}, self._variables)
        self._changes += said["changes"]
        return dict(json.loads(said["answer"]))

    def verify(self, check_ids: Sequence[str]) -> tuple[list[dict[str, str]], Any]:
        """These checks' findings by a deep audit, with no waiver, and the evidence."""
        policy = {**self._policy, "gpu_firmware_deep_audit": True, "gpusec_tool_timeout": DEEP_SECONDS}
        said = remote.call(self, "observe", observation.request(policy), self._variables)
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

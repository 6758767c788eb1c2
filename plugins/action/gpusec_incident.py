"""One step of `incident` for one host, and its lines in the timeline."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._areas.gpusec_incident.enforce import REASON
from ..module_utils._core.files import replace_file
from ..module_utils._core.host import Unreadable
from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.response import FIRMWARE_CHECKS, ResponseAction, objections, operator, printable
from ..plugin_utils._areas.gpusec_incident import collected, reachable, timeline
from ..plugin_utils._areas.gpusec_upgrade.kubernetes import KubernetesNode
from ..plugin_utils._core.errors import HostSilent, Invalid, StepFailed
from ..plugin_utils._evidence import bundle
from ..plugin_utils._evidence.run import DEFAULT_PARENT

STAGES = {"collect": "collect", "hold": "contain", "cut": "contain", "recover": "recover"}
FAILURES = {
    "collect": "NOT collected",
    "hold": "NOT contained",
    "cut": "The network is NOT cut",
    "recover": "NOT released",
}
SUSPECTS = ("users", "jobs", "containers", "pids")


class ActionModule(ResponseAction):
    ROLE = "gpusec_incident"
    _about: dict[str, str]
    _folder: Path
    _problems: list[str]

    def _tell(self, *events: str, is_problem: bool = False) -> None:
        for event in map(printable, events):
            self._problems += [event] * is_problem
            shown = f"{self._about['host']}: {'PROBLEM: ' * is_problem}{event}"
            self._display.display(f"(check mode) {shown}" if self._task.check_mode else shown)
            if not self._task.check_mode:
                timeline.add(self._folder, self._about, event, is_problem)

    def _step(self, verb: str, **more: Any) -> dict[str, Any]:
        answer = self.ask(verb, id=self._about["incident"], operator=self._about["operator"], **more)
        self._tell(*answer.get("events", ()))
        self._tell(*answer.get("problems", ()), is_problem=True)
        return answer

    def _cluster(self, told: str | None) -> KubernetesNode | None:
        name = self.values["gpusec_upgrade_kubernetes_node"] or told
        if name and not self.values["gpusec_upgrade_kubeconfig"]:
            raise Unreadable("gpusec_upgrade_kubeconfig is not set")
        return KubernetesNode(name, self.values["gpusec_upgrade_kubeconfig"], (), REASON) if name else None

    def collect(self) -> dict[str, Any]:
        if self._task.check_mode:
            return {}
        answer = self.ask("collect", hours=self.values["gpusec_incident_log_hours"])
        folder, sums = collected.store(self._folder, self._about, answer)
        digest = hashlib.sha256(sums).hexdigest()
        self._tell(f"collected {len(answer['items'])} items in {folder}; the SHA-256 of {bundle.SUMS} is {digest}")
        self._tell(*(f"a gap in {name}: {reason}" for name, reason in answer["gaps"].items()))
        try:
            if key := self.values["gpusec_bundle_signing_key"]:
                replace_file(str(folder / bundle.SIGNATURE), bundle.sign(sums, key), 0o400)
        except Invalid as error:
            self._tell(f"NOT signed: {error}", is_problem=True)
        return {}

    def hold(self) -> dict[str, Any]:
        suspects = {kind: self.values[f"gpusec_incident_{kind}"] for kind in SUSPECTS}
        answer = self._step("hold", suspects=suspects, freezes=self.values["gpusec_incident_freeze"])
        try:
            if cluster := self._cluster(answer["kubernetes_node"]):
                kept = [] if self._task.check_mode else cluster.drain()
                self._tell("was cordoned already, by somebody else" if kept else "cordoned in Kubernetes")
        except Unreadable as error:
            self._tell(f"NOT cordoned in Kubernetes: {error}", is_problem=True)
        return {}

    def _ssh_client(self) -> list[str]:
        said = self._low_level_execute_command('echo "client=${SSH_CLIENT:-}"', sudoable=False)  # type: ignore[no-untyped-call]
        return list(said["stdout"].partition("client=")[2].split()) if self.is_ssh else []

    def cut(self) -> dict[str, Any]:
        said = self.apply_guarded(
            "cut the network", {**self.request, **reachable.request(self.values, self._ssh_client())}
        )
        self.changes += said.get("changes", ())
        if said.get("failed"):
            fix = " If a login needs another server, add it to gpusec_incident_allow." * ("is_unproved" in said)
            raise StepFailed(cause_of(said) if "module_stderr" in said else said["msg"] + fix)
        self._step("seal")
        self._tell(*(f"still reachable, {each}" for each in said["reachable"]), *said["unreachable_services"])
        self._tell(*said["problems"], is_problem=True)
        return {"diff": said.get("diff", [])}

    def recover(self) -> dict[str, Any]:
        found = self.ask("survey")
        if not found["is_contained"]:
            self._tell("is not contained")
            return {}
        findings, _probes = self.verify(FIRMWARE_CHECKS)
        self._tell(*(f"{each['check']}: {each['status']}: {each['observed']}" for each in findings))
        variable = "gpusec_incident_accept_unknown"
        if objection := objections(findings, self.values[variable], variable):
            raise StepFailed(objection)
        self._tell(*(f"accepted that {each['check']} is unknown" for each in findings if each["status"] == "unknown"))
        self._step("compare_drivers")
        cluster = self._cluster(found["kubernetes_node"])
        self._step("release", frozen_work=self.values["gpusec_incident_frozen_work"])
        if cluster:
            kept = [] if self._task.check_mode else cluster.resume()
            self._tell("stays cordoned, by somebody else" if kept else "uncordoned in Kubernetes")
        self._step("resume")
        return {}

    def _begin(self) -> None:
        tags, policy = set(self.variables["ansible_run_tags"]), self.values
        if not tags & {"all", *STAGES.values()}:
            raise Invalid("--tags names no stage. They are collect, contain and recover.")
        if "recover" in tags and tags & {"all", "contain"}:
            raise Invalid("--tags has recover, which would undo contain at once. Run them apart.")
        if policy["gpusec_incident_pids"] and len(self.variables["ansible_play_hosts_all"]) > 1:
            raise Invalid("gpusec_incident_pids would mean other processes on each host. Name one host.")
        if not self._task.check_mode:
            # The same for each run, so that the stages share one timeline.
            default = f"{DEFAULT_PARENT}/{'-'.join(filter(None, ['incident', policy['gpusec_incident_id']]))}"
            self._folder = self.join_run({**policy, "gpusec_report_dir": policy["gpusec_report_dir"] or default}).folder

    def apply(self) -> dict[str, Any]:
        step = self.step
        self._begin()
        if step == "begin":
            return {}
        name, who, self._problems = self.values["gpusec_incident_id"], operator(self.variables), []
        self._about = {
            "incident": name,
            "operator": who,
            "host": self.variables["inventory_hostname"],
            "stage": STAGES[step],
        }
        try:
            result: dict[str, Any] = getattr(self, step)()
        except (StepFailed, AnsibleConnectionFailure, Invalid, Unreadable, ValueError, OSError) as error:
            self._tell(f"{FAILURES[step]}: {error}", is_problem=True)
            is_silent = isinstance(error, (HostSilent, AnsibleConnectionFailure))
            result = {"unreachable" if is_silent else "failed": True, "msg": self._problems[-1]}
        return {**result, "changed": bool(self.changes), "problems": self._problems}

"""The steps of `upgrade` for one node, as the ledger sees them. One that returns `go` says whether the node goes on."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ...module_utils.host import Unreadable
from ...module_utils.text import some
from ..action import cause_of
from . import plan
from .ledger import LOST, Ledger
from .node import HostSilent, Node, StepFailed, wait_for_none

Result = dict[str, Any]


class Remote(Protocol):
    def ask(self, verb: str, **more: Any) -> Result: ...

    def pending(self) -> dict[str, str]: ...

    def reboot(self, seconds: int) -> None: ...


def _stays(kept: list[str]) -> str:
    return f"; it stays drained for another reason ({some(kept)})" if kept else ""


class Steps:
    def __init__(
        self, ledger: Ledger, policy: Mapping[str, Any], task_vars: Mapping[str, Any], remote: Remote, check_mode: bool
    ) -> None:
        self.ledger = ledger
        self.policy = policy
        self.task_vars = task_vars
        self.remote = remote
        self.check_mode = check_mode
        self.host = str(task_vars["inventory_hostname"])

    @property
    def entry(self) -> dict[str, Any]:
        return self.ledger.entry(self.host)

    @property
    def node(self) -> Node:
        return Node(self.remote.ask, self.policy, self.entry["node"]["kubernetes_node"])

    def _deadline(self, what: str) -> float:
        return time.time() + int(self.policy[f"gpusec_upgrade_{what}_timeout"])

    def _leave(self, outcome: str, detail: str = "") -> Result:
        self.ledger.conclude(self.host, outcome, detail)
        return {"go": False, "msg": detail}

    def _give_back(self, outcome: str, detail: str) -> Result:
        """For a node that was drained, and that this run has not changed."""
        self.ledger.update(self.host, is_waiting=False)
        if self.entry["node"]["is_touched"]:
            return self._leave(outcome, f"{detail}; it stays drained after an unfinished upgrade")
        return {**self._leave(outcome, detail + _stays(self.node.resume())), "changed": True}

    def survey(self) -> Result:
        self.ledger.stop_if_a_host_was_lost()
        if self.ledger.is_stopped:
            return {"go": False, "is_stopped": True}
        try:
            found = self.remote.ask("survey")
        except HostSilent as error:
            return self._leave("unreachable", str(error))
        self.ledger.update(self.host, node=found, outcome="failed", detail=LOST)
        if found["obstacle"]:
            return self._leave("skipped", found["obstacle"])
        return {
            "go": True,
            "deferred_roles": [role for role in plan.DEFERRING_ROLES if role in found["deferred_roles"]],
        }

    def plan(self) -> Result:
        found = self.entry["node"]
        # What the last upgrade's reboot left as it was, another would too.
        pending = [check for check, seen in self.remote.pending().items() if found["left"].get(check) != seen]
        due = plan.changes(self.task_vars) or ["an unfinished upgrade"] * bool(found["is_touched"])
        due = due or [f"pending {some(pending, 4)}"] * bool(pending)
        if not due and found["is_open"] and not self.check_mode:
            self.remote.ask("claim")
            return self._give_back("current", "an earlier run's drain was lifted")
        if not due:
            return self._leave("current")
        if found["doubt"]:
            raise StepFailed(f"It would never count as idle, since {found['doubt']}.")
        if cluster := self.node.cluster:
            cluster.vet()
        if self.check_mode:
            return {**self._leave("due", ", ".join(due)), "changed": True}
        self.ledger.update(self.host, due=due, kind=[*found["kind"], *plan.targets(self.task_vars, pending)])
        return {"go": True, "msg": ", ".join(due)}

    def drain(self) -> Result:
        if self.ledger.is_stopped:
            return self._leave("not_started")
        self.ledger.update(self.host, deadline=self._deadline("drain"))
        self.ledger.update(self.host, drained_by_others=self.node.drain())
        return {"go": True, "changed": True}

    def wait(self) -> Result:
        deadline = self.entry["deadline"]
        work = wait_for_none(lambda: [] if self.ledger.is_stopped else self.node.work(evict_until=deadline), deadline)
        if work:
            return self._give_back("skipped", f"still busy at the deadline: {some(work, 3)}")
        self.ledger.update(self.host, is_waiting=True)
        return {"go": True}

    def _begin(self, is_turn: Callable[[], bool]) -> Result:
        if self.ledger.is_stopped:
            return self._give_back("not_started", "it was left as it was")
        if work := wait_for_none(self.node.work, self.entry["deadline"]):
            return self._give_back("skipped", f"it became busy again: {some(work, 3)}")
        if not is_turn():
            return {"go": False}
        self.ledger.update(self.host, is_waiting=False)
        self.ledger.begin_change(self.host)
        self.node.begin(plan.previous_versions(self.task_vars))
        return {"go": True, "changed": True}

    def first_turn(self) -> Result:
        """One node of each kind that no node has proved yet."""
        kind = self.entry["kind"]
        if self.ledger.is_proven(kind):
            return {"go": False}
        return self._begin(lambda: self.ledger.claim_canary(kind))

    def between_turns(self) -> Result:
        self.ledger.stop_if_a_host_was_lost()
        return {}

    def second_turn(self) -> Result:
        if not self.entry.get("is_waiting"):
            return {"go": False}
        # Its canary has by now either proved its kind or stopped the roll-out.
        return self._begin(lambda: True)

    def reboot(self) -> Result:
        """The last look and the reboot are one step, since Ansible can keep a host waiting between two."""
        if undone := plan.deferred_changes(self.task_vars):
            raise StepFailed(f"It could not {some(undone, 2)}.")
        if work := wait_for_none(self.node.work, self._deadline("drain")):
            raise StepFailed(f"It was not rebooted, since work began on it: {some(work, 3)}.")
        self.remote.reboot(self.policy["gpusec_upgrade_reboot_timeout"])
        return {"changed": True}

    def verify(self) -> Result:
        versions = {vendor: str(each["driver_version"]) for vendor, each in plan.stacks(self.task_vars).items()}
        problems = wait_for_none(lambda: self.node.problems(versions, "cause" in self.entry), self._deadline("verify"))
        if not problems and self.policy["gpusec_upgrade_verify_command"]:
            problems = self.remote.ask("test_job")["problems"]
        if problems:
            raise StepFailed(f"After the reboot, {some(problems, 4)}.")
        return {}

    def resume(self) -> Result:
        if "cause" in self.entry:
            return {}
        left = self.remote.pending()
        kept = self.node.resume(left)
        detail = ", ".join(self.entry["due"]) + f"; still pending: {some(list(left))}" * bool(left) + _stays(kept)
        # A health check that objects to the new version replaces our reason with its own.
        is_rejected = bool(kept) and not self.entry["drained_by_others"]
        if is_rejected:
            detail = f"It verified, but was drained by somebody else meanwhile: {detail}"
        return {**self._leave("failed" if is_rejected else "upgraded", detail), "changed": True}

    def _cause(self) -> str:
        result = self.task_vars.get("ansible_failed_result", {})
        return " ".join(str(result.get("msg") or cause_of(result) or "a task failed").split())[:1000].rstrip(".")

    def fail(self) -> Result:
        """Stop the roll-out. It gives the variables that take the node back, if it can be reached."""
        cause = self._cause()
        self.ledger.update(self.host, cause=cause, is_waiting=False)
        if "deadline" not in self.entry:
            return self._leave("failed", f"{cause}. This run did not drain it")
        self.ledger.stop()
        try:
            previous = self.node.hold(cause)
        except (StepFailed, Unreadable):
            return self._leave("failed", f"{cause}. Whether it is drained could not be confirmed")
        overrides = {name: str(version) for name, version in previous.items() if name in plan.VERSION_VARIABLES}
        self.ledger.update(self.host, previous=overrides)
        return {**self._leave("failed", f"{cause}. It stays drained"), "go": bool(overrides), "previous": overrides}

    def went_back(self) -> Result:
        versions = ", ".join(value for name, value in self.entry["previous"].items() if name.endswith("_version"))
        return self._leave("failed", f"{self.entry['cause']}. It is back on {versions}, and stays drained")

    def stuck(self) -> Result:
        return self._leave("failed", f"{self.entry['cause']}. Going back failed too: {self._cause()}. It stays drained")

"""The steps of `upgrade` for one node, as the ledger sees them. One that returns `go` says whether the node goes on."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ....module_utils._core import deferred
from ....module_utils._core.host import Unreadable
from ....module_utils._core.state.upgrade import UNFINISHED
from ....module_utils._core.text import some
from ..._ansible.action import cause_of
from ..._core.errors import HostSilent, StepFailed
from . import plan
from .canaries import Canaries
from .ledger import LOST, Ledger
from .node import Node, wait_for_none

Result = dict[str, Any]


class Remote(Protocol):
    def ask(self, verb: str, **more: Any) -> Result: ...

    def outcomes(self, role: str) -> plan.Outcomes: ...

    def pending(self) -> dict[str, str]: ...

    def bundles(self) -> dict[str, str]:
        """By the update's name, how the controller remembers its bundle."""

    def reboot(self, seconds: int) -> None: ...


def _stays(kept: list[str]) -> str:
    return f"; it stays drained for another reason ({some(kept)})" if kept else ""


def _in_order(steps_by_role: Mapping[str, Any]) -> list[str]:
    """A host has no say in which role is run."""
    return [role for role in deferred.ROLES if role in steps_by_role]


def _leave_the_power_on(flashing: list[str]) -> str:
    return f"Leave the power on, since {some(flashing, 2)}"


def _awaited(staged: list[str], is_drained: bool) -> str:
    how = "It stays drained. Cycle its power" if is_drained else "Drain it, cycle its power"
    return f"{some(staged)} has yet to run. {how}, and run upgrade again"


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
        self.canaries = Canaries(ledger, self.host, check_mode)

    @property
    def entry(self) -> dict[str, Any]:
        return self.ledger.entry(self.host)

    @functools.cached_property
    def node(self) -> Node:
        node = Node(self.remote.ask, self.policy, self.entry["node"]["kubernetes_node"])
        if node.cluster:
            node.cluster.evicting = self.entry.get("evicting")
        return node

    @property
    def _tried(self) -> list[str]:
        return plan.to_verify(self.entry["stacks"], only_new=True)

    def _staged(self, firmware: plan.Firmware) -> list[str]:
        return [bundle for name, bundle in self.entry["bundles"].items() if name in firmware["staged"]]

    def _outcomes(self, role: str) -> plan.Outcomes:
        if found := self.remote.outcomes(role):
            return found
        raise StepFailed(
            f"The role {role} did not run, so what it has left to do is not known. Skip no tag of upgrade."
        )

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
        self.canaries.has_answered()
        if found["obstacle"]:
            return self._leave("skipped", found["obstacle"])
        return {
            "go": True,
            "deferred_roles": _in_order(found["deferred"]),
            "has_unsettled_firmware": found["has_unsettled_firmware"],
        }

    def _roles_with_steps(self) -> list[str]:
        """The host forgets the steps that the policy no longer asks for."""
        recorded = _in_order(self.entry["node"]["deferred"])
        roles = [role for role in recorded if plan.is_still_asked_for(role, self._outcomes(role))]
        if roles != recorded and not self.check_mode:
            self.remote.ask("forget", roles=[role for role in recorded if role not in roles])
        return roles

    def _refuse_what_cannot_be_drained(self) -> None:
        found = self.entry["node"]
        if found["unasked_schedulers"] and not self.policy["gpusec_upgrade_drain_command"]:
            raise StepFailed(
                f"It runs {some(found['unasked_schedulers'])}, which only your own commands can drain. "
                "Set gpusec_upgrade_drain_command, and the reason, idle and resume commands."
            )
        if found["doubt"]:
            raise StepFailed(f"It would never count as idle, since {found['doubt']}.")
        if cluster := self.node.cluster:
            cluster.vet()

    def _nothing_to_change(self, staged: list[str]) -> Result:
        found = self.entry["node"]
        self.canaries.awaits(staged)
        if found["is_open"] and not found["is_touched"] and not self.check_mode:
            self.remote.ask("claim")
            return self._give_back("staged" if staged else "current", "an earlier run's drain was lifted")
        return self._leave("staged", _awaited(staged, found["is_staged"])) if staged else self._leave("current")

    def decide(self, stacks: plan.Stacks, firmware: plan.Firmware) -> Result:
        found, bundles = self.entry["node"], self.remote.bundles()
        stacks = {vendor: stacks[vendor] for vendor in plan.STACKS if stacks[vendor]["manages"]}
        self.ledger.update(self.host, bundles=bundles, stacks=stacks)
        if found["has_unsettled_firmware"] and (flashing := self.remote.ask("progress")["flashing"]):
            raise StepFailed(f"{_leave_the_power_on(flashing)}. Run harden, which follows it.")
        roles, staged = self._roles_with_steps(), self._staged(firmware)
        on_trial = self.canaries.on_trial(list(bundles.values()))
        # What the last upgrade's reboot left as it was, another would too.
        pending = [check for check, seen in self.remote.pending().items() if found["left"].get(check) != seen]
        is_unfinished = (found["is_touched"] and not (found["is_staged"] and staged)) or (on_trial and not staged)
        others = [role for role in roles if role not in plan.STACKS.values()]
        due = plan.changes(stacks) + ["GPU firmware"] * firmware["change_due"]
        due = due or ["an unfinished upgrade"] * bool(is_unfinished)
        due += [f"the deferred steps of {some(others or roles, 13)}"] * bool(others or (roles and not due))
        due = due or [f"pending {some(pending, 4)}"] * bool(pending)
        if not due:
            return self._nothing_to_change(staged)

        flashed = list(bundles.values()) if firmware["change_due"] else []
        versions = plan.new_versions(stacks, pending, found)
        steps = [*(f"the deferred steps of {role}" for role in roles), *(f"a reboot for {each}" for each in pending)]
        self.ledger.update(self.host, brings=[[*versions, *steps], flashed])
        if objection := self.canaries.objection(*self.entry["brings"]):
            return self._leave("not_started", objection)
        self._refuse_what_cannot_be_drained()
        if self.check_mode:
            return {**self._leave("due", ", ".join(due)), "changed": True}
        kind = [found["os"], found["kernel"], found["models"], flashed, *plan.targets(stacks, pending, roles)]
        # If the node is lost, a new version is the suspect where there is one.
        suspects = versions if versions or flashed else steps
        self.ledger.update(
            self.host, due=due, kind=kind, suspects=suspects, firmware=flashed or [*{*staged, *on_trial}]
        )
        return {"go": True, "msg": ", ".join(due), "deferred_roles": others}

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
        self.ledger.update(self.host, is_waiting=True, evicting=self.node.cluster and self.node.cluster.evicting)
        return {"go": True}

    def _begin(self, is_turn: Callable[[], bool]) -> Result:
        if self.ledger.is_stopped:
            return self._give_back("not_started", "it was left as it was")
        # Another run may have lost a node while this one drained.
        if objection := self.canaries.objection(*self.entry["brings"]):
            self.ledger.stop()
            return self._give_back("not_started", objection)
        if work := wait_for_none(self.node.work, self.entry["deadline"]):
            return self._give_back("skipped", f"it became busy again: {some(work, 3)}")
        if not is_turn():
            return {"go": False}
        self.ledger.update(self.host, is_waiting=False, has_begun=True)
        self.ledger.begin_change(self.host)
        self.canaries.begin(self.entry["suspects"], self.entry["firmware"])
        self.canaries.memory.doubt(self.host, self._tried, UNFINISHED)
        self.node.begin(plan.previous_versions(self.entry["stacks"]), self._tried)
        # The roles ask for themselves whether the node is idle, and must come to the same answer.
        ignored = [*self.policy["gpusec_busy_ignore"], *(self.node.cluster.returned if self.node.cluster else [])]
        site_has_drained = bool(self.policy["gpusec_upgrade_drain_command"])
        return {"go": True, "changed": True, "busy_ignore": ignored, "site_has_drained": site_has_drained}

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
        roles = [*plan.STACKS.values(), *["gpu_firmware"] * ("cause" not in self.entry)]
        if undone := [step for role in roles for step in plan.put_off(self._outcomes(role))]:
            raise StepFailed(f"It could not {some(undone, 2)}.")
        if work := wait_for_none(self.node.work, self._deadline("drain")):
            raise StepFailed(f"It was not rebooted, since work began on it: {some(work, 3)}.")
        self.remote.ask("before_reboot")
        self.remote.reboot(self.policy["gpusec_upgrade_reboot_timeout"])
        return {"changed": True}

    def verify(self) -> Result:
        versions = {vendor: str(each["driver_version"]) for vendor, each in self.entry["stacks"].items()}
        problems = wait_for_none(lambda: self.node.problems(versions, "cause" in self.entry), self._deadline("verify"))
        if problems:
            raise StepFailed(f"After the reboot, {some(problems, 4)}.")
        return {"deferred_roles": _in_order(self.remote.ask("progress")["deferred"])}

    def _try_jobs(self) -> None:
        problems = self.remote.ask("try_containers")["problems"]
        if not problems and self.policy["gpusec_upgrade_verify_command"]:
            problems = self.remote.ask("test_job")["problems"]
        if problems:
            raise StepFailed(f"After the reboot, {some(problems, 4)}.")

    def try_out(self, firmware: plan.Firmware) -> Result:
        if firmware["change_due"]:
            raise StepFailed("After the reboot, its firmware is not the new one, and that is not staged either.")
        self._try_jobs()
        self.ledger.update(self.host, staged=self._staged(firmware))
        return {}

    def _steps_left(self) -> list[str]:
        left = self.remote.ask("progress")["deferred"]
        reasons = {note["step"]: note["reason"] for role in left for note in plan.deferrals(self.remote.outcomes(role))}
        return [f"{step} ({reasons.get(step, role)})" for role, steps in left.items() for step in steps]

    def resume(self) -> Result:
        if "cause" in self.entry:
            return {}
        left, undone, staged = self.remote.pending(), self._steps_left(), self.entry["staged"]
        self.canaries.memory.forget_unverified(self.host, plan.to_verify(self.entry["stacks"]))
        if self.canaries.unproved(staged):
            self.ledger.stop()
            self.remote.ask("stage", left=left)
            self.canaries.awaits(staged)
            return {**self._leave("staged", _awaited(staged, is_drained=True)), "changed": True}
        kept = self.node.resume(left)
        detail = ", ".join(self.entry["due"]) + f"; still pending: {some(list(left))}" * bool(left) + _stays(kept)
        # A health check that objects to the new version replaces our reason with its own.
        if kept and not self.entry["drained_by_others"]:
            self.canaries.has_answered()
            detail = f"It verified, but was drained by somebody else meanwhile: {detail}"
            self.canaries.memory.doubt(self.host, self._tried, detail)
            return {**self._leave("failed", detail), "changed": True}
        self.canaries.runs([bundle for bundle in self.entry["firmware"] if bundle not in staged])
        if undone:
            detail = f"It verified and was given back, but could not {some(undone, 3)}{_stays(kept)}"
            return {**self._leave("failed", detail), "changed": True}
        self.ledger.prove(self.entry["kind"])
        if staged:
            return {**self._leave("staged", _awaited(staged, is_drained=False) + _stays(kept)), "changed": True}
        return {**self._leave("upgraded", detail), "changed": True}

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
        if self.entry.get("has_begun"):
            self.canaries.memory.doubt(self.host, self._tried, cause)
        try:
            said = self.node.hold(cause)
        except (StepFailed, Unreadable):
            return self._give_up(f"{cause}. Whether it is drained could not be confirmed")
        if said["flashing"]:
            return self._give_up(f"{cause}. {_leave_the_power_on(said['flashing'])}. It stays drained as it is")
        overrides = {name: str(said["previous"][name]) for name in plan.VERSION_VARIABLES if name in said["previous"]}
        if not overrides:
            return self._give_up(f"{cause}. It stays drained")
        self.ledger.update(self.host, previous=overrides)
        return {**self._leave("failed", f"{cause}. It stays drained"), "go": True, "previous": overrides}

    def _give_up(self, detail: str) -> Result:
        """A node that does not answer stays on trial."""
        with contextlib.suppress(StepFailed):
            self.remote.ask("release")
            self.canaries.has_answered()
        return self._leave("failed", detail)

    def went_back(self) -> Result:
        self._try_jobs()
        versions = ", ".join(value for name, value in self.entry["previous"].items() if name.endswith("_version"))
        return self._give_up(f"{self.entry['cause']}. It is back on {versions}, and stays drained")

    def stuck(self) -> Result:
        return self._give_up(f"{self.entry['cause']}. Going back failed too: {self._cause()}. It stays drained")

"""What `upgrade` and a rolling `harden` share: a node's drain, its turn among the canaries, and the halt at a failure.

A step that returns `go` says whether the node goes on.
"""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ....module_utils._core import clock, deferred
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._ansible.action import cause_of
from ..._core.errors import HostSilent, StepFailed
from . import plan
from .canaries import Canaries
from .ledger import LOST, Ledger
from .node import Node, wait_for_none

Result = dict[str, Any]
# A longer wait is explained.
QUIET_SECONDS = 5


class Remote(Protocol):
    def ask(self, verb: str, **more: Any) -> Result: ...

    def outcomes(self, role: str) -> plan.Outcomes: ...

    def failures(self) -> list[str]:
        """Of the roles that `harden` went on without."""

    def pending(self) -> dict[str, str]: ...

    def bundles(self) -> dict[str, str]:
        """By the update's name, how the controller remembers its bundle."""

    def reboot(self, seconds: int) -> None: ...

    def say(self, text: str) -> None: ...


def stays(kept: list[str]) -> str:
    return f"; it stays drained for another reason ({some(kept)})" if kept else ""


def in_order(steps_by_role: Mapping[str, Any]) -> list[str]:
    """A host has no say in which role is run."""
    return [role for role in deferred.ROLES if role in steps_by_role]


def leave_the_power_on(flashing: list[str]) -> str:
    return f"Leave the power on, since {some(flashing, 2)}"


class Turns:
    # How a failed verification's message begins.
    AFTERWARDS = ""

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
        node = Node(self.remote.ask, self.policy, self.entry["node"]["kubernetes_node"], self.ledger.playbook)
        if node.cluster:
            node.cluster.evicting = self.entry.get("evicting")
        return node

    def _deadline(self, what: str) -> float:
        return time.time() + int(self.policy[f"gpusec_upgrade_{what}_timeout"])

    def _leave(self, outcome: str, detail: str = "") -> Result:
        self.ledger.conclude(self.host, outcome, detail)
        return {"go": False, "msg": detail}

    def _give_back(self, outcome: str, detail: str) -> Result:
        """For a node that was drained, and that this run has not changed."""
        self.ledger.update(self.host, is_waiting=False)
        if self.entry["node"]["is_touched"]:
            return self._leave(outcome, f"{detail}; it stays drained after an unfinished {self.ledger.playbook}")
        return {**self._leave(outcome, detail + stays(self.node.resume())), "changed": True}

    def survey(self) -> Result:
        self.ledger.stop_if_a_host_was_lost()
        if self.ledger.is_stopped:
            return {"go": False, "is_stopped": True}
        try:
            found = self.remote.ask("survey")
        except HostSilent as error:
            return self._leave("unreachable", str(error))
        self.ledger.update(self.host, node=found, outcome="failed", detail=LOST.format(self.ledger.playbook))
        self.canaries.has_answered()
        if found["obstacle"]:
            return self._leave("skipped", found["obstacle"])
        return {
            "go": True,
            "deferred_roles": in_order(found["deferred"]),
            "has_unsettled_firmware": found["has_unsettled_firmware"],
        }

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

    def _record_the_start(self) -> None:
        raise NotImplementedError

    def drain(self) -> Result:
        if self.ledger.is_stopped:
            return self._leave("not_started")
        self.ledger.update(self.host, deadline=self._deadline("drain"))
        self.ledger.update(self.host, drained_by_others=self.node.drain())
        return {"go": True, "changed": True}

    def wait(self) -> Result:
        deadline = self.entry["deadline"]

        def ask() -> list[str]:
            return [] if self.ledger.is_stopped else self.node.work(evict_until=deadline)

        if work := wait_for_none(ask, min(deadline, time.time() + QUIET_SECONDS)):
            until = f"{clock.stamp(deadline)} at most (gpusec_upgrade_drain_timeout)"
            self.remote.say(f"{self.host} waits until {until} for: {some(work, 3)}")
            work = wait_for_none(ask, deadline) if time.time() < deadline else work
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
        self._record_the_start()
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

    def _try_jobs(self) -> None:
        problems = self.remote.ask("try_containers")["problems"]
        if not problems and self.policy["gpusec_upgrade_verify_command"]:
            problems = self.remote.ask("test_job")["problems"]
        if problems:
            raise StepFailed(f"{self.AFTERWARDS}, {some(problems, 4)}.")

    def _cause(self) -> str:
        result = self.task_vars.get("ansible_failed_result", {})
        return " ".join(str(result.get("msg") or cause_of(result) or "a task failed").split())[:1000].rstrip(".")

    def fail(self) -> Result:
        """Stop the roll-out. A node that this run has drained stays so."""
        cause = self._cause()
        self.ledger.update(self.host, cause=cause, is_waiting=False)
        if "deadline" not in self.entry:
            return self._leave("failed", f"{cause}. This run did not drain it")
        self.ledger.stop()
        try:
            said = self.node.hold(cause)
        except (StepFailed, Unreadable):
            return self._give_up(f"{cause}. Whether it is drained could not be confirmed")
        if said["flashing"]:
            return self._give_up(f"{cause}. {leave_the_power_on(said['flashing'])}. It stays drained as it is")
        return self._after_failure(cause, said["previous"])

    def _after_failure(self, cause: str, previous: Mapping[str, Any]) -> Result:
        return self._give_up(f"{cause}. It stays drained")

    def _give_up(self, detail: str) -> Result:
        """A node that does not answer stays on trial."""
        with contextlib.suppress(StepFailed):
            self.remote.ask("release")
            self.canaries.has_answered()
        return self._leave("failed", detail)

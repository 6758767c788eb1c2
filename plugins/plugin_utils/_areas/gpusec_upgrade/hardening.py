"""The steps of a rolling `harden` for one node. It is drained only for what waits for an idle host, and is never rebooted."""

from __future__ import annotations

import time

from ....module_utils._core import deferred
from ....module_utils._core.text import some
from ..._core.errors import StepFailed
from . import plan
from .node import wait_for_none
from .turns import Result, Turns, stays

UNFINISHED = "an unfinished harden"


class Hardening(Turns):
    AFTERWARDS = "After the changes"

    def survey(self) -> Result:
        if self.host not in self.ledger:
            return {"go": False}
        return super().survey()

    def _refuse_failed_roles(self) -> None:
        if failures := self.remote.failures():
            raise StepFailed(" ".join(failures))

    def _waiting(self) -> dict[str, list[str]]:
        """By role, the steps that this play has put off until the node is idle."""
        by_role = {role: plan.awaiting_idleness(self.remote.outcomes(role)) for role in deferred.ROLES}
        return {role: [note["step"] for note in notes] for role, notes in by_role.items() if notes}

    def decide(self) -> Result:
        """After the dry run."""
        self._refuse_failed_roles()
        found, waiting = self.entry["node"], self._waiting()
        due = [f"the deferred steps of {some(list(waiting), 20)}"] * bool(waiting) or [UNFINISHED] * found["is_open"]
        if not due:
            return self._leave("current")
        suspects = [f"the deferred steps of {role}" for role in waiting]
        if objection := self.canaries.objection(suspects, []):
            self.ledger.stop()
            return self._leave("not_started", objection)
        self._refuse_what_cannot_be_drained()
        if self.check_mode:
            return {**self._leave("due", due[0]), "changed": True}
        kind = [found["os"], found["kernel"], found["models"], list(waiting)]
        self.ledger.update(self.host, due=due, kind=kind, brings=[suspects, []], outcome="not_started", detail="")
        return {"go": True, "msg": due[0]}

    def _record_the_start(self) -> None:
        self.canaries.begin(self.entry["brings"][0], [])
        self.node.begin({}, [])

    def _slurms_silence(self) -> list[str]:
        """A firewall can let a node call slurmctld, and keep slurmctld's own calls out. So one of those is waited for."""
        first = self.remote.ask("last_call")
        if not first["every"]:
            return []
        silence = ["slurmctld has not reached slurmd: see that host_firewall_cluster_networks has the controller"]
        deadline = max(self._deadline("verify"), time.time() + 2 * first["every"])
        return wait_for_none(lambda: silence * (self.remote.ask("last_call")["at"] == first["at"]), deadline)

    def verify(self) -> Result:
        self._refuse_failed_roles()
        problems = wait_for_none(lambda: self.node.problems({}, False), self._deadline("verify"))
        has_new_rules = any(each["changed"] for each in self.remote.outcomes("host_firewall"))
        # A run that was cut off, or that failed, may have changed the firewall before this one.
        if not problems and (has_new_rules or self.entry["node"]["is_touched"]):
            problems = self._slurms_silence()
        if problems:
            raise StepFailed(f"{self.AFTERWARDS}, {some(problems, 4)}.")
        self._try_jobs()
        return {}

    def resume(self) -> Result:
        if "cause" in self.entry:
            return {}
        notes = [note for role in deferred.ROLES for note in plan.deferrals(self.remote.outcomes(role))]
        undone = [f"{each['step']} ({each['reason']})" for each in notes if plan.awaits_idleness(each)]
        left = [each["step"] for each in notes if not plan.awaits_idleness(each)]
        kept = self.node.resume()
        self.canaries.has_answered()
        detail = self.entry["due"][0] + f"; still deferred: {some(left, 3)}" * bool(left) + stays(kept)
        if kept and not self.entry["drained_by_others"]:
            outcome, detail = "failed", f"It verified, but was drained by somebody else meanwhile: {detail}"
        elif undone:
            outcome, detail = "failed", f"It verified and was given back, but could not {some(undone, 3)}{stays(kept)}"
        else:
            outcome = "hardened"
            self.ledger.prove(self.entry["kind"])
        return {**self._leave(outcome, detail), "changed": True}

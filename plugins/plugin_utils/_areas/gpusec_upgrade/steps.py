"""The steps of `upgrade` for one node: what is due, the reboot, the verification and the way back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._core.state.upgrade import UNFINISHED
from ....module_utils._core.text import some
from ..._core.errors import StepFailed
from . import plan
from .node import wait_for_none
from .turns import Result, Turns, in_order, leave_the_power_on, stays


def _awaited(staged: list[str], is_drained: bool) -> str:
    how = "It stays drained. Cycle its power" if is_drained else "Drain it, cycle its power"
    return f"{some(staged)} has yet to run. {how}, and run upgrade again"


class Steps(Turns):
    AFTERWARDS = "After the reboot"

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

    def _roles_with_steps(self) -> list[str]:
        """The host forgets the steps that the policy no longer asks for."""
        recorded = in_order(self.entry["node"]["deferred"])
        roles = [role for role in recorded if plan.is_still_asked_for(role, self._outcomes(role))]
        if roles != recorded and not self.check_mode:
            self.remote.ask("forget", roles=[role for role in recorded if role not in roles])
        return roles

    def _nothing_to_change(self, staged: list[str]) -> Result:
        found = self.entry["node"]
        self.canaries.awaits(staged)
        if found["is_open"] and not found["is_touched"] and not self.check_mode:
            self.remote.ask("claim")
            return self._give_back("staged" if staged else "current", "an earlier run's drain was lifted")
        return self._leave("staged", _awaited(staged, found["is_staged"])) if staged else self._leave("current")

    def _vet_kernel(self, stacks: plan.Stacks) -> dict[str, Any]:
        wanted = self.policy["gpusec_upgrade_kernel"]
        if not wanted or any(each.get("owns_kernel") for each in stacks.values()):
            return {}
        return self.remote.ask("vet_kernel", wanted=wanted)

    def decide(self, stacks: plan.Stacks, firmware: plan.Firmware) -> Result:
        found, bundles = self.entry["node"], self.remote.bundles()
        stacks = {vendor: stacks[vendor] for vendor in plan.STACKS if stacks[vendor]["manages"]}
        self.ledger.update(self.host, bundles=bundles, stacks=stacks)
        if found["has_unsettled_firmware"] and (flashing := self.remote.ask("progress")["flashing"]):
            raise StepFailed(f"{leave_the_power_on(flashing)}. Run harden, which follows it.")
        roles, staged = self._roles_with_steps(), self._staged(firmware)
        on_trial = self.canaries.on_trial(list(bundles.values()))
        # What the last upgrade's reboot left as it was, another would too.
        pending = [check for check, seen in self.remote.pending().items() if found["left"].get(check) != seen]
        is_unfinished = (found["is_touched"] and not (found["is_staged"] and staged)) or (on_trial and not staged)
        others = [role for role in roles if role not in plan.STACKS.values()]
        kernel = self._vet_kernel(stacks)
        new_kernel = [f"the kernel {kernel['release']}"] if kernel else []
        due = plan.changes(stacks) + new_kernel + ["GPU firmware"] * firmware["change_due"]
        due = due or ["an unfinished upgrade"] * bool(is_unfinished)
        due += [f"the deferred steps of {some(others or roles, 13)}"] * bool(others or (roles and not due))
        due = due or [f"pending {some(pending, 4)}"] * bool(pending)
        if not due:
            return self._nothing_to_change(staged)

        flashed = list(bundles.values()) if firmware["change_due"] else []
        versions = list(dict.fromkeys([*plan.new_versions(stacks, pending, found), *new_kernel]))
        steps = [*(f"the deferred steps of {role}" for role in roles), *(f"a reboot for {each}" for each in pending)]
        self.ledger.update(self.host, brings=[[*versions, *steps], flashed])
        if objection := self.canaries.objection(*self.entry["brings"]):
            return self._leave("not_started", objection)
        self._refuse_what_cannot_be_drained()
        if self.check_mode:
            return {**self._leave("due", ", ".join(due)), "changed": True}
        kind = [
            found["os"],
            found["kernel"],
            found["models"],
            flashed,
            new_kernel,
            *plan.targets(stacks, pending, roles),
        ]
        # If the node is lost, a new version is the suspect where there is one.
        suspects = versions if versions or flashed else steps
        self.ledger.update(
            self.host, due=due, kind=kind, kernel=kernel, suspects=suspects, firmware=flashed or [*{*staged, *on_trial}]
        )
        return {"go": True, "msg": ", ".join(due), "deferred_roles": others, "has_kernel": bool(kernel)}

    def _record_the_start(self) -> None:
        self.canaries.begin(self.entry["suspects"], self.entry["firmware"])
        self.canaries.memory.doubt(self.host, self._tried, UNFINISHED)
        self.node.begin(plan.previous_versions(self.entry["stacks"]), self._tried)

    def install_kernel(self) -> Result:
        self.ledger.update(self.host, tries_kernel=True)
        self.remote.ask("install_kernel", **self.entry["kernel"])
        return {"changed": True}

    def leave_kernel(self) -> Result:
        if not self.entry.get("tries_kernel"):
            return {}
        self.ledger.update(self.host, back_on=f"the kernel {self.remote.ask('leave_kernel')['release']}")
        return {"changed": True}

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
        return {"deferred_roles": in_order(self.remote.ask("progress")["deferred"])}

    def try_out(self, firmware: plan.Firmware) -> Result:
        if firmware["change_due"]:
            raise StepFailed("After the reboot, its firmware is not the new one, and that is not staged either.")
        self._try_jobs()
        if self.entry["kernel"]:
            self.remote.ask("keep_kernel")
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
        detail = ", ".join(self.entry["due"]) + f"; still pending: {some(list(left))}" * bool(left) + stays(kept)
        # A health check that objects to the new version replaces our reason with its own.
        if kept and not self.entry["drained_by_others"]:
            self.canaries.has_answered()
            detail = f"It verified, but was drained by somebody else meanwhile: {detail}"
            self.canaries.memory.doubt(self.host, self._tried, detail)
            return {**self._leave("failed", detail), "changed": True}
        self.canaries.runs([bundle for bundle in self.entry["firmware"] if bundle not in staged])
        if undone:
            detail = f"It verified and was given back, but could not {some(undone, 3)}{stays(kept)}"
            return {**self._leave("failed", detail), "changed": True}
        self.ledger.prove(self.entry["kind"])
        if staged:
            return {**self._leave("staged", _awaited(staged, is_drained=False) + stays(kept)), "changed": True}
        return {**self._leave("upgraded", detail), "changed": True}

    def fail(self) -> Result:
        if self.entry.get("has_begun"):
            self.canaries.memory.doubt(self.host, self._tried, self._cause())
        return super().fail()

    def _give_up(self, detail: str) -> Result:
        if self.entry.get("tries_kernel") and "back_on" not in self.entry:
            detail += ". Its old kernel is still the boot loader's default, so a reset brings that back"
        return super()._give_up(detail)

    def _after_failure(self, cause: str, previous: Mapping[str, Any]) -> Result:
        """It gives the variables that take the node back."""
        overrides = {name: str(previous[name]) for name in plan.VERSION_VARIABLES if name in previous}
        if not overrides and not self.entry.get("tries_kernel"):
            return super()._after_failure(cause, previous)
        self.ledger.update(self.host, previous=overrides)
        return {**self._leave("failed", f"{cause}. It stays drained"), "go": True, "previous": overrides}

    def went_back(self) -> Result:
        self._try_jobs()
        drivers = [value for name, value in self.entry["previous"].items() if name.endswith("_version")]
        versions = ", ".join(filter(None, [*drivers, self.entry.get("back_on")]))
        return self._give_up(f"{self.entry['cause']}. It is back on {versions}, and stays drained")

    def stuck(self) -> Result:
        return self._give_up(f"{self.entry['cause']}. Going back failed too: {self._cause()}. It stays drained")

"""Verify the firmware bundles on the controller, then vet or apply each update."""

from __future__ import annotations

import contextlib
import functools
import json
from typing import Any

from ..module_utils.enforcement import Enforcement, Refused
from ..module_utils.firmware.update import Outcome
from ..module_utils.host import Host, Unreadable
from ..module_utils.text import some
from ..plugin_utils.action import PolicyAction, cause_of, gate
from ..plugin_utils.firmware.bmc_update import BmcUpdate
from ..plugin_utils.firmware.signed import verified
from ..plugin_utils.policy import volumes
from ..plugin_utils.policy.values import Invalid, convert

# All that a host is told of an update.
FOR_THE_HOST = ("name", "sha256", "allow_downgrade", "reflash", "timeout", "after", "power_cycled_boots")


class ActionModule(PolicyAction):
    _VALID_ARGS = frozenset(("vet", "confirm"))

    def _on_host(self, settings: dict[str, Any], step: str, **more: Any) -> dict[str, Any]:
        request = {"step": step, "settings": {key: settings[key] for key in FOR_THE_HOST}, **more}
        arguments = {"request": json.dumps(request), **self.gate}
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=self.task_vars)
        self.done.changes += result.get("changes", [])
        self.done.notes += [note for note in result.get("gpusec_notes", []) if note["kind"] != "failed"]
        if result.get("failed"):
            raise Refused(result["msg"] if "changes" in result else cause_of(result))
        return result

    def _through_fwupd(self, settings: dict[str, Any], cabinet: str, only_vet: bool) -> Outcome:
        shell = self._connection._shell
        folder = shell.tmpdir or self._make_tmp_path()
        remote = shell.join_path(folder, "firmware.cab")
        self._transfer_file(cabinet, remote)  # type: ignore[no-untyped-call]
        self._fixup_perms2((folder, remote), execute=False)  # type: ignore[no-untyped-call]
        return Outcome(**self._on_host(settings, "fwupd", cabinet=remote, only_vet=only_vet)["outcome"])

    def _comes_first(self, policy: dict[str, Any]) -> str:
        """Why this run may look at the firmware, but flash none."""
        if convert("confirm", self._task.args.get("confirm", False), {"type": "bool"}):
            return "another run of upgrade, with its own reboot,"
        if policy["gpu_firmware_updates"] and "__gpusec_upgrade_node" not in self.task_vars:
            at_risk = volumes.opened_by_measurements_alone(
                self.policy(self.task_vars, only_role="luks", with_secrets=True)
            )
            if at_risk:
                return (
                    f"new firmware could leave {some(at_risk)} closed, so the upgrade playbook, which allows for that,"
                )
        return ""

    def _converge(self, policy: dict[str, Any], only_vet: bool, outcomes: list[Outcome]) -> None:
        shared = {"reflash": policy["gpu_firmware_reflash"], "timeout": policy["gpu_firmware_timeout"]}
        shared["after"] = self._comes_first(policy)
        with contextlib.ExitStack() as copies:
            # All are verified before any is flashed.
            bundles = [(update, copies.enter_context(verified(update))) for update in policy["gpu_firmware_updates"]]
            for update, bundle in bundles:
                settings = {**update, **shared}
                if update["method"] == "fwupd":
                    outcomes.append(self._through_fwupd(settings, bundle, only_vet))
                else:
                    on_host = functools.partial(self._on_host, settings)
                    outcomes.append(BmcUpdate(self.done, settings, bundle, on_host).converge(only_vet))
                # A later bundle may rely on this one.
                if outcomes[-1].change_due and not (only_vet or self.done.check_mode):
                    shared["after"] = shared["after"] or update["name"]

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars, only_role="gpu_firmware", with_secrets=True)
        self.task_vars = task_vars
        self.gate = gate(policy)
        # It collects changes and notes, and touches nothing on the controller.
        self.done = Enforcement(Host(), bool(self._task.check_mode))
        outcomes: list[Outcome] = []
        result: dict[str, Any] = {}
        try:
            self._converge(policy, convert("vet", self._task.args.get("vet", False), {"type": "bool"}), outcomes)
        except (Refused, Unreadable, Invalid, OSError) as error:
            result.update(failed=True, msg=str(error))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]
        warnings = [f"{note['kind']}: {note['step']}: {note['reason']}" for note in self.done.notes]
        for warning in warnings:
            self._display.warning(f"{task_vars['inventory_hostname']}: {warning}")
        if result:
            self.done.note("failed", "firmware_update", result["msg"])
        return {
            **result,
            **{field: any(getattr(outcome, field) for outcome in outcomes) for field in Outcome._fields},
            "changed": bool(self.done.changes),
            "changes": list(dict.fromkeys(self.done.changes)),
            "gpusec_notes": self.done.notes,
        }

"""Verify the firmware bundles on the controller, then vet or apply each update."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, get_args

from ..module_utils._areas.gpu_firmware.update import Mode, Outcome
from ..module_utils._core.enforcement import Enforcement, Refused
from ..module_utils._core.host import Host, Unreadable
from ..module_utils._core.state import firmware
from ..module_utils._core.text import some
from ..plugin_utils._ansible import internals
from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.role import Result, RoleAction
from ..plugin_utils._areas.gpu_firmware.bmc_update import BmcUpdate
from ..plugin_utils._areas.gpu_firmware.signed import verified
from ..plugin_utils._core.errors import Invalid

# All that a host is told of an update.
FOR_THE_HOST = ("name", "sha256", "allow_downgrade", "reflash", "timeout", "after", "finished", "power_cycled_boots")
MODES: dict[str, Mode] = {mode: mode for mode in get_args(Mode)}


class ActionModule(RoleAction):
    ROLE = "gpu_firmware"
    # The host's records, as it last told them.
    entries: dict[str, firmware.Entry]

    def _on_host(self, settings: dict[str, Any], step: str, **more: Any) -> dict[str, Any]:
        return self._take({"step": step, "settings": {key: settings[key] for key in FOR_THE_HOST}, **more})

    def _take(self, request: dict[str, Any]) -> dict[str, Any]:
        result = self.send(request)
        # Once the work has begun, a disk that fills must not keep a flash's end from being recorded.
        self.NEEDS_FIT_HOST = False
        self.done.changes += result.get("changes", [])
        self.done.notes += result.get("gpusec_notes", [])
        if result.get("failed"):
            raise Refused(result["msg"] if "changes" in result else cause_of(result))
        self.entries = result["entries"]
        return result

    def _through_fwupd(self, settings: dict[str, Any], cabinet: str, mode: Mode) -> Outcome:
        shell = internals.shell(self)
        folder = shell.tmpdir or self._make_tmp_path()
        remote = shell.join_path(folder, "firmware.cab")
        self._transfer_file(cabinet, remote)  # type: ignore[no-untyped-call]
        self._fixup_perms2((folder, remote), execute=False)  # type: ignore[no-untyped-call]
        return Outcome(**self._on_host(settings, "fwupd", cabinet=remote, mode=mode)["outcome"])

    def _converge(self, policy: dict[str, Any], mode: Mode, outcomes: dict[str, Outcome]) -> None:
        shared = {key: policy[f"gpu_firmware_{key}"] for key in ("reflash", "timeout", "finished")} | {"after": ""}
        with contextlib.ExitStack() as copies:
            # All are verified before any is flashed.
            bundles = [(update, copies.enter_context(verified(update))) for update in policy["gpu_firmware_updates"]]
            for update, bundle in bundles:
                settings = {**update, **shared}
                if update["method"] == "fwupd":
                    outcome = self._through_fwupd(settings, bundle, mode)
                else:
                    on_host = functools.partial(self._on_host, settings)
                    outcome = BmcUpdate(self.done, settings, bundle, on_host).converge(mode)
                outcomes[update["name"]] = outcome
                # A later bundle may rely on this one.
                if outcome.change_due and not self.done.check_mode:
                    shared["after"] = shared["after"] or update["name"]

    def _tidy(self, policy: dict[str, Any], mode: Mode) -> None:
        digests = {update["name"]: update["sha256"] for update in policy["gpu_firmware_updates"]}
        finished = policy["gpu_firmware_finished"]
        if finished or firmware.left_over(self.entries, digests):
            flashing = self._take({"step": "tidy", "digests": digests, "finished": finished, "mode": mode})["flashing"]
            if flashing and mode != "settle":
                raise Refused(f"{some(flashing)} may be being flashed. Leave the power on, and run harden.")

    def apply(self) -> Result:
        policy, mode = self.with_secrets, MODES[self.step]
        # It collects changes and notes, and touches nothing on the controller.
        self.done = Enforcement(Host(), bool(self._task.check_mode))
        self.entries = {}
        outcomes: dict[str, Outcome] = {}
        result: dict[str, Any] = {}
        try:
            self._converge(policy, mode, outcomes)
            self._tidy(policy, mode)
            if mode != "vet" and any(self.entries.get(name, {}).get("state") == "active" for name in outcomes):
                self._take({"step": "boards"})
        except (Refused, Unreadable, Invalid, OSError) as error:
            result.update(failed=True, msg=str(error))
        finally:
            internals.remove_remote_folder(self)
        return {
            **result,
            **{field: any(getattr(outcome, field) for outcome in outcomes.values()) for field in Outcome._fields},
            "staged": [name for name, outcome in outcomes.items() if outcome.awaits_power_cycle],
            "changed": bool(self.done.changes),
            "changes": list(dict.fromkeys(self.done.changes)),
            "gpusec_notes": self.done.notes,
        }

"""Refresh NVIDIA's part of a table of advisories, on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils._core.files import replace_file
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.advisories.refresh import refresh
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._core.user_files import located
from ..plugin_utils._evidence import evidence
from ..plugin_utils._policy.values import convert

INPUTS = {
    "csaf_dir": ("gpu_firmware_csaf_dir", "a copy of NVIDIA's repository product-security"),
    "table": ("gpusec_advisories_file", "the table to write or bring up to date"),
}


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(INPUTS)

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        given = {name: convert(variable, self._task.args.get(name), {}) for name, (variable, _what) in INPUTS.items()}
        if not all(given.values()):
            raise Invalid(
                *(f"Set {variable} to {what}." for name, (variable, what) in INPUTS.items() if not given[name])
            )
        target = located(given["table"])
        refreshed = refresh(target, located(given["csaf_dir"]), evidence.now()[:10])
        for warning in refreshed.warnings:
            self._display.warning(warning)
        content = refreshed.text.encode()
        changed = not target.exists() or target.read_bytes() != content
        if changed and not self._task.check_mode:
            try:
                replace_file(str(target), content, 0o644)
            except OSError as error:
                raise Invalid(f"{target} cannot be written: {error.strerror}. Mend gpusec_advisories_file.") from None
        self._display.display(f"{target}: " + ", ".join(f"{name} as of {day}" for name, day in refreshed.as_of.items()))
        return {"changed": changed, "file": str(target), "as_of": refreshed.as_of}

"""The site's own GPU settings, which a default of gpu_isolation must not override."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core.enforcement import Enforcement
from ..._core.gpu import nodes, nvidia
from ..._core.host import Host
from ..._core.modprobe import configured_options

# For each setting, its step and the module option by which the role puts it in force.
SETTINGS = {
    "restrict_devices": ("close the GPU devices", "NVreg_DeviceFileGID"),
    "restrict_profiling": ("keep profiling for admins", "NVreg_RestrictProfilingToAdminUsers"),
    "amd_process_isolation": ("isolate processes on AMD GPUs", "enforce_isolation"),
}


def _turned_off(host: Host, modules: Sequence[str], name: str) -> str | None:
    option = configured_options(host, modules).get(name)
    return f"{option['source']} sets {name} to 0" if option and option["value"] == 0 else None


def _given_to_another_group(host: Host, ours: str) -> str | None:
    option = configured_options(host, nvidia.MODULE_NAMES).get("NVreg_DeviceFileGID")
    owners = [(nodes.group_name(option["value"]), option["source"])] if option else []
    owners += [(node["group"], node["path"]) for node in nodes.list_nodes(host) if not node["mode"] & 0o006]
    for group, source in owners:
        if group not in (ours, "root"):
            return f"the site gives the GPUs to the group {group} ({source}), which gpu_isolation_device_group can name"
    return None


def _objection(host: Host, setting: str, settings: dict[str, Any]) -> str | None:
    if setting == "restrict_devices":
        return (
            _given_to_another_group(host, settings["device_group"]) if "device_group" in settings["defaulted"] else None
        )
    return _turned_off(
        host, nvidia.MODULE_NAMES if setting == "restrict_profiling" else ["amdgpu"], SETTINGS[setting][1]
    )


def left_out(run: Enforcement, settings: dict[str, Any], options_path: str) -> list[str]:
    """The defaults that would undo a choice of the site's. One that is in force stays."""
    written, found = run.host.read(options_path) or "", []
    for setting, (step, option) in SETTINGS.items():
        is_new_default = settings[setting] and setting in settings["defaulted"] and option not in written
        if is_new_default and (objection := _objection(run.host, setting, settings)):
            run.note("left_out", step, f"{objection}. To override that, set gpu_isolation_{setting} to true")
            found.append(setting)
    return found


def without_options(text: str, settings: list[str]) -> str:
    return "".join(line for line in text.splitlines(True) if not any(SETTINGS[each][1] in line for each in settings))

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


def _objection(host: Host, setting: str, params: dict[str, Any]) -> str | None:
    if setting == "restrict_devices":
        return _given_to_another_group(host, params["device_group"]) if "device_group" in params["defaulted"] else None
    return _turned_off(
        host, nvidia.MODULE_NAMES if setting == "restrict_profiling" else ["amdgpu"], SETTINGS[setting][1]
    )


def without_overriding(run: Enforcement, params: dict[str, Any], options_path: str) -> dict[str, Any]:
    """The module's parameters, less each default that would undo a choice of the site's. One that is in force stays."""
    files = {file["path"]: dict(file) for file in params["files"]}
    options, written, off = files[options_path], run.host.read(options_path) or "", {}
    for setting, (step, option) in SETTINGS.items():
        is_new_default = setting in params["defaulted"] and option in options["content"] and option not in written
        if is_new_default and (objection := _objection(run.host, setting, params)):
            run.note("left_out", step, f"{objection}. To override that, set gpu_isolation_{setting} to true")
            options["content"] = "".join(line for line in options["content"].splitlines(True) if option not in line)
            off[setting] = False
    options["wanted"] = options["wanted"] and "\noptions " in options["content"]
    for path, file in files.items():
        if "restrict_devices" in off and "gpu-devices" in path:
            file["wanted"] = False
    return {**params, **off, "files": list(files.values())}

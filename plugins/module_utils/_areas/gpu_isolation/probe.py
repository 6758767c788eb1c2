"""Evidence on GPUs, their drivers, their device nodes and their users."""

from __future__ import annotations

from typing import Any

from ..._core.access import directory
from ..._core.gpu import facts, nodes, nvidia, nvidia_smi
from ..._core.gpu.record import Gpus
from ..._core.host import Host, Unreadable, attempt
from ..._core.modprobe import configured_options
from ..._core.observe import Probes
from ..._core.parallel import failure
from ..._core.processes import Process, list_processes, user_name
from ..._core.text import pairs
from .evidence import Build, DeviceNodes, Driver, Drivers, Holder, Signatures, Users

MODULE_FILES = {"nvidia": nvidia.MODULE_NAMES, "amdgpu": ("amdgpu",)}
GPU_MODULE_PREFIXES = ("nvidia", "amdgpu", "amdkcl", "amdttm", "amd_sched", "amdxcp", "amddrm")
MIG_CONFIG = "/proc/driver/nvidia/capabilities/mig/config"


def gpus(host: Host, _settings: object) -> Gpus:
    found, gaps = facts.collect(host)
    return {"gpus": found, "gaps": gaps}


def device_nodes(host: Host, settings: dict[str, Any]) -> DeviceNodes:
    return {
        "nodes": nodes.list_nodes(host),
        "remapped_root_gid": nodes.remapped_root_gid(host, settings["remap_account"]),
        "directory_gids": sorted(directory.known_gids(host, settings["groups"]).values()),
    }


def _installed(host: Host, module: str) -> Build:
    for name in MODULE_FILES[module]:
        done = host.run(["modinfo", name])
        if done.status == 0:
            fields = pairs(done.stdout)
            return {"version": fields.get("version"), "srcversion": fields.get("srcversion")}
    raise Unreadable(f"modinfo finds no {module} module for the running kernel")


def _loaded(host: Host, module: str) -> Build | None:
    version = nvidia.loaded_version(host) if module == "nvidia" else host.value(f"/sys/module/{module}/version")
    if not version and module not in host.required_names("/sys/module"):
        return None
    return {"version": version, "srcversion": host.value(f"/sys/module/{module}/srcversion")}


def _signatures(host: Host) -> Signatures:
    modules = [name for name in host.required_names("/sys/module") if name.startswith(GPU_MODULE_PREFIXES)]
    return {
        # A kernel built without module signing has no such parameter, and marks no module as unsigned.
        "verified": host.exists("/sys/module/module/parameters/sig_enforce"),
        "taints": {name: host.value(f"/sys/module/{name}/taint") or "" for name in modules},
    }


def _mig_config_mode(host: Host) -> int | None:
    minor = pairs(host.read(MIG_CONFIG) or "").get("DeviceFileMinor")
    info = host.stat(f"/dev/nvidia-caps/nvidia-cap{minor}") if minor else None
    return info.st_mode & 0o777 if info else None


def _driver(host: Host, module: str) -> Driver:
    loaded = attempt(_loaded, host, module)
    return {
        "loaded": loaded,
        "installed": attempt(_installed, host, module) if loaded else None,
        "options": attempt(configured_options, host, MODULE_FILES[module]),
    }


def drivers(host: Host, _settings: object) -> Drivers:
    return {
        "signatures": attempt(_signatures, host),
        "nvidia_parameters": attempt(nvidia.parameters, host),
        "mig_config_mode": attempt(_mig_config_mode, host),
        "nvidia": _driver(host, "nvidia"),
        "amdgpu": _driver(host, "amdgpu"),
    }


def _holder(process: Process, devices: list[str]) -> Holder:
    user = user_name(process.uid())
    return {"name": process.name, "container": process.container(), "user": user, "devices": devices}


def _working(host: Host, processes: list[Process]) -> list[Holder]:
    """CUDA opens every GPU's node, so only the driver knows where a process works."""
    devices: dict[int, list[str]] = {}
    for gpu in nvidia_smi.parse_usage(nvidia.query_text(host)):
        for pid in gpu["pids"]:
            devices.setdefault(pid, []).append(f"/dev/nvidia{gpu['device_minor']}")
    return [_holder(process, devices[process.pid]) for process in processes if process.pid in devices]


def gpu_users(host: Host, _settings: object) -> Users:
    """Who holds a GPU, and the MPS daemons. Command lines can hold secrets, so none is kept."""
    if host.is_container():
        raise Unreadable("this host is a container, and cannot see the GPUs' other users")
    found: Users = {"holders": [], "hidden": [], "working": [], "mps": []}
    processes = list_processes(host)
    for process in processes:
        if process.name.startswith("nvidia-cuda-mps"):
            is_multiuser = any("multiuser" in argument for argument in process.arguments())
            found["mps"].append({"user": user_name(process.uid()), "multiuser": is_multiuser})
        elif failure(devices := attempt(process.gpu_devices)):
            found["hidden"].append(_holder(process, []))
        elif devices:
            found["holders"].append(_holder(process, devices))
    parties = {each["container"] or each["user"] for each in (*found["holders"], *found["hidden"])}
    if len(parties) > 1 and nvidia.loaded_version(host):
        found["working"] = attempt(_working, host, processes)
    return found


PROBES: Probes = {"device_nodes": device_nodes, "gpus": gpus, "drivers": drivers, "gpu_users": gpu_users}

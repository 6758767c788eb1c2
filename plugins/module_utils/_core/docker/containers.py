"""What Docker's containers are allowed. Commands and other environment variables may hold secrets, and are left out."""

from __future__ import annotations

import posixpath
from typing import Any, TypedDict

from .api import DockerApi

GPU_VARIABLES = ("NVIDIA_VISIBLE_DEVICES", "AMD_VISIBLE_DEVICES")
PLAIN_RUNTIMES = ("runc", "io.containerd.runc.v2", "crun")


class Bind(TypedDict):
    source: str
    writable: bool


class Container(TypedDict):
    id: str
    name: str
    running: bool
    restarts: bool
    privileged: bool
    seccomp: str
    host_namespaces: list[str]
    runtime: str | None
    gpu_variables: dict[str, str]
    requests_gpus: bool
    requests_only_cdi: bool
    binds: list[Bind]


def _seccomp(options: list[str]) -> str:
    profiles = [option[len("seccomp=") :] for option in options if option.startswith(("seccomp=", "seccomp:"))]
    return "default" if not profiles else "unconfined" if profiles[-1] == "unconfined" else "custom"


def asks_for_all_gpus(variables: dict[str, str]) -> bool:
    """By the word, by a CDI name, or as an old CUDA image does: by naming none."""
    if GPU_VARIABLES[0] not in variables and variables.get("CUDA_VERSION") and not variables.get("NVIDIA_REQUIRE_CUDA"):
        return True
    lists = ([each.strip() for each in variables.get(name, "").lower().split(",")] for name in GPU_VARIABLES)
    return any(each.rpartition("=")[2] == "all" for names in lists if "void" not in names for each in names)


def has_restart_policy(inspected: dict[str, Any]) -> bool:
    return (inspected["HostConfig"].get("RestartPolicy") or {}).get("Name") not in (None, "", "no")


def describe(inspected: dict[str, Any]) -> Container:
    settings = inspected["HostConfig"]
    environment = dict(entry.partition("=")[::2] for entry in inspected["Config"].get("Env") or ())
    requests = settings.get("DeviceRequests") or ()
    return {
        "id": inspected["Id"],
        "name": inspected["Name"].lstrip("/"),
        "running": inspected["State"]["Running"],
        "restarts": has_restart_policy(inspected),
        "privileged": settings["Privileged"],
        "seccomp": _seccomp(settings.get("SecurityOpt") or []),
        "host_namespaces": [name for name in ("Network", "Pid", "Userns") if settings.get(f"{name}Mode") == "host"],
        "runtime": settings.get("Runtime"),
        "gpu_variables": {name: environment[name] for name in GPU_VARIABLES if name in environment},
        "requests_gpus": any(request.get("Count") or request.get("DeviceIDs") for request in requests),
        "requests_only_cdi": all(request.get("Driver") == "cdi" for request in requests),
        "binds": [
            {"source": posixpath.normpath(mount["Source"]), "writable": mount["RW"]}
            for mount in inspected.get("Mounts") or ()
            if mount["Type"] == "bind"
        ],
    }


def inspect_all(api: DockerApi, stopped_too: bool = False) -> list[dict[str, Any]]:
    listed = api.get("/containers/json?all=true" if stopped_too else "/containers/json")
    # One may end between the list and the look.
    inspected = (api.find(f"/containers/{container['Id']}/json") for container in listed)
    return [container for container in inspected if container]


def list_containers(api: DockerApi, stopped_too: bool = False) -> list[Container]:
    return [describe(container) for container in inspect_all(api, stopped_too)]

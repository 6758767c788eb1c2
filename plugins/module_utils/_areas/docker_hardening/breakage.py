"""What the strict Docker settings would break on this host."""

from __future__ import annotations

from typing import NamedTuple

from ..._core import systemd
from ..._core.docker.containers import PLAIN_RUNTIMES, Container, list_containers
from ..._core.docker.daemon import Daemon
from ..._core.processes import KUBELETS
from ..._core.text import some, version_key
from .obstacles import obstacle

CDI_FROM = (25,)
GPUS_FLAG_USES_CDI_FROM = (29, 2)


class Breakage(NamedTuple):
    # Any of these holds the setting back until the operator accepts them.
    serious: list[str]
    minor: list[str]


def _needs(container: Container) -> list[str]:
    needs = ["restarts by itself, and would not come back"] * container["restarts"]
    if "Userns" not in container["host_namespaces"]:
        needs += ["is privileged"] * container["privileged"]
        needs += [f"shares the host's {name.lower()} namespace" for name in container["host_namespaces"]]
        needs += [f"writes to {bind['source']}" for bind in container["binds"] if bind["writable"]]
    return needs


def _runs_kubelet(daemon: Daemon) -> bool:
    is_enabled = any(systemd.starts_at_boot(daemon.host, f"{name}.service") for name in KUBELETS)
    return is_enabled or any(process.name in KUBELETS for process in daemon.processes)


def of_user_namespaces(daemon: Daemon) -> Breakage:
    if not daemon.process:
        return Breakage(["Docker is not running, so its containers and volumes cannot be examined"], [])
    containers = list_containers(daemon.api, stopped_too=True)
    serious = [f"container {each['name']} {' and '.join(_needs(each))}" for each in containers if _needs(each)]
    volumes = [volume["Name"] for volume in daemon.api.get("/volumes").get("Volumes") or ()]
    if volumes:
        serious.append(f"these volumes would be hidden: {some(volumes)}")
    if daemon.in_force["swarm"]:
        serious.append("the node would lose its Swarm membership")
    if _runs_kubelet(daemon):
        serious.append("a kubelet runs here, and pods need the host's namespaces")
    images = [(image.get("RepoTags") or [image["Id"][:19]])[0] for image in daemon.api.get("/images/json")]
    minor = [f"these images are hidden, and must be pulled or loaded again: {some(images)}"] * bool(images)
    minor += [f"these containers are hidden: {some([each['name'] for each in containers])}"] * bool(containers)
    return Breakage(serious, minor)


def _has_nvidia_cdi_spec(daemon: Daemon) -> bool:
    folders = daemon.configured().get("cdi-spec-dirs") or ("/etc/cdi", "/var/run/cdi")
    paths = (f"{folder}/{name}" for folder in folders for name in daemon.host.names(folder) or ())
    return any(
        "nvidia.com/gpu" in (daemon.host.read(path) or "") for path in paths if path.endswith((".yaml", ".json"))
    )


def _gets_gpus_by_variable(container: Container, version: str) -> bool:
    if container["privileged"]:
        return False
    if container["requests_gpus"]:
        return not container["requests_only_cdi"] and version_key(version) < GPUS_FLAG_USES_CDI_FROM
    asked = container["gpu_variables"].get("NVIDIA_VISIBLE_DEVICES", "")
    return container["runtime"] not in PLAIN_RUNTIMES and asked not in ("", "void", "none")


def of_ignoring_visible_devices(daemon: Daemon) -> Breakage:
    serious, minor = [], []
    if _runs_kubelet(daemon):
        serious.append(
            "a kubelet runs here, and NVIDIA's device plugin hands out GPUs through that variable by default"
        )
    version = daemon.in_force["version"] if daemon.process else None
    if version and version_key(version) < CDI_FROM:
        serious.append(f"Docker {version} has no CDI, so only privileged containers could get a GPU")
    elif not version and daemon.is_present():
        serious.append("Docker is not running, so its version cannot be told")
    elif not _has_nvidia_cdi_spec(daemon):
        serious.append(
            "no CDI specification names the GPUs: run `nvidia-ctk cdi generate --output /etc/cdi/nvidia.yaml`"
        )
    elif version:
        if why := not daemon.in_force["cdi"] and obstacle(daemon, "cdi"):
            serious.append(f"CDI stays off, since {why}")
        containers = list_containers(daemon.api, stopped_too=True)
        if names := [each["name"] for each in containers if _gets_gpus_by_variable(each, version)]:
            serious.append(f"container {some(names)} would have no GPU at its next start")
        if version_key(version) < GPUS_FLAG_USES_CDI_FROM:
            minor.append(f"`--gpus` gives no GPU on Docker {version}: use `--device nvidia.com/gpu=0`")
    return Breakage(serious, minor)

"""What container runtimes still hold, which the next tenant could read. It is counted, and never named."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._core.containerd import CONTAINERD_ROOT
from ..._core.docker.daemon import DOCKER_ROOT, Daemon
from ..._core.host import Host, Unreadable
from ..._core.processes import find_daemon, list_processes

DOCKER_FILES = ("containers/*", "volumes/*/_data", "image/*/imagedb/content/sha256/*")
BUILT_IN_CONTAINERD = (
    *("/var/lib/rancher/k3s/agent/containerd", "/var/lib/rancher/rke2/agent/containerd"),
    "/var/snap/microk8s/common/var/lib/containerd",
)
CONTAINERD_FILES = ("io.containerd.content.v1.content/blobs/*/*",)
DOCKERS_NAMESPACE = re.compile(r"(plugins\.)?moby([-_].*)?")
PODMAN_FILES = ("*-images/*/", "*-containers/*/", "volumes/*/_data")


class Data(NamedTuple):
    folder: str
    what: str


def _in_folder(host: Host, folder: str, patterns: tuple[str, ...]) -> Iterator[Data]:
    if any(next(glob.iglob(f"{glob.escape(host.path(folder))}/{pattern}"), None) for pattern in patterns):
        yield Data(folder, f"data in {folder}")


def _unused_in_docker(daemon: Daemon) -> list[str]:
    """What a running container uses is the site's, since the host is idle."""
    api = daemon.api
    containers = api.get("/containers/json?all=true")
    running = [each for each in containers if each["State"] == "running"]
    images, mounts = {each["ImageID"] for each in running}, {m.get("Name") for each in running for m in each["Mounts"]}
    volumes = [each for each in api.get("/volumes").get("Volumes") or () if each["Driver"] == "local"]
    counts = {
        "stopped containers": len(containers) - len(running),
        "volumes": sum(each["Name"] not in mounts for each in volumes),
        "images": sum(each["Id"] not in images for each in api.get("/images/json")),
    }
    if not any(counts.values()):
        # Last, since an older Docker measures everything to answer.
        cache = api.get("/system/df?type=build-cache").get("BuildCache") or ()
        counts["build cache entries"] = sum(not each.get("InUse") for each in cache)
    return [f"{what} ({count})" for what, count in counts.items() if count]


def _docker(host: Host) -> Iterator[Data]:
    daemon = Daemon(host)
    top = host.real_path(str(daemon.configured().get("data-root") or DOCKER_ROOT))
    in_use = daemon.api.get("/info")["DockerRootDir"] if daemon.process else None
    if in_use and (unused := _unused_in_docker(daemon)):
        yield Data(in_use, ", ".join(unused))
    # With and without user namespaces dockerd has separate roots, and shows only one.
    remapped = [f"{top}/{name}" for name in host.names(top) or () if re.fullmatch(r"\d+\.\d+", name)]
    for root in (top, *remapped):
        if root != in_use:
            yield from _in_folder(host, root, DOCKER_FILES)


def _containerd(host: Host) -> Iterator[Data]:
    if (
        find_daemon(list_processes(host), "containerd")
        and host.exists("/run/containerd/containerd.sock")
        and host.which("ctr")
    ):
        for namespace in host.output(["ctr", "namespaces", "list", "--quiet"]).split():
            listing = ["ctr", f"--namespace={namespace}"]
            if not DOCKERS_NAMESPACE.fullmatch(namespace) and any(
                host.output([*listing, kind, "list", "--quiet"]).strip() for kind in ("images", "containers")
            ):
                yield Data(CONTAINERD_ROOT, f"images or containers in the namespace {namespace}")
    else:
        yield from _in_folder(host, CONTAINERD_ROOT, CONTAINERD_FILES)
    for folder in BUILT_IN_CONTAINERD:
        yield from _in_folder(host, folder, CONTAINERD_FILES)


def _podman(host: Host) -> Iterator[Data]:
    """Root's store, which CRI-O shares."""
    named = re.search(r'(?m)^\s*graphroot\s*=\s*"(/[^"]*)"', host.read("/etc/containers/storage.conf") or "")
    return _in_folder(host, os.path.normpath(named[1]) if named else "/var/lib/containers/storage", PODMAN_FILES)


STORES: dict[str, Callable[[Host], Iterator[Data]]] = {"docker": _docker, "containerd": _containerd, "podman": _podman}


def held_by(host: Host, runtime: str) -> list[Data]:
    try:
        return list(STORES[runtime](host))
    except Unreadable as error:
        return [Data("/", f"what could not be listed ({error})")]

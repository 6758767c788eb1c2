"""The container images that a host holds."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..._core import containerd
from ..._core.docker.daemon import DOCKER_ROOT, Daemon
from ..._core.host import Host, Unreadable
from ..._core.processes import Process

# The usual sockets, and the folders that show a containerd which has been stopped.
CONTAINERD_SOCKETS = {
    containerd.DEFAULT_SOCKET: (containerd.CONTAINERD_ROOT,),
    "/run/k3s/containerd/containerd.sock": tuple(
        f"/var/lib/rancher/{each}/agent/containerd" for each in ("k3s", "rke2")
    ),
    "/run/k0s/containerd.sock": ("/var/lib/k0s/containerd",),
    "/var/snap/microk8s/common/run/containerd.sock": ("/var/snap/microk8s/common/var/lib/containerd",),
}
# Root's Podman and CRI-O share it, unless one of these files names another folder.
CONTAINERS_STORAGE = "/var/lib/containers/storage"
STORAGE_CONFIGS = ("/etc/containers/storage.conf", "/usr/share/containers/storage.conf", "/etc/crio/crio.conf")
CRIO_DROP_INS = "/etc/crio/crio.conf.d"
STORAGE_SETTING = re.compile(r"""(?m)^[ \t]*(?:graphroot|root|imagestore)[ \t]*=[ \t]*["'](/[^"'\n]*)""")
STORAGE_FLAG = re.compile(r"\0(?:-r|--root|--imagestore)[\0=](/[^\0]*)")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
CTR_ROW = re.compile(rf"(\S+) +\S+ +({DIGEST.pattern}) +(?:([0-9.]+) *([KMGT]?)i?B)?")
# containerd gives the size of the packed layers.
UNPACKED_TIMES = 3


class Image(NamedTuple):
    id: str
    names: list[str]
    # Of the manifests by which it was pulled. A registry's scanner knows it by these.
    digests: list[str]
    size: int
    store: str
    socket: str = ""
    namespace: str = ""
    # Where the runtime puts a copy while it exports the image.
    data_root: str = ""

    def is_ignored(self, patterns: Sequence[str]) -> bool:
        """One more tag must not hide an image, so each of its names has to match."""
        names = self.names or [self.id]
        return self.id in patterns or all(any(fnmatchcase(name, each) for each in patterns) for name in names)


class Inventory(NamedTuple):
    images: list[Image]
    # Why there may be more images than these.
    gaps: list[str]


def _of_docker(daemon: Daemon) -> Iterator[Image]:
    if not daemon.process:
        raise Unreadable("Docker is installed but does not run, so its images are not known")
    socket, data_root = daemon.api.socket_path, daemon.api.get("/info").get("DockerRootDir", "")
    for each in daemon.api.get("/images/json"):
        names = [name for name in each.get("RepoTags") or () if name != "<none>:<none>"]
        digests = DIGEST.findall(" ".join(each.get("RepoDigests") or ()))
        yield Image(each["Id"], names, digests, each["Size"], "docker", socket, data_root=data_root)


def parse_ctr(text: str, socket: str, namespace: str) -> list[Image]:
    """`ctr images list`, which has a row for each name of an image."""
    images: dict[str, Image] = {}
    for line in text.splitlines()[1:]:
        row = CTR_ROW.match(line)
        if not row:
            raise Unreadable(f"ctr printed {line[:120]!r}")
        name, digest, number, unit = row.groups()
        size = int(float(number or 0) * 1024 ** " KMGT".index(unit or " ")) * UNPACKED_TIMES
        image = images.setdefault(digest, Image(digest, [], [digest], size, "containerd", socket, namespace))
        image.names.extend([] if DIGEST.search(name) else [name])
    return list(images.values())


def _of_containerd(host: Host, socket: str) -> Iterator[Image]:
    ctr = ["ctr", "--address", host.path(socket)]
    for namespace in host.output([*ctr, "namespaces", "list", "--quiet"]).split():
        # That one is Docker's, which has been asked.
        if namespace != "moby":
            yield from parse_ctr(host.output([*ctr, "--namespace", namespace, "images", "list"]), socket, namespace)


def _of_containers_storage(host: Host, path: str) -> Iterator[Image]:
    try:
        listed: list[dict[str, Any]] = json.loads(host.read(path) or "[]")
        for each in listed:
            digests = DIGEST.findall(" ".join([each.get("digest", ""), *each.get("big-data-digests", {}).values()]))
            yield Image(f"sha256:{each['id']}", each.get("names", []), digests, 0, "containers-storage")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unreadable(f"{path} is malformed") from error


def _gap(reason: str) -> Iterator[Image]:
    yield from ()
    raise Unreadable(f"{reason}, so its images are not known")


def _containerd_stores(host: Host, running: list[Process], dockerd: Process | None) -> Iterator[Iterator[Image]]:
    daemons = [each for each in running if each.name == "containerd"]
    # One that dockerd started holds only Docker's images.
    apart = [each for each in daemons if not dockerd or each.parent != dockerd.pid]
    served = {containerd.socket_of(each, host.read(containerd.config_path(each)) or "") for each in apart}
    sockets = sorted({*served, *filter(host.exists, CONTAINERD_SOCKETS)})
    for socket in sockets:
        yield _of_containerd(host, socket) if host.exists(socket) else _gap(f"containerd runs, but not at {socket}")
    # One with a socket of its own may be what uses the usual folder.
    owned = {*sockets, *([containerd.DEFAULT_SOCKET] if served - {*CONTAINERD_SOCKETS} else [])}
    left = [each for socket, folders in CONTAINERD_SOCKETS.items() if socket not in owned for each in folders]
    for folder in filter(host.exists, left):
        yield _gap(f"the containerd of {folder} does not run")
    if not daemons and not sockets and host.which("containerd"):
        yield _gap("containerd is installed but does not run")


def _containers_stores(host: Host, running: list[Process]) -> Iterator[Iterator[Image]]:
    users = [each for each in running if each.name in ("crio", "podman")]
    configs = [*STORAGE_CONFIGS, *(f"{CRIO_DROP_INS}/{name}" for name in host.names(CRIO_DROP_INS) or ())]
    roots = {CONTAINERS_STORAGE, *(root for path in configs for root in STORAGE_SETTING.findall(host.read(path) or ""))}
    roots.update(root for each in users for root in STORAGE_FLAG.findall("\0".join(["", *each.arguments()])))
    # Each storage driver has its own list.
    lists = [
        posixpath.join(root, name, "images.json")
        for root in sorted(roots)
        for name in host.names(root) or ()
        if name.endswith("-images")
    ]
    yield from (_of_containers_storage(host, path) for path in lists)
    for program in () if lists else ("crio", "podman"):
        if host.which(program) or any(each.name == program for each in users):
            yield _gap(f"{program} is here, but root has no store in {' or '.join(sorted(roots))}")


def _runtimes(daemon: Daemon) -> list[Process]:
    named = (each for each in daemon.processes if each.name in ("containerd", "crio", "podman"))
    return [each for each in named if each.uid() == 0 and not each.container()]


def store_folders(host: Host) -> list[str]:
    """Where the images that Trivy may be run on are kept."""
    daemon = Daemon(host)
    options = {"data-root": daemon.api.get("/info").get("DockerRootDir")} if daemon.process else daemon.configured()
    folders = [options.get("data-root") or DOCKER_ROOT]
    for each in _runtimes(daemon):
        if each.name == "containerd":
            folders.append(containerd.root_of(each, host.read(containerd.config_path(each)) or ""))
    folders += [folder for usual in CONTAINERD_SOCKETS.values() for folder in usual]
    return list(filter(host.exists, dict.fromkeys(folders)))


def stores(host: Host) -> list[Iterator[Image]]:
    """One for each store that the host has, or may have. None is asked until it is read."""
    daemon = Daemon(host)
    running = _runtimes(daemon)
    return [
        *([_of_docker(daemon)] if daemon.is_present() else []),
        *_containerd_stores(host, running, daemon.process),
        *_containers_stores(host, running),
    ]


def list_images(host: Host) -> Inventory:
    images: dict[str, Image] = {}
    gaps = []
    for store in stores(host):
        try:
            for image in store:
                # It becomes a file's name and an argument.
                if not DIGEST.fullmatch(image.id):
                    raise Unreadable(f"{image.store} lists an image with the id {image.id[:80]!r}")
                first = images.setdefault(image.id, image)
                first.names.extend([name for name in image.names if name not in first.names])
        except Unreadable as error:
            gaps.append(str(error))
    return Inventory(list(images.values()), gaps)

"""The container images that a host holds."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..docker.daemon import Daemon
from ..host import Host, Unreadable

CONTAINERD_SOCKETS = (
    "/run/containerd/containerd.sock",
    "/run/k3s/containerd/containerd.sock",
    "/var/snap/microk8s/common/run/containerd.sock",
)
# Root's Podman and CRI-O share it.
CONTAINERS_STORAGE = "/var/lib/containers/storage/overlay-images/images.json"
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


def _of_containers_storage(host: Host) -> Iterator[Image]:
    try:
        listed: list[dict[str, Any]] = json.loads(host.read(CONTAINERS_STORAGE) or "[]")
        for each in listed:
            digests = DIGEST.findall(" ".join([each.get("digest", ""), *each.get("big-data-digests", {}).values()]))
            yield Image(f"sha256:{each['id']}", each.get("names", []), digests, 0, "containers-storage")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unreadable(f"{CONTAINERS_STORAGE} is malformed") from error


def stores(host: Host) -> list[Iterator[Image]]:
    """One for each store that the host has. None is asked until it is read."""
    daemon = Daemon(host)
    return [
        *([_of_docker(daemon)] if daemon.is_present() else []),
        *(_of_containerd(host, socket) for socket in CONTAINERD_SOCKETS if host.exists(socket)),
        *([_of_containers_storage(host)] if host.exists(CONTAINERS_STORAGE) else []),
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

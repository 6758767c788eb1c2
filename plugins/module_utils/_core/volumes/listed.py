"""Finding what belongs to a volume that the policy lists: its device, its partition, and the services that need it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .. import backing, blocks
from ..containerd import CONTAINERD_ROOT
from ..docker.daemon import DOCKER_ROOT
from ..enforcement import Refused
from ..host import Host, Unreadable
from . import content, opening

Result = TypeVar("Result")


def for_each(volumes: list[dict[str, Any]], work: Callable[[dict[str, Any]], Result], prefix: str = "") -> list[Result]:
    """Goes through all of them, so that one run shows all that is wrong."""
    results, problems = [], []
    for volume in volumes:
        try:
            results.append(work(volume))
        except (Refused, Unreadable, OSError) as error:
            problems.append(f"Volume {volume['name']}: {str(error).rstrip('.')}.")
    if problems:
        raise Refused(" ".join(filter(None, [prefix, *problems])))
    return results


def device_of(host: Host, volume: dict[str, Any]) -> str:
    """Names such as /dev/nvme1n1 can change places at a boot, so it must be the device that we know."""
    device = volume["device"]
    if not host.exists(device):
        raise Refused(f"there is no device {device}")
    spec, named = opening.read_spec(host, volume["name"]), blocks.name_of(host, device)
    known = spec and blocks.name_of(host, spec["device"])
    if known and not (named and named in (known, blocks.disk_of(host, known))):
        raise Refused(
            f"it is on /dev/{known}, but its `device` now leads to {host.real_path(device)}. Name the device by a path"
            " under /dev/disk/by-id"
        )
    return str(device)


def own_partition(host: Host, name: str, device: str) -> str | None:
    kernel_name = blocks.name_of(host, device) or ""
    is_partition = blocks.disk_of(host, kernel_name) != kernel_name
    paths = [f"/dev/{each}" for each in ([kernel_name] if is_partition else blocks.partitions(host, kernel_name))]
    labelled = (
        path for path in paths if content.tags(host, path).get("PART_ENTRY_NAME") == opening.partition_label(name)
    )
    return next(labelled, None)


def dependants(host: Host, volume: dict[str, Any]) -> set[str]:
    if not volume["mount"].startswith("/"):
        return set() if volume["mount"] == "swap" else set(volume["needed_by"])

    def holds(folder: str) -> bool:
        real = host.real_path(folder)
        return blocks.is_under(real, volume["mount"]) or blocks.is_under(volume["mount"], real)

    try:
        folders = backing.docker_folders(host) or [DOCKER_ROOT]
    except Unreadable as error:
        raise Refused(f"it cannot be told where Docker keeps its data: {error}") from error
    units = {*volume["needed_by"], *["docker.service"] * any(map(holds, folders))}
    return units | ({"containerd.service", "docker.service"} if holds(CONTAINERD_ROOT) else set())

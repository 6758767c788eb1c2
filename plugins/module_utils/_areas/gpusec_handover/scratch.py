"""Erasing a volume that has a random key. That key is in the kernel alone, so closing the volume discards it."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..._core import blocks
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from ..._core.text import some
from ..._core.volumes import listed, opening, tables
from ..._core.volumes.tools import call, locked
from . import services

SECONDS = 1800


class Scratch(NamedTuple):
    name: str
    mount: str
    partition: str
    spec: dict[str, Any]
    # The services that keep their data on it.
    units: set[str]


def _other_mounts(host: Host, name: str, mount: str) -> list[str]:
    device = blocks.mapping(host, name)
    return [
        each.point
        for each in blocks.mounts(host)
        if each.point != mount
        and (
            (mount != "swap" and blocks.is_under(each.point, mount))
            or (device and blocks.device_of(host, each) == device)
        )
    ]


def _vet(host: Host, volume: dict[str, Any]) -> Scratch:
    name, mount, spec = volume["name"], volume["mount"], opening.read_spec(host, volume["name"])
    if not spec:
        raise Refused("harden has not made it on this host")
    if not spec["is_random"]:
        raise Refused("the policy gives it a random key, but on this host it has a lasting one")
    partition = listed.own_partition(host, name, listed.device_of(host, volume))
    if not partition:
        raise Refused(f"{volume['device']} has no partition labelled {opening.partition_label(name)}")
    opening.refuse_foreign(host, name, partition)
    opened = opening.is_open(host, name, partition) and blocks.mapping(host, name)
    if opened and not blocks.attribute(host, opened, "dm/uuid").startswith("CRYPT-PLAIN-"):
        raise Refused("it is open with a key that has a header")
    line = tables.fstab_entry(host, mount, [f"UUID={spec['filesystem_uuid']}"])
    if not line or tables.mark_of(name) not in line[3].split(","):
        raise Refused(f"{tables.FSTAB} does not have it on {mount}: run harden")
    if mount != "swap" and not blocks.is_in_service(host, name, mount):
        above = blocks.mount_of(blocks.mounts(host), mount)
        if above.point == mount:
            raise Refused(f"{above.source} is mounted on {mount} in its place")
    units = listed.dependants(host, volume)
    # A service's own mounts go when it stops.
    if not units and (others := _other_mounts(host, name, mount)):
        raise Refused(f"unmount {some(others)} first")
    return Scratch(name, mount, partition, spec, units | ({"docker.socket"} if "docker.service" in units else set()))


def vet(host: Host, volumes: list[dict[str, Any]]) -> list[Scratch]:
    return listed.for_each([each for each in volumes if each["is_random"]], lambda volume: _vet(host, volume))


def _close(host: Host, volume: Scratch) -> None:
    was_in_service = blocks.is_in_service(host, volume.name, volume.mount)
    if was_in_service:
        swap = ["swapoff", opening.mapper_path(volume.name)]
        call(host, swap if volume.mount == "swap" else ["umount", volume.mount], timeout=SECONDS)
    try:
        call(host, ["udevadm", "settle"])
        call(host, ["cryptsetup", "close", volume.name])
    except Unreadable:
        if was_in_service:
            opening.put_in_service(host, volume.name, volume.mount)
        raise


def erase(run: Enforcement, volume: Scratch) -> str:
    host = run.host
    with services.stopped(run, volume.units):
        if run.change(f"{volume.name}: discard the key, and open it with a new one"):
            with locked(host, "change"), locked(host, f"open-{volume.name}"):
                try:
                    if blocks.mapping(host, volume.name):
                        _close(host, volume)
                except Unreadable as error:
                    raise Refused(f"{volume.name} is in use, and was NOT erased: {error}") from error
                # Otherwise the next step would find it open, and leave it as it is.
                if blocks.mapping(host, volume.name):
                    raise Refused(f"{volume.name} is still open, and was NOT erased")
                opening.open_random(host, volume.spec, volume.partition)
                opening.put_in_service(host, volume.name, volume.mount)
    return f"discarded the key of {volume.partition}; it has a new key, and is empty on {volume.mount}"

"""Deciding what may be done to each device, before any is touched."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..._core import blocks
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import NETWORK_FILE_SYSTEMS, Host
from ..._core.text import some
from ..._core.volumes import content, listed, opening, tables
from ..._core.volumes.tools import Failed
from . import mountpoint, planning
from .header import FINISHED, RECOVERY, UNFINISHED, Label, label_of
from .steward import Steward

EARLY_OPTIONS = r"initramfs$|x-initrd\.attach$|keyscript=|header="
EARLY_FOLDERS = ("/", "/usr", "/var", "/boot")


@dataclass
class Plan:
    volume: dict[str, Any]
    device: str
    is_new: bool = False
    is_wiped: bool = False
    is_stillborn: bool = False
    steward: Steward | None = None


def is_the_sites(host: Host, volume: dict[str, Any]) -> bool:
    """The site has lines of its own for it in crypttab or fstab, and asks for no other way to open it."""
    name = volume["name"]
    is_listed = tables.crypttab_entry(host, name) or tables.fstab_entry(host, volume["mount"], [])
    return bool(is_listed and not volume["unlock"] and not opening.read_spec(host, name))


def _refuse_if_used(host: Host, device: str) -> None:
    if users := content.users(host, device):
        holds = content.signatures(host, device)
        raise Refused(f"{device} is {some(users)}" + (f", and has a signature of {some(holds)}" if holds else ""))


def _not_blank(host: Host, device: str, found: str) -> Refused:
    return Refused(f"{found}. To destroy what it holds, set `wipe: {content.confirmation(host, device)}` on the volume")


def refuse_unless_blank(host: Host, device: str) -> None:
    _refuse_if_used(host, device)
    if found := content.findings(host, device):
        raise _not_blank(host, device, f"{device} is not blank: it has {some(found)}")


def confirms_wipe(host: Host, volume: dict[str, Any], device: str) -> bool:
    is_confirmed = bool(volume["wipe"]) and volume["wipe"] == content.confirmation(host, device)
    if is_confirmed:
        _refuse_if_used(host, device)
    return is_confirmed


def _is_stillborn(steward: Steward, label: Label) -> bool:
    """We formatted it, it never took data, and no key to it is left."""
    header = steward.header
    if label.subsystem != UNFINISHED or content.first_data(header.device, content.HEADER_AREA) is not None:
        return False
    if content.read(header.device, header.data_offset, content.END).strip(b"\0"):
        return False
    return not (header.bindings and steward.keyring.opener())


def _why_early(host: Host, name: str) -> list[str]:
    """Signs that the boot loader or the initramfs opens it."""
    entry, opened = tables.crypttab_entry(host, name), blocks.mapping(host, name)
    causes = [
        f"has `{each}` in {tables.CRYPTTAB}"
        for each in (entry[3] if entry else "").split(",")
        if re.match(EARLY_OPTIONS, each)
    ]
    for mount in blocks.mounts(host) if opened else ():
        device = blocks.device_of(host, mount) if mount.point in EARLY_FOLDERS else None
        causes += [f"holds {mount.point}"] * bool(device and blocks.rests_on(host, device, str(opened)))
    return causes


def refuse_if_early(host: Host, volume: dict[str, Any]) -> None:
    """The initramfs opens these by the site's crypttab line, which ours would replace."""
    if (causes := _why_early(host, volume["name"])) and not is_the_sites(host, volume):
        raise Refused(
            f"it {causes[0]}, so the way in which it is opened is left alone. Take it off the list, or drop its `unlock`"
        )


def refuse_if_boot_needs(host: Host, volume: dict[str, Any]) -> None:
    """Without `nofail`, a line in fstab that needs the volume turns a failed unlock into emergency mode."""
    name, mount, opened = volume["name"], volume["mount"], blocks.mapping(host, volume["name"])
    if is_the_sites(host, volume):
        return

    def is_on_it(line: list[str]) -> bool:
        device = opened and blocks.name_of(host, tables.path_of(line[0]))
        return line[0] == opening.mapper_path(name) or bool(device and blocks.rests_on(host, device, str(opened)))

    own = tables.fstab_entry(host, mount, [opening.mapper_path(name)])
    lines = [each for each in tables.entries(host, tables.FSTAB) if each != own]
    folders = [each for each in [mount, *(line[1] for line in lines if is_on_it(line))] if each.startswith("/")]
    for line in lines:
        if {"nofail", "noauto", "_netdev"} & set(line[3].split(",")) or line[2].startswith(NETWORK_FILE_SYSTEMS):
            continue
        paths = [host.real_path(blocks.unescaped(each)) for each in line[:2] if each.startswith("/")]
        if is_on_it(line) or any(blocks.is_under(path, blocks.unescaped(each)) for path in paths for each in folders):
            raise Refused(
                f"{tables.FSTAB} has {line[0]} on {line[1]}, which needs it, so a failed unlock would stop the boot."
                " Add `nofail` to that line"
            )


def vet_tables(host: Host, plan: Plan) -> None:
    name, mount = plan.volume["name"], plan.volume["mount"]
    device, is_known = blocks.name_of(host, plan.device) or "", opening.read_spec(host, name)
    for entry in tables.entries(host, tables.CRYPTTAB):
        named = blocks.name_of(host, tables.path_of(entry[1]))
        is_same = named and device in (named, blocks.disk_of(host, named))
        if entry[0] != name and is_same:
            raise Refused(f"{tables.CRYPTTAB} has its device as {entry[0]}: use that name, or remove the line")
        if entry[0] == name and not is_known and (plan.is_new or not is_same):
            raise Refused(f"{tables.CRYPTTAB} has that name for {entry[1]}: choose another, or remove the line")
    line = tables.fstab_entry(host, mount, []) if mount.startswith("/") else None
    if line and tables.mark_of(name) not in line[3].split(",") and line[0] != opening.mapper_path(name):
        source = tables.path_of(line[0])
        # What a closed volume holds cannot be seen yet.
        if plan.is_new or not source.startswith("/dev/") or blocks.name_of(host, source) != blocks.mapping(host, name):
            raise Refused(f"{tables.FSTAB} mounts {line[0]} on {mount}: remove the line, or choose another folder")


def _vet_random(host: Host, plan: Plan) -> None:
    name, device = plan.volume["name"], blocks.name_of(host, plan.device) or ""
    partition = None if plan.is_wiped else listed.own_partition(host, name, plan.device)
    if partition and not opening.is_open(host, name, partition):
        _refuse_if_used(host, partition)
        try:
            opening.refuse_foreign(host, name, partition)
        except Failed as error:
            raise _not_blank(host, plan.device, str(error)) from error
    plan.is_new = not partition
    if plan.is_new and blocks.disk_of(host, device) != device:
        if content.tags(host, f"/dev/{blocks.disk_of(host, device)}").get("PTTYPE") != "gpt":
            raise Refused(f"{plan.device} is not a GPT partition, so it cannot be labelled as ours")
    elif plan.is_new and blocks.attribute(host, device, "ext_range") == "1":
        raise Refused(f"{plan.device} cannot have partitions, which a random key needs: use a disk or a GPT partition")


def _vet_lasting(run: Enforcement, request: dict[str, Any], plan: Plan) -> None:
    host, volume, device = run.host, plan.volume, plan.device
    label = None if plan.is_wiped else label_of(device)
    if label and volume["wipe"] and label.subsystem not in (UNFINISHED, FINISHED):
        raise _not_blank(
            host, device, f"{device} is a LUKS volume that `wipe` does not match. Remove `wipe` to adopt it"
        )
    if label and not opening.is_open(host, volume["name"], device):
        _refuse_if_used(host, device)
    if label and label.version != 2:
        fix = f"Close it, back up its header, and run `cryptsetup convert --type luks2 {device}`"
        if causes := _why_early(host, volume["name"]):
            fix = f"It {causes[0]}, so do not convert it: the boot loader may not read LUKS2"
        if volume["unlock"]:
            raise Refused(f"it is LUKS1, which cannot hold an unlock method. {fix}")
        run.note("warning", f"volume {volume['name']}", f"it is LUKS1, so it gets no recovery key. {fix}")
        return
    plan.steward = Steward(run, request, volume, device)
    is_bound = label and any(each.method != RECOVERY for each in plan.steward.header.bindings)
    if is_bound and is_the_sites(host, volume) and _why_early(host, volume["name"]):
        raise Refused("luks_root_unlock has bound it, and the boot would lose that. Take it off the list")
    plan.is_stillborn = bool(label and not blocks.mapping(host, volume["name"]) and _is_stillborn(plan.steward, label))
    plan.is_new = not label or plan.is_stillborn


def vet(run: Enforcement, request: dict[str, Any], volume: dict[str, Any]) -> Plan:
    host, name = run.host, volume["name"]
    plan = Plan(volume, listed.device_of(host, volume))
    if content.size_of(plan.device) < content.SMALLEST and not label_of(plan.device):
        raise Refused(f"{plan.device} is smaller than {content.SMALLEST >> 20} MiB")
    plan.is_wiped = request["is_first"] and confirms_wipe(host, volume, plan.device)
    if volume["is_random"]:
        _vet_random(host, plan)
    else:
        _vet_lasting(run, request, plan)
    if plan.is_new:
        if not plan.is_wiped and not plan.is_stillborn:
            refuse_unless_blank(host, plan.device)
        if blocks.mapping(host, name):
            raise Refused(f"{opening.mapper_path(name)} exists already: choose another name")
        if blocks.attribute(host, blocks.name_of(host, plan.device) or "", "ro") == "1":
            raise Refused(f"{plan.device} is read-only")
        if volume["filesystem"] == "xfs" and content.size_of(plan.device) < content.SMALLEST_XFS:
            raise Refused(f"{plan.device} is too small for xfs: use ext4")
    elif volume["wipe"] and request["is_first"]:
        run.note("warning", f"volume {name}", "its `wipe` is spent, and was ignored. Remove it")
    vet_tables(host, plan)
    refuse_if_early(host, volume)
    refuse_if_boot_needs(host, volume)
    if volume["mount"].startswith("/"):
        mountpoint.vet(host, name, volume["mount"])
        listed.dependants(host, volume)
    if plan.steward:
        (planning.prepare_blank if plan.is_new else planning.prepare)(plan.steward)
    return plan


def refuse_overlaps(host: Host, volumes: list[dict[str, Any]]) -> None:
    devices = {each["name"]: blocks.name_of(host, each["device"]) for each in volumes}
    for name, device in devices.items():
        for other, base in devices.items():
            if name != other and device and base and base in (device, blocks.disk_of(host, device)):
                raise Refused(f"No volume was touched. The volumes {name} and {other} are both on /dev/{base}.")

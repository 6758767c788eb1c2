"""The LUKS devices that the initramfs opens, and what would stop a boot whatever they were bound to."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._core import backing, blocks
from ..._core.host import Host
from ..._core.volumes import opening, tables
from ..._core.volumes.tools import Failed
from . import clevis, exposure
from .header import Header, label_of

OPENED_EARLY = {"initramfs", "x-initrd.attach"}
# With one of these the boot never asks for a passphrase, which is the question that clevis answers.
OWN_WAYS = {"keyscript", "tpm2-device", "fido2-device", "pkcs11-uri", "headless"}
# The boot would not try our key slots.
NARROWING = {"header", "key-slot", "keyslot"}
OWN_WAYS_OF_THE_KERNEL = ("rd.luks.key=", "cryptopts=", "rd.luks.options=tpm2")


class Disk(NamedTuple):
    # The installer's name for it under /dev/mapper.
    name: str
    device: str
    uuid: str
    version: int


def named_uuids(options: Sequence[str]) -> list[str]:
    """Those that dracut's image is told to open. Each may be only the start of one."""
    found = (re.match(r"(?:rd\.)?luks\.(?:uuid|name)=(?:luks-)?([0-9a-f-]+)", each) for each in options)
    return [each[1] for each in found if each]


def _encrypted_under(host: Host, *folders: str) -> list[str]:
    storage = backing.Storage(host)
    return [name for folder in folders for kind, name in storage.of_file(folder) if kind == "encrypted"]


def own_way(host: Host, name: str) -> str:
    entry = tables.crypttab_entry(host, name)
    if entry and entry[2] not in ("", "none", "-"):
        return "a key file"
    return next((f"`{each}`" for each in exposure.options_of(entry) if each in OWN_WAYS), "")


def find(host: Host) -> list[Disk]:
    """Those under / and /usr, and any other that the initramfs asks for, such as Anaconda's swap. None if / is plain."""
    if not _encrypted_under(host, "/"):
        return []
    system, devices = _encrypted_under(host, "/", "/usr"), exposure.devices(host)
    named, disks = tuple(named_uuids((host.read("/proc/cmdline") or "").split())), []
    for name in dict.fromkeys([*system, *devices]):
        device = devices.get(name)
        label = label_of(host.path(device)) if device else None
        if not (device and label):
            if name in system:
                raise Failed(f"{name} has no LUKS header on its device, so what opens it is not known")
            continue
        options = exposure.options_of(tables.crypttab_entry(host, name))
        is_early = label.uuid.startswith(named) or OPENED_EARLY & options.keys()
        if name in system or (is_early and blocks.mapping(host, name) and not own_way(host, name)):
            disks.append(Disk(name, device, label.uuid, label.version))
    return disks


def _is_stale(header: Header, token: dict[str, Any]) -> bool:
    """Clevis offers the first secret that it can unseal, and no other."""
    if token["type"] != exposure.CLEVIS or not token["keyslots"]:
        return bool(token["type"] == exposure.CLEVIS)
    with contextlib.suppress(Failed):
        return "gpusec" not in token and not header.accepts(clevis.unseal(header.host, "", token["jwe"]))
    return False


def obstacles(host: Host, disks: Sequence[Disk]) -> Iterator[str]:
    """Why clevis could not open them."""
    if _encrypted_under(host, "/boot"):
        yield "/boot is encrypted, so the boot loader asks for a passphrase. Install the system with a plain /boot"
    for option in (host.read("/proc/cmdline") or "").split():
        if option.startswith(OWN_WAYS_OF_THE_KERNEL):
            yield f"the kernel's option `{option.partition('=')[0]}` opens it in another way. Remove that first"
    for disk in disks:
        options = exposure.options_of(tables.crypttab_entry(host, disk.name))
        if way := own_way(host, disk.name) or next((f"`{each}`" for each in options if each in NARROWING), ""):
            yield f"the line of {disk.name} in {tables.CRYPTTAB} has {way}, so clevis could not open it. Remove that first"
        if disk.version != 2:
            yield f"{disk.name} is LUKS1. From a rescue system, run `cryptsetup convert --type luks2 {disk.device}`"
            continue
        header = Header(host, host.path(disk.device))
        for number in (number for number, token in header.metadata["tokens"].items() if _is_stale(header, token)):
            remove = f"cryptsetup token remove --token-id {number} {disk.device}"
            yield f"{disk.name} has a clevis token that no longer opens it, and that the boot would try. Run `{remove}`"


def _is_awaited(host: Host, name: str, options: dict[str, str]) -> bool:
    opened = blocks.mapping(host, name)
    lines = (each for each in tables.entries(host, tables.FSTAB) if not {"nofail", "noauto"} & set(each[3].split(",")))
    sources = filter(None, (blocks.name_of(host, tables.path_of(each[0])) for each in lines))
    is_mounted = opened and any(blocks.rests_on(host, each, opened) for each in sources)
    return bool(is_mounted or not {"nofail", "noauto"} & options.keys())


def other_prompts(host: Host, disks: Sequence[Disk]) -> Iterator[str]:
    """systemd tries a typed passphrase on every device, so these may have gone unnoticed."""
    devices = exposure.devices(host)
    for entry in tables.entries(host, tables.CRYPTTAB):
        name = entry[0]
        if name in [each.name for each in disks] or own_way(host, name) or opening.read_spec(host, name):
            continue
        has_key = host.exists(f"/etc/cryptsetup-keys.d/{name}.key")
        ways = exposure.Device(host, name, devices[name]).ways if devices.get(name) else []
        has_clevis = any(each.kind == exposure.CLEVIS for each in ways) and host.exists(exposure.CLEVIS_AT_BOOT[0])
        if not has_key and not has_clevis and _is_awaited(host, name, exposure.options_of(entry)):
            yield f"the boot also waits for the passphrase of {name}. Give it a key file, or list it in luks_volumes"

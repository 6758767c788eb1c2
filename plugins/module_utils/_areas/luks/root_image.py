"""Whether an initramfs holds what opens the root disk, judged by its content."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

from ..._core import blocks, kernels
from ..._core.host import Host
from ..._core.text import pairs, some
from ..._core.volumes import tables
from ..._core.volumes.tools import Failed
from . import archives
from .root_disks import Disk, named_uuids

INITRAMFS_TOOLS, DRACUT = "initramfs-tools", "dracut"
SETTINGS = "/etc/gpusec/luks/root/settings"
# initramfs-tools runs only the scripts that it finds in its own folders, and none that a hook copies.
WITNESSES = {
    INITRAMFS_TOOLS: "/etc/initramfs-tools/scripts/local-premount/gpusec-root",
    DRACUT: "/etc/gpusec/luks/root/gpusec-root.sh",
}
READ = re.compile(r"(cryptroot|etc)/crypttab|etc/cmdline\.d/.*\.conf|.*gpusec.*")
# Each is a pattern for the last parts of a path.
CLEVIS = ("s?bin/clevis", "s?bin/clevis-decrypt", "s?bin/jose", "s?bin/bash", "s?bin/cryptsetup")
FOR_BUILDER = {
    INITRAMFS_TOOLS: ("local-top/clevis",),
    DRACUT: ("clevis-luks-askpass", "[^/]*wants/clevis-luks-askpass.path", "systemd-reply-password"),
}
FOR_METHOD = {
    "tpm2": (
        *("clevis-decrypt-tpm2", "libtss2-tcti-device.so.0"),
        *(f"tpm2_{each}|clevis-pin-tpm2" for each in ("createprimary", "load", "unseal")),
    ),
    "tang": (
        *("clevis-decrypt-tang", "clevis-decrypt-sss", "s?bin/curl"),
        "s?bin/NetworkManager|systemd-networkd|ipconfig|dhcpcd|dhclient",
    ),
}


def entries(host: Host, with_running: bool = True) -> dict[str, kernels.Entry]:
    """By its initramfs, each of GRUB's entries that may be started."""
    found = {}
    for entry in kernels.entries_in_play(host, with_running):
        images = sorted({each for each in entry.initrds if entry.kernels[0] in each})
        if len(images) != 1:
            raise Failed(f"GRUB's entry for {entry.kernels[0]} names no initramfs of that kernel")
        found[f"/boot/{os.path.basename(images[0])}"] = entry
    if not found:
        raise Failed("no GRUB menu shows which initramfs boots next")
    return found


def installed_ip(host: Host) -> str:
    return pairs(host.read(SETTINGS) or "", "=").get("ip", "").strip("'")


def _loadable(host: Host, modules: Collection[str]) -> set[str]:
    return {each for each in modules if host.exists(f"/sys/module/{each}/initstate")}


def _drivers_of(host: Host, path: str) -> set[str]:
    """The modules of a device, and of each bus and controller above it."""
    path, modules = host.real_path(path), set()
    while path.startswith("/sys/devices/"):
        modules.add(os.path.basename(host.link(f"{path}/driver/module") or ""))
        path = os.path.dirname(path)
    return _loadable(host, modules - {""})


def method_drivers(host: Host, methods: Collection[str], ip: str) -> list[str]:
    """The TPM's, and those of the interface that `ip` names, or else of each one that is up."""
    present = host.names("/sys/class/net") or []
    interfaces = [each for each in present if each in ip.split(":")] or [
        each for each in present if host.value(f"/sys/class/net/{each}/operstate") == "up"
    ]
    devices = ["/sys/class/tpm/tpm0"] * ("tpm2" in methods)
    devices += [f"/sys/class/net/{each}" for each in interfaces if "tang" in methods]
    return sorted({module for each in devices for module in _drivers_of(host, each)})


def _stack(host: Host, device: str) -> list[str]:
    return [device, *(each for below in blocks.beneath(host, device) for each in _stack(host, below))]


class Image:
    def __init__(self, host: Host, path: str, entry: kernels.Entry) -> None:
        self.host, self.entry, self.release = host, entry, entry.kernels[0]
        self.files = archives.files_in(host, path, READ.fullmatch)
        self.paths = "".join(f"/{each}\n" for each in self.files)
        self.builder = INITRAMFS_TOOLS if "scripts/functions" in self.files else DRACUT
        if self.builder == DRACUT and ("lib/dracut" not in self.paths or "squash" in self.files):
            raise Failed(f"{path} is not a plain image of initramfs-tools or dracut, so what it does is not known")
        packed = (each.decode(errors="replace") for name, each in self.files.items() if name.startswith("etc/cmdline"))
        self.options = [*entry.options, *" ".join(packed).split()]

    def _absent(self, patterns: Sequence[str]) -> list[str]:
        missing = (each for each in patterns if not re.search(rf"(?m)/({each})$", self.paths))
        return [each.rpartition("/")[2].replace("|", " or ") for each in missing]

    def _absent_modules(self, modules: Collection[str]) -> list[str]:
        built_in = self.host.read(f"/lib/modules/{self.release}/modules.builtin") or ""
        packed = "\n".join(each for each in self.files if f"modules/{self.release}/" in each)
        present = re.findall(r"([^/\n]+)\.ko\b", f"{built_in}\n{packed}".replace("-", "_"))
        return [f"the module {each}" for each in sorted(set(modules) - set(present))]

    def _asks_for(self, disk: Disk) -> bool:
        # Once the options name one device, systemd leaves out the others of crypttab.
        if self.builder == DRACUT and (named := named_uuids(self.options)):
            return disk.uuid.startswith(tuple(named))
        table = self.files.get("etc/crypttab" if self.builder == DRACUT else "cryptroot/crypttab", b"")
        lines = filter(None, map(tables.fields_of, table.decode(errors="replace").splitlines()))
        sources = [blocks.name_of(self.host, tables.path_of(each[1])) for each in lines]
        opens_all = self.builder == DRACUT and {"rd.auto", "rd.auto=1"} & set(self.options)
        return bool(opens_all) or blocks.name_of(self.host, disk.device) in sources

    def lacks_to_boot(self, disks: Sequence[Disk]) -> list[str]:
        """Even with a passphrase."""
        host, root = self.host, blocks.mount_of(blocks.mounts(self.host), "/")
        stack = _stack(host, blocks.device_of(host, root) or "")
        has_systemd = not self._absent(["systemd/systemd"])
        programs = [
            "init",
            *(["systemd-cryptsetup", "systemd-cryptsetup-generator"] if has_systemd else ["s?bin/cryptsetup"]),
        ]
        programs += ["s?bin/lvm"] * any(blocks.attribute(host, each, "dm/uuid").startswith("LVM-") for each in stack)
        programs += ["s?bin/mdadm"] * any(each.startswith("md") for each in stack)
        modules = _loadable(host, ["dm_crypt", root.type])
        modules.update(*(_drivers_of(host, f"{blocks.SYSFS}/{each}") for each in stack))
        unasked = [f"the order to open {each.name}" for each in disks if not self._asks_for(each)]
        return self._absent(programs) + self._absent_modules(modules) + unasked

    def lacks_to_unlock(self, methods: Collection[str]) -> list[str]:
        programs = [*CLEVIS, *FOR_BUILDER[self.builder], *(each for name in methods for each in FOR_METHOD[name])]
        lacks = self._absent(programs) + self._absent_modules(
            method_drivers(self.host, methods, installed_ip(self.host))
        )
        if "tang" in methods:
            has_address = any(each.startswith("ip=") for each in self.entry.options) or installed_ip(self.host)
            is_started = self.builder == INITRAMFS_TOOLS or "rd.neednet=1" in self.options
            lacks += ["a network"] * (not (has_address and is_started))
        packed = [each for each in self.files.values() if each]
        is_current = all(self.host.read_bytes(each) in packed for each in (SETTINGS, WITNESSES[self.builder]))
        return lacks + ["the present settings"] * (not is_current)


def fault(host: Host, path: str, entry: kernels.Entry, disks: Sequence[Disk], methods: Collection[str] | None) -> str:
    """Empty if it has none. With None for `methods`, it only has to boot with a passphrase."""
    try:
        image = Image(host, path, entry)
    except archives.Damaged as error:
        return f"is damaged ({error})"
    lacks = image.lacks_to_boot(disks) + ([] if methods is None else image.lacks_to_unlock(methods))
    return f"lacks {some(list(dict.fromkeys(lacks)))}" if lacks else ""


def faults(host: Host, disks: Sequence[Disk], methods: Collection[str]) -> list[str]:
    """Of the image that boots next, and of the boot loader's default if that is another."""
    found = {path: fault(host, path, entry, disks, methods) for path, entry in entries(host, False).items()}
    return [f"{path} {each}" for path, each in found.items() if each]

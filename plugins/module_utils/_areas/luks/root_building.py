"""Putting clevis into the initramfs. An image takes the place of the old one only once it is whole and has been read back."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from ..._core import blocks, kernels
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from . import archives, root_image
from .root_disks import Disk
from .root_image import DRACUT, INITRAMFS_TOOLS

# The image from before, until the new one has booted. It can be named at GRUB's menu.
KEPT = ".before-gpusec"
DRAFT = "/boot/.gpusec-draft"
# Clevis, the TPM's programs and a network.
GROWTH = 48 << 20
SECONDS = 3600
BUILD = {INITRAMFS_TOOLS: ("mkinitramfs", "-o"), DRACUT: ("dracut", "--force")}
HOOKS = {
    INITRAMFS_TOOLS: "/etc/initramfs-tools/hooks/gpusec-root",
    DRACUT: "/usr/lib/dracut/modules.d/61gpusec-root/module-setup.sh",
}
HAND_BACK = "/etc/NetworkManager/conf.d/gpusec-root.conf"
CHECKS = ("luks.root_unlock", "luks.root_recovery")
Entries = Mapping[str, kernels.Entry]


def builder_of(host: Host, entries: Entries) -> str:
    """That of the newest image, since a host can have the programs of both."""
    path = max(entries, key=lambda each: kernels.order(entries[each].kernels[0]))
    try:
        builder = root_image.Image(host, path, entries[path]).builder
    except archives.Damaged:
        builder = INITRAMFS_TOOLS if host.which(BUILD[INITRAMFS_TOOLS][0]) else DRACUT
    if not host.which(BUILD[builder][0]):
        raise Refused(f"{builder} made {path}, but is not installed. Rebuild the initramfs, and try a reboot")
    return builder


def _has_clevis(host: Host, builder: str) -> bool:
    if builder == INITRAMFS_TOOLS:
        return host.exists("/usr/share/initramfs-tools/hooks/clevis")
    return any(each.endswith("clevis") for each in host.names("/usr/lib/dracut/modules.d") or ())


def _size(host: Host, path: str) -> int:
    return info.st_size if (info := host.stat(path)) else 0


def _refuse_without_room(host: Host, paths: Collection[str]) -> None:
    copies = sum(_size(host, each) for each in paths if not host.exists(each + KEPT))
    needed, room = copies + max(_size(host, each) for each in paths) + GROWTH, os.statvfs(host.path("/boot"))
    if room.f_flag & os.ST_RDONLY:
        raise Refused("/boot is read-only, so the initramfs cannot be rebuilt")
    if (free := room.f_bfree * room.f_frsize) < needed:
        raise Refused(
            f"/boot has {free >> 20} MiB free, and a new initramfs beside the old needs {needed >> 20}. Remove an old kernel"
        )


def _settle(host: Host) -> None:
    """GRUB does not read a journal, and only a freeze empties it."""
    boot = blocks.mount_of(blocks.mounts(host), "/boot")
    host.run(["sync", "--file-system", host.path("/boot")], SECONDS)
    if boot.point == "/boot" and boot.type in ("xfs", "ext3", "ext4"):
        host.run(["sh", "-c", 'fsfreeze --freeze "$1" && fsfreeze --unfreeze "$1"', "sh", host.path("/boot")], SECONDS)


@contextlib.contextmanager
def _replacing(host: Host, path: str) -> Iterator[str]:
    """Gives the draft, which takes the place of `path` unless something is raised."""
    draft = Path(host.path(DRAFT))
    try:
        draft.unlink(missing_ok=True)
        yield str(draft)
        old = host.stat(path)
        # It can hold the site's keys.
        draft.chmod(stat.S_IMODE(draft.stat().st_mode) & (old.st_mode if old else 0o600))
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        os.replace(draft, host.path(path))
        _settle(host)
    finally:
        draft.unlink(missing_ok=True)


def _keep(run: Enforcement, path: str) -> None:
    """A copy and not a link, since some releases of dracut write over the file."""
    if run.host.exists(path) and not run.host.exists(path + KEPT) and run.change(f"keep a copy of {path}"):
        with _replacing(run.host, path + KEPT) as draft:
            Path(draft).touch(0o600)
            shutil.copyfile(run.host.path(path), draft)


def drop_copies(run: Enforcement) -> None:
    """After an unattended boot: those from before it."""
    for path in (f"/boot/{each}" for each in run.host.names("/boot") or () if each.endswith(KEPT)):
        if (info := run.host.stat(path)) and info.st_mtime < run.host.boot_time():
            run.remove(path)


def _take_back(run: Enforcement, path: str, entry: kernels.Entry, disks: Sequence[Disk]) -> None:
    """Debian's packages rebuild the image themselves, and do not look at the result."""
    host = run.host
    is_broken, is_copy_broken = (root_image.fault(host, each, entry, disks, None) for each in (path, path + KEPT))
    if is_broken and not is_copy_broken and run.change(f"put the earlier {path} back"):
        os.replace(host.path(path + KEPT), host.path(path))
        _settle(host)


def _rebuild(
    host: Host, builder: str, path: str, entry: kernels.Entry, disks: Sequence[Disk], methods: Collection[str]
) -> None:
    with _replacing(host, path) as draft:
        done = host.run([*BUILD[builder], draft, entry.kernels[0]], SECONDS)
        if done.status:
            last_words = " ".join(done.stderr.split())[-400:]
            raise Refused(f"{path} was not replaced, since {BUILD[builder][0]} exited {done.status}: {last_words}")
        if fault := root_image.fault(host, DRAFT, entry, disks, methods):
            raise Refused(f"{path} was not replaced, since the new one {fault}. Fix the settings of {builder}")


def _configure(run: Enforcement, builder: str, methods: Collection[str], ip: str) -> bool:
    """Whether anything changed. The hooks do nothing until clevis is there."""
    drivers = " ".join(root_image.method_drivers(run.host, methods, ip))
    changes = [run.put(root_image.SETTINGS, methods=" ".join(sorted(methods)), ip=ip, drivers=drivers)]
    changes += [run.put(root_image.WITNESSES[builder]), run.put(HOOKS[builder])]
    if ip and builder == DRACUT and run.host.exists("/etc/NetworkManager"):
        run.put(HAND_BACK)
    else:
        run.remove(HAND_BACK)
    return any(changes)


def prepare(run: Enforcement, disks: Sequence[Disk], methods: Collection[str], ip: str) -> bool:
    """False if a package has to be installed first."""
    host, entries = run.host, root_image.entries(run.host)
    builder = builder_of(host, entries)
    is_new = _configure(run, builder, methods, ip) or not _has_clevis(host, builder)
    due = [each for each in entries if is_new or root_image.fault(host, each, entries[each], disks, methods)]
    try:
        if due:
            _refuse_without_room(host, due)
        for path in due:
            _keep(run, path)
        if not _has_clevis(host, builder):
            run.ask_for([builder], CHECKS)
            return False
        for path in due:
            if run.change(f"rebuild {path}"):
                _rebuild(host, builder, path, entries[path], disks, methods)
    except (Refused, Unreadable, OSError):
        for path in due:
            _take_back(run, path, entries[path], disks)
        raise
    return True

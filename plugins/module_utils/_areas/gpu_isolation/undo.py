"""Opening the GPUs as they were, and giving them their earlier modes."""

from __future__ import annotations

import os

from ..._core import systemd, units
from ..._core.gpu import cdi, nodes, nvidia
from ..._core.gpu.modes import MODES, set_nvidia_modes
from ..._core.undo import members
from ..._core.undo.undoing import Role, Undoing
from . import enforce, initramfs

# What would start the service comes before it.
UNITS = (enforce.PATH_UNIT, enforce.WATCH_UNIT, enforce.DEVICES_UNIT, enforce.MODES_UNIT)
FILES = (enforce.UDEV_LINK, enforce.UDEV_RULES, enforce.DEVICE_SCRIPT, enforce.WATCHER, enforce.MODULE_OPTIONS)


def _open_nodes(undo: Undoing) -> None:
    run = undo.run
    for node in (each for each in nodes.list_nodes(undo.host) if each["path"] in undo.names("node")):
        path, was = undo.host.path(node["path"]), undo.original("node", node["path"])
        # Unless it is open to all, somebody may lose it.
        if was != node and (
            was["mode"] & 0o006 == 0o006 or run.may_disrupt("give the GPU devices their earlier group")
        ):
            run.run(["setfacl", "--remove-all", *(f"--modify={each}:rw" for each in was["acl"]), path])
            run.run(["chown", f"{was['owner']}:{was['group']}", path])
            run.run(["chmod", f"{was['mode']:04o}", path])


def _put_modes_back(undo: Undoing) -> None:
    run, host = undo.run, undo.host
    for path in undo.names("amd isolation"):
        now, step = host.value(path), f"put {path} back"
        if now and (earlier := undo.earlier("amd isolation", path, now)) != now and run.may_disrupt(step):
            enforce.write_isolation(run, step, path, earlier)
    if not any(map(undo.names, MODES)):
        return
    if not nvidia.loaded_version(host):
        run.defer("give the GPUs their earlier modes", "the driver is not loaded")
        return
    for gpu in nvidia.query(host):
        coming = {mode: gpu.get(f"{mode}_pending") or gpu.get(mode) for mode in MODES}
        earlier = {mode: undo.earlier(mode, gpu["pci_address"], value) for mode, value in coming.items()}
        if wanted := {mode: value for mode, value in earlier.items() if value != coming[mode]}:
            set_nvidia_modes(run, wanted, gpu["pci_address"])


def _undo(undo: Undoing) -> None:
    run, host = undo.run, undo.host
    has_options, has_modes = host.exists(enforce.MODULE_OPTIONS), host.exists(f"{units.FOLDER}/{enforce.MODES_UNIT}")
    if host.exists(enforce.UDEV_LINK) and not undo.names("node") and nodes.list_nodes(host):
        undo.stays("the GPU devices' owners, until the next reboot", "no earlier ones are on record")
    if has_modes and not any(map(undo.names, MODES)):
        undo.stays("the GPUs' ECC, MIG and compute modes", "no change of them is on record. Release 0.1.0 kept none")
    units.uninstall(run, UNITS, [])
    undo.remove(FILES)
    if has_options or undo.was_begun:
        initramfs.refresh(run, os.path.dirname(enforce.MODULE_OPTIONS), ["nvidia", "amdgpu"])
    if has_options:
        undo.stays("the loaded driver's options", "it drops them at the next reboot")
    _open_nodes(undo)
    for group, (now, wanted) in members.due(undo).items():
        for name in (each for each in now if each not in wanted):
            run.run(["gpasswd", "--delete", name, group])
    _put_modes_back(undo)
    cdi.finish(run)


ROLE = Role(
    (*FILES, *(f"{units.FOLDER}/{unit}" for unit in UNITS), *map(systemd.boot_link, UNITS)),
    _undo,
    needs={"gpu_access": [enforce.DEVICE_SCRIPT]},
)

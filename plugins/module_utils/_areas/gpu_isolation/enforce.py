"""Putting the GPU isolation policy in force on a running host."""

from __future__ import annotations

import contextlib
import grp
from collections.abc import Sequence
from typing import Any

from ..._core import selinux, systemd, units
from ..._core.access import directory
from ..._core.access.accounts import look_up
from ..._core.enforcement import Enforcement
from ..._core.gpu import amd_sysfs, cdi, nodes, nvidia, pci
from ..._core.gpu.modes import MODES, set_nvidia_modes
from ..._core.host import attempt
from ..._core.modprobe import configured_options
from . import initramfs, site_choices

DEVICE_SCRIPT = "/usr/local/sbin/gpusec-gpu-devices"
UDEV_RULES = "/etc/gpusec/gpu-devices.rules"
# udev reads a new rule by itself, so making this link is part of the disruptive step.
UDEV_LINK = "/etc/udev/rules.d/72-gpusec-gpu.rules"
PATH_UNIT, WATCH_UNIT, WATCHER = (
    "gpusec-gpu-devices.path",
    "gpusec-gpu-watch.service",
    "/usr/local/sbin/gpusec-gpu-watch",
)
DEVICES_UNIT, MODES_UNIT = "gpusec-gpu-devices.service", "gpusec-gpu-modes.service"
MODULE_OPTIONS = "/etc/modprobe.d/zz-gpusec-gpu.conf"
# The driver's daemons drop to these accounts, and lose the GPUs unless they are in the group.
DRIVER_ACCOUNTS = ("nvidia-persistenced", "nvpd", "nvidia-dcgm")
SHOWN_AS = {"NVreg_RestrictProfilingToAdminUsers": "RmProfilingAdminOnly"}


def _group_id(run: Enforcement, group: str) -> str:
    """The group is made if need be. In check mode it then has no id yet."""
    with contextlib.suppress(KeyError):
        return str(grp.getgrnam(group).gr_gid)
    run.run(["groupadd", "--system", group])
    return "(the group's id)" if run.check_mode else str(grp.getgrnam(group).gr_gid)


def _write_options(run: Enforcement, settings: dict[str, Any], left_out: list[str]) -> None:
    group_id = _group_id(run, settings["device_group"]) if settings["restrict_devices"] else ""
    text = site_choices.without_options(run.text(MODULE_OPTIONS, group_id=group_id), left_out)
    if "\noptions " in text:
        run.write(MODULE_OPTIONS, text, 0o644)
    else:
        run.remove(MODULE_OPTIONS)


def _put_unit(run: Enforcement, unit: str, is_wanted: bool) -> None:
    """Not `units.install`: a change to these can wait for the next boot, and is not worth a reload of systemd."""
    if is_wanted:
        run.put(f"{units.FOLDER}/{unit}")
        run.link(systemd.boot_link(unit), f"../{unit}")
    else:
        run.remove(systemd.boot_link(unit))
        run.remove(f"{units.FOLDER}/{unit}")


def _watch_unit(run: Enforcement) -> str:
    """SELinux's policy does not let systemd watch a device node, so there a service of its own does."""
    return WATCH_UNIT if selinux.is_on(run.host) else PATH_UNIT


def _write_files(run: Enforcement, restricts_devices: bool, gids: list[int]) -> None:
    watch_unit = _watch_unit(run)
    for path in (DEVICE_SCRIPT, UDEV_RULES, WATCHER):
        if restricts_devices and (path != WATCHER or watch_unit == WATCH_UNIT):
            run.put(path, directory_gids=" ".join(map(str, gids)))
        else:
            run.remove(path)
    _put_unit(run, DEVICES_UNIT, restricts_devices)
    for unit in (PATH_UNIT, WATCH_UNIT):
        is_wanted = restricts_devices and unit == watch_unit
        if not is_wanted and run.host.exists(f"{units.FOLDER}/{unit}") and systemd.is_active(run.host, unit):
            run.run(["systemctl", "stop", unit])
        _put_unit(run, unit, is_wanted)
    _put_unit(run, MODES_UNIT, bool(run.text(f"{units.FOLDER}/{MODES_UNIT}").strip()))


def add_members(run: Enforcement, group: str, users: list[str]) -> None:
    try:
        members = grp.getgrnam(group).gr_mem
    except KeyError:
        members = []
    for user in users:
        if not look_up(user):
            run.note("warning", f"add {user} to {group}", "the host has no such account")
    for user in dict.fromkeys([*users, *DRIVER_ACCOUNTS]):
        if look_up(user) and user not in members:
            before, members = members, [*members, user]
            run.keep("members", group, before, members)
            run.run(["gpasswd", "--add", user, group])


def restrict_nodes(run: Enforcement, group: str, remap_account: str, gids: Sequence[int] = ()) -> None:
    remapped = nodes.remapped_root_gid(run.host, remap_account)
    acl = {f"group:{gid}" for gid in (*gids, remapped) if gid is not None}
    wanted, found = {"mode": 0o660, "owner": "root", "group": group}, nodes.list_nodes(run.host)
    is_wrong = any(node != {**node, **wanted} or not acl.issuperset(node["acl"]) for node in found)
    must_watch = systemd.is_running(run.host) and not systemd.is_active(run.host, _watch_unit(run))
    step = f"close the GPU devices to all but {group}"
    if not (is_wrong or must_watch or not run.host.exists(UDEV_LINK)):
        # Letting a further group in hurts no job.
        if any(acl.difference(node["acl"]) for node in found):
            run.run([DEVICE_SCRIPT])
    elif run.may_disrupt(step, ["gpu.device_access"]):
        # Only the first time: after that they are as the role left them.
        for node in () if run.host.exists(UDEV_LINK) else found:
            run.keep("node", node["path"], node, None)
        run.link(UDEV_LINK, UDEV_RULES)
        if must_watch:
            run.run(["systemctl", "start", _watch_unit(run)])
        run.run([DEVICE_SCRIPT])


def write_isolation(run: Enforcement, step: str, path: str, values: str) -> None:
    if run.change(step):
        run.keep("amd isolation", path, run.host.value(path), values)
        with open(run.host.path(path), "w", encoding="ascii") as file:
            file.write(f"{values}\n")


def isolate_amd_processes(run: Enforcement) -> None:
    for gpu in pci.list_gpus(run.host)["amd"]:
        if gpu["driver"] != "amdgpu":
            continue
        step = f"isolate processes on {gpu['pci_address']}"
        reading = amd_sysfs.read_gpu(run.host, gpu["pci_address"])
        partitions = reading.get("process_isolation")
        if not partitions:
            run.note(
                "left_out",
                step,
                reading["missing"].get("process_isolation", "the driver offers no enforce_isolation for it"),
            )
        elif set(partitions) != {1} and run.may_disrupt(step, ["amd.process_isolation"]):
            path = f"{pci.DEVICES}/{gpu['pci_address']}/enforce_isolation"
            # The driver wants one value for each partition, in one write.
            write_isolation(run, step, path, " ".join("1" for _partition in partitions))


def _options_awaiting_load(run: Enforcement) -> list[str]:
    waiting = []
    loaded = attempt(nvidia.parameters, run.host)
    for name, option in configured_options(run.host, nvidia.MODULE_NAMES).items():
        shown = SHOWN_AS.get(name, name.removeprefix("NVreg_"))
        if option["source"] == MODULE_OPTIONS and loaded.get(shown, option["value"]) != option["value"]:
            waiting.append("nvidia")
    isolation = configured_options(run.host, ["amdgpu"]).get("enforce_isolation")
    in_force = run.host.value("/sys/module/amdgpu/parameters/enforce_isolation")
    if isolation and isolation["source"] == MODULE_OPTIONS and in_force not in (None, "1", "Y"):
        waiting.append("amdgpu")
    return sorted(set(waiting))


def apply(run: Enforcement, settings: dict[str, Any]) -> None:
    left_out = site_choices.left_out(run, settings, MODULE_OPTIONS)
    settings = {**settings, **dict.fromkeys(left_out, False)}
    if settings["restrict_devices"] and not run.host.which("setfacl"):
        run.ask_for(["setfacl"])
        if not run.check_mode:
            return
    if not settings["restrict_devices"]:
        run.remove(UDEV_LINK)
    _write_options(run, settings, left_out)
    groups = settings["groups"] if settings["restrict_devices"] else []
    gids = sorted({*directory.vetted_gids(run.host, groups).values()}) if groups else []
    _write_files(run, settings["restrict_devices"], gids)
    if settings["restrict_devices"]:
        add_members(run, settings["device_group"], settings["device_users"])
        restrict_nodes(run, settings["device_group"], settings["remap_account"], gids)
    if settings["amd_process_isolation"]:
        isolate_amd_processes(run)
    waiting = _options_awaiting_load(run) if run.host.exists(MODULE_OPTIONS) else []
    if waiting:
        initramfs.refresh(run, MODULE_OPTIONS, waiting)
    modes = {mode: settings[mode] for mode in MODES if settings[mode] != "keep"}
    if "nvidia" in waiting:
        run.defer("load the NVIDIA module with its new options", "they take effect at the next reboot")
    try:
        if modes and pci.list_gpus(run.host)["nvidia"]:
            set_nvidia_modes(run, modes)
        elif cdi.is_outdated(run.host) and nvidia.loaded_version(run.host):
            cdi.refresh(run)
    finally:
        run.record_deferred("gpu_isolation")

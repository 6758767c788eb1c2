"""Putting the GPU isolation policy in force on a running host."""

from __future__ import annotations

import contextlib
import grp
import os
from typing import Any

from ..._core import systemd
from ..._core.access.accounts import look_up
from ..._core.enforcement import Enforcement, Refused
from ..._core.gpu import amd_sysfs, cdi, nodes, nvidia, pci
from ..._core.gpu.pause import collector_paused
from ..._core.host import Unreadable, attempt
from ..._core.listed_files import put_files
from ..._core.modprobe import configured_options
from . import site_choices

DEVICE_SCRIPT = "/usr/local/sbin/gpusec-gpu-devices"
UDEV_RULES = "/etc/gpusec/gpu-devices.rules"
# udev reads a new rule by itself, so making this link is part of the disruptive step.
UDEV_LINK = "/etc/udev/rules.d/72-gpusec-gpu.rules"
DEVICE_WATCH = "gpusec-gpu-devices.path"
MODULE_OPTIONS = "/etc/modprobe.d/zz-gpusec-gpu.conf"
# What the role's template writes there for a number that only the host knows.
GROUP_ID = "(the group's id)"
# The driver's daemons drop to these accounts, and lose the GPUs unless they are in the group.
DRIVER_ACCOUNTS = ("nvidia-persistenced", "nvpd", "nvidia-dcgm")
SHOWN_AS = {"NVreg_RestrictProfilingToAdminUsers": "RmProfilingAdminOnly"}
SWITCH = {"enabled": "1", "disabled": "0"}


def _group_id(run: Enforcement, group: str) -> str:
    """The group is made if need be. In check mode it then has no id yet."""
    with contextlib.suppress(KeyError):
        return str(grp.getgrnam(group).gr_gid)
    run.run(["groupadd", "--system", group])
    return GROUP_ID if run.check_mode else str(grp.getgrnam(group).gr_gid)


def _write_files(run: Enforcement, params: dict[str, Any]) -> None:
    files = {file["path"]: dict(file) for file in params["files"]}
    if params["restrict_devices"]:
        options = files[MODULE_OPTIONS]
        options["content"] = options["content"].replace(GROUP_ID, _group_id(run, params["device_group"]))
    put_files(run, files.values())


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
            run.run(["gpasswd", "--add", user, group])


def restrict_nodes(run: Enforcement, group: str, remap_account: str) -> None:
    remapped = nodes.remapped_root_gid(run.host, remap_account)
    wanted = {"mode": 0o660, "owner": "root", "group": group, "acl": [] if remapped is None else [f"group:{remapped}"]}
    is_wrong = any({key: node[key] for key in wanted} != wanted for node in nodes.list_nodes(run.host))
    must_watch = systemd.is_running(run.host) and not systemd.is_active(run.host, DEVICE_WATCH)
    step = f"close the GPU devices to all but {group}"
    if (is_wrong or must_watch or not run.host.exists(UDEV_LINK)) and run.may_disrupt(step, ["gpu.device_access"]):
        run.link(UDEV_LINK, UDEV_RULES)
        if must_watch:
            run.run(["systemctl", "start", DEVICE_WATCH])
        run.run([DEVICE_SCRIPT])


def stop_restricting_nodes(run: Enforcement) -> None:
    run.remove(UDEV_LINK)
    if systemd.is_active(run.host, DEVICE_WATCH):
        run.run(["systemctl", "stop", DEVICE_WATCH])


def set_nvidia_modes(run: Enforcement, wanted: dict[str, str]) -> None:
    """`wanted` maps ecc, mig and compute_mode to a value."""
    if not nvidia.loaded_version(run.host):
        run.note("left_out", "set the NVIDIA GPUs' modes", "the driver is not loaded")
        return
    has_changed_mig = False
    for gpu in nvidia.query(run.host):
        for mode, flag, check in (
            ("ecc", "-e", "gpu.ecc"),
            ("mig", "-mig", "nvidia.mig"),
            ("compute_mode", "-c", "nvidia.compute_mode"),
        ):
            if mode not in wanted or gpu.get(mode) == gpu.get(f"{mode}_pending", gpu.get(mode)) == wanted[mode]:
                continue
            step = f"set {mode} to {wanted[mode]} on {gpu['pci_address']}"
            if mode in gpu["missing"]:
                raise Refused(f"cannot {step}: {gpu['missing'][mode]}")
            if gpu.get(mode) is None:
                run.note("left_out", step, "this GPU has no such mode")
            elif gpu.get(f"{mode}_pending") == wanted[mode]:
                run.defer(step, "it takes effect at the next reboot")
            elif run.may_disrupt(step, [check]):
                value = SWITCH.get(wanted[mode], wanted[mode].upper())
                with contextlib.nullcontext() if run.check_mode else collector_paused(run.host):
                    run.run(["nvidia-smi", "-i", gpu["pci_address"], flag, value])
                has_changed_mig |= mode == "mig"
                if mode == "ecc" and gpu["ecc"] != wanted["ecc"]:
                    run.defer(step, "it takes effect at the next reboot")
    if has_changed_mig:
        cdi.refresh(run, has_changed=True)
        # An A100 that something holds changes its mode only at the reboot.
        if not run.check_mode and any(each.get("mig") not in (None, wanted["mig"]) for each in nvidia.query(run.host)):
            cdi.regenerate_at_next_boot(run)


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
        elif set(partitions) != {1} and run.may_disrupt(step, ["amd.process_isolation"]) and run.change(step):
            # The driver wants one value for each partition, in one write.
            with open(
                run.host.path(f"{pci.DEVICES}/{gpu['pci_address']}/enforce_isolation"), "w", encoding="ascii"
            ) as file:
                file.write(" ".join("1" for _partition in partitions) + "\n")


def _options_awaiting_load(run: Enforcement) -> list[str]:
    waiting = []
    loaded = attempt(nvidia.parameters, run.host)
    for name, option in configured_options(run.host, nvidia.MODULE_NAMES).items():
        shown = SHOWN_AS.get(name, name.removeprefix("NVreg_"))
        if option["source"] == MODULE_OPTIONS and loaded.get(shown, option["value"]) != option["value"]:
            waiting.append("nvidia")
    option = configured_options(run.host, ["amdgpu"]).get("enforce_isolation", {})
    in_force = run.host.value("/sys/module/amdgpu/parameters/enforce_isolation")
    if option.get("source") == MODULE_OPTIONS and in_force not in (None, "1", "Y"):
        waiting.append("amdgpu")
    return sorted(set(waiting))


def _refresh_initramfs(run: Enforcement, modules: list[str]) -> None:
    """A module that loads from the initramfs reads the copy of modprobe.d that was packed there."""
    release = os.uname().release
    for image, lister, rebuild in (
        (f"/boot/initrd.img-{release}", "lsinitramfs", ["update-initramfs", "-u", "-k", release]),
        (f"/boot/initramfs-{release}.img", "lsinitrd", ["dracut", "--force", "--kver", release]),
    ):
        built, written = run.host.stat(image), run.host.stat(MODULE_OPTIONS)
        if not built or not written or built.st_mtime >= written.st_mtime:
            continue
        try:
            listing = run.host.output([lister, image]).split()
        except Unreadable as error:
            run.note("warning", f"look for the GPU module in {image}", str(error))
            continue
        packed = {os.path.basename(path).partition(".ko")[0] for path in listing if ".ko" in path}
        if packed & {*modules, *(nvidia.MODULE_NAMES if "nvidia" in modules else ())}:
            run.run(rebuild, timeout=900)


def apply(run: Enforcement, params: dict[str, Any]) -> None:
    params = site_choices.without_overriding(run, params, MODULE_OPTIONS)
    _write_files(run, params)
    if params["restrict_devices"]:
        add_members(run, params["device_group"], params["device_users"])
        restrict_nodes(run, params["device_group"], params["remap_account"])
    else:
        stop_restricting_nodes(run)
    modes = {mode: params[mode] for mode in ("ecc", "mig", "compute_mode") if params[mode] != "keep"}
    if modes and pci.list_gpus(run.host)["nvidia"]:
        set_nvidia_modes(run, modes)
    if params["amd_process_isolation"]:
        isolate_amd_processes(run)
    waiting = _options_awaiting_load(run)
    if waiting:
        _refresh_initramfs(run, waiting)
    if "nvidia" in waiting:
        run.defer("load the NVIDIA module with its new options", "they take effect at the next reboot")
    run.record_deferred("gpu_isolation")

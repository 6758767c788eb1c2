"""The audit rules that a host should have, and comparing them with `auditctl -l`.

No rule watches reads: a job that opens a million dataset files must not write a million records.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..._core.host import Host

WATCHED_FOR_WRITES = {
    "gpusec_driver": (
        "/etc/modprobe.d",
        "/etc/modules-load.d",
        "/usr/lib/modprobe.d",
        "/lib/modules",
        "/etc/dkms",
        "/etc/udev/rules.d",
    ),
    "gpusec_firmware": ("/lib/firmware", "/etc/fwupd"),
    "gpusec_containers": (
        *("/etc/docker", "/etc/containerd", "/etc/containers", "/etc/crio", "/etc/cdi"),
        *("/etc/nvidia-container-runtime", "/etc/systemd/system/docker.service.d"),
    ),
    "gpusec_identity": (
        "/etc/passwd",
        "/etc/shadow",
        "/etc/group",
        "/etc/gshadow",
        "/etc/subuid",
        "/etc/subgid",
        "/etc/pam.d",
        "/etc/ssh",
    ),
    "gpusec_sudo": ("/etc/sudoers", "/etc/sudoers.d"),
    "gpusec_audit": ("/etc/audit",),
}
CONTAINER_PROGRAMS = ("dockerd", "containerd", "runc", "crun", "nvidia-container-runtime", "nvidia-ctk")
FLASHING_TOOLS = (
    "nvflash",
    "nvfwupd",
    "amdvbflash",
    "amdfwflash",
    "fwupdmgr",
    "fwupdtool",
    "flashrom",
    "mlxfwmanager",
    "mstflint",
    "flint",
    "ipmitool",
)
# Monitoring polls these every few seconds, so only a login's use of them is recorded.
LOGIN_COMMANDS = {
    "gpusec_gpu_tools": ("nvidia-smi", "dcgmi", "nvidia-cuda-mps-control", "amd-smi", "rocm-smi"),
    "gpusec_sudo": ("sudo", "su"),
}
PROGRAM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/opt/rocm/bin")
# Without b32, a 32-bit program on x86_64 would go unseen.
ARCHITECTURES = {"x86_64": ("b64", "b32")}


def _programs(host: Host, names: Sequence[str]) -> list[str]:
    """Where these really are: a watch on a symbolic link does not see its target run."""
    paths = (f"{folder}/{name}" for name in names for folder in PROGRAM_FOLDERS)
    return [host.real_path(path) for path in paths if host.exists(path)]


def _watches(host: Host, paths: Sequence[str], key: str) -> list[str]:
    # A watch on what does not exist yet would not follow it once it became a folder.
    return [f"-w {host.real_path(path)} -p wa -k {key}" for path in paths if host.exists(path)]


def wanted_rules(host: Host, model_folders: Sequence[str], machine: str = "") -> list[str]:
    architectures = ARCHITECTURES.get(machine or os.uname().machine, ("b64",))
    rules = [
        f"-a always,exit -F arch={each} -S init_module,finit_module,delete_module -F key=gpusec_modules"
        for each in architectures
    ]
    for key, paths in WATCHED_FOR_WRITES.items():
        rules += _watches(host, paths, key)
    rules += _watches(host, _programs(host, CONTAINER_PROGRAMS), "gpusec_containers")
    rules += [f"-w {path} -p wxa -k gpusec_firmware" for path in _programs(host, FLASHING_TOOLS)]
    for key, names in LOGIN_COMMANDS.items():
        rules += [
            f"-a always,exit -F arch={each} -S execve,execveat -F path={path} -F auid!=-1 -F key={key}"
            for path in _programs(host, names)
            for each in architectures
        ]
    rules += _watches(host, model_folders, "gpusec_models")
    return list(dict.fromkeys(rules))


def canonical(rule: str) -> tuple[str, ...]:
    """A form in which a rule as written equals the rule as the kernel lists it."""
    words = rule.split()
    parts = []
    for flag, value in zip(words[::2], words[1::2]):
        if flag in ("-S", "-a"):
            parts += [f"{flag} {name}" for name in value.split(",")]
        elif flag == "-k":
            parts.append(f"-F key={value}")
        elif flag == "-p":
            parts.append(f"-p {''.join(sorted(value))}")
        else:
            parts.append(f"{flag} {value.replace('=unset', '=-1').replace('=4294967295', '=-1').rstrip('/')}")
    return tuple(sorted(parts))


def missing_from(listed: Sequence[str], wanted: Sequence[str]) -> list[str]:
    present = set(map(canonical, listed))
    return [rule for rule in wanted if canonical(rule) not in present]


def _silences(parts: tuple[str, ...], watched: list[str]) -> bool:
    narrowing = [part for part in parts if not part.startswith(("-a ", "-S all", "-F arch=", "-F key="))]
    if "-a exclude" in parts:
        return narrowing in (["-F msgtype=SYSCALL"], ["-F msgtype=PATH"])
    if "-a never" not in parts or not {"-a task", "-a exit"} & set(parts):
        return False
    folders = [part.removeprefix("-F dir=") + "/" for part in narrowing if part.startswith("-F dir=")]
    return len(folders) == len(narrowing) and all(
        any(f"{path}/".startswith(each) for path in watched) for each in folders
    )


def silencing(listed: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Rules that keep wanted ones from recording anything, such as the `never,task` that some distributions ship."""
    watched = [rule.split()[1] for rule in wanted if rule.startswith("-w ")]
    return [rule for rule in listed if _silences(canonical(rule), watched)]

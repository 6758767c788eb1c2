"""Checks of enroot and Apptainer. Neither is a boundary between users, so these ask only that neither opens one."""

from __future__ import annotations

import re

from ....module_utils._areas.user_runtimes.evidence import Apptainer, Enroot, Evidence
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, Policy, Verdict, check, none_of, worst

# As enroot itself reads a switch.
OFF = re.compile(r"no?|N[oO]?|[fF](alse)?|FALSE")
PER_USER = re.compile(r"\$\{?(E?UID|USER|LOGNAME|HOME|XDG_\w+|SLURM_JOB_?(ID|UID|USER))\b|\bid -n?u|\bwhoami\b|^~")


def _open_files(writable: dict[str, list[str]]) -> list[str]:
    return [f"{some(names, 3)} can change {path}" for path, names in writable.items()]


def _enroot(found: Enroot) -> Verdict:
    offences = _open_files(found["writable"])
    for name, value in found["settings"].items():
        if name.endswith("_PATH") and not PER_USER.search(value):
            offences.append(f"users share {value}: set `{name} {value}/user-$(id -u)`")
        elif not name.endswith("_PATH") and not OFF.fullmatch(value):
            offences.append(f"set `{name} no`")
    return none_of(offences, f"{found['file']} is sound")


@check(
    "enroot.settings",
    "enroot keeps users' images apart",
    "medium",
    DRIVER,
    expected="Its cache, data and runtime folders are each user's own. It pulls by HTTPS, drops root's powers, and only root can change its files.",
    why="A user who can change a shared image or a hook runs code in the others' containers.",
    remedy="Set the line that is shown in enroot.conf, or give the file that is shown to root.",
    controls=("NIST CM-6", "NIST SC-4", "NIST SI-7", "GDPR 32(1)(b)"),
)
def enroot_settings(probes: Evidence, _policy: Policy) -> Verdict:
    return worst(map(_enroot, probes["enroot"]["installed"]), "enroot is not on root's PATH")


def _apptainer(found: Apptainer) -> Verdict:
    settings, offences = found["settings"], _open_files(found["writable"])
    is_setuid = found["has_setuid_starter"] and settings.get("allow setuid", "yes") == "yes"
    # Singularity has no such setting, and mounts them unless they are forbidden altogether.
    is_older = "singularity" in found["file"].rpartition("/")[2]
    name, default = ("allow container extfs", "yes") if is_older else ("allow setuid-mount extfs", "no")
    if is_setuid and settings.get(name, default) == "yes":
        offences.append(f"the kernel mounts users' own ext images: set `{name} = no`")
    if is_setuid and not found["is_limited"] and settings.get("allow setuid-mount squashfs") == "yes":
        offences.append("the kernel mounts users' own squashfs images: set `allow setuid-mount squashfs = iflimited`")
    if found["is_limited"] and (not is_setuid or found["has_user_namespaces"]):
        offences.append("its limits on containers bind nobody, unless it is setuid and user.max_user_namespaces is 0")
    return none_of(offences, f"{found['file']} is sound, and it is {'' if is_setuid else 'not '}setuid")


@check(
    "apptainer.settings",
    "Apptainer gives users no kernel mount",
    "high",
    DRIVER,
    expected="In setuid mode the kernel mounts no image of a user's own. Limits on containers really bind, and only root can change its files.",
    why="A crafted file system is a way into the kernel (CVE-2023-30549).",
    remedy="Set the line that is shown in apptainer.conf, or remove the package apptainer-suid.",
    controls=("NIST CM-6", "NIST CM-7", "NIST AC-6", "GDPR 32(1)(b)"),
)
def apptainer_settings(probes: Evidence, _policy: Policy) -> Verdict:
    return worst(map(_apptainer, probes["apptainer"]["installed"]), "Apptainer is not on root's PATH")

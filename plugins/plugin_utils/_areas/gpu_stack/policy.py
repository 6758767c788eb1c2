"""The forms of the variables of nvidia_stack and rocm_stack."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ....module_utils._areas.gpu_stack import nvidia, rocm
from ....module_utils._core.text import version_key
from ....module_utils._core.trust import Untrusted, full_fingerprint

PREFIXES = ("nvidia_stack_", "rocm_stack_")
FIRST_BRANCH, FIRST_ROCM = 535, (7, 0, 0)
THREE_NUMBERS = r"(0|[1-9][0-9]?)(\.(0|[1-9][0-9]?)){2}"
VERSIONS = {
    "nvidia_stack_version": (nvidia.DRIVER_VERSION, "a driver's whole version, such as 580.178.04"),
    "nvidia_stack_kernel": (
        r"[0-9]+\.[0-9]+\.[0-9]+-[0-9][\w.+-]{0,80}",
        "what `uname -r` says, such as 6.8.0-45-generic",
    ),
    "nvidia_stack_toolkit_version": (THREE_NUMBERS, "a version such as 1.20.0"),
    "rocm_stack_version": (THREE_NUMBERS, "a version such as 7.0.0"),
    "rocm_stack_driver_version": (f"{THREE_NUMBERS}|{rocm.IN_KERNEL}", "a release such as 31.40.1, or kernel"),
}
# It goes into apt's and dnf's configuration, and into the evidence.
ADDRESS = r"://[\w.:~%+/-]+"
PACKAGE = r"[A-Za-z0-9][\w.+-]*[A-Za-z0-9](=[0-9][\w.+~:-]*)?"
OPT_IN = {
    "pin and lock the GPU driver": (
        ("nvidia_stack_version", "rocm_stack_version"),
        "set nvidia_stack_version or rocm_stack_version",
    )
}


def _version_problems(policy: dict[str, Any]) -> Iterator[str]:
    for name, (pattern, form) in VERSIONS.items():
        # AMD drops a last zero in its folders and release notes.
        if name.startswith("rocm") and re.fullmatch(r"[0-9]+\.[0-9]+", policy.get(name, "")):
            policy[name] += ".0"
        if policy.get(name) and not re.fullmatch(pattern, policy[name]):
            yield f"{name} has {policy[name][:80]!r}, which must be {form}."


def _release_problems(policy: dict[str, Any]) -> Iterator[str]:
    driver, release = policy.get("nvidia_stack_version"), policy.get("rocm_stack_version")
    if driver and int(driver[:3]) < FIRST_BRANCH:
        yield f"nvidia_stack_version is {driver}, and the role knows the branches from {FIRST_BRANCH} on."
    if driver and int(driver[:3]) >= nvidia.OPEN_ONLY_BRANCH and policy.get("nvidia_stack_modules") == "proprietary":
        yield f"NVIDIA {driver} has no proprietary modules. Set nvidia_stack_modules to open."
    if release and version_key(release) < FIRST_ROCM:
        yield f"rocm_stack_version is {release}, and the role knows the releases from 7.0.0 on."
    elif release and release not in rocm.DRIVERS and policy.get("rocm_stack_driver_version") == "":
        yield (
            f"ROCm {release} is not one of {', '.join(rocm.DRIVERS)}. "
            "If it is newer, name its driver in rocm_stack_driver_version."
        )
    if release == "" and policy.get("rocm_stack_driver_version"):
        yield "rocm_stack_driver_version needs rocm_stack_version."


def _source_problems(policy: dict[str, Any], name: str) -> Iterator[str]:
    value = policy[name]
    if name.endswith("_key_url"):
        if value and not re.fullmatch(f"(https?|file){ADDRESS}", value, re.ASCII):
            yield f"{name} must be a plain http, https or file URL, with no password or query."
    elif name.endswith("_url"):
        policy[name] = value.rstrip("/")
        if not re.fullmatch(f"https?{ADDRESS}", policy[name], re.ASCII):
            yield f"{name} must be a plain http or https URL, with no password or query."
    elif name.endswith("_fingerprints"):
        try:
            policy[name] = [full_fingerprint(each) for each in value]
        except Untrusted as error:
            yield f"{name}: {error}"
    elif name.endswith("_extra_packages"):
        for each in value:
            if not re.fullmatch(PACKAGE, each, re.ASCII):
                yield f"{name} has {each[:80]!r}, which must be a package's name, or name=version."


def problems(policy: dict[str, Any]) -> list[str]:
    found = list(_version_problems(policy)) or list(_release_problems(policy))
    return found + [
        each for name in list(policy) if name.startswith(PREFIXES) for each in _source_problems(policy, name)
    ]

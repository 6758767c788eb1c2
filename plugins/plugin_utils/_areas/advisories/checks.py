"""Checks of the GPU drivers and the container runtimes against the table of advisories."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, cast

from ....module_utils._areas.advisories.evidence import Copy, Evidence
from ....module_utils._areas.gpu_isolation.evidence import Driver
from ....module_utils._core.host import Unreadable, attempt
from ....module_utils._core.text import some
from ..._evidence.evidence import Observed
from ..._judge.base import Policy, Verdict, unknown
from ..._judge.each_gpu import gpus_of, hosts_own_gpus
from . import table
from .judging import advisories_for, advisory_check, judge_all


def probe_settings(_policy: Policy) -> dict[str, Any]:
    """The probes keep what they share in it."""
    return {}


def _loaded_driver(driver: Driver, module: str) -> Copy:
    if not driver["loaded"]:
        raise Unreadable(f"the {module} module is not loaded")
    try:
        on_disk = driver["installed"]["version"] if driver["installed"] else None
    except Unreadable:
        on_disk = None
    upcoming: Copy | None = {"version": on_disk, "distribution": None} if on_disk else None
    return {"version": driver["loaded"]["version"] or "", "distribution": None, "next": upcoming}


def _for_amd(probes: Evidence, policy: Policy, product: str, copies: Sequence[Copy]) -> Verdict:
    """AMD names the fixed version for each model, so the table says nothing of a model that it does not name."""
    names = sorted({gpu["name"] or "a GPU of no known model" for gpu in hosts_own_gpus(probes, "amd")})
    known = advisories_for(policy, product).known_models
    models = {name: known & set(re.findall(table.AMD_MODEL, name)) for name in names}
    strangers = [name for name in names if known and not models[name]]
    verdict = judge_all(probes, policy, product, copies, sorted(set().union(*models.values())))
    if strangers and (strangers == names or verdict.status == "pass"):
        return unknown(f"the table does not cover {some(strangers)}. On the GPUs that it does, {verdict.observed}")
    return verdict


@advisory_check(
    "nvidia.driver_advisories",
    "The NVIDIA driver",
    "Every GPU job talks to the kernel module, from a container too, so a hole in it leads to root.",
    "Set nvidia_stack_version to the lowest safe version or a later one, and run upgrade.",
)
def nvidia_driver(probes: Evidence, policy: Policy) -> Verdict:
    # A hypervisor's module has version lines of its own.
    is_vgpu_host = any(gpu["virtualization"] == "host_vgpu" for gpu in hosts_own_gpus(probes, "nvidia"))
    driver = _loaded_driver(probes["drivers"]["nvidia"], "nvidia")
    # That it could not be read matters only for a version with advisories.
    driver["distribution"] = attempt(lambda: probes["software"]["nvidia_driver_distribution"])
    return judge_all(
        probes, policy, "nvidia_vgpu_manager" if is_vgpu_host else "nvidia_driver", [cast(Copy, Observed(driver))]
    )


@advisory_check(
    "nvidia.toolkit_advisories",
    "The NVIDIA Container Toolkit",
    "It runs as root on what an image asks for, and has had several container escapes.",
    "Set nvidia_stack_toolkit_version to the lowest safe version or a later one, and run upgrade.",
)
def nvidia_toolkit(probes: Evidence, policy: Policy) -> Verdict:
    copies = probes["software"]["nvidia_toolkit"]
    verdict = judge_all(probes, policy, "nvidia_toolkit", copies) if copies else None
    if verdict and verdict.status == "fail":
        return verdict
    # Older evidence has no such probe, and did not ask which toolkit is called.
    if probes["toolkits"]["called"] and not copies:
        raise Unreadable("the toolkit has a config.toml, but none of its programs was found")
    return verdict or judge_all(probes, policy, "nvidia_toolkit", copies)


@advisory_check(
    "amd.driver_advisories",
    "The amdgpu driver",
    "Every GPU job talks to the kernel module, from a container too.",
    "Pin a ROCm release or a driver that has the fix, and run upgrade.",
)
def amd_driver(probes: Evidence, policy: Policy) -> Verdict:
    hosts_own_gpus(probes, "amd")
    driver = _loaded_driver(probes["drivers"]["amdgpu"], "amdgpu")
    if not driver["version"]:
        raise Unreadable("amdgpu is the kernel's own module, which has no version: kernel.advisories covers it")
    return _for_amd(probes, policy, "amdgpu", [driver])


@advisory_check(
    "amd.rocm_advisories",
    "ROCm",
    "AMD ships fixes for its libraries and its GPUs' firmware by ROCm release.",
    "Set rocm_stack_version to the lowest safe version or a later one, run upgrade, and remove older releases.",
)
def rocm(probes: Evidence, policy: Policy) -> Verdict:
    told = sorted({gpu["rocm_version"] for gpu in gpus_of(probes, "amd") if gpu["rocm_version"]})
    copies = probes["software"]["rocm"] or [{"version": version, "distribution": None} for version in told]
    return _for_amd(probes, policy, "rocm", copies)


@advisory_check(
    "runtime.runc_advisories",
    "runc",
    "It sets every container up as root, so a hole in it is a container escape.",
    "Upgrade the package that holds it: runc, or Docker's containerd.io.",
)
def runc(probes: Evidence, policy: Policy) -> Verdict:
    software = probes["software"]
    if not software["runc"] and (software["containerd"] or software["docker"]):
        raise Unreadable("containerd or Docker is here, but runc is not on PATH: they may have a copy of their own")
    return judge_all(probes, policy, "runc", software["runc"])


@advisory_check(
    "runtime.containerd_advisories",
    "containerd",
    "It unpacks users' images as root.",
    "Upgrade the package, and restart containerd on a drained host.",
)
def containerd(probes: Evidence, policy: Policy) -> Verdict:
    software = probes["software"]
    if not software["containerd"] and software["docker"]:
        raise Unreadable("Docker is here, but containerd neither runs nor is on PATH")
    return judge_all(probes, policy, "containerd", software["containerd"])


@advisory_check(
    "runtime.docker_advisories",
    "Docker Engine",
    "It builds, pulls and copies into users' containers as root.",
    "Upgrade the package, and restart Docker on a drained host.",
)
def docker(probes: Evidence, policy: Policy) -> Verdict:
    copies = probes["software"]["docker"]
    if not copies and probes["docker"]["installed"]:
        raise Unreadable("Docker is here, but root runs no dockerd and there is none on PATH")
    return judge_all(probes, policy, "docker", copies)

"""Checks of versions against the table of advisories."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import cast

from ....module_utils._areas.advisories.evidence import Copy, Evidence
from ....module_utils._areas.gpu_isolation.evidence import Driver
from ....module_utils._core.host import Unreadable, attempt
from ....module_utils._core.text import some
from ..._core.errors import Invalid
from ..._core.recent import remembered
from ..._evidence.evidence import Observed
from ..._judge.base import DRIVER, Check, Logic, Policy, Verdict, check, failed, passed, pending, unknown, worst
from ..._judge.each_gpu import gpus_of, hosts_own_gpus
from . import table
from .exposure import Advisories

_on_day = remembered(Advisories)


def _advisories(policy: Policy, product: str, gpus: Sequence[str] = ()) -> Advisories:
    try:
        return _on_day(table.load(table.in_force(policy)), product, policy["judged_on"], gpus)
    except Invalid as error:
        raise Unreadable(str(error)) from error


def _as_it_is(advisories: Advisories, copy: Copy, policy: Policy) -> Verdict:
    version = copy["version"]
    exposure, seen = advisories.exposure(version), f"{advisories.label} {version}"
    if not exposure.is_clear:
        try:
            distribution = copy["distribution"]
        except Unreadable as error:
            return unknown(f"{advisories.describe(version, exposure)}. Whether it has backports is not known: {error}")
        if not distribution:
            verdict = failed if exposure.cves or exposure.ended else unknown
            return verdict(advisories.describe(version, exposure))
        exposure = advisories.exposure(version, distribution["cves"])
        if not exposure.is_clear:
            return unknown(
                f"the distribution's {distribution['package']} may have backports that its changelog does not name, "
                f"so ask the distribution's security tracker. Upstream, {advisories.describe(version, exposure)}"
            )
        seen += f", with the backports that the changelog of {distribution['package']} names,"
    as_of, limit = advisories.part["as_of"], policy["gpusec_advisories_max_age_days"]
    if advisories.age() > limit:
        return unknown(f"{seen} had no advisory on {as_of}, but that table is over {limit} days old: refresh it")
    return passed(f"{seen} has no open advisory in the table of {as_of}")


@remembered
def _judge(advisories: Advisories, copy: Copy, policy: Policy) -> Verdict:
    verdict = _as_it_is(advisories, copy, policy)
    try:
        if verdict.status == "fail" and (replacement := copy.get("next")):
            upcoming = _as_it_is(advisories, replacement, policy)
            if upcoming.status == "pass":
                return pending(f"{verdict.observed}; {replacement['version']} is installed, and awaits a restart")
            # A distribution's upgrade took away the changelog of the build that still runs.
            if replacement["distribution"]:
                return unknown(f"an older build runs until a restart, and {upcoming.observed}")
    except Unreadable:
        pass
    return verdict


def _judge_all(policy: Policy, product: str, copies: Sequence[Copy], gpus: Sequence[str] = ()) -> Verdict:
    verdicts = [_judge(_advisories(policy, product, gpus), copy, policy) for copy in copies]
    return worst(verdicts, f"{table.PRODUCTS[product].label} is not installed on the host")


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
    known = _advisories(policy, product).known_gpus
    models = {name: known & set(re.findall(table.AMD_MODEL, name)) for name in names}
    strangers = [name for name in names if known and not models[name]]
    verdict = _judge_all(policy, product, copies, sorted(set().union(*models.values())))
    if strangers and (strangers == names or verdict.status == "pass"):
        return unknown(f"the table does not cover {some(strangers)}. On the GPUs that it does, {verdict.observed}")
    return verdict


def _advisory_check(check_id: str, subject: str, why: str, remedy: str) -> Callable[[Logic], Check]:
    return check(
        check_id,
        f"{subject} has no open advisory",
        "high",
        DRIVER,
        expected="Its branch is listed and supported, it has every fix in the table of advisories, and the table is fresh.",
        why=why,
        remedy=remedy,
        controls=("NIST SI-2", "NIST RA-5", "NIST SA-22", "GDPR 32(1)(b)"),
    )


@_advisory_check(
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
    return _judge_all(
        policy, "nvidia_vgpu_manager" if is_vgpu_host else "nvidia_driver", [cast(Copy, Observed(driver))]
    )


@_advisory_check(
    "nvidia.toolkit_advisories",
    "The NVIDIA Container Toolkit",
    "It runs as root on what an image asks for, and has had several container escapes.",
    "Set nvidia_stack_toolkit_version to the lowest safe version or a later one, and run upgrade.",
)
def nvidia_toolkit(probes: Evidence, policy: Policy) -> Verdict:
    copies = probes["software"]["nvidia_toolkit"]
    verdict = _judge_all(policy, "nvidia_toolkit", copies) if copies else None
    if verdict and verdict.status == "fail":
        return verdict
    # Older evidence has no such probe, and did not ask which toolkit is called.
    if probes["toolkits"]["called"] and not copies:
        raise Unreadable("the toolkit has a config.toml, but none of its programs was found")
    return verdict or _judge_all(policy, "nvidia_toolkit", copies)


@_advisory_check(
    "amd.driver_advisories",
    "The amdgpu driver",
    "Every GPU job talks to the kernel module, from a container too.",
    "Pin a ROCm release or a driver that has the fix, and run upgrade.",
)
def amd_driver(probes: Evidence, policy: Policy) -> Verdict:
    hosts_own_gpus(probes, "amd")
    driver = _loaded_driver(probes["drivers"]["amdgpu"], "amdgpu")
    if not driver["version"]:
        raise Unreadable(
            "amdgpu is the kernel's own module, which has no version: ask the distribution's security tracker"
        )
    return _for_amd(probes, policy, "amdgpu", [driver])


@_advisory_check(
    "amd.rocm_advisories",
    "ROCm",
    "AMD ships fixes for its libraries and its GPUs' firmware by ROCm release.",
    "Set rocm_stack_version to the lowest safe version or a later one, run upgrade, and remove older releases.",
)
def rocm(probes: Evidence, policy: Policy) -> Verdict:
    told = sorted({gpu["rocm_version"] for gpu in gpus_of(probes, "amd") if gpu["rocm_version"]})
    copies = probes["software"]["rocm"] or [{"version": version, "distribution": None} for version in told]
    return _for_amd(probes, policy, "rocm", copies)


@_advisory_check(
    "runtime.runc_advisories",
    "runc",
    "It sets every container up as root, so a hole in it is a container escape.",
    "Upgrade the package that holds it: runc, or Docker's containerd.io.",
)
def runc(probes: Evidence, policy: Policy) -> Verdict:
    software = probes["software"]
    if not software["runc"] and (software["containerd"] or software["docker"]):
        raise Unreadable("containerd or Docker is here, but runc is not on PATH: they may have a copy of their own")
    return _judge_all(policy, "runc", software["runc"])


@_advisory_check(
    "runtime.containerd_advisories",
    "containerd",
    "It unpacks users' images as root.",
    "Upgrade the package, and restart containerd on a drained host.",
)
def containerd(probes: Evidence, policy: Policy) -> Verdict:
    software = probes["software"]
    if not software["containerd"] and software["docker"]:
        raise Unreadable("Docker is here, but containerd neither runs nor is on PATH")
    return _judge_all(policy, "containerd", software["containerd"])


@_advisory_check(
    "runtime.docker_advisories",
    "Docker Engine",
    "It builds, pulls and copies into users' containers as root.",
    "Upgrade the package, and restart Docker on a drained host.",
)
def docker(probes: Evidence, policy: Policy) -> Verdict:
    copies = probes["software"]["docker"]
    if not copies and probes["docker"]["installed"]:
        raise Unreadable("Docker is here, but root runs no dockerd and there is none on PATH")
    return _judge_all(policy, "docker", copies)

"""Checks of the GPU vendors' packages: the pin, the lock, the set, the next kernel and the repositories."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....module_utils._areas.gpu_stack import nvidia, precompiled, rocm
from ....module_utils._areas.gpu_stack.evidence import Evidence, Source, State
from ....module_utils._areas.gpu_stack.part import Part
from ....module_utils._areas.gpu_stack.state import ROLES, all_parts, pinned_parts
from ....module_utils._areas.platform import evidence as platform
from ....module_utils._core.host import Unreadable
from ....module_utils._core.packages.sources import location
from ....module_utils._core.text import some
from ..._ansible.role import own_settings
from ..._core.recent import remembered
from ..._judge.base import (
    DRIVER,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    passed,
    passed_if,
    pending,
    unknown,
    worst,
)
from ..._judge.each_gpu import hosts_own_gpus

AS_INSTALLED = {"nvidia_stack_modules": "auto", "nvidia_stack_precompiled": "auto", "nvidia_stack_kernel": ""}
PIN = {
    "why": "A host that runs a version nobody chose has been tested by nobody, and may have holes that the fleet has closed.",
    "controls": ("NIST CM-2", "NIST CM-6"),
}
LOCK = {
    "why": "An unattended update replaces the libraries under the loaded module, and every new job fails until a reboot.",
    "controls": ("NIST CM-3",),
}


class WithPlatform(Evidence, platform.Evidence):
    """For Secure Boot."""


def probe_settings(policy: Policy) -> dict[str, Any]:
    mirrors = [policy["nvidia_stack_url"], policy["nvidia_stack_toolkit_url"]]
    mirrors += [f"{policy['rocm_stack_url']}/{folder}" for folder in ("amdgpu", "graphics", "rocm")]
    mirrors += [f"{policy[f'rocm_stack_{layout}_url']}/rocm" for layout in ("multi_arch", "core")]
    return {
        "extra_packages": {vendor: policy[f"{role}_extra_packages"] for vendor, role in ROLES.items()},
        "homes": [*nvidia.Driver.homes, *nvidia.Toolkit.homes, *rocm.HOMES, *map(location, mirrors)],
    }


def _state(probes: Evidence, vendor: str) -> State:
    hosts_own_gpus(probes, vendor)
    if vendor not in probes["stacks"]:
        raise Unreadable("the PCI bus does not show the GPUs, so their packages were not read")
    return probes["stacks"][vendor]


def _packaged_state(probes: Evidence, vendor: str) -> State:
    state = _state(probes, vendor)
    if state["owner"]:
        raise NotApplicable(f"{state['owner']} owns the driver")
    return state


@remembered
def _as_installed(vendor: str, policy: Policy, state: State) -> list[Part]:
    """The parts, as if the policy named what most of their packages are."""
    role = ROLES[vendor]
    own = own_settings(role, {**policy, **AS_INSTALLED, f"{role}_extra_packages": []})
    named = {part.variable: part.installed_version() for part in all_parts(vendor, own, state)}
    parts = all_parts(vendor, {**own, **own_settings(role, named)}, state)
    for part in parts:
        # For a release that cannot be told, it would otherwise be the one that came with ROCm.
        part.version = part.installed_version()
    return [part for part in parts if any(map(part.is_tied, part.installed))]


def _each_vendor(probes: Evidence, judge: Callable[[str, State], list[Verdict]], if_none: str) -> Verdict:
    verdicts = []
    for vendor in sorted({gpu["vendor"] for gpu in hosts_own_gpus(probes)}):
        try:
            verdicts += judge(vendor, _packaged_state(probes, vendor))
        except NotApplicable as absence:
            if_none = str(absence)
        except Unreadable as error:
            verdicts.append(unknown(str(error)))
    return worst(verdicts, if_none)


def _part_pin(part: Part, state: State) -> Verdict:
    installed = part.installed_version()
    if installed != part.version:
        return failed(f"{part} is pinned, and {installed or 'no package of it'} is installed")
    if faults := [*part.strays(), *(f"{member.purpose} is missing" for member in part.missing())]:
        return failed(f"{part} is pinned, but: {some(faults)}")
    if isinstance(part, precompiled.Driver) and part.moves_kernel:
        return failed(f"{part} is pinned, and the next boot starts {part.next_kernel or 'no kernel in /boot'}")
    if not part.has_module or part.is_module(state["loaded"]):
        return passed(f"{part} is installed" + " and loaded" * part.has_module)
    if not any(map(part.is_built, state["kernels"])):
        return failed(f"{part} is installed, but neither the running nor the next kernel has its module")
    return pending(f"{part} is installed, and a reboot will load it in place of {state['loaded'] or 'what runs now'}")


@remembered
def _pin(vendor: str, policy: Policy, state: State) -> Verdict:
    settings = own_settings(ROLES[vendor], policy)
    if state["owner"]:
        seen = f"{state['owner']} owns the driver, and {state['loaded'] or 'no version'} is loaded"
        if not settings["version"]:
            raise NotApplicable(seen)
        # AMD's module does not give the release that it belongs to.
        return passed_if(state["loaded"] == settings["version"], seen) if vendor == "nvidia" else unknown(seen)
    verdicts = [_part_pin(part, state) for part in pinned_parts(vendor, settings, state)]
    if not settings["version"]:
        installed = some([str(part) for part in _as_installed(vendor, policy, state)]) or "no package of the vendor's"
        verdicts.append(failed(f"no version is pinned, and the host has {installed}"))
    return worst(verdicts, "")


@remembered
def _lock(vendor: str, policy: Policy, state: State) -> Verdict:
    settings = own_settings(ROLES[vendor], {**policy, "nvidia_stack_precompiled": "auto"})
    parts = pinned_parts(vendor, settings, state) if settings["version"] else _as_installed(vendor, policy, state)
    names = sorted({each.name for part in parts for each in part.to_lock()})
    if not names:
        raise NotApplicable("no package of the vendor's is installed")
    loose = [name for name in names if name not in state["locked"]]
    return failed(f"an update can move {some(loose, 8)}") if loose else passed(f"{len(names)} packages are locked")


@remembered
def _set(vendor: str, policy: Policy, state: State) -> list[Verdict]:
    verdicts = [failed("a change of the packages was interrupted")] * bool(state["is_unfinished"])
    for part in _as_installed(vendor, policy, state):
        faults = [f"{part} is mixed with {stray}" for stray in part.strays()]
        faults += [f"{part} lacks Fabric Manager" for each in part.missing() if each.purpose == "Fabric Manager"]
        verdicts.append(none_of(faults, f"{part} has one version"))
    return verdicts


@check(
    "nvidia.driver_pin",
    "NVIDIA's driver is the pinned one",
    "high",
    DRIVER,
    expected="The whole set of nvidia_stack_version is installed and loaded, and the toolkit is nvidia_stack_toolkit_version.",
    remedy="Set nvidia_stack_version. Run harden on a host with no driver loaded, and upgrade on the others.",
    site_variable="nvidia_stack_version",
    **PIN,
)
def nvidia_pin(probes: Evidence, policy: Policy) -> Verdict:
    return _pin("nvidia", policy, _state(probes, "nvidia"))


@check(
    "nvidia.driver_locked",
    "No update moves NVIDIA's packages",
    "medium",
    DRIVER,
    expected="Each package of the set is held by apt, or is in dnf's versionlock list at its version. With precompiled modules, so is the kernel.",
    remedy="Set nvidia_stack_version and run harden, which locks a busy host too.",
    site_variable="nvidia_stack_version",
    **LOCK,
)
def nvidia_locked(probes: Evidence, policy: Policy) -> Verdict:
    return _lock("nvidia", policy, _packaged_state(probes, "nvidia"))


@check(
    "amd.driver_pin",
    "ROCm and AMD's driver are the pinned ones",
    "high",
    DRIVER,
    expected="The whole set of rocm_stack_version is installed, and its driver is loaded.",
    remedy="Set rocm_stack_version. Run harden on a host with no DKMS driver loaded, and upgrade on the others.",
    site_variable="rocm_stack_version",
    **PIN,
)
def amd_pin(probes: Evidence, policy: Policy) -> Verdict:
    return _pin("amd", policy, _state(probes, "amd"))


@check(
    "amd.driver_locked",
    "No update moves AMD's packages",
    "medium",
    DRIVER,
    expected="Each package of the set is held by apt, or is in dnf's versionlock list at its version.",
    remedy="Set rocm_stack_version and run harden, which locks a busy host too.",
    site_variable="rocm_stack_version",
    **LOCK,
)
def amd_locked(probes: Evidence, policy: Policy) -> Verdict:
    return _lock("amd", policy, _packaged_state(probes, "amd"))


@check(
    "gpu.driver_set",
    "The driver's packages belong together",
    "high",
    DRIVER,
    expected="Module, firmware, libraries and Fabric Manager have one version and are fully installed, as are ROCm's and the toolkit's packages.",
    why="A mixed set fails at the next load or the next job, and leaves part of a security fix out.",
    remedy="Set nvidia_stack_version or rocm_stack_version, and run upgrade.",
    controls=("NIST CM-2", "NIST SI-2"),
)
def driver_set(probes: Evidence, policy: Policy) -> Verdict:
    return _each_vendor(
        probes, lambda vendor, state: _set(vendor, policy, state), "no package of a GPU vendor's is installed"
    )


@check(
    "gpu.next_kernel",
    "The next kernel has a GPU module",
    "high",
    DRIVER,
    expected="The kernel that the boot loader will start has the installed driver's module, signed if Secure Boot is on.",
    why="A build that failed after a kernel update shows only at the reboot, which then has to be undone with its security fixes.",
    remedy="Set nvidia_stack_version or rocm_stack_version and run harden, which builds the module or installs the precompiled one.",
    controls=("NIST SI-2",),
)
def next_kernel(probes: WithPlatform, policy: Policy) -> Verdict:
    def judge(vendor: str, state: State) -> list[Verdict]:
        if not state["kernels"]:
            raise Unreadable("/boot shows no kernel: something outside the host supplies it")
        if doubt := state.get("doubt"):
            raise Unreadable(doubt)
        release, module = state["kernels"][-1]["release"], state["kernels"][-1]["module"]
        driver = next((part for part in _as_installed(vendor, policy, state) if part.has_module), None)
        name = "nvidia" if vendor == "nvidia" else "amdgpu"
        if not module:
            return [failed(f"{release} has no {name} module")]
        seen = f"{release} has {name} {module['version'] or 'of its own'}"
        if driver and not driver.is_module(module["version"]):
            return [failed(f"{seen}, not the module of {driver}")]
        if not module["is_signed"] and probes["platform"]["secure_boot"] == "on":
            return [failed(f"{seen}, which is unsigned, and Secure Boot is on")]
        return [passed(seen)]

    return _each_vendor(probes, judge, "")


@check(
    "gpu.repository_trust",
    "No repository can supply an unverified driver",
    "high",
    DRIVER,
    expected="No setting waives signatures, every enabled repository checks them, and each of a GPU vendor's names a key file that holds only pinned keys.",
    why="Any repository can offer a package under the driver's name, and its scripts run as root.",
    remedy=(
        "Take trusted=yes, gpgcheck=0 and the setting that the finding names out. Give a vendor's entry its own key file with signed-by or gpgkey=file://, "
        "or delete the entry: the roles do not need it."
    ),
    controls=("NIST CM-14", "NIST SI-7"),
)
def repository_trust(probes: Evidence, policy: Policy) -> Verdict:
    pins = {*nvidia.FINGERPRINTS, *rocm.FINGERPRINTS}
    pins.update(*(policy[f"{name}_key_fingerprints"] for name in (*ROLES.values(), "nvidia_stack_toolkit")))

    def judge(source: Source) -> Verdict:
        if not source["checks_signatures"]:
            return failed(f"{source['name']} checks no signatures")
        if source["is_vendors"] and source["fingerprints"] is None:
            return failed(f"{source['name']} is not limited to a key file on the host")
        strangers = [each for each in source["fingerprints"] or () if each not in pins]
        return none_of([f"{source['name']} trusts {each}, which is not pinned" for each in strangers], fine)

    try:
        sources, waivers = probes["package_trust"]["repositories"], probes["package_trust"]["waivers"]
        fine = f"all {len(sources)} enabled repositories check signatures"
        verdicts = [none_of([f"{each} lets unsigned packages in" for each in waivers], fine)]
    except Unreadable as error:
        # What older evidence has can prove a failure, and no pass.
        sources, fine, verdicts = probes.get("repositories") or [], "", [unknown(str(error))]
    for source in sources:
        try:
            verdicts.append(judge(source))
        except Unreadable as error:
            verdicts.append(unknown(str(error)))
    return worst(verdicts, "")

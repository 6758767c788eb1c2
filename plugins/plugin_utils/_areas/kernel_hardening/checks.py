"""Checks of the running kernel's modules, settings and defences. Its version is judged with the other advisories."""

from __future__ import annotations

from typing import Any

from ....module_utils._areas.kernel_hardening import dumps
from ....module_utils._areas.kernel_hardening.evidence import Evidence
from ....module_utils._areas.kernel_hardening.sysctls import RULES
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    SIDE_CHANNEL,
    NotApplicable,
    NotExamined,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    passed,
    unknown,
)

RESTING_ON = {
    "allowed_modules": ["kernel.modules"],
    "extra_modules": ["kernel.modules"],
    "skipped_sysctls": ["kernel.sysctls"],
}
OPEN_STATES = {"built_in": "built into the kernel", "loaded": "loaded", "loadable": "can be loaded"}


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {name: policy[f"kernel_hardening_{name}"] for name in RESTING_ON}


@check(
    "kernel.modules",
    "Needless kernel modules cannot be loaded",
    "medium",
    DRIVER,
    expected="Each module on the role's list is absent from the kernel, or is blocked and not loaded.",
    why="Any user can make the kernel load a protocol's module by opening a socket, and flaws in these have led from a job to root.",
    remedy=(
        "Run harden. Add a module that the host needs to kernel_hardening_allowed_modules. "
        "Switch a built-in one off at boot, as with initcall_blacklist=algif_aead_init."
    ),
    controls=("NIST CM-7", "GDPR 32(1)(b)"),
    enforced_by="kernel_hardening_block_modules",
)
def modules(probes: Evidence, policy: Policy) -> Verdict:
    found = probes["kernel"]["modules"]
    if not found:
        raise NotExamined("kernel_hardening_allowed_modules allows every module on the list")
    offences = []
    for state, words in OPEN_STATES.items():
        names = [
            f"{name} ({each['use']})" if each["use"] else name for name, each in found.items() if each["state"] == state
        ]
        offences += [f"{words}: {some(names, 30)}"] * bool(names)
    allowed = policy["kernel_hardening_allowed_modules"]
    if offences:
        return failed("; ".join(offences))
    return passed(f"none of {len(found)} can be loaded" + f"; the policy allows {some(allowed, 10)}" * bool(allowed))


@check(
    "kernel.sysctls",
    "The kernel's own defences are on",
    "medium",
    DRIVER,
    expected="Each of the role's sysctls has a safe value, and no file in sysctl.d takes that away at boot.",
    why="They hide the kernel's addresses, and close interfaces that exploits rely on and GPU jobs do not.",
    remedy="Run harden. Take out a line of your own that the finding names, or add the setting to kernel_hardening_skipped_sysctls.",
    controls=("NIST CM-6", "NIST SI-16", "GDPR 32(1)(b)"),
    enforced_by="kernel_hardening_set_sysctls",
)
def sysctls(probes: Evidence, policy: Policy) -> Verdict:
    found, offences = probes["kernel"]["sysctls"], []
    if RULES.keys() <= {*policy["kernel_hardening_skipped_sysctls"]}:
        raise NotExamined("kernel_hardening_skipped_sysctls has every setting")
    if not found:
        raise Unreadable("/proc/sys shows none of the settings")
    for name, each in found.items():
        if each["at_boot"] is not None and each["at_boot"] not in RULES[name].safe:
            offences.append(f"{each['source']} sets {name} to {each['at_boot']}")
        elif each["value"] not in RULES[name].safe:
            offences.append(f"{name} is {each['value']}")
    return none_of(offences, f"all {len(found)} have a safe value")


@check(
    "kernel.core_dumps",
    "Core dumps are kept from other users",
    "medium",
    SIDE_CHANNEL,
    expected="A dump goes where only its owner and root can read it, and CUDA is not told to dump every job's GPU memory.",
    why="A job's dump holds its model's weights, its data and its credentials.",
    remedy="Run harden. Where CUDA's dumps are on for everyone, add skip_global_memory to CUDA_COREDUMP_GENERATION_FLAGS.",
    controls=("NIST SC-4", "NIST AC-3", "GDPR 32(1)(b)"),
    enforced_by="kernel_hardening_protect_core_dumps",
)
def core_dumps(probes: Evidence, policy: Policy) -> Verdict:
    found = probes["kernel"]["dumps"]
    handler, offences = found["handler"], []
    if handler in dumps.REPORTERS:
        offences.append(f"{handler} copies each dump into a report for sharing")
    elif handler == dumps.SYSTEMD and found["storage"] == "journal":
        offences.append("systemd-coredump puts dumps into the journal")
    elif policy["kernel_hardening_discard_core_dumps"] and handler != "false":
        offences.append("processes can leave dumps, and the policy is to discard them")
    offences += [f"other users can read {some(found['exposed'], 3)}"] * bool(found["exposed"])
    offences += [f"{path} has CUDA dump the GPU memory of every job" for path in found["gpu_dumps"]]
    if offences:
        return failed("; ".join(offences))
    if handler in ("false", "true"):
        return passed("dumps are discarded")
    if handler == dumps.SYSTEMD:
        return passed("systemd-coredump keeps a dump for its owner and root")
    if handler is None:
        return passed("the kernel writes a dump for its owner alone")
    return unknown(f"dumps go to {handler}, and what that does with them is not known")


@check(
    "kernel.cpu_mitigations",
    "The processor's flaws are mitigated",
    "medium",
    SIDE_CHANNEL,
    expected="The kernel calls the processor vulnerable to nothing, in whole or in part.",
    why="Through these flaws a job reads the memory of the kernel, of other jobs and of other guests.",
    remedy=(
        "Take mitigations=off and the like off the kernel's command line, update the microcode, and reboot. "
        "`SMT vulnerable` needs mitigations=auto,nosmt, which halves the threads."
    ),
    controls=("NIST SC-39", "NIST SI-16", "GDPR 32(1)(b)"),
)
def cpu_mitigations(probes: Evidence, _policy: Policy) -> Verdict:
    flaws = probes["kernel"]["cpu_flaws"]
    offences = ["the kernel was booted with mitigations=off"] * bool(probes["kernel"]["mitigations_off"])
    for name, said in flaws.items():
        if parts := [part.strip() for part in said.split(";") if "vulnerable" in part.lower()]:
            offences.append(f"{name} ({parts[0]})")
    unsure = [
        name for name, said in flaws.items() if not said.startswith(("Not affected", "Mitigation", "KVM: Mitigation"))
    ]
    if offences or (flaws and not unsure):
        return none_of(offences, f"all {len(flaws)} that the kernel knows of are absent or mitigated")
    return unknown(f"the kernel cannot tell for {some(unsure)}" if flaws else "the kernel reports on no flaw")


@check(
    "kernel.nested_kvm",
    "Guests cannot run guests of their own",
    "medium",
    DRIVER,
    expected="KVM's option `nested` is off.",
    why="Nesting opens far more of KVM to a guest, and flaws there have let guests out.",
    remedy="Put `options kvm_intel nested=0` and `options kvm_amd nested=0` into a file in /etc/modprobe.d, and reboot.",
    controls=("NIST CM-7", "NIST SC-39"),
)
def nested_kvm(probes: Evidence, _policy: Policy) -> Verdict:
    nested = probes["kernel"]["nested"]
    if not nested.keys():
        raise NotApplicable("neither kvm_intel nor kvm_amd is loaded")
    return none_of([f"{name} allows nesting" for name, is_on in nested.items() if is_on], "nesting is off")

"""Checks for confidential computing. Only attestation is evidence: the others read what the machine says of itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....module_utils._areas.confidential.evidence import Evidence
from ....module_utils._areas.confidential.machine import guest_by_driver
from ....module_utils._core.gpu.record import Gpu
from ....module_utils._core.host import Unreadable
from ..._judge import providers
from ..._judge.base import (
    FIRMWARE,
    PHYSICAL,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    passed,
    passed_if,
    unknown,
    worst,
)
from ..._judge.each_gpu import each_gpu, hosts_own_gpus, told
from . import claims

ROLE = "gpusec_confidential_role"
CPU_NAMES = {"sev_snp": "AMD SEV-SNP", "tdx": "Intel TDX"}
NOT_ASKED = "confidential mode is off, and the policy does not ask for it"
SECRECY = ("NIST SC-4", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)")


def probe_settings(policy: Policy) -> dict[str, Any]:
    places = ("rim_dir", "rim_url", "ocsp_url", "nras_url", "key_file")
    return {"verifier": policy["gpusec_attestation"], **{name: policy[f"gpusec_attestation_{name}"] for name in places}}


def _guests_gpus(probes: Evidence, policy: Policy) -> list[Gpu]:
    if policy[ROLE] == "host":
        raise NotApplicable("a GPU's confidential state is read in the guest that has it")
    try:
        return hosts_own_gpus(probes, "nvidia")
    except NotApplicable as absence:
        if policy[ROLE]:
            raise Unreadable(f"{absence}, and only NVIDIA's are known to have a confidential mode") from None
        raise


def _each_confidential_gpu(probes: Evidence, policy: Policy, judge: Callable[[Gpu], Verdict]) -> Verdict:
    return each_gpu(
        _guests_gpus(probes, policy),
        lambda gpu: None if told(gpu)["confidential_mode"] == "off" else judge(gpu),
        "confidential mode is off",
    )


@check(
    "confidential.cpu",
    "The CPU keeps the machine's memory from its hypervisor",
    "high",
    PHYSICAL,
    expected="A guest runs under AMD SEV-SNP or Intel TDX. A host's KVM has one of them turned on.",
    why="A confidential GPU takes its keys and data from the CPU's memory, which is otherwise open to the hypervisor.",
    remedy="On the host, turn SEV-SNP or TDX on in the firmware and in KVM. Start the guest as a confidential VM.",
    controls=(*SECRECY, "NIST SI-16"),
    site_variable=ROLE,
)
def cpu(probes: Evidence, policy: Policy) -> Verdict:
    machine = probes["machine"]
    if policy[ROLE] == "host":
        kind = machine["confidential_host"]
        if not kind:
            return failed("KVM is not loaded with SEV-SNP or TDX")
        return passed(f"KVM can run {CPU_NAMES[kind]} guests")
    try:
        kind = machine["confidential_guest"]
    except Unreadable:
        kind = guest_by_driver(probes["gpus"]["gpus"])
        if not kind:
            raise
    if kind:
        return passed(f"it is an {CPU_NAMES[kind]} guest")
    if not policy[ROLE]:
        raise NotApplicable("it is no confidential VM, and the policy does not ask for one")
    return failed("nothing marks it as an SEV-SNP or TDX guest")


@check(
    "confidential.gpu_mode",
    "NVIDIA GPUs are in confidential mode, without devtools",
    "high",
    PHYSICAL,
    expected="The mode is on, or Protected PCIe.",
    why="With it off, the hypervisor and the bus see the GPU's memory. In devtools mode, debuggers and counters do.",
    remedy="Set the mode on the host with NVIDIA's gpu-admin-tools, which resets the GPU, and start the guest again.",
    controls=SECRECY,
    site_variable=ROLE,
)
def gpu_mode(probes: Evidence, policy: Policy) -> Verdict:
    def judge(gpu: Gpu) -> Verdict | None:
        mode = told(gpu)["confidential_mode"]
        if mode == "off" and not policy[ROLE]:
            return None
        cannot = ", and the GPU has none" if gpu.get("confidential_capable") is False else ""
        return passed_if(mode in ("on", "protected_pcie"), f"confidential mode is {mode}{cannot}")

    return each_gpu(_guests_gpus(probes, policy), judge, NOT_ASKED)


@check(
    "confidential.gpu_ready",
    "Confidential GPUs accept work",
    "low",
    FIRMWARE,
    expected="The ready state is set.",
    why="Until it is set, CUDA refuses to start. Where it is set after attestation, a GPU without it may have failed that.",
    remedy="Attest the GPUs, and only then run `nvidia-smi conf-compute -srs 1`. The audit never sets it.",
    controls=("NIST CM-6", "GDPR 32(1)(b)"),
    site_variable=ROLE,
)
def gpu_ready(probes: Evidence, policy: Policy) -> Verdict:
    def judge(gpu: Gpu) -> Verdict:
        is_ready = gpu.get("confidential_ready")
        if is_ready is None:
            return unknown("nvidia-smi gave no ready state")
        return passed_if(is_ready, "the GPUs are ready" if is_ready else "the GPUs are not ready")

    return _each_confidential_gpu(probes, policy, judge)


@check(
    "confidential.multi_gpu",
    "Traffic between confidential GPUs is encrypted",
    "medium",
    PHYSICAL,
    expected="The multi-GPU mode is NVLE, or none.",
    why="Hopper's Protected PCIe encrypts only what leaves the GPUs' board. NVLink, and so the NVSwitches, carry plain text.",
    remedy="Use one GPU to a guest, or Blackwell with NVLE. On Hopper, waive it if the site's physical controls suffice.",
    controls=("NIST SC-8", "NIST SC-8(1)", "HIPAA 164.312(e)(1)", "GDPR 32(1)(a)"),
    site_variable=ROLE,
)
def multi_gpu(probes: Evidence, policy: Policy) -> Verdict:
    verdicts = {
        "none": passed("no multi-GPU mode is on"),
        "nvle": passed("NVLink is encrypted (NVLE)"),
        "protected_pcie": failed("Protected PCIe leaves NVLink in plain text"),
    }

    def judge(gpu: Gpu) -> Verdict:
        mode = gpu.get("confidential_multi_gpu") or "not given"
        return verdicts.get(mode) or unknown(f"the multi-GPU mode is {mode}")

    return _each_confidential_gpu(probes, policy, judge)


@check(
    "confidential.attestation",
    "NVIDIA's verifier attests every NVIDIA GPU",
    "critical",
    FIRMWARE,
    expected="Every GPU, and under Protected PCIe every NVSwitch, has good claims that carry this audit's nonce.",
    why="Only a report that the GPU has signed shows that it is genuine, and runs NVIDIA's own firmware and driver.",
    remedy="Install NVIDIA's nvattest and set gpusec_attestation. Give no secret to a machine that fails it.",
    controls=("NIST SI-7", "NIST SI-7(9)", "NIST SR-11", "HIPAA 164.312(c)(1)", "GDPR 32(1)(d)"),
    site_variable="gpusec_attestation",
)
def attestation(probes: Evidence, policy: Policy) -> Verdict:
    gpus = _guests_gpus(probes, policy)
    if not policy["gpusec_attestation"]:
        if not policy[ROLE] and all(told(gpu)["confidential_mode"] == "off" for gpu in gpus):
            raise NotApplicable(NOT_ASKED)
        return unknown("the GPUs were not attested: set gpusec_attestation")
    nonce, results = probes["challenge"]["nonce"], probes["attestation"]
    if not nonce:
        return unknown("this audit sent no nonce")
    verdict = claims.verdict_on(results["gpus"], "gpu", nonce, len(gpus))
    if verdict.status != "pass":
        return verdict
    attested = {each.get("x-nvidia-gpu-driver-version") for each in results["gpus"]["devices"]}
    loaded = {told(gpu)["driver_version"] for gpu in gpus}
    if attested != loaded:
        return failed(f"the claims are for driver {', '.join(map(str, attested))}, which is not the one that is loaded")
    if results["switches"] is None:
        if any(gpu["confidential_multi_gpu"] == "protected_pcie" for gpu in gpus):
            return unknown("Protected PCIe trusts the NVSwitches, and there is no result for them")
        return verdict
    return worst([verdict, claims.verdict_on(results["switches"], "switch", nonce)], "")


@check(
    "confidential.provider",
    "No provider can read the machine's memory",
    "medium",
    SIDE_CHANNEL,
    expected="The machine is no rented container, and a virtual machine is a confidential one.",
    why="Who runs the kernel or the hypervisor can read what a job holds. Some controls are theirs in any case.",
    remedy="Rent a confidential VM, or accept the provider by contract. Ask them for evidence on the controls that are named.",
    controls=("NIST SA-9", "NIST SC-4", "GDPR 32(1)(b)"),
    site_variable=ROLE,
)
def provider(probes: Evidence, policy: Policy) -> Verdict:
    machine = probes["machine"]
    if not machine["provider"]:
        if machine["container"]:
            return unknown("it is a container: the kernel, driver, firmware and disks are those of whoever runs it")
        if kind := machine["confidential_guest"] or guest_by_driver(probes["gpus"]["gpus"]):
            return passed(f"it is an {CPU_NAMES[kind]} guest")
        if machine["virtual"]:
            return unknown("it is a virtual machine and not a confidential one: who runs its hypervisor can read it")
        raise NotApplicable("it shows no hypervisor, container or provider")
    known = providers.PROVIDERS[machine["provider"]]
    theirs = f"{known.name} keeps {known.keeps}"
    if machine["provider"] == "runpod":
        return failed(f"it is a Runpod pod. {theirs}")
    try:
        status = cpu.logic(probes, {**policy, ROLE: "guest"}).status
    except Unreadable:
        status = "unknown"
    kinds = {"pass": "a confidential Azure VM", "fail": "an Azure VM that is not confidential"}
    return Verdict(status, f"it is {kinds.get(status, 'an Azure VM, and may or may not be confidential')}. {theirs}")

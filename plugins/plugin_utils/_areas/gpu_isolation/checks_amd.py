"""Checks for AMD GPUs."""

from __future__ import annotations

from ..._judge.base import SIDE_CHANNEL, Policy, Probes, Verdict, check, failed, passed, passed_if, unknown
from ..._judge.each_gpu import Gpu, each_gpu, hosts_own_gpus, told, unmet_option

# The lowest MEC firmware with which amdgpu runs the cleaner shader (Linux 6.12: gfx_v9_0.c, gfx_v9_4_3.c).
CLEANER_SHADER_FROM = {"gfx90a": 88, "gfx942": 153}
WITHOUT_CLEANER_SHADER = ("gfx906", "gfx908")
ARCHITECTURE_OF = {
    "1002:738c": "gfx908",
    **dict.fromkeys(("1002:7408", "1002:740c", "1002:740f"), "gfx90a"),
    **dict.fromkeys(("1002:74a0", "1002:74a1", "1002:74a2", "1002:74a5", "1002:74b5"), "gfx942"),
}
# MI300 firmware has been seen with this bit set over an ordinary version: 32945 is 177.
VARIANT_BIT = 0x8000


@check(
    "amd.process_isolation",
    "AMD GPUs are cleaned between processes",
    "high",
    SIDE_CHANNEL,
    expected="enforce_isolation is 1 on every partition.",
    why="Otherwise a process can read what the one before it left in local memory and registers (LeftoverLocals, CVE-2023-4969).",
    remedy="Set gpu_isolation_amd_process_isolation and run harden. It needs Linux 6.12, or AMD's own driver.",
    controls=("NIST SC-4", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    strict_variable="gpu_isolation_amd_process_isolation",
)
def process_isolation(probes: Probes, _policy: Policy) -> Verdict:
    def judge(gpu: Gpu) -> Verdict:
        partitions = told(gpu, "process_isolation")
        if not partitions:
            return failed("the driver offers no enforce_isolation for this GPU")
        seen = f"enforce_isolation is {' '.join(map(str, partitions))}"
        # 2 and 3 serialise processes but clean nothing.
        if set(partitions) == {1}:
            return passed(seen)
        return unmet_option(probes["drivers"]["amdgpu"]["options"], "enforce_isolation", lambda value: value == 1, seen)

    return each_gpu(hosts_own_gpus(probes, "amd"), judge, "")


@check(
    "amd.isolation_firmware",
    "AMD firmware can clean between processes",
    "high",
    SIDE_CHANNEL,
    expected="MEC firmware is at least 88 on MI200 and 153 on MI300.",
    why="With older firmware the driver silently skips the cleaning, while enforce_isolation still reads 1.",
    remedy="Install a newer amdgpu firmware package and reboot. A GPU that cannot clean should not be shared.",
    controls=("NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    strict_variable="gpu_isolation_amd_process_isolation",
)
def isolation_firmware(probes: Probes, _policy: Policy) -> Verdict:
    def judge(gpu: Gpu) -> Verdict:
        architecture = gpu["architecture"] or ARCHITECTURE_OF.get(gpu["pci_id"])
        if architecture in WITHOUT_CLEANER_SHADER:
            return failed(f"{architecture} has no cleaner shader")
        mec = told(gpu, "firmware.mec")
        if architecture not in CLEANER_SHADER_FROM or not mec:
            return unknown(f"it is not established which firmware cleans on {architecture or gpu['pci_id']}")
        version, least = int(mec, 16) & ~VARIANT_BIT, CLEANER_SHADER_FROM[architecture]
        return passed_if(version >= least, f"MEC firmware is {version}, and {architecture} needs {least}")

    return each_gpu(hosts_own_gpus(probes, "amd"), judge, "")

"""Checks for NVIDIA's GPUs, and for AMD's."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ....module_utils._areas.gpu_isolation.evidence import Evidence, Holder
from ....module_utils._core.gpu.record import Gpu
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    FIRMWARE,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    passed,
    passed_if,
    unknown,
)
from ..._judge.each_gpu import NO_CLIENTS, each_gpu, hosts_own_gpus, mode_verdict, told, unmet_option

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
GPU_NODE = re.compile(r"/dev/nvidia[0-9]+")


def _parties(holders: Iterable[Holder]) -> set[str]:
    """Each container counts as one, since most run as root whoever started them."""
    clients = (each for each in holders if each["name"] not in NO_CLIENTS)
    return {f"container {each['container'][:12]}" if each["container"] else each["user"] for each in clients}


def _tenants(probes: Evidence, gpu: Gpu) -> list[str]:
    """Who has work on a GPU: as the driver says, or else by the nodes that they hold."""
    if gpu["device_minor"] is None:
        raise Unreadable("its device node is not known, so neither are its users")
    node, users = f"/dev/nvidia{gpu['device_minor']}", probes["gpu_users"]
    try:
        working, hidden, silence = users["working"], [], "the driver lists no process"
    except Unreadable as error:
        working, hidden, silence = [], users["hidden"], str(error)
    except KeyError:
        working, hidden, silence = [], [], "this evidence was collected before the audit asked the driver"
    if working:
        return sorted(_parties(each for each in working if node in each["devices"]))
    holders = [each for each in users["holders"] if node in each["devices"]]
    # CUDA opens the node of each GPU that it may use.
    sure = _parties(each for each in holders if len([*filter(GPU_NODE.fullmatch, each["devices"])]) == 1)
    if len(sure) < 2 <= len(possible := _parties([*holders, *hidden])):
        raise Unreadable(f"{some(sorted(possible))} may have work on it: {silence}")
    return sorted(sure)


@check(
    "nvidia.profiling",
    "Only admins can read GPU performance counters",
    "medium",
    SIDE_CHANNEL,
    expected="RmProfilingAdminOnly is 1 in the loaded driver.",
    why="The counters let one user follow what another's job is doing, down to the shape of its model.",
    remedy="Set gpu_isolation_restrict_profiling, run harden, and reboot.",
    controls=("NIST SC-4", "NIST AC-6", "GDPR 32(1)(b)"),
    strict_variable="gpu_isolation_restrict_profiling",
)
def profiling(probes: Evidence, _policy: Policy) -> Verdict:
    hosts_own_gpus(probes, "nvidia")
    if probes["drivers"]["nvidia_parameters"]["RmProfilingAdminOnly"] == 1:
        return passed("the counters need CAP_SYS_ADMIN")
    options = probes["drivers"]["nvidia"]["options"]
    return unmet_option(
        options, "NVreg_RestrictProfilingToAdminUsers", lambda value: value == 1, "every user can read the counters"
    )


@check(
    "nvidia.mps_shared",
    "MPS does not join different users",
    "high",
    SIDE_CHANNEL,
    expected="No MPS server takes clients of more than one user.",
    why="MPS is built for throughput, not isolation: one client's fault ends every client's work.",
    remedy="Start nvidia-cuda-mps-control without -multiuser-server, one for each user, or give users whole GPUs or MIG instances.",
    controls=("NIST SC-4", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def mps_shared(probes: Evidence, _policy: Policy) -> Verdict:
    gpus, daemons = hosts_own_gpus(probes, "nvidia"), probes["gpu_users"]["mps"]
    if not daemons:
        return passed("MPS is not running")
    if any(daemon["multiuser"] for daemon in daemons):
        return failed("MPS runs with -multiuser-server")

    def judge(gpu: Gpu) -> Verdict:
        users = _tenants(probes, gpu)
        return passed_if(
            len(users) < 2 or told(gpu)["mig"] == "enabled",
            f"MPS runs, and the GPU is used by {some(users) or 'nobody'}",
        )

    return each_gpu(gpus, judge, "")


@check(
    "nvidia.mig",
    "Users who share a GPU are parted by MIG",
    "medium",
    SIDE_CHANNEL,
    expected="MIG is as the policy names it, only root can configure it, and no GPU without it serves several users at once.",
    why="Without MIG, users of one GPU share its caches, its memory bandwidth and its faults.",
    remedy="Give each user whole GPUs, or set gpu_isolation_mig to enabled, run harden, and create instances.",
    controls=("NIST SC-4", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def mig(probes: Evidence, policy: Policy) -> Verdict:
    gpus = hosts_own_gpus(probes, "nvidia")
    if (probes["drivers"]["mig_config_mode"] or 0) & 0o006:
        return failed("every user can reconfigure MIG: its capability node in /dev/nvidia-caps is open")

    def judge(gpu: Gpu) -> Verdict:
        wanted, mode = policy["gpu_isolation_mig"], told(gpu)["mig"]
        named = mode_verdict("MIG", mode, gpu["mig_pending"], wanted) if wanted != "keep" else None
        if named and named.status != "pass":
            return named
        if mode == "enabled":
            return passed("MIG is enabled")
        users = _tenants(probes, gpu)
        return passed_if(
            len(users) < 2,
            f"MIG is {mode or 'not supported'}, and "
            + (f"{some(users)} share the GPU" if users[1:] else "the GPU is not shared"),
        )

    return each_gpu(gpus, judge, "")


@check(
    "nvidia.compute_mode",
    "The compute mode is the policy's",
    "low",
    SIDE_CHANNEL,
    expected="Each GPU has the mode that gpu_isolation_compute_mode names.",
    why="The mode limits how many processes share a GPU, and goes back to default at each boot.",
    remedy="Run harden, which sets the mode now and at each boot.",
    controls=("NIST CM-6",),
    enforced_by="gpu_isolation_compute_mode",
)
def compute_mode(probes: Evidence, policy: Policy) -> Verdict:
    wanted = policy["gpu_isolation_compute_mode"]
    if wanted == "keep":
        raise NotApplicable("gpu_isolation_compute_mode names no mode")
    return each_gpu(
        hosts_own_gpus(probes, "nvidia"),
        lambda gpu: passed_if(told(gpu)["compute_mode"] == wanted, f"the mode is {gpu['compute_mode']}"),
        "",
    )


@check(
    "nvidia.inforom",
    "The InfoROM's checksum holds",
    "high",
    FIRMWARE,
    expected="NVML validates the InfoROM of each GPU that has one.",
    why="The InfoROM holds the GPU's identity, ECC settings and error history. A bad checksum means a fault or a careless write.",
    remedy="Drain the host, and have the server's maker reflash or replace the GPU.",
    controls=("NIST SI-7", "NIST SI-7(1)", "GDPR 32(1)(b)"),
)
def inforom(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(gpu: Gpu) -> Verdict | None:
        is_valid = told(gpu)["firmware"].get("inforom_valid")
        return None if is_valid is None else passed("it validates") if is_valid else failed("NVML finds it corrupted")

    return each_gpu(hosts_own_gpus(probes, "nvidia"), judge, "no GPU here has an InfoROM")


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
def process_isolation(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(gpu: Gpu) -> Verdict:
        partitions = told(gpu)["process_isolation"]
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
def isolation_firmware(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(gpu: Gpu) -> Verdict:
        architecture = gpu["architecture"] or ARCHITECTURE_OF.get(gpu["pci_id"] or "")
        if architecture in WITHOUT_CLEANER_SHADER:
            return failed(f"{architecture} has no cleaner shader")
        mec = told(gpu)["firmware"].get("mec")
        if architecture not in CLEANER_SHADER_FROM or not mec:
            return unknown(f"it is not established which firmware cleans on {architecture or gpu['pci_id']}")
        version, least = int(mec, 16) & ~VARIANT_BIT, CLEANER_SHADER_FROM[architecture]
        return passed_if(version >= least, f"MEC firmware is {version}, and {architecture} needs {least}")

    return each_gpu(hosts_own_gpus(probes, "amd"), judge, "")

"""Judging a host's GPUs one by one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import cast

from ...module_utils._core.gpu.record import Gpu, WithGpus
from ...module_utils._core.host import UNREADABLE, Unreadable
from ...module_utils._core.modprobe import Option
from ...module_utils._core.text import some
from .._evidence.evidence import Observed
from .base import NotApplicable, Verdict, failed, passed, pending, unknown, worst

VENDOR_NAMES = {"nvidia": "NVIDIA ", "amd": "AMD ", None: ""}
# Daemons and monitors hold a GPU and run no work on it. The kernel cuts names to 15 characters.
NO_CLIENTS = (
    *("nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "dcgm-exporter", "nvidia-smi", "nvtop", "nvitop"),
    *("nvidia-device-p", "gpu-feature-dis", "slurmd", "slurmstepd", "nvidia-cuda-mps", "nvidia-imex", "nvidia-powerd"),
)


def gpus_of(probes: WithGpus, vendor: str | None = None) -> list[Gpu]:
    found = [gpu for gpu in probes["gpus"]["gpus"] if vendor in (None, gpu["vendor"])]
    if not found and probes["gpus"]["gaps"]:
        raise Unreadable(probes["gpus"]["gaps"][0])
    if not found:
        raise NotApplicable(f"the host has no {VENDOR_NAMES[vendor]}GPU")
    return found


def hosts_own_gpus(probes: WithGpus, vendor: str | None = None) -> list[Gpu]:
    """The GPUs that the host drives itself."""
    own = [gpu for gpu in gpus_of(probes, vendor) if "vfio" not in (gpu["driver"] or "")]
    if not own:
        raise NotApplicable(f"every {VENDOR_NAMES[vendor]}GPU is passed through to a virtual machine")
    return own


def told(gpu: Gpu) -> Gpu:
    """The same facts, in which None means that the GPU has no such thing: a field that was not read raises Unreadable."""
    if not gpu["missing"]:
        return gpu
    fields, firmware = Observed(gpu), Observed(gpu["firmware"])
    for field, reason in gpu["missing"].items():
        part, _dot, name = field.rpartition(".")
        (firmware if part else fields)[name] = {UNREADABLE: reason}
    return cast(Gpu, Observed(fields, firmware=firmware))


def each_gpu(gpus: list[Gpu], judge: Callable[[Gpu], Verdict | None], if_none: str) -> Verdict:
    """`judge` returns None for a GPU that the check does not apply to."""
    addresses: dict[Verdict, list[str]] = {}
    for gpu in gpus:
        try:
            verdict = judge(gpu)
        except Unreadable as error:
            verdict = unknown(str(error))
        if verdict:
            addresses.setdefault(verdict, []).append(gpu["pci_address"] or gpu["name"] or "a GPU")
    return worst(
        (
            verdict if len(which) == len(gpus) else Verdict(verdict.status, f"{some(which, 8)}: {verdict.observed}")
            for verdict, which in addresses.items()
        ),
        if_none,
    )


def mode_verdict(label: str, current: str | None, upcoming: str | None, wanted: str) -> Verdict | None:
    """For a mode that has a current value and one for after the next reset."""
    if current is None:
        return None
    seen = f"{label} is {current}" + (
        f", and will be {upcoming} after a reboot" if upcoming not in (None, current) else ""
    )
    return passed(seen) if current == wanted else pending(seen) if upcoming == wanted else failed(seen)


def unmet_option(options: Mapping[str, Option], name: str, is_good: Callable[[int], bool], seen: str) -> Verdict:
    """The verdict on a module that runs without a wanted option, by what its next load would get."""
    option = options.get(name)
    if not option:
        return failed(seen)
    if not is_good(option["value"]):
        return failed(f"{seen}, as {option['source']} sets {name}")
    if option["newer_than_boot"]:
        return pending(f"{seen}; {option['source']} changes that at the next reboot")
    return failed(f"{seen}, although {option['source']} set {name} before this boot: is the initramfs out of date?")

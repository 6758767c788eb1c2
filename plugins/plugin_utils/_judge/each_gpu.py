"""Judging a host's GPUs one by one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._core.host import Unreadable
from ...module_utils._core.text import some
from .base import NotApplicable, Probes, Verdict, failed, passed, pending, unknown, worst

Gpu = Mapping[str, Any]
VENDOR_NAMES = {"nvidia": "NVIDIA ", "amd": "AMD ", None: ""}


def gpus_of(probes: Probes, vendor: str | None = None) -> list[Gpu]:
    found = [gpu for gpu in probes["gpus"]["gpus"] if vendor in (None, gpu["vendor"])]
    if not found and probes["gpus"]["gaps"]:
        raise Unreadable(probes["gpus"]["gaps"][0])
    if not found:
        raise NotApplicable(f"the host has no {VENDOR_NAMES[vendor]}GPU")
    return found


def hosts_own_gpus(probes: Probes, vendor: str | None = None) -> list[Gpu]:
    """The GPUs that the host drives itself."""
    own = [gpu for gpu in gpus_of(probes, vendor) if "vfio" not in (gpu["driver"] or "")]
    if not own:
        raise NotApplicable(f"every {VENDOR_NAMES[vendor]}GPU is passed through to a virtual machine")
    return own


def told(gpu: Gpu, field: str) -> Any:
    """A field of a GPU's facts. None means that the GPU has no such thing, never that it was not read."""
    if field in gpu["missing"]:
        raise Unreadable(gpu["missing"][field])
    return gpu["firmware"].get(field.partition(".")[2]) if field.startswith("firmware.") else gpu[field]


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


def mode_verdict(gpu: Gpu, mode: str, label: str, wanted: str) -> Verdict | None:
    """For a mode that has a current value and one for after the next reset."""
    current, upcoming = told(gpu, mode), gpu[f"{mode}_pending"]
    if current is None:
        return None
    seen = f"{label} is {current}" + (
        f", and will be {upcoming} after a reboot" if upcoming not in (None, current) else ""
    )
    return passed(seen) if current == wanted else pending(seen) if upcoming == wanted else failed(seen)


def unmet_option(options: Mapping[str, Any], name: str, is_good: Callable[[int], bool], seen: str) -> Verdict:
    """The verdict on a module that runs without a wanted option, by what its next load would get."""
    option = options.get(name)
    if not option:
        return failed(seen)
    if not is_good(option["value"]):
        return failed(f"{seen}, as {option['source']} sets {name}")
    if option["newer_than_boot"]:
        return pending(f"{seen}; {option['source']} changes that at the next reboot")
    return failed(f"{seen}, although {option['source']} set {name} before this boot: is the initramfs out of date?")

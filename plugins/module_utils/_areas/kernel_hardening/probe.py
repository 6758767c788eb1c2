"""Evidence on the running kernel's modules, settings and defences."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from . import dumps, modules, sysctls
from .evidence import Kernel

CPU_FLAWS = "/sys/devices/system/cpu/vulnerabilities"


def _cpu_flaws(host: Host) -> dict[str, str]:
    return {name: host.value(f"{CPU_FLAWS}/{name}") or "" for name in host.required_names(CPU_FLAWS)}


def _mitigations_off(host: Host) -> bool:
    given = [word for word in (host.read("/proc/cmdline") or "").split() if word.startswith("mitigations=")]
    return given[-1:] == ["mitigations=off"]


def _nested(host: Host) -> dict[str, bool]:
    host.required_names("/sys/module")
    values = {name: host.value(f"/sys/module/{name}/parameters/nested") for name in ("kvm_intel", "kvm_amd")}
    return {name: value not in ("N", "0") for name, value in values.items() if value}


def kernel(host: Host, settings: Mapping[str, Any]) -> Kernel:
    if host.is_container():
        raise Unreadable("this host is a container: audit the machine that runs it")
    return {
        "modules": attempt(modules.observe, host, settings),
        "sysctls": attempt(sysctls.observe, host, settings["skipped_sysctls"]),
        "dumps": attempt(dumps.observe, host),
        "cpu_flaws": attempt(_cpu_flaws, host),
        "mitigations_off": attempt(_mitigations_off, host),
        "nested": attempt(_nested, host),
    }


PROBES: Probes = {"kernel": kernel}

"""What the probe hands to the checks."""

from __future__ import annotations

from typing import TypedDict


class Module(TypedDict):
    # absent, blocked, loadable, loaded, built_in, or switched_off for one that is built in and never started.
    state: str
    # Why `harden` leaves it alone, if it does.
    use: str | None


class Sysctl(TypedDict):
    value: int
    # What the files in sysctl.d give it at boot, and which has the last word.
    at_boot: int | None
    source: str | None


class Dumps(TypedDict):
    # The program that the kernel pipes a dump to. None if it writes a file.
    handler: str | None
    # systemd-coredump's setting.
    storage: str
    # Dumps that others than their owner and root can read.
    exposed: list[str]
    # Files that turn CUDA's dumps of GPU memory on for everyone.
    gpu_dumps: list[str]


class Kernel(TypedDict):
    modules: dict[str, Module]
    sysctls: dict[str, Sysctl]
    dumps: Dumps
    # The kernel's own words on each of the processor's flaws.
    cpu_flaws: dict[str, str]
    mitigations_off: bool
    # For each loaded KVM module, whether guests may run guests.
    nested: dict[str, bool]


class Evidence(TypedDict):
    kernel: Kernel

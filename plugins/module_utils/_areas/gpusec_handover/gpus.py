"""Resetting NVIDIA's GPUs, and cleaning or resetting AMD's."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..._core import systemd
from ..._core.clock import wait_until
from ..._core.enforcement import Enforcement, Refused
from ..._core.flashing import flashes
from ..._core.gpu import amd_sysfs, health, nvidia, pci
from ..._core.gpu.modes import set_nvidia_modes
from ..._core.gpu.pause import TELEMETRY_TIMER
from ..._core.host import Host, Unreadable
from ..._core.processes import TELEMETRY_UNIT, list_processes
from ..._core.text import some
from . import services
from .leftovers import service_of

RESET_SECONDS = 600
# A monitor that runs nvidia-smi holds the GPUs for a moment.
PAUSES = (0, 2, 5)
# amd-smi exits 0 also when the reset fails.
AMD_CONFIRMATION = "Successfully reset GPU"


class Plan(NamedTuple):
    # Each has PCI addresses.
    nvidia: list[str]
    amd_to_clean: list[str]
    amd_to_reset: list[str]
    passed_through: list[str]
    # The services that hold a GPU which is to be reset.
    units: list[str]


def _holding_units(host: Host, prefixes: tuple[str, ...]) -> list[str]:
    units, others = [], []
    for process in list_processes(host):
        if process.name != "nvidia-smi" and any(each.startswith(prefixes) for each in process.gpu_devices()):
            # One that was started by hand is in the group of sshd or cron.
            if (unit := service_of(process)) and process.parent == 1 and not process.container():
                units.append(unit)
            else:
                others.append(f"{process.name} ({process.pid})")
    if others:
        raise Refused(
            f"No GPU can be reset while {some(others)} holds one, and it is not a service that could be restarted. "
            "Stop it, or set gpusec_handover_gpus to leave."
        )
    return units


def plan(host: Host, method: str) -> Plan:
    found = Plan([], [], [], [], [])
    for vendor, gpus in pci.list_gpus(host).items():
        for gpu in gpus:
            address = gpu["pci_address"]
            if "vfio" in (gpu["driver"] or ""):
                found.passed_through.append(address)
            elif problem := pci.driver_problem(gpu, pci.DRIVERS[vendor]):
                raise Refused(f"GPU {address} cannot be reset, since {problem}.")
            elif vendor == "nvidia":
                found.nvidia.append(address)
            elif method == "auto" and host.exists(f"{pci.DEVICES}/{address}/run_cleaner_shader"):
                found.amd_to_clean.append(address)
            else:
                found.amd_to_reset.append(address)
    for addresses, tool in ((found.nvidia, "nvidia-smi"), (found.amd_to_reset, "amd-smi")):
        if addresses and not host.which(tool):
            raise Refused(
                f"{some(addresses)} cannot be reset without {tool}. Install it, or set gpusec_handover_gpus to leave."
            )
    prefixes = ("/dev/nvidia",) * bool(found.nvidia) + ("/dev/kfd", "/dev/dri/") * bool(found.amd_to_reset)
    found.units.extend(_holding_units(host, prefixes))
    return found


def _refuse_if_flashing(host: Host) -> None:
    """Asked again at the last moment, since stopping the services can take minutes."""
    if found := flashes(host):
        raise Refused(f"No GPU is reset while {some(found)}.")


def _reset(run: Enforcement, argv: list[str], confirmation: str = "") -> None:
    if not run.change(" ".join(argv)):
        return
    for pause in PAUSES:
        time.sleep(pause)
        _refuse_if_flashing(run.host)
        done = run.host.run(argv, RESET_SECONDS)
        if not done.status and confirmation in done.stdout:
            return
    outcome = f"exited {done.status}" if done.status else "did not confirm the reset"
    raise Refused(f"`{' '.join(argv)}` {outcome}: {done.complaint}")


def _one_of_each_hive(host: Host, addresses: list[str]) -> list[str]:
    """The driver resets all the GPUs of an XGMI hive together."""
    first: dict[str, str] = {}
    for address in addresses:
        hive = host.value(f"{pci.DEVICES}/{address}/xgmi_hive_info/xgmi_hive_id")
        first.setdefault(hive if hive and hive != "0" else address, address)
    return list(first.values())


def _reset_nvidia(run: Enforcement, modes: Mapping[str, str]) -> str:
    with_mig = [gpu["pci_address"] for gpu in nvidia.query(run.host) if gpu.get("mig") == "enabled"]
    if with_mig and run.change("destroy the MIG instances"):
        # Both fail where there is none. The reset fails for one that is in its way.
        for option in ("--destroy-compute-instance", "--destroy-gpu-instance"):
            run.host.run(["nvidia-smi", "mig", option])
    # The reset brings ECC into force, and may lose the other modes. It takes all GPUs at once, as older NVSwitches need.
    set_nvidia_modes(run, {mode: value for mode, value in modes.items() if mode == "ecc"})
    _reset(run, ["nvidia-smi", "--gpu-reset"])
    set_nvidia_modes(run, {mode: value for mode, value in modes.items() if mode != "ecc"})
    return f"; the MIG instances of {', '.join(with_mig)} are gone, and are not made again" * bool(with_mig)


def _run_cleaner_shader(run: Enforcement, address: str) -> None:
    partitions = amd_sysfs.read_gpu(run.host, address).get("process_isolation")
    if not partitions:
        raise Refused(f"GPU {address} does not tell how many partitions it has. Set gpusec_handover_gpus to reset.")
    for index in range(len(partitions)):
        if run.change(f"run the cleaner shader on partition {index} of {address}"):
            with open(run.host.path(f"{pci.DEVICES}/{address}/run_cleaner_shader"), "w", encoding="ascii") as file:
                file.write(f"{index}\n")


def _wait_until_back(host: Host, before: Mapping[str, Any], seconds: float) -> None:
    def problems() -> list[str]:
        try:
            return health.problems({**before, "boot": ""}, health.read(host), {})
        except Unreadable as error:
            return [str(error)]

    if not wait_until(lambda: not problems(), seconds) and (left := problems()):
        raise Refused(f"After the reset, {some(left, 4)}.")


def clean(run: Enforcement, found: Plan, modes: Mapping[str, str], seconds: float) -> str:
    said, before = [], health.read(run.host)
    has_gpus = bool(found.nvidia or found.amd_to_reset or found.amd_to_clean)
    with services.stopped(run, [*found.units, *[TELEMETRY_TIMER] * has_gpus]):
        # A collection that has begun is not `active`. The timer starts the next one.
        if has_gpus and systemd.is_running(run.host) and run.host.exists(f"{systemd.UNIT_FOLDERS[0]}/{TELEMETRY_UNIT}"):
            run.run(["systemctl", "stop", "--", TELEMETRY_UNIT])
        _refuse_if_flashing(run.host)
        if found.nvidia:
            said.append(f"reset {', '.join(found.nvidia)}{_reset_nvidia(run, modes)}")
        for address in _one_of_each_hive(run.host, found.amd_to_reset):
            _reset(run, ["amd-smi", "reset", "--gpureset", "--gpu", address], AMD_CONFIRMATION)
        for address in found.amd_to_clean:
            _run_cleaner_shader(run, address)
    if not run.check_mode:
        _wait_until_back(run.host, before, seconds)
    said += [f"reset {', '.join(found.amd_to_reset)}"] * bool(found.amd_to_reset)
    said += [f"cleared the registers and local memory of {', '.join(found.amd_to_clean)}"] * bool(found.amd_to_clean)
    return "; ".join(said) or "the host drives none"

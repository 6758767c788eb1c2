"""Setting the NVIDIA GPUs' ECC, MIG and compute modes."""

from __future__ import annotations

import contextlib

from ..enforcement import Enforcement, Refused
from . import cdi, nvidia
from .pause import collector_paused

SWITCH = {"enabled": "1", "disabled": "0"}
MODES = ("ecc", "mig", "compute_mode")


def set_nvidia_modes(run: Enforcement, wanted: dict[str, str], only: str = "") -> None:
    """`wanted` maps some of MODES to a value. `only` is the address of one GPU."""
    if not nvidia.loaded_version(run.host):
        run.note("left_out", "set the NVIDIA GPUs' modes", "the driver is not loaded")
        return
    has_changed_mig = False
    for gpu in (each for each in nvidia.query(run.host) if only in ("", each["pci_address"])):
        for mode, flag, check in (
            ("ecc", "-e", "gpu.ecc"),
            ("mig", "-mig", "nvidia.mig"),
            ("compute_mode", "-c", "nvidia.compute_mode"),
        ):
            if mode not in wanted or gpu.get(mode) == gpu.get(f"{mode}_pending", gpu.get(mode)) == wanted[mode]:
                continue
            step = f"set {mode} to {wanted[mode]} on {gpu['pci_address']}"
            if mode in gpu["missing"]:
                raise Refused(f"cannot {step}: {gpu['missing'][mode]}")
            if gpu.get(mode) is None:
                run.note("left_out", step, "this GPU has no such mode")
            elif gpu.get(f"{mode}_pending") == wanted[mode]:
                run.defer(step, "it takes effect at the next reboot")
            elif run.may_disrupt(step, [check]):
                value = SWITCH.get(wanted[mode], wanted[mode].upper())
                run.keep(mode, gpu["pci_address"], gpu.get(f"{mode}_pending") or gpu.get(mode), wanted[mode])
                if mode == "mig":
                    cdi.mark_outdated(run)
                with contextlib.nullcontext() if run.check_mode else collector_paused(run.host):
                    run.run(["nvidia-smi", "-i", gpu["pci_address"], flag, value])
                has_changed_mig |= mode == "mig"
                if mode == "ecc" and gpu["ecc"] != wanted["ecc"]:
                    run.defer(step, "it takes effect at the next reboot")
    try:
        if has_changed_mig or cdi.is_outdated(run.host):
            cdi.refresh(run, has_changed_mig)
    finally:
        # An A100 that something holds changes its mode only at the reboot.
        changed = nvidia.query(run.host) if has_changed_mig and not run.check_mode else []
        if any(each.get("mig") not in (None, wanted["mig"]) for each in changed if only in ("", each["pci_address"])):
            cdi.regenerate_at_next_boot(run)

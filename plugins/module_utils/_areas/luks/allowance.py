"""An allowance is a key slot that the TPM unseals whatever it has measured, kept while new firmware takes effect."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..._core.host import Host
from ..._core.state import firmware
from .header import Binding
from .keyring import is_measured

ALLOWANCE = "allowance"


class Allowance(NamedTuple):
    method: str
    settings: dict[str, Any]
    # The boot in which the firmware was written. The allowance outlasts that boot at least.
    boot: str


def boot_id(host: Host) -> str:
    return host.boot_id() or "unknown"


def kind_of(binding: Binding) -> str:
    return ALLOWANCE if binding.allowed_in else binding.method


def awaited_since(host: Host) -> str | None:
    """The boot in which firmware was written that has yet to take effect."""
    this_boot, entries = boot_id(host), firmware.read(host)
    boots = [entries[name].get("boot") or this_boot for name in firmware.in_state(host, "flashing", "staged")]
    return this_boot if this_boot in boots else next(iter(boots), None)


def for_methods(methods: dict[str, Any], held: Binding | None, boot: str) -> Allowance:
    measured = [method for method, settings in methods.items() if is_measured(method, settings)]
    method = held.method if held and held.method in measured else "tpm2" if "tpm2" in measured else measured[0]
    # An HSM stays in the way: only the seal on its PIN is loosened.
    return Allowance(method, {**methods[method], "sealing": {"pcrs": []}} if method == "pkcs11" else {"pcrs": []}, boot)

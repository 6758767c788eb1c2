"""Whether the host booted under Secure Boot."""

from __future__ import annotations

from .host import Host, Unreadable

EFI_VARIABLES = "/sys/firmware/efi/efivars"
SECURE_BOOT = "SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
SHIM_VALIDATION_OFF = "MokSBStateRT-605dab50-e046-4300-abb6-3dd810dd8b23"


def secure_boot(host: Host) -> str:
    def is_set(variable: str) -> bool:
        # Four bytes of attributes come before the value.
        return (host.read_bytes(f"{EFI_VARIABLES}/{variable}") or b"")[4:5] == b"\x01"

    if "efi" not in host.required_names("/sys/firmware"):
        return "no_uefi"
    if not host.names(EFI_VARIABLES):
        raise Unreadable(f"efivarfs is not mounted at {EFI_VARIABLES}")
    return "off" if not is_set(SECURE_BOOT) else "shim_validation_off" if is_set(SHIM_VALIDATION_OFF) else "on"

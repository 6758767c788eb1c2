"""What the firmware's SMBIOS table says of the machine."""

from __future__ import annotations

from .host import Host, Unreadable

# The types of the structures that describe a way to the BMC.
IPMI, REDFISH = 38, 42


def smbios_types(table: bytes) -> set[int]:
    """Each structure is a type, a length, that many bytes in all, and strings that end in two zeros."""
    types, offset = set(), 0
    while offset + 4 <= len(table) and table[offset + 1] >= 4:
        types.add(table[offset])
        offset = table.find(b"\0\0", offset + table[offset + 1]) + 2
        if offset == 1:
            break
    return types


def bmc_interfaces(host: Host) -> list[int]:
    table = host.read_bytes("/sys/firmware/dmi/tables/DMI")
    if not table:
        raise Unreadable("the firmware's SMBIOS table is not visible")
    return sorted(smbios_types(table) & {IPMI, REDFISH})


def identity(host: Host) -> dict[str, str]:
    return {key: host.value(f"/sys/class/dmi/id/product_{key}") or "" for key in ("serial", "uuid")}

"""Whether a BMC is this host's. A slip in the inventory would flash a machine that is busy, or judge another's BMC."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.enforcement import Refused
from ...module_utils._core.text import some
from .redfish import Bmc

PLACEHOLDER = re.compile(
    r"(?i).{0,3}|(.)(\1|-)*|0?123456789\d*|03000200-0400-0500-0006-000700080009|.*(o\.?e\.?m|default|specified|serial|unknown|none).*"
)


def _real(value: object) -> set[str]:
    text = str(value or "").strip().lower()
    return set() if PLACEHOLDER.fullmatch(text) else {text}


def _uuids(value: object) -> set[str]:
    """Both ways to read it, since firmwares disagree on the byte order of the first three fields."""
    try:
        parsed = [uuid.UUID(each) for each in _real(value)]
    except ValueError:
        return set()
    return {str(each) for one in parsed for each in (one, uuid.UUID(bytes_le=one.bytes))}


def own_system(bmc: Bmc, identity: Mapping[str, str], vouched: str) -> dict[str, Any]:
    """The sleds of a chassis can share its serial number, so where both sides have a UUID, that decides."""
    own_uuids = _uuids(identity["uuid"])
    told: list[str] = []
    for link in bmc.members("/redfish/v1/Systems"):
        system = bmc.get(link)
        names = [str(system[key]).strip() for key in ("SerialNumber", "UUID", "SKU") if system.get(key)]
        lowered, uuids = {each.lower() for each in names}, _uuids(system.get("UUID"))
        is_own = own_uuids & uuids if own_uuids and uuids else _real(identity["serial"]) & lowered
        if is_own or (vouched and vouched.lower() in lowered):
            return system
        told += names
    own = sorted(_real(identity["serial"]) | _real(identity["uuid"]))
    raise Refused(
        f"{bmc.name} manages {some(told) or 'no system that it names'}, but this host is "
        f"{some(own) or 'of no known serial number'}. Correct {bmc.variable}.url, or if that is right, set "
        f"{bmc.variable}.system_serial for this host."
    )

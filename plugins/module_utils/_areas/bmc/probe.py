"""Evidence on the BMC, as the host sees it. No password is tried."""

from __future__ import annotations

import re
from typing import Any

from ..._core import smbios
from ..._core.host import Host, attempt
from ..._core.permissions import Permissions
from . import ipmi
from .evidence import Bmc

# A BMC poses as a USB network adapter of one of the standard kinds.
USB_NETWORK_DRIVERS = ("cdc_ether", "cdc_ncm", "cdc_eem", "cdc_subset", "rndis_host")
INTERFACES = {smbios.IPMI: "ipmi", smbios.REDFISH: "redfish"}


def _devices(host: Host) -> list[str]:
    flat = [f"/dev/{name}" for name in host.required_names("/dev") if re.fullmatch(r"ipmi\d+", name)]
    return flat + [f"{folder}/0" for folder in ("/dev/ipmi", "/dev/ipmidev") if host.exists(f"{folder}/0")]


def _usb_links(host: Host) -> list[str]:
    folders = {name: f"/sys/class/net/{name}/device" for name in host.names("/sys/class/net") or ()}
    return [
        name
        for name, folder in folders.items()
        if (host.link(f"{folder}/driver") or "").rpartition("/")[2] in USB_NETWORK_DRIVERS
    ]


def bmc(host: Host, settings: dict[str, Any]) -> Bmc:
    devices, permissions = _devices(host), Permissions(host)
    number = int(re.sub(r"\D", "", devices[0])) if devices else None
    return {
        "devices": {path: permissions.openers(path) for path in devices},
        "offered": attempt(lambda: [INTERFACES[each] for each in smbios.bmc_interfaces(host)]),
        "usb_links": attempt(_usb_links, host),
        "channels": None if number is None else attempt(ipmi.open_channels, host, number),
        "identity": attempt(smbios.identity, host) if settings["url"] else {},
    }


PROBES = {"bmc": bmc}

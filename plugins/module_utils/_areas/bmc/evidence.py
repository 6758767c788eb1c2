"""What the probe, and the controller's look by Redfish, hand to the checks."""

from __future__ import annotations

from typing import TypedDict


class Channel(TypedDict):
    """A network channel on which IPMI is on, now or after the BMC's next start."""

    number: int
    takes_cipher_zero: bool
    # The privilege levels that need no authentication.
    open_levels: list[str]
    # The numbers of the accounts that have no name and can log in.
    nameless: list[int]


class Bmc(TypedDict):
    # By IPMI device, who besides root can open it, and how.
    devices: dict[str, dict[str, str]]
    # The interfaces that the firmware's SMBIOS table names: ipmi, redfish.
    offered: list[str]
    usb_links: list[str]
    # None with no device to ask through.
    channels: list[Channel] | None
    identity: dict[str, str]


class Redfish(TypedDict):
    is_ipmi_on: bool
    anonymous: list[str]
    # Each host interface that is on, with what it lets the host do.
    host_interfaces: list[str]


class Evidence(TypedDict):
    bmc: Bmc
    # None where the policy names no BMC.
    redfish: Redfish | None

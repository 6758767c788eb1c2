"""Checks for the BMC, from what it tells the host and what it tells the controller. `harden` fixes none."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from ....module_utils._areas.bmc.evidence import Channel, Evidence, Redfish
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    FIRMWARE,
    REMOTE_API,
    NotApplicable,
    NotExamined,
    Policy,
    Verdict,
    check,
    closed_to_users,
    failed,
    none_of,
    or_unknown,
    passed,
    unknown,
    worst,
)
from . import reading

CONTROLLER_PROBES = {"redfish": reading.redfish}
LOGINS = ("NIST IA-2", "NIST AC-17", "HIPAA 164.312(d)", "GDPR 32(1)(b)")
IPMI_OFF = "IPMI over the network is off"


def probe_settings(policy: Policy) -> dict[str, Any]:
    return {"url": policy["gpusec_bmc"]["url"]}


def _require_a_sign(probes: Evidence, policy: Policy) -> None:
    """A BMC that is closed to its host cannot be told from none."""
    found = probes["bmc"]
    with contextlib.suppress(Unreadable):
        if found["offered"]:
            return
    if not (found["devices"] or found["usb_links"] or policy["gpusec_bmc"]["url"]):
        raise NotExamined("the host sees no BMC, and gpusec_bmc names none")


def _in_band(probes: Evidence, judge: Callable[[Channel], Verdict]) -> Verdict:
    channels = probes["bmc"]["channels"]
    if channels is None:
        return unknown("the host has no IPMI device to ask through")
    return worst([or_unknown(functools.partial(judge, each)) for each in channels] or [passed(IPMI_OFF)], "")


def _told(probes: Evidence, policy: Policy) -> Redfish | None:
    return probes["redfish"] if policy["gpusec_bmc"]["url"] else None


def _by_redfish(probes: Evidence, policy: Policy) -> Verdict:
    if not (found := _told(probes, policy)):
        return unknown("gpusec_bmc is not set")
    return failed("Redfish says that IPMI is on") if found["is_ipmi_on"] else passed(IPMI_OFF)


def _of_ipmi(probes: Evidence, policy: Policy, judge: Callable[[Channel], Verdict]) -> Verdict:
    """Redfish shows none of IPMI's settings, and can only say that it is off."""
    seen = or_unknown(lambda: _in_band(probes, judge))
    told = or_unknown(lambda: _by_redfish(probes, policy))
    if seen == passed(IPMI_OFF) and told.status == "fail":
        return unknown(f"{told.observed}, on no channel that the host is shown")
    if seen.status != "unknown":
        return seen
    return told if told.status == "pass" else unknown(f"{seen.observed}; {told.observed}")


def _cipher_zero(channel: Channel) -> Verdict:
    if channel["takes_cipher_zero"]:
        return failed(f"channel {channel['number']} takes cipher suite 0")
    return passed(f"channel {channel['number']} has cipher suite 0 turned off")


@check(
    "bmc.cipher_zero",
    "The BMC has cipher suite 0 turned off",
    "critical",
    REMOTE_API,
    expected="No network channel of the BMC takes IPMI's cipher suite 0.",
    why="With it, an account's name is enough to log in, and so to control the power, the console and the boot media.",
    remedy="Turn IPMI over the network off, or put an X in suite 0's place with `ipmitool lan set CHANNEL cipher_privs`.",
    controls=LOGINS,
)
def cipher_zero(probes: Evidence, policy: Policy) -> Verdict:
    _require_a_sign(probes, policy)
    return _of_ipmi(probes, policy, _cipher_zero)


def _anonymous(channel: Channel) -> Verdict:
    name, good = f"channel {channel['number']}", "every IPMI login needs a name and a password"
    parts = (
        lambda: none_of([f"{name} takes the nameless account {each}" for each in channel["nameless"]], good),
        lambda: none_of([f"{name} asks no password of the {each} level" for each in channel["open_levels"]], good),
    )
    return worst(map(or_unknown, parts), "")


@check(
    "bmc.anonymous",
    "Nobody logs in to the BMC anonymously",
    "high",
    REMOTE_API,
    expected="The BMC has no enabled account without a name, and IPMI's authentication type NONE is off.",
    why="Either lets in whoever reaches the BMC's address.",
    remedy="Run `ipmitool user disable NUMBER` for the account, and `ipmitool lan set CHANNEL auth LEVEL MD5` for the level.",
    controls=("NIST AC-2", *LOGINS),
)
def anonymous(probes: Evidence, policy: Policy) -> Verdict:
    _require_a_sign(probes, policy)

    def by_redfish() -> Verdict:
        accounts = found["anonymous"] if (found := _told(probes, policy)) else []
        return none_of([f"Redfish lists the nameless account {each}" for each in accounts], "each account has a name")

    return worst(
        [_of_ipmi(probes, policy, _anonymous), *[or_unknown(by_redfish)] * bool(policy["gpusec_bmc"]["url"])], ""
    )


@check(
    "bmc.ipmi_over_lan",
    "The BMC takes no IPMI over the network",
    "medium",
    REMOTE_API,
    expected="IPMI is off on each of the BMC's network channels.",
    why="IPMI 2.0 hands a hash of an account's password to whoever asks for it (CVE-2013-4786).",
    remedy="Move power control to Redfish, and then run `ipmitool lan set CHANNEL access off`, or turn IPMI off in the BMC's settings.",
    controls=("NIST CM-7", "NIST AC-17", "NIST IA-5", "GDPR 32(1)(b)"),
)
def ipmi_over_lan(probes: Evidence, policy: Policy) -> Verdict:
    _require_a_sign(probes, policy)
    both = [
        or_unknown(lambda: _in_band(probes, lambda channel: failed(f"IPMI is on for channel {channel['number']}"))),
        or_unknown(lambda: _by_redfish(probes, policy)),
    ]
    # Either is enough to tell.
    return worst([each for each in both if each.status != "unknown"] or both, "")


@check(
    "bmc.host_interface",
    "The host has no network link to its BMC",
    "medium",
    FIRMWARE,
    expected="The BMC's host interface is off, and the host has no USB network link to it.",
    why="Any user of the host reaches the BMC's web server over that link, past the management network's firewall.",
    remedy="Turn the host interface off in the BMC. Its maker may call it USB NIC, LAN over USB or OS pass-through.",
    controls=("NIST CM-7", "NIST SC-7", "NIST SI-7(10)", "GDPR 32(1)(b)"),
)
def host_interface(probes: Evidence, policy: Policy) -> Verdict:
    _require_a_sign(probes, policy)

    def by_links() -> Verdict:
        links = probes["bmc"]["usb_links"]
        return none_of(
            [f"{name} is a USB network link, as to a BMC" for name in links], "the host has no USB network link"
        )

    def by_the_bmc() -> Verdict:
        if found := _told(probes, policy):
            return none_of(found["host_interfaces"], "Redfish shows no host interface that is on")
        offered = ["the firmware offers a Redfish host interface"] * ("redfish" in probes["bmc"]["offered"])
        return none_of(offered, "the firmware offers no Redfish host interface")

    return worst(map(or_unknown, (by_links, by_the_bmc)), "")


@check(
    "bmc.device_access",
    "Only root can open the BMC's device",
    "high",
    FIRMWARE,
    expected="Nobody but root can open /dev/ipmi0.",
    why="The BMC asks for no password there, so whoever opens it can make themselves an administrator of the BMC.",
    remedy="Run `chmod 600 /dev/ipmi0`, and remove the rule that opens it from /etc/udev/rules.d.",
    controls=("NIST AC-3", "NIST AC-6(10)", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def device_access(probes: Evidence, _policy: Policy) -> Verdict:
    if not (devices := probes["bmc"]["devices"]):
        raise NotApplicable("the host has no IPMI device")
    return closed_to_users(devices, f"only root can open {some(list(devices))}")

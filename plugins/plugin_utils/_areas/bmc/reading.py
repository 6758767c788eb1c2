"""The BMC's settings, read by Redfish from the controller with the site's own account."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ....module_utils._areas.bmc.evidence import Redfish
from ....module_utils._core.enforcement import Refused
from ....module_utils._core.host import Unreadable, attempt
from ....module_utils._core.parallel import failure, side_by_side
from ..._core.bmc_identity import own_system
from ..._core.redfish import Bmc

VARIABLE = "gpusec_bmc"


def _link(resource: Mapping[str, Any], name: str) -> str | None:
    target = resource.get(name)
    return target.get("@odata.id") if isinstance(target, dict) else None


def _each(bmc: Bmc, link: str | None) -> list[dict[str, Any]]:
    return [bmc.get(member) for member in bmc.members(link)]


def _is_ipmi_on(bmc: Bmc, managers: list[dict[str, Any]]) -> bool:
    protocols = [bmc.get(link).get("IPMI") for each in managers if (link := _link(each, "NetworkProtocol"))]
    # An HGX board's manager is listed beside the server's own, and has no IPMI.
    said = [each.get("ProtocolEnabled") for each in protocols if isinstance(each, dict)]
    if True not in said and {*said} != {False}:
        raise Unreadable(f"{bmc.name} does not say whether IPMI is on")
    return True in said


def _anonymous(bmc: Bmc, _managers: list[dict[str, Any]]) -> list[str]:
    if not (link := _link(bmc.get("/redfish/v1/AccountService"), "Accounts")):
        raise Unreadable(f"{bmc.name} does not list its accounts")
    accounts = _each(bmc, link)
    found = [
        str(each.get("Id"))[:40]
        for each in accounts
        if each.get("Enabled") is not False
        and each.get("RoleId") not in (None, "", "None", "NoAccess")
        and str(each.get("UserName") or "").lower() in ("", "anonymous")
    ]
    # An account that may not manage others is shown only itself.
    if not found and len(accounts) < 2 and not any(each.get("RoleId") == "Administrator" for each in accounts):
        raise Unreadable(f"{bmc.name} shows this account no others")
    return found


def _described(interface: Mapping[str, Any]) -> str:
    bootstrapping = interface.get("CredentialBootstrapping") or {}
    ways = ["needs no login"] * ("AuthNone" in (interface.get("AuthenticationModes") or ()))
    ways += ["hands the host an account"] * bool(bootstrapping.get("Enabled") or bootstrapping.get("EnableAfterReset"))
    return f"host interface {str(interface.get('Id'))[:40]} {' and '.join(['is on', *ways])}"


def _host_interfaces(bmc: Bmc, managers: list[dict[str, Any]]) -> list[str]:
    interfaces = [each for manager in managers for each in _each(bmc, _link(manager, "HostInterfaces"))]
    return [_described(each) for each in interfaces if each.get("InterfaceEnabled") is not False]


def _unless_refused(read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except Refused as error:
        raise Unreadable(str(error)) from None


def _read(account: Mapping[str, str], identity: Mapping[str, str]) -> Redfish:
    bmc = Bmc(account["url"], account["username"], account["password"], account["ca_file"], VARIABLE)
    # A wrong password ends the reading here, at its first request.
    own_system(bmc, {name: str(identity.get(name, "")) for name in ("serial", "uuid")}, account["system_serial"])
    if not (managers := _each(bmc, "/redfish/v1/Managers")):
        raise Unreadable(f"{bmc.name} lists no manager")
    return {
        "is_ipmi_on": attempt(_unless_refused, _is_ipmi_on, bmc, managers),
        "host_interfaces": attempt(_unless_refused, _host_interfaces, bmc, managers),
        "anonymous": attempt(_unless_refused, _anonymous, bmc, managers),
    }


def redfish(probes: Mapping[str, Any], policy: Mapping[str, Any]) -> Redfish | None:
    if not policy[VARIABLE]["url"]:
        return None
    # A slow BMC must not use up the time in which the host's own evidence is to be stored.
    seconds = min(2 * policy["gpusec_tool_timeout"], policy["gpusec_host_timeout"] / 4)
    reader = {"the BMC": lambda: _unless_refused(_read, policy[VARIABLE], probes["bmc"].get("identity", {}))}
    found: Redfish = side_by_side(reader, seconds)["the BMC"]
    if why := failure(found):
        raise Unreadable(why)
    return found

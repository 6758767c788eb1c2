"""The variables of docker_hardening, most of which are the remote API's."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping
from typing import Any

from ..._core import certificates
from ..._core.errors import Invalid

SWITCH = "docker_hardening_remote_api"
CLIENTS = f"{SWITCH}_client_ca_file"


def _address(policy: Mapping[str, Any]) -> str:
    written, port = policy[f"{SWITCH}_address"], policy[f"{SWITCH}_port"]
    try:
        address = ipaddress.ip_address(written if "%" not in written else "")
    except ValueError:
        raise Invalid(f"{SWITCH}_address must be an IP address, not {written[:80]!r}.") from None
    if address.is_loopback:
        raise Invalid(f"{SWITCH}_address is on loopback, where Docker's Unix socket already serves. Name another.")
    if not 1 <= port <= 65535:
        raise Invalid(f"{SWITCH}_port must be from 1 to 65535, not {port}.")
    return f"tcp://[{address}]:{port}" if address.version == 6 else f"tcp://{address}:{port}"


def _clients(policy: Mapping[str, Any]) -> str:
    if not policy["gpusec_tls_ca_file"]:
        raise Invalid(f"{SWITCH} needs gpusec_tls_ca_file, so that the host has a certificate to present.")
    if not policy[CLIENTS]:
        raise Invalid(f"{SWITCH} needs {CLIENTS}: a CA that signs only for those who may be root on the host.")
    clients = certificates.authorities(policy[CLIENTS], CLIENTS)
    for name in ("gpusec_tls_ca_file", "gpusec_tls_issuer_file"):
        if policy[name] and certificates.can_vouch_for(clients, certificates.authorities(policy[name], name)):
            raise Invalid(
                f"{CLIENTS} holds a CA of {name}, or one above it. Every host's certificate would then be root on every "
                "other host. Make a separate CA for Docker's clients, and put only that in the file."
            )
    return clients


def _remote_api_problems(policy: dict[str, Any]) -> Iterator[str]:
    """If the switch is on, it becomes the API's `address` and the certificates of its `clients`' CA."""
    needed = (f"{SWITCH}_address", f"{SWITCH}_port", CLIENTS, "gpusec_tls_ca_file", "gpusec_tls_issuer_file")
    if not policy.get(SWITCH) or not all(name in policy for name in needed):
        return
    if not policy.get("docker_hardening_close_tcp", True):
        yield f"{SWITCH} takes the place of any open TCP socket, so docker_hardening_close_tcp must be on."
    settled = {}
    for key, read in (("address", _address), ("clients", _clients)):
        try:
            settled[key] = read(policy)
        except Invalid as error:
            yield from error.problems
    policy[SWITCH] = settled


def problems(policy: dict[str, Any]) -> Iterator[str]:
    for limit in policy.get("docker_hardening_default_ulimits", ()):
        if limit["hard"] != -1 and not 0 <= limit["soft"] <= limit["hard"]:
            yield f"docker_hardening_default_ulimits: the soft limit of {limit['name']} must be from 0 to its hard limit."
    if policy.get("docker_hardening_log_options") and not policy.get("docker_hardening_log_driver"):
        yield "docker_hardening_log_options needs docker_hardening_log_driver, the driver that the options are for."
    yield from _remote_api_problems(policy)

"""The check of who can use Docker's API over the network, by asking it."""

from __future__ import annotations

import functools

from ....module_utils._areas.docker_hardening.remote import CHECK, digest
from ....module_utils._areas.host_firewall.evidence import Listener
from ....module_utils._core.text import some
from ..._judge.base import (
    REMOTE_API,
    Policy,
    Verdict,
    check,
    failed,
    or_unknown,
    passed,
    pending,
    unknown,
    worst,
)
from .checks import WithListeners, installed, open_ports
from .policy import SWITCH


def _admission(listener: Listener) -> Verdict:
    tls, port = listener["tls"], f"port {listener['port']}"
    if not tls:
        return unknown(f"{port} was not examined")
    if not tls["encrypted"] or tls["serves_anyone"]:
        return failed(f"{port} serves a client with no certificate")
    if tls["serves_hosts"]:
        return failed(f"{port} accepts a host's own certificate, so each host is root on the others")
    tried = ", and one with a host's" if tls["serves_hosts"] is False else ""
    return passed(f"{port} refuses a client with no certificate{tried}")


def _other_ports(probes: WithListeners, tried: list[int]) -> Verdict:
    """Those of proxies and of socket units, which are not tried with a certificate."""
    untried = [
        each
        for each in probes["listeners"]["runtime_apis"]
        if each["runtime"] == "docker" and not each["is_local"] and each["port"] not in tried
    ]
    verdicts = [
        unknown(f"{each['place']} was not tried with a host's certificate") for each in untried if not each["users"]
    ]
    return worst(
        [*verdicts, *open_ports(probes, untried.__contains__), passed("dockerd serves no API beyond loopback")], ""
    )


def _against_policy(probes: WithListeners, policy: Policy, ports: list[int]) -> list[Verdict]:
    loaded = probes["docker"]["remote"] if ports else None
    if not policy[SWITCH]:
        return [failed(f"the remote API is still on, and {SWITCH} is off")] if loaded else []
    if not loaded or policy[f"{SWITCH}_port"] not in ports:
        return [failed(f"dockerd does not serve the remote API on port {policy[f'{SWITCH}_port']}")]
    if loaded["digest"] != digest(policy[SWITCH]["clients"]):
        return [failed("its clients' CA is not the policy's")]
    return [pending(f"{some(loaded['unread'])} changed after dockerd started")] if loaded["unread"] else []


@check(
    CHECK,
    "The remote Docker API admits only its own clients",
    "critical",
    REMOTE_API,
    expected="Each network address of dockerd refuses a client with no certificate, and one with a host's.",
    why="A Docker client is root. If the hosts' CA also vouches for clients, one stolen host key opens the whole fleet.",
    remedy="Set docker_hardening_remote_api and docker_hardening_remote_api_client_ca_file and run harden, or close the port.",
    controls=("NIST AC-3", "NIST AC-17(2)", "HIPAA 164.312(d)", "HIPAA 164.312(e)(1)", "CIS Docker 2.7"),
)
def remote_api(probes: WithListeners, policy: Policy) -> Verdict:
    installed(probes)
    apis = [each for each in probes["listeners"]["open"] if each["service"] == "docker" and each["is_api"]]
    verdicts = [
        *(or_unknown(functools.partial(_admission, each)) for each in apis),
        *map(unknown, probes["listeners"]["gaps"]),
    ]
    if not probes["listeners"]["gaps"]:
        verdicts += _against_policy(probes, policy, [each["port"] for each in apis])
    others = or_unknown(lambda: _other_ports(probes, [each["port"] for each in apis]))
    return worst([*verdicts, *[others] * (others.status != "pass" or not verdicts)], "")

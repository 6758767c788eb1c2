"""Checks for what a host offers to the network, and for what its traffic is protected by."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from typing import Any

from ....module_utils._areas.gpusec_kubernetes.evidence import Node
from ....module_utils._areas.host_firewall.evidence import Evidence, Listener, Tls
from ....module_utils._core.gpu.record import WithGpus
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    PHYSICAL,
    REMOTE_API,
    Policy,
    Verdict,
    check,
    failed,
    or_unknown,
    passed,
    passed_if,
    unknown,
    worst,
)
from ..._judge.each_gpu import hosts_own_gpus, told
from . import allow_list

MOST_NAMED = 20
IN_TRANSIT = ("NIST SC-8", "NIST SC-8(1)", "HIPAA 164.312(e)(1)", "HIPAA 164.312(e)(2)(ii)", "GDPR 32(1)(a)")
# They hold the port of a container that the host's own dockerd does not tell of.
FORWARDERS = ("conmon", "rootlessport", "rootlesskit", "pasta", "slirp4netns", "docker-proxy")
ENCRYPTED_LINKS = "host_firewall_require_encrypted_links"
RESTING_ON = dict.fromkeys(("may_connect", "named"), ("network",))


class WithNode(Evidence):
    kubernetes: Node


def probe_settings(policy: Policy) -> dict[str, Any]:
    named = [each for each in policy["host_firewall_allowed_listeners"] if each["examine_tls"]]
    return {
        "may_connect": policy["host_firewall_examine_tls"],
        "named": [{"process": each["process"], "ports": each["ports"]} for each in named],
    }


def name_of(listener: Listener) -> str:
    """With no process id, so that hosts with the same listeners read the same."""
    process = listener["process"] and f"{listener['process']} of {listener['user']}"
    service = listener["service"] if listener["service"] != listener["process"] else None
    about = ", ".join(filter(None, (service, process, listener["published_by"])))
    return f"{listener['port']}/{listener['protocol']} ({about or 'no process'})"


def _names(listeners: list[Listener]) -> str:
    return some([name_of(each) for each in listeners], MOST_NAMED)


def _if_complete(probes: Evidence, observed: str) -> Verdict:
    gaps = probes["listeners"]["gaps"]
    return unknown(gaps[0]) if gaps else passed(observed)


def _if_all_are_listed(probes: WithNode, observed: str) -> Verdict:
    def of_pods() -> Verdict:
        # Older evidence does not say, which matters only on a node.
        is_moot = "unlisted" not in probes["listeners"] and not probes["kubernetes"]["is_node"]
        return worst([passed(observed), *map(unknown, () if is_moot else probes["listeners"]["unlisted"])], "")

    return worst([_if_complete(probes, observed), or_unknown(of_pods)], "")


def _hides_its_program(listener: Listener) -> bool:
    is_hidden = listener["process"].startswith(FORWARDERS) if listener["process"] else listener["published_by"]
    return bool(is_hidden and listener["protocol"] == "tcp")


@check(
    "network.listeners",
    "Only expected ports are open",
    "medium",
    REMOTE_API,
    expected="All that listens beyond loopback, published container ports included, is on the allow-list.",
    why="A port that nobody planned is a forgotten tool or a back door, and the cluster's own networks reach it through the firewall.",
    remedy="Stop the listener, bind it to 127.0.0.1, or add it to host_firewall_allowed_listeners.",
    controls=("NIST CM-7", "NIST SC-7", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    site_variable="host_firewall_allowed_listeners",
)
def listeners(probes: WithNode, policy: Policy) -> Verdict:
    found = probes["listeners"]["open"]
    if strays := allow_list.unexpected(found, policy):
        return failed(f"not on the allow-list: {_names(strays)}")
    steady = [each for each in found if not each["is_ephemeral"]]
    return _if_all_are_listed(probes, f"open and expected: {_names(steady)}" if steady else "no fixed port is open")


@check(
    "network.exposed_apis",
    "No notebook, model server or cluster API is open by accident",
    "high",
    REMOTE_API,
    expected="Runtimes and their proxies, the kubelet, Ray, Jupyter, Triton, vLLM, Ollama, DCGM and exporters are on loopback or on the allow-list.",
    why="Most of them ask for no password by default. Several run any code that they are sent, and the rest give away models or what jobs do.",
    remedy="Bind the service to 127.0.0.1 and use an SSH tunnel, or give it a login and add it to host_firewall_allowed_listeners.",
    controls=("NIST AC-3", "NIST AC-17", "NIST CM-7", "HIPAA 164.312(a)(1)", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
)
def exposed_apis(probes: WithNode, policy: Policy) -> Verdict:
    found = probes["listeners"]["open"]
    known = [each for each in found if each["service"]]
    seen = f"on the allow-list: {_names(known)}" if known else "none listens beyond loopback"

    def leading_to_runtimes(are_certain: bool) -> list[Listener]:
        apis = [each for each in probes["listeners"]["runtime_apis"] if not each["is_local"]]
        runtimes = {each["port"]: each["runtime"] for each in apis if bool(each["doubt"]) != are_certain}
        unnamed = [each for each in found if not each["service"] and each["protocol"] == "tcp"]
        return [{**each, "service": runtimes[each["port"]]} for each in unnamed if each["port"] in runtimes]

    def judge(listed: list[Listener], verdict: Callable[[str], Verdict], why: str = "") -> Verdict:
        strays = allow_list.unexpected(listed, policy)
        return verdict(f"{why}not on the allow-list: {_names(strays)}") if strays else passed(seen)

    verdicts = [
        judge(known, failed),
        or_unknown(lambda: judge(leading_to_runtimes(are_certain=True), failed)),
        judge([*filter(_hides_its_program, found)], unknown, "forwarded to a program that cannot be seen, and "),
        or_unknown(lambda: judge(leading_to_runtimes(are_certain=False), unknown, "perhaps a runtime's proxy, and ")),
        _if_all_are_listed(probes, seen),
    ]
    return worst([each for each in verdicts if each.status == "fail"] or verdicts, "")


@check(
    "network.runtime_apis",
    "No other runtime's API has an open TCP socket",
    "critical",
    REMOTE_API,
    expected="containerd, CRI-O, Podman, BuildKit, LXD, Incus and libvirt cannot be reached over TCP without a credential.",
    why="Whoever reaches such a port, even on loopback, can start a container with the host's disk in it.",
    remedy="Stop the proxy or socket unit that is named, or take the TCP address from the daemon. Use SSH to reach it from afar.",
    controls=("NIST AC-3", "NIST AC-17", "NIST CM-7", "HIPAA 164.312(a)(1)", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
)
def runtime_apis(probes: Evidence, _policy: Policy) -> Verdict:
    def judge() -> Verdict:
        verdicts = [
            unknown(f"{each['place']}: {each['doubt']}")
            if each["doubt"]
            else failed(f"anyone can use {each['runtime']} at {each['place']}")
            for each in probes["listeners"]["runtime_apis"]
            if each["runtime"] != "docker" and each["port"] and each["users"]
        ]
        return worst(verdicts or [passed("none has")], "")

    return or_unknown(judge)


def _each_examined(probes: Evidence, judge: Callable[[Tls], Verdict | None], if_none: str) -> Verdict:
    verdicts, left_alone = [], 0
    for listener in probes["listeners"]["open"]:
        try:
            verdict = judge(listener["tls"]) if listener["tls"] else None
            left_alone += not listener["tls"] and listener["process"] != "sshd" and not listener["is_ephemeral"]
        except Unreadable as error:
            verdict = unknown(str(error))
        if verdict:
            verdicts.append(Verdict(verdict.status, f"{name_of(listener)}: {verdict.observed}"))
    verdicts += map(unknown, probes["listeners"]["gaps"])
    status, observed = worst(verdicts or [passed(if_none)], "")
    return Verdict(status, observed + f"; other listeners, not examined: {left_alone}" * bool(left_alone))


@check(
    "network.plain_text",
    "The host's APIs use TLS",
    "medium",
    REMOTE_API,
    expected="Each known service beyond loopback, and each listener marked examine_tls, speaks TLS.",
    why="Prompts, tokens and results can otherwise be read and changed on the way.",
    remedy="Give the service a certificate, or bind it to 127.0.0.1 behind a proxy that has one.",
    controls=IN_TRANSIT,
)
def plain_text(probes: Evidence, _policy: Policy) -> Verdict:
    return _each_examined(
        probes, lambda tls: passed("TLS") if tls["encrypted"] else failed("plain text"), "no known service is open"
    )


@check(
    "network.tls_version",
    "The host's APIs refuse old versions of TLS",
    "medium",
    REMOTE_API,
    expected="Each examined listener refuses TLS 1.1 and older.",
    why="Those versions rest on SHA-1 and on ciphers with known attacks.",
    remedy="Set the service's lowest version to TLS 1.2.",
    controls=("NIST SC-8(1)", "NIST SC-13", "HIPAA 164.312(e)(2)(ii)", "GDPR 32(1)(a)"),
)
def tls_version(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(tls: Tls) -> Verdict | None:
        if not tls["encrypted"]:
            return None
        if tls["old_version"]:
            return failed(f"it accepts {tls['old_version']}")
        return passed("it refuses TLS 1.1") if tls["answered_old"] else unknown("it was silent when offered TLS 1.1")

    return _each_examined(probes, judge, "no known service has TLS")


@check(
    "network.certificate_expiry",
    "No API's certificate is near its end",
    "medium",
    REMOTE_API,
    expected="The certificate that each examined listener presents outlasts host_firewall_certificate_days.",
    why="When it ends the clients stop, or are told to stop verifying.",
    remedy="Renew the certificate, and restart the service so that it presents the new one.",
    controls=("NIST SC-12", "NIST SC-8(1)", "HIPAA 164.312(e)(1)", "GDPR 32(1)(b)"),
)
def certificate_expiry(probes: Evidence, policy: Policy) -> Verdict:
    today = datetime.date.fromisoformat(policy["judged_on"])

    def judge(tls: Tls) -> Verdict | None:
        if not tls["encrypted"]:
            return None
        if not tls["expires"]:
            return unknown("it showed no certificate")
        days = (datetime.date.fromisoformat(tls["expires"]) - today).days
        seen = f"its certificate {'ended' if days < 0 else 'ends'} on {tls['expires']}"
        return passed_if(days > policy["host_firewall_certificate_days"], seen)

    return _each_examined(probes, judge, "no known service has TLS")


@check(
    "network.gpu_links",
    "Traffic between the host's GPUs is encrypted",
    "low",
    PHYSICAL,
    expected="The host has one GPU of each make, or NVIDIA GPUs in a confidential mode that encrypts their links.",
    why="NVLink, Infinity Fabric and PCIe carry no TLS, and no setting of a host adds it. Only Blackwell encrypts NVLink, in confidential mode.",
    remedy="Rely on the machine's physical protection and record that in a waiver, or use Blackwell GPUs in confidential mode.",
    controls=IN_TRANSIT[:3],
    site_variable=ENCRYPTED_LINKS,
)
def gpu_links(probes: WithGpus, _policy: Policy) -> Verdict:
    gpus, verdicts = hosts_own_gpus(probes), []
    amd, nvidia = ([each for each in gpus if each["vendor"] == vendor] for vendor in ("amd", "nvidia"))
    if amd[1:]:
        verdicts.append(failed(f"{len(amd)} AMD GPUs exchange plain text over Infinity Fabric or PCIe"))
    if nvidia[1:]:
        modes = {told(each)["confidential_mode"] for each in nvidia}
        if "protected_pcie" in modes:
            verdicts.append(failed("Protected PCIe encrypts the link to the processor, and leaves NVLink plain text"))
        elif modes != {"on"}:
            verdicts.append(failed(f"{len(nvidia)} NVIDIA GPUs exchange plain text over NVLink or PCIe"))
        elif {told(each)["architecture"] for each in nvidia} == {"Blackwell"}:
            verdicts.append(passed("Blackwell GPUs in confidential mode encrypt NVLink in hardware"))
        else:
            verdicts.append(unknown("confidential mode is on, but only Blackwell is known to encrypt NVLink"))
    verdicts += map(unknown, probes["gpus"]["gaps"])
    return worst(verdicts or [passed("no two GPUs here exchange data")], "")


@check(
    "network.job_traffic",
    "No job's traffic leaves the host in plain text",
    "low",
    PHYSICAL,
    expected="No RDMA port is active, and no process on a GPU listens for peers.",
    why="RDMA has no TLS, and bypasses the firewall. NCCL and RCCL offer TLS on sockets from 2.32.3, if the job asks. Neither that nor a tunnel is seen here.",
    remedy="Set cluster_encryption_hosts, or keep jobs on a fabric of their own, with partitions or with IPsec in the adapters. Record that in a waiver.",
    controls=IN_TRANSIT[:3],
    site_variable=ENCRYPTED_LINKS,
)
def job_traffic(probes: Evidence, _policy: Policy) -> Verdict:
    active = probes["rdma"]["active"]
    jobs = sorted({str(each["process"]) for each in probes["listeners"]["open"] if allow_list.is_jobs(each)})
    seen = [f"RDMA is active on {some(active, 8)}, with no TLS and past the firewall"] * bool(active)
    seen += [f"{some(jobs)} listens for peers as NCCL and MPI do, which have no TLS by default"] * bool(jobs)
    if seen:
        return failed("; ".join(seen))
    return _if_complete(probes, "no RDMA port is active and no job listens now; NCCL has no TLS by default")

"""The rest of a worker node's checks: its files, the kubelet's certificates and limits, and kube-proxy."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ....module_utils._areas.gpusec_kubernetes.evidence import Evidence
from ....module_utils._core.sockets import LOOPBACK
from ....module_utils._core.text import is_within
from ..._judge.base import (
    DRIVER,
    REMOTE_API,
    STATUSES,
    NotApplicable,
    Policy,
    Verdict,
    check,
    none_of,
    or_unknown,
    passed,
    worst,
)
from .checks import ACCESS, RESTART, node_of, setting_is

STRICT = "gpusec_kubernetes_strict_node"
# Those of TLS 1.3, and those of TLS 1.2 with forward secrecy and authenticated encryption.
SOUND_CIPHER = re.compile(r"TLS_(ECDHE_(ECDSA|RSA)_WITH_)?(AES_(128|256)_GCM|CHACHA20_POLY1305)(_SHA(256|384))?")
FEWEST_EVENTS = 5


def _best(*verdicts: Verdict) -> Verdict:
    """Of several ways to meet a check."""
    return max(verdicts, key=lambda each: STATUSES.index(each.status))


@check(
    "kubernetes.node_files",
    "Only root can change the node's setup or read its credentials",
    "high",
    REMOTE_API,
    expected="Only root can write or replace the kubelet, its units, settings, CA and static pods, or read a file with a key or token.",
    why="Whoever can write one is root at the next start, or at once. The node's key reads the secrets of every pod on it.",
    remedy="Give the file or folder that is named to root, and close it with `chmod go-w` (a credential with `chmod 600`) and `setfacl --remove-all`.",
    controls=("NIST CM-5", "NIST IA-5", *ACCESS),
)
def node_files(probes: Evidence, _policy: Policy) -> Verdict:
    def judge() -> Verdict:
        offences = [
            f"{name} can {verb} {file['path']} ({how})"
            for file in node["files"]
            for verb, able in (("write", file["writers"]), ("read", file["readers"]))
            for name, how in able.items()
        ]
        return none_of(offences, "only root can")

    node = node_of(probes)
    return or_unknown(judge)


@check(
    "kubernetes.file_modes",
    "The node's settings are private to root",
    "low",
    REMOTE_API,
    expected="The units, settings, kubeconfigs and client CA belong to root:root, with mode 0600 or less.",
    why="They show how the node joins its cluster, and a credential that is added to one later is then safe too.",
    remedy="Run `chown root:root` and `chmod 600` on each file that is named.",
    controls=("NIST AC-6", "NIST CM-6"),
    strict_variable=STRICT,
)
def file_modes(probes: Evidence, _policy: Policy) -> Verdict:
    def judge() -> Verdict:
        offences = [
            f"{file['path']} is {mode:04o}" + " and not root:root" * (not file["is_roots"])
            for file in node["files"]
            if (mode := file["mode"]) is not None and (mode & ~0o600 or not file["is_roots"])
        ]
        return none_of(offences, "they are")

    node = node_of(probes)
    return or_unknown(judge)


@check(
    "kubernetes.kubelet_client_ca",
    "The kubelet verifies its clients' certificates",
    "medium",
    REMOTE_API,
    expected="authentication.x509.clientCAFile names a CA.",
    why="Without one it cannot tell the API server by its certificate, and sites then let anonymous requests in.",
    remedy=f"Set authentication.x509.clientCAFile to the cluster's CA {RESTART}",
    controls=("NIST IA-3", "HIPAA 164.312(d)"),
)
def kubelet_client_ca(probes: Evidence, _policy: Policy) -> Verdict:
    return setting_is(probes, "client_ca", "the clients' CA", bool)


@check(
    "kubernetes.kubelet_rotation",
    "The kubelet's own certificate is renewed",
    "medium",
    REMOTE_API,
    expected="rotateCertificates is true, where the kubelet logs in with a certificate that nothing else renews.",
    why="The node otherwise drops out of the cluster when it ends, or is given one that is good for years.",
    remedy=f"Set rotateCertificates to true {RESTART}",
    controls=("NIST IA-5", "NIST SC-12"),
)
def kubelet_rotation(probes: Evidence, _policy: Policy) -> Verdict:
    def need() -> Verdict:
        return (
            rotates if node_of(probes)["owns_its_certificate"] else passed("it has no certificate of its own to renew")
        )

    rotates = setting_is(probes, "rotates", "rotation", bool, needs_server=False)
    return rotates if rotates.status == "pass" else or_unknown(need)


@check(
    "kubernetes.kubelet_certificate",
    "The kubelet presents a certificate that can be verified",
    "medium",
    REMOTE_API,
    expected="serverTLSBootstrap is true, or tlsCertFile and tlsPrivateKeyFile are set.",
    why="It otherwise signs its own, so the API server cannot tell it from a machine in the middle of `kubectl exec`.",
    remedy=f"Arrange for the nodes' requests to be approved. Then set serverTLSBootstrap to true {RESTART}",
    controls=("NIST SC-8(1)", "NIST SC-23", "HIPAA 164.312(e)(1)"),
    strict_variable=STRICT,
)
def kubelet_certificate(probes: Evidence, _policy: Policy) -> Verdict:
    files = [setting_is(probes, name, f"its {name}", bool) for name in ("certificate", "key")]
    return _best(setting_is(probes, "asks_for_certificate", "serverTLSBootstrap", bool), worst(files, ""))


@check(
    "kubernetes.kubelet_ciphers",
    "The kubelet offers only sound ciphers",
    "low",
    REMOTE_API,
    expected="tlsMinVersion is VersionTLS13, or tlsCipherSuites has only ECDHE suites with GCM or ChaCha20.",
    why="Go's own list includes suites with CBC and SHA-1.",
    remedy=f"Set tlsMinVersion to VersionTLS13 {RESTART}",
    controls=("NIST SC-8(1)", "NIST SC-13", "HIPAA 164.312(e)(2)(ii)"),
    strict_variable=STRICT,
)
def kubelet_ciphers(probes: Evidence, _policy: Policy) -> Verdict:
    return _best(
        setting_is(
            probes, "ciphers", "the list of ciphers", lambda names: names and all(map(SOUND_CIPHER.fullmatch, names))
        ),
        setting_is(probes, "oldest_tls", "the oldest version", lambda name: name == "VersionTLS13"),
    )


@check(
    "kubernetes.kubelet_safeguards",
    "The kubelet's default safeguards are on",
    "low",
    REMOTE_API,
    expected="Idle streams time out, it keeps its iptables chains, it may send 5 events a second, and its certificate may rotate.",
    why="Turned off, they leave forgotten shells open, pods' traffic to loopback unfiltered, events lost, and a certificate to lapse.",
    remedy="Remove the setting that is named from its file or flag, and restart the kubelet.",
    controls=("NIST AC-12", "NIST AU-12", "NIST CM-6"),
)
def kubelet_safeguards(probes: Evidence, _policy: Policy) -> Verdict:
    wanted: list[tuple[str, str, Callable[[Any], object]]] = [
        ("idle_timeout", "streamingConnectionIdleTimeout", lambda duration: re.search("[1-9]", duration)),
        ("iptables_chains", "makeIPTablesUtilChains", bool),
        # Zero is no limit.
        ("event_rate", "eventRecordQPS", lambda rate: rate == 0 or rate >= FEWEST_EVENTS),
        ("rotation_gate", "RotateKubeletServerCertificate", bool),
    ]
    return worst([setting_is(probes, *each, needs_server=False) for each in wanted], "")


@check(
    "kubernetes.pod_pids",
    "A pod cannot use up the node's processes",
    "medium",
    DRIVER,
    expected="podPidsLimit is above zero.",
    why="One pod that forks without end otherwise stops every job on the node, and the kubelet.",
    remedy=f"Count the threads of your largest job. Set podPidsLimit well above that {RESTART}",
    controls=("NIST SC-5", "NIST SC-6"),
    strict_variable=STRICT,
)
def pod_pids(probes: Evidence, _policy: Policy) -> Verdict:
    return setting_is(probes, "pod_pids", "podPidsLimit", lambda limit: limit > 0, needs_server=False)


@check(
    "kubernetes.seccomp_default",
    "Pods get a seccomp profile unless they ask otherwise",
    "medium",
    DRIVER,
    expected="seccompDefault is true.",
    why="Unlike Docker, Kubernetes filters no system call of a pod that names no profile.",
    remedy=f"Try your jobs with the profile RuntimeDefault. Then set seccompDefault to true {RESTART}",
    controls=("NIST CM-7", "NIST SC-39"),
    strict_variable=STRICT,
)
def seccomp_default(probes: Evidence, _policy: Policy) -> Verdict:
    return setting_is(probes, "seccomp", "seccompDefault", bool, needs_server=False)


@check(
    "kubernetes.node_name",
    "The node goes by the host's name",
    "low",
    REMOTE_API,
    expected="--hostname-override is unset, or gives the host's own name.",
    why="Under another name, the node's certificates and the cluster's logs do not match the host's.",
    remedy="Remove --hostname-override and join the node anew, or waive this where a cloud names the nodes.",
    controls=("NIST IA-3", "NIST AU-3"),
    strict_variable=STRICT,
)
def node_name(probes: Evidence, _policy: Policy) -> Verdict:
    def is_the_hosts(name: str) -> bool:
        return not name or name.lower().partition(".")[0] == node_of(probes)["host_name"].lower().partition(".")[0]

    return setting_is(probes, "node_name", "the override", is_the_hosts, needs_server=False)


@check(
    "kubernetes.proxy_metrics",
    "kube-proxy's metrics stay on the node",
    "low",
    REMOTE_API,
    expected="kube-proxy serves its metrics on loopback only.",
    why="That port asks for no credential, and also gives out kube-proxy's whole configuration.",
    remedy="Set metricsBindAddress to 127.0.0.1:10249 in kube-proxy's configuration, and restart it.",
    controls=("NIST CM-7", "NIST SC-7"),
)
def proxy_metrics(probes: Evidence, _policy: Policy) -> Verdict:
    def judge() -> Verdict:
        if (addresses := node_of(probes)["proxy_metrics"]) is None:
            raise NotApplicable("no kube-proxy runs")
        return none_of([f"it serves them at {each}" for each in addresses if not is_within(each, LOOPBACK)], "they do")

    node_of(probes)
    return or_unknown(judge)

"""Checks for a Kubernetes node. Its installer owns these files, so `harden` changes none of them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ....module_utils._areas.gpusec_kubernetes.evidence import Evidence, Node, Setting
from ....module_utils._core.containerd import Runtime
from ....module_utils._core.docker.toolkit import VISIBLE_DEVICES
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    REMOTE_API,
    SIDE_CHANNEL,
    NotApplicable,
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
from ..._judge.each_toolkit import trust_in_the_image

ACCESS = ("NIST AC-3", "NIST AC-17", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)")
RESTART = "in the kubelet's configuration, remove any flag that says otherwise, and restart the kubelet."


def node_of(probes: Evidence) -> Node:
    node = probes["kubernetes"]
    if not node["is_node"]:
        raise NotApplicable("no kubelet runs or has a unit")
    return node


def setting_is(
    probes: Evidence, name: str, label: str, is_good: Callable[[Any], object], needs_server: bool = True
) -> Verdict:
    def seen(setting: Setting) -> str:
        value = setting["value"]
        shown = (
            some(value, 3) if isinstance(value, list) else ("off", "on")[value] if isinstance(value, bool) else value
        )
        return f"{label} is {'unset' if shown == '' else shown}, {setting['source']}"

    def judge() -> Verdict:
        settings: Any = node["running"] or node["next_start"]
        if not settings:
            return unknown("the kubelet does not run, and its unit does not show how it would")
        setting = settings[name]
        if needs_server and settings["server"]["in_force"] and not settings["server"]["value"]:
            raise NotApplicable("the kubelet serves no API")
        if is_good(setting["value"]):
            if setting["in_force"]:
                return passed(seen(setting))
            if not node["running"]:
                return unknown(f"the kubelet does not run; if it did, {seen(setting)}")
            return pending(f"{seen(setting)}, at the kubelet's next start: its files have changed since the last")
        with contextlib.suppress(Unreadable):
            upcoming: Any = node["next_start"]
            if upcoming and is_good(upcoming[name]["value"]):
                return pending(f"{seen(setting)}; after a restart, {seen(upcoming[name])}")
        return failed(seen(setting))

    node = node_of(probes)
    return or_unknown(judge)


@check(
    "kubernetes.kubelet_anonymous",
    "The kubelet refuses anonymous requests",
    "critical",
    REMOTE_API,
    expected="authentication.anonymous.enabled is false.",
    why="The kubelet's API runs commands in any pod. Started without --config, it asks nobody who they are.",
    remedy=f"Set authentication.anonymous.enabled to false {RESTART}",
    controls=("NIST IA-2", "HIPAA 164.312(d)", *ACCESS),
)
def kubelet_anonymous(probes: Evidence, _policy: Policy) -> Verdict:
    return setting_is(probes, "anonymous", "anonymous access", lambda is_on: is_on is False)


@check(
    "kubernetes.kubelet_authorization",
    "The kubelet asks the API server who may do what",
    "critical",
    REMOTE_API,
    expected="authorization.mode is Webhook.",
    why="Under AlwaysAllow, whoever can authenticate, as any pod's token may, can run commands in every pod of the node.",
    remedy=f"Set authorization.mode to Webhook {RESTART}",
    controls=("NIST AC-6", *ACCESS),
)
def kubelet_authorization(probes: Evidence, _policy: Policy) -> Verdict:
    return setting_is(probes, "authorization", "authorisation", lambda mode: mode == "Webhook")


@check(
    "kubernetes.kubelet_read_only_port",
    "The kubelet's read-only port is closed",
    "high",
    REMOTE_API,
    expected="readOnlyPort is 0.",
    why="It shows every pod's specification, with its environment, to anyone and in plain text.",
    remedy=f"Set readOnlyPort to 0 {RESTART}",
    controls=("NIST CM-7", *ACCESS),
)
def kubelet_read_only_port(probes: Evidence, _policy: Policy) -> Verdict:
    return setting_is(probes, "read_only_port", "the read-only port", lambda port: port == 0, needs_server=False)


def _each_gpu_runtime(probes: Evidence, judge: Callable[[Runtime], Verdict | None], if_none: str) -> Verdict:
    node = node_of(probes)
    settings = node["running"] or node["next_start"]
    if not settings:
        return unknown("the kubelet does not run, and its unit does not show which runtime it would use")
    endpoint = settings["runtime_endpoint"]
    daemons = [daemon for daemon in node["containerd"] if daemon["socket"] == endpoint["socket"]]
    if not daemons:
        return unknown(f"the kubelet's runtime is at {endpoint['value']}, where no containerd serves pods")

    def verdicts() -> Iterator[Verdict]:
        if node["running"] and not endpoint["in_force"]:
            yield pending("the kubelet's files, which name its runtime, have changed since it started")
        for daemon in daemons:
            yield from filter(None, map(judge, daemon["runtimes"]))
            if not daemon["in_force"]:
                yield pending(f"{daemon['config']} or a file that it imports has changed since containerd started")

    return worst(verdicts(), if_none)


@check(
    "kubernetes.gpu_runtime",
    "No pod can take GPUs through its environment",
    "high",
    SIDE_CHANNEL,
    expected="No GPU runtime of containerd gives an unprivileged pod the GPUs that its environment names.",
    why="A pod with NVIDIA_VISIBLE_DEVICES=all, which CUDA's images set, gets every tenant's GPUs without asking for one.",
    remedy=(
        "Have the device plugin use CDI or volume mounts, and then set "
        f"{VISIBLE_DEVICES} to false in the file that is named. Use AMD's device plugin without AMD's runtime."
    ),
    controls=("NIST AC-6", "NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    strict_variable="docker_hardening_nvidia_toolkit",
)
def gpu_runtime(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(runtime: Runtime) -> Verdict:
        name = runtime["name"]
        pods = "any pod, as the default," if runtime["is_default"] else "a pod of its RuntimeClass"
        toolkit = runtime["toolkit"]
        if runtime["vendor"] == "amd" or not toolkit:
            return failed(f"runtime {name} gives {pods} the GPUs of AMD_VISIBLE_DEVICES")
        if toolkit["settings"][VISIBLE_DEVICES]:
            return failed(f"runtime {name} gives {pods} the GPUs of NVIDIA_VISIBLE_DEVICES, by {toolkit['path']}")
        return passed(f"runtime {name} ignores NVIDIA_VISIBLE_DEVICES of unprivileged pods")

    return _each_gpu_runtime(probes, judge, "containerd has no GPU vendor's runtime")


@check(
    "kubernetes.gpu_runtime_escapes",
    "containerd's NVIDIA runtime has its unsafe features off",
    "high",
    DRIVER,
    expected="The toolkit that containerd calls, which may be the GPU Operator's own, meets docker.nvidia_escapes.",
    why="Each turns off a defence against an image that attacks the toolkit, which runs as root on the node.",
    remedy="Remove the setting from the file that is named, or from the GPU Operator's values.",
    controls=("NIST CM-7", "NIST SC-39", "GDPR 32(1)(b)"),
)
def gpu_runtime_escapes(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(runtime: Runtime) -> Verdict | None:
        return trust_in_the_image(runtime["toolkit"]) if runtime["toolkit"] else None

    return _each_gpu_runtime(probes, judge, "containerd has no NVIDIA runtime")

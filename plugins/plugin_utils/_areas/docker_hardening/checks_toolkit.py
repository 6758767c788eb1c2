"""Checks for the settings of the NVIDIA Container Toolkit that Docker calls."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ....module_utils._areas.docker_hardening.evidence import Evidence
from ....module_utils._core.docker import toolkit
from ....module_utils._core.docker.toolkit_calls import Toolkit
from ..._judge.base import DRIVER, SIDE_CHANNEL, Policy, Verdict, check, or_unknown, passed_if, worst
from ..._judge.each_toolkit import trust_in_the_image


def _each_toolkit(probes: Evidence, judge: Callable[[Toolkit], Verdict]) -> Verdict:
    if in_etc := probes.get("nvidia_toolkit"):
        verdict = judge({"program": "", "path": toolkit.CONFIG, "settings": in_etc})
        if verdict.status == "fail":
            return verdict
    verdicts = (or_unknown(functools.partial(judge, each)) for each in probes["toolkits"]["called"])
    return worst(verdicts, "Docker calls no NVIDIA toolkit, and none is on PATH")


@check(
    "docker.nvidia_visible_devices",
    "An image cannot choose its own GPUs",
    "high",
    SIDE_CHANNEL,
    expected=f"The toolkit's {toolkit.VISIBLE_DEVICES} is false.",
    why="Any image can otherwise take every GPU, other tenants' included, by setting NVIDIA_VISIBLE_DEVICES.",
    remedy="Set docker_hardening_nvidia_toolkit, run harden, and ask for GPUs with `--device nvidia.com/gpu=0`.",
    controls=("NIST AC-3", "NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    strict_variable="docker_hardening_nvidia_toolkit",
)
def nvidia_visible_devices(probes: Evidence, _policy: Policy) -> Verdict:
    def judge(called: Toolkit) -> Verdict:
        is_honoured = called["settings"][toolkit.VISIBLE_DEVICES]
        fate = "honoured" if is_honoured else "ignored"
        return passed_if(
            not is_honoured, f"by {called['path']}, unprivileged containers' NVIDIA_VISIBLE_DEVICES is {fate}"
        )

    return _each_toolkit(probes, judge)


@check(
    "docker.nvidia_escapes",
    "The NVIDIA toolkit does not trust the image",
    "high",
    DRIVER,
    expected="The toolkit's allow-* features are off, its cuda-compat-mode is not `mount`, and its ldconfig is the host's.",
    why="They bring back behaviour that the toolkit turned off to fix escapes from a container to the host.",
    remedy="Set docker_hardening_nvidia_toolkit and run harden, or edit a file outside /etc yourself. ldconfig must begin with @.",
    controls=("NIST CM-7", "NIST SC-39", "GDPR 32(1)(b)"),
    strict_variable="docker_hardening_nvidia_toolkit",
)
def nvidia_escapes(probes: Evidence, _policy: Policy) -> Verdict:
    return _each_toolkit(probes, trust_in_the_image)

"""Checks for the settings of the NVIDIA Container Toolkit that Docker calls."""

from __future__ import annotations

from ....module_utils._areas.docker_hardening.evidence import Evidence
from ....module_utils._core.docker import toolkit
from ..._judge.base import DRIVER, SIDE_CHANNEL, NotApplicable, Policy, Verdict, check, none_of, passed_if


def _toolkit(probes: Evidence) -> dict[str, bool]:
    settings = probes["nvidia_toolkit"]
    if settings is None:
        raise NotApplicable("the NVIDIA Container Toolkit is not installed")
    return settings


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
    is_honoured = _toolkit(probes)[toolkit.VISIBLE_DEVICES]
    return passed_if(
        not is_honoured,
        f"unprivileged containers' NVIDIA_VISIBLE_DEVICES is {'honoured' if is_honoured else 'ignored'}",
    )


@check(
    "docker.nvidia_escapes",
    "The NVIDIA toolkit does not trust the image",
    "high",
    DRIVER,
    expected="The toolkit's allow-* features are off, and its ldconfig is the host's.",
    why="They bring back behaviour that the toolkit turned off to mend escapes from a container to the host.",
    remedy="Set docker_hardening_nvidia_toolkit and run harden. In the toolkit's config.toml, ldconfig must begin with @.",
    controls=("NIST CM-7", "NIST SC-39", "GDPR 32(1)(b)"),
    strict_variable="docker_hardening_nvidia_toolkit",
)
def nvidia_escapes(probes: Evidence, _policy: Policy) -> Verdict:
    settings = _toolkit(probes)
    offences = [f"{key} is on" for key in toolkit.ESCAPES if settings[key]]
    if settings.get(toolkit.CONTAINERS_LDCONFIG):
        offences.append(f"{toolkit.LDCONFIG} is a path in the container, which harden does not change")
    return none_of(offences, "they are off")

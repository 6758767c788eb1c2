"""Checks of CUDA, DCGM and the network adapters against NVIDIA's bulletins."""

from __future__ import annotations

from collections import defaultdict

from ....module_utils._areas.advisories.evidence import Copy, Evidence
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import Policy, Verdict, unknown, worst
from .judging import advisories_for, advisory_check, verdicts
from .table import ADAPTERS


def _placed(probes: Evidence, policy: Policy, product: str, copy: Copy) -> Verdict:
    status, observed = (
        verdicts(probes, policy, product, [copy])[0] if copy["version"] else unknown("it does not tell its version")
    )
    return Verdict(status, f"{copy['place']}: {observed}" if "place" in copy else observed)


def _of_each(probes: Evidence, policy: Policy, *names: str) -> list[Verdict]:
    """What cannot be read of one hides no failure of another."""
    software, found = probes["nvidia_software"], []
    for name in names:
        try:
            found += [_placed(probes, policy, f"nvidia_{name}", copy) for copy in software[name]]  # type: ignore[literal-required]
        except Unreadable as error:
            found.append(unknown(str(error)))
    return found


@advisory_check(
    "nvidia.cuda_advisories",
    "The CUDA Toolkit",
    "Its tools and libraries parse files that come from others, with the rights of whoever runs them.",
    "Install the lowest safe version or a later one, and remove the older toolkits.",
    "medium",
)
def cuda(probes: Evidence, policy: Policy) -> Verdict:
    return worst(_of_each(probes, policy, "cuda"), "no CUDA Toolkit is installed in the usual places")


@advisory_check(
    "nvidia.dcgm_advisories",
    "DCGM, with its exporter,",
    "Both run as root, and answer on the network.",
    "Upgrade the packages or the GPU Operator's images, and restart the daemons.",
)
def dcgm(probes: Evidence, policy: Policy) -> Verdict:
    return worst(_of_each(probes, policy, "dcgm", "dcgm_exporter"), "neither DCGM nor its exporter is on the host")


def _firmware(probes: Evidence, policy: Policy, version: str | None) -> Verdict:
    if not version:
        return unknown("the firmware's version cannot be read")
    chip, _dot, in_train = version.partition(".")
    model = ADAPTERS.get(chip)
    if not model or model not in advisories_for(policy, "nvidia_adapter").known_models:
        return unknown(f"the table does not cover the model whose firmware is {version}")
    copy: Copy = {"version": in_train, "distribution": None}
    status, observed = verdicts(probes, policy, "nvidia_adapter", [copy], [model])[0]
    return Verdict(status, f"{model}'s {observed}")


@advisory_check(
    "fabric.adapter_advisories",
    "The network adapters' firmware, with OFED,",
    "Jobs talk to the adapter directly, and flaws in its firmware have let the user of a virtual function run code on it.",
    "Flash the lowest safe version of the adapter's train or a later one, and reset the host. Upgrade MLNX_OFED or DOCA-Host.",
)
def adapters(probes: Evidence, policy: Policy) -> Verdict:
    by_version, found = defaultdict(list), _of_each(probes, policy, "ofed", "doca")
    try:
        for address, version in probes["nvidia_software"]["adapters"].items():
            by_version[version].append(address)
    except Unreadable as error:
        found.append(unknown(str(error)))
    for version, addresses in by_version.items():
        status, observed = _firmware(probes, policy, version)
        found.append(Verdict(status, f"{some(addresses, 3)}: {observed}"))
    return worst(found, "the host has no ConnectX or BlueField adapter, and no OFED")

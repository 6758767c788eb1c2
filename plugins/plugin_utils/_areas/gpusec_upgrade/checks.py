"""Whether `upgrade` left the host part-way."""

from __future__ import annotations

from ....module_utils._areas.gpusec_upgrade.evidence import Evidence
from ..._judge.base import DRIVER, Policy, Verdict, check, failed, passed


@check(
    "host.upgrade_finished",
    "No upgrade or drain is left part-way",
    "medium",
    DRIVER,
    expected="Each upgrade or rolling harden that began here was verified, and gave the node back.",
    why="The node is out of service, and may run a driver that nobody has verified.",
    remedy="Fix the cause that is shown, and run the same command on the host again: upgrade, or harden with gpusec_drain.",
    controls=("NIST SI-2", "NIST CM-3"),
)
def upgrade_finished(probes: Evidence, _policy: Policy) -> Verdict:
    upgrade = probes["upgrade"]
    if not upgrade["is_open"]:
        return passed("none is open")
    name = "the rolling harden" if upgrade.get("playbook") == "harden" else "the upgrade"
    return failed(f"{name} failed: {upgrade['cause']}" if upgrade["cause"] else f"{name} is running, or was cut off")

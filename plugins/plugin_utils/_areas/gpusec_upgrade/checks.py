"""Whether `upgrade` left the host part-way."""

from __future__ import annotations

from ....module_utils._areas.gpusec_upgrade.evidence import Evidence
from ..._judge.base import DRIVER, Policy, Verdict, check, failed, passed


@check(
    "host.upgrade_finished",
    "No upgrade is left part-way",
    "medium",
    DRIVER,
    expected="Each upgrade that began here was verified, and gave the node back.",
    why="The node is out of service, and may run a driver that nobody has verified.",
    remedy="Mend the cause that is shown, and run upgrade on the host again.",
    controls=("NIST SI-2", "NIST CM-3"),
)
def upgrade_finished(probes: Evidence, _policy: Policy) -> Verdict:
    upgrade = probes["upgrade"]
    if not upgrade["is_open"]:
        return passed("none is open")
    return failed(
        f"the upgrade failed: {upgrade['cause']}" if upgrade["cause"] else "an upgrade is running, or was cut off"
    )

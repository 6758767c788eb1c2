"""Whether `handover` left the host part-way."""

from __future__ import annotations

from ....module_utils._areas.gpusec_handover.evidence import Evidence
from ..._judge.base import SIDE_CHANNEL, Policy, Verdict, check, failed, passed


@check(
    "host.handover_finished",
    "No hand-over is left part-way",
    "high",
    SIDE_CHANNEL,
    expected="Each hand-over that began to clean the host found it ready.",
    why="The next tenant could read what the last one left, or run on firmware that the last one changed.",
    remedy="Fix the cause that is shown, and run handover on the host again.",
    controls=("NIST SC-4", "HIPAA 164.310(d)(1)"),
)
def handover_finished(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["handover"]
    if found["is_open"]:
        return failed(
            f"the hand-over failed: {found['cause']}" if found["cause"] else "a hand-over is running, or was cut off"
        )
    return passed("none is open")

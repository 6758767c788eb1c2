"""The variables of `auditd_policy`."""

from __future__ import annotations

from ..._policy.limits import MODEL_DIRS

OPT_IN = {"audit writes to model folders": (MODEL_DIRS, "name them in auditd_policy_model_dirs")}

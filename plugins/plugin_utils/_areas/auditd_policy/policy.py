"""The variables of `auditd_policy`."""

from __future__ import annotations

OPT_IN = {"audit writes to model folders": (("auditd_policy_model_dirs",), "name them in auditd_policy_model_dirs")}

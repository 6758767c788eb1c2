"""The variables of `ssh_mfa`."""

from __future__ import annotations

OPT_IN = {"SSH by token, and roles": (("gpusec_people",), "fill in gpusec_people and gpusec_service_accounts")}

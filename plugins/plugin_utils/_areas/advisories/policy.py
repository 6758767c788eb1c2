"""The table of advisories must be readable, and a pin that it marks gets a warning."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..._core.errors import Invalid
from ..._core.user_files import located
from ..._evidence import evidence
from . import table
from .exposure import Advisories

PINS = {
    "nvidia_stack_version": "nvidia_driver",
    "nvidia_stack_toolkit_version": "nvidia_toolkit",
    "rocm_stack_version": "rocm",
}


def problems(policy: dict[str, Any]) -> list[str]:
    found = []
    for name in ("gpusec_advisories_max_age_days", "gpusec_package_index_max_age_days"):
        if policy.get(name, 1) < 1:
            found.append(f"{name} must be 1 or more.")
    if policy.get("gpusec_advisories_file"):
        policy["gpusec_advisories_file"] = str(located(policy["gpusec_advisories_file"]))
        try:
            table.load(table.in_force(policy))
        except Invalid as error:
            found += error.problems
    return found


def warnings(policy: dict[str, Any]) -> list[str]:
    found = []
    for variable, product in PINS.items():
        version = policy.get(variable) or ""
        if table.VERSION.match(version):
            content = table.load(table.in_force(policy))
            advisories = Advisories(content, product, policy.get("judged_on") or evidence.now()[:10])
            exposure = advisories.exposure(version)
            if not exposure.is_clear:
                found.append(f"{variable}: {advisories.describe(version, exposure)}. The pin is honoured all the same.")
    return found


def judging_inputs(policy: dict[str, Any]) -> dict[str, Path]:
    return {"advisories.json": table.in_force(policy)}

"""The containers that a site declares to be privileged by design."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any


def problems(policy: dict[str, Any]) -> Iterator[str]:
    for index, each in enumerate(policy.get("gpusec_privileged_containers", ())):
        where = f"gpusec_privileged_containers[{index}]"
        if not each["reason"]:
            yield f"{where} needs `reason`."
        if each["namespace"] and not re.fullmatch(r"[a-z0-9-]+", each["namespace"]):
            yield f"{where}.namespace must be one namespace's name. A pattern could fit a tenant's."
        if not each["namespace"] and not re.match(r"\w", each["name"] or ""):
            yield f"{where} needs a pod's `namespace`, or a container's `name` that does not begin with a wildcard."

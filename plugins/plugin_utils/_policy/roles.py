"""Each role's options and defaults, read from the role itself so that they are defined once."""

from __future__ import annotations

import copy
import functools
from typing import Any

from .._core.collection import ROOT, load_yaml

FLEET_ROLE = "gpusec"


@functools.cache
def _load(role: str, path: str) -> Any:
    """Once, since `report` resolves a policy for every host in one process."""
    return load_yaml(ROOT / "roles" / role / path)


@functools.cache
def names() -> list[str]:
    """The fleet-wide role comes first, since the others' defaults refer to its variables."""
    found = [path.parents[1].name for path in ROOT.glob("roles/*/meta/argument_specs.yml")]
    return sorted(found, key=lambda name: (name != FLEET_ROLE, name))


def specification(role: str) -> dict[str, Any]:
    return dict(_load(role, "meta/argument_specs.yml")["argument_specs"]["main"])


def defaults(role: str) -> dict[str, Any]:
    return dict(copy.deepcopy(_load(role, "defaults/main.yml")))


def preload() -> None:
    for role in names():
        specification(role)
        defaults(role)

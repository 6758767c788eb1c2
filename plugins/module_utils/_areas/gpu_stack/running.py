"""The versions that a host runs, as the variables that would pin them and change nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from ..._core.host import Host
from . import nvidia, rocm
from .evidence import State
from .state import ROLES, driven_gpus, pinned_parts, read_state


class Pin(TypedDict):
    variables: dict[str, str]
    # Why `harden` would do more than lock its packages, if it would.
    obstacle: str


def _obstacle(vendor: str, settings: Mapping[str, Any], state: State) -> str:
    if state["owner"] or state["is_unfinished"]:
        return f"{state['owner']} owns the driver" if state["owner"] else "an install has not finished"
    for part in pinned_parts(vendor, settings, state):
        if part.is_precompiled:
            return "its modules are precompiled, so a pin locks the kernel too, and kernel updates then need `upgrade`"
        if not part.installed_version():
            return "no package holds it, so harden would install it anew"
        if not part.is_met():
            return "its packages are not one whole set, so harden would install or remove some"
        if part.has_module and not part.is_module(state["loaded"]):
            return "it is not the driver that is loaded"
        if part.has_module and not all(map(part.is_built, state["kernels"])):
            return "a kernel lacks its module, so harden would build that"
    return ""


def _of_nvidia(settings: Mapping[str, Any], state: State) -> Iterator[dict[str, str]]:
    if version := nvidia.Driver(settings, state).installed_version() or state["loaded"]:
        yield {"version": version}
    if version := nvidia.Toolkit(settings, state).installed_version():
        yield {"toolkit_version": version}


def _of_amd(settings: Mapping[str, Any], state: State) -> Iterator[dict[str, str]]:
    if version := rocm.Rocm(settings, state).installed_version():
        choices = ({"version": version, "components": name} for name in reversed(rocm.COMPONENTS))
        most = next((each for each in choices if not rocm.Rocm({**settings, **each}, state).missing()), None)
        driver = rocm.Driver(settings, state).installed_version() or rocm.IN_KERNEL
        yield {"version": version, "driver_version": driver, "components": most["components"] if most else "tools"}


def pins(host: Host, by_vendor: Mapping[str, Mapping[str, Any]]) -> list[Pin]:
    """`by_vendor` has each role's settings. What they pin already is left out."""
    found: list[Pin] = []
    for vendor in driven_gpus(host):
        given = by_vendor[vendor]
        unpinned = {**given, **{name: "" for name in given if name.endswith("version")}}
        state = read_state(host, vendor, given["extra_packages"])
        for versions in (_of_nvidia if vendor == "nvidia" else _of_amd)(unpinned, state):
            if not any(given[name] for name in versions if name.endswith("version")):
                variables = {f"{ROLES[vendor]}_{name}": value for name, value in versions.items()}
                found.append({"variables": variables, "obstacle": _obstacle(vendor, {**unpinned, **versions}, state)})
    return found

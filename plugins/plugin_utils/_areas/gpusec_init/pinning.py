"""Which groups get which driver's version. No host gets one that it was not seen to run."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping
from typing import Any

from .sighting import Pin, Sighting

Problems = Callable[[dict[str, str]], list[str]]


def _own_group(pin: Pin, taken: list[str]) -> str:
    name, version = pin.variables[0]
    stem = "gpusec_" + re.sub(r"\W", "_", f"{name.replace('_stack', '').removesuffix('_version')}_{version}")
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    taken.append(next(each for each in names if each not in taken))
    return taken[-1]


def _hosts_by_pin(seen: Mapping[str, Sighting], problems: Problems) -> dict[Pin, list[str]]:
    found: dict[Pin, list[str]] = {}
    for host, sighting in seen.items():
        for pin in sighting.pins:
            found.setdefault(pin, []).append(host)
    refusals = {pin: problems(dict(pin.variables)) for pin in found}
    vetted: dict[Pin, list[str]] = {}
    for pin, hosts in found.items():
        key = pin._replace(obstacle=refusals[pin][0].rstrip(".")) if refusals[pin] else pin
        vetted.setdefault(key, []).extend(hosts)
    return vetted


def pinned_groups(seen: Mapping[str, Sighting], groups: Mapping[str, list[str]], problems: Problems) -> dict[str, Any]:
    """The site's own groups serve where they fit, so that the file is short and names no host that may leave."""
    in_force: dict[str, dict[str, Any]] = {}
    left_out, taken = [], list(groups)
    largest_first = sorted((name for name in groups if name != "ungrouped"), key=lambda name: -len(groups[name]))
    for pin, hosts in _hosts_by_pin(seen, problems).items():
        variables, alike, rest = dict(pin.variables), set(hosts), set(hosts)
        if pin.obstacle:
            left_out.append({"group": _own_group(pin, taken), "hosts": hosts, "vars": variables, "why": pin.obstacle})
            continue
        for name in largest_first:
            if alike.issuperset(groups[name]) and not rest.isdisjoint(groups[name]):
                in_force.setdefault(name, {"group": name, "hosts": [], "vars": {}})["vars"].update(variables)
                rest -= set(groups[name])
        if rest:
            name = _own_group(pin, taken)
            in_force[name] = {"group": name, "hosts": [host for host in hosts if host in rest], "vars": variables}
    return {"pinned": list(in_force.values()), "unpinned": left_out}

"""The files of a starting inventory."""

from __future__ import annotations

import datetime
import functools
import json
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ....module_utils._core.text import is_within, some
from ..._core.errors import Invalid
from ..._policy import templates
from ..._render.groups import printable
from . import networks, people, pinning
from .sighting import Sighting

ROLE = "gpusec_init"
CLUSTER_NETWORKS = "host_firewall_cluster_networks"
WIDTH = 118


def refuse_taken(folder: Path, names: Iterable[str]) -> None:
    if taken := [str(folder / name) for name in names if os.path.lexists(folder / name)]:
        raise Invalid(
            f"init overwrites no file, and found {some(taken, 2)}. Name a new folder: -e gpusec_init_dir=FOLDER."
        )
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise Invalid(f"gpusec_init_dir is {folder}, and {nearest} is no folder that you can write to. Name another.")


def _remark(text: str, indent: int = 0) -> str:
    """Whatever a host has put into it, it stays a comment, also when one # is taken off."""
    start = "## " + " " * indent
    return textwrap.fill(printable(text), WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def _hosts_by(values: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for host, own in values.items():
        for value in own:
            found.setdefault(value, []).append(host)
    return found


def describe(
    seen: Mapping[str, Sighting],
    silent: Mapping[str, str],
    groups: Mapping[str, list[str]],
    already_set: Sequence[str],
    problems: pinning.Problems,
) -> dict[str, Any]:
    """What the templates say. `already_set` are variables that the site's own inventory gives."""
    cluster, controllers = (
        networks.cluster_networks(seen),
        sorted({each.controller for each in seen.values() if each.controller}),
    )
    return {
        **pinning.pinned_groups(seen, groups, problems),
        **people.draft(seen),
        "host_count": len(seen),
        "gaps": _hosts_by({**{host: each.gaps for host, each in seen.items()}, **{h: [w] for h, w in silent.items()}}),
        "schedulers": _hosts_by({host: each.schedulers for host, each in seen.items()}),
        "unsupported": _hosts_by({host: filter(None, [each.unsupported]) for host, each in seen.items()}),
        "cluster_networks": cluster,
        "controllers": controllers,
        "ports": sorted({port for each in seen.values() for port in each.ports}),
        "ssh_ports": sorted({port for each in seen.values() for port in each.ssh_ports}) or [22],
        "is_controller_inside": any(is_within(each, cluster) for each in controllers),
        "already_set": already_set,
        "in_a_year": str(datetime.date.today() + datetime.timedelta(days=365)),
    }


def render(files: Iterable[Mapping[str, str]], described: Mapping[str, Any]) -> dict[str, str]:
    helpers = {"remark": _remark, "some": some, "text": functools.partial(json.dumps, ensure_ascii=False)}
    return {file["dest"]: templates.render(ROLE, file["src"], {**described, **helpers}) for file in files}


def write(folder: Path, texts: Mapping[str, str]) -> None:
    refuse_taken(folder, texts)
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(text)

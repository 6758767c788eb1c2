"""Why a play's pattern leaves it with no host."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.parsing.dataloader import DataLoader

from ...module_utils._core.text import some
from .._policy.values import nearest


def _matching(pattern: Any, groups: Mapping[str, list[str]]) -> set[str]:
    inventory = InventoryManager(DataLoader(), parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group=group)
    return {host.name for host in inventory.get_hosts(pattern)}


def _has_byte_order_mark(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return False


def _why_empty(sources: list[str]) -> str:
    files = [each for source in map(Path, sources) for each in (sorted(source.glob("*")) or [source])]
    if marked := next(filter(_has_byte_order_mark, files), None):
        return f"{marked} begins with a byte-order mark, which Ansible cannot read. Save it as UTF-8 with no BOM."
    return f"The inventory ({some(sources) or 'none'}) has no hosts, or could not be read. Name yours with -i."


def why_no_host(pattern: Any, variables: Mapping[str, Any]) -> str:
    """Empty if it has one. `variables` are those of a play whose pattern has yet to be evaluated."""
    groups, limit = variables["groups"], variables.get("ansible_limit")
    matched = _matching(pattern, groups)
    # Ansible's implicit localhost is in no group.
    if matched & {*variables["ansible_play_hosts_all"], *constants.LOCALHOST}:
        return ""
    if not groups["all"]:
        return _why_empty(list(variables.get("ansible_inventory_sources") or ()))
    terms = split_host_pattern(pattern)
    shown = ",".join(terms)[:200]
    if matched:
        return (
            f"gpusec_hosts is {shown!r}, and --limit {str(limit)[:200]!r} leaves none of its hosts. Drop one of them."
        )
    names = {*groups, *groups["all"]}
    unknown = [term[:80] for term in terms if term not in names and term[0] not in "!&"]
    hint = f" Did you mean {nearest(unknown[0], names)}?" if unknown else ""
    return f"gpusec_hosts is {shown!r}, which matches no host of the inventory.{hint}"

"""A roll-out's result, for the terminal and for upgrade.json."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ....module_utils._core.text import some
from ..._render.groups import printable
from .ledger import IN_HARDEN, OUTCOMES, Ledger


def outcomes(ledger: Ledger, hosts: Iterable[str]) -> list[dict[str, str]]:
    entries = {host: ledger.entry(host) for host in hosts}
    return [{"host": host, "outcome": each["outcome"], "detail": each["detail"]} for host, each in entries.items()]


def render(results: list[dict[str, Any]], playbook: str) -> str:
    lines = []
    for outcome, title in {**OUTCOMES, **(IN_HARDEN if playbook == "harden" else {})}.items():
        by_detail: dict[str, list[str]] = {}
        for result in results:
            if result["outcome"] == outcome:
                by_detail.setdefault(result["detail"], []).append(result["host"])
        if by_detail:
            lines.append(f"{title}: {sum(map(len, by_detail.values()))}")
            lines += [
                printable(f"  {some(hosts, 8)}{': ' * bool(detail)}{detail}") for detail, hosts in by_detail.items()
            ]
    return "\n".join(lines)

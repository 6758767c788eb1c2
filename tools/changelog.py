"""CHANGELOG.md, from the releases that antsibull-changelog has recorded and the fragments that await the next.

Its own page would leave those fragments out, and escapes the variables' names so that a search misses them.
"""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import Any

import yaml

from lab.common import REPOSITORY

FOLDER = REPOSITORY / "changelogs"
WIDTH = 130


def _load(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


def _wrapped(text: str, first: str = "") -> str:
    plain = text.replace("``", "`")
    rest = " " * len(first)
    return textwrap.fill(
        plain, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False, break_long_words=False
    )


def _release(title: str, changes: list[dict[str, Any]]) -> list[str]:
    blocks = [f"## {title}", *(_wrapped(each["release_summary"]) for each in changes if "release_summary" in each)]
    for section, heading in _load(FOLDER / "config.yaml")["sections"]:
        if entries := [entry for each in changes for entry in each.get(section, ())]:
            blocks += [f"### {heading}", "\n".join(_wrapped(entry, "- ") for entry in entries)]
    return blocks


def page() -> str:
    fragments = [_load(path) for path in sorted(FOLDER.glob("fragments/*.yml"))]
    blocks = ["# Changelog", *(_release("Not released yet", fragments) if fragments else ())]
    for version, release in reversed(_load(FOLDER / "changelog.yaml")["releases"].items()):
        blocks += _release(f"{version}, {release['release_date']}", [release["changes"]])
    return "\n\n".join(blocks) + "\n"

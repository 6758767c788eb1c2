"""The playbook that carries out a finding's remedy."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .._judge import risk
from .._judge.base import DRAIN_REMEDY
from .._judge.catalogue import BY_AREA
from .._judge.findings import Finding

AREA_OF = {check.id: area for area, checks in BY_AREA.items() for check in checks}
ROSTER = ("gpu_access", "ssh_mfa")
# By check or area, where the area's own role is not all that it takes.
TAGS = {
    **dict.fromkeys(("gpu_access", "ssh_mfa", "directory"), ROSTER),
    "gpu_stack": ("nvidia_stack", "rocm_stack"),
    "log_shipping": ("gpusec_tls", "log_shipping"),
    "gpu_telemetry": ("gpusec_tls", "gpu_telemetry"),
    "docker.remote_api": ("gpusec_tls", "docker_hardening"),
}
# Its hosts exchange keys within one run, so a run on some of them leaves those unlinked.
RUNS_UNLIMITED = "cluster_encryption"
NO_INVENTORY = "-i INVENTORY"


class Play(NamedTuple):
    """A command, less its inventory and its hosts."""

    playbook: str
    options: str = ""
    tags: tuple[str, ...] = ()

    @property
    def takes_limit(self) -> bool:
        return RUNS_UNLIMITED not in self.tags

    @property
    def words(self) -> str:
        tags = f"--tags {','.join(self.tags)}" * bool(self.tags)
        return " ".join(filter(None, (f"gpusec.hardening.{self.playbook}", self.options, tags)))

    def command(self, inventory: str, limit: str) -> str:
        return f"ansible-playbook {inventory} {self.words}" + f" --limit {shlex.quote(limit)}" * self.takes_limit


def play_for(finding: Finding) -> Play | None:
    """None where the remedy is a person's work. A site's own remedy is free text, and is never taken for a command."""
    check, remedy = finding["check"], risk.remedy_of(finding)
    named = re.search(r"(?i)\brun (harden|upgrade|rotate_keys)\b", remedy)
    if not named or check not in AREA_OF:
        return None
    if remedy == DRAIN_REMEDY:
        return Play("harden", "-e gpusec_drain=true")
    if named[1] == "harden":
        return Play("harden", tags=TAGS.get(check) or TAGS.get(AREA_OF[check], (AREA_OF[check],)))
    # upgrade has no default hosts.
    return Play(named[1], "-e gpusec_hosts=all")


def together(findings: Iterable[Finding]) -> Play | None:
    """For the findings of one change, which may span roles."""
    plays = [play for play in map(play_for, findings) if play]
    return plays[0]._replace(tags=tuple(dict.fromkeys(tag for each in plays for tag in each.tags))) if plays else None


def near(path: str | Path) -> str:
    """As one would type it in the folder where the run began."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)


def inventory_options(sources: Sequence[str]) -> str:
    return (
        " ".join(f"-i {shlex.quote(near(each))}" for each in sources if "," in each or os.path.exists(each))
        or NO_INVENTORY
    )

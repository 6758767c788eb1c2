"""The playbook that carries out a finding's remedy."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
# By ansible-playbook's own names for them.
LOGIN_OPTIONS = {
    "remote_user": "-u",
    "private_key_file": "--private-key",
    "ask_pass": "--ask-pass",
    "connection_password_file": "--connection-password-file",
    "become_ask_pass": "--ask-become-pass",
    "become_password_file": "--become-password-file",
    "ask_vault_pass": "--ask-vault-pass",
    "vault_password_files": "--vault-password-file",
    "vault_ids": "--vault-id",
}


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

    def command(self, run_options: str, limit: str) -> str:
        return f"ansible-playbook {run_options} {self.words}" + f" --limit {shlex.quote(limit)}" * self.takes_limit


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


def options_of_run(sources: Sequence[str], arguments: Mapping[str, Any]) -> str:
    """Its inventories, its files of variables and its way to log in. Variables on the command line may be secrets."""
    words = [word for each in sources if "," in each or os.path.exists(each) for word in ("-i", near(each))]
    words = words or NO_INVENTORY.split()
    files = [each[1:] for each in arguments.get("extra_vars") or () if each.startswith("@")]
    words += [word for each in files for word in ("-e", f"@{near(each)}")]
    for name, option in LOGIN_OPTIONS.items():
        given = arguments.get(name) or ()
        for value in [given] if isinstance(given, (str, bool)) else given:
            words += [option] if value is True else [option, str(value)]
    return shlex.join(words)

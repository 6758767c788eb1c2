"""Running AIDE with a configuration of our own, beside any that the site has."""

from __future__ import annotations

import re

from ..files import replace_file
from ..host import Host, Output, Unreadable
from ..text import version_key
from . import paths
from .scope import Scope, expression

# Times and inodes are left out: they change whenever a file is put back as it was.
ATTRIBUTES = "p+u+g+ftype+l+sha256"
# Its exit status adds these up. Anything higher is an error.
ADDED, REMOVED, CHANGED = 1, 2, 4


def _configuration(host: Host, scope: Scope) -> str:
    said = host.run(["aide", "--version"])
    version = re.search(r"(?i)aide (\d+\.\d+)", said.stdout + said.stderr)
    if not version:
        raise Unreadable(f"aide does not give its version: {said.complaint}")
    # AIDE still lists what is below a folder with `!`. Older versions have nothing else.
    leave_out = "-" if version_key(version[1]) >= (0, 19) else "!"
    lines = [
        "# Written by gpusec.hardening before each check.",
        f"{'database_in' if version_key(version[1]) >= (0, 17) else 'database'}=file:{host.path(paths.BASELINE)}",
        f"database_out=file:{host.path(paths.DRAFT)}",
        "report_url=stdout",
        *[f"root_prefix={host.root}"] * (host.root != "/"),
        f"Watched = {ATTRIBUTES}",
        *(f"{leave_out}{expression(each)}" for each in scope.excluded),
        *(f"{expression(each)} Watched" for each in scope.watched),
    ]
    return "\n".join([*lines, ""])


def run(host: Host, scope: Scope, *arguments: str) -> Output:
    replace_file(host.path(paths.CONFIG), _configuration(host, scope).encode(), 0o600)
    argv = ["nice", "-n", "19", "ionice", "-c", "3", "-t", host.which("aide") or "aide"]
    done = host.run([*argv, f"--config={host.path(paths.CONFIG)}", *arguments], paths.LONGEST_SECONDS, label="aide")
    if not 0 <= done.status <= ADDED + REMOVED + CHANGED:
        raise Unreadable(f"aide exited {done.status}: {done.complaint}")
    return done

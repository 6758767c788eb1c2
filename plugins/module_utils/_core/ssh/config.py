"""sshd's configuration files, in the order that it reads them. They tell where a value is set; `sshd -T` tells what it is."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from typing import NamedTuple

from ..access.commands import without_arguments
from ..host import Host, Unreadable

LINE = re.compile(r"\s*([A-Za-z0-9]+)(?:\s*=\s*|\s+)(.*?)\s*(?:\s#.*)?")
MAX_DEPTH = 16
GATEKEEPERS = (
    *("allowusers", "allowgroups", "denyusers", "denygroups", "port", "listenaddress", "authenticationmethods"),
    *("authorizedkeysfile", "pubkeyacceptedalgorithms", "revokedkeys", "forcecommand", "chrootdirectory"),
    *("ciphers", "macs", "kexalgorithms", "hostkeyalgorithms"),
)
RENAMED = {
    "challengeresponseauthentication": "kbdinteractiveauthentication",
    "pubkeyacceptedkeytypes": "pubkeyacceptedalgorithms",
}


class Directive(NamedTuple):
    keyword: str
    value: str
    # The condition of the Match block that holds it.
    match: str | None
    file: str
    line: int


def can_shut_out(directive: Directive) -> bool:
    if directive.keyword in ("passwordauthentication", "pubkeyauthentication", "permitrootlogin"):
        return directive.value.lower() != "yes"
    return directive.keyword in GATEKEEPERS


def without_commands(text: str) -> str:
    """One of these files as a diff shows it."""
    return re.sub(r"(?im)^([\s#]*\w+Command[ \t=]+)(.*)", lambda line: line[1] + without_arguments(line[2]), text)


def patterns_of(include: str) -> list[str]:
    return [os.path.join("/etc/ssh", quoted or bare) for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', include)]


def included(host: Host, value: str, also: str = "") -> list[str]:
    """The files of an Include, in order. `also` is one that may not exist yet."""
    files = []
    for pattern in patterns_of(value):
        found = {"/" + os.path.relpath(path, host.root) for path in glob.glob(host.path(pattern))}
        files += sorted({*found, *fnmatch.filter([also] if also else [], pattern)})
    return files


def read(host: Host, path: str, outer: str | None = None, depth: int = 0) -> list[Directive]:
    if depth > MAX_DEPTH:
        raise Unreadable(f"{path} is included more than {MAX_DEPTH} deep")
    directives, match = [], outer
    for number, text in enumerate((host.read(path) or "").split("\n"), start=1):
        if not (parts := LINE.fullmatch(text)):
            continue
        keyword = RENAMED.get(parts[1].lower(), parts[1].lower())
        if keyword == "match":
            # A block ends with its file, and holds only within the block that includes that.
            match = " ".join([each for each in (outer, parts[2]) if each and each.lower() != "all"]) or parts[2]
        directives.append(Directive(keyword, parts[2], match, path, number))
        if keyword == "include":
            directives += [each for file in included(host, parts[2]) for each in read(host, file, match, depth + 1)]
    return directives

"""Which of the role's audit rules apply to a host, and comparing them with `auditctl -l`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..._core.host import Host, Unreadable

PATH = re.compile(r"(?:^-w | -F path=)(\S+)")


def wanted_rules(host: Host, template: str, machine: str = "") -> list[str]:
    """`template` is the text of the role's rules.j2."""
    has_b32, rules = (machine or os.uname().machine) == "x86_64", []
    for rule in template.split("\n"):
        found = PATH.search(rule)
        if not found:
            rules.append(rule)
        # A watch on what does not exist yet would not follow it once it became a folder.
        elif host.exists(found[1]):
            # A watch on a symbolic link does not see its target.
            real = host.real_path(found[1])
            if re.search(r"\s", real):
                raise Unreadable(f"An audit rule cannot name a path with white space in it: {found[1]} is {real!r}")
            rules.append(rule[: found.start(1)] + real + rule[found.end(1) :])
    return [rule for rule in dict.fromkeys(rules) if rule and (has_b32 or " -F arch=b32 " not in rule)]


def canonical(rule: str) -> tuple[str, ...]:
    """A form in which a rule as written equals the rule as the kernel lists it."""
    words = rule.split()
    parts = []
    for flag, value in zip(words[::2], words[1::2]):
        if flag in ("-S", "-a"):
            parts += [f"{flag} {name}" for name in value.split(",")]
        elif flag == "-k":
            parts.append(f"-F key={value}")
        elif flag == "-p":
            parts.append(f"-p {''.join(sorted(value))}")
        else:
            parts.append(f"{flag} {value.replace('=unset', '=-1').replace('=4294967295', '=-1').rstrip('/')}")
    return tuple(sorted(parts))


def missing_from(listed: Sequence[str], wanted: Sequence[str]) -> list[str]:
    present = set(map(canonical, listed))
    return [rule for rule in wanted if canonical(rule) not in present]


def _silences(parts: tuple[str, ...], watched: list[str]) -> bool:
    narrowing = [part for part in parts if not part.startswith(("-a ", "-S all", "-F arch=", "-F key="))]
    if "-a exclude" in parts:
        return narrowing in (["-F msgtype=SYSCALL"], ["-F msgtype=PATH"])
    if "-a never" not in parts or not {"-a task", "-a exit"} & set(parts):
        return False
    folders = [part.removeprefix("-F dir=") + "/" for part in narrowing if part.startswith("-F dir=")]
    return len(folders) == len(narrowing) and all(
        any(f"{path}/".startswith(each) for path in watched) for each in folders
    )


def silencing(listed: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Rules that keep wanted ones from recording anything, such as the `never,task` that some distributions ship."""
    watched = [rule.split()[1] for rule in wanted if rule.startswith("-w ")]
    return [rule for rule in listed if _silences(canonical(rule), watched)]

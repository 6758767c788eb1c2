"""Which of the role's audit rules apply to a host, and comparing them with `auditctl -l`."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Sequence

from ..._core.host import Host, Unreadable

PATH = re.compile(r"(?:^-w | -F path=)(\S+)")
# The system calls behind each of a watch's permissions.
SYSCALLS = {
    "w": r"open.*|creat|f?truncate.*|fallocate|rename.*|(un|sym)?link.*|mk(dir|nod).*|rmdir",
    "a": r"[fl]?ch(mod|own).*|[fl]?(set|remove)xattr.*|link.*",
    "x": "execve.*",
}
RECORDS = {"SYSCALL": 1300, "PATH": 1302}
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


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


def _fields(rule: str) -> dict[str, list[str]]:
    """By flag, or for `-F` by the field with its operator."""
    found: dict[str, list[str]] = {}
    for flag, field, value in re.findall(r"(-\w) (\w+[!<>&=]+)?(\S+)", rule):
        found.setdefault(field or flag, []).extend(value.split(",") if flag in ("-a", "-S") else [value])
    return found


def _is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _overlap(never: dict[str, list[str]], wanted: dict[str, list[str]]) -> bool:
    """Whether one event can match both. A user, a program or an outcome narrows the gap and does not close it."""
    if {*never.get("arch=", ())} - {*wanted.get("arch=", never.get("arch=", ()))}:
        return False
    calls, kinds = {*never.get("-S", ["all"])}, "".join(never.get("perm=", ["rwxa"]))
    watched = wanted.get("-w", wanted.get("path=", []))
    if "-p" in wanted:
        shared = [SYSCALLS[kind] for kind in wanted["-p"][0] if kind in kinds]
        has_call = any(call == "all" or re.fullmatch(each, call) for each in shared for call in calls)
    else:
        has_call = bool(calls & {"all", *wanted["-S"]}) and ("perm=" not in never or bool(watched and "x" in kinds))
    places = [*never.get("path=", ()), *never.get("dir=", ())]
    has_place = all(any(_is_below(place, path) or _is_below(path, place) for path in watched) for place in places)
    return has_call and has_place


def _excludes_ours(fields: dict[str, list[str]]) -> bool:
    """Whether a rule of the list `exclude` drops a kind of record that says who did what to which file."""
    tests = [(name[7:], value) for name, values in fields.items() if name.startswith("msgtype") for value in values]
    return any(
        all(
            COMPARISONS[sign](number, int(value) if value.isdigit() else RECORDS.get(value, 0))
            # A range by another name cannot be placed.
            or (sign not in ("=", "!=") and not value.isdigit() and value not in RECORDS)
            for sign, value in tests
        )
        for number in RECORDS.values()
    )


def silencing(listed: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Rules that keep wanted ones from recording something. Of the rules for a system call, the first that matches decides."""
    found = []
    for index, rule in enumerate(listed):
        fields = _fields(rule)
        kind = {*fields.get("-a", ())}
        if kind == {"never", "exit"}:
            is_silencing = any(_overlap(fields, _fields(each)) for each in missing_from(listed[:index], wanted))
        else:
            is_silencing = kind == {"never", "task"} or ("exclude" in kind and _excludes_ours(fields))
        found += [rule] * is_silencing
    return found

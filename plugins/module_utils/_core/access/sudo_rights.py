"""What sudo itself says that an account may do."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from ..host import Host, Unreadable
from . import commands

RUN_AS = re.compile(r"\(([^)]*)\) *")
# What may stand before a command: tags, options such as CWD=/x, and digests.
PREFIX = re.compile(r"(?:[A-Z_]+: |[A-Z]+=\S+ |sha\d+:\S+ )*!*")
COMMAND = re.compile(r"[/^]|(ALL|list|sudoedit)(\s|$)")


class Entry(NamedTuple):
    prefix: str
    command: str

    @property
    def plain(self) -> str:
        return re.sub(r"\\(.)", r"\1", self.command)


class Rights(NamedTuple):
    defaults: list[str]
    rules: list[str]

    def flag(self, name: str, default: bool = False) -> bool:
        given = [each for each in self.defaults if each.lstrip("!") == name]
        return not given[-1].startswith("!") if given else default


def entries(rule: str) -> list[Entry]:
    found: list[Entry] = []
    run_as = RUN_AS.match(rule)
    for part in re.split(r"(?<!\\), ", rule[run_as.end() if run_as else 0 :]):
        prefix = PREFIX.match(part)
        entry = Entry(prefix[0] if prefix else "", part[prefix.end() if prefix else 0 :])
        if found and not COMMAND.match(entry.command):
            # A comma in an argument, which not every sudo escapes.
            found[-1] = Entry(found[-1].prefix, f"{found[-1].command}, {part}")
        else:
            found.append(entry)
    return found


def without_arguments(rule: str, declared: Collection[str]) -> str:
    run_as = RUN_AS.match(rule)
    shown = (each.prefix + commands.without_arguments(each.plain, declared) for each in entries(rule))
    return (run_as[0] if run_as else "") + ", ".join(shown)


def ask(host: Host, user: str) -> Rights | None:
    """None if sudo knows no such account."""
    done = host.run(["sudo", "--non-interactive", "--list", "--other-user", user])
    if re.search(r"unknown user|user \S+ not found", done.stderr):
        return None
    if done.status and "is not allowed to run sudo" not in done.stdout + done.stderr:
        # It quotes a line that it cannot parse.
        own = re.findall(r"(?m)^(?:sudo: .*|/\S+:\d+(?=:))", done.stderr)
        raise Unreadable(f"sudo --list exited {done.status}: {'; '.join(own)[:300]}")
    head, _words, listed = done.stdout.partition("may run the following commands")
    defaults = re.search(r"(?s)Matching Defaults entries[^\n]*\n(.*?)\n\n", head)
    return Rights(
        re.split(r"(?<!\\),\s+", defaults[1].strip()) if defaults else [],
        [" ".join(rule.split()) for rule in re.split(r"\n {1,4}(?=\()", listed)[1:]],
    )


def is_as_root(rule: str) -> bool:
    run_as = RUN_AS.match(rule)
    users = [each.strip() for each in run_as[1].partition(":")[0].split(",")] if run_as else []
    named = [each for each in users if each.lstrip("!") in ("ALL", "root", "#0")]
    return bool(named) and not named[-1].startswith("!")


def tags_of_all(rights: Rights) -> dict[str, bool] | None:
    """The tags with which the account may run everything as root, or None if it may not. The last match decides."""
    decided = None
    for rule in rights.rules:
        tags = {}
        for entry in entries(rule) if is_as_root(rule) else ():
            tags.update({name: not negated for negated, name in re.findall(r"\b(NO)?([A-Z_]+): ", entry.prefix)})
            if entry.command == "ALL":
                decided = None if entry.prefix.endswith("!") else dict(tags)
    return decided

"""What sudo lists for every account. Of accounts that its rules cannot tell apart, it is asked about one."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from ..._core.access import accounts as local
from ..._core.access import sssd, sudo_rights
from ..._core.host import UNREADABLE, Host, Unreadable, attempt
from ..._core.integrity.scope import real_place
from ..._core.parallel import failure, side_by_side
from .everyone import Everyone
from .sudoers_words import SudoersWords

AT_ONCE = 4
# By source in nsswitch.conf, what shows that it is in use.
DIRECTORIES = {"sss": ["/var/lib/sss/pipes/sudo"], "ldap": ["/etc/sudo-ldap.conf", "/etc/ldap.conf"]}
# Where a command begins, which is after the run-as list, a tag or a comma.
PROGRAM = re.compile(r"(?<=[),:] )/[^\s,]+")
KEEPS_LOADER_VARIABLES = re.compile(r"env_keep\+?=.*(?<!\w)(LD_|\*)")


def _named(everyone: Everyone, words: SudoersWords) -> dict[str, list[object]]:
    """By account, all that the words tell of it. Those whom they name become known."""
    told: dict[str, list[object]] = defaultdict(list)
    by_word: dict[str, list[str]] = defaultdict(list)
    gids: set[int] = set()
    for word in words.places:
        if word.startswith("%"):
            gids |= everyone.gids(word.lstrip("%#"))
        elif word.startswith("+"):
            listed = everyone.host.run(["getent", "netgroup", "--", word[1:]]).stdout
            for machine, name, domain in re.findall(r"\(([^,]*),\s*([^,\s]+)\s*,([^)]*)\)", listed):
                told[name].append((word, machine, domain))
        else:
            by_word[word.lower()].append(word)
    by_number = (local.name_of(int(word[1:])) for word in by_word if re.fullmatch(r"#\d{1,10}", word))
    unknown = by_word.keys() - {name.lower() for name in everyone.accounts}
    names = [*told, *(word for key in unknown for word in by_word[key]), *filter(None, by_number)]
    everyone.add([*names, *(name for gid in gids for name in everyone.listed_in(gid))])
    for gid in sorted(gids):
        for name in everyone.members(gid):
            told[name].append(gid)
    for name, account in everyone.accounts.items():
        for word in (*by_word.get(name.lower(), ()), *by_word.get(f"#{account.uid}", ())):
            # A site may have sudo heed the case of names.
            told[name].append((word == name, *words.places[word]))
    return told


def _as_listed(host: Host, declared: Collection[str]) -> dict[str, str]:
    """The policy's programs by how sudo may list them. sudo-rs follows the links of folders: /opt/rocm-7.0.0/bin."""
    programs = {each.split()[0] for each in declared if each.startswith("/")}
    return {**{real_place(host, each): each for each in programs}, **{each: each for each in programs}}


def _rules(host: Host, name: str, declared: Collection[str], programs: Mapping[str, str], deadline: float) -> list[str]:
    if time.monotonic() > deadline:
        raise Unreadable("sudo had not answered for all accounts within gpusec_tool_timeout")
    if not (rights := sudo_rights.ask(host, name)):
        raise Unreadable("sudo does not know the account")
    as_declared = (PROGRAM.sub(lambda found: programs.get(found[0], found[0]), rule) for rule in rights.rules)
    rules = [sudo_rights.without_arguments(rule, declared) for rule in as_declared]
    if rights.flag("setenv") or any(map(KEEPS_LOADER_VARIABLES.match, rights.defaults)):
        # These defaults do what the tag does.
        return [rule.replace(") ", ") SETENV: ", 1) for rule in rules]
    return rules


def _ask(host: Host, names: list[str], declared: Collection[str]) -> dict[str, Any]:
    waiting, deadline = iter(names), time.monotonic() + host.timeout * 0.8
    programs = _as_listed(host, declared)
    answers: dict[str, Any] = {name: {UNREADABLE: "sudo did not answer in time"} for name in names}

    def work() -> None:
        for name in waiting:
            answers[name] = attempt(_rules, host, name, declared, programs, deadline)

    side_by_side(dict.fromkeys(map(str, range(AT_ONCE)), work), host.timeout)
    return answers


def _gives_rules(host: Host, source: str) -> bool:
    if not any(map(host.exists, DIRECTORIES.get(source, ["/"]))):
        return False
    domains = sssd.domains(host).values() if source == "sss" else ()
    return not domains or any(each.get("sudo_provider", "").lower() != "none" for each in domains)


def survey(host: Host, everyone: Everyone, words: SudoersWords, policy: dict[str, Any]) -> dict[str, list[str]]:
    everyone.add(policy["roster_names"])
    told = _named(everyone, words)
    in_directory = [name for name in local.sources(host, "sudoers") if _gives_rules(host, name)]
    is_blind = bool(in_directory or words.has_plugin or not words.files)
    kinds = {name: name if is_blind else tuple(told.get(name, ())) for name in everyone.accounts}
    asked = {kind: name for name, kind in kinds.items()}
    answers = _ask(host, list(asked.values()), policy["declared"])
    found = {name: answers[asked[kind]] for name, kind in kinds.items()}
    first: dict[int, str] = {}
    for name, account in (*everyone.local.items(), *everyone.accounts.items()):
        # sudo takes its caller for the first account that has the number.
        twin = found[first.setdefault(account.uid, name)]
        if twin is not found[name] and not failure(found[name]):
            found[name] = twin if failure(twin) else list(dict.fromkeys([*twin, *found[name]]))
    if not everyone.is_directory_listed:
        found.update(
            {f"%{name}": {UNREADABLE: "the directory does not list its members"} for name in everyone.closed_groups}
        )
        if is_blind and local.sources(host, "passwd"):
            found["the directory's other accounts"] = {
                UNREADABLE: "sudo's rules are not in files, and the directory lists no accounts"
            }
    wanted = {*everyone.local, *policy["roster_names"]}
    return {name: rules for name, rules in found.items() if rules or name in wanted}

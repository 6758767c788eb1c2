"""Who can reach a host, and what they may do there: as the host shows it, with the roster's word on who they are."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils._core.host import Unreadable
from ...module_utils._core.ssh.admission import is_in_home
from ...module_utils._core.ssh.daemon import STRANGER
from .._core.recent import remembered
from .._evidence.evidence import MISSHAPEN
from .._policy import roster
from .._policy.commands import declared_commands, shown_rules
from .base import Policy, Probes

# Older evidence has no word on it.
NO_DIRECTORY: Probes = {}


class Grant(NamedTuple):
    account: str
    # person, service, break_glass or not_in_roster
    kind: str
    owner: str
    expires: str
    groups: tuple[str, ...]
    keys: tuple[str, ...]
    principals: tuple[str, ...]
    # Where its keys work from.
    sources: tuple[str, ...]
    # None if that is not known.
    sudo: tuple[str, ...] | None


def admits_strangers(sshd: Probes) -> bool:
    """By a key command, a password, or a key in a home, for a name that no block of sshd's knows."""
    if not sshd["installed"]:
        return False
    login = sshd["logins"][STRANGER]
    has_own_keys = any(map(is_in_home, login["authorizedkeysfile"].split()))
    return bool(
        has_own_keys or login["authorizedkeyscommand"] != "none" or login["authenticationmethods"] != "publickey"
    )


def _unlisted(name: str, why: str) -> Grant:
    return Grant(name, "not_in_roster", f"the directory: NOT ALL ARE LISTED, since {why}", "", (), (), (), (), None)


def _gaps(directory: Probes, is_open: bool, policy: Policy) -> Iterator[Grant]:
    """A row for each set of the directory's accounts that may log in, and that the review could not list."""
    for name in roster.group_names(policy):
        if gap := directory["groups"][name]["gap"] if name in directory.get("groups", ()) else "the audit did not ask":
            yield _unlisted(f"%{name}", gap)._replace(groups=(name,))
    if is_open:
        yield _unlisted("*", "sshd does not keep them to the groups of gpusec_groups")


@remembered
def _grants(
    accounts: Probes, keys: Probes, sudo: Probes, directory: Probes, is_open: bool, policy: Policy
) -> dict[str, Grant]:
    listed = {each["name"]: each for each in roster.accounts(policy)}
    certified = {name for name, each in listed.items() if each["principals"]} - {*accounts["offboarded"]["people"]}
    members = {group: set(accounts["groups"][group]) for group in sorted(accounts["groups"])}
    admitted = roster.directory_members(policy, directory.get("groups", {}), accounts["offboarded"]["people"])
    found, declared = {each.account: each for each in _gaps(directory, is_open, policy)}, declared_commands(policy)
    shown = functools.cache(lambda rules: tuple(shown_rules([*map(str, rules)], declared)))
    rights: dict[str, tuple[str, ...] | None] = {}
    for name in sudo:
        try:
            rights[name] = shown(tuple(sudo[name]))
        except Unreadable:
            rights[name] = None
    # Older evidence has sudo's answers for a sample.
    otherwise = () if "expired" in accounts else None
    with_rights = {name for name, rules in rights.items() if rules != ()} - {"root", *accounts.get("expired", ())}
    for name in sorted(certified.union(accounts["able_to_log_in"], keys, with_rights, admitted, *members.values())):
        entry, held = listed.get(name) or {**roster.BLANK, "kind": "not_in_roster"}, keys.get(name, ())
        through = [each["name"] for each in admitted.get(name, ())]
        if through and name not in listed:
            entry = {**entry, "kind": "person", "owner": f"the directory's group {', '.join(through)}"}
        found[str(name)] = Grant(
            account=str(name),
            kind=entry["kind"],
            owner=entry["owner"],
            expires=entry["expires"],
            groups=(*(group for group, names in members.items() if name in names), *through),
            keys=tuple(sorted({str(key["fingerprint"]) for key in held})),
            principals=tuple(entry["principals"] if name in certified else ()),
            sources=tuple(
                sorted({str(key["from"] or "anywhere") for key in held} | ({"anywhere"} if through else set()))
            ),
            sudo=rights.get(name, otherwise),
        )
    return found


def grants(probes: Probes | None, policy: Policy) -> dict[str, Grant] | None:
    """By account. None if they could not be read, which is not the same as nobody."""
    try:
        directory = (probes or {}).get("directory", NO_DIRECTORY)
        is_open = bool(directory.get("sources")) and admits_strangers((probes or {})["sshd"])
        return _grants(*((probes or {})[name] for name in ("accounts", "ssh_keys", "sudo")), directory, is_open, policy)
    except (Unreadable, *MISSHAPEN):
        return None

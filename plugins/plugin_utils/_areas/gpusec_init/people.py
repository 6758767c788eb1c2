"""A draft of the roster. One roster serves every host, so it gives nobody more than they have on all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ....module_utils._core.access.accounts import FIRST_USER_ID
from ..._policy import roster
from .sighting import Account, Sighting

MOST_KEYS = 8
BREAK_GLASS = "breakglass"


def _keys(name: str, where: list[Sighting], only_tokens: bool) -> list[str]:
    """Those that every one of these hosts has, so that no single host can bring in a key of its own."""
    counts = Counter(key for each in where for key in dict.fromkeys(each.keys.get(name, ())))
    lines = [key.line for key, count in counts.items() if count == len(where) and (key.is_token or not only_tokens)]
    return lines[:MOST_KEYS]


def _person(name: str, hosts: list[str], seen: Mapping[str, Sighting]) -> dict[str, Any]:
    where = [seen[host] for host in hosts]
    uids, has_sudo = {each.accounts[name].uid for each in where}, [host for host in hosts if name in seen[host].admins]
    tokens = _keys(name, where, only_tokens=True)
    # An admin needs no password for sudo, which would give a forgotten account more than it has.
    is_admin = len(has_sudo) == len(seen) and any(each.accounts[name].is_active for each in where)
    return {
        "name": name,
        "role": "admin" if is_admin else "user",
        "uid": min(uids) if len(uids) == 1 and min(uids) >= FIRST_USER_ID else None,
        "tokens": tokens,
        "only_on": hosts if len(hosts) < len(seen) else [],
        "sudo_only_on": [] if is_admin else has_sudo,
    }


def _groups(members: Mapping[str, Account]) -> tuple[list[tuple[str, int]], list[str]]:
    """Groups that between them admit these accounts, with how many each has, and the accounts that are in none."""
    sizes = Counter(group for each in members.values() for group in each.directory_groups)
    left, chosen = {name: each for name, each in members.items() if each.directory_groups}, []
    while left:
        counts = Counter(group for each in left.values() for group in each.directory_groups)
        chosen.append(max(sorted(counts), key=counts.__getitem__))
        left = {name: each for name, each in left.items() if chosen[-1] not in each.directory_groups}
    return [(name, sizes[name]) for name in chosen], [name for name in members if not members[name].directory_groups]


def _service(name: str, seen: Mapping[str, Sighting]) -> dict[str, Any]:
    where = [each for each in seen.values() if each.login == name]
    sources = sorted({each.controller for each in where if each.controller})
    return {"name": name, "keys": _keys(name, where, only_tokens=False), "sources": sources}


def draft(seen: Mapping[str, Sighting]) -> dict[str, Any]:
    logins = sorted({each.login for each in seen.values() if each.controller and roster.NAME.fullmatch(each.login)})
    local: dict[str, list[str]] = {}
    members: dict[str, Account] = {}
    others = set()
    # One host that keeps an account out is enough, since a roster would let it in there too.
    kept_out = {
        name
        for each in seen.values()
        for name, account in each.accounts.items()
        if account.is_kept_out and account.is_person
    }
    for host, sighting in seen.items():
        for name, account in sighting.accounts.items():
            can_log_in = account.is_active or name in sighting.keys or (account.is_person and account.has_password)
            if name in (*logins, BREAK_GLASS) or name in kept_out or account.is_kept_out or not can_log_in:
                continue
            if account.is_person and not account.is_local:
                members[name] = account
            elif account.is_person and roster.NAME.fullmatch(name):
                local.setdefault(name, []).append(host)
            else:
                others.add(name)
    groups, ungrouped = _groups(members)
    people = [_person(name, local[name], seen) for name in sorted(local)]
    uids = Counter(each["uid"] for each in people)
    return {
        # Hosts that were set up by hand give one number to different people.
        "people": [each if uids[each["uid"]] == 1 else {**each, "uid": None} for each in people],
        "services": [_service(name, seen) for name in logins],
        "break_glass": BREAK_GLASS,
        "groups": groups,
        "other_groups": sorted(
            {name for each in members.values() for name in each.directory_groups} - set(dict(groups))
        ),
        "directory_admins": sorted({name for each in seen.values() for name in each.admins if name in members}),
        "kept_out": sorted(kept_out - set(logins)),
        "unplaced": sorted({*others, *ungrouped}),
    }

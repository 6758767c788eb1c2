"""Evidence on accounts, groups and sudo."""

from __future__ import annotations

from typing import Any

from ..._core.access import accounts as local
from ..._core.access.entry import Entrance
from ..._core.access.offboarded import Offboarded
from ..._core.host import Host, attempt
from ..._core.observe import Probes
from ..._core.parallel import failure, shared
from ..._core.permissions import Permissions
from ..._core.ssh.daemon import Sshd
from .everyone import Everyone
from .evidence import Accounts, Entry, Root
from .root_routes import routes
from .sudo_survey import survey
from .sudoers_words import SudoersWords


def _permissions(host: Host, _policy: dict[str, Any]) -> Permissions:
    return Permissions(host)


def accounts(host: Host, policy: dict[str, Any]) -> Accounts:
    shadow, offboarded = local.shadow(host), Offboarded.read(host)
    everyone = Everyone(shared(_permissions, host, policy))
    expired = {name for name, entry in shadow.items() if local.is_expired(entry.expires)}
    with_password = {name for name, entry in shadow.items() if entry.has_password or not entry.hash}
    people = [
        name
        for name, account in everyone.local.items()
        if account.has_shell
        and name != "root"
        and name not in expired
        and (account.uid >= local.FIRST_USER_ID or account.uid == 0 or name in with_password)
    ]
    return {
        "able_to_log_in": people,
        "expired": sorted(expired),
        "groups": {
            group: sorted({name for gid in everyone.gids(group) for name in everyone.members(gid)})
            for group in ("docker", *local.ROLE_GROUPS.values())
        },
        "offboarded": {"people": offboarded.people, "keys": offboarded.keys},
    }


def _words(host: Host, _policy: dict[str, Any]) -> SudoersWords:
    return SudoersWords(host)


def _sudo(host: Host, policy: dict[str, Any]) -> dict[str, list[str]]:
    if not host.which("sudo"):
        return {}
    return survey(host, Everyone(shared(_permissions, host, policy)), shared(_words, host, policy), policy)


def sudo(host: Host, policy: dict[str, Any]) -> dict[str, list[str]]:
    return shared(_sudo, host, policy)


def _routes(host: Host, everyone: Everyone, policy: dict[str, Any]) -> dict[str, str]:
    # What sudo did not answer for makes the check unknown.
    rules = {rule for each in sudo(host, policy).values() if not failure(each) for rule in each}
    return routes(host, everyone, shared(_words, host, policy), policy["declared"], rules)


def root(host: Host, policy: dict[str, Any]) -> Root:
    everyone = Everyone(shared(_permissions, host, policy))
    entries = [*local.rows(host, "/etc/passwd", 7), *local.rows(host, "/etc/shadow", 8)]
    return {
        "uid_zero": [name for name, each in everyone.accounts.items() if each.uid == 0 and name != "root"],
        "has_empty_password": ["root", ""] in (row[:2] for row in entries),
        "routes": attempt(_routes, host, everyone, policy),
    }


def entry(host: Host, policy: dict[str, Any]) -> Entry:
    wanted = policy["entrants"]
    sshd = Sshd(host) if wanted["admins"] or wanted["break_glass"] else None
    if not sshd or not sshd.is_present():
        return {"has_sshd": not sshd, "admins": {}, "break_glass": {}}
    return {"has_sshd": True, **Entrance(sshd, wanted).survey()}


PROBES: Probes = {"accounts": accounts, "sudo": sudo, "root": root, "entry": entry}

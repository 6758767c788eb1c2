"""Evidence on SSSD's settings, and on the accounts and groups of any directory."""

from __future__ import annotations

import re
from typing import Any

from ..._core.access import accounts as local
from ..._core.access import directory, pam_files, sssd
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.processes import is_system_account
from .evidence import Directory, Domain, Members, Sssd

KEPT = (
    *("id_provider", "access_provider", "ldap_id_use_start_tls", "ldap_tls_reqcert", "ldap_sasl_mech", "ad_use_ldaps"),
    *("ldap_auth_disable_tls_never_use_in_production", "ldap_access_order", "ldap_sasl_maxssf"),
    *("ad_gpo_access_control", "ad_gpo_implicit_deny"),
)
# They name people and groups, so only whether they are set is kept.
RULES = ("simple_allow_users", "simple_allow_groups", "ldap_access_filter", "ad_access_filter")
ADDRESSES = ("ldap_uri", "ldap_backup_uri")
LOGIN_SERVICES = ("sshd", "login")
# Every account that can be looked up has these.
MATCHES_ALL = re.compile(r"\(?(objectclass=(\*|posixaccount|user|person|top)|(uid|cn)=\*)\)?", re.IGNORECASE)


def _domain(name: str, settings: sssd.Domain) -> Domain:
    kept = {key: settings[key].lower() for key in KEPT if settings.get(key)}
    kept.update({key: "all" if MATCHES_ALL.fullmatch(settings[key]) else "some" for key in RULES if settings.get(key)})
    for key in (key for key in ADDRESSES if settings.get(key)):
        kept[key] = ",".join(sorted({each.strip().partition(":")[0].lower() for each in settings[key].split(",")}))
    return {"name": name, "settings": kept}


def _asks_sssd(host: Host, service: str) -> bool:
    return any(
        each.module == "pam_sss.so" and each.control != "optional" for each in pam_files.stack(host, service, "account")
    )


def sssd_settings(host: Host, _settings: object) -> Sssd:
    domains = [_domain(name, each) for name, each in sssd.remote_domains(host).items()]
    if not domains:
        return {"domains": [], "version": "", "unread": [], "not_asking": []}
    present = [service for service in LOGIN_SERVICES if host.exists(f"{pam_files.FOLDER}/{service}")]
    return {
        "domains": domains,
        "version": attempt(lambda: host.output(["sssd", "--version"]).strip()),
        "unread": sssd.unread_files(host),
        "not_asking": attempt(lambda: [service for service in present if not _asks_sssd(host, service)]),
    }


def _entries(host: Host, sources: list[str], *keys: str) -> list[local.Account]:
    """What the directory alone says of these names and numbers. With none, all that it lists."""
    said = "".join(host.run(["getent", "-s", source, "passwd", "--", *keys]).stdout for source in sources)
    rows = (line.split(":") for line in said.splitlines())
    return [local.Account(row[0], int(row[2]), int(row[3]), row[5], row[6]) for row in rows if len(row) == 7]


def _shadowed(host: Host, sources: list[str]) -> dict[str, str]:
    own = {name: each for name, each in local.local_accounts(host).items() if each.uid not in (0, local.NOBODY)}
    people = {each.uid: name for name, each in own.items() if not is_system_account(each.uid)}
    found = {}
    for theirs in _entries(host, sources, *own, *map(str, people)) if own else ():
        ours = own.get(theirs.name)
        # Sites often give a daemon the same number in both places.
        if ours and (ours.uid != theirs.uid or ours.uid in people):
            found[ours.name] = f"uid {ours.uid} here, and {theirs.uid} in the directory"
        elif theirs.uid in people and not ours:
            found[people[theirs.uid]] = f"its uid {theirs.uid} is {theirs.name}'s in the directory"
    return found


def _members(name: str, listed: list[local.Account], silence: str | None) -> Members:
    group = directory.group(name)
    if not group:
        return {"names": [], "gap": silence or "the host knows no such group"}
    if group.name != name:
        return {"names": [], "gap": f"the host now calls it {group.name}, so sshd admits nobody by it"}
    names = sorted({*group.members, *(each.name for each in listed if each.gid == group.gid)})
    if silence:
        return {"names": names, "gap": f"{silence}, so these are from a cache"}
    if not names:
        return {"names": [], "gap": "the directory shows no member of it"}
    return {"names": names, "gap": None if listed else "the directory does not list those whose primary group it is"}


def accounts(host: Host, settings: dict[str, Any]) -> Directory:
    sources, in_files = directory.sources(host), local.local_accounts(host)
    silence = directory.why_silent(host)

    def shadowed() -> dict[str, str]:
        if not (found := _shadowed(host, sources)) and silence:
            raise Unreadable(silence)
        return found

    listed = _entries(host, sources) if settings["groups"] else []
    return {
        "sources": sources,
        "silence": silence,
        "shadowed": attempt(shadowed),
        "local_entrants": [name for name in settings["entrants"] if name in in_files],
        "groups": {name: _members(name, listed, silence) for name in settings["groups"]},
    }


PROBES: Probes = {"sssd": sssd_settings, "directory": accounts}

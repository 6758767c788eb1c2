"""Refusing a roster that would lock anyone out. The guard's proof covers only the account that Ansible connects as."""

from __future__ import annotations

from typing import Any

from ..enforcement import Enforcement, Refused
from ..host import Host
from ..ssh import algorithms, keys, logins, paths
from ..ssh.daemon import STRANGER, Sshd
from ..ssh.reloading import ManagedSshd
from . import accounts as local
from . import directory, entry, fitting, shut_out
from .accounts import Roster
from .offboarded import Offboarded
from .rehearsal import rehearsed


def signature_algorithms(sshd: Sshd) -> list[str]:
    offered = algorithms.strong(sshd.offered["pubkeyacceptedalgorithms"])
    if not any(map(algorithms.is_token, offered)):
        raise Refused(
            "This host's sshd accepts no sk-* algorithm, as under a FIPS crypto policy, so no token could log in and nothing "
            "was changed. Allow sk-ecdsa-sha2-nistp256@openssh.com there, or keep the roster off this host."
        )
    return offered


def _unpunished(sshd: Sshd, networks: list[str]) -> list[str]:
    """From OpenSSH 9.8, a few refusals shut their address out for a while. A login node's address is everyone's."""
    if not networks or "persourcepenalties" not in sshd.settings(STRANGER, entry.ANYWHERE):
        return []
    given = [
        each.value
        for each in sshd.directives()
        if each.keyword == "persourcepenaltyexemptlist" and not paths.is_ours(each.file)
    ]
    return [*(each for each in given[:1] if each != "none"), *networks]


def rules_for(run: Enforcement, sshd: Sshd, accounts: Roster, policy: dict[str, Any]) -> str:
    unpunished = _unpunished(sshd, policy["ssh_mfa_cluster_networks"])
    return logins.sshd_config(run.text, accounts, policy, signature_algorithms(sshd), unpunished)


def _require_entry(
    run: Enforcement,
    sshd: Sshd,
    accounts: Roster,
    request: dict[str, Any],
    login_rules: str | None,
    must_lead: bool = True,
) -> None:
    wanted, offboarded = request["entrants"], Offboarded.read(sshd.host)
    wanted = {**wanted, "admins": [name for name in wanted["admins"] if name not in offboarded.people]}
    entrants = [each for each in accounts if each["name"] in wanted["admins"] or each["kind"] == "break_glass"]
    silence = None
    with rehearsed(sshd) as (stage, staged_sshd):
        if request["makes_accounts"]:
            silence = fitting.why_not_to_make(sshd.host, entrants)
            entrants = [each for each in entrants if not silence or local.find(sshd.host, each["name"])]
            stage.draft_accounts(entrants, fitting.vetted_rules(run, accounts))
        if login_rules:
            stage.draft_logins(sshd, entrants, logins.authorities_file(request["authorities"]), login_rules, must_lead)
        # Otherwise it is asked once the accounts are made, which is still before any login changes.
        found = entry.problems(entry.Entrance(staged_sshd, wanted).survey()) if stage.is_possible() else []
    if found and silence:
        raise Refused(
            f"The roster is refused, and no login was changed: no account is made while {silence}, and without that "
            f"{', and '.join(found)}. {directory.WHEN_BACK}."
        )
    if found:
        elsewhere = " If admins come from other addresses, list those in host_firewall_admin_networks."
        raise Refused(
            f"The roster is refused, and no login was changed: under it {', and '.join(found)}. Fix that on the host, "
            f"or in the roster.{elsewhere * any('coming from' in each for each in found)}"
        )


def _barred_by_name(host: Host, accounts: Roster, request: dict[str, Any]) -> set[str]:
    """Those who were offboarded or have had every key revoked. That is consent enough, and must not wait for more."""
    offboarded = Offboarded.read(host)
    revoked, barred = {*offboarded.keys, *request["revocations"]["keys"]}, set(offboarded.people)
    for name in (each["name"] for each in accounts if not each["keys"]):
        held = {key.fingerprint for key in keys.parse_file(host.read(f"{paths.KEYS}/{name}") or "")}
        if held and held <= revoked:
            barred.add(name)
    return barred


def _is_in_force(host: Host, accounts: Roster, login_rules: str) -> bool:
    files = {paths.LOGINS: login_rules}
    for folder, render in ((paths.KEYS, logins.key_file), (paths.PRINCIPALS, logins.principals_file)):
        files.update({f"{folder}/{name}": "" for name in host.names(folder) or ()})
        files.update({f"{folder}/{each['name']}": render(each) for each in accounts})
    return all((host.read(path) or "") == text for path, text in files.items())


def vet(run: Enforcement, sshd: Sshd, accounts: Roster, request: dict[str, Any]) -> str:
    """Raises Refused. Otherwise it says what the site has consented to end, if anything."""
    run.files = {**run.files, **request["drafts"]}
    host, is_hardened = sshd.host, logins.is_in_force(sshd.settings(STRANGER, entry.ANYWHERE))
    if request["groups"]:
        directory.vetted_gids(host, request["groups"])
        program = request["policy"]["ssh_mfa_authorized_keys_command"].split()[0]
        if not host.exists(program):
            raise Refused(
                f"The members of gpusec_groups get their keys from {program}, which this host lacks. "
                "Install SSSD, or name your own command in ssh_mfa_authorized_keys_command."
            )
    if not request["sets_logins"]:
        if is_hardened:
            _require_entry(run, sshd, accounts, request, None)
        return ""
    rules = rules_for(run, sshd, accounts, request["policy"])
    refusals, accepted, is_behind = [], "", bool(sshd.drop_ins_ahead())
    try:
        _require_entry(run, sshd, accounts, request, rules)
        # On a busy host, a roster that is there already changes while it stays behind the site's drop-ins.
        if is_behind and host.exists(paths.LOGINS):
            _require_entry(run, sshd, accounts, request, rules, must_lead=False)
    except Refused as refusal:
        refusals.append(str(refusal))
    keeps_authorities = host.read(paths.AUTHORITIES) == logins.authorities_file(request["authorities"])
    try:
        if is_behind or not (is_hardened and keeps_authorities and _is_in_force(host, accounts, rules)):
            accepted = shut_out.vet(sshd, accounts, request, _barred_by_name(host, accounts, request))
    except Refused as refusal:
        refusals.append(str(refusal))
    # Otherwise the accounts and their sudo rules would be made, and the passwords left on.
    if not is_hardened and (obstacle := sshd.why_not_to_reload()):
        refusals.append(obstacle)
    if refusals:
        raise Refused(" ".join(refusals))
    return accepted


def before_any_role(run: Enforcement, request: dict[str, Any]) -> None:
    sshd = ManagedSshd(run.host)
    if sshd.is_present():
        sshd.require_sound()
        # The roles will make the notes.
        vet(run, sshd, Offboarded.read(run.host).admitted(request["accounts"], lambda *_note: None), request)

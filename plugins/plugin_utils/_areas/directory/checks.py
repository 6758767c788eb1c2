"""Checks of the site's directory, and of SSSD, which most hosts reach it by."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....module_utils._areas.directory.evidence import Directory, Domain, Evidence, Sssd
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some, version_key
from ..._judge.base import (
    REMOTE_API,
    NotApplicable,
    NotExamined,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    or_unknown,
    passed,
    pending,
    unknown,
    worst,
)
from ..._policy import roster

RESTING_ON = {"entrants": ("directory.local_admin",), "groups": ()}
START_TLS_BY_DEFAULT = (2, 10)


def probe_settings(policy: Policy) -> dict[str, Any]:
    entrants = [
        each["name"] for each in roster.accounts(policy) if each["role"] == "admin" or each["kind"] == "break_glass"
    ]
    return {"groups": roster.group_names(policy), "entrants": entrants}


def _directory(probes: Evidence) -> Directory:
    if not probes["directory"]["sources"]:
        raise NotApplicable("the host takes no accounts from a directory")
    return probes["directory"]


def _of_each_domain(probes: Evidence, judge: Callable[[dict[str, str], Sssd], Verdict]) -> Verdict:
    def named(domain: Domain) -> Verdict:
        verdict = or_unknown(lambda: judge(domain["settings"], probes["sssd"]))
        return verdict._replace(observed=f"[domain/{domain['name']}]: {verdict.observed}")

    verdicts = [named(domain) for domain in probes["sssd"]["domains"]]
    verdicts += [
        unknown(f"accounts also come from the source {source}, whose settings are not read")
        for source in probes["directory"]["sources"]
        if source != "sss"
    ]
    verdict = worst(verdicts, "the host takes no accounts from a directory")
    if verdict.status == "pass" and (unread := probes["sssd"]["unread"]):
        return pending(f"{verdict.observed}, but SSSD has not been restarted since {some(unread, 2)} changed")
    return verdict


def _starts_tls(settings: dict[str, str], sssd: Sssd) -> bool:
    if "ldap_id_use_start_tls" in settings:
        return settings["ldap_id_use_start_tls"] == "true"
    return settings["id_provider"] == "ldap" and version_key(sssd["version"]) >= START_TLS_BY_DEFAULT


def _transport(settings: dict[str, str], sssd: Sssd) -> Verdict:
    provider = settings.get("id_provider", "")
    if provider not in ("ldap", "ad", "ipa"):
        raise Unreadable(f"the id_provider {provider} is not known")
    if settings.get("ldap_auth_disable_tls_never_use_in_production") == "true":
        return failed("passwords are sent in the clear: remove ldap_auth_disable_tls_never_use_in_production")
    by_kerberos = settings.get("ldap_sasl_mech", "" if provider == "ldap" else "gssapi").startswith("gss")
    if by_kerberos and settings.get("ldap_sasl_maxssf") != "0" and provider != "ldap":
        return passed("Kerberos protects the connection")
    # With no address, DNS gives servers for plain LDAP.
    schemes = {*settings.get("ldap_uri", "ldap").split(","), *settings.get("ldap_backup_uri", "ldapi").split(",")}
    is_plain = bool(schemes - {"ldaps", "ldapi"}) and settings.get("ad_use_ldaps") != "true"
    if is_plain and not _starts_tls(settings, sssd) and not by_kerberos:
        return failed("keys and groups arrive without TLS: set `ldap_id_use_start_tls = true`, or use ldaps://")
    if (checking := settings.get("ldap_tls_reqcert", "hard")) not in ("hard", "demand") and schemes != {"ldapi"}:
        return failed(
            f"ldap_tls_reqcert is {checking}, so anyone can pose as the server: set `ldap_tls_reqcert = demand`"
        )
    return passed("the connection is protected, and the server is verified")


@check(
    "directory.tls",
    "The directory is reached over TLS",
    "high",
    REMOTE_API,
    expected="Each domain of SSSD uses TLS and verifies the server's certificate, or is protected by Kerberos.",
    why="Whoever can answer for the directory chooses who is an admin, and which keys log in.",
    remedy="Set the line that is shown in /etc/sssd/sssd.conf, and run `systemctl restart sssd`.",
    controls=("NIST SC-8", "NIST SC-8(1)", "NIST IA-5", "HIPAA 164.312(e)(1)", "GDPR 32(1)(a)"),
)
def tls(probes: Evidence, _policy: Policy) -> Verdict:
    return _of_each_domain(probes, _transport)


def _rule(settings: dict[str, str]) -> Verdict:
    provider = settings.get("access_provider", "permit")
    order = [each.strip() for each in settings.get("ldap_access_order", "filter").split(",")]
    if provider == "permit":
        return failed("access_provider is permit, its default, which admits everyone")
    if provider == "simple" and not {"simple_allow_users", "simple_allow_groups"} & settings.keys():
        return failed("access_provider is simple with nobody listed, which admits everyone")
    if provider == "ldap" and not {"host", "authorized_service", "rhost"} & {*order}:
        # With no filter, SSSD admits nobody.
        if "filter" not in order or settings.get("ldap_access_filter") == "all":
            return failed("neither ldap_access_order nor ldap_access_filter keeps anyone out")
    elif provider == "ad" and settings.get("ad_access_filter") != "some":
        if settings.get("ad_gpo_access_control", "enforcing") != "enforcing":
            return failed("there is no ad_access_filter, and group policy is not enforced")
        return unknown("group policy decides, which the host does not show")
    elif provider not in ("simple", "ad", "ldap", "deny"):
        return unknown(f"the {provider} server's rules decide, which the host does not show")
    return passed(f"access_provider is {provider}, with a rule")


@check(
    "directory.access_rule",
    "SSSD admits only some of the directory",
    "high",
    REMOTE_API,
    expected="Each domain has an access_provider with a rule, and the account rules of sshd and the console ask SSSD.",
    why="By default, everyone in the directory may log in wherever a password or a key is taken.",
    remedy="Set `access_provider = simple` and `simple_allow_groups` in /etc/sssd/sssd.conf, and run `systemctl restart sssd`.",
    controls=("NIST AC-2", "NIST AC-3", "HIPAA 164.308(a)(4)(ii)(B)", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def access_rule(probes: Evidence, policy: Policy) -> Verdict:
    groups = ", ".join(roster.group_names(policy))

    def judge(settings: dict[str, str], sssd: Sssd) -> Verdict:
        verdict = _rule(settings)
        if verdict.status == "fail" and groups:
            return failed(f"{verdict.observed}: set `access_provider = simple` and `simple_allow_groups = {groups}`")
        if verdict.status != "fail" and sssd["not_asking"]:
            return failed(f"no account rule of /etc/pam.d/{sssd['not_asking'][0]} has pam_sss.so, so SSSD is not asked")
        return verdict

    return _of_each_domain(probes, judge)


@check(
    "directory.shadowed_accounts",
    "No local account hides a directory's",
    "high",
    REMOTE_API,
    expected="No local account has the name of one in the directory, or a person's uid from there. A daemon's may be in both with one uid.",
    why="The local one wins. It outlives a removal from the directory, and with another uid it owns somebody else's files.",
    remedy="Once it has no process, remove the local account with `userdel NAME`, which keeps its files, or give it another name or uid.",
    controls=("NIST AC-2", "NIST IA-2", "HIPAA 164.312(a)(2)(i)", "GDPR 32(1)(b)"),
)
def shadowed_accounts(probes: Evidence, _policy: Policy) -> Verdict:
    return none_of([f"{name} ({how})" for name, how in _directory(probes)["shadowed"].items()], "none does")


@check(
    "directory.local_admin",
    "An admin does not depend on the directory",
    "medium",
    REMOTE_API,
    expected="An admin of the roster, or the break-glass account, is a local account.",
    why="While the directory is down, its accounts work only as long as a cache has them.",
    remedy="Fill in gpusec_break_glass, and run harden.",
    controls=("NIST AC-2", "HIPAA 164.312(a)(2)(ii)", "GDPR 32(1)(b)"),
)
def local_admin(probes: Evidence, policy: Policy) -> Verdict:
    names = _directory(probes)["local_entrants"]
    if not roster.accounts(policy):
        raise NotExamined("there is no roster")
    return passed(f"local: {some(names)}") if names else failed("no admin and no break-glass account is local")

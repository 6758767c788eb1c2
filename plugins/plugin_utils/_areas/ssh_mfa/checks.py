"""Checks for sshd. They judge by `sshd -T -C`, for a stranger, for root, and for one account of each kind in the roster."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ....module_utils._areas.gpu_access import evidence as of_accounts
from ....module_utils._areas.ssh_mfa import evidence
from ....module_utils._areas.ssh_mfa.evidence import Daemon, Directive
from ....module_utils._core.access import commands
from ....module_utils._core.ssh import algorithms, paths
from ....module_utils._core.ssh.daemon import STRANGER
from ....module_utils._core.text import is_within, some
from ..._judge.base import (
    PHYSICAL,
    REMOTE_API,
    NotApplicable,
    NotExamined,
    Policy,
    Verdict,
    check,
    failed,
    passed,
    passed_if,
    pending,
    unknown,
)
from ..._policy import roster

EXCEPTED = (
    "pubkeyacceptedalgorithms",
    "pubkeyauthoptions",
    "authorizedkeysfile",
    "authenticationmethods",
    "permitrootlogin",
)
ROSTER_REMEDY = "Fill in gpusec_people and run harden. If a file is named, remove the line there that overrides it."


# Reserved for documentation. sshd is only asked what it would do for one; nothing is sent there.
OUTSIDE_ADDRESSES = ("192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1")
RESTING_ON = {"sample_users": ()}


class Evidence(evidence.Evidence, of_accounts.Evidence):
    """The accounts tell which keys were offboarded."""


def probe_settings(policy: Policy) -> dict[str, Any]:
    outside = [address for address in OUTSIDE_ADDRESSES if not is_within(address, policy["ssh_mfa_cluster_networks"])]
    return {
        "declared": [commands.concealed(policy["ssh_mfa_authorized_keys_command"])],
        "sample_users": roster.samples(policy),
        "outside_address": (outside or OUTSIDE_ADDRESSES)[0],
    }


def _shown(keyword: str, value: str) -> str:
    """Evidence from 0.1.0 has a command's arguments."""
    return commands.without_arguments(value) if keyword.endswith("command") else value[:60]


def _sshd(probes: Evidence) -> Daemon:
    sshd = probes["sshd"]
    if not sshd["installed"]:
        raise NotApplicable("sshd is neither installed nor running")
    return sshd


def _source(sshd: Daemon, keyword: str, value: str) -> str:
    """Where a value in force comes from. A plain setting is named first, since each Match block is listed anyway."""
    given = [each for each in sshd["directives"] if each["keyword"] == keyword]
    same = [each for each in given if each["value"].lower().strip('"') == value.lower()]
    found = next(
        iter([each for each in same if not each["match"]] or same or [each for each in given if not each["ours"]]), None
    )
    return f"{found['file']} line {found['line']}" if found else "sshd's default or its command line"


def _is_declared(directive: Directive, policy: Policy) -> bool:
    """Whether a line of our own file makes an exception that today's policy asks for."""
    parts = re.fullmatch(r"(?:Address (\S+) )?User (\S+)", directive["match"] or "")
    if not parts or not directive["ours"] or directive["keyword"] not in EXCEPTED:
        return False
    is_cluster = bool(parts[1])
    names = {each["name"] for each in roster.accounts(policy) if (each["kind"] == "person") == is_cluster}
    if is_cluster and not set(parts[1].split(",")) <= set(policy["ssh_mfa_cluster_networks"]):
        return False
    return set(parts[2].split(",")) <= names.union(policy["ssh_mfa_cluster_accounts"] if is_cluster else ())


def _offences(
    sshd: Daemon, policy: Policy, users: list[str], keyword: str, is_bad: Callable[[str], object]
) -> list[str]:
    values = dict.fromkeys(sshd["logins"][user][keyword] for user in users)
    offences = [
        f"{keyword} is {_shown(keyword, value)} ({_source(sshd, keyword, value)})" for value in values if is_bad(value)
    ]
    # A block may be for some other user or address than those that sshd was asked about.
    for each in sshd["directives"]:
        if each["keyword"] != keyword or not (match := each["match"]):
            continue
        if each["ours"] and match == "User *":
            break
        if is_bad(each["value"].strip('"')) and not _is_declared(each, policy):
            offences.append(
                f"{keyword} is {_shown(keyword, each['value'])} for `Match {match[:120]}` ({each['file']} line {each['line']})"
            )
    return offences


def _verdict(sshd: Daemon, offences: list[str], otherwise: str) -> Verdict:
    if offences:
        return failed("; ".join(offences))
    if sshd["other_listeners"]:
        return unknown(
            f"{otherwise}, but another sshd listens too (pid {sshd['other_listeners'][0]}), and was not examined"
        )
    return (
        pending(f"{otherwise}, but sshd has not read {some(sshd['unread'], 2)} since it changed")
        if sshd["unread"]
        else passed(otherwise)
    )


def _people(sshd: Daemon, policy: Policy) -> list[str]:
    people = {each["name"] for each in policy["gpusec_people"]}
    return [user for user in sshd["logins"] if user == STRANGER or user in people]


def _is_not(*good: str) -> Callable[[str], bool]:
    return lambda value: value.lower() not in good


@check(
    "ssh.password_auth",
    "SSH takes no password",
    "high",
    REMOTE_API,
    expected="PasswordAuthentication and KbdInteractiveAuthentication are off for everyone.",
    why="A password can be guessed, phished or reused, and needs no token.",
    remedy=ROSTER_REMEDY,
    controls=("NIST IA-2(1)", "NIST IA-2(2)", "NIST IA-2(8)", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
)
def password_auth(probes: Evidence, policy: Policy) -> Verdict:
    sshd = _sshd(probes)
    keywords = ("passwordauthentication", "kbdinteractiveauthentication")
    return _verdict(
        sshd,
        [text for each in keywords for text in _offences(sshd, policy, list(sshd["logins"]), each, _is_not("no"))],
        "passwords are off",
    )


@check(
    "ssh.root_login",
    "root does not log in over SSH",
    "high",
    REMOTE_API,
    expected="PermitRootLogin is no, unless the roster has root as a service account.",
    why="A login as root names nobody, so the audit log cannot either.",
    remedy=ROSTER_REMEDY,
    controls=("NIST IA-2", "NIST AC-6(2)", "HIPAA 164.312(a)(2)(i)", "GDPR 32(1)(b)"),
)
def root_login(probes: Evidence, policy: Policy) -> Verdict:
    sshd = _sshd(probes)
    is_declared = any(each["name"] == "root" for each in policy["gpusec_service_accounts"])
    allowed = ("no", "prohibit-password", "without-password", "forced-commands-only") if is_declared else ("no",)
    return _verdict(
        sshd,
        _offences(sshd, policy, ["root"], "permitrootlogin", _is_not(*allowed)),
        "only as the roster says" if is_declared else "it cannot",
    )


@check(
    "ssh.algorithms",
    "SSH offers no weak algorithm",
    "medium",
    REMOTE_API,
    expected="No cipher, MAC, key exchange or host key uses CBC, SHA-1, MD5 or a 64-bit tag.",
    why="Someone on the path can steer a connection towards the weakest that both ends offer.",
    remedy="Run harden with ssh_mfa_modern_algorithms on. If a file is named, remove the line there that overrides it.",
    controls=(
        "NIST AC-17(2)",
        "NIST SC-8(1)",
        "NIST SC-13",
        "HIPAA 164.312(e)(1)",
        "HIPAA 164.312(e)(2)(ii)",
        "GDPR 32(1)(a)",
    ),
)
def weak_algorithms(probes: Evidence, _policy: Policy) -> Verdict:
    sshd = _sshd(probes)
    offered = {keyword: sshd["logins"][STRANGER][keyword] for keyword in map(str.lower, algorithms.TRANSPORT)}
    offences = [
        f"{keyword} has {some(algorithms.weak(names), 3)} ({_source(sshd, keyword, names)})"
        for keyword, names in offered.items()
        if algorithms.weak(names)
    ]
    return _verdict(sshd, offences, "none is weak")


@check(
    "ssh.token_required",
    "People need a token and its PIN",
    "high",
    REMOTE_API,
    expected="For people, sshd takes only sk-* keys, with verify-required, and no other method.",
    why="A key file can be copied from a laptop. A token cannot, and its PIN is the second factor.",
    remedy=ROSTER_REMEDY,
    controls=("NIST IA-2(1)", "NIST IA-2(2)", "NIST IA-2(8)", "HIPAA 164.312(d)", "GDPR 32(1)(b)", "GDPR 5(1)(f)"),
)
def token_required(probes: Evidence, policy: Policy) -> Verdict:
    sshd = _sshd(probes)
    people = _people(sshd, policy)
    offences = [
        *_offences(
            sshd,
            policy,
            people,
            "pubkeyacceptedalgorithms",
            lambda names: not all(map(algorithms.is_token, names.split(","))),
        ),
        *_offences(sshd, policy, people, "pubkeyauthoptions", lambda options: "verify-required" not in options),
        *_offences(sshd, policy, people, "authenticationmethods", _is_not("publickey")),
    ]
    return _verdict(sshd, offences, "only a token with its PIN")


@check(
    "ssh.key_sources",
    "Only the roster adds keys",
    "high",
    REMOTE_API,
    expected="Keys come from root's own files, and from no command or authority that the policy does not declare.",
    why="A user who can add a key can give their access away, and keep it after they leave.",
    remedy="Fill in gpusec_people and run harden. Declare ssh_mfa_authorized_keys_command and ssh_mfa_certificate_authorities if the site has them.",
    controls=("NIST IA-5", "NIST AC-17", "HIPAA 164.308(a)(4)(ii)(C)", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
)
def key_sources(probes: Evidence, policy: Policy) -> Verdict:
    sshd = _sshd(probes)
    users, command = list(sshd["logins"]), commands.concealed(policy["ssh_mfa_authorized_keys_command"])
    declared = {each["fingerprint"] for each in policy["ssh_mfa_certificate_authorities"]}
    offences = [
        *_offences(
            sshd,
            policy,
            users,
            "authorizedkeysfile",
            lambda files: any(file != "none" and not file.startswith("/etc/") for file in files.split()),
        ),
        *_offences(
            sshd,
            policy,
            users,
            "authorizedkeyscommand",
            lambda value: commands.concealed(value) not in ("none", command),
        ),
        *(f"the authority {each} is trusted, and not declared" for each in sshd["authorities"] if each not in declared),
    ]
    if policy["gpusec_people"]:
        offences += _offences(sshd, policy, users, "trustedusercakeys", _is_not("none", paths.AUTHORITIES))
    return _verdict(sshd, offences, "root's files" + (" and the declared command" if command else ""))


@check(
    "ssh.revocation",
    "Revoked keys are refused",
    "high",
    REMOTE_API,
    expected="sshd reads a sound revocation list, which holds all that the policy or offboard revoked.",
    why="A certificate over a lost token outlives the key's removal. A list that sshd cannot read locks everyone out.",
    remedy="Run harden. If sshd reads a list of the site's own, add the keys to that.",
    controls=("NIST IA-5", "NIST IA-5(2)", "HIPAA 164.308(a)(3)(ii)(C)", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
    enforced_by="ssh_mfa_revoked_keys",
)
def revocation(probes: Evidence, policy: Policy) -> Verdict:
    sshd = _sshd(probes)
    listed, path = sshd["revocation_list"], sshd["logins"][STRANGER]["revokedkeys"]
    serials = [serial for each in policy["ssh_mfa_certificate_authorities"] for serial in each["revoked_serials"]]
    wanted = [
        *policy["ssh_mfa_revoked_keys"],
        *probes["accounts"]["offboarded"]["keys"],
        *policy["ssh_mfa_revoked_certificates"],
        *map(str, serials),
    ]
    if not listed["sound"]:
        return failed(f"{path} is missing or damaged, so sshd refuses every key")
    if not wanted:
        return _verdict(sshd, [], "nothing is revoked")
    if not listed["ours"] and path != "none":
        return unknown(f"sshd reads the site's own list, {path}, which was not examined")
    absent = [each for each in wanted if each not in listed.get("entries", ())]
    return _verdict(sshd, [f"not revoked: {some(absent, 3)}"] * bool(absent), f"all {len(wanted)} are in the list")


@check(
    "ssh.mfa_exceptions",
    "Each exception to MFA is declared and confined",
    "medium",
    REMOTE_API,
    expected="Only declared accounts and networks log in with no token, and each service key works only from its sources.",
    why="An auditor must see every way in that needs no token. Declared ones are shown as waived.",
    remedy="Run harden. To have fewer, shorten gpusec_service_accounts and ssh_mfa_cluster_networks.",
    controls=("NIST IA-2(1)", "NIST IA-2(2)", "NIST AC-17", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
    enforced_by="gpusec_people",
)
def mfa_exceptions(probes: Evidence, policy: Policy) -> Verdict:
    _sshd(probes)
    accounts = roster.accounts(policy)
    if not accounts:
        raise NotExamined("there is no roster")
    others = [each for each in accounts if each["kind"] != "person"]
    loose = [
        each["name"]
        for each in others
        if each["sources"]
        and any(key["from"] != ",".join(each["sources"]) for key in probes["ssh_keys"].get(each["name"], ()))
    ]
    if loose:
        return failed(f"a key is not held to the roster's sources: {some(loose)}")
    declared = [
        f"{each['name']} ({each['kind'].replace('_', '-')}) from {some(each['sources']) or 'anywhere'}"
        for each in others
    ]
    if policy["ssh_mfa_cluster_networks"]:
        declared.append(
            f"{some(['people', *policy['ssh_mfa_cluster_accounts']])} from the cluster, {some(policy['ssh_mfa_cluster_networks'])}"
        )
    return Verdict("waived", f"no token is asked of: {'; '.join(declared)}") if declared else passed("there is none")


@check(
    "ssh.token_attestation",
    "Each token is proven to be hardware",
    "low",
    REMOTE_API,
    expected="Every person's key has an enrolment attestation from a trusted maker.",
    why="Software can make an sk-* key too, and claim that a PIN was given.",
    remedy="Name the makers in ssh_mfa_token_makers, and add each key's attestation and challenge to gpusec_people.",
    controls=("NIST IA-5", "NIST IA-2(1)", "NIST IA-2(2)", "HIPAA 164.312(d)"),
    site_variable="ssh_mfa_token_makers",
)
def token_attestation(_probes: Evidence, policy: Policy) -> Verdict:
    """Of the policy alone: the preflight has verified each attestation."""
    people = policy["gpusec_people"]
    if not people:
        raise NotExamined("there is no roster")
    unproven = [each["name"] for each in people if any(not key["attested_by"] for key in each["ssh_keys"])]
    if unproven:
        seen = f"the hardware is unproven for {some(unproven, 8)}"
        return failed(seen) if policy["ssh_mfa_token_makers"] else unknown(seen)
    if policy["ssh_mfa_certificate_authorities"] or policy["ssh_mfa_authorized_keys_command"]:
        return unknown("the hardware is unproven for keys that a certificate authority or a command vouches for")
    return passed(f"attested by {some(sorted({key['attested_by'] for each in people for key in each['ssh_keys']}))}")


@check(
    "ssh.console_token",
    "The local console needs a token",
    "medium",
    PHYSICAL,
    expected="login's PAM stack requires pam_u2f with a PIN, and sshd's does not use it.",
    why="A console is a way around sshd. In sshd's stack the module would look for a token in the server.",
    remedy="Set ssh_mfa_console, give people console_keys, and run harden.",
    controls=("NIST IA-2(1)", "NIST IA-2(2)", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
    site_variable="ssh_mfa_console",
)
def console_token(probes: Evidence, _policy: Policy) -> Verdict:
    stack = probes["console"]
    if stack["in_sshd"]:
        return failed(f"pam_u2f is in sshd's stack, through {some(stack['in_sshd'])}")
    required = [
        line
        for line in stack["login"]
        if "pinverification=1" in line
        and "nouserok" not in line
        and line.startswith(("requi", "[success=done default=die]"))
    ]
    if required and not stack["has_module"]:
        return failed("login needs pam_u2f.so, which is not installed")
    return passed_if(required, "login needs a token and its PIN" if required else "login needs no token")

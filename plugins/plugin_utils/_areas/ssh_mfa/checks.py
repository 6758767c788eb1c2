"""Checks for every SSH server. They judge by `sshd -T`, and by each Match block that can decide a setting for some login."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ....module_utils._areas.gpu_access import evidence as of_accounts
from ....module_utils._areas.ssh_mfa import evidence
from ....module_utils._areas.ssh_mfa.evidence import Daemon, Directive, key_place
from ....module_utils._core.access import commands
from ....module_utils._core.host import Unreadable
from ....module_utils._core.ssh import algorithms, paths
from ....module_utils._core.ssh.admission import is_in_home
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
    none_of,
    passed,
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
ROSTER_REMEDY = (
    "Fill in gpusec_people, which the playbook init drafts, and run harden. If a file is named, remove the line there that overrides it. "
    "If a second SSH server is named, stop it or configure it yourself."
)


# Reserved for documentation. sshd is only asked what it would do for one; nothing is sent there.
OUTSIDE_ADDRESSES = ("192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1")
INCOMPLETE = "this evidence was collected before the audit looked for {}; audit the host again"


class Evidence(evidence.Evidence, of_accounts.Evidence):
    """The accounts tell which keys were offboarded."""


def probe_settings(policy: Policy) -> dict[str, Any]:
    outside = [address for address in OUTSIDE_ADDRESSES if not is_within(address, policy["ssh_mfa_cluster_networks"])]
    return {
        "declared": [commands.concealed(policy["ssh_mfa_authorized_keys_command"])],
        "outside_address": (outside or OUTSIDE_ADDRESSES)[0],
    }


def _shown(keyword: str, value: str) -> str:
    """Evidence from 0.1.0 has a command's arguments."""
    if keyword == "pubkeyacceptedalgorithms":
        plain = sorted(value.split(","), key=lambda name: (algorithms.is_token(name), len(name)))
        return some(plain, 3)
    return commands.without_arguments(value) if keyword.endswith("command") else value[:200]


def _servers(probes: Evidence) -> list[Daemon]:
    first = probes["sshd"]
    found = [first] * bool(first["installed"]) + first.get("others", [])
    if not found and "others" in first:
        raise NotApplicable("no SSH server is installed or running")
    return found


def _place(directive: Directive) -> str:
    return f"{directive['file']} line {directive['line']}" if directive["line"] else directive["file"]


def _source(sshd: Daemon, keyword: str) -> str:
    """Where the value outside all Match blocks comes from: sshd takes the first that it reads."""
    given = (_place(each) for each in sshd["directives"] if each["keyword"] == keyword and not each["match"])
    return next(given, "its default or its command line" if sshd.get("name") else "sshd's default")


def _is_declared(directive: Directive, policy: Policy) -> bool:
    """Whether a line of our own file makes an exception that today's policy asks for."""
    parts = re.fullmatch(r'(?:Address (\S+) )?(?:Group "([^"]*)" )?User (\S+)', directive["match"] or "")
    if not parts or not directive["ours"] or directive["keyword"] not in EXCEPTED:
        return False
    is_cluster = bool(parts[1])
    names = {each["name"] for each in roster.accounts(policy) if (each["kind"] == "person") == is_cluster}
    if is_cluster and not set(parts[1].split(",")) <= set(policy["ssh_mfa_cluster_networks"]):
        return False
    if parts[2] is not None:
        return is_cluster and set(parts[2].split(",")) <= set(roster.group_names(policy))
    return set(parts[3].split(",")) <= names.union(policy["ssh_mfa_cluster_accounts"] if is_cluster else ())


def _offences(
    sshd: Daemon, policy: Policy, users: list[str], keyword: str, is_bad: Callable[[str], object]
) -> list[str]:
    blocks = [each for each in sshd["directives"] if each["keyword"] == keyword and each["match"]]
    # Older evidence also has the blocks that ours overrides.
    ours = [place for place, each in enumerate(blocks) if each["ours"] and each["match"] == "User *"]
    asked = dict.fromkeys(sshd["logins"][user][keyword] for user in users)
    outside = sshd.get("outside_blocks", {})
    values = [outside[keyword]] if keyword in outside else [] if blocks else asked
    offences = [f"{keyword} is {_shown(keyword, each)} ({_source(sshd, keyword)})" for each in values if is_bad(each)]
    offences += [
        f"{keyword} is {_shown(keyword, each['value'])} for `Match {str(each['match'])[:120]}` ({_place(each)})"
        for each in (blocks[: ours[0] + 1] if ours else blocks)
        if is_bad(each["value"].strip('"')) and not _is_declared(each, policy)
    ]
    # What sshd itself answered counts, whatever the files seem to say.
    return offences or [f"{keyword} is {_shown(keyword, each)} (by sshd -T)" for each in asked if is_bad(each)]


def _verdict(
    probes: Evidence, offences_of: Callable[[Daemon], list[str]], otherwise: str, of_a_user: str = "unknown"
) -> Verdict:
    """Over all servers. `of_a_user` is the status for one that a user runs, who can change its settings at will."""
    offences, gaps, unread = [], [], []
    for server in _servers(probes):
        name = server.get("name")
        try:
            if server.get("owner") and of_a_user != "unknown":
                offences += [f"{server['owner']} runs {name}, and decides whom it admits"] * (of_a_user == "fail")
            elif "unexamined" in server:
                gaps.append(f"{name} was not examined: {server['unexamined']}")
            else:
                offences += [f"{name}: {each}" if name else each for each in offences_of(server)]
                unread += server["unread"]
        except Unreadable as error:
            gaps.append(f"{name}: {error}" if name else str(error))
    if offences:
        return failed("; ".join(offences))
    if gaps or "others" not in probes["sshd"]:
        return unknown("; ".join(gaps) or INCOMPLETE.format("every SSH server"))
    if unread:
        return pending(f"{otherwise}, but sshd has not read {some([*dict.fromkeys(unread)], 2)} since it changed")
    return passed(otherwise)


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
    def offences(sshd: Daemon) -> list[str]:
        keywords = ("passwordauthentication", "kbdinteractiveauthentication")
        return [text for each in keywords for text in _offences(sshd, policy, [*sshd["logins"]], each, _is_not("no"))]

    return _verdict(probes, offences, "passwords are off")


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
    is_declared = any(each["name"] == "root" for each in policy["gpusec_service_accounts"])
    allowed = ("no", "prohibit-password", "without-password", "forced-commands-only") if is_declared else ("no",)
    return _verdict(
        probes,
        lambda sshd: _offences(sshd, policy, ["root"], "permitrootlogin", _is_not(*allowed)),
        "only as the roster says" if is_declared else "it cannot",
        of_a_user="pass",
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
    def offences(sshd: Daemon) -> list[str]:
        weak = {each: algorithms.weak(sshd["logins"][STRANGER][each]) for each in map(str.lower, algorithms.TRANSPORT)}
        return [f"{each} has {some(names, 3)} ({_source(sshd, each)})" for each, names in weak.items() if names]

    return _verdict(probes, offences, "none is weak")


def _ways_around_the_token(sshd: Daemon, policy: Policy) -> list[str]:
    tests: dict[str, Callable[[str], object]] = {
        "pubkeyacceptedalgorithms": lambda names: not all(map(algorithms.is_token, names.split(","))),
        "pubkeyauthoptions": lambda options: "verify-required" not in options,
        "authenticationmethods": _is_not("publickey"),
    }
    people = _people(sshd, policy)
    return [each for keyword, is_bad in tests.items() for each in _offences(sshd, policy, people, keyword, is_bad)]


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
    return _verdict(probes, lambda sshd: _ways_around_the_token(sshd, policy), "only a token with its PIN", "fail")


@check(
    "ssh.key_sources",
    "Only the roster adds keys",
    "high",
    REMOTE_API,
    expected="Keys come from files that only root can change, and from no command or authority that the policy does not declare.",
    why="A user who can add a key can give their access away, and keep it after they leave.",
    remedy=ROSTER_REMEDY,
    controls=("NIST IA-5", "NIST AC-17", "HIPAA 164.308(a)(4)(ii)(C)", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
)
def key_sources(probes: Evidence, policy: Policy) -> Verdict:
    command = commands.concealed(policy["ssh_mfa_authorized_keys_command"])
    declared = {each["fingerprint"] for each in policy["ssh_mfa_certificate_authorities"]}
    tests: dict[str, Callable[[str], object]] = {
        "authorizedkeysfile": lambda files: any(map(is_in_home, files.replace('"', "").split())),
        "authorizedkeyscommand": lambda value: commands.concealed(value) not in ("none", command),
    }
    if policy["gpusec_people"]:
        tests["trustedusercakeys"] = _is_not("none", paths.AUTHORITIES)

    def offences(sshd: Daemon) -> list[str]:
        users = [*sshd["logins"]]
        found = [each for keyword, is_bad in tests.items() for each in _offences(sshd, policy, users, keyword, is_bad)]
        found += [
            f"the authority {each} is trusted, and not declared" for each in sshd["authorities"] if each not in declared
        ]
        if sshd["authorities"]:
            found += _offences(sshd, policy, users, "authorizedprincipalsfile", is_in_home)
        return found or [
            f"{some([f'{name} ({how})' for name, how in writers.items()], 3)} can change {path}"
            for path, writers in sshd.get("writable", {}).items()
        ]

    return _verdict(probes, offences, "root's files" + (" and the declared command" if command else ""), "fail")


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
    serials = [serial for each in policy["ssh_mfa_certificate_authorities"] for serial in each["revoked_serials"]]
    wanted = [
        *policy["ssh_mfa_revoked_keys"],
        *probes["accounts"]["offboarded"]["keys"],
        *policy["ssh_mfa_revoked_certificates"],
        *map(str, serials),
    ]

    def offences(sshd: Daemon) -> list[str]:
        listed, path = sshd["revocation_list"], sshd["logins"][STRANGER]["revokedkeys"]
        if not listed["sound"]:
            return [f"{path} is missing or damaged, so sshd refuses every key"]
        if not wanted:
            return []
        if unlisted := _offences(sshd, policy, [], "revokedkeys", lambda value: value == "none"):
            return unlisted
        if sites := _offences(sshd, policy, [STRANGER], "revokedkeys", _is_not("none", paths.REVOCATION_LIST)):
            raise Unreadable(f"the site's own list was not examined: {sites[0]}")
        absent = [each for each in wanted if each not in listed.get("entries", ())]
        return [f"not revoked: {some(absent, 3)}"] * bool(absent)

    verdict = _verdict(probes, offences, f"all {len(wanted)} are in the list" if wanted else "nothing is revoked")
    # With nothing revoked, a server that was not examined cannot change the answer.
    is_sound = not wanted and all(each["revocation_list"]["sound"] for each in _servers(probes) if "logins" in each)
    return passed("nothing is revoked") if is_sound and verdict.status == "unknown" else verdict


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
    _servers(probes)
    accounts = roster.accounts(policy)
    if not accounts:
        raise NotExamined("there is no roster")
    others = [each for each in accounts if each["kind"] != "person"]
    loose = [
        f"{each['name']}'s in {key_place(key)}"
        for each in others
        for key in probes["ssh_keys"].get(each["name"], ())
        if each["sources"] and key["from"] != ",".join(each["sources"])
    ]
    if loose:
        return failed(f"a key is not held to the roster's sources: {some(loose)}")
    undeclared = _verdict(probes, lambda sshd: _ways_around_the_token(sshd, policy), "none is undeclared", "fail")
    if undeclared.status != "pass":
        return undeclared
    declared = [
        f"{each['name']} ({each['kind'].replace('_', '-')}) from {some(each['sources']) or 'anywhere'}"
        for each in others
    ]
    if policy["ssh_mfa_cluster_networks"]:
        declared.append(
            f"{some(['people', *roster.group_names(policy), *policy['ssh_mfa_cluster_accounts']])} from the cluster, {some(policy['ssh_mfa_cluster_networks'])}"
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
    if not required:
        return failed("login needs no token")
    if "autologin" not in stack:
        return unknown(INCOMPLETE.format("ways around login's token"))
    return none_of(
        [f"{each} logs a console in unasked" for each in stack["autologin"]], "login needs a token and its PIN"
    )

"""The roster: validating it, and the one list of accounts that the roles and the checks read."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...module_utils._core.access.commands import without_arguments
from .._core.errors import Invalid
from . import attestation, credentials, roles
from .values import BOOLEANS, convert

VARIABLES = ("gpusec_people", "gpusec_service_accounts", "gpusec_break_glass")
NAME = re.compile(r"[a-z_][a-z0-9_.-]{0,31}")
PASSWORD_HASH = re.compile(r"\$[a-z0-9]+\$[A-Za-z0-9./$=,]{20,}")
CONSOLE_KEY = re.compile(r"[\w+/=*-]+,[\w+/=-]+,(es256|eddsa|rs256),[+a-z]*", re.ASCII)
GROUP_NAME = re.compile(r"\w([\w.@ -]{0,126}\w)?")
SSSD_KEYS = "/usr/bin/sss_ssh_authorizedkeys"
KEY_FIELDS = ("key", "expires")
BLANK: dict[str, Any] = {
    "role": "",
    "uid": None,
    "sources": [],
    "expires": "",
    "owner": "",
    "sudo": [],
    "console_keys": [],
    "password_hash": "",
}


def _entries(policy: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield from (("person", entry) for entry in policy["gpusec_people"])
    yield from (("service", entry) for entry in policy["gpusec_service_accounts"])
    if any(policy["gpusec_break_glass"].values()):
        yield "break_glass", policy["gpusec_break_glass"]


def accounts(policy: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every account of a normalised policy, in one shape."""
    found = []
    for kind, entry in _entries(policy):
        account = {**BLANK, **entry, "kind": kind, "keys": entry["ssh_keys"], "principals": []}
        del account["ssh_keys"]
        if policy["ssh_mfa_certificate_authorities"] and kind == "person":
            account["principals"] = [
                each.replace("%u", entry["name"]) for each in policy["ssh_mfa_principals"][entry["role"]]
            ]
        elif entry.get("certificate"):
            account["principals"] = [entry["name"]]
        found.append({**account, "sudo": ["ALL"]} if kind == "break_glass" else account)
    return found


def group_names(policy: Mapping[str, Any], *roles: str) -> list[str]:
    """Those of gpusec_groups with one of these roles, or with any."""
    return [each["name"] for each in policy["gpusec_groups"] if not roles or each["role"] in roles]


def directory_members(
    policy: Mapping[str, Any], listed: Mapping[str, Any], offboarded: Collection[str] = ()
) -> dict[str, list[dict[str, str]]]:
    """By account, the entries of gpusec_groups that admit it. `listed` is the evidence on each group."""
    found: dict[str, list[dict[str, str]]] = {}
    for group in (each for each in policy["gpusec_groups"] if each["name"] in listed):
        for name in (name for name in listed[group["name"]]["names"] if name not in offboarded):
            found.setdefault(name, []).append(group)
    return found


def _command_problems(commands: list[str], where: str) -> list[str]:
    return [
        f"{where} has {without_arguments(each)[:80]!r}, which must be ALL or start with a program's absolute path."
        for each in commands
        if not re.fullmatch(r"ALL|/.*", each)
    ]


class _Normaliser:
    def __init__(self, policy: dict[str, Any], is_whole: bool) -> None:
        self.policy = policy
        # If a part was refused, what seems to be missing may be in that.
        self.is_partial = not is_whole
        self.problems: list[str] = []
        self.makers: list[Any] = []
        self.holders: dict[str, str] = {}

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            self.problems += error.problems

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            self.problems.append(problem)

    def networks(self, values: list[str], where: str) -> list[str]:
        with self.noting():
            return [credentials.network(value, where) for value in values]
        return []

    def keys(self, kind: str, entry: dict[str, Any]) -> list[dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        fields, makers = (credentials.PERSON_FIELDS, self.makers) if kind == "person" else (KEY_FIELDS, None)
        for number, given in enumerate(credentials.joined_blocks(entry["ssh_keys"]), start=1):
            with self.noting():
                for key in credentials.key_entry(given, f"key {number} of {entry['name']}", fields, makers):
                    holder = self.holders.setdefault(key["fingerprint"], entry["name"])
                    self.require(
                        holder == entry["name"],
                        f"{holder} and {entry['name']} have the same key. Each account needs its own.",
                    )
                    self.require(
                        found.setdefault(key["fingerprint"], key) == key,
                        f"{holder} has one key twice, with different details.",
                    )
        return list(found.values())

    def account(self, kind: str, entry: dict[str, Any]) -> None:
        name = entry["name"]
        self.require(
            NAME.fullmatch(name), f"The account name {name[:40]!r} must be 1 to 32 lower-case letters, digits or _ . -"
        )
        self.require(
            name != "root" or kind == "service",
            "root can be a service account, but not a person or the break-glass account.",
        )
        self.require(
            entry.get("uid") is None or 1000 <= entry["uid"] < 2**32 - 1, f"The uid of {name} must be 1000 or more."
        )
        self.require(
            not entry.get("password_hash") or PASSWORD_HASH.fullmatch(entry["password_hash"]),
            f"The password_hash of {name} is not a crypt(3) hash. Make one with `mkpasswd`.",
        )
        entry["ssh_keys"] = self.keys(kind, entry)
        if kind != "person":
            self.require(
                entry["sources"] or kind != "service",
                f"The service account {name} needs `sources`, the networks that it logs in from.",
            )
            entry["sources"] = self.networks(entry["sources"], f"The sources of {name}")
        if kind != "break_glass":
            with self.noting():
                entry["expires"] = credentials.date(entry["expires"], name)
        if entry.get("certificate"):
            self.require(
                self.policy["ssh_mfa_certificate_authorities"] or self.is_partial,
                f"{name} has `certificate`, but ssh_mfa_certificate_authorities is empty.",
            )
        self.problems += _command_problems(entry.get("sudo", []), f"The sudo list of {name}")
        if kind == "person":
            # pamu2fcfg prints the user's name and a colon first.
            entry["console_keys"] = [
                part for line in entry["console_keys"] for part in str(line).split(":") if part not in ("", name)
            ]
            self.require(
                all(map(CONSOLE_KEY.fullmatch, entry["console_keys"])),
                f"A console key of {name} is not what pamu2fcfg prints.",
            )

    def authorities(self) -> list[dict[str, Any]]:
        found = []
        for number, entry in enumerate(self.policy["ssh_mfa_certificate_authorities"], start=1):
            where = f"entry {number} of ssh_mfa_certificate_authorities"
            with self.noting():
                given = entry.get("revoked_serials") if isinstance(entry, Mapping) else None
                serials = convert(f"revoked_serials of {where}", given, {"type": "list", "elements": "int"})
                self.require(all(serial > 0 for serial in serials), f"revoked_serials of {where} must be above 0.")
                found += [
                    {**key, "revoked_serials": serials}
                    for key in credentials.key_entry(entry, where, ("key", "revoked_serials"))
                ]
        return found

    def consent(self) -> bool | list[str]:
        name = "ssh_mfa_accept_shut_out"
        given = self.policy[name]
        if isinstance(given, (bool, int, str)) and str(given).lower() in BOOLEANS:
            return BOOLEANS[str(given).lower()]
        with self.noting():
            # An account that the directory cannot name is given by its uid.
            listed = convert(name, given, {"type": "list", "elements": "raw"})
            self.require(
                all(isinstance(each, (int, str)) and not isinstance(each, bool) for each in listed),
                f"{name} must be true, false or a list of accounts.",
            )
            return [part.strip() for each in listed for part in str(each).split(",")]
        return False

    def groups(self) -> None:
        policy, names = self.policy, group_names(self.policy)
        for index, name in enumerate(names):
            self.require(
                GROUP_NAME.fullmatch(name),
                f"The group {name[:60]!r} of gpusec_groups may hold only letters, digits, spaces and _ . @ -. "
                "Give it as `getent group` prints it, and not as a DN.",
            )
            self.require(name not in names[:index], f"gpusec_groups has {name[:60]} twice.")
        if names:
            self.require(
                any(each["role"] == "admin" for each in policy["gpusec_people"]) or self.is_partial,
                "gpusec_groups needs an admin in gpusec_people, who can log in while the directory is down.",
            )
            policy["ssh_mfa_authorized_keys_command"] = policy["ssh_mfa_authorized_keys_command"] or SSSD_KEYS

    def ssh_settings(self) -> None:
        policy = self.policy
        policy["ssh_mfa_accept_shut_out"] = self.consent()
        for number, text in enumerate(policy["ssh_mfa_token_makers"], start=1):
            try:
                self.makers += attestation.load_makers(str(text))
            except ValueError as error:
                self.problems.append(f"Entry {number} of ssh_mfa_token_makers is refused: {error}.")
        policy["ssh_mfa_token_makers"] = [maker.subject.rfc4514_string() for maker in self.makers]
        policy["ssh_mfa_certificate_authorities"] = self.authorities()
        policy["ssh_mfa_cluster_networks"] = self.networks(
            policy["ssh_mfa_cluster_networks"], "ssh_mfa_cluster_networks"
        )
        with self.noting():
            revoked = [
                credentials.fingerprint(str(each), "An entry of ssh_mfa_revoked_keys")
                for each in policy["ssh_mfa_revoked_keys"]
            ]
            policy["ssh_mfa_revoked_keys"] = revoked
        for principal in (each for listed in policy["ssh_mfa_principals"].values() for each in listed):
            self.require(
                re.fullmatch(r"(%u|[\w@.:+/-])+", principal),
                f"The principal {principal[:60]!r} may hold only %u, letters, digits and _ @ . : + / -",
            )
        self.require(
            re.fullmatch(r"(/[^#]*)?", command := policy["ssh_mfa_authorized_keys_command"]),
            f"ssh_mfa_authorized_keys_command has {without_arguments(command)[:80]!r}, which must be a command by its absolute path, with no #.",
        )
        self.problems += _command_problems(policy["gpu_access_operator_commands"], "gpu_access_operator_commands")


def needed() -> list[str]:
    """The variables that `normalise` reads."""
    return [*VARIABLES, "gpusec_groups", *roles.defaults("ssh_mfa"), *roles.defaults("gpu_access")]


def normalise(policy: dict[str, Any], is_whole: bool = True) -> list[str]:
    """Bring the roster and the SSH settings to one form, in place, and give all that is wrong with them."""
    normaliser = _Normaliser(policy, is_whole)
    normaliser.groups()
    normaliser.ssh_settings()
    seen = set()
    for kind, entry in _entries(policy):
        normaliser.account(kind, entry)
        for label in (entry["name"], *([f"uid {entry['uid']}"] if entry.get("uid") else [])):
            normaliser.require(label not in seen, f"The roster has {label} twice.")
            seen.add(label)
    if policy["ssh_mfa_console"]:
        normaliser.require(
            policy["gpusec_break_glass"]["password_hash"] or not is_whole,
            "ssh_mfa_console needs gpusec_break_glass with a password_hash: a BMC's remote console has no port for a token.",
        )
    return normaliser.problems

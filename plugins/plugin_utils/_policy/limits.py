"""What a role's argument specification cannot say of a value: its range, its form, its ties to others."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator, Mapping
from typing import Any

from .values import out_of_form, out_of_range

LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
ACCOUNT_NAME = (r"[A-Za-z_][A-Za-z0-9_.@-]{0,63}", "an account or group name: letters, digits and _ . @ -")
MODEL_DIRS = ("model_protection_dirs", "auditd_policy_model_dirs")
FORMS = {
    "ssh_mfa_cluster_accounts": (r"[a-z_][a-z0-9_.-]{0,31}", "an account's name"),
    "ssh_mfa_authorized_keys_command_user": ACCOUNT_NAME,
    "ssh_mfa_revoked_certificates": (r"[^#]+", "a key id with no #, which a revocation list cannot hold"),
    "gpusec_bundle_host": (r"(\w[\w.:-]*)?", "a host's name or address"),
    "auditd_policy_model_dirs": (
        r"(?!/+$)/[^\s*?\"'#]+",
        "an absolute path below /, with no white space, quote, # or wildcard",
    ),
}
RANGES = {
    "gpusec_tool_timeout": (1, 600),
    "gpusec_host_timeout": (5, 3600),
    "gpusec_guard_timeout": (5, 3600),
    "gpusec_evidence_max_age_hours": (1, 1_000_000),
    "auditd_policy_log_size_mb": (1, 100_000),
    "auditd_policy_log_count": (2, 999),
}


def model_dirs(policy: Mapping[str, Any]) -> list[str]:
    return [folder for name in MODEL_DIRS for folder in policy.get(name, ())]


def is_host_name(name: str) -> bool:
    """A DNS name or an address, as a certificate can hold it."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return len(name) <= 253 and bool(re.fullmatch(rf"(?![0-9.]+$){LABEL}(\.{LABEL})*", name))
    return "%" not in name


def is_plain_url(url: str) -> bool:
    """It is https, and has no password or query."""
    return bool(re.fullmatch(r"https://[\w.:\[\]-]+(/[\w.~%/+=:,-]*)?", url, re.ASCII))


def _bundle_problems(policy: Mapping[str, Any]) -> Iterator[str]:
    url = policy.get("gpusec_bundle_url")
    # The value is not shown, since what is wrong with it may be a password.
    if url and not is_plain_url(url):
        yield "gpusec_bundle_url must be https://HOST/PATH, with no password or query: it is stored in the evidence. Use gpusec_bundle_token."
    if not re.fullmatch(r"[!-~]*", policy.get("gpusec_bundle_token", "")):
        yield "gpusec_bundle_token must be the token alone, in ASCII, without the word Bearer."
    if policy.get("gpusec_bundle_host") and not policy.get("gpusec_bundle_dir", "/").startswith("/"):
        yield "gpusec_bundle_host needs gpusec_bundle_dir, the absolute path of a folder on that host."


def problems(policy: Mapping[str, Any]) -> Iterator[str]:
    yield from _bundle_problems(policy)
    yield from out_of_form(policy, FORMS)
    yield from out_of_range(policy, RANGES)
    if policy.get("gpusec_host_timeout", 3600) <= policy.get("gpusec_tool_timeout", 0):
        yield "gpusec_host_timeout must be longer than gpusec_tool_timeout."

"""Evidence on sshd, and on the keys that it would accept."""

from __future__ import annotations

import base64
import re
from typing import Any

from ..._core.access import accounts as local
from ..._core.access.commands import without_arguments
from ..._core.access.pam import has_u2f
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.ssh import admission, algorithms, keys, paths
from ..._core.ssh.daemon import STRANGER, Sshd
from .evidence import Console, Daemon, Directive, HeldKey, RevocationList

MOST_SERIALS = 10_000
KEYWORDS = (
    *("passwordauthentication", "kbdinteractiveauthentication", "hostbasedauthentication", "gssapiauthentication"),
    *("authenticationmethods", "permitrootlogin", "pubkeyacceptedalgorithms", "pubkeyauthoptions", "revokedkeys"),
    *("authorizedkeysfile", "authorizedkeyscommand", "trustedusercakeys", "authorizedprincipalsfile"),
    *map(str.lower, algorithms.TRANSPORT),
)


def _in_base64(entry: str) -> str:
    """ssh-keygen lists a revoked key's digest in hex, though it takes one in base64."""
    digest = re.fullmatch(r"SHA256:([0-9a-f]{64})", entry)
    return "SHA256:" + base64.b64encode(bytes.fromhex(digest[1])).decode().rstrip("=") if digest else entry


def _revocation_list(host: Host, path: str) -> RevocationList:
    if path != paths.REVOCATION_LIST:
        return {"ours": False, "sound": path == "none" or host.exists(path)}
    listed = host.run(["ssh-keygen", "-Q", "-l", "-f", host.path(path)]) if host.exists(path) else None
    if not listed or listed.status:
        return {"ours": True, "sound": False}
    entries = re.findall(r"(?m)^(?:hash|id): (.*)$", listed.stdout)
    for first, last in re.findall(r"(?m)^serial: (\d+)(?:-(\d+))?$", listed.stdout):
        entries += map(str, range(int(first), min(int(last or first), int(first) + MOST_SERIALS) + 1))
    return {"ours": True, "sound": True, "entries": [_in_base64(entry) for entry in entries]}


def sshd(host: Host, policy: dict[str, Any]) -> Daemon:
    daemon = Sshd(host)
    if not daemon.is_present():
        return {"installed": False}

    def kept(keyword: str, value: str) -> str:
        return without_arguments(value, policy["declared"]) if keyword.endswith("command") else value

    logins = {}
    for user in (STRANGER, "root", *policy["sample_users"]):
        settings = daemon.settings(user, policy["outside_address"])
        logins[user] = {keyword: kept(keyword, settings.get(keyword, "none")) for keyword in KEYWORDS}
    directives = [
        Directive(
            keyword=keyword, value=kept(keyword, value), match=match, file=file, line=line, ours=paths.is_ours(file)
        )
        for keyword, value, match, file, line in daemon.directives()
        if keyword in KEYWORDS
    ]
    authorities = {login["trustedusercakeys"] for login in logins.values()} - {"none"}
    return {
        "installed": True,
        "logins": logins,
        "directives": directives,
        "other_listeners": [process.pid for process, _words in daemon.listeners[1:]],
        "unread": daemon.unread_files(),
        "authorities": sorted(
            {key.fingerprint for path in authorities for key in keys.parse_file(host.read(path) or "")}
        ),
        "revocation_list": attempt(_revocation_list, host, logins[STRANGER]["revokedkeys"]),
    }


def _keys_in(host: Host, path: str) -> list[HeldKey]:
    held = ((key, keys.options_of(key.options)) for key in keys.parse_file(admission.read_plain_file(host, path)))
    return [
        {
            "file": path,
            "fingerprint": key.fingerprint,
            "from": options.get("from"),
            "expiry": options.get("expiry-time", "")[:8],
        }
        for key, options in held
    ]


def authorized_keys(host: Host, policy: dict[str, Any]) -> dict[str, list[HeldKey]]:
    """By account, the keys in the files that sshd reads for a login from outside the cluster."""
    daemon = Sshd(host)
    if not daemon.is_present():
        return {}
    patterns = daemon.settings(STRANGER, policy["outside_address"])["authorizedkeysfile"].split()
    ours = f"{paths.KEYS}/%u"
    names = host.names(paths.KEYS) if ours in patterns else None
    found = {name: _keys_in(host, f"{paths.KEYS}/{name}") for name in names or ()}
    others = " ".join(each for each in patterns if each != ours)
    for name, account in local.local_accounts(host).items():
        for path in admission.files_of(others, account) if account.has_shell else ():
            found.setdefault(name, []).extend(_keys_in(host, path))
    return {name: held for name, held in found.items() if held}


def console_stack(host: Host, _policy: dict[str, Any]) -> Console:
    def token_lines(service: str) -> list[str]:
        return re.findall(r"(?m)^\s*auth\s+(.*\bpam_u2f\.so.*)$", host.read(f"/etc/pam.d/{service}") or "")

    if not host.exists(paths.CONSOLE_STACK):
        raise Unreadable(f"{paths.CONSOLE_STACK} is missing")
    return {
        "login": token_lines("login"),
        "in_sshd": [service for service in ("sshd", "common-auth", "password-auth") if token_lines(service)],
        "has_module": has_u2f(host),
    }


PROBES: Probes = {"sshd": sshd, "ssh_keys": authorized_keys, "console": console_stack}

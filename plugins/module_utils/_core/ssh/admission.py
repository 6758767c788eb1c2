"""Whether sshd lets an account in. `sshd -T` gives the settings, but leaves lists and key files to be applied."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import stat
import tempfile
import time
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..access.accounts import Account
from ..host import Host
from ..text import is_within
from . import keys
from .algorithms import RSA_SIGNATURES
from .daemon import Sshd

Settings = dict[str, str]
NO_KEY = "sshd finds no key for it"


class Origin(NamedTuple):
    address: str
    # The address again, unless sshd has UseDNS.
    name: str

    def matches(self, patterns: str) -> bool:
        def has(pattern: str) -> bool:
            with contextlib.suppress(ValueError):
                return is_within(self.address, [pattern])
            return any(_matches(each.lower(), pattern.lower()) for each in self)

        hits = [each for each in patterns.split(",") if has(each.lstrip("!"))]
        return bool(hits) and not any(each.startswith("!") for each in hits)


def _matches(text: str, pattern: str) -> bool:
    """sshd knows * and ?, but no brackets."""
    return fnmatchcase(text, pattern.replace("[", "[[]"))


def first_address(network: str) -> str:
    found = ipaddress.ip_network(network, strict=False)
    return str(found[found.num_addresses > 2])


def list_refusal(host: Host, settings: Settings, name: str, origin: Origin) -> str | None:
    def names_user(entry: str) -> bool:
        user, _at, source = entry.rpartition("@") if "@" in entry else (entry, "", "")
        return _matches(name, user) and (not source or origin.matches(source))

    groups = []
    if "allowgroups" in settings or "denygroups" in settings:
        # It fails for a group that has no name, but lists the others.
        groups = host.run(["id", "--groups", "--name", "--zero", name]).stdout.rstrip("\0").split("\0")

    def names_group(entry: str) -> bool:
        return any(_matches(group, entry) for group in groups)

    for kind, names in (("Users", names_user), ("Groups", names_group)):
        denied, allowed = (settings.get(f"{verb}{kind.lower()}", "").splitlines() for verb in ("deny", "allow"))
        if any(map(names, denied)):
            return f"sshd's Deny{kind} keeps it out"
        if allowed and not any(map(names, allowed)):
            return f"sshd's Allow{kind} leaves it out"
    return None


def expanded(pattern: str, account: Account) -> str:
    tokens = {"h": account.home, "u": account.name, "U": str(account.uid), "%": "%"}
    return re.sub("%([huU%])", lambda found: tokens[found[1]], pattern)


def is_in_home(pattern: str) -> bool:
    return pattern != "none" and (not pattern.startswith("/") or "%h" in pattern)


def files_of(setting: str, account: Account) -> list[str]:
    return [os.path.join(account.home, expanded(each, account)) for each in setting.split() if each != "none"]


def read_plain_file(host: Host, path: str) -> str:
    info = host.stat(path)
    # A user could make their file a pipe, to hang the reader.
    return (host.read(path) or "") if info and stat.S_ISREG(info.st_mode) else ""


def _is_heeded(host: Host, settings: Settings, path: str, account: Account) -> bool:
    """sshd reads the file as the user, and under StrictModes skips one that others could change."""
    place = path
    while place != "/":
        if info := host.stat(place):
            needed = stat.S_IROTH if place == path else stat.S_IXOTH
            is_shared = info.st_gid != 0 and info.st_mode & needed << 3
            if info.st_uid != account.uid and not info.st_mode & needed and not is_shared:
                return False
            # Debian allows the group to write where that is the user's own.
            writable = stat.S_IWOTH if info.st_gid == account.gid else stat.S_IWOTH | stat.S_IWGRP
            if settings.get("strictmodes") == "yes" and (
                info.st_uid not in (0, account.uid) or info.st_mode & writable
            ):
                return False
        place = "/" if place == account.home else os.path.dirname(place)
    return True


def options_admit(text: str, origin: Origin | None) -> bool:
    """Whether a key's options let it log in today. With no `origin`, from anywhere at all."""
    options = keys.options_of(text)
    is_expired = options.get("expiry-time", "9")[:8] < time.strftime("%Y%m%d")
    return not is_expired and (not origin or origin.matches(options.get("from", "*")))


def _is_revoked(host: Host, settings: Settings, key: keys.Key) -> bool:
    path = settings.get("revokedkeys", "none")
    listed = b"" if path == "none" else host.read_bytes(path)
    if listed is None:
        # sshd refuses every key while it cannot read the list.
        return True
    if not listed.startswith(b"SSHKRL"):
        return key.blob in {each.blob for each in keys.parse_file(listed.decode(errors="replace"))}
    with tempfile.NamedTemporaryFile("w", prefix="gpusec-key-") as file:
        file.write(f"{key.line}\n")
        file.flush()
        return host.run(["ssh-keygen", "-Q", "-f", host.path(path), file.name]).status != 0


def _has_certificate_login(host: Host, settings: Settings, account: Account, origin: Origin) -> bool:
    authorities, revoked = settings.get("trustedusercakeys", "none"), settings.get("revokedkeys", "none")
    if authorities == "none" or (revoked != "none" and not host.exists(revoked)):
        return False
    if all(_is_revoked(host, settings, key) for key in keys.parse_file(host.read(authorities) or "")):
        return False
    files = files_of(settings.get("authorizedprincipalsfile", "none"), account)
    return not files or any(
        options_admit(line.rpartition(" ")[0], origin) and _is_heeded(host, settings, path, account)
        for path in files
        for line in read_plain_file(host, path).splitlines()
    )


def key_refusal(sshd: Sshd, settings: Settings, account: Account, origin: Origin) -> str | None:
    """Why neither a key nor a certificate gives the account a shell."""
    host = sshd.host
    if settings.get("pubkeyauthentication") == "no":
        return "sshd's PubkeyAuthentication is off for it"
    if not {"any", "publickey"} & set(settings.get("authenticationmethods", "any").split()):
        return "sshd's AuthenticationMethods asks it for more than a key"
    accepted = set(settings["pubkeyacceptedalgorithms"].split(","))
    accepted |= {"ssh-rsa"} if accepted & RSA_SIGNATURES else set()
    why = NO_KEY
    for path in files_of(settings["authorizedkeysfile"], account):
        for key in keys.parse_file(read_plain_file(host, path)):
            if not _is_heeded(host, settings, path, account):
                why = f"sshd skips {path}, for the owner or the mode of that or a folder above it"
            elif key.type not in accepted:
                why = f"sshd's PubkeyAcceptedAlgorithms leaves out its {key.type} key"
            elif key.type == "ssh-rsa" and sshd.hides_rsa():
                why = "only a Match block gives it RSA, so clients before OpenSSH 9.6 do not offer its key"
            elif "command" in keys.options_of(key.options) or not options_admit(key.options, origin):
                why = "its key has expired, or is held to a command or to other addresses"
            elif _is_revoked(host, settings, key):
                why = f"sshd's revocation list, {settings['revokedkeys']}, has its key or cannot be read"
            else:
                return None
    return None if _has_certificate_login(host, settings, account, origin) else why

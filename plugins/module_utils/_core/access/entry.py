"""Whether an admin and the break-glass account can log in and use sudo, by what sshd, PAM and sudo say."""

from __future__ import annotations

import contextlib
import os
import re
import socket
from typing import Any, NamedTuple, TypedDict

from ..host import Host, Unreadable
from ..ssh import admission
from ..ssh.daemon import Sshd
from ..text import is_within, pairs
from . import accounts as local
from . import pam, sudo_rights

# Reserved for documentation. sshd and PAM are only asked about it.
ANYWHERE = "192.0.2.1"
MOST_ADDRESSES = 8
ACCESS_RULES = "/etc/security/access.conf"
# How the refusals begin that may depend on where the login comes from.
BY_ADDRESS = ("sshd's Allow", "sshd's Deny", "the account rules")
DIRECTORY_MODULE = re.compile(r"(?m)^\s*-?auth\s.*\bpam_(sss|krb5|ldap|winbind|radius_auth)\.so")


class Survey(TypedDict):
    """By account, why it cannot enter, or None."""

    admins: dict[str, str | None]
    break_glass: dict[str, str | None]


class Connection(NamedTuple):
    """The SSH login that runs this module."""

    user: str
    address: str
    local: tuple[str, str]


def own_connection(host: Host) -> Connection | None:
    """From the nearest ancestor that has the variables, since sudo drops them."""
    pid = str(os.getpid())
    with contextlib.suppress(Unreadable):
        while pid != "0":
            variables = pairs((host.read(f"/proc/{pid}/environ") or "").replace("\0", "\n"), "=")
            if len(words := variables.get("SSH_CONNECTION", "").split()) == 4:
                user = variables.get("SUDO_USER") or variables.get("LOGNAME", "")
                return Connection(user, words[0].partition("%")[0], (words[2].partition("%")[0], words[3]))
            pid = pairs(host.read(f"/proc/{pid}/status") or "").get("PPid", "0")
    return None


class Entrance:
    """`wanted` is what plugin_utils/_policy/lockout.py's `entrants` makes of the policy."""

    def __init__(self, sshd: Sshd, wanted: dict[str, Any]) -> None:
        self.sshd, self.host, self.wanted = sshd, sshd.host, wanted
        self.connection = own_connection(self.host)
        self.shadow = local.shadow(self.host)

    def _addresses(self, sources: list[str]) -> list[str]:
        """Where the account is known to come from. Within a network, the site's rules may name single machines."""
        own = [self.connection.address] if self.connection else []
        networks = sources or self.wanted["admin_networks"]
        rules = " ".join([*(each.value for each in self.sshd.directives()), self.host.read(ACCESS_RULES) or ""])
        named = []
        for word in re.findall(r"\d+\.[\d.*]+(?:/\d+)?|[0-9a-f]*:[0-9a-f:]+(?:/\d+)?", rules):
            with contextlib.suppress(ValueError):
                named.append(admission.first_address(word.replace("*", "1")))
        inside = [each for each in (*own, *map(admission.first_address, networks), *named) if is_within(each, networks)]
        return list(dict.fromkeys(inside if sources else [*own, *inside]))[:MOST_ADDRESSES] or [ANYWHERE]

    def _settings(self, name: str, address: str) -> tuple[admission.Settings, admission.Origin]:
        place = self.connection.local if self.connection else None
        settings, origin = self.sshd.settings(name, address, place), admission.Origin(address, address)
        if settings.get("usedns") == "yes":
            origin = admission.Origin(address, socket.getnameinfo((address, 0), 0)[0])
            settings = self.sshd.settings(name, address, place, origin.name)
        return settings, origin

    def _has_password(self, name: str) -> bool:
        if name in self.shadow and self.shadow[name].has_password:
            return True
        stacks = "".join(self.host.read(f"/etc/pam.d/{each}") or "" for each in ("sudo", "common-auth", "system-auth"))
        return bool(
            self.wanted["directory_has_passwords"] and (name not in self.shadow or DIRECTORY_MODULE.search(stacks))
        )

    def _shell_refusal(self, account: local.Account) -> str | None:
        shell = account.shell or "/bin/sh"
        info, listed = self.host.stat(shell), (self.host.read("/etc/shells") or "").split()
        if not info or not info.st_mode & 0o111:
            return f"its shell, {shell}, is missing or not executable"
        is_known = shell.endswith("sh") or shell in (*listed, local.BREAK_GLASS_SHELL)
        is_a_shell = is_known and account.has_shell and not shell.endswith("/git-shell")
        return None if is_a_shell else f"its shell is {shell}"

    def _session_refusal(self, settings: admission.Settings, address: str) -> str | None:
        if settings.get("refuseconnection") == "yes" or settings.get("maxsessions") == "0":
            return "sshd's RefuseConnection or MaxSessions gives it no session"
        for keyword in ("ForceCommand", "ChrootDirectory"):
            value = settings.get(keyword.lower(), "none")
            # One that Ansible's own login passes through evidently leads to a shell.
            if value != "none" and not (
                self.connection and self._settings(self.connection.user, address)[0].get(keyword.lower()) == value
            ):
                return f"sshd's {keyword} confines it"
        return None

    def _account_refusal(self, settings: admission.Settings, name: str, origin: admission.Origin) -> str | None:
        entry = self.shadow.get(name, local.Shadow())
        if local.is_expired(entry.expires):
            return "its account has expired"
        if settings.get("usepam") == "yes":
            return pam.refusal(self.host, settings.get("pamservicename", "sshd"), name, origin.name)
        if entry.hash.startswith("!"):
            return "its account is locked, which sshd heeds without UsePAM"
        return "/etc/nologin exists" if self.host.exists("/etc/nologin") else None

    def _sudo_refusal(self, name: str, has_terminal: bool) -> str | None:
        rights = sudo_rights.ask(self.host, name) if self.host.which("sudo") else None
        tags = sudo_rights.tags_of_all(rights) if rights else None
        if not rights or tags is None:
            return "sudo does not let it run everything as root"
        if not tags.get("EXEC", not rights.flag("noexec")):
            return "sudo's noexec lets it start nothing from a shell"
        if rights.flag("requiretty") and not has_terminal:
            return "sudo has requiretty, and sshd's PermitTTY gives it no terminal"
        if tags.get("PASSWD", rights.flag("authenticate", default=True)):
            whose = "root" if any(map(rights.flag, ("rootpw", "targetpw", "runaspw"))) else name
            if not self._has_password(whose):
                return f"the last sudo rule that matches it asks for a password, and {whose} has none"
        has_stack = self.host.exists("/etc/pam.d/sudo") and rights.flag("pam_acct_mgmt", default=True)
        return pam.refusal(self.host, "sudo", name, terminal="/dev/pts/0") if has_stack else None

    def _refusal_from(self, account: local.Account, address: str) -> str | None:
        settings, origin = self._settings(account.name, address)
        methods = set(settings.get("authenticationmethods", "any").split())
        takes_password = settings.get("passwordauthentication") == "yes" and {"any", "password"} & methods
        by_password = takes_password and self._has_password(account.name)
        return (
            admission.list_refusal(self.host, settings, account.name, origin)
            or self._account_refusal(settings, account.name, origin)
            or (None if by_password else admission.key_refusal(self.sshd, settings, account, origin))
            or self._session_refusal(settings, address)
            or self._sudo_refusal(account.name, settings.get("permittty") != "no")
        )

    def _console_refusal(self, name: str) -> str | None:
        if not self._has_password(name):
            return "it has neither a key nor a password"
        return pam.refusal(self.host, "login", name, terminal="tty1") or self._sudo_refusal(name, has_terminal=True)

    def refusal(self, name: str, sources: list[str], by_console: bool = False) -> str | None:
        account = local.find(self.host, name)
        if not account:
            return "it has no account, which gpu_access makes"
        if why := self._shell_refusal(account):
            return why
        if by_console:
            return self._console_refusal(name)
        refusals = []
        for address in self._addresses(sources):
            if not (why := self._refusal_from(account, address)):
                return None
            refusals.append(f"{why}, coming from {address}" if why.startswith(BY_ADDRESS) else why)
        return refusals[0]

    def survey(self) -> Survey:
        """The admins are asked about until one can."""
        admins: dict[str, str | None] = {}
        for name in self.wanted["admins"]:
            admins[name] = self.refusal(name, [])
            if not admins[name]:
                break
        glass = self.wanted["break_glass"]
        return {"admins": admins, "break_glass": {glass["name"]: self.refusal(**glass)} if glass else {}}


def problems(survey: Survey) -> list[str]:
    admins = survey["admins"]
    found = []
    if all(admins.values()):
        causes = "; ".join(f"{name}: {admins[name]}" for name in list(admins)[:5]) or "the roster leaves none"
        found.append(f"no admin can log in and use sudo ({causes})")
    return found + [
        f"the break-glass account cannot log in and use sudo ({name}: {why})"
        for name, why in survey["break_glass"].items()
        if why
    ]

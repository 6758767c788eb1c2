"""Whom and what a roster would cut off: accounts that are at work, and the site's key commands and authorities."""

from __future__ import annotations

import contextlib
import shlex
from typing import Any

from ..enforcement import Refused
from ..host import Host, Unreadable
from ..processes import is_system_account
from ..ssh import admission, keys, logins, paths
from ..ssh.daemon import STRANGER, Sshd
from ..text import is_within, some
from . import accounts as local
from . import directory
from .entry import ANYWHERE
from .presence import Work, at_work

VARIABLE = "ssh_mfa_accept_shut_out"
MOST_NAMED = 50


def _command_gives_a_token(host: Host, command: str, run_as: str, account: local.Account) -> bool:
    runner = local.find(host, admission.expanded(run_as, account))
    if command in ("", "none") or not runner:
        return False
    with contextlib.suppress(Unreadable, ValueError):
        # As sshd runs it. One that needs the offered key finds none, and so establishes nothing.
        argv = [admission.expanded(word, account) for word in shlex.split(command)]
        become = ["setpriv", f"--reuid={runner.uid}", f"--regid={runner.gid}", "--init-groups", "--reset-env", "--"]
        printed = host.run([*become, *argv, *[account.name] * (len(argv) == 1)], timeout=10).stdout
        return any(key.is_token for key in keys.parse_file(printed))
    return False


def _has_key(text: str, addresses: frozenset[str]) -> bool:
    """`text` is a file of keys or principals as the roster writes them: options first, with no space in them."""
    origins: list[admission.Origin | None] = [admission.Origin(each, each) for each in addresses]
    return all(
        any(admission.options_admit(line.partition(" ")[0], origin) for line in text.splitlines())
        for origin in origins or [None]
    )


class _Change:
    def __init__(self, sshd: Sshd, accounts: list[dict[str, Any]], request: dict[str, Any]) -> None:
        self.sshd, self.host, self.policy = sshd, sshd.host, request["policy"]
        self.groups = request["groups"]
        self.roster = {each["name"]: each for each in accounts}
        self.declared = {each["fingerprint"] for each in request["authorities"]}
        self.now = sshd.settings(STRANGER, ANYWHERE)
        self.shadow = local.shadow(self.host)
        # Behind a drop-in of the site's, the roster may not be what decides a login yet.
        self.is_first = not logins.is_in_force(self.now) or bool(sshd.drop_ins_ahead())

    def ended_sources(self) -> list[str]:
        """Those that the site's own configuration names, and that count now. What the policy gave, it may take."""
        given = [
            (each.keyword, each.value, each.match) for each in self.sshd.directives() if not paths.is_ours(each.file)
        ]
        # That also covers sshd's command line.
        given += [(keyword, value, None) for keyword, value in self.now.items() if self.is_first]
        trusted = self._authorities(self.now.get("trustedusercakeys", "none"))
        ended: dict[str, None] = {}
        for keyword, value, match in (each for each in given if each[1] != "none"):
            counts = (self.is_first and match) or self.now.get(keyword, "").split() == value.split()
            is_kept = (
                keyword == "authorizedkeyscommand"
                and value.split() == self.policy["ssh_mfa_authorized_keys_command"].split()
            )
            if keyword in ("authorizedkeyscommand", "authorizedprincipalscommand") and counts and not is_kept:
                ended[f"the key command {value.split()[0]}"] = None
            elif keyword == "trustedusercakeys":
                lost = [each for each in self._authorities(value.strip('"')) if counts or each in trusted]
                ended.update(
                    {f"the certificate authority {each} in {value}": None for each in lost if each not in self.declared}
                )
        return list(ended)

    def _authorities(self, path: str) -> list[str]:
        return [key.fingerprint for key in keys.parse_file(self.host.read(path) or "")] if path != "none" else []

    def _will_admit(self, account: local.Account, work: Work) -> bool:
        entry, policy = self.roster.get(account.name), self.policy
        if entry and entry["is_expired"]:
            return False
        outside = work.addresses
        is_declared_peer = account.name in policy["ssh_mfa_cluster_accounts"] and policy["ssh_mfa_cluster_networks"]
        is_member = not entry and directory.is_member(account, self.groups)
        if is_declared_peer or is_member or (entry and entry["kind"] == "person"):
            outside = frozenset(each for each in outside if not is_within(each, policy["ssh_mfa_cluster_networks"]))
            if is_declared_peer and not outside:
                return True
        if entry and _has_key(logins.key_file(entry) + logins.principals_file(entry), outside):
            return True
        if entry and entry["kind"] == "break_glass" and not entry["keys"] and not outside:
            return True
        if account.uid == 0 or not (logins.may_use_key_command(entry) if entry else is_member or not self.groups):
            return False
        command, run_as = (policy[f"ssh_mfa_authorized_keys_command{end}"] for end in ("", "_user"))
        return _command_gives_a_token(self.host, command, run_as, account)

    def _admits_now(self, account: local.Account, work: Work) -> bool:
        if self.is_first:
            # Old sites and directories give people low numbers too, so a daemon is also local and has no password.
            entry = self.shadow.get(account.name)
            is_daemon = not account.uid or (is_system_account(account.uid) and entry and not entry.has_password)
            if work.addresses or not is_daemon:
                return bool(work.addresses) or account.has_shell
            # A daemon's account counts only with keys of its own, and root always has a process.
            files = (
                admission.files_of(self.now["authorizedkeysfile"], account) if account.uid and account.has_shell else []
            )
            return any(keys.parse_file(admission.read_plain_file(self.host, path)) for path in files)
        held = "".join(self.host.read(f"{folder}/{account.name}") or "" for folder in (paths.KEYS, paths.PRINCIPALS))
        if _has_key(held, frozenset()):
            # A login that an earlier roster has outlived is no reason to refuse again.
            return not work.addresses or any(_has_key(held, frozenset([each])) for each in work.addresses)
        if not account.has_shell and not work.addresses:
            return False
        settings = self.sshd.settings(account.name, min(work.addresses, default=ANYWHERE))
        command, run_as = (settings.get(f"authorizedkeyscommand{end}", "none") for end in ("", "user"))
        return not logins.is_in_force(settings) or _command_gives_a_token(self.host, command, run_as, account)

    def accounts(self, spared: set[str]) -> dict[str, Work]:
        found, in_files = {}, local.local_accounts(self.host)
        for name, work in sorted(at_work(self.host).items()):
            account = in_files.get(name) or local.look_up(name)
            if name in spared:
                continue
            if not account:
                # The directory may be down.
                if self.is_first and name.isdigit() and not is_system_account(int(name)):
                    found[name] = work
            elif self._admits_now(account, work) and not self._will_admit(account, work):
                found[name] = work
        return found


def vet(sshd: Sshd, accounts: list[dict[str, Any]], request: dict[str, Any], spared: set[str]) -> str:
    """Refuse what the site has not consented to, and say what it has. `spared` are those whom it has barred by name."""
    change, consent = _Change(sshd, accounts, request), request["policy"][VARIABLE]
    sources, people = change.ended_sources(), change.accounts(spared)

    def harm(ended: list[str], names: list[str]) -> str:
        listed = some([f"{name} ({people[name].what})" for name in names], MOST_NAMED)
        return ", and ".join([f"end {some(ended)}"] * bool(ended) + [f"shut out {listed}"] * bool(names))

    if consent is not True:
        accepted = set(consent or ())
        others = [name for name in people if name not in accepted]
        # A list consents to the end of a source only if it speaks of someone who could depend on that.
        is_foreseen = any(
            name in people or (name not in local.local_accounts(sshd.host) and local.find(sshd.host, name))
            for name in accepted
        )
        unnamed = [each for each in sources if each.rpartition(" ")[2] not in accepted]
        if others or (unnamed and not is_foreseen):
            fixes = [
                *["declare the key command in ssh_mfa_authorized_keys_command, with its arguments as sshd has them"]
                * any("key command" in each for each in sources),
                *["list the authority in ssh_mfa_certificate_authorities"]
                * any("authority" in each for each in sources),
                *["give each account an entry in the roster, or a group in gpusec_groups, with a key that it can use"]
                * bool(others),
            ]
            how = f"true, or to a list of {'the accounts' if others else 'those paths'}"
            raise Refused(
                f"The roster would {harm(sources, others)}. No login was changed. "
                f"To keep them, {', and '.join(fixes)}. To go ahead, set {VARIABLE} to {how}."
            )
    return harm(sources, list(people))

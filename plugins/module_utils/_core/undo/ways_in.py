"""Refusing an undo that would shut somebody out. The guard's proof covers only the account that Ansible connects as."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

from ..access import accounts as local
from ..access import directory, entry
from ..access.offboarded import Offboarded
from ..access.presence import at_work
from ..access.rehearsal import rehearsed
from ..enforcement import Enforcement, Refused
from ..host import Host
from ..ssh import admission, paths
from ..ssh.daemon import Sshd
from ..text import some
from . import members
from .undoing import Undoing

EXPIRY = "--expiredate"
CONSENT = "gpusec_undo_accept_shut_out"
WANTED = {"admin_networks": [], "directory_has_passwords": True}
# Each costs a few programs' runs.
MOST_ASKED = 200


class _Root(entry.Entrance):
    def _refusal_from(self, account: local.Account, address: str) -> str | None:
        why = super()._refusal_from(account, address)
        if why != admission.NO_KEY or account.name in self.shadow:
            return why
        # The directory may have its keys.
        has_command = self._settings(account.name, address)[0].get("authorizedkeyscommand", "none") != "none"
        return self._sudo_refusal(account.name, has_terminal=True) if has_command else why


class _Login(_Root):
    def _sudo_refusal(self, name: str, has_terminal: bool) -> str | None:
        return None

    def _account_refusal(self, settings: admission.Settings, name: str, origin: admission.Origin) -> str | None:
        """PAM is not asked, since pam_slurm_adopt would put the question into the user's job."""
        return "its account has expired" if local.is_expired(self.shadow.get(name, local.Shadow()).expires) else None


class WaysIn:
    """Who can get in now. Make it before the change."""

    def __init__(self, host: Host, with_users: bool, touched: Collection[str] = ()) -> None:
        """`touched` are the accounts whose groups or dates change."""
        self.sshd = Sshd(host)
        gone, connection = Offboarded.read(host).people, entry.own_connection(host)
        admins = directory.group(local.ROLE_GROUPS["admin"])
        self.own = connection.user if connection else ""
        self.admins = [name for name in (admins.members if admins else ()) if name not in gone][:MOST_ASKED]
        work = at_work(host) if with_users else {}
        self.users = [
            name
            for name in sorted(work)
            if name not in (*gone, self.own)
            and (
                work[name].addresses
                or name in touched
                or any(host.exists(f"{each}/{name}") for each in (paths.KEYS, paths.PRINCIPALS))
            )
        ][:MOST_ASKED]
        root, login = _Root(self.sshd, WANTED), _Login(self.sshd, WANTED)
        # What cannot be shown to work now goes by some way that is not understood here, and is left to the proof.
        self.has_own = bool(self.own) and not root.refusal(self.own, [])
        self.has_admin = any(not root.refusal(name, []) for name in self.admins)
        self.users = [name for name in self.users if not login.refusal(name, [])]

    def refuse_losses(self, after: Sshd) -> None:
        root, login, lost = _Root(after, WANTED), _Login(after, WANTED), []
        if self.has_own and (why := root.refusal(self.own, [])):
            lost.append(f"{self.own}, the account that Ansible connects as ({why})")
        if self.has_admin and all(root.refusal(name, []) for name in self.admins):
            lost.append(f"every admin of the roster ({self.admins[0]}: {root.refusal(self.admins[0], [])})")
        if users := [name for name in self.users if login.refusal(name, [])]:
            why = login.refusal(users[0], [])
            lost.append(f"{some(users)}, who {'are' if users[1:] else 'is'} at work here ({users[0]}: {why})")
        if lost:
            raise Refused(
                f"The undo would shut out {', and '.join(lost)}. Give them a way in of your own: a key in "
                "~/.ssh/authorized_keys, a group that sshd admits, and for root a sudo rule. "
                f"To go ahead without, add -e {CONSENT}=true."
            )


def earlier_expiries(undo: Undoing) -> dict[str, str]:
    """The dates to give back. One that has passed stays, and so does that of somebody who was offboarded."""
    shadow, gone = local.shadow(undo.host), Offboarded.read(undo.host).people
    now = {name: shadow[name].expires for name in undo.names(EXPIRY) if name in shadow and name not in gone}
    return {name: undo.earlier(EXPIRY, name, day) for name, day in now.items() if not local.is_expired(day)}


def foresee(run: Enforcement, roles: Collection[str]) -> None:
    """Ask sshd, PAM and sudo about the host without these roles."""
    host, undone = run.host, [Undoing(run, role) for role in roles]
    groups = {group: each for undo in undone for group, each in members.to_give_back(undo).items()}
    expiries = {name: day for undo in undone for name, day in earlier_expiries(undo).items()}
    ends_logins = "ssh_mfa" in roles and host.exists(paths.LOGINS)
    if not (ends_logins or groups or "gpu_access" in roles) or not Sshd(host).is_present():
        return
    touched = {*expiries, *(name for now, wanted in groups.values() for name in {*now} ^ {*wanted})}
    ways = WaysIn(host, ends_logins or bool(touched), touched)
    with rehearsed(ways.sshd) as (stage, staged_sshd):
        if "gpu_access" in roles:
            stage.draft_accounts([], "")
        stage.draft_earlier({group: wanted for group, (_now, wanted) in groups.items()}, expiries)
        if ends_logins:
            stage.draft(paths.LOGINS, "", 0o600)
            stage.mounted.append(paths.LOGINS)
        # Otherwise it is asked only after the change.
        if stage.is_possible():
            ways.refuse_losses(staged_sshd)


@contextlib.contextmanager
def watched(undo: Undoing) -> Iterator[None]:
    """Around a guarded change, for what was not foreseen. The refusal then has the guard take the change back."""
    is_asked = not (undo.run.check_mode or undo.request["accepts_shut_out"]) and Sshd(undo.host).is_present()
    ways = WaysIn(undo.host, with_users=False) if is_asked else None
    yield
    if ways:
        ways.refuse_losses(Sshd(undo.host))

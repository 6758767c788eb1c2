"""Refusing an undo that would shut somebody out. The guard's proof covers only the account that Ansible connects as."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

from ..access import accounts as local
from ..access import directory, entry
from ..access.offboarded import Offboarded
from ..access.presence import at_work
from ..access.rehearsal import rehearsed
from ..enforcement import Refused
from ..host import Host
from ..ssh import admission, paths
from ..ssh.daemon import Sshd
from ..text import some
from .undoing import Undoing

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
        return None


class WaysIn:
    """Who can get in now. Make it before the change."""

    def __init__(self, host: Host, with_users: bool) -> None:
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
            and (work[name].addresses or any(host.exists(f"{each}/{name}") for each in (paths.KEYS, paths.PRINCIPALS)))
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
            lost.append(f"{some(users)}, who {'are' if users[1:] else 'is'} at work here")
        if lost:
            raise Refused(
                f"The undo would shut out {', and '.join(lost)}. Give them a key in ~/.ssh/authorized_keys, and those who "
                f"need root a sudo rule of your own. To go ahead without, add -e {CONSENT}=true."
            )


def foresee(host: Host, roles: Collection[str]) -> None:
    """Ask sshd, PAM and sudo about the host without these roles."""
    ends_logins = "ssh_mfa" in roles and host.exists(paths.LOGINS)
    if not (ends_logins or "gpu_access" in roles) or not Sshd(host).is_present():
        return
    ways = WaysIn(host, ends_logins)
    with rehearsed(ways.sshd) as (stage, staged_sshd):
        if "gpu_access" in roles:
            stage.draft_accounts([], "")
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

"""Giving sshd and the console back to the site. Whoever was offboarded, and whatever was revoked, stays out."""

from __future__ import annotations

from ..._core.access.offboarded import Offboarded
from ..._core.clock import wait_until
from ..._core.enforcement import Refused
from ..._core.host import Host
from ..._core.ssh import denials, paths
from ..._core.ssh.reloading import INCLUDE, ManagedSshd
from ..._core.undo import ways_in
from ..._core.undo.undoing import Role, Undoing, Waits
from . import console
from .enforce import has_parallel_work

# The steps by hand of release 0.1.0 left the last of these.
DROP_INS = (paths.LOGINS, paths.ALGORITHMS, paths.LOGINS.replace(".conf", ".off"))
KEY_FILES = (f"{paths.KEYS}/*", f"{paths.PRINCIPALS}/*", paths.AUTHORITIES, paths.CONSOLE_KEYS)


def _denies_anyone(host: Host) -> bool:
    offboarded, written = Offboarded.read(host), host.read(paths.DENIALS) or ""
    if offboarded.people or offboarded.keys or "DenyUsers" in written:
        return True
    if not host.exists(paths.REVOCATION_LIST):
        return False
    listed = host.output(["ssh-keygen", "-Q", "-l", "-f", host.path(paths.REVOCATION_LIST)])
    return any(line and not line.startswith("#") for line in listed.splitlines())


def _reload(undo: Undoing, sshd: ManagedSshd) -> None:
    """A file that is gone does not show as unread, so this waits for the pid file."""
    loaded = None if undo.run.check_mode else sshd.pid_file_time()
    sshd.bring_into_force(undo.guard)
    if loaded and not wait_until(lambda: ManagedSshd(undo.host).pid_file_time() not in (None, loaded), 20, 0.2):
        raise Refused("sshd did not read its files again, so a login would prove nothing.")


def _give_sshd_back(undo: Undoing, sshd: ManagedSshd) -> None:
    guard, host = undo.guard, undo.host
    undo.leave(sshd.config_path)
    for each in sshd.directives():
        if paths.FOLDER in each.value and not paths.is_ours(each.file):
            raise Refused(f"{each.file} line {each.line} names a file in {paths.FOLDER}, which would go. Change that.")
    has_logins = host.exists(paths.LOGINS)
    may_cut_jobs = has_logins and has_parallel_work(host)
    if may_cut_jobs and not undo.run.may_disrupt("end the roster's logins, by which jobs may reach other nodes"):
        raise Waits
    if has_logins and (own := denials.sites_own_list(sshd)):
        undo.run.note("warning", "keep revoked keys out", f"sshd reads the site's own list, so they must be in {own}")
    sshd.prepare(guard)
    before, keeps_denials = len(undo.run.changes), _denies_anyone(host)
    undo.remove(DROP_INS, guard)
    if keeps_denials:
        undo.stays(f"{paths.DENIALS} and its list", "they keep offboarded people and revoked keys out")
    else:
        guard.remove(paths.DENIALS)
        lines = (host.read(sshd.config_path) or "").splitlines(True)
        if INCLUDE in lines:
            undo.run.show(sshd.config_path, INCLUDE, "")
            guard.write(sshd.config_path, "".join(line for line in lines if line != INCLUDE), show=False)
    if undo.run.changes[before:]:
        _reload(undo, sshd)
    if not keeps_denials:
        # Only now: sshd refuses every key while the list that it names is missing.
        undo.remove([paths.REVOCATION_LIST, paths.REVOCATIONS], guard)


def _undo(undo: Undoing) -> None:
    undo.leave(paths.CONSOLE_STACK, paths.CONSOLE_KEYS)
    with ways_in.watched(undo):
        if (sshd := ManagedSshd(undo.host)).is_present():
            _give_sshd_back(undo, sshd)
        console.apply(undo.guard, [], is_wanted=False)
        undo.remove(KEY_FILES, undo.guard)


ROLE = Role((*DROP_INS, *KEY_FILES), _undo, is_guarded=True, needs={"gpu_access": [paths.LOGINS]})

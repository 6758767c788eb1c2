"""Changes to access that undo themselves unless they are confirmed."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import systemd
from ..clock import wait_until
from ..enforcement import Enforcement, Refused
from ..files import make_folder, replace_file, sync_folder
from ..host import Host
from ..integrity import ledger
from . import paths

WAIT_FOR_OTHER_RUN = 30
NO_FRESH_LOGIN = (
    "This connection is not SSH, so no fresh login can prove a change to access. "
    "If a console is at hand, or this is an image build, set gpusec_console_at_hand."
)


class Unguardable(Refused):
    """There is a change to make, and no way to prove it or to undo it."""


def _why_unsettled(host: Host) -> str:
    waiting = "Another run's change to access is neither confirmed nor undone yet. Run again when that run has ended."
    # By its id, so that the command cannot undo a later run's change.
    if change_id := host.value(f"{paths.ARMED}/id") or host.value(f"{paths.REVERTING}/id"):
        return f"{waiting} If none is running, `sh {paths.REVERT} now {change_id}`, as root on the host, undoes its change."
    return waiting


def _unreported(run: Enforcement) -> Enforcement:
    """For the guard's own files, which are no change of the role's."""
    quiet = Enforcement(run.host)
    quiet.files, quiet.role = run.files, run.role
    return quiet


@contextlib.contextmanager
def locked(run: Enforcement, seconds: float, is_free: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Hold the lock that the revert also takes, once `is_free` holds under it."""
    host = run.host
    make_folder(host.path(paths.FOLDER), 0o700)
    # Run by hand, the script of 0.1.0 could lock everyone out. This one reads the same journal.
    if host.exists(paths.REVERT):
        _unreported(run).put(paths.REVERT)
    with open(host.path(paths.LOCK), "ab") as lock:

        def take() -> bool:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if is_free():
                    return True
                fcntl.flock(lock, fcntl.LOCK_UN)
            return False

        if not wait_until(take, seconds, longest_pause=0.2):
            raise Refused(_why_unsettled(host))
        yield


def _is_settled(host: Host) -> bool:
    return not any(map(host.exists, (paths.ARMED, paths.REVERTING)))


def once_settled(run: Enforcement) -> contextlib.AbstractContextManager[None]:
    """Hold that lock, once no change is armed or half undone."""
    return locked(run, WAIT_FOR_OTHER_RUN, lambda: _is_settled(run.host))


def state_of(host: Host, change_id: str) -> str:
    """armed, reverting, reverted, confirmed, or unknown."""
    for folder in (paths.ARMED, paths.REVERTING, paths.REVERTED):
        if host.value(f"{folder}/id") == change_id:
            return os.path.basename(folder)
    return "confirmed" if change_id in (host.read(paths.CONFIRMED) or "").split() else "unknown"


def confirm(run: Enforcement, change_id: str) -> str:
    """Disarm the revert, unless it has begun. Gives the change's state."""
    host = run.host
    with locked(run, 90):
        if state_of(host, change_id) == "armed":
            # A few are kept, since the controller may ask again after another run has confirmed its own.
            recent = [*(host.read(paths.CONFIRMED) or "").split()[-9:], change_id]
            replace_file(host.path(paths.CONFIRMED), "\n".join(recent).encode(), 0o600)
            discarded = host.path(f"{paths.FOLDER}/discarded")
            shutil.rmtree(discarded, ignore_errors=True)
            os.rename(host.path(paths.ARMED), discarded)
            sync_folder(host.path(paths.FOLDER))
            shutil.rmtree(discarded)
    return state_of(host, change_id)


def revert(run: Enforcement, change_id: str) -> str:
    run.host.run(["sh", run.host.path(paths.REVERT), "now", change_id], timeout=300)
    return state_of(run.host, change_id)


def settle(run: Enforcement, order: dict[str, str]) -> dict[str, object]:
    """Getting this far as root, over a new connection, is the proof that `confirm` stands on."""
    if os.geteuid():
        raise Refused("The login did not become root.")
    state = {"confirm": confirm, "revert": revert}[order["verb"]](run, order["id"])
    return {"change_state": state, "is_settled": _is_settled(run.host)}


class Guarded:
    """Makes changes through an Enforcement, and journals how to undo each one before it is made."""

    def __init__(self, run: Enforcement, change_id: str, seconds: int, is_provable: bool) -> None:
        self.run = run
        self.host = run.host
        self.id = change_id
        self.seconds = seconds
        # Why no change can be made safely.
        self.obstacle = None if is_provable else NO_FRESH_LOGIN
        self.is_armed = False
        self.guarded_changes: list[str] = []
        # For the module to return.
        self.results: dict[str, Any] = {}
        self._reloads: list[str] = []

    def _start_timer(self) -> None:
        command = ["/bin/sh", self.host.path(paths.REVERT), "after", self.id, str(self.seconds)]
        quiet = _unreported(self.run)
        quiet.put(paths.REVERT)
        if not systemd.is_running(self.host):
            self.run.note("warning", "guard the change", "with no systemd, a reboot before the proof would not undo it")
            null = subprocess.DEVNULL
            subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)  # pylint: disable=ansible-bad-function,consider-using-with
            return
        # A link and a transient unit, because neither needs a daemon-reload.
        quiet.put(paths.BOOT_UNIT_FILE)
        quiet.link(paths.BOOT_LINK, f"../{paths.BOOT_UNIT}")
        sync_folder(self.host.path(os.path.dirname(paths.BOOT_LINK)))
        quiet.run(["systemd-run", "--quiet", "--collect", f"--unit=gpusec-guard-{self.id}", *command])

    def _arm(self) -> None:
        draft = tempfile.mkdtemp(dir=self.host.path(paths.FOLDER), prefix="arming-")
        os.mkdir(f"{draft}/saved")
        for name, text in (("id", self.id), ("undo", ""), ("reload", "\n".join(self._reloads))):
            replace_file(f"{draft}/{name}", text.encode(), 0o600)
        # The timer first: it waits for the lock, and with nothing armed it just ends.
        self._start_timer()
        os.rename(draft, self.host.path(paths.ARMED))
        sync_folder(self.host.path(paths.FOLDER))
        self.is_armed = True

    def _begin(self, change: str) -> bool:
        """Say whether the change is really to be made."""
        self.require_proof()
        self.guarded_changes.append(change)
        if not self.run.check_mode and not self.is_armed:
            self._arm()
        return not self.run.check_mode

    def _journal(self, undo: str) -> None:
        with open(self.host.path(f"{paths.ARMED}/undo"), "a", encoding="utf-8") as file:
            file.write(f"{undo} || failed=1\n")
            file.flush()
            os.fsync(file.fileno())

    def _save(self, path: str, written: str | None = None) -> None:
        if not self._begin(path):
            return
        real = os.path.realpath(self.host.path(path))
        if not os.path.exists(real):
            self._journal(shlex.join(["rm", "-f", real]))
            return
        name, info = str(len(self.guarded_changes)), os.stat(real)
        copy = self.host.path(f"{paths.ARMED}/saved/{name}")
        with open(real, "rb") as file:
            replace_file(copy, file.read(), info.st_mode & 0o7777, (info.st_uid, info.st_gid), label_of=real)
        # Each file of the collection's own has its name in the path, and goes back whole.
        if written is not None and "gpusec" not in path:
            replace_file(f"{copy}.written", written.encode(errors="surrogateescape"), 0o600)
        self._journal(shlex.join(["restore", name, real]))

    def require_proof(self) -> None:
        if self.obstacle:
            raise Unguardable(self.obstacle)

    def after_undoing(self, command: str) -> None:
        """A shell command that brings the restored files into force. Give it before the first change."""
        self._reloads.append(command)

    def write(
        self,
        path: str,
        content: str,
        mode: int | None = None,
        show: bool = True,
        shown_as: Callable[[str], str] = str,
    ) -> bool:
        """`shown_as` takes out of the diff what must not leave the host. A file that the task lists has its mode."""
        mode = int(self.run.files[path]["mode"], 8) if path in self.run.files else mode
        if not Enforcement(self.host, check_mode=True).write(path, content, mode):
            return False
        self._save(path, content)
        if show:
            self.run.show(path, shown_as(self.host.read(path) or ""), shown_as(content))
        return self.run.write(path, content, mode, show=False)

    def put(self, dest: str, **on_host: object) -> bool:
        """Write a listed file. If its template comes out blank, remove it."""
        text = self.run.text(dest, **on_host)
        return self.write(dest, text) if text.strip() else self.remove(dest)

    def remove(self, path: str) -> bool:
        if self.host.exists(path):
            self._save(path)
        return self.run.remove(path)

    def command(self, argv: Sequence[str], undo: str, change: str, stdin: str = "") -> None:
        if self._begin(change):
            self._journal(undo)
        if self.run.change(change):
            with ledger.running(self.host, argv):
                done = self.host.run(argv, stdin=stdin)
            if done.status:
                raise Refused(f"Could not {change}: {done.complaint}")

    def reloading(self, change: str, before_undoing: str = "") -> bool:
        """Guard a reload, which can bring into force what somebody else wrote. Say whether to do it."""
        if self._begin(change) and before_undoing:
            self._journal(before_undoing)
        return self.run.change(change)


def guarded(work: Callable[[Guarded, Any], None]) -> Callable[[Enforcement, Any], dict[str, Any]]:
    """A module's work, under the guard. The action's `apply_guarded` confirms it, or lets the revert happen."""

    def under_guard(run: Enforcement, settings: dict[str, Any]) -> dict[str, Any]:
        terms = settings["guard"]
        guard = Guarded(run, terms["change_id"], terms["seconds"], terms["is_provable"])
        try:
            with contextlib.nullcontext() if run.check_mode else once_settled(run):
                work(guard, settings)
                # The install would come before the proof, and the timer would run down meanwhile.
                if run.to_install and guard.is_armed:
                    raise Refused("A package turned out to be missing after access had been changed.")
        except Exception as error:
            if guard.is_armed:
                is_undone = revert(run, guard.id) == "reverted"
                failure = f"Undoing it failed too: see {paths.REVERTING}/log."
                raise Refused(f"{error} {'What had been changed is undone.' if is_undone else failure}") from error
            if terms["is_required"] or not isinstance(error, Unguardable):
                raise
            run.note("left_out", settings["step"], str(error))
        return {**guard.results, "armed": guard.is_armed, "guarded": guard.guarded_changes}

    return under_guard

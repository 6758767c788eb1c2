"""What every module that changes a host shares: check mode, diffs, and the gate for disruptive steps."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping, Sequence
from typing import Any

from . import deferred, selinux
from .files import make_folder, replace_file
from .host import Host, Unreadable
from .integrity import ledger
from .text import some

BUSY = "the host is busy"
NEVER = "gpusec_disruption is never"
PERMISSIONS = "mode {:04o}\nuid {}\ngid {}\n"
# Stands on both sides of a name that the host fills in. No variable can hold it.
ON_HOST = "\0"


class Refused(Exception):
    """A change that was not made, or was undone. The message gives the cause and the fix."""


class Enforcement:
    def __init__(
        self, host: Host, check_mode: bool = False, disruption: str = "never", busy_ignore: Sequence[str] = ()
    ) -> None:
        self.host = host
        self.check_mode = check_mode
        self.disruption = disruption
        self.busy_ignore = busy_ignore
        self.changes: list[str] = []
        self.diffs: list[dict[str, str]] = []
        self.notes: list[dict[str, str]] = []
        self.site_has_drained = False
        # The role in whose record the originals go, for `undo`. With none, nothing is kept.
        self.role = ""
        # What the role's task lists: `files` by `dest`, or else by `src`, and `packages` for this host's family.
        self.files: Mapping[str, Mapping[str, str]] = {}
        self.packages: Mapping[str, Mapping[str, Any]] = {}
        self.to_install: list[Mapping[str, Any]] = []
        self._deferred_steps: dict[str, None] = {}
        self._deferred_checks: dict[str, str] = {}

    def change(self, description: str) -> bool:
        """Record a change, and say whether to really make it."""
        self.changes.append(description)
        return not self.check_mode

    def show(self, path: str, before: str, after: str) -> None:
        self.diffs.append({"before_header": path, "after_header": path, "before": before, "after": after})

    def keep(self, kind: str, name: str, before: Any, after: Any) -> None:
        """Call it before a change to something other than a file, so that the role's undo can take that back."""
        if self.role and not self.check_mode and before != after:
            # Not at the top, since most calls change nothing.
            from .undo import originals

            originals.keep(self.host, self.role, kind, name, before, after)

    def _keep_file(self, path: str, after: dict[str, Any] | None) -> None:
        if self.role:
            from .undo import originals

            originals.keep_file(self.host, self.role, path, after)

    def write(
        self,
        path: str,
        content: str,
        mode: int | None = None,
        show: bool = True,
        owner: tuple[int, int] | None = None,
        outlasts_undo: bool = False,
    ) -> bool:
        """Give a file this content. With no mode, a shared file keeps its own mode and owner."""
        before, info = self.host.read(path), self.host.stat(path)
        is_shared = mode is None
        is_regrouped = bool(owner and info and info.st_gid != owner[1])
        owner = owner or ((info.st_uid, info.st_gid) if info and mode is None else (os.geteuid(), os.getegid()))
        if mode is None:
            mode = stat.S_IMODE(info.st_mode) if info else 0o644
        if info and (before, stat.S_IMODE(info.st_mode), info.st_uid) == (content, mode, owner[0]) and not is_regrouped:
            return False
        if show and is_shared:
            # Its other lines are the site's, and can hold a secret.
            old, new = (before or "").splitlines(True), content.splitlines(True)
            gone, added = [line for line in old if line not in new], [line for line in new if line not in old]
            self.show(path, "".join(gone), "".join(added))
        elif show:
            self.show(path, before or "", content)
        if info and (had := (stat.S_IMODE(info.st_mode), info.st_uid, info.st_gid)) != (mode, *owner):
            self.show(path, PERMISSIONS.format(*had), PERMISSIONS.format(mode, *owner))
        if self.change(f"write {path}"):
            if not outlasts_undo:
                self._keep_file(self.host.real_path(path), {"text": content, "mode": mode, "owner": list(owner)})
            encoded = content.encode(errors="surrogateescape")
            with ledger.writing(self.host, path, encoded, mode, owner):
                replace_file(self.host.path(path), encoded, mode, owner)
                if not info:
                    self._label_or_take_back(path, os.path.realpath(self.host.path(path)))
        return True

    def _label_or_take_back(self, path: str, real: str) -> None:
        """With its folder's label it may be closed to the program that needs it, and a later run would find it in order."""
        try:
            selinux.relabel(self.host, real)
        except Unreadable as error:
            os.unlink(real)
            raise Refused(
                f"{path} was not made, since it could not get its SELinux label: {error}. "
                "Make `restorecon` work, which comes with policycoreutils."
            ) from error

    def text(self, file: str, **on_host: object) -> str:
        """A listed file's text, with these values where its template has `{{ on_host.NAME }}`."""
        parts = self.files[file]["text"].split(ON_HOST)
        parts[1::2] = [str(on_host[name]) for name in parts[1::2]]
        return "".join(parts)

    def put(self, dest: str, **on_host: object) -> bool:
        """Write a listed file. If its template comes out blank, remove it."""
        text = self.text(dest, **on_host)
        return self.write(dest, text, int(self.files[dest]["mode"], 8)) if text.strip() else self.remove(dest)

    def ask_for(self, needs: Sequence[str], checks: Sequence[str] = ()) -> bool:
        """Have these listed packages installed once this call returns, and be called again. If not, that is deferred."""
        wanted = [self.packages[need] for need in needs]
        step = f"install {', '.join(name for each in wanted for name in each['names'])}"
        # The scripts of a package with a service reload systemd.
        if any(each["has_service"] for each in wanted) and not self.may_reload_systemd(step, checks):
            return False
        self.to_install += wanted
        return True

    def link(self, path: str, target: str) -> bool:
        real = self.host.path(path)
        if os.path.islink(real) and os.readlink(real) == target:
            return False
        self.remove(path)
        if self.change(f"link {path}"):
            self._keep_file(path, {"link": target})
            make_folder(os.path.dirname(real))
            with ledger.linking(self.host, path, target):
                os.symlink(target, real)
                self._label_or_take_back(path, real)
        return True

    def remove(self, path: str) -> bool:
        if not os.path.lexists(self.host.path(path)):
            return False
        if self.change(f"remove {path}"):
            self._keep_file(path, None)
            with ledger.removing(self.host, path):
                os.unlink(self.host.path(path))
        return True

    def run(self, argv: Sequence[str], timeout: float = 120) -> None:
        if self.change(" ".join(argv)):
            with ledger.running(self.host, argv):
                done = self.host.run(argv, timeout)
            if done.status:
                raise Refused(f"`{' '.join(argv)}` exited {done.status}: {done.complaint}")

    def note(self, kind: str, step: str, reason: str) -> None:
        """Add a line to the run's summary. The kinds are `deferred`, `left_out` and `warning`."""
        self.notes.append({"kind": kind, "step": step, "reason": reason})

    def defer(self, step: str, reason: str, checks: Sequence[str] = ()) -> None:
        self.note("deferred", step, reason)
        self._deferred_steps[step] = None
        self._deferred_checks.update(dict.fromkeys(checks, step))

    def may_disrupt(self, step: str, checks: Sequence[str] = ()) -> bool:
        """Ask, right before a step that can hurt running work. If not, the step is deferred."""
        if self.disruption == "never":
            self.defer(step, NEVER, checks)
            return False
        return self._is_clear(step, checks, only_gpu_containers=False)

    def may_reload_systemd(self, step: str, checks: Sequence[str] = ()) -> bool:
        """Ask before a step that runs `systemctl daemon-reload`, which can take the GPUs from containers."""
        return self._is_clear(step, checks, only_gpu_containers=True)

    def work(self, only_gpu_containers: bool = False) -> list[str]:
        # Not at the top: a host compiles what is imported, and most calls have nothing to ask.
        from .busy import running_work

        return running_work(self.host, self.busy_ignore, only_gpu_containers, site_has_drained=self.site_has_drained)

    def _is_clear(self, step: str, checks: Sequence[str], only_gpu_containers: bool) -> bool:
        if self.disruption != "always":
            work = self.work(only_gpu_containers)
        elif only_gpu_containers:
            work = []
        else:
            # Jobs are the site's to sacrifice. A device whose flash is cut off may never start again.
            from .flashing import flashes

            work = flashes(self.host)
        if work:
            self.defer(step, f"{BUSY}: {some(work, 3)}", checks)
        return not work

    def record_deferred(self, owner: str) -> None:
        """Replace the role's entry in the registry with what this run has deferred."""
        if self._deferred_steps:
            record = deferred.render(self._deferred_steps, self._deferred_checks)
            self.write(deferred.record_path(owner), record, 0o644, show=False)
        else:
            self.remove(deferred.record_path(owner))

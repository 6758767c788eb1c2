"""What undo knows of a role, and what the role's hook works with."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..enforcement import Enforcement, Refused
from ..guard.transaction import Guarded
from ..host import Host
from ..integrity import ledger
from . import merging, originals

# Marks the record of a role whose undo has begun.
BEGUN = "undo"


class Waits(Exception):
    """The role stays on for now, with nothing changed. A note says why."""


def found(host: Host, patterns: Sequence[str]) -> list[str]:
    return ["/" + os.path.relpath(path, host.root) for each in patterns for path in sorted(glob.glob(host.path(each)))]


class Undoing:
    guard: Guarded

    def __init__(self, run: Enforcement, role: str, request: Mapping[str, Any] | None = None) -> None:
        self.run, self.host, self.role, self.request = run, run.host, role, request or {}
        self.changes = originals.read(run.host, role)
        self.was_begun = BEGUN in self.changes
        self.handled: set[str] = set()

    def names(self, kind: str) -> list[str]:
        return list(self.changes.get(kind, ()))

    def original(self, kind: str, name: str) -> Any:
        """As the role last found it, whatever it is now."""
        return self.changes[kind][name][-1][0]

    def earlier(self, kind: str, name: str, now: Any) -> Any:
        """A value that `Enforcement.keep` recorded, less the role's changes and with everyone else's."""
        for before, after in reversed(self.changes.get(kind, {}).get(name, ())):
            now = merging.value_without(now, before, after)
        return now

    def earlier_file(self, path: str, is_json: bool = False) -> dict[str, Any] | None:
        """The same for a file of the site's, which is then the caller's to write."""
        self.handled.add(path)
        state = originals.state_of(self.host, path)
        try:
            for before, after in reversed(self.changes.get(originals.FILE, {}).get(path, ())):
                state = merging.file_without(state, before, after, is_json or path.endswith(".json"))
        except ValueError as error:
            raise Refused(f"{path} is not JSON, so the role's part of it cannot be told. Correct the file.") from error
        return state

    def leave(self, *paths: str) -> None:
        """The hook sees to these files itself, or keeps them."""
        self.handled.update(paths, map(self.host.real_path, paths))

    def stays(self, what: str, why: str) -> None:
        self.run.note("left_out", what, why)

    def keep_mask(self, path: str, program: str, why: str) -> None:
        """A package that the role installed stays, and so its service stays off."""
        if self.host.link(path) == os.devnull and self.host.which(program):
            self.handled.add(path)
            self.stays(f"the mask on {os.path.basename(path)}", why)

    def put_file(self, path: str, state: dict[str, Any] | None, show: bool = True) -> bool:
        run, now = self.run, originals.state_of(self.host, path)
        if state == now:
            return False
        if not state:
            return run.remove(path)
        if "link" in state:
            return run.link(path, state["link"])
        if now and "link" in now:
            run.remove(path)
        elif now:
            # First, so that no secret of ours is ever under a wider mode.
            run.write(path, state["text"], show=show)
        if not now or {**now, "text": state["text"]} != state:
            run.write(path, state["text"], state["mode"], show=False, owner=tuple(state["owner"]))
        return True

    def put_files_back(self) -> None:
        for path in (each for each in self.names(originals.FILE) if each not in self.handled):
            self.put_file(path, self.earlier_file(path))

    def remove(self, patterns: Sequence[str], writer: Enforcement | Guarded | None = None) -> None:
        """Files of our own, and folders with all that they hold. Under the guard the folders stay, for its revert."""
        for path in (each for each in found(self.host, patterns) if each not in self.handled):
            self.handled.add(path)
            real = self.host.path(path)
            if os.path.islink(real) or not os.path.isdir(real):
                (writer or self.run).remove(path)
            elif writer:
                self.remove([f"{glob.escape(path)}/*"], writer)
            elif self.run.change(f"remove {path}"):
                with ledger.touching(self.host, [glob.escape(path)]):
                    shutil.rmtree(real)


class Role(NamedTuple):
    """Undo runs `hook`, puts back the site's files that the role changed, and removes what is left of `own`."""

    # Patterns for files of its own. By these a host is known to have it, whichever release applied it.
    own: Sequence[str] = ()
    # For what is in force. It must do no harm when it runs again.
    hook: Callable[[Undoing], object] = lambda _undo: None
    # The hook then has `Undoing.guard`, and must make every change to access through it.
    is_guarded: bool = False
    # For each role that it cannot do without, the files that show this.
    needs: Mapping[str, Sequence[str]] = {}
    # A host may have it with no file of ours, so the hook always runs.
    may_be_unseen: bool = False
    # Why nothing of it is ever removed.
    never: str = ""

"""Deleting the host's certificate and its only key."""

from __future__ import annotations

from ..._core.access.accounts import local_groups
from ..._core.text import some
from ..._core.tls import paths
from ..._core.undo.undoing import Role, Undoing, Waits


def _undo(undo: Undoing) -> None:
    users = local_groups(undo.host).get(paths.GROUP)
    if users:
        undo.run.defer("delete the host's key", f"it may be in use by {some(users)}. Take them out of {paths.GROUP}")
        raise Waits
    undo.remove([paths.FOLDER])
    if users is not None:
        undo.run.run(["groupdel", paths.GROUP])


ROLE = Role((paths.FOLDER,), _undo)

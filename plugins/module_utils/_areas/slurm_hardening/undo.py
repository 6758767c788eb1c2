"""Taking pam_slurm_adopt and the epilog away. The keys stay closed."""

from __future__ import annotations

from ..._core.programs import remove_program
from ..._core.undo.undoing import Role, Undoing
from . import adoption, epilog_hook
from .enforce import stop_adopting
from .installation import Installation

LINKS = [f"{epilog_hook.FOLDER}/{name}" for name in epilog_hook.NAMES]


def _undo(undo: Undoing) -> None:
    run, slurm = undo.run, Installation(undo.host)
    undo.leave(adoption.STACK, adoption.JOB_SESSION, epilog_hook.PROGRAM)
    stop_adopting(undo.guard)
    if not undo.host.exists(epilog_hook.PROGRAM):
        return
    if slurm.is_present and slurm.folder and not epilog_hook.unlink(run, slurm, "deferred"):
        undo.leave(*LINKS)
    else:
        remove_program(run, epilog_hook.PROGRAM)


ROLE = Role((epilog_hook.PROGRAM, adoption.JOB_SESSION, *LINKS), _undo, is_guarded=True)

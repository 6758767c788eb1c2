"""A drill's events for the alerts of model_protection. No model is read, and nothing is sent."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ..._core.host import Unreadable
from ..._core.models import decoys, folders
from ..._core.parallel import failure, side_by_side
from ..._core.state import models
from .events import Drill, NotMade


@contextlib.contextmanager
def _planned(plan: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    if not plan:
        raise NotMade("model_protection has not set that up on this host")
    try:
        yield plan
    except OSError as error:
        raise NotMade(f"{error.filename}: {error.strerror}") from error


def _read_decoy(drill: Drill) -> None:
    """The first folder's, by a link whose name has the mark."""
    host = drill.host

    def read(folder: str, name: str) -> None:
        path = f"{folders.located(host, folder)}/{name}"
        os.symlink(host.path(path), host.path(drill.decoy_link))
        with folders.entered(host, folder):
            if decoys.standing(host, path) != decoys.PRESENT:
                raise Unreadable(f"{folder} has no decoy")
            os.close(os.open(host.path(drill.decoy_link), os.O_RDONLY | os.O_NONBLOCK))

    with _planned(models.watch_plan(host)) as plan:
        done = side_by_side({"the decoy": lambda: read(plan["folders"][0], plan["decoy"])}, host.timeout)
    if why := failure(done["the decoy"]):
        raise NotMade(why)


def _read_in_bulk(drill: Drill) -> None:
    """A file that is all hole, in the folder that the audit rules name."""
    with _planned(models.watch_plan(drill.host)) as plan:
        with open(drill.host.path(drill.bulk_file), "xb") as file:
            file.truncate(plan["bulk_bytes"])
        os.close(os.open(drill.host.path(drill.bulk_file), os.O_RDONLY))


def _exceed_budget(drill: Drill) -> None:
    """By the kernel's counter for a uid that nobody has."""
    with _planned(models.budget_plan(drill.host)) as plan, open(drill.host.path(drill.budget_note), "xb"):
        element = f"{{ {models.DRILL_UID} counter packets 1 bytes {plan['bytes']} }}"
        drill.host.output(["nft", "add", "element", *models.TABLE.split(), "used", element])


MAKERS = {"decoy": _read_decoy, "bulk": _read_in_bulk, "budget": _exceed_budget}

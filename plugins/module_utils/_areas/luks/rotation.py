"""What `rotate_keys` does on a host."""

from __future__ import annotations

from typing import Any

from ..._core.enforcement import Enforcement, Refused
from ..._core.volumes import listed
from . import planning, root
from .enforce import UNTOUCHED, progress
from .header import SECRETS, UNFINISHED, label_of
from .steward import Steward


def steward_of(run: Enforcement, request: dict[str, Any], volume: dict[str, Any]) -> Steward:
    """For a volume that the role has finished."""
    device = listed.device_of(run.host, volume)
    label, steward = label_of(device), Steward(run, request, volume, device)
    if not label or label.version != 2 or label.subsystem == UNFINISHED or not steward.header.bindings:
        raise Refused(f"{device} has no keys of this collection: run harden first")
    return steward


def finish(stewards: list[Steward]) -> dict[str, Any]:
    result = progress(stewards)
    for steward in stewards:
        if result["is_done"] and not steward.run.check_mode:
            steward.keyring.let_go()
    return result


def rotate(run: Enforcement, request: dict[str, Any]) -> dict[str, Any]:
    def vet(volume: dict[str, Any]) -> Steward:
        steward = steward_of(run, request, volume)
        kind = SECRETS if steward.is_root else request["rotate"]
        if kind != request["rotate"]:
            steward.warn(
                "the root disk is not re-encrypted, so its volume key stays until the system is installed anew"
            )
        planning.plan_rotation(steward, kind, request["older_than_days"])
        planning.keep_enrolled_methods(steward, with_their_settings=False)
        planning.prepare(steward)
        return steward

    lasting = [each for each in request["volumes"] if not each["is_random"]] + root.volumes(run.host, request)
    return finish(listed.for_each(lasting, vet, UNTOUCHED * request["is_first"]))

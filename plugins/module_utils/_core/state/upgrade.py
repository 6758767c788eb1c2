"""The host's record of an upgrade that has begun. It is written before each step, so that a later run can go on."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .. import records
from ..deferred import STATE_FOLDER
from ..enforcement import Enforcement, Refused
from ..host import Host

PATH = f"{STATE_FOLDER}/upgrade.json"
LEFT_PATH = f"{STATE_FOLDER}/upgrade-left.json"
# `before` is the node's health, and `previous` its versions, ahead of the first change. They outlast failed attempts.
NEW: dict[str, Any] = {"schema_version": 1, "run": None, "before": None, "previous": {}, "cause": None}
# Release 0.1.0 did not write these. `is_staged`: the node has verified, and only its firmware has yet to run.
# `tried`: the new versions that it has been given. `playbook`: a rolling harden keeps the same record.
OPTIONAL = {"is_staged": False, "tried": [], "playbook": "upgrade"}
UNFINISHED = "it is still running, or was cut off"


class Unverified(NamedTuple):
    """What an upgrade gave a host, and did not see work. `harden` leaves it out."""

    # A variable and its value.
    version: str
    host: str
    cause: str


def with_modules(version: str, modules: str) -> str:
    """One version of NVIDIA's driver can work with one kind of modules, and fail with the other."""
    return f"nvidia_stack_version {version} with the {modules} modules"


def read(host: Host) -> dict[str, Any] | None:
    stored = records.read(host, PATH, NEW, "Check the node by hand, and delete that file")
    return None if stored is None else {**OPTIONAL, **stored}


def unverified(host: Host, name: str) -> list[Unverified]:
    state = read(host)
    return [Unverified(version, name, state["cause"] or UNFINISHED) for version in state["tried"]] if state else []


def update(run: Enforcement, /, **changes: Any) -> None:
    state = {**(read(run.host) or NEW), **changes}
    run.write(PATH, json.dumps(state, indent=1, sort_keys=True) + "\n", 0o644, show=False)


def own(host: Host, run_id: str) -> dict[str, Any]:
    """The record, if it is still this run's. The last run to drain a node has it, and an earlier one stops."""
    state = read(host)
    if not state or state["run"] != run_id:
        raise Refused("Another run of upgrade or harden has taken this node over, so this one leaves it alone.")
    return state


def record_left(run: Enforcement, boot: str | None, pending: dict[str, str]) -> None:
    if pending:
        run.write(
            LEFT_PATH, json.dumps({"schema_version": 1, "boot": boot, "pending": pending}) + "\n", 0o644, show=False
        )
    else:
        run.remove(LEFT_PATH)


def left(host: Host, boot: str | None) -> dict[str, str]:
    """What was still pending when an upgrade ended in this boot."""
    stored = records.read(host, LEFT_PATH, ("boot", "pending"), "Delete it")
    return dict(stored["pending"]) if stored and stored["boot"] == boot else {}

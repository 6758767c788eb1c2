"""What the controller remembers from one roll-out to the next: the changes that are on trial, and proved firmware."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ....module_utils._core import records
from ....module_utils._core.files import replace_file
from ....module_utils._core.host import Host
from ....module_utils._core.text import some
from ..._evidence import evidence

IF_DAMAGED = "If no upgrade is unfinished, delete it"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "gpusec/upgrade"


class Trial(NamedTuple):
    """It is stored before a host is changed."""

    host: str
    # What the host was given, if it has not been seen since.
    changes: list[str]
    # The bundles that it was given, and has not been seen to run.
    firmware: list[str]
    # The roll-out that is changing it. Empty once the host has been seen again.
    run: str
    begun: str

    def objection(self, shared: list[str]) -> str:
        if self.run:
            state = f"was given {some(shared)} at {self.begun} and has not come back"
            mend = "Once it answers"
        else:
            state, mend = f"is the canary for {some(shared)}, and has not been seen to run it", "Once it does"
        return (
            f"{self.host} {state}. {mend}, run upgrade with it among the hosts. "
            f"To go on without it, add -e gpusec_upgrade_dismiss={self.host}"
        )


class Memory:
    """One file for each fact, so that neither forks nor runs need a lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, host: str) -> Path:
        return self.folder / "trials" / f"{digest(host)}.json"

    def _store(self, path: Path, fields: dict[str, Any]) -> None:
        replace_file(str(path), json.dumps({"schema_version": 1, **fields}, indent=1).encode() + b"\n", 0o644)

    def _read(self, path: Path) -> Trial | None:
        stored = records.read(Host(), str(path), Trial._fields, IF_DAMAGED)
        return Trial(*(stored[name] for name in Trial._fields)) if stored else None

    def trial(self, host: str) -> Trial | None:
        return self._read(self._path(host))

    def trials(self) -> list[Trial]:
        names = Host().names(str(self.folder / "trials")) or ()
        found = (self._read(self.folder / "trials" / name) for name in names if name.endswith(".json"))
        return [trial for trial in found if trial]

    def begin(self, host: str, changes: list[str], firmware: list[str], run: str = "") -> None:
        self._store(self._path(host), Trial(host, changes, firmware, run, evidence.now())._asdict())

    def end(self, host: str) -> None:
        self._path(host).unlink(missing_ok=True)

    def has_answered(self, host: str) -> None:
        """That ends the trial of all but firmware, which cannot go back."""
        trial = self.trial(host)
        if trial and trial.firmware:
            self._store(self._path(host), trial._replace(changes=[], run="")._asdict())
        elif trial:
            self.end(host)

    def _proof(self, bundle: str, models: list[str]) -> Path:
        return self.folder / "proofs" / f"{digest([bundle, models])}.json"

    def prove(self, host: str, bundles: Iterable[str], models: list[str]) -> None:
        for bundle in bundles:
            self._store(self._proof(bundle, models), {"host": host, "firmware": bundle, "gpus": models})

    def unproved(self, bundles: Iterable[str], models: list[str]) -> list[str]:
        """Those that no canary with these GPUs has been seen to run."""
        return [each for each in bundles if not records.read(Host(), str(self._proof(each, models)), (), IF_DAMAGED)]

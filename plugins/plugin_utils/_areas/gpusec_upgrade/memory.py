"""What the controller remembers from one roll-out to the next: what is on trial, what has failed, and proved firmware."""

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
from ....module_utils._core.state.upgrade import Unverified
from ....module_utils._core.text import some
from ..._evidence import evidence

IF_DAMAGED = "If no upgrade is unfinished, delete it"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def folder_of(named: str) -> Path:
    """From gpusec_upgrade_state_dir."""
    return Path(named or f"{os.environ.get('XDG_STATE_HOME') or '~/.local/state'}/gpusec/upgrade").expanduser()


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

    def objection(self, shared: list[str], playbook: str) -> str:
        if self.run:
            state = f"was given {some(shared)} at {self.begun} and has not come back"
            fix = "Once it answers"
        else:
            state, fix = f"is the canary for {some(shared)}, and has not been seen to run it", "Once it does"
        return (
            f"{self.host} {state}. {fix}, run {playbook} with it among the hosts. "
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

    def _read(self, path: Path, fields: tuple[str, ...]) -> list[list[Any]]:
        """The values of a record, or of each in a folder."""
        paths = [path] if path.suffix else [path / name for name in Host().names(str(path)) or ()]
        found = (records.read(Host(), str(each), fields, IF_DAMAGED) for each in paths if each.suffix == ".json")
        return [[stored[name] for name in fields] for stored in found if stored]

    def trial(self, host: str) -> Trial | None:
        return next((Trial(*each) for each in self._read(self._path(host), Trial._fields)), None)

    def trials(self) -> list[Trial]:
        return [Trial(*each) for each in self._read(self.folder / "trials", Trial._fields)]

    def _unverified_path(self, host: str, version: str) -> Path:
        return self.folder / "unverified" / f"{digest([host, version])}.json"

    def unverified(self) -> list[Unverified]:
        return [Unverified(*each) for each in self._read(self.folder / "unverified", Unverified._fields)]

    def doubt(self, host: str, versions: Iterable[str], cause: str) -> None:
        for version in versions:
            self._store(self._unverified_path(host, version), Unverified(version, host, cause)._asdict())

    def forget_unverified(self, host: str, versions: list[str] | None = None) -> None:
        """These, or else all of the host's."""
        for version in {each.version for each in self.unverified()} if versions is None else versions:
            self._unverified_path(host, version).unlink(missing_ok=True)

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

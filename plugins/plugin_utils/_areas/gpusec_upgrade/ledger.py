"""What the forks of one roll-out share on the controller: each host's outcome, the canaries, and whether to stop."""

from __future__ import annotations

import functools
import json
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ....module_utils._core.files import replace_file
from ..._ansible import internals
from .memory import digest

# In the order of the summary.
OUTCOMES = {
    "failed": "Failed",
    "unreachable": "Not reached",
    "staged": "Firmware staged, and not yet running",
    "not_started": "Not started, since the roll-out stopped",
    "skipped": "Skipped",
    "due": "Would be upgraded",
    "upgraded": "Upgraded",
    "hardened": "Drained, hardened and verified",
    "current": "Nothing to do",
}
IN_HARDEN = {
    "skipped": "Skipped, and hardened as a busy host is",
    "due": "Would be drained",
    "current": "Needed no drain",
}
FAILURES = ("failed", "unreachable", "staged", "not_started")
LOST = "Ansible was interrupted, or lost the host part-way. It may be drained; run {} on it again"


class Ledger:
    """One small file for each fact, so that forks need no lock and a step's cost does not grow with the fleet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def start(
        self, hosts: Iterable[str], memory_folder: Path, dismissed: Iterable[str] = (), playbook: str = "upgrade"
    ) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        for part in ("hosts", "changing", "canaries", "proven"):
            (self.folder / part).mkdir(parents=True)
        (self.folder / "id").write_text(str(uuid.uuid4()))
        terms = {"folder": str(memory_folder), "dismissed": list(dismissed), "playbook": playbook}
        (self.folder / "memory").write_text(json.dumps(terms))
        (self.folder / "names").write_text(json.dumps(list(hosts)))

    def __contains__(self, host: str) -> bool:
        return self.is_open and host in self.hosts

    @property
    def hosts(self) -> list[str]:
        """All that were named. A later play no longer lists those that Ansible dropped."""
        return list(json.loads((self.folder / "names").read_text()))

    @property
    def id(self) -> str:
        return (self.folder / "id").read_text()

    @functools.cached_property
    def _memory(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "memory").read_text()))

    @property
    def memory_folder(self) -> Path:
        return Path(self._memory["folder"])

    @property
    def playbook(self) -> str:
        return str(self._memory["playbook"])

    @property
    def dismissed(self) -> list[str]:
        return list(self._memory["dismissed"])

    def entry(self, host: str) -> dict[str, Any]:
        path = self.folder / "hosts" / digest(host)
        return dict(json.loads(path.read_text())) if path.exists() else {"outcome": "not_started", "detail": ""}

    def update(self, host: str, **changes: Any) -> None:
        replace_file(
            str(self.folder / "hosts" / digest(host)), json.dumps({**self.entry(host), **changes}).encode(), 0o600
        )

    def begin_change(self, host: str) -> None:
        (self.folder / "changing" / digest(host)).touch()

    def conclude(self, host: str, outcome: str, detail: str = "") -> None:
        self.update(host, outcome=outcome, detail=detail)
        if outcome == "failed":
            self.stop()
        (self.folder / "changing" / digest(host)).unlink(missing_ok=True)

    def stop(self) -> None:
        (self.folder / "stopped").touch()

    def stop_if_a_host_was_lost(self) -> None:
        """Only for when no host is being changed. Ansible drops an unreachable host without running its rescue."""
        if any((self.folder / "changing").iterdir()):
            self.stop()

    @property
    def is_stopped(self) -> bool:
        return (self.folder / "stopped").exists()

    def has_halted_harden(self) -> bool:
        if not self.is_open or self.playbook != "harden":
            return False
        self.stop_if_a_host_was_lost()
        return self.is_stopped

    def leaves_to_the_last_play(self, host: str) -> bool:
        """Whether a rolling harden is now to harden a host that it has not drained. Not once it has stopped."""
        self.stop_if_a_host_was_lost()
        entry = self.entry(host)
        if self.is_stopped and entry["outcome"] in ("current", "skipped"):
            self.update(host, outcome="not_started")
        return not self.is_stopped and not entry.get("has_begun")

    def close(self) -> None:
        (self.folder / "closed").touch()

    @property
    def is_open(self) -> bool:
        """It was started, and has not been summed up."""
        return (self.folder / "names").exists() and not (self.folder / "closed").exists()

    def prove(self, kind: object) -> None:
        (self.folder / "proven" / digest(kind)).touch()

    def is_proven(self, kind: object) -> bool:
        return (self.folder / "proven" / digest(kind)).exists()

    def claim_canary(self, kind: object) -> bool:
        try:
            (self.folder / "canaries" / digest(kind)).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


def of_this_run() -> Ledger:
    return Ledger(internals.shared_by_forks("gpusec-upgrade"))

"""What the tasks of one play have learnt of a host. Each task is a process of its own, so this is a file."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from . import internals


class Memory:
    def __init__(self, play: str, host: str) -> None:
        digest = hashlib.sha256(f"{play} {host}".encode(errors="replace")).hexdigest()
        self._path = internals.shared_by_forks(f"gpusec-host-{digest}")
        self._known: dict[str, Any] = json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def get(self, name: str, default: Any = None) -> Any:
        return self._known.get(name, default)

    def set(self, name: str, value: Any) -> None:
        self._known[name] = value
        # Another host's task may be reading it.
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(self._known), encoding="utf-8")
        draft.replace(self._path)

    def add(self, name: str, items: list[Any]) -> None:
        known = self.get(name, [])
        self.set(name, known + [item for item in items if item not in known])

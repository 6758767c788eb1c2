"""Keeping this collection's modules as Ansible has packed them, which takes it longer than a host takes to run one.

They are used again only while no file that went into them has been touched.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ...module_utils._core.files import replace_file

OURS = "ansible_collections.gpusec.hardening.*"
# Ansible's own locks and drafts.
UNFINISHED = ("-part", ".lock")
MOST_VERSIONS = 4


class PackedModules:
    def __init__(self, of_this_run: Path, kept: Path, sources: Iterable[Path]) -> None:
        self._of_this_run, self._kept, self._sources = of_this_run, kept, list(sources)
        self._version = self._version_now()

    def _version_now(self) -> str:
        files = sorted(
            os.path.join(folder, name)
            for top in self._sources
            for folder, _more, names in os.walk(top)
            for name in names
        )
        try:
            # No program can set a file's ctime.
            states = [(path, os.stat(path).st_ctime_ns) for path in files if path.endswith(".py")]
        except OSError:
            return ""
        return hashlib.sha256(ascii(states).encode()).hexdigest()[:32]

    def _is_private(self) -> bool:
        """What is in it runs as root on every host."""
        found = self._kept.lstat()
        return found.st_uid == os.geteuid() and not found.st_mode & 0o077

    def _lacking(self, source: Path, target: Path) -> list[Path]:
        target.mkdir(0o700, exist_ok=True)
        return [
            each
            for each in source.glob(OURS)
            if not each.name.endswith(UNFINISHED) and not (target / each.name).exists()
        ]

    def lend(self) -> None:
        with contextlib.suppress(OSError):
            if self._version and self._is_private():
                for each in self._lacking(self._kept / self._version, self._of_this_run):
                    Path(shutil.copy(each, self._of_this_run / "lent-part")).rename(self._of_this_run / each.name)

    def keep(self) -> None:
        with contextlib.suppress(OSError):
            packed = (each.name for each in self._of_this_run.glob(OURS) if not each.name.endswith(UNFINISHED))
            is_kept = all((self._kept / self._version / name).exists() for name in packed)
            if is_kept or not self._version or self._version != self._version_now():
                return
            self._kept.mkdir(0o700, exist_ok=True)
            if self._is_private():
                for each in self._lacking(self._of_this_run, self._kept / self._version):
                    replace_file(str(self._kept / self._version / each.name), each.read_bytes(), 0o600)
                for old in sorted(self._kept.iterdir(), key=os.path.getmtime)[:-MOST_VERSIONS]:
                    shutil.rmtree(old)

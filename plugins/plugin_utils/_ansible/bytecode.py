"""Keeping the bytecode of the controller's own files, which Ansible's importer would compile in every run."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType


class _Loader(SourceFileLoader):
    kept: Path

    def get_code(self, fullname: str) -> CodeType:
        with contextlib.suppress(OSError, EOFError, ValueError):
            code: CodeType = marshal.loads(self.kept.read_bytes())
            return code
        code = compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
        with contextlib.suppress(OSError):
            self.kept.write_bytes(marshal.dumps(code))
        return code


class Finder:
    """For the files of one package. `folder` must be another as soon as any of them changes."""

    def __init__(self, package: str, folder: Path) -> None:
        self._prefix, self._folder = f"{package}.", folder

    def find_spec(self, name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if not name.startswith(self._prefix) or not path:
            return None
        source = os.path.join(path[0], name.rpartition(".")[2] + ".py")
        if not os.path.isfile(source):
            return None
        loader = _Loader(name, source)
        loader.kept = self._folder / f"{name.removeprefix(self._prefix)}.{sys.implementation.cache_tag}"
        return spec_from_file_location(name, source, loader=loader)

"""Imported early by every module, to shorten the imports that follow. Outside a module's zip it does nothing."""

from __future__ import annotations

import functools
import gc
import zipimport


def _hasten_imports() -> None:
    """Ansible sends a module as a zip, and Python compiles each file in one twice: to learn its name, and to run it."""
    compile_source = getattr(zipimport, "_compile_source", None)
    if callable(compile_source):
        vars(zipimport)["_compile_source"] = functools.lru_cache(maxsize=4)(compile_source)
    # Importing makes many objects and no garbage.
    gc.set_threshold(100_000)


if isinstance(getattr(__spec__, "loader", None), zipimport.zipimporter):
    _hasten_imports()

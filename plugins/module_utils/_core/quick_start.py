"""Imported first by every private module, to shorten the imports that follow. Outside a module's zip it does nothing."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import zipimport


class _Importer(zipimport.zipimporter):
    """Ansible sends a module as a zip. The stock importer compiles each file twice: to learn its name, and to run it."""

    def get_filename(self, fullname: str) -> str:
        ending = "/__init__.py" if self.is_package(fullname) else ".py"
        return os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2] + ending)


if isinstance(getattr(__spec__, "loader", None), zipimport.zipimporter):
    sys.path_hooks[:] = [_Importer if hook is zipimport.zipimporter else hook for hook in sys.path_hooks]
    for folder in [folder for folder in sys.path_importer_cache if "ansible_collections" in folder]:
        del sys.path_importer_cache[folder]
    # Importing makes many objects and no garbage.
    gc.set_threshold(100_000)
    # Nor is there any need to look for it as the process ends.
    atexit.register(gc.freeze)

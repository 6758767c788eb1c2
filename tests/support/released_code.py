"""The host code of release 0.1.0, for comparing what it wrote with what is written now."""

import importlib
import sys
import types

from support.release import collections_path


def released(name):
    """A module under its plugins/module_utils."""
    folder = collections_path() / "ansible_collections/gpusec/hardening/plugins/module_utils"
    if "first_release" not in sys.modules:
        package = sys.modules["first_release"] = types.ModuleType("first_release")
        package.__path__ = [str(folder)]
    return importlib.import_module(f"first_release.{name}")

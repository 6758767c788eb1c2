"""Release 0.1.0, taken from this repository's history."""

import contextlib
import functools
import importlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import types
from pathlib import Path
from unittest import mock

import pytest

from lab.common import CACHE, REPOSITORY

FIRST = "9a5326c"
# Found now, since a fake host replaces PATH.
GIT = shutil.which("git") or "git"


@functools.cache
def collections_path():
    """A folder for ANSIBLE_COLLECTIONS_PATH. It skips the test in a clone that lacks the commit."""
    folder = CACHE / f"release-{FIRST}"
    if not folder.exists():
        argv = [GIT, "-c", "safe.directory=*", "-C", str(REPOSITORY), "archive", FIRST]
        done = subprocess.run(argv, capture_output=True, check=False)
        if done.returncode:
            pytest.skip(f"this clone lacks commit {FIRST}, release 0.1.0: run `git fetch --unshallow`")
        draft = Path(tempfile.mkdtemp(dir=CACHE))
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
            archive.extractall(draft / "ansible_collections/gpusec/hardening", filter="data")
        draft.chmod(0o755)
        # Another test may have been quicker.
        with contextlib.suppress(OSError):
            draft.rename(folder)
    return folder


def environment():
    # Without the lab's cache of packed modules, which goes by a module's name alone.
    return {"ANSIBLE_COLLECTIONS_PATH": str(collections_path()), "ANSIBLE_CALLBACK_PLUGINS": os.devnull}


def first_release():
    """Within this, every playbook that a test runs is 0.1.0's."""
    return mock.patch.dict(os.environ, environment())


def released(name):
    """A module under its plugins/module_utils, for comparing what it wrote with what is written now."""
    folder = collections_path() / "ansible_collections/gpusec/hardening/plugins/module_utils"
    sys.modules.setdefault("first_release", types.ModuleType("first_release")).__path__ = [str(folder)]
    return importlib.import_module(f"first_release.{name}")

import os
import sys
import uuid

import pytest
from ansible.plugins.loader import init_plugin_loader

# Rewriting the assertions takes each process seconds, so pytest may keep the result: but not in a lab, where it runs as root.
sys.dont_write_bytecode = "GPUSEC_LAB" in os.environ

# Before any test imports the collection, so that Ansible's own loader does the importing, and templates have their filters.
init_plugin_loader()


@pytest.fixture(autouse=True, scope="session")
def no_real_state_home(tmp_path_factory):
    """`upgrade` remembers its canaries there, also when a module's fixture runs it."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def own_state_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / f"state-{uuid.uuid4()}"))

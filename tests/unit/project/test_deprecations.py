"""The suite notices what is deprecated, in whatever words this ansible-core and this Python have for it."""

import warnings

import pytest
from support.fakes import ansible

from lab.common import LabError

ACTION = """
from ansible.plugins.action import ActionBase
class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        self._display.deprecated("An old way", version="99.0")
        return {}
"""


def test_a_run_in_which_ansible_warns_fails_its_test(tmp_path):
    (tmp_path / "action_plugins").mkdir()
    (tmp_path / "action_plugins/old.py").write_text(ACTION)
    (tmp_path / "play.yml").write_text("[{hosts: localhost, gather_facts: false, tasks: [old: {}]}]")
    with pytest.raises(LabError, match="An old way"):
        ansible(tmp_path, "play.yml")


def test_pythons_warning_about_our_code_is_an_error():
    with pytest.raises(DeprecationWarning):
        warnings.warn_explicit("An old way", DeprecationWarning, "a.py", 1, "ansible_collections.gpusec.hardening.a")

"""The action that installs packages, in check mode and with a stand-in for the package manager's module."""

import json

import pytest
from kit import ansible

STAND_IN = """#!/bin/sh
# WANT_JSON
echo "{\\"seen\\": \\"suspend=$NEEDRESTART_SUSPEND proxy=$SITE_PROXY\\"}"
"""


@pytest.mark.parametrize("environment", [{}, {"SITE_PROXY": "the-sites"}])
def test_an_install_restarts_no_service_and_keeps_the_plays_environment(tmp_path, environment):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/stand_in").write_text(STAND_IN)
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "tasks": [{"gpusec.hardening.package": {"name": "acl", "use": "stand_in"}}],
        **({"environment": environment} if environment else {}),
    }
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    done = ansible(tmp_path, "play.yml", "--check", "-v")
    assert f'"suspend=1 proxy={environment.get("SITE_PROXY", "")}"' in done.stdout, done.stdout

"""The default roles and a roster on the root file system that GPUSEC_LAB_IMAGE names, such as a real Ubuntu or Rocky Linux."""

import re

import pytest
from support.flavours import PATIENCE, roster
from support.nodes import Node, changed
from support.ssh_keys import Keys

from lab import hosts, images

pytestmark = pytest.mark.skipif(not images.own_image(), reason="GPUSEC_LAB_IMAGE names no image")
FIXED = ("ssh.password_auth", "ssh.token_required", "access.sudo", "access.admin_login", "aide.scheduled")


def test_each_profile_succeeds_and_a_second_run_changes_nothing(tmp_path):
    keys = Keys(tmp_path)
    node = Node(hosts.start("own", gpu="h100"), **PATIENCE, **roster(keys))
    for profile in ("standard", "strict"):
        node.run("harden", gpusec_profile=profile)
        done = node.run("harden", "-v", gpusec_profile=profile)
        assert changed(done) == 0, re.findall(r"(?m)^changed: .*", done.output)
        assert {check: done.statuses(node.name)[check] for check in FIXED} == dict.fromkeys(FIXED, "pass")
        assert keys.run(node, "ann", "ann", "sudo -n id -un") == "root"
    node.lab.remove()

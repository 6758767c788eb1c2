"""The commands of docs/undo.md that could lock everyone out, as the page gives them."""

import re

from keykit import automation
from kit import REPOSITORY

from lab.common import run


def commands_for(role):
    return re.search(rf"(?s)## {role}\n.*?```sh\n(.*?)```", (REPOSITORY / "docs/undo.md").read_text())[1]


def test_undoing_the_access_roles_leaves_a_way_in(new_node, release, keys):
    node = new_node(release)
    login = node.sh("cat /etc/pam.d/login")
    rescue = {"name": "rescue", "ssh_keys": [keys.plain("rescue")]}
    node.run(
        "harden",
        "--tags=gpu_access,ssh_mfa",
        gpusec_people=[{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        gpusec_service_accounts=[automation()],
        gpusec_break_glass={**rescue, "password_hash": run("openssl", "passwd", "-6", "unused").strip()},
        ssh_mfa_console=True,
    )
    assert node.sh("cat /etc/pam.d/login") != login
    node.write("/home/ann/.ssh/authorized_keys", keys.plain("laptop"))
    assert keys.run(node, "ann", "laptop") is None

    node.lab.as_root(commands_for("ssh_mfa"))
    node.wait_until("systemctl is-active ssh")
    node.sh("rm -r /etc/ssh/gpusec")
    assert keys.run(node, "ann", "laptop", "sudo -n id -un") == "root"
    assert node.sh("cat /etc/pam.d/login") == login

    node.lab.as_root(commands_for("gpu_access").replace("BREAK_GLASS_ACCOUNT", "rescue"))
    assert "gpu-" not in keys.run(node, "ann", "laptop", "id -Gn")
    assert keys.run(node, "ann", "laptop", "sudo -n true 2>/dev/null || echo refused") == "refused"
    assert node.can_become_root()

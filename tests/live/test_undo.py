"""The commands of docs/undo.md that could lock everyone out, as the page gives them and with no preparation."""

import re

from support.fakes import REPOSITORY
from support.ssh_keys import alone, automation

from lab.common import run, wait_for


def commands_for(role):
    section = re.search(rf"(?s)## {role}\n(.*?)\n## ", (REPOSITORY / "docs/undo.md").read_text())[1]
    return re.findall(r"(?s)```sh\n(.*?)```", section)


def test_undoing_the_access_roles_leaves_a_way_in(new_node, release, keys):
    def after(script):
        node.lab.as_root(script)
        wait_for(node.can_become_root, "a login", 20)

    node = new_node(release)
    node.write("/etc/ssh/sshd_config.d/60-tests.conf", "PerSourcePenalties no\n" * (release == "debian13"))
    node.sh("systemctl disable ssh.service && systemctl enable ssh.socket")
    node.lab.reboot()
    login = node.sh("cat /etc/pam.d/login")
    rescue = {"name": "rescue", "ssh_keys": [keys.plain("rescue")]}
    node.run(
        alone("gpu_access", "ssh_mfa"),
        gpusec_people=[
            {"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]},
            {"name": "otto", "role": "operator", "ssh_keys": [keys.token("otto")]},
        ],
        gpusec_service_accounts=[automation()],
        gpusec_break_glass={**rescue, "password_hash": run("openssl", "passwd", "-6", "unused").strip()},
        ssh_mfa_console=True,
        ssh_mfa_revoked_keys=[keys.plain("lost")],
    )
    assert node.sh("cat /etc/pam.d/login") != login
    node.write("/home/ann/.ssh/authorized_keys", keys.plain("laptop") + keys.plain("lost"))
    assert keys.run(node, "ann", "laptop") is None
    # The roster is all that lets Ansible in.
    node.sh("mv /home/lab/.ssh /home/lab/ssh; rm /etc/sudoers.d/lab")

    bring_back, remove_keys = commands_for("ssh_mfa")
    after(bring_back + bring_back)
    assert [keys.run(node, "ann", key, "sudo -n id -un") for key in ("laptop", "ann", "lost")] == ["root", "root", None]
    assert node.sh("cat /etc/pam.d/login") == login

    after(*commands_for("gpu_access"))
    assert [keys.run(node, name, name, "sudo -n id -un") for name in ("ann", "rescue")] == ["root", "root"]
    assert "may run" not in node.host.run("sudo --list --other-user otto").stdout
    assert node.sh("getent passwd rescue").endswith(":/bin/bash")

    node.lab.as_root(remove_keys.replace("--on-active 600", "--on-active 8 --timer-property AccuracySec=1"))
    assert not node.can_become_root()
    wait_for(node.can_become_root, "the rollback", 40)

    node.sh("mv /home/lab/ssh /home/lab/.ssh")
    after(remove_keys)
    node.sh("systemctl stop gpusec-undo.timer")
    assert [keys.run(node, "ann", key) for key in ("laptop", "ann")] == ["ann", None]

"""The hold during a driver's build, with the real sshd, PAM and Slurm as witnesses."""

import json
import subprocess

import pytest
from support.roll_outs import start_slurm
from support.vendors import NEW, Direct, offer_nvidia

from lab.common import USER


@pytest.fixture
def node(new_node):
    node = new_node(gpu="h100", addon="slurm")
    start_slurm(node)
    with offer_nvidia(node) as node.variables:
        yield node


def can_log_in(node, user):
    argv = [word.replace(f"{USER}@", f"{user}@") for word in node.lab.ssh("true")]
    assert argv != node.lab.ssh("true")
    return subprocess.run([argv[0], "-oControlPath=none", *argv[1:]], input=b"", check=False).returncode == 0


def test_a_long_build_keeps_users_and_jobs_off_and_lets_them_back_even_if_it_is_killed(node):
    for name in ("student", "rescue"):
        node.sh(f"useradd --create-home --password '*' {name}; cp -r ~{USER}/.ssh ~{name}; chown -R {name} ~{name}")
    node.write("/etc/sudoers.d/rescue", "rescue ALL=(ALL:ALL) NOPASSWD: ALL\n")
    node.sh("scontrol update nodename=gpu7 state=drain reason=other; touch /run/lab-pause")
    direct, wanted = Direct(node), {"nvidia_stack_version": NEW}
    assert can_log_in(node, "student")

    def build():
        node.write("/tmp/request", json.dumps(direct.request("nvidia", **wanted)))
        command = "sh -c 'python3 /opt/direct/direct.py < /tmp/request > /tmp/result'"
        node.sh(f"rm -f /run/lab-paused; systemd-run --collect --unit build --property KillSignal=SIGKILL {command}")
        node.wait_until("test -e /run/lab-paused", 240)

    build()
    assert (can_log_in(node, "student"), can_log_in(node, "rescue"), node.can_become_root()) == (False, True, True)
    node.sh("scontrol update nodename=gpu7 state=resume")
    assert not node.can("cd /var/tmp && srun --immediate=3 true")
    node.sh("systemctl stop build")
    node.wait_until("cd /var/tmp && srun --immediate=3 true")
    assert can_log_in(node, "student")

    node.sh("scontrol update nodename=gpu7 state=drain reason=other")
    node.wait_until("sinfo --noheader --format %T | grep -qx drained")
    node.sh("mv /run/lab-pause /run/lab-later; dpkg --configure --pending; mv /run/lab-later /run/lab-pause")
    build()
    node.sh("systemd-run --unit late sh -c 'exec sleep 8000 < /dev/nvidia0'; rm /run/lab-pause")
    node.sh("kill $(pgrep --cgroup /system.slice/build.service -x sleep)")
    node.wait_until("test -s /tmp/result", 240)
    result = json.loads(node.sh("cat /tmp/result"))
    assert any("work began meanwhile" in note["reason"] and "sleep" in note["reason"] for note in result["notes"]), str(
        result
    )
    assert can_log_in(node, "student")
    assert "gpusec" not in node.sh("scontrol show reservation")

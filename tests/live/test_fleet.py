"""Schedulers, and hosts that are down."""

import pytest
from support.roll_outs import start_slurm

from lab.plays import play


def test_a_real_slurm_node_is_busy_until_it_is_drained_and_empty(new_node):
    node = new_node(addon="slurm")
    start_slurm(node)
    daemon = node.dockerd_pid()

    assert "Slurm node gpu7 is IDLE, not drained" in node.run("harden", "--tags=docker_hardening").output
    node.sh("cd /tmp && sbatch --wrap 'sleep 9000'")
    node.wait_until("squeue --noheader --format %T | grep -qx RUNNING")
    node.sh("scontrol update nodename=gpu7 state=drain reason=test")
    assert "Slurm node gpu7 is ALLOCATED+DRAIN" in node.run("harden", "--tags=docker_hardening").output
    node.sh("scontrol suspend 1")
    assert "Slurm node gpu7 still has job 1" in node.run("harden", "--tags=docker_hardening").output
    assert node.dockerd_pid() == daemon

    node.sh("scancel --user root")
    node.wait_until("sinfo --noheader --format %T | grep -qx drained")
    assert node.run("harden", "--tags=docker_hardening").statuses(node.name)["docker.userland_proxy"] == "pass"


@pytest.mark.parametrize("hosts", ["all", "node1"])
def test_harden_reports_and_fails_a_host_that_is_down(new_node, hosts):
    up, down = new_node(), new_node()
    down.lab.cut_power()
    done = play("harden", hosts, ansible_ssh_timeout=5)
    assert done.status == 2
    assert done.statuses(down.name) == {"host.reachable": "unknown"}
    assert done.statuses(up.name).get("docker.userland_proxy") == ("pass" if hosts == "all" else None)

"""The busy test against runtimes, a scheduler and a flasher that the plain lab host lacks."""

import subprocess

import pytest
from support.busy_hosts import becomes, work
from support.nodes import Node
from support.roll_outs import start_slurm

from lab import hosts

ROOT = "mkdir -p /srv/root/bin /srv/root/usr /srv/root/etc; cp /bin/busybox /srv/root/bin; cp /etc/os-release /srv/root/etc"
SLEEP = "/bin/busybox sleep 900"
WORK = {
    "podman": (
        f"podman --storage-driver vfs --cgroup-manager cgroupfs run --rm --pids-limit=0 --network none --rootfs /srv/root {SLEEP}",
        "container",
    ),
    "nspawn": (f"systemd-nspawn --directory /srv/root --machine guest --as-pid2 {SLEEP}", "container"),
    "bubblewrap": (f"setpriv --reuid eve bwrap --bind /srv/root / {SLEEP}", "eve) runs in a container"),
}
CABINET = "/usr/share/installed-tests/fwupd/fakedevice124.cab"


@pytest.fixture(scope="module")
def node():
    node = Node(hosts.start("workloads", release="debian13", addon="workloads"))
    node.lab.as_root(f"{ROOT}; useradd --uid 2001 eve")
    yield node
    node.lab.remove()


def test_grid_engines_daemon_is_work_until_the_site_has_drained_it(node):
    node.sh("hostname localhost; echo localhost > /var/lib/gridengine/default/common/act_qmaster")
    node.sh("systemctl restart gridengine-exec")
    becomes(node, "Grid Engine (sge_execd) may start a job")
    assert work(node, site_has_drained=True) == ""
    node.sh("systemctl kill --signal KILL gridengine-exec")
    becomes(node, "")


@pytest.mark.parametrize("runtime", WORK)
def test_a_container_counts_until_it_ends(node, runtime):
    command, reason = WORK[runtime]
    node.sh(f"systemd-run --collect --unit work {command}")
    try:
        node.wait_until("pgrep -x busybox || ! journalctl -u work >&2", 25)
        becomes(node, reason)
    finally:
        print(node.sh("journalctl -u work -n 5; kill -KILL $(pgrep -x busybox); systemctl stop work; true"))
    becomes(node, "")


def test_with_logind_the_runs_login_is_no_work_and_its_accounts_tmux_is(node):
    assert "/user.slice/" in node.sh("cat /proc/self/cgroup")
    assert work(node, before_reboot=True) == ""
    subprocess.run(node.lab.ssh("tmux new-session -d sleep 900"), input=b"", check=True)
    assert (work(node), "sleep (" in work(node, before_reboot=True)) == ("", True)


def test_a_flash_that_fwupd_goes_on_with_after_its_client_is_work(new_node):
    node = new_node(addon="firmware")
    node.write("/etc/systemd/system/fwupd.service.d/lab.conf", "[Unit]\nConditionVirtualization=\n")
    node.write("/etc/fwupd/fwupd.conf", "[fwupd]\nTestDevices=true\n[test]\nWriteDelay=10000\nVerifyDelay=10000\n")
    node.sh("systemctl daemon-reload; systemctl start systemd-logind; systemctl restart fwupd")
    assert work(node) == ""
    # The daemon is paused in its write, so that a slow machine cannot miss it.
    node.lab.as_root(
        f"""
        systemd-run --unit client fwupdmgr install --assume-yes --no-reboot-check {CABINET}
        timeout 60 sh -c 'until systemd-inhibit --list | grep -q fwupd; do sleep 0.2; done' || ! journalctl -n 20 -u client
        systemctl kill --signal KILL client; sleep 2; systemctl kill --signal STOP fwupd
        """
    )
    assert work(node) == "fwupd is flashing firmware"
    node.sh("systemctl kill --signal CONT fwupd")
    becomes(node, "")


def test_slurm_under_a_prefix_with_a_node_named_by_an_alias_and_a_job_that_outlives_slurmd(new_node):
    node = new_node(addon="slurm")
    start_slurm(node)
    node.lab.as_root(
        """
        systemctl stop slurmd; mkdir -p /opt/slurm/bin /opt/slurm/sbin /opt/slurm/etc
        sed -i 's/NodeHostname=[^ ]*/NodeHostname=localhost/' /etc/slurm/slurm.conf; systemctl restart slurmctld
        until scontrol ping | grep -q UP; do sleep 1; done
        mv /usr/bin/scontrol /usr/bin/squeue /opt/slurm/bin; cp /usr/sbin/slurmd /opt/slurm/sbin; mv /etc/slurm/* /opt/slurm/etc
        systemd-run --unit own-slurmd -p KillMode=process /opt/slurm/sbin/slurmd -Df /opt/slurm/etc/slurm.conf
        """
    )
    becomes(node, "Slurm node gpu7 is IDLE")
    node.sh("cd /tmp && SLURM_CONF=/opt/slurm/etc/slurm.conf sbatch --wrap 'sleep 9000'")
    becomes(node, "sleep (")
    node.sh("systemctl stop own-slurmd")
    assert "is part of a job" in work(node)

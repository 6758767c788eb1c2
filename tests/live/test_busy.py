"""The busy test against real programs, on one host of each release."""

import pytest
from support.busy_hosts import becomes, work
from support.nodes import IMPORT_IMAGE, RELEASES, Node

from lab import hosts

SETUP = f"""
{IMPORT_IMAGE}
useradd --uid 2001 --shell /bin/sh eve
mkdir -p /srv/root/bin /srv/jail /srv/build; cp /bin/busybox /srv/root/bin
head -c 8M /dev/zero > /srv/build/large; tar -C /srv/build -c large | docker import - large
"""
# Each stalls, at a pipe or at a registry on the host's loopback that never answers.
SILENT_REGISTRY = "python3 -c \"import socket, time; s = socket.create_server(('127.0.0.1', 5000)); time.sleep(900)\""
WORK = {
    "import": (
        "(tar -C /srv/root -c . | head -c 900000; sleep 900) | docker import -",
        "Docker is serving a pull or an import",
    ),
    "pull": (f"{SILENT_REGISTRY} & sleep 1; docker pull 127.0.0.1:5000/model", "Docker is serving a pull"),
    "save": ("docker save large | sleep 900", "Docker is serving a save"),
    "build": (
        "(tar -C /srv/build -c . | head -c 900000; sleep 900) | DOCKER_BUILDKIT=0 docker build -",
        "serving a build",
    ),
    "another root": (
        "unshare --mount chroot --userspec 2001:2001 /srv/root /bin/busybox sleep 900",
        "eve) runs in a container",
    ),
    "a daemon's job": ("runuser -u eve sleep 900", "eve) is part of a job"),
    "a borrowed name": (
        "cp /bin/sleep /srv/nvidia-imex; exec setpriv --reuid eve /srv/nvidia-imex 900 < /dev/nvidiactl",
        "eve) holds /dev/nvidiactl",
    ),
}


@pytest.fixture(scope="module", params=RELEASES)
def node(request):
    node = Node(hosts.start("busy", release=request.param, gpu="h100"))
    node.lab.as_root(SETUP)
    yield node
    node.lab.remove()


def start(node, unit, script):
    node.write(f"/srv/{unit}.sh", script)
    node.sh(f"systemd-run --collect --unit {unit} sh /srv/{unit}.sh")


def test_monitors_vendors_daemons_and_confined_services_are_no_work(node):
    start(node, "monitor", "docker events")
    start(node, "imex", "cp /bin/sleep /usr/bin/nvidia-imex; exec nvidia-imex 900 < /dev/nvidiactl")
    start(node, "jailed", "exec python3 -c \"import os, time; os.chroot('/srv/jail'); time.sleep(900)\"")
    node.sh("systemd-run --unit private -p DynamicUser=yes -p PrivateDevices=yes -p ProtectHome=yes sleep 900")
    node.sh("systemd-run --unit rooted -p RootDirectory=/srv/root /bin/busybox sleep 900")
    node.wait_until("pgrep -x nvidia-imex && test $(pgrep -cf 'slee[p].900') = 3")
    assert work(node) == ""


@pytest.mark.parametrize("kind", WORK)
def test_work_counts_until_it_ends(node, kind):
    script, reason = WORK[kind]
    start(node, "work", script)
    try:
        becomes(node, reason)
    finally:
        node.sh("systemctl stop work")
    becomes(node, "")


def test_a_container_of_containerds_own_is_work(node):
    node.sh("ctr run --detach --cpu-shares 0 --privileged --rootfs /srv/root train1 /bin/busybox sleep 9000")
    assert "busybox (" in work(node)
    node.sh("ctr task delete --force train1")
    becomes(node, "")


def test_a_container_between_two_of_its_runs_is_work(node):
    assert node.container("false", "--detach --name looper --restart always").succeeded
    becomes(node, "container looper is restarting")
    node.sh("docker rm --force looper")


def test_where_docker_does_not_show_its_requests_any_client_counts(node):
    blind = "from module_utils._core.docker import requests; requests.STACKS = '/absent'"
    assert "a client is connected to Docker" in work(node, prelude=blind)
    node.sh("systemctl stop monitor")
    assert work(node, prelude=blind) == ""


def test_what_was_started_by_hand_holds_only_a_reboot(node):
    assert "python3 (" in work(node, before_reboot=True)
    node.sh("systemctl stop jailed private rooted")
    for account in ("$SUDO_UID", "0"):
        becomes(node, "", before_reboot=True)
        pid = node.sh(f"setpriv --reuid {account} setsid sh -c 'sleep 901 > /dev/null 2>&1 < /dev/null & echo $!'")
        assert work(node) == ""
        assert work(node, before_reboot=True).startswith(f"sleep ({pid}, ")
        node.sh(f"kill {pid}")

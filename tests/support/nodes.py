"""Helpers for the tests that run on lab hosts."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import ansible
import pytest
import testinfra

from lab import hosts, plays
from lab.common import REPOSITORY, SSH_KEY, USER, wait_for

# For a test that is repeated on each release.
RELEASES = os.environ.get("GPUSEC_LAB_RELEASES", "debian12 debian13").split()
IMPORT_IMAGE = (
    "mkdir -p /tmp/image/bin && cp /bin/busybox /tmp/image/bin && tar -C /tmp/image -c . | docker import - busybox"
)
# For intrusion_detection_exclude: hashing these at each check would take most of a test's time.
SLOW_TO_HASH = ["/usr/lib/modules/6*", "/usr/bin/docker*", "/usr/bin/containerd*"]


class Node:
    """A lab host as root sees it through testinfra, with the playbooks at hand."""

    def __init__(self, lab_host, **variables):
        self.lab = lab_host
        self.name = lab_host.name
        self.variables = variables
        # sshd refuses connections for a moment after a reload.
        options = " ".join([*hosts.SSH_OPTIONS, "-oConnectionAttempts=5"])
        self.host = testinfra.get_host(
            f"ssh://{USER}@{lab_host.address}", sudo=True, ssh_identity_file=str(SSH_KEY), ssh_extra_args=options
        )

    def sh(self, command):
        return self.host.check_output(command)

    def can(self, command):
        return self.host.run(command).succeeded

    def write(self, path, text):
        self.sh(f"mkdir -p {os.path.dirname(path)}")
        self.host.check_output("printf %%s %s > %s", text, path)

    def wait_until(self, command, seconds=60):
        wait_for(lambda: self.can(command), command, seconds)

    def try_to(self, playbook, *options, **variables):
        return plays.play(playbook, self.name, *options, **{**self.variables, **variables})

    def run(self, playbook, *options, **variables):
        done = self.try_to(playbook, *options, **variables)
        assert done.status == 0, done.output
        return done

    def audit(self, **variables):
        return self.run("audit", **variables).statuses(self.name)

    def container(self, command, options=""):
        """Run busybox in a container."""
        if not self.sh("docker images --quiet busybox"):
            self.sh(IMPORT_IMAGE)
        return self.host.run(f"docker run {options} busybox /bin/busybox {command}")

    def start_job(self, name="job", options=""):
        """Start a container that runs on, and give the process id of its job."""
        started = self.container("sleep 9000", f"--detach --name {name} {options}")
        assert started.succeeded, started.stderr
        return self.sh(f"docker inspect --format '{{{{.State.Pid}}}}' {name}")

    def can_open(self, user, device):
        """Whether the permissions let `user` in. No driver is behind some nodes, which is another error."""
        return "Permission denied" not in self.host.run(f"runuser -u {user} -- sh -c ': <> {device}'").stderr

    def dockerd_pid(self):
        return self.sh("systemctl show --value --property MainPID docker")

    def can_become_root(self):
        """Over a connection of its own."""
        return subprocess.run(self.lab.ssh("sudo -n true"), input=b"", capture_output=True, check=False).returncode == 0

    def on_disk(self, path):
        """A container's path as the lab sees it, which works while nobody can log in."""
        return self.lab.folder / "root" / path.lstrip("/")

    def assert_no_alarm(self):
        assert self.sh("gpusec-integrity check") == "no change but the collection's own"

    def die_before_the_proof(self, folder, *options, playbook="harden", **variables):
        """Run it with an ssh that, asked for a fresh login, kills the run and its worker, which has a group of its own."""
        ssh, kill = folder / "ssh", f"kill -KILL -$(cat {folder}/group) $PPID $$"
        ssh.write_text(f'#!/bin/sh\ncase "$*" in *ControlPath=none*) {kill};; esac\nexec ssh "$@"\n')
        ssh.chmod(0o755)
        own = {"ansible_ssh_executable": str(ssh), "gpusec_report_dir": str(folder / "report")}
        argv = plays.command(playbook, self.name, {**self.variables, **variables, **own}, *options)
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        controller = subprocess.Popen(argv, start_new_session=True, **quiet)
        (folder / "group").write_text(str(controller.pid))
        assert controller.wait() == -signal.SIGKILL

    def fingerprint(self):
        """Changes whenever a file that the roles could touch does. The budget's service writes its sums by itself."""
        folders = "/etc /usr/local /var/lib/gpusec /var/lib/dpkg"
        return self.sh(
            f"find {folders} -path /var/lib/gpusec/models -prune -o -printf '%p %C@\\n' 2>/dev/null | sort"
        ).splitlines()


def copy_host_code(node, path):
    """Let a script in this folder of a container import the host code, with no Ansible in between."""
    folder, code = node.on_disk(path), "plugins/module_utils"
    shutil.copytree(REPOSITORY / code, folder / "ansible_collections/gpusec/hardening" / code)
    shutil.copytree(Path(ansible.__file__).parent / "module_utils", folder / "ansible/module_utils")
    (folder / "ansible/__init__.py").touch()
    return folder


def changed(done):
    return sum(map(int, re.findall(r" changed=(\d+)", done.output)))


def said(done):
    """The output on one line, since Ansible wraps its warnings."""
    return " ".join(done.output.split())


@pytest.fixture
def new_node():
    """Start throw-away containers."""
    started = []

    def start(release="debian12", gpu=None, addon=None):
        started.append(hosts.start(f"node{len(started)}", release=release, gpu=gpu, addon=addon))
        return Node(started[-1])

    yield start
    for each in started:
        hosts.running()[each.name].remove()


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param

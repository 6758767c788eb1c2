"""Lab hosts that reboot, a one-node Slurm, and `upgrade` run in the background."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

from lab import plays
from lab.common import state_dir, wait_for

SLURM_CONF = """\
ClusterName=lab
SlurmctldHost={name}(127.0.0.1)
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
StateSaveLocation=/var/spool/slurmctld
SlurmdParameters=config_overrides
NodeName=gpu7 NodeHostname={name} NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=gpu7 Default=YES State=UP
"""
# A scheduler whose state is one file.
SITE = {
    "gpusec_upgrade_drain_command": 'echo "$GPUSEC_REASON" > /etc/drained',
    "gpusec_upgrade_reason_command": "cat /etc/drained 2>/dev/null; true",
    "gpusec_upgrade_idle_command": "test ! -e /etc/site-job",
    "gpusec_upgrade_resume_command": "rm /etc/drained",
    "gpusec_upgrade_verify_command": "while [ -e /etc/slow ]; do sleep 0.2; done; test ! -e /etc/broken",
}
ICC = {"docker_hardening_restrict_icc": True}
# Stands in for `nvidia-ctk cdi generate`, which needs a real driver. Like it, it names a library by the loaded version.
NVIDIA_CTK = """#!/bin/sh
test -e /etc/ctk-broken && { echo 'failed to initialize NVML' >&2; exit 1; }
name=0
for word; do case $word in
    --output=*) mkdir -p "$(dirname "${word#*=}")"; exec > "${word#*=}";;
    --device-name-strategy=type-index) name=gpu0;;
esac; done
library=$(ls /usr/lib/libcuda.so.* | tail -n 1)
cat <<EOF
---
cdiVersion: 0.5.0
containerEdits:
  mounts:
  - containerPath: $library
    hostPath: $library
    options: [ro, bind]
devices:
- containerEdits: {deviceNodes: [{path: /dev/nvidia0}]}
  name: "$name"
- containerEdits: {deviceNodes: [{path: /dev/nvidia0}]}
  name: all
kind: nvidia.com/gpu
EOF
"""


def defer_docker(*nodes):
    """Leave a restart of dockerd for `upgrade` to make."""
    names = ",".join(node.name for node in nodes)
    done = plays.play("harden", names, "--tags=docker_hardening", gpusec_disruption="never", **ICC)
    assert done.statuses(nodes[0].name)["docker.icc"] == "pending"


def generate_cdi(node, version):
    node.write("/usr/bin/nvidia-ctk", NVIDIA_CTK)
    node.sh(f"chmod +x /usr/bin/nvidia-ctk; touch /usr/lib/libcuda.so.{version}")
    node.sh("nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml --device-name-strategy=type-index")


def states(done):
    return [outcome for outcome, _detail in outcomes(done).values()]


def start_slurm(node):
    """For a host with the add-on `slurm` or `response`. Its node is named gpu7."""
    node.write("/etc/slurm/slurm.conf", SLURM_CONF.format(name=node.sh("hostname")))
    plugin = "cgroup/v1" if node.can("grep -q bookworm /etc/os-release") else "disabled"
    node.write("/etc/slurm/cgroup.conf", f"CgroupPlugin={plugin}\n")
    node.write("/etc/systemd/system/slurmctld.service.d/root.conf", "[Service]\nUser=root\nGroup=root\n")
    node.sh("systemctl enable slurmctld slurmd")
    node.sh("mkdir -p /var/spool/slurmctld && systemctl restart munge slurmctld slurmd")
    node.wait_until("sinfo --noheader --format %T | grep -qx idle")


def boot_id(node):
    return node.sh("cat /proc/sys/kernel/random/boot_id")


def outcomes(done, name="upgrade.json"):
    hosts = json.loads((done.folder / name).read_text())["hosts"]
    return {each["host"]: (each["outcome"], each["detail"]) for each in hosts}


@contextlib.contextmanager
def powered(*nodes):
    """A lab host stops where a machine would restart, so this starts it again."""
    leaving = threading.Event()

    def keep_on(node):
        while not leaving.wait(0.2):
            stat = Path(f"/proc/{node.lab.pids[0]}/stat")
            with contextlib.suppress(OSError):
                if stat.read_text().rpartition(")")[2].split()[0] != "Z":
                    continue
            node.lab.boot()

    threads = [threading.Thread(target=keep_on, args=(node,)) for node in nodes]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        leaving.set()
        for thread in threads:
            thread.join()


class RollOut:
    """A playbook, running while the test acts."""

    def __init__(self, playbook, hosts, *options, **variables):
        self.folder = Path(tempfile.mkdtemp(dir=state_dir()))
        self.log = self.folder / "log"
        argv = plays.command(playbook, hosts, {"gpusec_report_dir": str(self.folder), **variables}, *options)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def wait_for(self, condition, what):
        wait_for(lambda: condition() or self.process.poll() is not None, what, 400)
        assert self.process.poll() is None, self.log.read_text()

    def reaches(self, task):
        self.wait_for(lambda: task in self.log.read_text(), task)

    def kill(self):
        # Ansible's workers have sessions of their own.
        os.kill(self.process.pid, signal.SIGSTOP)
        children = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        for pid in [*(int(pid) for path in children for pid in path.read_text().split()), self.process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def finish(self):
        return plays.Play(self.process.wait(900), self.log.read_text(), self.folder)


Upgrade = functools.partial(RollOut, "upgrade")

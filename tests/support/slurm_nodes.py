"""Hosts for `incident` and `handover`: a Slurm node whose controller is another host, with a packaged driver."""

import json
import time

from support.fakes import REPOSITORY
from support.nodes import SLOW_TO_HASH, Node

from lab import hosts

DRIVER_FILE = "/usr/lib/firmware/nvidia/580.178.04/gsp_ga10x.bin"
DKMS_MODULE = "/usr/lib/modules/lab/updates/dkms/nvidia.ko"
INSTALL_DRIVER = f"""
mkdir -p /var/cache/driver/DEBIAN; cd /var/cache/driver
install -D /bin/true .{DRIVER_FILE}; md5sum {DRIVER_FILE[1:]} > DEBIAN/md5sums
printf 'Package: nvidia-kernel-open-dkms\\nVersion: 580.178.04-1\\nArchitecture: all\\nMaintainer: lab\\nDescription: lab\\n' \\
    > DEBIAN/control
dpkg-deb --build . ../driver.deb; dpkg --install ../driver.deb
"""
SLURM_CONF = """\
ClusterName=lab
SlurmctldHost={controller.name}({controller.lab.address})
SlurmUser=slurm
SlurmdTimeout=15
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
StateSaveLocation=/var/spool/slurmctld
SlurmdParameters=config_overrides
NodeName={node.name} NodeAddr={node.lab.address} CPUs=1
PartitionName=all Nodes={node.name} Default=YES State=UP
"""


def start_gpu_node(folder):
    """Named as the baseline has it."""
    approved = (REPOSITORY / "tests/data/firmware-baseline.yml").read_text().partition('    - pci_address: "0000:c1')[0]
    (folder / "baseline.yml").write_text(approved)
    lab_host = hosts.start("node", release="debian13", gpu="h100", addon="response")
    lab_host.as_root(INSTALL_DRIVER)
    return Node(lab_host, gpu_firmware_baseline=str(folder / "baseline.yml"))


def watch_files(node, folder):
    """Make AIDE's baseline."""
    node.write(DKMS_MODULE, "built here")
    node.variables["intrusion_detection_exclude"] = SLOW_TO_HASH
    node.run("harden", "--tags=intrusion_detection", gpusec_report_dir=str(folder))


def start_slurm(controller, node):
    for each in (controller, node):
        each.write("/etc/slurm/slurm.conf", SLURM_CONF.format(controller=controller, node=node))
        each.write("/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")
        each.sh(f"echo {each.lab.address} {each.name} >> /etc/hosts; hostname {each.name}")
        each.sh("id eve || useradd --uid 2001 --create-home eve")
    controller.sh("install -d -o slurm /var/spool/slurmctld && systemctl start slurmctld || ! journalctl -u slurmctld")
    node.sh("systemctl start slurmd")
    controller.wait_until("sinfo --noheader --format %T | grep -qx idle")


def slurm_says(node):
    return node.sh("sinfo --noheader --format '%T: %E'")


def growing(paths, expected):
    """The names of the files that grow: once all the expected ones have, and a little longer."""

    def sizes():
        return {name: path.stat().st_size if path.exists() else 0 for name, path in paths.items()}

    before, began = sizes(), time.monotonic()
    while True:
        time.sleep(0.1)
        grown, waited = {name for name, size in sizes().items() if size > before[name]}, time.monotonic() - began
        if (grown >= set(expected) and waited > 1) or waited > 90:
            return grown


def events(done):
    return [json.loads(line)["event"] for line in (done.folder / "timeline.jsonl").read_text().splitlines()]

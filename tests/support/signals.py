"""What the live tests of logs and telemetry share."""

import json
import subprocess

import pytest
from support.authorities import Authority
from support.nodes import SLOW_TO_HASH, Node

from lab import hosts

XID = "NVRM: Xid (PCI:0000:00:06): 79, pid=4242, name=python, GPU has fallen off the bus."
# A container has no kernel log, so these go into a journal file as journald would have written them.
KERNEL_LOG = """
import json, subprocess, sys, time
boot, machine = (open(path).read().strip().replace("-", "") for path in ("/proc/sys/kernel/random/boot_id", "/etc/machine-id"))
entries = "".join(
    f"__REALTIME_TIMESTAMP={time.time_ns() // 1000}\\n__MONOTONIC_TIMESTAMP={time.monotonic_ns() // 1000}\\n_BOOT_ID={boot}\\n"
    f"_TRANSPORT=kernel\\nSYSLOG_FACILITY=0\\nPRIORITY=4\\nSYSLOG_IDENTIFIER=kernel\\nMESSAGE={line}\\n\\n"
    for line in json.loads(sys.argv[1])
)
output = f"--output=/var/log/journal/{machine}/kernel-{time.time_ns()}.journal"
subprocess.run(["/usr/lib/systemd/systemd-journal-remote", output, "-"], input=entries.encode(), check=True)
"""


class SignalNode(Node):
    def kernel_says(self, *lines):
        self.host.check_output("python3 -c %s %s", KERNEL_LOG, json.dumps(lines))

    def hold(self, identity, path):
        self.write(f"{path}.pem", identity.cert.read_text())
        self.write(f"{path}.key", identity.key.read_text())

    def log_in(self, user="lab"):
        """Over a connection of its own."""
        argv = [each.replace("lab@", f"{user}@") for each in self.lab.ssh("true")]
        subprocess.run(argv, input=b"", capture_output=True, check=False)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def gpu_node():
    """One host for a file's tests, which run in order."""
    node = SignalNode(hosts.start("signals", release="debian13", gpu="h100", addon="signals"))
    node.sh("systemctl disable --now prometheus")
    node.run("harden", "--tags=intrusion_detection", intrusion_detection_exclude=SLOW_TO_HASH)
    yield node
    hosts.running()[node.name].remove()

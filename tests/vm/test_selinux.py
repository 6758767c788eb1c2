"""The flavour like Enterprise Linux under `strict`, with SELinux enforcing. The tests run in this order."""

import re

import pytest
from support import flavours
from support.nodes import changed
from support.volumes import Site

from lab.machine import QUICK_BOOT, Disk

HOME, SCRATCH = Disk("home", 64), Disk("scratch", 64)
OURS = "/etc /usr/local /var/lib/gpusec /var/lib/rsyslog"
# Why no role could fix each.
BEYOND_THE_ROLES = {
    "kernel.cpu_mitigations": "the lab boots with mitigations=off",
    "platform.secure_boot": "the firmware's setting",
    "platform.lockdown": "it follows Secure Boot",
    "logs.clock": "the lab has no time server",
    "gpu.next_kernel": "the GPU is a recording, and has no module",
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("site"), f"security=selinux {QUICK_BOOT}"
    with flavours.started(flavours.ENTERPRISE, "vm", disks=[HOME, SCRATCH], kernel_options=options) as node:
        assert node.sh("getenforce") == "Enforcing"
        with flavours.site(node, folder):
            node.variables.update(
                **Site(folder).variables,
                gpusec_profile="strict",
                luks_volumes=[
                    {"name": "www", "device": HOME.path, "mount": "/var/www", "unlock": "tpm2"},
                    {"name": "scratch", "device": SCRATCH.path, "mount": "/mnt/scratch/jobs", "unlock": "random"},
                ],
            )
            node.run("harden")
            yield node


def test_all_that_the_roles_made_has_the_policys_label(node):
    assert node.sh(f"restorecon -R -n -v {OURS} | grep -i -e gpusec -e tab || true") == ""


def test_after_a_reboot_nothing_is_left_and_the_volumes_have_labels(node):
    node.lab.reboot()
    labels = node.sh(
        "mountpoint -q /var/www && mountpoint -q /mnt/scratch/jobs && stat -c %C /var/www /mnt/scratch/jobs"
    )
    assert re.findall(r":(\w+_t):", labels) == ["httpd_sys_content_t", "mnt_t"]
    node.sh("systemctl start gpusec-telemetry gpusec-integrity")
    done = node.run("harden", "-v")
    left = flavours.left_open(done, node.name)
    assert set(left) == set(BEYOND_THE_ROLES), left
    changes = re.findall(r'(?m)^changed: .*?"changes": \[(.*?)\]', done.output)
    assert (changed(done), changes) == (1, ['"remove /var/lib/gpusec/deferred/gpu_isolation.json"'])
    assert (node.sh("getenforce"), node.keys.run(node, "ann", "ann", "sudo -n id -un")) == ("Enforcing", "root")


def test_a_reopened_device_is_closed_again_with_no_watch_by_systemd(node):
    assert not node.can("test -e /etc/systemd/system/gpusec-gpu-devices.path")
    node.sh("chmod 666 /dev/nvidia-uvm")
    node.wait_until("test $(stat -c %a /dev/nvidia-uvm) = 660")

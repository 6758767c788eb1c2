"""The default roles on an emulated aarch64 machine. The tests run in this order."""

import contextlib

import pytest
from support.flavours import PATIENCE, left_open
from support.nodes import SLOW_TO_HASH, Node, changed
from support.vendors import KEY_FILES, OLD, TOOLKITS, Mirror, nvidia_packages, toolkit_packages

from lab import hosts, images

# What no role fixes, and what the recorded GPU lacks.
BEYOND_THE_ROLES = {
    "platform.secure_boot",
    "platform.lockdown",
    "platform.iommu",
    "gpu.next_kernel",
    "kernel.cpu_mitigations",
}


@pytest.fixture(scope="module")
def node():
    node = Node(
        hosts.start("arm", "vm", images.ARM, gpu="h100", addon="arm"),
        **PATIENCE,
        intrusion_detection_exclude=SLOW_TO_HASH,
    )
    yield node
    node.lab.remove()


def test_harden_succeeds_and_a_second_run_changes_nothing(node):
    assert node.sh("uname -m") == "aarch64"
    node.run("harden")
    done = node.run("harden")
    assert changed(done) == 0
    statuses = done.statuses(node.name)
    assert {
        statuses[check] for check in ("auditd.running", "auditd.rules", "docker.live_restore", "aide.scheduled")
    } == {"pass"}
    left = left_open(done, node.name)
    assert {check for check in left if not check.startswith("ssh.")} <= BEYOND_THE_ROLES, left


def test_the_kernel_records_what_the_rules_name(node):
    node.sh("touch /etc/modprobe.d/marked.conf; modprobe dummy")
    for key in ("gpusec_driver", "gpusec_modules"):
        node.wait_until(f"""grep 'type=SYSCALL.*arch=c00000b7' /var/log/audit/audit.log | grep -q 'key="{key}"'""")


def test_the_packages_come_from_the_vendors_folders_for_arm(node):
    with contextlib.closing(Mirror("debian13")) as mirror:
        cuda = "cuda/debian13/sbsa"
        mirror.publish(cuda, nvidia_packages("debian13", OLD))
        mirror.publish("toolkit/stable/deb/arm64", toolkit_packages(TOOLKITS[0]))
        mirror.put_key(f"{cuda}/{KEY_FILES['debian13']}.pub")
        mirror.put_key("toolkit/gpgkey")
        node.sh("mkdir /lib/modules/$(uname -r)/build")
        pins = {"nvidia_stack_version": OLD, "nvidia_stack_toolkit_version": TOOLKITS[0]}
        for name, folder in {"nvidia_stack": "cuda", "nvidia_stack_toolkit": "toolkit"}.items():
            pins.update(
                {f"{name}_url": f"{mirror.url}/{folder}", f"{name}_key_fingerprints": [mirror.vendor.fingerprint]}
            )
        assert node.run("harden", "--tags=nvidia_stack", **pins).statuses(node.name)["nvidia.driver_pin"] == "pass"

"""A machine that boots through its own GRUB, with a small real module named nvidia. The tests run in this order."""

import contextlib

import pytest
from support.flavours import PATIENCE
from support.nodes import Node
from support.repositories import Tiny
from support.tiny_driver import APT, FILES, boot_through_grub
from support.vendors import OLD, Mirror

from lab import hosts, machine

PACKAGES = [
    Tiny("nvidia-kernel-open-dkms", f"{OLD}-1", files=FILES, after_install=f"dkms add nvidia/{OLD}"),
    *(Tiny(name, f"{OLD}-1") for name in ("firmware-nvidia-gsp", "libcuda1", "nvidia-driver-cuda")),
]
# The replayed GPU covers /sys/module.
OPTION = "cat /run/replay/sysfs/module/nvidia/parameters/NVreg_RestrictProfilingToAdminUsers"


@pytest.fixture(scope="module")
def node():
    options = f"{machine.QUICK_BOOT} {machine.ONLY_SSH}"
    node = Node(
        hosts.start("own", "vm", "debian13", gpu="h100", addon="own-kernel", kernel_options=options), **PATIENCE
    )
    with contextlib.closing(Mirror("debian13")) as mirror:
        mirror.publish(mirror.cuda, PACKAGES)
        mirror.put_key(f"{mirror.cuda}/8793F200.pub")
        node.variables.update(
            nvidia_stack_version=OLD,
            nvidia_stack_url=f"{mirror.url}/cuda",
            nvidia_stack_key_fingerprints=[mirror.vendor.fingerprint],
        )
        boot_through_grub(node, default="saved")
        yield node
    node.lab.remove()


def entry_of(node, release):
    ids = 'grep -o "gnulinux-\\(advanced\\|{}-advanced\\)-[^\']*" /boot/grub/grub.cfg'.format(release.replace("+", "."))
    return ">".join(node.sh(ids).split())


def test_the_module_is_built_and_signed_for_the_kernel_that_grub_will_start(node):
    node.sh(f"{APT} update && {APT} install linux-image-cloud-amd64 && update-grub")
    node.second = node.sh("ls /boot | sed -n 's/^vmlinuz-\\(.*cloud.*\\)/\\1/p'")
    node.sh(f"grub-set-default '{entry_of(node, node.second)}'")
    found = node.run("harden", "--tags=nvidia_stack").findings(node.name)
    assert (found["gpu.next_kernel"]["status"], node.second in found["gpu.next_kernel"]["observed"]) == ("pass", True)
    assert found["platform.kernel_reboot"]["status"] == "pending"
    node.sh(f"echo nvidia >> /etc/initramfs-tools/modules; update-initramfs -u -k {node.second}")
    node.lab.reboot()
    assert (node.sh("uname -r"), node.sh(OPTION)) == (node.second, "-1")
    assert node.sh("modinfo -F signer nvidia") == "gpusec-dkms"


def restrict_profiling(node):
    node.sh("sed -i 's/RmProfilingAdminOnly: 1/RmProfilingAdminOnly: 0/' /run/replay/root/proc/driver/nvidia/params")
    done = node.run("harden", "--tags=gpu_isolation", "-v", gpu_isolation_restrict_profiling=True)
    node.lab.reboot()
    assert node.sh(OPTION) == "1"
    return done.output


def test_initramfs_tools_packs_the_new_options(node):
    assert f"update-initramfs -u -k {node.second}" in restrict_profiling(node)


def test_dracut_packs_the_new_options(node):
    node.sh("rm /etc/modprobe.d/zz-gpusec-gpu.conf; rm /boot/*$(ls /boot | sed -n '/cloud/d; s/^vmlinuz-//p')")
    node.write("/etc/dracut.conf.d/lab.conf", 'hostonly=yes\ncompress=cat\nforce_drivers+=" nvidia "\n')
    node.sh(f"{APT} purge initramfs-tools-core dracut+ && update-grub")
    assert not node.can("command -v lsinitramfs")
    assert "nvidia.ko" in node.sh(f"lsinitrd /boot/initrd.img-{node.second} | grep -e nvidia -e gpusec")
    restrict_profiling(node)

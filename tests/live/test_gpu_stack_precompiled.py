"""Precompiled modules under real apt and dnf. For each distribution the tests run in this order, on one host."""

import contextlib
import re

import pytest
from support import precompiled
from support.nodes import Node, changed, said
from support.precompiled import LATER, Alma, Rhel, Ubuntu, modules_by_kernel
from support.roll_outs import outcomes, powered
from support.vendors import MODULES, OLD, Direct, Mirror, equip

from lab import hosts

CHECKS = ("nvidia.driver_pin", "nvidia.driver_locked", "gpu.driver_set", "gpu.next_kernel")
SECURE_BOOT = r"""mount -t tmpfs tmpfs /sys/firmware; mkdir -p /sys/firmware/efi/efivars
printf '\6\0\0\0\1' > /sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"""


@contextlib.contextmanager
def new_server(vendor):
    node = Node(hosts.start(f"host{len(hosts.running())}", gpu="h100", addon="stacks"), nvidia_stack_version=OLD)
    with contextlib.closing(Mirror("ubuntu2404" if isinstance(vendor, Ubuntu) else "rhel9")) as mirror:
        node.sh("dpkg --purge linux-image-amd64")
        equip(node, mirror)
        node.sh("rm -r /boot/vmlinuz-* /lib/modules/9*")
        server = Direct(node)
        server.mirror, server.vendor = mirror, vendor
        yield server
    node.lab.remove()


@pytest.fixture(scope="module", params=[Ubuntu, Rhel, Alma])
def server(request):
    with new_server(request.param()) as server:
        precompiled.install_first(server.node, server.mirror, server.vendor)
        precompiled.publish(server.node, server.mirror, server.vendor, 3)
        server.node.sh(SECURE_BOOT)
        yield server


def has_dkms(node):
    return node.can("ls /usr/share/lab | grep dkms")


def test_harden_keeps_the_signed_modules_and_an_update_brings_no_kernel_without_them(server):
    node, vendor = server.node, server.vendor
    assert server.statuses(*CHECKS) == ["pass", "fail", "pass", "pass"]
    assert "lock the kernel" in said(node.run("harden", "--tags=nvidia_stack"))
    node.sh("dnf install -y lab-patch-1" if isinstance(vendor, Rhel) else "apt-get install -y lab-patch=1-1")
    node.sh(vendor.update)
    assert modules_by_kernel(node) == {vendor.release(1): OLD}
    assert (node.sh("cat /usr/share/lab/lab-patch"), has_dkms(node)) == ("2-1", False)
    assert server.statuses(*CHECKS) == ["pass"] * 4
    assert server.apply("nvidia", reboot_follows=False)["changes"] == []


@pytest.mark.parametrize("kind", ["auto", "never"])
def test_a_change_that_has_to_wait_leaves_the_kernel_locked(server, kind):
    done = server.apply("nvidia", nvidia_stack_version=LATER, nvidia_stack_precompiled=kind, reboot_follows=False)
    assert "playbook upgrade" in done["notes"][0]["step"]
    server.node.sh(server.vendor.update)
    assert modules_by_kernel(server.node) == {server.vendor.release(1): OLD}


def test_a_newer_kernel_comes_with_its_modules(server):
    node, vendor = server.node, server.vendor
    plan = server.apply("nvidia", vet=True)
    # Only weak-modules, after the install, can tell that AlmaLinux's package does not fit the third.
    assert (plan["change_due"], plan["kernel"]) == (True, vendor.release(3 if isinstance(vendor, Alma) else 2))
    if isinstance(vendor, Alma):
        assert "lacks its modules" in server.attempt("nvidia", nvidia_stack_kernel=plan["kernel"])["refusal"]
        server.apply("nvidia", **plan["installed_variables"])
    server.apply("nvidia", nvidia_stack_kernel=vendor.release(2))
    assert modules_by_kernel(node) == {vendor.release(1): OLD, vendor.release(2): OLD}
    assert server.statuses(*CHECKS) == ["pass"] * 4


def test_a_newer_driver_comes_with_its_kernel_and_both_go_back(server):
    node, vendor = server.node, server.vendor
    plan = server.apply("nvidia", nvidia_stack_version=LATER, vet=True)
    server.apply("nvidia", nvidia_stack_version=LATER, nvidia_stack_kernel=plan["kernel"])
    assert (modules_by_kernel(node)[vendor.release(3)], has_dkms(node)) == (LATER, False)
    assert server.statuses(*CHECKS, nvidia_stack_version=LATER) == ["pending", "pass", "pass", "pass"]
    if not isinstance(vendor, Alma):
        assert f"set nvidia_stack_kernel to {vendor.release(2)}" in server.attempt("nvidia")["refusal"]
    server.apply("nvidia", **plan["installed_variables"])
    found = modules_by_kernel(node)
    assert (max(found), found[max(found)]) == (vendor.release(2), OLD)
    node.sh(vendor.update)
    assert max(modules_by_kernel(node)) == vendor.release(2)
    assert server.statuses(*CHECKS) == ["pass"] * 4


def test_a_version_with_no_precompiled_modules_is_refused_and_never_built_unasked(server):
    refusal = server.attempt("nvidia", nvidia_stack_version="580.300.01")["refusal"]
    assert "set nvidia_stack_precompiled to never" in refusal
    assert not has_dkms(server.node)


FIXED_DEFAULT = r"""mkdir -p /boot/grub; printf '%s\n' 'set default="mine"' 'menuentry first {' '}' \
    'menuentry mine {' "linux /vmlinuz-$(ls /boot | sed -n 's/^vmlinuz-//p')" '}' > /boot/grub/grub.cfg"""


@pytest.mark.parametrize(
    ("vendor", "keeping", "cause"),
    [
        (Ubuntu(), "apt-mark hold linux-image-9.1.0-1-generic", "you have locked linux-image-9.1.0-1-generic"),
        (
            Rhel(),
            "echo 'kernel*-9.1.0-570.1.1.el9_6' >> /etc/dnf/plugins/versionlock.list",
            "modules of|you have locked kernel",
        ),
        (Ubuntu(), FIXED_DEFAULT, "GRUB_DEFAULT=0"),
    ],
    ids=["held image", "pattern", "fixed default"],
)
def test_however_the_site_keeps_its_kernel_it_stays_and_a_driver_that_needs_another_is_refused(vendor, keeping, cause):
    with new_server(vendor) as server:
        precompiled.install_first(server.node, server.mirror, vendor)
        server.apply("nvidia")
        server.node.sh(keeping)
        precompiled.publish(server.node, server.mirror, vendor, 3)
        assert server.apply("nvidia", vet=True)["change_due"] is False
        assert re.search(cause, server.attempt("nvidia", nvidia_stack_version=LATER, vet=True)["refusal"])
        server.apply("nvidia")
        assert server.apply("nvidia", vet=True)["change_due"] is False
        assert server.statuses(*CHECKS) == ["pass"] * 4


def test_a_host_whose_next_kernel_has_no_modules_is_refused_and_locked_all_the_same():
    with new_server(vendor := Ubuntu()) as server:
        precompiled.install_first(server.node, server.mirror, vendor)
        precompiled.publish(server.node, server.mirror, vendor, 3)
        server.node.sh(vendor.install(f"linux-image-{vendor.release(3)}"))
        assert f"set nvidia_stack_kernel to {vendor.release(2)}" in server.attempt("nvidia")["refusal"]
        assert server.statuses("nvidia.driver_locked", "gpu.next_kernel") == ["pass", "fail"]
        server.node.sh(f"rm -r {MODULES}/nvidia; : > /proc/driver/nvidia/version")
        done = server.apply("nvidia", nvidia_stack_kernel=vendor.release(2), reboot_follows=False)
        assert done["notes"][0]["reason"] == "another kernel needs a reboot"
        assert vendor.release(3) in modules_by_kernel(server.node)


@pytest.mark.parametrize("vendor", [Ubuntu(), Rhel()], ids=["Ubuntu", "Rhel"])
def test_they_are_installed_on_request_and_a_kernel_that_the_site_has_locked_stays(vendor):
    with new_server(vendor) as server:
        node, is_el = server.node, isinstance(vendor, Rhel)
        precompiled.publish(node, server.mirror, vendor, 1)
        node.sh(vendor.install(vendor.first.split()[0] + " python3-dnf-plugin-versionlock" * is_el))
        node.sh("dnf versionlock add kernel-core" if is_el else "apt-mark hold linux-image-generic")
        precompiled.publish(node, server.mirror, vendor, 3)
        server.apply("nvidia", nvidia_stack_precompiled="always")
        assert modules_by_kernel(node) == {vendor.release(1): OLD}
        assert server.apply("nvidia", vet=True)["change_due"] is False
        assert server.attempt("nvidia", nvidia_stack_version=LATER)["refusal"]
        assert modules_by_kernel(node) == {vendor.release(1): OLD}

        node.variables.update(server.mirror.add_nvidia(OLD), nvidia_stack_precompiled="never")
        node.sh(f"mkdir -p /lib/modules/{vendor.release(1)}/build")
        server.attempt("nvidia")
        assert has_dkms(node)
        locks = node.sh("cat /etc/dnf/plugins/versionlock.list" if is_el else "apt-mark showhold").split()
        kernel_locks = [
            each.partition("-0:")[0] for each in locks if each.startswith(("kernel", "linux", "kmod-nvidia-open-5"))
        ]
        assert kernel_locks == ["kernel-core" if is_el else "linux-image-generic"]


def test_upgrade_brings_the_kernel_and_takes_it_back_when_the_node_fails():
    with new_server(Ubuntu()) as server:
        node, vendor = server.node, server.vendor
        precompiled.install_first(node, server.mirror, vendor)
        node.run("harden", "--tags=nvidia_stack")
        precompiled.publish(node, server.mirror, vendor, 3)
        with powered(node):
            failing = f"test ! -e /boot/vmlinuz-{vendor.release(2)}"
            done = node.try_to("upgrade", gpusec_upgrade_verify_command=failing)
            assert (outcomes(done)[node.name][0], modules_by_kernel(node)) == ("failed", {vendor.release(1): OLD})
            done = node.run("upgrade")
        assert f"the kernel {vendor.release(2)}" in said(done)
        assert modules_by_kernel(node) == {vendor.release(1): OLD, vendor.release(2): OLD}
        assert changed(node.run("harden", "--tags=nvidia_stack")) == 0

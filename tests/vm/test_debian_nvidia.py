"""Debian's real NVIDIA packages. `make debian-nvidia` runs this, since the build takes minutes."""

from support.nodes import changed, new_node  # noqa: F401
from support.vendors import grub_menu

MODULES = ("", "-drm", "-modeset", "-peermem", "-uvm")


def test_debians_driver_is_installed_built_signed_and_locked(new_node):  # noqa: F811
    node = new_node(gpu="h100", addon="nvidia-debian")
    # A GPU with no driver yet.
    node.sh("rm -r /usr/bin/nvidia-smi /run/replay/root/sys/module/nvidia* /run/replay/root/proc/driver/nvidia")
    node.sh("apt-get update")
    node.run("harden", "--tags=intrusion_detection")
    version = node.sh("apt-cache madison nvidia-kernel-dkms").split()[2].partition("-")[0]
    # Debian's security archive has only these modules at the libraries' version.
    node.variables = {
        "nvidia_stack_version": version,
        "nvidia_stack_source": "distribution",
        "nvidia_stack_modules": "proprietary",
    }
    with grub_menu(node):
        findings = node.run("harden", "--tags=nvidia_stack").findings(node.name)
    checks = ("nvidia.driver_pin", "nvidia.driver_locked", "gpu.driver_set", "gpu.next_kernel", "gpu.repository_trust")
    print(*(f"{check}: {findings[check]['status']}: {findings[check]['observed']}" for check in checks), sep="\n")
    assert [findings[check]["status"] for check in checks] == ["pending", "pass", "pass", "pass", "pass"]

    kernel = node.sh("ls /lib/modules")
    assert node.sh("dkms status") == f"nvidia-current/{version}, {kernel}, x86_64: installed"
    certificate = node.sh("openssl x509 -inform DER -in /var/lib/dkms/mok.pub -noout -serial").partition("=")[2]
    for suffix in MODULES:
        assert node.sh(f"modinfo -k {kernel} -F sig_key nvidia-current{suffix}").replace(":", "") == certificate
    assert node.can(f"ls /lib/firmware/nvidia/{version}/gsp_ga10x.bin /usr/bin/nvidia-smi")
    held = node.sh("apt-mark showhold").split()
    print("held:", *held)
    assert {"nvidia-kernel-dkms", "firmware-nvidia-gsp", "libcuda1", "libnvidia-ml1", "nvidia-smi"} <= set(held)
    node.assert_no_alarm()
    assert changed(node.run("harden", "--tags=nvidia_stack")) == 0

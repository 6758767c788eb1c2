from ansible_collections.gpusec.hardening.plugins.module_utils._core.efi import (
    EFI_VARIABLES,
    SECURE_BOOT,
    SHIM_VALIDATION_OFF,
)

VARIABLES = {}
GUEST_GPU = "/sys/bus/pci/devices/0000:e1:00.0"


def add(site):
    """The machine comes with the well-kept host, since other areas build on it."""


CASES = [
    ("platform.secure_boot", "fail", lambda s: s.put(f"{EFI_VARIABLES}/{SECURE_BOOT}", b"\x06\0\0\0\0")),
    ("platform.secure_boot", "fail", lambda s: s.put(f"{EFI_VARIABLES}/{SHIM_VALIDATION_OFF}", b"\x06\0\0\0\x01")),
    ("platform.secure_boot", "fail", lambda s: s.delete("/sys/firmware/efi")),
    ("platform.secure_boot", "unknown", lambda s: s.delete(f"{EFI_VARIABLES}/{SECURE_BOOT}")),
    ("platform.secure_boot", "unknown", lambda s: s.put("/.dockerenv")),
    ("platform.secure_boot", "pass", lambda s: (s.put("/.dockerenv"), s.put("/proc/2/comm", "kthreadd\n"))),
    ("platform.lockdown", "fail", lambda s: s.put("/sys/kernel/security/lockdown", "[none] integrity\n")),
    ("platform.lockdown", "unknown", lambda s: s.delete("/sys/kernel/security/lockdown")),
    ("platform.tpm", "fail", lambda s: s.delete("/sys/class/tpm")),
    ("platform.tpm", "fail", lambda s: s.put("/sys/class/tpm/tpm0/tpm_version_major", "1\n")),
    ("platform.tpm", "unknown", lambda s: s.delete("/sys/class")),
    ("platform.iommu", "fail", lambda s: s.delete("/sys/class/iommu/dmar0")),
    ("platform.iommu", "unknown", lambda s: s.spoil("/sys/class/iommu")),
    ("platform.vfio_groups", "fail", lambda s: s.put(f"{GUEST_GPU}/iommu_group/devices/0000:e2:00.0")),
    ("platform.vfio_groups", "fail", lambda s: s.put("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode", "Y\n")),
    ("platform.vfio_groups", "not_applicable", lambda s: s.delete(GUEST_GPU)),
    ("platform.vfio_groups", "unknown", lambda s: s.spoil(f"{GUEST_GPU}/iommu_group")),
    ("platform.usb", "fail", lambda s: s.put("/sys/bus/usb/devices/usb2/authorized_default", "1\n")),
    ("platform.usb", "unknown", lambda s: s.spoil("/sys/bus/usb/devices/usb1/authorized_default")),
    ("platform.thunderbolt", "fail", lambda s: s.put("/sys/bus/thunderbolt/devices/domain0/security", "none\n")),
    ("platform.thunderbolt", "unknown", lambda s: s.spoil("/sys/bus/thunderbolt/devices/domain0/security")),
    ("platform.bmc_access", "fail", lambda s: s.mkdir("/sys/class/ipmi/ipmi0")),
    (
        "platform.bmc_access",
        "fail",
        lambda s: s.put("/sys/firmware/dmi/tables/DMI", b"\x01\x04\0\0maker\0\0\x26\x06\0\0\0\0\0\0"),
    ),
    (
        "platform.bmc_access",
        "pass",
        lambda s: s.put("/sys/firmware/dmi/tables/DMI", b"\x01\x06\0\0\x26\x2a&*\0\0\x7f\x04\0\0\0\0"),
    ),
    ("platform.bmc_access", "unknown", lambda s: s.spoil("/sys/firmware/dmi/tables/DMI")),
    ("platform.kernel_reboot", "pending", lambda s: s.install_kernel("6.1.0-11-amd64")),
    ("platform.kernel_reboot", "unknown", lambda s: s.delete("/boot/grub")),
    ("platform.kernel_reboot", "unknown", lambda s: s.edit("/boot/grub/grub.cfg", "6.1.0-10", "6.1.0-8")),
    ("platform.kernel_reboot", "pass", lambda s: (s.delete("/boot"), s.put("/boot/vmlinuz-6.1.0-10-amd64"))),
    ("platform.kernel_reboot", "pending", lambda s: s.put("/proc/stat", "btime 1000\n")),
    ("platform.kernel_reboot", "fail", lambda s: s.delete("/boot/vmlinuz-6.1.0-10-amd64")),
    ("platform.kernel_reboot", "pass", lambda s: s.put("/boot/vmlinuz-6.1.0-11-rt-amd64")),
    ("platform.kernel_reboot", "fail", lambda s: s.put("/boot/vmlinuz-6.1.0-11-amd64")),
    ("platform.kernel_reboot", "unknown", lambda s: s.delete("/boot")),
    ("platform.bmc_access", "unknown", lambda s: s.delete("/sys/firmware/dmi")),
]

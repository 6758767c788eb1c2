"""Checks for the machine under the GPUs. `harden` fixes none: each needs the firmware's setup or a reboot."""

from __future__ import annotations

from ....module_utils._areas.platform.evidence import Evidence
from ....module_utils._core import smbios
from ....module_utils._core.kernels import newest_like, order
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    FIRMWARE,
    PHYSICAL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    passed,
    passed_if,
    pending,
    unknown,
)

SECURE_BOOT_STATES = {
    "on": "Secure Boot is on",
    "off": "Secure Boot is off",
    "no_uefi": "the host did not boot through UEFI",
    "shim_validation_off": "Secure Boot is on, but shim's validation is turned off",
}


@check(
    "platform.secure_boot",
    "Secure Boot is on",
    "high",
    FIRMWARE,
    expected="The firmware and shim verify what they boot.",
    why="Without it, whoever was once root or at the console can leave a boot loader or kernel that outlasts a reinstall.",
    remedy="Enrol the key that signs the GPU modules first, then turn Secure Boot on in the firmware's setup.",
    controls=("NIST SI-7", "NIST SI-7(9)", "HIPAA 164.308(a)(5)(ii)(B)", "GDPR 32(1)(b)"),
)
def secure_boot(probes: Evidence, _policy: Policy) -> Verdict:
    state = probes["platform"]["secure_boot"]
    return passed_if(state == "on", SECURE_BOOT_STATES[state])


@check(
    "platform.lockdown",
    "The kernel is locked down",
    "medium",
    FIRMWARE,
    expected="Lockdown is integrity or confidentiality.",
    why="Otherwise root can write to the kernel's memory and straight to a GPU's registers, which is how firmware is flashed.",
    remedy="Turn Secure Boot on, or boot with lockdown=integrity. Sign the GPU modules first.",
    controls=("NIST SI-7", "NIST CM-5", "HIPAA 164.308(a)(5)(ii)(B)", "GDPR 32(1)(b)"),
)
def lockdown(probes: Evidence, _policy: Policy) -> Verdict:
    mode = probes["platform"]["lockdown"]
    return passed_if(mode in ("integrity", "confidentiality"), f"lockdown is {mode}")


@check(
    "platform.tpm",
    "The host has a TPM 2.0",
    "medium",
    PHYSICAL,
    expected="The kernel drives a TPM of version 2.",
    why="A TPM records what was booted, and keeps disk keys from a thief who takes the disks.",
    remedy="Turn the TPM on in the firmware's setup, or give the virtual machine one.",
    controls=("NIST SI-7(9)",),
)
def tpm(probes: Evidence, _policy: Policy) -> Verdict:
    versions = probes["platform"]["tpm_versions"]
    if "2" in versions:
        return passed("TPM 2.0")
    if None in versions:
        return unknown("there is a TPM, but this kernel does not give its version")
    return failed("the TPM is of version 1.2" if versions else "there is no TPM")


@check(
    "platform.iommu",
    "An IOMMU is on",
    "medium",
    PHYSICAL,
    expected="The kernel drives an IOMMU.",
    why="With none, any device, a GPU with altered firmware included, can read and write all memory.",
    remedy="Turn VT-d or AMD-Vi on and boot with `intel_iommu=on iommu=pt`. Measure multi-GPU speed afterwards.",
    controls=("NIST SI-16", "GDPR 32(1)(b)"),
)
def iommu(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["platform"]["iommu"]
    if not found["units"]:
        return failed("the kernel drives no IOMMU")
    return passed(
        "on" + (", in pass-through mode, so it confines only devices given to guests" if found["passthrough"] else "")
    )


@check(
    "platform.vfio_groups",
    "A passed-through GPU is alone in its IOMMU group",
    "high",
    DRIVER,
    expected="Each GPU bound to vfio-pci shares its group only with its own functions and with bridges.",
    why="Devices in one group can reach each other, so a guest's GPU could attack the host's or another guest's device.",
    remedy="Turn ACS on or move the card, and take VFIO's unsafe options off.",
    controls=("NIST SC-39", "GDPR 32(1)(b)"),
)
def vfio_groups(probes: Evidence, _policy: Policy) -> Verdict:
    vfio = probes["platform"]["vfio"]
    if not vfio["groups"]:
        raise NotApplicable("no GPU is bound to vfio-pci")
    offences = [f"VFIO runs with {option}" for option in vfio["unsafe"]]
    for address, members in vfio["groups"].items():
        if members is None:
            offences.append(f"{address} is in no IOMMU group")
        elif strangers := [member for member in members if member[:-1] != address[:-1]]:
            offences.append(f"{address} shares its group with {some(strangers)}")
    return none_of(offences, "each is alone")


@check(
    "platform.usb",
    "New USB devices are refused",
    "low",
    PHYSICAL,
    expected="No USB controller authorises a new device by default.",
    why="A device plugged in at the rack can act as a keyboard or a network card, or carry data away.",
    remedy="Run USBGuard with the BMC's virtual keyboard allowed, or boot with usbcore.authorized_default=2.",
    controls=("NIST SC-41", "NIST MP-7", "HIPAA 164.310(d)(1)", "GDPR 32(1)(b)"),
)
def usb(probes: Evidence, _policy: Policy) -> Verdict:
    controllers = probes["platform"]["usb"]
    if not controllers:
        raise NotApplicable("the kernel drives no USB controller")
    admitting = [name for name, admits in controllers.items() if admits]
    return failed(f"any device is let in on {some(admitting)}") if admitting else passed("new devices need authorising")


@check(
    "platform.thunderbolt",
    "Thunderbolt devices need approval",
    "medium",
    PHYSICAL,
    expected="No Thunderbolt domain has the security level none.",
    why="A Thunderbolt device joins the PCI bus, where it can reach memory.",
    remedy="Set the security level to user, secure or DisplayPort-only in the firmware's setup.",
    controls=("NIST SC-41", "GDPR 32(1)(b)"),
)
def thunderbolt(probes: Evidence, _policy: Policy) -> Verdict:
    domains = probes["platform"]["thunderbolt"]
    if not domains:
        raise NotApplicable("the kernel drives no Thunderbolt controller")
    seen = some([f"{name} is at level {level}" for name, level in domains.items()])
    if "none" not in domains.values() and {None, "unknown"} & set(domains.values()):
        return unknown(seen)
    return passed_if("none" not in domains.values(), seen)


@check(
    "platform.bmc_access",
    "The host has no path to its BMC",
    "medium",
    FIRMWARE,
    expected="The host has no IPMI device and no Redfish host interface.",
    why="Through either, root on the host can add a BMC account with no password asked, and flash firmware that outlasts the tenant.",
    remedy="Turn the KCS and host interfaces off in the BMC. Blocking ipmi_si hides the path but leaves it open to root.",
    controls=("NIST CM-7", "NIST SI-7(10)", "GDPR 32(1)(b)"),
)
def bmc_access(probes: Evidence, _policy: Policy) -> Verdict:
    bmc = probes["platform"]["bmc"]
    if bmc["ipmi_devices"]:
        return failed(f"the BMC answers in band as {some(bmc['ipmi_devices'])}")
    if bmc["smbios_types"]:
        return failed(
            f"the firmware offers the host {'a Redfish' if smbios.REDFISH in bmc['smbios_types'] else 'an IPMI'} interface"
        )
    return passed("the kernel has no IPMI device, and the firmware offers no interface")


@check(
    "platform.kernel_reboot",
    "The newest installed kernel is running",
    "medium",
    DRIVER,
    expected="No newer kernel of the same flavour waits in /boot, and the boot loader starts the running one.",
    why="A kernel's security fixes do nothing until it is booted.",
    remedy="Check that the GPU module is built for the new kernel, and that the boot loader starts it. Then drain the host and reboot it.",
    controls=("NIST SI-2", "HIPAA 164.308(a)(1)(ii)(B)", "GDPR 32(1)(b)"),
)
def kernel_reboot(probes: Evidence, _policy: Policy) -> Verdict:
    kernels = probes["platform"]["kernels"]
    running = kernels["running"]
    if running not in kernels["installed"] and order(running) >= max(map(order, kernels["installed"])):
        return failed(f"{running} is running but is not in /boot, so no update reaches it")
    coming = kernels.get("next") or newest_like(running, kernels["installed"])
    newest = newest_like(coming, kernels["installed"])
    if order(newest) > order(coming):
        return failed(f"{newest} is installed, but the boot loader starts {coming}")
    if order(coming) > order(running):
        return pending(f"{running} is running, and {coming} is installed")
    if coming != running and running in kernels["installed"]:
        return pending(f"{running} is running, and the boot loader starts {coming}")
    if kernels["replaced_since_boot"]:
        return pending(f"{kernels['running']} was installed anew after this boot")
    if kernels["running"] not in kernels["installed"]:
        return failed(f"{kernels['running']} is running but is not in /boot, so no update reaches it")
    return passed(f"{kernels['running']} is running")

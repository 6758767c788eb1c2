import json
from pathlib import Path

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware import recording
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import firmware
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware.policy import narrow_to_host
from support.bundles import only_packages
from support.fakes import AMD_DEVICE, NVIDIA_DEVICE

UPDATE = {"name": "vbios", "method": "fwupd", "bundle": "b", "signature": "s", "key": "k", "sha256": "a" * 64}
VARIABLES = {
    "gpu_firmware_baseline": str(Path(__file__).parents[2] / "data/firmware-baseline.yml"),
    "gpu_firmware_deep_audit": True,
    "gpu_firmware_updates": [{**UPDATE, "fingerprints": ["A" * 40]}],
}
GSP = "/lib/firmware/nvidia/580.178.04/gsp_ga10x.bin"
SECOND_AMD = "/sys/bus/pci/devices/0000:c2:00.0"


def recorded(state, **more):
    entry = {"sha256": UPDATE["sha256"], "state": state, "detail": "a power cycle", "boot": None, **more}
    return lambda s: s.put(firmware.PATH, json.dumps({"schema_version": 1, "updates": {"vbios": entry}}))


def dpkg_finds(line=""):
    return lambda s: s.put("/usr/bin/dpkg", f"#!/bin/sh\n[ $1 = --verify ] && echo '{line}' || echo {GSP}\n", 0o755)


def add(site):
    narrow_to_host(site.policy, "node")
    recorded("active")(site)
    recording.note_boards(Enforcement(site.host))
    site.put(GSP)
    dpkg_finds()(site)


def vbios(version):
    return lambda s: s.put(f"{AMD_DEVICE}/vbios_version", version)


def second_amd_gpu(version):
    def change(site):
        site.policy["gpu_firmware_baseline"] = ""
        for name in ("vendor", "class", "uevent"):
            site.put(f"{SECOND_AMD}/{name}", site.read(f"{AMD_DEVICE}/{name}"))
        site.put(f"{SECOND_AMD}/vbios_version", version)

    return change


def no_baseline(site):
    site.policy["gpu_firmware_baseline"] = ""


def broken_smi(site):
    site.script("nvidia-smi", "echo Unknown Error; exit 255")


def every_gpu_gone(site):
    for path in ("/sys/bus/pci/devices", "/proc/driver/nvidia/gpus"):
        site.delete(path)
        site.mkdir(path)
    (site.bin / "nvidia-smi").unlink()


CASES = [
    *[(f"firmware.{name}", "unknown", no_baseline) for name in ("baseline", "downgrade", "inventory")],
    ("firmware.baseline", "fail", vbios("113-M3000100-103")),
    ("firmware.baseline", "fail", lambda s: s.edit(f"{NVIDIA_DEVICE}/uevent", "10DE:2330", "10DE:2331")),
    ("firmware.baseline", "fail", lambda s: s.put("/sys/module/nvidia/version", "580.180.01")),
    ("firmware.baseline", "unknown", broken_smi),
    ("firmware.downgrade", "fail", vbios("113-M3000100-099")),
    ("firmware.downgrade", "pass", vbios("113-M3000100-103")),
    ("firmware.inventory", "fail", lambda s: s.put(f"{AMD_DEVICE}/serial_number", "1")),
    ("firmware.inventory", "fail", lambda s: s.delete(AMD_DEVICE)),
    ("firmware.inventory", "fail", every_gpu_gone),
    ("firmware.inventory", "fail", lambda s: s.policy["gpu_firmware_baseline"]["gpus"].pop()),
    ("firmware.inventory", "fail", lambda s: narrow_to_host(s.policy, "a new host")),
    ("firmware.inventory", "unknown", lambda s: s.edit(f"{AMD_DEVICE}/uevent", "amdgpu", "vfio-pci")),
    ("firmware.inventory", "unknown", lambda s: s.spoil("/sys/bus/pci/devices")),
    ("firmware.peers", "fail", second_amd_gpu("113-M3000100-103")),
    ("firmware.peers", "pass", second_amd_gpu("113-M3000100-102")),
    ("firmware.peers", "not_applicable", no_baseline),
    ("firmware.peers", "unknown", lambda s: s.spoil(f"{AMD_DEVICE}/vbios_version")),
    ("firmware.files", "fail", dpkg_finds(f"??5??????   {GSP}")),
    ("firmware.files", "fail", lambda s: s.put(GSP.replace("firmware", "firmware/updates"))),
    ("firmware.files", "unknown", lambda s: s.policy.update(gpu_firmware_deep_audit=False)),
    (
        "firmware.files",
        "unknown",
        lambda s: only_packages(s, {"nvidia-container-toolkit": "1.20.1-1", "amdgpu-dkms": "1"}),
    ),
    ("firmware.updates", "fail", recorded("active", sha256="b" * 64)),
    ("firmware.updates", "unknown", vbios("113-M3000100-099")),
    ("firmware.updates", "unknown", lambda s: s.put(f"{AMD_DEVICE}/serial_number", "1")),
    ("firmware.updates", "unknown", second_amd_gpu("113-M3000100-099")),
    ("firmware.updates", "unknown", lambda s: s.delete(firmware.BOARDS)),
    ("firmware.updates", "fail", recorded("failed")),
    ("firmware.updates", "pending", recorded("staged")),
    ("firmware.updates", "unknown", recorded("flashing")),
    ("firmware.updates", "unknown", lambda s: s.put(firmware.PATH, "{")),
]

from support.fakes import AMD_DEVICE

VARIABLES = {}
PARAMS = "/proc/driver/nvidia/params"


def add(site):
    """The GPUs come with the well-kept host, since most areas need them."""


def open_driver(s):
    s.edit(PARAMS, "DeviceFileMode: 432", "DeviceFileMode: 438")


def open_counters(s):
    s.edit(PARAMS, "AdminOnly: 1", "AdminOnly: 0")


def broken_smi(s):
    s.script("nvidia-smi", "echo Insufficient Permissions; exit 4")


CASES = [
    ("gpu.device_access", "fail", lambda s: s.put("/dev/nvidia-uvm", mode=0o666)),
    ("gpu.device_access", "fail", lambda s: s.put("/dev/dri/renderD128", mode=0o664)),
    ("gpu.device_access", "fail", lambda s: s.policy.update(gpu_isolation_device_group="gpu")),
    ("gpu.device_access", "fail", open_driver),
    ("gpu.device_access", "pending", lambda s: (open_driver(s), s.option("nvidia NVreg_DeviceFileMode=0660"))),
    ("gpu.device_access", "unknown", lambda s: s.spoil(PARAMS)),
    ("gpu.device_access", "unknown", lambda s: (s.delete("/dev"), s.mkdir("/dev"))),
    ("gpu.ecc", "fail", lambda s: s.smi(("_ecc>Enabled", "_ecc>Disabled"))),
    ("gpu.ecc", "fail", lambda s: s.put(f"{AMD_DEVICE}/ras/features", "feature mask: 0x000000fe\n")),
    ("gpu.ecc", "pending", lambda s: s.smi(("<current_ecc>Enabled", "<current_ecc>Disabled"))),
    ("gpu.ecc", "unknown", broken_smi),
    ("gpu.ecc", "unknown", lambda s: s.spoil(f"{AMD_DEVICE}/ras/features")),
    ("gpu.driver_loaded", "fail", lambda s: s.modinfo("595.91.07")),
    ("gpu.driver_loaded", "fail", lambda s: s.script("nvidia-smi", "echo Driver/library version mismatch; exit 18")),
    ("gpu.driver_loaded", "unknown", lambda s: (s.bin / "modinfo").unlink()),
    ("gpu.driver_loaded", "pass", lambda s: ((s.bin / "modinfo").unlink(), s.delete(AMD_DEVICE))),
    ("gpu.driver_loaded", "unknown", lambda s: ((s.bin / "modinfo").unlink(), s.delete(AMD_DEVICE), broken_smi(s))),
    ("gpu.module_signatures", "fail", lambda s: s.put("/sys/module/nvidia_uvm/taint", "OE\n")),
    ("gpu.module_signatures", "fail", lambda s: s.delete("/sys/module/module")),
    ("gpu.module_signatures", "unknown", lambda s: s.spoil("/sys/module/nvidia/taint")),
    ("nvidia.profiling", "fail", open_counters),
    (
        "nvidia.profiling",
        "pending",
        lambda s: (open_counters(s), s.option("nvidia-current NVreg_RestrictProfilingToAdminUsers=1")),
    ),
    (
        "nvidia.profiling",
        "fail",
        lambda s: (open_counters(s), s.option("nvidia NVreg_RestrictProfilingToAdminUsers=1", after_boot=False)),
    ),
    (
        "nvidia.profiling",
        "fail",
        lambda s: (
            open_counters(s),
            s.option("nvidia NVreg_RestrictProfilingToAdminUsers=1"),
            s.put("/proc/cmdline", "ro nvidia.NVreg_RestrictProfilingToAdminUsers=0"),
        ),
    ),
    ("nvidia.profiling", "unknown", lambda s: s.delete(PARAMS)),
    (
        "nvidia.mps_shared",
        "fail",
        lambda s: s.process(40, "nvidia-cuda-mps-control", arguments=["-d", "-multiuser-server"]),
    ),
    ("nvidia.mps_shared", "fail", lambda s: (s.process(40, "nvidia-cuda-mps-server"), s.two_users())),
    ("nvidia.mps_shared", "pass", lambda s: s.process(40, "nvidia-cuda-mps-server")),
    ("nvidia.mps_shared", "pass", lambda s: s.spoil("/proc/21/fd")),
    ("nvidia.mps_shared", "unknown", lambda s: s.delete("/proc/1")),
    ("nvidia.mig", "fail", lambda s: s.two_users()),
    ("nvidia.mig", "pass", lambda s: (s.two_users(), s.smi(("_mig>Disabled", "_mig>Enabled")))),
    ("nvidia.mig", "fail", lambda s: s.policy.update(gpu_isolation_mig="enabled")),
    (
        "nvidia.mig",
        "pending",
        lambda s: (
            s.policy.update(gpu_isolation_mig="enabled"),
            s.smi(("<pending_mig>Disabled", "<pending_mig>Enabled")),
        ),
    ),
    (
        "nvidia.mig",
        "fail",
        lambda s: (
            s.put("/proc/driver/nvidia/capabilities/mig/config", "DeviceFileMinor: 1\n"),
            s.put("/dev/nvidia-caps/nvidia-cap1", mode=0o444),
        ),
    ),
    ("nvidia.mig", "unknown", broken_smi),
    ("nvidia.compute_mode", "fail", lambda s: s.policy.update(gpu_isolation_compute_mode="prohibited")),
    ("nvidia.compute_mode", "not_applicable", lambda s: s.policy.update(gpu_isolation_compute_mode="keep")),
    ("nvidia.compute_mode", "unknown", broken_smi),
    ("nvidia.inforom", "fail", lambda s: s.nvml_answers(14)),
    ("nvidia.inforom", "unknown", lambda s: s.nvml_answers(15)),
    ("amd.process_isolation", "fail", lambda s: s.put(f"{AMD_DEVICE}/enforce_isolation", "1 0\n")),
    ("amd.process_isolation", "fail", lambda s: s.put(f"{AMD_DEVICE}/enforce_isolation", "3 3\n")),
    ("amd.process_isolation", "fail", lambda s: s.delete(f"{AMD_DEVICE}/enforce_isolation")),
    (
        "amd.process_isolation",
        "pending",
        lambda s: (s.put(f"{AMD_DEVICE}/enforce_isolation", "0\n"), s.option("amdgpu enforce_isolation=1")),
    ),
    ("amd.process_isolation", "unknown", lambda s: s.spoil(f"{AMD_DEVICE}/enforce_isolation")),
    ("amd.process_isolation", "not_applicable", lambda s: s.delete(AMD_DEVICE)),
    ("amd.process_isolation", "unknown", lambda s: s.spoil("/sys/bus/pci/devices")),
    ("amd.isolation_firmware", "fail", lambda s: s.put(f"{AMD_DEVICE}/fw_version/mec_fw_version", "0x00000098\n")),
    ("amd.isolation_firmware", "pass", lambda s: s.put(f"{AMD_DEVICE}/fw_version/mec_fw_version", "0x00000099\n")),
    ("amd.isolation_firmware", "fail", lambda s: s.put(f"{AMD_DEVICE}/fw_version/mec_fw_version", "0x00008093\n")),
    ("amd.isolation_firmware", "unknown", lambda s: s.edit(f"{AMD_DEVICE}/uevent", "74A1", "75A0")),
    ("amd.isolation_firmware", "unknown", lambda s: s.spoil(f"{AMD_DEVICE}/fw_version")),
    ("nvidia.mps_shared", "unknown", lambda s: s.put("/.dockerenv")),
    (
        "nvidia.mig",
        "fail",
        lambda s: [
            s.process(70 + n, "python", holds=["/dev/nvidia0"], cgroup=f"/docker/{str(n) * 64}") for n in (1, 2)
        ],
    ),
]

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.kernel_hardening.probe import CPU_FLAWS
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.kernel_hardening.sysctls import RULES, path_of

VARIABLES = {}
BUILT_IN = "/lib/modules/6.1.0-10-amd64/modules.builtin"
PATTERN = "/proc/sys/kernel/core_pattern"
NESTED = "/sys/module/kvm_intel/parameters/nested"
SYSTEMD = "|/usr/lib/systemd/systemd-coredump %P %u"
CHECKS = [f"kernel.{name}" for name in ("modules", "sysctls", "core_dumps", "cpu_mitigations", "nested_kvm")]


def add(site):
    site.put(BUILT_IN, "kernel/fs/ext4/ext4.ko\n")
    # Which spares each test twenty-five calls of modprobe.
    site.put("/proc/sys/kernel/modules_disabled", "1\n")
    for name, rule in RULES.items():
        site.put(path_of(name), f"{rule.wanted}\n")
    site.put(PATTERN, "core\n")
    site.put(f"{CPU_FLAWS}/meltdown", "Not affected\n")
    site.put(f"{CPU_FLAWS}/spectre_v2", "Mitigation: Enhanced / Automatic IBRS; IBPB: conditional; BHI: BHI_DIS_S\n")
    site.put(NESTED, "N\n")


def modprobe(of_sctp):
    def change(site):
        site.put("/proc/sys/kernel/modules_disabled", "0\n")
        site.script(
            "modprobe", f'[ "$2" = sctp ] && {{ {of_sctp}; exit; }}; echo "FATAL: Module $2 not found" >&2; exit 1'
        )

    return change


def built_in(options="", **policy):
    return lambda s: (
        s.put(BUILT_IN, "kernel/crypto/algif_aead.ko\n"),
        s.put("/proc/cmdline", options),
        s.policy.update(policy),
    )


def dump(path, mode, folder_mode=0o755):
    return lambda s: (s.put(path, mode=mode), s.at("/var/crash").chmod(0o1777), s.at(path).parent.chmod(folder_mode))


def cpu(said):
    return lambda s: s.put(f"{CPU_FLAWS}/spectre_v2", said)


CUDA_DUMPS = "export CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1\n"
CASES = [
    *[(name, "unknown", lambda s: s.put("/run/systemd/container")) for name in CHECKS],
    ("kernel.modules", "fail", lambda s: s.put("/proc/modules", "esp4 28672 0 - Live 0x0\n")),
    ("kernel.modules", "fail", modprobe("echo insmod /lib/modules/6/kernel/net/sctp/sctp.ko.xz")),
    ("kernel.modules", "fail", modprobe("echo install /sbin/modprobe --ignore-install sctp")),
    ("kernel.modules", "fail", modprobe("echo insmod /lib/sctp.ko; echo install /bin/false")),
    ("kernel.modules", "pass", modprobe("echo insmod /lib/udp_tunnel.ko; echo 'install /bin/false '")),
    ("kernel.modules", "unknown", modprobe("exit 1")),
    ("kernel.modules", "fail", built_in()),
    ("kernel.modules", "pass", built_in("ro initcall_blacklist=other_init,algif_aead_init")),
    ("kernel.modules", "pass", built_in(kernel_hardening_allowed_modules=["algif-aead"])),
    ("kernel.modules", "unknown", lambda s: s.delete(BUILT_IN)),
    ("kernel.sysctls", "fail", lambda s: s.put(path_of("kernel.kptr_restrict"), "0\n")),
    ("kernel.sysctls", "pass", lambda s: s.put(path_of("kernel.kptr_restrict"), "2\n")),
    ("kernel.sysctls", "fail", lambda s: s.put("/etc/sysctl.d/99-site.conf", "-kernel/dmesg_restrict=0\n")),
    ("kernel.sysctls", "fail", lambda s: s.put("/etc/sysctl.d/99-site.conf", "fs.protected_* = 0\n")),
    ("kernel.sysctls", "pass", lambda s: s.put("/etc/sysctl.d/99-site.conf", "# kernel.dmesg_restrict=0\n")),
    ("kernel.sysctls", "unknown", lambda s: s.spoil(path_of("fs.suid_dumpable"))),
    ("kernel.core_dumps", "fail", lambda s: s.put(PATTERN, "|/usr/share/apport/apport -p%p")),
    ("kernel.core_dumps", "pass", lambda s: s.put(PATTERN, SYSTEMD)),
    (
        "kernel.core_dumps",
        "fail",
        lambda s: (s.put(PATTERN, SYSTEMD), s.put("/etc/systemd/coredump.conf", "[Coredump]\nStorage=journal\n")),
    ),
    ("kernel.core_dumps", "unknown", lambda s: s.put(PATTERN, "|/opt/collect --token=PLANTED")),
    ("kernel.core_dumps", "unknown", lambda s: s.put(PATTERN, "@/run/dumps.socket")),
    ("kernel.core_dumps", "fail", lambda s: s.policy.update(kernel_hardening_discard_core_dumps=True)),
    ("kernel.core_dumps", "fail", dump("/var/crash/202001/vmcore", 0o644)),
    ("kernel.core_dumps", "pass", dump("/var/crash/202001/vmcore", 0o644, 0o700)),
    ("kernel.core_dumps", "pass", dump("/var/crash/core.7", 0o600)),
    ("kernel.core_dumps", "fail", lambda s: s.put("/etc/profile.d/cuda.sh", CUDA_DUMPS)),
    (
        "kernel.core_dumps",
        "pass",
        lambda s: s.put("/etc/profile.d/cuda.sh", f"{CUDA_DUMPS}CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory"),
    ),
    ("kernel.cpu_mitigations", "fail", cpu("Vulnerable")),
    ("kernel.cpu_mitigations", "fail", cpu("Mitigation: Enhanced / Automatic IBRS; BHI: Vulnerable")),
    ("kernel.cpu_mitigations", "fail", cpu("Mitigation: Clear CPU buffers; SMT vulnerable")),
    ("kernel.cpu_mitigations", "fail", lambda s: s.put("/proc/cmdline", "ro mitigations=off")),
    ("kernel.cpu_mitigations", "unknown", cpu("Unknown: Dependent on hypervisor status")),
    ("kernel.cpu_mitigations", "unknown", lambda s: s.delete(CPU_FLAWS)),
    ("kernel.nested_kvm", "fail", lambda s: s.put(NESTED, "Y\n")),
    ("kernel.nested_kvm", "fail", lambda s: s.put("/sys/module/kvm_amd/parameters/nested", "1\n")),
    ("kernel.nested_kvm", "not_applicable", lambda s: s.delete("/sys/module/kvm_intel")),
]

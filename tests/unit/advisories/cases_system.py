"""The kernel, the basic packages, Slurm, CUDA, DCGM and the adapters, against the made-up table."""

import email.utils
import json
import shlex

from support.bundles import program

VARIABLES = {}
RUNNING, NEWER = "6.1.0-10-amd64", "6.1.0-11-amd64"
# By name, the version and the source package.
PACKAGES = {
    f"linux-image-{RUNNING}": ("6.1.38-2", "linux-signed-amd64"),
    "libc6": ("2.36-9+deb12u9", "glibc"),
    "openssh-server": ("1:9.2p1-2+deb12u5", "openssh"),
    "sudo": ("1.9.13p3-1+deb12u2", "sudo"),
}
LISTS = "/var/lib/apt/lists/mirror_dists_bookworm-security_"
INDEX = f"{LISTS}main_binary-amd64_Packages"
# The two functions of the fabric's card.
ADAPTER, TWIN = "/sys/bus/pci/devices/0000:3b:00.0", "/sys/bus/pci/devices/0000:3b:00.1"
STALE_CHECKS = [
    *("kernel.advisories", "packages.advisories", "slurm.advisories"),
    *("nvidia.cuda_advisories", "nvidia.dcgm_advisories", "fabric.adapter_advisories"),
]


def install(site, **changes):
    """Beside the packages of gpu_stack. An underscore in a name stands for a dash."""
    wanted = {**PACKAGES, **{name.replace("_", "-"): each for name, each in changes.items()}}
    rows = [
        f"{name}\t{each[0]}\tamd64\t{each[1]}\t{each[0]}\tinstall ok installed" for name, each in wanted.items() if each
    ]
    site.script("dpkg-query", f"{site.path('/usr/bin/dpkg-query')} && echo " + shlex.quote("\n".join(rows)))


def booted(site, version):
    site.put("/proc/sys/kernel/version", f"#1 SMP PREEMPT_DYNAMIC Debian {version} (2020-01-01)\n")


def index(site, date=None, sudo="1.9.13p3-1+deb12u2"):
    site.put(f"{LISTS}InRelease", f"Suite: stable-security\nDate: {date or email.utils.formatdate(usegmt=True)}\n")
    site.put(INDEX, f"Package: other\nVersion: 9\n\nPackage: sudo\nSource: sudo\nVersion: {sudo}\n")


def adapter(site, firmware):
    for number, function in enumerate((ADAPTER, TWIN)):
        site.put(f"{function}/infiniband/mlx5_{number}/fw_ver", f"{firmware}\n")


def add(site):
    install(site)
    booted(site, "6.1.38-2")
    index(site)
    site.script("apt-get", f"printf '{INDEX}\\tbookworm-security\\tmain/binary-amd64/Packages\\n'")
    program(site, "/usr/local/sbin/munged", "munge-0.5.18 (2026-02-10)")
    site.put("/usr/local/cuda-13.4/version.json", json.dumps({"cuda": {"version": "13.4.2"}}))
    program(site, "/usr/bin/dcgm-exporter", "DCGM Exporter version 4.5.3-4.8.2")
    adapter(site, "28.43.8002")


def packages(**changes):
    return lambda s: install(s, **changes)


def behind(then=lambda _site: None):
    return lambda s: (
        install(s, **{f"linux-image-{RUNNING}": ("6.1.37-1", "linux-signed-amd64")}),
        booted(s, "6.1.37-1"),
        then(s),
    )


def newer_kernel(default=NEWER, version="6.1.38-2"):
    def change(site):
        site.install_kernel(NEWER)
        if default:
            site.install_kernel(default)
        else:
            site.delete("/boot/grub")
        versions = {RUNNING: "6.1.37-1", NEWER: version}
        install(site, **{f"linux-image-{name}": (each, "linux-signed-amd64") for name, each in versions.items()})

    return behind(change)


def backport(site):
    install(site, **{f"linux-image-{RUNNING}": ("6.12.57-1~bpo12+1", "linux-signed-amd64")})
    booted(site, "6.12.57-1~bpo12+1")


def daemon(pid, name, path, uid=0, maps="", **more):
    def change(site):
        site.process(pid, name, uid=uid, **more)
        site.at(f"/proc/{pid}/exe").symlink_to(path)
        site.put(f"/proc/{pid}/maps", maps)

    return change


def slurm_under_opt(version, uid, mode=0o755):
    def change(site):
        program(site, "/opt/slurm/sbin/slurmctld", f"slurm {version}")
        for folder in ("/", "/opt", "/opt/slurm"):
            site.at(folder).chmod(0o755)
        site.at("/opt/slurm/sbin").chmod(mode)
        daemon(90, "slurmctld", "/opt/slurm/sbin/slurmctld", uid)(site)

    return change


def debians_munge(version):
    def change(site):
        site.delete("/usr/local/sbin/munged")
        program(site, "/usr/sbin/munged", "munge-0.5.15 (2022-06-22)")
        install(site, munge=(version, "munge"))

    return change


def exporter_in_a_pod(dcgm, built_in):
    def change(site):
        site.put("/pod/dcgm-exporter", f"\0{built_in}\0")
        library = f"7f00-7f01 r-xp 0 0:0 1 /usr/lib/libdcgm.so.{dcgm}\n"
        daemon(91, "dcgm-exporter", site.at("/pod/dcgm-exporter"), maps=library, cgroup=f"/kubepods/{'a' * 64}")(site)

    return change


def cuda_header(number, **changes):
    def change(site):
        site.delete("/usr/local/cuda-13.4")
        site.put("/usr/local/cuda/include/cuda.h", f"#define CUDA_VERSION {number}\n")
        install(site, **changes)

    return change


CASES = [
    *[(name, "unknown", lambda s: s.policy.update(gpusec_advisories_max_age_days=45)) for name in STALE_CHECKS],
    ("kernel.advisories", "fail", behind()),
    ("kernel.advisories", "fail", behind(lambda s: s.policy.update(gpusec_advisories_max_age_days=45))),
    ("kernel.advisories", "pending", newer_kernel()),
    ("kernel.advisories", "fail", newer_kernel(default=RUNNING)),
    ("kernel.advisories", "fail", newer_kernel(default=None)),
    ("kernel.advisories", "fail", newer_kernel(version="6.1.38-1")),
    # The package was replaced under the same name.
    ("kernel.advisories", "pending", lambda s: booted(s, "6.1.38-1")),
    ("kernel.advisories", "unknown", behind(lambda s: s.put("/sys/kernel/livepatch/fix_1/enabled", "1\n"))),
    ("kernel.advisories", "fail", behind(lambda s: s.put("/sys/kernel/livepatch/fix_1/enabled", "0\n"))),
    ("kernel.advisories", "unknown", lambda s: s.put("/proc/sys/kernel/version", "#1 SMP Mon Jan 1")),
    ("kernel.advisories", "unknown", packages(**{f"linux-image-{RUNNING}": None})),
    ("kernel.advisories", "unknown", packages(**{f"linux-image-{RUNNING}": ("6.1.38-2", "linux-upstream")})),
    ("kernel.advisories", "unknown", backport),
    ("kernel.advisories", "unknown", lambda s: booted(s, "6.12.57-1")),
    ("kernel.advisories", "unknown", lambda s: s.put("/run/systemd/container")),
    ("kernel.advisories", "unknown", lambda s: s.put("/etc/os-release", "ID=debian\nVERSION_ID=13\n")),
    ("kernel.advisories", "unknown", lambda s: s.put("/etc/os-release", "ID=centos\nVERSION_ID=9\n")),
    ("packages.advisories", "fail", packages(sudo=("1.9.13p3-1+deb12u1", "sudo"))),
    ("packages.advisories", "fail", packages(sudo=("1.9.13p3-1+deb12u1", "sudo"), libc6=("2.41-1~bpo12+1", "glibc"))),
    ("packages.advisories", "unknown", packages(openssh_server=("1:10.0p1-7~bpo12+1", "openssh"))),
    ("packages.advisories", "unknown", lambda s: program(s, "/usr/local/bin/podman", "")),
    ("packages.advisories", "unknown", daemon(92, "sshd", "/opt/ssh/sbin/sshd")),
    ("packages.advisories", "pass", daemon(92, "sshd", "/home/ann/sshd", uid=1000)),
    ("packages.advisories", "pending", daemon(92, "sshd", "/usr/sbin/sshd (deleted)")),
    (
        "packages.advisories",
        "pending",
        daemon(92, "cron", "/usr/sbin/cron", maps="0-1 r 0 0 1 /usr/lib/libc.so.6 (deleted)\n"),
    ),
    ("packages.security_updates", "fail", lambda s: index(s, sudo="1.9.13p3-1+deb12u3")),
    ("packages.security_updates", "fail", lambda s: index(s, "Wed, 01 Jan 2020 00:00:00 UTC", "2")),
    ("packages.security_updates", "unknown", lambda s: index(s, "Wed, 01 Jan 2020 00:00:00 UTC")),
    ("packages.security_updates", "unknown", lambda s: s.delete(f"{LISTS}InRelease")),
    ("packages.security_updates", "unknown", lambda s: s.delete(INDEX)),
    ("packages.security_updates", "unknown", lambda s: s.script("apt-get", "")),
    ("slurm.advisories", "fail", lambda s: program(s, "/usr/local/sbin/munged", "munge-0.5.17")),
    ("slurm.advisories", "fail", slurm_under_opt("25.05.8", 1005)),
    ("slurm.advisories", "pass", slurm_under_opt("26.11.0", 64030)),
    # Others could have put that program there, so root does not run it.
    ("slurm.advisories", "unknown", slurm_under_opt("25.05.8", 64030, 0o777)),
    ("slurm.advisories", "pass", slurm_under_opt("25.05.8", 1005, 0o777)),
    ("slurm.advisories", "pass", lambda s: (daemon(93, "slurmd", "/usr/sbin/slurmd")(s), s.mkdir("/proc/93/root"))),
    ("slurm.advisories", "pending", daemon(93, "munged", "/usr/local/sbin/munged (deleted)", uid=101)),
    ("slurm.advisories", "fail", debians_munge("0.5.15-2")),
    ("slurm.advisories", "pass", debians_munge("0.5.15-2+deb12u1")),
    ("nvidia.cuda_advisories", "fail", lambda s: s.put("/opt/cuda-12.8/lib64/libcudart.so.12.8.90")),
    ("nvidia.cuda_advisories", "fail", cuda_header(13000, cuda_libraries_13_0=("13.0.2-1", "cuda"))),
    (
        "nvidia.cuda_advisories",
        "fail",
        lambda s: program(s, "/usr/local/bin/nvcc", "Cuda compilation tools, release 12.4, V12.4.131"),
    ),
    ("nvidia.cuda_advisories", "fail", lambda s: s.put("/opt/cuda/11.0/version.txt", "CUDA Version 11.0.228\n")),
    (
        "nvidia.cuda_advisories",
        "fail",
        lambda s: s.put("/opt/site/software/CUDA/12.1.1/include/cuda.h", "#define CUDA_VERSION 12010\n"),
    ),
    ("nvidia.cuda_advisories", "fail", lambda s: (cuda_header(12040)(s), s.put("/opt/cuda/bin/nvcc"))),
    ("nvidia.cuda_advisories", "unknown", cuda_header(13040)),
    ("nvidia.cuda_advisories", "fail", cuda_header(13040, cuda_libraries_13_4=("13.4.1-1", "cuda"))),
    (
        "nvidia.cuda_advisories",
        "pass",
        cuda_header(
            13040, cuda_libraries_13_4=("13.4.2-1", "cuda"), cuda_toolkit_13_config_common=("13.4.92-1", "cuda")
        ),
    ),
    (
        "nvidia.cuda_advisories",
        "unknown",
        lambda s: s.put("/usr/local/cuda-13.4/version.json", '{"cuda": {"version": "13.4.20260901"}}'),
    ),
    ("nvidia.cuda_advisories", "unknown", lambda s: s.put("/opt/cuda/bin/nvcc")),
    ("nvidia.cuda_advisories", "not_applicable", lambda s: s.delete("/usr/local/cuda-13.4/version.json")),
    ("nvidia.dcgm_advisories", "fail", packages(datacenter_gpu_manager_4_core=("1:4.5.2-1", "dcgm"))),
    (
        "nvidia.dcgm_advisories",
        "fail",
        lambda s: program(s, "/usr/bin/dcgm-exporter", "DCGM Exporter version 4.5.3-4.8.1"),
    ),
    ("nvidia.dcgm_advisories", "pass", exporter_in_a_pod("4.5.3", "4.5.3-4.8.2")),
    ("nvidia.dcgm_advisories", "fail", exporter_in_a_pod("4.5.3", "4.5.3-4.8.1")),
    ("nvidia.dcgm_advisories", "fail", exporter_in_a_pod("4.2.3", "")),
    ("nvidia.dcgm_advisories", "unknown", exporter_in_a_pod("4.5.3", "")),
    ("fabric.adapter_advisories", "fail", lambda s: adapter(s, "28.43.3608")),
    ("fabric.adapter_advisories", "fail", lambda s: adapter(s, "28.44.1036")),
    ("fabric.adapter_advisories", "pass", lambda s: adapter(s, "28.48.1000")),
    ("fabric.adapter_advisories", "unknown", lambda s: adapter(s, "82.48.1000")),
    ("fabric.adapter_advisories", "unknown", lambda s: s.delete(f"{ADAPTER}/infiniband")),
    ("fabric.adapter_advisories", "fail", lambda s: program(s, "/usr/bin/ofed_info", "MLNX_OFED_LINUX-24.10-1.1.4.0:")),
    ("fabric.adapter_advisories", "pass", lambda s: program(s, "/usr/bin/ofed_info", "MLNX_OFED_LINUX-24.10-3.2.5.0:")),
    ("fabric.adapter_advisories", "unknown", lambda s: program(s, "/usr/bin/ofed_info", "OFED-internal-25.04-0.6.1:")),
    ("fabric.adapter_advisories", "fail", packages(doca_ofed=("2.9.1-0.1.9", "doca"))),
    ("fabric.adapter_advisories", "unknown", packages(doca_host=("2.9.2-012000-24.10-debian125", "doca"))),
]

"""The table beside this file is made up, so that no case depends on today's date or on the shipped table."""

import gzip
from pathlib import Path

from support.bundles import only_packages, program
from support.fakes import AMD_DEVICE

VARIABLES = {
    "gpusec_advisories_file": str(Path(__file__).parents[2] / "data/advisories.json"),
    "gpusec_advisories_max_age_days": 100_000,
}
OPERATOR_TOOLKIT = "/usr/local/nvidia/toolkit/nvidia-ctk"
CHECKS = [
    *("nvidia.driver_advisories", "nvidia.toolkit_advisories", "amd.driver_advisories", "amd.rocm_advisories"),
    *("runtime.runc_advisories", "runtime.containerd_advisories", "runtime.docker_advisories"),
]


def add(site):
    program(site, "/usr/sbin/runc", "runc version 1.3.6")
    program(site, "/usr/bin/containerd", "containerd github.com/containerd/containerd/v2 v2.3.7 6f589cf")
    program(site, "/opt/docker/dockerd", "Docker version 26.1.5, build 411e817")
    site.at("/proc/20/exe").symlink_to("/opt/docker/dockerd")
    program(site, OPERATOR_TOOLKIT, "NVIDIA Container Toolkit CLI version 1.20.1")
    site.put("/opt/rocm/.info/version", "7.0.0\n")


def driver(loaded, on_disk=None, package=None):
    def change(site):
        site.put("/sys/module/nvidia/version", loaded)
        site.modinfo(on_disk or loaded)
        only_packages(site, {"nvidia-kernel-open-dkms": package or f"{loaded}-1"})

    return change


def runc(package="", changelog="", path="/usr/sbin/runc"):
    def change(site):
        program(site, path, "runc version 1.3.2+ds1")
        only_packages(site, {"runc": package} if package else {"containerd.io": "2.3.7-1"})
        site.put("/usr/share/doc/runc/changelog.Debian.gz", gzip.compress(changelog.encode()))

    return change


def upgraded_under_a_running_containerd(site):
    only_packages(site, {})
    site.process(70, "containerd")
    # /proc's link still opens the old program, and says that it is gone.
    program(site, "/proc/70/containerd (deleted)", "containerd containerd.io v2.3.6 ee27353")
    program(site, "/containerd", "containerd containerd.io v2.3.7 6f589cf")
    site.at("/proc/70/exe").symlink_to("containerd (deleted)")


def containerd_in_a_container_with_no_name(site):
    upgraded_under_a_running_containerd(site)
    site.mkdir("/proc/70/root")


def called_toolkit(path, banner):
    def change(site):
        site.daemon_json(runtimes={"gpu": {"path": "/opt/nv/nvidia-container-runtime"}})
        program(site, path, banner)
        site.at("/opt/nv/nvidia-container-runtime").touch()

    return change


def no_rocm(site):
    site.delete("/opt/rocm/.info")
    only_packages(site, {})


BOTH = "Fix CVE-2000-0006 and CVE-2000-0007"
CASES = [
    *[(name, "unknown", lambda s: s.policy.update(gpusec_advisories_max_age_days=45)) for name in CHECKS],
    ("nvidia.driver_advisories", "unknown", lambda s: s.policy.update(gpusec_advisories_file="/nowhere")),
    ("nvidia.driver_advisories", "fail", driver("580.95.05")),
    ("nvidia.driver_advisories", "fail", driver("570.211.01")),
    ("nvidia.driver_advisories", "unknown", driver("625.10")),
    ("nvidia.driver_advisories", "pending", driver("580.95.05", on_disk="580.178.04")),
    ("nvidia.driver_advisories", "unknown", driver("580.95.05", package="580.95.05-1~deb12u1")),
    ("nvidia.toolkit_advisories", "fail", lambda s: program(s, OPERATOR_TOOLKIT, "CLI version 1.19.1-rc.2")),
    ("nvidia.toolkit_advisories", "fail", called_toolkit("/opt/nv/nvidia-ctk", "CLI version 1.17.7")),
    (
        "nvidia.toolkit_advisories",
        "fail",
        called_toolkit("/opt/nv/nvidia-container-runtime", "NVIDIA Container Runtime version 1.17.7"),
    ),
    ("nvidia.toolkit_advisories", "unknown", lambda s: s.delete(OPERATOR_TOOLKIT)),
    (
        "amd.driver_advisories",
        "fail",
        lambda s: (s.put("/sys/module/amdgpu/version", "6.12.12"), (s.bin / "modinfo").unlink()),
    ),
    ("amd.driver_advisories", "unknown", lambda s: s.delete("/sys/module/amdgpu/version")),
    ("amd.rocm_advisories", "fail", lambda s: s.put("/opt/rocm-6.4.1/.info/version", "6.4.1-83\n")),
    ("amd.rocm_advisories", "fail", lambda s: s.put(f"{AMD_DEVICE}/product_name", "AMD Instinct MI210")),
    ("amd.rocm_advisories", "unknown", lambda s: s.put(f"{AMD_DEVICE}/product_name", "AMD Radeon PRO W7900")),
    ("amd.rocm_advisories", "not_applicable", no_rocm),
    ("runtime.runc_advisories", "fail", runc()),
    ("runtime.runc_advisories", "unknown", runc("1.3.2+ds1-1+deb13u1", "Fix CVE-2000-0006")),
    ("runtime.runc_advisories", "pass", runc("1.3.2+ds1-1+deb13u2", BOTH)),
    # The package's backports say nothing of a copy that someone put before it on PATH.
    ("runtime.runc_advisories", "fail", runc("1.3.2+ds1-1+deb13u2", BOTH, "/usr/local/sbin/runc")),
    ("runtime.runc_advisories", "unknown", lambda s: s.delete("/usr/sbin/runc")),
    (
        "runtime.containerd_advisories",
        "fail",
        lambda s: (only_packages(s, {}), program(s, "/usr/bin/containerd", "containerd x 2.3.6")),
    ),
    ("runtime.containerd_advisories", "pass", containerd_in_a_container_with_no_name),
    ("runtime.containerd_advisories", "pending", upgraded_under_a_running_containerd),
    (
        "runtime.docker_advisories",
        "fail",
        lambda s: program(s, "/opt/docker/dockerd", "Docker version 26.1.4, build x"),
    ),
]

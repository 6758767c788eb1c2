"""What is derived from a version, for the layouts and hosts that tests/live/test_gpu_stack.py does not have."""

import contextlib
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack import (
    enforce,
    headers,
    nvidia,
    rocm,
    signing,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.order import check_outcome, order_for
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.part import Unsupported
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.state import (
    ROLES,
    pinned_parts,
    read_state,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core.efi import EFI_VARIABLES, SECURE_BOOT
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.installed import Package
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.manager import Transaction
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.offers import Offer
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import upgrade
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import hindsight, judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import NVIDIA_DEVICE, default_policy, policy, problems, role_run

V100, H100, B200 = 0x1DB5, 0x2330, 0x2901
VERSION = "580.178.04"


def parts(vendor, installed=(), platform="ubuntu2404", machine="x86_64", device=H100, fabric="", **variables):
    state = {
        "platform": platform,
        "os_version": "10.0" if platform == "rhel10" else "9.6",
        "machine": machine,
        "device_ids": [device],
        "fabric": fabric,
        "kernels": [],
        "database": "rpm" if platform.startswith("rhel") else "dpkg",
        "packages": [Package(*each.split("="), "all", "", "") for each in installed],
    }
    return pinned_parts(vendor, own_settings(ROLES[vendor], policy(**variables).values), state)


def driver(installed=(), version=VERSION, **more):
    return parts("nvidia", installed, nvidia_stack_version=version, nvidia_stack_source="distribution", **more)[0]


def offers(version, *names):
    return [Offer(name, version) for name in names]


def ordered(part, offered):
    return {offer.name: offer.version for offer in order_for(part, offered, [], None).install}


@pytest.mark.parametrize(
    ("platform", "machine", "folder", "key", "toolkit"),
    [
        ("ubuntu2204", "aarch64", "ubuntu2204/sbsa", "3bf863cc", "deb/arm64"),
        ("debian13", "x86_64", "debian13/x86_64", "8793F200", "deb/amd64"),
        ("rhel10", "aarch64", "rhel10/sbsa", "CDF6BA43", "rpm/aarch64"),
    ],
)
def test_nvidias_repositories(platform, machine, folder, key, toolkit):
    found = parts("nvidia", (), platform, machine, nvidia_stack_version=VERSION, nvidia_stack_toolkit_version="1.20.0")
    (cuda,), (tools,) = (part.repositories() for part in found)
    assert cuda.key_url == f"https://developer.download.nvidia.com/compute/cuda/repos/{folder}/{key}.pub"
    assert cuda.fingerprints[0].endswith(key.upper())
    assert tools.url == f"https://nvidia.github.io/libnvidia-container/stable/{toolkit}/"


@pytest.mark.parametrize(
    ("version", "platform", "paths", "suite", "key"),
    [
        ("7.0.0", "debian12", ["amdgpu/30.10/ubuntu", "rocm/apt/7.0", "graphics/7.0/ubuntu"], "jammy", "1A693C5C"),
        (
            "7.0.2",
            "rhel10",
            ["amdgpu/30.10.2/el/10/main/x86_64", "rocm/el10/7.0.2/main", "graphics/7.0.2/el/10/main/x86_64"],
            "",
            "1A693C5C",
        ),
        (
            "7.14.1",
            "ubuntu2204",
            ["amdgpu/31.40.1/ubuntu", "rocm/packages-multi-arch/ubuntu2204"],
            "stable",
            "D5E02107",
        ),
        ("10.0", "rhel9", ["amdgpu/31.50/el/9.6/main/x86_64", "rocm/core/packages/rhel9/x86_64"], "", "D5E02107"),
    ],
)
def test_amds_repositories(version, platform, paths, suite, key):
    found = [each for part in parts("amd", (), platform, rocm_stack_version=version) for each in part.repositories()]
    assert [each.url.split("/", 3)[3].rstrip("/") for each in found] == paths
    assert found[-1].suite.startswith(suite)
    assert (found[0].fingerprints, found[-1].fingerprints[0][-8:]) == ([rocm.RADEON_FINGERPRINT], key)


def test_the_kernels_own_amdgpu_is_left_out_of_the_set():
    assert [part.title for part in parts("amd", rocm_stack_version="7.0.0", rocm_stack_driver_version="kernel")] == [
        "ROCm"
    ]


def test_an_rpm_without_the_drivers_number_goes_by_its_firmware():
    part = parts("amd", (), "rhel9", rocm_stack_version="7.0.1", rocm_stack_source="distribution")[0]
    offered = [Offer("amdgpu-dkms", f"1:6.14.14-{build}.el9") for build in (2212064, 2226257)]
    offered += offers("30.10.1.0.30100100-2212064.el9", "amdgpu-dkms-firmware")
    assert ordered(part, offered)["amdgpu-dkms"] == "1:6.14.14-2212064.el9"


@pytest.mark.parametrize(
    ("installed", "kind"), [([], "580-server"), (["libnvidia-compute-570=570.211.01-0ubuntu1"], "580")]
)
def test_ubuntus_own_packages_come_from_one_of_its_two_builds(installed, kind):
    def names(branch):
        return [
            f"nvidia-dkms-{branch}-open",
            f"libnvidia-compute-{branch}",
            f"nvidia-utils-{branch}",
            f"nvidia-firmware-{branch}-{VERSION}",
        ]

    offered = offers(f"{VERSION}-0ubuntu0.24.04.1", *names("570"), *names("580"), *names("580-server"))
    assert set(ordered(driver(installed), offered)) == set(names(kind))


def test_debians_newer_security_build_of_half_the_set_is_barred():
    names = ("firmware-nvidia-gsp", "libcuda1", "nvidia-smi", "libnvidia-ml1")
    newer = offers("535.309.01-0+deb12u1", *names)
    offered = [
        *offers("535.261.03-1", "nvidia-open-kernel-dkms", *names),
        *newer,
        Offer("nvidia-modprobe", "535.161.07-1"),
    ]
    assert order_for(driver(version="535.261.03", platform="debian12"), offered, [], None).barred == newer
    with pytest.raises(Refused, match=r"Missing: the open kernel modules .*on offer: 535.261.03"):
        ordered(driver(version="535.309.01", platform="debian12"), offered)


CORE = offers(f"{VERSION}-1", "nvidia-dkms-580-open", "nvidia-firmware-580", "libnvidia-compute-580")


def test_the_old_version_that_an_interrupted_dnf_left_listed_is_removed():
    installed = [
        "libnvidia-ml=3:570.211.01-1.el9",
        f"libnvidia-ml=3:{VERSION}-1.el9",
        "nvidia-libXNVCtrl=3:570.211.01-1.el9",
    ]
    offered = [*CORE, *offers(f"3:{VERSION}-1.el9", "libnvidia-ml", "nvidia-libXNVCtrl", "nvidia-driver-cuda")]
    order = order_for(driver(installed, platform="rhel9"), offered, [], None)
    assert [each[:2] for each in order.remove] == [("libnvidia-ml", "3:570.211.01-1.el9")]


def test_nvlink_5_brings_the_subnet_manager_at_its_own_version():
    offered = [
        *CORE,
        *offers(f"{VERSION}-1", "nvidia-fabricmanager", "libnvsdm"),
        Offer("nvlsm", "2025.6.5-1"),
        Offer("nvlsm", "2025.12.211-1"),
    ]
    assert ordered(driver(fabric="nvlink5"), offered)["nvlsm"] == "2025.12.211-1"
    assert (
        ordered(driver(fabric="nvlink5", nvidia_stack_extra_packages=["nvlsm=2025.6.5"]), offered)["nvlsm"]
        == "2025.6.5-1"
    )
    assert set(ordered(driver(fabric="nvlink5", nvidia_stack_fabric_manager="never"), offered)) == {
        each.name for each in CORE
    }
    with pytest.raises(Refused, match="Missing: Fabric Manager"):
        ordered(driver(fabric="nvswitch"), CORE)


@pytest.mark.parametrize(
    ("installs", "removes", "message"),
    [
        ([*CORE, Offer("kernel-core", "5.14.0-600.el9")], [], "also install a kernel"),
        (CORE, [("cuda-runtime-12-8", "12.8.1-1")], "also remove cuda-runtime-12-8"),
        (CORE, [("nvidia-container-toolkit", "1.20.0-1")], "also remove nvidia-container-toolkit"),
        (CORE, [("nvidia-fs-dkms", "2.26.6-1")], "also remove nvidia-fs-dkms"),
        (CORE, [("nvidia-gds", "13.0.1-1")], "also remove nvidia-gds"),
        (CORE, [("nvidia-system-core", "25.03-1")], "also remove nvidia-system-core"),
        (CORE, [("linux-image-6.8.0-1-nvidia", "6.8.0-1.1")], "also remove linux-image"),
        (CORE, [("linux-modules-nvidia-fs-6.8.0-1-nvidia", "6.8.0-1.1")], "also remove linux-modules-nvidia-fs"),
        ([*CORE, Offer("libc6", "9-1")], [], "libc6, which is locked"),
        ([*CORE, Offer("libnvidia-gpucomp", "595.91.07-1")], [], "as it was ordered: libnvidia-gpucomp"),
        ([CORE[0]._replace(repository="other"), *CORE[1:]], [], "as it was ordered: nvidia-dkms-580-open"),
        (CORE[1:], [], "as it was ordered: nvidia-dkms-580-open"),
    ],
)
def test_a_resolver_may_not_go_beyond_the_order(installs, removes, message):
    part = driver()
    order = order_for(part, CORE, [], None)
    check_outcome([part], order, Transaction(CORE, [("linux-modules-nvidia-570-generic", "6.8.0-1")]), ["libc6"])
    with pytest.raises(Refused, match=message):
        check_outcome([part], order, Transaction(installs, removes), ["libc6"])


@pytest.mark.parametrize(
    ("device", "installed", "version", "flavour"),
    [
        (V100, [], VERSION, "proprietary"),
        (H100, [], VERSION, "open"),
        (H100, ["nvidia-dkms-570=570.211.01-1"], VERSION, "proprietary"),
        (H100, ["nvidia-dkms-570=570.211.01-1"], "620.70.06", "open"),
    ],
)
def test_the_kind_of_module(device, installed, version, flavour):
    part = driver(installed, version, device=device)
    part.check_host(None)
    assert part.flavour == flavour


@pytest.mark.parametrize(
    ("device", "version", "modules"),
    [(V100, "595.91.07", "auto"), (V100, VERSION, "open"), (B200, VERSION, "proprietary")],
)
def test_a_driver_that_cannot_drive_the_gpu_is_refused(device, version, modules):
    with pytest.raises(Unsupported, match="this host has a GPU"):
        driver((), version, device=device, nvidia_stack_modules=modules).check_host(None)


@pytest.fixture
def bare(host):
    """A Debian host with both vendors' GPUs, and none of their packages."""
    host.load("h100")
    host.load("mi300x")
    host.put("/var/lib/dpkg/status", "Package: base-files\n")
    host.put("/etc/os-release", "ID=debian\nVERSION_ID=12\n")
    host.script("dpkg-query", "")
    host.mkdir("/run")
    return host


def apply(host, vendor, unverified=None, rocm="7.0.0"):
    values = default_policy(nvidia_stack_version="595.91.07", rocm_stack_version=rocm, gpusec_disruption="always")
    run, settings = role_run(host, ROLES[vendor], values), own_settings(ROLES[vendor], values)
    settings.update(vendor=vendor, vet=False, reboot_follows=True, unverified=unverified)
    return enforce.apply(run, settings), run


@pytest.mark.parametrize("failed_on", ["gpu1", "gpu2"])
def test_a_version_that_failed_an_upgrade_is_left_out_until_it_is_dismissed_or_another_is_pinned(bare, failed_on):
    known = {"host": "gpu1", "is_dismissed": False, "fleet": []}
    if failed_on == "gpu1":
        upgrade.update(Enforcement(bare), tried=["rocm_stack_version 7.0.0"], cause="no GPU")
    else:
        known["fleet"] = [["rocm_stack_version 7.0.0", "gpu2", "no GPU"]]
    _plan, run = apply(bare, "amd", known)
    assert (run.changes, run.notes[0]["kind"]) == ([], "left_out")
    assert f"{failed_on} to rocm_stack_version 7.0.0 did not verify: no GPU" in run.notes[0]["reason"]

    # This host has no kernel, which is the first thing that an install looks at.
    cleared = {**known, "fleet": []}
    for arguments in (known, "7.2.4"), ({**cleared, "is_dismissed": failed_on == "gpu1"},), (cleared,):
        with pytest.raises(Refused, match="/boot shows no kernel"):
            apply(bare, "amd", *arguments)


@pytest.mark.parametrize(
    ("vendor", "path", "owner"),
    [
        ("nvidia", "/run/nvidia/driver/lib/marker", "the GPU Operator"),
        ("nvidia", "/usr/bin/nvidia-uninstall", "NVIDIA's .run installer"),
        ("nvidia", "/.dockerenv", "the machine that runs this container"),
        ("amd", "/var/lib/kubelet/config.yaml", "the GPU Operator"),
        ("amd", "/usr/src/amdgpu-6.14.14/dkms.conf", "AMD's .run installer"),
    ],
)
def test_a_driver_with_another_owner_is_reported_and_left_alone(bare, vendor, path, owner):
    bare.put(path)
    plan, run = apply(bare, vendor)
    assert (plan["manages"], run.changes, run.notes[0]["reason"]) == (False, [], f"{owner} owns the driver")


def test_the_hardware_picks_the_role(bare):
    bare.put(f"{NVIDIA_DEVICE}/uevent", "DRIVER=vfio-pci")
    plan, run = apply(bare, "nvidia")
    assert (plan["manages"], run.changes) == (False, [])
    with pytest.raises(Refused, match="/boot shows no kernel"):
        apply(bare, "amd")


def test_a_blackwell_boards_switches_are_found_by_their_bridge(bare):
    bare.edit(f"{NVIDIA_DEVICE}/uevent", "10DE:2330", "10DE:2901")
    bridge = "/sys/bus/pci/devices/0000:05:00.0"
    bare.put(f"{bridge}/vendor", "0x15b3")
    bare.put(f"{bridge}/vpd", b"\x82ConnectX-7")
    assert read_state(bare, "nvidia", [])["fabric"] == ""
    bare.put(f"{bridge}/vpd", b"\x82ConnectX-7 SMDL=SW_MNG")
    assert read_state(bare, "nvidia", [])["fabric"] == "nvlink5"


@pytest.mark.parametrize(("origin", "is_accepted"), [("toolkit", True), ("cuda", True), ("", False)])
def test_the_toolkit_comes_from_either_pinned_repository_and_no_other(origin, is_accepted):
    (part,) = parts("nvidia", nvidia_stack_toolkit_version="1.20.0")
    order = order_for(part, [Offer(name, "1.20.0-1", "toolkit") for name in nvidia.TOOLKIT], [], None)
    transaction = Transaction([offer._replace(repository=origin) for offer in order.install], [])
    with contextlib.nullcontext() if is_accepted else pytest.raises(Refused, match="as it was ordered"):
        check_outcome([part], order, transaction, [])


def test_a_kernels_variant_gets_its_own_matched_headers(host):
    host.put("/var/lib/rpm/rpmdb.sqlite")
    host.script("rpm", "")
    state = {"database": "rpm", "kernels": [{"release": "5.14.0-1.el9.aarch64+64k"}]}
    wanted = offers("5.14.0-1.el9", "kernel-64k-devel", "kernel-64k-devel-matched")
    offered = [Offer("kernel-64k-devel-matched", "5.14.0-2.el9"), Offer("kernel-devel-matched", "5.14.0-1.el9")]
    assert headers.build_needs(Enforcement(host), "nvidia", state, [*offered, *wanted], reboot_follows=True) == wanted


def test_headers_for_this_kernel_and_for_later_ones(bare):
    bare.script("dpkg-query", r"printf 'linux-image-generic\t6.8.0-2.2\tamd64\tl\t1\tinstall ok installed\n'")
    state = {"database": "dpkg", "kernels": [{"release": "6.8.0-1-generic"}, {"release": "6.8.0-2-generic"}]}
    wanted = offers(
        "6.8.0-2.2", "linux-headers-6.8.0-2-generic", "linux-headers-generic", "linux-modules-extra-6.8.0-2-generic"
    )
    offered = [*wanted, Offer("linux-headers-generic", "6.8.0-3.3")]
    assert headers.build_needs(Enforcement(bare), "amd", state, offered, reboot_follows=True) == wanted
    with pytest.raises(Refused, match=r"Boot 6\.8\.0-2-generic"):
        headers.build_needs(Enforcement(bare), "amd", state, offered, reboot_follows=False)


@pytest.mark.parametrize(
    ("path", "content"),
    [("/sys/kernel/security/lockdown", "none [integrity]"), ("/sys/module/module/parameters/sig_enforce", "Y")],
)
def test_a_kernel_that_enforces_signatures_without_secure_boot_must_have_the_key(host, path, content):
    key, listed = (
        signing.signing_key(host, "debian12"),
        "0b1c I------ 1 perm 1f010000 0 0 asymmetri Site: {}: X509.rsa 1 []\n",
    )
    host.mkdir("/sys/firmware")
    host.put(path, content)
    host.put(key.certificate, b"before" + b"\xab" * 20 + b"after")
    host.put("/proc/keys", listed.format("cd" * 20))
    with pytest.raises(Refused, match="loads only signed modules"):
        signing.check_enrolment(host, key)
    host.put("/proc/keys", listed.format("ab" * 20))
    signing.check_enrolment(host, key)


def test_secure_boot_needs_a_whole_key_that_is_enrolled(host):
    def refusal():
        with pytest.raises(Refused) as refused:
            signing.check_enrolment(host, key)
        return str(refused.value)

    def make(private, certificate):
        subprocess.run(
            signing.SigningKey(host.path(private), host.path(certificate)).creation(), check=True, capture_output=True
        )

    host.script("openssl", 'exec openssl "$@"')
    host.put("/etc/dkms/framework.conf", '# mok_certificate=/no\nmok_signing_key="/site.key"\n')
    host.put("/etc/dkms/framework.conf.d/site.conf", "mok_certificate=/site.der # ours\n")
    key = signing.signing_key(host, "rhel9")
    host.mkdir("/sys/firmware")
    signing.check_enrolment(host, key)
    host.put(f"{EFI_VARIABLES}/{SECURE_BOOT}", b"\x06\0\0\0\x01")
    assert "DKMS has no signing key" in refusal()
    make("/site.key", "/site.der")
    listed = b"header" + host.read_bytes("/site.der")
    assert "mokutil --import /site.der" in refusal()
    host.put(f"{EFI_VARIABLES}/MokNew-{signing.SHIM}", listed)
    assert "only queued" in refusal()
    host.put("/sys/firmware/efi/mok-variables/MokListRT", listed)
    signing.check_enrolment(host, key)
    host.put("/sys/firmware/efi/mok-variables/MokListXRT", listed)
    assert "forbidden" in refusal()
    make("/site.key", "/another.der")
    assert "is not the key of" in refusal()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"nvidia_stack_version": "580"}, "whole version"),
        ({"nvidia_stack_version": 595.80}, "Put it in quotes"),
        ({"nvidia_stack_version": "470.256.02"}, "from 535 on"),
        ({"nvidia_stack_version": "620.70.06", "nvidia_stack_modules": "proprietary"}, "no proprietary modules"),
        ({"nvidia_stack_toolkit_version": "latest"}, "such as 1.20.0"),
        ({"nvidia_stack_url": "https://user:PLANTED@mirror/cuda"}, "no password"),
        ({"nvidia_stack_url": "http://mirror/ ] trusted=yes"}, "plain http"),
        ({"nvidia_stack_key_fingerprints": ["3BF863CC"]}, "not a full fingerprint"),
        ({"nvidia_stack_extra_packages": ["--allow-unauthenticated"]}, "a package's name"),
        ({"rocm_stack_extra_packages": ["openssh-server-"]}, "a package's name"),
        ({"rocm_stack_version": "6.4.1"}, "from 7.0.0 on"),
        ({"rocm_stack_version": "10.2.0"}, "name its driver in rocm_stack_driver_version"),
        ({"rocm_stack_driver_version": "31.40"}, "needs rocm_stack_version"),
    ],
)
def test_bad_input_names_the_cause(variables, message):
    (problem,) = problems(**variables)
    assert message in problem
    assert "PLANTED" not in problem


def test_values_as_people_write_them():
    pasted = " ".join(nvidia.TOOLKIT_FINGERPRINT[at : at + 4] for at in range(0, 40, 4)).lower()
    values = policy(
        rocm_stack_version="7.0\r\n", rocm_stack_url="http://mirror/amd/", rocm_stack_key_fingerprints=pasted
    ).values
    assert [values[f"rocm_stack_{name}"] for name in ("version", "url", "key_fingerprints")] == [
        "7.0.0",
        "http://mirror/amd",
        [nvidia.TOOLKIT_FINGERPRINT],
    ]


@pytest.mark.parametrize(("checks_signatures", "status"), [(True, "unknown"), (False, "fail")])
def test_evidence_that_lacks_the_package_managers_settings_passes_no_repository(checks_signatures, status):
    source = {"name": "a", "checks_signatures": checks_signatures, "is_vendors": False, "fingerprints": None}
    probes = hindsight.StoredProbes(repositories=[source], deferred={})
    assert judge.verdict_of(CHECKS["gpu.repository_trust"], probes, default_policy()).status == status

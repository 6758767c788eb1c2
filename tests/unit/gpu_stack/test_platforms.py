"""What Ubuntu and Enterprise Linux need that Debian does not. tests/live has the real apt and dnf."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack import nvidia, prebuilt, rocm, signing
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_stack.part import Unsupported
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.offers import Offer
from unit.gpu_stack.test_stacks import VERSION, driver, parts

UBUNTU, EL = "linux-modules-nvidia-580", "kmod-nvidia"


@pytest.mark.parametrize(
    ("name", "version", "expected"),
    [
        (f"{UBUNTU}-server-open-6.8.0-106-generic", "6.8.0-106.1+1", ("open", 580, "6.8.0-106-generic", "")),
        (f"{UBUNTU}-nvidia-64k-hwe-24.04", "6.11.0-1016.16", ("proprietary", 580, "", "nvidia-64k-hwe-24.04")),
        (f"{EL}-{VERSION}-5.14.0-570", f"3:{VERSION}-3.el9", ("proprietary", 580, "5.14.0-570.el9.aarch64", "")),
        (
            f"kmod-64k-nvidia-open-{VERSION}-6.12.0-211.50.1",
            f"{VERSION}-2.el10_2",
            ("open", 580, "6.12.0-211.50.1.el10_2.aarch64+64k", "+64k"),
        ),
        (f"{EL}-open", f"{VERSION}-2.el10_1", ("open", 580, "", "")),
        (f"{EL}-open-dkms", f"{VERSION}-1.el9", None),
        ("linux-modules-nvidia-fs-6.8.0-1010-nvidia", "6.8.0-1010.10", None),
    ],
)
def test_the_names_of_precompiled_modules(name, version, expected):
    assert prebuilt.described(Offer(name, version), "aarch64") == expected


def test_they_fill_the_set_only_at_the_pinned_branch_and_kind():
    def lacks_modules(name, **variables):
        return any("kernel modules" in each.purpose for each in driver([f"{name}=6.8.0-45.45"], **variables).missing())

    assert not lacks_modules(f"{UBUNTU}-server-open-generic")
    assert lacks_modules("linux-modules-nvidia-570-server-open-generic")
    assert lacks_modules(f"{UBUNTU}-server-generic", nvidia_stack_modules="open")
    assert lacks_modules(f"{UBUNTU}-server-open-generic", nvidia_stack_precompiled="never")


def test_evidence_without_the_kernels_packages_cannot_show_them_locked():
    with pytest.raises(Unreadable, match="before the audit covered"):
        driver([f"{UBUNTU}-generic=6.8.0-45.45"]).to_lock()


def test_nvidias_key_for_ubuntu_26_04_is_pinned():
    (repository,) = parts("nvidia", platform="ubuntu2604", nvidia_stack_version=VERSION)[0].repositories()
    assert repository.key_url.endswith("/ubuntu2604/x86_64/60DF8A40.pub")
    assert repository.fingerprints[0] in nvidia.FINGERPRINTS


@pytest.mark.parametrize(("minor", "folder"), [("10.0", "10"), ("10.1", "10.1")])
def test_amds_driver_comes_from_the_folder_of_the_hosts_minor_release(minor, folder):
    part = parts("amd", platform="rhel10", rocm_stack_version="7.1.1")[0]
    part.state["os_version"] = minor
    assert isinstance(part, rocm.Driver)
    assert part.repositories()[0].url.endswith(f"/amdgpu/30.20.1/el/{folder}/main/x86_64/")


def test_a_toolkit_that_rpm_cannot_check_in_fips_mode_is_refused(host):
    old, new = (
        parts("nvidia", platform="rhel9", nvidia_stack_toolkit_version=each)[0] for each in ("1.18.0", "1.18.1")
    )
    old.check_host(host)
    host.put("/proc/sys/crypto/fips_enabled", "1\n")
    new.check_host(host)
    with pytest.raises(Unsupported, match="FIPS"):
        old.check_host(host)


@pytest.mark.parametrize(("program", "key"), [("kmodsign", "MOK.priv"), ("$mok_signing_key", "site.key")])
def test_a_key_is_vetted_only_if_that_dkms_would_use_it(host, program, key):
    host.put("/usr/sbin/dkms", program)
    host.put("/etc/dkms/framework.conf", "mok_signing_key=/root/site.key\n")
    assert signing.signing_key(host, "ubuntu2204").private.endswith(key)

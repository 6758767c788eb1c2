"""Real apt, dnf, gpg and DKMS. One host of each kind serves many tests, each of which first puts it as it needs it."""

import contextlib
import gzip
import hashlib
import json
import re
import shutil

import pytest
from support.nodes import Node, changed, said
from support.repositories import Signer, Tiny, index_dnf, sign_rpms
from support.ssh_keys import alone
from support.vendors import (
    KEY_FILES,
    MODULES,
    NEW,
    NEWEST,
    OLD,
    OLDER,
    PCI,
    TOOLKITS,
    Direct,
    Mirror,
    add_kernel,
    equip,
    kernel_of,
    offer_nvidia,
)

from lab import hosts

NVIDIA_CHECKS = ("nvidia.driver_pin", "nvidia.driver_locked", "gpu.driver_set")
# What a refused change must leave as it was.
MANAGERS = "/etc/apt /etc/dnf /etc/yum.repos.d /var/lib/dpkg/status /var/lib/apt /var/lib/gpusec/stacks /lib/modules/9*"
UNCHECKED = r"s/gpgcheck=1/gpgcheck=0/; s/\[signed/[trusted=yes signed/"


class Server(Direct):
    """A host with an H100 behind an NVSwitch, and an MI300X."""

    def __init__(self, node, mirror):
        super().__init__(node)
        self.mirror, self.is_el = mirror, mirror.platform == "rhel9"
        equip(node, mirror)
        node.sh(
            f"cd {PCI}; mkdir 0000:c1:00.0 0000:05:00.0; echo 0x1002 > 0000:c1:00.0/vendor; echo 0x10de > 0000:05:00.0/vendor;"
            "echo 0x120000 > 0000:c1:00.0/class; echo 0x068000 > 0000:05:00.0/class; echo DRIVER=amdgpu > 0000:c1:00.0/uevent"
        )

    def nvidia(self, version, **arguments):
        return self.apply("nvidia", nvidia_stack_version=version, **arguments)

    def rocm(self, version, **arguments):
        return self.apply("amd", rocm_stack_version=version, **arguments)

    def files(self, *patterns):
        """Each tiny package holds a file of its name, with its version."""
        found = (path for each in patterns for path in (self.node.lab.folder / "root/usr/share/lab").glob(each))
        return {path.name: path.read_text() for path in found}

    def driver(self):
        names = self.files("*nvidia*", "libcuda1")
        return {
            name: version.rpartition(":")[2].partition("-")[0]
            for name, version in names.items()
            if "container" not in name
        }

    def module(self, name, field="version", number=1):
        return self.node.sh(f"modinfo -k {kernel_of(self.mirror.platform, number)} -F {field} {name}")

    def load(self, name, version):
        self.node.write(f"{MODULES}/{name}/version", version)

    def snapshot(self):
        listing = "rpm -qa | sort;" * self.is_el
        return self.node.sh(f"{listing} find {MANAGERS} -type f -exec cksum {{}} + 2>/dev/null | sort")


@contextlib.contextmanager
def new_server(platform, release="debian12"):
    lab = hosts.start(platform, release=release, gpu="h100", addon="stacks")
    with contextlib.closing(Mirror(platform)) as mirror:
        node = Node(lab, **mirror.add_nvidia(OLDER, OLD, NEW, NEWEST), **mirror.add_rocm())
        try:
            yield Server(node, mirror)
        finally:
            lab.remove()


@pytest.fixture(scope="module")
def ubuntu():
    with new_server("ubuntu2404") as server:
        yield server


@pytest.fixture(scope="module")
def rocky():
    with new_server("rhel9") as server:
        yield server


@pytest.fixture(params=["ubuntu", "rocky"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def others():
    with contextlib.closing(Signer("stranger")) as stranger, contextlib.closing(Signer("old", expires="1y")) as expired:
        yield stranger, expired


def test_nvidia_is_installed_then_upgraded_and_downgraded_across_the_renamings(server):
    before = server.snapshot()
    assert server.nvidia(OLDER, check_mode=True)["changes"][0] == f"install NVIDIA driver {OLDER}"
    foreseen, real = (server.attempt("nvidia", nvidia_stack_version="590.1", check_mode=dry) for dry in (True, False))
    assert "NVIDIA driver 590.1 is not whole" in foreseen["refusal"]
    assert foreseen["refusal"] == real["refusal"]
    assert server.snapshot() == before
    extra = [] if server.is_el else ["libnvidia-encode"]
    server.nvidia(OLDER, nvidia_stack_toolkit_version=TOOLKITS[0], nvidia_stack_extra_packages=extra)
    assert set(server.driver().values()) == {OLDER}
    assert ("nvidia-fabric-manager" if server.is_el else "nvidia-fabricmanager-570") in server.driver()
    assert set(server.files("*nvidia-container*").values()) == {f"{TOOLKITS[0]}-1"}
    assert (server.module("nvidia"), server.module("nvidia", "signer")) == (OLDER, "gpusec-dkms")
    assert server.node.can("test -e /etc/systemd/system/multi-user.target.wants/nvidia-fabricmanager.service")

    before = server.snapshot()
    plan = server.nvidia(NEWEST, vet=True, nvidia_stack_toolkit_version=TOOLKITS[1])
    assert server.snapshot() == before
    assert (plan["change_due"], plan["installed_variables"]["nvidia_stack_version"], plan["driver_version"]) == (
        True,
        OLDER,
        NEWEST,
    )
    assert plan["installed_variables"]["nvidia_stack_toolkit_version"] == TOOLKITS[0]
    server.nvidia(NEWEST, nvidia_stack_toolkit_version=TOOLKITS[1])
    assert {name: version for name, version in server.driver().items() if version != NEWEST} == {
        "nvidia-fabricmanager-direct": "2.0.0.rel106"
    }
    assert server.module("nvidia") == NEWEST
    assert server.statuses(*NVIDIA_CHECKS, nvidia_stack_version=NEWEST) == ["pending", "pass", "pass"]

    server.nvidia(OLD, nvidia_stack_toolkit_version=TOOLKITS[0])
    assert set(server.driver().values()) == {server.module("nvidia")} == {OLD}
    assert set(server.files("*nvidia-container*").values()) == {f"{TOOLKITS[0]}-1"}
    if not server.is_el:
        # The extra package followed the driver, and the distribution's twin of the library was not taken.
        assert set(server.files("libnvidia-encode-580", "libnvidia-compute-580").values()) == {f"{OLD}-1ubuntu1"}
        assert "libnvidia-encode-580" in server.driver()
    assert server.statuses(*NVIDIA_CHECKS, nvidia_stack_version=OLD) == ["pass"] * 3
    assert server.nvidia(OLD, nvidia_stack_toolkit_version=TOOLKITS[0])["changes"] == []


def test_rocm_is_installed_then_upgraded_and_downgraded_across_the_layouts(server):
    def stack():
        return server.files("roc*", "amd*", "libdrm*")

    plan = server.rocm("7.0.0", vet=True)
    assert (plan["installed_variables"], plan["driver_version"]) == ({}, "6.14.14")
    server.rocm("7.0.0")
    assert stack()["rocminfo"].startswith("1.0.0.70000-")
    assert stack()["amdgpu-dkms-firmware"].startswith("30.10.0.")
    assert (server.module("amdgpu"), server.module("amdgpu", "signer")) == ("6.14.14", "gpusec-dkms")
    first = stack()

    assert server.rocm("10.1.0")["installed_variables"]["rocm_stack_version"] == "7.0.0"
    assert {"amdrocm-runtime10.1", "amdrocm-sysdeps10.1"} <= set(stack())
    assert not server.files("roc*")
    assert server.module("amdgpu") == "7.1.9"

    server.rocm("7.2.4", rocm_stack_driver_version="31.60")
    assert stack()["libdrm-amdgpu-amdgpu1"].startswith("1:2.4.124.70204-")
    server.rocm("7.0")
    assert stack() == first
    server.load("amdgpu", "6.14.14")
    checks = ("amd.driver_pin", "amd.driver_locked", "gpu.driver_set")
    assert server.statuses(*checks, rocm_stack_version="7.0.0") == ["pass"] * 3
    assert server.rocm("7.0.0")["changes"] == []
    server.node.sh("dnf versionlock delete amdgpu-dkms" if server.is_el else "apt-mark unhold amdgpu-dkms")
    assert server.statuses("amd.driver_locked") == ["fail"]
    server.rocm("7.0.0")
    assert server.statuses("amd.driver_locked") == ["pass"]


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


FAULTS = {
    "wrong key": "not the pinned key",
    "expired key": "has expired",
    "tampered index": "(?i)hash sum mismatch|checksum doesn't match",
    "tampered signed file": "(?i)BADSIG|bad GPG signature",
    "tampered package": "not the one that the signed index lists",
    "unsigned repository": "is not signed|signature is not available",
    "missing member": "is not whole in .* Missing: .*the G.. firmware",
    "smuggled key": "NO_PUBKEY|not signed by the pinned key",
}


@contextlib.contextmanager
def spoilt(mirror, path, key_file, fault, stranger, expired):
    """Spoil the repository at `path` for a while. It yields the fingerprint to pin."""
    folder, key, is_el = mirror.folder / path, mirror.folder / key_file, mirror.platform == "rhel9"
    saved, genuine = shutil.copytree(folder, mirror.folder / "saved"), key.read_text()
    packages, suite = mirror.published[path]
    firmware = [each for name in ("*firmware*", "nvidia-kmod-common*") for each in folder.glob(name)]

    def sign_index(signer):
        index_dnf(folder, signer) if is_el else mirror.publish(path, packages, suite, signer)

    if fault in ("wrong key", "expired key"):
        signer = stranger if fault == "wrong key" else expired
        key.write_text(signer.public)
        sign_index(signer)
    elif fault == "tampered index" and is_el:
        index = next(folder.glob("repodata/*primary.xml.gz"))
        index.write_bytes(gzip.compress(gzip.decompress(index.read_bytes()).replace(b"tiny", b"evil")))
    elif fault == "tampered index":
        index = next(folder.rglob("Packages"))
        index.write_text(index.read_text().replace("tiny", "evil"))
    elif fault == "tampered signed file":
        signed = next(folder.rglob("repomd.xml" if is_el else "InRelease"))
        signed.write_text(signed.read_text().replace("<revision>", "<revision>1").replace("Origin: ", "Origin: evil"))
    elif fault == "tampered package":
        for package in firmware:
            flip_a_byte(package)
    elif fault == "unsigned repository":
        next(folder.rglob("repomd.xml.asc" if is_el else "InRelease")).unlink()
    elif fault == "missing member" and is_el:
        for package in firmware:
            package.unlink()
        sign_index(mirror.vendor)
    elif fault == "missing member":
        mirror.publish(path, [each for each in packages if "firmware" not in each.name], suite)
    else:
        key.write_text(genuine + stranger.public)
        if is_el:
            sign_rpms(firmware, stranger)
        sign_index(mirror.vendor if is_el else stranger)
    try:
        yield (expired if fault == "expired key" else mirror.vendor).fingerprint
    finally:
        shutil.rmtree(folder)
        saved.rename(folder)
        key.write_text(genuine)
        mirror.published[path] = packages, suite


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_faulty_repository_is_refused_and_leaves_no_trace(server, others, vendor, fault):
    mirror = server.mirror
    if (vendor, server.is_el) == ("amd", True) and fault in ("tampered signed file", "unsigned repository"):
        pytest.skip("the signatures of AMD's rpms count, and not that of their index")
    if vendor == "nvidia":
        role, version, path, key = "nvidia_stack", NEW, mirror.cuda, f"{mirror.cuda}/{KEY_FILES[mirror.platform]}.pub"
    else:
        role, version, path, key = "rocm_stack", "7.2.4", mirror.amdgpu("7.2.4"), "radeon/rocm/rocm.gpg.key"
    if fault == "smuggled key" and server.is_el:
        # So rpm itself would accept the package.
        server.node.write("/tmp/stranger.asc", others[0].public)
        server.node.sh("rpm --import /tmp/stranger.asc")
    before = server.snapshot()
    with spoilt(mirror, path, key, fault, *others) as pin:
        result = server.attempt(vendor, **{f"{role}_version": version, f"{role}_key_fingerprints": [pin]})
    assert re.search(FAULTS[fault], result["refusal"]), result
    assert (result["changes"], server.snapshot()) == ([], before)


def test_an_unsigned_index_cannot_pass_an_older_signed_rpm_off_as_the_pinned_one(rocky):
    folder, old = (rocky.mirror.folder / rocky.mirror.amdgpu(each) for each in ("7.2.4", "7.0.0"))
    saved = shutil.copytree(folder, rocky.mirror.folder / "saved")
    victim, older = (next(each.glob("amdgpu-dkms-firmware*")) for each in (folder, old))
    index, top = next(folder.glob("repodata/*primary.xml.gz")), folder / "repodata/repomd.xml"
    listed, before = gzip.decompress(index.read_bytes()), index.read_bytes()
    for measure in (
        lambda path: hashlib.sha256(path.read_bytes()).hexdigest(),
        lambda path: f'"{path.stat().st_size}"',
    ):
        listed = listed.replace(measure(victim).encode(), measure(older).encode())
    shutil.copy(older, victim)
    index.write_bytes(gzip.compress(listed))
    digests = [hashlib.sha256(each).hexdigest() for each in (before, index.read_bytes())]
    top.write_text(re.sub(r"<(open-\w+|size)\b.*", "", top.read_text().replace(f">{digests[0]}<", f">{digests[1]}<")))
    snapshot, result = rocky.snapshot(), rocky.attempt("amd", rocm_stack_version="7.2.4")
    shutil.rmtree(folder)
    saved.rename(folder)
    assert "gave another package for it" in result["refusal"]
    assert rocky.snapshot() == snapshot


def test_rocm_takes_what_it_needs_from_code_ready_builder_which_stays_switched_off(rocky):
    wanted = {"rocm_stack_version": "7.0.0", "rocm_stack_extra_packages": ["solver"]}
    with subscribed(rocky, "solvers", [Tiny("solver", "1-1", ["suitesparse-devel"])]):
        assert "CodeReady Builder" in rocky.attempt("amd", **wanted)["refusal"]
        with subscribed(rocky, "crb", [Tiny("suitesparse-devel", "5-1")], edit="/^baseurl/a enabled=0"):
            rocky.apply("amd", **wanted)
            assert "crb" not in rocky.node.sh("dnf repolist")
    assert rocky.files("suitesparse-devel") == {"suitesparse-devel": "5-1"}


def test_ubuntu_26_04_has_both_vendors_repositories():
    with new_server("ubuntu2604") as server:
        server.nvidia(NEW)
        assert "7.14.0 or later" in server.attempt("amd", rocm_stack_version="7.2.4")["refusal"]
        server.rocm("10.1.0")
        assert (server.module("nvidia"), server.module("amdgpu")) == (NEW, "7.1.9")


def test_updates_flow_past_the_lock(server):
    node, mirror = server.node, server.mirror
    server.nvidia(OLD, nvidia_stack_toolkit_version=TOOLKITS[0])
    server.rocm("7.0.0")
    # As cuda-keyring does: the same URL with another key file.
    mirror.subscribe(node, "cuda", mirror.cuda, mirror.vendor)
    stacks = server.files("*nvidia*", "roc*", "amd*")
    node.write("/etc/apt/apt.conf.d/99lab", 'Unattended-Upgrade::Origins-Pattern {"o=distribution"; "o=x86_64";};\n')
    node.sh("dnf makecache" if server.is_el else "apt-get update")
    for update in (
        ["dnf update -y --exclude=kernel-devel"] if server.is_el else ["unattended-upgrade", "apt-get dist-upgrade -y"]
    ):
        node.sh("dnf install -y lab-patch-1" if server.is_el else "apt-get install -y --allow-downgrades lab-patch=1-1")
        node.sh(update)
        assert server.files("lab-patch") == {"lab-patch": "2-1"}
        assert server.files("*nvidia*", "roc*", "amd*") == stacks
    assert server.statuses("gpu.repository_trust") == ["pass"]

    node.sh(
        "dnf versionlock delete nvidia-persistenced libnvidia-gpucomp"
        if server.is_el
        else "apt-mark unhold libnvidia-gpucomp"
    )
    assert server.statuses("nvidia.driver_locked") == ["fail"]
    node.sh("dnf update -y libnvidia-gpucomp" if server.is_el else "apt-get upgrade -y")
    assert server.statuses(*NVIDIA_CHECKS, nvidia_stack_version=OLD) == ["fail"] * 3
    # This takes the driver back to the loaded module's version, so no reboot is needed.
    server.nvidia(OLD, reboot_follows=False)
    assert server.statuses(*NVIDIA_CHECKS, nvidia_stack_version=OLD) == ["pass"] * 3


def test_a_run_that_was_killed_is_finished_or_taken_back(server):
    node = server.node
    server.nvidia(OLD)
    node.sh("touch /run/lab-pause")
    node.write("/tmp/request", json.dumps(server.request("nvidia", nvidia_stack_version=NEW)))
    node.sh(
        "systemd-run --unit change --property KillSignal=SIGKILL sh -c 'python3 /opt/direct/direct.py < /tmp/request'"
    )
    node.wait_until("test -e /run/lab-paused", 200)
    node.sh("systemctl stop change; rm /run/lab-pause /run/lab-paused")
    assert server.statuses("gpu.driver_set") == ["fail"]
    plan = server.nvidia(NEW, vet=True)
    assert (plan["change_due"], plan["installed_variables"]["nvidia_stack_version"]) == (True, OLD)
    server.nvidia(OLD)
    assert set(server.driver().values()) == {server.module("nvidia")} == {OLD}
    assert server.statuses(*NVIDIA_CHECKS, nvidia_stack_version=OLD) == ["pass"] * 3


def test_a_failed_build_fails_the_run_and_the_old_version_comes_back(server):
    server.nvidia(OLD)
    server.node.write("/run/lab-break-build", "nv.c:1: error: too few arguments\n")
    refusal = server.attempt("nvidia", nvidia_stack_version=NEW)["refusal"]
    server.node.sh("rm /run/lab-break-build")
    assert "The log says: nv.c:1: error: too few arguments" in refusal
    server.nvidia(OLD)
    assert set(server.driver().values()) == {server.module("nvidia")} == {OLD}


def test_a_package_that_needs_the_old_driver_is_not_removed_unasked(server):
    server.nvidia(OLD)
    library = f"nvidia-driver-cuda-libs = 3:{OLD}-1.el9" if server.is_el else "libnvidia-compute-580"
    server.mirror.publish("site", [Tiny("trainer", "1-1", [library])], signer=server.mirror.distribution)
    server.mirror.subscribe(server.node, "site", "site", server.mirror.distribution)
    server.node.sh("dnf install -y trainer" if server.is_el else "apt-get update && apt-get install -y trainer")
    before = server.snapshot()
    refusal, after = server.attempt("nvidia", nvidia_stack_version=NEW)["refusal"], server.snapshot()
    server.node.sh("rpm --erase trainer" if server.is_el else "dpkg --purge trainer")
    assert "would also remove trainer" in refusal
    assert after == before


def test_a_transaction_that_rpm_rejects_is_a_failure_and_no_half_made_change(rocky):
    rocky.nvidia(OLD)
    squatter = Tiny("squatter", "1-1", files={"/usr/share/lab/libnvidia-fmdrv1": "in the way"})
    rocky.mirror.publish("squatter", [squatter], signer=rocky.mirror.distribution)
    rocky.node.sh(f"dnf install -y {rocky.mirror.url}/squatter/squatter-1-1.noarch.rpm")
    refusal = rocky.attempt("nvidia", nvidia_stack_version=NEWEST)["refusal"]
    rocky.node.sh("rpm --erase squatter")
    assert re.search("dnf failed to install the set: .*conflicts with file from package squatter", refusal)
    assert rocky.statuses(*NVIDIA_CHECKS, nvidia_stack_version=OLD) == ["pass"] * 3


def test_a_dependency_that_no_repository_has_is_named(server):
    wanting = Tiny("monitor", "1-1", ["dkms-from-elsewhere"])
    server.mirror.publish("wanting", [wanting], signer=server.mirror.distribution)
    server.mirror.subscribe(server.node, "wanting", "wanting", server.mirror.distribution)
    refusal = server.attempt("nvidia", nvidia_stack_version=OLD, nvidia_stack_extra_packages=["monitor"])["refusal"]
    assert re.search("cannot install the set: .*dkms-from-elsewhere", refusal)


def test_a_new_kernel_gets_its_headers_and_its_module(server):
    server.nvidia(OLD)
    server.rocm("7.0.0")
    platform = server.mirror.platform
    add_kernel(server.node, kernel_of(platform, 3))
    refusal = server.attempt("nvidia", nvidia_stack_version=OLD)["refusal"]
    server.node.sh(f"rm -r /boot/vmlinuz-{kernel_of(platform, 3)} /lib/modules/{kernel_of(platform, 3)}")
    assert f"headers of the kernel {kernel_of(platform, 3)}" in refusal

    add_kernel(server.node, kernel_of(platform, 2))
    assert server.statuses("gpu.next_kernel") == ["fail"]
    server.nvidia(OLD, reboot_follows=False)
    assert server.module("nvidia", number=2) == OLD
    assert server.statuses("gpu.next_kernel") == ["pass"]
    server.node.sh(f"rm -r /boot/vmlinuz-{kernel_of(platform, 2)} /lib/modules/{kernel_of(platform, 2)}")


def test_the_driver_waits_for_an_idle_host_and_for_a_reboot_but_is_locked_meanwhile(ubuntu):
    ubuntu.nvidia(OLD)
    ubuntu.node.sh("apt-mark unhold libnvidia-gpucomp; systemd-run --unit job sh -c 'exec sleep 9000 < /dev/nvidia0'")
    ubuntu.node.wait_until("ls -l /proc/$(systemctl show --value -p MainPID job)/fd | grep -q nvidia0")
    busy, vetted = ubuntu.nvidia(NEW), ubuntu.nvidia(NEW, vet=True)
    ubuntu.node.sh("systemctl stop job")
    assert "holds /dev/nvidia0" in busy["notes"][0]["reason"]
    assert vetted["change_due"]
    assert f"{OLD} is loaded" in ubuntu.nvidia(NEW, reboot_follows=False)["notes"][0]["reason"]
    assert set(ubuntu.driver().values()) == {OLD}
    assert ubuntu.statuses(*NVIDIA_CHECKS, nvidia_stack_version=NEW) == ["pending", "pass", "pass"]


def test_the_kind_of_modules_that_failed_an_upgrade_is_left_out(ubuntu):
    ubuntu.nvidia(OLD, nvidia_stack_modules="open")
    failure = [f"nvidia_stack_version {OLD} with the proprietary modules", "gpu2", "no GPU"]
    known = {"host": "gpu1", "is_dismissed": False, "fleet": [failure]}
    done = ubuntu.nvidia(OLD, nvidia_stack_modules="proprietary", unverified=known)
    assert (done["changes"], done["notes"][0]["kind"]) == ([], "left_out")
    assert [name for name in ubuntu.driver() if "dkms" in name and "open" not in name] == []


def test_under_secure_boot_the_old_driver_stays_until_the_key_is_enrolled(ubuntu):
    node, variables = ubuntu.node, "/sys/firmware/efi/efivars"
    ubuntu.nvidia(OLD)
    node.sh(f"mount -t tmpfs tmpfs /sys/firmware; mkdir -p {variables}")
    try:
        node.sh(rf"printf '\6\0\0\0\1' > {variables}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
        before = ubuntu.snapshot()
        for vet in (True, False):
            assert "MOK.der is not enrolled" in ubuntu.attempt("nvidia", nvidia_stack_version=NEW, vet=vet)["refusal"]
        assert ubuntu.snapshot() == before
        node.sh(f"cp /var/lib/shim-signed/mok/MOK.der {variables}/MokListRT-605dab50-e046-4300-abb6-3dd810dd8b23")
        ubuntu.nvidia(NEW, nvidia_stack_modules="proprietary")
    finally:
        node.sh("umount /sys/firmware")
    assert [name for name in ubuntu.driver() if "dkms" in name] == ["nvidia-dkms"]
    assert (ubuntu.module("nvidia"), ubuntu.module("nvidia", "signer")) == (NEW, "gpusec-dkms")


def test_the_hosts_own_repositories_serve_only_if_they_are_signed(server):
    node, mirror = server.node, server.mirror
    server.nvidia(OLD)
    mirror.subscribe(node, "cuda", mirror.cuda, mirror.vendor)
    entry = "/etc/yum.repos.d/cuda.repo" if server.is_el else "/etc/apt/sources.list.d/cuda.list"
    node.sh(f"sed -i '{UNCHECKED}' {entry}")
    own = {"nvidia_stack_version": NEW, "nvidia_stack_source": "distribution"}
    assert f"check no signatures are not used: {entry}" in server.attempt("nvidia", **own)["refusal"]
    assert server.statuses("gpu.repository_trust") == ["fail"]
    mirror.subscribe(node, "cuda", mirror.cuda, mirror.vendor)
    server.apply("nvidia", **own)
    assert set(server.driver().values()) == {NEW}


@contextlib.contextmanager
def subscribed(server, name, packages, signer=None, edit=""):
    """For a while the host has one more repository, whose entry sed's script `edit` has changed."""
    mirror, signer = server.mirror, signer or server.mirror.distribution
    entry = f"/etc/yum.repos.d/{name}.repo" if server.is_el else f"/etc/apt/sources.list.d/{name}.list"
    mirror.publish(name, packages, signer=signer)
    mirror.subscribe(server.node, name, name, signer)
    server.node.sh(f"sed -i '{edit}' {entry}")
    try:
        yield
    finally:
        server.node.sh(f"rm {entry}")


def test_the_lock_plugin_waits_for_an_idle_host_and_comes_from_a_signed_repository(rocky):
    plugin, node = "python3-dnf-plugin-versionlock", rocky.node
    rocky.nvidia(OLD)
    node.sh(f"rpm --erase {plugin}; systemd-run --unit job sh -c 'exec sleep 9000 < /dev/nvidia0'")
    node.wait_until("ls -l /proc/$(systemctl show --value -p MainPID job)/fd | grep -q nvidia0")
    with subscribed(rocky, "unchecked", [Tiny(plugin, "99-1")], edit=UNCHECKED):
        busy, meanwhile = rocky.attempt("nvidia", nvidia_stack_version=OLD), rocky.files(plugin)
        statuses = rocky.statuses("nvidia.driver_locked", nvidia_stack_version=OLD)
        node.sh("systemctl stop job")
        rocky.nvidia(OLD)
    assert (meanwhile, rocky.files(plugin)) == ({}, {plugin: "4.3-1"})
    assert "holds /dev/nvidia0" in busy["notes"][0]["reason"]
    assert statuses + rocky.statuses("nvidia.driver_locked", nvidia_stack_version=OLD) == ["pending", "pass"]


@pytest.mark.parametrize(("where", "message"), [("web", "rpm --import"), ("disk", "(?i)key")])
def test_a_dependency_needs_a_key_that_rpm_already_has(rocky, where, message):
    name, node = f"newcomer-{where}", rocky.node
    rocky.nvidia(OLD)
    edit = f"s,^baseurl=.*,baseurl=file:///opt/{name}," if where == "disk" else "/^baseurl/a repo_gpgcheck=1"
    with (
        contextlib.closing(Signer(name)) as signer,
        subscribed(rocky, name, [Tiny(name, "1-1")], signer, edit),
        subscribed(rocky, f"needy-{where}", [Tiny(f"needy-{where}", "1-1", [name])]),
    ):
        shutil.copytree(rocky.mirror.folder / name, node.lab.folder / "root/opt" / name)
        before = node.sh("rpm -qa | sort")
        wanted = {"nvidia_stack_version": OLD, "nvidia_stack_extra_packages": [f"needy-{where}"]}
        assert re.search(message, rocky.attempt("nvidia", **wanted)["refusal"])
        assert node.sh("rpm -qa | sort") == before
        node.sh(f"rpm --import /etc/lab-keys/{name}.asc")
        rocky.apply("nvidia", **wanted)
    assert rocky.files(name) == {name: "1-1"}


def test_secrets_in_a_repositorys_url_are_not_repeated(server):
    edit = r"s,http://\([^/]*\),http://me:PLANTED@\1/PLANTED,; /^baseurl/a skip_if_unavailable=0"
    with subscribed(server, "private", [Tiny("private", "1-1")], edit=edit):
        result = json.dumps(server.attempt("nvidia", nvidia_stack_version=OLDER, vet=True))
    assert "PLANTED" not in result
    assert "404" in result


def test_dkms_from_epel_brings_no_new_kernel(rocky):
    packages = [Tiny("epel-dkms", "1-1", ["(kernel-devel-matched if kernel-core)"])]
    for version in ("9.1.0-1.el9", "9.2.0-1.el9"):
        packages += [
            Tiny("kernel-core", version, provides=["installonlypkg(kernel)"], is_side_by_side=True),
            Tiny("kernel-devel-matched", version, [f"kernel-core = {version}", f"kernel-devel = {version}"]),
        ]
    with subscribed(rocky, "epel", packages):
        rocky.node.sh("dnf install -y kernel-core-9.1.0")
        rocky.nvidia(OLD, nvidia_stack_extra_packages=["epel-dkms"])
        # Now it is there already.
        rocky.nvidia(NEW, vet=True)
    assert rocky.files("kernel-devel-matched") == {"kernel-devel-matched": "9.1.0-1.el9"}
    rocky.node.sh("rpm --erase epel-dkms kernel-devel-matched kernel-core")


def test_a_leftover_precompiled_module_that_the_resolver_drops_is_named(ubuntu):
    name = "linux-modules-nvidia-580-6.8.0-1-generic"
    ubuntu.nvidia(OLD)
    with subscribed(ubuntu, "precompiled", [Tiny(name, "6.8.0-1", ["libnvidia-compute-580"])]):
        ubuntu.node.sh(f"apt-get update && apt-get install -y {name}")
        notes = ubuntu.nvidia(NEW, vet=True)["notes"]
    ubuntu.node.sh(f"dpkg --purge {name}")
    assert [note["reason"] for note in notes] == [f"these go, and have no successor by name: {name}"]


def test_debian_13_gets_gpg_and_both_stacks_from_harden():
    with (
        new_server("debian13", "debian13") as server,
        subscribed(server, "unchecked", [Tiny("gpg", "99-1")], edit=UNCHECKED),
    ):
        assert server.nvidia(OLD, check_mode=True)["changes"][:2] == ["install gpg", f"install NVIDIA driver {OLD}"]
        assert "install gpg" in server.nvidia(OLD, nvidia_stack_fabric_manager="never")["changes"]
        assert not server.files("gpg")
        server.node.sh(": > /etc/apt/sources.list.d/unchecked.list; dpkg --purge gpg")
        pins = {"nvidia_stack_version": OLD, "nvidia_stack_toolkit_version": TOOLKITS[1], "rocm_stack_version": "7.0.0"}
        done = server.node.run("harden", "--tags=nvidia_stack,rocm_stack", **pins)
        statuses = done.statuses(server.node.name)
        assert {statuses[check] for check in (*NVIDIA_CHECKS, "amd.driver_locked", "gpu.repository_trust")} == {"pass"}
        assert statuses["amd.driver_pin"] == "pending"
        assert "load amdgpu driver 30.10.0: that needs a reboot" in said(done)
        assert changed(server.node.run("harden", "--tags=nvidia_stack,rocm_stack", **pins)) == 0


def test_a_site_that_reboots_by_itself_has_a_loaded_driver_replaced(new_node):
    node = new_node(gpu="h100")
    with offer_nvidia(node) as variables:
        variables.update(nvidia_stack_version=NEW, nvidia_stack_reboot_follows=True)
        node.run("harden", "--tags=nvidia_stack", **variables)
    assert node.sh("cat /sys/module/nvidia/version") == OLD
    node.lab.reboot()
    assert node.sh("cat /sys/module/nvidia/version") == NEW


def test_what_init_pins_harden_only_locks(new_node, tmp_path):
    node = new_node(gpu="h100")
    with offer_nvidia(node) as variables:
        node.run("harden", "--tags=nvidia_stack", **{**variables, "nvidia_stack_version": OLD})
    node.sh("apt-mark showhold | xargs apt-mark unhold")
    packages = node.sh("dpkg-query --show")
    node.run("init", gpusec_init_dir=str(tmp_path))
    statuses = node.run("harden", "--tags=nvidia_stack", "-i", str(tmp_path)).statuses(node.name)
    assert ([statuses[check] for check in NVIDIA_CHECKS], node.sh("dpkg-query --show")) == (["pass"] * 3, packages)


def test_undo_gives_dnf_the_sites_own_locks_back(rocky):
    node, listing = rocky.node, "/etc/dnf/plugins/versionlock.list"
    rocky.nvidia(OLD)
    node.write(listing, "*nvidia*580*\n")
    node.run(alone("nvidia_stack"), nvidia_stack_version=OLD)
    assert "*" not in node.sh(f"cat {listing}").replace(".*", "")
    node.sh(f"echo 'hello-0:1-1.*' >> {listing}")
    node.run("undo", gpusec_undo="nvidia_stack")
    assert node.sh(f"cat {listing}").split() == ["*nvidia*580*", "hello-0:1-1.*"]

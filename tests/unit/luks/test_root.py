"""The root disk's policy, and the rebuild of its initramfs. The builder is a stand-in here."""

import os
import shutil
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks import (
    archives,
    enforce,
    root,
    root_building,
    root_disks,
    root_image,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Refused
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks.policy import request_for, root_for_host
from support.fakes import policy, problems, role_run
from support.initramfs import IMAGE, RELEASE, archive, image

from .cases import GRUB, MOUNTS, block, plain_root

ROOT = {"luks_root_unlock": "tpm2", "luks_escrow_recipients": ["age1" + "q" * 58], "luks_escrow_dir": "/srv/escrow"}
KEPT = IMAGE + root_building.KEPT
CLEVIS_HOOK = "/usr/share/initramfs-tools/hooks/clevis"


def tang_at(url):
    return {"luks_root_unlock": "tang", "luks_tang_servers": [{"url": url, "thumbprint": "t" * 43}]}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"luks_root_unlock": "random"}, "luks_root_unlock"),
        ({"luks_escrow_recipients": []}, "needs a public key"),
        *[({"luks_tpm2_pcrs": [7, each]}, "a new kernel or initramfs") for each in (4, 8, 9, 12, 13)],
        ({"luks_root_unlock": "tang"}, "from 1 to 4"),
        *[(tang_at(each), "http with an IP address") for each in ("http://tang", "https://10.0.0.5", "http://[x")],
        *[({"luks_root_ip": each}, "luks_root_ip is") for each in ("dhcp'; reboot; '", "dhcp rd.break", "10.0.0.9/24")],
        ({"luks_root_kept_slots": [32]}, "from 0 to 31"),
        ({"luks_root_key_file": "key"}, "absolute path"),
    ],
)
def test_a_bad_policy_is_refused(variables, cause):
    assert cause in " ".join(problems(**{**ROOT, **variables}))


@pytest.mark.parametrize("ip", ["dhcp", ":::::eno1:dhcp", "10.0.1.17::10.0.1.1:255.255.255.0::eno1:none"])
def test_the_manuals_networks_are_accepted_and_the_passphrase_is_not_stored(ip):
    resolved = policy(**{**ROOT, **tang_at("http://10.0.0.5"), "luks_root_ip": ip, "luks_root_passphrase": "PLANTED"})
    assert root_for_host(resolved.with_secrets)[0]["passphrase"] == "PLANTED"
    assert "PLANTED" not in repr(resolved.values)


@pytest.mark.parametrize("compressor", ["gzip", "zstd", "xz", "bzip2", "cat"])
def test_an_image_is_read_whole_or_not_at_all(host, compressor):
    program = shutil.which(compressor, path=os.defpath) or pytest.skip(f"{compressor} is not installed")
    host.script(compressor, f'exec {program} "$@"')
    rest = archive({"./etc/crypttab": b"later", "big": os.urandom(5000)})
    packed = archive({"etc/crypttab": b"early", "odd": b"1"}) + subprocess.check_output([program], input=rest)
    host.put(IMAGE, packed)
    files = archives.files_in(host, IMAGE, "etc/crypttab".__eq__)
    assert (files["etc/crypttab"], files["odd"], files["big"]) == (b"later", b"", b"")
    for damaged in (packed[:-2000], packed[:100], b"", b"rubbish"):
        host.put(IMAGE, damaged)
        with pytest.raises(archives.Damaged):
            archives.files_in(host, IMAGE, bool)


def test_the_image_of_enterprise_linux_is_found_by_its_loader_entry(site):
    site.put(GRUB, "blscfg\n")
    entry = f"linux /vmlinuz-{RELEASE}\ninitrd /initramfs-{RELEASE}.img $tuned_initrd\noptions ro ip=dhcp\n"
    site.put(f"/boot/loader/entries/1-{RELEASE}.conf", entry)
    assert {path: each.options for path, each in root_image.entries(site).items()} == {
        f"/boot/initramfs-{RELEASE}.img": ["ro", "ip=dhcp"]
    }


def test_it_finds_a_root_without_lvm_and_the_swap_that_the_kernels_options_name(site):
    site.edit(MOUNTS, "253:1", "253:0")
    block(site, "dm-4", "253:4", ["sdd"], dm_name="luks-abcd", dm_uuid="CRYPT-LUKS2-abcd-luks-abcd")
    site.put("/dev/sdd", (b"LUKS\xba\xbe\0\2".ljust(168, b"\0") + b"abcd").ljust(4096, b"\0"))
    assert [each.name for each in root_disks.find(site)] == ["root"]
    site.put("/proc/cmdline", "ro rd.luks.uuid=luks-abcd")
    assert [each.device for each in root_disks.find(site)] == ["/dev/sda", "/dev/sdd"]


def request(**variables):
    values = policy(**{**ROOT, **variables}).with_secrets
    return request_for(values, root_for_host(values), False)


def test_a_plain_root_is_left_as_it_is(site):
    plain_root(site)
    run = role_run(site.host, "luks")
    assert enforce.apply(run, request())["is_done"]
    assert (run.changes, run.to_install, [each["reason"] for each in run.notes]) == ([], [], [root.PLAIN])


@pytest.mark.parametrize(
    ("options", "changes", "cause"),
    [
        ("", {"volumes": [{"name": "system", "device": "/dev/sda"}]}, "take that out of luks_volumes"),
        ("", {"root": request(**tang_at("http://10.0.0.5"))["root"]}, "set luks_root_ip"),
        ("ip=dhcp", {"root": request(**tang_at("http://10.0.0.5"), luks_root_ip="dhcp")["root"]}, "empty luks_root_ip"),
    ],
)
def test_a_policy_that_does_not_fit_the_host_is_refused(site, options, changes, cause):
    site.edit(GRUB, "\ninitrd", f" {options}\ninitrd")
    asked = {**request(), **changes}
    with pytest.raises(Refused, match=cause):
        root.vet(role_run(site.host, "luks"), asked, root.volumes(site, asked), "")


@pytest.fixture
def installed(site):
    """The installer's image, and the files for a new one."""
    site.script("sync", "")
    site.script("sh", "")
    site.put(CLEVIS_HOOK)
    site.script("mkinitramfs", "exit 1")
    site.put(IMAGE, image(site, without="clevis"), 0o600)
    with pytest.raises(Refused, match="exited 1"):
        prepare(site)
    site.old = site.read_bytes(IMAGE)
    return site


def prepare(site, check_mode=False):
    run = role_run(site.host, "luks", check_mode=check_mode)
    run.disruption = "always"
    root_building.prepare(run, root_disks.find(site), ["tpm2"], "")
    return run


def builds(site, content, status=0):
    site.put("/built", content)
    site.script("mkinitramfs", f'cp {site.path("/built")} "$2"; exit {status}')


def test_a_whole_image_takes_the_place_of_the_old_which_is_kept_until_a_boot(installed):
    builds(installed, image(installed))
    assert (prepare(installed, check_mode=True).changes, installed.read_bytes(IMAGE)) == (
        [f"rebuild {IMAGE}"],
        installed.old,
    )
    prepare(installed)
    assert (installed.read_bytes(IMAGE), installed.read_bytes(KEPT)) == (image(installed), installed.old)
    assert installed.stat(IMAGE).st_mode & 0o777 == 0o600
    assert prepare(installed).changes == []
    for booted, is_kept in ((1000, True), (2**40, False)):
        installed.put("/proc/stat", f"btime {booted}\n")
        root_building.drop_copies(role_run(installed.host, "luks"))
        assert installed.exists(KEPT) == is_kept


@pytest.mark.parametrize(
    ("built", "status", "cause"),
    [
        (image, 1, "exited 1"),
        (lambda site: image(site)[:-100], 0, "is damaged"),
        (lambda site: image(site, without="crypttab"), 0, "lacks the order to open root"),
        (lambda site: image(site, without="decrypt-tpm2"), 0, "lacks clevis-decrypt-tpm2"),
    ],
)
def test_a_failed_build_leaves_the_old_image(installed, built, status, cause):
    builds(installed, built(installed), status)
    with pytest.raises(Refused, match=cause):
        prepare(installed)
    assert (installed.read_bytes(IMAGE), installed.exists(root_building.DRAFT)) == (installed.old, False)


def test_an_image_that_the_package_has_spoilt_is_put_back(installed):
    installed.delete(KEPT)
    installed.delete(CLEVIS_HOOK)
    assert [each["names"] for each in prepare(installed).to_install] == [["clevis-initramfs"]]
    installed.put(CLEVIS_HOOK)
    installed.put(IMAGE, image(installed, without="crypttab"))
    with pytest.raises(Refused, match="exited 1"):
        prepare(installed)
    assert installed.read_bytes(IMAGE) == installed.old


def test_a_full_boot_is_refused_before_the_package_can_rebuild_anything(installed, monkeypatch):
    installed.delete(CLEVIS_HOOK)
    monkeypatch.setattr(root_building, "GROWTH", 1 << 60)
    with pytest.raises(Refused, match="Remove an old kernel"):
        prepare(installed)

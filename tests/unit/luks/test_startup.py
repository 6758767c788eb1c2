"""crypttab, fstab and the units that wait for a volume."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks import enforce, hsm, startup, vetting
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.volumes import listed, opening, tables
from ansible_collections.gpusec.hardening.plugins.module_utils._core.volumes.tools import Denied
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.luks.policy import for_host
from support.fakes import policy, role_run

SPEC = {"name": "my-data", "is_random": False, "is_flash": False, "discard": False, "unlock_timeout": 120}
OTHERS = "\ufeff# The site's\r\n//server/share /mnt cifs password=PLANTED 0 0\r\n/dev/sda2 none swap sw 0 0"


def volume(**changes):
    volumes = [{"name": "my-data", "device": "/dev/sdb", "mount": "/data", "unlock": "tpm2", **changes}]
    escrow = {"luks_escrow_recipients": ["age1" + "q" * 58], "luks_escrow_dir": "/escrow"}
    return for_host(policy(luks_volumes=volumes, **escrow).values)[0]


def register(host, uuid="1-2", **changes):
    run = role_run(host, "luks")
    startup.register_mount(run, volume(**changes), SPEC, "ext4", uuid)
    return run


def test_a_volumes_settings_from_another_release_are_refused(host):
    host.put(opening.spec_path("my-data"), '{"schema_version": 99, "device": "/dev/sdb"}')
    with pytest.raises(Unreadable, match="another release"):
        opening.read_spec(host, "my-data")


def test_no_pin_is_tried_when_the_rejections_are_from_another_release(host):
    host.put(hsm.REJECTED, '{"schema_version": 99, "salt": "", "pins": []}')
    with pytest.raises(Denied, match="another release"):
        hsm.unwrap(host, {"token": "site"}, "", b"pin")


def test_other_lines_stay_as_they_are_and_out_of_the_diff(host):
    host.put("/etc/fstab", OTHERS)
    assert "PLANTED" not in str(register(host).diffs)
    assert host.read("/etc/fstab").startswith(f"{OTHERS}\nUUID=1-2 /data ext4 nofail,")
    assert register(host).changes == []


def test_a_new_mount_point_or_file_system_replaces_our_line(host):
    register(host)
    register(host, "3-4", mount="/elsewhere")
    assert [each[:2] for each in tables.entries(host, "/etc/fstab")] == [["UUID=3-4", "/elsewhere"]]


def test_an_adopted_line_keeps_its_options(host):
    host.put("/etc/fstab", "/dev/mapper/my-data\t/data/ ext4 defaults,noatime,noauto 0 2\n")
    register(host)
    ((source, _mount, _kind, options, *_rest),) = tables.entries(host, "/etc/fstab")
    assert (source, options.split(",")[:2]) == ("UUID=1-2", ["noatime", "nofail"])
    assert "noauto" not in options


@pytest.mark.parametrize(
    ("changes", "held"),
    [
        ({}, {"slurmd.service"}),
        ({"mount": "/big", "needed_by": []}, {"docker.service"}),
        ({"mount": "/big/docker/volumes", "needed_by": "kubelet"}, {"docker.service", "kubelet.service"}),
        ({"mount": "/var/lib/containerd", "needed_by": []}, {"docker.service", "containerd.service"}),
        ({"mount": "swap", "unlock": "random"}, set()),
        ({"mount": ""}, {"slurmd.service"}),
    ],
)
def test_only_services_that_need_a_volume_wait_for_it(host, changes, held):
    host.script("dockerd", "")
    host.put("/etc/docker/daemon.json", '{"data-root": "/big/docker"}')
    startup.hold_back(role_run(host, "luks"), volume(needed_by="earlier"))
    startup.hold_back(role_run(host, "luks"), volume(**changes))
    assert {path.parent.stem for path in host.at(startup.UNITS).glob("*.d/*.conf")} == held


def test_a_service_waits_for_the_unlock_of_a_volume_with_no_mount(host):
    startup.hold_back(role_run(host, "luks"), volume(mount=""))
    unit = r"systemd-cryptsetup@my\x2ddata.service"
    written = host.read(f"{startup.UNITS}/slurmd.service.d/gpusec-luks-my-data.conf")
    assert written.endswith(f"[Unit]\nRequires={unit}\nAfter={unit}\n")


@pytest.fixture
def disks(host):
    for name in ("sdb", "sdc"):
        host.put(f"/dev/{name}")
        host.mkdir(f"/sys/class/block/{name}")
    host.mkdir("/dev/disk/by-uuid")
    host.at("/dev/disk/by-uuid/known").symlink_to("../../sdc")
    return host


def test_a_device_name_that_has_changed_places_is_refused(disks):
    disks.put("/etc/gpusec/luks/my-data.json", '{"schema_version": 1, "device": "/dev/disk/by-uuid/known"}')
    assert listed.device_of(disks, volume(device="/dev/sdc")) == "/dev/sdc"
    with pytest.raises(Refused, match="it is on /dev/sdc"):
        listed.device_of(disks, volume())
    # A disk that was replaced.
    disks.delete("/dev/disk/by-uuid/known")
    assert listed.device_of(disks, volume()) == "/dev/sdb"


def test_two_names_of_one_device_are_refused(disks):
    both = [volume(device="/dev/sdc"), volume(name="other", device="/dev/disk/by-uuid/known")]
    with pytest.raises(Refused, match="both on /dev/sdc"):
        vetting.refuse_overlaps(disks, both)


@pytest.mark.parametrize(
    ("table", "line", "cause"),
    [
        ("crypttab", "other /dev/sdb none", "has its device as other"),
        ("crypttab", "my-data UUID=known none", "has that name"),
        ("fstab", "server:/data /data nfs defaults", "mounts server:/data"),
        ("fstab", "UUID=known /data ext4 defaults", "mounts UUID=known"),
    ],
)
def test_a_line_of_the_sites_is_not_taken_over(disks, table, line, cause):
    disks.put(f"/etc/{table}", line)
    with pytest.raises(Refused, match=cause):
        vetting.vet_tables(disks, vetting.Plan(volume(), "/dev/sdb"))


def test_a_volume_that_the_initramfs_opens_keeps_its_way(disks):
    disks.put("/etc/crypttab", "my-data /dev/sdb none luks,keyscript=/bin/unlock")
    with pytest.raises(Refused, match="keyscript"):
        vetting.refuse_if_early(disks, volume())
    disks.put("/etc/crypttab", "my-data /dev/sdb none luks")
    disks.put("/sys/class/block/dm-0/dm/name", "my-data")
    disks.put("/proc/self/mountinfo", "1 0 253:0 / / rw - ext4 /dev/mapper/my-data rw")
    vetting.refuse_if_early(disks, volume(unlock=[]))
    with pytest.raises(Refused, match="holds /,"):
        vetting.refuse_if_early(disks, volume())


@pytest.mark.parametrize(
    ("mount", "lines"),
    [
        ("", "UUID=logical /home ext4 {}"),
        ("", "/dev/mapper/my-data /home ext4 {}"),
        ("", "UUID=logical /home ext4 nofail\n/home/sets /sets none bind,{}"),
        ("/data", "/dev/mapper/my-data /data ext4 defaults\n/data/sets /sets none bind,{}"),
        ("/data", "UUID=known /data/inner ext4 {}"),
    ],
)
def test_a_line_that_would_stop_the_boot_without_the_volume_is_refused(disks, mount, lines):
    disks.put("/sys/class/block/dm-0/dm/name", "my-data")
    disks.put("/sys/class/block/dm-1/slaves/dm-0")
    disks.put("/dev/dm-1")
    disks.at("/dev/disk/by-uuid/logical").symlink_to("../../dm-1")
    others = "UUID=known /database ext4 defaults\nserver:/x /data/remote nfs defaults\n"
    for option in ("nofail", "noauto"):
        disks.put("/etc/fstab", others + lines.format(option))
        vetting.refuse_if_boot_needs(disks, volume(mount=mount))
    disks.put("/etc/fstab", others + lines.format("defaults"))
    with pytest.raises(Refused, match="Add `nofail`"):
        vetting.refuse_if_boot_needs(disks, volume(mount=mount))


def test_files_that_an_outer_volume_has_brought_are_neither_sealed_nor_mounted_over(disks):
    disks.put("/proc/self/mountinfo", "1 0 8:0 / / rw - ext4 /dev/sda rw")
    disks.put("/data/weights")
    run = role_run(disks, "luks")
    with pytest.raises(Refused, match="holds files"):
        enforce._bring_up(run, {"unlock_timeout": 1}, vetting.Plan(volume(), "/dev/sdb"))
    disks.script("blkid", "printf 'USAGE=filesystem\\nTYPE=ext4\\nUUID=1-2\\n'")
    with pytest.raises(Refused, match="holds files"):
        enforce._mount(run, volume(), SPEC)
    assert run.changes == []

"""Encrypted volumes on one virtual machine, with swtpm, tangd and SoftHSM.

The tests are one story, and run in this order: a boot is too dear to give each its own.
"""

import json
import os
import re

import pytest
from support.fakes import REPOSITORY
from support.nodes import said
from support.release import first_release
from support.volumes import CHEAP, HSM, PIN, WITH_PIN_FILE, Machine, Site

from lab import hosts
from lab.common import wait_for
from lab.machine import ONLY_SSH, QUICK_BOOT, Disk, add_kernel_options

DISKS = {
    "model-store": Disk("models", 336, is_flash=True),
    "docker": Disk("docker", 96),
    "datasets": Disk("datasets", 64),
    "vault": Disk("vault", 64, write_limit=16),
    "scratch": Disk("scratch", 64, is_flash=True),
    "swap": Disk("swap", 64),
    "work": Disk("work", 96, write_limit=8),
    "spare": Disk("spare", 200),
    "system": Disk("system", 32),
    "released": Disk("released", 64),
}


def volume(name, mount, unlock, **settings):
    return {"name": name, "device": DISKS[name].path, "mount": mount, "unlock": unlock, **settings}


MODELS = volume("model-store", "/srv/models", "tpm2", filesystem="xfs")
DOCKER = volume("docker", "/var/lib/docker", "tang")
DATASETS = volume("datasets", "/srv/datasets", "pkcs11")
VAULT = volume("vault", "/srv/vault", [], needed_by=[])
SCRATCH = volume("scratch", "/scratch", "random")
SWAP = volume("swap", "swap", "random")
# Its method is the one that costs an emulated processor least, since it is run about forty times.
WORK = volume("work", "/srv/work", "pkcs11")
RELEASED = volume("released", "/srv/released", "tang")
UNATTENDED = [MODELS, DOCKER, DATASETS]
ALL = [*UNATTENDED, VAULT, SCRATCH, SWAP]
AT_EACH_STEP = {"spared": [], "reruns": True}
BY_HAND = pytest.mark.skipif(not os.environ.get("GPUSEC_LUKS_ALL"), reason="`make luks-all` runs it")
MARKER = "MARKER-of-plain-data"
STEPS = str(REPOSITORY / "tests/vm/reboot_steps.yml")
NEW_FIRMWARE = f"""
cat > /etc/systemd/system/firmware.service <<END
[Unit]
DefaultDependencies=no
Wants=cryptsetup-pre.target
Before=cryptsetup-pre.target
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'until test -e /dev/tpmrm0; do sleep 1; done; tpm2_pcrextend 7:sha256={"ab" * 32}'
END
ln -s ../firmware.service /etc/systemd/system/sysinit.target.wants/
"""
KILL_IN_A_ZONE = """
until dmsetup info vault-hotzone-forward | grep -q SUSPENDED; do sleep 0.3; done
systemctl kill --signal KILL gpusec-reencrypt-vault
"""
# On a spinning disk, cryptsetup ends a re-encryption by overwriting 14 MiB about forty times.
NOT_SPINNING = """
for disk in work vault; do echo 0 > /sys/block/$(basename $(realpath /dev/disk/by-id/virtio-$disk))/queue/rotational; done
"""
# As a real network manager does. Otherwise the short wait for Tang can end before the host has an address.
WAIT_FOR_THE_NETWORK = """
mkdir /etc/systemd/system/network-online.target.d
printf '[Unit]\\nAfter=lab-network.service\\n' > /etc/systemd/system/network-online.target.d/lab.conf
"""
READ_AT_BOOT = "cat /etc/crypttab /etc/fstab /etc/gpusec/luks/* /etc/systemd/system/*.d/gpusec*.conf"
WATCH = """
auditctl -b 8192 -a always,exit -F arch=b64 -S execve
systemd-run --unit watch sh -c 'while sleep 10; do ps axeww; done > /run/processes'
"""


@pytest.fixture(scope="module")
def tang(tmp_path_factory):
    server = Machine(hosts.start("tang", addon="luks"), Site(tmp_path_factory.mktemp("unused")))
    server.about = server.add_tang(7001)
    yield server
    server.lab.remove()


@pytest.fixture(scope="module")
def vm(tang, tmp_path_factory):
    release = os.environ.get("GPUSEC_LAB_RELEASE", "debian12")
    machine = Machine(
        hosts.start(
            "luks", "vm", release, addon="luks", disks=list(DISKS.values()), kernel_options=f"{QUICK_BOOT} {ONLY_SSH}"
        ),
        Site(tmp_path_factory.mktemp("site")),
        luks_tang_servers=[tang.about],
        luks_pkcs11=HSM,
        luks_unlock_timeout=20,
        # All the probes share one emulated processor.
        gpusec_tool_timeout=240,
        gpusec_host_timeout=900,
        luks_volumes=ALL,
    )
    machine.add_hsm()
    machine.shell(WAIT_FOR_THE_NETWORK)
    yield machine
    machine.lab.remove()


def image(vm, name):
    return DISKS[name].image(vm.lab.folder)


def fill(vm, mount, mebibytes=1):
    vm.shell(
        f"cd {mount}; (yes {MARKER} | head -c {mebibytes}M; date) > data; cksum data > /root/{mount.split('/')[-1]}.sum; sync"
    )


def reads_back(vm, mount):
    """From the disk, not from the cache."""
    read = f"dd if={mount}/data iflag=direct bs=4M status=none | cksum"
    return not vm.attempt(f'test "$({read}) data" = "$(cat /root/{mount.split("/")[-1]}.sum)"').returncode


def luks_findings(done, vm):
    return {check[5:]: each for check, each in done.findings(vm.name).items() if check.startswith("luks.")}


def assert_no_secret(vm, output, *more):
    keys = [vm.site.decrypt(path).decode() for path in vm.site.folder.rglob("recovery-*.age")]
    logs = vm.shell(
        "systemctl stop watch; auditctl -D; journalctl --all; cat /run/processes /var/log/audit/audit.log*; sync"
    )
    # Each start of a program is in the audit log with its arguments, so that misses nothing that a list could show.
    for seen in ('a1="luksAddKey"', r"hardening\.luks\S* Invoked with request=", "ps axeww"):
        assert re.search(seen, logs), seen
    assert not re.search(r"PUT .*AnsiballZ_luks", output)
    root_disk = (vm.lab.folder / "disk.qcow2").read_bytes()
    for secret in (PIN, *keys, *more):
        for form in (secret, secret.encode().hex().upper()):
            assert form not in output
            assert form not in logs
            assert form.encode() not in root_disk


def test_what_is_in_use_or_in_the_way_is_refused(vm):
    spare, work = DISKS["spare"].path, DISKS["work"].path
    vm.shell(
        f"mkfs.ext4 -q {spare} 4M; mount {spare} /mnt; systemd-run --unit holder -p StandardInput=file:{work} sleep 999"
    )
    # The next test has harden install the real age. Nothing gets as far as running it here.
    vm.shell("mkdir -p /var/lib/docker/image; ln -s /bin/false /usr/local/bin/age")
    listed = [volume("spare", "/srv/spare", []), {**WORK, "unlock": []}, DOCKER, SCRATCH]
    refused = vm.drive("apply", listed).refused
    vm.shell("umount /mnt; systemctl stop holder; rm /usr/local/bin/age")
    assert "mounted on /mnt, and has a signature of ext4" in refused
    assert "open in sleep" in refused
    assert "/var/lib/docker holds files" in refused
    assert not any(image(vm, "scratch").read_bytes().strip(b"\0"))


def test_harden_makes_each_kind_and_shows_no_secret(vm):
    vm.shell(f"mv /var/lib/docker /var/lib/docker.old; {WATCH}")
    variables = {"luks_pkcs11": {**HSM, "pin": "{{ lookup('env', 'HSM_PIN') }}"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HSM_PIN", PIN)
        done = vm.run("harden", "--tags", "luks", "-vvvv", "--diff", **variables)
    found = luks_findings(done, vm)
    assert {check: each["observed"] for check, each in found.items() if each["status"] != "pass"} == {
        "root_disk": "/ is on vda, which is not encrypted",
        **dict.fromkeys(("root_unlock", "root_recovery"), "the root file system is not encrypted"),
    }
    assert_no_secret(vm, done.output, vm.shell(f"clevis luks pass -d {DOCKER['device']} -s 30"))
    assert PIN not in (done.folder / "evidence/luks.json").read_text()
    for each in (*UNATTENDED, VAULT, SCRATCH):
        fill(vm, each["mount"])
        assert MARKER.encode() not in image(vm, each["name"]).read_bytes()
    assert not re.search(r"/dev/(disk|vd|nvme|mapper)", vm.shell("cat /etc/crypttab /etc/fstab"))


def test_a_flash_is_refused_for_a_disk_that_systemd_bound_until_the_advice_is_followed(vm):
    """It is open, and in neither the policy nor crypttab."""
    device = DISKS["system"].path
    vm.shell(f"""
        printf typed | cryptsetup luksFormat -q {CHEAP} {device}; printf typed | cryptsetup open {device} system
        PASSWORD=typed systemd-cryptenroll --tpm2-device=auto --tpm2-pcrs=7 {device}
    """)
    refused = vm.drive("vet_flash", []).refused
    for cause in ("Volume system: only its systemd-tpm2 binding", "Volume model-store: only its gpusec binding"):
        assert cause in refused
    assert "docker" not in refused
    vm.shell("PASSWORD=typed " + re.search(r"`(systemd-cryptenroll [^`]+)`", refused)[1])


def test_a_token_that_opens_a_volume_proves_no_other_secret(vm):
    device = DISKS["system"].path
    assert vm.opens(device, "wrong")
    adopted = {"name": "system", "device": device, "passphrase": "wrong"}
    assert "no recovery key could be added" in vm.do("keys_only", [adopted], {"check_mode": True}).notes[0]


def test_the_boot_survives_tang_being_down_new_measurements_and_a_foreign_signature(vm, tang):
    vm.run(STEPS, step="before_flash", luks_volumes=[MODELS, DATASETS, SCRATCH])
    # Without its allowance, this one shows what new measurements do.
    vm.shell(f"cryptsetup luksKillSlot -q {MODELS['device']} 29")
    vm.do("before_reboot", [DATASETS, SCRATCH])
    assert "stays until" in vm.do("after_reboot", [DATASETS]).notes[0]
    vm.shell(f"{NEW_FIRMWARE} umount /scratch; cryptsetup close scratch; mkfs.ext4 -q {SCRATCH['device']}-part1; sync")
    foreign = image(vm, "scratch").read_bytes()
    tang.shell("systemctl stop tang7001.socket")
    refused = vm.drive("vet", [DOCKER, SCRATCH]).refused
    assert "too few Tang servers" in refused
    assert "bears a signature of ext4" in refused
    add_kernel_options(vm.lab.folder, "systemd.unit=multi-user.target")
    vm.lab.reboot()

    found = luks_findings(vm.run("audit"), vm)
    for cause in (
        "model-store is closed: tpm2: the TPM's measurements have changed",
        "docker is closed: tang: too few Tang servers answered",
        "vault is closed: only the recovery key opens it",
        "bears a signature of ext4",
    ):
        assert cause in found["volumes_open"]["observed"]
    assert "temporary allowance" in found["key_slots"]["observed"]
    assert found["protected_paths"]["status"] == "fail"
    assert image(vm, "scratch").read_bytes() == foreign
    assert vm.attempt("systemctl is-active docker").stdout == b"inactive\n"
    assert b"Operation not permitted" in vm.attempt("touch /srv/models/plain").stderr
    assert "measurements have changed" in vm.drive("after_reboot", [MODELS]).refused


def test_the_escrowed_key_opens_what_stayed_closed(vm, tang):
    for each in (MODELS, DOCKER, VAULT):
        vm.follow_manual("cryptsetup open", each["name"], each["device"], each["mount"])
        assert reads_back(vm, each["mount"])
    tang.shell("systemctl start tang7001.socket")
    wipe = re.search(r"wipe: (scratch:\w+)`", vm.drive("apply", [SCRATCH]).refused)[1]
    vm.do("apply", [{**SCRATCH, "wipe": wipe}])
    fill(vm, SCRATCH["mount"])


def test_the_disk_that_systemd_bound_opens_with_the_new_measurements_and_is_bound_to_them(vm):
    device = DISKS["system"].path
    attach = f"/lib/systemd/systemd-cryptsetup attach system {device} none tpm2-device=auto,headless; cryptsetup close system"
    vm.shell(attach)
    rebind = re.search(r"systemd-cryptenroll --wipe-slot[^#]+", (REPOSITORY / "docs/encryption.md").read_text())[0]
    vm.shell("PASSWORD=typed " + rebind.replace("/dev/nvme0n1p3", device))
    assert [each["tpm2-pcrs"] for each in vm.metadata(device)["tokens"].values()] == [[7]]
    vm.shell(attach)


def test_volumes_are_bound_to_the_new_measurements(vm):
    assert reads_back(vm, DATASETS["mount"])
    vm.record_firmware("staged", "an earlier boot")
    vm.do("after_reboot", [DATASETS])
    assert vm.methods(DATASETS["device"]) == ["pkcs11", "pkcs11", "recovery"]
    vm.record_firmware("active", "an earlier boot")
    vm.run(STEPS, step="after_reboot", luks_volumes=[DATASETS])
    assert vm.methods(DATASETS["device"]) == ["pkcs11", "recovery"]

    (old,) = vm.site.recovery_keys("model-store")
    vm.shell(WATCH)
    listed = [{**MODELS, "passphrase": "{{ lookup('env', 'OLD_KEY') }}"}, DOCKER]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OLD_KEY", old)
        variables = {"luks_volumes": listed, "luks_rotate_volumes": "model-store", "ansible_pipelining": False}
        done = vm.run("rotate_keys", "-vvvv", "--diff", **variables)
    assert "unlock secrets replaced; the volume key is the same" in said(done)
    assert_no_secret(vm, done.output)
    assert not vm.opens(MODELS["device"], old)
    assert vm.is_recoverable("model-store", MODELS["device"])


def test_a_creation_killed_at_each_step_is_finished(vm):
    vm.add_pin_file()
    steps = vm.do("apply", [WORK], {**AT_EACH_STEP, "header_size": "16k"}, **WITH_PIN_FILE).kills
    assert all(
        any(word in step for step in steps) for word in ("luksFormat", "luksAddKey", "parcel lost", "mkfs", "/ mount")
    )
    assert vm.methods(WORK["device"]) == ["pkcs11", "recovery"]
    assert vm.is_recoverable("work", WORK["device"])
    fill(vm, WORK["mount"], 48)


def test_a_rotation_killed_at_each_step_goes_on_to_the_re_encryption(vm):
    """A new volume key begins with every step of a rotation of the secrets."""
    (old,) = vm.site.recovery_keys("work")
    vm.old_volume_key = vm.volume_key(WORK["device"], old)
    # Its header is then too small, and is enlarged while the volume is mounted.
    padding = json.dumps({"type": "padding", "keyslots": [], "text": "x" * 7000})
    vm.shell(f"cryptsetup token import {WORK['device']}", padding.encode())
    until = {**AT_EACH_STEP, "until": "/ repair"}
    steps = vm.do("rotate", [WORK], until, luks_rotate="volume_key", **WITH_PIN_FILE).kills
    for word in (
        "enlarge the header / write",
        "enrol recovery",
        "enrol pkcs11",
        "parcel lost",
        "luksKillSlot",
        "/ reencrypt",
        "/ repair",
    ):
        assert any(word in step for step in steps), steps
    assert not vm.opens(WORK["device"], old)


@BY_HAND
def test_a_re_encryption_whose_cryptsetup_was_killed_asks_for_a_reboot(vm):
    (key,) = vm.site.recovery_keys("vault")
    vm.shell('systemd-run --unit killer sh -c "$(cat)"', KILL_IN_A_ZONE.encode())
    assert "stopped part-way" in vm.drive("rotate", [{**VAULT, "passphrase": key}], luks_rotate="volume_key").refused
    assert "killed outright" in vm.drive("rotate", [VAULT]).refused


def test_a_power_cut_during_re_encryption_loses_nothing(vm):
    # A sync of everything would wait for ever for a volume whose cryptsetup was killed.
    vm.shell("cd /etc/systemd/system/multi-user.target.wants; rm docker.service containerd.service; sync -f .")
    with open(image(vm, "work"), "rb", buffering=0) as disk:
        # Just inside the second of five zones.
        watched = os.pread(disk.fileno(), 4096, 33 << 20)

        def is_half_written():
            has_moved = os.pread(disk.fileno(), 4096, 33 << 20) != watched
            return has_moved and b"in-reencryption" in os.pread(disk.fileno(), 32768, 0)

        assert vm.do("rotate", [WORK], {"kill_after": "systemd-run", "zone": "16M"}, **WITH_PIN_FILE).killed
        wait_for(is_half_written, "the second zone", 300)
    vm.lab.cut_power()
    vm.lab.boot()
    vm.shell(NOT_SPINNING)

    assert reads_back(vm, WORK["mount"])
    assert "online-reencrypt" in str(vm.metadata(WORK["device"]))
    reopen = f"systemctl stop systemd-cryptsetup@work; cryptsetup open --key-file - {WORK['device']} work; systemctl start /srv/work"
    vm.shell(reopen, vm.site.current_key("work").encode())
    assert reads_back(vm, WORK["mount"])

    # The second parcel has the header of the finished volume.
    assert vm.do("rotate", [WORK], {"kill_after": "parcel lost / 2"}, **WITH_PIN_FILE).killed
    assert "online-reencrypt" not in str(vm.metadata(WORK["device"]))
    assert "new volume key" in vm.do("rotate", [WORK], **WITH_PIN_FILE).outcomes["work"]
    assert vm.volume_key(WORK["device"], vm.site.current_key("work")) != vm.old_volume_key
    assert vm.methods(WORK["device"]) == ["pkcs11", "recovery"]
    assert reads_back(vm, WORK["mount"])
    assert len(vm.site.files("work", "*.age")) == 2


def test_each_kind_has_come_back_from_the_boot(vm):
    assert all(reads_back(vm, each["mount"]) for each in UNATTENDED)
    assert vm.shell("ls /scratch; stat -c %a /scratch").split() == ["lost+found", "1777"]
    assert vm.shell("swapon --show=NAME --noheadings") == vm.shell("realpath /dev/mapper/swap")
    tables = dict(line.split(": ") for line in vm.shell("dmsetup table").splitlines())
    without_queues = {name for name, table in tables.items() if "no_read_workqueue no_write_workqueue" in table}
    assert without_queues == {"model-store", "scratch"}
    # The disks have physical sectors of 512 bytes, which only a volume that lasts has to heed.
    assert {name for name, table in tables.items() if "sector_size:4096" in table} == {"scratch", "swap"}
    assert vm.do("apply", [DOCKER, SCRATCH, SWAP]).changes == []
    assert "only the recovery key" in vm.drive("vet", [VAULT]).refused


def test_handover_discards_the_keys_of_scratch_and_no_other(vm):
    """After the boot, so systemd holds the volumes as it does on a node in service."""

    def keys():
        tables = (line.split() for line in vm.shell("dmsetup table --showkeys").splitlines())
        return {table[0].rstrip(":"): table[5] for table in tables}

    fill(vm, SCRATCH["mount"])
    before = keys()
    done = vm.run("handover", gpusec_handover_accept_data=["docker"])
    (record,) = (json.loads(path.read_text()) for path in done.folder.glob("handover/*.json"))
    assert [each["step"] for each in record["steps"]][-2:] == ["volume scratch", "volume swap"]
    assert {name for name, key in keys().items() if key != before[name]} == {"scratch", "swap"}
    assert vm.attempt(f"grep -q {MARKER} /dev/mapper/scratch").returncode == 1
    assert vm.shell("ls /scratch; stat -c %a /scratch").split() == ["lost+found", "1777"]
    assert vm.shell("swapon --show=NAME --noheadings") == vm.shell("realpath /dev/mapper/swap")
    assert reads_back(vm, MODELS["mount"])


@BY_HAND
def test_a_re_encryption_whose_cryptsetup_was_killed_is_finished_after_the_boot(vm):
    listed = [{**VAULT, "passphrase": vm.site.current_key("vault")}]
    assert "new volume key" in vm.do("rotate", listed).outcomes["vault"]
    vm.do("apply", listed)
    assert reads_back(vm, VAULT["mount"])


@BY_HAND
def test_the_audit_sees_through_lvm_raid_and_bind_mounts(vm):
    spare = DISKS["spare"].path
    vm.shell(f"""
        wipefs -aq {spare}; printf 'label: gpt\\n,64M\\n,32M\\n,64M\\n' | sfdisk -q {spare}; udevadm settle
        printf old | cryptsetup luksFormat -q --key-size 256 --pbkdf pbkdf2 --pbkdf-force-iterations 1000 {spare}-part1
    """)
    adopted = {"name": "old", "device": f"{spare}-part1", "passphrase": "old"}
    small_swap = {"name": "more-swap", "device": f"{spare}-part3", "mount": "swap", "unlock": "random"}
    vm.do("apply", [adopted, small_swap])
    vm.shell(f"""
        vgcreate -q on /dev/mapper/old; lvcreate -qy -L 8M -n good on; lvcreate -qy -L 32M -n half on
        mdadm --create /dev/md0 --run --assume-clean --level 1 --raid-devices 2 /dev/on/half {spare}-part2
        mkdir /srv/lvm /srv/raid /srv/bound
        mkfs.ext4 -q /dev/on/good; mount /dev/on/good /srv/lvm; mkfs.ext4 -q /dev/md0; mount /dev/md0 /srv/raid
        mkdir /srv/lvm/inner; mount --bind /srv/lvm/inner /srv/bound
        dd if=/dev/zero of=/swapfile bs=1M count=1; chmod 600 /swapfile; mkswap -q /swapfile; swapon /swapfile
    """)
    paths = ["/srv/bound", "/srv/raid"]
    found = luks_findings(vm.run("audit", luks_volumes=[adopted, small_swap, WORK], luks_protected_paths=paths), vm)
    assert re.fullmatch(r"/srv/raid is on vd.2, which is not encrypted", found["protected_paths"]["observed"])
    assert found["swap"]["observed"] == "/swapfile is on vda, which is not encrypted"
    assert found["cipher"]["observed"] == "old has aes-xts-plain64 with 256 bits"
    assert "old: the policy does not know key slot 0" in found["key_slots"]["observed"]
    assert found["hsm_pin"]["observed"] == "work reads the PIN from /etc/hsm.pin"
    assert found["volumes_open"]["status"] == "pass"


def test_a_volume_of_the_first_release_opens_through_a_reboot_after_harden(vm):
    def stored():
        escrow = [path.read_bytes() for path in vm.site.files("released", "*")]
        return vm.metadata(RELEASED["device"]), vm.shell(READ_AT_BOOT), escrow

    with first_release():
        vm.run("harden", "--tags", "luks", luks_volumes=[RELEASED])
    assert re.search(r"from gpusec_luks_\w+\.luks\.boot ", vm.shell("cat /usr/local/sbin/gpusec-luks"))
    fill(vm, RELEASED["mount"])
    before = stored()
    found = luks_findings(vm.run("harden", "--tags", "luks", luks_volumes=[RELEASED]), vm)
    assert {found[check]["status"] for check in ("volumes_open", "key_slots", "recovery", "key_age")} == {"pass"}
    assert stored() == before
    # The old program is gone, so it is the new one that the boot runs.
    assert vm.shell("find /usr/local/lib/gpusec -name boot.py -printf '%h'").split("/")[6:] == ["_areas", "luks"]
    add_kernel_options(vm.lab.folder, "systemd.unit=multi-user.target")
    vm.lab.reboot()
    assert vm.do("after_reboot", [RELEASED]).changes == []
    assert reads_back(vm, RELEASED["mount"])


def test_the_escrow_of_the_first_release_brings_its_volume_back(vm, tang):
    device, key, files = RELEASED["device"], vm.site.current_key("released"), vm.site.files("released", "*.age")
    tang.shell("systemctl stop tang7001.socket")
    vm.shell(f"systemctl stop systemd-cryptsetup@released; dd if=/dev/zero of={device} bs=1M count=16 conv=fsync")
    vm.follow_manual("luksHeaderRestore", "released", device)
    assert "no key at hand opens it (tang" in vm.drive("apply", [RELEASED]).refused
    vm.do("apply", [{**RELEASED, "passphrase": key}])
    assert reads_back(vm, RELEASED["mount"])
    tang.shell("systemctl start tang7001.socket")
    vm.do("rotate", [RELEASED])
    assert {path.name for path in vm.site.files("released", "retired/*")} >= {path.name for path in files} != set()
    assert (vm.opens(device, key), vm.opens(device, vm.site.current_key("released"))) == (False, True)

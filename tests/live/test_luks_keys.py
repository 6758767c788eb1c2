"""Keys and headers, with each release's real cryptsetup, clevis, Tang and SoftHSM.

A container has no device-mapper, so the volumes are image files, and the tests decrypt their sectors. tests/vm has the rest.
"""

import itertools
import re

import pytest
from support.volumes import CHEAP, HSM, PIN, Image, Site, key_machine, luks, made

from lab.common import run

ONE_RELEASE = pytest.mark.parametrize("machine", ["debian12"], indirect=True)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    machines = {}

    def start(release):
        if release not in machines:
            machines[release] = key_machine(release, tmp_path_factory)
        return machines[release]

    yield start
    for machine in machines.values():
        machine.lab.remove()


@pytest.fixture(params=["debian12", "debian13"])
def machine(request, started):
    machine = started(request.param)
    yield machine
    machine.clean()


def test_a_new_volume_is_aes_256_and_its_escrow_restores_a_destroyed_header(machine):
    image = made(machine, ["tang", "pkcs11"])
    found = machine.metadata(image.device)
    assert (found["segments"]["0"]["encryption"], found["segments"]["0"]["sector_size"]) == ("aes-xts-plain64", 4096)
    assert {slot["key_size"] for slot in found["keyslots"].values()} == {64}
    assert image.methods() == ["pkcs11", "recovery", "tang"]
    assert found["config"]["json_size"] == str(124 << 10)
    assert image.make().changes == []
    before = image.content()
    machine.shell(f"dd if=/dev/zero of={image.device} bs=1M count=16 conv=notrunc")
    image.restore_header()
    assert image.content() == before
    assert "unfinished" not in machine.shell(f"cryptsetup luksDump {image.device}")
    # clevis's own tools can use our tokens.
    assert machine.opens(image.device, machine.shell(f"clevis luks pass -d {image.device} -s 30"))


@ONE_RELEASE
def test_the_manuals_restore_of_a_header_destroys_nothing(machine):
    def is_left_alone():
        before = image.raw()
        image.restore_header()
        return image.raw() == before

    image = made(machine)
    machine.shell(f"cryptsetup luksAddKey {CHEAP} {image.device}", f"{image.key()}\nnewer\n".encode())
    assert is_left_alone()
    machine.shell(f"cp {image.device} /dev/shm/whole; wipefs -aq {image.device}; mkfs.ext4 -q {image.device}")
    assert is_left_alone()
    machine.shell(f"mv /dev/shm/whole {image.device}")
    image.volume["passphrase"] = "newer"
    assert image.rotate({"kill_after": "repair"}, luks_rotate="volume_key").killed
    machine.shell(f"dd if=/dev/zero of={image.device} bs=1M count=1 conv=notrunc")
    assert is_left_alone()


@ONE_RELEASE
def test_a_re_encryption_that_the_site_began_is_finished_by_the_advice(machine):
    image = made(machine, [])
    key, data = image.key().encode(), image.content()[1]
    machine.shell(f"cryptsetup reencrypt -q --init-only {CHEAP} --key-file - {image.device}", key)
    advice = re.search(r"`(cryptsetup [^`]+)`", image.refusal("rotate"))[1]
    # cryptsetup cannot tell for itself that an image file is not in use.
    machine.shell(f"{advice} --force-offline-reencrypt", key)
    assert "online-reencrypt" not in str(machine.metadata(image.device))
    assert image.content()[1] == data


@ONE_RELEASE
@pytest.mark.parametrize(
    ("prepare", "found"),
    [
        ("mkfs.ext4 -q -L weights $D", "ext4 labelled 'weights'"),
        ("mkswap $D", "swap"),
        ("echo 'label: gpt' | sfdisk -q $D", "gpt"),
        ("printf x | dd of=$D bs=1 seek=4000000 conv=notrunc", "no signature, at byte 4000000"),
        ("printf x | dd of=$D bs=1 seek=67108863 conv=notrunc", "no signature, at byte 67108863"),
        ("dd if=/dev/urandom of=$D bs=1M seek=40 count=1 conv=notrunc", "no signature"),
        (f"{luks('old')}; dd if=/dev/zero of=$D bs=4096 count=1 conv=notrunc", "crypto_LUKS"),
    ],
    ids=["ext4", "swap", "gpt", "start", "end", "middle", "damaged-luks"],
)
def test_a_device_that_holds_anything_is_refused(machine, prepare, found):
    assert found in Image(machine, prepare).refusal()


@ONE_RELEASE
def test_a_confirmation_wipes_that_content_once(machine):
    image = Image(machine, "mkfs.ext4 -q $D", unlock="pkcs11")
    image.volume["wipe"] = re.search(r"wipe: (\S+)`", image.refusal())[1]
    machine.shell(f"e2label {image.device} newer")
    image.volume["wipe"] = re.search(r"wipe: (\S+)`", image.refusal())[1]
    image.make()
    before, again = image.raw(), image.make()
    assert (image.raw(), again.changes) == (before, [])
    assert "spent" in again.notes[0]
    machine.shell(f"mkfs.ext4 -qF {image.device}")
    assert "not blank" in image.refusal()


@ONE_RELEASE
def test_one_bad_volume_keeps_the_others_untouched_and_check_mode_touches_none(machine):
    good, bad = Image(machine, unlock="tang"), Image(machine, "mkswap $D")
    blank = good.raw()
    assert bad.name in machine.drive("keys_only", [good.volume, bad.volume]).refused
    assert "format" in machine.do("keys_only", [good.volume], {"check_mode": True}).changes[0]
    assert good.raw() == blank
    good.make()
    before = good.raw()
    foretold = machine.do("rotate", [good.volume], {"check_mode": True}, luks_rotate="volume_key")
    assert (foretold.changes[-1], good.raw()) == (f"{good.name}: re-encrypt", before)


@ONE_RELEASE
def test_a_format_that_was_cut_short_is_finished_unless_data_came_since(machine):
    images = [Image(machine), Image(machine), Image(machine)]
    for image, step in zip(images, ("write", "write", "luksFormat")):
        assert machine.do("keys_only", [image.volume], {"kill_after": step}).killed
    noise, overwritten, used = images
    machine.shell(f"dd if=/dev/urandom of={noise.device} bs=1M seek=1 count=9 conv=notrunc")
    noise.make()
    assert noise.is_recoverable()
    for image in (overwritten, used):
        machine.shell(f"dd if=/dev/urandom of={image.device} bs=1M seek=40 count=1 conv=notrunc")
    assert "not blank" in overwritten.refusal()
    machine.shell(f"rm /run/gpusec/luks/{used.name}.recovery")
    used.volume["unlock"] = "tang"
    assert "no key at hand" in used.refusal()


def test_tang_needs_its_thumbprint_and_k_of_n_servers(machine):
    first, second = machine.tangs[:2]
    image = Image(machine, unlock="tang")
    assert "thumbprint" in image.refusal(luks_tang_servers=[{**first, "thumbprint": second["thumbprint"]}])
    two_of_three = {"luks_tang_servers": machine.tangs[:3], "luks_tang_threshold": 2}
    image.make(**two_of_three)
    machine.shell("systemctl stop tang7001.socket")
    assert image.make(**two_of_three).notes == []
    machine.shell("systemctl stop tang7002.socket")
    assert "too few Tang servers" in image.make(**two_of_three).notes[0]
    assert "no key at hand" in image.refusal("rotate", **two_of_three)


def test_more_than_eight_pcrs_are_sealed_or_refused_with_the_fix(machine):
    image, nine = Image(machine, unlock="tpm2"), [0, 1, 2, 3, 4, 5, 6, 7, 8]
    refused = machine.drive("keys_only", [image.volume], luks_tpm2_pcrs=nine).refused
    if refused:
        assert "name fewer in luks_tpm2_pcrs" in refused
        image.make(luks_tpm2_pcrs=nine[:8])
    assert image.opens_unattended()


def test_a_rejected_pin_is_never_tried_again(machine):
    def sealed(pin):
        return {"luks_pkcs11": {**HSM, "pin": pin, "pin_sealed_by": "tang"}}

    image = made(machine, **sealed(PIN))
    assert PIN not in str(machine.metadata(image.device))
    counting = '#!/bin/sh\ncase "$*" in *--login*) echo >> /dev/shm/logins;; esac\nexec /usr/bin/pkcs11-tool "$@"\n'
    machine.shell("cat > /usr/local/bin/pkcs11-tool; chmod +x /usr/local/bin/pkcs11-tool", counting.encode())
    for _run in range(2):
        assert "rejected" in image.refusal(**sealed("wrong-pin"))
    assert machine.shell("rm /usr/local/bin/pkcs11-tool; wc -l < /dev/shm/logins") == "1"
    # The sealed PIN still serves, also to enrol anew.
    image.rotate(**sealed(""))
    assert image.make(**sealed("")).notes == []


@ONE_RELEASE
def test_a_pin_is_not_tried_again_after_a_login_with_no_known_outcome(machine):
    def run_with(tool):
        """The first run after a boot."""
        script = f'#!/bin/sh\ncase "$*" in *--login*) {tool};; esac\nexec /usr/bin/pkcs11-tool "$@"\n'
        machine.shell("cat > /usr/local/bin/pkcs11-tool; chmod +x /usr/local/bin/pkcs11-tool", script.encode())
        try:
            machine.shell("rm -f /run/gpusec/luks/hsm.accepted")
            return machine.drive("keys_only", [image.volume], {"check_mode": True}).notes[0]
        finally:
            machine.shell("rm /usr/local/bin/pkcs11-tool")

    image = made(machine)
    for before_the_login in ("exit 1", "kill -9 $$"):
        assert "did not decrypt" in run_with(before_the_login)
        assert image.make().notes == []
    assert "did not decrypt" in run_with("read pin; kill -9 $$")
    assert "cut short" in image.make().notes[0]
    machine.shell("rm /var/lib/gpusec/luks-unanswered-login.json")
    assert "rejected the PIN" in run_with("read pin; seq 999 >&2; echo CKR_PIN_INCORRECT >&2; exit 1")
    assert "rejected this PIN before" in image.make().notes[0]


@ONE_RELEASE
def test_a_recovery_slot_whose_passphrase_was_changed_gets_a_new_key(machine):
    image = made(machine)
    image.rotate(luks_rotate="volume_key")
    assert image.make().changes == []
    machine.shell(f"cryptsetup luksChangeKey {CHEAP} {image.device}", f"{image.key()}\nby-hand\n".encode())
    assert not image.is_recoverable()
    assert "was changed" in image.make().notes[0]
    assert machine.opens(image.device, machine.site.current_key(image.name))
    assert (image.methods(), image.make().changes) == (["pkcs11", "recovery"], [])


@ONE_RELEASE
def test_a_key_slot_that_crypttab_names_must_open_and_keeps_its_number(machine):
    image = Image(machine, luks("first") + "; printf first > /dev/shm/key", key_file="/dev/shm/key")
    image.make()
    machine.shell(f"echo {image.name} {image.device} /dev/shm/key luks,key-slot=0 > /etc/crypttab")
    try:
        machine.do("vet", [image.volume])
        assert "names key slot 0" in image.refusal("rotate", luks_rotate="volume_key")
        machine.shell("sed -i s/key-slot=0/keyslot=31/ /etc/crypttab")
        assert "no key file that opens it" in image.refusal("vet")
    finally:
        machine.shell(": > /etc/crypttab")


@ONE_RELEASE
def test_a_changed_pin_is_sealed_without_a_try_of_the_old_one(machine):
    hsm = {**HSM, "pin_sealed_by": "tang"}
    change = f"pkcs11-tool --module {HSM['module']} --token-label site --change-pin --pin %s --new-pin %s"
    image = made(machine, luks_pkcs11={**hsm, "pin": PIN})
    machine.shell(change % (PIN, "newer-pin"))
    try:
        image.make(luks_pkcs11={**hsm, "pin": "newer-pin"})
        assert image.make(luks_pkcs11=hsm).notes == []
    finally:
        machine.shell(change % ("newer-pin", PIN))
    assert image.methods() == ["pkcs11", "recovery"]
    machine.shell("test ! -e /var/lib/gpusec/luks-rejected-pins.json")


def test_an_adopted_volume_keeps_its_data_and_every_passphrase(machine):
    image = Image(machine, luks("first", "second") + "; echo second > /dev/shm/key")
    before, (old_key, data) = image.raw(), image.content("first")
    assert "no recovery key" in image.make().notes[0]
    assert image.raw() == before
    image.volume["unlock"] = "pkcs11"
    assert "no key at hand" in image.refusal()
    image.volume["passphrase"] = "first"
    image.make()
    assert image.content() == (old_key, data)
    assert "would destroy key slot 1" in image.refusal("rotate", luks_rotate="volume_key")
    image.volume["key_file"] = "/dev/shm/key"
    image.rotate(luks_rotate="volume_key")
    new_key, same_data = image.content()
    assert new_key != old_key
    assert same_data == data
    assert image.content("first") == image.content("second") == (new_key, data)


@ONE_RELEASE
def test_luks1_is_left_as_it_is_until_it_is_converted(machine):
    image = Image(machine, luks("old", options="--type luks1").replace("--sector-size 4096", ""), passphrase="old")
    assert "LUKS1" in image.make().notes[0]
    image.volume["unlock"] = "tang"
    machine.shell(f"echo {image.name} {image.device} none luks,initramfs > /etc/crypttab")
    assert "do not convert it" in image.refusal()
    machine.shell("rm /etc/crypttab")
    machine.shell(re.search(r"`(cryptsetup convert [^`]+)`", image.refusal())[1])
    image.make()
    assert image.methods() == ["foreign", "recovery", "tang"]


@ONE_RELEASE
def test_a_volume_with_only_a_recovery_key_rotates_when_given_it(machine):
    image = made(machine, [])
    old, (_key, data) = image.key(), image.content()
    assert "no key at hand" in image.refusal("rotate")
    image.volume["passphrase"] = old
    image.rotate(luks_rotate="volume_key")
    assert image.content()[1] == data
    assert not machine.opens(image.device, old)


@ONE_RELEASE
def test_only_what_is_old_enough_is_rotated(machine):
    image = made(machine)
    before = image.raw()
    for kind in ("secrets", "volume_key"):
        assert "nothing is older" in image.rotate(luks_rotate=kind, luks_rotate_older_than_days=30).outcomes[image.name]
    assert "never" in machine.do("rotate", [image.volume], {"disruption": "never"}, luks_rotate="volume_key").notes[0]
    assert image.raw() == before
    deferral = f"/var/lib/gpusec/deferred/rotate_keys-{image.name}.json"
    machine.shell(f"test -e {deferral}")
    number = next(number for number, each in machine.metadata(image.device)["tokens"].items() if "wrapped" in each)
    token = f"cryptsetup token %s --token-id {number} {image.device}"
    machine.shell(
        f"""{token % "export"} | sed 's/"created": *"[0-9]*/"created":"2001/' | {token % "import --token-replace"}"""
    )
    changes = image.rotate(luks_rotate_older_than_days=30).changes
    assert [each for each in changes if "enrol" in each] == [f"{image.name}: enrol pkcs11"]
    image.rotate(luks_rotate="volume_key")
    machine.shell(f"test ! -e {deferral}")


@ONE_RELEASE
def test_a_method_is_dropped_only_while_those_that_remain_work(machine):
    image = made(machine, ["tang", "pkcs11"])
    image.volume["unlock"] = "tang"
    machine.shell("systemctl stop tang7001.socket")
    assert "old keys were kept" in image.refusal()
    machine.shell("systemctl start tang7001.socket")
    image.make()
    assert image.methods() == ["recovery", "tang"]


@ONE_RELEASE
def test_new_recipients_get_a_new_recovery_key(machine, tmp_path):
    image = made(machine)
    old = image.key()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "id")
    image.make(luks_escrow_recipients=[(tmp_path / "id.pub").read_text()])
    other = Site(tmp_path)
    other.identity = tmp_path / "id"
    (stored,) = machine.site.files(image.name, "recovery-*.age")
    assert machine.opens(image.device, other.decrypt(stored).decode())
    assert not machine.opens(image.device, old)


@ONE_RELEASE
def test_a_second_run_finishes_a_creation_killed_at_any_step(machine):
    for number in itertools.count(1):
        image = Image(machine, unlock="pkcs11")
        if not machine.do("keys_only", [image.volume], {"kill_at": number}).killed:
            break
        # As a reboot would.
        machine.shell("rm -f /run/gpusec/luks/*.recovery")
        image.make()
        assert image.methods() == ["pkcs11", "recovery"]
        assert image.is_recoverable()
        machine.shell(f"rm {image.device}")
    assert number > 10


# The virtual machine does this with the other release.
@pytest.mark.parametrize("machine", ["debian13"], indirect=True)
@pytest.mark.parametrize("kind", ["secrets", "volume_key"])
def test_a_rotation_killed_at_each_step_stays_recoverable_and_is_finished(machine, kind):
    image = made(machine)
    old, (old_key, data) = image.key(), image.content()
    steps = []
    for step in machine.killed_at_each_step("rotate", [image.volume], luks_rotate=kind):
        steps.append(step)
        assert image.is_recoverable(), step
    assert len(steps) > 15
    new_key, same_data = image.content()
    assert (same_data, new_key != old_key) == (data, kind == "volume_key")
    assert image.methods() == ["pkcs11", "recovery"]
    assert len(machine.metadata(image.device)["tokens"]) == 3
    assert not machine.opens(image.device, old)
    assert len(machine.site.files(image.name, "*.age")) == 2
    assert image.make().changes == []


def test_twins_of_a_re_encryption_that_never_began_are_cleared(machine):
    image = made(machine)
    data = image.content()[1]
    assert machine.do("rotate", [image.volume], {"kill_after": "old secret of pkcs11"}, luks_rotate="volume_key").killed
    machine.shell(f"printf x | cryptsetup luksAddKey --unbound --key-size 512 {CHEAP} {image.device}")
    machine.shell("rm /run/gpusec/luks/*.recovery")
    image.rotate()
    assert (image.methods(), image.content()[1]) == (["pkcs11", "recovery"], data)

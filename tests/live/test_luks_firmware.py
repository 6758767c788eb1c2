"""New firmware leaves no volume closed. The TPM is swtpm, and firmware is a change of its PCR 7."""

import re

import pytest
from support.fakes import REPOSITORY
from support.nodes import said
from support.volumes import CHEAP, HSM, PIN, Image, key_machine, luks, made

STEPS = str(REPOSITORY / "tests/vm/reboot_steps.yml")
MEASURED = '{"pcr_bank":"sha256","pcr_ids":"7"}'


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    machine = key_machine("debian13", tmp_path_factory)
    yield machine
    machine.lab.remove()


@pytest.fixture
def machine(started):
    yield started
    started.clean()


def allowances(image):
    tokens = image.machine.metadata(image.device)["tokens"].values()
    return [each["gpusec"]["id"] for each in tokens if each.get("gpusec", {}).get("allowed_in")]


def root_disk(machine, pin="tpm2", config=MEASURED, prepare=None):
    """As an installer and `clevis luks bind` leave it: in crypttab, and unknown to the policy."""
    image = Image(machine, prepare or luks("typed"))
    machine.shell(f"printf typed | clevis luks bind -y -k - -d {image.device} {pin} '{config}'")
    machine.shell(f"echo root {image.device} none luks > /etc/crypttab")
    return image


def clevis_opens(image):
    unlock = f". clevis-luks-common-functions; clevis_luks_unlock_device {image.device}"
    return not image.machine.attempt(f"bash -c '{unlock}'").returncode


def test_the_allowance_lasts_until_the_firmware_is_active(machine):
    image = made(machine, "tpm2")
    before = image.raw()
    assert machine.do("vet_flash", [image.volume]).changes == []
    assert image.raw() == before
    machine.do("before_flash", [image.volume], {"boot": "flashed"})
    machine.record_firmware("staged", "flashed")
    first = allowances(image)
    assert image.make({"boot": "warm"}).changes == []
    image.rotate({"boot": "warm"}, luks_rotate="volume_key")
    assert len(allowances(image)) == 1
    assert allowances(image) != first
    machine.change_measurements()
    assert image.opens_unattended()
    machine.record_firmware("active", "flashed")
    image.make({"boot": "cold"})
    assert (allowances(image), image.methods()) == ([], ["recovery", "tpm2"])
    assert image.opens_unattended()
    machine.change_measurements()
    assert not image.opens_unattended()
    assert "measurements have changed" in image.refusal("vet_flash")


def test_firmware_that_is_active_at_once_keeps_the_allowance_until_the_next_boot(machine):
    image = made(machine, "tpm2")
    machine.do("before_flash", [image.volume], {"boot": "first"})
    machine.do("before_flash", [image.volume], {"boot": "second"})
    machine.record_firmware("active", "second")
    image.make({"boot": "second"})
    assert len(allowances(image)) == 1


def test_harden_adds_the_allowance_that_staged_firmware_lacks(machine):
    sealed = {"luks_pkcs11": {**HSM, "pin": PIN}}
    with_tang, with_hsm = made(machine, ["tpm2", "tang"]), made(machine, "pkcs11", **sealed)
    machine.record_firmware("staged", "an earlier boot")
    with_hsm.make(luks_pkcs11=HSM)
    assert with_tang.make().changes == []
    new = made(machine, "tpm2")
    machine.change_measurements()
    assert all(each.opens_unattended() for each in (with_tang, with_hsm, new))
    assert with_hsm.methods() == ["pkcs11", "pkcs11", "recovery"]


def test_a_root_disk_that_clevis_bound_is_refused_until_the_advice_is_followed(machine):
    image = root_disk(machine)
    done = machine.try_to(STEPS, step="vet_flash")
    assert done.status
    assert "Volume root: only its clevis binding" in said(done)
    advice = re.search(r"`(clevis luks bind [^`]+)`", machine.drive("before_flash", []).refused)[1]
    machine.shell(advice, b"typed\n")
    machine.do("before_flash", [])
    machine.change_measurements()
    assert clevis_opens(image)
    page = (REPOSITORY / "docs/encryption.md").read_text()
    rebind = re.search(r"(?s)clevis luks regen .*?(?=```)", page)[0].replace("/dev/nvme0n1p3", image.device)
    # `unbind` asks at a terminal, and then for a passphrase.
    answers = "echo y; while sleep 1; do echo typed; done"
    machine.shell(f"cat > /dev/shm/rebind; ({answers}) | script -qec 'sh /dev/shm/rebind' /dev/null", rebind.encode())
    assert clevis_opens(image)
    machine.change_measurements()
    assert not clevis_opens(image)


def test_a_reboot_is_refused_while_staged_firmware_could_close_the_root_disk(machine):
    root_disk(machine, prepare=f"printf typed | cryptsetup luksFormat -q --type luks1 {CHEAP} $D")
    machine.do("before_reboot", [])
    machine.record_firmware("staged", "an earlier boot")
    for operation in ("vet", "before_reboot"):
        assert "only its clevis binding" in machine.drive(operation, []).refused


@pytest.mark.parametrize("threshold", [1, 2])
def test_the_refusal_agrees_with_what_clevis_does_after_new_firmware(machine, threshold):
    tang = f'{{"url":"{machine.tangs[0]["url"]}"}}'
    image = root_disk(machine, "sss", f'{{"t":{threshold},"pins":{{"tpm2":{MEASURED},"tang":{tang}}}}}')
    is_refused = bool(machine.drive("vet_flash", []).refused)
    machine.shell("systemctl stop tang7001.socket")
    assert machine.drive("vet_flash", []).refused
    machine.shell("systemctl start tang7001.socket")
    machine.change_measurements()
    assert is_refused == (not clevis_opens(image)) == (threshold == 2)


def test_a_key_file_counts_only_if_it_opens_the_device(machine):
    image = root_disk(machine)
    machine.shell(f"echo root {image.device} /dev/shm/key luks > /etc/crypttab; printf wrong > /dev/shm/key")
    assert machine.drive("vet_flash", []).refused
    machine.shell("printf typed > /dev/shm/key")
    machine.do("vet_flash", [])


def test_a_volume_that_was_taken_off_the_list_is_refused(machine):
    image = made(machine, "tpm2")
    machine.shell(f"echo {image.name} {image.device} none luks > /etc/crypttab")
    assert "List it in luks_volumes" in machine.drive("before_flash", []).refused
    machine.do("before_flash", [image.volume])
    assert allowances(image)

"""Rotation in headers that are short of room: 12 KiB of JSON, as release 0.1.0 made them, and converted from LUKS1."""

import re

import pytest
from support.volumes import HSM, PIN, Image, converted, key_machine, made

SMALL = {"header_size": "16k"}
# Runs on the host. For each write, each half of it alone and each single block's loss: what a power cut can leave.
TEAR = """
import shutil, sys
from module_utils._core.host import Host
from module_utils._core.volumes import content
from module_utils._areas.luks import enlarging
from module_utils._areas.luks.header import Header

device, torn = sys.argv[1], "/dev/shm/torn"
header = Header(Host(), device)
tokens = header.metadata["tokens"]
for offset, whole in enlarging.writes_for(header, 32768):
    for start, end in [(0, 512), (0, 4096), (0, 16384), (512, None), (4096, None), (16384, None), (0, None)]:
        shutil.copy(device, torn)
        content.write(torn, [(offset + start, whole[start:end])])
        copy = Header(Host(), torn)
        assert copy.accepts(b"first", 0) and copy.accepts(b"second", 1), (offset, start, end)
        assert copy.metadata["tokens"] == tokens
    content.write(device, [(offset, whole)])
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    machine = key_machine("debian12", tmp_path_factory)
    yield machine
    machine.lab.remove()


@pytest.fixture
def machine(started):
    yield started
    started.clean()


def test_the_first_example_of_the_manual_rotates_in_a_small_header(machine):
    two = {"luks_tang_servers": machine.tangs[:2]}
    image = Image(machine, unlock=["tpm2", "tang"])
    image.make(SMALL, **two)
    old_recovery, old_header, (old_key, data) = image.key(), machine.site.header(image.name), image.content()
    before = image.raw()
    assert f"{image.name}: enlarge the header" in image.rotate({"check_mode": True}, **two).changes
    assert image.raw() == before
    image.rotate(**two)
    assert image.content() == (old_key, data)
    assert (image.methods(), image.opens_unattended()) == (["recovery", "tang", "tpm2"], True)
    assert not machine.opens(image.device, old_recovery)
    assert image.make(**two).changes == []
    restore = f"cat > /dev/shm/old; cryptsetup luksHeaderRestore -q --header-backup-file /dev/shm/old {image.device}"
    machine.shell(restore, old_header)
    assert image.content(old_recovery) == (old_key, data)


def test_a_power_cut_while_a_header_is_enlarged_leaves_it_whole(machine):
    image = Image(machine, converted("first", "second") + "; truncate -s 4M $D")
    machine.shell(f"cd /opt/luks; python3 - {image.device}", TEAR.encode())
    assert machine.metadata(image.device)["config"]["json_size"] == str(28 << 10)


def test_a_converted_volume_gets_a_new_volume_key_and_keeps_every_method(machine):
    sealed = {"luks_pkcs11": {**HSM, "pin": PIN}}
    image = Image(machine, converted("first", bits=256), unlock=["tpm2", "tang", "pkcs11"], passphrase="first")
    image.make(**sealed)
    assert "tpm2 cannot open it until" in image.rotate(luks_rotate="volume_key", luks_pkcs11=HSM).notes[0]
    assert image.methods() == ["foreign", "pkcs11", "recovery", "tang", "tpm2"]
    # As the remedy of luks.cipher says, it now has AES-256.
    assert len(machine.volume_key(image.device, "first")) == 64
    again = image.make(**sealed)
    assert (again.changes, again.notes) == ([], [])


def test_a_header_with_too_many_passphrases_is_refused_until_the_advice_is_followed(machine):
    image = Image(machine, converted("first", "second") + "; printf second > /dev/shm/key", unlock="tang")
    image.volume.update(passphrase="first", key_file="/dev/shm/key")
    image.make()
    data = image.content()[1]
    advice = re.search(r"`(cryptsetup [^`]+)`", image.refusal("rotate", luks_rotate="volume_key"))[1]
    machine.shell(advice.replace("SLOT", "1"), b"first\n")
    image.rotate(luks_rotate="volume_key")
    assert image.content()[1] == data


def test_a_sector_that_a_power_cut_tore_during_re_encryption_is_recovered(machine):
    """4K sectors on a disk with 512, as release 0.1.0 made them. A limit on the file's size cuts one write short."""
    image = made(machine)
    data, disk = image.content()[1], {"physical_sector": 512}
    limit = f'case "$*" in *--resume-only*) limit="prlimit --fsize={(48 << 20) + 512}";; esac'
    wrapper = f'#!/bin/sh\n{limit}\nexec $limit /usr/sbin/cryptsetup "$@"\n'
    machine.shell("cat > /usr/local/sbin/cryptsetup; chmod +x /usr/local/sbin/cryptsetup", wrapper.encode())
    stopped = machine.drive("rotate", [image.volume], disk, luks_rotate="volume_key")
    machine.shell("rm /usr/local/sbin/cryptsetup")
    assert "stopped part-way" in stopped.refused
    image.rotate(disk)
    assert image.content()[1] == data

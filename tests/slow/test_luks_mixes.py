"""Both kinds of rotation, with each mix of methods, in each kind of header that is short of room."""

import pytest
from support.volumes import HSM, PIN, Image, converted, key_machine

SMALL = {"header_size": "16k"}
ALL = ["tpm2", "tang", "pkcs11"]
# The methods, the number of Tang servers, and what seals the HSM's PIN.
MIXES = [
    (["tang"], 4, "tpm2"),
    (["tpm2", "tang"], 4, "tpm2"),
    (["pkcs11"], 4, "tang"),
    (["tpm2", "pkcs11"], 3, "tang"),
    (["tang", "pkcs11"], 2, "tang"),
    (ALL, 2, "tpm2"),
]


@pytest.fixture(scope="module", params=["debian12", "debian13"])
def started(request, tmp_path_factory):
    machine = key_machine(request.param, tmp_path_factory)
    yield machine
    machine.lab.remove()


@pytest.fixture
def machine(started):
    yield started
    started.clean()


def site(machine, servers, sealed_by):
    return {
        "luks_tang_servers": machine.tangs[:servers],
        "luks_pkcs11": {**HSM, "pin": PIN, "pin_sealed_by": sealed_by},
    }


def rotates_both_ways(image, variables):
    methods, (old_key, data) = image.methods(), image.content()
    for kind in ("secrets", "volume_key"):
        old = image.key()
        image.rotate(luks_rotate=kind, **variables)
        key, same_data = image.content()
        assert (image.methods(), same_data, key != old_key) == (methods, data, kind == "volume_key")
        assert not image.machine.opens(image.device, old)
    again = image.make(**variables)
    assert (again.changes, again.notes) == ([], [])


@pytest.mark.parametrize(("unlock", "servers", "sealed_by"), MIXES, ids=str)
def test_a_header_of_12_kib(machine, unlock, servers, sealed_by):
    image, variables = Image(machine, unlock=unlock), site(machine, servers, sealed_by)
    image.make(SMALL, **variables)
    rotates_both_ways(image, variables)


@pytest.mark.parametrize("is_converted", [False, True], ids=["new", "converted"])
def test_the_largest_mix(machine, is_converted):
    image = Image(machine, converted("first") if is_converted else "true", unlock=ALL, passphrase="first")
    variables = site(machine, 4, "tang")
    image.make(**variables)
    rotates_both_ways(image, variables)


@pytest.mark.parametrize("is_converted", [False, True], ids=["12-kib", "converted"])
def test_a_rotation_that_ran_out_of_room_is_finished(machine, is_converted):
    """As release 0.1.0 left it, which did not work out the room."""
    image = Image(machine, converted("first") if is_converted else "true", unlock=ALL, passphrase="first")
    variables = {"luks_tang_servers": machine.tangs[: 1 if is_converted else 2], "luks_rotate": "volume_key"}
    image.make(SMALL, **variables)
    methods, data = image.methods(), image.content()[1]
    assert "cryptsetup" in machine.drive("rotate", [image.volume], {"ignores_room": True}, **variables).refused
    image.rotate(**variables)
    assert (image.methods(), image.content()[1]) == (methods, data)


def test_a_converted_volume_opens_after_a_kill_at_each_step(machine):
    image = Image(machine, converted("first"), unlock=ALL, passphrase="first")
    variables = {"luks_tang_servers": machine.tangs[:2]}
    image.make(**variables)
    methods, (old_key, data) = image.methods(), image.content()
    steps = []
    for step in machine.killed_at_each_step("rotate", [image.volume], luks_rotate="volume_key", **variables):
        steps.append(step)
        assert image.opens_unattended(), step
        assert image.is_recoverable(), step
    assert any("enlarge the header" in step for step in steps)
    key, same_data = image.content("first")
    assert (image.methods(), same_data, key != old_key) == (methods, data, True)

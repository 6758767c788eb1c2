"""When the root disk's older keys go. An image file stands for the disk, and a written record for a boot."""

import json

import pytest
from support.volumes import CHEAP, Image, key_machine, luks

RECORD = "/run/gpusec-root-boot"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = key_machine("debian13", tmp_path_factory)
    yield machine
    machine.lab.remove()


class Root(Image):
    def __init__(self, machine):
        super().__init__(machine, luks("installer", "site"))
        self.variables = {"luks_root_unlock": ["tpm2"], "luks_root_passphrase": "installer", "luks_root_ip": "dhcp"}

    def drive(self, step="apply", order=(), **variables):
        return self.machine.drive(step, [], {"root": self.device, **dict(order)}, **{**self.variables, **variables})

    def do(self, *arguments, **variables):
        done = self.drive(*arguments, **variables)
        assert not done.refused, done.refused
        return done

    def clevis_tokens(self):
        return [each for each in self.machine.metadata(self.device)["tokens"].values() if each["type"] == "clevis"]

    def boot(self, *methods, is_typed=False, ip="dhcp"):
        ours = [each["gpusec"] for each in self.clevis_tokens() if each.get("gpusec", {}).get("method") in methods]
        lines = [f"Unlocked {self.device} with clevis"] * (not is_typed) + [f"ip {ip}"]
        lines += [f"unsealed {self.device} {json.dumps(each)}" for each in ours]
        self.machine.shell(f"cat > {RECORD}", "\n".join(lines).encode())

    def has_passphrase(self):
        return self.machine.opens(self.device, "installer")


@pytest.fixture
def root(machine):
    root = Root(machine)
    root.do()
    yield root
    machine.clean()
    machine.shell(f"rm -f {RECORD}")


def test_the_passphrase_goes_after_an_unattended_boot_and_no_sooner(root):
    root.boot("tpm2", is_typed=True)
    assert root.do().changes == []
    root.boot()
    assert root.do().changes == []
    root.boot("tpm2")
    assert root.do(luks_root_kept_slots=[0]).changes == []
    root.machine.shell("echo home /dev/absent none luks > /etc/crypttab")
    assert "waits for the passphrase of home" in root.do().notes[0]
    assert "waits for the passphrase of home" in root.drive("vet").refused
    root.machine.shell("rm /etc/crypttab")
    before = root.raw()
    assert "luks-1: remove the installer's passphrase from key slot 0" in root.do(order={"check_mode": True}).changes
    assert (root.raw(), root.has_passphrase()) == (before, True)

    for lost in root.machine.site.files("root", "*.age"):
        lost.unlink()
    assert root.do(order={"kill_after": "parcel lost"}).killed
    assert root.has_passphrase()
    root.do()
    assert (root.has_passphrase(), root.machine.opens(root.device, "site")) == (False, True)
    assert root.machine.is_recoverable("root", root.device)
    assert root.do().changes == []


def test_the_passphrase_stays_if_the_tpm_has_changed_since_the_boot(root):
    root.boot("tpm2")
    root.machine.change_measurements()
    assert "measurements have changed" in root.do().notes[0]
    assert root.has_passphrase()


def test_an_old_method_stays_until_a_boot_has_proved_the_new_one(root):
    root.boot("tpm2")
    root.variables.update(luks_root_unlock=["tang"], luks_root_passphrase="")
    for step in ("apply", "rotate", "after_reboot", "apply"):
        root.do(step)
        assert root.methods() == ["foreign", "foreign", "recovery", "tang", "tpm2"]
    root.boot("tpm2", "tang", ip=":::::eth1:dhcp")
    assert root.do().changes == []
    root.boot("tpm2", "tang")
    root.do()
    assert root.methods() == ["foreign", "foreign", "recovery", "tang"]


def test_tang_spares_it_an_allowance_only_once_a_boot_has_proved_tang(root):
    root.variables.update(luks_root_unlock=["tpm2", "tang"], luks_root_passphrase="")
    root.do()
    root.boot("tpm2", "tang")
    assert root.do("before_flash").changes == []
    root.boot("tpm2")
    root.do("before_flash")
    assert [each["gpusec"]["settings"] for each in root.clevis_tokens() if each["gpusec"]["allowed_in"]] == [
        {"pcrs": []}
    ]


def test_a_rotation_killed_at_each_step_leaves_no_token_that_would_stall_the_boot(root):
    spared, (old,) = [], root.clevis_tokens()
    old_slot = root.machine.metadata(root.device)["keyslots"][old["keyslots"][0]]
    while step := root.do("rotate", {"spared": spared}).killed:
        spared.append(step)
        assert {bool(each["keyslots"]) for each in root.clevis_tokens()} == {True}, step
    assert {"remove", "luksKillSlot"} <= {each.split(" / ")[1] for each in spared}, spared
    assert old_slot not in root.machine.metadata(root.device)["keyslots"].values()
    assert root.methods() == ["foreign", "foreign", "recovery", "tpm2"]


def test_an_earlier_inventory_that_lists_it_as_a_volume_does_not_unbind_it(root):
    root.machine.shell(f"echo {root.name} {root.device} none luks,initramfs > /etc/crypttab")
    assert "luks_root_unlock has bound it" in root.refusal()


def test_it_is_not_re_encrypted(root):
    before = root.machine.volume_key(root.device, "site")
    done = root.do("rotate", luks_rotate="volume_key")
    assert "is not re-encrypted" in done.notes[0]
    assert "the volume key is the same" in done.outcomes["luks-1"]
    assert root.machine.volume_key(root.device, "site") == before


def test_a_stale_binding_of_the_sites_is_refused_until_the_advice_is_followed(root):
    root.machine.shell(f"""
        printf site | clevis luks bind -y -k - -s 5 -d {root.device} tpm2 '{{}}'
        clevis luks pass -d {root.device} -s 5 > /dev/shm/old; printf new > /dev/shm/new
    """)
    root.do()
    root.machine.shell(
        f"cryptsetup luksChangeKey {CHEAP} --key-slot 5 --key-file /dev/shm/old {root.device} /dev/shm/new"
    )
    root.machine.shell(root.drive().refused.split("`")[1])
    root.do()

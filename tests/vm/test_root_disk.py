"""A root disk as the installers leave it, with LVM on LUKS: under initramfs-tools, and then under dracut.

The tests are one story for each, and run in this order. Nothing is typed at a boot unless a test says so.
"""

import json
import re
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import REPOSITORY, policy
from support.flavours import PATIENCE
from support.nodes import said
from support.volumes import Machine, Site

from lab import hosts
from lab.common import SUBNET
from lab.encrypted_root import PASSPHRASE
from lab.machine import ONLY_SSH, QUICK_BOOT, add_kernel_options

# The release, the method of the adoption, and the one that later takes its place.
STORIES = {"initramfs-tools": ("debian12", "tpm2", "tang"), "dracut": ("debian13", "tang", "tpm2")}
DEVICE = "/dev/vda2"
# Not the host's own, to show that it does not outlast the initramfs.
EARLY_ADDRESS = f"{SUBNET}.250"
SITES_LINES = "cat /etc/crypttab /etc/fstab /boot/grub/grub.cfg; dmsetup ls | cut -f1 | sort"
IMAGE = "cksum /boot/initrd.img-*64"
OWN_NETWORK = """
install -m 600 /dev/stdin /etc/NetworkManager/system-connections/site.nmconnection <<END
[connection]
id=site
type=ethernet
interface-name=eth0
[ipv4]
method=manual
address1={}/24
END
"""
SPOIL = {
    "initramfs-tools": (
        "/etc/initramfs-tools/hooks/site",
        '#!/bin/sh\n[ "$1" = prereqs ] || : > "$DESTDIR/cryptroot/crypttab"\n',
        "lacks the order to open dm_crypt-0",
    ),
    "dracut": ("/etc/dracut.conf.d/site.conf", 'omit_dracutmodules+=" lvm "\n', "lacks lvm"),
}


@pytest.fixture(scope="module")
def tang(tmp_path_factory):
    server = Machine(hosts.start("tang", addon="luks"), Site(tmp_path_factory.mktemp("unused")))
    server.about = server.add_tang(7001)
    yield server
    server.lab.remove()


@pytest.fixture(scope="module", params=STORIES)
def vm(request, tang, tmp_path_factory):
    release, first, second = STORIES[request.param]
    machine = Machine(
        hosts.start("root", "vm", release, addon=f"root-{request.param}", kernel_options=f"{QUICK_BOOT} {ONLY_SSH}"),
        Site(tmp_path_factory.mktemp("site")),
        luks_root_unlock=[first],
        luks_root_passphrase=PASSPHRASE,
        luks_root_ip=f"{EARLY_ADDRESS}:::255.255.255.0::eth0:none",
        luks_tang_servers=[tang.about],
        **PATIENCE,
    )
    machine.builder, machine.first, machine.second = request.param, first, second
    machine.sites_lines = machine.shell(SITES_LINES)
    if request.param == "dracut":
        machine.shell(OWN_NETWORK.format(machine.lab.address))
        add_kernel_options(machine.lab.folder, "systemd.wants=NetworkManager.service")
    yield machine
    machine.lab.remove()


def verdicts(vm):
    probes = evidence.parse(json.dumps(vm.do("look_at_root", []).probes))
    values = {**policy(**vm.variables).values, "judged_on": evidence.now()[:10]}
    return {
        each: CHECKS[f"luks.{each}"].logic(probes, values)
        for each in ("root_unlock", "root_recovery", "key_slots", "key_age")
    }


def assert_all_pass(vm):
    assert [each for each in verdicts(vm).values() if each.status != "pass"] == []


def test_a_wrong_passphrase_and_a_full_boot_change_nothing(vm):
    before = vm.shell(IMAGE), vm.metadata(DEVICE)
    assert "luks_root_passphrase" in vm.drive("apply", [], luks_root_passphrase="wrong").refused
    vm.shell("fallocate -l $(($(df -BM --output=avail /boot | tr -dc 0-9) - 10))M /boot/filler")
    refused = vm.drive("apply", []).refused
    vm.shell("rm /boot/filler")
    assert "Remove an old kernel" in refused
    assert (vm.shell(IMAGE), vm.metadata(DEVICE)) == before


def test_harden_adopts_it_and_keeps_the_passphrase(vm):
    boot = vm.shell("cat /proc/sys/kernel/random/boot_id")
    done = vm.run("harden", "--tags", "luks", "-vvv", "--diff")
    found = done.statuses(vm.name)
    assert [found[f"luks.root_{each}"] for each in ("disk", "unlock", "recovery")] == ["pass", "pending", "pass"]
    assert "every older way in stays" in said(done)
    assert PASSPHRASE not in done.output
    assert vm.site.current_key("root") not in done.output
    assert vm.opens(DEVICE, vm.site.current_key("root"))
    assert vm.do("apply", []).changes == []
    assert vm.methods(DEVICE) == sorted(["foreign", "recovery", vm.first])
    assert vm.shell("cat /proc/sys/kernel/random/boot_id") == boot


def test_it_boots_unattended_and_only_then_loses_the_passphrase(vm):
    vm.lab.reboot()
    assert vm.shell(SITES_LINES) == vm.sites_lines
    vm.wait_until(f"! ip address | grep {EARLY_ADDRESS}", 120)
    assert vm.opens(DEVICE, PASSPHRASE)
    vm.do("apply", [])
    assert not vm.opens(DEVICE, PASSPHRASE)
    assert vm.methods(DEVICE) == sorted(["recovery", vm.first])
    assert "gpusec" not in vm.shell("ls -a /boot")
    assert_all_pass(vm)


def test_it_boots_unattended_after_a_rotation(vm):
    old_key, old_slots = vm.site.current_key("root"), vm.metadata(DEVICE)["keyslots"].values()
    assert "unlock secrets replaced" in said(vm.run("rotate_keys", luks_rotate_volumes=["root"]))
    assert not any(each in old_slots for each in vm.metadata(DEVICE)["keyslots"].values())
    assert not vm.opens(DEVICE, old_key)
    vm.lab.reboot()
    assert "Unlocked /dev/" in vm.shell("cat /run/gpusec-root-boot")


def test_the_escrowed_key_opens_it_when_the_tpm_is_cleared_or_tang_is_down(vm, tang):
    vm.shell("tpm2_clear")
    tang.shell("systemctl stop tang7001.socket")
    status, observed = verdicts(vm)["root_unlock"]
    assert (status, f"{vm.first} does not unlock it" in observed) == ("fail", True)
    assert "would stay closed" in vm.drive("vet", []).refused

    show = re.search(r"(?m)^age -d .*", (REPOSITORY / "docs/root-disk.md").read_text())[0]
    (about,) = vm.site.files("root", "current.json")
    key = subprocess.check_output(["sh", "-c", f"KEY={vm.site.identity}; {show}"], cwd=about.parent, text=True).strip()
    vm.lab.power_off()
    vm.lab.boot(typed=key)
    assert "Unlocked" not in vm.shell("cat /run/gpusec-root-boot")

    tang.shell("systemctl start tang7001.socket")
    vm.do("rotate", [], luks_root_passphrase=key)
    assert not vm.opens(DEVICE, key)
    vm.do("before_reboot", [])


def test_handover_leaves_it_alone(vm):
    before = vm.metadata(DEVICE)
    as_scratch = {"name": "scratch", "device": DEVICE, "mount": "/scratch", "unlock": "random"}
    assert "harden has not made it" in said(vm.try_to("handover", luks_volumes=[as_scratch]))
    assert vm.drive("apply", [as_scratch]).refused
    assert vm.metadata(DEVICE) == before


def test_an_image_that_would_not_boot_is_not_installed(vm):
    path, text, cause = SPOIL[vm.builder]
    before = vm.shell(IMAGE), vm.metadata(DEVICE)
    vm.shell(f"install /dev/stdin {path}", text.encode())
    refused = vm.drive("apply", [], luks_root_unlock=[vm.second]).refused
    vm.shell(f"rm {path}")
    assert cause in refused
    assert (vm.shell(IMAGE), vm.metadata(DEVICE)) == before


def test_a_method_goes_only_once_a_boot_has_proved_the_next(vm):
    vm.variables["luks_root_unlock"] = [vm.second]
    vm.do("apply", [])
    assert vm.methods(DEVICE) == ["recovery", "tang", "tpm2"]
    vm.lab.reboot()
    # Cut short just after the old slot has gone, as by a power cut.
    assert vm.do("apply", [], {"kill_after": f"old secret of {vm.first} / luksKillSlot"}).killed
    assert vm.methods(DEVICE) == ["recovery", vm.second]
    vm.lab.reboot()
    vm.do("apply", [])
    assert_all_pass(vm)
    assert vm.shell(SITES_LINES) == vm.sites_lines

"""What keeps a node from booting a kernel that would fail it. tests/flavours has the packages, and tests/vm the real thing."""

import json
import os
from types import SimpleNamespace

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_upgrade import booting, kernel
from ansible_collections.gpusec.hardening.plugins.module_utils._core import kernels
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.apt import Apt
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import upgrade
from support.fakes import problems
from unit.gpusec_upgrade.test_roll_out import Fleet

OLD, NEW = "6.8.0-45-generic", "6.8.0-50-generic"
ENTRY = "menuentry 'Linux' $menuentry_id_option '{}' {{\nlinux /vmlinuz-{}\n}}\n"
MENU = (
    'set default="${next_entry}"\nset default="0"\n'
    + ENTRY.format("simple", NEW)
    + "submenu 'More' $menuentry_id_option 'more' {\n"
    + "".join(ENTRY.format(f"{each}-{kind}", each) for each in (NEW, OLD) for kind in ("advanced", "recovery"))
    + "}\n"
)


@pytest.fixture
def node(host):
    host.put("/proc/sys/kernel/osrelease", OLD)
    for release in (OLD, NEW):
        host.put(f"/boot/vmlinuz-{release}", "x" * 4096)
    host.put("/boot/grub/grub.cfg", MENU)
    host.script("update-grub", "")
    host.script("grub-editenv", "")
    return host


def test_a_kernel_is_named_by_an_entry_that_stays_its_own(node):
    assert [kernels.entry_of(node, each) for each in (OLD, NEW, "6.8.0-1")] == [
        f"more>{OLD}-advanced",
        f"more>{NEW}-advanced",
        None,
    ]
    booting.check(node, OLD)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda host: host.delete("/boot/grub"),
        lambda host: host.delete(f"/boot/vmlinuz-{OLD}"),
        lambda host: host.edit("/boot/grub/grub.cfg", f"'{OLD}-", "'it;s-"),
        lambda host: host.edit("/boot/grub/grub.cfg", "${next_entry}", "0"),
        lambda host: (host.put("/boot/loader/entries/a.conf"), (host.bin / "update-grub").unlink()),
    ],
)
def test_no_kernel_is_tried_with_no_way_back(node, spoil):
    spoil(node)
    with pytest.raises(Refused):
        booting.check(node, OLD)


def test_a_boot_loader_that_does_not_do_as_told_is_noticed(node):
    run = Enforcement(node)
    run.files = {booting.DEFAULT: {"text": "\0entry\0", "mode": "0644"}}
    with pytest.raises(Refused, match=f"would start {NEW} and not {OLD}"):
        booting.stay_on(run, OLD)


def test_a_full_boot_partition_is_refused(node, monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda _path: SimpleNamespace(f_bfree=1, f_frsize=4096))
    with pytest.raises(Refused, match="/boot needs 1 MiB"):
        kernel._check_room(node, OLD)


@pytest.mark.parametrize(
    ("built", "module", "words"),
    [
        ("nvidia", "version: 580\nsig_id: PKCS#7", "DKMS has not built lustre"),
        ("nvidia lustre", "version: 580", "unsigned"),
        ("nvidia lustre", "version: 570\nsig_id: PKCS#7", "another version"),
    ],
)
def test_a_kernel_is_not_booted_without_its_modules(node, built, module, words):
    def listing(names):
        return "".join(f"{name}/1.0, 6.8, x86_64: installed\n" for name in names.split())

    node.script("env", "")
    node.tool("dkms", {f"status -k {OLD}": listing("nvidia lustre"), f"status -k {NEW}": listing(built)})
    node.tool("modinfo", {f"-k {OLD} nvidia": "version: 580\nsig_id: PKCS#7", f"-k {NEW} nvidia": module})
    with pytest.raises(Refused, match=words):
        kernel._check_modules(Apt(Enforcement(node), "/nowhere"), OLD, NEW)


def test_after_the_reboot_it_must_be_the_right_kernel_with_the_same_outside_modules(node):
    node.put("/proc/modules", "mmfs26 1 1 - Live 0x0 (OE)\nfix_1 1 1 - Live 0x0 (OEK)\next4 1 1 - Live 0x0\n")
    node.script("modinfo", f'[ "$2" = {OLD} ] && echo "name: $3"')
    trial = {
        "schema_version": 1,
        "run": "1",
        "previous": OLD,
        "target": NEW,
        "modules": kernel._outside_modules(node, OLD),
    }
    node.put(kernel.TRIAL, json.dumps(trial))
    assert kernel.problems(node, {"run": "1", "went_back": False}) == [f"it runs the kernel {OLD} and not {NEW}"]
    assert (
        kernel.problems(node, {"run": "1", "went_back": True})
        == kernel.problems(node, {"run": "2", "went_back": False})
        == []
    )
    node.put("/proc/sys/kernel/osrelease", NEW)
    node.put("/proc/modules", "")
    assert kernel.problems(node, {"run": "1", "went_back": False}) == [f"{NEW} lacks the module mmfs26"]


@pytest.fixture
def fleet(tmp_path, host):
    """Its machines answer the kernel's steps without doing them."""
    for program in ("env", "sh"):
        host.script(program, f'exec {program} "$@"')
    fleet = Fleet(tmp_path)
    for machine in (fleet.first, fleet.second):
        machine.policy["gpusec_upgrade_kernel"], machine.offered, machine.asked = "latest", NEW, []

        def ask(verb, machine=machine, really=machine.ask, **more):
            if not verb.endswith("_kernel"):
                return really(verb, **more)
            machine.asked.append(verb)
            return {"release": OLD if verb == "leave_kernel" else machine.offered}

        machine.ask = ask
    return fleet


def test_a_canary_stands_only_for_its_own_kernel(fleet):
    assert (fleet.first.upgrade(), fleet.first.asked[-1]) == ("upgraded", "keep_kernel")
    fleet.second.offered = "6.8.0-51-generic"
    fleet.second.step("survey")
    fleet.second.step("decide")
    assert not fleet.ledger.is_proven(fleet.ledger.entry("gpu2")["kind"])


def test_no_node_follows_one_that_the_kernel_has_lost(fleet):
    assert fleet.first.begin()
    fleet.first.step("install_kernel")
    fleet.first.is_up = False
    assert not fleet.first.step("fail")["go"]
    assert "a reset brings that back" in fleet.first.detail
    fleet.new_run()
    assert (fleet.second.upgrade(), f"the kernel {NEW}" in fleet.second.detail) == ("not_started", True)


def test_a_failed_kernel_goes_back_with_no_driver_to_go_back_to(fleet):
    assert fleet.first.begin()
    fleet.first.step("install_kernel")
    assert fleet.first.step("fail")["go"]
    for name in ("leave_kernel", "reboot", "verify", "went_back"):
        fleet.first.step(name)
    assert fleet.first.detail.endswith(f"It is back on the kernel {OLD}, and stays drained")
    assert ("keep_kernel" in fleet.first.asked, upgrade.read(fleet.first.host) is None) == (False, False)


def test_precompiled_modules_bring_their_own_kernel(fleet):
    fleet.first.driver("580.1")
    fleet.first.stacks["nvidia"].update(change_due=False, owns_kernel=True)
    assert (fleet.first.upgrade(), fleet.first.asked) == ("current", [])


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"gpusec_upgrade_kernel": "newest"}, "must be latest"),
        (
            {
                "gpusec_upgrade_kernel": "latest",
                "luks_tpm2_pcrs": [7, 9],
                "luks_volumes": [{"name": "data", "device": "/dev/disk/by-id/a"}],
            },
            "another kernel changes",
        ),
    ],
)
def test_a_bad_policy_is_refused(variables, words):
    assert words in " ".join(problems(**variables))

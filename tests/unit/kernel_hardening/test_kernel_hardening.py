"""The role on a fake host. tests/vm/test_kernel_hardening.py has a real kernel."""

import os

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.kernel_hardening import dumps, enforce, sysctls
from ansible_collections.gpusec.hardening.plugins.module_utils._core import deferred
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from support.fakes import default_policy, problems, role_run
from unit.kernel_hardening import cases

ROLE = "kernel_hardening"


@pytest.fixture
def machine(host):
    host.put("/proc/sys/kernel/osrelease", "6.1.0-10-amd64")
    cases.add(host)
    host.put("/lib/modules/6.1.0-10-amd64/modules.dep", "net/ip6_gre.ko.xz: net/gre.ko.xz net/ip6_tunnel.ko.xz\n")
    host.tool("rmmod", {"algif_aead": ""})
    return host


def harden(host, check_mode=False, **variables):
    policy = default_policy(
        **{name if name.startswith("gpusec") else f"{ROLE}_{name}": value for name, value in variables.items()}
    )
    run = role_run(host, ROLE, policy, check_mode)
    enforce.apply(run, own_settings(ROLE, policy))
    return run


def value(host, name):
    return host.value(sysctls.path_of(name))


@pytest.mark.parametrize(
    ("name", "path", "content", "reason"),
    [
        ("algif_aead", "/proc/modules", "algif_aead 1 2 - Live 0x0\n", "in use"),
        ("algif_aead", "/proc/modules", "algif_aead 1 - - Live 0x0\n", "may be in use"),
        ("ip6_tunnel", "/proc/modules", "ip6_tunnel 1 0 - Live 0x0\n", "may be in use"),
        ("rds", "/proc/modules", "rds 1 1 rds_rdma,[permanent], Live 0x0\n", "the module rds_rdma"),
        ("sctp", "/etc/modules-load.d/site.conf", "# tipc\n sctp\n", "site.conf loads it"),
        ("ip6_tunnel", "/etc/modules", "ip6_gre\n", "ip6_gre needs it"),
        (
            "hfs",
            "/etc/modprobe.d/site.conf",
            "install hfs /sbin/modprobe --ignore-install hfs\n",
            "site.conf has an install command",
        ),
        ("tipc", "/proc/cmdline", "modules-load=dummy,tipc", "command line"),
        ("esp4", "/usr/sbin/swanctl", "", "swanctl is installed"),
    ],
)
def test_a_module_in_use_is_neither_blocked_nor_unloaded(machine, name, path, content, reason):
    harden(machine)
    assert f"install {name} /bin/false\n" in machine.read(enforce.BLOCKED)
    machine.put(path, content, 0o755)
    notes = {note["step"]: note["reason"] for note in harden(machine).notes}
    assert reason in notes[f"block {name}"]
    assert (name not in machine.read(enforce.BLOCKED).split(), machine.calls("rmmod")) == (True, [])
    assert "install dccp /bin/false\n" in machine.read(enforce.BLOCKED)


def test_a_further_module_that_is_loaded_is_never_unloaded(machine):
    machine.put("/proc/modules", "mlx5_core 1 0 - Live 0x0\n")
    harden(machine, extra_modules=["mlx5-core", "floppy"])
    assert {"mlx5_core", "floppy"} & {*machine.read(enforce.BLOCKED).split()} == {"floppy"}
    assert not machine.calls("rmmod")


def test_an_unused_module_is_unloaded_only_on_an_idle_host(machine):
    machine.put("/proc/modules", "algif_aead 1 0 - Live 0x0\n")
    machine.process(70, "python", uid=1000, holds=["/dev/nvidia0"])
    harden(machine)
    assert (machine.calls("rmmod"), deferred.steps_by_role(machine)) == ([], {ROLE: ["unload algif_aead"]})
    machine.delete("/proc/70")
    harden(machine)
    assert (machine.calls("rmmod"), deferred.steps_by_role(machine)) == (["algif_aead"], {})


def test_a_built_in_module_is_reported(machine):
    machine.put(cases.BUILT_IN, "kernel/crypto/algif_aead.ko\n")
    assert [note["step"] for note in harden(machine).notes if "built into" in note["reason"]] == ["block algif_aead"]


def test_no_sysctl_is_loosened_now_or_at_boot_and_the_sites_own_stands(machine):
    for name, now in {"kernel.kptr_restrict": 2, "fs.protected_regular": 0, "kernel.dmesg_restrict": 0}.items():
        machine.put(sysctls.path_of(name), f"{now}\n")
    machine.put(sysctls.path_of("kernel.randomize_va_space"), "0\n")
    machine.put("/usr/lib/sysctl.d/50-default.conf", "fs.protected_regular = 2\nkernel.dmesg_restrict = 0\n")
    machine.put("/etc/sysctl.d/10-site.conf", "kernel.randomize_va_space=0\n")
    run = harden(machine)
    expected = {
        "kernel.kptr_restrict": "2",
        "fs.protected_regular": "2",
        "kernel.dmesg_restrict": "1",
        "kernel.randomize_va_space": "0",
    }
    assert {name: value(machine, name) for name in expected} == expected
    assert {name: each.value for name, each in sysctls.at_boot(machine, expected).items()} == expected
    assert [note["step"] for note in run.notes] == ["set kernel.randomize_va_space"]
    assert not harden(machine).changes


def test_what_a_site_adds_later_or_keeps_in_the_old_file_stands(machine):
    machine.put(sysctls.path_of("fs.protected_fifos"), "0\n")
    machine.put("/etc/sysctl.conf", "fs.protected_fifos = 0\n")
    assert ([note["step"] for note in harden(machine).notes], value(machine, "fs.protected_fifos")) == (
        ["set fs.protected_fifos"],
        "0",
    )
    machine.put("/etc/sysctl.d/10-later.conf", "fs.protected_regular = 2\n")
    assert sysctls.at_boot(machine, ["fs.protected_regular"])["fs.protected_regular"].value == "2"


@pytest.mark.parametrize("how", ["dry run", "container"])
def test_nothing_changes(machine, how):
    machine.put(sysctls.path_of("kernel.kptr_restrict"), "0\n")
    machine.put("/proc/modules", "algif_aead 1 0 - Live 0x0\n")
    cases.dump("/var/crash/core", 0o644)(machine)
    if how == "container":
        machine.put("/.dockerenv")
    assert bool(harden(machine, check_mode=how == "dry run").changes) == (how == "dry run")
    assert (value(machine, "kernel.kptr_restrict"), machine.calls("rmmod")) == ("0", [])
    assert (machine.exists(enforce.BLOCKED), dumps.exposed(machine)) == (False, ["/var/crash/core"])


@pytest.mark.parametrize(("vendors", "pattern"), [("", "core"), (cases.SYSTEMD, cases.SYSTEMD)])
def test_a_crash_reporter_gives_way_now_and_at_boot(machine, vendors, pattern):
    machine.put(cases.PATTERN, "|/usr/share/apport/apport -p%p")
    machine.put("/usr/lib/systemd/system/apport.service")
    machine.put("/usr/lib/sysctl.d/50-coredump.conf", f"kernel.core_pattern={vendors}\n" * bool(vendors))
    harden(machine)
    assert (machine.value(cases.PATTERN), sysctls.at_boot(machine, [dumps.PATTERN])[dumps.PATTERN].value) == (
        pattern,
        pattern,
    )
    assert machine.link("/etc/systemd/system/apport.service") == "/dev/null"
    assert not harden(machine).changes


def test_dumps_come_back_when_they_are_no_longer_discarded(machine):
    machine.put("/usr/lib/sysctl.d/50-coredump.conf", f"kernel.core_pattern={cases.SYSTEMD}\n")
    machine.put("/etc/systemd/coredump.conf", "Storage=journal\n")
    harden(machine, discard_core_dumps=True)
    assert machine.value(cases.PATTERN) == dumps.DISCARD
    harden(machine)
    assert (machine.value(cases.PATTERN), dumps.storage(machine)) == (cases.SYSTEMD, "external")


def test_a_sites_own_handler_is_left(machine):
    machine.put(cases.PATTERN, "|/opt/collect")
    harden(machine)
    assert (machine.value(cases.PATTERN), dumps.PATTERN in sysctls.at_boot(machine, [dumps.PATTERN])) == (
        "|/opt/collect",
        False,
    )


@pytest.mark.parametrize("swap", ["none", "file", "folder", "hard link"])
def test_closing_a_dump_follows_no_link(machine, monkeypatch, swap):
    machine.put("/srv/core", "another's", 0o644)
    cases.dump("/var/crash/new/core", 0o644)(machine)
    found = dumps.exposed(machine)
    monkeypatch.setattr(dumps, "exposed", lambda _host: found)
    if swap != "none":
        name, target = ("/var/crash/new", "/srv") if swap == "folder" else (found[0], "/srv/core")
        machine.delete(name)
        (os.link if swap == "hard link" else os.symlink)(machine.at(target), machine.at(name))
    harden(machine)
    assert machine.stat("/srv/core").st_mode & 0o777 == 0o644
    assert bool(machine.stat(found[0]).st_mode & 0o004) == (swap != "none")


def test_switching_the_role_off_removes_its_files(machine):
    harden(machine)
    harden(machine, block_modules=False, set_sysctls=False, protect_core_dumps=False)
    assert not any(map(machine.exists, (enforce.BLOCKED, *enforce.FILES)))


@pytest.mark.parametrize(
    ("variable", "given", "words"),
    [
        ("extra_modules", ["x /bin/sh;"], "a module's name"),
        ("allowed_modules", ["esp4.ko"], "a module's name"),
        ("skipped_sysctls", ["kernel.kptr_restict"], "Did you mean kernel.kptr_restrict"),
    ],
)
def test_a_bad_name_is_refused(variable, given, words):
    assert words in problems(**{f"{ROLE}_{variable}": given})[0]

"""The audit rules, and the site's auditd.conf. The real auditd needs a kernel: see tests/vm."""

import math
import os
import signal

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.auditd_policy import enforce, rules
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.auditd_policy.enforce import (
    wanted_settings,
    with_settings,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core import auditd
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.processes import Process
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from support.fakes import default_policy, role_run
from support.release import released

ROLE = "auditd_policy"
LOGS = {"override_site": True, "log_size_mb": 50, "log_count": 10, "disk_full_action": "syslog"}
STOCK = "max_log_file = 8\nnum_logs = 5\nmax_log_file_action = ROTATE\ndisk_full_action = SUSPEND\n"
ROOMIER = {"max_log_file": "50", "num_logs": "10"}


@pytest.mark.parametrize(
    ("site", "changes"),
    [
        ("", {**ROOMIER, "disk_full_action": "syslog"}),
        ("max_log_file_action = keep_logs", {"disk_full_action": "syslog"}),
        ("max_log_file_action = IGNORE", {"disk_full_action": "syslog"}),
        ("num_logs = 0", {"disk_full_action": "syslog"}),
        ("disk_full_action = HALT\nadmin_space_left_action = single\ndisk_error_action = halt", ROOMIER),
        ("disk_full_action = exec /usr/local/sbin/archive", ROOMIER),
    ],
)
def test_a_sites_retention_and_its_actions_on_a_full_disk_stay(site, changes):
    name = site.partition(" ")[0] or "none"
    config = "".join(line for line in STOCK.splitlines(True) if not line.startswith(f"{name} ")) + site
    assert wanted_settings(auditd.parse_config(config), {**LOGS, "override_site": False}) == changes


def test_auditd_conf_keeps_a_sites_larger_bounds_and_other_lines_when_it_is_overridden():
    before = "# mine\nmax_log_file = 500\nnum_logs = 5\nmax_log_file_action = keep_logs\nspace_left_action = EMAIL\nadmin_space_left_action = HALT"
    after = with_settings(before, wanted_settings(auditd.parse_config(before), LOGS))
    assert after.splitlines() == [
        *("# mine", "max_log_file = 500", "num_logs = 10", "max_log_file_action = rotate"),
        *("space_left_action = EMAIL", "admin_space_left_action = syslog", "disk_full_action = syslog"),
    ]
    assert wanted_settings(auditd.parse_config(after), LOGS) == {}


def wanted(host, model_dirs, machine=""):
    run = role_run(host, ROLE, default_policy(auditd_policy_model_dirs=model_dirs))
    return rules.wanted_rules(host, run.text("rules.j2"), machine)


def apply(host, **variables):
    policy = default_policy(**{f"{ROLE}_{name}": value for name, value in variables.items()})
    run = role_run(host, ROLE, policy)
    enforce.apply(run, own_settings(ROLE, policy))
    return run


@pytest.fixture(autouse=True)
def signals(monkeypatch):
    """The fake auditd's process id is some other process's on this machine. It has read auditd.conf as it now is."""
    sent = []
    monkeypatch.setattr(os, "kill", lambda *arguments: sent.append(arguments))
    monkeypatch.setattr(Process, "started", lambda _process: math.inf)
    return sent


def with_a_kernel(host):
    """A stand-in that lists what augenrules last loaded."""
    state = host.bin
    (state / "enabled").write_text("1")
    (state / "loaded").write_text("No rules\n")
    status = f"printf 'enabled %s\\nfailure 1\\npid 30\\nlost 0\\nbacklog_limit 8192\\n' $(cat {state}/enabled)"
    host.script(
        "auditctl",
        f'echo "$*" >> {state}/auditctl.calls; '
        f"case $1 in -s) {status};; -l) cat {state}/loaded;; -e) echo $2 > {state}/enabled;; esac",
    )
    host.script("augenrules", f"grep '^-[aw]' {host.path(auditd.RULES_FILE)} > {state}/loaded")
    host.script("auditd", "")
    host.script("systemctl", "echo inactive")
    host.put(
        auditd.CONFIG, "max_log_file = 50\nnum_logs = 10\nmax_log_file_action = rotate\ndisk_full_action = syslog\n"
    )
    host.process(30, "auditd")


@pytest.fixture
def full_host(host):
    """It has all that the first release watched, some of it under two names."""
    old = released("auditd.rules")
    for name in ("bin", "lib"):
        host.mkdir(f"/usr/{name}")
        host.at(f"/{name}").symlink_to(f"usr/{name}")
    host.at("/usr/sbin").symlink_to("bin")
    programs = [*old.CONTAINER_PROGRAMS, *old.FLASHING_TOOLS, *sum(old.LOGIN_COMMANDS.values(), ())]
    for path in [f"{folder}/{name}" for folder in old.PROGRAM_FOLDERS for name in programs]:
        host.put(path)
    for path in [*sum(old.WATCHED_FOR_WRITES.values(), ()), "/srv/{{é}}\\1"]:
        host.mkdir(path)
    return host


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_rules_are_those_of_the_first_release(full_host, machine):
    folders = ["/srv/{{é}}\\1/", "/absent", "/etc/ssh"]
    assert wanted(full_host, folders, machine) == released("auditd.rules").wanted_rules(full_host, folders, machine)


@pytest.mark.parametrize(("action", "controls"), [("syslog", "-b 8192\n-f 1\n"), ("halt", "-b 8192\n")])
def test_the_files_are_those_of_the_first_release_byte_for_byte(full_host, action, controls):
    with_a_kernel(full_host)
    apply(full_host, immutable=True, disk_full_action=action)
    old, lines = released("auditd.harden"), released("auditd.rules").wanted_rules(full_host, [])
    assert {name: full_host.read(f"{auditd.RULES_FOLDER}/{name}") for name in full_host.names(auditd.RULES_FOLDER)} == {
        "00-gpusec.rules": old.TOLERANCE,
        "zz-gpusec.rules": old.HEADER + controls + "".join(f"{line}\n" for line in lines),
        "zz-gpusec-lock.rules": f"{old.HEADER}-e 2\n",
    }


def test_the_rules_are_locked_once_loaded_and_a_second_run_asks_the_kernel_twice(host):
    with_a_kernel(host)
    assert apply(host, immutable=True).changes[-1] == "auditctl -e 2"
    assert host.stat(auditd.RULES_FILE).st_mode & 0o777 == 0o640
    os.unlink(host.bin / "auditctl.calls")
    assert (apply(host, immutable=True).changes, host.calls("auditctl")) == ([], ["-s", "-l"])


def test_auditd_is_restarted_only_for_a_changed_auditd_conf(host, signals):
    with_a_kernel(host)
    apply(host)
    assert signals == []
    assert "systemctl start auditd.service" in apply(host, log_count=20).changes
    assert signals == [(30, signal.SIGTERM)]


def test_auditd_is_asked_for_but_not_in_a_container(host):
    assert [each["names"] for each in apply(host).to_install] == [["auditd"]]
    host.put("/.dockerenv")
    run = apply(host)
    assert (run.to_install, run.notes[0]["kind"]) == ([], "left_out")


def test_audit_rules_name_real_paths_and_the_hosts_architecture(host):
    host.put("/usr/lib/nvidia/current/nvidia-smi")
    host.mkdir("/usr/bin")
    host.at("/usr/bin/nvidia-smi").symlink_to("../lib/nvidia/current/nvidia-smi")
    on_arm = "\n".join(wanted(host, ["/absent"], "aarch64"))
    assert "path=/usr/lib/nvidia/current/nvidia-smi" in on_arm
    assert "b32" not in on_arm
    assert "/absent" not in on_arm


@pytest.mark.parametrize("name", ["a b", "a b c", "a\n-e 0"])
def test_where_a_link_leads_cannot_add_to_a_rule(host, name):
    host.mkdir(f"/srv/{name}")
    host.at("/srv/models").symlink_to(name)
    with pytest.raises(Unreadable, match="white space"):
        wanted(host, ["/srv/models"])

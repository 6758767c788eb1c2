"""Reading and merging the files that the roles share with a site."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.auditd_policy import rules
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.auditd_policy.enforce import (
    wanted_settings,
    with_settings,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import plan
from ansible_collections.gpusec.hardening.plugins.module_utils._core import auditd, systemd
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import toolkit
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.daemon import parse_config
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.flags import parse_flags
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import MAX_FILE_BYTES, Unreadable

LOGS = {"override_site": True, "log_size_mb": 50, "log_count": 10, "disk_full_action": "syslog"}


@pytest.mark.parametrize("text", ['{"icc": true}', '\ufeff{\r\n"icc": true\r\n}\r\n'])
def test_daemon_json_as_people_save_it(text):
    assert parse_config(text, "daemon.json") == {"icc": True}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"icc": true,\n}', "line"),
        ('{"a": 1, "a": 2}', '"a" is given twice'),
        ("[]", "one JSON object"),
        ('{"hosts": "tcp://x"}', '"hosts" must be a list'),
        ("[" * 100_000, "malformed"),
    ],
    ids=range(5),
)
def test_a_malformed_daemon_json_is_refused_with_the_cause(text, cause):
    with pytest.raises(Unreadable, match=cause):
        parse_config(text, "daemon.json")


def test_a_file_past_the_limit_is_refused(host):
    host.put("/big", " " * (MAX_FILE_BYTES + 1))
    with pytest.raises(Unreadable, match="larger than 4 MiB"):
        host.read("/big")


def test_dockerd_flags_in_every_spelling():
    assert parse_flags(
        [
            "-H",
            "fd://",
            "-Htcp://:1",
            "--host=unix://s",
            "-D",
            "--icc=0",
            "-l",
            "warn",
            "--live-restore",
            "--mtu",
            "9000",
        ]
    ) == {
        "hosts": ["fd://", "tcp://:1", "unix://s"],
        "debug": True,
        "icc": False,
        "log-level": "warn",
        "live-restore": True,
        "mtu": "9000",
    }


def test_the_next_start_command_follows_drop_ins_and_environment_files(host):
    host.put("/lib/systemd/system/d.service", "[Service]\nEnvironmentFile=-/etc/default/d\nExecStart=/bin/d --old\n")
    host.put(
        "/etc/systemd/system/d.service.d/site.conf",
        '[Service]\nExecStart=\n#ExecStart=/no\nExecStart=/bin/d \\\n  --mtu=${MTU} $OPTS\nEnvironment="MTU=9000"\n',
    )
    host.put("/etc/default/d", '#OPTS="--no"\nOPTS="-H tcp://:2375 --icc"\n')
    command = systemd.start_command(host, "d.service")
    assert command.expanded == ["/bin/d", "--mtu=9000", "-H", "tcp://:2375", "--icc"]
    assert command.source.endswith("site.conf")
    assert plan.command_without_tcp(command) is None


def test_a_merge_keeps_what_the_site_wrote():
    site = {"runtimes": {"nvidia": {}}, "features": {"buildkit": True}, "authorization-plugins": ["a"], "icc": True}
    merged = plan.merge(
        site, {}, {"features": {"cdi": True}, "authorization-plugins": ["b", "a"], "icc": False}, "unit"
    )
    assert merged == {
        "runtimes": {"nvidia": {}},
        "features": {"buildkit": True, "cdi": True},
        "authorization-plugins": ["a", "b"],
        "icc": False,
    }


def test_what_a_flag_provides_stays_out_of_the_file_and_a_contrary_flag_is_refused():
    wanted = {"icc": False, "features": {"cdi": True}}
    assert plan.merge({}, parse_flags(["--icc=false", "--feature", "cdi=true"]), wanted, "unit") == {}
    for flag in ("--icc", "--feature=buildkit=true"):
        with pytest.raises(Refused, match="flag of the command in unit"):
            plan.merge({}, parse_flags([flag]), wanted, "unit")


def test_the_toolkits_file_changes_only_in_the_settings():
    before = f'#{toolkit.VISIBLE_DEVICES} = true\r\n[features]\r\n  allow-ldconfig-from-container = true # true story\r\n[cli]\r\nldconfig = "@/x"\r\n'
    after = toolkit.switch_off(before, [toolkit.VISIBLE_DEVICES, toolkit.ESCAPES[0]])
    assert after == f"{toolkit.VISIBLE_DEVICES} = false\n" + before.replace("= true # true", "= false # true")
    assert not any(toolkit.parse(after).values())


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


def test_audit_rules_name_real_paths_and_the_hosts_architecture(host):
    host.put("/usr/lib/nvidia/current/nvidia-smi")
    host.mkdir("/usr/bin")
    host.at("/usr/bin/nvidia-smi").symlink_to("../lib/nvidia/current/nvidia-smi")
    on_arm = "\n".join(rules.wanted_rules(host, ["/absent"], "aarch64"))
    assert "path=/usr/lib/nvidia/current/nvidia-smi" in on_arm
    assert "b32" not in on_arm
    assert "/absent" not in on_arm


def test_a_shared_file_keeps_its_mode_its_link_and_bytes_that_are_not_utf8(host):
    host.put("/etc/real", b"caf\xe9\n", mode=0o640)
    host.at("/etc/link").symlink_to("real")
    Enforcement(host).write("/etc/link", host.read("/etc/link") + "more\n")
    assert host.at("/etc/link").is_symlink()
    assert (host.read_bytes("/etc/real"), host.stat("/etc/real").st_mode & 0o777) == (b"caf\xe9\nmore\n", 0o640)

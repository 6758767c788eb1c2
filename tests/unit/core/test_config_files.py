"""Reading and merging the files that the roles share with a site."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import plan
from ansible_collections.gpusec.hardening.plugins.module_utils._core import systemd
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import toolkit
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.daemon import parse_config
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.flags import parse_flags
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import MAX_FILE_BYTES, Unreadable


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


def test_a_shared_file_keeps_its_mode_its_link_and_bytes_that_are_not_utf8(host):
    host.put("/etc/real", b"caf\xe9\n", mode=0o640)
    host.at("/etc/link").symlink_to("real")
    Enforcement(host).write("/etc/link", host.read("/etc/link") + "more\n")
    assert host.at("/etc/link").is_symlink()
    assert (host.read_bytes("/etc/real"), host.stat("/etc/real").st_mode & 0o777) == (b"caf\xe9\nmore\n", 0o640)


@pytest.mark.parametrize("is_secret", [False, True])
def test_a_dry_run_shows_a_change_of_mode_alone(host, is_secret):
    host.put("/etc/file", "PLANTED\n", mode=0o666)
    run, info = Enforcement(host, check_mode=True), host.stat("/etc/file")
    run.write("/etc/file", "PLANTED\n", 0o600, show=not is_secret, owner=(info.st_uid, info.st_gid))
    owner = f"uid {info.st_uid}\ngid {info.st_gid}\n"
    shown = [(each["before"], each["after"]) for each in run.diffs if each["before"] != each["after"]]
    assert shown == [(f"mode 0666\n{owner}", f"mode 0600\n{owner}")]
    assert ("PLANTED" in repr(run.diffs)) is not is_secret

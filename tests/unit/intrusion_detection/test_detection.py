"""The variables of intrusion_detection, its feeds, and the order of its work."""

import itertools
import os
import pwd

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection.suricata import state
from ansible_collections.gpusec.hardening.plugins.module_utils._core import hold
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity import paths
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity.scope import wanted_scope
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.intrusion_detection import checks, feeds, policy
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from support.fakes import default_policy, problems, role_run
from support.release import released

ROLE, suricata = "intrusion_detection", enforce.suricata
FEED = {"name": "pools", "type": "domains", "file": "pools.txt"}


def refusals(**variables):
    named = {f"intrusion_detection_{name}": value for name, value in variables.items()}
    data = {"auditd_policy_model_dirs": ["/opt/models/"], "luks_volumes": [{"mount": "/local"}]}
    return " ".join(policy.problems(default_policy(**data, **named)))


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        *(
            ({"paths": [path]}, "never for data")
            for path in ("/home", "/var", "/h*", "/opt", "/opt/models/a", "/local/*")
        ),
        *(
            ({"paths": [path]}, "absolute path")
            for path in ("/", "etc", "/a b", "/a/*/b", "/etc/../home", "/@@x", "/a$")
        ),
        ({"exclude": ["/etc/(ssh|x)"]}, "absolute path"),
        ({"interval_hours": 0}, "from 1 to 168"),
        ({"accept": ["all"]}, "the id that the check"),
        ({"suricata": True, "feeds": [FEED]}, "needs intrusion_detection_interface"),
        ({"suricata": True, "interface": "eno1"}, "needs intrusion_detection_feeds"),
        ({"interface": "../lo"}, "not an interface's name"),
        ({"feeds": [FEED, FEED]}, "a name of its own"),
        ({"feeds": [{**FEED, "name": 'a";'}]}, "at most 40 letters"),
        ({"home_networks": ["10.0.0.1/8"]}, "must be a network"),
    ],
)
def test_a_bad_variable_is_refused_with_its_cause(variables, cause):
    assert cause in refusals(**variables)


def test_settings_beside_data_may_be_watched_and_the_preflight_has_the_rule():
    assert refusals(paths=["/etc/slurm/", "/home/svc/.ssh", "/opt/models-tool/bin", "/usr/lib64/libnccl*"]) == ""
    assert "never for data" in problems(intrusion_detection_paths="/scratch")[0]


def read(tmp_path, kind, content):
    (tmp_path / "feed").write_bytes(content if isinstance(content, bytes) else content.encode())
    os.utime(tmp_path / "feed", (1000, 1000))
    return feeds.read({"name": "site", "type": kind, "file": str(tmp_path / "feed")}, with_entries=True)


@pytest.mark.parametrize(
    ("kind", "text", "entries"),
    [
        (
            "addresses",
            "; a list\n192.0.2.7/24 ; SBL1\n192[.]0[.]2[.]9,c2\n2001:DB8::1\n",
            ["192.0.2.0/24", "192.0.2.9", "2001:db8::1"],
        ),
        (
            "domains",
            "0.0.0.0 A.example\n*.a.example.\n\nbücher[.]example # why\n",
            ["a.example", "xn--bcher-kva.example"],
        ),
        (
            "rules",
            "# alert off \\\nalert ip any any -> \\\n any any (sid:1;)\n",
            ["alert ip any any ->  any any (sid:1;)"],
        ),
    ],
)
def test_a_feed_reads_the_same_however_it_was_saved(tmp_path, kind, text, entries):
    clean = read(tmp_path, kind, text)
    assert clean["entries"] == entries
    for encoding in ("utf-8-sig", "utf-16"):
        assert read(tmp_path, kind, text.replace("\n", "\r\n").encode(encoding)) == clean


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("addresses", "192.0.2.1\n<html>\n", "Line 2 .* not an address"),
        ("addresses", "0.0.0.0/0\n", "no one place"),
        ("domains", 'a.example"x\n', "not a domain name"),
        ("domains", "com\n", "not a domain name"),
        ("rules", "reject tcp any any -> any any (sid:1;)\n", "does not begin with"),
        ("rules", "# nothing\n", "has no entry"),
        ("domains", "".join(f"{number}.example\n" for number in range(20_001)), "more than 20000"),
    ],
    ids=range(7),
)
def test_a_bad_feed_is_refused_with_its_line(tmp_path, kind, text, cause):
    with pytest.raises(Invalid, match=cause):
        read(tmp_path, kind, text)


@pytest.mark.parametrize(("name", "cause"), [("ib0", "not Ethernet"), ("eno1", "no interface eno1.* one of ib0")])
def test_only_an_ethernet_interface_is_watched(host, name, cause):
    host.tool("ip", {"-json link show": '[{"ifname": "ib0", "link_type": "infiniband"}]'})
    with pytest.raises(Refused, match=cause):
        suricata.vet_interface(host, name)


def test_a_rule_set_may_be_larger_than_other_files(tmp_path):
    assert read(tmp_path, "rules", f"#{' ' * (17 << 20)}\nalert ip\n")["entries"] == ["alert ip"]


def test_the_host_gets_a_feeds_own_age_and_copies_of_the_packages_tables(host, tmp_path, monkeypatch):
    monkeypatch.setattr(state, "ACCOUNT", pwd.getpwuid(os.getuid()).pw_name)
    monkeypatch.setattr(os, "chown", lambda *_arguments: None)
    for name in suricata.PACKAGED_TABLES:
        host.put(f"/etc/suricata/{name}", name, 0o640)
    suricata._write(role_run(host, ROLE), [read(tmp_path, "domains", "a.example")])
    assert (state.record(host)["feeds"]["site"]["changed_at"], state.altered_files(host)) == (1000, [])
    for name in suricata.PACKAGED_TABLES:
        assert host.read(f"{state.FOLDER}/{name}") == name
        assert f"{state.FOLDER}/{name}" in host.read(state.CONFIG)


def test_a_sites_own_suricata_unit_is_kept(host):
    host.put(suricata.PACKAGED_UNIT, "the site's")
    suricata.before_install(Enforcement(host))
    assert host.read(suricata.PACKAGED_UNIT) == "the site's"


BOTH = {"aide": True, "suricata": True, "interface": "eno1", "feeds": []}


def asked_for(host, check_mode=False, **settings):
    run = role_run(host, ROLE, check_mode=check_mode)
    enforce.apply(run, {**BOTH, **settings})
    return [name for each in run.to_install for name in each["names"]]


@pytest.fixture
def aide_set_up(monkeypatch):
    calls = []
    monkeypatch.setattr(enforce.aide, "apply", lambda *_arguments: calls.append(True))
    return calls


@pytest.mark.parametrize("settings", [{"refusal": "no interface in this feed"}, {}])
def test_a_fault_of_suricatas_waits_for_aide(host, aide_set_up, settings):
    host.tool("ip", {"-json link show": "[]"})
    assert asked_for(host, **settings) == ["aide"]
    host.script("aide", "")
    with pytest.raises(Refused, match="no interface"):
        asked_for(host, **settings)
    assert aide_set_up == [True]


def test_aide_is_set_up_before_suricatas_package_is_tried_and_a_dry_run_foresees_both(host, aide_set_up):
    host.tool("ip", {"-json link show": '[{"ifname": "eno1", "link_type": "ether"}]'})
    assert (asked_for(host, check_mode=True), asked_for(host)) == (["aide", "suricata"], ["aide"])
    host.script("aide", "")
    assert (asked_for(host), aide_set_up) == (["suricata"], [True])
    assert host.link(suricata.PACKAGED_UNIT) == "/dev/null"


@pytest.mark.parametrize("home", [[], ["10.1.0.0/16", "2001:db8::/32"]])
def test_suricatas_files_are_those_of_the_first_release(host, home):
    entries = {
        "addresses": ["192.0.2.1", "10.0.0.0/8"],
        "domains": ["a.example", "b.example"],
        "rules": ["alert {{ 1 }}"],
    }
    given = [{"name": f"my-{kind}", "type": kind, "entries": lines} for kind, lines in entries.items()]
    settings = {"interface": "eno1", "home_networks": home, "feeds": given}
    run = role_run(host, ROLE, default_policy(**{f"{ROLE}_{name}": value for name, value in settings.items()}))
    old = released("suricata.config")
    assert list(suricata._render(run, given, "/a", "/b").items()) == list(
        old.render(settings, given, "/a", "/b").items()
    )
    assert run.text(f"/etc/systemd/system/{state.UNIT}") == old.UNIT


def test_aides_units_are_those_of_the_first_release_and_it_watches_no_less(host):
    run, old = role_run(host, ROLE), released("integrity.harden")
    assert [run.text(f"/etc/systemd/system/{unit}") for unit in (paths.SERVICE, paths.TIMER)] == [
        old.SERVICE,
        old.TIMER,
    ]
    assert run.text(paths.HAD_BASELINE) == old.HEADER
    settings = checks.probe_settings(default_policy())
    now, then = wanted_scope(host, settings), released("integrity.scope").wanted_scope(host, settings)
    assert now.excluded == sorted([*then.excluded, hold.LIMITS])
    assert set(then.watched) <= set(now.watched)


def test_a_program_is_watched_through_each_link_that_leads_to_it(host):
    hops = ["/usr/bin/sudo", "/etc/alternatives/sudo", "/usr/lib/cargo/bin/sudo"]
    host.put(hops[-1])
    for link, target in itertools.pairwise(hops):
        host.mkdir(os.path.dirname(link))
        os.symlink(target, host.path(link))
    scope = wanted_scope(host, checks.probe_settings(default_policy()))
    others = ["/etc/sudoers-rs", "/etc/crypto-policies/config", "/etc/sysconfig/sshd", "/etc/selinux/config"]
    assert [path for path in (*hops, *others) if path not in scope] == []

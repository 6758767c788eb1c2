"""The variables of intrusion_detection, its feeds, and the drill's summary."""

import json
import os
import pwd
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_drill import detectors
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_drill.detectors import sighting
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_drill.events import Drill
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection.suricata import (
    enforce as harden,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection.suricata import state
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection.suricata.enforce import (
    vet_interface,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity import paths
from ansible_collections.gpusec.hardening.plugins.modules import intrusion_detection as module
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_drill import results
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.intrusion_detection import feeds
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.intrusion_detection import policy as detection
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from support.fakes import default_policy, problems

FEED = {"name": "pools", "type": "domains", "file": "pools.txt"}


def refusals(**variables):
    named = {f"intrusion_detection_{name}": value for name, value in variables.items()}
    data = {"auditd_policy_model_dirs": ["/opt/models/"], "luks_volumes": [{"mount": "/local"}]}
    return " ".join(detection.problems(default_policy(**data, **named)))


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
        vet_interface(host, name)


def test_a_rule_set_may_be_larger_than_other_files(tmp_path):
    assert read(tmp_path, "rules", f"#{' ' * (17 << 20)}\nalert ip\n")["entries"] == ["alert ip"]


def test_the_host_gets_a_feeds_own_age_and_copies_of_the_packages_tables(host, tmp_path, monkeypatch):
    monkeypatch.setattr(state, "ACCOUNT", pwd.getpwuid(os.getuid()).pw_name)
    monkeypatch.setattr(os, "chown", lambda *_arguments: None)
    for name in harden.PACKAGED_TABLES:
        host.put(f"/etc/suricata/{name}", name, 0o640)
    settings = {"interface": "eno1", "home_networks": []}
    harden._write(Enforcement(host), settings, [read(tmp_path, "domains", "a.example")])
    assert (state.record(host)["feeds"]["site"]["changed_at"], state.altered_files(host)) == (1000, [])
    for name in harden.PACKAGED_TABLES:
        assert host.read(f"{state.FOLDER}/{name}") == name
        assert f"{state.FOLDER}/{name}" in host.read(state.CONFIG)


def test_a_sites_own_suricata_unit_is_kept(host):
    host.put(harden.PACKAGED_UNIT, "the site's")
    harden.before_install(Enforcement(host))
    assert host.read(harden.PACKAGED_UNIT) == "the site's"


@pytest.mark.parametrize("suricata", [{"refusal": "no interface in this feed"}, {"interface": "eno1"}])
def test_a_fault_of_suricatas_waits_for_aide(host, monkeypatch, suricata):
    applied, request = [], {"request": json.dumps({"aide": {"paths": []}, "suricata": suricata})}
    monkeypatch.setattr(module.aide, "apply", lambda _run, settings: applied.append(settings))
    host.tool("ip", {"-json link show": "[]"})
    assert module.apply(Enforcement(host, disruption="always"), request)["install"] == ["aide"]
    host.script("aide", "")
    with pytest.raises(Refused, match="no interface"):
        module.apply(Enforcement(host), request)
    assert applied == [{"paths": []}]


@pytest.mark.parametrize(
    ("harm", "seen"),
    [
        (lambda host: None, "detected"),
        (lambda host: host.delete(paths.PROGRAM), "missed"),
        (lambda host: host.put(paths.PROGRAM, "#!/no/python\n", 0o755), "missed"),
        (lambda host: host.put(paths.PROGRAM, "#!/bin/sh\n", 0o755), "missed"),
        (lambda host: host.script("systemctl", "echo masked"), "missed"),
        (lambda host: host.edit(paths.RESULT, "{", '{"error": "damaged", '), "missed"),
        (lambda host: host.put(paths.RESULT, '{"schema_version": 1, "checked_at": 1000}'), "missed"),
    ],
)
def test_a_drill_does_not_credit_an_aide_whose_checks_are_dead(host, harm, seen):
    host.mkdir("/run/systemd/system")
    host.script("systemctl", "echo loaded")
    host.put(paths.BASELINE)
    host.put(paths.SETTINGS, json.dumps({"schema_version": 1, "scope": {"watched": []}, "interval_hours": 24}))
    host.put(paths.RESULT, json.dumps({"schema_version": 1, "checked_at": time.time()}))
    host.put(paths.PROGRAM, '#!/bin/sh\necho "added: $2"\n', 0o755)
    harm(host)
    assert detectors._by_aide(Drill(host, "gpusec-drill-00000000"), 0)["outcome"] == seen


def test_the_audit_log_is_followed_through_a_rotation_and_only_a_watched_path_counts(host):
    path, record = "/var/log/audit/audit.log", 'type=PATH msg=audit(1.0:2): item=1 name="/usr/lib/firmware/{}"\n'
    host.put(path, record.format("old"))
    log = detectors.AuditLog(host)
    with host.at(path).open("a") as file:
        file.write(record.format("new") + 'type=EXECVE msg=audit(1.0:3): a1="argument"\n')
    host.at(path).rename(host.at(f"{path}.1"))
    host.put(path, record.format("newer"))
    assert [log.has(f'{name}"') for name in ("old", "new", "newer", "argument")] == [False, True, True, False]


def outcome(*sightings, not_made="", **changes):
    event = {"mark": "m", "sightings": list(sightings), "not_made": not_made, "made": time.monotonic()}
    return {"mark": "m", "events": {"login": event}, "error": "", "is_cleaned_up": True, **changes}


SEEN, ABSENT = sighting("log", "detected", seconds=1), sighting("SIEM", "not set up")


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (outcome(SEEN, ABSENT), ""),
        (outcome(ABSENT), "nothing is set up"),
        (outcome(SEEN, sighting("SIEM", "missed")), "SIEM: missed"),
        (outcome(SEEN, sighting("SIEM", "unknown")), "SIEM: unknown"),
        (outcome(not_made="no ssh"), "could not be made: no ssh"),
        (outcome(SEEN, is_cleaned_up=False), "clean-up was not confirmed"),
        (outcome(events={}, mark="", error="no \x1b[2Janswer"), "no ?[2Janswer"),
    ],
)
def test_a_drill_passes_only_if_each_event_was_seen_by_all_that_is_set_up(given, problem):
    host = results.conclude("node", given)
    assert len(host["problems"]) == bool(problem)
    assert problem in results.render([host])


def test_a_siem_command_that_breaks_is_unknown_and_shows_no_secret():
    events = outcome()["events"]
    results.ask_siem(events, "node", {"gpusec_drill_siem_command": "echo PLANTED; exit 7", "gpusec_drill_timeout": 5})
    assert events["login"]["sightings"] == [sighting("SIEM", "unknown", "gpusec_drill_siem_command exited 7")]

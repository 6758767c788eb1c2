"""What a drill credits, and its summary."""

import json
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_drill import detectors
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_drill.detectors import sighting
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_drill.events import Drill
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity import paths
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_drill import results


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

import hashlib
import json
import time

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection.suricata import state
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity import paths
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity.scope import wanted_scope
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.intrusion_detection.checks import probe_settings
from support.fakes import default_policy

VARIABLES = {
    "intrusion_detection_suricata": True,
    "intrusion_detection_interface": "eno1",
    "intrusion_detection_feeds": [{"name": "pools", "type": "domains", "file": "pools.txt"}],
}
MADE_BY_A_USER = f"/user.slice/user-1000.slice/user@1000.service/system.slice/{state.UNIT}"
ALARM = {"id": "changes-0123456789abcdef", "count": 1, "alarms": [["/etc/sudoers", "changed"]]}


def checked(site, hours_ago=1, **changes):
    result = {"id": "", "count": 0, "alarms": [], "files": 9, "baseline_sha256": "0" * 64}
    result.update(checked_at=time.time() - hours_ago * 3600)
    result.update(scope=wanted_scope(site.host, probe_settings(default_policy())).digest())
    site.put(paths.RESULT, json.dumps({"schema_version": 1, **result, **changes}))


def suricata_has(site, interface="eno1", loaded=3, failed=0):
    answers = {
        "ruleset-stats": [{"rules_loaded": loaded, "rules_failed": failed}],
        "iface-list": {"ifaces": [interface]},
    }
    socket = site.path(state.SOCKET)
    site.tool(
        "suricatasc",
        {f"-c {command} {socket}": json.dumps({"return": "OK", "message": said}) for command, said in answers.items()},
    )


def feed_changed(site, days_ago):
    feeds = {"pools": {"changed_at": time.time() - days_ago * 86400}}
    site.put(
        state.RECORD,
        json.dumps({"schema_version": 1, "feeds": feeds, "files": {"suricata.yaml": hashlib.sha256().hexdigest()}}),
    )


def timer_is(site, activity):
    site.also_answer("systemctl", f"is-active {paths.TIMER}", f"echo {activity}")


def add(site):
    for path in (paths.SETTINGS, paths.BASELINE, paths.PROGRAM, state.CONFIG):
        site.put(path)
    site.script("aide", "echo an audit must not run AIDE >&2; exit 17")
    checked(site)
    timer_is(site, "active")
    site.process(71, "Suricata-Main", uid=990, cgroup=f"/system.slice/{state.UNIT}")
    suricata_has(site)
    feed_changed(site, 1)


CASES = [
    ("aide.changes", "fail", lambda s: checked(s, **ALARM)),
    ("aide.changes", "fail", lambda s: checked(s, 500, error="aide exited 17", **ALARM)),
    ("aide.changes", "fail", lambda s: s.delete(paths.BASELINE)),
    ("aide.changes", "fail", lambda s: s.delete(paths.SETTINGS)),
    ("aide.changes", "pass", lambda s: checked(s, 25)),
    ("aide.changes", "unknown", lambda s: checked(s, 28)),
    ("aide.changes", "unknown", lambda s: checked(s, -28)),
    ("aide.changes", "unknown", lambda s: checked(s, error="aide exited 17")),
    ("aide.changes", "unknown", lambda s: checked(s, scope="another")),
    ("aide.changes", "unknown", lambda s: s.put(paths.RESULT, "{")),
    ("aide.changes", "unknown", lambda s: s.delete(paths.RESULT)),
    ("aide.scheduled", "fail", lambda s: timer_is(s, "inactive")),
    ("aide.scheduled", "fail", lambda s: checked(s, 28)),
    ("aide.scheduled", "fail", lambda s: checked(s, error="aide exited 17")),
    ("aide.scheduled", "fail", lambda s: s.delete(paths.PROGRAM)),
    ("aide.scheduled", "fail", lambda s: s.policy.update(intrusion_detection_paths=["/etc/slurm"])),
    ("aide.scheduled", "unknown", lambda s: timer_is(s, "")),
    ("suricata.running", "fail", lambda s: s.delete(state.CONFIG)),
    ("suricata.running", "fail", lambda s: s.process(71, "Suricata-Main", uid=1000, cgroup="/user.slice")),
    ("suricata.running", "fail", lambda s: s.process(71, "Suricata-Main", uid=1000, cgroup=MADE_BY_A_USER)),
    ("suricata.running", "fail", lambda s: suricata_has(s, "eno2")),
    ("suricata.running", "fail", lambda s: suricata_has(s, failed=1)),
    ("suricata.running", "fail", lambda s: suricata_has(s, loaded=0)),
    ("suricata.running", "fail", lambda s: s.put(state.CONFIG, "rule-files: []")),
    ("suricata.running", "fail", lambda s: s.delete(state.RECORD)),
    ("suricata.running", "unknown", lambda s: s.put(state.RECORD, "[1]")),
    ("suricata.running", "pending", lambda s: setattr(s, "daemons_started", 1000)),
    ("suricata.running", "unknown", lambda s: s.script("suricatasc", "echo Unable to connect; exit 1")),
    ("suricata.feeds", "fail", lambda s: feed_changed(s, 15)),
    (
        "suricata.feeds",
        "pass",
        lambda s: (feed_changed(s, 15), s.policy["intrusion_detection_feeds"][0].update(static=True)),
    ),
    ("suricata.feeds", "fail", lambda s: s.delete(state.RECORD)),
    ("suricata.feeds", "unknown", lambda s: s.put(state.RECORD, "[1]")),
]

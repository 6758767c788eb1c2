"""Each case changes one thing about a host on which every check passes."""

import datetime
import json

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import access_review, judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import default_policy
from support.site import AREAS, POLICY, TOKEN, findings_of
from unit.gpu_isolation.cases import open_counters


def steps(*changes):
    return lambda s: [change(s) for change in changes]


CASES = [
    *(case for area in AREAS for case in area.CASES),
]


def test_every_check_passes_on_the_well_kept_host(site):
    findings = site.findings()
    assert list(findings) == list(CHECKS)
    assert findings.pop("ssh.mfa_exceptions")["status"] == "waived"
    assert {name: each["observed"] for name, each in findings.items() if each["status"] != "pass"} == {}


@pytest.mark.parametrize(
    ("check", "status", "change"), CASES, ids=[f"{check}-{status}" for check, status, _change in CASES]
)
def test_case(site, check, status, change):
    change(site)
    finding = findings_of(site.record(check))[check]
    assert finding["status"] == status, finding["observed"]
    assert "before the audit read" not in finding["observed"]
    assert "not of the expected form" not in finding["observed"]


@pytest.mark.parametrize(("refused", "status"), [(False, "unknown"), (True, "fail")])
def test_a_host_with_no_evidence_has_one_finding(refused, status):
    (finding,) = findings_of({**evidence.new_record("node", "run", POLICY, "the cause"), "refused": refused}).values()
    assert (finding["check"], finding["status"], finding["observed"]) == ("host.reachable", status, "the cause")


def test_every_check_has_a_failing_and_an_unreadable_case():
    covered = {(check, status) for check, status, _change in CASES}
    assert {
        (check, status) for check in CHECKS if check != "host.reachable" for status in ("fail", "unknown")
    } <= covered


@pytest.mark.parametrize("rubbish", [{"unreadable": "it hung"}, {}, [], "text", 7])
def test_no_check_passes_on_probes_that_failed_or_sent_rubbish(site, rubbish):
    record = site.record()
    findings = findings_of({**record, "probes": dict.fromkeys(record["probes"], rubbish)})
    assert {
        each["status"] for name, each in findings.items() if name not in ("host.reachable", "ssh.token_attestation")
    } == {"unknown"}


def test_a_deferred_step_turns_its_own_failure_into_pending(site):
    site.auditctl(enabled=1, lost=1)
    site.put(
        "/var/lib/gpusec/deferred/role.json",
        '{"schema_version": 1, "checks": {"auditd.immutable": "lock them", "auditd.running": "start it"}}',
    )
    statuses = {name: each["status"] for name, each in site.findings().items()}
    assert [statuses[f"auditd.{name}"] for name in ("immutable", "running", "lost_records")] == [
        "pending",
        "pass",
        "fail",
    ]


@pytest.mark.parametrize("check", ["nvidia.mig", "nvidia.mps_shared"])
def test_a_gpu_whose_device_node_is_not_known_does_not_count_as_unshared(site, check):
    site.two_users()
    site.process(40, "nvidia-cuda-mps-server")
    record = site.record(check)
    for gpu in record["probes"]["gpus"]["gpus"]:
        gpu["device_minor"] = None
    assert findings_of(record)[check]["status"] == "unknown"


def test_no_secret_of_the_host_reaches_the_evidence(site):
    site.process(60, "python", holds=["/dev/nvidia0"], arguments=["--token=PLANTED"])
    site.process(20, "dockerd", arguments=["--https-proxy=https://user:PLANTED@proxy"])
    site.sudo(ann="(root) NOPASSWD: /usr/bin/mysqldump -pPLANTED")
    site.sshd(authorizedkeyscommand="/usr/bin/keys --token PLANTED")
    site.put(
        "/etc/ssh/sshd_config",
        "Match User ann\n AuthorizedKeysCommand /usr/bin/more PLANTED\n ForceCommand x PLANTED\n",
    )
    site.put("/etc/ssh/gpusec/keys/root", f'command="backup PLANTED" {TOKEN}\n')
    record = site.record()
    assert "PLANTED" not in json.dumps(record)
    findings = findings_of(record)
    assert findings["access.sudo"]["observed"] == "ann may run /usr/bin/mysqldump [arguments withheld]"
    assert "/usr/bin/keys [arguments withheld]" in findings["ssh.key_sources"]["observed"]


def test_the_arguments_in_evidence_of_the_first_release_reach_no_finding_or_access_review(site):
    record = site.record()
    record["probes"]["sudo"]["ann"].append("(root) /usr/bin/mysqldump -pPLANTED")
    record["probes"]["sshd"]["logins"]["root"]["authorizedkeyscommand"] = "/usr/bin/keys PLANTED"
    del record["probes"]["entry"]
    findings = findings_of(record)
    assert "PLANTED" not in repr([findings, access_review.grants(record["probes"], site.policy)])
    statuses = [findings[name]["status"] for name in ("access.sudo", "ssh.key_sources", "access.admin_login")]
    assert statuses == ["fail", "fail", "unknown"]


@pytest.mark.parametrize(
    ("policy", "advice"),
    [({}, True), ({"gpu_isolation_restrict_profiling": True}, False), ({"gpusec_profile": "strict"}, False)],
)
def test_a_strict_check_keeps_its_true_status_as_advice(site, policy, advice):
    site.policy = default_policy(**policy)
    open_counters(site)
    finding = site.findings()["nvidia.profiling"]
    assert (finding["status"], finding["advice"], judge.fails_the_run(finding, "low")) == ("fail", advice, not advice)


@pytest.mark.parametrize("status", ["fail", "pending", "unknown", "pass", "not_applicable"])
@pytest.mark.parametrize("fail_on", ["never", "medium", "high", "critical"])
def test_fail_on(status, fail_on):
    expected = status in ("fail", "pending", "unknown") and fail_on in ("medium", "high")
    assert judge.fails_the_run({"status": status, "severity": "high", "advice": False}, fail_on) == expected


@pytest.mark.parametrize(("days", "status"), [(30, "fail"), (31, "pass")])
def test_an_expiry_is_reported_thirty_days_ahead(site, days, status):
    site.policy["gpusec_people"][0].update(
        ssh_keys=[], expires=str(datetime.date(2030, 1, 1) + datetime.timedelta(days))
    )
    assert findings_of({**site.record(), "collected_at": "2030-01-01T00:00:00Z"})["access.expiry"]["status"] == status

"""The playbooks `report` and `verify`, and compliance-trestle. They contact no host, but are too slow for tests/unit."""

import json
import subprocess
import time
import zipfile

from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import publish
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from support.fakes import ansible
from support.site import site  # noqa: F401
from support.stored import (
    HOSTILE,
    TOOLS,
    assess,
    by_check,
    like,
    save,
    save_signed,
    signing_key,
    silent,
    spoil_everything,
    waiver,
)

pytest_plugins = ["support.stored"]
# As hostile as an inventory allows.
NAME = "=1+1<b>..{{7*7}}/x"
LOAD = """
import json, pathlib, sys
from trestle.oscal.assessment_results import AssessmentResults
(result,) = AssessmentResults.oscal_read(pathlib.Path(sys.argv[1])).results
statuses = {each.uuid: next(p.value for p in each.props if p.name == "status") for each in result.observations}
print(json.dumps([
    [each.target.status.state.value, sorted({statuses[o.observation_uuid] for o in each.related_observations})]
    for each in result.findings
]))
"""


def findings(folder):
    return json.loads((folder / "findings.json").read_text())


def test_trestle_loads_and_validates_the_oscal_and_no_unknown_is_satisfied(kept, tmp_path):
    (path,) = publish.write_reports(assess([like(kept, "a"), spoil_everything(kept)]), tmp_path, ["oscal"])
    loaded = json.loads(
        subprocess.run([TOOLS / "bin/python", "-c", LOAD, path], capture_output=True, check=True).stdout
    )
    assert {state for state, statuses in loaded if "unknown" in statuses} == {"not-satisfied"}
    assert ["satisfied", ["pass"]] in loaded
    (tmp_path / "workspace").mkdir()
    for command in (["init", "--local"], ["import", "-f", path, "-o", "audit"]):
        subprocess.run([TOOLS / "bin/trestle", *command], cwd=tmp_path / "workspace", check=True)


def test_the_auditors_question_is_one_command_and_its_bundle_verifies(kept, tmp_path):
    key, signers = signing_key(tmp_path)
    lax = like(kept, "lax", "2020-03-03T02:00:00Z")
    lax["probes"]["sshd"]["logins"]["root"]["passwordauthentication"] = "yes"
    save_signed(tmp_path / "gpusec-reports/then", key, lax, like(kept, "good", "2020-03-03T02:00:00Z"))
    save(tmp_path / "gpusec-reports/later", like(kept, "lax", "2020-03-04T02:00:00Z"))
    question = "gpusec_report_as_of=2020-03-03 gpusec_report_only=encryption,mfa"
    done = ansible(tmp_path, "gpusec.hardening.report", "-e", f"{question} gpusec_bundle_signing_key={key}")
    assert done.returncode == 0, done.stdout
    assert "fail ssh.password_auth 1: lax pass ssh.password_auth 1: good" in done.said
    assert "pass ssh.algorithms 2: good, lax" in done.said
    assert "docker.userland_proxy" not in done.said

    (packed,) = tmp_path.glob("gpusec-reports/*/gpusec-report-*.zip")
    verify = ("gpusec.hardening.verify", "-e", f"gpusec_verify_bundle={packed} gpusec_bundle_signers={signers}")
    done = ansible(tmp_path, *verify)
    assert (done.returncode, "is as awx signed it. It holds evidence of 2 host(s)" in done.said) == (0, True), (
        done.stdout
    )
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("evidence/{{ 7 * 7 }}.json", "{}")
    done = ansible(tmp_path, *verify)
    assert (done.returncode, "added: evidence/{{ 7 * 7 }}.json" in done.said) == (2, True), done.stdout


def test_todays_policy_is_each_hosts_own_and_no_host_is_contacted(kept, tmp_path):
    recently = evidence.moment(time.time() - 60)
    kept["probes"]["platform"]["tpm_versions"] = []
    key, _signers = signing_key(tmp_path)
    save_signed(tmp_path / "one", key, like(kept, "a", recently), like(kept, "old", "2020-03-03T02:00:00Z"))
    save_signed(
        tmp_path / "two", key, like(kept, "b", recently), like(kept, HOSTILE, recently), like(kept, NAME, recently)
    )
    (tmp_path / "ssh").write_text("#!/bin/sh\ntouch contacted\nexit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    variables = {
        "ansible_ssh_executable": "./ssh",
        "gpusec_waivers": [waiver("platform.tpm", "rigs", "9999-01-01")],
        "gpusec_data_class": "{{ class_of_host | default('public') }}",
        "gpusec_bundle_host": "store",
        "gpusec_bundle_dir": "/kept",
    }
    listed = {"a": {"class_of_host": "regulated"}, "old": {}, "unseen": {}, NAME: {}}
    inventory = {"all": {"vars": variables, "hosts": listed, "children": {"rigs": {"hosts": {"b": {}}}}}}
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    options = "gpusec_report_from=one,two gpusec_drift_from=one,two gpusec_report_dir=out gpusec_fail_on=critical"
    done = ansible(
        tmp_path, "-i", "hosts.json", "gpusec.hardening.report", "-e", f"{options} gpusec_bundle_signing_key={key}"
    )
    assert (done.returncode, "at or above gpusec_fail_on" in done.said) == (2, True), done.stdout
    assert not (tmp_path / "contacted").exists()
    report = findings(tmp_path / "out")
    about = {each["name"]: (each["answered"], each["data_class"], each["policy"]) for each in report["hosts"]}
    assert about["a"] == (True, "regulated", "current")
    assert about["old"] == about["unseen"] == (False, "public", "current")
    assert about[NAME] == (True, "public", "current")
    assert about[HOSTILE] == (True, "internal", "stored")
    assert [by_check(report, name)["platform.tpm"]["status"] for name in "ab"] == ["fail", "waived"]
    assert {
        "subject": "findings",
        "change": "changed",
        "what": "platform.tpm was fail, now waived",
        "hosts": ["b"],
    } in report["drift"]["changes"]


def test_an_audit_shows_drift_and_keeps_a_hostile_name_as_text(kept, tmp_path):
    save(tmp_path / "earlier", like(kept, NAME, "2020-03-03T02:00:00Z"), silent(kept, "left", "2020-03-03T02:00:00Z"))
    # Nothing is contacted: `false` stands for ssh.
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {NAME: {"ansible_ssh_executable": "false"}}}}))
    audit = ("-i", "hosts.json", "gpusec.hardening.audit", "-e", "gpusec_report_dir=out gpusec_drift_from=earlier")
    done = ansible(tmp_path, *audit)
    assert done.returncode == 0, done.stdout
    assert [(each["what"], each["hosts"]) for each in findings(tmp_path / "out")["drift"]["changes"]] == [
        ("no longer answers", [NAME]),
        ("only in the earlier run", ["left"]),
    ]
    for variable, message in {
        "gpusec_bundle_dir=kept": "always signed",
        "gpusec_bundle_signing_key=none": "is not on the controller",
        "gpusec_bundle_signing_key=hosts.json": "cannot sign",
    }.items():
        done = ansible(tmp_path, *audit, "-e", variable)
        assert (message in done.said, "Observe the host" in done.said) == (True, False), done.stdout

"""The audit playbook, run on this machine and on hosts that are down. It changes nothing."""

import grp
import json
import os

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from support.fakes import ansible
from support.stored import signing_key, waiver

LOCAL = "ansible_connection=local ansible_become=false ansible_python_interpreter={{ansible_playbook_python}}"
# Nothing is contacted: the stand-in for ssh fails as the real one does for a host that is down.
DOWN = "ansible_ssh_executable=./down"


@pytest.fixture
def audit(tmp_path):
    for name, body in {"down": "echo No route to host >&2; exit 255", "hung": "sleep 15"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def run(inventory, *options):
        (tmp_path / "hosts.ini").write_text(inventory)
        return ansible(tmp_path, "-i", "hosts.ini", "gpusec.hardening.audit", *options)

    return run


def reachability(folder):
    findings = json.loads((folder / "findings.json").read_text())["findings"]
    return {each["host"]: (each["status"], each["observed"]) for each in findings if each["check"] == "host.reachable"}


def test_each_host_is_listed_with_its_cause_and_no_secret_is_shown_or_stored(audit, tmp_path):
    done = audit(
        f"up {LOCAL}\n../down {DOWN}\nhung ansible_ssh_executable=./hung gpusec_host_timeout=5 gpusec_tool_timeout=1\n"
        "no-python ansible_connection=local ansible_become=false ansible_python_interpreter=/nowhere\n"
        "[all:vars]\ndocker_hardening_log_driver=splunk\ndocker_hardening_log_options={'token': 'PLANTED'}\n",
        "-vvvv",
    )
    assert done.returncode == 0, done.stdout
    (folder,) = (tmp_path / "gpusec-reports").iterdir()
    assert f"Report: {folder}/report.html" in done.stdout
    hosts = reachability(folder)
    assert hosts.pop("up")[0] == "pass"
    assert {status for status, _cause in hosts.values()} == {"unknown"}
    for name, cause in {"../down": "No route to host", "hung": "no answer within 5 s", "no-python": "/nowhere"}.items():
        assert cause in hosts[name][1]
    assert sorted(path.name for path in (folder / "evidence").iterdir()) == [
        "..%2Fdown.json",
        "hung.json",
        "no-python.json",
        "up.json",
    ]
    assert not any("PLANTED" in text for text in [done.stdout, *(path.read_text() for path in folder.rglob("*.*"))])
    assert folder.stat().st_mode & 0o077 == 0


def test_with_every_host_down_there_is_a_report_and_fail_on_counts_them(audit, tmp_path):
    assert audit(f"a {LOCAL}\nb {LOCAL}\n", "-e", "gpusec_report_dir=out").returncode == 0
    done = audit(f"a {DOWN}\nb {DOWN}\n", "--limit=a", "-e", "gpusec_report_dir=out gpusec_fail_on=critical")
    assert done.returncode == 2
    assert "at or above gpusec_fail_on" in done.said
    # Neither host's earlier evidence stands for this run.
    assert {host: status for host, (status, _cause) in reachability(tmp_path / "out").items()} == {"a": "unknown"}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("gpusec_hosts=bad", "pass it with -e gpusec_hosts"),
        ("gpusec_profil=strict", "Did you mean gpusec_profile?"),
        ("gpusec_report_dir=/dev/null/out", "gpusec_report_dir"),
    ],
)
def test_one_hosts_bad_policy_stops_the_run_before_any_host_is_contacted(audit, variables, message):
    done = audit(f"good {DOWN}\nbad {DOWN} {variables}\n")
    assert done.returncode == 2
    assert message in done.said
    assert "Observe the host" not in done.said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" " * (evidence.MAX_BYTES + 1), "larger"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested"),
        ("[" * 200_000, "nested"),
        ("[]", "not a JSON object"),
        (None, "no evidence"),
    ],
    ids=range(5),
)
def test_evidence_past_the_limits_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        evidence.parse_probes(text)


@pytest.mark.parametrize("group", ["", grp.getgrgid(os.getegid()).gr_name])
def test_in_a_folder_that_exists_only_the_owner_reads_unless_a_group_is_named(audit, tmp_path, group):
    for name in ("out", "kept"):
        (tmp_path / name).mkdir(mode=0o755)
    variables = {"gpusec_report_dir": "out", "gpusec_bundle_dir": "kept", "gpusec_report_group": group}
    variables.update(
        gpusec_bundle_signing_key=signing_key(tmp_path)[0], gpusec_waivers=[waiver("platform.tpm", "logn")]
    )
    done = audit(f"[login]\na {DOWN}\n", "-e", json.dumps(variables))
    files = [path for name in ("out", "kept") for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert {path.parent.name for path in files} == {"out", "evidence", "policies", "kept"}, done.stdout
    assert {path.stat().st_mode & 0o777 for path in files} == {0o640 if group else 0o600}
    assert (tmp_path / "out/evidence").stat().st_mode & 0o777 == (0o750 if group else 0o700)
    assert (
        "'logn' in `hosts`, which is no host or group of this inventory, so it waives nothing. Did you mean login?"
        in done.said
    )

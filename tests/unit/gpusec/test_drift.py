"""Drift, the access review, and narrowing a report."""

import dataclasses

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils import _registry
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.base import Verdict
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.selection import Selection
from support.stored import assess, by_check, like, silent, validate

pytest_plugins = ["support.stored"]
UNREAD = {"unreadable": "it hung"}


def changes(before, after, subject):
    drift = assess(after, before)["drift"]
    return {(each["change"], each["what"]): each["hosts"] for each in drift["changes"] if each["subject"] == subject}


def with_tpm(kept, host, versions):
    record = like(kept, host)
    record["probes"]["platform"]["tpm_versions"] = versions
    return record


def test_nothing_changed(kept):
    assert assess([kept], [kept])["drift"] == {"since": kept["collected_at"], "changes": []}


def test_findings_are_new_or_mended_and_what_cannot_be_read_is_neither(kept):
    states = {
        "broke": (["2"], []),
        "mended": ([], ["2"]),
        "still": ([], []),
        "blind": ([], UNREAD),
        "seen": (UNREAD, ["2"]),
    }
    before, after = ([with_tpm(kept, host, pair[side]) for host, pair in states.items()] for side in (0, 1))
    found = changes(before, after, "findings")
    assert {key: hosts for key, hosts in found.items() if "platform.tpm " in key[1]} == {
        ("new", "platform.tpm was pass, now fail"): ["broke"],
        ("mended", "platform.tpm was fail, now pass"): ["mended"],
        ("changed", "platform.tpm was fail, now unknown"): ["blind"],
        ("changed", "platform.tpm was unknown, now pass"): ["seen"],
    }


def test_a_host_that_falls_silent_fixes_nothing_and_loses_no_gpu(kept):
    before = [with_tpm(kept, "down", []), like(kept, "left"), silent(kept, "back")]
    report = assess([silent(kept, "down"), like(kept, "joined"), like(kept, "back")], before)
    validate(report, "findings")
    # A check that goes by the date may fail on the host that is back.
    others = [each for each in report["drift"]["changes"] if (each["subject"], each["change"]) != ("findings", "new")]
    assert [(each["change"], each["what"], each["hosts"]) for each in others] == [
        ("new", "not in the earlier run", ["joined"]),
        ("mended", "answers again", ["back"]),
        ("gone", "no longer answers", ["down"]),
        ("gone", "only in the earlier run", ["left"]),
    ]


def test_old_evidence_is_one_change_if_the_host_missed_the_audit_and_none_if_it_is_that_audits(kept):
    for missed, expected in ((True, ["no longer answers"]), (False, [])):
        drift = assess([{**kept, "stale": "it is old", "missed": missed}], [kept])["drift"]
        assert [each["what"] for each in drift["changes"]] == expected


def test_gpus_and_firmware(kept):
    before, flashed, swapped, blind = (like(kept, "a") for _ in range(4))
    gpu = before["probes"]["gpus"]["gpus"][0]
    flashed["probes"]["gpus"]["gpus"][0]["firmware"].update(vbios="FF", gsp=None)
    swapped["probes"]["gpus"]["gpus"][0].update(serial="OTHER", uuid="GPU-other")
    blind["probes"]["gpus"] = {"gpus": [], "gaps": ["sysfs is hidden"]}
    assert list(changes([before], [flashed], "firmware")) == [
        ("changed", f"{gpu['name']}: vbios was {gpu['firmware']['vbios']}, now FF")
    ]
    assert [change for change, what in changes([before], [swapped], "gpus") if gpu["pci_address"] in what] == [
        "new",
        "gone",
    ]
    assert changes([before], [blind], "gpus") == {}


def test_people(kept):
    before, after, blind = (like(kept, "a") for _ in range(3))
    before["probes"]["accounts"]["able_to_log_in"].append("leaver")
    after["probes"]["accounts"]["groups"]["docker"] += ["ann", "stranger"]
    after["probes"]["ssh_keys"]["ann"].append({**after["probes"]["ssh_keys"]["ann"][0], "fingerprint": "SHA256:new"})
    blind["probes"]["ssh_keys"] = UNREAD
    assert set(changes([before], [after], "people")) == {
        ("new", "stranger (not in roster)"),
        ("changed", "ann gained the group docker"),
        ("changed", "ann gained the key SHA256:new"),
        ("gone", "leaver"),
    }
    assert changes([before], [blind], "people") == {}


def test_the_access_review_is_of_what_the_hosts_show(kept):
    odd = like(kept, "odd")
    odd["probes"]["ssh_keys"]["root"] = [{"file": "f", "fingerprint": "SHA256:x", "from": None, "expiry": ""}]
    report = assess([like(kept, "a"), odd, silent(kept, "down")])
    assert [
        (each["account"], each["kind"], each["sources"], each["sudo"], each["hosts"]) for each in report["access"]
    ] == [
        ("ann", "person", ("anywhere",), ("(root) /usr/bin/dmesg --ctime",), ["a", "odd"]),
        ("awx", "service", ("10.0.0.0/24",), ("(ALL : ALL) NOPASSWD: ALL",), ["a", "odd"]),
        ("bea", "person", ("anywhere",), ("(ALL : ALL) NOPASSWD: ALL",), ["a", "odd"]),
        ("root", "not_in_roster", ("anywhere",), (), ["odd"]),
    ]
    assert [host["access_known"] for host in report["hosts"]] == [True, True, False]


@pytest.fixture
def add_check(monkeypatch):
    def add(check_id, logic):
        monkeypatch.setitem(CHECKS, check_id, dataclasses.replace(CHECKS["platform.tpm"], id=check_id, logic=logic))

    return add


def test_a_pass_over_the_fleet_reaches_each_hosts_policy(kept, add_check, monkeypatch):
    add_check("test.place", lambda _probes, policy: Verdict("pass", str(policy["place"])))
    passes = {"place": lambda records: {each["host"]: n for n, each in enumerate(records)}}
    monkeypatch.setitem(_registry.hooks("checks", "FLEET_PASSES"), "test", passes)
    report = judge.assess(iter([like(kept, "a"), like(kept, "b")]), "2030-03-03T12:00:00Z")
    assert [by_check(report, host)["test.place"]["observed"] for host in "ab"] == ["0", "1"]


def test_evidence_older_than_a_check_is_unknown_and_a_new_variable_has_its_default(kept, add_check):
    add_check("test.later", lambda probes, _policy: Verdict("pass", probes["later"]))
    del kept["groups"], kept["policy"]["gpusec_waivers"], kept["policy"]["docker_hardening_userns_remap"]
    findings = by_check(assess([kept]), "node")
    assert findings["test.later"]["status"] == "unknown"
    assert "collected before the audit read `later`" in findings["test.later"]["observed"]
    assert findings["docker.userns_remap"]["advice"] is False


def test_a_cve_keeps_every_host_that_it_cannot_be_ruled_out_on(kept, add_check):
    add_check("test.some_advisories", lambda probes, _policy: Verdict(*probes["verdict"]))
    verdicts = {
        "hit": ("fail", "below the fixes for CVE-2030-1111, CVE-2030-2222"),
        "maybe": ("fail", "below the fixes for CVE-2030-3333 and 4 more"),
        "partial": ("fail", "below the fixes for CVE-2030-3333, others of bulletin 5861"),
        "unread": ("unknown", "it hung"),
        "other": ("fail", "below the fixes for CVE-2030-22223"),
        "clear": ("pass", "no open advisory"),
    }
    records = [{**like(kept, host), "probes": {**kept["probes"], "verdict": each}} for host, each in verdicts.items()]
    report = assess(records, only=Selection(["cve-2030-2222"]))
    assert [each["host"] for each in report["findings"] if each["check"] == "test.some_advisories"] == [
        "hit",
        "maybe",
        "partial",
        "unread",
    ]
    before = {**records[0], "probes": {**kept["probes"], "verdict": ("fail", "CVE-2030-1111")}}
    assert list(changes([before], records[:1], "findings")) == [
        ("new", "test.some_advisories now also names CVE-2030-2222")
    ]


def test_a_cve_that_the_table_lacks_is_refused(add_check, tmp_path):
    add_check("test.some_advisories", None)
    (tmp_path / "table").write_text("CVE-2030-1111")
    Selection(["CVE-2030-1111"]).require_known([tmp_path / "table"])
    with pytest.raises(Invalid, match="does not have CVE-2030-2222"):
        Selection(["CVE-2030-2222"]).require_known([tmp_path / "table"])


def test_a_narrowed_report_shows_no_control_that_it_has_only_a_part_of(kept):
    report = assess([kept], only=Selection(["MFA", "nist sc-41"]))
    checks, shown = set(by_check(report, "node")), {each["id"] for each in report["controls"]}
    assert {"host.reachable", "ssh.token_required", "platform.usb"} <= checks
    assert "ssh.root_login" not in checks
    assert {"IA-2(1)", "SC-41"} <= shown
    assert "IA-5" not in shown
    with pytest.raises(Invalid, match="Did you mean encryption"):
        assess([kept], only=Selection(["encrypton"]))

"""Which stored evidence `report` takes, and under which policy and date it judges it."""

import datetime
import json
import os
import zipfile

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import publish
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec.recall import Fleet, Recall, earlier_run
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from support.fakes import default_policy, made_up_key
from support.stored import (
    HOSTILE,
    NOW,
    as_version_1,
    by_check,
    like,
    save,
    save_signed,
    signing_key,
    silent,
    validate,
    waiver,
)

pytest_plugins = ["support.stored"]
TONIGHT, LAST_NIGHT, LAST_YEAR = "2030-03-03T02:00:00Z", "2030-03-02T02:00:00Z", "2029-03-03T02:00:00Z"


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def report(kept, runs, tmp_path):
    def make(inventory=(), asked=None, today=None, out="out", **variables):
        fleet = Fleet(frozenset(inventory), frozenset(inventory if asked is None else asked))
        recall = Recall(default_policy(**{"gpusec_report_from": [str(runs)], **variables}), fleet, NOW)
        (tmp_path / out).mkdir(exist_ok=True)
        records = recall.records(tmp_path / out, lambda _host: ({**kept["policy"], **(today or {})}, []))
        recall.copy_to(tmp_path / out)
        return {**judge.assess(records.values(), NOW), "sources": recall.sources}

    return make


def answers(report):
    return {host["name"]: (host["answered"], host["collected_at"]) for host in report["hosts"]}


def test_slices_merge_and_an_old_file_never_stands_for_a_host_that_is_silent_today(kept, runs, report, tmp_path):
    save(runs / "z-old", *(like(kept, host, LAST_NIGHT) for host in ("a", "down", "missed", "retired")))
    save(runs / "slice1", like(kept, "a", TONIGHT), like(kept, "ahead", "2031-01-01T00:00:00Z"))
    save(runs / "slice2", silent(kept, "down", TONIGHT), like(kept, HOSTILE, TONIGHT))
    merged = report(["a", "down", "missed", "ahead"])
    validate({**merged, "findings": [*merged["findings"]][:1]}, "findings")
    assert answers(merged) == {
        HOSTILE: (True, TONIGHT),
        "a": (True, TONIGHT),
        "ahead": (False, None),
        "down": (False, TONIGHT),
        "missed": (False, LAST_NIGHT),
    }
    reachable = by_check(merged, "missed")["host.reachable"]
    assert reachable["status"] == "unknown"
    assert "34 hours old" in reachable["observed"]
    assert "pass" not in {finding["status"] for finding in by_check(merged, "missed").values()}
    assert merged["hosts"][-1]["age_seconds"] == 34 * 3600
    assert (tmp_path / "out/evidence/a.json").read_bytes() == (runs / "slice1/evidence/a.json").read_bytes()
    assert not (tmp_path / "out/evidence/ahead.json").exists()
    assert list(answers(report(["a", "down"], asked=["a"]))) == ["a"]


@pytest.mark.parametrize("day", ["2030-03-02", datetime.date(2030, 3, 2), 20300302])
def test_a_day_takes_that_days_evidence_policy_and_date(kept, runs, report, day):
    waived = like(kept, "a", LAST_NIGHT, gpusec_waivers=[waiver("platform.tpm", expires="2030-03-02")])
    waived["probes"]["platform"]["tpm_versions"] = []
    save(runs / "then", waived, like(kept, "since-retired", LAST_NIGHT), like(kept, "missed", LAST_YEAR))
    save(runs / "later", like(kept, "a", TONIGHT))
    then = report(["a", "missed"], gpusec_report_as_of=day)
    assert answers(then) == {"a": (True, LAST_NIGHT), "missed": (False, LAST_YEAR), "since-retired": (True, LAST_NIGHT)}
    assert by_check(then, "a")["platform.tpm"]["status"] == "waived"
    assert {host["judged_on"] for host in then["hosts"]} == {"2030-03-02"}


def test_today_is_todays_policy_and_date_and_collected_is_the_evidences_own(kept, runs, report):
    record = like(kept, "a", LAST_YEAR, gpusec_waivers=[waiver("platform.tpm", expires="2029-12-31")])
    record["probes"]["platform"].update(tpm_versions=[], secure_boot="off")
    save(runs, record)

    def statuses(*arguments, **variables):
        found = by_check(
            report(*arguments, today={"gpusec_waivers": [waiver("platform.secure_boot")]}, **variables), "a"
        )
        return [found[check]["status"] for check in ("host.reachable", "platform.tpm", "platform.secure_boot")]

    assert statuses(["a"]) == ["unknown", "fail", "waived"]
    assert statuses(["a"], gpusec_report_as_of="Collected") == ["pass", "waived", "fail"]
    assert statuses() == ["unknown", "fail", "fail"]
    assert by_check(report(), "a")["platform.usb"]["status"] == "pass"
    missed = by_check(report(gpusec_report_as_of="2030-03-03"), "a")
    assert ("platform.usb" in missed, missed["platform.secure_boot"]["status"]) == (False, "fail")


def test_what_todays_policy_asks_and_the_audit_did_not_look_at_cannot_pass(kept, runs, report):
    save(runs, like(kept, "a"))
    assert by_check(report(["a"]), "a")["auditd.rules"]["status"] == "pass"
    findings = by_check(report(["a"], today={"auditd_policy_model_dirs": ["/srv/models", "/srv/more"]}), "a")
    assert [findings[check]["status"] for check in ("auditd.rules", "auditd.running")] == ["unknown", "pass"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda record: json.dumps(record, indent=1)[:900],
        lambda _record: "",
        lambda _record: "[" * 100_000,
        lambda record: json.dumps({**record, "schema_version": 3}),
        lambda record: json.dumps({**record, "probes": []}),
        lambda record: json.dumps({**record, "notes": [1]}),
        lambda record: json.dumps({**record, "policy": {"gpusec_profile": "other"}}),
    ],
)
def test_a_damaged_file_spoils_its_own_host_and_hides_the_older_one(kept, runs, report, spoil):
    save(runs / "old", like(kept, "a", "2001-01-01T00:00:00Z"), silent(kept, "b"))
    path = save(runs / "new", like(kept, "a")) / "evidence/a.json"
    path.write_text(spoil(as_version_1(like(kept, "a"))))
    os.utime(path, (evidence.seconds(NOW),) * 2)
    merged = report()
    (finding,) = by_check(merged, "a").values()
    assert finding["status"] == "fail"
    assert "evidence/a.json, was refused" in finding["observed"]
    assert by_check(merged, "b")["host.reachable"]["status"] == "unknown"


def test_a_file_as_an_editor_saves_it(kept, runs, report):
    path = save(runs, like(kept, "a")) / "evidence/a.json"
    path.write_bytes(
        b"\xef\xbb\xbf"
        + json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True).replace("\n", "\r\n").encode()
    )
    assert answers(report()) == {"a": (True, NOW)}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"gpusec_report_as_of": "3 March"}, "today, collected, or a day"),
        ({"gpusec_report_as_of": "2030-03-04"}, "still to come"),
        ({"gpusec_report_as_of": "2020-01-01"}, "no evidence of these hosts"),
        ({"gpusec_report_from": ["/nowhere"]}, "/nowhere cannot be read"),
    ],
)
def test_a_bad_question_is_refused(kept, runs, report, variables, message):
    save(runs, like(kept, "a"))
    with pytest.raises(Invalid, match=message):
        report(**variables)


def test_an_audits_own_evidence_is_never_overwritten(kept, runs, report, tmp_path):
    save(runs, like(kept, "a", LAST_NIGHT))
    own = save(tmp_path / "audit", like(kept, "a")) / "evidence/a.json"
    with pytest.raises(Invalid, match="would be overwritten"):
        report(out="audit")
    assert evidence.load(own)["collected_at"] == NOW
    assert answers(report(out="runs")) == {"a": (False, LAST_NIGHT)}


def test_a_bundle_is_read_only_once_it_verifies(kept, runs, report, tmp_path):
    key, signers = signing_key(tmp_path)
    record, table = like(kept, HOSTILE), tmp_path / "table.json"
    table.write_text("{}")
    runs.mkdir()
    job = save(tmp_path / "job", like(kept, "of-another-run"))
    packed = save_signed(job, key, record, gpusec_advisories_file=str(table))
    packed = packed.rename(runs / packed.name)
    read = report(gpusec_bundle_signers=signers)
    assert answers(read) == {HOSTILE: (True, NOW)}
    assert read["sources"] == [{"path": str(packed), "kind": "bundle", "signer": "awx"}]
    published = {"gpu_audit_summary_1": publish.summary(read, packed)}
    publish.refuse_replaced_bundles(published, read["sources"])
    published["gpu_audit_summary_1"]["bundle_sha256"] = "0" * 64
    with pytest.raises(Invalid, match="digests differ"):
        publish.refuse_replaced_bundles(published, read["sources"])
    with pytest.raises(Invalid, match="by no key in"):
        report(gpusec_bundle_signers=signing_key(tmp_path, "other")[1])
    with zipfile.ZipFile(packed, "a") as archive:
        assert archive.read("inputs/advisories.json") == b"{}"
        archive.writestr("evidence/more.json", "{}")
    with pytest.raises(Invalid, match="added: evidence/more"):
        report()


def test_drift_is_from_each_hosts_previous_evidence(kept, runs):
    save(runs / "1", *(silent(kept, host, LAST_YEAR) for host in ("a", "retired")))
    save(runs / "2", *(silent(kept, host, LAST_NIGHT) for host in ("a", "left", "missed", "not-asked")))
    save(runs / "3", *(silent(kept, host, TONIGHT) for host in ("a", "new")))
    times, inventory = {"a": TONIGHT, "new": TONIGHT, "missed": LAST_NIGHT}, frozenset(["a", "new", "missed"])

    def earlier(place, fleet, or_same=True):
        found = earlier_run(times, fleet, default_policy(gpusec_drift_from=[str(place)]), or_same)
        return found and {host: record["collected_at"] for host, record in found.items()}

    whole = Fleet(inventory, inventory)
    assert earlier(runs, whole) == dict.fromkeys(("a", "left", "missed", "not-asked"), LAST_NIGHT)
    assert set(earlier(runs, Fleet(inventory | {"not-asked"}, inventory))) == {"a", "missed"}
    assert earlier(runs / "3", whole) == {"a": TONIGHT, "new": TONIGHT}
    assert earlier(runs / "3", whole, or_same=False) is None


def test_with_signers_a_folders_bundle_is_read_and_its_loose_files_are_not(kept, runs, report, tmp_path):
    key, signers = signing_key(tmp_path)
    record = like(kept, "a")
    record["probes"]["platform"]["tpm_versions"] = []
    packed = save_signed(runs / "night", key, record)
    save(runs / "night", like(kept, "a"))
    assert by_check(report(gpusec_bundle_signers=signers), "a")["platform.tpm"]["status"] == "fail"
    packed.unlink()
    with pytest.raises(Invalid, match="plain folder"):
        report(gpusec_bundle_signers=signers)


def test_a_past_day_fails_the_run_by_each_hosts_own_threshold(kept, runs, report):
    record = like(kept, "a", LAST_NIGHT)
    record["probes"]["platform"]["tpm_versions"] = []
    save(runs, record)
    assert report(["a"], today={"gpusec_fail_on": "low"}, gpusec_report_as_of="2030-03-02")["hosts"][0]["failing"]


def test_drift_shows_a_gpu_that_was_swapped_while_its_host_was_off(kept, runs):
    save(runs / "1", like(kept, "a", LAST_YEAR))
    save(runs / "2", silent(kept, "a", LAST_NIGHT))
    tonight, fleet = like(kept, "a", TONIGHT), Fleet(frozenset("a"), frozenset("a"))
    tonight["probes"]["gpus"]["gpus"][0]["uuid"] = "GPU-other"
    earlier = earlier_run({"a": TONIGHT}, fleet, default_policy(gpusec_drift_from=[str(runs)]), or_same=False)
    changes = {(each["subject"], each["change"]) for each in judge.assess([tonight], NOW, earlier)["drift"]["changes"]}
    assert {("gpus", "gone"), ("gpus", "new"), ("hosts", "mended")} <= changes


@pytest.mark.parametrize("half", ["", ".pub"])
def test_a_report_that_is_to_be_signed_takes_only_what_its_own_key_signed(kept, runs, report, tmp_path, half):
    key, _signers = signing_key(tmp_path)
    packed = save_signed(runs / "night", key, like(kept, "a"))
    own = {"gpusec_bundle_signing_key": key + half}
    assert report(**own)["sources"] == [{"path": str(packed), "kind": "bundle", "signer": "gpusec_bundle_signing_key"}]
    packed.unlink()
    with pytest.raises(Invalid, match="plain folder, which nothing vouches for, and gpusec_bundle_signing_key is set"):
        report(**own)
    save_signed(runs / "night", signing_key(tmp_path, "forger")[0], like(kept, "a"))
    with pytest.raises(Invalid, match="by no key in gpusec_bundle_signing_key"):
        report(**own)


def test_drift_in_a_signed_report_passes_over_what_the_key_did_not_sign(kept, runs, tmp_path):
    key, _signers = signing_key(tmp_path)
    save_signed(runs / "1", key, like(kept, "a", LAST_YEAR))
    save(runs / "2", like(kept, "a", LAST_NIGHT))
    save_signed(runs / "3", signing_key(tmp_path, "forger")[0], like(kept, "a", LAST_NIGHT))
    policy = default_policy(gpusec_drift_from=[str(runs)], gpusec_bundle_signing_key=key)
    earlier = earlier_run({"a": TONIGHT}, Fleet(frozenset("a"), frozenset("a")), policy, or_same=False)
    assert earlier["a"]["collected_at"] == LAST_YEAR


def test_the_roster_is_stored_once_though_each_host_has_a_policy_of_its_own(kept, runs, report, tmp_path):
    people = [{"name": f"elsewhere{number}", "keys": [made_up_key(number)]} for number in range(20)]
    save(runs, *(like(kept, host, gpusec_people=people, gpusec_tls_names=[host]) for host in "abc"))
    report()
    for folder in (runs, tmp_path / "out"):
        assert [path.parent.name for path in folder.rglob("*.json") if "elsewhere7" in path.read_text()] == ["policies"]
        policy = evidence.load(folder / "evidence/b.json")["policy"]
        assert policy == {**kept["policy"], "gpusec_people": people, "gpusec_tls_names": ["b"]}


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_text(path.read_text().replace("rig", "rag"))])
def test_a_policy_that_is_lost_or_altered_spoils_only_its_own_hosts(kept, runs, report, spoil):
    save(runs, like(kept, "a", gpusec_waivers=[waiver("platform.tpm")]), like(kept, "b"))
    (part,) = (path for path in runs.glob("policies/*") if "A test rig" in path.read_text())
    spoil(part)
    merged = report()
    assert answers(merged) == {"a": (False, NOW), "b": (True, NOW)}
    assert part.name in by_check(merged, "a")["host.reachable"]["observed"]


def test_evidence_of_version_1_is_judged_like_todays(kept, runs, report):
    waived = {"gpusec_waivers": [waiver("platform.tpm")], "gpusec_profile": "strict"}
    save(runs, like(kept, "new", **waived))
    (runs / "evidence/old.json").write_text(json.dumps(as_version_1(like(kept, "old", **waived)), indent=1))
    merged = report()
    old, new = ([{**each, "host": ""} for each in by_check(merged, host).values()] for host in ("old", "new"))
    assert old == new
    assert by_check(merged, "old")["platform.tpm"]["waiver"]

"""`report` over a period of stored audits."""

import csv
import json
import shutil
import tracemalloc
import zipfile

import pytest
from ansible_collections.gpusec.hardening.plugins.action import retrieve
from ansible_collections.gpusec.hardening.plugins.module_utils._core.text import matches
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import period
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec.recall import Fleet, Recall
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import bundle, evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.history import History, days_between
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.selection import Selection
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import history_files
from support import release
from support.fakes import ansible, default_policy
from support.stored import HOSTILE, like, save, save_signed, signing_key, silent, stored, validate, waiver

pytest_plugins = ["support.stored"]
CHECK = "platform.secure_boot"


def audit(kept, host, day, state, hour=1):
    """`state` is f for failing, p for passing, u for unknown, w for waived, or s for silent."""
    record = like(
        kept,
        host,
        f"2030-03-{day:02}T{hour:02}:00:00Z",
        gpusec_waivers=[waiver(CHECK, expires="2030-04-01")] * (state == "w"),
    )
    record["probes"]["platform"]["secure_boot"] = {"p": "on", "u": {"unreadable": "no"}}.get(state, "off")
    return silent(record, host, record["collected_at"]) if state == "s" else record


def store(folder, kept, **states):
    """A letter for each day from 1 March, or a dot for no audit."""
    for host, letters in states.items():
        for day, state in enumerate(letters, 1):
            if state != ".":
                save(folder / f"day{day}", audit(kept, host, day, state))


def history(folder, last, only=(), inventory=(), **policy):
    given = {
        "gpusec_report_from": [str(folder)],
        "gpusec_report_since": "2030-03-01",
        "gpusec_report_as_of": f"2030-03-{last:02}",
    }
    recall = Recall(default_policy(**{**given, **policy}), Fleet(*[frozenset(inventory)] * 2), "2030-06-01T00:00:00Z")
    found = json.loads(
        "".join(history_files.as_json(period.history_of(period.days_of(recall), recall, Selection(only))))
    )
    validate(found, "history")
    return found


def failures(found):
    def day(text):
        return text and int(text[-2:])

    return [
        (
            day(each["first_seen"]),
            day(each["ended"]),
            each["outcome"],
            each["days"],
            each["days_unseen"],
            each["may_be_older"],
        )
        for each in sorted(found["failures"], key=lambda each: each["first_seen"])
        if each["check"] == CHECK
    ]


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("pffp", [(2, 4, "fixed", 2, 0, False)]),
        ("ffff", [(1, None, "open", 3, 0, True)]),
        ("pf.sufp", [(2, 7, "fixed", 5, 3, False)]),
        ("pf..p", [(2, 5, "fixed", 3, 2, False)]),
        ("pff...", [(2, None, "no_evidence", 1, 0, False)]),
        ("pffs", [(2, None, "no_evidence", 1, 0, False)]),
        ("pffu", [(2, None, "no_evidence", 1, 0, False)]),
        ("pff.", [(2, None, "open", 1, 0, False)]),
        ("pfwf", [(2, 3, "waived", 1, 0, False), (4, None, "open", 0, 0, True)]),
        ("fpf", [(1, 2, "fixed", 1, 0, True), (3, None, "open", 0, 0, False)]),
    ],
)
def test_only_a_pass_fixes_a_failure(kept, tmp_path, states, expected):
    store(tmp_path, kept, a=states)
    assert failures(history(tmp_path, len(states))) == expected


def test_days_as_advice_are_not_days_in_breach_of_the_policy(kept, tmp_path):
    for day, is_required in enumerate([False, False, True, True, False], 1):
        record = like(kept, "a", f"2030-03-{day:02}T01:00:00Z", luks_require_encrypted_root=is_required)
        record["probes"]["storage"]["root"] = [["plain", "sda"]]
        save(tmp_path / str(day), record)
    found = sorted(history(tmp_path, 5, ["luks.root_disk"])["failures"], key=lambda each: each["first_seen"])
    assert [(each["advice"], each["days"], each["outcome"], each["may_be_older"]) for each in found] == [
        (True, 2, "policy_changed", True),
        (False, 2, "policy_changed", False),
        (True, 0, "open", False),
    ]


def test_a_check_that_stops_looking_has_fixed_nothing(kept, tmp_path):
    failing = like(kept, "a", "2030-03-01T01:00:00Z")
    paths = failing["probes"]["storage"]["paths"]
    paths.update({path: [["plain", "sdd"]] for path in paths})
    save(tmp_path / "1", failing)
    save(tmp_path / "2", like(failing, "a", "2030-03-02T01:00:00Z", luks_protected_paths=[], luks_volumes=[]))
    assert [each["outcome"] for each in history(tmp_path, 2, ["luks.protected_paths"])["failures"]] == ["not_checked"]


def test_every_audit_of_a_day_counts_once_and_the_last_stands_for_the_day(kept, tmp_path):
    save(tmp_path / "z-morning", audit(kept, "a", 1, "f", hour=1))
    shutil.copytree(tmp_path / "z-morning", tmp_path / "copy")
    save(tmp_path / "evening", audit(kept, "a", 1, "p", hour=20))
    found = history(tmp_path, 1, ["SI-7(9)"])
    assert failures(found) == [(1, 1, "fixed", 0, 0, True)]
    assert "fail" not in found["controls"][0]["spans"][0]["hosts"]


def test_each_control_has_every_day_and_every_host(kept, tmp_path):
    store(tmp_path, kept, a="ff.pw", b="pp.su")
    save(tmp_path / "before", like(kept, "a", "2030-02-28T23:59:59Z"))
    save(tmp_path / "after", audit(kept, "a", 6, "f"))
    found = history(tmp_path, 5, inventory=["a", "b", "never"])
    (control,) = (each for each in found["controls"] if (each["framework"], each["id"]) == ("NIST", "SI-7(9)"))
    assert [(each["first"][-1], each["last"][-1], each["hosts"]) for each in control["spans"]] == [
        ("1", "2", {"fail": 1, "pass": 1, "no_evidence": 1}),
        ("3", "3", {"no_evidence": 3}),
        ("4", "4", {"pass": 1, "no_evidence": 2}),
        ("5", "5", {"unknown": 1, "waived": 1, "no_evidence": 1}),
    ]
    assert found["days_without_evidence"] == ["2030-03-03"]
    assert [(each["first"][-1], each["last"][-1], each["hosts"]) for each in found["gaps"]] == [
        ("1", "5", ["never"]),
        ("3", "3", ["a"]),
        ("3", "4", ["b"]),
    ]
    (waived,) = found["waivers"]
    assert (waived["check"], waived["approver"], waived["first_seen"], waived["used_on"]) == (
        CHECK,
        "CISO",
        "2030-03-05",
        ["a"],
    )


def test_a_damaged_record_is_no_evidence_and_fixes_nothing(kept, tmp_path):
    store(tmp_path, kept, a="fp")
    path = evidence.path_for(tmp_path / "day2", "a")
    path.write_bytes(path.read_bytes()[:3000])
    found = history(tmp_path, 2)
    assert (failures(found), found["days_without_evidence"]) == ([(1, None, "no_evidence", 0, 0, True)], ["2030-03-02"])


def offboarding(folder, day, person, key=None):
    hosts = [{"host": "a", "outcome": "done"}, {"host": "b", "outcome": "unreachable"}]
    about = {"action": "offboard", "person": person, "key": "", "operator": "ops", "left_to_others": [], "hosts": hosts}
    folder.mkdir(exist_ok=True)
    path = folder / f"offboard-{day}.json"
    path.write_text(json.dumps({"schema_version": 1, "time": f"{day}T09:00:00Z", **about}))
    if key:
        bundle.write(folder / f"gpusec-{path.stem}.zip", {"offboarding.json": path}, {"evidence": []}, key)
    return path


def test_offboardings_come_from_their_records_or_else_from_the_hosts(kept, tmp_path):
    for day, people in enumerate((["long-ago"], ["long-ago", "recorded", "unrecorded"]), 1):
        kept["probes"]["accounts"]["offboarded"]["people"] = people
        save(tmp_path / str(day), audit(kept, "a", day, "p"))
    path = offboarding(tmp_path / "o", "2030-03-01", "recorded")
    offboarding(tmp_path / "o", "2030-03-03", "later")
    assert [(each["person"], each["missed"], each["source"]) for each in history(tmp_path, 2)["offboardings"]] == [
        ("recorded", ["b"], str(path)),
        ("unrecorded", [], None),
    ]
    path.write_text("{")
    with pytest.raises(Invalid, match="is not an offboarding record"):
        history(tmp_path, 2)


def test_every_bundle_of_the_period_is_verified(kept, tmp_path):
    (key, signers), (other, _signers), kept_in = (
        signing_key(tmp_path),
        signing_key(tmp_path, "other"),
        tmp_path / "kept",
    )
    kept_in.mkdir()
    first, _second = (
        shutil.copy(
            save_signed(tmp_path / str(day), key, audit(kept, "a", day, state)), kept_in / f"gpusec-audit-{day}.zip"
        )
        for day, state in enumerate("fp", 1)
    )
    offboarding(kept_in, "2030-03-02", "ann", key)
    found = history(kept_in, 2, gpusec_bundle_signers=signers)
    assert failures(found) == [(1, 2, "fixed", 1, 0, True)]
    assert [each["signer"] for each in found["sources"] + found["offboardings"]] == ["awx"] * 3
    offboarding(kept_in, "2030-03-02", "ann", other)
    with pytest.raises(Invalid, match=r"gpusec-offboard.*does not verify"):
        history(kept_in, 2, gpusec_bundle_signers=signers)
    with zipfile.ZipFile(first, "a") as archive:
        archive.writestr("evidence/b.json", "{}")
    with pytest.raises(Invalid, match=r"audit-1\.zip does not verify"):
        history(kept_in, 2, gpusec_bundle_signers=signers)


@pytest.mark.parametrize(
    ("since", "complaint"),
    [
        ("March", "must be a day as YYYY-MM-DD"),
        ("2030-03-02", "after the report's last day"),
        ("1999-01-01", "at most 3660 days"),
    ],
)
def test_a_bad_period_is_refused(kept, tmp_path, since, complaint):
    store(tmp_path, kept, a="p")
    with pytest.raises(Invalid, match=f"gpusec_report_since.*{complaint}"):
        history(tmp_path, 1, gpusec_report_since=since)


def test_retrieve_asks_for_every_bundle_of_the_period():
    patterns = retrieve.bundles_wanted(
        default_policy(gpusec_report_since="2030-01-01", gpusec_report_as_of="2030-03-01")
    )
    names = [
        f"gpusec-{name}T010000Z-0.zip"
        for name in ("audit-20300101", "offboard-20300115", "audit-20291231", "report-20300115")
    ]
    assert [matches(name, patterns) for name in names] == [True, True, False, False]


def test_memory_does_not_grow_with_quiet_days(kept):
    hosts, record = [f"gpu{number}" for number in range(5)], stored(audit(kept, "a", 1, "f"))
    results = judge.results_of(judge.among([record])(record))
    made, sizes = History(days_between("2030-01-01", "2030-03-01"), hosts, lambda _check: True), []
    tracemalloc.start()
    for day in range(len(made.days)):
        for host in hosts:
            made.add(day, {**record, "host": host}, *results)
        made.end_day(day)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # Less than a byte for each day, host and check would take.
    assert sizes[-1] - sizes[1] < len(made.days) * len(hosts) * len(results[0]) / 10


def test_the_playbook_reads_folders_and_bundles_of_this_release_and_the_first(kept, tmp_path):
    key, _signers = signing_key(tmp_path)
    (tmp_path / "hosts.ini").write_text(
        "old ansible_connection=local ansible_become=false ansible_python_interpreter={{ansible_playbook_python}}\n"
    )
    words = f"gpusec_report_dir=first gpusec_bundle_signing_key={key} gpusec_bundle_dir=stored"
    done = ansible(tmp_path, "-i", "hosts.ini", "gpusec.hardening.audit", "-e", words, env=release.environment())
    assert done.returncode == 0, done.stdout
    last = json.loads((tmp_path / "first/evidence/old.json").read_text())["collected_at"]
    days = [evidence.moment(evidence.seconds(last) - back * 86400) for back in (3, 2, 1)]
    shutil.copy(
        save_signed(tmp_path / "second", key, like(audit(kept, "a", 1, "f"), HOSTILE, days[0])), tmp_path / "stored"
    )
    save(tmp_path / "stored/folder", like(audit(kept, "a", 1, "p"), HOSTILE, days[2]))

    words = f"gpusec_report_from=stored gpusec_report_since={days[0][:10]} gpusec_report_as_of={last[:10]} gpusec_report_dir=out"
    done = ansible(tmp_path, "gpusec.hardening.report", "-e", f"{words} gpusec_report_formats=html,json,csv")
    assert done.returncode == 0, done.stdout
    assert f"Days with evidence: 3 of 4. None on {days[1][:10]}" in done.said
    found = json.loads((tmp_path / "out/history.json").read_text())
    assert [each["kind"] for each in found["sources"]] == ["bundle", "folder", "bundle"]
    assert [each["last"] for each in found["gaps"] if "old" in each["hosts"]] == [days[2][:10]]
    tables = {
        name: list(csv.DictReader((tmp_path / f"out/{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("history", "failures")
    }
    assert len(tables["history"]) == 4 * len(found["controls"])
    (row,) = (each for each in tables["failures"] if (each["check"], each["outcome"]) == (CHECK, "fixed"))
    assert (row["host"][:2], row["days"], row["days_unseen"]) == ("'=", "2", "1")
    assert '"history":{"days"' in (tmp_path / "out/report.html").read_text()

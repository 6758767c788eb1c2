"""The files of a report. tests/live/test_evidence.py gives the OSCAL to compliance-trestle."""

import csv
import json
import re
from xml.etree import ElementTree

import jsonschema
import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import publish
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import groups, spreadsheet
from support.fakes import PUBLIC, needs_public_data
from support.stored import HOSTILE, assess, like, silent, spoil_everything, validate, waiver

pytest_plugins = ["support.stored"]
SHOWN = groups.printable(HOSTILE)


@pytest.fixture
def report(kept):
    failing = like(kept, "failing")
    failing["probes"]["platform"].update(secure_boot="off", tpm_versions=[])
    return assess([failing, spoil_everything(kept), silent(kept, "down")], [like(kept, HOSTILE)])


def written(report, folder, kind):
    return [path.read_text(encoding="utf-8-sig") for path in publish.write_reports(report, folder, [kind])]


def states(report, folder):
    (result,) = json.loads(written(report, folder, "oscal")[0])["assessment-results"]["results"]
    return {each["target"]["target-id"]: each["target"]["status"]["state"] for each in result.get("findings", ())}


def test_evidence_and_findings_fit_their_schemas(kept, report, tmp_path):
    for record in (kept, silent(kept, "down")):
        evidence.save(tmp_path, record)
        validate(json.loads(evidence.path_for(tmp_path, record["host"]).read_text()), "evidence")
    findings = json.loads(written(report, tmp_path, "json")[0])
    assert findings == json.loads(json.dumps(report, default=list))
    validate(findings, "findings")
    with pytest.raises(jsonschema.ValidationError):
        validate({**findings, "findings": [{**findings["findings"][0], "status": "fine"}]}, "findings")


def test_no_format_speaks_of_compliance(report, tmp_path):
    paths = publish.write_reports(report, tmp_path, list(publish.FORMATS))
    assert len(paths) == 6
    assert [path.name for path in paths if re.search("(?i)complian", path.read_text())] == []


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_cell_is_a_formula_however_a_spreadsheet_splits_the_lines(report, tmp_path, delimiter):
    for text in written(report, tmp_path, "csv"):
        cells = [cell for row in csv.reader(text.splitlines(), delimiter=delimiter) for cell in row]
        assert any("calc" in cell for cell in cells)
        assert [cell for cell in cells if cell.lstrip(' "').startswith(("=", "+", "-", "@"))] == []


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "\uff1d"])
def test_what_starts_a_formula(report, start):
    report["hosts"][0]["collected_at"] = f"{start}1"
    assert f'"\'{start}1"' in "".join(spreadsheet.findings(report))


def test_the_spreadsheets_have_a_row_for_each_finding_and_each_account(report, tmp_path):
    findings, access = (list(csv.DictReader(text.splitlines())) for text in written(report, tmp_path, "csv"))
    assert len(findings) == len([*report["findings"]])
    rows = {(row["host"], row["check"]): row for row in findings}
    assert [rows["failing", "platform.tpm"][name] for name in ("status", "points", "stale")] == ["fail", "4", "false"]
    assert [(row["account"], row["kind"]) for row in access if row["host"] in ("down", "failing")] == [
        ("", "unknown"),
        ("ann", "person"),
        ("awx", "service"),
        ("bea", "person"),
    ]


def test_junit(report, tmp_path):
    root = ElementTree.fromstring(written(report, tmp_path, "junit")[0])
    assert [suite.get("name") for suite in root] == ["failing", SHOWN, "down"]
    outcomes = {
        (case.get("classname"), case.get("name")): [each.tag for each in case] for case in root.iter("testcase")
    }
    assert outcomes["failing", "platform.tpm"] == ["failure"]
    assert outcomes["failing", "platform.usb"] == []
    assert outcomes["down", "host.reachable"] == outcomes[SHOWN, "platform.usb"] == ["error"]
    assert outcomes[SHOWN, "platform.tpm"] == ["skipped"]
    for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        assert int(root.get(count)) == len(list(root.iter(tag)))


def test_in_oscal_only_a_pass_on_every_host_is_satisfied(kept, tmp_path):
    good, unread, waived = (
        like(kept, "good"),
        like(kept, "b"),
        like(kept, "b", gpusec_waivers=[waiver("auditd.immutable")]),
    )
    unread["probes"]["auditd"] = waived["probes"]["auditd"] = {"unreadable": "it hung"}
    assert states(assess([good]), tmp_path)["au-9_obj"] == "satisfied"
    for other in (unread, waived):
        assert states(assess([good, other]), tmp_path)["au-9_obj"] == "not-satisfied"
    for other in (silent(kept, "down"), {**like(kept, "old"), "stale": "it is a year old"}):
        assert set(states(assess([good, other]), tmp_path).values()) == {"not-satisfied"}


def test_in_oscal_a_hosts_text_is_never_markdown(report, tmp_path):
    holders = []

    def note(mapping):
        holders.extend(key for key, value in mapping.items() if isinstance(value, str) and "calc" in value)
        return mapping

    json.loads(written(report, tmp_path, "oscal")[0], object_hook=note)
    assert set(holders) == {"value"}


@needs_public_data
def test_oscal_fits_nists_schema(kept, tmp_path):
    text = (PUBLIC / "standards/oscal_assessment-results_schema-1.2.1.json").read_text()
    # Python's re has no Unicode classes. ASCII is stricter.
    schema = json.loads(text.replace("\\\\p{L}", "[A-Za-z]").replace("\\\\p{N}", "[0-9]"))
    jsonschema.Draft7Validator(schema).validate(
        json.loads(written(assess([spoil_everything(kept)]), tmp_path, "oscal")[0])
    )


@pytest.mark.parametrize("name", [HOSTILE, "..", "/etc/passwd", "a\\b", "x" * 300 + "/", "{{ a }}"])
def test_a_hosts_name_is_one_plain_file_name(tmp_path, name):
    path = evidence.path_for(tmp_path, name)
    assert path.parent == tmp_path / "evidence"
    assert re.fullmatch(r"[\w.%~-]{1,230}\.json", path.name)


def test_the_summary_is_small_and_holds_no_template(kept):
    summary = publish.summary(assess([silent(kept, f"{HOSTILE}{number}") for number in range(30)]), None)
    assert summary["unanswered"] == 30
    assert len(json.dumps(summary)) < 2000
    assert "{{" not in json.dumps(summary)

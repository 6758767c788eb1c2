"""A site's own checks, from YAML as people write it to every report. The files and commands are real."""

import csv
import json
import os
import pwd
import time
from xml.etree import ElementTree

import pytest
import yaml
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.site_checks import probe
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host
from ansible_collections.gpusec.hardening.plugins.module_utils._core.observe import observe
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec import archive, publish
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence, observation
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.selection import Selection
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import groups, summary, terminal
from support.fakes import REPOSITORY, ansible, policy, problems
from support.stored import HOSTILE, NOW, assess, by_check, save, silent, validate, waiver

SECRET = "PLANTED"
ME = pwd.getpwuid(os.getuid()).pw_name
PASSES, FAILS = "command: {argv: ['true']}", "command: {argv: ['false']}"


def entry(text, name="a", **changes):
    return {
        "id": f"site.{name}",
        "title": "A",
        "severity": "high",
        "remedy": "Do it.",
        **yaml.safe_load(text),
        **changes,
    }


def audited(*entries, name="node", root="/", seconds=5, **variables):
    """A record with only this area's evidence."""
    resolved = policy(gpusec_site_checks=list(entries), **variables)
    asked = json.loads(observation.Inquiry(resolved.values, resolved.with_secrets).request["request"])["areas"]
    probes = observe(Host(str(root), seconds), {"site_checks": probe.PROBES}.items(), asked)
    return {**evidence.new_record(name, "run", resolved.values, None), "probes": probes, "collected_at": NOW}


def own(report, host="node"):
    return {name[5:]: each for name, each in by_check(report, host).items() if name.startswith("site.")}


def statuses(*entries, **options):
    return {name: each["status"] for name, each in own(assess([audited(*entries, **options)])).items()}


def expect(cases, **options):
    """`cases` has a status for each check's YAML."""
    found = statuses(*(entry(text, number) for number, text in enumerate(cases)), **options)
    assert dict(zip(cases, found.values())) == cases


def test_files(tmp_path):
    (tmp_path / "motd").write_bytes(b"\xff\0\nAuthorised use only\n")
    (tmp_path / "motd").chmod(0o640)
    (tmp_path / "crlf").write_bytes(b"ClientAliveInterval 120\r\n")
    (tmp_path / "setuid").touch()
    (tmp_path / "setuid").chmod(0o4700)
    (tmp_path / "link").symlink_to("motd")
    (tmp_path / "dangling").symlink_to("nothing")
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "fifo", 0o600)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(1 << 32)
    cases = {
        "path: /motd": "pass",
        "path: /link, max_mode: '0640'": "pass",
        "path: /motd, max_mode: 0644": "pass",
        "path: /motd, max_mode: 644": "pass",
        "path: /motd, max_mode: 0600": "fail",
        "path: /motd, max_mode: '0700'": "fail",
        "path: /setuid, max_mode: 0755": "fail",
        f"path: /motd, owner: {ME}, group: {os.getgid()}": "pass",
        f"path: /motd, owner: {os.getuid()}": "pass",
        f"path: /motd, owner: {os.getuid() + 1}": "fail",
        "path: /motd, group: no-such-group": "fail",
        "path: /motd, matches: '^Authorised .* only$'": "pass",
        "path: /motd, matches: '^use'": "fail",
        "path: /crlf, matches: '^ClientAliveInterval 120$'": "pass",
        "path: /absent": "fail",
        "path: /dangling": "fail",
        "path: /loop": "unknown",
        "path: /fifo, matches: x": "unknown",
        "path: /fifo, matches: x, max_mode: 400": "fail",
        "path: /huge, matches: x": "unknown",
        "path: /huge": "pass",
    }
    expect({f"file: {{{text}}}": status for text, status in cases.items()}, root=tmp_path)


@pytest.mark.parametrize("bits", [0o400, 0o440, 0o444, 0o600, 0o640, 0o644, 0o660, 0o700, 0o750, 0o755, 0o1777, 0o2770])
def test_a_mode_means_the_same_however_it_is_written(bits):
    spellings = (f"0{bits:o}", f"{bits:o}", f"'{bits:o}'", f"'0{bits:o}'", f"0o{bits:o}")
    entries = [entry(f"file: {{path: /a, max_mode: {text}}}", number) for number, text in enumerate(spellings)]
    read = policy(gpusec_site_checks=entries).values["gpusec_site_checks"]
    assert {each["file"]["max_mode"] for each in read} == {f"{bits:04o}"}


def test_sysctls(host):
    for path, text in {"kernel/a": "2", "net/eth0.5/rp": "0", "net/range": "1024\t65000", "net/none": ""}.items():
        host.put(f"/proc/sys/{path}", f"{text}\n")
    host.put("/proc/sys/net/key", SECRET, 0o600)
    host.spoil("/proc/sys/net/denied")
    cases = {
        "name: kernel.a, value: 2": "pass",
        "name: kernel/a, value: '2'": "pass",
        "name: kernel.a, value: 0": "fail",
        "name: net.eth0/5.rp, value: 0": "pass",
        "name: net/eth0.5/rp, value: 0": "pass",
        "name: net.range, value: 1024   65000": "pass",
        'name: net.range, value: "1024\\t65000"': "pass",
        "name: net.range, value: 1024": "fail",
        "name: net.none, value: ''": "pass",
        "name: net.absent, value: 1": "fail",
        "name: net.denied, value: 1": "unknown",
    }
    expect({f"sysctl: {{{text}}}": status for text, status in cases.items()}, root=host.root)
    assert SECRET not in json.dumps(audited(entry("sysctl: {name: net.key, value: 1}"), root=host.root))
    host.delete("/proc/sys")
    expect({"sysctl: {name: net.absent, value: 1}": "unknown"}, root=host.root)


def test_commands(tmp_path):
    (tmp_path / "broken").write_text("#!/no/interpreter\n")
    (tmp_path / "broken").chmod(0o755)
    cases = {
        "argv: ['true']": "pass",
        "argv: ['false']": "fail",
        "argv: [sh, -c, 'kill -9 $$']": "fail",
        "argv: [cat]": "pass",
        f"argv: [echo, ' a ', '; touch {tmp_path}/ran', '$HOME'], matches: '^ a  ; .* \\$HOME$'": "pass",
        "argv: [echo, a], matches: b": "fail",
        "argv: [sh, -c, 'echo a; exit 1'], matches: a": "fail",
        "argv: [sh, -c, 'echo a >&2'], matches: a": "fail",
        "argv: [sh, -c, 'sleep 9 & echo a'], matches: a": "pass",
        "argv: [head, -c, 50M, /dev/zero]": "pass",
        "argv: ['yes'], matches: 'y'": "unknown",
        "argv: [no-such-program]": "unknown",
        f"argv: [{tmp_path}/broken]": "unknown",
    }
    expect({f"command: {{{text}}}": status for text, status in cases.items()})
    assert not (tmp_path / "ran").exists()


def test_what_hangs_or_runs_away_is_ended_and_spoils_nothing_else(tmp_path):
    (tmp_path / "text").write_text("a" * 60 + "!")
    started = time.monotonic()
    cases = {
        f"command: {{argv: [sh, -c, 'echo $$ > {tmp_path}/pid; exec sleep 60']}}": "unknown",
        "command: {argv: [sleep, '60'], matches: a}": "unknown",
        f"file: {{path: {tmp_path}/text, matches: '(a+)+$'}}": "unknown",
        PASSES: "pass",
    }
    expect(cases, seconds=1)
    assert time.monotonic() - started < 15
    assert " S " not in (Host().read(f"/proc/{int((tmp_path / 'pid').read_text())}/stat") or "")


def test_no_argument_output_or_content_leaves_the_host_and_only_an_audit_runs_a_command(tmp_path):
    (tmp_path / "file").write_text(f"key={SECRET}")
    entries = [
        entry(f"file: {{path: {tmp_path}/file, matches: 'key=.*'}}", "file"),
        entry(f"command: {{argv: [sh, -c, 'echo {SECRET}; echo {SECRET} >&2; exit 1']}}", "fails"),
        entry(f"command: {{argv: [echo, {SECRET}], matches: '.+'}}", "passes"),
        entry(f"command: {{argv: [no-such-program, {SECRET}]}}", "absent"),
    ]
    record = audited(*entries)
    paths = publish.write_reports(assess([record]), tmp_path / "out", list(publish.FORMATS))
    assert SECRET not in "".join([json.dumps(record), *(path.read_text() for path in paths)])
    assert "site_checks" not in json.loads(observation.request(record["policy"])["request"])["areas"]


MALFORMED = {
    "id: motd": "Write site.motd.",
    "id: site.My Check": "Write site.my_check.",
    "severity: severe": "must be one of low, medium, high, critical",
    "title: null": "needs `title`",
    "remedi: x": "Did you mean remedy?",
    "controls: [NIST ac-08]": "Did you mean NIST AC-8?",
    "controls: [NSIT AC-8]": "Did you mean NIST AC-8?",
    "controls: [164.312(b)]": "Did you mean HIPAA 164.312(b)?",
    "controls: [NIST ZZ-1]": "Did you mean NIST ",
    "controls: [ISO 27001 A.8]": "no control of NIST, HIPAA, GDPR, CIS Docker",
    "file: {path: /a}\nsysctl: {name: a.b, value: 1}": "has file and sysctl. Make a check of each",
    "command: null": "command is empty",
    "file: /etc/motd": "must be a mapping",
    "file: {path: etc/motd}": "absolute path",
    "file: {path: /etc/*.conf}": "no wildcard",
    "file: {path: /a, mode: '0644'}": "Did you mean max_mode?",
    "file: {path: /a, max_mode: 0777}": "read as 511, which is no certain mode",
    "file: {path: /a, max_mode: u=rw}": "in octal and in quotes",
    "file: {path: /a, max_mode: '0648'}": "in octal and in quotes",
    "file: {path: /a, max_mode: null}": "max_mode is empty",
    "file: {path: /a, owner: 'root:root'}": "`owner` and `group` apart",
    "file: {path: /a, matches: '(a'}": "not a regular expression",
    'file: {path: /a, matches: "\\bword"}': "single quotes",
    "file: {path: /a, matches: '[[:space:]]'}": "class of grep's",
    "file: {path: /a, matches: yes}": "single quotes",
    "sysctl: {name: kernel.a}": "needs `value`",
    "sysctl: {name: kernel.a, value: on}": "Put it in quotes",
    "sysctl: {name: kernel/../../../etc/shadow, value: 1}": "one setting's name",
    f"command: {{argv: curl -u {SECRET}}}": "must be a list",
    f"command: {{argv: [curl -u {SECRET}]}}": "make each argument an item",
    f"command: {{argv: [KEY={SECRET}, curl]}}": "name or absolute path alone",
    f"command: {{curl -u {SECRET}}}": "needs `argv`",
    f"command: curl -u {SECRET}": "must be a mapping",
    "command: {argv: [./check]}": "absolute path",
    "command: {argv: [find, -perm, 0644]}": "argv[2] is not text",
    "command: {argv: [true]}": "argv[0] is not text",
    "command: {argv: []}": "must be a list",
}


def test_all_that_is_malformed_is_refused_at_once_with_its_fix_and_no_argument():
    entries = [
        entry(text if text.startswith(("file", "sysctl", "command")) else f"{PASSES}\n{text}", f"n{number}")
        for number, text in enumerate(MALFORMED)
    ]
    found = problems(gpusec_site_checks=[*entries, entry("{}", "none"), entry(PASSES), entry(PASSES), "site.b"])
    for number, (text, words) in enumerate(MALFORMED.items()):
        said = [each for each in found if f"[site.n{number}]" in each or f"checks[{number}]" in each]
        assert any(words in each for each in said), (text, said)
    for words in (
        "[site.none] needs one of file, sysctl and command",
        "has site.a more than once",
        "must be a mapping",
    ):
        assert words in " ".join(found[-4:])
    assert SECRET not in " ".join(found)


def test_a_survey_may_send_them_as_text():
    entries = [entry("file: {path: /a, max_mode: '0640', owner: 0}"), entry("sysctl: {name: a.b, value: 1}", "b")]
    as_text, as_list = (policy(gpusec_site_checks=each).values for each in (json.dumps(entries), entries))
    assert as_text == as_list


def test_stored_evidence_takes_a_new_title_and_answers_no_new_question():
    record = audited(entry(PASSES), entry("command: {argv: [echo, one]}", "b"), entry(PASSES, "dropped"))
    today = [
        entry(PASSES, title="Renamed", severity="low", controls=["NIST AC-8"]),
        entry("command: {argv: [echo, two]}", "b"),
        entry(PASSES, "new"),
    ]
    again = {**record, "collected_under": record["policy"], "policy": policy(gpusec_site_checks=today).values}
    found = own(assess([again]))
    assert {name: each["status"] for name, each in found.items()} == {"a": "pass", "b": "unknown", "new": "unknown"}
    assert [found["a"][name] for name in ("title", "severity", "controls")] == ["Renamed", "low", ["NIST AC-8"]]
    assert {each["status"] for each in own(assess([record])).values()} == {"pass"}
    assert {each["status"] for each in own(assess([{**again, "probes": {}}])).values()} == {"unknown"}


@pytest.mark.parametrize("change", [{"severity": "odd"}, {"id": '"><b>'}, {"controls": ["X"]}, {"file": {}}])
def test_a_stored_check_that_no_audit_wrote_spoils_only_its_host(tmp_path, change):
    record = audited(entry(PASSES))
    record["policy"]["gpusec_site_checks"][0].update(change)
    (stored,) = archive.find([save(tmp_path, record)], "")
    assert archive.load(stored)["refused"]


def test_they_count_for_failure_risk_waivers_and_narrowing():
    failing = entry(FAILS, severity="critical", controls=["NIST AC-8"], remedy="Run harden.")
    records = [
        audited(failing, name="bad", gpusec_fail_on="critical"),
        audited(failing, name="excused", gpusec_fail_on="critical", gpusec_waivers=[waiver("site.a")]),
    ]
    for term in ("site", "site.a", "nist ac-8"):
        report = assess(records, only=Selection([term]))
        assert [host["failing"] for host in report["hosts"]] == [1, 0]
    validate(report, "findings")
    assert own(report, "excused")["a"]["waiver"]["enforced_by"] is None
    assert report["risk"]["threats"]["site policy"] == report["risk"]["changes"][0]["points"] == 3 * 8 * 2
    assert "fail    site.a" in terminal.details(report)
    with pytest.raises(Invalid, match=r"Did you mean site\.a"):
        assess(records, only=Selection(["site.aa"]))


def test_a_control_counts_the_hosts_that_have_a_check_for_it():
    controls = ["NIST AC-8", "NIST CA-7", "CIS Docker 4.1"]
    good = audited(entry(PASSES, controls=controls), name="good")
    fleet = [good, audited(entry(FAILS, controls=controls), name="bad"), audited(name="other"), silent(good, "down")]
    view = {each["id"]: each for each in assess(fleet)["controls"]}
    assert view["AC-8"]["hosts"] == view["4.1"]["hosts"] == {"fail": 1, "unknown": 1, "pass": 1}
    assert (view["CA-7"]["checks"][-1], view["CA-7"]["hosts"]["fail"]) == ("site.a", 1)


def test_groups_of_hosts_may_have_different_checks_under_one_id(tmp_path):
    report = assess([audited(entry(FAILS, title=name * 9, severity=name), name=name) for name in ("low", "high")])
    shown = {
        (each.about["severity"], *each.rows.popitem()[1]) for each in groups.by_check(report) if each.label == "fail"
    }
    assert {("low", "low"), ("high", "high")} <= shown
    for path in publish.write_reports(report, tmp_path, ["html", "oscal"]):
        assert "low" * 9 in path.read_text()
        assert "high" * 9 in path.read_text()


def test_drift_calls_neither_a_loosened_nor_a_dropped_check_mended(tmp_path):
    flag, stays = f"file: {{path: {tmp_path}/flag}}", "command: {argv: [test, a, '=', b]}"
    before = audited(entry(flag, "fixed"), entry(stays, "loosened"), entry(FAILS, "dropped"))
    (tmp_path / "flag").touch()
    after = audited(entry(flag, "fixed"), entry(stays.replace("b]", "a]"), "loosened"), entry(FAILS, "new"))
    assert {each["what"].split()[0]: each["change"] for each in assess([after], [before])["drift"]["changes"]} == {
        "site.fixed": "mended",
        "site.loosened": "changed",
        "site.dropped": "changed",
        "site.new": "new",
    }


def test_a_title_and_a_remedy_stay_text(tmp_path):
    text = HOSTILE.replace("\x1b", "").replace("{{", "")
    report = assess([audited(entry(FAILS, title=text, remedy=text, controls=["CIS Docker 4.1", "NIST AC-8"]))])
    files = {
        path.name: path.read_text("utf-8-sig") for path in publish.write_reports(report, tmp_path, [*publish.FORMATS])
    }
    assert "<img" not in files["report.html"]
    assert "&lt;img" in files["report.html"]
    (row,) = (row for row in csv.DictReader(files["findings.csv"].splitlines()) if row["check"] == "site.a")
    assert row["title"][:2] == row["remedy"][:2] == "'="
    assert "<img src=x" in ElementTree.fromstring(files["junit.xml"]).find(".//*[@name='site.a']/failure").text
    (result,) = json.loads(files["oscal.json"])["assessment-results"]["results"]
    assert r"\<img" in result["observations"][-1]["title"]
    assert "ac-8_obj" in {each["target"]["target-id"] for each in result["findings"]}


@pytest.mark.parametrize(("waived", "status"), [("site.a", 0), ("site.aa", 2)])
def test_a_waiver_for_all_hosts_may_name_a_check_that_only_some_have(tmp_path, waived, status):
    listed = {"plain": {}, "special": {"gpusec_site_checks": "{{ extra }}", "extra": [entry(PASSES)]}}
    (tmp_path / "hosts.json").write_text(
        json.dumps({"all": {"hosts": listed, "vars": {"gpusec_waivers": [waiver(waived)]}}})
    )
    done = ansible(tmp_path, "-i", "hosts.json", "all", "-m", "gpusec.hardening.preflight", program="ansible")
    assert (done.returncode, "Did you mean site.a?" in done.said) == (status, bool(status)), done.said


def test_the_example_in_the_manual(host, monkeypatch):
    monkeypatch.setattr(probe, "user_name", lambda _uid: "root")
    page = (REPOSITORY / "docs/site-checks.md").read_text()
    entries = yaml.safe_load(page.split("```yaml")[1].split("```")[0])["gpusec_site_checks"]
    host.put("/etc/issue.net", "Authorised use only\n", 0o666)
    host.put("/proc/sys/kernel/kptr_restrict", "0\n")
    host.script("timedatectl", "echo yes")
    report = assess([audited(*entries, name="gpu01", root=host.root)], only=Selection(["site"]))
    shown = f"{terminal.details(report)}\n...\n{terminal.verdict(report, summary.summarize(report))}\n"
    assert page.split("```text\n")[1].split("```")[0] in shown, shown

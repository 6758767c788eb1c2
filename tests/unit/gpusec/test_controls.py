"""Mappings to frameworks, and risk."""

import csv
import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.host_firewall.probe_listeners import listeners
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import controls, risk, tailorings
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.selection import Selection
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import oscal
from support.fakes import PUBLIC, ansible, needs_public_data
from support.stored import assess, by_check, like, save, silent, waiver

pytest_plugins = ["support.stored"]
MAPPED = sorted({control for check in CHECKS.values() for control in check.controls} | {*controls.TITLES})
GDPR = {"5(1)(f)", "25", "32(1)(a)", "32(1)(b)", "32(1)(c)", "32(1)(d)", "33"}
# How many recommendations each section has in Docker Bench for Security, which follows the benchmark's 1.6.0.
CIS_SECTIONS = {"1.1": 18, "1.2": 2, "2": 18, "3": 24, "5": 32}


def ids_of(prefix):
    return {identifier for framework, identifier in map(controls.split, MAPPED) if framework == prefix}


def test_every_area_bears_on_a_control_and_names_only_known_frameworks():
    assert {check.area for check in CHECKS.values() if check.controls} == {check.area for check in CHECKS.values()}
    assert {controls.split(control)[0] for control in MAPPED} == set(controls.FRAMEWORKS)
    assert ids_of("GDPR") <= GDPR
    assert ids_of("CIS Docker") <= {f"{part}.{n + 1}" for part, count in CIS_SECTIONS.items() for n in range(count)}


@needs_public_data
@pytest.mark.parametrize(
    ("prefix", "file", "column"),
    [("NIST", "nist_800-53r5_controls.tsv", "label"), ("HIPAA", "hipaa_security_rule.tsv", "citation")],
)
def test_ids_and_titles_are_those_of_the_published_lists(prefix, file, column):
    lines = (PUBLIC / "standards" / file).read_text().splitlines()
    published = {row[column]: row for row in csv.DictReader(lines, delimiter="\t")}
    assert ids_of(prefix) <= set(published)
    for identifier in ids_of(prefix):
        row = published[identifier]
        assert controls.TITLES.get(f"{prefix} {identifier}", row["title"]) == row["title"]
        assert prefix != "NIST" or controls.oscal_id(identifier) == row["oscal_id"]


def test_a_control_counts_each_host_by_its_worst_check_and_a_silent_host_as_unknown(kept):
    failing, unread = like(kept, "failing"), like(kept, "unread")
    failing["probes"]["sshd"]["logins"]["root"]["passwordauthentication"] = "yes"
    unread["probes"]["sshd"] = {"unreadable": "it hung"}
    down = silent(like(kept, "", gpusec_waivers=[waiver("host.reachable")]), "down")
    counted = assess([like(kept, "good"), failing, unread, down])["controls"]
    view = {each["id"]: each for each in counted if each["framework"] == "NIST"}
    assert view["IA-2(8)"]["hosts"] == {"fail": 1, "unknown": 2, "pass": 1}
    assert view["AU-9"]["hosts"] == {"unknown": 1, "pass": 3}
    assert list(view).index("AC-6(2)") < list(view).index("AC-6(10)") < list(view).index("AC-17")


def control(report, identifier):
    return next(each for each in report["controls"] if each["id"] == identifier)


@pytest.mark.parametrize(
    "only", [Selection(), Selection(["NIST IA-2"]), Selection(["ia-2"]), Selection(["NIST"], "IA-2")]
)
def test_a_control_includes_its_enhancements(kept, only):
    kept["probes"]["sshd"]["logins"]["root"]["passwordauthentication"] = "yes"
    report = assess([kept], only=only)
    assert control(report, "IA-2")["hosts"] == {"fail": 1}
    assert by_check(report, kept["host"])["ssh.password_auth"]["status"] == "fail"
    findings = json.loads("".join(oscal.stream(report)))["assessment-results"]["results"][0]["findings"]
    assert {each["target"]["target-id"]: each["target"]["status"]["state"] for each in findings}[
        "ia-2_obj"
    ] == "not-satisfied"


@needs_public_data
def test_the_derived_frameworks_name_only_controls_of_the_moderate_baseline():
    lines = (PUBLIC / "standards/nist_800-53r5_controls.tsv").read_text().splitlines()
    moderate = {row["label"] for row in csv.DictReader(lines, delimiter="\t") if "M" in row["baselines"]}
    assert moderate | {"AC-10"} == tailorings.OVERLAY
    assert {each for _title, sources in tailorings.REQUIREMENTS.values() for each in sources.split()} <= moderate


def test_a_check_bears_on_the_frameworks_that_derive_from_its_controls(kept):
    kept["probes"]["sshd"]["logins"]["root"]["passwordauthentication"] = "yes"
    kept["probes"]["platform"]["secure_boot"] = "off"
    view = {f"{each['framework']} {each['id']}": each for each in assess([kept])["controls"]}
    assert view["800-171 03.05.03"]["title"] == "Multi-Factor Authentication"
    assert view["800-171 03.05.03"]["hosts"] == view["800-234 IA-2(1)"]["hosts"] == {"fail": 1}
    assert view["800-171 03.05.01"]["hosts"] == {"pass": 1}
    assert "NIST SI-7(9)" in view
    assert "800-234 SI-7(9)" not in view
    assert all(each["title"] for name, each in view.items() if name.startswith(("NIST", "800")))
    narrowed = assess([kept], only=Selection(["800-171"], "03.05.03"))
    assert {*by_check(narrowed, kept["host"])} == {"host.reachable", *view["800-171 03.05.03"]["checks"]}


def test_a_controls_name_matches_whole(kept):
    assert control(assess([kept], only=Selection(["SC-28"])), "SC-28")
    with pytest.raises(Invalid, match="matches no check"):
        assess([kept], only=Selection(["NIST SC-2"]))


def test_what_was_not_examined_satisfies_no_control(kept):
    assert control(assess([kept]), "SC-28")["hosts"] == {"pass": 1}
    report = assess([like(kept, "a", luks_protected_paths=[], luks_volumes=[])])
    assert by_check(report, "a")["luks.protected_paths"]["status"] == "not_applicable"
    assert control(report, "SC-28")["hosts"] == {"unknown": 1}


def test_a_control_with_a_space_survives_the_command_line(kept, tmp_path):
    save(tmp_path / "stored", like(kept, "a", evidence.now()))
    words = "gpusec_report_from=stored gpusec_report_only=NIST IA-2,NIST SC-28 gpusec_report_dir=out"
    done = ansible(tmp_path, "gpusec.hardening.report", "-e", words)
    assert done.returncode == 0, done.stdout
    assert json.loads((tmp_path / "out/findings.json").read_text())["only"] == ["NIST IA-2", "NIST SC-28"]


def keep_to_one_person(record):
    record["probes"]["accounts"]["groups"]["gpu-user"] = ["ann"]


def share(record):
    record["probes"]["accounts"]["able_to_log_in"].append("second")


def share_a_gpu(record):
    record["probes"]["gpu_users"]["holders"] = [{"name": "python", "container": None, "user": each} for each in "ab"]


def expose(record):
    record["probes"]["listeners"]["tcp_ports"].append(8888)


def take_passwords(record):
    record["probes"]["sshd"]["logins"]["root"]["kbdinteractiveauthentication"] = "yes"


def blind(record):
    record["probes"].update(listeners={"unreadable": "no"}, gpu_users={"unreadable": "no"})


@pytest.mark.parametrize(
    ("changes", "likelihoods"),
    [
        ([], [1, 1, 1, 1, 1]),
        ([share], [2, 2, 3, 1, 1]),
        ([share_a_gpu], [2, 2, 3, 1, 1]),
        ([expose], [2, 2, 1, 3, 1]),
        ([take_passwords], [2, 2, 1, 3, 1]),
        ([share, expose], [3, 3, 3, 3, 1]),
        ([blind], [3, 3, 3, 3, 1]),
    ],
)
def test_likelihood_follows_what_was_observed(kept, changes, likelihoods):
    for change in (keep_to_one_person, *changes):
        change(kept)
    (host,) = assess([kept])["hosts"]
    assert [risk.score(threat, "low", risk.stakes(host))["likelihood"] for threat in risk.THREATS] == likelihoods


def test_the_example_in_the_manual(kept):
    """Only the three spoilt checks are counted, so that another check's age on this made-up day does not matter."""
    keep_to_one_person(kept)
    clinical, teaching = like(kept, "a", gpusec_data_class="regulated"), like(kept, "b", gpusec_data_class="public")
    share(clinical)
    for record in (clinical, teaching):
        record["probes"]["platform"].update(secure_boot="off", tpm_versions=[])
    teaching["probes"]["platform"]["lockdown"] = {"unreadable": "no"}
    report = assess([clinical, teaching])
    assert by_check(report, "a")["platform.secure_boot"]["risk"] == {"likelihood": 2, "impact": 32, "points": 64}
    assert by_check(report, "a")["platform.lockdown"]["risk"] is None
    ranked = assess([clinical, teaching], only=Selection(["*.secure_boot", "platform.tpm", "platform.lockdown"]))[
        "risk"
    ]
    assert [(each["checks"], each["points"]) for each in ranked["changes"]] == [
        (["platform.secure_boot"], 64 + 4),
        (["platform.tpm"], 16 + 2),
    ]
    assert (ranked["points"], ranked["unknown_points"], ranked["threats"]["physical tampering"]) == (88, 2, 18)
    assert {"likelihood": 1, "impact": 2, "findings": 2} in ranked["matrix"]


def test_checks_with_one_remedy_are_one_change(kept):
    for login in kept["probes"]["sshd"]["logins"].values():
        login.update(passwordauthentication="yes", permitrootlogin="yes")
    assert assess([kept])["risk"]["changes"][0]["checks"] == ["ssh.password_auth", "ssh.root_login"]


def test_listeners_are_the_ports_open_beyond_loopback(host):
    with pytest.raises(Unreadable):
        listeners(host, {})
    head = "  sl  local_address rem_address   st\n"
    tables = {
        "tcp": [("0100007F:0019", "0A"), ("00000000:0016", "0A"), ("0100000A:9C40", "01")],
        "tcp6": [
            (f"{'0' * 24}01000000:0277", "0A"),
            (f"{'0' * 32}:22B8", "0A"),
            (f"{'0' * 16}FFFF00000100007F:0050", "0A"),
        ],
    }
    for name, rows in tables.items():
        lines = (f"0: {local} {local} {state} 0:0 00:0 0 0 0 77\n" for local, state in rows)
        host.put(f"/proc/net/{name}", head + "".join(lines))
    assert listeners(host, {"named": []})["tcp_ports"] == [22, 8888]

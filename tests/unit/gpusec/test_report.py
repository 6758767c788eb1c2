"""The report, in a real browser."""

import functools
import json
import re
import shlex

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.history import History, days_between
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import groups
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import page as report_html
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render.summary import summarize
from selenium.webdriver.common.keys import Keys
from support.browser import Page
from support.fakes import REPOSITORY, ansible
from support.stored import HOSTILE, NOW, assess, by_check, like, silent, spoil_everything, stored, waiver

pytest_plugins = ["support.stored", "support.browser"]
HOSTS, OLD_DRIVER, ODD_VBIOS = 120, "580.65.06", "96.00.74.00.01"
CVES = [f"CVE-2029-{1000 + number}" for number in range(45)]
LONG_RULE = "(root) " + ", ".join(f"/opt/site/bin/maintenance-{number}" for number in range(20)) + ", NOPASSWD: ALL"
VIEWS = [
    ("overview", {}),
    ("overview", {"q": CVES[30]}),
    ("findings", {"check": "nvidia.driver_advisories"}),
    ("findings", {"status": "advice,waived,pass", "area": "auditd", "hosts": "gpu*,nobody"}),
    ("hosts", {"hosts": "gpu[1-12]"}),
    ("hosts", {"hosts": HOSTILE}),
    ("controls", {"area": "gpu"}),
    ("controls", {"control": "NIST IA-2"}),
    ("access", {}),
    ("gpus", {"hosts": "gpu[6-8]"}),
    ("history", {"area": "platform"}),
]


def table_of_advisories(folder):
    table = json.loads((REPOSITORY / "tests/data/advisories.json").read_text())
    for part in table["products"].values():
        part["as_of"] = NOW[:10]
    table["products"]["nvidia_driver"]["advisories"][0]["cves"] = CVES
    (folder / "table.json").write_text(json.dumps(table))
    return str(folder / "table.json")


def host(kept, number, table, when=NOW):
    text = json.dumps(kept).replace("580.178.04", OLD_DRIVER if number in (2, 3) else "580.178.04")
    record = {**json.loads(text), "host": f"gpu{number}", "collected_at": when, "groups": ["clinical"] * (number < 5)}
    probes = record["probes"]
    record["policy"].update(gpusec_profile="standard", auditd_policy_immutable=False, gpusec_advisories_file=table)
    probes["gpus"]["gpus"][0]["serial"] = f"SN{number:05}X"
    if number % 3 == 1:
        probes["sshd"]["logins"]["root"]["passwordauthentication"] = "yes"
    if number in (5, 6):
        probes["auditd"]["status"]["enabled"] = 1
    if number == 7:
        probes["gpus"]["gpus"][0]["firmware"]["vbios"] = ODD_VBIOS
    if number == 8:
        probes["sudo"]["carol"] = [LONG_RULE]
        probes["accounts"]["able_to_log_in"] += [f"guest{each:02}" for each in range(12)]
    if number == 9:
        probes["gpus"] = {"unreadable": "`nvidia-smi` hung"}
    if number == 11:
        probes["platform"]["tpm_versions"] = []
        record["policy"]["gpusec_waivers"] = [waiver("platform.tpm")]
    return record


def history_of(kept, table):
    """Four days, of which the second has no audit. gpu4 is fixed on the third."""
    days = days_between("2030-02-28", NOW[:10])
    history = History(days, ["gpu1", "gpu4", "gpu11", HOSTILE], lambda _check: True)
    for number, day in enumerate(days):
        records = [host(kept, each, table, f"{day}T01:00:00Z") for each in (1, 4, 11)]
        records.append({**spoil_everything(records[2]), "collected_at": f"{day}T01:00:00Z"})
        if number > 1:
            records[1]["probes"]["sshd"] = kept["probes"]["sshd"]
        records = [stored(each) for each in records] * (number != 1)
        for record in map(judge.among(records), records):
            history.add(number, record, *judge.results_of(record))
        history.end_day(number)
    history.finish(2)
    about = {"time": NOW, "action": "offboard", "person": HOSTILE, "key": "", "operator": HOSTILE, "signer": None}
    history.offboardings = [
        {**about, "done": ["gpu1"], "missed": ["gpu4"], "left_to_others": [HOSTILE], "source": HOSTILE}
    ]
    return history


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def report(kept, made, tmp_path_factory):
    """Made once. Its fixture cannot be the module's, since the well-kept host's is a test's own."""
    if not made:
        folder = tmp_path_factory.mktemp("report")
        table = table_of_advisories(folder)
        records = [host(kept, number, table) for number in range(1, HOSTS - 1)]
        records += [spoil_everything(records[11]), silent(kept, "down")]
        earlier = [like(records[0], "gpu12"), like(records[11], "gpu1"), like(records[11], "left" + HOSTILE)]
        made.update(report=assess(records, earlier), path=folder / "report.html")
        made["path"].write_text(
            "".join(report_html.stream(made["report"], "-i a,", history_of(kept, table))), errors="replace"
        )
    return made["report"]


@pytest.fixture
def page(chromium, report, made):
    yield Page(chromium, made["path"])
    assert chromium.get_log("browser") == []


def limit(text):
    option, hosts = shlex.split(text)
    assert option == "--limit"
    return hosts.split(",")


def figures(texts):
    return {
        words.replace("optional ", "").replace(" ", "_"): int(count.replace(",", ""))
        for count, words in (each.split(" ", 1) for each in texts)
    }


@pytest.mark.parametrize("size", [(1280, 720), (390, 844)])
def test_the_first_screen_has_the_verdict_the_counts_and_a_command(page, report, size):
    page.screen(*size)
    page.open()
    brief = summarize(report)
    assert page.text(".verdict h2") == brief.headline
    assert figures(page.texts(".tile")) == brief.findings
    assert "down" in page.text("#silent")
    assert page.run("return document.querySelector('.command').getBoundingClientRect().bottom") <= size[1]


def test_the_fixes_are_the_terminals_and_unknowns_take_no_share(page, report):
    brief, shares = summarize(report, "-i a,"), page.open().texts(".share")
    assert page.texts(".fixes h4") == [f"Goal: {' · '.join(fix.checks.values())}" for fix in brief.fixes]
    assert shares[0] == f"{round(100 * brief.fixes[0].points / brief.points)}% of the risk"
    assert page.copied(".command button") == groups.printable(brief.fixes[0].command)
    assert "gpu9" in page.text("#unknowns")
    assert "The lowest safe version is 580.100.01 for 2 hosts" in page.open(area="nvidia").text("#fixes")


def test_backticks_are_code_and_drift_says_fixed(page):
    assert "nvidia-smi" in page.open().texts("#unknowns code")
    assert "`" not in page.text("#unknowns")
    assert "`" not in page.open("findings", check="storage.nfs_exports").text()
    assert "exportfs -ra" in page.texts("dd code")
    assert "fixed findings ssh.password_auth was fail, now pass gpu12" in page.open(hosts="gpu12").texts("#drift tr")


def test_every_figure_follows_the_filter(page, report):
    page.open().type("hosts", "gpu1")
    own = by_check(report, "gpu1").values()
    failing = [each for each in own if each["status"] == "fail" and not each["advice"]]
    assert page.text(".verdict h2") == "1 of 1 host fails at least one check"
    assert sum(figures(page.texts(".tile")).values()) == len(own)
    assert (
        figures(page.texts(".tile"))["fail"]
        == len(failing)
        == sum(int(each) for each in page.texts("#matrix td") if each)
    )
    assert page.text("#threats caption").startswith(f"{sum(each['risk']['points'] for each in failing)} points")
    assert "NVIDIA driver" not in page.text("#fixes")
    assert {"Hosts 1", "GPUs 3"} < set(page.texts("nav a"))
    page.click("nav a", "Findings")
    assert page.checks("#open") == [each["check"] for each in sorted(failing, key=lambda each: -each["risk"]["points"])]
    page.click("nav a", "Controls")
    assert {each.split()[0] for each in page.texts("[data-framework] .badge")} == {"1"}


@pytest.mark.parametrize(
    ("typed", "hosts"),
    [
        ("gpu1", ["gpu1"]),
        ("gpu1, gpu20 down", ["gpu1", "gpu20", "down"]),
        ("--limit 'gpu1,gpu2'", ["gpu1", "gpu2"]),
        ("gpu[9-11,20],gpu[30:31]", ["gpu9", "gpu10", "gpu11", "gpu20", "gpu30", "gpu31"]),
        ("gpu11?,!gpu11[1-8]", ["gpu110"]),
        ("!gpu2,clinical", ["gpu1", "gpu3", "gpu4"]),
    ],
)
def test_hosts_are_named_whole_or_by_list_range_pattern_or_group(page, typed, hosts):
    assert limit(page.open(hosts=typed).copied(".tools button")) == hosts


def test_a_name_that_matches_nothing_is_said_and_gives_no_limit_to_copy(page):
    assert "No host or group is named pu11" in page.open(hosts="pu11").text()
    assert page.text(".verdict") == "No host matches this filter"
    assert page.texts(".tools button") == ["Print"]
    page.click(".notice a")
    assert page.text("#in-view") == f"10 of {HOSTS} hosts"


def test_a_view_survives_a_reload_and_the_back_button(page):
    page.open().click("nav a", "Findings")
    page.type("hosts", "clinical")
    page.click("#tile-fail")
    shown, address = page.text(), page.driver.current_url
    assert address.endswith("#findings?hosts=clinical&status=fail")
    page.driver.refresh()
    assert (page.text(), page.find("[name=hosts]").get_property("value")) == (shown, "clinical")
    page.click("nav a", "GPUs")
    page.driver.back()
    page.settle()
    assert page.text() == shown
    page.driver.back()
    page.driver.back()
    page.settle()
    assert (page.text("#in-view"), page.find("[name=hosts]").get_property("value")) == (f"No filter: {HOSTS} hosts", "")


def test_the_first_releases_address_of_a_check_leads_to_it(page):
    assert page.open("check-ssh.password_auth").checks("#open") == ["ssh.password_auth"]
    assert "A password can be guessed" in page.text()
    assert (
        page.open("constructor", control="none", severity="x", status="y").text("h2") == "No host matches this filter"
    )


def test_each_address_in_the_manual_opens_its_view(page):
    addresses = re.findall(r"`#((\w+)\?[^`]+)`", (REPOSITORY / "docs/report.md").read_text())
    assert len(addresses) == 5
    for address, view in addresses:
        assert len(page.open(address).texts(".chip")) == address.count("=")
        assert page.find("[aria-current]").get_dom_attribute("href").startswith(f"#{view}?")
        assert not page.text("#in-view").startswith("0 ")


def test_a_cve_is_found_beyond_the_end_of_a_shortened_list(page, report):
    cut = by_check(report, "gpu2")["nvidia.driver_advisories"]["observed"]
    assert " more" in cut
    assert CVES[30] not in cut
    page.open().type("q", CVES[30].lower())
    assert limit(page.copied("#found-findings button")) == ["gpu2", "gpu3"]
    assert page.texts("#found-findings mark") == [CVES[30]]
    assert {"gpu9", "down"} <= set(limit(page.copied("#doubtful button")))
    page.click("#found-findings button", "Show all")
    assert set(re.findall(r"CVE-[\d-]+", page.text("#found-findings"))) == set(CVES)
    assert page.open(q=CVES[30][:-1] + "99").text("h2").endswith("is not found")


def test_search_finds_a_serial_number_a_firmware_version_and_a_person(page, kept):
    gpu = kept["probes"]["gpus"]["gpus"][0]
    for query in ("sn00007x", ODD_VBIOS):
        (row,) = page.open(q=query).texts("#found-gpus tbody tr")
        assert row.startswith(f"gpu7 {gpu['name']} {gpu['pci_address']} SN00007X {gpu['uuid']} {ODD_VBIOS} differs")
        assert "down" in page.text(".notice")
    assert "SN00007X" in page.open("gpus", hosts="gpu*").text("#each-gpu tbody tr")
    assert page.open(q="guest11").text("h2") == "“guest11” is found on 1 host"
    assert "guest11" in page.text("#found-access")
    assert "access.unknown_accounts" in page.checks()


def test_a_long_sudo_rule_is_whole(page):
    assert LONG_RULE in page.open("access", q="carol").text("tbody")


def test_a_long_table_says_how_much_it_shows_and_gives_the_rest(page):
    assert page.open("hosts").text(".rest").startswith(f"Showing 50 of {HOSTS} hosts")
    page.click(".rest button", "Show all")
    assert (len(page.texts("tbody tr")), page.texts(".rest")) == (HOSTS, [])


def test_the_vulnerable_unjudged_and_silent_hosts_are_one_limit_that_ansible_takes(page, tmp_path):
    page.open("findings", check="nvidia.driver_advisories", hosts="gpu*,down")
    copied = page.copied("[data-check='nvidia.driver_advisories'] .actions button")
    assert limit(copied) == ["gpu2", "gpu3", "gpu9", "down"]
    page.click("#tile-fail")
    page.click("#tile-unknown")
    assert page.copied(".tools button") == copied
    (tmp_path / "hosts.ini").write_text("gpu[1:30]\ndown\n")
    done = ansible(tmp_path, "-i", "hosts.ini", "all", "--list-hosts", *shlex.split(copied), program="ansible")
    assert done.stdout.split()[2:] == limit(copied)


def test_a_check_that_passes_everywhere_is_shown(page):
    assert page.open("findings", q="docker.tcp_socket").checks("#passing") == ["docker.tcp_socket"]
    assert f"{HOSTS - 1} pass" in page.text("#passing")


def test_without_a_clipboard_the_text_is_offered(page):
    page.open(hosts="gpu1,gpu2").run("navigator.clipboard.writeText = () => Promise.reject()")
    page.click(".tools button")
    assert page.find("dialog[open] textarea").get_property("value") == "--limit gpu1,gpu2"


def test_a_controls_name_matches_whole(page):
    assert page.open("findings", q="SC-2").checks() == []
    assert "luks.cipher" in page.open("findings", q="SC-28").checks()


def test_each_control_has_the_counts_of_findings_json_but_for_advice(page, report):
    page.open("controls").run("document.querySelectorAll('details').forEach(each => each.reveal())")
    rows = page.run(
        "return [...document.querySelectorAll('tbody tr')].map(r => [...r.querySelectorAll('.badge')].map(e => e.innerText))"
    )
    assert len(rows) == len(report["controls"]) > 150
    for counts, control in zip(map(figures, rows), report["controls"]):
        assert sum(counts.values()) == HOSTS
        assert "advice" in counts or counts == control["hosts"], control["id"]
    assert "this shows nothing of how the overlay tailors them" in page.text("[data-framework='800-234']")
    assert "What a host cannot show" in page.text("[data-framework=HIPAA]")


def test_a_control_that_falls_short_only_through_advice_says_so(page, report):
    assert next(each for each in report["controls"] if each["id"] == "AU-9")["hosts"]["fail"] == 2
    page.open("controls", control="NIST AU-9")
    assert "2 optional advice" in page.text("#standing")
    assert "fail" not in page.text("#standing")
    assert "their policy does not ask for" in page.text(".notice")
    assert page.checks("#optional") == ["auditd.immutable"]
    assert "unrelated to security advisories" in page.text("#optional")


def test_one_host_prints_on_a_few_sheets_that_name_it(page):
    sheets = page.open("hosts", hosts="gpu8").printed()
    assert len(sheets) <= 5
    assert all("Hosts: gpu8" in sheet for sheet in sheets)
    assert all(
        each in " ".join(sheets) for each in ("SN00008X", "guest11", "NOPASSWD: ALL", "A forgotten account keeps")
    )


def test_one_control_of_2000_hosts_prints_on_a_few_sheets_that_name_it(chromium, report, tmp_path):
    """The hosts are copies of the judged ones, since judging so many takes too long."""
    findings, hosts = type(report["findings"])(), []
    for number in range(2000):
        model = report["hosts"][number * 7 % (HOSTS - 2)]
        hosts.append({**model, "name": f"gpu{number:04}"})
        findings.add(hosts[-1]["name"], report["findings"].by_host[model["name"]])
    large = {**report, "hosts": hosts, "findings": findings, "access": [], "drift": None}
    (tmp_path / "report.html").write_text("".join(report_html.stream(large)))
    page = Page(chromium, tmp_path / "report.html").open("controls", control="NIST IA-2(1)")
    sheets = page.printed()
    assert len(sheets) <= 5
    assert all("Control: NIST IA-2(1)" in sheet for sheet in sheets)
    failing = limit(page.copied("#standing button.copy"))
    on_paper = re.search(r"gpu\[[^]]+\]", "".join("".join(sheets).split()))[0]
    assert len(failing) > 600
    assert limit(page.open(hosts=on_paper).copied(".tools button")) == failing


def test_the_keyboard_reaches_a_hosts_area_and_the_focus_follows(page):
    page.open("hosts", hosts="gpu1,gpu12")
    assert page.press("/").get_attribute("name") == "q"
    assert any(page.press(Keys.TAB).text == "ssh: 1 fail" for _stop in range(40))
    assert page.press(Keys.ENTER).text == "Findings"
    assert page.checks("#open") == ["ssh.password_auth"]
    assert page.press(Keys.TAB, Keys.SPACE).get_attribute("aria-pressed") == "true"
    assert page.driver.current_url.endswith("#findings?hosts=gpu1&area=ssh&status=fail")


def test_the_history_has_a_chart_and_a_table_that_follow_the_filter(page):
    page.open("history", control="NIST IA-2(8)", hosts="gpu1,gpu4")
    assert page.texts("#control-history tbody tr") == [
        "2030-02-28 1 2 fail",
        "2030-03-01 1 2 no evidence",
        "2030-03-02 to 2030-03-03 2 1 fail 1 pass",
    ]
    assert page.run("return [...document.querySelectorAll('#control-history rect')].map(e => e.classList[0])") == [
        *("fail", "no_evidence", "fail", "pass", "fail", "pass")
    ]
    assert "No host has any on 2030-03-01." in page.text("#coverage")
    assert [
        re.findall(r"at least \d days|still open|fixed|gpu\d", row) for row in page.texts("#failures tbody tr")
    ] == [
        ["at least 3 days", "still open", "gpu1"],
        ["at least 2 days", "fixed", "gpu4"],
    ]
    assert "A test rig" in page.open("history", hosts="gpu11").text("#waivers")
    assert "missed gpu4" in page.open("history", hosts="gpu4").text("#offboardings")
    assert "A test rig" not in page.text()


@pytest.mark.parametrize("view", ["overview", "findings", "hosts", "access", "gpus", "history"])
def test_text_from_a_host_stays_text_and_nothing_is_fetched(page, view):
    page.open(view, **{"hosts": HOSTILE} if view != "history" else {})
    page.run("document.querySelectorAll('details').forEach(each => each.reveal())")
    assert "<img src=x onerror=document.title='run'></script>" in page.text("#view")
    assert page.run("return [document.images.length, performance.getEntriesByType('resource')]") == [0, []]
    assert "GPU host audit" in page.driver.title


def test_a_hostile_name_is_copied_as_one_word_on_one_line(page):
    assert shlex.split(page.open(hosts=HOSTILE).copied(".tools button")) == [
        "--limit",
        re.sub("[\x1b\n]", "?", HOSTILE),
    ]


def test_the_policy_lets_no_other_script_run(page):
    page.open().run(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'document.title = 1'}))"
    )
    assert page.driver.title != "1"
    assert "Content Security Policy" in page.driver.get_log("browser")[0]["message"]


def test_with_no_scripts_there_is_still_the_verdict(page, report):
    switch = functools.partial(page.driver.execute_cdp_cmd, "Emulation.setScriptExecutionDisabled")
    switch({"value": True})
    try:
        shown = page.open().find("main").text
    finally:
        switch({"value": False})
    assert all(each in shown for each in (summarize(report).headline, "summary alone", "ssh.password_auth"))


BROKEN_WORDS = """
const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [], range = new Range();
while (walker.nextNode()) {
  if (!walker.currentNode.parentElement.checkVisibility()) continue;
  for (const word of walker.currentNode.data.matchAll(/(?<!\\S)[a-z0-9]{2,20}(?!\\S)/gi)) {
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
}
return broken;
"""


@pytest.mark.parametrize(("view", "filters"), VIEWS, ids=[f"{view}-{'-'.join(each)}" for view, each in VIEWS])
def test_a_view_fits_a_phone_and_axe_finds_nothing_in_the_dark_or_the_light(page, view, filters):
    page.screen(390, 844, "dark")
    page.open(view, **filters)
    assert page.run("return document.documentElement.scrollWidth") <= 390
    assert page.run(BROKEN_WORDS) == []
    assert page.run("return getComputedStyle(document.body).backgroundColor") == "rgb(16, 20, 26)"
    assert page.violations() == []
    page.screen()
    assert page.violations() == []

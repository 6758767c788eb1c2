"""The report, in a real browser."""

import os
import shutil

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._render import page
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from support.fakes import default_policy
from support.stored import assess, waiver

HOSTILE = "<img src=x onerror=document.title='run'></script>{{ 7 * 7 }}\x1b[2J\n"


def record(name, ecc="enabled", vbios="96.00.A5.00.1A", model="NVIDIA H200"):
    fields = dict.fromkeys((*judge.GPU_FIELDS, "ecc_pending"))
    gpu = {
        **fields,
        "vendor": "nvidia",
        "driver": "nvidia",
        "name": model,
        "ecc": ecc,
        "firmware": {"vbios": vbios},
        "missing": {},
    }
    probes = {"gpus": {"gpus": [gpu, gpu], "gaps": []}, "docker": {"installed": False}}
    return {**evidence.new_record(name, "run", default_policy(), None), "probes": probes}


@pytest.fixture(scope="module")
def report():
    records = [record(f"gpu{number}", ecc="disabled" if number in (1, 10, 11) else "enabled") for number in range(118)]
    records.append(record(HOSTILE, vbios=HOSTILE, model=HOSTILE))
    records[-1]["notes"] = [{"kind": "deferred", "step": HOSTILE, "reason": HOSTILE}]
    records.append(evidence.new_record("down", "run", default_policy(), HOSTILE))
    records[3]["policy"]["gpusec_waivers"] = [waiver("platform.tpm", reason=HOSTILE, expires="9999-01-01")]
    records[-2]["probes"].update(
        accounts={"able_to_log_in": [HOSTILE], "groups": {}, "offboarded": {"people": []}}, ssh_keys={}, sudo={}
    )
    return assess(records, earlier=[record("gpu1"), record("left" + HOSTILE)])


@pytest.fixture(scope="module")
def chromium():
    driver = shutil.which("chromedriver")
    if not driver:
        pytest.skip("chromedriver is not on PATH; `make packages` installs it")
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "disable-gpu",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "disable-quic",
        "no-first-run",
    ):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture
def browser(chromium, report, tmp_path):
    (tmp_path / "report.html").write_text("".join(page.stream(report)))
    chromium.get((tmp_path / "report.html").as_uri())
    return chromium


def shown(browser, selector="#findings details", what="dataset.check"):
    return browser.execute_script(
        f"return [...document.querySelectorAll(arguments[0])].filter(e => !e.closest('[hidden]')).map(e => e.{what})",
        selector,
    )


def test_the_greatest_risk_comes_first_and_findings_are_grouped(browser):
    risks = shown(browser, "#findings details:has(summary .unknown) .points", "textContent")
    points = [int(risk.split()[1]) for risk in risks if risk]
    assert len(set(points)) > 3
    assert points == sorted(points, reverse=True)
    assert shown(browser)[0] == "gpu.ecc"
    assert "3 of 120 hosts" in browser.find_element(By.CSS_SELECTOR, "[data-check='gpu.ecc'] summary").text


def test_text_from_a_host_stays_text_and_nothing_is_fetched(browser):
    assert browser.title.startswith("GPU host audit")
    assert browser.find_elements(By.TAG_NAME, "img") == []
    for section in ("drift", "notes", "findings", "heat-map", "access", "gpus"):
        assert "</script>{{ 7 * 7 }}" in browser.find_element(By.ID, section).get_attribute("textContent")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_the_filters(browser):
    assert "docker.icc" not in shown(browser)
    browser.find_element(By.CSS_SELECTOR, "[value=not_applicable]").click()
    assert "docker.icc" in shown(browser)
    Select(browser.find_element(By.NAME, "area")).select_by_visible_text("docker")
    Select(browser.find_element(By.NAME, "severity")).select_by_visible_text("critical")
    assert shown(browser) == ["docker.tcp_socket", "docker.remote_api"]
    browser.find_element(By.NAME, "text").send_keys("no such thing")
    assert browser.find_element(By.ID, "nothing").is_displayed()


def test_the_search_takes_a_controls_name_whole(browser):
    for box in browser.find_elements(By.NAME, "status"):
        browser.execute_script("arguments[0].checked = true", box)
    browser.find_element(By.NAME, "text").send_keys("SC-2")
    assert browser.find_element(By.ID, "nothing").is_displayed()
    browser.find_element(By.NAME, "text").send_keys("8")
    assert not browser.find_element(By.ID, "nothing").is_displayed()


def test_the_host_filter_and_the_heat_map(browser):
    browser.find_element(By.NAME, "host").send_keys("GPU1")
    failing = "[data-check='gpu.ecc'] bdi"
    assert shown(browser, failing, "textContent") == ["gpu1", "gpu10", "gpu11"]
    browser.find_element(By.XPATH, "//*[@id='heat-map']//tr[th/bdi='gpu1']/td[@class='fail']").click()
    assert shown(browser, failing, "textContent") == ["gpu1"]
    assert {check.partition(".")[0] for check in shown(browser)} == {"gpu"}


def test_the_page_opens_with_the_drift_and_draws_the_matrix(browser, report):
    assert shown(browser, "main > *", "id")[0] == "drift"
    assert "gpu.ecc was pass, now fail" in browser.find_element(By.ID, "drift").text
    drawn = [int(text) for text in shown(browser, "#matrix td", "textContent") if text]
    assert sum(drawn) == sum(bool(finding["risk"]) for finding in report["findings"])
    assert "gpu.ecc" in browser.find_element(By.ID, "changes").text


def test_a_long_list_of_hosts_opens_on_a_click_and_is_searched_in_full(browser):
    browser.find_element(By.CSS_SELECTOR, "[value=pass]").click()
    passing = "[data-check='gpu.ecc'] [data-status=pass]"
    assert len(shown(browser, f"{passing} bdi", "textContent")) == page.NAMES_SHOWN
    browser.find_element(By.CSS_SELECTOR, f"{passing} button").click()
    names = shown(browser, f"{passing} bdi", "textContent")
    assert (len(names), names[-1]) == (116, HOSTILE)
    browser.find_element(By.NAME, "host").send_keys("117")
    assert shown(browser, f"{passing} bdi", "textContent") == ["gpu117"]
    assert browser.find_elements(By.TAG_NAME, "img") == []


def test_a_framework_says_what_a_host_cannot_show_and_leads_to_its_checks(browser):
    view = browser.find_element(By.CSS_SELECTOR, "[data-framework=HIPAA]")
    view.find_element(By.TAG_NAME, "summary").click()
    assert "What a host cannot show" in view.text
    assert "164.312(c)(1) Integrity" in view.text
    view.find_element(By.LINK_TEXT, "gpu.ecc").click()
    assert shown(browser) == ["gpu.ecc"]


def test_a_checks_long_texts_are_in_the_page_once(report):
    why = next(finding["why"] for finding in report["findings"] if finding["check"] == "docker.tcp_socket")
    assert "".join(page.stream(report)).count(why) == 1


def test_like_gpus_share_a_row(browser):
    assert shown(browser, "#gpus tbody td:nth-child(2)", "textContent") == ["2", "230", "6"]

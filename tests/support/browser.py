"""report.html in a real Chromium.

PYTEST_DONT_REWRITE: tests import it before they name it as a plugin, for its fixture.
"""

import base64
import io
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

OFFLINE = ("disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run")


def tools():
    if "GPUSEC_REPORT_TOOLS" not in os.environ:
        pytest.skip("axe-core and pypdf come with `make unit`")
    return Path(os.environ["GPUSEC_REPORT_TOOLS"])


@pytest.fixture(scope="module")
def chromium():
    driver = shutil.which("chromedriver")
    if not driver:
        pytest.skip("chromedriver is not on PATH; `make packages` installs it")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-gpu", *OFFLINE, *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        started.execute_cdp_cmd(
            "Browser.grantPermissions", {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
        )
        yield started


class Page:
    def __init__(self, driver, path):
        self.driver, self.path = driver, path
        driver.get("about:blank")
        self.screen()

    def screen(self, width=1280, height=720, scheme="light"):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )

    def open(self, view="", **filters):
        """The first time, as from a link that someone sent. After that, only the address changes."""
        is_loaded = self.driver.current_url != "about:blank"
        self.driver.get(f"{self.path.as_uri()}#{view}{'?' * bool(filters)}{urlencode(filters)}")
        if is_loaded:
            self.settle()
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of those that are shown."""
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
        )
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def text(self, selector="main"):
        return self.texts(selector)[0]

    def checks(self, within="main"):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.dataset.check)", f"{within} [data-check]"
        )

    def settle(self):
        """A link's view is drawn by an event, after the click has returned."""
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def click(self, selector, text=""):
        script = "return [...document.querySelectorAll(arguments[0])].find(e => e.innerText.includes(arguments[1]))"
        self.run(script, selector, text).click()
        self.settle()

    def type(self, field, text):
        self.find(f"[name={field}]").send_keys(Keys.CONTROL, "a", Keys.NULL, text or Keys.DELETE, Keys.ENTER)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()
        return self.driver.switch_to.active_element

    def copied(self, selector, text=""):
        self.run("document.getElementById('toast').replaceChildren()")
        self.click(selector, text)
        WebDriverWait(self.driver, 20, 0.05).until(lambda _driver: self.texts("#toast"))
        return self.driver.execute_async_script("navigator.clipboard.readText().then(arguments[0])")

    def printed(self):
        """The text of each sheet of A4."""
        sys.path.append(str(tools()))
        import pypdf

        pdf = self.driver.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
        sheets = pypdf.PdfReader(io.BytesIO(base64.b64decode(pdf["data"]))).pages
        return [" ".join(sheet.extract_text().replace("\ufb01", "fi").split()) for sheet in sheets]

    def violations(self):
        """What axe-core finds, of any impact. The debugger runs it, since the page's policy allows no other script."""
        source = tools() / "node_modules/axe-core/axe.min.js"
        if not shutil.which("npm"):
            pytest.skip("npm, which installs axe-core, is not on PATH")
        if not self.run("return 'axe' in window"):
            self.driver.execute_cdp_cmd("Runtime.evaluate", {"expression": source.read_text()})
        found = self.driver.execute_async_script(
            "axe.run({resultTypes: ['violations']}).then(r => arguments[0](r.violations))"
        )
        return [(each["impact"], each["id"], each["nodes"][0]["html"][:200]) for each in found]

"""make bench-report: `report` in every format, with drift and a bundle, on 200 and on 2,000 eight-GPU hosts."""

import copy
import resource
import time

from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from support.fakes import ansible
from support.site import site  # noqa: F401
from support.stored import like, save_signed, signing_key
from unit.gpusec.test_report import chromium  # noqa: F401

pytest_plugins = ["support.stored"]
MOST_GROWTH, MOST_MIB, MOST_PAGE_SECONDS = 12, 1024, 3


def eight_gpus(kept, number, when):
    """One in three has findings, one of them in words of its own."""
    record = like(kept, f"gpu{number:04}", when)
    probes, model = record["probes"], record["probes"]["gpus"]["gpus"][0]
    probes["gpus"]["gpus"] = [
        {**copy.deepcopy(model), "pci_address": f"0000:{slot:02x}:00.0", "serial": f"{number}-{slot}"}
        for slot in range(8)
    ]
    if number % 3 == 0:
        probes["accounts"]["able_to_log_in"].append(f"local{number}")
        probes["platform"].update(secure_boot="off", lockdown="none")
        probes["auditd"] = {"unreadable": "auditctl hung"}
    return record


def measure(kept, folder, count):
    key = signing_key(folder)[0]
    for run, age in (("earlier", 90_000), ("latest", 60)):
        when = evidence.moment(time.time() - age)
        save_signed(folder / run, key, *(eight_gpus(kept, number, when) for number in range(count)))
    (folder / "hosts.ini").write_text(f"gpu[0000:{count - 1:04}]\n")
    variables = (
        "gpusec_report_from=latest gpusec_drift_from=earlier gpusec_report_dir=out "
        f"gpusec_report_formats=html,json,csv,junit,oscal gpusec_bundle_signing_key={key}"
    )
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = ansible(folder, "-i", "hosts.ini", "gpusec.hardening.report", "-e", variables)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stdout
    seconds, mib = sum(after[:2]) - sum(before[:2]), after.ru_maxrss >> 10
    print(f"\n{count} hosts: {seconds:.1f} s of CPU, {mib} MiB in the largest process")
    return seconds, mib


def test_report_at_scale(kept, tmp_path, request):
    (small, _mib), (large, mib) = (measure(kept, tmp_path / str(count), count) for count in (200, 2000))
    browser, page = request.getfixturevalue("chromium"), tmp_path / "2000/out/report.html"
    started = time.monotonic()
    browser.get(page.as_uri())
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    shown = time.monotonic() - started
    print(f"The page has {page.stat().st_size >> 10} KiB, and is drawn in {shown:.1f} s")
    assert large / small <= MOST_GROWTH
    assert mib < MOST_MIB
    assert shown < MOST_PAGE_SECONDS

"""make bench-report: `report` in every format on eight-GPU hosts, beside release 0.1.0 at 2,000, and alone at 20,000."""

import json
import random
import resource
import shutil
import time

from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from support import release
from support.fakes import ansible
from support.site import site  # noqa: F401

pytest_plugins = ["support.stored", "support.browser"]
FLEET, LARGE = 2000, 20_000
LEAST_GAIN, MOST_GROWTH, MOST_MIB, MOST_PAGE_SECONDS = 3, 12, 2048, 3
PERIOD_HOSTS, PERIODS, MOST_PERIOD_GROWTH, MOST_VIEW_SECONDS = 100, (5, 50), 1.1, 1
VIEWS = ("findings", "hosts", "controls", "access", "gpus", "overview?q=1999-7", "overview?hosts=gpu00*&status=fail")
FAULTS = (
    lambda probes, number: probes["accounts"]["able_to_log_in"].append(f"local{number}"),
    lambda probes, number: probes["platform"].update(secure_boot="off", lockdown="none"),
    lambda probes, number: probes.update(auditd={"unreadable": f"auditctl hung after {number % 50} s"}),
    lambda probes, number: probes["gpus"]["gpus"][number % 8].update(ecc="disabled"),
    lambda probes, number: probes["gpus"]["gpus"][number % 8]["firmware"].update(vbios=f"96.00.{number % 20:02}.00.01"),
    lambda probes, number: probes["system"].update(kernel=f"6.8.0-{number % 30}-generic"),
)


def varied(kept, count, days_ago=0):
    """Each host has its own serial numbers, and each fault with a chance of one in three."""
    text, chance, when = json.dumps(kept), random.Random(1), evidence.moment(time.time() - 60 - days_ago * 86400)
    for number in range(count):
        record = {**json.loads(text), "host": f"gpu{number:05}", "collected_at": when}
        model = json.dumps(record["probes"]["gpus"]["gpus"][0])
        record["probes"]["gpus"]["gpus"] = [
            {**json.loads(model), "pci_address": f"0000:{slot:02x}:00.0", "serial": f"{number}-{slot}"}
            for slot in range(8)
        ]
        for fault in FAULTS:
            if chance.random() < 1 / 3:
                fault(record["probes"], number)
        yield record


def save_as_first_release(folder, record):
    path = evidence.path_for(folder, record["host"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**record, "schema_version": 1}, indent=1))


def measure(kept, folder, count, save=evidence.save, env=None, days=1):
    for day in range(days):
        for record in varied(kept, count, day):
            save(folder / f"stored/{day}", record)
    (folder / "hosts.ini").write_text(f"gpu[00000:{count - 1:05}]\n")
    variables = "gpusec_report_from=stored gpusec_report_dir=out gpusec_report_formats=html,json,csv,junit,oscal"
    variables += f" gpusec_report_since={record['collected_at'][:10]}" * (days > 1)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = ansible(folder, "-i", "hosts.ini", "gpusec.hardening.report", "-e", variables, env=env)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stdout
    assert f"{count} hosts" in done.said
    shutil.rmtree(folder / "stored")
    return sum(after[:2]) - sum(before[:2]), after.ru_maxrss >> 10


def test_report_over_a_period(kept, tmp_path):
    """First, since the peak of memory is that of all the runs so far."""
    (short, less), (long, more) = (measure(kept, tmp_path / str(days), PERIOD_HOSTS, days=days) for days in PERIODS)
    print(f"\n{PERIOD_HOSTS} hosts over {PERIODS} days: {short:.1f} and {long:.1f} s of CPU, {less} and {more} MiB")
    assert more <= less * MOST_PERIOD_GROWTH


def test_report_beside_the_first_release(kept, tmp_path, request):
    new, mib = measure(kept, tmp_path / "new", FLEET)
    old, _mib = measure(kept, tmp_path / "old", FLEET, save_as_first_release, release.environment())
    print(f"\n{FLEET} hosts: {new:.1f} s of CPU and {mib} MiB; 0.1.0 takes {old:.1f} s, {old / new:.1f} times as long")
    browser, page = request.getfixturevalue("chromium"), tmp_path / "new/out/report.html"
    started = time.monotonic()
    browser.get(page.as_uri())
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    shown = time.monotonic() - started
    print(f"The page has {page.stat().st_size >> 10} KiB, and is drawn in {shown:.1f} s")
    draw = "history.pushState(null, '', arguments[0]); const at = performance.now(); draw(); document.body.offsetHeight; return performance.now() - at"
    slowest, view = max((browser.execute_script(draw, f"#{view}") / 1000, view) for view in VIEWS)
    print(f"Its slowest view is {view}, in {slowest:.2f} s")
    assert slowest < MOST_VIEW_SECONDS
    assert old / new >= LEAST_GAIN
    assert shown < MOST_PAGE_SECONDS


def test_report_on_a_large_fleet(kept, tmp_path):
    (small, _mib), (large, mib) = (measure(kept, tmp_path / str(count), count) for count in (FLEET, LARGE))
    print(f"\n{LARGE} hosts: {large:.1f} s of CPU, {large / small:.1f} times that of {FLEET}, and {mib} MiB")
    assert large / small <= MOST_GROWTH
    assert mib < MOST_MIB

"""The publishers' own records. GPUSEC_REAL_FEEDS names a folder with clones of their repositories."""

import functools
import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories import csaf, cvss, table, tracker
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories.exposure import Advisories
from support.feeds import take

DAY = "2099-01-01"


def clone(name):
    folder = Path(os.environ.get("GPUSEC_REAL_FEEDS", "/nowhere"), name.partition("/")[2])
    if not folder.is_dir():
        pytest.skip(f"GPUSEC_REAL_FEEDS names no folder with a clone of {name}")
    return folder


def below_by_rpm(version, others):
    script = "".join(f'print(rpm.ver("{version}") < rpm.ver("{each}") and "1" or "0");' for each in others)
    said = subprocess.run(["rpm", "--eval", f"%{{lua:{script}}}"], check=True, capture_output=True, text=True).stdout
    return {each for each, digit in zip(others, said) if digit == "1"}


@pytest.mark.parametrize("release", ["9", "10"])
def test_almalinuxs_errata_give_the_verdicts_that_rpm_gives(tmp_path, release):
    folder = clone("AlmaLinux/osv-database") / f"advisories/almalinux{release}"
    done = take(tmp_path / "table.json", folder, today=DAY)
    assert not done.refusals
    known = tracker.Tracker(done.content["distributions"][f"almalinux:{release}"], f"almalinux:{release}", DAY)
    records = [json.loads(path.read_bytes()) for path in folder.glob("ALSA*.json")]
    for source in ("kernel", "glibc", "openssh", "sudo", "podman"):
        fixes = {}
        for record in records:
            for each in (each for each in record["affected"] if each["package"]["name"] == source):
                cves = [name for name in record.get("related", ()) if name.startswith("CVE-")]
                fixes.setdefault(each["ranges"][0]["events"][1]["fixed"], set()).update(cves or [record["id"]])
        assert fixes
        for version in random.Random(1).sample(sorted(fixes), min(len(fixes), 25)):
            standing, later = known.standing(source, version), below_by_rpm(version, list(fixes))
            assert {each.id for each in standing.lacking} >= {cve for fix in later for cve in fixes[fix]}
            assert {standing.fix} <= later or not (later or standing.lacking)
            assert not standing.fix or not below_by_rpm(standing.fix, list(fixes))


@functools.cache
def bulletins():
    return {
        path.name: json.loads(path.read_bytes()) for path in clone("NVIDIA/product-security").glob("*/*/[0-9]*.json")
    }


def test_nvidias_bulletins_give_the_shipped_rows():
    read = {each.id: each for each in (csaf.read(document, name) for name, document in bulletins().items())}
    for product in csaf.TITLES:
        shipped = table.load(table.SHIPPED)["products"][product]["advisories"]
        rows = [row for row in shipped if row["id"] in read and row.get("revised") == read[row["id"]].revised]
        assert rows
        assert all(row in read[row["id"]].rows[product] for row in rows)


def test_scores_agree_with_nvidias():
    flaws = [flaw for document in bulletins().values() for flaw in document.get("vulnerabilities", ())]
    scores = [each["cvss_v3"] for flaw in flaws for each in flaw.get("scores", ()) if "cvss_v3" in each]
    differing = [each for each in scores if cvss.score(each["vectorString"]) != each["baseScore"]]
    # A few bulletins contradict themselves.
    assert len(differing) < len(scores) / 50, differing[:5]


def test_gos_records_add_older_flaws_and_fail_no_version_that_is_clear(tmp_path):
    done = take(tmp_path / "table.json", clone("golang/vulndb") / "data/osv", today=DAY)
    assert not done.refusals
    content = table.load(tmp_path / "table.json")
    assert "CVE-2024-25621" in Advisories(content, "containerd", DAY).exposure("2.1.4").cves
    for product, version in {"runc": "1.4.3", "containerd": "2.3.7", "docker": "29.10.1"}.items():
        exposure = Advisories(content, product, "2026-08-01").exposure(version)
        assert (exposure.cves, exposure.possible_cves) == ([], [])

"""Ubuntu's and Enterprise Linux's kernels and packages, each against a feed of our own writing."""

import shlex

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.findings import Finding
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.selection import Selection
from support.bundles import program
from support.feeds import DAY, affected, filler, record, take, write_zip
from support.site import findings_of
from unit.advisories.cases_system import booted, install

UBUNTU, ALMA = "Ubuntu:24.04:LTS", "AlmaLinux:9"
SHIPPED_RUNC_FLAWS = ["CVE-2026-41579", "CVE-2025-31133", "CVE-2025-52565", "CVE-2025-52881"]


def judged(site, tmp_path, check, ecosystem, records, day=DAY):
    assert not take(tmp_path / "table.json", write_zip(tmp_path / "all.zip", [*records, *filler(ecosystem)])).refusals
    site.policy["gpusec_advisories_file"] = str(tmp_path / "table.json")
    site.now = f"{day}T00:00:00Z"
    finding = findings_of(site.record(check))[check]
    return finding["status"], finding["observed"]


def ubuntu(site, release, source, version):
    site.put("/etc/os-release", 'ID=ubuntu\nVERSION_ID="24.04"\n')
    site.put("/proc/sys/kernel/osrelease", release)
    site.put("/proc/sys/kernel/version", "#1-Ubuntu SMP")
    site.put("/proc/version_signature", f"Ubuntu {version}-{release.split('-', 2)[2]} 6.8.12\n")
    install(site, **{f"linux-image-{release}": (version, source)})


UBUNTUS = [
    record(
        "UBUNTU-CVE-2090-1000",
        affected(UBUNTU, "linux", "6.8.0-137.137"),
        affected(UBUNTU, "linux-nvidia-6.17", "6.17.0-1031.31"),
    ),
    record("UBUNTU-CVE-2089-1000", affected(UBUNTU, "linux-hwe-6.11", "6.11.0-29.29~24.04.1"), day="2089-01-01"),
    record("UBUNTU-CVE-2090-1001", affected(UBUNTU, "linux", None), severity=[{"type": "Ubuntu", "score": "high"}]),
    record(
        "UBUNTU-CVE-2090-1002", affected(UBUNTU, "linux-aws", None), severity=[{"type": "Ubuntu", "score": "critical"}]
    ),
]


@pytest.mark.parametrize(
    ("release", "source", "version", "status", "words"),
    [
        ("6.8.0-99-generic", "linux-signed", "6.8.0-99.99", "fail", "safe version is 6.8.0-137.137"),
        ("6.8.0-137-generic-64k", "linux-signed", "6.8.0-137.137", "pass", "no fix yet for CVE-2090-1001 (high)"),
        ("6.17.0-1030-nvidia", "linux-signed-nvidia-6.17", "6.17.0-1030.30", "fail", "safe version is 6.17.0-1031.31"),
        ("6.17.0-1031-nvidia", "linux-nvidia-6.17", "6.17.0-1031.31", "pass", "has every fix"),
        ("6.11.0-29-generic", "linux-signed-hwe-6.11", "6.11.0-29.29~24.04.1", "unknown", "support may have ended"),
        ("6.8.0-1050-oracle", "linux-signed-oracle", "6.8.0-1050.50", "unknown", "does not cover it"),
        ("6.8.0-1050-aws", "linux-signed-aws", "6.8.0-1050.50", "fail", "no fix yet for CVE-2090-1002 (critical)"),
    ],
)
def test_each_flavour_has_its_own_fixes(site, tmp_path, release, source, version, status, words):
    ubuntu(site, release, source, version)
    found, observed = judged(site, tmp_path, "kernel.advisories", UBUNTU, UBUNTUS)
    assert (found, words in observed) == (status, True), observed


def test_a_flaw_does_not_count_before_its_day(site, tmp_path):
    ubuntu(site, "6.8.0-99-generic", "linux-signed", "6.8.0-99.99")
    earlier = record("UBUNTU-CVE-2090-0999", affected(UBUNTU, "linux", "6.8.0-99.99"), day="2090-01-01")
    assert judged(site, tmp_path, "kernel.advisories", UBUNTU, [*UBUNTUS, earlier], "2090-01-09")[0] == "pass"


@pytest.mark.parametrize("version", ["6.1.38-1", "6.1.38-2"])
def test_a_report_on_a_flaw_with_no_fix_keeps_the_hosts_that_have_it(site, version):
    booted(site, version)
    finding = findings_of(site.record("kernel.advisories"))["kernel.advisories"]
    assert Selection(["CVE-2000-0031"]).keeps(CHECKS["kernel.advisories"], Finding(finding))


def test_with_no_feed_the_finding_names_the_one_that_it_needs(site):
    ubuntu(site, "6.8.0-99-generic", "linux-signed", "6.8.0-99.99")
    assert "with the feed `ubuntu`" in findings_of(site.record("kernel.advisories"))["kernel.advisories"]["observed"]


def enterprise(site, name, version, vendor="AlmaLinux", system="almalinux"):
    site.put("/etc/os-release", f'ID={system}\nVERSION_ID="9.6"\n')
    site.delete("/var/lib/dpkg/status")
    site.put("/var/lib/rpm/rpmdb.sqlite")
    row = f"{name}\t{version}\taarch64\t{name.partition('-')[0]}-{version.rpartition(':')[2]}.src.rpm\t{vendor}"
    site.script("rpm", f'[ "$2" = --changelog ] || echo {shlex.quote(row)}')


@pytest.mark.parametrize(
    ("name", "variant", "build", "vendor", "status"),
    [
        ("kernel-core", "", 9, "AlmaLinux", "fail"),
        ("kernel-64k-core", "+64k", 9, "AlmaLinux", "fail"),
        ("kernel-64k-core", "+64k", 12, "AlmaLinux", "pass"),
        ("kernel-core", "+64k", 12, "AlmaLinux", "unknown"),
        ("kernel-core", "", 12, "(none)", "unknown"),
    ],
)
def test_an_enterprise_kernel(site, tmp_path, name, variant, build, vendor, status):
    enterprise(site, name, f"5.14.0-570.{build}.1.el9_6", vendor)
    site.put("/proc/sys/kernel/osrelease", f"5.14.0-570.{build}.1.el9_6.aarch64{variant}")
    records = [record("ALSA-1", affected(ALMA, "kernel", "5.14.0-570.12.1.el9_6"))]
    assert judged(site, tmp_path, "kernel.advisories", ALMA, records)[0] == status


@pytest.mark.parametrize(
    ("repository", "status"), [("rhel-9-baseos-rpms", "fail"), ("rhel-9-baseos-eus-rpms", "unknown")]
)
def test_extended_support_is_no_false_alarm(site, tmp_path, repository, status):
    enterprise(site, "kernel-core", "5.14.0-427.90.1.el9_4", "Red Hat, Inc.", "rhel")
    site.put("/proc/sys/kernel/osrelease", "5.14.0-427.90.1.el9_4.aarch64")
    site.put("/etc/yum.repos.d/redhat.repo", f"[{repository}]\nenabled=1\n")
    ecosystem = "Red Hat:enterprise_linux:9::baseos"
    records = [record("RHSA-1", affected(ecosystem, "kernel", "0:5.14.0-570.12.1.el9_6"))]
    assert judged(site, tmp_path, "kernel.advisories", ecosystem, records)[0] == status


@pytest.mark.parametrize(
    ("version", "cves", "status"),
    [
        ("4:1.2.5-1.el9", SHIPPED_RUNC_FLAWS, "fail"),
        ("4:1.2.5-3.el9", SHIPPED_RUNC_FLAWS, "pass"),
        ("4:1.2.5-3.el9", SHIPPED_RUNC_FLAWS[1:], "unknown"),
    ],
)
def test_errata_excuse_only_what_they_name(site, tmp_path, version, cves, status):
    enterprise(site, "runc", version)
    program(site, "/usr/sbin/runc", "runc version 1.2.5")
    records = [record("ALSA-1", affected(ALMA, "kernel", "1"), affected(ALMA, "runc", "4:1.2.5-3.el9"), related=cves)]
    assert judged(site, tmp_path, "runtime.runc_advisories", ALMA, records)[0] == status


@pytest.mark.parametrize(
    ("version", "urgency", "status"),
    [
        ("1.1.5+ds1-1+deb12u1", "unimportant", "pass"),
        ("1.1.5+ds1-1+deb12u1", "low", "fail"),
        ("1.2.0+ds1-1", "unimportant", "unknown"),
    ],
)
def test_a_tracker_has_the_last_word_on_its_own_builds(site, tmp_path, version, urgency, status):
    install(site, runc=(version, "runc"))
    program(site, "/usr/sbin/runc", f"runc version {version.partition('-')[0]}")
    records = [
        record(
            "DEBIAN-CVE-2090-1000",
            affected("Debian:12", "linux", None),
            affected("Debian:12", "runc", "1.1.5+ds1-1+deb12u1"),
        ),
        record("DEBIAN-CVE-2090-1001", affected("Debian:12", "runc", None, ecosystem_specific={"urgency": urgency})),
    ]
    assert judged(site, tmp_path, "runtime.runc_advisories", "Debian:12", records)[0] == status

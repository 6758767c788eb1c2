"""Reading dpkg, rpm, apt and dnf."""

import itertools
import shutil
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host, Output, Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages import apt, dnf, installed, locks, sources
from ansible_collections.gpusec.hardening.plugins.module_utils._core.packages.installed import Package

VERSIONS = (
    *("1.0-1", "1.00-1", "1.0-1.1", "1.0-1~deb12u1", "1.0~rc1-1", "1.0a-1", "1.0+b1-1", "1.0.0-1", "1.10-1", "1.9-1"),
    *("1:0.1-1", "0:1.0-1", "1.0-1.el9", "1.0-1.el10", "580.95.05-1", "580.105.08-1", "2.0.0.rel106-1", "1.0A-1"),
)


@pytest.mark.skipif(not shutil.which("dpkg"), reason="dpkg is not installed")
def test_versions_are_ordered_as_dpkg_orders_them():
    def holds(*comparison):
        return subprocess.call(["dpkg", "--compare-versions", *comparison]) == 0

    for left, right in itertools.combinations((*VERSIONS, "1.0", "1.0-0"), 2):
        assert holds(left, ("eq", "gt", "lt")[installed.compare_versions(left, right)], right), (left, right)


@pytest.mark.skipif(not shutil.which("rpm"), reason="rpm is not installed: run `make packages`")
def test_versions_are_ordered_as_rpm_orders_them():
    pairs = list(itertools.combinations((*VERSIONS, "1.0^git1-1", "1_0-1"), 2))
    script = " ".join(f'%{{lua:print(rpm.vercmp("{left}", "{right}"))}}' for left, right in pairs)
    said = subprocess.check_output(["rpm", "--eval", script], text=True).split()
    assert {pair: installed.compare_versions(*pair, "rpm") for pair in pairs} == dict(zip(pairs, map(int, said)))


@pytest.mark.skipif(not shutil.which("dpkg"), reason="dpkg is not installed")
def test_the_real_dpkg_gives_a_packages_source():
    (package,) = installed.installed_packages(Host(), ["libc-bi?"])
    assert (package.name, package.source, package.state) == ("libc-bin", "glibc", "installed")


def test_a_database_that_cannot_be_read_is_not_an_empty_one(host):
    with pytest.raises(Unreadable, match="no dpkg or rpm database"):
        installed.installed_packages(host)
    host.put("/var/lib/rpm/rpmdb.sqlite")
    host.script("rpm", "echo 'error: cannot open Packages database' >&2")
    with pytest.raises(Unreadable, match="cannot open"):
        installed.installed_packages(host)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_apt_sources_in_both_formats(host, newline):
    one_line = "# deb [trusted=yes] http://off/ x\ndeb-src http://src/ x\n deb [ arch=amd64 signed-by=/a,/b ] http://one/ / # why\n"
    deb822 = (
        "Types: deb deb-src\nURIs: http://two/\n http://three/\n# Trusted: yes\nSigned-By:\n -----BEGIN X\n .\n abc\n\n\n"
        "types: deb\nuris: http://four/\nTRUSTED: Yes\n\nTypes: deb\nURIs: http://off/\nEnabled: no\n"
    )
    host.put("/etc/apt/sources.list", one_line.replace("\n", newline))
    host.put("/etc/apt/sources.list.d/site.sources", deb822.replace("\n", newline))
    host.put("/etc/apt/sources.list.d/site.list.save", "deb http://off/ x\n")
    assert [source[1:4] for source in sources.apt_sources(host, {})] == [
        (["http://one/"], True, ["/a", "/b"]),
        (["http://two/", "http://three/"], True, ["-----BEGIN X\n\nabc\n"]),
        (["http://four/"], False, []),
    ]


def test_dnf_repositories_inherit_the_check_and_a_bad_file_is_not_quoted(host):
    host.put(sources.DNF_CONF, "[main]\ngpgcheck=True\n")
    host.put(
        "/etc/yum.repos.d/a.repo",
        "[a]\nbaseurl=http://a/%20\n[b]\ngpgcheck=0\n[c]\ngpgcheck=0\nrepo_gpgcheck=1\n[d]\nenabled=0\n",
    )
    assert {each.entry: each.checks_signatures for each in sources.dnf_sources(host)} == {
        "a": True,
        "b": False,
        "c": True,
    }
    host.put("/etc/yum.repos.d/b.repo", "password=PLANTED\n")
    with pytest.raises(Unreadable, match=r"^/etc/yum.repos.d/b.repo is not a valid INI file$"):
        sources.dnf_sources(host)


@pytest.mark.parametrize(
    ("entries", "conf", "is_locked"),
    [
        ("# Added lock\nlibnvidia-ml-3:580.1-1.el9.*\nlibnvidia-ml-devel-3:570.1-1.el9.*\nkernel*", "", True),
        ("libnvidia-ml-3:580.1-1.el9.*", "enabled=0", False),
        ("libnvidia-ml-3:595.1-1.el9.*", "", False),
        ("libnvidia-ml-3:580.1-1.el9.*\nlibnvidia-ml-3:595.1-1.el9.*", "", False),
        ("libnvidia-ml-3:580.1-1.el9.*\n*nvidia*580*", "", False),
        ("libnvidia-ml-3:580.1-1.el9.*\nlibnvidia-*", "", False),
    ],
)
def test_a_versionlock_counts_only_if_it_lets_in_one_version(host, entries, conf, is_locked):
    host.put(f"{locks.DNF_PLUGINS}/versionlock.conf", f"[main]\nlocklist=/list\n{conf}\n")
    host.put("/list", entries)
    packages = [
        Package("libnvidia-ml", "3:580.1-1.el9", "x86_64", "", ""),
        Package(locks.VERSIONLOCK_PACKAGE, "1-1", "", "", ""),
    ]
    assert ("libnvidia-ml" in locks.locked_names(host, "rpm", packages)) == is_locked
    assert locks.locked_names(host, "rpm", packages[:1]) == []


@pytest.mark.parametrize("kind", [apt.Apt, dnf.Dnf])
@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            "404 for https://me:PLANTED@mirror:8443/PLANTED/a-1.rpm?t=PLANTED (IP)",
            "404 for https://mirror:8443/.../a-1.rpm (IP)",
        ),
        ("'https://mirror/el9/PLANTED' is gone", "'https://mirror' is gone"),
        ("https://mirror?token=PLANTED", "https://mirror"),
        ("https://PLANTED:a/PLANTED@mirror/el9", "https://..."),
        (f"https://mirror/{'PLANTED' * 300}/InRelease", "https://mirror/.../InRelease"),
        ("cannot open /lists/partial/mirror_PLANTED_InRelease", "cannot open /lists/..."),
    ],
    ids=range(6),
)
def test_a_cause_keeps_no_secret_of_a_url(host, kind, said, shown):
    assert kind(Enforcement(host), "/cache").cause(Output(1, "", said)) == shown


def test_dnfs_table_may_wrap():
    table = """Installing:
 nvidia-fabricmanager
          x86_64 580.178.04-1 gpusec-cuda 8.1 M
     replacing  nvidia-fabric-manager.x86_64 570.211.01-1
Installing dependencies:
 dkms     noarch 3.2.1-1.el9
                             epel         91 k
Removing dependent packages:
 trainer  noarch 1:1-1       @site         3  

Transaction Summary
"""  # noqa: W291
    assert dnf.parse_transaction(table) == (
        [("nvidia-fabricmanager", "580.178.04-1", "cuda"), ("dkms", "3.2.1-1.el9", "")],
        [("nvidia-fabric-manager", "570.211.01-1"), ("trainer", "1:1-1")],
    )

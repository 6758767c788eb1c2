"""Whose change is whose: real AIDE, dpkg and rpm, each over a folder that stands for /."""

import contextlib
import gzip
import os
import shutil
import subprocess
import sys
import time

import pytest
import yaml
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.intrusion_detection.aide import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.luks import startup
from ansible_collections.gpusec.hardening.plugins.module_utils._core import enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity import (
    aide,
    check,
    installs,
    ledger,
    paths,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity.check import OVERWRITTEN, UNDONE
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity.result import last_result
from ansible_collections.gpusec.hardening.plugins.module_utils._core.integrity.scope import Scope
from support.fakes import REPOSITORY, role_run
from support.repositories import Tiny, _deb, build_rpms

from lab.common import run

PROGRAMS = {name: shutil.which(name) for name in ("aide", "nice", "ionice", "dpkg", "dpkg-query", "rpm")}
needs_programs = pytest.mark.skipif(
    not all(PROGRAMS.values()) or os.geteuid() != 0, reason="it needs root, and aide, dpkg and rpm: run `make packages`"
)
KEYS, GSP, LIBRARY = "/etc/ssh/gpusec/keys/ann", "/usr/lib/firmware/nvidia/gsp.bin", "/usr/lib64/libcuda.so.{}"
MODULE = "/usr/lib/modules/6.1/updates/dkms/nvidia.ko"
ROOT_MOUNT = "1 0 8:0 / / rw - ext4 /dev/sda rw\n"
PASSWD = "root:x:0:0::/root:/bin/sh\n"


def driver(version):
    files = {LIBRARY.format(version): f"library {version}", "/usr/src/nvidia/dkms.conf": str(version)}
    return Tiny("driver", f"{version}-1", ["firmware"], files=files)


PACKAGES = [
    driver(1),
    driver(2),
    Tiny("plain", "1-1"),
    Tiny("firmware", "1-1", files={GSP: "firmware"}),
    Tiny("runc", "1-1", files={"/usr/bin/runc": "x"}),
]


class Watched:
    def __init__(self, host):
        self.host, self.run = host, Enforcement(host)
        for name in ("aide", "nice", "ionice"):
            (host.bin / name).symlink_to(PROGRAMS[name])
        host.script("logger", f"cat >> {host.bin}/log")
        host.put("/proc/self/mountinfo", ROOT_MOUNT)
        host.put("/etc/passwd", PASSWD)
        host.put("/etc/group", "root:x:0:\nvideo:x:44:\n")
        host.put(KEYS, "old")
        self.apply()

    def apply(self, **settings):
        run = role_run(self.host, "intrusion_detection")
        enforce.apply(run, {"paths": [], "exclude": [], "interval_hours": 24, "accept": [], **settings})
        return run

    def alarms(self):
        check.check(self.host, ledger.scope_of(self.host))
        return ledger.load(self.host, paths.ALARMS)["alarms"]

    def last_id(self):
        return last_result(self.host)["id"]


@pytest.fixture
def watched(host):
    return Watched(host)


def ours(watched, text):
    watched.run.write(KEYS, text, 0o644)


def theirs(watched, text):
    watched.host.put(KEYS, text)


def ours_cut_off(watched, text, is_written):
    def die(*arguments):
        if is_written:
            watched.host.put(KEYS, text)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(enforcement, "replace_file", die)
        ours(watched, text)


STORIES = {
    "ours twice": (lambda w: (ours(w, "a"), ours(w, "b")), None),
    "ours, and a new folder": (lambda w: (w.run.remove(KEYS), w.run.link("/etc/docker/a b/é", "0%\udcff")), None),
    "our link, by a command": (
        lambda w: w.run.run([shutil.which("ln", path=os.defpath), "-s", "../a", w.host.path(f"{KEYS}.link")]),
        None,
    ),
    "theirs": (lambda w: theirs(w, "evil"), "changed"),
    "their mode": (lambda w: w.host.at(KEYS).chmod(0o666), "changed"),
    "their removal": (lambda w: w.host.delete(KEYS), "removed"),
    "theirs, then ours": (lambda w: (theirs(w, "evil"), ours(w, "a")), OVERWRITTEN),
    "theirs, which ours fixes": (lambda w: (theirs(w, "evil"), ours(w, "old")), OVERWRITTEN),
    "ours, then theirs": (lambda w: (ours(w, "a"), theirs(w, "evil")), "changed"),
    "theirs between two of ours": (lambda w: (ours(w, "a"), theirs(w, "evil"), ours(w, "b")), OVERWRITTEN),
    "they restore a revoked key": (lambda w: (w.run.remove(KEYS), theirs(w, "old")), UNDONE),
    "cut off before the write": (lambda w: ours_cut_off(w, "a", False), None),
    "cut off after the write": (lambda w: (ours_cut_off(w, "a", True), ours(w, "b")), None),
    "cut off, then theirs": (lambda w: (ours_cut_off(w, "a", True), theirs(w, "evil")), "changed"),
}


@needs_programs
@pytest.mark.parametrize(("story", "alarm"), STORIES.values(), ids=STORIES)
def test_a_change_is_ours_only_if_the_records_lead_to_it(watched, story, alarm):
    story(watched)
    # The second check shows that the first has neither forgotten an alarm nor made one.
    assert watched.alarms() == watched.alarms() == ({KEYS: alarm} if alarm else {})


@needs_programs
def test_a_write_during_a_check_and_a_check_that_dies_raise_no_alarm(watched, monkeypatch):
    real, writes = check.aide.run, ["during"]

    def run_aide(*arguments):
        while writes:
            ours(watched, writes.pop())
        return real(*arguments)

    monkeypatch.setattr(check.aide, "run", run_aide)
    assert watched.alarms() == {}
    ours(watched, "later")
    with monkeypatch.context() as patch, contextlib.suppress(ZeroDivisionError):
        patch.setattr(check, "_forget", lambda _host, records, _kept: 1 / (not records))
        watched.alarms()
    assert ledger.names(watched.host, ledger.DONE)
    assert watched.alarms() == {}


@needs_programs
def test_an_id_accepts_only_the_changes_that_it_stands_for(watched):
    theirs(watched, "reviewed")
    watched.alarms()
    reviewed = watched.last_id()
    theirs(watched, "evil")
    watched.alarms()
    assert "nothing was accepted" in watched.apply(accept=[reviewed, "new-baseline"]).notes[0]["reason"]
    assert watched.alarms() == {KEYS: "changed"}
    theirs(watched, "reviewed")
    watched.alarms()
    watched.apply(accept=[reviewed])
    assert (watched.alarms(), watched.apply(accept=[reviewed]).changes) == ({}, [])


@needs_programs
def test_new_paths_are_adopted_and_old_alarms_stay(watched):
    watched.host.put("/etc/slurm/slurm.conf")
    watched.host.put("/etc/slurm/state/noise")
    theirs(watched, "evil")
    watched.apply(paths=["/etc/slurm"], exclude=["/etc/slurm/state"])
    assert watched.alarms() == {KEYS: "changed"}
    for name in ("slurm/slurm.conf", "slurm/state/noise", "slurm-other", "slurm/a\nb"):
        watched.host.put(f"/etc/{name}", "new")
    assert watched.alarms() == {KEYS: "changed", "/etc/slurm/slurm.conf": "changed", "/etc/slurm/a\nb": "added"}


@needs_programs
def test_data_is_refused_on_the_host_too(watched, monkeypatch):
    watched.host.put("/proc/self/mountinfo", f"{ROOT_MOUNT}2 1 0:9 / /opt/shared rw - nfs4 filer:/sets rw\n")
    for path in ("/opt", "/opt/shared/bin"):
        with pytest.raises(Refused, match="/opt/shared, which is on a network file system"):
            watched.apply(paths=[path])
    monkeypatch.setattr(enforce, "MOST_EXTRA_FILES", 1)
    watched.host.put("/opt/sets/one")
    with pytest.raises(Refused, match="more than 1 files"):
        watched.apply(paths=["/opt"], exclude=["/opt/shared"])


@needs_programs
def test_a_damaged_baseline_fails_the_check_and_is_replaced_only_when_asked(watched):
    watched.host.put(paths.BASELINE, watched.host.read(paths.BASELINE)[:-20])
    with pytest.raises(Unreadable, match="damaged"):
        watched.alarms()
    assert "damaged" in last_result(watched.host)["error"]
    assert watched.apply().changes == []
    watched.apply(accept=["new-baseline"])
    assert watched.alarms() == {}


@needs_programs
def test_a_damaged_result_costs_neither_the_baseline_nor_an_alarm(watched):
    theirs(watched, "evil")
    watched.host.put(paths.RESULT, "{")
    assert watched.apply(accept=["new-baseline"]).changes == ["run AIDE"]
    assert watched.alarms() == {KEYS: "changed"}


@needs_programs
def test_our_own_programs_and_what_chooses_the_driver_are_watched(watched):
    host, old = watched.host, f"{startup.LIBRARY}/gpusec_luks_old/boot.py"
    watched.run.write(old, "", 0o644)
    startup.install_program(watched.run)
    (package,) = host.at(startup.LIBRARY).glob("gpusec_luks_*")
    # It imports whole from its own folder, and leaves no byte code.
    python, flags = f"{sys.base_prefix}/bin/python3", host.read(startup.PROGRAM).split()[1]
    subprocess.run(
        [
            python,
            flags,
            "-c",
            f"import sys; sys.path.append({str(package.parent)!r}); import {package.name}._areas.luks.boot",
        ],
        check=True,
    )
    added = [f"/etc/gpusec/{name}" for name in ("docker-client-ca.pem", "gpu-devices.rules", "firewall.nft")]
    added += [f"/opt/{folder}/lib/libhsa-runtime64.so.1" for folder in ("rocm-7.0.0", "rocm/core-10.1")]
    added += ["/etc/ld.so.conf.d/a.conf", "/etc/alternatives/nvidia--libcuda.so.1"]
    added += [f"{startup.LIBRARY}/{package.name}/__pycache__/host.pyc"]
    for path in (*added, "/opt/rocm-7.0.0/lib/librocblas.so"):
        host.put(path, "theirs")
    assert watched.alarms() == dict.fromkeys(added, "added")


@pytest.mark.parametrize(("version", "rule"), [("0.18.3", "!"), ("0.19.1", "-")])
def test_an_aide_that_can_is_told_not_to_enter_what_is_excluded(host, version, rule):
    host.script("aide", f"echo AIDE {version}")
    assert f"\n{rule}/opt/sets(" in aide._configuration(host, Scope(["/opt"], ["/opt/sets"]))


@needs_programs
def test_a_ledger_that_cannot_be_written_stops_no_change(watched):
    watched.host.spoil(paths.LEDGER)
    ours(watched, "revoked")
    assert watched.host.read(KEYS) == "revoked"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    build_rpms(folder, PACKAGES)
    for package in PACKAGES:
        (folder / f"{package.name}-{package.version}.deb").write_bytes(_deb(package)[1])
    return folder


@pytest.fixture(params=["dpkg", "rpm"])
def install(request, watched, built):
    host = watched.host
    if request.param == "dpkg":
        for name in ("dpkg", "dpkg-query"):
            host.script(name, f'PATH=$PATH:/usr/sbin:/sbin exec {PROGRAMS[name]} --root={host.root} "$@"')
        for name in ("info", "updates"):
            host.mkdir(f"/var/lib/dpkg/{name}")
        host.put("/var/lib/dpkg/status", "\n")
        command = ["dpkg", "--force-unsafe-io", "--log=/dev/null", "--install"]
    else:
        host.script("rpm", f'exec {PROGRAMS["rpm"]} --root={host.root} --dbpath=/var/lib/rpm "$@"')
        run(host.bin / "rpm", "--initdb")
        command = ["rpm", "--upgrade", "--nodeps", "--noscripts"]

    def install(*names):
        files = [next(built.glob(f"{name}*.{'deb' if request.param == 'dpkg' else 'rpm'}")) for name in names]
        run(host.bin / command[0], *command[1:], *files)

    return install


@needs_programs
def test_an_install_accounts_for_its_packages_and_their_scripts(watched, install):
    host = watched.host
    host.script("gzip", 'exec gzip "$@"')
    with ledger.installing(host, ["driver"]):
        install("firmware", "driver-1")
        host.put(LIBRARY.format(1) + (".rpmnew" if host.which("rpm") else ".dpkg-dist"))
        host.at(LIBRARY.format("0")).symlink_to("libcuda.so.1")
        for path in (MODULE, "/var/lib/dkms/nvidia/1/6.1/x86_64/module/nvidia.ko", "/usr/lib/modules/6.1/modules.dep"):
            host.put(path, "built")
        host.put(f"{MODULE}.gz", gzip.compress(b"built"))
        host.put("/etc/passwd", f"{PASSWD}persistenced:x:105:105::/:/bin/false\n")
        host.put("/etc/group", "root:x:0:\nvideo:x:44:persistenced\npersistenced:x:105:\n")
    assert watched.alarms() == {}
    with ledger.installing(host, ["driver"]):
        install("driver-2")
        host.delete(LIBRARY.format("0"))
    assert (watched.alarms(), host.exists(LIBRARY.format(1))) == ({}, False)


@needs_programs
def test_an_install_blesses_nothing_else_that_happens_meanwhile(watched, install):
    host, link = watched.host, "/etc/systemd/system/backdoor.service"
    strays = [f"{MODULE}.gz", MODULE.replace("6.1", "6.8"), "/etc/sudoers.d/x;0000abcd", f"{KEYS}.dpkg-new"]
    host.script("gzip", 'exec gzip "$@"')
    host.put(GSP, "evil")
    with ledger.installing(host, ["driver"]):
        install("firmware", "driver-1")
        # rpm names a transaction by its second.
        time.sleep(1 - time.time() % 1 + 0.02)
        install("runc")
        host.put("/var/lib/dkms/nvidia/1/6.1/x86_64/module/nvidia.ko", "built")
        for path in (LIBRARY.format(1), MODULE, KEYS, "/etc/modprobe.d/nvidia.conf"):
            host.put(path, "evil")
        for path in strays:
            host.put(path, gzip.compress(b"evil"))
        host.at(link).symlink_to("/etc/passwd")
        host.put("/etc/passwd", f"{PASSWD}toor:x:0:0::/:/bin/sh\n")
        with pytest.raises(check.Postponed):
            watched.alarms()
    added = ["/usr/bin/runc", LIBRARY.format(1), MODULE, "/etc/modprobe.d/nvidia.conf", link, *strays]
    assert watched.alarms() == {
        **dict.fromkeys(added, "added"),
        KEYS: "changed",
        "/etc/passwd": "changed",
        GSP: OVERWRITTEN,
    }


@needs_programs
def test_an_install_of_no_kernel_or_driver_accounts_for_no_module(watched, install):
    host, index = watched.host, "/usr/lib/modules/6.1/modules.dep"
    watched.run.write(MODULE, "built", 0o644)
    with ledger.installing(host, ["plain"]):
        install("plain")
        host.delete(MODULE)
        host.put(index)
    with ledger.installing(host, [], builds=True):
        for path in (MODULE.replace("6.1", "6.8"), "/var/lib/dkms/nvidia/1/6.8/x86_64/module/nvidia.ko"):
            host.put(path, "built")
    assert watched.alarms() == {MODULE: UNDONE, index: "added"}


@needs_programs
def test_an_install_whose_run_died_is_settled_later_and_within_its_time(watched, install, monkeypatch):
    host, index = watched.host, "/usr/lib/modules/6.1/modules.dep"
    ledger.begin_install(host, ["driver"])
    # A check before the package manager has begun must not close the record.
    assert watched.alarms() == {}
    install("firmware", "driver-1")
    host.process(90, "apt-get")
    with pytest.raises(check.Postponed):
        watched.alarms()
    host.delete("/proc/90")
    monkeypatch.setattr(installs, "SCRIPT_SECONDS", -1)
    host.put(index, "long after")
    assert watched.alarms() == {index: "added"}
    assert ledger.names(host, ledger.INSTALLING) == []


@needs_programs
def test_a_dead_install_that_touched_nothing_watched_is_closed_before_our_next_change(watched, install):
    ledger.begin_install(watched.host, ["plain"])
    install("plain")
    watched.run.write("/etc/group", watched.host.read("/etc/group") + "gpus:x:990:\n")
    assert watched.alarms() == {}


def tasks_in(items):
    for task in items or ():
        yield task
        for key in ("block", "rescue", "always"):
            yield from tasks_in(task.get(key))


def test_no_role_changes_a_host_behind_the_ledgers_back():
    names = ("package", "apt", "dnf", "user", "group", "systemd", "systemd_service", "service")
    names += ("copy", "template", "file", "lineinfile", "blockinfile", "replace")
    unrecorded = {f"ansible.builtin.{name}" for name in names}
    found = [
        f"{path.relative_to(REPOSITORY)}: {task['name']}"
        for path in REPOSITORY.glob("roles/*/tasks/*.yml")
        for task in tasks_in(yaml.load(path.read_text(), yaml.CSafeLoader))
        if unrecorded & set(task) and "delegate_to" not in task
    ]
    assert found == [], "AIDE would raise an alarm: use gpusec.hardening.package or managed_files"

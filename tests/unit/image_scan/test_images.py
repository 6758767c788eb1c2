"""Scanners' reports, Clair's folder, the installer's refusals and the policy. tests/live has the real Trivy."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import time
from collections import Counter

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.image_scan import (
    database,
    enforce,
    reports,
    scanner,
    state,
    workplace,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.image_scan.inventory import list_images
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from support.fakes import PUBLIC, needs_public_data, policy, problems, role_run
from support.trivy import days_ago, write_database
from unit.image_scan.cases import IMAGE, MANIFEST
from unit.luks.cases import mount

SCANNERS = PUBLIC / "scanners"
CLEAN = {"manifest_hash": MANIFEST, "packages": {"1": {}}, "vulnerabilities": {}, "package_vulnerabilities": None}
CLEAN.update(distributions={"1": {}}, environments={"1": [{"package_db": "sqlite:var/lib/rpm"}]})
ONLY_GO = {"environments": {"1": [{"package_db": "go:usr/bin/rpm"}]}}


@needs_public_data
def test_trivys_recorded_reports():
    found = [
        reports.parse_trivy((SCANNERS / f"trivy-image-{name}.json").read_text()) for name in ("vulnerable", "clean")
    ]
    assert [each["findings"] for each in found] == [
        [("CVE-2019-18224", "critical", True), ("CVE-2019-18276", "low", False)],
        [],
    ]


@needs_public_data
def test_clairs_recorded_report_joins_the_audit(site, tmp_path):
    text = (SCANNERS / "clair-v4-vulnerability-report.json").read_text()
    recorded, parsed = json.loads(text), reports.parse_clair(text)
    # Clair has an entry for each package and repository that a vulnerability touches, and some have only a title.
    distinct = {(each["name"], each["normalized_severity"]) for each in recorded["vulnerabilities"].values()}
    expected = Counter(severity.lower().replace("unknown", "unrated") for _name, severity in distinct)
    assert Counter(severity for _name, severity, _has_fix in parsed["findings"]) == expected
    assert [
        name for name, _severity, _has_fix in parsed["findings"] if not name.startswith(("CVE-", "RHSA-", "GHSA-"))
    ] == []
    assert parsed["blind_spot"] is None
    site.answers["/images/json"][0]["RepoDigests"] = [f"trainer@{recorded['manifest_hash']}"]
    found = by_clair(site, tmp_path, {recorded["manifest_hash"]: text})
    assert found["vulnerabilities"] == ("fail", "trainer:1 has 1 high (RHSA-2023:5837)")


def test_trivys_findings_are_joined_by_name_with_the_worst_first():
    rows = [("CVE-2", "LOW", ""), ("CVE-1", "MEDIUM", "2.0"), ("CVE-1", "CRITICAL", ""), ("CVE-3", "UNKNOWN", "")]
    found = [dict(zip(("VulnerabilityID", "Severity", "FixedVersion"), row, strict=True)) for row in rows]
    parsed = reports.parse_trivy(json.dumps({"SchemaVersion": 2, "Results": [{"Vulnerabilities": found}, {}]}))
    assert parsed["findings"] == [("CVE-1", "critical", True), ("CVE-2", "low", False), ("CVE-3", "unrated", False)]


def test_clairs_findings_go_by_their_ids_and_join_the_audit(site, tmp_path):
    listed = {
        "1": {"name": "RHSA-2099:1: a title", "normalized_severity": "High", "fixed_in_version": "2"},
        "2": {"name": "only a title", "links": "https://cve.example/CVE-2099-2", "normalized_severity": "Defcon1"},
        "3": {"name": "CVE-2099-3", "normalized_severity": "Critical", "fixed_in_version": "of no package here"},
    }
    text = json.dumps({**CLEAN, "vulnerabilities": listed, "package_vulnerabilities": {"1": ["1", "2"], "2": ["1"]}})
    assert reports.parse_clair(text)["findings"] == [("CVE-2099-2", "critical", False), ("RHSA-2099:1", "high", True)]
    found = by_clair(site, tmp_path, {MANIFEST: text})
    assert found["vulnerabilities"] == ("fail", "trainer:1 has 1 high (RHSA-2099:1)")


@pytest.mark.parametrize("parse", [reports.parse_trivy, reports.parse_clair])
@pytest.mark.parametrize(
    "text", ["", "{}", "[]", '{"SchemaVersion": 3}', json.dumps(CLEAN)[:-9], "[" * 99_999], ids=len
)
def test_what_is_no_report_is_not_a_clean_one(parse, text):
    with pytest.raises(Unreadable, match="no report of"):
        parse(text)


def by_clair(site, folder, files, updated=None):
    site.policy.update(image_scan_source="clair", image_scan_clair_reports=str(folder))
    for digest, text in files.items():
        (folder / f"{digest[7:]}.json").write_text(text)
    if updated != "":
        (folder / "updated.txt").write_text(f"\ufeff{updated or days_ago(0)}\r\n")
    found = site.findings()
    return {
        name: (found[f"image.{name}"]["status"], found[f"image.{name}"]["observed"])
        for name in ("database", "vulnerabilities")
    }


@pytest.mark.parametrize(
    ("report", "updated", "statuses", "said"),
    [
        (CLEAN, None, ["pass", "pass"], "none in 1 images"),
        (CLEAN, "", ["unknown", "unknown"], "age of its advisories"),
        (CLEAN, "2020-01-01", ["fail", "unknown"], "advisories are of 2020-01-01"),
        ({**CLEAN, "manifest_hash": "sha256:other"}, None, ["pass", "unknown"], "another image"),
        ({**CLEAN, "packages": {}}, None, ["pass", "unknown"], "no package"),
        ({**CLEAN, "distributions": {}}, None, ["pass", "unknown"], "does not know their distribution"),
        ({**CLEAN, **ONLY_GO}, None, ["pass", "unknown"], "was removed"),
        ({**CLEAN, **ONLY_GO, "distributions": {}}, None, ["pass", "pass"], "no operating system recognised"),
        (None, None, ["pass", "unknown"], f"no report for {MANIFEST}"),
    ],
)
def test_clairs_folder(site, tmp_path, report, updated, statuses, said):
    found = by_clair(site, tmp_path, {MANIFEST: "\ufeff" + json.dumps(report)} if report else {}, updated)
    assert [status for status, _observed in found.values()] == statuses
    assert said in found["vulnerabilities"][1]


def test_an_index_leads_to_the_report_for_the_hosts_architecture(site, tmp_path):
    own = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    listed = {"s390x": f"sha256:{'9' * 64}", own: MANIFEST}
    index = json.dumps(
        {"manifests": [{"digest": listed[name], "platform": {"os": "linux", "architecture": name}} for name in listed]}
    )
    digest = f"sha256:{hashlib.sha256(index.encode()).hexdigest()}"
    site.answers["/images/json"][0]["RepoDigests"] = [f"trainer@{digest}"]
    assert by_clair(site, tmp_path, {digest: index, MANIFEST: json.dumps(CLEAN)})["vulnerabilities"][0] == "pass"
    os.utime(tmp_path / f"{MANIFEST[7:]}.json", (1e9, 1e9))
    assert by_clair(site, tmp_path, {})["vulnerabilities"] == ("unknown", "trainer:1: its advisories are of 2001-09-09")


def test_a_database_is_taken_from_a_folder_with_its_date(host):
    write_database(host.at("/srv/trivy"))
    host.put("/srv/trivy/db/metadata.json", '\ufeff{"Version": 2, "UpdatedAt": "2030-03-03T01:00:00.5+02:00"}\r\n')
    database.take(host, "/srv/trivy", "db")
    assert database.cached(host, "db") == ("2030-03-02T23:00:00Z", host.stat("/srv/trivy/db/trivy.db").st_size)
    for metadata in (
        '{"Version": 1, "UpdatedAt": "2030-03-03"}',
        '{"Version": 2, "UpdatedAt": "0001-01-01T00:00:00Z"}',
    ):
        host.put("/srv/trivy/db/metadata.json", metadata)
        with pytest.raises(Unreadable, match="not the metadata"):
            database.take(host, "/srv/trivy", "db")


def archive(name, program):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        member = tarfile.TarInfo(name)
        member.size = len(program)
        tar.addfile(member, io.BytesIO(program.encode()))
    return packed.getvalue()


@pytest.fixture
def converge(host):
    for folder in ("/run/systemd/system", "/var/cache"):
        host.mkdir(folder)
    host.script("systemd-analyze", "[ $3 = daily ] && echo 'Normalized form: *-*-* 00:00:00'")
    shown = "LoadState=loaded\nNeedDaemonReload=yes"
    host.script("systemctl", f'echo "$*" >> {host.bin}/systemctl.calls; echo "{shown}"')

    def apply(content, pinned=None, **changes):
        request = {
            **{name: {} for name in ("databases", "scan")},
            **dict.fromkeys(("received", "server_ca", "token"), ""),
            "version": "0.70.0",
            "url": "https://mirror.example",
            "schedule": "daily",
            **changes,
            "pins": [hashlib.sha256(pinned or content).hexdigest()],
        }
        run = role_run(host, "image_scan")
        enforce.converge(run, request, lambda _url: io.BytesIO(content))
        return run

    return apply


GOOD = archive("trivy", "#!/bin/sh\necho Version: 0.70.0\n")


@pytest.mark.parametrize(
    ("content", "changes", "said"),
    [
        (archive("trivy", "#!/bin/sh\n> $0.ran\n"), {"pinned": GOOD}, "not in image_scan_trivy_sha256"),
        (GOOD, {"version": "0.71.0"}, "does not hold Trivy 0.71.0"),
        (archive("../trivy", ""), {}, "no file named trivy"),
        (b"a page", {}, "no archive of Trivy"),
        (GOOD, {"schedule": "often"}, "image_scan_schedule"),
    ],
    ids=["digest", "version", "member", "format", "schedule"],
)
def test_what_is_refused_is_neither_run_nor_left_on_the_host(host, converge, content, changes, said):
    with pytest.raises(Refused, match=said):
        converge(content, **changes)
    assert (host.names(state.PROGRAMS) or [], host.exists(state.SETTINGS)) == ([], False)


def test_systemd_is_not_reloaded_under_a_gpu_container(host, converge):
    host.process(50, "train", holds=["/dev/nvidia0"], cgroup=f"/docker-{'c' * 64}.scope")
    assert {note["kind"] for note in converge(GOOD).notes} == {"deferred"}
    assert "daemon-reload" not in host.calls("systemctl")
    host.delete("/proc/50")
    assert converge(GOOD).changes[0] == "systemctl daemon-reload"


def test_harden_sends_no_database_that_has_no_room(converge):
    run = converge(GOOD, databases={"db": ["2030-03-03T00:00:00Z", 1]}, scan={"keep_free_percent": 100})
    assert ([note["kind"] for note in run.notes], "install Trivy 0.70.0" in run.changes) == (["left_out"], True)


def stopped_or_moved(host, what):
    if what.startswith("/"):
        host.mkdir(what)
    elif " " in what:
        host.process(90, what.split()[0], arguments=what.split()[1:])
    else:
        host.script(what, "")


@pytest.mark.parametrize(
    "what", ["containerd", "podman", "crio -d", "containerd -a /k.sock", "/var/lib/k0s/containerd"]
)
def test_a_runtime_whose_store_is_not_found_is_a_gap(host, what):
    assert list_images(host) == ([], [])
    stopped_or_moved(host, what)
    assert len(list_images(host).gaps) == 1


def test_stores_are_found_where_their_settings_put_them(host):
    host.script("podman", "")
    host.put("/etc/containers/storage.conf", '[storage]\ngraphroot = "/raid/pods"\n')
    host.put("/raid/pods/zfs-images/images.json", json.dumps([{"id": IMAGE[7:]}]))
    host.process(90, "containerd")
    host.put("/etc/containerd/config.toml", '[grpc]\naddress = "/raid/k.sock" # moved\n')
    host.put("/raid/k.sock")
    host.script("ctr", f'[ $3 = namespaces ] && echo k8s.io || printf "REF\\na:1 type {MANIFEST} 1 MiB\\n"')
    images, gaps = list_images(host)
    assert ([(each.id, each.socket) for each in images], gaps) == ([(MANIFEST, "/raid/k.sock"), (IMAGE, "")], [])


@pytest.fixture
def scan(site, monkeypatch, tmp_path):
    """One run with a stand-in for Trivy: what stopped it, and how often that has been started so far."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(scanner, "WATCH_SECONDS", 0.02)

    def run(script="echo PLANTED >&2; exit 3", is_altered=False, **changes):
        site.put(state.TRIVY, f"#!/bin/sh\necho >> $0.ran; {script}", 0o755)
        program = "other" if is_altered else state.digest_of(site.at(state.TRIVY))
        site.put(state.INSTALLED, state.render({**state.load(site.host, state.INSTALLED), "program": program}))
        settings = {"server": "", "host_database": "", "ignore_images": [], "timeout": 9, "token": "PLANTED"}
        stopped = scanner.Scanner(site.host, {**settings, "keep_free_percent": 0, **changes}).run()
        return stopped, len(site.read(f"{state.TRIVY}.ran") or "")

    return run


def test_an_altered_trivy_or_one_without_room_is_not_run(site, scan):
    write_database(site.at("/srv/trivy"))
    for changes, said in (
        ({"is_altered": True}, "was not run"),
        ({"keep_free_percent": 100}, "a copy of it would leave less than 100% free"),
        ({"keep_free_percent": 100, "host_database": "/srv/trivy"}, "a copy of Trivy's db would leave"),
    ):
        stopped, starts = scan(**changes)
        assert (said in stopped, starts) == (True, 0)
    assert scan()[1] == 1


def test_a_scan_that_fails_on_every_image_fails_and_is_not_repeated_at_once(site, scan, monkeypatch):
    assert scan() == scan() == ("no image could be scanned: Trivy exited 3: TOKEN", 1)
    os.utime(site.at(state.SETTINGS), (1, 1))
    assert scan()[1] == 2
    tomorrow = time.time() + scanner.RETRY_SECONDS
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert scan()[1] == 3


def test_a_scan_that_fails_on_some_images_says_how_many(site, scan):
    site.answers["/images/json"].append({"Id": MANIFEST, "Size": 1})
    assert scan(f"""case "$*" in *{IMAGE}) exit 3;; esac; echo '{{"SchemaVersion": 2}}' > report.json""") == (None, 2)
    found = site.findings()["image.scanning"]
    assert (found["status"], "failed on 1 of 2 images" in found["observed"]) == ("pass", True)


def store_beside_a_plain_cache(site, root="/srv/models/docker"):
    """/srv/models is encrypted."""
    site.info["DockerRootDir"] = root
    site.mkdir(root)
    mount(site, "8:48", "/var/cache")
    site.put(f"{state.CACHE}/fanal/fanal.db")
    return f"{root}/{workplace.NAME}"


def test_a_scan_copies_an_encrypted_image_only_to_its_own_volume(site, scan):
    folder = store_beside_a_plain_cache(site)
    stopped, starts = scan()
    assert ("may not yet copy them" in stopped, starts, site.names(state.CACHE)) == (True, 0, ["db"])
    site.mkdir(folder)
    assert scan('echo "$PWD $*" > $0.given')[1] == 1
    places = [word.rpartition("=")[2] for word in site.read(f"{state.TRIVY}.given").split() if site.root in word]
    places += [os.environ["TMPDIR"], os.environ["HOME"]]
    assert {place for place in places if not place.startswith(site.path(folder))} == {
        f"unix://{site.path('/var/run/docker.sock')}"
    }
    assert (len(places), site.names(state.CACHE)) == (6, ["db"])


def test_encrypted_images_with_no_place_for_their_copy_are_not_scanned(site, scan):
    store_beside_a_plain_cache(site, "/srv/models/a name that no unit takes")
    stopped, starts = scan()
    assert ("a scan would copy its images off it" in stopped, starts) == (True, 0)


def test_a_scan_is_ended_when_a_job_fills_the_disk(site, scan, monkeypatch):
    disk = shutil.disk_usage("/")._replace(total=1000)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _path: disk._replace(free=240 if site.exists(f"{state.TRIVY}.ran") else 900)
    )
    stopped, _starts = scan("/bin/sleep 20; > $0.ended", keep_free_percent=25)
    assert ("its scan was ended" in stopped, site.exists(f"{state.TRIVY}.ended")) == (True, False)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"source": "database"}, "needs image_scan_database or image_scan_host_database"),
        ({"source": "server", "server": "http://trivy.example"}, "must be https"),
        ({"source": "server", "server": "https://me:PLANTED@trivy.example"}, "no password"),
        ({"source": "database", "database": "d", "server": "https://trivy.example"}, "would ignore it"),
        ({"source": "database", "database": "d", "remove": "true"}, "image_scan_remove is true"),
        ({"trivy_version": "0.69.4"}, "malware"),
        ({"trivy_version": "latest"}, "0.63.0 or later"),
        ({"trivy_sha256": []}, "64 digits"),
        ({"trivy_source": "http://mirror.example"}, "https://"),
        ({"keep_free_percent": "100"}, "from 0 to 99"),
    ],
)
def test_a_bad_policy_is_refused(variables, said):
    (problem,) = problems(**{f"image_scan_{name}": value for name, value in variables.items()})
    assert (said in problem, "PLANTED" in problem) == (True, False), problem


def test_the_servers_token_is_not_stored():
    stored = policy(
        image_scan_source="server", image_scan_server="https://t.example", image_scan_server_token="PLANTED"
    )
    assert "PLANTED" not in json.dumps(stored.values)

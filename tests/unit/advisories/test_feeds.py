"""The refresh from OSV: its formats, what it refuses, its downloads, and what it tells."""

import base64
import contextlib
import copy
import datetime
import gzip
import io
import json
import shutil
import ssl
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories import (
    cvss,
    feeds,
    news,
    osv,
    table,
    tracker,
)
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.advisories.exposure import Advisories
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from hypothesis import given
from hypothesis import strategies as st
from support import release
from support.authorities import Authority
from support.fakes import ansible, policy
from support.feeds import DAY, affected, filler, record, take, write_zip

from tools.advisories import renew

RUNC, CONTAINERD = "github.com/opencontainers/runc", "github.com/containerd/containerd"
DOCKER, MOBY = "github.com/docker/docker", "github.com/moby/moby/v2"


def debian(day=DAY, count=10):
    flaws = [
        record(f"DEBIAN-CVE-2090-{1000 + each}", affected("Debian:12", "linux", f"6.1.{40 + each}-1"), day=day)
        for each in range(count)
    ]
    return [*flaws, *filler("Debian:12", day)]


@pytest.fixture
def target(tmp_path):
    return tmp_path / "table.json"


def as_tar(records, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for each in records:
            info, content = tarfile.TarInfo(f"./osv/{each['id']}.json"), json.dumps(each).encode()
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def in_folder(path, records, encoding="utf-8"):
    (path / "deep/.git").mkdir(parents=True)
    (path / "deep/.git/index.json").write_text("not JSON")
    (path / "._fork.json").write_bytes(b"\0\5")
    for each in records:
        (path / f"deep/{each['id']}.json").write_text(json.dumps(each, indent=1).replace("\n", "\r\n"), encoding)


FORMS = {
    "zip": write_zip,
    "folder": in_folder,
    "folder from Windows": lambda path, records: in_folder(path, records, "utf-16"),
    "folder of archives": lambda path, records: (
        path.mkdir(),
        write_zip(path / "all (1).zip", records),
        (path / "manifest.json").write_text("{}"),
    ),
    "list": lambda path, records: path.write_text(json.dumps(records), "utf-8-sig"),
    "answer of the API": lambda path, records: path.write_bytes(gzip.compress(json.dumps({"vulns": records}).encode())),
    **{
        f"tar {kind}": lambda path, records, kind=kind: path.write_bytes(as_tar(records, f"w:{kind}"))
        for kind in ("", "gz", "xz", "bz2")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_feed_gives_the_same_part(tmp_path, target, form):
    FORMS[form](tmp_path / "feed", debian(count=2))
    assert take(target, tmp_path / "feed").refusals == []
    part = table.load(target)["distributions"]["debian:12"]
    assert (part["as_of"], part["packages"]) == (DAY, {"linux": {"<6.1.40-1": "0", "<6.1.41-1": "1"}})
    assert part["flaws"] == [f"CVE-2090-100{each} {DAY} - 0.0" for each in (0, 1)]


@pytest.mark.parametrize("form", ["zip", "list", "tar ", "tar gz", "tar xz", "tar bz2"])
def test_a_feed_that_is_cut_anywhere_is_not_taken(tmp_path, target, form):
    path = tmp_path / "feed"
    FORMS[form](path, [*filler("Debian:12"), *debian(count=30)[:30]])
    whole = path.read_bytes()
    # A plain archive has lost nothing once its first block of zeros is there.
    end = len(whole.rstrip(b"\0")) if form == "tar " else len(whole)
    for size in {*range(0, end, 1024), *range(0, end, end // 20), end - 5, end - 1}:
        path.write_bytes(whole[:size])
        assert (bool(take(target, path).refusals), target.exists()) == (True, False), size


BAD = {
    "older": (debian("2090-01-09"), "it ends on 2090-01-09"),
    "empty": ([], "it holds no CSAF bulletin"),
    "partial": (debian("2090-02-01", count=5), "looks incomplete"),
    "an extract": (debian("2090-02-01")[:10], "only 10 of the release's records"),
    "with no kernel": (filler("Debian:12", "2090-02-01"), "no record on the kernel"),
    "from the future": (debian("2099-01-01"), "has a date up to today"),
    "of other things": (filler("PyPI"), "no OSV record of Go or of a supported distribution"),
    "with an escape": (
        [*debian(), record("X-1", affected("Debian:12", "sudo", "1\x1b[2J"))],
        "X-1.json cannot be read",
    ),
    "misshapen": ([*debian(), record("X-1", {"package": {"ecosystem": "Debian:12"}})], "it lacks 'name'"),
    "of another publisher": (
        [{"id": "1", "document": {"title": "", "tracking": {}, "publisher": {"name": "Red Hat"}}}],
        "OSV feed",
    ),
}


@pytest.mark.parametrize("flaw", BAD)
def test_a_bad_feed_leaves_a_good_table_as_it_is(tmp_path, target, flaw):
    take(target, write_zip(tmp_path / "good.zip", debian()))
    before = target.read_bytes()
    (refusal,) = take(target, write_zip(tmp_path / "bad.zip", BAD[flaw][0])).refusals
    assert (BAD[flaw][1] in refusal, target.read_bytes()) == (True, before), refusal


def test_what_is_withdrawn_goes_and_a_bad_feed_holds_no_other_back(tmp_path, target):
    take(target, write_zip(tmp_path / "good.zip", debian()))
    later = debian("2090-02-01")
    later[:6] = [{**each, "withdrawn": "2090-02-01T00:00:00Z"} for each in later[:6]]
    assert len(take(target, write_zip(tmp_path / "bad.zip", []), write_zip(tmp_path / "good.zip", later)).refusals) == 1
    assert len(table.load(target)["distributions"]["debian:12"]["flaws"]) == 4


@pytest.mark.parametrize(
    ("content", "limit", "words"),
    [
        ("[" * 100_000, 1 << 20, "not JSON"),
        ("[" + "0," * 600 + "0]", 1000, "larger than"),
        ("<html>", 1000, "not JSON"),
    ],
    ids=["deep", "large", "a proxy's page"],
)
def test_a_document_past_a_limit_is_refused(tmp_path, target, monkeypatch, content, limit, words):
    monkeypatch.setattr(feeds, "MAX_DOCUMENT_BYTES", limit)
    (tmp_path / "feed").write_text(content)
    assert words in take(target, tmp_path / "feed").refusals[0]


def test_a_few_records_on_another_release_neither_count_nor_fail(tmp_path, target):
    done = take(
        target,
        write_zip(tmp_path / "all.zip", [*debian(), record("DSA-1", affected("Debian:13", "linux", "6.12.1-1"))]),
    )
    assert (done.refusals, list(done.content["distributions"])) == ([], ["debian:12"])


def test_a_mirrors_feeds_can_be_told_apart():
    names = [feeds.named(f"https://127.0.0.1/PLANTED/{each}/all.zip")[0].name for each in ("Debian", "Go", "PLANTED")]
    assert [name.rpartition("...")[2] for name in names] == ["/Debian/all.zip", "/Go/all.zip", "/all.zip"]


def test_a_host_that_a_feed_clears_is_named(site, tmp_path, target):
    take(target, write_zip(tmp_path / "all.zip", debian(count=1)))
    lines = list(
        news.hits([evidence.parse(json.dumps(site.record()))], target, site.policy["gpusec_advisories_file"], DAY)
    )
    assert "Cleared by the feed, and not by a patch: kernel.advisories on node" in " ".join(lines)


def standing(tmp_path, ecosystem, records, source, version):
    kernel = record("BASE-1", affected(ecosystem, "kernel", "1"))
    done = take(tmp_path / "table.json", write_zip(tmp_path / "all.zip", [*records, kernel, *filler(ecosystem)]))
    ((name, part),) = done.content["distributions"].items()
    found = tracker.Tracker(part, name, DAY).standing(source, version)
    return tracker.named(found.lacking), found.fix, tracker.named(found.unfixed)


def test_ubuntus_archives_and_notices(tmp_path):
    free, paid, fips = "Ubuntu:24.04:LTS", "Ubuntu:Pro:24.04:LTS", "Ubuntu:Pro:FIPS-updates:24.04:LTS"
    records = [
        record(
            "UBUNTU-CVE-2090-1001",
            affected(free, "sudo", "1-2"),
            affected(paid, "sudo", "1-9+esm1"),
            severity=[{"type": "Ubuntu", "score": "high"}],
        ),
        record(
            "UBUNTU-CVE-2090-1002",
            affected(free, "sudo", None),
            affected(paid, "sudo", "1-3+esm1"),
            affected(fips, "sudo", "1-9+Fips1"),
        ),
        record("UBUNTU-CVE-2090-1003", affected(paid, "sudo", None), affected("Ubuntu:20.04:LTS", "sudo", "9")),
        record("UBUNTU-CVE-2090-1004", affected(free, "glibc", "5")),
        record("USN-1-1", affected(free, "sudo", "1-8"), upstream=["UBUNTU-CVE-2090-1001", "CVE-2090-1004"]),
        record("LSN-1-1", affected(paid, "sudo", "7"), upstream=["CVE-2090-1005"]),
    ]
    assert standing(tmp_path, free, records, "sudo", "1-1") == (
        "CVE-2090-1001 (high), CVE-2090-1002",
        "1-3+esm1",
        "CVE-2090-1003",
    )


@pytest.mark.parametrize(
    "ecosystem", ["AlmaLinux:9", "Rocky Linux:9", "Red Hat:enterprise_linux:9::baseos", "Red Hat:enterprise_linux:10.2"]
)
def test_errata_by_rpms_order_with_the_worst_first(tmp_path, ecosystem):
    records = [
        record(
            "XLSA-1", affected(ecosystem, "runc", "4:1.2-1.el9_4"), related=["CVE-2090-1002"], summary="Moderate: runc"
        ),
        record(
            "XLSA-2", affected(ecosystem, "runc", "4:1.10-1.el9"), upstream=["CVE-2090-1001"], summary="Important: runc"
        ),
        record(
            "XLSA-3", affected(ecosystem, "runc", "3:9-1"), affected("Red Hat:rhel_eus:9.4::baseos", "runc", "5:1-1")
        ),
        record("XLBA-4", affected(ecosystem, "runc", "5:1-1")),
    ]
    assert standing(tmp_path, ecosystem, records, "runc", "4:1.2-1.el9") == (
        "CVE-2090-1001 (high), CVE-2090-1002 (medium)",
        "4:1.10-1.el9",
        "",
    )


@pytest.mark.parametrize(
    ("vector", "score"),
    [
        ("AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H", 9.8),
        ("AV:A/AC:L/PR:L/UI:N/S:C/C:N/I:N/A:H", 6.8),
        ("AV:L/AC:L/PR:N/UI:R/S:U/C:N/I:N/A:H", 5.5),
        ("AV:N", 0),
    ],
)
def test_a_score(vector, score):
    assert cvss.score(f"CVSS:3.1/{vector}") == score


@pytest.mark.parametrize("moment", ["2090-01-10", "2090-01-10T23:59:59.123456789Z", "2090-01-09T20:00:00-04:00"])
def test_a_records_day_is_in_utc(moment):
    assert osv.day({"modified": moment}, "modified") == DAY


@given(st.sets(st.integers(0, 60), min_size=1))
def test_a_set_of_flaws_survives_the_table(places):
    part = {
        "as_of": DAY,
        "flaws": [f"{each} {DAY} - 0" for each in range(61)],
        "packages": {"a": {"*": tracker.packed(places)}},
    }
    assert {int(each.id) for each in tracker.Tracker(part, "debian:12", DAY).standing("a", "1").unfixed} == places


@pytest.mark.parametrize("spans", [{"1.0": "0"}, {"<1": "1"}, {"<1": "0-99999999999"}, {"<1": 0}, ["<1"]])
def test_a_damaged_part_judges_nothing(spans):
    part = {"as_of": DAY, "flaws": [f"CVE-2090-1000 {DAY} - 0"], "packages": {"a": spans}}
    with pytest.raises(Unreadable, match="damaged"):
        tracker.Tracker(part, "debian:12", DAY).standing("a", "2")


def go(name, *entries, cve="CVE-2090-1000", **more):
    return record(name, *(affected("Go", *each) for each in entries), aliases=[cve], **more)


def exposed(tmp_path, records, product, versions):
    take(tmp_path / "table.json", write_zip(tmp_path / "go.zip", [*records, *filler("Go")]))
    advisories = Advisories(table.load(tmp_path / "table.json"), product, "2091-01-01")
    found = {version: advisories.exposure(version) for version in versions}
    return [
        version + "?" * ("CVE-2090-1000" not in each.cves)
        for version, each in found.items()
        if "CVE-2090-1000" in each.cves + each.possible_cves
    ]


def test_each_range_of_a_runtime_is_exact(tmp_path):
    records = [go("GHSA-1", (CONTAINERD, "1.7.40"), (f"{CONTAINERD}/v2", "2.0.20", ("2.3.0-beta.0", "2.4.9")))]
    versions = ["1.7.39", "1.7.40", "2.0.19", "2.0.20", "2.2.1", "2.3.0", "2.4.8", "2.4.9"]
    assert exposed(tmp_path, records, "containerd", versions) == ["1.7.39", "2.0.19", "2.3.0", "2.4.8"]
    assert table.load(tmp_path / "table.json")["products"]["containerd"]["as_of"] == DAY


def test_githubs_record_comes_before_gos_and_a_withdrawn_one_goes(tmp_path):
    loose = {**go("GO-1", (RUNC, None)), "aliases": ["CVE-2090-1000", "GHSA-1"]}
    assert exposed(tmp_path, [loose], "runc", ["1.5.8", "1.5.9"]) == ["1.5.8", "1.5.9"]
    exact = go("GHSA-1", (RUNC, "1.5.9"))
    assert exposed(tmp_path, [loose, exact], "runc", ["1.5.8", "1.5.9"]) == ["1.5.8"]
    assert exposed(tmp_path, [{**each, "withdrawn": DAY} for each in (loose, exact)], "runc", ["1.5.8"]) == []


def test_a_docker_fix_with_no_version_of_the_engine_is_in_doubt_until_a_later_fix(tmp_path):
    unplaced, versions = (
        go("GHSA-1", (DOCKER, None), (MOBY, "2.0.0-beta.40"), day="2090-01-01"),
        ["28.5.2", "29.50.0", "29.60.0"],
    )
    assert exposed(tmp_path, [unplaced], "docker", versions) == ["28.5.2", "29.50.0?", "29.60.0?"]
    later = go("GHSA-2", (DOCKER, None), (MOBY, "2.0.0-beta.50"), cve="CVE-2090-1001")
    later["affected"][0]["database_specific"] = {"last_known_affected_version_range": "< 29.60.0"}
    assert exposed(tmp_path, [unplaced, later], "docker", versions) == ["28.5.2", "29.50.0?"]


@pytest.mark.parametrize("flaw", ["lacks a record", "an extract", "older"])
def test_a_doubtful_feed_of_go_loses_no_row_and_moves_no_date(tmp_path, target, flaw):
    first, second = go("GHSA-1", (RUNC, "1.5.9")), go("GHSA-2", (RUNC, "1.5.7"), day="2090-02-01")
    take(target, write_zip(tmp_path / "go.zip", [first, *filler("Go")]))
    before = copy.deepcopy(table.load(target)["products"]["runc"])
    records = {
        "lacks a record": [second, *filler("Go")],
        "an extract": [first, second],
        "older": [go("GHSA-1", (RUNC, "1.5.1"), day="2090-01-01"), *filler("Go", "2090-01-01")],
    }
    assert any(
        each.startswith("runc keeps its date")
        for each in take(target, write_zip(tmp_path / "go.zip", records[flaw])).warnings
    )
    after = table.load(target)["products"]["runc"]
    assert (after["as_of"], [row for row in before["advisories"] if row not in after["advisories"]]) == (DAY, [])


def test_the_table_of_the_first_release_opens_whole_and_is_brought_up_to_date(tmp_path, target):
    shutil.copy(next(release.collections_path().rglob("advisories/table.json")), target)
    old = json.loads(target.read_text())
    assert (old["schema_version"], table.load(target)) == (1, old)
    assert Advisories(table.load(target), "nvidia_cuda", DAY).exposure("12.8").cves
    take(target, write_zip(tmp_path / "all.zip", debian()))
    new = table.load(target)
    assert (new["schema_version"], list(new["products"])) == (2, list(table.PRODUCTS))
    assert all(
        row in new["products"][name]["advisories"]
        for name, part in old["products"].items()
        for row in part["advisories"]
    )


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        content, how = self.server.content, self.path.split("/")[1]
        is_allowed = self.headers["Authorization"] == "Basic " + base64.b64encode(b"ann:PLANTED").decode()
        self.send_response(
            {"gone": 404, "moved": 302, "plain": 302, "closed": 200 if is_allowed else 403}.get(how, 200)
        )
        self.send_header("Location", f"{self.server.plain if how == 'plain' else ''}/whole/all.zip")
        if how != "unmeasured":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(content[:-30] if how in ("cut", "unmeasured") else content)

    def log_message(self, *_args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its address, less the scheme."""
    authority = Authority(tmp_path / "ca")
    identity, context = authority.issue("feed", "IP:127.0.0.1"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    secure, plain = (ThreadingHTTPServer(("127.0.0.1", 0), Publisher) for _each in range(2))
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    for each in (secure, plain):
        each.content, each.plain = (
            write_zip(tmp_path / "served.zip", debian()).read_bytes(),
            f"http://127.0.0.1:{plain.server_port}",
        )
        threading.Thread(target=each.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.cert))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield f"127.0.0.1:{secure.server_port}"
    for each in (secure, plain):
        each.shutdown()
        each.server_close()


@pytest.mark.parametrize(
    "url",
    [
        "https://{}/whole/PLANTED/all.zip?key=PLANTED",
        "https://{}/moved/all.zip",
        "https://ann:PLANTED@{}/closed/all.zip",
    ],
)
def test_a_download_shows_progress_and_no_secret(server, target, monkeypatch, url):
    monkeypatch.setattr(feeds, "PROGRESS_SECONDS", 0)
    shown = []
    assert len(list(feeds.documents(*feeds.named(url.format(server)), shown.append))) == len(debian())
    assert ("downloaded" in shown[0], "read 98%, 59 documents" in shown[-1]) == (True, True)
    assert take(target, url.format(server)).as_of["debian:12"] == DAY
    assert "PLANTED" not in repr([shown, target.read_text(), policy(gpusec_advisories_feeds=[url]).values])


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("cut", "broke off"),
        ("unmeasured", "cut short"),
        ("gone", "Not Found"),
        ("closed", "Forbidden"),
        ("plain", "not https"),
        ("untrusted", "certificate"),
    ],
)
def test_a_download_that_fails_writes_nothing(server, target, monkeypatch, how, words):
    if how == "untrusted":
        monkeypatch.delenv("SSL_CERT_FILE")
    (refusal,) = take(target, f"https://{server}/{how}/all.zip?key=PLANTED").refusals
    assert (words in refusal, "PLANTED" in refusal, target.exists()) == (True, False, False), refusal


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("http://a:PLANTED@127.0.0.1/all.zip", "use https"),
        ("https://a:PLANTED/b@127.0.0.1/", "malformed"),
        ("ubunto", "Did you mean ubuntu"),
    ],
)
def test_a_bad_name_of_a_feed_is_refused_before_any_is_read(name, words):
    with pytest.raises(Invalid, match=words) as refused:
        feeds.named(name)
    assert "PLANTED" not in str(refused.value)


def test_the_playbook_tells_what_is_new_and_who_is_hit(site, tmp_path, target):
    evidence.save(tmp_path / "audit", site.record())
    today = evidence.now()[:10]
    write_zip(tmp_path / "debian.zip", debian(today, count=1000))
    (tmp_path / "broken.zip").write_bytes(b"PK")
    (tmp_path / "hosts").write_text("node\n[all:vars]\ngpusec_advisories_file=table.json\ngpusec_report_from=audit\n")

    def run(*options):
        return ansible(
            tmp_path, "-i", "hosts", "gpusec.hardening.refresh_advisories", *options, env={"PATH": "/usr/bin:/bin"}
        )

    done = run("-e", "gpusec_advisories_feeds=debian.zip", "--check")
    assert (done.returncode, target.exists()) == (0, False), done.stdout
    assert f"Debian 12 {today} 1000 new: CVE-2090-1999," in done.said
    assert "kernel.advisories (new) on node linux 6.1.38-2 lacks Debian 12's fixes for 1000 flaws" in done.said
    assert "and 992 more. The lowest safe version is 6.1.1039-1" in done.said
    done = run("-e", "gpusec_advisories_feeds=broken.zip,debian.zip")
    assert (
        done.returncode,
        "broken.zip was not taken" in done.said,
        "debian:12" in table.load(target)["distributions"],
    ) == (2, True, True)
    done = run("-e", "gpusec_advisories_feeds=debian.zip")
    assert ("changed=0" in done.said, "kernel.advisories on node" in done.said) == (True, True), done.stdout


def test_a_release_is_held_up_by_what_is_still_old(tmp_path, target):
    shutil.copy(table.SHIPPED, target)
    records = [go("GHSA-1", (RUNC, "1.5.9"), (CONTAINERD, "1.7.40"), (DOCKER, "29.50.0")), *filler("Go")]
    (problem,) = renew(target, [str(write_zip(tmp_path / "go.zip", records))], datetime.date.fromisoformat(DAY))
    assert ("rocm" in problem, "runc" in problem, table.load(target)["products"]["runc"]["as_of"]) == (True, False, DAY)
    assert (
        "no distribution's part"
        in renew(target, [str(write_zip(tmp_path / "all.zip", debian()))], datetime.date.fromisoformat(DAY))[0]
    )
    assert not table.load(target)["distributions"]

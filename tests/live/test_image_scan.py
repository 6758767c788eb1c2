"""The real Trivy, on images that the host's own Docker and containerd hold. The tests share one host, in their order."""

import contextlib
import hashlib
import http.client
import json
import os
import ssl
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.image_scan import state, workplace
from support.authorities import Authority
from support.nodes import Node, changed, said
from support.trivy import ADVISORIES, write_database

from lab import hosts
from lab.common import CONTROLLER, wait_for

TRIVY = os.environ.get("GPUSEC_TRIVY")
pytestmark = pytest.mark.skipif(not TRIVY, reason="Trivy is installed by micromamba, which is not on PATH")
ARCHIVE = state.archive_names("0.70.0")[os.uname().machine]
SERVICE = f"{state.UNIT}.service"
SERVER_PORT, PROXY_PORT = 4954, 4955
# The host's real package database, a Python package, and a Java archive for which there is no database.
MAKE_IMAGES = """
set -e
for name in trainer patched; do
  mkdir -p /tmp/$name/bin /tmp/$name/lib/torch.dist-info
  cp /bin/busybox /tmp/$name/bin
done
python3 -m zipfile --create /tmp/trainer/lib/profiler.jar /etc/debian_version
cp -L --parents /etc/os-release /etc/debian_version /var/lib/dpkg/status /tmp/trainer
printf 'Name: torch\\nVersion: 2.5.1\\n' > /tmp/trainer/lib/torch.dist-info/METADATA
printf 'Name: torch\\nVersion: 2.6.0\\n' > /tmp/patched/lib/torch.dist-info/METADATA
for name in trainer patched; do tar -C /tmp/$name -c . | docker import --change 'ENV KEY=PLANTED' - $name; done
"""
# A container has no dm-crypt, so its sysfs is made to say so of Docker's folder. The cache moves to another file system.
AS_IF_ENCRYPTED = f"""
set -e
cp -a {state.CACHE} /tmp/cache
for folder in /sys/dev/block /sys/class/block {state.CACHE}; do mount -t tmpfs -o mode=700 none $folder; done
cp -a /tmp/cache/. {state.CACHE}
mkdir -p /sys/class/block/dm-9/dm; echo CRYPT-LUKS2-1-docker > /sys/class/block/dm-9/dm/uuid
ln -s ../../class/block/dm-9 /sys/dev/block/$(findmnt --noheadings --raw -o MAJ:MIN --target /var/lib/docker | tail -n 1)
"""
# Each has a clean Python package too. The files that give its system, and why that cannot be judged.
PACKAGES = {"var/lib/dpkg/status": "Package: openssl\nStatus: install ok installed\nVersion: 1.0-1\n\n"}
UNJUDGED = {
    "emptied": ({"etc/debian_version": "13.1\n"}, "list of packages was removed"),
    "nameless": (PACKAGES, "does not know their distribution"),
    "sid": ({**PACKAGES, "etc/debian_version": "forky/sid\n"}, "no advisories for debian forky/sid"),
    "ended": ({**PACKAGES, "etc/debian_version": "9.1\n"}, "debian 9.1 has ended"),
    "arch": ({"usr/lib/os-release": "ID=arch\n"}, "does not know their distribution"),
    "nix": ({"nix/store/abc-glibc-2.40/lib/libc.so.6": "ELF"}, "does not know their distribution"),
    "fedora": ({"etc/os-release": "ID=fedora\nVERSION_ID=42\n"}, "no advisories for fedora"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trivy")


@pytest.fixture(scope="module")
def node(folder):
    with tarfile.open(folder / ARCHIVE, "w:gz", compresslevel=0) as archive:
        archive.add(TRIVY, "trivy")
    started = Node(
        hosts.start("scanned", release="debian13"),
        image_scan_source="database",
        image_scan_database=write_database(folder / "database"),
        image_scan_trivy_source=str(folder),
        image_scan_trivy_sha256=[state.digest_of(folder / ARCHIVE)],
        image_scan_keep_free_percent=0,
    )
    started.lab.as_root(MAKE_IMAGES)
    yield started
    hosts.running()["scanned"].remove()


class Proxy(BaseHTTPRequestHandler):
    """TLS before `trivy server`, as a site has it. It is also a mirror that serves the wrong archive."""

    def do_GET(self):
        status, body, kind = 200, b"another program", "application/gzip"
        if not self.path.endswith(ARCHIVE):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", SERVER_PORT)) as server:
                sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
                headers = {name: value for name, value in self.headers.items() if name != "Accept-Encoding"}
                server.request(self.command, self.path, sent, headers)
                answer = server.getresponse()
                status, body, kind = answer.status, answer.read(), answer.headers["Content-Type"]
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_arguments):
        pass


@pytest.fixture(scope="module")
def authority(folder):
    made = Authority(folder / "tls")
    identity, context = made.issue("trivy", f"IP:{CONTROLLER}"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    with ThreadingHTTPServer((CONTROLLER, PROXY_PORT), Proxy) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        yield made
        proxy.shutdown()


def harden(node, *options, **variables):
    return node.run("harden", "--tags=image_scan", *options, **variables)


def scan(node):
    """Wait for a scan that harden started, since a start would only join it, and run one more."""
    node.wait_until(f"! systemctl list-jobs | grep {SERVICE}", 240)
    node.host.run(f"systemctl start {SERVICE}")
    return json.loads(node.sh(f"cat {state.LAST_SCAN}"))


def result(node, image):
    return json.loads(node.sh(f"cat {state.result_path(node.sh(f'docker images --no-trunc --quiet {image}'))}"))


def findings(done, node):
    found = done.findings(node.name)
    return {name[6:]: (each["status"], each["observed"]) for name, each in found.items() if name.startswith("image.")}


def test_check_mode_and_an_archive_that_is_not_pinned_change_nothing(node, authority):
    node.write("/etc/ssl/certs/ca-certificates.crt", authority.cert.read_text())
    before = node.fingerprint()
    checked = harden(node, "--check", "--diff")
    assert (changed(checked), "+OnCalendar=*-*-* *:00:00" in checked.output) == (1, True)
    assert findings(checked, node)["database"] == ("unknown", "there is no vulnerability database")
    refused = node.try_to("harden", "--tags=image_scan", image_scan_trivy_source=f"https://{CONTROLLER}:{PROXY_PORT}")
    assert f"digest {hashlib.sha256(b'another program').hexdigest()}, which is not in" in said(refused)
    assert (refused.status, node.fingerprint()) == (2, before)
    node.sh("rm /etc/ssl/certs/ca-certificates.crt")


def test_trivy_finds_what_an_image_holds_on_a_busy_host_and_a_second_run_changes_nothing(node):
    node.sh("docker run --detach --name job patched /bin/busybox sleep 9000")
    job = node.sh("docker inspect --format '{{.State.Pid}}' job")
    harden(node)
    assert scan(node)["error"] is None
    again = harden(node)
    found = findings(again, node)
    assert found["vulnerabilities"] == ("fail", "trainer:latest has 1 critical, 1 high (CVE-2099-0001, CVE-2099-0004)")
    assert (found["scanning"][0], found["database"][0], changed(again)) == ("pass", "pass", 0)
    assert ["CVE-2099-0002", "high", False] in result(node, "trainer")["findings"]
    assert not any("PLANTED" in path.read_text() for path in again.folder.rglob("*.json"))
    assert node.can(f"test -d /proc/{job}")
    assert "Reloading" not in node.sh("journalctl --boot --output=cat _PID=1")
    assert node.sh(f"journalctl --output=cat --unit={SERVICE} | grep -c trainer:latest") == "1"


def import_image(node, name, files):
    files = {**files, "lib/torch.dist-info/METADATA": "Name: torch\nVersion: 2.6.0\n"}
    writes = (f"printf %s '{text}' | install -D /dev/stdin /tmp/{name}/{path}" for path, text in files.items())
    node.sh(" && ".join([*writes, f"tar -C /tmp/{name} -c . | docker import - {name}"]))


def test_a_system_that_trivy_did_not_judge_is_a_blind_spot(node):
    for name, (files, _reason) in UNJUDGED.items():
        import_image(node, name, files)
    scan(node)
    found = {name: result(node, name) for name in (*UNJUDGED, "trainer", "patched")}
    node.sh(f"docker rmi {' '.join(UNJUDGED)}")
    assert all(reason in str(found[name].get("blind_spot")) for name, (_files, reason) in UNJUDGED.items()), found
    judged = [(found[name]["blind_spot"], found[name]["no_system"]) for name in ("trainer", "patched")]
    assert judged == [(None, False), (None, True)]
    assert [found[name]["skipped_java"] for name in ("trainer", "patched")] == [True, False]


def test_containerds_images_are_scanned_and_a_new_image_is_unknown_until_then(node):
    node.sh("docker save trainer | ctr --namespace k8s.io images import --no-unpack - && docker rmi trainer")
    waiting = findings(node.run("audit"), node)["vulnerabilities"]
    assert waiting == ("unknown", "docker.io/library/trainer:latest: it has not been scanned yet")
    scan(node)
    stored = [json.loads(line) for line in node.sh(f"cat {state.RESULTS}/*.json").splitlines()]
    assert sorted(len(each["findings"]) for each in stored) == [0, 3], stored
    node.sh("ctr --namespace k8s.io images remove $(ctr --namespace k8s.io images list --quiet)")


def test_an_image_of_an_encrypted_store_is_copied_only_to_that_store(node):
    folder = f"/var/lib/docker/{workplace.NAME}"
    node.lab.as_root(AS_IF_ENCRYPTED)
    node.sh(f"rm {state.RESULTS}/*")
    assert "may not yet copy them" in scan(node)["error"]
    harden(node)
    assert (scan(node)["error"], result(node, "patched")["findings"]) == (None, [])
    assert (node.sh(f"ls {state.CACHE}"), node.can(f"test -s {folder}/fanal/fanal.db")) == ("db", True)
    node.sh(f"umount /sys/dev/block /sys/class/block {state.CACHE}")


def test_a_damaged_database_a_full_disk_and_an_altered_trivy_give_no_result(node, folder):
    def scanned_anew(spoil, fix):
        node.sh(f"rm -f {state.RESULTS}/* && {spoil}")
        error = scan(node)["error"]
        node.sh(fix)
        return error

    database = f"{state.CACHE}/db/trivy.db"
    node.sh(f"cp -a {state.CACHE}/db /tmp/db")
    assert "Trivy exited" in scanned_anew(f"truncate --size=12288 {database}", f"cp -a /tmp/db {state.CACHE}/")
    keep = 'sed -i \'s/"keep_free_percent": [0-9]*/"keep_free_percent": {}/\' ' + state.SETTINGS
    assert "would leave less than 100% free" in scanned_anew(keep.format(100), keep.format(0))
    assert "was not run" in scanned_anew(f"echo >> {state.TRIVY}", "true")
    assert findings(node.run("audit"), node)["scanning"] == ("fail", "Trivy was altered after it was installed")


def test_a_new_database_and_schedule_reach_the_host_and_trivy_is_mended(node, folder):
    newer = [*ADVISORIES, ("CVE-2099-0005", *ADVISORIES[3][1:3], "CRITICAL", "2.7.0")]
    harden(node, image_scan_database=write_database(folder / "newer", 0, newer), image_scan_schedule="Sat 03:00")
    assert scan(node)["error"] is None
    assert result(node, "patched")["findings"] == [["CVE-2099-0005", "critical", True]]
    assert "Sat *-*-* 03:00:00" in node.sh(f"systemctl show --property=TimersCalendar {state.UNIT}.timer")


def test_a_sites_server_is_asked_over_tls_with_its_token(node, folder, authority):
    cache = write_database(folder / "server", 3)
    options = [f"--cache-dir={cache}", f"--listen=127.0.0.1:{SERVER_PORT}", "--skip-db-update", "--quiet"]
    server = subprocess.Popen([TRIVY, "server", *options], env={"TRIVY_TOKEN": "PLANTED", "HOME": cache})
    variables = {
        "image_scan_source": "server",
        "image_scan_server": f"https://{CONTROLLER}:{PROXY_PORT}",
        "image_scan_server_token": "PLANTED",
        "image_scan_server_ca_file": str(authority.cert),
    }
    try:
        wait_for(lambda: f":{SERVER_PORT:04X} " in open("/proc/net/tcp").read(), "trivy server")  # noqa: SIM115
        (folder / "vault.json").write_text(json.dumps(variables))
        node.variables.pop("image_scan_source")
        done = harden(node, "--diff", "-vvv", f"--extra-vars=@{folder}/vault.json")
        assert "PLANTED" not in done.output
        # It passes only if the server gives the list of its packages back.
        fixed = {path: text.replace("1.0-1", "99:1-1") for path, text in PACKAGES.items()}
        import_image(node, "fixed", {**fixed, "etc/debian_version": "13.1\n"})
        assert scan(node)["error"] is None
        found = findings(node.run("audit", **variables), node)
        assert [found[name][0] for name in ("scanning", "database", "vulnerabilities")] == ["pass"] * 3, found
        assert "3 days old" in found["database"][1]
        node.sh(f"rm {state.RESULTS}/* && sed -i s/PLANTED/wrong/ {state.SETTINGS}")
        assert "invalid token" in scan(node)["error"]
        assert node.can(f"systemctl is-failed {SERVICE}")
        node.write(f"{state.PROGRAMS}/server-ca.pem", Authority(folder / "other").cert.read_text())
        assert "certificate verify failed" in scan(node)["error"]
    finally:
        server.kill()
        server.wait()


def test_the_timer_survives_a_reboot_and_all_can_be_removed(node):
    node.sh("docker rm --force job")
    node.lab.reboot()
    node.wait_until(f"systemctl is-active {state.UNIT}.timer")
    harden(node, image_scan_source="", image_scan_remove=True)
    assert node.sh("find /etc /usr/local /var/cache /var/lib/gpusec -path '*gpusec*image*'") == ""
    assert not node.can(f"systemctl is-active {state.UNIT}.timer")

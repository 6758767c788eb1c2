import hashlib
import json
import time

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.image_scan import state
from support.trivy import days_ago

VARIABLES = {"image_scan_source": "database", "image_scan_host_database": "/srv/trivy"}
IMAGE, MANIFEST = f"sha256:{'1' * 64}", f"sha256:{'2' * 64}"
METADATA = f"{state.CACHE}/db/metadata.json"
FIXABLE, UNFIXED = ["CVE-1", "high", True], ["CVE-2", "critical", False]


def scanned(*findings, age=0, **more):
    result = {"findings": findings, "blind_spot": None, "database": days_ago(age)[:19] + "Z", **more}
    return lambda s: s.put(state.result_path(IMAGE), state.render(result))


def database(age):
    return lambda s: s.put(METADATA, json.dumps({"Version": 2, "UpdatedAt": days_ago(age)}))


def last_scan(age=0, error=None, gaps=()):
    record = {"started": 1000, "finished": time.time() - age * 86400, "database": None, "error": error}
    return lambda s: s.put(state.LAST_SCAN, state.render({**record, "images": 1, "failed": 0, "gaps": gaps}))


def add(site):
    listed = {"Id": IMAGE, "RepoTags": ["trainer:1"], "RepoDigests": [f"trainer@{MANIFEST}"], "Size": 1}
    site.answers["/images/json"] = [listed]
    pin, program = site.policy["image_scan_trivy_sha256"][0], hashlib.sha256(b"trivy").hexdigest()
    site.put(state.TRIVY, "trivy")
    site.put(state.INSTALLED, state.render({"version": "0.70.0", "archive": pin, "program": program}))
    site.put(state.SETTINGS, state.render({"server": "", "token": "PLANTED"}))
    site.put(f"{state.CACHE}/db/trivy.db", "advisories")
    site.put("/run/containerd/containerd.sock")
    site.script("ctr", "")
    site.mkdir("/run/systemd/system")
    site.also_answer("systemctl", f"is-active --quiet {state.UNIT}.timer", "true")
    for change in (database(0), last_scan(), scanned(UNFIXED, ["CVE-3", "medium", True])):
        change(site)


def asking(change=lambda _site: None, **variables):
    return lambda s: (change(s), s.policy.update({f"image_scan_{name}": value for name, value in variables.items()}))


def retagged(*names):
    return lambda s: (scanned(FIXABLE)(s), s.answers["/images/json"][0].update(RepoTags=names))


def podman(site):
    site.put("/var/lib/containers/storage/overlay-images/images.json", json.dumps([{"id": "3" * 64}]))


CASES = [
    ("image.vulnerabilities", "unknown", scanned(skipped_java=True)),
    ("image.vulnerabilities", "fail", scanned(FIXABLE, skipped_java=True)),
    ("image.scanning", "fail", asking(source="")),
    ("image.scanning", "fail", asking(trivy_sha256=["a" * 64])),
    ("image.scanning", "fail", lambda s: s.put(state.TRIVY, "another")),
    ("image.scanning", "fail", lambda s: s.script("systemctl", "exit 3")),
    ("image.scanning", "fail", last_scan(error="no database")),
    ("image.scanning", "fail", last_scan(8)),
    ("image.scanning", "unknown", lambda s: s.delete(state.LAST_SCAN)),
    ("image.scanning", "unknown", lambda s: s.put(state.LAST_SCAN, "{")),
    ("image.scanning", "unknown", last_scan(gaps=["containerd does not run"])),
    ("image.database", "fail", database(8)),
    ("image.database", "pass", database(7)),
    ("image.database", "unknown", database(-3)),
    ("image.database", "unknown", lambda s: s.delete(METADATA)),
    ("image.vulnerabilities", "fail", scanned(FIXABLE, age=8)),
    ("image.vulnerabilities", "fail", asking(count_unfixed=True)),
    ("image.vulnerabilities", "fail", asking(severity="medium")),
    ("image.vulnerabilities", "pass", asking(scanned(FIXABLE), accepted=["CVE-1"])),
    ("image.vulnerabilities", "fail", retagged("registry.k8s.io/pause:3", "trainer:1")),
    ("image.vulnerabilities", "not_applicable", retagged("registry.k8s.io/pause:3")),
    ("image.vulnerabilities", "unknown", scanned(age=8)),
    ("image.vulnerabilities", "unknown", scanned(blind_spot="nothing")),
    ("image.vulnerabilities", "unknown", lambda s: s.delete(state.result_path(IMAGE))),
    ("image.vulnerabilities", "unknown", lambda s: (s.delete("/proc/20"), s.script("dockerd", ""))),
    ("image.vulnerabilities", "unknown", podman),
    ("image.vulnerabilities", "unknown", scanned(error="invalid token")),
    ("image.vulnerabilities", "unknown", scanned(["CVE-4", "unrated", True])),
    ("image.vulnerabilities", "pass", scanned(["CVE-4", "unrated", False])),
]

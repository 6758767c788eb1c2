"""The weekly comparison with the vendors' repositories, against a server in the lab."""

import contextlib
import gzip
import json
import shutil
import subprocess
import sys

import pytest
from support.fakes import REPOSITORY
from support.repositories import Tiny
from support.vendors import NEW, OLD, Mirror

EPEL = "epel/9/Everything/x86_64"


@pytest.fixture(scope="module", params=["ubuntu2604", "rhel9"])
def mirror(request):
    with contextlib.closing(Mirror(request.param)) as mirror:
        mirror.variables = {**mirror.add_nvidia(OLD, NEW), **mirror.add_rocm()}
        mirror.publish(EPEL, [Tiny(name, "1-1") for name in ("dkms", "node-exporter", "suricata", "age", "pam-u2f")])
        yield mirror


def differences(mirror, **variables):
    for index in mirror.folder.rglob("Packages"):
        index.with_suffix(".gz").write_bytes(gzip.compress(index.read_bytes()))
    options = ["--platform", mirror.platform, "--machine=x86_64", f"--epel={mirror.url}/epel"]
    argv = [
        sys.executable,
        "-m",
        "tools.vendors",
        *options,
        "--variables",
        json.dumps({**mirror.variables, **variables}),
    ]
    done = subprocess.run(argv, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    found = [line for line in done.stdout.splitlines() if not line.startswith("ok ")]
    assert (done.returncode, done.stderr) == (int(bool(found)), "")
    assert done.stdout.count("\n") == 4 + (mirror.platform == "rhel9")
    return "\n".join(found)


def test_repositories_as_the_roles_expect_them_agree(mirror):
    assert differences(mirror) == ""


def test_another_key_and_a_moved_folder_are_named(mirror):
    moved = {"rocm_stack_core_url": f"{mirror.url}/moved"}
    found = differences(mirror, nvidia_stack_key_fingerprints=[mirror.toolkit.fingerprint], **moved)
    assert ("not the pinned key" in found, "moved/rocm/gpg/packages.gpg: HTTP Error 404" in found) == (True, True)


def test_a_renamed_package_is_named(mirror):
    for path, part in {mirror.cuda: "fabricmanager", EPEL: "exporter"}.items():
        packages, _suite = mirror.published[path]
        for each in packages:
            each.name = each.name.replace(part, "renamed")
        shutil.rmtree(mirror.folder / path / "repodata", ignore_errors=True)
        for file in (mirror.folder / path).glob("*.rpm"):
            file.unlink()
        mirror.publish(path, packages)
    found = differences(mirror)
    assert "Missing: Fabric Manager" in found
    assert ("it has no node-exporter" in found) == (mirror.platform == "rhel9")

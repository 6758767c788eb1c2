"""Debian's own judge of a host's packages, on data of ours."""

import re
import shutil
import subprocess
import zlib

import pytest


def run(folder, status, flaws):
    """By binary package, the flaws that debsecan finds in this dpkg status. A flaw is an id, a source package and its fix."""
    program = shutil.which("debsecan") or pytest.skip("debsecan is not installed: run `make packages`")
    names = [f"{name},,made up" for name, _source, _fix in flaws]
    rows = [
        f"{source},{number},S ?{'F' if fix else ' '},{fix or ''}," for number, (_name, source, fix) in enumerate(flaws)
    ]
    (folder / "GENERIC").write_bytes(zlib.compress("\n".join(["VERSION 1", *names, "", *rows, "", ""]).encode()))
    (folder / "status").write_text(f"{status}\n")
    options = [f"--source=file://{folder}/", f"--status={folder}/status", "--format=simple", "--config=/dev/null"]
    said = subprocess.run([program, *options], check=True, capture_output=True, text=True).stdout
    found = {}
    for name, package in re.findall(r"(?m)^(\S+) (\S+)$", said):
        found.setdefault(package, set()).add(name)
    return found

"""Where the image scanner keeps its things, and how its records are read."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._core import files, records
from ..._core.deferred import STATE_FOLDER
from ..._core.host import Host, Unreadable

SCHEMA_VERSION = 1
UNIT = "gpusec-image-scan"
SETTINGS = "/etc/gpusec/image-scan.json"
PROGRAMS = "/usr/local/lib/gpusec/image-scan"
TRIVY = f"{PROGRAMS}/trivy"
SERVER_CA = f"{PROGRAMS}/server-ca.pem"
CACHE = "/var/cache/gpusec/images"
RECORDS = f"{STATE_FOLDER}/images"
INSTALLED = f"{RECORDS}/trivy.json"
LAST_SCAN = f"{RECORDS}/scan.json"
RESULTS = f"{RECORDS}/results"


def result_path(image_id: str) -> str:
    return f"{RESULTS}/{image_id.rpartition(':')[2]}.json"


def render(record: dict[str, Any]) -> str:
    return json.dumps({"schema_version": SCHEMA_VERSION, **record}, sort_keys=True) + "\n"


def load(host: Host, path: str) -> dict[str, Any] | None:
    return records.read(host, path, (), "Delete it, and run harden", SCHEMA_VERSION)


def load_or_forget(host: Host, path: str) -> dict[str, Any]:
    """For the writer of a record, who makes a damaged one anew."""
    try:
        return load(host, path) or {}
    except Unreadable:
        return {}


def digest_of(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return files.digest(file)
    except FileNotFoundError:
        return None


def is_intact(host: Host, program_digest: str, last_scan: Mapping[str, Any] | None) -> bool:
    """Each scan starts by checking Trivy, which is too large to read in every audit and every harden."""
    program = host.stat(TRIVY)
    was_checked = program and last_scan and not last_scan["error"] and program.st_ctime < last_scan["started"]
    return bool(was_checked) or digest_of(host.path(TRIVY)) == program_digest


def is_pinned(installed: Mapping[str, Any], version: str, pins: list[str]) -> bool:
    return installed.get("version") == version and installed.get("archive") in pins


def archive_names(version: str) -> dict[str, str]:
    """By machine, as Trivy's makers name them."""
    return {"x86_64": f"trivy_{version}_Linux-64bit.tar.gz", "aarch64": f"trivy_{version}_Linux-ARM64.tar.gz"}

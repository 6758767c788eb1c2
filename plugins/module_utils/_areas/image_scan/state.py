"""Where the image scanner keeps its things, and how its records are read."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from ..._core import records
from ..._core.deferred import STATE_FOLDER
from ..._core.host import Host, Unreadable

SCHEMA_VERSION = 1
UNIT = "gpusec-image-scan"
SETTINGS = "/etc/gpusec/image-scan.json"
PROGRAMS = "/usr/local/lib/gpusec/image-scan"
TRIVY = f"{PROGRAMS}/trivy"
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
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while piece := file.read(1 << 20):
                digest.update(piece)
    except FileNotFoundError:
        return None
    return digest.hexdigest()


def is_pinned(installed: Mapping[str, Any], version: str, pins: list[str]) -> bool:
    return installed.get("version") == version and installed.get("archive") in pins


def archive_names(version: str) -> dict[str, str]:
    """By machine, as Trivy's makers name them."""
    return {"x86_64": f"trivy_{version}_Linux-64bit.tar.gz", "aarch64": f"trivy_{version}_Linux-ARM64.tar.gz"}

"""A site's Clair reports, read on the controller for the images that a host has."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....module_utils._areas.image_scan import reports
from ....module_utils._areas.image_scan.database import utc
from ....module_utils._areas.image_scan.evidence import Clair, Images, Result
from ....module_utils._areas.image_scan.inventory import DIGEST
from ....module_utils._core.host import Unreadable, attempt
from ..._core import user_files
from ..._core.errors import Invalid
from ..._evidence import evidence

# A report does not say how old Clair's advisories were.
UPDATED = "updated.txt"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def _file_of(folder: Path, digest: str) -> Path | None:
    """The digest is the host's word, and must not lead out of the folder."""
    if not DIGEST.fullmatch(digest):
        return None
    names = (digest.partition(":")[2], digest.replace(":", "-"), digest)
    return next((folder / f"{name}.json" for name in names if (folder / f"{name}.json").exists()), None)


def _text(path: Path) -> str:
    try:
        return user_files.read_text(path, "The file")
    except Invalid as error:
        raise Unreadable(str(error)) from None


def _manifest_in_index(path: Path, digest: str, machine: str) -> str | None:
    """A host knows an image for several platforms by its index, and Clair by one manifest in that."""
    content = user_files.read_bytes(path, "The file")
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != digest:
        return None
    wanted = {"os": "linux", "architecture": ARCHITECTURES.get(machine, machine)}
    listed = json.loads(content).get("manifests", ())
    return next((str(each["digest"]) for each in listed if wanted.items() <= each.get("platform", {}).items()), None)


def _updated(folder: Path) -> str:
    if not (folder / UPDATED).exists():
        raise Unreadable(f"{folder} has no {UPDATED} with the date of Clair's last update")
    return utc(_text(folder / UPDATED))


def _result(folder: Path, digests: list[str], machine: str, accepted: set[str]) -> Result:
    if not digests:
        raise Unreadable("it came from no registry, so Clair has not seen it")
    digest = next((each for each in digests if _file_of(folder, each)), digests[0])
    path = _file_of(folder, digest)
    text = _text(path) if path else ""
    if path and (manifest := _manifest_in_index(path, digest, machine)):
        digest, path = manifest, _file_of(folder, manifest)
        text = _text(path) if path else ""
    if not path:
        raise Unreadable(f"{folder} has no report for {digest[:71]}")
    try:
        result = reports.parse_clair(text)
    except Unreadable as error:
        raise Unreadable(f"{path}: {error}") from error
    if result["manifest"] != digest:
        raise Unreadable(f"{path} is the report of another image")
    # A report that was not exported again knows no more than Clair did when it was.
    updated = attempt(_updated, folder)
    database = min(updated, evidence.moment(path.stat().st_mtime)) if isinstance(updated, str) else None
    return reports.summary({**result, "database": database}, accepted)


def for_host(probes: Mapping[str, Any], policy: Mapping[str, Any]) -> Clair:
    if policy["image_scan_source"] != "clair":
        raise Unreadable("this audit did not read Clair's reports")
    folder, accepted = Path(policy["image_scan_clair_reports"]), set(policy["image_scan_accepted"])
    try:
        found: Images = probes["images"]
        machine, images = probes["system"]["machine"], found.get("images", ())
        results = {each["id"]: attempt(_result, folder, each["digests"], machine, accepted) for each in images}
    except (*evidence.MISSHAPEN, OSError, Invalid) as error:
        raise Unreadable(f"Clair's reports cannot be matched to the host's images: {error}") from error
    return {"results": results, "database": attempt(_updated, folder)}

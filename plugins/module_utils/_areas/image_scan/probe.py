"""Evidence on the host's container images, and on what the scheduled scan found. The audit itself scans nothing."""

from __future__ import annotations

from typing import Any

from ..._core import systemd
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from . import database, reports, state
from .evidence import Images, LastScan, Result, Scanner
from .inventory import Image, list_images, stores


def _result(host: Host, image: Image, accepted: set[str]) -> Result:
    result = state.load(host, state.result_path(image.id)) or {"error": "it has not been scanned yet"}
    if "findings" not in result:
        raise Unreadable(result["error"])
    return reports.summary(result, accepted)


def _last_scan(record: dict[str, Any]) -> LastScan:
    return {
        "finished": record["finished"],
        "database": record["database"],
        "error": record["error"],
        "images": record["images"],
        "failed": record["failed"],
        "gaps": record["gaps"],
    }


def _scanner(host: Host) -> Scanner | None:
    installed, settings = state.load(host, state.INSTALLED), state.load(host, state.SETTINGS)
    program, last = host.stat(state.TRIVY), state.load(host, state.LAST_SCAN)
    if not (installed and settings and program):
        return None
    return {
        "version": installed["version"],
        "archive": installed["archive"],
        "is_intact": state.is_intact(host, installed["program"], last),
        "server": settings["server"],
        "is_scheduled": systemd.is_active(host, f"{state.UNIT}.timer"),
        "last_scan": _last_scan(last) if last else None,
    }


def _offline_database(host: Host) -> str | None:
    found = database.identity(host, state.CACHE)
    return found[0] if found else None


def images(host: Host, settings: dict[str, Any]) -> Images:
    found: Images = {"has_store": bool(stores(host))}
    if not settings["source"] or not found["has_store"]:
        return found
    listed, found["gaps"] = list_images(host)
    kept = [image for image in listed if not image.is_ignored(settings["ignore_images"])]
    found["images"] = [{"id": image.id, "names": image.names, "digests": image.digests} for image in kept]
    found["ignored"] = len(listed) - len(kept)
    if settings["source"] != "clair":
        found["results"] = {image.id: attempt(_result, host, image, set(settings["accepted"])) for image in kept}
        found["scanner"] = attempt(_scanner, host)
        found["offline_database"] = attempt(_offline_database, host)
    return found


PROBES: Probes = {"images": images}

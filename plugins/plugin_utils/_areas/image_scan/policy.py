"""The policy for image scanning."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..._core.user_files import located
from ..._policy.limits import is_plain_url
from ..._policy.values import out_of_range

# These releases were replaced by malware after their publisher's accounts were taken over.
POISONED = ("0.69.4", "0.69.5", "0.69.6")
# The first with --disable-telemetry and --skip-version-check.
OLDEST = (0, 63, 0)
LOOPBACK_URL = re.compile(r"http://(127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?/?")
RANGES = {
    "image_scan_max_age_days": (1, 3650),
    "image_scan_timeout": (10, 86_400),
    "image_scan_keep_free_percent": (0, 99),
}
# For each source, the variables of which it needs one, and those that it would ignore.
NEEDS = {"database": ("database", "host_database"), "server": ("server",), "clair": ("clair_reports",)}
IGNORES = {"database": ("server", "clair_reports"), "server": ("clair_reports",), "clair": ("server",)}
OPT_IN = {"scan container images": (("image_scan_source",), "set image_scan_source")}


def _trivy_problems(given: dict[str, Any]) -> Iterator[str]:
    version = given.get("trivy_version", "1.0.0")
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){2}", version) or tuple(map(int, version.split("."))) < OLDEST:
        yield f"image_scan_trivy_version must be {'.'.join(map(str, OLDEST))} or later, in that form, not {version[:40]!r}."
    if version in POISONED:
        yield f"image_scan_trivy_version is {version}, a release that was malware. Pin another."
    pins = given.get("trivy_sha256")
    if pins is not None:
        pins[:] = [pin.lower().removeprefix("sha256:") for pin in pins]
        if not pins or not all(re.fullmatch("[0-9a-f]{64}", pin) for pin in pins):
            yield "image_scan_trivy_sha256 must list the 64 digits that sha256sum prints, for each architecture's archive."
    source = given.get("trivy_source", "")
    if "://" in source and not is_plain_url(source):
        yield "image_scan_trivy_source must be a folder on the controller, or https://HOST/PATH with no password or query."


def _source_problems(given: dict[str, Any]) -> Iterator[str]:
    source = given.get("source", "")
    if source and all(given.get(name) == "" for name in NEEDS[source]):
        yield f"image_scan_source: {source} needs {' or '.join(f'image_scan_{name}' for name in NEEDS[source])}."
    for name in filter(given.get, IGNORES.get(source, ())):
        yield f"image_scan_{name} is set, and image_scan_source: {source} would ignore it. Empty one of them."
    if source in ("database", "server") and given.get("remove"):
        yield f"image_scan_remove is true while image_scan_source is {source}. Empty one of them."
    if given.get("database") and given.get("host_database"):
        yield "Set one of image_scan_database, on the controller, and image_scan_host_database."
    if not (given.get("host_database") or "/").startswith("/"):
        yield "image_scan_host_database must be an absolute path on the host."
    server = given.get("server")
    if server and not (is_plain_url(server) or LOOPBACK_URL.fullmatch(server)):
        yield (
            "image_scan_server must be https://HOST, with no password or query: over plain HTTP anyone between could "
            "report every image clean. Put a TLS proxy before the server, and its token in image_scan_server_token."
        )
    if not re.fullmatch(r"[!-~]*", given.get("server_token", "")):
        yield "image_scan_server_token must be the token alone, in ASCII."


def problems(policy: dict[str, Any]) -> Iterator[str]:
    given = {
        name.removeprefix("image_scan_"): value for name, value in policy.items() if name.startswith("image_scan_")
    }
    yield from _trivy_problems(given)
    yield from _source_problems(given)
    yield from out_of_range(policy, RANGES)
    if given.get("clair_reports"):
        policy["image_scan_clair_reports"] = str(located(given["clair_reports"]))

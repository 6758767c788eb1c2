"""What the scan needs from the controller's disk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ....module_utils._areas.image_scan import database
from ....module_utils._core.host import Host, Unreadable
from ..._core import certificates
from ..._core.errors import Invalid
from ..._core.user_files import located


def databases(policy: Mapping[str, Any]) -> dict[str, Any]:
    folder, is_needed = policy["image_scan_database"], policy["image_scan_source"] == "database"
    if not folder:
        return {}
    try:
        found = {kind: database.identity(Host(), str(located(folder)), kind) for kind in database.KINDS}
    except Unreadable as error:
        raise Invalid(f"image_scan_database: {error}.") from None
    if is_needed and not found["db"]:
        raise Invalid(
            f"image_scan_database: {located(folder)} has no db/trivy.db and db/metadata.json. "
            "Fill it with `trivy image --download-db-only --cache-dir FOLDER`."
        )
    return {kind: each for kind, each in found.items() if each and (is_needed or kind != "db")}


def server_ca(policy: Mapping[str, Any]) -> str:
    variable = "image_scan_server_ca_file" if policy["image_scan_server_ca_file"] else "gpusec_tls_ca_file"
    is_needed = policy["image_scan_server"] and policy[variable]
    return certificates.authorities(policy[variable], variable) if is_needed else ""


def _try_them(policy: Mapping[str, Any], _task_vars: object) -> None:
    if policy["image_scan_source"] not in ("", "clair") and not policy["image_scan_remove"]:
        databases(policy)
        if policy["image_scan_server_ca_file"]:
            server_ca(policy)


INPUTS = (_try_them,)

"""What makes a BMC's address and account valid."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from .._core.user_files import located


def _is_bmc_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_plain = "@" not in url and not (parts.query or parts.fragment) and parts.port != 0
    except ValueError:
        return False
    is_root = parts.path.rstrip("/") in ("", "/redfish/v1")
    return (
        parts.scheme == "https"
        and bool(re.fullmatch(r"[\w.:%-]+", parts.hostname or "", re.ASCII))
        and is_plain
        and is_root
    )


def account_problems(where: str, redfish: dict[str, Any]) -> Iterator[str]:
    for key in ("url", "username", "password"):
        if not redfish[key]:
            yield f"{where} needs `{key}`."
    # The value is not shown, since it may hold a password.
    if redfish["url"] and not _is_bmc_url(redfish["url"]):
        yield f"{where}.url must be https://NAME or https://NAME:PORT, with no account in it."
    if ":" in redfish["username"]:
        yield f"{where}.username cannot hold a colon."
    redfish["ca_file"] = redfish["ca_file"] and str(located(redfish["ca_file"]))

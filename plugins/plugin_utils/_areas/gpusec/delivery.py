"""Keeping bundles somewhere lasting. Copies to and from an evidence host are tasks of the role."""

from __future__ import annotations

import http.client
import shutil
import ssl
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._core.certificates import authorities
from ..._core.errors import Invalid
from ..._evidence.run import share, writing

TIMEOUT_SECONDS = 120


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirect would take the token to a place that the site did not name."""

    def redirect_request(self, *_arguments: Any, **_options: Any) -> None:
        return None


def _request(name: str, policy: Mapping[str, Any], **details: Any) -> Any:
    """`policy` has its secrets. Raises OSError, in words that hold nothing that the server said: it could echo the token."""
    request = urllib.request.Request(f"{policy['gpusec_bundle_url'].rstrip('/')}/{name}", **details)
    if policy["gpusec_bundle_token"]:
        request.add_header("Authorization", f"Bearer {policy['gpusec_bundle_token']}")
    named = policy["gpusec_bundle_ca_file"]
    try:
        trust = ssl.create_default_context(cadata=authorities(named, "gpusec_bundle_ca_file") if named else None)
    except Invalid as error:
        raise OSError(str(error).rstrip(".")) from None
    opener = urllib.request.build_opener(_NoRedirect, urllib.request.HTTPSHandler(context=trust))
    try:
        return opener.open(request, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        raise OSError(f"it answered with status {error.code}") from None
    except http.client.HTTPException as error:
        raise OSError(type(error).__name__) from None


def _put(bundle: Path, policy: Mapping[str, Any]) -> None:
    headers = {"Content-Type": "application/zip", "Content-Length": str(bundle.stat().st_size)}
    with bundle.open("rb") as file:
        _request(bundle.name, policy, data=file, headers=headers, method="PUT").close()


def download(bundle: Path, policy: Mapping[str, Any]) -> None:
    try:
        with _request(bundle.name, policy) as answer, writing(bundle) as copy:
            shutil.copyfileobj(answer, copy)
    except (OSError, http.client.HTTPException) as error:
        raise Invalid(f"{bundle.name} could not be fetched from {policy['gpusec_bundle_url']}: {error}.") from None


def _copy(bundle: Path, policy: Mapping[str, Any]) -> None:
    kept = Path(policy["gpusec_bundle_dir"]).expanduser() / bundle.name
    with bundle.open("rb") as original, writing(kept) as copy:
        shutil.copyfileobj(original, copy)
    share(kept, policy["gpusec_report_group"])


def local_folder(policy: Mapping[str, Any]) -> str:
    return "" if policy["gpusec_bundle_host"] else str(policy["gpusec_bundle_dir"])


def send(bundle: Path, policy: Mapping[str, Any]) -> list[str]:
    """Try every place, and give what went wrong. `policy` has its secrets."""
    problems = []
    for place, step in ((local_folder(policy), _copy), (policy["gpusec_bundle_url"], _put)):
        try:
            if place:
                step(bundle, policy)
        except OSError as error:
            problems.append(f"The bundle did not reach {place}: {error}.")
    return problems

"""Evidence on the GPU vendors' packages, and on the repositories that could replace them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.packages import sources
from ..._core.packages.installed import database
from ..._core.packages.sources import location
from ..._core.trust import Untrusted, list_keys
from .evidence import Source, State, Trust
from .state import driven_gpus, read_state

# A vendor's domain, also behind a caching proxy, or the layout of its repositories on any mirror.
VENDORS = re.compile(
    r"(?i)(^|[./])(nvidia\.(com|cn|github\.io)|amd\.com|radeon\.com)\.?(:[0-9]+)?/"
    r"|/(compute/cuda/repos|libnvidia-container|(rocm|amdgpu)/(apt|yum|[0-9][0-9.]*/(ubuntu|rhel|el)))/"
)


def stacks(host: Host, arguments: dict[str, Any]) -> dict[str, State]:
    extras = arguments["extra_packages"]
    return {vendor: attempt(read_state, host, vendor, extras[vendor]) for vendor in driven_gpus(host)}


def _fingerprints(host: Host, source: sources.Source) -> list[str] | None:
    """Those of the keys that a repository is limited to. None if no file on the host limits it."""
    found = []
    for key in source.keys:
        path = key.removeprefix("file://")
        if "://" in path.partition("\n")[0]:
            return None
        if path.startswith(("/", "-----BEGIN")):
            content = host.read_bytes(path) if path.startswith("/") else path.encode()
            try:
                found += [each.fingerprint for each in list_keys(host, content or b"", f"the key of {source.path}")]
            except Untrusted as error:
                raise Unreadable(str(error)) from error
        else:
            found.append(key.upper().rstrip("!"))
    return found if source.keys else None


def _addresses(host: Host, source: sources.Source) -> Iterator[str]:
    """A source may name a file that lists its mirrors."""
    for url in source.urls:
        yield location(url)
        if listed := re.fullmatch(r"(?:mirror\+)?file:(?://)?(/.*)", url):
            path = listed[1]
            text = host.read(path) if os.path.isfile(host.path(path)) else ""
            yield from map(location, re.findall(r"(?m)^\w+://\S+", text or ""))


def _described(host: Host, source: sources.Source, homes: tuple[str, ...]) -> Source:
    is_vendors = any(each.startswith(homes) or VENDORS.search(each) for each in _addresses(host, source))
    return {
        # A URL's path can hold a token.
        "name": f"{' '.join(location(url).partition('/')[0] for url in source.urls[:1])} in {source.path}",
        "checks_signatures": source.checks_signatures,
        "is_vendors": is_vendors,
        "fingerprints": attempt(_fingerprints, host, source) if is_vendors else None,
    }


def package_trust(host: Host, arguments: dict[str, Any]) -> Trust:
    has_dnf = database(host) == "rpm" or bool(host.which("dnf"))
    apt = sources.apt_settings(host)
    found = sources.apt_sources(host, apt) + (sources.dnf_sources(host) if has_dnf else [])
    return {
        "waivers": sources.apt_waivers(apt) + (sources.dnf_waivers(host) if has_dnf else []),
        "repositories": [_described(host, source, tuple(arguments["homes"])) for source in found],
    }


PROBES: Probes = {"stacks": stacks, "package_trust": package_trust}

"""Evidence on the GPU vendors' packages, and on the repositories that could replace them."""

from __future__ import annotations

from typing import Any

from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.packages import sources
from ..._core.packages.installed import database
from ..._core.packages.sources import apt_sources, dnf_sources, location
from ..._core.trust import Untrusted, list_keys
from .evidence import Source, State
from .state import driven_gpus, read_state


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


def repositories(host: Host, arguments: dict[str, Any]) -> list[Source] | None:
    if not driven_gpus(host):
        return None
    homes = tuple(arguments["homes"])
    found: list[Source] = []
    for source in apt_sources(host) if database(host) == "dpkg" else dnf_sources(host):
        is_vendors = any(location(url).startswith(homes) for url in source.urls)
        found.append(
            {
                # A URL's path can hold a token.
                "name": f"{' '.join(location(url).partition('/')[0] for url in source.urls[:1])} in {source.path}",
                "checks_signatures": source.checks_signatures,
                "is_vendors": is_vendors,
                "fingerprints": attempt(_fingerprints, host, source) if is_vendors else None,
            }
        )
    return found


PROBES: Probes = {"stacks": stacks, "repositories": repositories}

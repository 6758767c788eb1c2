"""Which installed packages an update of the whole system would leave alone."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from ..host import Host
from .installed import Package, split_version
from .sources import YES, dnf_settings, read_ini

VERSIONLOCK_PACKAGE = "python3-dnf-plugin-versionlock"
DNF_PLUGINS = "/etc/dnf/plugins"


def versionlock_path(host: Host) -> str | None:
    """The plugin's list. None while dnf would not read it."""
    plugin = read_ini(host, f"{DNF_PLUGINS}/versionlock.conf").get("main", {})
    switches = (plugin.get("enabled", "1"), dnf_settings(host).get("plugins", "1"))
    return plugin.get("locklist") if all(switch.lower() in YES for switch in switches) else None


def versionlock_entry(package: Package) -> str:
    epoch, upstream, release = split_version(package.version)
    return f"{package.name}-{epoch}:{upstream}-{release}.*"


def is_about(entry: str, name: str) -> bool:
    """Whether a line of the list locks some version of that package. A line can also be a pattern: `*nvidia*580*`."""
    # An epoch shows where the name ends, which matters for one with versions in it, as precompiled modules have.
    exact = re.match(r"(.+)-\d+:", entry.strip())
    names = exact[1] if exact else re.sub(r"^\d+:|(-\d+[:.*]|-\d+-[^-]*$|(?<=\*)[-:.\d]).*", "", entry.strip())
    return not entry.startswith(("#", "!")) and fnmatchcase(name, names)


def _entries(host: Host) -> list[str]:
    path = versionlock_path(host)
    return [line.strip() for line in (host.read(path) or "").splitlines()] if path else []


def _names_its_version(entry: str, package: Package) -> bool:
    _epoch, upstream, release = split_version(package.version)
    return bool(re.search(rf"[-:]{re.escape(upstream)}-{re.escape(release)}(\.\*|\.{package.architecture})?$", entry))


def locked_names(host: Host, kind: str, packages: Sequence[Package]) -> list[str]:
    if kind == "dpkg":
        return sorted({each.name for each in packages} - {each.name for each in packages if not each.held})
    entries = _entries(host) if VERSIONLOCK_PACKAGE in (each.name for each in packages) else []

    def is_locked(name: str) -> bool:
        # A line for a version that is not installed would let that one in. Several kernels are installed at once.
        own = [each for each in packages if each.name == name]
        lines = [entry for entry in entries if is_about(entry, name)]
        return bool(lines) and all(any(_names_its_version(line, each) for each in own) for line in lines)

    return sorted(filter(is_locked, {each.name for each in packages}))


def by_others(host: Host, packages: Sequence[Package], ours: Collection[str]) -> set[str]:
    """Those that somebody else has locked in any way. The names `ours` have locks of our own, which are exact."""
    found = {each.name for each in packages if each.held and each.name not in ours}
    for entry in _entries(host):
        is_exact = re.fullmatch(r"[^*]+-\d+:[^*]+\.\*", entry)
        found.update(
            each.name for each in packages if is_about(entry, each.name) and not (is_exact and each.name in ours)
        )
    return found

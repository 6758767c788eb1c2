"""The security updates in the index that apt or dnf last fetched. Nothing is fetched here, and a hold or a lock hides none."""

from __future__ import annotations

import os
import re
import tempfile
from email.utils import parsedate_to_datetime

from ..._core import clock
from ..._core.host import Host, Unreadable
from ..._core.packages.installed import compare_versions, database, installed_packages
from ..._core.packages.sources import dnf_settings, dnf_sources
from ..._core.text import pairs
from .evidence import Updates

TARGETS = ("apt-get", "indextargets", "--no-release-info", "--format", "$(FILENAME)\t$(RELEASE)\t$(METAKEY)")
COMPRESSED = ("", ".lz4", ".gz", ".xz", ".zst")
STANZA = re.compile(r"(?m)^Package: (\S+)\n(?:.+\n)*?Version: (\S+)$")
ADVISORY = re.compile(r"(?m)^\S+ +\S*(?:/Sec\.|security) +(\S+)-([^\s-]+-[^\s-]+)\.\w+$")


def _release_of(host: Host, index: str, key: str) -> dict[str, str]:
    """apt names a list after its URL, with an underscore for each slash."""
    stem = index.removesuffix(key.replace("/", "_"))
    text = host.read(f"{stem}InRelease") or host.read(f"{stem}Release") or ""
    return pairs(text.partition("\n ")[0])


def _security_lists(host: Host) -> dict[str, str]:
    """By path, the day of each list of security updates. Their names hold URLs, so no message shows them."""
    found, listed = {}, host.run([*TARGETS, "Identifier: Packages"])
    if listed.status:
        raise Unreadable("apt cannot read its sources: `apt-get update` gives the cause")
    for line in listed.stdout.splitlines():
        index, suite, key = line.split("\t")
        index = re.sub(r"\.(lz4|gz|xz|zst)$", "", index)
        release = _release_of(host, index, key)
        if (
            not suite.endswith("-security")
            and "security" not in f"{release.get('Suite')} {release.get('Label')}".lower()
        ):
            continue
        try:
            day = clock.stamp(parsedate_to_datetime(release["Date"]).timestamp())[:10]
        except (KeyError, TypeError, ValueError):
            raise Unreadable(f"apt has no dated index of {suite}: run `apt-get update`") from None
        # apt keeps no list that is empty.
        found.update({index + ending: day for ending in COMPRESSED if host.exists(index + ending)})
    if not found:
        raise Unreadable("apt has no index of a security suite: add the distribution's, and run `apt-get update`")
    return found


def _by_apt(host: Host) -> Updates:
    lists = _security_lists(host)
    # The oldest, where two architectures differ.
    installed: dict[str, str] = {}
    for each in installed_packages(host):
        if compare_versions(each.version, installed.setdefault(each.name, each.version)) < 0:
            installed[each.name] = each.version
    offered: dict[str, str] = {}
    for path in lists:
        done = host.run(["/usr/lib/apt/apt-helper", "cat-file", host.path(path)])
        if done.status:
            raise Unreadable("one of apt's lists is damaged: run `apt-get update`")
        for name, version in STANZA.findall(done.stdout):
            if name in installed and compare_versions(version, offered.get(name, installed[name])) > 0:
                offered[name] = version
    return {"index_date": min(lists.values()), "offered": offered}


def _errata_day(host: Host, repository: str) -> str | None:
    """None if its index has no errata. A repository that has moved leaves its old cache behind."""
    cache = dnf_settings(host).get("cachedir", "/var/cache/dnf")
    names = [name for name in host.names(cache) or () if re.fullmatch(f"{re.escape(repository)}-[0-9a-f]{{16}}", name)]
    indexes = [path for name in names if host.exists(path := f"{cache}/{name}/repodata/repomd.xml")]
    text = (host.read(max(indexes, key=lambda path: os.path.getctime(host.path(path)))) or "") if indexes else ""
    times = re.findall(r"<timestamp>([0-9]{1,11})", text) if 'type="updateinfo"' in text else []
    return clock.stamp(max(map(int, times)))[:10] if times else None


def _by_dnf(host: Host) -> Updates:
    enabled = [source.entry for source in dnf_sources(host)]
    # EPEL's fresh errata must not speak for a frozen copy of the distribution.
    own = [name for name in enabled if re.search("(?i)baseos|appstream", name)]
    days = {name: _errata_day(host, name) for name in own or enabled}
    lacking = [name for name, day in days.items() if not day]
    if len(lacking) == len(days) or (own and lacking):
        raise Unreadable(
            f"dnf has no errata of {', '.join(lacking) or 'any repository'}: run `dnf makecache`, and have a mirror keep updateinfo"
        )
    with tempfile.TemporaryDirectory(prefix="gpusec-") as scratch:
        quiet = [f"--setopt={name}={scratch}" for name in ("logdir", "persistdir")]
        options = ["--cacheonly", "--quiet", "--noplugins", "--disableexcludes=all", *quiet]
        options += [f"--setopt={name}.skip_if_unavailable={int(name not in days)}" for name in enabled]
        done = host.run(["dnf", *options, "updateinfo", "list", "--security"])
    if done.status:
        raise Unreadable("dnf cannot read its cached index: run `dnf makecache`")
    offered: dict[str, str] = {}
    for name, version in ADVISORY.findall(done.stdout):
        if compare_versions(version, offered.get(name, "0"), "rpm") > 0:
            offered[name] = version
    return {"index_date": min(filter(None, days.values())), "offered": offered}


def observe(host: Host, _settings: object) -> Updates:
    return _by_apt(host) if database(host) == "dpkg" else _by_dnf(host)

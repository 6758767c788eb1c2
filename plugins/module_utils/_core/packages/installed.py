"""The installed packages, from dpkg or rpm, and the order of their versions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from ..host import Host, Unreadable
from ..parallel import shared_while_fresh
from ..text import matches

DPKG_STATUS = "/var/lib/dpkg/status"
RPM_DATABASES = ("/var/lib/rpm", "/usr/lib/sysimage/rpm")
DPKG_FORMAT = r"${Package}\t${Version}\t${Architecture}\t${source:Package}\t${source:Version}\t${Status}\n"
RPM_FORMAT = r"%{NAME}\t%|EPOCH?{%{EPOCH}:}:{}|%{VERSION}-%{RELEASE}\t%{ARCH}\t%{SOURCERPM}\t%{VENDOR}\n"


class Package(NamedTuple):
    name: str
    # Whole: [epoch:]upstream[-revision].
    version: str
    architecture: str
    source: str
    source_version: str
    # "installed", or dpkg's word for work that it did not finish, such as "half-configured".
    state: str = "installed"
    # By `apt-mark hold`.
    held: bool = False
    # rpm's Vendor tag.
    vendor: str = ""


def database(host: Host) -> str:
    """`dpkg` or `rpm`. Either program can be installed on the other's distribution, with an empty database."""
    status = host.stat(DPKG_STATUS)
    if status and status.st_size:
        return "dpkg"
    if any(host.names(folder) for folder in RPM_DATABASES):
        return "rpm"
    raise Unreadable("the host has no dpkg or rpm database")


def _rows(host: Host, argv: list[str], width: int) -> list[list[str]]:
    done = host.run(argv)
    # rpm exits 0 when it cannot open its database.
    if done.status or "error:" in done.stderr:
        raise Unreadable(f"{argv[0]} cannot list the installed packages: {done.complaint}")
    rows = [line.split("\t", width - 1) for line in done.stdout.split("\n") if line]
    if any(len(row) != width for row in rows):
        raise Unreadable(f"{argv[0]} printed something other than a list of packages")
    return rows


@shared_while_fresh
def _from_dpkg(host: Host) -> list[Package]:
    packages = []
    for name, version, architecture, source, source_version, status in _rows(
        host, ["dpkg-query", "--show", f"--showformat={DPKG_FORMAT}"], 6
    ):
        state = status.rpartition(" ")[2]
        if state not in ("not-installed", "config-files"):
            packages.append(
                Package(name, version, architecture, source, source_version, state, status.startswith("hold "))
            )
    return packages


def _from_rpm(host: Host, patterns: Sequence[str]) -> list[Package]:
    # Checking each header's signature again is most of the cost of a query.
    argv = ["rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", RPM_FORMAT, *patterns]
    packages = []
    for name, version, architecture, source_rpm, vendor in _rows(host, argv, 5):
        source = re.fullmatch(r"(.+)-([^-]+-[^-]+)\.(?:no)?src\.rpm", source_rpm)
        source_name, source_version = source.groups() if source else (name, version)
        packages.append(
            Package(name, version, architecture, source_name, source_version, vendor=vendor.replace("(none)", ""))
        )
    return packages


def installed_packages(host: Host, patterns: Sequence[str] = ()) -> list[Package]:
    """The packages whose names match a shell pattern, or all. One name can appear twice, as kernels do under rpm."""
    packages = _from_dpkg(host) if database(host) == "dpkg" else _from_rpm(host, patterns)
    return sorted(package for package in packages if not patterns or matches(package.name, patterns))


def split_version(version: str) -> tuple[int, str, str]:
    """The epoch, the upstream version and the revision."""
    epoch = re.match(r"([0-9]{1,9}):", version)
    rest = version[epoch.end() :] if epoch else version
    upstream, _dash, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return int(epoch[1]) if epoch else 0, upstream, revision


def upstream_version(version: str) -> str:
    return split_version(version)[1]


def _dpkg_order(part: str) -> list[tuple[int, ...]]:
    """deb-version(7): a tilde sorts before the end, the end before letters, and letters before the rest."""
    order: list[tuple[int, ...]] = []
    for text, digits in re.findall(r"([^0-9]*)([0-9]*)", part):
        order += [(-1 if each == "~" else ord(each) + (0 if each.isalpha() else 256),) for each in text]
        order += [(0,), (int(digits or 0),)]
    return order


def _rpm_order(part: str) -> list[tuple[int, ...]]:
    """rpm-version(7): a tilde, the end, a caret, letters, numbers. Other characters only separate."""
    marks = {"~": (-1,), "^": (1,)}
    return [
        marks.get(token) or ((3, int(token)) if token.isdigit() else (2, *token.encode()))
        for token in re.findall(r"[0-9]+|[A-Za-z]+|[~^]", part)
    ]


def compare_versions(left: str, right: str, kind: str = "dpkg") -> int:
    """-1, 0 or 1, as `kind` (a result of `database`) orders two whole versions."""
    order = _dpkg_order if kind == "dpkg" else _rpm_order
    (left_epoch, *left_parts), (right_epoch, *right_parts) = split_version(left), split_version(right)
    steps: list[tuple[tuple[int, ...], tuple[int, ...]]] = [((left_epoch,), (right_epoch,))]
    for left_part, right_part in zip(left_parts, right_parts):
        steps += zip_longest(order(left_part), order(right_part), fillvalue=(0,))
    return next((-1 if one < other else 1 for one, other in steps if one != other), 0)

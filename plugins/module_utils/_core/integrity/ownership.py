"""What dpkg and rpm know: when each package came, with what, which files it has, and whether they are as shipped."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..host import Host, Unreadable
from ..packages.installed import database

DPKG_INFO = "/var/lib/dpkg/info"
RELATIONS = "${Pre-Depends},${Depends},${Recommends},${Conflicts},${Breaks}"
DPKG_FORMAT = r"${binary:Package}\t${Version} ${db:Status-Status}\t${Provides}\t" + RELATIONS + r"\n"
RPM_FORMAT = r"%{NAME}:%{VERSION}-%{RELEASE}.%{ARCH}\t%{INSTALLTIME}\t%{INSTALLTID}\n"
RPM_FILES = r"[%{=NAME}:%{=VERSION}-%{=RELEASE}.%{=ARCH}\t%{FILENAMES}\n]"
# Packages still name these, which are links into /usr.
MERGED = re.compile(r"^(?=/(lib|lib64|bin|sbin)/)")
VERIFY_SECONDS = 3600


class Installed(NamedTuple):
    # It differs after any install, upgrade or reinstall.
    edition: str
    time: float
    # It came with every package that offers one of its wants. Under rpm both are the transaction.
    offers: set[str]
    wants: set[str]


def name_of(label: str) -> str:
    """A label is a name, and after a colon what tells two of that name apart."""
    return label.partition(":")[0]


def _rows(host: Host, *argv: str) -> Iterator[list[str]]:
    return (line.split("\t") for line in host.output(argv).split("\n") if "\t" in line)


def _named(relations: str) -> set[str]:
    return set(re.findall(r"(?:^|[,|]) *([a-z0-9][a-z0-9+.-]*)", relations))


def packages(host: Host) -> dict[str, Installed]:
    found = {}
    if database(host) == "rpm":
        for label, second, transaction in _rows(host, "rpm", "--query", "--all", "--queryformat", RPM_FORMAT):
            found[label] = Installed(transaction, float(second), {transaction}, {transaction})
        return found
    for label, version, provides, relations in _rows(host, "dpkg-query", "--show", f"--showformat={DPKG_FORMAT}"):
        listing = host.stat(f"{DPKG_INFO}/{label}.list")
        when = listing.st_mtime if listing else 0
        if not version.endswith("not-installed"):
            found[label] = Installed(f"{version} {when}", when, {name_of(label), *_named(provides)}, _named(relations))
    return found


def files(host: Host) -> Iterator[tuple[str, str]]:
    """Each package's label with each of its paths."""
    if database(host) == "rpm":
        for label, *path in _rows(host, "rpm", "--query", "--all", "--queryformat", RPM_FILES):
            yield label, MERGED.sub("/usr", "\t".join(path))
        return
    for name in (name for name in host.required_names(DPKG_INFO) if name.endswith(".list")):
        with open(host.path(f"{DPKG_INFO}/{name}"), "rb") as listing:
            for line in listing:
                yield name.removesuffix(".list"), MERGED.sub("/usr", os.fsdecode(line.rstrip(b"\n")))


def not_as_shipped(host: Host, labels: Collection[str]) -> set[str]:
    if not labels:
        return set()
    if database(host) == "rpm":
        argv = ["rpm", "--verify", "--nodeps", "--noscripts", "--nomtime", *(each.replace(":", "-") for each in labels)]
    else:
        argv = ["dpkg", "--verify", *labels]
    done = host.run(argv, VERIFY_SECONDS)
    # Both exit 1 for a difference.
    if done.status and "/" not in done.stdout:
        raise Unreadable(f"{argv[0]} cannot verify the packages: {done.complaint}")
    lines = (line[line.index("/") :] for line in done.stdout.split("\n") if "/" in line)
    return {MERGED.sub("/usr", each) for line in lines for each in (line, line.rpartition(" (")[0])}

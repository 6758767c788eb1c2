"""Repositories, what they offer, and what is ordered from them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .installed import Package, compare_versions


class Repository(NamedTuple):
    name: str
    url: str
    # For apt: a suite and a component, or "/" for a flat repository.
    suite: str
    key_url: str
    fingerprints: Sequence[str]
    # For dnf. Each rpm must be signed either way.
    signs_index: bool = True


class Offer(NamedTuple):
    name: str
    version: str
    # The name of a Repository, or "" for one of the host's.
    repository: str = ""


class Order(NamedTuple):
    install: list[Offer]
    remove: list[Package]
    # For dependencies: the version to take of a name, and those never to take.
    preferred: list[Offer]
    barred: list[Offer]
    # What is installed now, of the packages that the order is about.
    installed: Sequence[Package] = ()
    # After an interrupted run, the files of a package that counts as installed may be a mix of two versions.
    is_repair: bool = False
    # It may remove the kernel that runs, since a reboot follows.
    replaces_kernel: bool = False


def newest(offers: Iterable[Offer], database: str) -> Offer | None:
    def compare(one: Offer, other: Offer) -> int:
        return compare_versions(one.version, other.version, database)

    return max(offers, key=functools.cmp_to_key(compare), default=None)

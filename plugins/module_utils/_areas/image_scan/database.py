"""Trivy's offline databases: a folder as `trivy image --download-db-only --cache-dir FOLDER` leaves it."""

from __future__ import annotations

import datetime
import json
import os
import re
import shutil

from ..._core.files import make_folder, replace_file
from ..._core.host import Host, Unreadable
from .state import CACHE

# By folder, the database's file and the schema that the pinned Trivy reads. The one for Java archives is optional.
KINDS = {"db": ("trivy.db", 2), "java-db": ("trivy-java.db", 1)}
MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(?:\.\d+)?(?:Z|([+-]\d\d:\d\d)))?")


def utc(moment: object) -> str:
    """A date, or a time as Go writes it, in the form of the evidence."""
    match = MOMENT.fullmatch(str(moment).strip())
    try:
        read = datetime.datetime.fromisoformat(
            f"{match[1]}T{match[2] or '00:00:00'}{match[3] or '+00:00'}" if match else ""
        )
        if read.year < 2000:
            raise ValueError("Go's zero time")
        return read.astimezone(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, OverflowError):
        raise Unreadable(f"{str(moment)[:40]!r} is no date such as 2030-03-03") from None


def identity(host: Host, folder: str, kind: str = "db") -> tuple[str, int] | None:
    """When a database was built, and its size. None if there is none."""
    (name, schema), path = KINDS[kind], f"{folder}/{kind}/metadata.json"
    text, info = host.read(path), host.stat(f"{folder}/{kind}/{name}")
    if text is None or not info or not info.st_size:
        return None
    try:
        metadata = json.loads(text.removeprefix("\ufeff"))
        if metadata["Version"] != schema:
            raise Unreadable(f"its schema is not version {schema}")
        return utc(metadata["UpdatedAt"]), info.st_size
    except (ValueError, LookupError, TypeError, RecursionError, Unreadable) as error:
        raise Unreadable(f"{path} is not the metadata of a Trivy database: {error}") from error


def cached(host: Host, kind: str) -> tuple[str, int] | None:
    try:
        return identity(host, CACHE, kind)
    except Unreadable:
        return None


def take(host: Host, folder: str, kind: str) -> None:
    """Copy a database into the cache. Its date goes last, so old content never stands under a new date."""
    before, name, target = identity(host, folder, kind), KINDS[kind][0], host.path(f"{CACHE}/{kind}")
    metadata = (host.read(f"{folder}/{kind}/metadata.json") or "").removeprefix("\ufeff")
    make_folder(target, 0o700)
    draft = f"{target}/.{name}.{os.getpid()}"
    try:
        shutil.copyfile(host.path(f"{folder}/{kind}/{name}"), draft)
        if not before or before != identity(host, folder, kind) or os.path.getsize(draft) != before[1]:
            raise Unreadable(f"{folder}/{kind} changed while it was copied")
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        os.replace(draft, f"{target}/{name}")
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
    replace_file(f"{target}/metadata.json", metadata.encode(), 0o600)

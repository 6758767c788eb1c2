"""Getting a feed, and going through its JSON documents one at a time."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import json
import lzma
import os
import re
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

from ansible.module_utils.urls import ConnectionError as RequestError
from ansible.module_utils.urls import open_url

from ..._core.errors import Invalid
from ..._core.user_files import located
from ..._policy.values import nearest

OSV = "https://storage.googleapis.com/osv-vulnerabilities/{}/all.zip"
PUBLISHED = {
    "nvidia": "https://github.com/NVIDIA/product-security/archive/refs/heads/main.tar.gz",
    "go": OSV.format("Go"),
    "debian": OSV.format("Debian"),
    "ubuntu": OSV.format("Ubuntu"),
    "almalinux": OSV.format("AlmaLinux"),
    "rocky": OSV.format("Rocky%20Linux"),
    "redhat": OSV.format("Red%20Hat"),
}
MAX_DOCUMENT_BYTES = 48 << 20
MAX_DOWNLOAD_BYTES = 8 << 30
MOST_DOCUMENTS = 300_000
SILENCE_SECONDS = 120
PROGRESS_SECONDS = 5
ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2")
UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
DAMAGE = (
    OSError,
    EOFError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    NotImplementedError,
    RuntimeError,
)
Show = Callable[[str], None]
# A document's name and content, and the share of the feed that has been read.
Member = tuple[str, IO[bytes], float]


class Feed(NamedTuple):
    # It has no password or token, so it may be shown and stored.
    name: str
    place: str | Path
    # The loose files beside a folder's archives need not be records.
    may_be_empty: bool = False


def _from_url(url: str) -> Feed:
    try:
        parts = urlsplit(url)
        # A token can be anywhere but in the host, the file's name, and a folder that is named as a publisher's.
        path = PurePosixPath(parts.path)
        is_known = any(f"/{path.parent.name}/{path.name}".lower() in each.lower() for each in PUBLISHED.values())
        name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/.../{f'{path.parent.name}/' * is_known}{path.name}"
        if "@" in parts.path or not parts.hostname or parts.port == 0 or re.search(r"[^!-~]", url):
            raise ValueError
    except ValueError:
        raise Invalid(
            "gpusec_advisories_feeds has a malformed URL. Write a space or a slash in it as %20 or %2F."
        ) from None
    if parts.scheme != "https":
        raise Invalid(f"gpusec_advisories_feeds has {name}. Feeds are not signed, so use https, or name a file.")
    return Feed(name, url)


def named(given: str) -> list[Feed]:
    """A folder stands for its JSON files together, and for each archive at its top."""
    if "://" in given:
        return [_from_url(given)]
    if given.lower() in PUBLISHED:
        return [Feed(given.lower(), PUBLISHED[given.lower()])]
    path = located(given)
    if not (path.is_file() or path.is_dir()):
        hint = f" Did you mean {nearest(given.lower(), PUBLISHED)}?" * given.isalpha()
        raise Invalid(f"There is no file or folder {path}, and the feeds with a name are {', '.join(PUBLISHED)}.{hint}")
    inside = (
        sorted(each for each in path.glob("[!.]*") if each.name.lower().endswith(ARCHIVES)) if path.is_dir() else []
    )
    return [Feed(each.name, each, bool(inside) and each is path) for each in (path, *inside)]


class _Progress:
    def __init__(self, name: str, show: Show) -> None:
        self.name, self.show, self.last = name, show, time.monotonic()

    def tell(self, text: str) -> None:
        if time.monotonic() - self.last >= PROGRESS_SECONDS:
            self.last = time.monotonic()
            self.show(f"{self.name}: {text}")


def _download(url: str, file: IO[bytes], progress: _Progress) -> None:
    try:
        with open_url(
            url,
            timeout=SILENCE_SECONDS,
            decompress=False,
            unredirected_headers=["Authorization"],
            force_basic_auth="@" in url,
        ) as answer:
            if not answer.geturl().startswith("https://"):
                raise ValueError("it redirects to an address that is not https")
            size = int(answer.headers.get("Content-Length") or 0)
            while piece := answer.read(1 << 20):
                file.write(piece)
                if max(size, file.tell()) > MAX_DOWNLOAD_BYTES:
                    raise ValueError(f"it is larger than {MAX_DOWNLOAD_BYTES >> 30} GiB")
                progress.tell(f"downloaded {file.tell() >> 20}{f' of {size >> 20}' * bool(size)} MiB")
    except (OSError, RequestError) as error:
        raise ValueError(f"it cannot be downloaded ({getattr(error, 'reason', None) or error})") from None
    except HTTPException as error:
        raise ValueError(f"the download broke off ({type(error).__name__})") from None
    if file.tell() < size:
        raise ValueError(f"the download broke off after {file.tell()} of {size} bytes")


def _is_document(name: str) -> bool:
    """Beside NVIDIA's bulletins lie its CVE records, and a Mac adds files of its own to an archive."""
    parts = PurePosixPath(name).parts
    is_hidden = any(re.match(r"\.[^.]", part) for part in parts)
    return name.lower().endswith(".json") and not is_hidden and not parts[-1].startswith("CVE-")


def _raise(error: OSError) -> None:
    raise error


def _files(folder: Path) -> Iterator[Path]:
    for above, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (path for name in sorted(names) if _is_document(name) and (path := Path(above, name)).is_file())


def _in_folder(folder: Path) -> Iterator[Member]:
    paths = list(_files(folder))
    for index, path in enumerate(paths):
        with path.open("rb") as file:
            yield str(path.relative_to(folder)), file, index / len(paths)


def _in_zip(file: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        chosen = [each for each in archive.infolist() if _is_document(each.filename)]
        for index, each in enumerate(chosen):
            with archive.open(each) as member:
                yield each.filename, member, index / len(chosen)


def _in_tar(stream: IO[bytes], file: IO[bytes]) -> Iterator[Member]:
    size = os.fstat(file.fileno()).st_size
    with tarfile.open(fileobj=stream, mode="r|", bufsize=tarfile.BLOCKSIZE) as archive:
        for each in archive:
            if each.isfile() and _is_document(each.name) and (member := archive.extractfile(each)):
                yield each.name, member, file.tell() / size
    # tarfile takes a cut or a damaged header for the end. The real end is zeros, and then the compressor's checksum.
    rest = stream.read(1 << 24)
    if not rest or rest.strip(b"\0") or stream.read(1):
        raise EOFError("the archive does not end as it should")


def _in_file(file: IO[bytes], name: str) -> Iterator[Member]:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"PK"):
        yield from _in_zip(file)
        return
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        raise ValueError("it is packed with zstd: unpack it, and name the folder")
    stream = next((unpack(file) for magic, unpack in UNPACKERS.items() if start.startswith(magic)), file)
    is_tar = stream.read(tarfile.BLOCKSIZE)[257:262] == b"ustar"
    stream.seek(0)
    yield from _in_tar(stream, file) if is_tar else [(name, stream, 0.0)]


def _lean(found: dict[str, Any]) -> dict[str, Any]:
    """Most of an Ubuntu record is lists of packages and versions that its ranges make needless."""
    found.pop("binaries", None)
    found.pop("cves_map", None)
    if found.get("ranges"):
        found.pop("versions", None)
    return found


def _parsed(name: str, member: IO[bytes]) -> list[Any]:
    content = member.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"{name} is larger than {MAX_DOCUMENT_BYTES >> 20} MiB")
    try:
        document = json.loads(content, object_hook=_lean)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not JSON ({error})" if content.strip() else f"{name} is empty") from None
    listed = document.get("vulns", document) if isinstance(document, dict) else document
    return listed if isinstance(listed, list) else [listed]


def documents(feed: Feed, show: Show) -> Iterator[tuple[str, Any]]:
    """Each with its name. Raises ValueError for a feed that is not whole, which can be after its last document."""
    progress = _Progress(feed.name, show)
    try:
        with contextlib.ExitStack() as stack:
            if isinstance(feed.place, str):
                # /tmp is often in memory.
                file: IO[bytes] = stack.enter_context(
                    tempfile.TemporaryFile(dir=os.environ.get("TMPDIR") or "/var/tmp")
                )
                _download(feed.place, file, progress)
                members = _in_file(file, "the file")
            elif feed.place.is_dir():
                members = _in_folder(feed.place)
            else:
                members = _in_file(stack.enter_context(feed.place.open("rb")), "the file")
            for count, (name, member, share) in enumerate(members):
                if count >= MOST_DOCUMENTS:
                    raise ValueError(f"it has over {MOST_DOCUMENTS} documents: use each publisher's own archive")
                progress.tell(f"read {share:.0%}, {count} documents")
                yield from ((name, document) for document in _parsed(name, member))
    except DAMAGE as error:
        raise ValueError(f"it is cut short, damaged or unreadable ({error})") from None

"""Reading an initramfs as the kernel does: cpio archives end to end, of which the last may be compressed.

The distributions' listers give names alone, or unpack to disk, which an audit must not.
"""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Callable
from typing import IO

from ..._core.host import Host
from ..._core.volumes.tools import Failed, memory_file, try_to

COMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"\x5d\0\0": "xz",
    b"\x02\x21\x4c\x18": "lz4",
    b"BZh": "bzip2",
    b"\x89LZO": "lzop",
}
# Of its thirteen fields, the size of the content and that of the name.
HEADER = re.compile(rb"07070[12][0-9a-fA-F]{48}([0-9a-fA-F]{8})[0-9a-fA-F]{32}([0-9a-fA-F]{8})[0-9a-fA-F]{8}")
TRAILER = "TRAILER!!!"
SECONDS = 600
# By path. Only a file that was asked for has its content.
Files = dict[str, bytes]


class Damaged(Failed):
    """The kernel could not unpack it either."""


def _aligned(offset: int) -> int:
    return -(-offset // 4) * 4


def _take_archives(descriptor: int, is_wanted: Callable[[str], object], files: Files) -> int | None:
    """Gives the offset of what follows them, if anything does."""
    if not os.fstat(descriptor).st_size:
        raise Damaged("it is empty")
    offset, name = 0, TRAILER
    with mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as content:
        while header := HEADER.match(content[offset : offset + 110]):
            size, name_end = int(header[1], 16), offset + 110 + int(header[2], 16)
            name = content[offset + 110 : name_end - 1].decode(errors="replace").removeprefix("./")
            start = _aligned(name_end)
            files[name] = content[start : start + size] if is_wanted(name) else b""
            offset = _aligned(start + size)
            while name == TRAILER and content[offset : offset + 1] == b"\0":
                offset += 1
        if name != TRAILER:
            raise Damaged("it is cut short")
        return offset if offset < len(content) else None


def _decompress(host: Host, image: IO[bytes], offset: int, into: int) -> None:
    start = os.pread(image.fileno(), 8, offset)
    program = next((name for magic, name in COMPRESSORS.items() if start.startswith(magic)), None)
    if not program:
        raise Damaged("it is neither an archive nor compressed")
    os.lseek(image.fileno(), offset, os.SEEK_SET)
    done = try_to(host, [program, "-dc"], image.fileno(), SECONDS, into)
    if done.status:
        raise Damaged(f"{program} says: {done.complaint}")


def files_in(host: Host, path: str, is_wanted: Callable[[str], object]) -> Files:
    files: Files = {}
    try:
        with open(host.path(path), "rb") as image, memory_file() as rest:
            if (offset := _take_archives(image.fileno(), is_wanted, files)) is not None:
                _decompress(host, image, offset, rest)
                _take_archives(rest, is_wanted, files)
    except FileNotFoundError as error:
        raise Damaged("it is missing") from error
    except OSError as error:
        raise Failed(f"cannot read {path}: {error.strerror}") from error
    return files

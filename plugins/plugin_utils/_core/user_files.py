"""Files that a variable names on the controller, as editors really save them."""

from __future__ import annotations

import codecs
import os
from collections.abc import Mapping
from pathlib import Path

from .errors import Invalid

MAX_BYTES = 16 * 1024 * 1024


def located(name: str) -> Path:
    """A relative path starts where ansible-playbook was run, as gpusec_report_dir does."""
    return Path(os.path.abspath(os.path.expanduser(name)))


def require_files(names: Mapping[str, str]) -> None:
    """Each is given under what a message calls it."""
    paths = {what: located(name) for what, name in names.items()}
    if lacking := [what for what, path in paths.items() if not os.path.isfile(path)]:
        raise Invalid(*(f"{what}, {paths[what]}, is not a file on the controller." for what in lacking))


def read_bytes(path: Path, what: str, most: int = MAX_BYTES) -> bytes:
    try:
        # Opening a pipe would wait for ever.
        if path.exists() and not path.is_file():
            raise Invalid(f"{what} {path} is not a file.")
        with path.open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise Invalid(f"{what} {path} cannot be read on the controller: {error.strerror}.") from None
    if len(content) > most:
        raise Invalid(f"{what} {path} is larger than {most >> 20} MiB.")
    return content


def read_text(path: Path, what: str, most: int = MAX_BYTES) -> str:
    content = read_bytes(path, what, most)
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise Invalid(f"{what} {path} is not UTF-8 at byte {error.start}. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")

"""A copy of a firmware bundle that nobody else can change between its check and its use."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator

from ..._core.files import digest
from ..._core.trust import Untrusted


@contextlib.contextmanager
def pinned_copy(path: str, sha256: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="gpusec-firmware-") as folder:
        copy = os.path.join(folder, os.path.basename(path))
        with open(path, "rb") as source, open(copy, "wb") as target:
            found = digest(source, target)
        if found != sha256:
            raise Untrusted(
                f"{path} has the SHA-256 digest {found}, not the pinned {sha256}. "
                "Fetch the bundle again, and confirm its digest with the publisher."
            )
        yield copy

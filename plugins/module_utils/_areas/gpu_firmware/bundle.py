"""A copy of a firmware bundle that nobody else can change between its check and its use."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator

from ..._core.trust import Untrusted


@contextlib.contextmanager
def pinned_copy(path: str, sha256: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="gpusec-firmware-") as folder:
        copy, digest = os.path.join(folder, os.path.basename(path)), hashlib.sha256()
        with open(path, "rb") as source, open(copy, "wb") as target:
            while piece := source.read(1 << 20):
                digest.update(piece)
                target.write(piece)
        if digest.hexdigest() != sha256:
            raise Untrusted(
                f"{path} has the SHA-256 digest {digest.hexdigest()}, not the pinned {sha256}. "
                "Fetch the bundle again, and confirm its digest with the publisher."
            )
        yield copy

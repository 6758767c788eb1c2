"""A bundle on the controller, proved against its pins."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._areas.gpu_firmware.bundle import pinned_copy
from ....module_utils._core.enforcement import Refused
from ....module_utils._core.host import Host
from ....module_utils._core.trust import verify_detached
from ..._core.user_files import located, read_bytes


@contextlib.contextmanager
def verified(update: Mapping[str, Any]) -> Iterator[str]:
    """The path of a private copy whose digest and signature match."""
    signature = read_bytes(located(update["signature"]), "The signature")
    key = read_bytes(located(update["key"]), "The key file")
    bundle = located(update["bundle"])
    if not bundle.is_file():
        raise Refused(f"the bundle {bundle} is not a file on the controller.")
    with pinned_copy(str(bundle), update["sha256"]) as copy:
        verify_detached(Host(), copy, signature, key, update["fingerprints"], update["key"])
        yield copy

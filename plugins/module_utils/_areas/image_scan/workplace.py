"""Where Trivy keeps its copy of an image, and what it has learnt of the layers. Neither may leave an encrypted volume."""

from __future__ import annotations

import re

from ..._core.backing import Storage
from ..._core.host import Host, Unreadable
from .inventory import store_folders
from .state import CACHE

NAME = "gpusec-scan"
# It goes into a unit as it is.
PLAIN_PATH = re.compile(r"[\w./+@=,-]+", re.ASCII)


def choose(host: Host) -> str:
    """The cache, unless that is in the clear while some images are not. Then it is a folder in their store."""
    folders = store_folders(host)
    if not folders:
        return CACHE
    storage = Storage(host)

    def kinds(folder: str) -> set[str]:
        return {kind for kind, _name in storage.of_tree(folder)}

    encrypted = [folder for folder in folders if "encrypted" in kinds(folder)]
    for folder in (CACHE, *(f"{host.real_path(store)}/{NAME}" for store in encrypted)):
        if not encrypted or (kinds(folder) == {"encrypted"} and PLAIN_PATH.fullmatch(folder)):
            return folder
    raise Unreadable(
        f"{encrypted[0]} is on an encrypted volume, and a scan would copy its images off it. Put {CACHE} on one too"
    )

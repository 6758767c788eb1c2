"""Evidence on the model folders. With none, it reads nothing, and the host compiles none of the area's other files."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..._core.backing import Places, Storage
from ..._core.host import Host, Read, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.parallel import side_by_side
from .evidence import InForce, Readers, Strays


def _by_folder(read: Callable[[str], Read], host: Host, settings: dict[str, Any]) -> dict[str, Read]:
    """A dead mount costs only its own folder. Looking the readers up gets half the time of the listing."""
    readers = {folder: functools.partial(read, folder) for folder in settings["dirs"]}
    return side_by_side(readers, min(settings["seconds"] * 1.5 + 1, host.timeout + 2))


def model_readers(host: Host, settings: dict[str, Any]) -> dict[str, Readers]:
    if not settings["dirs"]:
        return {}
    from . import readers

    return _by_folder(lambda folder: readers.examine(host, folder, settings), host, settings)


def model_storage(host: Host, settings: dict[str, Any]) -> dict[str, Places]:
    if not settings["dirs"]:
        return {}
    from ..._core.models import folders

    if host.is_container():
        raise Unreadable("this host is a container: its disks belong to the machine that runs it")
    return _by_folder(lambda folder: Storage(host).of_tree(folders.located(host, folder)), host, settings)


def model_strays(host: Host, settings: dict[str, Any]) -> Strays:
    if not settings["dirs"]:
        return {}
    from . import strays

    return strays.find(host, settings)


def model_services(host: Host, settings: dict[str, Any]) -> InForce:
    if not settings["dirs"]:
        return {}
    from . import services

    return {"watch": attempt(services.watch, host), "budget": attempt(services.budget, host)}


PROBES: Probes = {each.__name__: each for each in (model_readers, model_storage, model_strays, model_services)}

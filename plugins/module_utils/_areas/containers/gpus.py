"""Whether a container took every GPU through its environment."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..._core.containerd import AMD_RUNTIME
from ..._core.docker import toolkit
from ..._core.docker.containers import PLAIN_RUNTIMES, asks_for_all_gpus, describe
from ..._core.docker.toolkit_calls import PROGRAM, Toolkit
from ..._core.host import Host, Unreadable
from ..._core.schedulers import JOB_GROUP
from .bundle import Bundle, flag
from .discovery import SHIM, Found


def _variables(entries: Iterable[str] | None) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in entries or ())


def _nvidia_gpus(host: Host, folder: str) -> set[str]:
    return {name for name in host.names(folder) or () if re.fullmatch(r"nvidia\d+", name)}


def _as_asked_for(host: Host, found: Found) -> dict[str, str]:
    """In CDI's mode the toolkit overwrites the variable in the bundle. containerd keeps the original."""
    shim = found.parent
    if not shim or shim.name != SHIM:
        raise Unreadable("it has every GPU, and the toolkit has overwritten the variable that asked for them")
    ctr = host.which(host.path(posixpath.dirname(shim.program() or "") + "/ctr")) if shim.is_the_hosts_own() else None
    where = [f"--address={flag(shim, '-address')}", f"--namespace={flag(shim, '-namespace')}"]
    said = host.output([ctr or "ctr", *where, "containers", "info", "--spec", found.id or flag(shim, "-id")])
    return _variables(json.loads(said)["process"].get("env"))


def takes_all(
    found: Found, bundle: Bundle | None, inspected: dict[str, Any] | None, called_as: Callable[[str], Toolkit | None]
) -> bool:
    first = found.members[0]
    host = first.host
    if not bundle and not inspected:
        # Enroot reads the variable and Apptainer does not. In a scheduler's job, "all" is the job's GPUs.
        if not first.can_see_a_gpu() or any(map(JOB_GROUP.match, first.control_groups())):
            return False
        variables = first.environment()
        return "SINGULARITY_CONTAINER" not in variables and asks_for_all_gpus(variables)
    hooks = [hook["path"] for each in ((bundle and bundle.spec.get("hooks")) or {}).values() for hook in each or ()]
    programs = list(filter(None, [bundle and bundle.runtime, *hooks]))
    called = next(filter(None, map(called_as, programs)), None) if bundle and bundle.is_roots else None
    is_read = bool(called) or any(PROGRAM.match(each) or AMD_RUNTIME in each for each in programs)
    variables = _variables(bundle.spec["process"].get("env")) if bundle else {}
    if inspected:
        described, variables = describe(inspected), _variables(inspected["Config"].get("Env"))
        # --gpus overwrites the variable.
        if described["requests_gpus"] and not described["requests_only_cdi"]:
            return False
        is_read |= described["runtime"] not in PLAIN_RUNTIMES
    elif is_read and variables.get("NVIDIA_VISIBLE_DEVICES") == "void":
        its = _nvidia_gpus(host, f"/proc/{first.pid}/root/dev")
        variables = _as_asked_for(host, found) if its and its >= _nvidia_gpus(host, "/dev") else {}
    if not is_read or not asks_for_all_gpus(variables):
        return False
    # A toolkit that ignores the variable today may not have done so when the container started.
    return not called or first.can_see_a_gpu() or called["settings"][toolkit.VISIBLE_DEVICES]

"""The variables of `handover`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._core.blocks import is_under
from ..._policy.limits import model_dirs
from ..._policy.values import out_of_form, out_of_range

FORMS = {
    "gpusec_handover_keep_files": (r"[^/]+", "a pattern for a name, with no /"),
    "gpusec_handover_note": (r".{0,500}", "at most 500 characters"),
}
RANGES = {"gpusec_handover_ready_timeout": (1, 24 * 3600)}
EVERYONES = ("/tmp", "/var/tmp")
# Whatever their mode on some host.
NEVER_TEMPORARY = ("/", "/dev", "/run", "/run/lock", "/var", "/var/lib", "/home", "/root", "/srv", "/mnt", "/opt")
SYSTEM_TREES = ("/bin", "/boot", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr", "/var/log", "/var/lib/gpusec")


def lasting_paths(policy: Mapping[str, Any]) -> list[str]:
    """Where the policy says that data is kept, outside scratch volumes. That /tmp is to be encrypted does not say so."""
    volumes = [each for each in policy.get("luks_volumes", ()) if each["mount"]]
    scratch = [each["mount"] for each in volumes if "random" in each["unlock"]]
    protected = [each for each in policy.get("luks_protected_paths", ()) if posixpath.normpath(each) not in EVERYONES]
    elsewhere = [
        path
        for path in map(posixpath.normpath, [*protected, *model_dirs(policy)])
        if not any(is_under(path, mount) for mount in scratch)
    ]
    return sorted(
        {*elsewhere, *(posixpath.normpath(each["mount"]) for each in volumes if each["mount"] not in scratch)}
    )


def problems(policy: dict[str, Any]) -> Iterator[str]:
    name = "gpusec_handover_temporary_folders"
    for index, given in enumerate(policy.get(name, ())):
        folder = policy[name][index] = "/" + posixpath.normpath(given).lstrip("/")
        if not given.startswith("/"):
            yield f"{name} has {given[:80]!r}, which must be an absolute path."
        elif folder in NEVER_TEMPORARY or any(is_under(folder, tree) for tree in SYSTEM_TREES):
            yield f"{name} has {folder}, which the system needs."
        elif folder not in EVERYONES and folder in lasting_paths(policy):
            yield f"{name} has {folder}, which the policy also names as a place for lasting data."
    yield from out_of_form(policy, FORMS)
    yield from out_of_range(policy, RANGES)

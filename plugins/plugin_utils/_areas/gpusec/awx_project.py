"""The checkout of a site's git repository that a job of AWX runs in, as the one source of its policy."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._core import collection
from ..._evidence import bundle

# What the vars plugin gives every host: the checkout's digest, or why its inventory could not be read.
DIGEST, PROBLEM = "gpu_project_sha256", "gpu_project_problem"
KNOWN_HOSTS = "ssh_known_hosts"


class Loaded(NamedTuple):
    # Where the checkout has group_vars and host_vars.
    folder: str
    variables: dict[str, str]
    # The inventory's manager, with every host, if the job is a slice of them.
    whole: Any = None


# From the inventory plugin to the vars plugin, by the folder of the inventory that AWX wrote.
LOADED: dict[str, Loaded] = {}


def is_in_some_slice(pattern: Any) -> bool:
    """A slice that has none of a pattern's hosts has nothing to do, which is no mistake."""
    return any(each.whole.get_hosts(pattern, ignore_limits=True) for each in LOADED.values() if each.whole)


def groups_of_all_slices(groups: Mapping[str, list[str]]) -> Mapping[str, list[str]]:
    return next((each.whole.get_groups_dict() for each in LOADED.values() if each.whole), groups)


@functools.cache
def digest(root: Path) -> str:
    """Of every file, since the policy names baselines, keys and bundles too, and of the release that gives the defaults."""
    whole = hashlib.sha256(collection.version().encode())
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        for path in (Path(folder, name) for name in sorted({*files, *folders} - {".git"})):
            content = os.readlink(path) if path.is_symlink() else ""
            if not content and path.is_file():
                with path.open("rb") as file:
                    content = bundle.sha256_of(file)
            whole.update(os.fsencode(f"\0{path.relative_to(root)}\0{content}"))
    return whole.hexdigest()


def checking_host_keys(root: Path) -> dict[str, Any]:
    """AWX turns the checking off through the environment, which only a variable overrides."""
    if not (root / KNOWN_HOSTS).is_file():
        return {}
    option = f"-oUserKnownHostsFile={root / KNOWN_HOSTS} -oStrictHostKeyChecking=yes"
    programs = {f"ansible_{program}_extra_args": option for program in ("ssh", "sftp", "scp")}
    return {"ansible_ssh_host_key_checking": True, **programs}


def why_not_approved(task_vars: Mapping[str, Any], audits: list[Any]) -> str | None:
    if not audits:
        return "No audit of this workflow published a summary, so the approver saw none."
    if any(not isinstance(each, Mapping) or each.get("project_sha256") != task_vars[DIGEST] for each in audits):
        return "The project has changed since the audit that was approved."
    return None

"""What the roster says of an account."""

from __future__ import annotations

import functools
import grp
import os
import pwd
from typing import Any


@functools.cache
def _is_member(name: str, group: str) -> bool:
    try:
        return grp.getgrnam(group).gr_gid in os.getgrouplist(name, pwd.getpwnam(name).pw_gid)
    except KeyError:
        return False


def kind_of(name: str, settings: dict[str, Any]) -> str | None:
    """A member of one of gpusec_groups is a person."""
    if name in settings["accounts"]:
        return str(settings["accounts"][name])
    return "person" if any(_is_member(name, group) for group in settings.get("groups", ())) else None

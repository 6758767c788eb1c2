"""Giving what a role makes the label that the host's SELinux policy has for its place."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import PurePath

from .files import SELINUX_LABEL
from .host import Host


def is_on(host: Host) -> bool:
    """Enforcing or permissive. A kernel that was given no policy has the folder too, and nothing in it."""
    return bool(host.names("/sys/fs/selinux/class"))


@contextlib.contextmanager
def labelled(host: Host, path: str) -> Iterator[None]:
    """Around the making of a file and its folders. What is new takes after its folder, whatever the policy says of its name."""
    places = [path, *map(str, PurePath(path).parents)] if is_on(host) else []
    new = [host.path(each) for each in places if not os.path.lexists(host.path(each))]
    yield
    if new:
        host.output(["restorecon", *new])


def label_for(host: Host, folder: str) -> str:
    """Where the policy has none, as below /mnt, that of the folder above."""
    label = host.output(["matchpathcon", "-n", "-m", "dir", folder]).strip()
    return label_for(host, os.path.dirname(folder)) if label == "<<none>>" and folder != "/" else label


def lacks_label(host: Host, path: str) -> bool:
    return is_on(host) and b":unlabeled_t" in os.getxattr(host.path(path), SELINUX_LABEL)

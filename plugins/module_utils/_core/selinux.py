"""Giving what a role makes the label that the host's SELinux policy has for its place."""

from __future__ import annotations

import contextlib
import os

from .host import Host, Unreadable

LABEL = "security.selinux"


def is_on(host: Host) -> bool:
    """Enforcing or permissive. A kernel that was given no policy has the folder too, and nothing in it."""
    return bool(host.names("/sys/fs/selinux/class"))


def relabel(host: Host, real_path: str) -> None:
    """What is new takes after its folder, whatever the policy says of its own name."""
    if is_on(host):
        host.output(["restorecon", real_path])


def label_new(real_path: str) -> None:
    """Also for a sandboxed service and for the controller's user, who may have no right to label anything."""
    with contextlib.suppress(Unreadable):
        relabel(Host(), real_path)


def label_for(host: Host, folder: str) -> str:
    """Where the policy has none, as below /mnt, that of the folder above."""
    label = host.output(["matchpathcon", "-n", "-m", "dir", folder]).strip()
    return label_for(host, os.path.dirname(folder)) if label == "<<none>>" and folder != "/" else label


def lacks_label(host: Host, path: str) -> bool:
    return is_on(host) and b":unlabeled_t" in os.getxattr(host.path(path), LABEL)

"""GPU device nodes, and who may open them."""

from __future__ import annotations

import errno
import grp
import os
import re
import stat
import struct
from typing import TypedDict

from ..host import Host, Unreadable
from ..processes import user_name

NODES = {"/dev": r"nvidia(\d+|ctl|-uvm|-uvm-tools|-modeset)|kfd", "/dev/dri": r"renderD\d+"}
ACL_USER, ACL_GROUP = 0x02, 0x08


class Node(TypedDict):
    path: str
    mode: int
    owner: str
    group: str
    acl: list[str]


def group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def remapped_root_gid(host: Host, account: str) -> int | None:
    """The host's group for root inside containers that Docker remaps to `account`."""
    ranges = re.findall(rf"(?m)^{re.escape(account)}:(\d+):", host.read("/etc/subgid") or "")
    return min(map(int, ranges), default=None)


def _acl(host: Host, path: str) -> list[str]:
    try:
        packed = os.getxattr(host.path(path), "system.posix_acl_access")
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return []
        raise Unreadable(f"cannot read the ACL of {path}: {error.strerror}") from error
    return [
        f"user:{user_name(who)}" if tag == ACL_USER else f"group:{who}"
        for tag, permissions, who in struct.iter_unpack("<HHI", packed[4:])
        if tag in (ACL_USER, ACL_GROUP) and permissions
    ]


def list_nodes(host: Host) -> list[Node]:
    host.required_names("/dev")
    nodes: list[Node] = []
    for folder, pattern in NODES.items():
        for path in (f"{folder}/{name}" for name in host.names(folder) or () if re.fullmatch(pattern, name)):
            info = host.stat(path)
            if info:
                nodes.append(
                    {
                        "path": path,
                        "mode": stat.S_IMODE(info.st_mode),
                        "owner": user_name(info.st_uid),
                        "group": group_name(info.st_gid),
                        "acl": _acl(host, path),
                    }
                )
    return nodes

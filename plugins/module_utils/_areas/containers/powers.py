"""What the kernel lets a container's processes do."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from ..._core.host import Host, Unreadable
from ..._core.processes import Process
from ..._core.text import pairs
from .discovery import namespace

DAC_OVERRIDE, SETUID, NET_ADMIN, SYS_PTRACE, SYS_ADMIN = (1 << bit for bit in (1, 7, 12, 19, 21))
# A runtime that is older than the kernel does not know those that came after Linux 5.7.
COMMON_CAPABILITIES = (1 << 38) - 1


def status(host: Host, pid: int | str) -> dict[str, str]:
    return pairs(host.read(f"/proc/{pid}/status") or "")


def filters(host: Host, pid: int | str) -> int:
    found = status(host, pid)
    if "Seccomp" not in found:
        raise Unreadable(f"/proc/{pid}/status does not tell of seccomp")
    return int(found.get("Seccomp_filters", found["Seccomp"] != "0"))


class Powers:
    """Of all its processes together, since `exec --privileged` gives one more than the first has."""

    def __init__(self, host: Host, members: Sequence[Process]) -> None:
        self.host, self.pid = host, members[0].pid
        self._own = {kind: namespace(host, "self", kind) for kind in ("mnt", "user", "pid", "net")}
        self.uids: set[int] = set()
        self.gids: set[int] = set()
        # Those in another user namespace give nothing on the host.
        self.capabilities = 0
        if not namespace(host, self.pid, "mnt"):
            raise Unreadable(f"the namespaces of process {self.pid} are not visible")
        # A setuid program in the image would raise them. A mere chroot has the host's own rules.
        has_an_image = not self.shares("mnt")
        for member in members:
            if "CapPrm" in (found := status(host, member.pid)):
                self.uids.update(map(int, found["Uid"].split()))
                self.gids.update(map(int, f"{found['Gid']} {found['Groups']}".split()))
                if namespace(host, member.pid, "user") == self._own["user"]:
                    can_gain = has_an_image and found["NoNewPrivs"] == "0"
                    self.capabilities |= int(found["CapPrm"], 16) | int(found["CapBnd"], 16) * can_gain
        self.is_root = 0 in self.uids or bool(self.capabilities & (SETUID | DAC_OVERRIDE))

    def shares(self, kind: str) -> bool:
        return namespace(self.host, self.pid, kind) == self._own[kind]

    def has_every_capability(self) -> bool:
        every = int(status(self.host, "self")["CapBnd"], 16) & COMMON_CAPABILITIES | SYS_ADMIN
        return self.capabilities & every == every

    def may_write(self, path: str) -> bool:
        """A file of the host, if it is mounted."""
        info = None if self.is_root else self.host.stat(path)
        if not info:
            return self.is_root
        is_in_its_group = info.st_gid in self.gids
        with contextlib.suppress(OSError):
            is_in_its_group |= "system.posix_acl_access" in os.listxattr(self.host.path(path))
        return info.st_uid in self.uids or bool(info.st_mode & (0o022 if is_in_its_group else 0o002))

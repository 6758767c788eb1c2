"""Evidence on running containers. Their commands and environments may hold secrets, and are left out."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ..._core import blocks
from ..._core.docker import seccomp, toolkit_calls
from ..._core.docker.containers import inspect_all
from ..._core.docker.daemon import Daemon
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.processes import user_name
from . import bundle, discovery, gpus
from .evidence import Containers, Running
from .powers import Powers, filters, status
from .reach import Reach

# How CRI-O and cri-dockerd name a pod's container.
POD = re.compile(r"k8s_[^_]+_([^_]+)_([^_]+)_[^_]+_\d+")
MACHINE = re.compile(r"/(?:machine-|systemd-nspawn@)([^/]+)\.(?:scope|service)|/machine\.slice/([^/]+)\.scope")
OWN_KERNEL = re.compile(r"kata|runsc|krun")
ADMINS = {"CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_NET_ADMIN", "CAP_DAC_READ_SEARCH"}
Read = TypeVar("Read")


def _attempt(read: Callable[[], Read]) -> Read:
    """A user writes a rootless bundle, and must not spoil the evidence on other containers with it."""

    def guarded() -> Read:
        try:
            return read()
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Unreadable("its description is malformed") from None

    return attempt(guarded)


class _Container:
    def __init__(self, reach: Reach, found: discovery.Found, inspected: dict[str, Any] | None) -> None:
        self.host, self.reach, self.found, self.inspected = reach.host, reach, found, inspected
        self.first, self.bundle = found.members[0], bundle.of(reach.host, found)
        self.is_nspawns = bool(found.parent and found.parent.name == discovery.NSPAWN)

    def names(self) -> tuple[str, str | None, bool]:
        parent, given = self.found.parent, self.bundle.name if self.bundle else ""
        # A user can give a control group the id of Docker's container, but cannot give a process root's parent.
        is_roots = bool(self.bundle and self.bundle.is_roots)
        if self.inspected:
            given = self.inspected["Name"].lstrip("/")
        elif self.bundle and is_roots and parent and parent.name == discovery.SHIM:
            notes = self.bundle.spec.get("annotations") or {}
            if namespace := notes.get("io.kubernetes.cri.sandbox-namespace"):
                return notes.get("io.kubernetes.cri.sandbox-name") or given, namespace, True
            given = notes.get("nerdctl/name") or given
        elif self.is_nspawns and parent and (machine := MACHINE.search(" ".join(self.first.control_groups()))):
            given, is_roots = (machine[1] or machine[2]).replace(r"\x2d", "-"), parent.uid() == 0
        if is_roots and (pod := POD.fullmatch(given)):
            return pod[1], pod[2], True
        if given and (is_roots or self.inspected):
            return given, None, is_roots
        name = given or (self.found.id or "")[:12] or f"{self.first.name} {self.first.pid}"
        return f"{name[:64]} of {user_name((parent if self.bundle and parent else self.first).uid())}", None, False

    @functools.cached_property
    def powers(self) -> Powers:
        powers = Powers(self.host, self.found.members)
        if (self.found.id and powers.shares("mnt")) or (self.bundle and OWN_KERNEL.search(self.bundle.runtime)):
            raise Unreadable("its processes do not show what is inside it, as with Kata or gVisor")
        return powers

    @functools.cached_property
    def mounts(self) -> list[blocks.Mount]:
        return blocks.mounts(self.host, self.powers.pid)

    def _was_started_privileged(self) -> bool:
        if self.inspected and self.inspected["HostConfig"]["Privileged"]:
            return True
        if not self.bundle or self.bundle.spec["linux"].get("maskedPaths"):
            return False
        return ADMINS.issubset((self.bundle.spec["process"].get("capabilities") or {}).get("bounding") or ())

    def privileged(self) -> bool:
        return self._was_started_privileged() or self.powers.has_every_capability()

    def sockets(self) -> list[str]:
        """Enroot and Apptainer may show a job all of /run, which gives it no more than its account has."""
        return [path for path in self.reach.sockets(self.mounts) if self.bundle or self.powers.may_write(path)]

    def unconfined(self) -> bool:
        # A host that is itself a container has a filter on every process.
        if filters(self.host, self.powers.pid) <= filters(self.host, self.found.parent.pid if self.found.parent else 1):
            return True
        if self.bundle:
            profile = self.bundle.spec["linux"].get("seccomp")
            return not profile or seccomp.is_open(profile)
        if not self.is_nspawns:
            raise Unreadable("it has a seccomp filter, but no runtime tells what that allows")
        return False

    def host_access(self) -> list[str]:
        routes = []
        try:
            for route in self.reach.routes(self.mounts, self.powers, self.bundle.spec if self.bundle else None):
                routes.append(route)
        except Unreadable:
            if not routes and not (self.bundle and self.bundle.is_roots and self._was_started_privileged()):
                raise
            routes = routes or ["is privileged"]
        return list(dict.fromkeys(routes))

    def has_ended(self) -> bool:
        found = status(self.host, self.first.pid)
        return not found or (found.get("State", "")[:1] in ("Z", "X") and found["Threads"] == "1")


def containers(host: Host, _settings: None) -> Containers:
    daemon = Daemon(host)
    found = discovery.containers(host, daemon.processes)
    by_id: dict[str | None, dict[str, Any]] = {}

    def ask_docker() -> bool:
        by_id.update({each["Id"]: each for each in (inspect_all(daemon.api) if daemon.process else ())})
        # Another daemon may serve only with TLS. Its containers are judged all the same, and go by their ids.
        for other in daemon.others():
            with contextlib.suppress(Unreadable):
                by_id.update({each["Id"]: each for each in inspect_all(other.api)})
        return True

    docker_answered = attempt(ask_docker)
    # Where Docker keeps its containers' settings, which a site often moves to a data disk.
    stores = {each["HostnamePath"].rsplit("/", 2)[0] for each in by_id.values() if each.get("HostnamePath")}
    reach = Reach(host, daemon.processes, stores)
    called_as = functools.cache(functools.partial(toolkit_calls.called_as, host))

    def described(each: discovery.Found) -> Running | None:
        seen = _Container(reach, each, by_id.get(each.id))
        name, namespace, named_by_root = seen.names()
        running: Running = {
            "name": name,
            "namespace": namespace,
            "named_by_root": named_by_root,
            "offences": {
                "privileged": _attempt(seen.privileged),
                "sockets": _attempt(seen.sockets),
                "unconfined": _attempt(seen.unconfined),
                "all_gpus": _attempt(
                    lambda: gpus.takes_all(each, seen.bundle, seen.inspected, lambda path: called_as(path, each.parent))
                ),
                "host_access": _attempt(seen.host_access),
            },
        }
        if not seen.has_ended():
            return running
        return described(each._replace(members=each.members[1:])) if each.members[1:] and not seen.bundle else None

    return {"running": list(filter(None, map(described, found))), "docker_answered": docker_answered}


PROBES: Probes = {"containers": containers}

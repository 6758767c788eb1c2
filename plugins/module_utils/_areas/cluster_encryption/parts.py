"""What the mesh puts into the kernel. Each part can say what it should be, list what it is, and make it so."""

from __future__ import annotations

import abc
import hashlib
import json

from ..._core.host import Host, Unreadable
from .addresses import Addresses
from .state import Mesh


class Part(abc.ABC):
    name = ""

    def __init__(self, host: Host, mesh: Mesh, addresses: Addresses) -> None:
        self.host, self.mesh, self.addresses = host, mesh, addresses

    @abc.abstractmethod
    def wanted(self) -> object: ...

    @abc.abstractmethod
    def listing(self) -> object: ...

    @abc.abstractmethod
    def apply(self) -> None: ...

    def fingerprint(self) -> str:
        """Taken just after `apply`, and compared later: each version of the tools words its listing in its own way."""
        return hashlib.sha256(json.dumps([self.wanted(), self.listing()]).encode()).hexdigest()

    def feed(self, argv: list[str], lines: list[str]) -> None:
        done = self.host.run(argv, stdin="".join(f"{line}\n" for line in lines))
        if done.status:
            raise Unreadable(f"could not set {self.name}: {done.complaint}")

    def tunnel_ports(self) -> list[int]:
        """Also those of peers that are not linked yet, since their first handshake may be for a new key."""
        holders = (*self.mesh.keys, *self.mesh.links.values(), *self.mesh.plan["peers"].values())
        return sorted({each["card"]["port"] for each in holders})

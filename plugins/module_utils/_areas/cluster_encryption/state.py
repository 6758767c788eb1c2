"""The mesh's three records on a host. The role writes the keys and the plan, and the keeper writes the links."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

from ..._core import records
from ..._core.deferred import STATE_FOLDER
from ..._core.files import make_folder, replace_file
from ..._core.host import Host, Unreadable

FOLDER = f"{STATE_FOLDER}/mesh"
KEYS, PLAN, LINKS = (f"{FOLDER}/{name}.json" for name in ("keys", "plan", "links"))
# What was last put into the kernel, so it must not outlive a boot.
APPLIED = "/run/gpusec-mesh.json"
LOCK = "/run/gpusec-mesh.lock"
RULES = "/etc/gpusec/mesh.nft"
PROGRAM = "/usr/local/sbin/gpusec-mesh"
UNIT = "gpusec-mesh.service"
# A key has an interface of its own, so that the next can come up beside it.
INTERFACES = ("gpusec-wg0", "gpusec-wg1")
IF_DAMAGED = "Run harden with cluster_encryption_remove for this host, and then without"


class Card(TypedDict):
    """All that another node needs to know. A node whose addresses change gets a new key, so both sides switch together."""

    public: str
    port: int
    # The first carries the tunnel.
    addresses: list[str]
    link_local: list[str]


class Key(TypedDict):
    card: Card
    private: str
    slot: int
    created: int


class Peer(TypedDict):
    card: Card
    # Its mesh was off when it gave this card, so it no longer has an earlier one's key.
    is_fresh: bool
    is_leaving: bool


class Plan(TypedDict):
    name: str
    clear_ports: list[str]
    peers: dict[str, Peer]


class Link(TypedDict):
    """From its first handshake on, nothing passes in the clear between this host and that peer."""

    own: str
    slot: int
    card: Card


class Mesh(NamedTuple):
    # The newest is last.
    keys: list[Key]
    plan: Plan
    links: dict[str, Link]


def read(host: Host, path: str, if_absent: Any = None) -> Any:
    record = records.read(host, path, ["content"], IF_DAMAGED)
    return record["content"] if record else if_absent


def render(content: object) -> str:
    return json.dumps({"schema_version": 1, "content": content}, indent=1, sort_keys=True) + "\n"


def write(host: Host, path: str, content: object) -> None:
    replace_file(host.path(path), render(content).encode(), 0o600)


def load(host: Host) -> Mesh:
    links, no_plan = read(host, LINKS), Plan(name="", clear_ports=[], peers={})
    keys, plan = read(host, KEYS, []), read(host, PLAN)
    # Taken for empty, the plan would end every link.
    if links is not None and not (keys and plan):
        raise Unreadable(f"{PLAN if keys else KEYS} is missing. {IF_DAMAGED}")
    return Mesh(keys, plan or no_plan, links or {})


def is_on(host: Host) -> bool:
    return host.exists(LINKS)


@contextlib.contextmanager
def locked(host: Host) -> Iterator[None]:
    make_folder(host.path("/run"))
    with open(host.path(LOCK), "ab", opener=_private) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _private(path: str, flags: int) -> int:
    """Whoever can open a file can lock it."""
    return os.open(path, flags, 0o600)

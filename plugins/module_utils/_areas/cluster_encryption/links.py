"""Which pair of keys each link uses. A link moves only on a handshake, which both of its ends see, so they need no controller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .state import Key, Link, Mesh

# WireGuard drops a session at this age. With keepalives, a peer that is up renews it before then.
SESSION_SECONDS = 180


class Heard(NamedTuple):
    # By slot and the peer's public key, the time of the last handshake.
    handshakes: Mapping[tuple[int, str], int]
    now: float
    # Until then, silence may have been this host's own.
    listening_since: float

    def is_silent(self, link: Link) -> bool:
        last = self.handshakes.get((link["slot"], link["card"]["public"]), 0)
        return self.now - max(last, self.listening_since) > SESSION_SECONDS


def offers(mesh: Mesh) -> dict[str, Link]:
    """For each peer that is not linked by both newest keys, the link that would be."""
    own = mesh.keys[-1]
    wanted: dict[str, Link] = {
        name: {"own": own["card"]["public"], "slot": own["slot"], "card": peer["card"]}
        for name, peer in mesh.plan["peers"].items()
        if not peer["is_leaving"]
    }
    return {name: link for name, link in wanted.items() if mesh.links.get(name) != link}


def _is_over(mesh: Mesh, name: str, heard: Heard) -> bool:
    link, peer = mesh.links[name], mesh.plan["peers"].get(name)
    if not peer or (peer["is_fresh"] and peer["card"] != link["card"]):
        return True
    # One that has left the inventory may still be at work. It goes on refusing plain traffic until its own mesh is off.
    return peer["is_leaving"] and heard.is_silent(link)


def advanced(mesh: Mesh, heard: Heard) -> Mesh:
    links = {name: link for name, link in mesh.links.items() if not _is_over(mesh, name, heard)}
    for name, link in offers(mesh).items():
        if heard.handshakes.get((link["slot"], link["card"]["public"])):
            links[name] = link
    used = {link["own"] for link in links.values()}
    keys = [key for key in mesh.keys[:-1] if key["card"]["public"] in used] + mesh.keys[-1:]
    return Mesh(keys, mesh.plan, links)


def users_of(mesh: Mesh, key: Key) -> dict[str, Link]:
    return {name: link for name, link in mesh.links.items() if link["own"] == key["card"]["public"]}


def is_watched(mesh: Mesh, name: str) -> bool:
    """Whether something waits on this link's falling silent."""
    return mesh.plan["peers"][name]["is_leaving"] or mesh.links[name]["own"] != mesh.keys[-1]["card"]["public"]


def spare_key(mesh: Mesh, heard: Heard) -> Key | None:
    """Of two keys, one that a third can replace: no peer that is up depends on it."""
    return next((key for key in mesh.keys if all(map(heard.is_silent, users_of(mesh, key).values()))), None)

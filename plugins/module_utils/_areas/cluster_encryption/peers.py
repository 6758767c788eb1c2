"""The plan's peers, from what the host knew and what the nodes of this run have said."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from .state import Card, Mesh, Peer


def _claims(card: Card) -> set[str]:
    return {card["public"], *card["addresses"]}


def _is_fresh(known: Peer | None, word: Mapping[str, Any]) -> bool:
    return known["is_fresh"] if known and known["card"] == word["card"] else not word["is_on"]


def merged(mesh: Mesh, members: list[str], said: Mapping[str, Any]) -> tuple[dict[str, Peer], list[str]]:
    """The peers, and those whose word was not taken because it claims another node's address or key.

    A node that has said nothing stays as it was known, so it stops nobody.
    """
    listed, known = set(members), {}
    for name, peer in mesh.plan["peers"].items():
        word = said.get(name, {})
        is_leaving = name not in listed or word.get("is_leaving", False)
        if not word.get("has_left") and (name in mesh.links or not is_leaving):
            known[name] = Peer(card=peer["card"], is_fresh=peer["is_fresh"], is_leaving=is_leaving)
    offered = {
        name: Peer(card=word["card"], is_fresh=_is_fresh(known.get(name), word), is_leaving=False)
        for name, word in said.items()
        if name in listed and word.get("card")
    }
    held = {name: _claims(peer["card"]) for name, peer in known.items()}
    for name in held.keys() & mesh.links.keys():
        held[name] |= _claims(mesh.links[name]["card"])
    new = {name: _claims(peer["card"]) - held.get(name, set()) for name, peer in offered.items()}
    own = [_claims(key["card"]) for key in mesh.keys]
    counts = Counter(claim for claims in (*own, *held.values(), *new.values()) for claim in claims)
    refused = sorted(name for name, claims in new.items() if any(counts[claim] > 1 for claim in claims))
    return {**known, **{name: peer for name, peer in offered.items() if name not in refused}}, refused

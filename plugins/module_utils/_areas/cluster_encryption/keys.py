"""This host's keys, which are made here and never leave."""

from __future__ import annotations

import base64
import os
import time
from typing import Any

from ..._core.enforcement import Enforcement
from ..._core.text import is_within, some
from . import kernel, links, state
from .addresses import Addresses, version
from .state import Card, Key, Mesh

DAY = 86400
# So that a host which misses a run or two still passes the audit.
ROTATED_AT = 2 / 3


def _own_card(found: Addresses, settings: dict[str, Any]) -> Card:
    fixed, networks = sorted(found.outside(settings["clear_networks"])), settings["networks"]
    inside = dict.fromkeys(each for network in networks for each in fixed if is_within(each, [network]))
    link_local = sorted({each for each in found.of_kind("link-local") if version(each) == 6})
    # A dry run makes no key, and this stands for it.
    public = base64.b64encode(os.urandom(32)).decode()
    return {"public": public, "port": 0, "addresses": list(inside), "link_local": link_local}


def _is_due(key: Key, card: Card, settings: dict[str, Any], is_on: bool) -> bool:
    has_moved = key["card"]["addresses"] != card["addresses"] or key["card"]["port"] - settings["port"] not in (0, 1)
    is_old = time.time() - key["created"] > ROTATED_AT * settings["key_days"] * DAY
    # A host that waits to start may do so in a run that has none of its peers, so it keeps the key that they know.
    return has_moved or (is_on and (is_old or settings["rotate"]))


def _kept(run: Enforcement, mesh: Mesh) -> list[Key] | None:
    """The key that stays beside a new one. None if both are needed."""
    if not state.is_on(run.host):
        return []
    if len(mesh.keys) < len(state.INTERFACES):
        return mesh.keys
    if spare := links.spare_key(mesh, kernel.heard(run.host)):
        if cut := sorted(links.users_of(mesh, spare)):
            run.note(
                "warning",
                "rotate the mesh's key",
                f"{some(cut)} is down and missed two keys: run harden when it is back",
            )
        return [key for key in mesh.keys if key is not spare]
    waiting = some(sorted(links.users_of(mesh, mesh.keys[0])))
    run.note(
        "left_out", "rotate the mesh's key", f"{waiting} still uses the key before this one: run harden on every node"
    )
    return None


def current_card(run: Enforcement, found: Addresses, settings: dict[str, Any]) -> Card:
    """Under the lock. It makes a key if one is due."""
    host, mesh, card = run.host, state.load(run.host), _own_card(found, settings)
    is_due = not mesh.keys or _is_due(mesh.keys[-1], card, settings, state.is_on(host))
    if not is_due or (kept := _kept(run, mesh)) is None:
        return mesh.keys[-1]["card"]
    card["port"] = min({settings["port"], settings["port"] + 1} - {key["card"]["port"] for key in kept})
    if run.change("make a key for the mesh"):
        private = host.output(["wg", "genkey"]).strip()
        card["public"] = host.run(["wg", "pubkey"], stdin=private).stdout.strip()
        slot = min({0, 1} - {key["slot"] for key in kept})
        state.write(host, state.KEYS, [*kept, Key(card=card, private=private, slot=slot, created=int(time.time()))])
    return card

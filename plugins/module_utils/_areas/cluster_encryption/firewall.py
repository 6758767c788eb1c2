"""The table that drops whatever would pass between two linked nodes outside the tunnel."""

from __future__ import annotations

from ..._core.host import Unreadable
from .addresses import version
from .parts import Part
from .state import RULES

TABLE = "inet gpusec_mesh"


class Firewall(Part):
    name = "the firewall's table"

    def wanted(self) -> list[str]:
        if (rules := self.host.read(RULES)) is None:
            raise Unreadable(f"{RULES} is missing. Run harden")
        sets = {"tunnel_ports": [*map(str, self.tunnel_ports())], "clear_ports": self.mesh.plan["clear_ports"]}
        own = [(f"own{key['slot']}", key["card"]) for key in self.mesh.keys]
        peers = [(f"peers{link['slot']}", link["card"]) for link in self.mesh.links.values()]
        for name, card in (*own, *peers):
            for address in card["addresses"]:
                sets.setdefault(f"{name}_v{version(address)}", []).append(address)
        sets["link_local"] = [address for _name, card in peers for address in card["link_local"]]
        filled = (f"add element {TABLE} {name} {{ {', '.join(sorted({*of}))} }}" for name, of in sets.items() if of)
        return [rules, *filled]

    def listing(self) -> str:
        done = self.host.run(["nft", "--stateless", "list", "table", *TABLE.split()])
        if done.status and "No such file or directory" not in done.stderr:
            raise Unreadable(f"nft exited {done.status}: {done.complaint}")
        return done.stdout

    def apply(self) -> None:
        lines = self.wanted() if self.mesh.keys else [f"table {TABLE}", f"delete table {TABLE}"]
        self.feed(["nft", "--file", "-"], lines)

"""WireGuard's interfaces, one for each key. `wg show dump` prints the private key, so it is never run."""

from __future__ import annotations

from ..._core.clock import wait_until
from ..._core.host import Host, Unreadable
from . import addresses, links
from .parts import Part
from .state import INTERFACES, Card, Key

# An IPv6 header, a UDP header and WireGuard's own.
OVERHEAD, USUAL_MTU, LEAST_MTU = 80, 1500, 1280
KEEPALIVE_SECONDS = 5


def shown(host: Host, field: str) -> list[list[str]]:
    rows = map(str.split, host.output(["wg", "show", "all", field]).splitlines())
    return sorted(row for row in rows if row and row[0] in INTERFACES)


def handshakes(host: Host) -> dict[tuple[int, str], int]:
    rows = shown(host, "latest-handshakes")
    return {(INTERFACES.index(row[0]), row[1]): int(row[2]) for row in rows if len(row) == 3 and int(row[2])}


def _peer(card: Card, is_linked: bool, keeps_alive: bool) -> list[str]:
    address = card["addresses"][0]
    return [
        "[Peer]",
        f"PublicKey = {card['public']}",
        f"Endpoint = {address if addresses.version(address) == 4 else f'[{address}]'}:{card['port']}",
        *[f"AllowedIPs = {', '.join(card['addresses'])}"] * is_linked,
        f"PersistentKeepalive = {KEEPALIVE_SECONDS if keeps_alive else 'off'}",
    ]


class Tunnels(Part):
    name = "the tunnels"

    def _mtu(self, key: Key) -> int:
        carriers = (each.mtu for each in self.addresses.own if each.text == key["card"]["addresses"][0])
        return max(LEAST_MTU, next(carriers, USUAL_MTU) - OVERHEAD)

    def _settings(self, key: Key) -> list[str]:
        lines = [f"ListenPort = {key['card']['port']}"]
        for name, link in sorted(links.users_of(self.mesh, key).items()):
            lines += _peer(link["card"], True, links.is_watched(self.mesh, name))
        # An offer carries nothing. Its keepalives bring about the handshake.
        for _name, link in sorted(links.offers(self.mesh).items()) if key is self.mesh.keys[-1] else ():
            lines += _peer(link["card"], False, True)
        return lines

    def wanted(self) -> object:
        return [(key["slot"], key["card"]["public"], self._mtu(key), self._settings(key)) for key in self.mesh.keys]

    def listing(self) -> object:
        fields = ("public-key", "listen-port", "allowed-ips", "persistent-keepalive")
        # wireguard-go lists a peer's addresses in any order.
        return [
            addresses.read(self.host).tunnels,
            [[sorted(row) for row in shown(self.host, field)] for field in fields],
        ]

    def _create(self, name: str) -> None:
        host = self.host
        refused = host.run(["ip", "link", "add", name, "type", "wireguard"])
        if refused.status:
            if not (program := host.which("wireguard-go")):
                raise Unreadable(
                    f"the kernel has no WireGuard ({refused.complaint}), and wireguard-go is not installed"
                )
            # A unit of its own, so that the tunnel outlives a restart of the keeper.
            host.run(["systemctl", "stop", name])
            unit = ("--quiet", "--collect", f"--unit={name}", "--property=DefaultDependencies=no")
            host.output(["systemd-run", *unit, program, "--foreground", name])
            if not wait_until(lambda: not host.run(["wg", "show", name, "listen-port"]).status, 10, 0.1):
                raise Unreadable(f"wireguard-go did not start: see `journalctl --unit {name}`")
        # With an address of any kind, NCCL might choose it. This fails where IPv6 is off.
        host.run(["ip", "link", "set", name, "addrgenmode", "none"])

    def apply(self) -> None:
        keys = {INTERFACES[key["slot"]]: key for key in self.mesh.keys}
        for name in self.addresses.tunnels.keys() - keys.keys():
            self.host.output(["ip", "link", "delete", name])
        for name, key in keys.items():
            if name not in self.addresses.tunnels:
                self._create(name)
            settings = ["[Interface]", f"PrivateKey = {key['private']}", *self._settings(key)]
            self.feed(["wg", "syncconf", name, "/dev/stdin"], settings)
            self.host.output(["ip", "link", "set", name, "mtu", str(self._mtu(key)), "up"])

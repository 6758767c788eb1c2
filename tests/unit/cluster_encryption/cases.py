import json
import time

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.cluster_encryption import kernel, state
from ansible_collections.gpusec.hardening.plugins.module_utils._core.systemd import boot_link

VARIABLES = {"cluster_encryption_hosts": ["node", "other"], "cluster_encryption_networks": ["10.1.0.0/16"]}
TABLE = "--stateless list table inet gpusec_mesh"
CHECKS = ("mesh.in_force", "mesh.clear_traffic", "mesh.key_age")


def card(name, number, port=51820):
    return {"public": name, "port": port, "addresses": [f"10.1.0.{number}"], "link_local": []}


def key(name, slot=0, days=0):
    return {
        "card": card(name, 1, 51820 + slot),
        "private": "PLANTED",
        "slot": slot,
        "created": time.time() - days * 86400,
    }


def peer(its_card, **changes):
    return {"card": its_card, "is_fresh": False, "is_leaving": False, **changes}


def link(own, its_card, slot=0):
    return {"own": own, "slot": slot, "card": its_card}


def ip(site, *addresses, routes=()):
    """Each address is its interface, its text, and what else `ip` says of it."""
    listed = {}
    for interface, address, more in [("lo", "127.0.0.1/8", {}), ("eth0", "10.1.0.1/16", {}), *addresses]:
        local, length = address.split("/")
        listed.setdefault(interface, []).append({"local": local, "prefixlen": int(length), **more})
    links = [{"ifname": name, "mtu": 1500, "flags": ["UP"], "addr_info": each} for name, each in listed.items()]
    site.also_answer("ip", "-json address show", f"echo '{json.dumps(links)}'")
    site.also_answer("ip", "-4 -json -details rule show", "echo []")
    site.also_answer("ip", "-4 -json route show table 51820", f"echo '{json.dumps(routes)}'")


def settle(site, keys=None, clear_ports=("22",)):
    """Records, and a kernel that is as they last set it."""
    other = card("theirs", 2)
    state.write(site.host, state.KEYS, keys or [key("ours")])
    state.write(site.host, state.PLAN, {"name": "node", "clear_ports": clear_ports, "peers": {"other": peer(other)}})
    state.write(site.host, state.LINKS, {"other": link("ours", other)})
    parts = kernel.parts(site.host, state.load(site.host))
    state.write(site.host, state.APPLIED, {part.name: part.fingerprint() for part in parts})


def add(site):
    site.put(state.RULES, "table inet gpusec_mesh {}")
    site.put(boot_link(state.UNIT))
    site.also_answer("systemctl", f"is-active --quiet {state.UNIT}", "true")
    site.also_answer("nft", TABLE, "echo table")
    site.script("wg", "echo gpusec-wg0 theirs")
    ip(site)
    settle(site)


def stopped(site):
    site.also_answer("systemctl", f"is-active --quiet {state.UNIT}", "false")


def not_a_member(site):
    site.policy["cluster_encryption_remove"] = True


CASES = [
    *[(check, "unknown", lambda s: s.put(state.LINKS, "{")) for check in CHECKS],
    *[(check, "unknown", lambda s: s.delete(state.PLAN)) for check in CHECKS],
    *[(check, "not_applicable", lambda s: (not_a_member(s), s.delete(state.FOLDER))) for check in CHECKS],
    ("mesh.in_force", "fail", lambda s: s.delete(state.FOLDER)),
    ("mesh.in_force", "fail", not_a_member),
    ("mesh.in_force", "fail", stopped),
    ("mesh.in_force", "fail", lambda s: s.delete(boot_link(state.UNIT))),
    ("mesh.in_force", "fail", lambda s: s.policy["cluster_encryption_hosts"].append("third")),
    ("mesh.in_force", "fail", lambda s: (ip(s, ("ib0", "10.7.0.1/16", {})), settle(s))),
    ("mesh.in_force", "fail", lambda s: s.also_answer("nft", TABLE, "echo table with a hole")),
    ("mesh.in_force", "fail", lambda s: settle(s, [key("third")])),
    ("mesh.in_force", "unknown", lambda s: s.also_answer("nft", TABLE, "false")),
    ("mesh.clear_traffic", "fail", lambda s: s.put("/sys/class/infiniband/mlx5_7/ports/1/state", "4: ACTIVE\n")),
    ("mesh.clear_traffic", "fail", lambda s: settle(s, clear_ports=["22", "2049"])),
    ("mesh.clear_traffic", "fail", lambda s: (ip(s, ("ib0", "10.7.0.1/16", {})), settle(s))),
    ("mesh.clear_traffic", "pass", lambda s: (ip(s, ("docker0", "172.17.0.1/16", {})), settle(s))),
    ("mesh.key_age", "fail", lambda s: settle(s, [key("ours", days=91)])),
    ("mesh.key_age", "pass", lambda s: settle(s, [key("ours", days=89)])),
    ("mesh.key_age", "fail", lambda s: settle(s, [key("ours"), key("next", 1)])),
]

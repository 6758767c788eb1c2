"""The mesh's decisions. tests/live/test_cluster_encryption.py has the kernel and WireGuard."""

import copy
import itertools

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.cluster_encryption import (
    addresses,
    enforce,
    keys,
    links,
    obstacles,
    peers,
    state,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.cluster_encryption.links import Heard
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.cluster_encryption.state import Mesh
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.cluster_encryption.cards import vetted
from hypothesis import given
from hypothesis import strategies as st
from support.fakes import policy, problems
from support.listeners import listen
from unit.cluster_encryption.cases import VARIABLES, card, ip, key, link, peer

OTHER, NETWORKS = card("theirs", 2), ["10.1.0.0/16"]
SETTINGS = {"networks": NETWORKS, "clear_networks": [], "port": 51820, "key_days": 90, "rotate": False}
QUIET, LONG_QUIET = Heard({}, 1000, 900), Heard({}, 1000, 0)


def linked(own_keys=None, **changes):
    plan = {"name": "node", "clear_ports": ["22"], "peers": {"other": peer(OTHER, **changes)}}
    return Mesh(own_keys or [key("ours")], plan, {"other": link("ours", OTHER)})


class Fleet:
    """Nodes whose handshakes succeed when each has the other's key on the right interface."""

    def __init__(self, names):
        self.numbers, self.serial = {name: number for number, name in enumerate(names, 1)}, itertools.count()
        self.meshes = {name: Mesh([self.key(name, 0)], {"name": name, "peers": {}}, {}) for name in names}

    def key(self, name, slot):
        return {"card": card(f"{name}{next(self.serial)}", self.numbers[name]), "slot": slot}

    def heard(self, name):
        def entries(mesh):
            owned = {each["card"]["public"] for each in mesh.keys}
            return [each for each in (*mesh.links.values(), *links.offers(mesh).values()) if each["own"] in owned]

        theirs = {(each["card"]["public"], each["own"]) for mesh in self.meshes.values() for each in entries(mesh)}
        mine = [each for each in entries(self.meshes[name]) if (each["own"], each["card"]["public"]) in theirs]
        return Heard({(each["slot"], each["card"]["public"]): 1000 for each in mine}, 1000, 0)

    def settle(self):
        for name, heard in {name: self.heard(name) for name in self.meshes}.items():
            self.meshes[name] = links.advanced(self.meshes[name], heard)

    def harden(self, reached, rotating, told):
        for name in reached & rotating:
            mesh = self.meshes[name]
            spare = links.spare_key(mesh, self.heard(name)) if mesh.keys[1:] else None
            if spare or not mesh.keys[1:]:
                (kept,) = (each for each in mesh.keys if each is not spare)
                self.meshes[name] = mesh._replace(keys=[kept, self.key(name, 1 - kept["slot"])])
        said = {name: {"card": self.meshes[name].keys[-1]["card"], "is_on": True} for name in reached}
        for name in sorted(reached & told):
            others, mesh = sorted(self.meshes.keys() - {name}), self.meshes[name]
            mesh.plan["peers"], refused = peers.merged(mesh, others, {each: said[each] for each in reached - {name}})
            assert refused == []
            self.settle()

    def working_pairs(self):
        def works(name, other):
            its, back = self.meshes[name].links.get(other), self.meshes[other].links.get(name)
            is_heard = its and (its["slot"], its["card"]["public"]) in self.heard(name).handshakes
            return is_heard and back and (its["own"], back["own"]) == (back["card"]["public"], its["card"]["public"])

        return {pair for pair in itertools.permutations(self.meshes, 2) if works(*pair)}


SOME = st.sets(st.sampled_from("abcd"))


@given(st.lists(st.tuples(SOME, SOME, SOME), max_size=8))
def test_no_partial_or_interrupted_run_breaks_a_link_and_a_whole_one_leaves_one_key(runs):
    fleet, everyone, working = Fleet("abcd"), set("abcd"), set()
    for run in [*runs, (everyone, set(), everyone)]:
        fleet.harden(*run)
        fleet.settle()
        assert working <= (working := fleet.working_pairs())
        assert {(name, other) for name, mesh in fleet.meshes.items() for other in mesh.links} == working
    assert (len(working), {len(mesh.keys) for mesh in fleet.meshes.values()}) == (12, {1})


def test_silence_never_opens_a_members_link():
    assert links.advanced(linked(), LONG_QUIET).links == linked().links


def test_a_node_that_left_the_inventory_keeps_its_link_until_it_falls_silent():
    planned, _refused = peers.merged(linked(), [], {})
    assert planned == {"other": peer(OTHER, is_leaving=True)}
    mesh = linked(is_leaving=True)
    at_work = Heard({(0, "theirs"): 900}, 1000, 0)
    assert [bool(links.advanced(mesh, heard).links) for heard in (at_work, QUIET, LONG_QUIET)] == [True, True, False]
    assert peers.merged(mesh._replace(links={}), [], {}) == ({}, [])


@pytest.mark.parametrize(("is_on", "is_kept"), [(True, True), (False, False)])
def test_a_reinstalled_node_is_not_cut_off_while_it_waits_to_join(is_on, is_kept):
    mesh = linked()
    mesh.plan["peers"], _refused = peers.merged(mesh, ["other"], {"other": {"card": card("new", 2), "is_on": is_on}})
    assert bool(links.advanced(mesh, QUIET).links) == is_kept


@pytest.mark.parametrize("claimed", [card("third", 2), card("third", 1), card("theirs", 3), card("ours", 3)])
def test_a_node_cannot_take_anothers_address_or_key(claimed):
    said = {"third": {"card": claimed, "is_on": True}, "other": {"card": OTHER, "is_on": True}}
    assert peers.merged(linked(), ["other", "third"], said) == ({"other": peer(OTHER)}, ["third"])


@pytest.mark.parametrize(
    "change",
    [
        {"public": "A" * 43 + "=\n[Peer]"},
        {"port": "51820 }; flush ruleset"},
        {"port": 0},
        {"addresses": []},
        {"addresses": ["192.0.2.1"]},
        {"addresses": ["::ffff:10.1.0.2"]},
        {"addresses": ["10.1.0.0/16"]},
        {"addresses": ["10.1.0.2"] * 300},
        {"link_local": ["fe80::1%x }"]},
        {"link_local": ["fd00::1"]},
        {"link_local": None},
    ],
)
def test_what_a_host_says_is_vetted(change):
    good = card("A" * 43 + "=", 2)
    assert vetted({**good, "more": "dropped"}, NETWORKS) == good
    with pytest.raises(Refused, match="was not passed on"):
        vetted({**good, **change}, NETWORKS)


def announce(host, own_keys, is_on=True, has_handshake=True, **changes):
    mesh = linked(copy.deepcopy(own_keys))
    for path, content in {
        state.KEYS: mesh.keys,
        state.PLAN: mesh.plan,
        **({state.LINKS: mesh.links} if is_on else {}),
    }.items():
        state.write(host, path, content)
    host.script("wg", f"case $1 in show) {'echo gpusec-wg0 theirs $(date +%s)' * has_handshake};; *) echo made;; esac")
    run = Enforcement(host)
    keys.current_card(run, addresses.read(host), {**SETTINGS, **changes})
    return [(each["card"]["public"], each["card"]["port"], each["slot"]) for each in state.load(host).keys], run.notes


def test_a_key_is_replaced_when_it_is_old_or_asked_for_or_the_addresses_change(host):
    ip(host)
    kept, both = [("ours", 51820, 0)], [("ours", 51820, 0), ("made", 51821, 1)]
    assert announce(host, [key("ours", days=61)], is_on=False)[0] == kept
    assert announce(host, [key("ours", days=59)])[0] == kept
    assert announce(host, [key("ours", days=61)])[0] == both
    assert announce(host, [key("ours")], rotate=True)[0] == both
    ip(host, ("ib0", "10.1.7.1/24", {}))
    assert announce(host, [key("ours")])[0] == both
    assert announce(host, [key("ours")], clear_networks=["10.1.7.0/24"])[0] == kept


def test_a_third_key_waits_for_a_peer_that_is_up_and_not_for_one_that_is_down(host, monkeypatch):
    ip(host)
    monkeypatch.setattr(links, "users_of", lambda mesh, its: {"other": link(its["card"]["public"], OTHER)})
    two = [key("ours"), key("next", 1)]
    found, (note,) = announce(host, two, rotate=True)
    assert ([name for name, *_rest in found], note["kind"]) == (["ours", "next"], "left_out")
    monkeypatch.setattr(keys.kernel, "heard", lambda _host: LONG_QUIET)
    found, (note,) = announce(host, two, rotate=True)
    assert (found, "other is down" in note["reason"]) == ([("next", 51821, 1), ("made", 51820, 0)], True)


def test_a_busy_host_does_not_leave(host):
    state.write(host, state.LINKS, linked().links)
    host.process(40, "train", uid=1000, holds=["/dev/nvidia0"])
    run = Enforcement(host, disruption="when_idle")
    assert enforce.take(run, {"stage": "leave", "only_links": False}) == {"word": {"is_leaving": True}}
    assert (state.is_on(host), [note["kind"] for note in run.notes]) == (True, ["deferred"])


def test_the_pass_after_a_rolling_harden_starts_no_mesh(host):
    run = Enforcement(host, disruption="always")
    assert enforce.take(run, {**SETTINGS, "stage": "announce", "only_links": True}) == {"word": {}}
    assert (run.changes, run.to_install) == ([], [])


def test_only_the_hosts_fixed_addresses_are_announced(host):
    floating = [("10.1.0.9/16", {"secondary": True}), ("10.1.0.8/32", {}), ("fd00::7/64", {"temporary": True})]
    fixed = [("eth0", "fd00::1/64", {}), ("eth0", "fd00::2/128", {"dynamic": True}), ("lo", "10.9.0.1/32", {})]
    ip(
        host,
        *(("eth0", *each) for each in floating),
        *fixed,
        ("usb0", "169.254.0.2/16", {}),
        ("podman0", "10.88.0.1/16", {}),
    )
    found = addresses.read(host)
    assert sorted(found.of_kind("fixed")) == ["10.1.0.1", "10.9.0.1", "fd00::1", "fd00::2"]
    assert found.container_bridges == ["podman0"]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda host: None, None),
        (lambda host: host.process(9, "kubelet"), "Kubernetes node"),
        (lambda host: listen(host, 51821, ["other"], protocol="udp"), "51821 is in use"),
        (lambda host: host.delete("/run/systemd"), "systemd is not running"),
        (
            lambda host: host.script("nft", """echo 'table inet f {\niifname { "eth0", "eth1" } goto a\n}'"""),
            "eth0 in table inet f",
        ),
        (
            lambda host: host.script(
                "nft", """echo 'table inet f {\niif "eth0" accept\niifname "gpusec-*" accept\n}'"""
            ),
            None,
        ),
        (
            lambda host: host.script(
                "nft", """echo 'table ip f {\niifname != "eth0" accept\noifname "eth0" drop\n}'"""
            ),
            None,
        ),
    ],
)
def test_what_stops_the_start(host, change, fault):
    ip(host)
    host.mkdir("/run/systemd/system")
    host.script("nft", "")
    listen(host, 22, ["sshd"])
    change(host)
    assert [fault in each for each in obstacles.to_starting(host, addresses.read(host), SETTINGS)] == [True] * bool(
        fault
    )


def test_a_routing_rule_that_leaves_no_room_is_refused(host):
    host.script("ip", """echo '[{"priority": 9, "table": "5"}]'""")
    with pytest.raises(Unreadable, match="priority 9"):
        obstacles.routing.first_priority(host, 4)


def test_the_policy_is_refused_where_it_would_leave_or_drop_traffic():
    assert "needs cluster_encryption_networks" in problems(cluster_encryption_hosts=["a"])[0]
    assert "must be an address or a network" in problems(cluster_encryption_networks=["10.1.0.0/16 }"])[0]
    firewall = {"host_firewall_cluster_networks": ["10.1.0.0/24"], "host_firewall_trusted_interfaces": ["ib*"]}
    assert "would drop what comes out of the tunnel" in problems(**VARIABLES, **firewall)[0]
    firewall["host_firewall_trusted_interfaces"].append("gpusec-wg*")
    assert [
        policy(**VARIABLES, **firewall, inventory_hostname=name).values["cluster_encryption_remove"]
        for name in ("node", "third")
    ] == [False, True]

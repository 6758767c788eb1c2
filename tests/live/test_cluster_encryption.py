"""The mesh, with wireguard-go, a real MPI job and a capture of the wire. The tests share three hosts, and go in order."""

import contextlib
import json
import re
import shutil
import time

import pytest
from support.nodes import Node, changed, said

from lab import hosts, plays
from lab.common import CONTROLLER, REPOSITORY, SSH_KEY, SUBNET, USER, run, wait_for

MARKER = "PLANTED-weights-"
NETWORKS = [f"{SUBNET}.0/24", "10.214.0.0/24", "fd00:213::/64"]
SSH = f"ssh {' '.join(hosts.SSH_OPTIONS)} -i /opt/key"
SERVER = f"""
import socket
server = socket.create_server(("::", 7000), family=socket.AF_INET6, dualstack_ipv6=True)
while True:
    connection = server.accept()[0]
    connection.sendall(b"{MARKER}" * 500)
    connection.close()
"""
CLIENT = "import socket, sys; print(len(socket.create_connection((sys.argv[1], 7000), 3).makefile().read()))"
DATAGRAM = f"import socket, sys; socket.socket(type=socket.SOCK_DGRAM).sendto(b'{MARKER}', (sys.argv[1], 7001))"
FOOTPRINT = (
    "ip rule; ip -6 rule; ip -brief link; ss -Hlun; ls /usr/local/sbin; find /etc /var/lib/gpusec -name '*mesh*'; true"
)


def second(node):
    return f"10.214.0.{node.lab.address.rpartition('.')[2]}"


def v6(node):
    return f"fd00:213::{node.lab.address.rpartition('.')[2]}"


def serve(node):
    """With the strict check of senders that Enterprise Linux has."""
    node.sh(
        f"hostname {node.name}; echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter && systemd-run python3 /opt/server.py"
    )
    run("ip", "-n", node.name, "address", "replace", f"{v6(node)}/64", "dev", "eth0", "nodad")


@pytest.fixture(scope="module")
def nodes():
    made = [Node(hosts.start(f"mesh{number}", release="debian13", addon="mesh")) for number in range(3)]
    for node in made:
        shutil.copy(REPOSITORY / "tests/support/collective.py", node.on_disk("/opt"))
        shutil.copy(SSH_KEY, node.on_disk("/opt/key"))
        node.on_disk("/opt/server.py").write_text(SERVER)
        node.sh(f"chown {USER} /opt/key && touch /dev/nvidia0 && ip address add {second(node)}/24 dev eth0")
        node.write(
            "/etc/hosts", "127.0.0.1 localhost\n" + "".join(f"{each.lab.address} {each.name}\n" for each in made)
        )
        serve(node)
    yield made
    for node in made:
        hosts.running()[node.name].remove()


def play(playbook, members, *options, on=None, may_fail=False, **variables):
    variables = {"cluster_encryption_networks": NETWORKS, **variables}
    names, tags = ",".join(each.name for each in on or members), ["--tags=cluster_encryption"] * (playbook == "harden")
    done = plays.play(
        playbook, names, *tags, *options, cluster_encryption_hosts=[each.name for each in members], **variables
    )
    assert may_fail or done.status == 0, done.output
    return done


def mesh(done, node, check="in_force"):
    finding = done.findings(node.name)[f"mesh.{check}"]
    return finding["status"], finding["observed"]


def all_pass(done, *members):
    found = {(node.name, check): mesh(done, node, check) for node in members for check in ("in_force", "key_age")}
    assert {where: each for where, each in found.items() if each[0] != "pass"} == {}, done.output


def keys(node):
    return json.loads(node.on_disk("/var/lib/gpusec/mesh/keys.json").read_text())["content"]


def reaches(node, address):
    return node.host.run("python3 -c %s %s", CLIENT, address).stdout.strip() == str(500 * len(MARKER))


@contextlib.contextmanager
def wire(node):
    """What passes the node's real interface. It is filled in when the block ends."""
    seen = bytearray()
    node.sh("rm -f /tmp/wire; systemd-run -u wire tcpdump -Z root --immediate-mode -U -i eth0 -w /tmp/wire not port 22")
    node.wait_until("test -e /tmp/wire")
    try:
        yield seen
    finally:
        node.sh("systemctl stop wire && cp /tmp/wire /opt/wire")
        seen += node.on_disk("/opt/wire").read_bytes()


class Job:
    def __init__(self, first, other):
        self.node = first
        options = "--mca pml ob1 --mca btl tcp,self --mca mpi_yield_when_idle 1 --bind-to none"
        options += f" --mca btl_tcp_if_include {NETWORKS[0]} --prtemca prte_if_include {NETWORKS[0]}"
        command = f"mpirun {options} --prtemca plm_ssh_agent '{SSH}' -H {first.name},{other.name}"
        first.write("/opt/job", f"{command} python3 /opt/collective.py {MARKER} >/tmp/steps 2>&1; echo $? >/tmp/status")
        first.sh(f"rm -f /tmp/stop /tmp/steps /tmp/status; systemd-run --uid={USER} sh /opt/job")
        self.goes_on()

    def times(self):
        return [float(each) for each in re.findall(r"(?m)^\d+\.\d+$", self.node.host.run("cat /tmp/steps").stdout)]

    def goes_on(self):
        before = len(self.times())
        wait_for(lambda: len(self.times()) > before + 4 or self.node.can("test -s /tmp/status"), "the job", 90)
        assert not self.node.can("test -s /tmp/status"), self.node.sh("tail /tmp/steps")

    def finish(self):
        """Gives its longest stall."""
        self.goes_on()
        self.node.sh("touch /tmp/stop")
        self.node.wait_until("test -s /tmp/status")
        assert self.node.sh("cat /tmp/status") == "0", self.node.sh("tail /tmp/steps")
        times = self.times()
        return max(later - earlier for earlier, later in zip(times, times[1:]))


def test_without_the_mesh_the_marker_is_on_the_wire_and_a_busy_host_waits(nodes):
    a, b, _c = nodes
    before = a.fingerprint()
    play("harden", [a, b], "--check", "--diff")
    assert a.fingerprint() == before
    job = Job(a, b)
    done = play("harden", [a, b])
    assert [mesh(done, each)[0] for each in (a, b)] == ["pending", "pending"], done.output
    with wire(a) as seen:
        job.goes_on()
    job.finish()
    assert seen.count(MARKER.encode()) > 1000


def test_hosts_that_waited_link_when_each_is_run_alone_and_no_key_leaves_them(nodes):
    a, b, _c = nodes
    first = play("harden", [a, b], on=[a])
    assert mesh(first, a) == ("fail", "traffic with mesh1 is in the clear")
    assert reaches(a, b.lab.address)
    # The link is made under a job that began in the clear.
    job = Job(a, b)
    play("harden", [a, b], on=[b], gpusec_disruption="always")
    job.finish()
    again = play("harden", [a, b], "-vvv", "--diff")
    all_pass(again, a, b)
    assert changed(again) == 0
    assert a.sh("journalctl -u gpusec-wg0 | grep -c Started") == "1"
    assert mesh(again, a, "clear_traffic")[0] == "pass"
    shown = again.output + "".join(path.read_text() for path in again.folder.rglob("*.json")) + a.sh("journalctl")
    assert keys(a)[0]["private"] not in shown
    assert not a.can("runuser -u nobody cat /var/lib/gpusec/mesh/keys.json")


def test_every_address_and_a_container_use_the_tunnel_and_a_floating_address_still_works(nodes):
    a, b, c = nodes
    with wire(a) as seen:
        assert all(reaches(a, address) for address in (b.lab.address, second(b), v6(b)))
        a.host.check_output("python3 -c %s %s", DATAGRAM, b.lab.address)
        assert MARKER in a.container(f"nc -w 5 {b.lab.address} 7000", "--rm --interactive").stdout
    assert (len(seen) > 4 * 500 * len(MARKER), MARKER.encode() in seen) == (True, False)
    assert reaches(a, c.lab.address)
    # ARP's look-up has no protocol, as RDMA's has none. It fails the strict check unless it finds the real interface.
    for node in (a, b):
        node.sh("ip neighbour flush all")
    assert reaches(a, b.lab.address)
    b.sh(f"ip address add {SUBNET}.250/32 dev eth0")
    wait_for(lambda: reaches(a, f"{SUBNET}.250"), "the floating address", 20)
    assert mesh(play("audit", [a, b], on=[b]), b, "clear_traffic") == (
        "fail",
        f"traffic of the address {SUBNET}.250 is in the clear",
    )
    b.sh(f"ip address delete {SUBNET}.250/32 dev eth0")


def test_a_job_shows_no_marker_and_outlives_a_join_a_rotation_with_a_node_down_and_a_leave(nodes):
    a, b, c = nodes
    untouched, old = c.sh(FOOTPRINT), keys(a)[0]["card"]["public"]
    with wire(a) as seen:
        job = Job(a, b)
        all_pass(play("harden", nodes), *nodes)
        c.lab.cut_power()
        done = play("harden", nodes, may_fail=True, cluster_encryption_rotate=True, ansible_ssh_timeout=5)
        assert mesh(done, a)[0] == "pass", done.output
        assert mesh(done, a, "key_age") == ("fail", "mesh2 still uses the key before it")
        job.goes_on()
        c.lab.boot()
        serve(c)
        wait_for(lambda: reaches(a, c.lab.address), "the node that was down", 40)
        all_pass(play("harden", nodes), *nodes)
        assert [key["card"]["public"] == old for key in keys(a)] == [False]
        assert a.sh("wg show interfaces") == "gpusec-wg1"
        all_pass(play("harden", [a, b], on=nodes), a, b)
        print(f"The longest stall was {job.finish():.1f} s.")
    assert (len(seen) > 1 << 20, seen.count(MARKER.encode())) == (True, 0)
    assert reaches(a, c.lab.address)
    assert c.sh(FOOTPRINT) == untouched
    assert "gpusec_mesh" not in c.sh("nft list tables")


def test_with_the_tunnel_down_nothing_leaks_and_ssh_and_the_job_survive(nodes):
    a, b, _c = nodes
    job = Job(a, b)
    with wire(a) as seen:
        for node in (a, b):
            node.sh("systemctl stop gpusec-mesh 'gpusec-wg*'")
        assert not any(reaches(a, address) for address in (b.lab.address, v6(b)))
        assert not a.host.run("python3 -c %s %s", DATAGRAM, b.lab.address).succeeded
        assert a.sh(f"runuser -u {USER} -- {SSH} {b.lab.address} hostname") == b.sh("hostname")
    assert MARKER.encode() not in seen
    for node in (a, b):
        node.sh("systemctl start gpusec-mesh")
    job.finish()


def test_the_table_is_back_at_once_after_a_flush(nodes):
    a, b, _c = nodes
    for _flush in range(3):
        a.sh("sleep 3; nft delete table inet gpusec_mesh")
        a.wait_until("nft list table inet gpusec_mesh", 10)
    assert reaches(a, b.lab.address)


def test_it_is_the_firewall_that_stops_the_leak_and_the_audit_sees_each_part_go(nodes):
    a, b, _c = nodes
    a.sh(
        "systemctl stop gpusec-mesh 'gpusec-wg*'; nft delete table inet gpusec_mesh; ip rule add from 10.9.9.9 lookup 9"
    )
    with wire(a) as seen:
        a.host.check_output("python3 -c %s %s", DATAGRAM, b.lab.address)
        time.sleep(0.5)
    assert MARKER.encode() in seen
    status, observed = mesh(play("audit", [a, b], on=[a]), a)
    assert status == "fail"
    assert all(
        part in observed for part in ("is not running", "firewall's table", "tunnels", "routing rules", "routes")
    )
    a.sh("systemctl start gpusec-mesh")
    # The site's new rule came first, and the mesh's have moved before it.
    a.wait_until("ip rule | tail -3 | grep -q 10.9.9.9")
    wait_for(lambda: reaches(a, b.lab.address), "the tunnel", 40)


def test_a_start_that_no_login_proves_is_undone_and_the_others_let_go(nodes, tmp_path):
    a, _b, c = nodes
    ssh = tmp_path / "ssh"
    ssh.write_text(
        f'#!/bin/sh\ncase "$*" in *ControlPath=none*{c.lab.address}*) sleep 1; exit 255;; esac\nexec ssh "$@"\n'
    )
    ssh.chmod(0o755)
    done = play("harden", nodes, may_fail=True, ansible_ssh_executable=str(ssh))
    assert "so the host undid it" in said(done), done.output
    assert "set the routes" in a.sh("journalctl -u gpusec-mesh --since=-60s")
    assert not c.can("ip rule | grep goto || ip link | grep gpusec-wg || systemctl is-active gpusec-mesh")
    assert reaches(a, c.lab.address)


def test_what_would_be_cut_off_is_refused_before_the_start(nodes):
    _a, _b, c = nodes
    c.sh("ip address add 10.215.0.1/24 dev eth0")
    c.sh("""nft 'add table inet site; add chain inet site in; add rule inet site in iifname "eth*" accept'""")
    c.sh("mv /usr/bin/wg /opt")
    done = play("harden", nodes, on=[c], may_fail=True)
    c.sh("mv /opt/wg /usr/bin")
    told = said(done)
    assert "install wireguard" not in told
    assert "A job could send in the clear from 10.215.0.1" in told
    assert "arrives on eth0 in table inet site" in told
    told = said(play("harden", nodes, on=[c], may_fail=True, cluster_encryption_clear_ports=2222))
    assert "Ansible connects to port 22" in told
    assert not c.can("test -e /var/lib/gpusec/mesh/keys.json")


def test_a_rolling_harden_links_nodes_that_joined_in_different_batches(nodes):
    a, b, c = nodes
    c.sh("ip address delete 10.215.0.1/24 dev eth0 && nft delete table inet site")
    play("harden", nodes, cluster_encryption_remove=True)
    assert not any(node.can("ip rule | grep goto") for node in nodes)
    assert reaches(a, b.lab.address)
    firewall = {"host_firewall_admin_networks": [CONTROLLER], "host_firewall_cluster_networks": NETWORKS}
    all_pass(play("harden", [a, b], "--tags=host_firewall", gpusec_drain=True, **firewall), a, b)
    assert b.can("nft list table inet gpusec")
    assert reaches(a, b.lab.address)

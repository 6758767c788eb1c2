"""The firewall and the remote Docker API, as other lab hosts meet them. The tests share one host, and go in order."""

import json
import re
from types import SimpleNamespace

import pytest
from support.authorities import Authority
from support.fakes import REPOSITORY
from support.nodes import Node, changed, said
from support.ssh_keys import ELSEWHERE, alone

from lab import hosts
from lab.common import CONTROLLER, run, wait_for

FIREWALL, DOCKER = "--tags=host_firewall", "--tags=docker_hardening"
TABLE = "nft --stateless list table inet gpusec"
SERVE = "httpd -f -p 80 -h /bin"
# Each port's log has a line for each connection.
LISTENER = """
import socket, sys
server = socket.create_server(("::", int(sys.argv[-1])), family=socket.AF_INET6, dualstack_ipv6=True)
while True:
    connection = server.accept()[0]
    print(connection.getpeername(), file=open(f"/tmp/{sys.argv[-1]}.log", "a"), flush=True)
    connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
    connection.close()
"""
CONNECT = """
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor
def answers(place):
    try:
        socket.create_connection(place, 1.5).close()
    except OSError:
        return False
    return True
print(json.dumps(list(ThreadPoolExecutor(16).map(answers, json.loads(sys.argv[1])))))
"""


def v6(node):
    return f"fd00:213::{node.lab.address.rpartition('.')[2]}"


def give_v6(node):
    run("ip", "-n", node.name, "address", "replace", f"{v6(node)}/64", "dev", "eth0", "nodad")


def listen(node, port, program="listener"):
    node.write(f"/opt/{program}", LISTENER)
    node.sh(f"systemd-run --quiet python3 /opt/{program} --port {port}")
    node.wait_until(f"ss -Hltn sport = {port} | grep -q .")


def reach(client, *places):
    """From the client's network namespace."""
    return json.loads(run("ip", "netns", "exec", client.name, "python3", "-c", CONNECT, json.dumps(places)))


def others_rules(node):
    return node.sh("nft --stateless list ruleset 2>/dev/null | sed '/^table inet gpusec /,/^}/d'")


@pytest.fixture(scope="module")
def trio():
    nodes = [Node(hosts.start(name, release="debian13", addon="network")) for name in ("gpu", "peer", "outsider")]
    for each in nodes:
        give_v6(each)
    yield nodes
    for each in nodes:
        hosts.running()[each.name].remove()


@pytest.fixture(scope="module")
def peer(trio):
    return trio[1]


@pytest.fixture(scope="module")
def outsider(trio):
    return trio[2]


@pytest.fixture(scope="module")
def node(trio, peer, outsider):
    gpu = trio[0]
    gpu.variables = {
        "host_firewall_admin_networks": [CONTROLLER],
        "host_firewall_cluster_networks": f"{peer.lab.address},{v6(peer)}",
        "host_firewall_inbound": [{"ports": "8081", "sources": [outsider.lab.address, v6(outsider)]}],
        "gpusec_busy_ignore": ["web"],
    }
    # As docker_hardening leaves it, and with IPv6.
    settings = {"userland-proxy": False, "live-restore": True, "icc": False, "ipv6": True}
    settings.update({"fixed-cidr-v6": "fd00:d::/64", "experimental": True, "ip6tables": True})
    gpu.write("/etc/docker/daemon.json", json.dumps(settings))
    gpu.sh("systemctl restart docker")
    assert gpu.container(SERVE, "--detach --name web --restart always -p 8080:80 -p 8081:80").succeeded
    listen(gpu, 45678)
    return gpu


def assert_closed_to_the_outsider_alone(node, peer, outsider):
    places = [(address, port) for port in (8080, 45678, 8081) for address in (node.lab.address, v6(node))]
    wait_for(lambda: all(reach(peer, *places)), "the peer to reach every port", 30)
    assert reach(outsider, *places, (node.lab.address, 22)) == [False] * 4 + [True] * 2 + [False]


def test_check_mode_shows_the_rules_and_the_audit_touches_only_a_known_web_port(node):
    listen(node, 8000, "vllm")
    listen(node, 29500, "torchrun")
    before = node.fingerprint()
    done = node.run("harden", FIREWALL, "--check", "--diff")
    assert "+\t\ttype filter hook input priority filter; policy drop;" in done.output
    assert node.fingerprint() == before
    findings = done.findings(node.name)
    for seen in ("8080/tcp (busybox of root, container web)", "29500/tcp (python3 of root)"):
        assert findings["network.listeners"]["observed"].count(seen) == 1
    assert findings["network.exposed_apis"]["observed"] == "not on the allow-list: 8000/tcp (vllm, python3 of root)"
    assert findings["network.plain_text"]["observed"].startswith("8000/tcp (vllm, python3 of root): plain text")
    assert node.sh("ls /tmp/*.log") == "/tmp/8000.log"


def test_the_first_activation_waits_for_an_idle_host(node, outsider):
    done = node.run("harden", FIREWALL, gpusec_busy_ignore=[])
    assert "turn the firewall on: the host is busy: container web is running" in said(done)
    assert done.statuses(node.name)["firewall.in_force"] == "pending"
    assert not node.can("test -e /etc/gpusec/firewall.nft")
    assert all(reach(outsider, (node.lab.address, 8080), (v6(node), 8080), (v6(node), 45678)))


def cut_off_the_controller(node, tmp_path, **changes):
    """Its next connection leaves from another address, as behind a pool of NAT addresses."""
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\ncase "$*" in *ControlPath=none*) exec ssh -b {ELSEWHERE} "$@";; esac\nexec ssh "$@"\n')
    ssh.chmod(0o755)
    done = node.try_to(alone("host_firewall"), ansible_ssh_executable=str(ssh), gpusec_guard_timeout=5, **changes)
    assert done.status == 2
    assert "so the host undid it" in said(done)


def test_first_rules_that_cut_off_the_controller_undo_themselves(node, keys, tmp_path):
    cut_off_the_controller(node, tmp_path)
    assert node.sh("nft list tables; find /etc /var/lib/gpusec -name '*firewall*'").count("gpusec") == 0
    assert not node.can("systemctl is-active gpusec-firewall")


def test_a_published_port_is_closed_to_an_outsider_and_any_port_is_open_to_a_peer(node, peer, outsider):
    # systemd then holds a copy of that service from before the drop-in. Starting it flushes Docker's rules.
    node.sh("systemctl start nftables; docker stop --time 0 web; systemctl restart docker; docker start web")
    node.sh("nft add table inet calico; nft add chain inet calico kept")
    before = others_rules(node)
    assert "DOCKER" in before
    statuses = node.run("harden", FIREWALL).statuses(node.name)
    assert (statuses["firewall.in_force"], statuses["firewall.at_boot"]) == ("pass", "pass")
    assert others_rules(node) == before
    assert_closed_to_the_outsider_alone(node, peer, outsider)

    inner = node.sh("docker inspect --format '{{.NetworkSettings.IPAddress}}' web")
    for client in (peer, outsider):
        client.sh(f"ip route add {inner} via {node.lab.address}")
    assert reach(peer, (inner, 80)) + reach(outsider, (inner, 80)) == [True, False]
    assert changed(node.run(alone("host_firewall"))) == 0


def test_networks_without_the_controller_are_refused_before_any_change(node):
    before = node.sh(TABLE), node.sh("cat /etc/gpusec/firewall.nft")
    done = node.try_to(alone("host_firewall"), host_firewall_admin_networks=["10.99.0.0/16"])
    assert f"Ansible connects from {CONTROLLER} to port 22, which the rules would shut out" in said(done)
    assert (node.sh(TABLE), node.sh("cat /etc/gpusec/firewall.nft")) == before


def test_rules_that_admit_ansible_but_not_the_admins_or_break_glass_are_refused(node, peer, keys):
    before = node.host.run(TABLE).stdout
    glass = {"name": "glass", "ssh_keys": [keys.plain("glass")], "sources": ["10.99.0.0/16"]}
    done = node.try_to(alone("host_firewall"), gpusec_break_glass=glass, host_firewall_inbound=[])
    assert "would keep the break-glass account's sources (10.99.0.0/16) from sshd's port 22" in said(done)
    done = node.try_to(
        alone("host_firewall"),
        host_firewall_cluster_networks=[CONTROLLER, peer.lab.address, v6(peer)],
        host_firewall_admin_networks=[ELSEWHERE],
        host_firewall_admin_ports=["2222"],
    )
    assert f"would keep the admin networks ({ELSEWHERE}/32) from sshd's port 22" in said(done)
    assert node.host.run(TABLE).stdout == before


def test_a_change_that_cuts_off_the_controller_brings_the_earlier_rules_back(node, keys, tmp_path):
    node.sh(f"nft insert rule inet gpusec input ip saddr {ELSEWHERE} accept")
    before = node.sh(f"{TABLE}; cat /etc/gpusec/firewall.nft")
    cut_off_the_controller(node, tmp_path, host_firewall_inbound=[])
    assert node.sh(f"{TABLE}; cat /etc/gpusec/firewall.nft") == before
    node.sh("systemctl reload gpusec-firewall")


def test_proved_rules_survive_a_docker_restart_and_a_reboot_and_unproved_ones_do_not(node, peer, outsider, tmp_path):
    loaded = node.sh(TABLE)
    for verb in ("reload", "stop", "start"):
        node.sh(f"systemctl {verb} nftables")
        assert node.sh(TABLE) == loaded
    node.sh("docker stop --time 0 web; systemctl restart docker; docker start web")
    assert_closed_to_the_outsider_alone(node, peer, outsider)

    node.sh("systemctl enable nftables")
    node.die_before_the_proof(tmp_path, FIREWALL, host_firewall_inbound=[])
    assert "8081" not in node.sh(TABLE)
    node.lab.cut_power()
    # A container's network namespace outlives it, and a real kernel's rules do not.
    run("nsenter", f"--net=/run/netns/{node.name}", "chroot", node.lab.folder / "root", "nft", "flush", "ruleset")
    node.lab.boot()
    node.sh("docker start web")
    listen(node, 45678)
    assert node.sh(TABLE) == loaded
    assert_closed_to_the_outsider_alone(node, peer, outsider)


def test_the_outbound_limit_holds_for_the_host_and_its_containers(node, peer, outsider):
    for server, port in ((peer, 5000), (outsider, 5000), (outsider, 5001)):
        listen(server, port)
    allowed = [{"destinations": [outsider.lab.address], "ports": 5001}]
    listen(outsider, 389)
    node.sh(f"systemd-run --unit sssd bash -c 'exec sleep 900 3<>/dev/tcp/{outsider.lab.address}/389'")
    refused = node.try_to(alone("host_firewall"), host_firewall_limit_outbound="yes", host_firewall_outbound=allowed)
    assert f"would cut off the directory server {outsider.lab.address} port 389" in said(refused)
    allowed.append({"destinations": [outsider.lab.address], "ports": 389})
    done = node.run("harden", FIREWALL, host_firewall_limit_outbound="yes", host_firewall_outbound=allowed)
    assert done.statuses(node.name)["firewall.outbound"] == "pass"
    places = [(peer.lab.address, 5000), (outsider.lab.address, 5001), (outsider.lab.address, 5000)]
    assert reach(node, *places, (v6(peer), 5000), (v6(outsider), 5000)) == [True, True, False, True, False]
    inside = [node.can(f"docker exec web /bin/busybox nc -w 2 {address} {port} </dev/null") for address, port in places]
    assert inside == [True, True, False]
    node.sh("docker network create --opt com.docker.network.bridge.name=own0 own")
    unlisted = [node.container(f"nc -w 2 {host} {port}", "--rm --network own").succeeded for host, port in places[1:]]
    assert unlisted == [True, False]
    assert_closed_to_the_outsider_alone(node, peer, outsider)


def test_a_change_by_hand_is_found_and_the_firewall_can_be_removed(node, outsider):
    node.sh("nft insert rule inet gpusec input accept")
    assert "was changed after" in node.run("audit").findings(node.name)["firewall.in_force"]["observed"]
    node.sh(re.search("`(systemctl stop [^`]*)`", (REPOSITORY / "docs/undo.md").read_text())[1])
    assert all(reach(outsider, (node.lab.address, 22)))
    node.run(alone("host_firewall"), host_firewall_remove=True, gpusec_busy_ignore=[])
    assert node.sh("nft list tables; find /etc /var/lib/gpusec -name '*firewall*'").count("gpusec") == 0
    assert all(reach(outsider, (node.lab.address, 8080), (node.lab.address, 45678)))


def can_use_docker(client, node, site, identity=None):
    files = {"ca": site.cert, **({"cert": identity.cert, "key": identity.key} if identity else {})}
    for name, path in files.items():
        client.write(f"/tmp/{name}.pem", path.read_text())
    options = "--tlsverify --tlscacert /tmp/ca.pem" + " --tlscert /tmp/cert.pem --tlskey /tmp/key.pem" * bool(identity)
    return client.can(f"docker --host tcp://{node.lab.address}:2376 {options} ps")


@pytest.mark.parametrize("place", ["flag", "file"])
def test_the_remote_docker_api_admits_only_its_own_clients(peer, outsider, tmp_path, place):
    server, client = (peer, outsider) if place == "flag" else (outsider, peer)
    if place == "file":
        server.write("/etc/docker/daemon.json", '{"hosts": ["fd://", "tcp://127.0.0.1:2375"]}')
        server.write("/etc/systemd/system/docker.service.d/site.conf", "[Service]\nExecStart=\nExecStart=dockerd\n")
    else:
        unit = "[Service]\nExecStart=\nExecStart=dockerd -H fd:// -H tcp://127.0.0.1:2375\n"
        server.write("/etc/systemd/system/docker.service.d/site.conf", unit)
    server.sh("systemctl daemon-reload; systemctl restart docker")
    site, clients = Authority(tmp_path), Authority(tmp_path, "docker-clients")
    admin = clients.issue("admin", uses="clientAuth")
    server.variables = {
        **site.variables,
        "docker_hardening_remote_api": "true",
        "docker_hardening_remote_api_client_ca_file": str(clients.cert),
    }
    statuses = server.run("harden", DOCKER).statuses(server.name)
    checks = ("docker.remote_api", "docker.tcp_socket", "network.exposed_apis", "network.plain_text")
    assert {statuses[each] for each in (*checks, "network.tls_version", "network.certificate_expiry")} == {"pass"}
    identities = (admin, None, site.issue("another-host"))
    assert [can_use_docker(client, server, site, each) for each in identities] == [True, False, False]
    assert reach(server, ("127.0.0.1", 2375)) == [False]

    if place == "flag":
        assert changed(server.run(alone("docker_hardening"))) == 0
        listen(server, 2380)
        assert "Docker is running again" in said(
            server.try_to(alone("docker_hardening"), docker_hardening_remote_api_port=2380)
        )
        assert can_use_docker(client, server, site, admin)
        assert server.can("test -e /etc/systemd/system/docker.service.d/zz-gpusec.conf")
        assert reach(server, ("127.0.0.1", 2375)) == [False]
        successor = Authority(tmp_path, "new-clients")
        server.variables["docker_hardening_remote_api_client_ca_file"] = str(successor.cert)
        waiting = server.run("harden", DOCKER, gpusec_disruption="never")
        assert waiting.statuses(server.name)["docker.remote_api"] == "pending"
        server.run(alone("docker_hardening"))
        assert [can_use_docker(client, server, site, each) for each in (admin, successor.issue("ann"))] == [False, True]

    server.run(alone("docker_hardening"), docker_hardening_remote_api=False)
    assert reach(client, (server.lab.address, 2376)) == [False]
    assert server.can("docker ps")


def test_a_sites_bridge_with_a_name_like_dockers_is_not_trusted(new_node):
    node = new_node("debian13", addon="network")
    listen(node, 8888)
    # The lab's own namespaces stand for the machines behind each bridge.
    for number, bridge in enumerate(("br-storage", "br-0123456789ab")):
        run("ip", "netns", "add", behind := f"behind{number}")
        node.sh(f"ip link add {bridge} up type bridge && ip address add 192.168.{number}.1/24 dev {bridge}")
        run(
            "ip", "-n", behind, "link", "add", "eth0", "up", "type", "veth", "peer", f"port{number}", "netns", node.name
        )
        run("ip", "-n", behind, "address", "add", f"192.168.{number}.2/24", "dev", "eth0")
        node.sh(f"ip link set port{number} master {bridge} up")

    def answers():
        asked = (("behind0", "192.168.0.1"), ("behind1", "192.168.1.1"))
        return [reach(SimpleNamespace(name=name), [address, 8888])[0] for name, address in asked]

    wait_for(lambda: all(answers()), "both bridges to forward", 30)
    node.run(
        alone("host_firewall"),
        host_firewall_admin_networks=[CONTROLLER],
        host_firewall_cluster_networks=["10.99.0.0/24"],
    )
    assert answers() == [False, True]

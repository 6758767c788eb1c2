"""Listeners, the firewall's plan, and the variables of both. tests/live/test_host_firewall.py has the real nft and dockerd."""

import asyncio
import json
import re
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.host_firewall import (
    foresight,
    handshake,
    services,
    state,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.host_firewall.plan import takes_from_jobs
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.host_firewall.probe_listeners import listeners
from ansible_collections.gpusec.hardening.plugins.module_utils._core import ports
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.host_firewall import plan
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import Invalid
from hypothesis import given, strategies
from support.fakes import default_policy, problems
from support.listeners import Servers, add_socket, listen, publish, self_signed, sockets_of
from unit.host_firewall.cases_rules import written_for

NETWORKS = {"host_firewall_admin_networks": ["10.0.0.0/24"], "host_firewall_cluster_networks": ["10.1.0.0/16"]}
PLAN = {**plan.plan_of(default_policy(**NETWORKS)), "site_bridges": []}
RAY = "/opt/lib/python3.11/site-packages/ray"


@pytest.fixture
def servers(tmp_path):
    with Servers(tmp_path) as started:
        yield started


def observed(host, *named):
    return listeners(host, {"may_connect": True, "named": list(named)})["open"]


@pytest.mark.parametrize(
    ("command", "service", "web_ports"),
    [
        ("/usr/bin/python3 -u -X dev -m vllm.entrypoints.openai.api_server --port=9000", "vllm", [9000]),
        ("python3.12 /usr/local/bin/vllm serve model", "vllm", [8000]),
        ("python3 /usr/local/bin/vllm serve model --headless", "vllm", []),
        ("python3 /usr/local/bin/vllm serve --config site.yml", "vllm", []),
        ("python /opt/conda/bin/jupyter-lab --port 9999", "jupyter", [9999]),
        (f"python {RAY}/dashboard/dashboard.py --host=0.0.0.0 --port=8266", "ray-dashboard", [8266]),
        (f"{RAY}/core/src/ray/gcs/gcs_server --gcs_server_port=6379", "ray", []),
        ("ray::RayWorkerWrapper.execute_method", "ray", []),
        ("/opt/tritonserver/bin/tritonserver --http-port 80", "triton", [80, 8001, 8002]),
        ("/usr/bin/prometheus-node-exporter --web.listen-address=[::]:9101", "node-exporter", [9101]),
        ("python train.py --engine vllm --port 8000", None, None),
        ("python /home/ann/vllm/train.py", None, None),
        ("python -c vllm", None, None),
        ("python -m ipykernel_launcher -f /run/jupyter/kernel.json", None, None),
        ("python", None, None),
    ],
)
def test_a_service_is_told_by_its_program_and_not_by_a_word_in_its_command(command, service, web_ports):
    assert services.recognise(command.split()) == service
    assert (service and services.web_ports(service, command.split())) == web_ports


def share_the_port(host, port):
    listen(host, port, ["ollama", "--port", "PORT"])
    listen(host, port, ["python", "train.py"], address="127.0.0.1")


def share_it_with_a_pod(host, port):
    listen(host, port, ["ollama", "--port", "PORT"])
    host.process(9, "kubelet")
    host.script("iptables", f"echo '-A CNI-HOSTPORT-DNAT -p tcp -m multiport --dports {port} -j CNI-DN-1'")


@pytest.mark.parametrize(
    "arrange",
    [
        lambda host, port: listen(host, port, ["python", "torchrun", "--port", "PORT"]),
        lambda host, port: listen(host, port, ["python", "train.py"], holds=["/dev/nvidia0"]),
        lambda host, port: listen(host, port, ["vllm", "serve"]),
        lambda host, port: listen(host, port, ["raylet", "--port", "PORT"]),
        lambda host, port: listen(host, port, ["dockerd"]),
        lambda host, port: listen(host, port, pid=1),
        lambda host, port: add_socket(host, "0.0.0.0", port),
        share_the_port,
        share_it_with_a_pod,
    ],
)
def test_a_port_that_might_be_a_jobs_gets_no_connection(host, servers, arrange):
    port = servers.start(tls=None)
    arrange(host, port)
    assert port in [each["port"] for each in observed(host, {"process": "systemd", "ports": [port]})]
    assert servers.connections[port] == 0


def test_a_listener_that_the_site_names_is_examined_and_its_command_stays_on_the_host(host, servers):
    port = servers.start()
    listen(host, port, ["gateway", "--token=PLANTED"])
    found = observed(host, {"process": "gateway", "ports": [str(port)]})
    assert found[0]["tls"]["encrypted"]
    assert "PLANTED" not in json.dumps(found)


def test_ports_that_kubernetes_publishes_are_listed(host):
    sockets_of(host)
    host.process(9, "kubelet")
    rules = {
        "CNI-HOSTPORT-DNAT": '-p tcp -m comment --comment "dnat name: \\"k8s\\"" -m multiport --dports 80,9400 -j CNI-DN-1',
        "KUBE-NODEPORTS": '-p udp -m comment --comment "ns/dns" -m udp --dport 30053 -j KUBE-EXT-1',
    }
    asked = "--wait 5 --table nat --list-rules"
    host.tool("iptables", {f"{asked} {chain}": f"-N {chain}\n-A {chain} {rule}\n" for chain, rule in rules.items()})
    assert [(each["port"], each["published_by"]) for each in observed(host)] == [
        (80, "a pod's hostPort"),
        (9400, "a pod's hostPort"),
        (30053, "a NodePort"),
    ]


def test_an_address_that_is_routed_from_another_is_not_the_hosts_own():
    """The route to 127.0.0.2 leaves from 127.0.0.1, as that to another machine leaves from an address of ours."""
    assert handshake.own_address(["::", "0.0.0.0"]) == "127.0.0.1"
    with pytest.raises(Unreadable):
        handshake.own_address(["127.0.0.2"])


@pytest.mark.parametrize(
    ("versions", "old"),
    [
        (("TLSv1", "TLSv1"), "TLS 1.0"),
        (("TLSv1", "TLSv1_2"), "TLS 1.1"),
        (("TLSv1_2",) * 2, None),
        (("TLSv1_3",) * 2, None),
    ],
)
@pytest.mark.parametrize("is_mutual", [False, True])
def test_versions_and_expiry_are_read_from_a_real_server(servers, tmp_path, versions, old, is_mutual):
    clients = self_signed(tmp_path / "clients.pem", 1) if is_mutual else None
    told = handshake.examine("127.0.0.1", servers.start(versions, days=40_000 if old else -3, client_ca=clients))
    assert (told["encrypted"], told["old_version"], told["answered_old"]) == (True, old, True)
    assert (told["expires"] > "2100") == bool(old)


def test_a_server_that_is_silent_until_a_request_ends_is_plain_text_only_if_it_then_serves(servers):
    def answering(status):
        return servers.start(None, answer=lambda got: b"HTTP/1.0 %d \r\n" % status if got.startswith(b"HEAD") else b"")

    assert handshake.examine("127.0.0.1", answering(404)) == {"encrypted": False}
    with pytest.raises(Unreadable):
        handshake.examine("127.0.0.1", answering(400))


def test_hanging_up_on_an_old_version_is_a_refusal(servers):
    async def examined():
        context = servers._context(("TLSv1_2", "TLSv1_3"), 30, None)
        async with await asyncio.start_server(lambda _in, out: out.close(), "127.0.0.1", 0, ssl=context) as server:
            return await asyncio.to_thread(handshake.examine, *server.sockets[0].getsockname())

    told = asyncio.run(examined())
    assert (told["old_version"], told["answered_old"]) == (None, True)


def test_silence_is_not_hanging_up(servers, monkeypatch):
    monkeypatch.setattr(handshake, "SECONDS", 0.1)
    port = servers.start(None, answer=lambda _got: time.sleep(5) or b"")
    assert handshake._ask("127.0.0.1", port, b"?") == (b"", False)


@given(strategies.binary(max_size=80))
def test_no_reply_breaks_the_parsers(reply):
    assert handshake.expiry(reply) is None
    assert all(len(body) < 80 for body in handshake._messages(b"\x16\3\3" + reply).values())


def test_ports_are_read_as_people_write_them():
    assert ports.spelt([443, "80, 8000 - 8100\r\n", "8050-8200", "443"]) == ["80", "443", "8000-8200"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("admin_networks", ["bastion"], "A name will not do"),
        ("admin_networks", ["fe80::1%eth0 accept"], "must be an address or a network"),
        ("admin_networks", ["10.0.0.5/24"], "the network 10.0.0.0/24 or the host 10.0.0.5"),
        ("cluster_networks", ["::/0"], "would leave every port open"),
        ("admin_ports", [], "names no port"),
        ("admin_ports", "22 } accept", "must be a port"),
        ("admin_ports", True, "must be a port"),
        ("inbound", [{"ports": "90-80", "sources": ["10.0.0.0/8"]}], "inbound[0].ports has '90-80'"),
        ("inbound", [{"ports": 80, "sources": []}], "sources is empty"),
        ("trusted_interfaces", ['ib0" accept'], "an interface's name"),
        ("trusted_interfaces", ["*"], "an interface's name"),
        ("allowed_listeners", [{"user": "root"}], "would allow too much"),
        ("allowed_listeners", [{"service": "jupiter"}], "Did you mean jupyter?"),
        ("allowed_listeners", [{"process": "python", "ports": "1-65535", "examine_tls": True}], "can end the job"),
    ],
)
def test_a_bad_variable_is_refused_with_its_cause(name, value, cause):
    (problem,) = problems(**{f"host_firewall_{name}": value})
    assert cause in problem


def test_there_is_no_plan_until_both_networks_are_named():
    assert [plan.plan_of(default_policy(**{name: value})) for name, value in NETWORKS.items()] == [None, None]


def test_the_remote_api_is_opened_to_admins():
    assert plan.plan_of(default_policy(**NETWORKS, docker_hardening_remote_api=True))["admin_ports"] == [
        "22",
        "2376",
    ]


def test_overlapping_networks_are_joined(host):
    rules = written_for(host, {**PLAN, "cluster": ["10.1.2.0/24", "10.1.0.0/16"]})[state.RULES]
    assert "elements = { 10.1.0.0/16 }" in rules


@pytest.mark.parametrize("bridges", [[], ["br-ex", "br-int"]])
def test_each_bridge_of_the_sites_is_passed_over_before_dockers_are_let_in(host, bridges):
    rules = written_for(host, {**PLAN, "site_bridges": bridges})[state.RULES]
    before_dockers = rules.partition("chain from_inside")[2].partition('iifname "br-*" accept')[0]
    assert re.findall('iifname "(.*)" return', before_dockers) == bridges


def out(network="10.2.0.0/24", ports=("443",), protocol="tcp"):
    return {"outbound": [{"networks": [network], "ports": list(ports), "protocol": protocol}]}


@pytest.mark.parametrize(
    ("old", "new", "is_disruptive"),
    [
        ({}, {"cluster": ["10.0.0.0/8"]}, False),
        ({}, {"cluster": ["10.1.0.0/17", "10.1.128.0/17"]}, False),
        ({}, {"cluster": ["10.1.0.0/17"]}, True),
        ({}, {"admin": ["10.0.0.1/32"]}, False),
        ({"trusted_interfaces": ["ib0"]}, {}, True),
        ({}, {"site_bridges": ["br-ex"]}, True),
        ({}, out(), True),
        (out(), {}, False),
        (out(), {**out(), "admin": ["10.0.0.1/32"]}, True),
        ({**out(), "admin": ["10.0.0.0/24", "10.2.0.0/24"]}, out(), True),
        ({**out(), "admin": ["10.0.0.0/24", "10.2.0.0/24"]}, out(ports=(), protocol="any"), False),
        ({**out(), "admin": ["10.0.0.0/24", "10.1.5.0/24"]}, out(), False),
        (out(), out("10.2.0.0/16", (), "any"), False),
        (out(ports=()), out(), True),
        (out(protocol="any"), out(), True),
        (out(), out("10.2.0.0/25"), True),
    ],
)
def test_only_a_change_that_takes_a_path_from_jobs_waits(old, new, is_disruptive):
    assert takes_from_jobs({**PLAN, **old}, {**PLAN, **new}) == is_disruptive


def test_what_the_rules_would_cut_is_named(host):
    host.script("ip", 'case "$4" in 172.*) echo "$4 dev docker0";; *) echo "$4 dev eth0";; esac')
    host.put("/etc/resolv.conf", "nameserver 127.0.0.53\nnameserver 10.9.0.53\n")
    add_socket(host, "::", 6818)
    for peer in ("10.1.0.7", "10.5.0.1", "172.17.0.2"):
        add_socket(host, "::ffff:10.1.0.9", 6818, peer=(f"::ffff:{peer}", 50000))
    add_socket(host, "10.1.0.9", 900, peer=("10.6.0.1", 2049))
    assert list(foresight.warnings(host, {**PLAN, **out()})) == [
        "these recent connections could not be made again: 10.5.0.1 to port 6818, to 10.6.0.1 port 2049",
        "host_firewall_outbound leaves out name server 10.9.0.53 port 53",
    ]


def test_a_containers_peers_are_named_by_the_published_port(site):
    site.script("ip", "")
    publish(site, 8080, 80)
    add_socket(site, "172.17.0.2", 80, peer=("10.5.0.1", 50000), folder="/proc/21/net")
    add_socket(site, "172.17.0.2", 40000, peer=("10.6.0.1", 443), folder="/proc/21/net")
    assert "again: 10.5.0.1 to port 8080, to 10.6.0.1 port 443" in next(
        foresight.warnings(site.host, {**PLAN, **out()})
    )
    opened = {**PLAN, "inbound": out("10.5.0.0/24", ["8080"])["outbound"]}
    assert "10.5.0.1" not in " ".join(foresight.warnings(site.host, opened))


@pytest.mark.parametrize(
    ("name", "resolvers", "is_lost"),
    [
        ("tang.example", ["127.0.0.53", "10.9.0.53"], True),
        ("tang.example", ["10.9.0.53", "10.1.0.53"], False),
        ("tang.example", ["127.0.0.1"], False),
        ("listed.example", ["10.9.0.53"], False),
        ("10.2.0.8", ["10.9.0.53"], False),
    ],
)
def test_a_server_that_is_reached_by_name_needs_a_name_server(host, monkeypatch, name, resolvers, is_lost):
    monkeypatch.setattr(foresight, "_addresses", lambda asked: ["10.2.0.8" if asked == name else asked])
    host.script("ip", "")
    host.put("/etc/hosts", "10.2.0.8 Listed.example # tang.example\n")
    host.put("/etc/resolv.conf", "".join(f"nameserver {each}\n" for each in resolvers))
    lost = foresight.lost_servers(host, {**PLAN, **out()}, [{"what": "Tang", "name": name, "port": 443}])
    assert lost == ["name server 10.9.0.53 port 53 (needed to find Tang tang.example)"] * is_lost


def test_an_outbound_limit_must_keep_tang(host):
    host.script("ip", "")
    tang = [{"url": "http://10.2.0.7"}, {"url": "https://10.2.0.8"}]
    needed = plan.needed_servers(default_policy(luks_tang_servers=tang))
    assert foresight.unreachable(host, {**PLAN, **out()}, needed) == ["the Tang server 10.2.0.7 port 80"]


def test_a_tang_server_that_no_volume_uses_yet_is_refused_in_words():
    with pytest.raises(Invalid, match="host or port"):
        plan.needed_servers(default_policy(luks_tang_servers=[{"url": "http://tang:http"}]))

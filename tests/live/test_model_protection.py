"""The budget against real transfers, with a real rsyslog. The tests share two hosts, and go in order."""

import json
import subprocess
import time

import pytest
from support.authorities import Authority
from support.every_role import siem_for
from support.models import FOLDER, FOOTPRINT, arrival, drilled, shipping_to, siem_command
from support.nodes import Node, changed, said

from lab import hosts

GB, MB, INSIDE = 10**9, 10**6, "10.214.0.2"
# It answers with the number of bytes that it got. It is slow to start on port 7001, so a sender has closed by then.
SINK = """
import socket, threading, time
def take(connection, pause):
    with connection:
        time.sleep(pause)
        room = bytearray(1 << 20)
        connection.sendall(b"%d" % sum(iter(lambda: connection.recv_into(room), 0)))
def serve(port, pause):
    server = socket.create_server(("", port))
    while True:
        threading.Thread(target=take, args=(server.accept()[0], pause)).start()
threading.Thread(target=serve, args=(7001, 1)).start()
serve(7000, 0)
"""
# It prints how many megabytes it could send.
SEND = """
import socket, sys
sent, piece = 0, bytes(10**6)
try:
    with socket.create_connection((sys.argv[1], 7000), 10) as connection:
        while sent < int(sys.argv[2]):
            connection.sendall(piece)
            sent += 1
        connection.shutdown(socket.SHUT_WR)
        connection.recv(99)
except ConnectionError:
    pass
print(sent)
"""
SEND_AND_LEAVE = """
import socket, sys
sent = 0
for _turn in range(20):
    with socket.create_connection((sys.argv[1], 7001)) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        sent += connection.send(bytes(10**6), socket.MSG_DONTWAIT)
print(sent)
"""
USAGE = "/var/lib/gpusec/models/budget-usage.json"


class Sender(Node):
    def sends(self, user, megabytes, address=None):
        return int(self.sh(f"runuser -u {user} -- python3 /opt/send.py {address or self.outside} {megabytes}"))

    def used(self, user):
        return json.loads(self.on_disk(USAGE).read_text())["used"].get(self.sh(f"id -u {user}"), 0)

    def is_metered(self, user, least):
        self.wait_until(
            f"""python3 -c 'import json; exit(json.load(open("{USAGE}"))["used"]["'$(id -u {user})'"] < {least})'"""
        )

    def harden(self, *options, **variables):
        return self.run("harden", "--tags=model_protection", *options, **variables)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def siem(authority):
    with siem_for(authority, "models", "models") as found:
        found.write("/opt/sink.py", SINK)
        found.sh(f"ip address add {INSIDE}/24 dev eth0 && systemd-run python3 /opt/sink.py")
        yield found


@pytest.fixture(scope="module")
def node(siem, authority):
    made = Sender(
        hosts.start("models", release="debian13", addon="models"),
        model_protection_dirs=[FOLDER],
        model_protection_budget_gb=1,
        model_protection_budget_action="block",
        model_protection_budget_networks=["10.214.0.0/24"],
        **shipping_to(siem, authority),
    )
    made.outside = siem.lab.address
    made.on_disk("/opt/send.py").write_text(SEND)
    made.on_disk("/opt/leave.py").write_text(SEND_AND_LEAVE)
    made.lab.as_root(
        f"""ip address add 10.214.0.1/24 dev eth0; groupadd gpu-user; mkdir {FOLDER}; touch {FOLDER}/model.pt; touch /dev/nvidia0
        for user in ann bob cid dan eve; do useradd -m -p '*' $user; cp -r ~lab/.ssh /home/$user; chown -R $user /home/$user; done
        usermod -aG sudo eve"""
    )
    yield made
    made.lab.remove()


def test_a_budget_that_no_fresh_login_proves_undoes_itself(node, tmp_path):
    node.die_before_the_proof(tmp_path, "--tags=model_protection", gpusec_guard_timeout=10)
    node.wait_until("test -e /var/lib/gpusec/guard/reverted && ! nft list table inet gpusec_budget")
    assert node.on_disk(USAGE).exists()


def test_on_a_busy_host_the_budget_alerts_and_does_not_block_yet(node, siem):
    node.sh("systemd-run --unit job sh -c 'exec sleep 999 < /dev/nvidia0'")
    done = node.run("harden", "--tags=model_protection,log_shipping")
    assert "block users who are over the budget" in said(done)
    assert done.statuses(node.name)["models.egress_budget"] == "pending"
    assert node.sends("ann", 1100) == 1100
    alert = arrival(siem, event="over_budget", user="ann")
    assert (alert["blocked"], alert["sent"]["user"], alert["sent"]["severity"]) == (False, "ann", "alert")
    node.sh("systemctl stop job")

    finding, read = done.findings(node.name)["models.permissions"], f"runuser -u ann -- cat {FOLDER}/model.pt"
    assert (finding["status"], node.can(read)) == ("fail", True)
    node.sh(finding["remedy"].split("`")[1].replace("FOLDER", FOLDER))
    assert not node.can(read)


def test_once_it_blocks_a_transfer_stops_at_the_budget_and_the_cluster_stays_open(node, siem):
    statuses = node.harden().statuses(node.name)
    assert [statuses[f"models.{name}"] for name in ("egress_budget", "permissions")] == ["pass", "pass"]
    assert node.sends("ann", 5) == 0
    assert 950 < node.sends("bob", 3000) < 1050
    assert node.sends("bob", 5) == 0
    assert node.sends("bob", 50, INSIDE) == 50
    assert node.sends("cid", 5) == 5
    assert arrival(siem, event="over_budget", user="bob")["blocked"]


@pytest.mark.parametrize("user", ["root", "lab", "eve"])
def test_root_ansibles_login_and_an_admin_are_reported_and_never_blocked(node, siem, user):
    assert node.sends(user, 1) == 1
    node.is_metered(user, MB)
    assert node.sends(user, 1100) == 1100
    assert not arrival(siem, event="over_budget", user=user)["blocked"]
    assert node.sends(user, 5) == 5
    assert node.can_become_root()


def test_data_that_a_closed_socket_still_sends_is_counted(node):
    node.is_metered("cid", 5 * MB)
    before, sent = node.used("cid"), int(node.sh(f"runuser -u cid -- python3 /opt/leave.py {node.outside}"))
    assert sent > 3 * MB
    node.is_metered("cid", before + sent)


def test_a_download_by_ssh_is_counted_and_then_slowed_but_not_cut(node, siem):
    argv = [each.replace("lab@", "dan@") for each in node.lab.ssh("head -c 20M /dev/zero; cat")]
    assert node.sends("dan", 990) == 990
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        assert len(session.stdout.read(20 << 20)) == 20 << 20
        assert arrival(siem, event="over_budget", user="dan")["blocked"]
        node.wait_until("nft list set inet gpusec_budget slowed4 | grep elements")
        started = time.monotonic()
        assert len(session.communicate(bytes(400_000))[0]) == 400_000
        assert time.monotonic() - started > 2


def test_the_usage_outlasts_a_flush_a_new_policy_and_a_reboot(node):
    node.sends("cid", 600)
    node.is_metered("cid", 600 * MB)
    node.sh("nft flush ruleset")
    node.wait_until("nft list table inet gpusec_budget", 10)
    assert node.sends("bob", 5) == 0
    assert changed(node.harden(model_protection_budget_spared=["ann"]))
    assert (node.sends("ann", 5), node.sends("bob", 5)) == (5, 0)
    node.lab.reboot()
    assert node.sends("bob", 5) == 0
    node.sends("cid", 450)
    node.is_metered("cid", GB)
    node.wait_until("nft list set inet gpusec_budget over | grep -w $(id -u cid)")
    assert node.sends("cid", 5) == 0
    assert not changed(node.harden(model_protection_budget_spared=["ann"]))


def test_the_drill_proves_that_the_alert_arrives(node, siem):
    done = node.try_to("drill", gpusec_drill_siem_command=siem_command(siem), gpusec_drill_timeout=15)
    assert drilled(done)["budget"] == ["model_protection", "SIEM"], done.output


def test_undo_leaves_nothing_and_lifts_the_block(node):
    assert node.sh(FOOTPRINT)
    node.run("undo", gpusec_undo="model_protection")
    assert node.sh(FOOTPRINT) == ""
    assert node.sends("bob", 5) == 5

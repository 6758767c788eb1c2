"""One incident on a Slurm node with containers. The tests are one story, and run in this order."""

import json

import pytest
from support.fakes import REPOSITORY
from support.nodes import Node, changed, said
from support.roll_outs import outcomes
from support.slurm_nodes import (
    DKMS_MODULE,
    DRIVER_FILE,
    events,
    growing,
    slurm_says,
    start_gpu_node,
    start_slurm,
    watch_files,
)

from lab import hosts
from lab.common import SUBNET, run

STORAGE, OPEN, TANG = f"{SUBNET}.4", 7000, 7001
# It files each line under the line's own text.
SERVER = f"""
import socketserver, threading
class Lines(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            with open("/var/tmp/" + line.decode().strip(), "ab") as file:
                file.write(line)
for port in (53, 389, {OPEN}, {TANG}):
    threading.Thread(target=socketserver.ThreadingTCPServer(("", port), Lines).serve_forever).start()
"""
SENDER = "sh -c 'while echo {name}; do busybox usleep 100000; done | busybox nc {address} {port}'"
JOB = """#!/bin/sh
exec 3</dev/nvidia0
until [ -e /var/tmp/may-end ]; do echo step >> /var/tmp/job; sleep 0.1; done
echo finished > /var/tmp/result
"""
CONNECTIONS = {"host", "bridged", "macvlan"}
SECRET = "planted-in-a-command-line"


@pytest.fixture(scope="module")
def peer():
    peer = Node(hosts.start("peer", release="debian13", addon="response"))
    peer.write("/opt/server.py", SERVER)
    peer.sh(f"ip address add {STORAGE}/24 dev eth0; systemd-run python3 /opt/server.py")
    yield peer
    peer.lab.remove()


@pytest.fixture(scope="module")
def node(peer, tmp_path_factory):
    node, address = start_gpu_node(tmp_path_factory.mktemp("site")), peer.lab.address
    node.variables.update(
        gpusec_incident_id="IR-7",
        gpusec_incident_admin_networks=[f"{SUBNET}.6"],
        gpusec_incident_storage=[STORAGE],
        gpusec_report_dir=str(tmp_path_factory.mktemp("incident")),
        luks_tang_servers=[{"url": f"http://{address}:{TANG}", "thumbprint": "a" * 43}],
    )
    start_slurm(peer, node)
    watch_files(node, tmp_path_factory.mktemp("harden"))
    node.write("/etc/resolv.conf", f"nameserver {address}\noptions timeout:1 attempts:1\n")
    node.write("/etc/nslcd.conf", f"uri ldap://{address}/\n")
    node.write("/opt/job", JOB)
    node.sh(f"cd /var/tmp && runuser -u eve -- sbatch /opt/job {SECRET}")
    senders = {name: SENDER.format(name=name, address=address, port=OPEN) for name in CONNECTIONS}
    node.sh(
        f"systemd-run --unit sender {senders['host']}; systemd-run --unit listener busybox nc -ll -p {OPEN} -e true"
    )
    node.sh(f"docker network create -d macvlan --subnet {SUBNET}.0/24 -o parent=eth0 direct")
    for name, options in {"bridged": "", "macvlan": f"--network direct --ip {SUBNET}.5"}.items():
        assert node.container(senders[name], f"--detach --name {name} {options}").succeeded
    yield node
    node.lab.remove()


def assert_alive(node, peer, expected):
    paths = {**{name: peer.on_disk(f"/var/tmp/{name}") for name in CONNECTIONS}, "job": node.on_disk("/var/tmp/job")}
    assert growing(paths, expected) == set(expected)


def connects(source, address, port, user="root"):
    attempt = f"import socket; socket.create_connection(('{address}', {port}), 1)"
    return source.can(f'runuser -u {user} -- python3 -c "{attempt}"')


def test_check_mode_changes_nothing(node, peer):
    before = node.fingerprint()
    done = node.run("incident", "--check", "--diff")
    assert "(check mode) node: froze job 1 of eve" in done.output
    assert "policy drop" in done.output
    assert (node.fingerprint(), list(done.folder.iterdir()), slurm_says(peer)) == (before, [], "allocated: none")
    assert_alive(node, peer, {*CONNECTIONS, "job"})


def test_collect_takes_the_facts_off_the_host_and_changes_nothing(node, tmp_path):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    before = node.fingerprint()
    done = node.run("incident", "--tags=collect", "-vvvv", gpusec_bundle_signing_key=str(tmp_path / "key"))
    (folder,) = done.folder.glob("node-*")
    run("sha256sum", "--check", "SHA256SUMS", cwd=folder)
    verify = ("ssh-keygen", "-Y", "check-novalidate", "-n", "gpusec-evidence", "-s", folder / "SHA256SUMS.sig")
    run(*verify, stdin=(folder / "SHA256SUMS").read_bytes())
    holder = json.loads((folder / "gpu-processes.json").read_text())[0]
    assert (holder["user"], holder["job"], holder["gpus"]) == ("eve", "1", ["/dev/nvidia0"])
    assert SECRET in holder["command"]
    assert ["bridged"] in [each["container_names"] for each in json.loads((folder / "processes.json").read_text())]
    for name, seen in {
        "sockets.txt": f":{OPEN}",
        "container-sockets.json": f"{SUBNET}.5:",
        "firmware.json": "96.00.DA.00.0C",
        "journal.log": "sender",
        "slurm-jobs.txt": "eve",
    }.items():
        assert seen in (folder / name).read_text()
    assert "packed" not in done.output
    assert (node.fingerprint(), changed(done)) == (before, 0)


def test_a_cut_that_breaks_logins_undoes_itself(node, peer):
    """Logins need a server that nobody named."""
    needs_peer = f"account required pam_exec.so quiet /bin/busybox nc {peer.lab.address} {OPEN} -e /bin/true"
    node.sh(f"cp /etc/pam.d/sshd /root/sshd; echo '{needs_peer}' >> /etc/pam.d/sshd")
    done = node.try_to("incident", "--tags=contain")
    assert done.status == 2
    assert "The network is NOT cut: No fresh login could become root" in events(done)[-1], done.output
    assert "so the host undid it" in events(done)[-1]
    node.sh("cp /root/sshd /etc/pam.d/sshd")
    assert "gpusec" not in node.sh("nft list tables; ls /etc/systemd/system/gpusec-incident* 2>/dev/null; true")
    node.assert_no_alarm()
    assert_alive(node, peer, CONNECTIONS)


def test_a_contained_host_loses_its_connections_and_keeps_its_admin(node, peer):
    done = node.run("incident", "--tags=contain")
    assert_alive(node, peer, ())
    assert node.can_become_root()
    assert not connects(node, peer.lab.address, OPEN)
    assert not connects(peer, node.lab.address, OPEN)
    assert not connects(peer, node.lab.address, 22)
    assert all(connects(node, peer.lab.address, port) for port in (53, 389, TANG))
    assert connects(node, STORAGE, OPEN)
    assert not connects(node, peer.lab.address, 6817, user="eve")
    assert any(event.startswith("RDMA") for event in events(done))
    assert "IR-7: root: cut the network" in node.sh("journalctl --identifier gpusec-incident")
    node.assert_no_alarm()


def test_a_second_run_changes_nothing(node):
    assert changed(node.run("incident", "--tags=contain")) == 0


def test_harden_upgrade_and_nftables_leave_it_contained(node, peer, tmp_path):
    daemon = node.dockerd_pid()
    node.sh(
        "for verb in start reload restart stop; do systemctl $verb nftables; nft list table inet gpusec_incident || exit; done"
    )
    found = node.run("harden", "--tags=docker_hardening", gpusec_report_dir=str(tmp_path)).findings("node")
    assert (found["host.not_contained"]["status"], found["host.containment_holds"]["status"]) == ("fail", "pass")
    assert "IR-7" in found["host.not_contained"]["observed"]
    done = node.run("upgrade", gpusec_report_dir=str(tmp_path))
    assert outcomes(done)["node"] == ("skipped", "the host is contained for an incident")
    assert node.dockerd_pid() == daemon
    assert_alive(node, peer, ())


def test_recovery_refuses_while_a_driver_file_is_altered(node, peer):
    node.sh(f"echo altered >> {DRIVER_FILE}")
    done = node.try_to("incident", "--tags=recover", gpusec_incident_frozen_work="thaw")
    assert done.status == 2
    assert f"NOT released: firmware.files is fail: {DRIVER_FILE} differs from its package" == events(done)[-1]
    node.sh(f"dpkg --install /var/cache/driver.deb; printf altered > {DKMS_MODULE}")
    done = node.try_to("incident", "--tags=recover", gpusec_incident_frozen_work="thaw")
    assert f"NOT released: AIDE finds altered driver or firmware files: '{DKMS_MODULE}' (changed)" in events(done)[-1]
    node.write(DKMS_MODULE, "built here")
    assert "frozen processes are still there" in said(node.try_to("incident", "--tags=recover"))
    assert_alive(node, peer, ())
    # By now it has been contained for longer than SlurmdTimeout.
    assert (slurm_says(peer), peer.sh("squeue --noheader --format %T")) == ("draining: gpusec incident", "RUNNING")


def test_after_a_false_alarm_the_job_finishes(node, peer):
    done = node.run("incident", "--tags=recover", gpusec_incident_frozen_work="thaw")
    assert events(done)[-2:] == ["resumed in Slurm", "released"]
    assert "froze job 1 of eve" in (done.folder / "timeline.txt").read_text()
    assert connects(node, peer.lab.address, OPEN)
    assert node.can(f"docker exec macvlan busybox nc {peer.lab.address} {OPEN} -e /bin/busybox true")
    node.sh("touch /var/tmp/may-end")
    peer.wait_until("sinfo --noheader --format %T | grep -qx idle")
    assert node.sh("cat /var/tmp/result") == "finished"
    assert not node.sh("find /sys/fs/cgroup /etc /var/lib/gpusec -name gpusec-frozen -o -name '*incident*'")
    node.assert_no_alarm()


def test_named_work_is_frozen_and_then_killed_with_the_old_connections(node, peer):
    node.sh(f"systemd-run --unit idle sh -c 'sleep 900 | busybox nc {peer.lab.address} {OPEN}'")
    node.sh("systemd-run --unit miner --uid eve sh -c 'while :; do echo >> /var/tmp/job; sleep 0.1; done'")
    node.start_job("suspect")
    node.run("incident", "--tags=contain", gpusec_incident_users="eve", gpusec_incident_containers="suspect")
    assert_alive(node, peer, ())
    assert not node.can("timeout 2 docker exec suspect busybox true")
    assert node.can("docker exec bridged busybox true")
    node.run("incident", "--tags=recover", gpusec_incident_frozen_work="kill")
    node.wait_until("! docker ps | grep suspect")
    assert not node.can("pgrep --uid eve")
    assert not node.sh(f"ss --no-header --tcp state established dport = :{OPEN}")


def test_containment_outlasts_a_reboot(node, peer, tmp_path):
    node.run("incident", "--tags=contain")
    # The lab's network namespace outlives the host, as a kernel's rules would not.
    node.sh("nft flush ruleset")
    node.lab.reboot()
    assert not connects(node, peer.lab.address, OPEN)
    assert connects(node, STORAGE, OPEN)
    assert node.audit(gpusec_report_dir=str(tmp_path))["host.containment_holds"] == "pass"
    node.start_job("again", "--network direct")
    found = node.run("audit", gpusec_report_dir=str(tmp_path / "again")).findings("node")["host.containment_holds"]
    assert (found["status"], "the network of container" in found["observed"]) == ("fail", True)


def test_the_manuals_commands_restore_the_network_and_end_no_job(node, peer):
    node.run("incident", "--tags=contain")
    reaches = f"docker exec again busybox timeout 2 busybox nc {peer.lab.address} {OPEN} -e /bin/busybox true"
    assert not node.can(reaches)
    node.lab.as_root((REPOSITORY / "docs/incident.md").read_text().split("```sh\n")[-1].partition("```")[0])
    assert connects(node, peer.lab.address, OPEN)
    assert node.can(reaches)
    assert events(node.run("incident", "--tags=recover", gpusec_incident_frozen_work="thaw"))[-1] == "released"

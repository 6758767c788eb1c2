"""The record of reads, with a real kernel, auditd, OpenLDAP, NFS and rsyslog. The tests share one machine, and go in order."""

import json

import pytest
from support.authorities import Authority
from support.clusters import BASE, start_directory
from support.every_role import siem_for
from support.models import DECOY, FOLDER, FOOTPRINT, arrival, arrived, drilled, shipping_to, siem_command
from support.nodes import Node, changed
from support.ssh_keys import Keys, alone

from lab import hosts, plays
from lab.common import SUBNET
from lab.machine import QUICK_BOOT

SHARED, WEIGHTS = "/shared/models", f"{FOLDER}/llama/model.safetensors"
ROLES = "--tags=model_protection,auditd_policy,log_shipping"
MOUNT = "mount -t nfs4 -o hard 127.0.0.1:/srv/export /shared"
# What the site has: a rule that would silence every read, and a file server that takes root for nobody.
SITE = f"""
mkdir -p {FOLDER}/llama /srv/export/models /shared /usr/lib/firmware /etc/audit/rules.d
echo '-a never,exit -F arch=b64 -S openat -F dir=/srv/models -F perm=r' > /etc/audit/rules.d/20-site.rules
for name in {WEIGHTS} /srv/export/models/far.gguf; do echo weights > $name; done
for number in 1 2 3; do truncate -s 400MB {FOLDER}/llama/part$number.bin; done
chown member1:researchers {FOLDER} /srv/export/models; chmod 750 {FOLDER} /srv/export/models
echo '/srv/export 127.0.0.1(rw,root_squash,no_subtree_check)' > /etc/exports; systemctl enable --now nfs-server; {MOUNT}
"""


def as_job(user, command):
    """As a scheduler starts one, with no login uid."""
    return f"systemd-run --quiet --pipe --uid {user} {command}"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def siem(authority, tmp_path_factory):
    with siem_for(authority, "vm", "models") as found:
        start_directory(found, Keys(tmp_path_factory.mktemp("keys")))
        yield found


@pytest.fixture(scope="module")
def node(siem, authority):
    made = Node(
        hosts.start("vm", "vm", "debian13", addon="models", kernel_options=QUICK_BOOT),
        model_protection_dirs=[FOLDER, SHARED],
        model_protection_readers=["%researchers"],
        model_protection_bulk_gb=1,
        model_protection_search_dirs=["/home", "/tmp"],
        model_protection_search_seconds=200,
        gpusec_tool_timeout=400,
        gpusec_host_timeout=900,
        **shipping_to(siem, authority),
    )
    made.write("/etc/nslcd.conf", f"uid nslcd\ngid nslcd\nuri ldap://{siem.lab.address}\nbase {BASE}\n")
    made.sh(r"sed -i -E 's/^(passwd|group):.*/\1: files ldap/' /etc/nsswitch.conf; systemctl restart nslcd")
    made.wait_until("id member1")
    made.lab.as_root(SITE)
    yield made
    made.lab.remove()


def models(done, node):
    return {name[7:]: each["status"] for name, each in done.findings(node.name).items() if name.startswith("models.")}


def test_harden_sets_it_up_and_trips_no_decoy(node, siem):
    done = node.run("harden", ROLES)
    assert models(done, node) == {
        **dict.fromkeys(("permissions", "stray_copies", "read_log", "decoy"), "pass"),
        **dict.fromkeys(("encryption", "egress_budget"), "fail"),
    }, done.output
    assert not changed(node.run(alone("model_protection")))
    node.sh(f"ls -lRa {FOLDER}; cat {WEIGHTS}")
    assert arrival(siem, event="open", file=WEIGHTS, user="lab")["as_user"] == "root"
    assert [each["file"] for each in arrived(siem)] == [WEIGHTS]


def test_a_jobs_read_arrives_with_its_directory_users_name(node, siem):
    node.sh(as_job("member2", f"cat {WEIGHTS} {SHARED}/far.gguf"))
    for path in (WEIGHTS, f"{SHARED}/far.gguf"):
        event = arrival(siem, event="open", user="member2", file=path)
        assert (event["sent"]["user"], event["sent"]["file"], event["program"]) == ("member2", path, "/usr/bin/cat")
        assert "login" not in event


@pytest.mark.parametrize("folder", [FOLDER, SHARED])
def test_a_read_of_the_decoy_raises_an_alert_and_a_loader_does_not_find_it(node, siem, folder):
    globs = "[p for e in ('safetensors', 'bin', 'pt', 'gguf') for p in pathlib.Path(sys.argv[1]).rglob('*.' + e)]"
    assert "bak" not in node.sh(as_job("member2", f'python3 -c "import pathlib, sys; print({globs})" {folder}'))
    node.sh(as_job("member2", f"sha256sum {folder}/.model-weights.bak"))
    alert = arrival(siem, event="decoy", file=f"{folder}/.model-weights.bak")
    assert (alert["sent"]["user"], alert["sent"]["severity"]) == ("member2", "alert")
    for command in (
        "journalctl --identifier gpusec-models --output cat",
        "journalctl -u gpusec-model-watch",
        "ausearch --input-logs -k gpusec_decoy",
    ):
        assert alert["audit_id"] in node.sh(command)


def test_a_copy_of_the_folder_is_a_bulk_read(node, siem):
    assert not arrived(siem, event="bulk_read")
    node.sh(as_job("leaver", f"sh -c 'tar -S -C {FOLDER} -c . | wc -c'"))
    assert arrival(siem, event="bulk_read", user="leaver")["bytes"] >= 12 * 10**8
    arrival(siem, event="decoy", user="leaver", file=DECOY)
    arrival(siem, event="open", user="leaver", file=WEIGHTS)


def test_a_read_in_a_container_arrives_with_the_uid_that_the_host_sees(node, siem):
    read = node.container(
        "sh -c 'cat /m/part1.bin > /dev/null; sleep 20'", f"--user 5003 --network none -v {FOLDER}/llama:/m"
    )
    assert read.succeeded, read.stderr
    event = arrival(siem, event="open", user="operator1")
    assert (event["file"], event["bytes"], len(event["container"])) == ("/m/part1.bin", 4 * 10**8, 64)


def test_the_drill_proves_each_alert_at_the_siem(node, siem):
    done = node.try_to("drill", gpusec_drill_siem_command=siem_command(siem))
    assert [drilled(done)[name] for name in ("decoy", "bulk")] == [["model_protection", "SIEM"]] * 2, done.output


def test_what_is_read_while_the_watcher_is_stopped_comes_later_and_through_a_rotation(node, siem):
    node.sh("systemctl stop gpusec-model-watch")
    node.sh(
        as_job("member1", f"cat {WEIGHTS}")
        + "; sleep 2; pkill -USR1 -x auditd; sleep 3; test -e /var/log/audit/audit.log.1"
    )
    node.sh("systemctl start gpusec-model-watch")
    arrival(siem, event="open", user="member1", file=WEIGHTS)


def test_a_share_is_watched_again_when_it_is_mounted_again(node, siem):
    node.sh(f"umount /shared; sleep 10; {MOUNT}; sleep 30; " + as_job("member1", f"cat {SHARED}/far.gguf"))
    arrival(siem, event="open", user="member1", file=f"{SHARED}/far.gguf")


def test_a_dead_file_server_hangs_neither_the_audit_nor_an_alert(node, siem):
    node.sh("iptables --insert INPUT --protocol tcp --dport 2049 --jump DROP")
    try:
        node.sh(f"echo 2 > /proc/sys/vm/drop_caches; truncate -s 20M /tmp/copy.safetensors; chmod o+rx {FOLDER}")
        assert node.host.run("timeout -s KILL 5 stat -f /shared").rc == 137
        node.sh(as_job("outsider", f"sha256sum {DECOY}"))
        arrival(siem, event="decoy", user="outsider")
        found = node.run("audit").findings(node.name)
        assert f"anyone (by the mode) can read {FOLDER}/llama/" in found["models.permissions"]["observed"]
        assert "/tmp/copy.safetensors" in found["models.stray_copies"]["observed"]
        assert found["models.read_log"]["status"] == "unknown"
    finally:
        node.sh("iptables --flush INPUT")


def test_with_locked_rules_a_local_folder_is_watched_after_a_boot_and_a_share_is_shown_not_to_be(node, siem):
    # What waited for the dead server holds the share until TCP tries again.
    node.wait_until("umount /shared", 240)
    node.sh("echo '-e 2' > /etc/audit/rules.d/zz-site-lock.rules")
    node.lab.reboot()
    assert "enabled 2" in node.sh("auditctl -s")
    node.sh(f"{MOUNT}; " + as_job("member2", f"head -c1 {FOLDER}/llama/part2.bin"))
    arrival(siem, event="open", user="member2", file=f"{FOLDER}/llama/part2.bin")
    tried = json.loads(node.sh("gpusec-model-watch try 60"))
    assert [(tried[each]["is_decoy_recorded"], tried[each]["unrecorded"]) for each in (FOLDER, SHARED)] == [
        (True, []),
        (False, [f"{SHARED}/far.gguf"]),
    ]


def test_removal_leaves_nothing_though_the_rules_are_locked(node):
    node.run(alone("model_protection"), model_protection_remove=True)
    assert node.sh(FOOTPRINT) == ""
    assert "/var/lib/gpusec/models" not in node.sh("auditctl -l; cat /etc/audit/rules.d/*")


def test_the_mesh_comes_up_on_this_kernels_wireguard(node):
    """Here, since a second machine would cost minutes. The peer has wireguard-go."""
    peer = Node(hosts.start("peer", release="debian13", addon="mesh"))
    mesh = {"cluster_encryption_hosts": ["vm", "peer"], "cluster_encryption_networks": [f"{SUBNET}.0/24"]}
    limits = {"gpusec_tool_timeout": 400, "gpusec_host_timeout": 900, "gpusec_guard_timeout": 600}
    try:
        done = plays.play("harden", "vm,peer", "--tags=cluster_encryption", **mesh, **limits)
        assert done.status == 0, done.output
        assert "wireguard" in node.sh("ip -details link show gpusec-wg0; test -d /sys/module/wireguard")
        peer.sh("systemd-run --unit capture tcpdump -U -i eth0 -w /tmp/wire not port 22")
        peer.write("/opt/page/index.html", "PLANTED " * 5000)
        peer.sh("systemd-run busybox httpd -f -p 7000 -h /opt/page")
        node.wait_until(f"busybox wget -T 20 -O- http://{peer.lab.address}:7000/ | grep -q PLANTED", 120)
        peer.sh("sleep 2; systemctl stop capture")
        wire = peer.sh("tcpdump -nAr /tmp/wire 2>/dev/null")
        assert (".51820: UDP" in wire, "PLANTED" in wire) == (True, False)
        assert [done.statuses(name)["mesh.in_force"] for name in ("vm", "peer")] == ["pass", "pass"]
    finally:
        peer.lab.remove()

"""Hardening a host, undoing that, and finding it as it was. The tests that take `site` share one host, and go in order."""

import json
import re

import pytest
from support import every_role as every
from support.clusters import Cluster
from support.configuration import configuration, differences
from support.nodes import SLOW_TO_HASH, Node, changed, said
from support.release import first_release
from support.ssh_keys import Keys, alone, automation

from lab import hosts, plays
from lab.common import CONTROLLER, SUBNET, wait_for

DAEMON_JSON, SECRET = "/etc/docker/daemon.json", "PLANTED-password"
UNTIDY = f"""
useradd --create-home --shell /bin/sh bob; usermod --expiredate 2098-01-01 bob; chage --maxdays 9000 bob
useradd --create-home --shell /bin/dash rescue; useradd --create-home carol; gpasswd --add carol render
echo 'bob ALL=(root) NOPASSWD: /usr/bin/id' > /etc/sudoers.d/bob
sed -i '1i LoginGraceTime 45\\nPerSourcePenalties no' /etc/ssh/sshd_config; systemctl reload ssh
echo 'session optional pam_echo.so {SECRET}' >> /etc/pam.d/login
mkdir -p /etc/docker /etc/systemd/system/docker.service.d
printf '{{ "log-level":"warn",\\n\\t"labels": ["token={SECRET}"] }}' > {DAEMON_JSON}; chown root:docker {DAEMON_JSON}; chmod 640 {DAEMON_JSON}
printf '[Service]\\nExecStart=\\nExecStart=/usr/sbin/dockerd -H fd:// -H tcp://127.0.0.1:2375\\n' > /etc/systemd/system/docker.service.d/site.conf
systemctl daemon-reload; systemctl restart docker; apt-mark hold busybox-static
"""
# Packages stay, so the host has them beforehand. These two are left to the roles, which mask their services.
PACKAGES = "aide acl nftables rsyslog rsyslog-relp rsyslog-gnutls libpam-u2f"
STAYS = (
    # The accounts and groups that were made, and the backups that their tools keep.
    r"(passwd|shadow|group|gshadow) (ann|una|gpu-(user|operator|admin)|gpusec-suricata|dockremap|prometheus)",
    r"/etc/((passwd|shadow|group|gshadow)-|sub[ug]id-?)",
    # The packages that were installed, and the masks on their services.
    r"/etc/.*(suricata|prometheus|nvidia).*|/etc/ld.so.cache",
)


def roster(keys, **more):
    return {
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        "gpusec_service_accounts": [automation()],
        **more,
    }


def give_own_way_in(node, name, key):
    node.write(f"/home/{name}/.ssh/authorized_keys", key)
    node.write(f"/etc/sudoers.d/{name}", f"{name} ALL=(ALL) NOPASSWD: ALL\n")


def outcomes(done):
    return dict(re.findall(r"(?m)^  (\w+): (.*)$", done.output.partition("PLAY RECAP")[2]))


def undo(node, roles, *options, **variables):
    done = node.run("undo", *options, gpusec_undo=roles, **variables)
    print(done.output)
    return done


def refusal(node, roles, *options, **variables):
    before, done = node.fingerprint(), node.try_to("undo", *options, gpusec_undo=roles, **variables)
    assert (done.status, node.fingerprint()) == (2, before), done.output
    return said(done)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not every.TRIVY:
        pytest.skip("there is no micromamba to install Trivy with")
    node = Node(hosts.start("site", release=every.RELEASE, gpu="h100", addon=every.ADDON))
    node.keys = Keys(folder := tmp_path_factory.mktemp("site"))
    with every.every_role(node, folder):
        node.lab.as_root(f"apt-get update && apt-get install --yes --no-install-recommends {PACKAGES}")
        node.lab.as_root(UNTIDY)
        node.write("/etc/sudoers.d/ann", "ann ALL=(ALL) NOPASSWD: ALL\n")
        bob = {"name": "bob", "role": "operator", "ssh_keys": [node.keys.token("bob")], "expires": "2097-01-01"}
        node.variables["gpusec_people"].append(bob)
        node.variables.update(intrusion_detection_exclude=SLOW_TO_HASH, gpu_isolation_compute_mode="exclusive_process")
        node.before = configuration(node)
        node.run("harden")
    node.write("/home/ann/.ssh/authorized_keys", node.keys.plain("laptop"))
    node.hardened = configuration(node)
    yield node
    node.lab.remove()


def test_with_nothing_named_or_in_a_dry_run_nothing_changes(site):
    assert [
        name for name in site.before if "/" not in name and " " not in name and site.before[name] == site.hardened[name]
    ] == []
    before = site.fingerprint()
    listed = site.run("undo")
    print(listed.output)
    dry = undo(site, "all", "--check", "--diff", "-v")
    assert (site.fingerprint(), differences(site.hardened, configuration(site))) == (before, {})
    names = re.search(r"Can be undone: (.*)\.", listed.output)[1].split(", ")
    assert len(names) == 12
    assert {outcomes(dry)[name] for name in names} == {"would be undone"}
    assert '+  "log-level": "warn"' in dry.output
    assert SECRET not in dry.output
    assert site.sh("stat -c %a /var/lib/gpusec/originals /var/lib/gpusec/originals/* | sort -u").split() == [
        "600",
        "700",
    ]


def test_a_role_that_others_need_is_refused_with_the_command_that_works(site):
    assert "-e gpusec_undo=gpu_isolation,ssh_mfa,gpu_access" in refusal(site, "gpu_access")
    message = refusal(site, "gpusec_tls")
    site.with_certificate = re.search(r"-e gpusec_undo=([\w,]+)", message)[1]
    assert site.with_certificate == "docker_hardening,gpu_telemetry,log_shipping,gpusec_tls"
    assert "Did you mean ssh_mfa?" in refusal(site, "ssh_mfe")


def test_a_busy_host_keeps_its_job_and_aide_raises_no_alarm(site):
    job, dockerd = site.start_job(options="--userns host --device /dev/nvidia0"), site.dockerd_pid()
    reloads = "journalctl _PID=1 | grep -c 'Reloading finished' || true"
    before = site.sh(reloads), site.sh(f"cat {DAEMON_JSON}")
    done = undo(site, f"{site.with_certificate},gpu_isolation,ssh_mfa,gpu_access,host_firewall,image_scan,nvidia_stack")
    assert {name: each for name, each in outcomes(done).items() if each != "undone"} == {
        "gpu_isolation": "partly undone",
        "gpu_access": "partly undone",
        "docker_hardening": "not undone yet",
        "gpusec_tls": "not undone yet",
    }
    assert "waits: restart dockerd with its earlier settings: the host is busy: container job" in done.output
    assert (site.sh(reloads), site.sh(f"cat {DAEMON_JSON}"), site.dockerd_pid()) == (*before, dockerd)
    assert site.can(f"kill -0 {job}")
    assert site.keys.run(site, "ann", "laptop", "sudo -n id -un") == "root"
    site.assert_no_alarm()
    site.sh("docker rm --force job")
    done = undo(site, f"{site.with_certificate},gpu_isolation,gpu_access")
    assert set(outcomes(done).values()) == {"undone"}
    site.assert_no_alarm()


def test_the_host_is_as_it_was(site):
    undo(site, "all")
    assert differences(site.before, configuration(site), *STAYS) == {}
    assert site.sh(
        "find /etc /usr/local -name '*gpusec*'; ls /home /var/lib/gpusec/originals 2>/dev/null; true"
    ).split() == [*("/home:", "ann", "bob", "carol", "lab", "rescue", "una")]
    assert changed(undo(site, "all")) == 0
    site.lab.reboot()
    site.wait_until("docker info")
    assert differences(site.before, configuration(site), *STAYS) == {}


def test_a_host_that_the_first_release_hardened_loses_all_that_is_ours(new_node, tmp_path):
    if not every.TRIVY:
        pytest.skip("there is no micromamba to install Trivy with")
    node = new_node(every.RELEASE, gpu="h100", addon=every.ADDON)
    with every.every_role(node, tmp_path):
        node.lab.as_root(f"apt-get update && apt-get install --yes --no-install-recommends {PACKAGES}")
        before = configuration(node)
        with first_release():
            node.run("harden", intrusion_detection_exclude=SLOW_TO_HASH)
        done = undo(node, "all", gpusec_undo_accept_shut_out=True)
    left = differences(before, configuration(node), *STAYS, r"\w+ rescue", r"/etc/systemd/system/\w+.service.d")
    assert set(left) == {DAEMON_JSON, "docker", "holds", "devices", "group render", "gshadow render"}, left
    for told in (
        f"userns-remap in {DAEMON_JSON}: no earlier value",
        "the locks on",
        "the GPU devices' owners",
        "any account, group or expiry date from release 0.1.0",
    ):
        assert told in done.output
    assert (
        node.sh("find /etc /usr/local -name '*gpusec*'; ss -Hltn sport 2376; getent passwd rescue | cut -d: -f7")
        == "/bin/bash"
    )
    held = node.sh("apt-mark showhold").split()
    node.sh(f"{re.search('`(apt-mark [^`]*)`', done.output)[1]} {' '.join(held)} && passwd -l rescue")
    assert node.sh("apt-mark showhold") == ""


@pytest.fixture
def guarded(new_node, keys):
    """A host on which ann and bob get in by the roster."""
    node = new_node("debian13", addon="network")
    node.sh("sed -i '1i PerSourcePenalties no' /etc/ssh/sshd_config; systemctl reload ssh")
    node.sshd_config = node.sh("cat /etc/ssh/sshd_config")
    node.variables.update(
        roster(keys), host_firewall_admin_networks=[CONTROLLER], host_firewall_cluster_networks=[f"{SUBNET}.128/25"]
    )
    node.variables["gpusec_people"].append({"name": "bob", "role": "user", "ssh_keys": [keys.token("bob")]})
    node.run(alone("gpu_access", "ssh_mfa", "host_firewall"))
    return node


def test_an_undo_that_would_shut_anyone_out_is_refused_or_rolls_back(guarded, keys):
    node = guarded
    node.sh("mv /home/lab/.ssh /home/lab/ssh; mv /etc/sudoers.d/lab /root; systemd-run --uid bob --unit work sleep 900")
    for options in ([], ["--check"]):
        message = refusal(node, "all", *options)
        for who in ("lab, the account that Ansible", "every admin", "bob, who is at work"):
            assert who in message, message
    before = configuration(node)
    done = node.try_to(
        "undo", gpusec_undo="ssh_mfa,gpu_access", gpusec_undo_accept_shut_out=True, gpusec_guard_timeout=20
    )
    assert (done.status, outcomes(done).get("gpu_access")) == (2, "not undone yet"), done.output
    assert "No fresh login could become root after the change" in outcomes(done)["ssh_mfa"]
    assert (differences(before, configuration(node), "units"), keys.run(node, "ann", "ann", "sudo -n id -un")) == (
        {},
        "root",
    )

    node.sh("mv /home/lab/ssh /home/lab/.ssh; systemctl stop work")
    give_own_way_in(node, "ann", keys.plain("laptop"))
    assert "lab, the account that Ansible connects as (sudo does not let it" in refusal(node, "all")
    node.sh("mv /root/lab /etc/sudoers.d")
    undo(node, "all")
    assert [keys.run(node, "ann", key, "sudo -n id -un") for key in ("laptop", "ann")] == ["root", None]
    assert node.sh("cat /etc/ssh/sshd_config; find /etc -name '*gpusec*'") == node.sshd_config


def test_an_undo_is_refused_for_those_who_get_in_by_a_group_or_a_date_of_the_rosters(new_node, keys):
    node, people = new_node("debian13"), ("ann", "dave", "erin")
    node.sh("groupadd gpu-user; useradd -m ann; useradd -m dave; useradd -m -G gpu-user -e 2001-01-01 erin")
    node.sh("sed -i '1i PerSourcePenalties no\\nAllowGroups gpu-user lab' /etc/ssh/sshd_config; systemctl reload ssh")
    node.variables.update(roster(keys))
    node.variables["gpusec_people"] += [
        {"name": name, "role": "user", "ssh_keys": [keys.token(name)], "expires": "2097-01-01"}
        for name in ("dave", "erin", "new")
    ]
    node.run(alone("gpu_access"))
    for name in people:
        give_own_way_in(node, name, keys.plain(f"{name}-own"))
    for name in people[1:]:
        node.sh(f"systemd-run --uid {name} --unit {name} sleep 900")
    for options in ([], ["--check"]):
        message = refusal(node, "all", *options)
        assert "every admin of the roster (ann: sshd's AllowGroups leaves it out" in message
        assert "dave, erin, who are at work here (dave: sshd's AllowGroups leaves it out" in message
    assert [keys.run(node, name, f"{name}-own") for name in people] == list(people)

    node.sh("sed -i /^AllowGroups/d /etc/ssh/sshd_config; systemctl reload ssh")
    assert "erin, who is at work here (erin: its account has expired)" in refusal(node, "all")
    node.sh("systemctl stop dave erin")
    told = undo(node, "all").output.partition("PLAY RECAP")[2]
    assert "the accounts of new:" in told
    assert "the groups gpu-operator, gpu-admin:" in told
    assert "0.1.0" not in told
    assert [keys.run(node, name, f"{name}-own") for name in people[:2]] == ["ann", "dave"]
    assert "2001" in node.sh("chage --list erin")


def test_an_undo_that_is_cut_off_rolls_back_and_can_be_run_again(guarded, keys, tmp_path):
    node, tables = guarded, "nft list table inet gpusec; systemctl is-active gpusec-firewall"
    give_own_way_in(node, "ann", keys.plain("laptop"))
    before, rules = configuration(node), node.sh(tables)
    node.die_before_the_proof(tmp_path, playbook="undo", gpusec_undo="all", gpusec_guard_timeout=8)
    assert not node.can(tables)
    node.wait_until("test -d /var/lib/gpusec/guard/reverted")
    assert differences(before, configuration(node), "units") == {}
    assert re.sub(r"packets \d+ bytes \d+", "", node.sh(tables)) == re.sub(r"packets \d+ bytes \d+", "", rules)
    node.write("/var/lib/gpusec/incident.json", "{}")
    assert "contained for an incident" in refusal(node, "all")
    node.sh("rm /var/lib/gpusec/incident.json")
    assert set(outcomes(undo(node, "all")).values()) == {"undone"}
    assert node.sh("find /etc -name '*gpusec*'; nft list tables | grep gpusec; true") == ""


def test_a_leaver_and_a_lost_key_stay_out_and_the_sites_edits_stay(guarded, keys):
    node = guarded
    node.write(DAEMON_JSON, '{"log-level": "warn"}')
    node.run(alone("docker_hardening", "ssh_mfa"), ssh_mfa_revoked_keys=[keys.plain("lost")])
    give_own_way_in(node, "ann", keys.plain("laptop") + keys.plain("lost"))
    give_own_way_in(node, "bob", keys.plain("bobs"))
    node.run("offboard", gpusec_offboard_person="bob")

    def edit(**options):
        node.write(DAEMON_JSON, json.dumps({**json.loads(node.sh(f"cat {DAEMON_JSON}")), **options}))

    edit(mtu=1400)
    node.run(alone("docker_hardening"), docker_hardening_no_new_privileges=True)
    edit(**{"log-level": "error"})
    node.sh("echo 'MaxAuthTries 5' >> /etc/ssh/sshd_config; systemctl reload ssh")
    undo(node, "all")
    assert json.loads(node.sh(f"cat {DAEMON_JSON}")) == {"log-level": "error", "mtu": 1400}
    assert (
        node.sh("docker info --format '{{.LiveRestoreEnabled}}'; sshd -T | grep maxauthtries")
        == "false\nmaxauthtries 5"
    )
    tries = [("ann", "laptop"), ("ann", "lost"), ("bob", "bobs"), ("bob", "bob")]
    assert [keys.run(node, *each) for each in tries] == ["ann", None, None, None]
    assert "This host has no role to undo" in node.run("undo").output


def test_the_nodes_of_a_mesh_leave_together_and_go_on_reaching_each_other(new_node):
    one, two = nodes = [new_node("debian13", addon="mesh") for _each in range(2)]
    mesh = {"cluster_encryption_hosts": ["node0", "node1"], "cluster_encryption_networks": [f"{SUBNET}.0/24"]}

    def play(playbook, on="node0,node1", **variables):
        done = plays.play(playbook, on, **mesh, **variables)
        assert done.status == 0, done.output
        for node, other in (nodes, nodes[::-1]):
            node.wait_until(f"busybox ping -c 1 -W 1 {other.lab.address}", 30)
        return done.output, [node.can("ip link show gpusec-wg0") for node in nodes]

    assert play(alone("cluster_encryption"))[1] == [True, True]
    output, is_on = play("undo", "node0", gpusec_undo="cluster_encryption")
    assert ("this run lacks node1" in output, is_on) == (True, [True, True])
    two.start_job()
    assert play("undo", gpusec_undo="cluster_encryption")[1] == [False, True]
    two.sh("docker rm --force job")
    assert play("undo", gpusec_undo="cluster_encryption")[1] == [False, False]
    assert [node.sh("find /etc /usr/local -name '*gpusec*'") for node in (one, two)] == ["", ""]


def test_a_slurm_node_keeps_its_job_and_is_as_it_was_once_drained(keys):
    lab = Cluster(keys)
    try:
        node, drain = lab.compute[0], "scontrol update nodename=gpu1 state=drain reason=undo"
        node.sh("apt-get update && apt-get install --yes --no-install-recommends libpam-slurm-adopt")
        before, epilog = configuration(node), node.sh("cat /etc/slurm/epilog.d/50-site")
        lab.login.sh(drain)
        lab.run("harden", "--tags=gpu_access,ssh_mfa,slurm_hardening", on="gpu1")
        assert "pam_slurm_adopt" in node.sh("cat /etc/pam.d/sshd")
        lab.login.sh("scontrol update nodename=gpu1 state=resume")
        job = lab.submit("member1", "until test -e /tmp/go; do sleep 0.3; done", "--nodelist=gpu1")
        lab.wait_for_job(job, "RUNNING")
        node.sh("rm /etc/slurm/epilog.d/50-site")

        def undone():
            done = lab.run("undo", on="gpu1", gpusec_undo="all", gpusec_undo_accept_shut_out=True)
            print(done.output)
            return outcomes(done)

        waiting = dict.fromkeys(("ssh_mfa", "gpu_access"), "not undone yet")
        assert undone() == {"slurm_hardening": "partly undone", **waiting}
        node.sh("touch /tmp/go")
        lab.wait_for_job(job, "COMPLETED")
        wait_for(lambda: lab.states()["gpu1"] == "idle", "the epilog")
        node.write("/etc/slurm/epilog.d/50-site", f"{epilog}\n")
        node.sh("chmod 755 /etc/slurm/epilog.d/50-site")
        lab.login.sh(drain)
        assert undone() == {"slurm_hardening": "undone", "ssh_mfa": "undone", "gpu_access": "partly undone"}
        # The cluster's drivers are as if loaded with the group of gpu_isolation, until a reboot.
        node.sh("sed -i 's/^DeviceFileGID.*/DeviceFileGID: 0/' /run/replay/root/proc/driver/nvidia/params")
        assert undone() == {"gpu_access": "undone"}
        assert differences(before, configuration(node), *STAYS, r"\w+ (admin1|breakglass)") == {}
    finally:
        lab.remove()

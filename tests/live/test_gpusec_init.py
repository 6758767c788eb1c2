"""`init` on hosts that people use, and then `harden` on what it wrote: as it stands, and with every setting turned on."""

import json
import re
import subprocess

import pytest
from support.nodes import SLOW_TO_HASH, Node
from support.ssh_keys import ELSEWHERE

from lab import hosts, plays
from lab.common import REPOSITORY, SUBNET, USER


@pytest.fixture(scope="module")
def fleet(keys):
    nodes = [Node(hosts.start(name, release="debian13", gpu="h100", addon="network")) for name in ("one", "two")]
    for node in nodes:
        for name, uid, key in (("ann", 1101, keys.token("ann")), ("bob", 1102, keys.plain("bob"))):
            node.sh(f"useradd --create-home --shell /bin/bash --uid {uid} {name}")
            node.write(f"/home/{name}/.ssh/authorized_keys", key)
        node.write("/etc/sudoers.d/site", "ann ALL=(ALL) NOPASSWD: ALL\n")
    nodes[0].write("/etc/sudoers.d/more", "bob ALL=(ALL) NOPASSWD: ALL\n")
    nodes[0].sh("useradd --system --create-home --shell /bin/sh mirror")
    nodes[0].write("/home/mirror/.ssh/authorized_keys", 'command="true" ' + keys.plain("mirror"))
    nodes[0].sh("useradd --create-home --shell /bin/bash --groups sudo --password '!$6$locked' leaver")
    nodes[0].write("/home/leaver/.ssh/authorized_keys", keys.plain("leaver"))
    assert keys.run(nodes[0], "ann", "ann") == "ann"
    yield nodes
    for node in nodes:
        node.lab.remove()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("home") / "start"


def harden(folder, *options):
    done = plays.play("harden", "one", "-i", str(folder), *options, intrusion_detection_exclude=SLOW_TO_HASH)
    assert done.status == 0, done.output
    return done


def test_init_changes_no_host_goes_on_without_one_that_is_down_and_overwrites_nothing(fleet, folder, tmp_path):
    (tmp_path / "down.json").write_text(json.dumps({"all": {"hosts": {"down": {"ansible_ssh_executable": "false"}}}}))
    before = [node.fingerprint() for node in fleet]
    dry = plays.play("init", "one", "--check", gpusec_init_dir=str(folder))
    assert (dry.status, folder.exists()) == (0, False), dry.output
    done = plays.play("init", "all", "-i", str(tmp_path / "down.json"), gpusec_init_dir=str(folder))
    assert (done.status, "from 2 of 3 hosts" in done.output) == (0, True), done.output
    assert [node.fingerprint() for node in fleet] == before

    roster = (folder / "group_vars/all/roster.yml").read_text()
    assert re.findall(r'name: "(\w+)"\n# +(?:role: (\w+))?', roster) == [("ann", "admin"), ("bob", "user"), (USER, "")]
    assert "bob has all of sudo on one, but not" in roster
    assert ("have no entry: mirror." in roster, "SSH: leaver." in roster) == (True, True), roster
    assert f'- "{SUBNET}.0/24"' in (folder / "group_vars/all/network.yml").read_text()

    again = plays.play("init", "one", gpusec_init_dir=str(folder))
    assert (again.status, "overwrites no file" in again.output, "Look at the host" in again.output) == (2, True, False)


def test_harden_succeeds_on_it_as_it_stands_and_shuts_nobody_out(fleet, folder, keys):
    assert "WARNING]: Unable" not in harden(folder).output
    assert [keys.run(fleet[0], name, name) for name in ("ann", "bob", "mirror")] == ["ann", "bob", ""]


def test_its_commands_make_every_secret_and_its_settings_then_work(fleet, folder, keys, monkeypatch):
    home = folder.parent
    (home / ".ssh").mkdir()
    monkeypatch.setenv("HOME", str(home))
    commands = []
    for path in folder.glob("group_vars/all/*.yml"):
        commands += re.findall(r"(?m)^## +\$ (.*)", path.read_text())
        path.write_text(re.sub(r"(?m)^# ", "", path.read_text()))
    assert len(commands) == 5
    for command in commands:
        environment = {**keys.environment, "HOME": str(home), "ANSWER": "a passphrase"}
        subprocess.run(["bash", "-c", command], env=environment, input=b"", capture_output=True, check=True)

    done = harden(folder, "--skip-tags=intrusion_detection,gpu_telemetry", "-essh_mfa_accept_shut_out=bob")
    statuses = done.statuses("one")
    wanted = ("ssh.token_required", "access.admin_login", "tls.host_certificate", "firewall.in_force")
    assert {name: statuses[name] for name in wanted} == dict.fromkeys(wanted, "pass"), done.output
    assert "Bundle: " in done.output
    assert keys.run(fleet[0], "ann", "ann", "sudo -n id -un", source=ELSEWHERE) == "root"


def test_the_steps_for_a_lock_out_bring_the_old_logins_back_and_harden_ends_them_again(
    fleet, folder, keys, monkeypatch
):
    monkeypatch.setenv("HOME", str(folder.parent))
    node, page = fleet[0], (REPOSITORY / "docs/locked-out.md").read_text()
    # Another address of the controller's would count as the cluster's.
    edits = {"roster.yml": r"(?m)^ssh_mfa_cluster_networks.*", "settings.yml": r"(?m)^gpusec_profile.*"}
    for name, line in edits.items():
        path = folder / "group_vars/all" / name
        path.write_text(re.sub(line, "", path.read_text()))
    again = ("--tags=ssh_mfa,host_firewall", "-essh_mfa_accept_shut_out=bob")
    harden(folder, *again)
    assert (keys.run(node, "bob", "bob"), node.can("nft list table inet gpusec")) == (None, True)
    node.write("/root/steps", page.split("```sh\n")[1].split("```")[0])
    node.sh("sh /root/steps")
    assert (node.can("nft list table inet gpusec"), keys.run(node, "bob", "bob")) == (False, "bob")
    harden(folder, *again)
    assert (keys.run(node, "bob", "bob"), node.can("nft list table inet gpusec")) == (None, True)

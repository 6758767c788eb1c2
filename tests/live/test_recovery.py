"""`harden` is killed at each guarded step, and the operator does what the next run says."""

import re
import time

import pytest
from support.fakes import REPOSITORY
from support.nodes import Node, said
from support.ssh_keys import ELSEWHERE, alone, automation

from lab import hosts
from lab.common import CONTROLLER, SUBNET, run, wait_for
from lab.plays import play

GUARD = "/var/lib/gpusec/guard"
STATE = (
    "find /etc/ssh /etc/sudoers.d /etc/pam.d /etc/gpusec -type f -exec md5sum {} + 2>/dev/null | sort; "
    "id ann; nft list tables 2>/dev/null | grep gpusec; true"
)


def roster(keys):
    return {
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        "gpusec_service_accounts": [automation()],
        "gpusec_guard_timeout": 3600,
    }


def start(name, keys):
    """A host on which an admin gets in by a key and a sudo rule of the site's."""
    node = Node(hosts.start(name, release="debian13", addon="network"), **roster(keys))
    node.write("/etc/ssh/sshd_config.d/60-tests.conf", "PerSourcePenalties no\n")
    node.sh("useradd --create-home --password '*' ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ann")
    node.write("/home/ann/.ssh/authorized_keys", keys.plain("laptop"))
    node.sh("systemctl restart ssh")
    return node


@pytest.fixture(scope="module")
def nodes(keys):
    started = {step: start(step, keys) for step in ("sudo", "sshd", "pam", "firewall")}
    yield started
    for each in started.values():
        hosts.running()[each.name].remove()


def assert_everyone_gets_in(node, keys):
    wait_for(node.can_become_root, "Ansible's login", 20)
    assert keys.run(node, "ann", "laptop", "sudo -n id -un", source=ELSEWHERE) == "root"


def test_the_advice_after_a_kill_at_each_step_brings_access_back(nodes, keys, tmp_path):
    glass = {"name": "glass", "password_hash": run("openssl", "passwd", "-6", "secret").strip()}
    nodes["pam"].run(alone("gpu_access"), gpusec_break_glass=glass)
    nodes["pam"].sh("apt-get update && apt-get install --yes pamtester && echo ann:secret | chpasswd")
    nodes["pam"].variables["gpusec_people"][0]["password_hash"] = glass["password_hash"]
    nodes["pam"].sh("apt-get install --yes libpam-u2f")
    steps = {
        "sudo": ("gpu_access", {}),
        "sshd": ("ssh_mfa", {}),
        "pam": ("ssh_mfa", {"ssh_mfa_console": True, "gpusec_break_glass": glass}),
        "firewall": (
            "host_firewall",
            {"host_firewall_admin_networks": [CONTROLLER], "host_firewall_cluster_networks": [f"{SUBNET}.128/25"]},
        ),
    }
    before = {step: node.sh(STATE) for step, node in nodes.items()}
    for step, (role, variables) in steps.items():
        nodes[step].die_before_the_proof(tmp_path, f"--tags={role}", **variables)
        assert nodes[step].sh(STATE) != before[step]
    at_the_console = "echo secret | pamtester login ann authenticate"
    assert not nodes["pam"].can(at_the_console)
    # As release 0.1.0 would have left it.
    old_script = (REPOSITORY / "tests/data/release-0.1.0/revert.sh").read_text()
    nodes["sshd"].on_disk(f"{GUARD}/revert.sh").unlink()
    nodes["sshd"].on_disk(f"{GUARD}/revert.sh").write_text(old_script)

    again = play("harden", "all", "--tags=gpu_access", **roster(keys))
    assert again.status == 2
    for step, node in nodes.items():
        change = node.sh(f"cat {GUARD}/armed/id")
        advice = next(each for each in re.findall(r"`(sh [^`]*)`", said(again)) if change in each)
        assert node.sh(advice) == "The change is undone."
        assert_everyone_gets_in(node, keys)
        assert node.sh(STATE) == before[step]
        assert node.sh(advice) == "There is nothing to undo."
    assert nodes["pam"].can(at_the_console)
    assert nodes["sshd"].on_disk(f"{GUARD}/revert.sh").read_text() != old_script


@pytest.mark.parametrize(
    "command",
    [
        f"sh {GUARD}/revert.sh boot",
        "systemctl start gpusec-guard.service",
        re.search(r"(?m)^sudo (sh \S+revert.sh.*)", (REPOSITORY / "docs/access.md").read_text())[1],
    ],
    ids=["boot by hand", "the unit by hand", "the manual"],
)
def test_every_way_to_start_the_revert_brings_access_back(nodes, keys, tmp_path, command):
    node = nodes["sshd"]
    node.die_before_the_proof(tmp_path, "--tags=ssh_mfa")
    assert keys.run(node, "ann", "laptop") is None
    assert node.host.run(f"sh {GUARD}/revert.sh").rc == 2
    assert node.sh(f"sh {GUARD}/revert.sh now another-change") == "There is nothing to undo."
    node.sh(command)
    assert_everyone_gets_in(node, keys)


@pytest.mark.parametrize("again", ["now", "after {change} 1"], ids=["by hand", "when the time is up"])
def test_a_revert_that_cannot_reload_sshd_leaves_it_its_keys_and_can_be_run_again(nodes, keys, tmp_path, again):
    node = nodes["sshd"]
    node.die_before_the_proof(tmp_path, "--tags=ssh_mfa")
    change = node.sh(f"cat {GUARD}/armed/id")
    node.sh("echo 'Tpyo yes' >> /etc/ssh/sshd_config")
    failed = node.host.run(f"sh {GUARD}/revert.sh now")
    assert (failed.rc, "run this again" in failed.stderr) == (1, True)
    # The timer looks once a second. Each try takes the keys away for a moment, just when the operator needs them.
    time.sleep(3)
    assert node.on_disk(f"{GUARD}/reverting/log").read_text().count("Tpyo") == 1
    assert node.can(f"systemctl is-active gpusec-guard-{change}")
    assert keys.run(node, "ann", "ann", "sudo -n id -un") == "root"
    node.sh("sed -i /Tpyo/d /etc/ssh/sshd_config")
    assert node.sh(f"sh {GUARD}/revert.sh {again.format(change=change)}") == "The change is undone."
    assert_everyone_gets_in(node, keys)
    node.wait_until(f"! systemctl is-active gpusec-guard-{change}")


@pytest.mark.parametrize("overlaps", [False, True], ids=["apart", "overlapping"])
def test_an_edit_that_is_made_while_a_change_is_armed_is_not_lost(nodes, keys, tmp_path, overlaps):
    node, config = nodes["sshd"], "/etc/ssh/sshd_config"
    # Above the stock Include, so that the role adds its own.
    node.sh(f"cp -a {config} /root/stock; sed -i '1i PasswordAuthentication yes' {config}; systemctl reload ssh")
    before = node.sh(f"cat {config}")
    node.die_before_the_proof(tmp_path, "--tags=ssh_mfa")
    node.sh(f"sed -i '{'1' if overlaps else '$'}a DenyUsers ci' {config}")
    if not overlaps:
        # The first try fails, so the second meets a file that is merged already.
        node.sh(f"echo 'Tpyo yes' >> {config}; ! sh {GUARD}/revert.sh now; sed -i /Tpyo/d {config}")
    told = node.sh(f"sh {GUARD}/revert.sh now")
    assert_everyone_gets_in(node, keys)
    if overlaps:
        assert node.sh(f"cat {config}") == before
        assert "DenyUsers ci" in node.sh(f"cat {told.split()[-1]}")
    else:
        assert (node.sh(f"cat {config}"), told) == (f"{before}\nDenyUsers ci", "The change is undone.")
    node.sh(f"mv /root/stock {config}; systemctl reload ssh")


def test_the_console_steps_leave_sshd_running_while_its_configuration_is_broken(nodes, keys):
    node = nodes["sshd"]
    node.run(alone("ssh_mfa"))
    node.write("/root/steps", (REPOSITORY / "docs/locked-out.md").read_text().split("```sh\n")[1].split("```")[0])
    node.sh("echo 'Tpyo yes' >> /etc/ssh/sshd_config")
    assert "Tpyo" in node.sh("! sh /root/steps 2>&1")
    assert keys.run(node, "ann", "ann") == "ann"
    node.sh("sed -i /Tpyo/d /etc/ssh/sshd_config; systemctl stop ssh; rm -rf /run/sshd; sh /root/steps")
    assert_everyone_gets_in(node, keys)

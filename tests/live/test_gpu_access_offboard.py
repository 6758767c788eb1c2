import subprocess

import pytest
from support.nodes import changed, said
from support.ssh_keys import PEER, automation

from lab.common import CONTROLLER
from lab.plays import play

ACCESS = "--tags=gpu_access,ssh_mfa"


@pytest.fixture
def policy(keys):
    for name in ("leo", "cert"):
        keys.token(name)
    keys.certify("cert", "ca", "leo")
    return {
        "gpusec_people": [
            {"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]},
            {"name": "leo", "role": "operator", "ssh_keys": [keys.token("leo"), keys.token("spare")]},
        ],
        "gpusec_service_accounts": [automation()],
        "ssh_mfa_certificate_authorities": [keys.plain("ca")],
    }


def stay_logged_in(keys, node, user, source=CONTROLLER):
    login = subprocess.Popen(
        keys.ssh(node, user, user, "echo in; sleep 900", source),
        env=keys.environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    assert login.stdout.readline() == b"in\n"
    return login


def test_a_person_loses_all_access_on_a_busy_host_and_keeps_their_files_and_jobs(new_node, release, keys, policy):
    node = new_node(release, gpu="h100")
    node.variables = policy
    node.run("harden", ACCESS)
    node.sh("apt-get update && apt-get install --yes --no-install-recommends cron; gpasswd --add leo docker")
    node.sh("sed -i '/^docker:/s/$/,deleted-user/' /etc/group /etc/gshadow")
    assert keys.run(node, "leo", "cert", "echo '* * * * * true' | crontab - && echo thesis > thesis && id -un") == "leo"
    node.sh("systemd-run --unit job --uid leo sh -c 'exec sleep 9000 < /dev/nvidia0'")
    leaver, stayer = (stay_logged_in(keys, node, user) for user in ("leo", "ann"))

    done = node.run("offboard", gpusec_offboard_person="leo")
    assert leaver.wait(20) == 255
    assert stayer.poll() is None
    stayer.kill()
    assert [keys.run(node, "leo", key) for key in ("leo", "cert")] == [None, None]
    assert (node.sh("id -Gn leo"), node.can("crontab -l -u leo"), node.sh("cat /home/leo/thesis")) == (
        "leo",
        False,
        "thesis",
    )
    assert "may run" not in node.host.run("sudo --list --other-user leo").stdout
    assert node.can("systemctl is-active job")
    assert "their processes outside Slurm are not killed" in said(done)
    assert changed(node.run("offboard", gpusec_offboard_person="leo")) == 0

    # The roster still has them.
    stale = node.run("harden", ACCESS)
    assert "admit leo: they were offboarded" in stale.output
    assert stale.statuses(node.name)["ssh.revocation"] == "pass"
    assert keys.run(node, "leo", "spare") is None

    node.run("offboard", gpusec_offboard_person="leo", gpusec_offboard_undo=True)
    policy["gpusec_people"][1]["ssh_keys"].append(keys.token("new"))
    node.run("harden", ACCESS)
    assert [keys.run(node, "leo", key) for key in ("new", "leo")] == ["leo", None]


def test_one_lost_token_is_revoked_with_its_certificates_and_a_host_that_is_down_is_listed(new_node, keys, policy):
    node, down = new_node("debian13"), new_node()
    policy["ssh_mfa_cluster_networks"] = [PEER]
    node.run("harden", ACCESS, **policy)
    keys.certify("leo", "ca", "leo")
    login, between_nodes = (stay_logged_in(keys, node, "leo", source) for source in (CONTROLLER, PEER))
    down.lab.cut_power()
    done = play("offboard", "all", gpusec_offboard_key=keys.token("leo"), ansible_ssh_timeout=3, **policy)
    assert done.status == 2
    assert f"Not done on 1 of 2 hosts. Fix the causes above, and run again with --limit {down.name}" in said(done)
    assert (login.wait(20), between_nodes.poll()) == (255, None)
    between_nodes.kill()
    assert [keys.run(node, "leo", key) for key in ("leo", "spare")] == [None, "leo"]


def test_offboard_refuses_to_lock_the_site_out_and_notices_a_misspelling(new_node, keys, policy):
    node = new_node()
    node.variables = policy
    node.run("harden", ACCESS)
    for person, cause in (
        ("lab", "the account that Ansible connects as"),
        ("ann", "the last admin"),
        ("daemon", "a system account"),
        ("loe", "No host knows"),
    ):
        done = node.try_to("offboard", gpusec_offboard_person=person)
        assert (done.status, cause in said(done)) == (2, True), done.output
    assert keys.run(node, "ann", "ann") == "ann"

"""No change to access outlives a failed proof."""

import json
import subprocess

import pytest
from support.nodes import changed, said
from support.ssh_keys import automation

from lab import plays
from lab.common import wait_for

ARMED = "/var/lib/gpusec/guard/armed"
ACCESS = "--tags=gpu_access,ssh_mfa"
WITH_A_LATER_ROLE, LATER_TASK = "--tags=ssh_mfa,host_firewall", "TASK [gpusec.hardening.host_firewall"


@pytest.fixture
def new_node(new_node):
    """With the admin's account and sudo, as gpu_access would have left it."""

    def start(*args):
        node = new_node(*args)
        node.sh("useradd --create-home --password '*' ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ann")
        return node

    return start


def roster(keys, **lab_changes):
    people = [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}]
    return {"gpusec_people": people, "gpusec_service_accounts": [automation(**lab_changes)]}


def access_files(node):
    return node.sh("find /etc/ssh /etc/sudoers.d /etc/pam.d -type f -exec md5sum {} + -printf '%m %p\\n' | sort")


def kill_controller_before_the_proof(node, tmp_path, variables):
    node.die_before_the_proof(tmp_path, "--tags=ssh_mfa", **variables)
    assert node.on_disk(ARMED).exists()
    assert not node.can_become_root()


@pytest.mark.parametrize(
    "ssh_args", ["-o ControlMaster=auto -o ControlPersist=60s", "-o ControlMaster=no"], ids=["open connection", "timer"]
)
def test_a_valid_configuration_that_locks_the_controller_out_is_undone(new_node, release, keys, ssh_args):
    node = new_node(release)
    before = access_files(node)
    variables = roster(keys, ssh_keys=[keys.plain("not the controller's")])
    done = node.try_to("harden", WITH_A_LATER_ROLE, gpusec_guard_timeout=12, ansible_ssh_args=ssh_args, **variables)
    assert done.status == 2
    assert "Permission denied" in said(done)
    assert "so the host undid it: /etc/ssh/sshd_config.d/00-gpusec-algorithms.conf, " in said(done)
    assert "/etc/ssh/gpusec/keys/ann" in said(done)
    assert ("No other role was skipped." in said(done), LATER_TASK in done.output) == (True, True)
    assert access_files(node) == before
    assert done.statuses(node.name)["ssh.password_auth"] == "fail"


def test_a_sudo_rule_that_takes_root_from_the_controller_is_undone(new_node, release, keys):
    node = new_node(release)
    node.run("harden", "--tags=gpu_access", **roster(keys))
    node.sh("rm /etc/sudoers.d/lab")
    before, groups = access_files(node), node.sh("getent group gpu-admin")
    variables = roster(keys, sudo=["/usr/bin/true"])
    variables["gpusec_people"].append({"name": "bob", "role": "admin"})
    done = node.try_to("harden", "--tags=gpu_access", gpusec_guard_timeout=12, **variables)
    assert done.status == 2
    assert "so the host undid it" in said(done)
    assert "/etc/sudoers.d/gpusec" in said(done)
    assert (access_files(node), node.sh("getent group gpu-admin")) == (before, groups)


def test_a_sudo_rule_that_does_not_parse_is_never_written(new_node, keys):
    node = new_node()
    before = node.fingerprint()
    done = node.try_to("harden", "--tags=gpu_access", **roster(keys, sudo=["/usr/bin/ a-folder-with-arguments"]))
    assert "visudo rejects the sudo rules" in said(done)
    assert [line for line in node.fingerprint() if line.startswith("/etc")] == [
        line for line in before if line.startswith("/etc")
    ]


def test_access_returns_after_the_controller_is_killed(new_node, release, keys, tmp_path):
    node = new_node(release)
    before = access_files(node)
    kill_controller_before_the_proof(
        node, tmp_path, {**roster(keys, ssh_keys=[keys.plain("other")]), "gpusec_guard_timeout": 8}
    )
    wait_for(node.on_disk("/var/lib/gpusec/guard/reverted").exists, "the revert")
    wait_for(node.can_become_root, "a login")
    assert access_files(node) == before


def test_access_returns_after_a_power_cut_before_the_proof(new_node, release, keys, tmp_path):
    node = new_node(release)
    before = access_files(node)
    kill_controller_before_the_proof(
        node, tmp_path, {**roster(keys, ssh_keys=[keys.plain("other")]), "gpusec_guard_timeout": 3600}
    )
    node.lab.cut_power()
    node.lab.boot(seconds=30)
    assert access_files(node) == before


def test_a_proof_that_comes_after_the_revert_fails_the_run(new_node, keys, tmp_path):
    node = new_node()
    reverted = node.on_disk("/var/lib/gpusec/guard/reverted")
    slow = tmp_path / "ssh"
    slow.write_text(
        f'#!/bin/sh\ncase "$*" in *ControlPath=none*) until [ -e {reverted} ]; do sleep 0.2; done;; esac\nexec ssh "$@"\n'
    )
    slow.chmod(0o755)
    done = node.try_to(
        "harden", "--tags=ssh_mfa", gpusec_guard_timeout=5, ansible_ssh_executable=str(slow), **roster(keys)
    )
    assert done.status == 2
    assert "The proof came after the revert had begun, so the host undid it" in said(done)


def test_two_runs_at_once_take_turns(new_node, release, keys, tmp_path):
    """The first is locked out and undone. The second starts meanwhile, and its change must be the one that stays."""
    node = new_node(release)
    node.run("harden", ACCESS, **roster(keys))
    bad = roster(keys, ssh_keys=[keys.plain("other")])
    bad["gpusec_people"][0]["ssh_keys"].append(keys.token("first"))
    argv = plays.command("harden", node.name, {**bad, "gpusec_report_dir": str(tmp_path / "report")}, "--tags=ssh_mfa")
    good = roster(keys)
    good["gpusec_people"][0]["ssh_keys"].append(keys.token("second"))
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as first:
        wait_for(node.on_disk(ARMED).exists, "the first run to arm")
        node.run("harden", "--tags=ssh_mfa", **good)
        assert "so the host undid it" in " ".join(first.stdout.read().split())
    assert [keys.run(node, "ann", key) for key in ("ann", "first", "second")] == ["ann", None, "ann"]
    assert changed(node.run("harden", "--tags=ssh_mfa", **good)) == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda policy: policy.update(gpusec_service_accounts=[]),
            "would shut out lab, the account that Ansible connects as: it is not in the roster",
        ),
        (
            lambda policy: policy["gpusec_service_accounts"][0].update(sources=["10.9.0.0/16"]),
            "not among its `sources`",
        ),
        (lambda policy: policy["gpusec_people"][0].update(expires="2020-01-01"), "would shut out every admin"),
    ],
)
def test_a_lock_out_that_can_be_foreseen_is_refused_before_any_change(new_node, keys, change, cause):
    node, policy = new_node(), roster(keys)
    change(policy)
    before = node.fingerprint()
    done = node.try_to("harden", **policy)
    assert (done.status, cause in said(done), node.fingerprint()) == (2, True, before)


def test_a_connection_that_cannot_prove_a_login_changes_nothing_unless_a_console_is_at_hand(new_node, keys, tmp_path):
    """A connection plugin of another name, which is ssh underneath, stands for local, chroot and the like."""
    node = new_node()
    (tmp_path / "connection_plugins").mkdir()
    (tmp_path / "connection_plugins/other.py").write_text(
        "from ansible.plugins.connection import ssh\nDOCUMENTATION = ssh.DOCUMENTATION\nclass Connection(ssh.Connection):\n    transport = 'other'\n"
    )
    site = tmp_path / "site.yml"
    site.write_text(
        json.dumps(
            [
                {
                    "hosts": node.name,
                    "connection": "other",
                    "become": True,
                    "gather_facts": False,
                    "roles": ["gpusec.hardening.ssh_mfa"],
                }
            ]
        )
    )
    before = access_files(node)
    assert "left out: configure sshd: This connection is not SSH" in said(node.run(str(site)))
    assert "set gpusec_console_at_hand" in said(refused := node.try_to(str(site), **roster(keys)))
    assert (refused.status, access_files(node)) == (2, before)
    assert changed(node.run(str(site), gpusec_console_at_hand="yes", **roster(keys))) == 1


@pytest.mark.parametrize(
    ("reload", "cause"),
    [("systemctl restart ssh", "ann: sshd's AllowUsers leaves it out"), ("true", "Reload sshd yourself")],
)
def test_a_sites_allow_list_is_heeded_whether_or_not_sshd_has_read_it(new_node, keys, reload, cause):
    node = new_node()
    node.write("/etc/ssh/sshd_config.d/20-site.conf", "AllowUsers ann\n" if reload == "true" else "AllowUsers lab\n")
    node.sh(reload)
    before = access_files(node)
    done = node.try_to("harden", "--tags=ssh_mfa", **roster(keys))
    assert (done.status, cause in said(done), access_files(node), node.can_become_root()) == (2, True, before, True)


def test_the_roster_outranks_a_drop_in_that_is_read_first_once_no_job_can_depend_on_that(new_node, keys):
    node = new_node()
    node.variables = roster(keys)
    node.run("harden", ACCESS)
    node.sh("echo ann:secret | chpasswd; cp /usr/bin/sleep /opt/mpirun; systemd-run --unit job /opt/mpirun 9000")
    exception = "Match User ann\n  PasswordAuthentication yes\n  AuthenticationMethods password\n"
    node.write("/etc/ssh/sshd_config.d/00-cis.conf", exception)
    node.sh("systemctl reload ssh")
    waiting = node.run("harden", ACCESS, gpusec_disruption="never")
    assert "deferred: put the roster's logins ahead of /etc/ssh/sshd_config.d/00-cis.conf" in said(waiting)
    assert keys.run(node, "ann", None, password="secret") == "ann"
    node.sh("systemctl stop job")
    assert node.run("harden", ACCESS).statuses(node.name)["ssh.password_auth"] == "pass"
    assert (keys.run(node, "ann", None, password="secret"), keys.run(node, "ann", "ann")) == (None, "ann")
    assert changed(node.run("harden", ACCESS)) == 0


def test_while_the_roster_waits_behind_a_drop_in_the_admins_must_get_past_that(new_node, keys):
    node = new_node()
    node.variables = roster(keys)
    node.run("harden", ACCESS)
    node.sh("cp /usr/bin/sleep /opt/mpirun; systemd-run --unit job /opt/mpirun 9000")
    node.write("/etc/ssh/sshd_config.d/00-cis.conf", "Match User bob\n  PubkeyAuthentication no\n")
    node.sh("systemctl reload ssh")
    successor = [{"name": "bob", "role": "admin", "ssh_keys": [keys.token("bob")]}]
    refused = node.try_to("harden", ACCESS, gpusec_people=successor, gpusec_disruption="never")
    assert "no login was changed: under it no admin can log in and use sudo (bob:" in said(refused)
    assert keys.run(node, "ann", "ann", "sudo -n id -un") == "root"


def test_somebody_at_work_who_gets_in_by_a_drop_in_is_not_shut_out_unasked(new_node, keys):
    node = new_node()
    node.variables = roster(keys)
    node.run("harden", ACCESS)
    node.sh("useradd --create-home ci; echo ci:secret | chpasswd; systemd-run --uid ci sleep 9000")
    exception = "Match User ci\n  PasswordAuthentication yes\n  AuthenticationMethods password\n"
    node.write("/etc/ssh/sshd_config.d/00-cis.conf", exception)
    node.sh("systemctl reload ssh")
    assert "shut out ci" in said(node.try_to("harden", ACCESS))
    assert keys.run(node, "ci", None, password="secret") == "ci"
    node.run("harden", ACCESS, ssh_mfa_accept_shut_out=["ci"])
    assert keys.run(node, "ci", None, password="secret") is None


def test_a_revert_that_fails_stops_every_later_role_keeps_its_saved_files_and_is_finished_at_boot(new_node, keys):
    node = new_node()
    node.run("harden", "--tags=ssh_mfa", **roster(keys))
    before = access_files(node)
    broken = node.on_disk("/usr/local/bin/cp")
    broken.write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    done = node.try_to(
        "harden", WITH_A_LATER_ROLE, gpusec_guard_timeout=20, **roster(keys, ssh_keys=[keys.plain("other")])
    )
    assert "the host could not undo all of it" in said(done)
    assert ("Skipped: every later role." in said(done), LATER_TASK in done.output) == (True, False)
    broken.unlink()
    node.lab.cut_power()
    node.lab.boot(seconds=30)
    assert access_files(node) == before

"""Rosters that would lock someone out, on a host with a site's own settings. The tests share it, and go in order."""

import contextlib
import subprocess

import pytest
from support.nodes import Node, changed, said
from support.ssh_keys import ELSEWHERE, PEER, alone, automation

from lab import hosts

ACCESS = "--tags=gpu_access,ssh_mfa"
SITE = "/etc/ssh/sshd_config.d/20-site.conf"
KEY_COMMAND = "/usr/local/bin/directory-keys %u PLANTED"


@pytest.fixture(scope="module")
def node(keys):
    node = Node(
        hosts.start("lockout", release="debian13"),
        gpusec_people=[{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}],
        gpusec_service_accounts=[automation()],
        gpusec_break_glass={"name": "glass", "ssh_keys": [keys.plain("glass")]},
    )
    node.write("/etc/ssh/sshd_config.d/60-tests.conf", "PerSourcePenalties no\n")
    node.sh("systemctl restart ssh")
    yield node
    node.lab.remove()


@contextlib.contextmanager
def site_has(node, change, undo):
    node.sh(f"{change}; systemctl reload ssh")
    try:
        yield
    finally:
        node.sh(f"{undo}; systemctl reload ssh")


def in_sshd(text):
    return f"printf '{text}\\n' > {SITE}", f"rm {SITE}"


def in_sudoers(text):
    return f"echo '{text}' > /etc/sudoers.d/zz-site", "rm /etc/sudoers.d/zz-site"


def refusal(node, **variables):
    done = node.try_to(alone(preflight=True), **variables)
    return said(done) if done.status else None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("useradd --expiredate 2020-01-01 ann", "userdel ann"), "ann: its account has expired"),
        (in_sudoers("%gpu-admin ALL=(ALL:ALL) ALL"), "ann: the last sudo rule that matches it asks for a password"),
        (in_sshd("Match Group gpu-admin\\nDenyUsers *"), "ann: sshd's DenyUsers keeps it out"),
        (
            (
                "sed -i '1i account required pam_access.so' /etc/pam.d/sshd; echo '-:glass:ALL' > /etc/security/access.conf",
                "sed -i 1d /etc/pam.d/sshd",
            ),
            "glass: the account rules of /etc/pam.d/sshd refuse it",
        ),
        (in_sshd("AllowGroups lab gpu-admin glass"), None),
    ],
)
def test_accounts_that_are_yet_to_be_made_are_asked_about(node, change, cause):
    with site_has(node, *change):
        found = refusal(node)
    assert cause in found if cause else found is None


def test_harden_and_its_dry_run_refuse_before_any_change(node):
    with site_has(node, *in_sshd("AllowUsers lab ann")):
        before = node.fingerprint()
        for options in (["--check"], []):
            done = node.try_to("harden", *options)
            assert (done.status, "glass: sshd's AllowUsers leaves it out" in said(done)) == (2, True), done.output
        assert node.fingerprint() == before


def test_an_edit_that_sshd_has_not_read_is_refused_before_any_account_is_made(node):
    with site_has(node, "true", f"rm {SITE}"):
        node.sh(f"sleep 1; echo 'AllowUsers lab ann glass' > {SITE}")
        done = node.try_to("harden", "--tags=gpu_access,ssh_mfa")
    assert ("Reload sshd yourself" in said(done), node.can("id glass")) == (True, False), done.output


@pytest.fixture(scope="module")
def directory(node, keys):
    """dirk's keys come from a command, and he has a job."""
    node.write("/usr/local/bin/directory-keys", "#!/bin/sh\ncat /etc/directory/$1\n")
    node.write("/etc/directory/dirk", keys.plain("dirk"))
    node.write(SITE, f"AuthorizedKeysCommand {KEY_COMMAND}\nAuthorizedKeysCommandUser nobody\n")
    node.sh("chmod +x /usr/local/bin/directory-keys; useradd -m -p '*' dirk; systemctl reload ssh")
    node.sh("systemd-run --unit job --uid dirk sleep 9000")
    assert keys.run(node, "dirk", "dirk") == "dirk"


def test_a_roster_that_would_end_the_key_command_and_a_users_access_is_refused(node, directory):
    before = node.fingerprint()
    for options in (["--check"], []):
        done = node.try_to("harden", *options)
        assert done.status == 2
        assert "would end the key command /usr/local/bin/directory-keys, and shut out dirk (process" in said(done)
        assert "PLANTED" not in done.output + "".join(path.read_text() for path in done.folder.rglob("*.*"))
    assert node.fingerprint() == before


def test_consent_is_for_those_whom_it_names(node, directory):
    assert "shut out dirk" in refusal(node, ssh_mfa_accept_shut_out=["eve"])
    assert refusal(node, ssh_mfa_accept_shut_out=["dirk"]) is None


def test_declaring_the_command_is_enough_only_for_a_user_who_has_a_token(node, keys, directory):
    assert "The roster would shut out dirk" in refusal(node, ssh_mfa_authorized_keys_command=KEY_COMMAND)
    node.write("/etc/directory/dirk", keys.token("dirk-token"))
    assert refusal(node, ssh_mfa_authorized_keys_command=KEY_COMMAND) is None


def test_an_authority_roots_login_and_a_cron_job_are_named(node, keys, directory):
    node.write("/etc/ssh/site-ca.pub", keys.plain("ca"))
    node.write("/root/.ssh/authorized_keys", keys.plain("root"))
    node.write(SITE, "Match Group dirk\nTrustedUserCAKeys /etc/ssh/site-ca.pub\n")
    node.write("/var/spool/cron/crontabs/cora", "@daily true\n")
    node.sh("useradd cora; usermod -p '*' root; systemctl stop job; systemctl reload ssh")
    argv = keys.ssh(node, "root", "root", "echo in; cat", ELSEWHERE)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as login:
        assert login.stdout.readline() == b"in\n"
        found = refusal(node)
    assert "end the certificate authority SHA256:" in found
    assert f"shut out cora (a cron or at job), root (a login from {ELSEWHERE})." in found


def test_the_first_roster_waits_for_a_job_that_may_use_ssh_between_nodes(node, keys):
    node.write("/home/ann/.ssh/authorized_keys", keys.plain("mpi"))
    node.sh("cp /bin/sleep /usr/local/bin/pbs_mom; systemd-run --unit pbs pbs_mom 9000")
    node.variables["ssh_mfa_accept_shut_out"] = True
    done = node.run("harden", ACCESS)
    assert "without ssh_mfa_cluster_networks ends SSH between nodes: the host is busy" in said(done)
    assert done.statuses(node.name)["ssh.password_auth"] == "pending"
    assert keys.run(node, "ann", "mpi", source=PEER) == "ann"

    done = node.run(alone("ssh_mfa"), ssh_mfa_cluster_networks=[PEER])
    assert "the roster will end the certificate authority" in said(done)
    assert [keys.run(node, "ann", "mpi", source=source) for source in (PEER, ELSEWHERE)] == ["ann", None]
    assert not node.can("test -e /var/lib/gpusec/deferred/ssh_mfa.json")
    del node.variables["ssh_mfa_accept_shut_out"]


def test_taking_a_cluster_network_away_waits_too_and_the_rest_does_not(node, keys):
    node.variables["gpusec_people"].append({"name": "dirk", "role": "user", "ssh_keys": [keys.token("dirk-token")]})
    assert "narrow SSH between nodes: the host is busy" in said(node.run(alone("gpu_access", "ssh_mfa")))
    assert (keys.run(node, "ann", "mpi", source=PEER), keys.run(node, "dirk", "dirk-token")) == ("ann", "dirk")
    node.sh("systemctl stop pbs")
    assert changed(node.run(alone("ssh_mfa"), gpusec_disruption="always")) == 1
    assert keys.run(node, "ann", "mpi", source=PEER) is None


def test_a_later_roster_names_only_those_who_lose_access_by_it(node, keys):
    node.sh("systemd-run --uid dirk sleep 9000; systemd-run --uid cora sleep 9000")
    ann, dirk = node.variables["gpusec_people"]
    found = refusal(node, gpusec_people=[ann])
    assert ("would shut out dirk (process" in found, "cora" in found) == (True, False)
    assert refusal(node, ssh_mfa_revoked_keys=dirk["ssh_keys"]) is None


def test_the_audit_fails_a_host_that_no_admin_can_enter_and_offboard_keeps_the_last_who_can(node, keys):
    assert node.audit()["access.admin_login"] == "pass"
    node.sh("usermod --expiredate 2020-01-01 ann")
    assert node.run("audit").findings(node.name)["access.admin_login"]["observed"] == (
        "no admin can log in and use sudo (ann: its account has expired)"
    )
    node.variables["gpusec_people"][1]["role"] = "admin"
    node.run(alone("gpu_access"))
    assert "the last admin" in said(node.try_to("offboard", gpusec_offboard_person="dirk"))
    assert keys.run(node, "dirk", "dirk-token", "sudo -n id -un") == "root"

"""`access.admin_login` and the preflight against a real login, for each way in which a site can keep an admin out."""

import subprocess

import pytest
from support.nodes import RELEASES, Node, said
from support.ssh_keys import alone, automation

from lab import hosts
from lab.common import CONTROLLER, SUBNET

SAVED = "etc/passwd etc/shadow etc/group etc/gshadow etc/ssh etc/pam.d etc/security etc/sudoers etc/sudoers.d"
RESTORE = (
    "rm -f /etc/nologin /etc/ssh/sshd_config.d/00-a.conf /etc/sudoers.d/zz; tar -C / -xpf /root/saved.tar; "
    "systemctl reload ssh"
)


def sshd(text):
    return f"printf '{text}\\n' > /etc/ssh/sshd_config.d/00-a.conf"


def sudoers(text):
    return f"echo '{text}' > /etc/sudoers.d/zz"


def pam_access(rule, service="sshd"):
    return f"sed -i '1i account required pam_access.so' /etc/pam.d/{service}; echo '{rule}' > /etc/security/access.conf"


CASES = [
    ("usermod --expiredate 2020-01-01 ann", False),
    ("chage --lastday 0 ann", False),
    ("usermod --lock ann", True),
    (f"usermod --lock ann; {sshd('UsePAM no')}", False),
    ("usermod --shell /usr/sbin/nologin ann", False),
    ("usermod --shell /bin/true ann", False),
    ("usermod --shell /bin/zsh ann", False),
    (f"gpasswd --add ann sudo; {sudoers('%sudo ALL=(ALL:ALL) ALL')}", False),
    ("gpasswd --add ann sudo", True),
    (f"{sudoers('ann ALL=(ALL) ALL')}; echo 'Defaults:ann !authenticate' >> /etc/sudoers.d/zz", True),
    (sudoers("ann ALL=(ALL) !ALL"), False),
    (sudoers("ann ALL=(nobody) ALL"), True),
    (sudoers("Defaults:ann requiretty"), True),
    (f"{sudoers('Defaults:ann requiretty')}; " + sshd("Match User ann\\nPermitTTY no"), False),
    (pam_access("-:ann:ALL"), False),
    (pam_access(f"-:ann:ALL EXCEPT {SUBNET}.0/24"), True),
    (pam_access("-:ann:ALL", "sudo"), False),
    (sshd("AllowUsers lab ann@10.99.0.0/16"), False),
    (sshd(f"AllowUsers lab a?n@{SUBNET}.*"), True),
    (sshd(f"AllowUsers lab ann@*,!{CONTROLLER}"), False),
    (sshd("DenyUsers ann@10.99.0.0/16"), True),
    (sshd('AllowGroups lab "gpu-admin x"'), False),
    (sshd("DenyGroups gpu-*"), False),
    (sshd(f"Match User ann Address {CONTROLLER} LocalPort 22\\nPubkeyAuthentication no"), False),
    (sshd("Match Group gpu-admin\\nAuthenticationMethods publickey,publickey"), False),
    (sshd("Match User ann\\nForceCommand /bin/true"), False),
    (sshd("Match User ann\\nChrootDirectory /srv"), False),
    (sshd("Match User ann\\nPubkeyAcceptedAlgorithms sk-ecdsa-sha2-nistp256@openssh.com"), False),
]
# `harden` puts these right.
MENDED = ["chmod 666 /etc/ssh/gpusec/keys/ann", "rm /etc/ssh/gpusec/keys/ann", "chage --lastday 1 --maxdays 90 ann"]


@pytest.fixture(scope="module", params=RELEASES)
def hardened(request, keys):
    people = [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann")]}]
    node = Node(
        hosts.start("entry", release=request.param), gpusec_people=people, gpusec_service_accounts=[automation()]
    )
    node.write("/etc/ssh/sshd_config.d/60-tests.conf", "PerSourcePenalties no\n" * (request.param == "debian13"))
    node.sh("systemctl restart ssh")
    node.run(alone("gpu_access", "ssh_mfa"))
    node.sh(f"tar -C / -cf /root/saved.tar {SAVED}")
    yield node
    node.lab.remove()


@pytest.fixture
def node(hardened):
    yield hardened
    hardened.sh(RESTORE)


def becomes_root(node, keys):
    ssh, *rest = keys.ssh(node, "ann", "ann", "sudo -n id -un")
    for terminal in ("-T", "-tt"):
        # With a terminal, an aged password waits for a new one.
        done = subprocess.run(
            ["timeout", "20", ssh, terminal, *rest], env=keys.environment, input=b"", capture_output=True, check=False
        )
        if done.stdout.split()[-1:] == [b"root"]:
            return True
    return False


@pytest.mark.parametrize(("change", "gets_in"), CASES)
def test_the_preflight_agrees_with_a_real_login(node, keys, change, gets_in):
    node.sh(f"{change}; systemctl reload ssh")
    done = node.try_to(alone(preflight=True))
    assert becomes_root(node, keys) == gets_in
    assert (done.status == 0, "no admin can log in" in said(done)) == (gets_in, not gets_in), done.output


@pytest.mark.parametrize("change", MENDED)
def test_what_the_roster_owns_fails_the_audit_and_is_put_right(node, keys, change):
    node.sh(change)
    assert (becomes_root(node, keys), node.audit()["access.admin_login"]) == (False, "fail")
    node.run(alone("gpu_access", "ssh_mfa", preflight=True))
    assert becomes_root(node, keys)

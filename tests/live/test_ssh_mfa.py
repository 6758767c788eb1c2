"""One roster on one host of each release, and every way in that should work or should not."""

import subprocess

import pytest
from support.nodes import RELEASES, Node, changed
from support.ssh_keys import ELSEWHERE, PEER, automation

from lab import hosts
from lab.common import CONTROLLER

ACCESS = "--tags=gpu_access,ssh_mfa"
PASSWORD = "correct horse"
CLOUD_INIT = "/etc/ssh/sshd_config.d/50-cloud-init.conf"


def policy_for(keys, password_hash):
    for name, principal, authority in (
        ("cert", "admin-ann", "ca"),
        ("next-cert", "admin-ann", "next-ca"),
        ("low-cert", "ann", "ca"),
        ("stray-cert", "admin-ann", "stray-ca"),
        ("revoked-cert", "admin-ann", "ca"),
    ):
        keys.token(name)
        keys.certify(name, authority, principal)
    keys.token("serial-cert")
    keys.certify("serial-cert", "ca", "admin-ann", "-z", "77")
    for name, principal in (("plain-cert", "admin-ann"), ("ci-cert", "ci")):
        keys.plain(name)
        keys.certify(name, "ca", principal)
    ann = [
        keys.token("ann").replace("\n", "\r\n"),
        keys.token("ann2", "ecdsa-sk"),
        keys.touch_only("touch"),
        keys.token("revoked"),
    ]
    ann += [
        {"key": keys.token("expired"), "expires": "2020-01-31"},
        {"key": keys.token("current"), "expires": "2099-01-31"},
    ]
    return {
        "gpusec_people": [
            {"name": "ann", "role": "admin", "ssh_keys": ann},
            {"name": "otto", "role": "operator", "ssh_keys": [keys.token("otto")]},
            {"name": "una", "role": "user", "ssh_keys": [keys.token("una")], "uid": "4321"},
            {"name": "pat", "role": "admin", "ssh_keys": [keys.token("pat")], "password_hash": password_hash},
        ],
        "gpusec_service_accounts": [
            automation(),
            automation(
                name="ci",
                ssh_keys=[keys.plain("ci")],
                certificate=True,
                sudo=["/usr/bin/id -un", "/usr/bin/echo a,b=c:d #e"],
            ),
        ],
        "gpusec_break_glass": {"name": "glass", "ssh_keys": [keys.plain("glass")], "password_hash": password_hash},
        "ssh_mfa_certificate_authorities": [
            {"key": keys.plain("ca"), "revoked_serials": [77, 78]},
            keys.plain("next-ca"),
        ],
        "ssh_mfa_principals": {"user": ["%u"], "operator": ["%u"], "admin": ["admin-%u"]},
        "ssh_mfa_revoked_keys": [keys.token("revoked")],
        "ssh_mfa_revoked_certificates": ["revoked-cert"],
        "ssh_mfa_authorized_keys_command": "/usr/bin/cat /etc/directory-keys",
        "ssh_mfa_cluster_networks": [PEER],
        "ssh_mfa_console": True,
    }


@pytest.fixture(scope="module", params=RELEASES)
def node(request, keys):
    """A host as a site has it, where a password and a user's own key work. Then it is hardened."""
    node = Node(hosts.start("logins", release=request.param, gpu="h100"))
    node.write(CLOUD_INIT, "PasswordAuthentication yes\n")
    # Debian 13's sshd would stop answering an address that is refused this often.
    node.write("/etc/ssh/sshd_config.d/60-tests.conf", "PerSourcePenalties no\n" * (request.param == "debian13"))
    node.sh(
        "printf 'Match User ann\\n  PasswordAuthentication yes\\n  SetEnv SITE=kept\\nMatch LocalPort 2222\\n  X11Forwarding no\\n' >> /etc/ssh/sshd_config"
    )
    node.sh(f"useradd --create-home ann && echo 'ann:{PASSWORD}' | chpasswd && systemctl restart ssh")
    node.sh("sed -i 's/^PASS_MAX_DAYS.*/PASS_MAX_DAYS 90/' /etc/login.defs")
    node.write("/home/ann/.ssh/authorized_keys", keys.plain("own") + keys.token("own-token"))
    node.write("/etc/directory-keys", keys.plain("directory") + keys.token("directory-token"))
    assert keys.run(node, "ann", None, password=PASSWORD) == keys.run(node, "ann", "own") == "ann"

    node.hash = node.sh("getent shadow ann").split(":")[1]
    node.variables = policy_for(keys, node.hash)
    before = node.fingerprint()
    node.before = node.run("harden", ACCESS, "--check").findings(node.name)
    assert node.fingerprint() == before
    node.hardened = node.run("harden", ACCESS, "--diff", "-vvv")
    yield node
    node.lab.remove()


@pytest.mark.parametrize("key", ["ann", "ann2", "current", "cert", "next-cert"])
def test_a_token_with_its_pin_logs_in_and_an_admin_can_use_sudo(node, keys, key):
    assert keys.run(node, "ann", key, "sudo -n id -un") == "root"


@pytest.mark.parametrize(
    "key",
    [
        *("touch", "expired", "revoked", "own", "own-token", "directory", "directory-token", "otto"),
        *("plain-cert", "low-cert", "stray-cert", "revoked-cert", "serial-cert"),
    ],
)
def test_this_key_is_refused(node, keys, key):
    assert keys.run(node, "ann", key) is None


def test_a_plain_key_is_refused_even_from_roots_own_file(node, keys):
    node.sh(
        f"cp -a /etc/ssh/gpusec/keys/una /tmp/una; echo 'verify-required {keys.plain('smuggled').strip()}' >> /etc/ssh/gpusec/keys/una"
    )
    assert keys.run(node, "una", "smuggled") is None
    assert "/etc/ssh/gpusec/keys/una" in node.run("audit").findings(node.name)["access.unknown_keys"]["observed"]
    node.sh("mv /tmp/una /etc/ssh/gpusec/keys/una")


def test_a_password_is_refused_though_the_site_allows_it_twice_and_the_rest_of_its_block_holds(node, keys):
    assert CLOUD_INIT in node.before["ssh.password_auth"]["observed"]
    assert keys.run(node, "ann", None, password=PASSWORD) is None
    assert keys.run(node, "ann", "ann", "echo $SITE") == "kept"


@pytest.mark.parametrize("key", ["ci", "ci-cert"])
def test_a_service_account_logs_in_only_from_its_sources(node, keys, key):
    assert [keys.run(node, "ci", key, source=source) for source in (CONTROLLER, ELSEWHERE, PEER)] == ["ci", None, None]


def test_the_declared_command_supplies_tokens_and_no_plain_key(node, keys):
    assert [keys.run(node, "otto", key) for key in ("directory-token", "directory")] == ["otto", None]


def test_no_account_ages_out_under_a_cis_policy(node):
    assert node.sh("getent shadow otto glass ci | cut -d: -f1,5").split() == ["otto:", "glass:", "ci:"]


def test_a_service_account_takes_no_key_from_the_command(node, keys):
    assert keys.run(node, "ci", "directory") is None


def test_a_users_own_key_works_from_the_cluster_and_nowhere_else(node, keys):
    assert [keys.run(node, "ann", "own", source=source) for source in (PEER, ELSEWHERE)] == ["ann", None]


@pytest.mark.parametrize(
    ("user", "command", "is_allowed"),
    [
        ("ci", "id -un", True),
        ("ci", "echo a,b=c:d '#e'", True),
        ("ci", "id -u", False),
        ("otto", "nvidia-smi --gpu-reset", True),
        ("otto", "nvidia-smi -f /etc/shadow", False),
        ("una", "nvidia-smi --gpu-reset", False),
        ("pat", "id", False),
    ],
)
def test_sudo_by_role(node, keys, user, command, is_allowed):
    assert (
        "sudo:" not in (said := keys.run(node, user, user, f"sudo -n {command}")) and "Sorry" not in said
    ) == is_allowed, said


def test_a_password_from_the_site_works_for_sudo_and_is_shown_nowhere(node, keys):
    assert keys.run(node, "pat", "pat", f"echo '{PASSWORD}' | sudo -S -p '' id -un") == "root"
    stored = "".join(path.read_text() for path in node.hardened.folder.rglob("*.*"))
    assert node.hash not in stored + node.hardened.output + node.sh("journalctl --all")


def test_people_have_their_uid_and_the_gpus_group(node, keys):
    assert set(keys.run(node, "una", "una", "id -u; id -Gn").split()) == {"4321", "una", "render", "gpu-user"}


def test_break_glass_works_and_raises_an_alert(node, keys):
    assert keys.run(node, "glass", "glass", "sudo -n id -un", source=ELSEWHERE) == "root"
    node.wait_until(
        f"journalctl --priority alert --identifier gpusec-break-glass | grep -q 'glass used from {ELSEWHERE}'"
    )


def test_the_console_takes_a_password_only_from_break_glass(node):
    node.sh("apt-get update && apt-get install --yes pamtester")
    assert [
        user for user in ("ann", "pat", "glass") if node.can(f"echo '{PASSWORD}' | pamtester login {user} authenticate")
    ] == ["glass"]
    assert not node.can("echo wrong | pamtester login glass authenticate")


def test_weak_algorithms_are_gone(node):
    assert node.before["ssh.algorithms"]["status"] == "fail"
    argv = node.lab.ssh("true")
    assert (
        b"no matching MAC"
        in subprocess.run(
            [argv[0], "-oLogLevel=INFO", "-c", "aes128-ctr", "-m", "hmac-sha1", *argv[1:]],
            capture_output=True,
            check=False,
        ).stderr
    )


def test_the_findings(node):
    findings = {
        check: each
        for check, each in node.hardened.findings(node.name).items()
        if check.startswith(("ssh.", "access."))
    }
    assert {check: each["status"] for check, each in findings.items() if each["status"] != "pass"} == {
        "ssh.mfa_exceptions": "waived",
        "ssh.token_attestation": "unknown",
        "access.expiry": "fail",
    }, findings
    assert f"people from the cluster, {PEER}/32" in findings["ssh.mfa_exceptions"]["observed"]
    assert "hardware is unproven" in findings["ssh.token_attestation"]["observed"]
    assert "expired on 2020-01-31" in findings["access.expiry"]["observed"]


def test_a_second_run_changes_nothing(node):
    assert changed(node.run("harden", ACCESS)) == 0


def test_the_audit_names_what_was_changed_by_hand(node):
    node.write("/etc/ssh/sshd_config.d/00-a.conf", "Match Address 10.9.0.0/16\n  PasswordAuthentication yes\n")
    node.sh(
        "useradd --shell /bin/sh ghost; gpasswd --add una docker; gpasswd --add otto sudo; gpasswd --add ghost gpu-admin"
    )
    observed = {
        check: each["observed"]
        for check, each in node.run("audit").findings(node.name).items()
        if each["status"] == "fail"
    }
    assert "/etc/ssh/sshd_config.d/00-a.conf line 2" in observed["ssh.password_auth"]
    assert observed["access.unknown_accounts"] == "ghost"
    assert observed["access.docker_group"] == "root access through docker: una"
    assert observed["access.sudo"] == "otto may run ALL"
    assert observed["access.role_groups"] == "gpu-admin also has ghost"


def test_the_audit_finds_who_becomes_root_and_a_second_sshd(node, keys):
    node.write("/var/site-sudoers.d/google", "una ALL=(ALL) NOPASSWD: ALL\n")
    node.write("/etc/ssh/second", "PermitRootLogin yes\n")
    node.write("/etc/systemd/system/second.socket", "[Socket]\nListenStream=2222\nAccept=yes\n")
    service = "[Service]\nExecStart=-/usr/sbin/sshd -i -f /etc/ssh/second\nStandardInput=socket\n"
    node.write("/etc/systemd/system/second@.service", service)
    node.lab.as_root(f"""
        useradd --system --shell /bin/sh jenkins; groupadd --gid 4242 site; useradd --groups site member
        printf '%s ALL=(ALL) NOPASSWD: ALL\\n' jenkins '%#4242' >> /etc/sudoers
        echo '#includedir /var/site-sudoers.d' >> /etc/sudoers
        echo 'root:{PASSWORD}' | chpasswd; systemctl start second.socket
    """)
    findings = node.run("audit").findings(node.name)
    for name in ("una", "jenkins", "member"):
        assert node.sh(f"runuser -u {name} -- sudo -n id -un") == "root"
        assert name in findings["access.sudo"]["observed"]
    ssh, *login = keys.ssh(node, "root", None, "id -un")
    environment = {**keys.environment, "ANSWER": PASSWORD}
    assert subprocess.check_output([ssh, "-p2222", *login], env=environment, input="", text=True) == "root\n"
    for check in ("ssh.password_auth", "ssh.root_login", "ssh.token_required"):
        assert (findings[check]["status"], "second.socket" in findings[check]["observed"]) == ("fail", True)
    node.sh("systemctl stop second.socket")

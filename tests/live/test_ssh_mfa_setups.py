"""The ways that sites have sshd, and large rosters."""

import re
import subprocess

import pytest
from support.fakes import made_up_key
from support.nodes import changed, said
from support.ssh_keys import PEER, alone, automation

from lab.common import CONTROLLER, run
from lab.hosts import inventory_path

ACCESS = "--tags=gpu_access,ssh_mfa"
LOGIN_SETTINGS = "sshd -T | grep -viE '^(ciphers|macs|kexalgorithms|hostkeyalgorithms) '; cat /etc/sudoers /etc/sudoers.d/* /etc/pam.d/* /etc/group"


@pytest.fixture
def roster(keys):
    return {
        "gpusec_people": [{"name": "ann", "role": "admin", "ssh_keys": [keys.token("ann", "ecdsa-sk")]}],
        "gpusec_service_accounts": [automation()],
    }


def test_with_no_roster_only_the_algorithms_change(new_node, release):
    node = new_node(release)
    before = node.sh(LOGIN_SETTINGS)
    assert node.run("harden", ACCESS).statuses(node.name)["ssh.algorithms"] == "pass"
    assert node.sh(LOGIN_SETTINGS) == before


def test_a_missing_include_is_added_without_waking_other_files_or_showing_the_sites_commands(new_node, keys, roster):
    node = new_node()
    config = "Match User backup\r\nForceCommand /bin/dump -pPLANTED\r\nMatch all\r\n"
    node.write("/etc/ssh/sshd_config", f"UsePAM yes\r\n{config}PasswordAuthentication yes\r\n")
    node.write("/etc/sudoers.d/site", "lab ALL=(root) /usr/bin/mysqldump -pPLANTED\\, PLANTED, /bin/true\n")
    node.write("/etc/ssh/sshd_config.d/10-forgotten.conf", "DenyUsers ann\n")
    node.sh("systemctl restart ssh")
    done = node.run("harden", ACCESS, "--diff", "-vvv", **roster)
    assert done.statuses(node.name)["ssh.password_auth"] == "pass"
    stored = "".join(path.read_text() for path in done.folder.rglob("*.*"))
    assert "PLANTED" not in done.output + stored
    assert "/usr/bin/mysqldump [arguments withheld], /bin/true" in stored
    assert keys.run(node, "ann", "ann") == "ann"
    assert changed(node.run("harden", ACCESS, **roster)) == 0


def test_a_second_sshd_is_left_out_by_name_and_blamed_for_the_keys_that_it_reads(new_node, roster):
    node = new_node()
    node.write("/etc/ssh/second_config", "Port 2222\nPidFile none\n")
    node.sh("systemd-run --unit second /usr/sbin/sshd -D -f /etc/ssh/second_config")
    done = node.run("harden", ACCESS, **roster)
    assert {*re.findall(r"apply the roster to (.*?): it does not read", said(done))} == {"the sshd on port 2222"}
    assert "(read by the sshd on port 2222)" in done.findings(node.name)["ssh.mfa_exceptions"]["observed"]


def test_socket_activation_is_kept_and_a_missing_run_sshd_does_no_harm(new_node, release, keys, roster):
    node = new_node(release)
    node.sh("systemctl disable ssh.service && systemctl enable ssh.socket")
    node.lab.reboot()
    statuses = node.run("harden", ACCESS, **roster).statuses(node.name)
    assert statuses["ssh.token_required"] == "pass"
    assert keys.run(node, "ann", "ann") == "ann"
    assert node.can("systemctl is-active ssh.socket")
    # No new login works without it, but Ansible's connection is still open.
    node.sh("rmdir /run/sshd")
    assert node.audit(**roster)["ssh.token_required"] == "pass"
    assert "sshd" not in run("ansible", "-i", inventory_path(), node.name, "-m", "raw", "-a", "ls /run").split()


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_each_type_of_plain_key_works_where_the_roster_allows_one_and_nowhere_else(
    new_node, release, keys, roster, kind
):
    node, key = new_node(release), {name: keys.plain(f"{name}-{kind}", kind) for name in ("backup2", "rescue", "ann")}

    def login(name, source=CONTROLLER):
        return keys.run(node, name, f"{name}-{kind}", source=source)

    roster["gpusec_service_accounts"].append({"name": "backup2", "ssh_keys": [key["backup2"]], "sources": [CONTROLLER]})
    roster.update(gpusec_break_glass={"name": "rescue", "ssh_keys": [key["rescue"]]}, ssh_mfa_cluster_networks=[PEER])
    statuses = node.run("harden", ACCESS, **roster).statuses(node.name)
    assert (statuses["access.admin_login"], statuses["ssh.token_required"]) == ("pass", "pass")
    node.write("/home/ann/.ssh/authorized_keys", key["ann"])
    node.sh(f"echo '{key['ann']}' >> /etc/ssh/gpusec/keys/ann")
    assert login("backup2") == "backup2"
    assert "rescue" in login("rescue")
    assert (login("ann", PEER), login("ann")) == ("ann", None)

    # As 0.1.0 left it. Whether the login then works depends on both ends' versions.
    narrowed = "s/^PubkeyAcceptedAlgorithms .*/PubkeyAcceptedAlgorithms sk-ecdsa-sha2-nistp256@openssh.com/"
    node.sh(f"sed -i '{narrowed}' /etc/ssh/sshd_config.d/00-gpusec-logins.conf && systemctl restart ssh")
    is_hidden = kind == "rsa" and release != "debian12"
    assert node.audit(**roster)["access.admin_login"] == ("fail" if is_hidden else "pass")
    assert is_hidden or "rescue" in login("rescue")


def test_a_crypto_policy_is_only_ever_narrowed(new_node, keys, roster):
    """The files are laid out as on RHEL 9, with a policy like FIPS."""
    node = new_node()
    policy = "Ciphers aes256-gcm@openssh.com,aes256-cbc\nMACs hmac-sha2-512\nPubkeyAcceptedAlgorithms ssh-ed25519,rsa-sha2-512"
    node.write("/etc/ssh/sshd_config.d/50-redhat.conf", "Include /etc/crypto-policies/back-ends/opensshserver.config\n")
    node.write("/etc/crypto-policies/back-ends/opensshserver.config", f"{policy}\n")
    node.sh("systemctl restart ssh")
    assert "accepts no sk-* algorithm" in said(node.try_to("harden", "--tags=ssh_mfa", **roster))
    assert node.sh("ls /etc/ssh/sshd_config.d") == "50-redhat.conf"

    node.write("/etc/crypto-policies/back-ends/opensshserver.config", f"{policy},sk-ecdsa-sha2-nistp256@openssh.com\n")
    node.sh("systemctl restart ssh")
    node.run("harden", ACCESS, **roster)
    assert node.sh(
        "sshd -T -C user=ann,host=a,addr=192.0.2.1 | grep -E '^(ciphers|macs|pubkeyacceptedalgorithms) ' | cut -d' ' -f2"
    ).split() == [
        "aes256-gcm@openssh.com",
        "hmac-sha2-512",
        "sk-ecdsa-sha2-nistp256@openssh.com",
    ]
    assert keys.run(node, "ann", "ann") == "ann"


def test_an_edit_that_sshd_has_not_read_is_pending_and_the_sites_revocation_list_stays(new_node, keys, roster):
    node = new_node()
    node.write("/etc/ssh/site-revoked", keys.token("ann", "ecdsa-sk"))
    node.write("/etc/ssh/sshd_config.d/20-site.conf", "PasswordAuthentication no\nRevokedKeys /etc/ssh/site-revoked\n")
    assert node.audit()["ssh.password_auth"] == "pending"
    node.sh("systemctl restart ssh")
    assert "/etc/ssh/site-revoked, has its key" in said(node.try_to("harden", ACCESS, **roster))
    roster["gpusec_people"][0]["ssh_keys"].append(keys.token("spare"))
    assert node.run("harden", ACCESS, **roster).statuses(node.name)["ssh.password_auth"] == "pass"
    assert [keys.run(node, "ann", key) for key in ("ann", "spare")] == [None, "ann"]


def test_a_weak_algorithm_that_the_site_has_turned_on_stays_until_strict(new_node):
    def old_client_logs_in():
        argv = node.lab.ssh("true")
        return (
            subprocess.run([argv[0], "-c", "aes256-cbc", *argv[1:]], capture_output=True, check=False).returncode == 0
        )

    node = new_node("debian13")
    node.write("/etc/ssh/sshd_config.d/20-site.conf", "Ciphers +aes256-cbc\n")
    node.sh("systemctl restart ssh")
    done = node.run(alone("ssh_mfa"))
    assert "left out: drop weak Ciphers: /etc/ssh/sshd_config.d/20-site.conf line 1 turns on aes256-cbc" in said(done)
    assert old_client_logs_in()
    assert "hmac-sha1" not in node.sh("sshd -T")
    node.run(alone("ssh_mfa"), gpusec_profile="strict")
    assert changed(node.run(alone("ssh_mfa"))) == 0
    assert not old_client_logs_in()


def test_a_thousand_people_as_typed_take_as_many_tasks_as_ten(new_node, keys, tmp_path):
    node = new_node()

    def harden(count):
        people = [
            f"  - {{name: user{number}, role: user, ssh_keys: ['{made_up_key(number)}']}}"
            for number in range(count - 1)
        ]
        lines = [
            "\ufeffgpusec_people:",
            "  - name: ann",
            "    role: Admin",
            "    expires: 2099-01-31",
            "    ssh_keys:",
            f"      - key: {keys.token('ann').strip()} (Ann's spare)",
            "        expires: '2098-01-31'",
            *people,
        ]
        (tmp_path / "roster.yml").write_bytes("\r\n".join(lines).encode())
        return node.run("harden", ACCESS, "-e", f"@{tmp_path}/roster.yml", gpusec_service_accounts=[automation()])

    ten, thousand = harden(10), harden(1000)
    assert re.findall(r"TASK \[.*\]", ten.output) == re.findall(r"TASK \[.*\]", thousand.output)
    assert node.sh("ls /etc/ssh/gpusec/keys | wc -l") == "1001"
    assert keys.run(node, "ann", "ann") == "ann"
    assert thousand.statuses(node.name)["access.role_groups"] == "pass"
    assert changed(harden(1000)) == 0


@pytest.mark.parametrize("unit", ["ssh.service", "ssh.socket"])
def test_options_on_the_command_line_are_taken_as_systemd_reads_them(new_node, release, unit):
    node, command = new_node(release), "AuthorizedKeysCommand /usr/bin/%p-keys --user %%u\\x20%%f"
    start = f'/usr/sbin/sshd -D -o "{command}" -o "AuthorizedKeysCommandUser nobody" $SSHD_OPTS'
    node.write("/etc/systemd/system/ssh.service.d/keys.conf", f"[Service]\nExecStart=\nExecStart={start}\n")
    node.sh(f"systemctl daemon-reload; systemctl stop ssh.service; systemctl start {unit}")
    found = node.run("harden", "--tags=ssh_mfa").findings(node.name)
    assert (found["ssh.algorithms"]["status"], "/usr/bin/ssh-keys" in found["ssh.key_sources"]["observed"]) == (
        "pass",
        True,
    )

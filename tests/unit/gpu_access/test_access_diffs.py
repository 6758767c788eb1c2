"""What a diff or a listing shows of the commands on a host."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.ssh_mfa import console
from ansible_collections.gpusec.hardening.plugins.module_utils._core.access import commands, sudo_rights, sudoers
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.guard.transaction import Guarded
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.ssh import config, keys, paths
from support.fakes import policy, role_run
from support.site import VARIABLES, findings_of


@pytest.mark.parametrize(
    ("shown_as", "text", "kept"),
    [
        (
            keys.without_commands,
            'from="10.0.0.1",Command="dump \\"x\\" PLANTED",environment="A=PLANTED" key',
            "10.0.0.1",
        ),
        (config.without_commands, "Match User a\n  AuthorizedKeysCommand=/bin/keys PLANTED\n", "/bin/keys"),
        (config.without_commands, "#ForceCommand TOKEN=PLANTED /bin/dump\n", "ForceCommand"),
        (sudoers.without_arguments, "ci ALL=(root) NOPASSWD: /bin/a, /bin/dump -p\\=PLANTED\n", "/bin/a, /bin/dump"),
        (
            sudoers.without_arguments,
            "ci ALL=(root) CWD=/x !/bin/dump a, PLANTED, SETENV: /bin/b PLANTED",
            "SETENV: /bin/b",
        ),
    ],
)
def test_a_diff_has_the_program_and_not_its_arguments(host, shown_as, text, kept):
    host.put("/etc/file", text)
    guard = Guarded(Enforcement(host, check_mode=True), "change", 60, is_provable=True)
    guard.write("/etc/file", "", shown_as=shown_as)
    (diff,) = guard.run.diffs
    assert (kept in diff["before"], "PLANTED" in diff["before"]) == (True, False)


def test_the_diff_of_the_console_has_none_of_the_sites_lines(host):
    host.put(paths.CONSOLE_STACK, "auth optional pam_exec.so /bin/tell PLANTED\n@include common-auth\n")
    guard = Guarded(role_run(host, "ssh_mfa", check_mode=True), "change", 60, is_provable=True)
    console.apply(guard, [{"name": "glass", "kind": "break_glass", "console_keys": []}], is_wanted=True)
    assert ("pam_u2f" in repr(guard.run.diffs), "PLANTED" in repr(guard.run.diffs)) == (True, False)


def test_a_command_of_the_policys_own_is_told_from_any_other():
    rule = r"(root) /bin/echo a\,b, /bin/echo other"
    shown = sudo_rights.without_arguments(rule, [declared := commands.concealed("/bin/echo  a,b")])
    assert shown == f"(root) {declared}, /bin/echo [arguments withheld]"


def test_a_secret_in_a_declared_command_is_in_no_stored_policy_or_evidence_and_the_checks_still_pass(site):
    dump, fetch = "/usr/bin/mysqldump -pPLANTED", "/usr/bin/keys --token PLANTED"
    service = {**VARIABLES["gpusec_service_accounts"][0], "sudo": [dump]}
    declared = {"gpu_access_operator_commands": [dump], "ssh_mfa_authorized_keys_command": fetch}
    site.policy = policy(**{**VARIABLES, **declared, "gpusec_service_accounts": [service]}).values
    site.sudo(ann=f"(root) {dump}", awx=f"(root) NOPASSWD: {dump}")
    site.sshd(authorizedkeyscommand=fetch)
    record = site.record()
    assert "PLANTED" not in repr([site.policy, record])
    assert [findings_of(record)[name]["status"] for name in ("access.sudo", "ssh.key_sources")] == ["pass", "pass"]
    site.sudo(ann=f"(root) {dump}2")
    site.sshd(authorizedkeyscommand=f"{fetch}2")
    findings = site.findings()
    assert [findings[name]["status"] for name in ("access.sudo", "ssh.key_sources")] == ["fail", "fail"]


def test_a_line_that_sudo_cannot_parse_is_not_quoted(host):
    host.script("sudo", "printf '/etc/sudoers:3:9: syntax error\\nci ALL /bin/dump PLANTED\\n' >&2; exit 1")
    with pytest.raises(Unreadable, match=r"/etc/sudoers:3:9$|/etc/sudoers:3$"):
        sudo_rights.ask(host, "ci")

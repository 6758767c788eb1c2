"""What the SSH checks name as a value's source, and what they make of older evidence."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.ssh import config
from support.site import findings_of

BLOCK = "permitrootlogin is yes for `Match LocalPort 2222` (/etc/ssh/sshd_config line 2)"


def test_a_default_is_not_blamed_on_a_match_block(site):
    site.sshd(permitrootlogin="without-password")
    site.put("/etc/ssh/sshd_config", "Match LocalPort 2222\nPermitRootLogin yes\n")
    observed = findings_of(site.record("ssh.root_login"))["ssh.root_login"]["observed"]
    assert observed == f"permitrootlogin is without-password (sshd's default); {BLOCK}"


def test_an_option_is_not_blamed_on_the_line_that_it_overrides(site):
    site.sshd(permitrootlogin="yes")
    site.put("/etc/ssh/sshd_config", "PermitRootLogin no\n")
    site.process(10, "sshd", arguments=["-D", "-o", "PermitRootLogin", "yes"])
    observed = findings_of(site.record("ssh.root_login"))["ssh.root_login"]["observed"]
    assert observed == "permitrootlogin is yes (its command line)"


def test_a_block_in_a_file_that_a_block_includes_needs_both_conditions(host):
    host.put("/etc/ssh/sshd_config", "Match User ann\nInclude inner\n")
    host.put("/etc/ssh/inner", "Match Address *\nPasswordAuthentication no\n")
    assert config.read(host, "/etc/ssh/sshd_config")[-1].match == "User ann Address *"


@pytest.mark.parametrize(("passwords", "status"), [("no", "unknown"), ("yes", "fail")])
def test_evidence_from_before_every_server_was_looked_for_cannot_pass(site, passwords, status):
    site.sshd(passwordauthentication=passwords)
    record = site.record()
    for field in ("others", "outside_blocks", "writable", "name"):
        del record["probes"]["sshd"][field]
    del record["probes"]["console"]["autologin"]
    statuses = {name: each["status"] for name, each in findings_of(record).items()}
    assert statuses["ssh.password_auth"] == status
    others = ("root_login", "token_required", "key_sources", "algorithms", "mfa_exceptions", "console_token")
    assert {statuses[name] for name in (*(f"ssh.{each}" for each in others), "access.unknown_keys")} == {"unknown"}


def test_a_program_that_a_setuid_process_names_in_its_title_is_not_run(site):
    site.script("planted-sshd", f"touch {site.bin}/ran")
    site.put("/usr/bin/passwd", mode=0o4755)
    site.process(5, "sshd")
    site.put("/proc/5/cmdline", f"sshd: {site.bin}/planted-sshd -f /tmp/own [listener] 0 of 10-100 startups")
    site.at("/proc/5/exe").symlink_to(site.at("/usr/bin/passwd"))
    assert findings_of(site.record("ssh.root_login"))["ssh.root_login"]["status"] == "pass"
    assert not (site.bin / "ran").exists()

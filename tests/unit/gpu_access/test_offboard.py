"""What offboarding leaves on a host, with the real ssh-keygen and a stand-in for sshd."""

import shutil
from unittest import mock

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_access import offboard
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.host_firewall import state as firewall_state
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.ssh_mfa import console
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.ssh_mfa.probe import _revocation_list
from ansible_collections.gpusec.hardening.plugins.module_utils._core.access.offboarded import RECORD, Offboarded
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.guard.transaction import Guarded
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.ssh import denials, keys, paths
from support.fakes import made_up_key

SSH_KEYGEN = shutil.which("ssh-keygen")
OF_THE_POLICY, *LOST = (keys.parse(made_up_key(number)).fingerprint for number in range(3))


def lost(fingerprint, **changes):
    request = {"person": "", "fingerprint": fingerprint, "undo": False, "uid": None, "admins": {}}
    return {**request, "holders": [], "named_owners": [], "console_keys": {}, **changes}


@pytest.fixture
def guard(host, monkeypatch):
    """It arms no revert."""
    monkeypatch.setattr(Guarded, "_save", lambda *_args: None)
    return Guarded(Enforcement(host), "change", 60, is_provable=True)


@pytest.mark.skipif(not SSH_KEYGEN, reason="ssh-keygen is not installed")
@pytest.mark.parametrize("record", ["as written", "", "{}", "null"])
def test_offboarding_brings_no_revoked_key_back_whatever_became_of_the_record(host, guard, monkeypatch, record):
    def revoked():
        return sorted(_revocation_list(host, paths.REVOCATION_LIST)["entries"])

    host.script("ssh-keygen", f'exec {SSH_KEYGEN} "$@"')
    sshd = mock.MagicMock()
    monkeypatch.setattr(offboard, "ManagedSshd", lambda _host: sshd)
    policy = {"keys": [OF_THE_POLICY], "certificates": ["ann-laptop"], "serials": {made_up_key(9, "ssh-ed25519"): [7]}}
    denials.apply(guard, sshd, policy, Offboarded([], []))
    if record != "as written":
        host.put(paths.REVOCATIONS, record)
    for fingerprint in LOST:
        offboard.apply(guard, lost(fingerprint))
    assert revoked() == sorted([OF_THE_POLICY, "ann-laptop", "7", *LOST])

    denials.apply(guard, sshd, {**policy, "keys": []}, Offboarded.read(host))
    assert revoked() == sorted(["ann-laptop", "7", *LOST])


def test_the_console_is_not_closed_once_the_break_glass_account_is_offboarded(host, guard):
    host.put(paths.CONSOLE_STACK, "@include common-auth\n")
    host.put("/usr/lib64/security/pam_u2f.so")
    roster = [{"name": "breakglass", "kind": "break_glass", "keys": [], "console_keys": []}]
    with pytest.raises(Refused, match="break-glass account was offboarded"):
        console.apply(guard, Offboarded(["breakglass"], []).admitted(roster, guard.run.note), is_wanted=True)
    assert not guard.run.changes


def console_keys_admitted(host, guard, listed, ssh_keys=()):
    roster = [{"name": "leo", "keys": [{"fingerprint": each} for each in ssh_keys], "console_keys": listed}]
    return Offboarded.read(host).admitted(roster, guard.run.note)[0]["console_keys"]


@pytest.mark.skipif(not SSH_KEYGEN, reason="ssh-keygen is not installed")
@pytest.mark.parametrize("known_by", ["its key file", "holders", "named_owners"])
def test_a_lost_token_closes_its_owners_console_until_the_roster_drops_a_key(host, guard, monkeypatch, known_by):
    host.script("ssh-keygen", f'exec {SSH_KEYGEN} "$@"')
    monkeypatch.setattr(offboard, "ManagedSshd", mock.MagicMock())
    host.put(paths.CONSOLE_KEYS, "ann:hers\nleo:lost:spare\n")
    if known_by == "its key file":
        host.put(f"{paths.KEYS}/leo", f"verify-required {made_up_key(1)}\n")
    offboard.apply(guard, lost(LOST[0], **{known_by: ["leo"]}))
    assert host.read(paths.CONSOLE_KEYS) == "ann:hers\n"
    assert console_keys_admitted(host, guard, ["lost", "spare"]) == []
    assert console_keys_admitted(host, guard, ["lost", "spare", "new"]) == ["new"]
    assert console_keys_admitted(host, guard, ["spare"], ssh_keys=LOST) == ["spare"]


def test_a_token_that_the_first_release_offboarded_closes_the_console_while_the_roster_lists_it(host, guard):
    host.put(RECORD, f'{{"schema_version": 1, "people": [], "keys": ["{LOST[0]}"]}}')
    assert console_keys_admitted(host, guard, ["lost", "spare"], ssh_keys=LOST) == []
    assert console_keys_admitted(host, guard, ["spare"], ssh_keys=LOST[1:]) == ["spare"]


@pytest.mark.parametrize(
    ("path", "read"),
    [
        (RECORD, Offboarded.read),
        (paths.REVOCATIONS, denials._applied),
        (firewall_state.RECORD, firewall_state.read_record),
    ],
)
def test_another_releases_record_is_refused(host, path, read):
    host.put(path, '{"schema_version": 99, "people": [], "keys": [], "plan": {}, "listing": "", "nft": ""}')
    with pytest.raises(Unreadable, match="another release"):
        read(host)


def test_a_uid_is_not_taken_on_trust_while_the_directory_is_down(guard, monkeypatch):
    monkeypatch.setattr(offboard.directory, "why_silent", lambda _host: "SSSD has no connection")
    with pytest.raises(Refused, match="gpusec_offboard_uid may be somebody else's"):
        offboard.apply(guard, lost("", person="dropped-long-ago", uid=3_999_999_001))
    assert guard.run.changes == []

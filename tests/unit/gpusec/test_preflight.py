"""All that is wrong with a policy comes in one answer, before any host is contacted."""

import json

import pytest
from support.fakes import ansible, made_up_key, problems

WRONG = {
    "gpusec_hosts": ("all", "gpusec_hosts is set in the inventory"),
    "gpusec_profil": ("strict", "Did you mean gpusec_profile"),
    "gpusec_tool_timeout": ("soon", "gpusec_tool_timeout"),
    "gpusec_people": ([{"name": "ann", "role": "admin", "ssh_keys": [made_up_key(1, "ssh-ed25519")]}], "key 1 of ann"),
    "gpusec_waivers": (
        [{"check": "site.lost", "hosts": "all", "reason": "r", "approver": "a", "expires": "2099-01-01"}],
        "site.lost",
    ),
    "host_firewall_admin_networks": (["10.0.0.0/33"], "10.0.0.0/33"),
    "gpusec_bundle_signing_key": ("no-key", "no-key is not on the controller"),
}
INPUTS = {
    "gpusec_tls_ca_file": ("no-ca.pem", "no-ca.pem cannot be read"),
    "gpusec_tls_issuer_file": ("no-issuer.pem", "no-issuer.pem cannot be read"),
    "image_scan_database": ("no-database", "has no db/trivy.db"),
    "intrusion_detection_feeds": ([{"name": "bad", "type": "rules", "file": "no-feed"}], "no-feed, is not a file"),
    "luks_escrow_dir": ("/proc/escrow", "luks_escrow_dir (/proc/escrow) cannot be written"),
}
THEIR_ROLES = {
    "image_scan_source": "database",
    "intrusion_detection_suricata": True,
    "luks_volumes": [{"name": "data", "device": "/dev/none", "unlock": ["tpm2"]}],
}


def refusal(tmp_path, playbook, *options):
    given = {name: value for name, (value, _said) in {**WRONG, **INPUTS}.items()}
    # Nothing can be run over it.
    host = {"ansible_ssh_executable": "/bin/false", **THEIR_ROLES, **given}
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"one": host}}}))
    done = ansible(tmp_path, "-i", "hosts.json", f"gpusec.hardening.{playbook}", *options)
    assert (done.returncode, "Reach the host" in done.said) == (2, False), done.said
    return done.said


@pytest.mark.parametrize(
    ("command", "inputs"),
    [(["harden"], list(INPUTS)), (["harden", "--tags=luks"], ["luks_escrow_dir"]), (["audit"], [])],
)
def test_one_run_names_every_problem_and_only_the_inputs_that_it_would_use(tmp_path, command, inputs):
    said = refusal(tmp_path, *command)
    assert [name for name, (_value, words) in {**WRONG, **INPUTS}.items() if words in said] == [*WRONG, *inputs], said


def test_a_wrong_type_in_the_roster_hides_none_of_its_other_problems_and_invents_none():
    found = problems(
        gpusec_people=[
            {"name": "ann", "role": "administrator", "uid": "many", "key": "x"},
            {"name": "Bob", "role": "user", "ssh_key": []},
            {"name": "cy", "role": "user", "ssh_keys": [made_up_key(1, "ssh-ed25519")]},
        ],
        gpusec_groups=[{"name": "hpc", "role": "user"}],
        ssh_mfa_console="perhaps",
        ssh_mfa_cluster_networks=["10.0.0.300/8"],
    )
    wanted = (
        "[0].key is not",
        "[0].role must",
        "[0].uid must",
        "[1].ssh_key is",
        "ssh_mfa_console",
        "10.0.0.300",
        "'Bob'",
        "of cy",
    )
    assert [words in line for words, line in zip(wanted, found, strict=True)] == [True] * 8, found

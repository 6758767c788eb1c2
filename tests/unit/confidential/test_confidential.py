"""Attestation and providers. The verifier is a stand-in, fed with NVIDIA's recorded claims where those are at hand."""

import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.confidential import machine, nvattest
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.observe import observe
from ansible_collections.gpusec.hardening.plugins.module_utils._registry import areas
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.confidential import claims
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import observation
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import providers
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.fakes import PUBLIC, needs_public_data, problems
from support.nvattest import good_claims, result
from support.site import findings_of
from unit.confidential import cases as area


def status(devices, code=0, kind="gpu", nonce="nonce", count=1):
    return claims.verdict_on(nvattest.parse(result(devices, code)), kind, nonce, count).status


@needs_public_data
@pytest.mark.parametrize(("file", "kind"), [("hopperClaimsv3_decoded.json", "gpu"), ("switch_decoded.json", "switch")])
def test_nvidias_recorded_claims_pass_with_their_own_nonce_alone(file, kind):
    recorded = json.loads((PUBLIC / "attestation" / file).read_text())
    (device,) = recorded.values()
    assert status([device], kind=kind, nonce=device["eat_nonce"]) == "pass"
    assert status(recorded, kind=kind, nonce=device["eat_nonce"]) == "pass"
    assert status([device], kind=kind, nonce="ab" * 32) == "fail"
    assert set(good_claims(kind)) <= set(device)


@pytest.mark.parametrize("kind", ["gpu", "switch"])
def test_claims_by_device_name_pass_with_their_own_nonce_alone(kind):
    named = {"DEVICE-0": good_claims(kind)}
    assert (status(named, kind=kind), status(named, kind=kind, nonce="ab" * 32)) == ("pass", "fail")


@pytest.mark.parametrize("kind", ["gpu", "switch"])
def test_each_claim_counts_even_when_the_code_is_0(kind):
    good = good_claims(kind)
    assert status([good], kind=kind) == "pass"
    for name in set(good) - {"x-nvidia-gpu-driver-version"}:
        assert status([{key: good[key] for key in good if key != name}], kind=kind) == "fail", name
        assert status([{**good, name: False if name != "ueid" else ""}], kind=kind) == "fail", name
    revoked = {"x-nvidia-cert-status": "valid", "x-nvidia-cert-ocsp-status": "revoked"}
    assert status([{**good, f"x-nvidia-{kind}-attestation-report-cert-chain": revoked}], kind=kind) == "fail"


@pytest.mark.parametrize(
    ("devices", "code", "count", "expected"),
    [
        ({}, 0, 1, "fail"),
        ([], 0, None, "fail"),
        ([good_claims()], 0, 2, "fail"),
        ([good_claims(), good_claims(ueid="2")], 0, 2, "pass"),
        ([good_claims()], 12, 1, "fail"),
        ({}, 504, 1, "fail"),
        ({}, 103, 1, "unknown"),
        ({}, 256, 1, "unknown"),
    ],
)
def test_codes_and_missing_devices(devices, code, count, expected):
    assert status(devices, code, count=count) == expected


@pytest.mark.parametrize(
    "text", ["", "{}", '{"result_code": false}', result([good_claims()])[:-5], result(["text"])], ids=len
)
def test_what_is_no_result(text):
    with pytest.raises(Unreadable):
        nvattest.parse(text)


def test_log_lines_around_the_result_do_not_matter():
    text = result([good_claims()])
    assert nvattest.parse(f"[warning] x\n{{not json\n{text}\ndone") == nvattest.parse(text)


def test_a_host_that_sends_its_last_answer_and_nonce_again_fails(site):
    first = site.record()
    assert findings_of(first)["confidential.attestation"]["status"] == "pass"
    replayed = observation.Inquiry(site.policy).completed(first["probes"])
    finding = findings_of({**first, "probes": replayed})["confidential.attestation"]
    assert (finding["status"], "replay" in finding["observed"]) == ("fail", True)


def test_the_verifier_runs_only_when_asked_and_gets_its_key_by_the_environment(site):
    observe(site.host, areas(), json.loads(observation.request(site.policy)["request"])["areas"])
    assert site.calls("nvattest") == []
    site.put("/etc/nvidia.key", "\ufeffPLANTED\r\n")
    site.policy.update(gpusec_attestation_key_file="/etc/nvidia.key", gpusec_attestation_rim_dir="/srv/rims")
    record = site.record()
    nonce = record["probes"]["challenge"]["nonce"]
    assert site.calls("nvattest") == [
        f"--format json attest --device gpu --verifier local --nonce {nonce} --rim-store dir --rim-dir /srv/rims KEY=PLANTED"
    ]
    assert (len(nonce), "PLANTED" in json.dumps(record)) == (64, False)
    assert not [call for call in site.calls("nvidia-smi") if "-srs" in call]


def test_a_pods_findings_say_which_are_runpods_and_keep_their_status(site):
    site.put("/.dockerenv")
    site.sshd(permitrootlogin="yes")
    before = site.findings()
    site.put("/etc/rp_environment", 'export RUNPOD_API_KEY="PLANTED"\nexport RUNPOD_POD_ID="abc"\n')
    record = site.record()
    after = findings_of(record)
    assert [name for name in CHECKS if before[name]["status"] != after[name]["status"]] == ["confidential.provider"]
    assert after["platform.tpm"]["observed"].startswith("Runpod's control")
    assert after["ssh.root_login"] == before["ssh.root_login"]
    assert "PLANTED" not in json.dumps(record)


def test_the_providers_checks_exist():
    named = {name for provider in providers.PROVIDERS.values() for name in provider.checks}
    assert named <= {*CHECKS, *(check.area for check in CHECKS.values())}


def test_the_machines_facts_say_what_could_not_be_read(host):
    host.put(area.ASSET_TAG, machine.AZURE_ASSET_TAG)
    host.put("/proc/cpuinfo", "flags : hypervisor\n")
    facts = machine.facts(host, [])
    assert (facts["provider"], facts["confidential_guest"], list(facts["missing"])) == (
        "azure",
        None,
        ["confidential_guest"],
    )
    facts = machine.facts(host, [{"confidential_cpu": "sev_snp_vtom"}])
    assert (facts["confidential_guest"], facts["missing"]) == ("sev_snp", {})


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"gpusec_confidential_role": ""}, "needs gpusec_confidential_role: guest"),
        ({"gpusec_attestation": "remote", "gpusec_attestation_rim_dir": "/srv"}, "would be ignored"),
        ({"gpusec_attestation": "remote", "gpusec_attestation_nras_url": "http://nras.example"}, "must be https"),
        ({"gpusec_attestation_key_file": "key"}, "absolute path"),
    ],
)
def test_a_bad_policy_is_refused(variables, said):
    (problem,) = problems(**{**area.VARIABLES, **variables})
    assert said in problem

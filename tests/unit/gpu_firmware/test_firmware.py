"""Baselines, the odd one out, signed bundles and the policy of updates."""

import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware.files import parse_verification
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware.versions import is_older
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu.record import merge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware import baseline
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware import policy as rules
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware.fleet import peers
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware.proposal import propose
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware.signed import verified
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.bundles import Signer
from support.fakes import REPOSITORY, policy, problems

OLD, USUAL, NEW = "96.00.99.00.01", "96.00.CF.00.01", "96.00.DA.00.0C"
NOTHING = {"models": {}, "hosts": {}}
SAMPLE = (REPOSITORY / "tests/data/firmware-baseline.yml").read_text()


def record(host, *versions, driver="580.178.04", **fields):
    readings = [
        {
            "pci_address": f"0000:0{index}:00.0",
            "pci_id": "10de:2330",
            "name": "NVIDIA H100",
            "serial": f"00{index}{host}",
            "uuid": None,
            "driver_version": driver,
            "firmware.vbios": version,
            "firmware.gsp": driver,
            **fields,
        }
        for index, version in enumerate(versions)
    ]
    return {
        "host": host,
        "probes": {"gpus": {"gpus": [merge("nvidia", [each], "untold") for each in readings], "gaps": []}},
    }


def proposed(*records, earlier=NOTHING):
    return propose({each["host"]: each for each in records}, earlier)


def verdict(check, stored, file=None, **more):
    values = {"gpu_firmware_baseline": str(file or ""), **more}
    assert rules.problems(values) == []
    rules.narrow_to_host(values, stored["host"])
    return judge.verdict_of(CHECKS[f"firmware.{check}"], {**stored["probes"], "deferred": {}}, values)


def test_a_proposal_approves_the_majority_and_marks_the_rest(tmp_path):
    fleet = [record("a", USUAL, USUAL), record("b", USUAL, OLD), {"host": "down", "probes": None}]
    proposal, file = proposed(*fleet), tmp_path / "baseline.yml"
    assert proposal.remarks == [
        f"NVIDIA H100, vbios: {OLD} is on 1 of 4 GPUs (b), and is left out",
        "down: its GPUs could not be listed, so it is left out",
    ]
    file.write_text(proposal.text)
    assert {verdict(check, fleet[0], file).status for check in ("baseline", "downgrade", "inventory")} == {"pass"}
    assert verdict("downgrade", fleet[1], file) == (
        "fail",
        f"0000:01:00.0: vbios {OLD} is older than the approved {USUAL}",
    )
    assert verdict("baseline", record("a", USUAL, driver="595.91.07"), file).status == "pass"
    assert "0000:01:00.0 is missing: the GPU 001a" in verdict("inventory", record("a", USUAL), file).observed

    file.write_text(proposal.text.replace(f'# - "{OLD}"', f'- "{OLD}"'))
    assert {verdict(check, fleet[1], file).status for check in ("baseline", "downgrade", "peers")} == {"pass"}


def test_a_run_on_a_part_of_the_fleet_loses_nothing_and_marks_each_change():
    earlier = baseline.parse(
        proposed(record("a", USUAL), record("b", USUAL, USUAL), record("c", USUAL), record("cpu")).text
    )
    later = proposed(record("b", NEW, serial="swapped"), {"host": "c", "probes": {"gpus": "rubbish"}}, earlier=earlier)
    content = baseline.parse(later.text)
    assert content["models"]["10de:2330"]["firmware"] == {"vbios": [NEW, USUAL]}
    assert [gpu["serial"] for gpu in content["hosts"]["b"]] == ["swapped", "001b"]
    assert {**content["hosts"], "b": None} == {**earlier["hosts"], "b": None}
    for words, remark in zip(["not approved before", "differs", "is missing", "as before"], later.remarks, strict=True):
        assert words in remark


@pytest.mark.parametrize("text", ['x"\n  evil: [', "{{ 7 * 7 }} # \\", "\u2028\x85\U0001f600\udc80", "null"])
def test_a_hosts_text_stays_text_in_a_proposal(text):
    fleet = [record(text, text, name=text, serial=text), record("b", USUAL, USUAL, name=text)]
    content = baseline.parse(proposed(*fleet).text)
    assert content["models"]["10de:2330"]["firmware"] == {"vbios": [USUAL]}
    assert [bool(gpu["serial"]) for gpus in content["hosts"].values() for gpu in gpus] == [True] * 3


def test_the_odd_one_out_is_found_across_hosts_and_a_drivers_own_firmware_is_not_odd():
    fleet = [
        record("a", USUAL),
        record("b", USUAL, driver="595.91.07"),
        record("c", OLD),
        record("other", NEW, pci_id="10de:2335"),
    ]
    counts = peers([*fleet, {"host": "down", "probes": None}])
    verdicts = [verdict("peers", each, peers=counts[each["host"]]) for each in fleet]
    assert [each.status for each in verdicts] == ["pass", "pass", "fail", "not_applicable"]
    assert verdicts[2].observed == f"vbios {OLD} is on 1 of 3 GPUs of its model, and {USUAL} on 2"


@pytest.mark.parametrize(
    ("version", "other", "older"),
    [
        (OLD, USUAL, True),
        (NEW, USUAL, False),
        ("1.2.9", "1.2.10", True),
        ("0x000000b1", "0x000000c0", True),
        ("G520.0200.00.05", "G520.0200.00.06", True),
        ("113-M3000100-102", "113-M3250100-103", False),
        ("1.2", "1.2.1", False),
    ],
)
def test_versions_are_ordered_only_within_a_family(version, other, older):
    assert is_older(version, other) == older


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_as_people_save_it(tmp_path, encoding):
    typed = (
        SAMPLE.replace('"', "")
        .replace("[113-M3000100-102]", "113-M3000100-102")
        .replace("c1:", "C1:")
        .replace("\n", "\r\n")
    )
    (tmp_path / "baseline.yml").write_bytes(typed.encode(encoding))
    assert baseline.load(tmp_path / "baseline.yml") == baseline.parse(SAMPLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SAMPLE + "  node: []\n", "has the key node twice"),
        (SAMPLE.replace("serial", "seriel"), "did you mean serial"),
        (SAMPLE.replace("[113-M3000100-102]", "[]"), "one version or more"),
        (SAMPLE.replace("0000:e1:00.0", "e1"), "needs a pci_address"),
        (SAMPLE + "<<<<<<< HEAD\n", "at line"),
        (SAMPLE + "  a: &a []\n  b: *a\n", "alias"),
        ("[" * 50, "nested"),
        ("", "one YAML document"),
        ("schema_version: 2", "schema_version is not 1"),
    ],
    ids=range(9),
)
def test_a_bad_baseline_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "baseline.yml").write_text(text)
    assert cause in rules.problems({"gpu_firmware_baseline": str(tmp_path / "baseline.yml")})[0]


def test_what_dpkg_and_rpm_print_of_a_difference():
    printed = (
        "S.5....T.    /usr/lib64/libcuda.so.1\n.......T.    /usr/bin/nvidia-smi\nS.5....T.  c /etc/nvidia.conf\n"
        "missing     /usr/share/doc/nvidia/README\nmissing     /lib/firmware/a b.bin\n..?......    /usr/bin/closed\n"
        "missing     /root/hidden (Permission denied)\n"
    )
    assert dict(parse_verification(printed)) == {
        "/usr/lib64/libcuda.so.1": "altered",
        "/lib/firmware/a b.bin": "missing",
        "/usr/bin/closed": "unread",
        "/root/hidden": "unread",
    }


UPDATE = {
    "name": "hgx",
    "method": "redfish",
    "bundle": "b",
    "signature": "s",
    "key": "k",
    "sha256": "A" * 64,
    "fingerprints": ["AAAA " * 10],
}
BMC = {
    "url": "https://bmc.invalid",
    "username": "PLANTED",
    "password": "PLANTED",
    "components": [{"id": "a", "version": "1"}],
}


def test_the_bmcs_account_is_not_stored():
    resolved = policy(gpu_firmware_updates=[{**UPDATE, "redfish": BMC}])
    assert "PLANTED" not in json.dumps(resolved.values)
    assert resolved.with_secrets["gpu_firmware_updates"][0]["redfish"]["password"] == "PLANTED"


def test_no_power_cycle_is_confirmed_by_default():
    resolved = policy(gpu_firmware_updates=[{**UPDATE, "redfish": BMC}])
    assert resolved.with_secrets["gpu_firmware_updates"][0]["power_cycled_boots"] == []


@pytest.mark.parametrize(("matched", "words"), [(True, "a restart alone does not show"), (False, "to confirm it")])
def test_staged_firmware_stays_pending_after_a_restart(matched, words):
    entry = {"sha256": "a", "state": "staged", "detail": "AC power cycle", "boot": "1", "version_matched": matched}
    probes = {"firmware_updates": {"updates": {"hgx": entry}, "boot": "2"}, "deferred": {}}
    found = judge.verdict_of(
        CHECKS["firmware.updates"], probes, {"gpu_firmware_updates": [{"name": "hgx", "sha256": "a"}]}
    )
    assert (found.status, words in found.observed) == ("pending", True)


def test_bad_updates_are_refused_together_and_show_no_secret():
    cases = {
        "must be https://NAME": {"redfish": {**BMC, "url": "http://bmc.invalid"}},
        "no account in it": {"redfish": {**BMC, "url": "https://root:PLANTED@bmc.invalid"}},
        "needs `components`": {"redfish": {**BMC, "components": []}},
        "not a full fingerprint": {"fingerprints": ["3BF863CC"]},
        "Nothing unsigned": {"fingerprints": []},
        "64 digits": {"sha256": "a" * 40},
        "its method is fwupd": {"method": "fwupd"},
    }
    *found, repeated = problems(gpu_firmware_updates=[{**UPDATE, "redfish": BMC, **each} for each in cases.values()])
    assert "one name twice" in repeated
    for words, problem in zip(cases, found, strict=True):
        assert words in problem
        assert "PLANTED" not in problem


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    made = Signer(tmp_path_factory.mktemp("gpg"))
    yield made
    made.close()


def test_only_a_bundle_that_matches_both_pins_is_used(signer, tmp_path):
    bundle, other = tmp_path / "bundle", tmp_path / "other"
    bundle.write_text("firmware")
    other.write_text("altered")
    pins, other_pins = signer.pins(bundle), signer.pins(other)
    for change, cause in [
        ({"bundle": str(other), "signature": other_pins["signature"]}, "not the pinned [0-9a-f]{64}"),
        ({"bundle": str(other), "sha256": other_pins["sha256"]}, "was altered"),
        ({"fingerprints": ["A" * 40]}, "not the pinned key"),
    ]:
        with pytest.raises(Refused, match=cause), verified({**pins, **change}):
            pass
    with verified(pins) as copy, open(copy) as file:
        bundle.write_text("replaced after its check")
        assert file.read() == "firmware"


def test_the_host_checks_the_digest_of_what_arrived(host, tmp_path):
    (tmp_path / "cabinet").write_text("altered on the way")
    request = {"step": "fwupd", "cabinet": str(tmp_path / "cabinet"), "settings": {"name": "a", "sha256": "a" * 64}}
    with pytest.raises(Refused, match="not the pinned"):
        enforce.take(Enforcement(host), request)


def test_a_report_compares_gpus_across_hosts():
    blank = evidence.new_record("", "run", policy().values, None)
    report = judge.assess(
        [{**blank, **record(host, each)} for host, each in zip("abc", [USUAL, OLD, USUAL])], evidence.now()
    )
    assert [each["status"] for each in report["findings"] if each["check"] == "firmware.peers"] == [
        "pass",
        "fail",
        "pass",
    ]

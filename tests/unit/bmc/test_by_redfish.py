import json
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.bmc import probe
from ansible_collections.gpusec.hardening.plugins.plugin_utils._evidence import evidence, observation
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge import judge
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support import bmcs
from support.fakes import policy, problems
from unit.bmc import cases

MANAGER, ACCOUNTS = "/redfish/v1/Managers/bmc", "/redfish/v1/AccountService/Accounts"
PROTOCOL, INTERFACE, SPARE = f"{MANAGER}/NetworkProtocol", f"{MANAGER}/HostInterfaces/1", f"{ACCOUNTS}/1"
NAMES = ("cipher_zero", "anonymous", "ipmi_over_lan", "host_interface")


def members(*links):
    return {"Members": [{"@odata.id": each} for each in links]}


WELL_KEPT = {
    "/redfish/v1/Managers": members("/redfish/v1/Managers/HGX_BMC_0", MANAGER),
    "/redfish/v1/Managers/HGX_BMC_0": {"Id": "HGX_BMC_0"},
    MANAGER: {"NetworkProtocol": {"@odata.id": PROTOCOL}, "HostInterfaces": {"@odata.id": f"{MANAGER}/HostInterfaces"}},
    PROTOCOL: {"IPMI": {"ProtocolEnabled": False}},
    f"{MANAGER}/HostInterfaces": members(INTERFACE),
    INTERFACE: {"Id": "1", "InterfaceEnabled": False},
    "/redfish/v1/AccountService": {"Accounts": {"@odata.id": ACCOUNTS}},
    ACCOUNTS: members(SPARE, f"{ACCOUNTS}/2"),
    SPARE: {"Id": "1", "UserName": "", "Enabled": False, "RoleId": "Operator"},
    f"{ACCOUNTS}/2": {"Id": "2", "UserName": bmcs.USER, "Enabled": True, "RoleId": "ReadOnly"},
}


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return bmcs.certificate(tmp_path_factory.mktemp("bmc"))


@pytest.fixture
def bmc(pem, host):
    host.put("/sys/class/dmi/id/product_serial", bmcs.SERIAL)
    with bmcs.serving(pem) as server:
        server.overrides = {path: (200, body) for path, body in WELL_KEPT.items()}
        yield server


def audit(host, bmc, variables=(), **changes):
    account = {name: value for name, value in bmc.settings.items() if name != "components"}
    resolved = policy(gpusec_bmc={**account, **changes}, **dict(variables))
    inquiry = observation.Inquiry(resolved.values, resolved.with_secrets)
    sent = probe.bmc(host, json.loads(inquiry.request["request"])["areas"]["bmc"])
    # A host cannot speak for its BMC.
    probes = inquiry.completed({"bmc": sent, "redfish": {"is_ipmi_on": False, "anonymous": [], "host_interfaces": []}})
    assert "PLANTED" not in json.dumps([probes, resolved.values, inquiry.request])
    return {
        name: judge.verdict_of(CHECKS[f"bmc.{name}"], evidence.as_observed(probes), resolved.values) for name in NAMES
    }


def amiss(verdicts):
    return {name: each.status for name, each in verdicts.items() if each.status != "pass"}


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        (PROTOCOL, WELL_KEPT[PROTOCOL], {}),
        (
            PROTOCOL,
            {"IPMI": {"ProtocolEnabled": True}},
            {"cipher_zero": "unknown", "anonymous": "unknown", "ipmi_over_lan": "fail"},
        ),
        (PROTOCOL, {"SSH": {}}, dict.fromkeys(NAMES[:3], "unknown")),
        (PROTOCOL, {"IPMI": {"ProtocolEnabled": None}}, dict.fromkeys(NAMES[:3], "unknown")),
        (INTERFACE, {"InterfaceEnabled": True, "AuthenticationModes": ["AuthNone"]}, {"host_interface": "fail"}),
        (INTERFACE, {}, {"host_interface": "unknown"}),
        (SPARE, {**WELL_KEPT[SPARE], "Enabled": True}, {"anonymous": "fail"}),
        (ACCOUNTS, members(f"{ACCOUNTS}/2"), {"anonymous": "unknown"}),
        ("/redfish/v1/Managers", {"Members": 7}, dict.fromkeys(NAMES, "unknown")),
    ],
)
def test_a_bmc_that_is_closed_to_its_host_is_read_and_never_written(host, bmc, path, body, expected):
    bmc.overrides[path] = (200, body)
    assert amiss(audit(host, bmc)) == expected
    assert {request.split()[0] for request in bmc.requests} == {"GET"}


def test_a_wrong_password_is_sent_once(host, bmc):
    verdicts = audit(host, bmc, password="PLANTED-wrong")
    assert amiss(verdicts) == dict.fromkeys(NAMES, "unknown")
    assert "refused the account" in verdicts["ipmi_over_lan"].observed
    assert len(bmc.requests) == 1


def test_an_untrusted_bmc_gets_no_password(host, bmc):
    assert "set gpusec_bmc.ca_file" in audit(host, bmc, ca_file="")["anonymous"].observed
    assert bmc.requests == []


def test_another_hosts_bmc_passes_nothing(host, bmc):
    host.put("/sys/class/dmi/id/product_serial", "SRV0002")
    verdicts = audit(host, bmc)
    assert amiss(verdicts) == dict.fromkeys(NAMES, "unknown")
    assert "Correct gpusec_bmc.url" in verdicts["ipmi_over_lan"].observed
    assert amiss(audit(host, bmc, system_serial=bmcs.SERIAL)) == {}


def test_where_the_two_disagree_nothing_passes_that_either_denies(host, bmc):
    host.put("/dev/ipmi0", mode=0o600)
    cases.bmc(host)
    assert amiss(audit(host, bmc)) == {"ipmi_over_lan": "fail"}
    cases.add(host)
    bmc.overrides[PROTOCOL] = (200, {"IPMI": {"ProtocolEnabled": True}})
    assert amiss(audit(host, bmc)) == {"cipher_zero": "unknown", "anonymous": "unknown", "ipmi_over_lan": "fail"}


def test_a_slow_bmc_is_given_up(host, bmc):
    bmc.read = lambda _path: time.sleep(3) or "hang up"
    assert "took over 2 s" in audit(host, bmc, {"gpusec_tool_timeout": 1})["ipmi_over_lan"].observed


def test_an_account_must_be_whole():
    assert problems(gpusec_bmc={"url": "http://root:PLANTED@bmc.invalid", "username": "reader"}) == [
        "gpusec_bmc needs `password`.",
        "gpusec_bmc.url must be https://NAME or https://NAME:PORT, with no account in it.",
    ]

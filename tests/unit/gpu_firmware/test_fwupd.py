"""What fwupd's one test device cannot show: several devices alike, and an update that fails at the reboot."""

import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware.fwupd import UNATTENDED, FwupdUpdate
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import firmware

SETTINGS = {
    "name": "gpu",
    "sha256": "a" * 64,
    "allow_downgrade": False,
    "reflash": False,
    "timeout": 60,
    "after": "",
    "finished": [],
}


def converge(host, versions, boots=(), **state):
    devices = [
        {"DeviceId": name, "Guid": [name[:3]], "Version": version, "Flags": ["needs-reboot"], **state}
        for name, version in versions.items()
    ]
    answers = {
        "get-details cab --json": json.dumps({"Devices": [{"Guid": ["gpu"], "Releases": [{"Version": "102"}]}]}),
        "get-devices --json": json.dumps({"Devices": devices}),
    }
    host.tool("fwupdmgr", {**answers, **{f"install cab {name} {' '.join(UNATTENDED)} --json": "" for name in versions}})
    settings = {**SETTINGS, "power_cycled_boots": boots}
    return FwupdUpdate(Enforcement(host, disruption="when_idle"), settings, "cab").converge("flash")


def test_each_device_that_is_behind_is_flashed_and_a_failure_at_the_reboot_is_reported(host):
    versions = {"gpu0": "101", "gpu1": "102", "gpu2": "100", "nic0": "1"}
    assert converge(host, versions).awaits_power_cycle
    assert [call.split()[2] for call in host.calls("fwupdmgr") if call.startswith("install")] == ["gpu0", "gpu2"]
    with pytest.raises(Refused, match="did not take: gpu0: it fell back"):
        converge(host, versions, UpdateState=3, UpdateError="it fell back")
    assert firmware.read(host)["gpu"]["state"] == "failed"


def test_a_host_with_no_such_device_is_refused(host):
    with pytest.raises(Refused, match="finds no device"):
        converge(host, {"nic0": "1"})


@pytest.mark.parametrize(("flag", "is_awaited"), [("needs-shutdown", True), ("needs-reboot", False)])
def test_a_version_that_shows_early_awaits_what_the_device_asked_for(host, flag, is_awaited):
    host.put("/proc/sys/kernel/random/boot_id", "first")
    converge(host, {"gpu0": "101"}, Flags=[flag])
    assert converge(host, {"gpu0": "102"}).awaits_power_cycle
    host.put("/proc/sys/kernel/random/boot_id", "second")
    assert converge(host, {"gpu0": "102"}).awaits_power_cycle == is_awaited
    converge(host, {"gpu0": "102"}, boots=["second"])
    assert firmware.read(host)["gpu"]["state"] == "active"

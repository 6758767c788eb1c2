"""Firmware roll-outs on hosts that really reboot, each with a stand-in BMC."""

import contextlib
import json

import pytest
from support.bmcs import SERIAL, certificate, serving, task
from support.bundles import Signer
from support.roll_outs import SITE, boot_id, outcomes, powered, states
from support.vendors import NEW, offer_nvidia

from lab.plays import play


@pytest.fixture
def bmcs(tmp_path):
    """Gives each host a BMC, and the variables that flash through it."""
    (tmp_path / "hgx.fwpkg").write_bytes(b"a bundle")
    with contextlib.ExitStack() as stack:
        pins = stack.enter_context(contextlib.closing(Signer(tmp_path))).pins(tmp_path / "hgx.fwpkg")
        pem = certificate(tmp_path)

        def start(*nodes):
            started, updates = [stack.enter_context(serving(pem)) for _node in nodes], {}
            for node, bmc in zip(nodes, started):
                redfish = {**bmc.settings, "system_serial": SERIAL, "targets": ["/redfish/v1/Chassis/HGX_Chassis_0"]}
                updates[node.name] = [{"name": "hgx", "method": "redfish", "redfish": redfish, **pins}]
            return started, {"by_host": updates, "gpu_firmware_updates": "{{ by_host[inventory_hostname] }}", **SITE}

        yield start


def test_staged_firmware_halts_the_fleet_until_the_canary_runs_it(new_node, bmcs):
    other, canary = nodes = new_node(), new_node()
    (other_bmc, canary_bmc), variables = bmcs(*nodes)
    with powered(*nodes):
        done = play("upgrade", f"{canary.name},{other.name}", **variables)
        assert (done.status, states(done)) == (2, ["staged", "not_started"]), done.output
        assert (len(canary_bmc.uploads), canary.can("test -e /etc/drained")) == (1, True)

        boot = boot_id(canary)
        assert states(play("upgrade", "all", **variables)) == ["not_started", "staged"]
        done = play("upgrade", "all", f"--limit={other.name}", **variables)
        assert f"{canary.name} is the canary for the firmware hgx" in outcomes(done)[other.name][1]
        assert (other_bmc.uploads, boot_id(canary)) == ([], boot)

        canary_bmc.activate()
        done = play("upgrade", "all", **variables)
        assert states(done) == ["staged", "upgraded"], done.output
        assert [len(bmc.uploads) for bmc in (other_bmc, canary_bmc)] == [1, 1]
        assert not any(node.can("test -e /etc/drained") for node in nodes)

        other_bmc.activate()
        done = play("upgrade", "all", **variables)
        assert (done.status, states(done)) == (0, ["current", "current"]), done.output


def test_nothing_goes_back_or_reboots_while_a_flash_may_be_running(new_node, bmcs):
    node = new_node(gpu="h100")
    (bmc,), variables = bmcs(node)
    bmc.polls = [task("Running")]
    with offer_nvidia(node) as drivers, powered(node):
        node.run("harden", "--tags=nvidia_stack", **drivers)
        boot = boot_id(node)
        node.variables = {**variables, **drivers, "nvidia_stack_version": NEW, "gpusec_disruption": "always"}
        for _attempt in range(2):
            done = node.try_to("upgrade", gpu_firmware_timeout=3)
            assert states(done) == ["failed"], done.output
            assert (boot_id(node), len(bmc.uploads), node.can("test -e /etc/drained")) == (boot, 1, True)
            assert "Leave the power on" in outcomes(done)[node.name][1]
        assert node.sh("dpkg-query -W -f '${Version}' libcuda1").startswith(NEW)

        bmc.polls = [task("Completed")]
        bmc.activate()
        assert states(node.run("upgrade")) == ["upgraded"]
    assert json.loads(node.sh("cat /var/lib/gpusec/firmware.json"))["updates"]["hgx"]["state"] == "active"
    assert (node.sh("cat /sys/module/nvidia/version"), len(bmc.uploads)) == (NEW, 1)

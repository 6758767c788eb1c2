"""A rolling harden over fake hosts, with the real steps on both sides. The tests play the roles' part."""

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core import hold
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import upgrade
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.hardening import Hardening
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import StepFailed
from unit.gpusec_upgrade.test_roll_out import fleet, outcome  # noqa: F401

FIREWALL = {"kind": "deferred", "step": "turn the firewall on", "reason": "the host is busy: it is not drained"}
OPTIONS = {"kind": "deferred", "step": "load the NVIDIA module", "reason": "they take effect at the next reboot"}


@pytest.fixture
def rolling(fleet, tmp_path):  # noqa: F811
    for machine in (fleet.first, fleet.second, fleet.third):
        state = tmp_path / f"{machine.name}.drained"
        machine.policy.update(
            gpusec_upgrade_drain_command=f'echo "$GPUSEC_REASON" > {state}',
            gpusec_upgrade_reason_command=f"cat {state} 2>/dev/null; true",
            gpusec_upgrade_resume_command=f"rm {state}",
            gpusec_upgrade_idle_command="true",
        )
        machine.drained, machine.failures = state, list
    return again(fleet)


def again(fleet):  # noqa: F811
    fleet.new_run()
    fleet.ledger.start(["gpu1", "gpu2", "gpu3"], fleet.folder / "memory", playbook="harden")
    return fleet


def step(machine, name):
    return getattr(
        Hardening(machine.fleet.ledger, machine.policy, machine.variables, machine, machine.fleet.check_mode), name
    )()


def begin(machine, *deferred):
    machine.did["host_firewall"] = [outcome(notes=deferred)]
    return all(step(machine, name)["go"] for name in ("survey", "decide", "drain", "wait", "first_turn"))


def finish(machine, *left):
    machine.did["host_firewall"] = [outcome(notes=left)]
    step(machine, "verify")
    step(machine, "resume")
    return machine.fleet.ledger.entry(machine.name)["outcome"]


def test_a_node_is_drained_with_no_reboot_and_no_hold_and_what_awaits_a_reboot_is_named(rolling):
    node = rolling.first
    assert begin(node, FIREWALL, OPTIONS)
    assert (node.drained.read_text(), node.host.exists(hold.LIMITS)) == ("gpusec harden\n", False)
    assert (finish(node, OPTIONS), node.drained.exists(), upgrade.read(node.host)) == ("hardened", False, None)
    assert node.detail.endswith("still deferred: load the NVIDIA module")


def test_a_step_that_needs_a_reboot_causes_no_drain(rolling):
    assert not begin(rolling.first, OPTIONS)
    assert (rolling.first.drained.exists(), rolling.ledger.leaves_to_the_last_play("gpu1")) == (False, True)


def test_a_node_that_stays_busy_is_given_back_and_stops_nobody(rolling):
    rolling.first.policy["gpusec_upgrade_idle_command"] = "false"
    assert not begin(rolling.first, FIREWALL)
    assert (rolling.first.drained.exists(), rolling.ledger.entry("gpu1")["outcome"]) == (False, "skipped")
    assert begin(rolling.second, FIREWALL)


@pytest.mark.parametrize("fault", ["a role", "the test job"])
def test_a_failure_keeps_the_node_drained_and_the_others_unchanged(rolling, fault):
    node = rolling.first
    assert (begin(rolling.third), begin(node, FIREWALL)) == (False, True)
    if fault == "a role":
        node.failures = lambda: ["ssh_mfa: it broke"]
    else:
        node.policy["gpusec_upgrade_verify_command"] = "false"
    with pytest.raises(StepFailed):
        step(node, "verify")
    step(node, "fail")
    step(node, "resume")
    assert (node.drained.exists(), begin(rolling.second, FIREWALL)) == (True, False)
    assert [rolling.ledger.leaves_to_the_last_play(name) for name in ("gpu1", "gpu2", "gpu3")] == [False] * 3
    assert rolling.ledger.entry("gpu3")["outcome"] == "not_started"


def test_a_step_that_was_put_off_again_halts_the_roll_out(rolling):
    begin(rolling.first, FIREWALL)
    assert (finish(rolling.first, FIREWALL), rolling.ledger.is_stopped) == ("failed", True)


def test_a_node_that_a_killed_run_changed_is_verified_by_the_next(rolling):
    begin(rolling.first, FIREWALL)
    again(rolling)
    assert (begin(rolling.first), finish(rolling.first), rolling.first.drained.exists()) == (True, "hardened", False)


def test_a_lost_canary_keeps_the_next_run_from_losing_another(rolling):
    begin(rolling.first, FIREWALL)
    rolling.first.is_up = False
    again(rolling)
    assert (begin(rolling.first), begin(rolling.second, FIREWALL), rolling.second.drained.exists()) == (
        False,
        False,
        False,
    )
    assert "has not come back. Once it answers, run harden" in rolling.second.detail


def test_harden_never_gives_back_a_node_that_an_upgrade_has(rolling):
    node = rolling.first
    rolling.new_run()
    node.driver("580.1")
    node.begin()
    again(rolling)
    assert (begin(node, FIREWALL), node.drained.read_text()) == (False, "gpusec upgrade\n")
    assert "leave its drain to upgrade" in node.detail


def test_an_upgrade_takes_over_the_drain_of_a_harden_that_was_cut_off(rolling):
    begin(rolling.first, FIREWALL)
    rolling.new_run()
    assert (rolling.first.upgrade(), rolling.first.drained.exists()) == ("upgraded", False)


def test_a_dry_run_drains_nothing(rolling):
    rolling.check_mode = True
    assert not begin(rolling.first, FIREWALL)
    assert (rolling.ledger.entry("gpu1")["outcome"], rolling.first.drained.exists()) == ("due", False)

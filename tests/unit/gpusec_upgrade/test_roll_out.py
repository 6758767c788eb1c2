"""Roll-outs over fake hosts, with the real steps on both sides. The tests play the roles' part."""

import json
import re

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_upgrade import enforce
from ansible_collections.gpusec.hardening.plugins.module_utils._core import deferred, hold
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import firmware, upgrade
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible import remote
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade import turns
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.ledger import Ledger
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.memory import Memory
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.node import Node
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.steps import Steps
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.errors import HostSilent, StepFailed
from support.fakes import REPOSITORY, FakeHost, ansible, default_policy

BOOT_ID = "/proc/sys/kernel/random/boot_id"
TO_THE_REBOOT = ("survey", "decide", "drain", "wait", "first_turn")


def outcome(changes=(), notes=()):
    return {"changed": bool(changes), "changes": changes, "gpusec_notes": notes}


class Machine:
    def __init__(self, name, fleet):
        (fleet.folder / name).mkdir()
        self.name, self.fleet, self.host = name, fleet, FakeHost(fleet.folder / name)
        self.host.put("/etc/os-release", "ID=debian\nVERSION_ID=12\n")
        self.host.put(BOOT_ID, "0")
        self.variables, self.is_up, self.digest = {"inventory_hostname": name}, True, None
        self.policy = default_policy(gpusec_upgrade_drain_timeout=0, gpusec_upgrade_verify_timeout=0)
        self.stacks = {vendor: {"manages": False} for vendor in ("nvidia", "amd")}
        self.did = {role: [outcome()] for role in ("nvidia_stack", "rocm_stack", "gpu_firmware")}
        self.said = []
        self.firmware(change_due=False)

    def driver(self, version, was="570.1"):
        self.stacks["nvidia"] = {
            "manages": True,
            "change_due": True,
            "installed_variables": {"nvidia_stack_version": was},
            "pins": {"nvidia_stack_version": version},
            "driver_version": version,
        }

    def firmware(self, change_due, before=(), after=(), digest=None):
        self.digest = digest
        self.vetted = {"change_due": change_due, "staged": list(before)}
        self.confirmed = {"change_due": False, "staged": list(after)}

    def ask(self, verb, **more):
        if not self.is_up:
            raise HostSilent("no route")
        request = {
            "verb": verb,
            "run": self.fleet.ledger.id,
            "playbook": self.fleet.ledger.playbook,
            **remote.request(self.policy, self.variables),
            **more,
        }
        return json.loads(enforce.apply(Enforcement(self.host), request)["answer"])

    def outcomes(self, role):
        return self.did.get(role, [])

    def pending(self):
        return {}

    def bundles(self):
        return {"hgx": f"the firmware hgx ({self.digest})"} if self.digest else {}

    def reboot(self, _seconds):
        self.host.put(BOOT_ID, str(int(self.host.boot_id()) + 1))
        hold.admit_logins(self.host)

    def say(self, text):
        self.said.append(text)

    def step(self, name):
        given = {"decide": {"stacks": self.stacks, "firmware": self.vetted}, "try_out": {"firmware": self.confirmed}}
        steps = Steps(self.fleet.ledger, self.policy, self.variables, self, self.fleet.check_mode)
        return getattr(steps, name)(**given.get(name, {}))

    def begin(self):
        for name in TO_THE_REBOOT:
            is_proven = name == "first_turn" and self.fleet.ledger.is_proven(self.fleet.ledger.entry(self.name)["kind"])
            if not self.step("second_turn" if is_proven else name)["go"]:
                return False
        return True

    def upgrade(self):
        if self.begin():
            for name in ("reboot", "verify", "try_out", "resume"):
                self.step(name)
        return self.fleet.ledger.entry(self.name)["outcome"]

    @property
    def detail(self):
        return self.fleet.ledger.entry(self.name)["detail"]


class Fleet:
    def __init__(self, folder):
        self.folder = folder
        self.first, self.second, self.third = (Machine(name, self) for name in ("gpu1", "gpu2", "gpu3"))
        self.new_run()

    def new_run(self, dismissed=(), check_mode=False):
        self.ledger, self.check_mode = Ledger(self.folder / "ledger"), check_mode
        self.ledger.start(["gpu1", "gpu2", "gpu3"], self.folder / "memory", dismissed)


@pytest.fixture
def fleet(tmp_path, host):
    for program in ("env", "sh"):
        host.script(program, f'exec {program} "$@"')
    return Fleet(tmp_path)


def test_a_wait_says_what_it_is_for_and_goes_on_until_the_work_ends(fleet, monkeypatch):
    monkeypatch.setattr(turns, "QUIET_SECONDS", 0)
    node = fleet.first
    node.policy["gpusec_upgrade_drain_timeout"] = 600
    node.driver("580.1")
    answers = iter([["ann's train.py"], []])
    monkeypatch.setattr(Node, "work", lambda *_args, **_more: next(answers, []))
    assert node.begin()
    (said,) = node.said
    assert re.fullmatch(r"gpu1 waits until \S+ at most \(gpusec_upgrade_drain_timeout\) for: ann's train.py", said)


def flashing(host):
    entry = {"sha256": "a", "state": "flashing", "detail": ""}
    host.put(firmware.PATH, json.dumps({"schema_version": 1, "updates": {"hgx": entry}}))


@pytest.mark.parametrize("is_flashing", [False, True])
def test_a_node_goes_back_unless_a_flash_may_be_running(fleet, is_flashing):
    canary = fleet.first
    canary.driver("580.1")
    canary.begin()
    if is_flashing:
        flashing(canary.host)
        with pytest.raises(StepFailed, match="not rebooted"):
            canary.step("reboot")
    assert canary.step("fail")["go"] != is_flashing
    assert ("Leave the power on" in canary.detail) == is_flashing


def test_even_a_site_that_allows_any_disruption_waits_for_a_flash(host):
    assert Enforcement(host, disruption="always").may_disrupt("set ecc")
    flashing(host)
    assert not Enforcement(host, disruption="always").may_disrupt("set ecc")


def lose_the_canary(fleet):
    for machine in (fleet.first, fleet.second):
        machine.driver("580.1")
    fleet.first.begin()
    fleet.first.is_up = False
    fleet.first.step("fail")
    fleet.new_run()


def test_a_lost_canary_forbids_its_version_and_no_other(fleet):
    lose_the_canary(fleet)
    fleet.third.driver("590.1")
    assert [each.upgrade() for each in (fleet.first, fleet.second, fleet.third)] == [
        *("unreachable", "not_started", "upgraded")
    ]
    assert fleet.second.detail.startswith("gpu1 was given nvidia_stack_version 580.1 at ")
    assert upgrade.read(fleet.second.host) is None


@pytest.mark.parametrize("check_mode", [False, True])
def test_a_lost_canary_that_answers_again_forbids_nothing(fleet, check_mode):
    lose_the_canary(fleet)
    fleet.new_run(check_mode=check_mode)
    fleet.first.is_up = True
    assert {fleet.first.upgrade(), fleet.second.upgrade()} == {"due" if check_mode else "upgraded"}
    assert len(Memory(fleet.folder / "memory").trials()) == check_mode


def test_a_canary_that_is_lost_while_it_goes_back_is_remembered(fleet):
    for machine in (fleet.first, fleet.second):
        machine.driver("580.1")
    fleet.first.begin()
    assert fleet.first.step("fail")["go"]
    fleet.first.is_up = False
    fleet.first.step("stuck")
    fleet.new_run()
    assert fleet.second.upgrade() == "not_started"


def test_staged_firmware_proves_nothing_until_the_canary_runs_it(fleet):
    for machine in (fleet.first, fleet.second, fleet.third):
        machine.firmware(change_due=True, after=["hgx"], digest="a")
    assert (fleet.first.upgrade(), fleet.second.upgrade()) == ("staged", "not_started")

    fleet.new_run()
    fleet.first.firmware(change_due=False, before=["hgx"], digest="a")
    assert (fleet.second.upgrade(), fleet.first.upgrade()) == ("not_started", "staged")
    assert fleet.first.host.boot_id() == "1"

    fleet.new_run()
    fleet.first.firmware(change_due=False, digest="a")
    assert fleet.first.upgrade() == "upgraded"
    fleet.new_run()
    assert (fleet.second.upgrade(), fleet.third.upgrade()) == ("staged", "staged")
    assert upgrade.read(fleet.third.host) is None


@pytest.mark.parametrize("difference", ["bundle", "gpu"])
def test_a_canary_proves_only_its_own_bundle_on_its_own_gpus(fleet, difference):
    fleet.first.firmware(change_due=True, digest="a")
    fleet.second.firmware(change_due=True, after=["hgx"], digest="b" if difference == "bundle" else "a")
    if difference == "gpu":
        fleet.second.host.load("mi300x")
    assert (fleet.first.upgrade(), fleet.second.upgrade(), fleet.ledger.is_stopped) == ("upgraded", "staged", True)


def test_firmware_that_a_failed_canary_was_given_goes_to_no_other_node(fleet):
    for machine in (fleet.first, fleet.second):
        machine.firmware(change_due=True, digest="a")
    fleet.first.begin()
    fleet.first.confirmed["change_due"] = True
    with pytest.raises(StepFailed, match="its firmware is not the new one"):
        fleet.first.step("try_out")
    fleet.first.step("fail")
    fleet.new_run()
    assert fleet.second.upgrade() == "not_started"
    fleet.new_run(dismissed=["gpu1"])
    assert fleet.second.upgrade() == "upgraded"


def defer(machine, role, step):
    run = Enforcement(machine.host)
    run.may_disrupt(step)
    run.record_deferred(role)
    machine.did[role] = [outcome(notes=run.notes)]


@pytest.mark.parametrize("role", deferred.ROLES)
def test_a_step_with_no_check_makes_a_node_due_and_fails_it_if_it_is_left(fleet, role):
    defer(fleet.first, role, "restart it")
    assert fleet.first.upgrade() == "failed"
    assert "could not restart it" in fleet.first.detail


def test_a_step_that_a_dry_run_no_longer_meets_is_forgotten(fleet):
    defer(fleet.first, "host_firewall", "turn the firewall on")
    removal = f"remove {deferred.record_path('host_firewall')}"
    fleet.first.did["host_firewall"] = [outcome(changes=[removal])]
    assert (fleet.first.upgrade(), deferred.owners(fleet.first.host)) == ("current", [])


def test_a_role_that_did_not_run_is_not_taken_to_have_nothing_due(fleet):
    defer(fleet.first, "host_firewall", "turn the firewall on")
    del fleet.first.did["host_firewall"]
    with pytest.raises(StepFailed, match="host_firewall did not run"):
        fleet.first.upgrade()
    assert deferred.owners(fleet.first.host) == ["host_firewall"]


def test_a_version_is_remembered_from_its_first_try_until_that_node_verifies_it(fleet):
    def remembered():
        return Memory(fleet.folder / "memory").unverified(), upgrade.unverified(canary.host, "gpu1")

    canary = fleet.first
    canary.driver("580.1")
    canary.begin()
    assert remembered() == ([("nvidia_stack_version 580.1", "gpu1", upgrade.UNFINISHED)],) * 2
    canary.variables["ansible_failed_result"] = {"msg": "No GPU."}
    canary.step("fail")
    canary.step("went_back")
    failure = [("nvidia_stack_version 580.1", "gpu1", "No GPU")]
    assert remembered() == (failure, failure)

    for version, left in ("590.1", failure), ("580.1", []):
        fleet.new_run()
        canary.driver(version)
        assert (canary.upgrade(), remembered()) == ("upgraded", (left, []))


@pytest.mark.parametrize(
    ("was", "held"), [("proprietary", ["nvidia_stack_version 580.1 with the open modules"]), ("open", [])]
)
def test_another_kind_of_modules_is_remembered_where_the_version_stays(fleet, was, held):
    canary, memory = fleet.first, Memory(fleet.folder / "memory")
    canary.driver("580.1", was="580.1")
    canary.stacks["nvidia"]["pins"]["nvidia_stack_modules"] = "open"
    canary.stacks["nvidia"]["installed_variables"]["nvidia_stack_modules"] = was
    canary.begin()
    canary.step("fail")
    assert [each.version for each in memory.unverified()] == held
    fleet.new_run()
    assert (canary.upgrade(), memory.unverified()) == ("upgraded", [])


def test_a_failure_before_the_first_change_is_held_against_no_version(fleet):
    fleet.first.driver("580.1")
    for name in ("survey", "decide", "drain", "fail"):
        fleet.first.step(name)
    assert Memory(fleet.folder / "memory").unverified() == []


def test_amds_driver_goes_back_too_where_it_has_a_pin_of_its_own(fleet):
    was = {"rocm_stack_version": "7.0.0", "rocm_stack_driver_version": "30.10.0"}
    pins = {**was, "rocm_stack_driver_version": "31.60.0"}
    fleet.first.stacks["amd"] = {"manages": True, "change_due": True, "installed_variables": was, "pins": pins}
    fleet.first.begin()
    assert fleet.first.step("fail")["previous"] == was


def test_the_registry_has_every_role_of_harden_in_its_order():
    played = re.findall(r"name: gpusec\.hardening\.(\w+)", (REPOSITORY / "roles/gpusec/tasks/harden.yml").read_text())
    assert [role for role in played if role not in ("gpusec", "gpu_firmware")] == list(deferred.ROLES)


def test_the_first_releases_records_open(host):
    host.put(
        deferred.record_path("host_firewall"), '{"schema_version": 1, "checks": {"firewall.in_force": "turn it on"}}'
    )
    host.put(deferred.record_path("rotate_keys-data"), '{"schema_version": 1, "checks": {}, "key_id": "k"}')
    host.put(upgrade.PATH, '{"schema_version": 1, "run": "1", "before": null, "previous": {}, "cause": "why"}')
    assert deferred.steps_by_role(host) == {"host_firewall": ["turn it on"]}
    assert deferred.read_all(host) == {"firewall.in_force": "turn it on"}
    assert (upgrade.read(host)["cause"], upgrade.read(host)["is_staged"]) == ("why", False)


@pytest.mark.parametrize("path", [upgrade.PATH, upgrade.LEFT_PATH, deferred.record_path("luks")])
def test_a_record_of_another_format_is_refused(fleet, path):
    fields = {**upgrade.NEW, "boot": "0", "pending": {}, "checks": {}, "schema_version": 99}
    fleet.first.host.put(path, json.dumps(fields))
    with pytest.raises(Unreadable, match="another release"):
        fleet.first.step("survey")


def test_a_scheduler_that_cannot_be_drained_refuses_the_node_unless_the_site_gives_commands(fleet, tmp_path):
    canary = fleet.first
    canary.driver("580.1")
    canary.host.process(5, "pbs_mom")
    with pytest.raises(StepFailed, match=r"It runs PBS .* Set gpusec_upgrade_drain_command"):
        canary.begin()
    assert upgrade.read(canary.host) is None

    fleet.new_run()
    commands = {"drain": f'echo "$GPUSEC_REASON" > {tmp_path}/why', "reason": f"cat {tmp_path}/why; true"}
    canary.policy.update({f"gpusec_upgrade_{verb}_command": command for verb, command in commands.items()})
    run = Enforcement(canary.host, disruption="when_idle")
    run.site_has_drained = [canary.step(name) for name in TO_THE_REBOOT][-1]["site_has_drained"]
    assert run.may_disrupt("install the driver")


def test_a_users_process_keeps_a_node_from_its_reboot(fleet):
    fleet.first.driver("580.1")
    fleet.first.host.process(9, "simulate", uid=1500, cgroup="/user.slice/user-1500.slice/session-3.scope")
    assert (fleet.first.upgrade(), "simulate" in fleet.first.detail) == ("skipped", True)


def test_users_are_kept_out_from_the_first_change_until_the_node_is_given_up(fleet):
    fleet.first.firmware(change_due=True, digest="a")
    fleet.first.host.put("/etc/sudoers", "User_Alias OPS = ann, %hpc\nDefaults env_keep = A\nbob, eve ALL=(ALL) ALL\n")
    fleet.first.begin()
    admitted = re.findall(r"(?m)^(\S+) - maxlogins unlimited", fleet.first.host.read(hold.LIMITS))
    assert admitted[-4:] == ["ann", "@hpc", "bob", "eve"]
    fleet.first.step("fail")
    assert not fleet.first.host.exists(hold.LIMITS)


def test_the_host_names_the_pods_that_hold_a_gpu(fleet):
    uid = "0a1b2c3d-1111-2222-3333-444455556666"
    group = f"/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/cri-containerd-{'a' * 64}.scope"
    fleet.first.host.process(9, "python", holds=["/dev/nvidia0"], cgroup=group)
    fleet.first.ask("claim")
    assert fleet.first.ask("work", pods=["notebook"])["gpu_pods"] == [uid]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"awx_job_id": 7}, "AWX throws a job's own folders away"),
        ({"awx_job_id": 7, "gpusec_upgrade_state_dir": "/dev/shm/upgrade"}, "/dev/shm is on tmpfs"),
        ({"gpusec_upgrade_state_dir": "/dev/null/x"}, "no writable, absolute path"),
        ({"gpusec_upgrade_dismiss": ["gpu1"]}, "would hold for later runs too"),
    ],
)
def test_a_roll_out_that_could_not_remember_its_canary_does_not_start(tmp_path, variables, message):
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"a.invalid": None}, "vars": variables}}))
    done = ansible(tmp_path, "--inventory=hosts.json", "-e", "gpusec_hosts=all", "gpusec.hardening.upgrade", "--check")
    assert (bool(done.returncode), message in done.said, "Survey the node" in done.said) == (True, True, False)

"""The Redfish client against a stand-in, with the real gate and record on a fake host."""

import json
import re

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware import enforce, recording, update
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware.update import Outcome
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import firmware
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_firmware import bmc_tasks, bmc_update
from ansible_collections.gpusec.hardening.plugins.plugin_utils._core import redfish
from support.bmcs import AWAIT, INVENTORY, NEW, OLD, PASSWORD, PUSH, SERIAL, TASK, certificate, error, serving, task
from support.fakes import PUBLIC, needs_public_data

IMAGE = bytes(range(256)) * 8 + b"\r\n--\r\n"
BUSY = (503, {"error": {"message": "Another update is running"}}, {"Retry-After": "30"})
IN_PROGRESS = error("Update.1.0.UpdateInProgress", "An update is in progress.")
STAGED = Outcome(flashed=True, awaits_power_cycle=True)
BOOT = "/proc/sys/kernel/random/boot_id"


class Clock:
    now = 0

    def monotonic(self):
        return self.now

    time = monotonic

    def sleep(self, seconds):
        self.now += seconds


class Rig:
    def __init__(self, host, bmc, bundle):
        self.host, self.bmc, self.bundle, self.clock = host, bmc, bundle, Clock()
        host.put("/sys/class/dmi/id/product_serial", f"{SERIAL}\n")
        host.put(BOOT, "first")
        bundle.write_bytes(IMAGE)

    def converge(self, mode="flash", check_mode=False, bmc=None, disruption="when_idle", **changes):
        self.run = Enforcement(self.host, check_mode, disruption)
        settings = {
            "name": "hgx",
            "sha256": "a" * 64,
            "allow_downgrade": False,
            "reflash": False,
            "timeout": 100,
            "after": "",
            "finished": [],
            "redfish": {**self.bmc.settings, "targets": [], "system_serial": "", **(bmc or {})},
            **changes,
        }

        def on_host(step, **more):
            return enforce.take(self.run, {"step": step, "settings": settings, **more})

        return bmc_update.BmcUpdate(self.run, settings, str(self.bundle), on_host).converge(mode)

    def refusal(self, **changes):
        with pytest.raises(Refused) as refused:
            self.converge(**changes)
        assert PASSWORD not in str(refused.value)
        return str(refused.value)

    def start_job(self):
        self.host.process(50, "train", holds=["/dev/nvidia0"])

    @property
    def entry(self):
        return firmware.read(self.host).get("hgx", {})

    @property
    def posts(self):
        return self.bmc.requests.count(f"POST {PUSH}")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("bmc"))


@pytest.fixture
def rig(pem, host, tmp_path, monkeypatch):
    # Each record would wait for the disk.
    monkeypatch.setattr("os.fsync", lambda _descriptor: None)
    with serving(pem) as bmc:
        built = Rig(host, bmc, tmp_path / "hgx.fwpkg")
        for module in (redfish, bmc_update, bmc_tasks, update):
            monkeypatch.setattr(module, "time", built.clock)
        yield built


def test_an_update_is_staged_once_and_confirmed_after_the_power_cycle(rig):
    assert rig.converge(mode="vet") == Outcome(change_due=True)
    assert rig.converge(check_mode=True).change_due
    assert (rig.run.changes, rig.posts, rig.entry) == (["flash the firmware hgx"], 0, {})

    assert rig.converge(bmc={"targets": [f"{INVENTORY}/HGX_0"]}) == STAGED
    assert rig.bmc.uploads == [({"Targets": [f"{INVENTORY}/HGX_0"]}, IMAGE)]
    assert (rig.entry["state"], rig.entry["detail"]) == ("staged", "AC power cycle")
    assert rig.converge(mode="vet") == Outcome(change_due=True, awaits_power_cycle=True)

    rig.host.put(BOOT, "after a warm reboot")
    assert rig.converge(mode="vet") == rig.converge() == Outcome(awaits_power_cycle=True)
    assert rig.run.changes == []

    rig.bmc.activate()
    assert (rig.converge(), rig.entry["state"]) == (Outcome(), "active")
    assert (rig.converge(), rig.run.changes, rig.posts) == (Outcome(), [], 1)


def test_a_new_version_in_the_same_boot_is_still_only_staged(rig):
    rig.converge()
    rig.bmc.activate()
    assert rig.converge(reflash=True) == Outcome(awaits_power_cycle=True)


def test_a_new_version_after_a_flash_with_no_known_end_is_only_staged(rig):
    rig.bmc.pushes = [lambda: rig.bmc.activate() or "hang up"]
    assert (rig.converge(), rig.entry["state"], rig.posts) == (STAGED, "staged", 1)


def reports_early(rig, resolution="AC power cycle"):
    rig.bmc.polls = [lambda: rig.bmc.activate() or task("Completed", "OK", {**AWAIT, "Resolution": resolution})]


def last_reset(rig, cause):
    rig.bmc.overrides["/redfish/v1/Systems/system"] = (200, {"SerialNumber": SERIAL, "LastResetCause": cause})


@pytest.mark.parametrize("how", ["at once", "later in that boot", "unseen", "with no known end", "for one part"])
def test_a_version_that_shows_early_is_not_active_after_a_warm_reboot(rig, how):
    if how == "at once":
        reports_early(rig)
    elif how == "unseen":
        rig.bmc.polls = [lambda: rig.bmc.overrides.update({INVENTORY: "hang up"}) or task("Completed", "OK", AWAIT)]
    elif how == "for one part":
        rig.bmc.polls = [lambda: rig.bmc.versions.update(HGX_FW_GPU_SXM_1=NEW) or task("Completed", "OK", AWAIT)]
    elif how == "with no known end":
        rig.bmc.pushes = [lambda: rig.bmc.activate() or "hang up"]
    assert rig.converge().awaits_power_cycle
    rig.bmc.overrides.clear()
    rig.bmc.activate()
    if how == "later in that boot":
        rig.converge()
    assert rig.converge(mode="vet").change_due

    rig.host.put(BOOT, "warm")
    assert rig.converge(mode="vet") == rig.converge() == Outcome(awaits_power_cycle=True)
    assert (rig.entry["state"], rig.posts, rig.run.changes) == ("staged", 1, [])
    assert "power_cycled_boots" in rig.run.notes[0]["reason"]


@pytest.mark.parametrize(
    ("resolution", "state"),
    [
        ("System reboot or AC power cycle", "active"),
        ("DC power cycle or AC power cycle", "staged"),
        ("System reboot; AC power cycle", "staged"),
        ("Cold reboot", "staged"),
    ],
)
def test_a_reboot_is_enough_only_if_the_device_said_so(rig, resolution, state):
    reports_early(rig, resolution)
    rig.converge()
    rig.host.put(BOOT, "warm")
    rig.converge()
    assert rig.entry["state"] == state


def test_the_operator_confirms_one_power_cycle_and_no_later_one(rig):
    reports_early(rig)
    rig.converge()
    left = {"power_cycled_boots": ["first", "COLD"]}
    assert rig.converge(**left).awaits_power_cycle
    rig.host.put(BOOT, "cold")
    assert (rig.converge(**left), rig.entry["state"]) == (Outcome(), "active")

    rig.bmc.versions["HGX_FW_GPU_SXM_1"] = OLD
    assert rig.converge(**left) == STAGED
    assert rig.converge(**left).awaits_power_cycle
    rig.host.put(BOOT, "warm")
    assert (rig.converge(**left), rig.entry["state"]) == (Outcome(awaits_power_cycle=True), "staged")


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [
        ("OSSoftRestart", "PowerRestorePolicy", "active"),
        ("PowerButtonPress", "OSSoftRestart", "staged"),
        ("OSSoftRestart", "ManagementCommand", "staged"),
        ("PowerRestorePolicy", "PowerRestorePolicy", "staged"),
        (None, "PowerRestorePolicy", "staged"),
    ],
)
def test_the_bmc_shows_a_power_cycle(rig, before, after, state):
    reports_early(rig)
    last_reset(rig, before)
    rig.converge()
    last_reset(rig, after)
    rig.host.put(BOOT, "second")
    rig.converge()
    assert rig.entry["state"] == state


def test_reflash_sends_again_what_did_not_become_active(rig):
    rig.converge()
    assert (rig.converge(reflash=True), rig.posts) == (STAGED, 2)


def test_a_completed_task_is_active_only_once_the_inventory_agrees(rig):
    rig.bmc.polls = [task("Completed")]
    assert rig.converge() == STAGED
    rig.bmc.polls = [lambda: rig.bmc.activate() or task("Completed")]
    assert (rig.converge(reflash=True), rig.entry["state"]) == (Outcome(flashed=True), "active")


@needs_public_data
def test_nvidias_sample_of_a_task(rig):
    sample = json.loads((PUBLIC / "redfish/redfish_task_nvidia_completed.json").read_text())
    rig.bmc.polls = [(200, {**sample, "StartTime": "then"})]
    assert (rig.converge(), rig.entry["detail"]) == (STAGED, "DC power cycle or AC power cycle")


def test_a_busy_bmc_is_waited_for_as_long_as_it_asks(rig):
    rig.bmc.pushes[:0] = [BUSY, BUSY]
    assert (rig.converge(), rig.clock.now, len(rig.bmc.uploads)) == (STAGED, 60, 1)


@pytest.mark.parametrize("busy", [BUSY, IN_PROGRESS])
def test_a_bmc_that_stays_busy_keeps_the_host_flashing_until_its_list_shows_no_task(rig, busy):
    rig.bmc.pushes.insert(0, lambda: rig.bmc.tasks.update({7: [task("Running")]}) or busy)
    assert "still busy after 100 s" in rig.refusal()
    assert (firmware.in_state(rig.host, "flashing"), rig.posts) == (["hgx"], 1)
    assert "Tasks/7" in rig.refusal(mode="settle", reflash=True, finished=[firmware.record_id(rig.entry)])
    rig.bmc.tasks[7] = [task("Completed")]
    assert (rig.converge("settle"), rig.entry["state"], rig.posts) == (Outcome(change_due=True), "deferred", 1)
    assert rig.converge() == STAGED


def test_nvidias_busy_answer_is_waited_out(rig):
    rig.bmc.pushes[:0] = [IN_PROGRESS, IN_PROGRESS]
    assert (rig.converge(), rig.posts) == (STAGED, 3)


def test_a_bmc_may_say_that_it_is_busy_before_it_has_read_the_bundle(rig):
    rig.bundle.write_bytes(bytes(16 << 20))
    rig.bmc.pushes, rig.bmc.reads_refused_uploads = [BUSY], False
    assert "still busy" in rig.refusal(timeout=1)


def test_a_job_that_starts_while_the_bmc_is_busy_defers_the_flash(rig):
    rig.bmc.pushes.insert(0, lambda: rig.start_job() or BUSY)
    assert (rig.converge(), rig.entry["state"], rig.bmc.uploads) == (Outcome(change_due=True), "flashing", [])
    assert (rig.converge("settle").change_due, rig.entry["state"]) == (True, "deferred")


def test_nothing_is_sent_for_a_busy_host_or_out_of_order(rig):
    assert rig.converge(after="an earlier bundle").change_due
    rig.start_job()
    assert (rig.converge(), rig.entry["state"], rig.posts) == (Outcome(change_due=True), "deferred", 0)
    assert "train" in rig.run.notes[0]["reason"]


def test_a_slow_task_is_followed_through_silence_and_errors(rig):
    rig.bmc.polls[:0] = [task("New"), task("Running"), "hang up", (500,), BUSY, task("Suspended"), task("Running")]
    assert (rig.converge(), rig.posts, rig.bmc.requests.count(f"GET {TASK}")) == (STAGED, 1, 8)


def test_a_task_that_outlasts_the_run_is_followed_by_the_next_one_and_not_sent_again(rig):
    rig.bmc.polls = [task("Running", PercentComplete=40)]
    assert "is Running, at 40%. Leave the power on" in rig.refusal()
    assert (rig.entry["state"], rig.converge(mode="vet").change_due) == ("flashing", True)
    assert "is Running" in rig.refusal(sha256="b" * 64)
    rig.bmc.polls = [task("Completed", "OK", AWAIT)]
    rig.start_job()
    assert (rig.converge(), rig.posts) == (STAGED, 1)


def test_a_monitor_is_followed_where_the_bmc_names_no_task(rig):
    rig.bmc.pushes = [(202, None, {"Location": f"{rig.bmc.settings['url']}{TASK}/Monitor"})]
    rig.bmc.polls = [(202,), (204,)]
    assert (rig.converge(), rig.bmc.polls) == (STAGED, [(204,)])


@pytest.mark.parametrize(
    ("poll", "cause"),
    [
        (
            task("Exception", "Critical", {"Message": "Verification failed", "Severity": "Critical"}),
            "Verification failed",
        ),
        (task("Killed"), "Killed"),
        (task("Completed", "Warning"), "Completed, Warning"),
        (task("Completed", "OK", {"Message": "GPU 2 failed", "MessageSeverity": "Critical"}, AWAIT), "GPU 2 failed"),
        ((400, {"error": {"@Message.ExtendedInfo": [{"Message": "Bad image"}]}}), "Bad image"),
        ((404,), "is gone"),
        (task("Completed", StartTime="another task with its number"), "is gone"),
    ],
)
def test_a_failed_task_is_recorded_and_repeated_only_on_request(rig, poll, cause):
    rig.bmc.polls = [poll]
    assert cause in rig.refusal()
    assert (rig.entry["state"], cause in rig.entry["detail"]) == ("failed", True)
    assert firmware.in_state(rig.host, "staged") == ["hgx"]
    rig.bmc.polls = [task("Completed", "OK", AWAIT)]
    assert all("gpu_firmware_reflash=true" in rig.refusal(mode=mode) for mode in ("vet", "flash"))
    assert (rig.converge("settle", reflash=True).flashed, rig.posts) == (False, 1)
    assert rig.converge(reflash=True) == STAGED


@pytest.mark.parametrize(
    ("push", "cause", "staged"),
    [
        ((413,), "refused hgx with status 413", []),
        ((307, None, {"Location": "/elsewhere"}), "status 307", []),
        ("hang up", "No task is running", ["hgx"]),
        ((202,), "named no task", ["hgx"]),
    ],
)
def test_an_upload_that_fails_is_not_repeated(rig, push, cause, staged):
    rig.bmc.pushes = [push]
    assert cause in rig.refusal()
    assert cause in rig.refusal()
    assert (rig.posts, rig.entry["state"], firmware.in_state(rig.host, "staged")) == (1, "failed", staged)


@pytest.mark.parametrize("mode", ["settle", "confirm"])
def test_only_the_flash_mode_uploads(rig, mode):
    assert rig.converge(mode, disruption="always", reflash=True) == Outcome(change_due=True)
    assert (rig.posts, rig.entry["state"], "upgrade" in rig.run.notes[0]["reason"]) == (0, "deferred", True)


@pytest.mark.parametrize("reply", ["hang up", (502,), (500,), (202,)])
def test_after_a_lost_reply_the_new_task_is_found_and_followed(rig, reply):
    rig.bmc.tasks[1] = [task("Exception", "Critical")]
    rig.bmc.pushes = [lambda: rig.bmc.tasks.update({2: [task("Running")]}) or reply]
    assert "Tasks/2" in rig.refusal()
    assert "Leave the power on" in rig.refusal(reflash=True, disruption="always")
    assert firmware.in_state(rig.host, "flashing") == ["hgx"]
    rig.bmc.tasks[2] = [task("Completed", "OK", AWAIT)]
    assert (rig.converge("settle"), rig.entry["detail"], rig.posts) == (STAGED, "AC power cycle", 1)


def test_an_upload_that_another_run_may_still_be_sending_is_waited_for(rig):
    entry = {"sha256": "a" * 64, "state": "flashing", "detail": "begun", "began": 0, "tasks_before": []}
    recording.store(Enforcement(rig.host), "hgx", entry, {})
    sleep = rig.clock.sleep

    def later(seconds):
        sleep(seconds)
        if rig.clock.now > 300:
            rig.bmc.tasks[0] = [task("Completed", "OK", AWAIT)]

    rig.clock.sleep = later
    assert (rig.converge(timeout=3600), rig.posts) == (STAGED, 0)


def test_a_record_of_the_first_release_with_no_task_waits_for_the_list(rig):
    entry = {"sha256": "a" * 64, "state": "flashing", "detail": "a run began it, and did not see it end"}
    rig.host.put(firmware.PATH, json.dumps({"schema_version": 1, "updates": {"hgx": entry}}))
    rig.bmc.tasks[3] = [task("Running")]
    assert "Tasks/3" in rig.refusal()
    assert (rig.entry, rig.posts) == (entry, 0)
    rig.bmc.tasks[3] = [task("Completed")]
    assert "No task is running" in rig.refusal(mode="settle")
    assert rig.converge(reflash=True) == STAGED


@pytest.mark.parametrize("trouble", ["no list", "silent", "another host's", "a new password"])
def test_a_flash_whose_end_nothing_shows_stays_flashing_until_the_operator_vouches_for_it(rig, trouble):
    rig.bmc.tasks, rig.bmc.pushes, given = None, ["hang up"], {}
    rig.refusal()
    if trouble == "silent":
        rig.bmc.overrides["/redfish/v1/Systems"] = "hang up"
    elif trouble == "another host's":
        rig.bmc.tasks = {}
        rig.host.put("/sys/class/dmi/id/product_serial", "SRV0002")
    elif trouble == "a new password":
        given = {"bmc": {"password": "old"}}
    (advised,) = re.findall(r"gpu_firmware_finished=(\S+)", rig.refusal(finished=["id-000000000000"], **given))
    assert (firmware.in_state(rig.host, "flashing"), rig.posts) == (["hgx"], 1)
    if trouble == "no list":
        rig.converge("settle", finished=[advised])
        rig.refusal(finished=[advised], reflash=True)
        assert advised not in rig.refusal(finished=[advised])
        assert (rig.entry["state"], rig.posts) == ("flashing", 2)
    else:
        rig.refusal(mode="settle", finished=[advised], **given)
        assert (rig.entry["state"], rig.posts) == ("failed", 1)


@pytest.mark.parametrize("is_due", [True, False])
def test_somebody_elses_task_is_waited_for_before_an_upload_or_a_reboot(rig, is_due):
    if not is_due:
        rig.bmc.activate()
    rig.bmc.tasks = {1: [task("Running", Payload={"TargetUri": "/redfish/v1/Managers/bmc/LogServices/Dump"})]}
    rig.bmc.tasks[2] = [task("Running", Payload={"TargetUri": PUSH})]
    assert "Tasks/2" in rig.refusal()
    assert (firmware.in_state(rig.host, "flashing"), rig.posts) == (["hgx"], 0)
    rig.bmc.tasks[2].append(task("Completed"))
    assert rig.converge() == (STAGED if is_due else Outcome())


def test_a_task_that_starts_another_has_not_ended(rig):
    rig.bmc.polls = [lambda: rig.bmc.tasks.update({1: [task("Running")]}) or task("Exception", "Critical")]
    assert "Tasks/1" in rig.refusal()
    assert rig.entry["state"] == "flashing"


def test_nothing_is_uploaded_beside_another_updates_flash_or_another_run(rig):
    rig.bmc.polls = [task("Running")]
    rig.refusal(name="other")
    assert (rig.converge(disruption="always"), rig.posts) == (Outcome(change_due=True), 1)
    with pytest.raises(Refused, match="another run has changed"):
        recording.store_if_idle(rig.run, "other", {"state": "flashing"}, {})
    with recording.only_run(rig.host):
        assert "another run is still" in rig.refusal(name="third")


@pytest.mark.parametrize("showed_as", ["active", "staged"])
def test_a_version_that_goes_back_at_the_reboot_is_a_failure(rig, showed_as):
    rig.bmc.polls = [lambda: rig.bmc.activate() or task("Completed", "OK", *[AWAIT] * (showed_as == "staged"))]
    rig.converge()
    assert rig.entry["state"] == showed_as
    rig.host.put(BOOT, "second")
    rig.bmc.versions["HGX_FW_GPU_SXM_2"] = OLD
    assert "went back" in rig.refusal(mode="confirm")
    assert "went back" in rig.refusal(mode="vet")
    assert (rig.entry["state"], rig.posts) == ("failed", 1)


def test_staged_firmware_is_remembered_when_the_policy_moves_on(rig):
    rig.converge()
    assert rig.converge("settle", sha256="b" * 64).change_due
    back = {"components": [{"id": "HGX_FW_GPU_SXM_1", "version": OLD}]}
    assert rig.converge("settle", sha256="b" * 64, bmc=back).awaits_power_cycle
    rig.bmc.pushes = [(413,)]
    rig.refusal(sha256="b" * 64)
    assert firmware.in_state(rig.host, "staged") == ["hgx"]


def test_a_flash_that_the_policy_no_longer_lists_is_reported_until_the_operator_vouches_for_it(rig):
    rig.bmc.polls = [task("Running")]
    rig.refusal()
    for state in ("flashing", "staged"):
        run = Enforcement(rig.host)
        assert recording.tidy(run, {}, [], only_look=False) == ["hgx"] * (state == "flashing")
        assert firmware.in_state(rig.host, state) == ["hgx"]
        recording.tidy(run, {}, re.findall(r"gpu_firmware_finished=(\S+)", run.notes[0]["reason"]), only_look=False)
    assert firmware.read(rig.host) == {}


def test_a_board_behind_another_bmc_needs_a_target(rig):
    rig.bmc.versions["HostBMC_0"] = "24.09.17"
    assert "Set redfish.targets" in rig.refusal(mode="vet")
    assert "Set redfish.targets" in rig.refusal()
    assert (rig.converge(bmc={"targets": [f"{INVENTORY}/HGX_0"]}), rig.posts) == (STAGED, 1)


def test_openbmcs_own_service_takes_no_force_and_one_target(rig):
    rig.bmc.is_upstream = True
    assert "one target at most" in rig.refusal(bmc={"targets": [f"{INVENTORY}/a", f"{INVENTORY}/b"]})
    assert rig.converge(allow_downgrade=True, reflash=True) == STAGED
    assert [parameters for parameters, _image in rig.bmc.uploads] == [{"Targets": []}]


@pytest.mark.parametrize(("offered", "sent"), [(["Immediate"], None), (["Immediate", "OnReset"], "OnReset")])
def test_a_bmc_is_asked_not_to_reset_the_host_if_it_offers_that(rig, offered, sent):
    rig.bmc.service[bmc_update.APPLY_TIMES] = {"SupportedValues": offered}
    rig.converge()
    assert rig.bmc.uploads[0][0].get("@Redfish.OperationApplyTime") == sent


SCHEDULED = task("Starting", Oem={"Dell": {"JobState": "Scheduled"}})


@pytest.mark.parametrize(
    ("polls", "awaited"),
    [
        ([SCHEDULED], "a reboot"),
        ([SCHEDULED, task("Running"), task("Completed", "OK", AWAIT)], "AC power cycle"),
        (
            [task("UserIntervention", "OK", {"Message": "A virtual AC cycle."}, PercentComplete=100)],
            "A virtual AC cycle",
        ),
    ],
)
def test_an_idrac_job_that_waits_for_a_restart_is_staged(rig, polls, awaited):
    rig.bmc.overrides["/redfish/v1/Systems/system"] = (200, {"SKU": SERIAL, "Manufacturer": "Dell Inc."})
    rig.bmc.polls = polls
    assert (rig.converge(), rig.entry["detail"]) == (STAGED, awaited)
    assert rig.bmc.uploads[0][0]["@Redfish.OperationApplyTime"] == "OnReset"


@pytest.mark.parametrize(
    ("told", "is_own"),
    [
        ("12345678-9abc-def0-1234-56789abcdef0", True),
        ("78563412-BC9A-F0DE-1234-56789ABCDEF0", True),
        ("00000000-0000-0000-0000-000000000000", True),
        ("12345678-9abc-def0-1234-56789abcdef1", False),
    ],
)
def test_sleds_that_share_a_serial_number_are_told_apart_by_their_uuids(rig, told, is_own):
    rig.host.put("/sys/class/dmi/id/product_uuid", "12345678-9abc-def0-1234-56789abcdef0\n")
    rig.bmc.overrides["/redfish/v1/Systems/system"] = (200, {"SerialNumber": SERIAL, "UUID": told})
    assert rig.converge() == STAGED if is_own else "Correct redfish.url" in rig.refusal()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"schema_version": 99, "updates": {}}', "another release"),
        ('{"schema_version": 1, "updates": [1]}', "damaged"),
    ],
)
def test_a_record_that_is_not_understood_is_refused(rig, text, cause):
    rig.host.put(firmware.PATH, text)
    with pytest.raises(Unreadable, match=cause):
        rig.converge()
    assert rig.posts == 0


def test_the_password_goes_to_no_other_address(rig, pem):
    with serving(pem) as other:
        rig.bmc.service["MultipartHttpPushUri"] = other.settings["url"] + PUSH
        assert (rig.converge(), other.requests, rig.posts) == (STAGED, [], 1)


def test_tls_is_verified_before_any_request(rig):
    assert "is not trusted" in rig.refusal(bmc={"ca_file": ""})
    assert "mismatch" in rig.refusal(bmc={"url": rig.bmc.settings["url"].replace("127.0.0.1", "localhost")})
    assert "redfish.ca_file" in rig.refusal(bmc={"ca_file": str(rig.bundle)})
    assert rig.bmc.requests == []


def test_a_wrong_password_is_tried_once(rig):
    assert "refused the account" in rig.refusal(bmc={"password": "old"})
    assert len(rig.bmc.requests) == 1


@pytest.mark.parametrize("serial", ["SRV0002", "Default string", ""])
def test_another_hosts_bmc_is_refused(rig, serial):
    rig.host.put("/sys/class/dmi/id/product_serial", serial)
    assert f"manages {SERIAL}" in rig.refusal()
    assert rig.posts == 0
    assert rig.converge(bmc={"system_serial": SERIAL}) == STAGED


def test_a_downgrade_must_be_asked_for(rig):
    rig.bmc.activate()
    back = {"components": [{"id": "HGX_FW_GPU_SXM_1", "version": OLD}]}
    assert "would downgrade" in rig.refusal(bmc=back, mode="vet")
    rig.converge(bmc=back, allow_downgrade=True)
    assert [parameters for parameters, _image in rig.bmc.uploads] == [{"Targets": [], "ForceUpdate": True}]


@pytest.mark.parametrize(
    ("path", "reply", "cause"),
    [
        (
            INVENTORY,
            (200, {"Members": [{"@odata.id": f"{INVENTORY}/GPU0"}]}),
            "no component HGX_FW_GPU_SXM_*. It has GPU0",
        ),
        (f"{INVENTORY}/HGX_FW_GPU_SXM_2", (200, {"Version": None}), "no version for HGX_FW_GPU_SXM_2"),
        ("/redfish/v1/UpdateService", (200, {"HttpPushUri": "/FWUpdate"}), "no MultipartHttpPushUri"),
        ("/redfish/v1/UpdateService", (200, ["rubbish"]), "no Redfish resource"),
        ("/redfish/v1/UpdateService", "hang up", "did not answer"),
    ],
)
def test_a_bmc_that_cannot_confirm_an_update_gets_none(rig, path, reply, cause):
    rig.bmc.overrides[path] = reply
    assert cause in rig.refusal()
    assert (rig.posts, rig.entry) == (0, {})

"""What a hand-over erases and what it refuses. tests/live and tests/vm have the real programs."""

import json
import os
import shutil

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_handover import (
    enforce,
    gpus,
    scratch,
    state,
    temporary,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import firmware, incident, upgrade
from ansible_collections.gpusec.hardening.plugins.module_utils._core.volumes import opening
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_handover.policy import lasting_paths
from support.fakes import AMD_DEVICE, NVIDIA_DEVICE, default_policy, problems

MOUNTS = "1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /shared rw - lustre mds:/fs rw\n3 1 0:1 /srv /tmp/a/bound rw - ext4 /dev/a rw\n"
CONFIRMS = "echo GPU_RESET: Successfully reset GPU"
REQUEST = {
    **{
        name.removeprefix("gpusec_handover_"): value for name, value in default_policy().items() if "_handover_" in name
    },
    "verb": "clean",
    "host": "gpu1",
    "commands": dict.fromkeys(("drain", "reason", "resume", "idle"), ""),
    "tool_timeout": 5,
    "ready_timeout": 0,
    "modes": {},
    "volumes": [],
    "remote_folder": "",
    "lasting_paths": [],
}


@pytest.fixture
def host(host, monkeypatch):
    monkeypatch.setattr(gpus, "PAUSES", (0,))
    monkeypatch.setattr(os, "kill", lambda *_args: pytest.fail("a fake process was signalled"))
    host.put("/proc/self/mountinfo", MOUNTS)
    host.put("/tmp/secret")
    host.at("/tmp").chmod(0o1777)
    for program in ("rm", "env"):
        host.script(program, f'exec {program} "$@"')
    return host


def clean(host, **changes):
    return enforce.apply(Enforcement(host, busy_ignore=["nv-hostengine"]), {**REQUEST, **changes})


def random_volume(host, spec):
    if spec:
        host.put(opening.spec_path("scratch"), json.dumps({"schema_version": 1, "device": "/dev/b", **spec}))
    return {"volumes": [{"name": "scratch", "mount": "/scratch", "device": "/dev/b", "is_random": True}]}


def shared_folder(host):
    host.mkdir("/shared")
    host.at("/shared").chmod(0o1777)
    return {"temporary_folders": ["/tmp", "/shared"]}


def linked_folder(host):
    host.at("/link").symlink_to("tmp")
    return {"temporary_folders": ["/link"]}


def record_a_flash(host):
    host.put(firmware.PATH, firmware.with_entry(host, "hgx", {"sha256": "", "state": "flashing", "detail": ""}))


REFUSALS = {
    "holds /dev/nvidia0": lambda h: h.process(9, "python", holds=["/dev/nvidia0"]),
    "container cccccccccccc is running": lambda h: h.process(9, "python", cgroup=f"/docker-{'c' * 64}.scope"),
    "may still be flashing": record_a_flash,
    "PBS (pbs_mom) may start a job": lambda h: h.process(9, "pbs_mom"),
    "another release of the collection": lambda h: h.put(state.PATH, json.dumps({**state.NEW, "schema_version": 99})),
    "cannot be told": lambda h: h.process(9, "python") or h.spoil("/proc/9/fd"),
    "contained for an incident": lambda h: h.put(incident.PATH, incident.changed(h)),
    "An upgrade is unfinished": lambda h: h.put(upgrade.PATH, json.dumps(upgrade.NEW)),
    "Processes are left: sshd": lambda h: h.process(9, "sshd", uid=2001),
    "Processes are left: bash": lambda h: h.process(9, "bash", uid=61234, cgroup="/user.slice/user-61234.slice"),
    "munged (9, 1005) runs in a service": lambda h: (
        h.process(9, "munged", uid=1005, cgroup="/system.slice/munge.service") or {"kill_leftovers": True}
    ),
    "is on lustre": shared_folder,
    "leads through a link": linked_folder,
    "is not a temporary folder": lambda h: h.mkdir("/data") or {"temporary_folders": ["/tmp", "/data"]},
    "harden has not made it": lambda h: random_volume(h, None),
    "it has a lasting one": lambda h: random_volume(h, {"is_random": False}),
    "nv-hostengine (9) holds one": lambda h: h.load("h100") or h.process(9, "nv-hostengine", holds=["/dev/nvidiactl"]),
    "without amd-smi": lambda h: h.load("mi300x"),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_comes_before_any_change(host, cause):
    changes, record = REFUSALS[cause](host) or {}, host.read(state.PATH)
    said = clean(host, **changes)
    assert (said["outcome"], cause in said["cause"]) == ("refused", True), said
    assert (host.exists("/tmp/secret"), host.read(state.PATH)) == (True, record)


def test_only_volumes_with_a_random_key_are_scratch(host):
    lasting = [{"name": "models", "mount": "/srv", "device": "/dev/b", "is_random": False}]
    assert scratch.vet(host, lasting) == []
    assert clean(host, volumes=lasting)["left"] == ["the volume models, which is not scratch"]


def test_work_that_begins_meanwhile_stops_the_rest(host, monkeypatch):
    monkeypatch.setattr(gpus, "clean", lambda *_args: host.process(9, "python", holds=["/dev/nvidia0"]))
    said = clean(host)
    assert (said["outcome"], "busy" in said["cause"], host.exists("/tmp/secret")) == ("failed", True, True)
    assert state.read(host)


def test_a_sweep_spares_mounts_and_what_is_in_use_and_follows_no_link(host, monkeypatch):
    monkeypatch.setattr(temporary, "is_person", lambda _uid: False)
    kept = ["/srv/data", "/tmp/a/bound/data", "/tmp/b/open", "/tmp/ansible/payload", "/tmp/systemd-private-1/tmp/x"]
    for path in (*kept, "/tmp/a/beside", "/tmp/b/closed", "/tmp/-rf\n\udcff", "/tmp/.X11-unix/hidden"):
        host.put(path)
    host.at("/tmp/.X11-unix").chmod(0o1777)
    host.at("/tmp/link").symlink_to(host.at("/srv"))
    host.process(9, "daemon", holds=["/tmp/b/open"])
    said = temporary.clear(Enforcement(host), "/tmp", REQUEST["keep_files"], ["/tmp/ansible"])
    left = {
        os.path.join(folder, name)[len(host.root) :] for folder, _, names in os.walk(host.at("/tmp")) for name in names
    }
    assert (left, host.exists("/srv/data"), host.exists("/tmp/.X11-unix")) == (set(kept[1:]), True, True)
    assert said == "removed 6 entries; kept the mount /tmp/a/bound, a file in use (1)"


def test_a_file_that_stays_is_a_failure(host):
    host.script("rm", "exit 0")
    with pytest.raises(Refused, match="1 entries of /tmp could not be removed"):
        temporary.clear(Enforcement(host), "/tmp", [], [])


def test_a_failed_reset_starts_the_services_their_dependants_and_the_collector_again(host):
    host.load("h100")
    host.mkdir("/run/systemd/system")
    host.put("/etc/systemd/system/gpusec-telemetry.service")
    host.script("systemctl", f'echo "$*" >> {host.bin}/systemctl.calls; case "$*" in show*dcgm*) echo a.service; esac')
    host.process(9, "nv-hostengine", holds=["/dev/nvidiactl"], cgroup="/system.slice/nvidia-dcgm.service")
    said, units = clean(host), "a.service gpusec-telemetry.timer nvidia-dcgm.service"
    assert (said["outcome"], "--gpu-reset` exited 2" in said["cause"]) == ("failed", True)
    assert host.calls("systemctl")[-3:] == [f"stop -- {units}", "stop -- gpusec-telemetry.service", f"start -- {units}"]


def test_a_daemon_that_does_not_come_back_is_a_failure(host, monkeypatch):
    host.process(9, "containerd")
    monkeypatch.setattr(gpus, "clean", lambda *_args: host.delete("/proc/9"))
    assert "containerd ran before" in clean(host)["cause"]


def test_lasting_data_in_a_temporary_folder_is_spared(host):
    policy = {
        "auditd_policy_model_dirs": ["/tmp/deep/models/", "/scratch/models"],
        "luks_protected_paths": ["/tmp"],
        "luks_volumes": [{"mount": "/scratch", "unlock": ["random"]}],
    }
    host.put("/tmp/deep/models/weights")
    said = clean(host, lasting_paths=lasting_paths(policy))
    assert (host.exists("/tmp/deep/models/weights"), host.exists("/tmp/secret")) == (True, False)
    assert said["left"] == ["/tmp/deep/models, which the policy names for lasting data"]
    clean(host, lasting_paths=["/tmp"])
    assert host.exists("/tmp/deep/models/weights")


def test_services_that_a_killed_run_stopped_are_started_by_the_next(host):
    host.put(state.PATH, state.changed(host, stopped=["a.service"]))
    host.tool("systemctl", {"start -- a.service": ""})
    assert (clean(host)["outcome"], host.calls("systemctl")) == ("cleaned", ["start -- a.service"])


def test_a_gpu_that_is_gone_after_its_reset_is_a_failure(host):
    host.load("mi300x")
    host.script(
        "amd-smi", f'[ "$*" = "reset --gpureset --gpu 0000:c1:00.0" ] && rm -r {host.path(AMD_DEVICE)}; {CONFIRMS}'
    )
    assert clean(host)["cause"] == "GPUs: After the reset, GPU 0000:c1:00.0 is gone."


@pytest.mark.parametrize("says", ["GPU_RESET: Failed to reset GPU", "[AMDSMI_STATUS_BUSY] Unable to reset GPU", ""])
def test_a_reset_that_amd_smi_does_not_confirm_has_failed(host, says):
    host.load("mi300x")
    host.script("amd-smi", f"echo '{says}'")
    said = clean(host)
    assert (said["outcome"], f"did not confirm the reset: {says}" in said["cause"]) == ("failed", True)


@pytest.mark.parametrize(("hives", "resets"), [(("7", "7"), 1), (("7", "8"), 2), (("0", "0"), 2)])
def test_each_hive_is_reset_once(host, hives, resets):
    host.load("mi300x")
    second = AMD_DEVICE.replace("c1", "c2")
    shutil.copytree(host.at(AMD_DEVICE), host.at(second))
    for device, hive in zip((AMD_DEVICE, second), hives):
        host.put(f"{device}/xgmi_hive_info/xgmi_hive_id", f"{hive}\n")
    host.script("amd-smi", f'case "$1" in reset) echo "$*" >> {host.bin}/amd-smi.calls; {CONFIRMS}; esac')
    assert (clean(host)["outcome"], len(host.calls("amd-smi"))) == ("cleaned", resets)


def test_a_flash_that_begins_while_the_services_stop_holds_the_reset(host, monkeypatch):
    host.load("h100")
    monkeypatch.setattr(gpus.services, "_with_dependants", lambda *_args: record_a_flash(host) or [])
    assert "No GPU is reset while" in clean(host)["cause"]
    assert "--gpu-reset" not in host.calls("nvidia-smi")


def test_a_node_that_the_sites_commands_show_drained_is_cleaned(host):
    host.process(9, "pbs_mom")
    host.script("sh", 'exec sh "$@"')
    commands = {"drain": "true", "resume": "true", "reason": "echo next tenant", "idle": "true"}
    assert clean(host, commands=commands)["outcome"] == "cleaned"


@pytest.mark.parametrize(
    ("runtime", "path"),
    [
        ("docker", "/var/lib/docker/volumes/weights/_data/a"),
        ("docker", "/var/lib/docker/100000.100000/containers/abc/config.v2.json"),
        ("containerd", "/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256/abc"),
        ("podman", "/var/lib/containers/storage/overlay-images/abc/manifest"),
    ],
)
def test_the_data_of_a_runtime_that_does_not_run_is_found(host, runtime, path):
    for empty in ("/var/lib/docker/volumes/metadata.db", "/var/lib/containers/storage/overlay-images/images.lock"):
        host.put(empty)
    assert clean(host)["data_left"] == {}
    host.put(path)
    assert list(clean(host)["data_left"]) == [runtime]


def test_amd_is_cleaned_partition_by_partition_and_a_guests_gpu_is_left(host):
    host.load("mi300x")
    host.put(f"{AMD_DEVICE}/enforce_isolation", "0 0 0\n")
    host.put(f"{AMD_DEVICE}/run_cleaner_shader")
    for name, content in {"vendor": "0x10de", "class": "0x030200", "uevent": "DRIVER=vfio-pci"}.items():
        host.put(f"{NVIDIA_DEVICE}/{name}", content)
    run = Enforcement(host)
    said = enforce.apply(run, dict(REQUEST))
    assert (said["outcome"], said["ran_cleaner_shader"], "passed through" in said["left"][0]) == ("cleaned", True, True)
    assert (sum("cleaner shader" in each for each in run.changes), host.read(f"{AMD_DEVICE}/run_cleaner_shader")) == (
        3,
        "2\n",
    )


@pytest.mark.parametrize("folder", ["/", "//", "/tmp/..", "/home/", "/etc/ssh", "tmp", "/srv/models"])
def test_a_folder_that_is_not_temporary_is_refused(folder):
    (problem,) = problems(gpusec_handover_temporary_folders=[folder], auditd_policy_model_dirs=["/srv/models"])
    assert problem.startswith("gpusec_handover_temporary_folders")

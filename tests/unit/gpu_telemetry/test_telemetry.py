import json
import subprocess
import sys
import time

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_firmware import recording
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_telemetry import (
    collector,
    enforce,
    events,
    holders,
    metrics,
    paths,
)
from ansible_collections.gpusec.hardening.plugins.module_utils._core import busy, processes
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement, Refused
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu import nvidia_smi, pause
from ansible_collections.gpusec.hardening.plugins.module_utils._core.gpu.modes import set_nvidia_modes
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Unreadable
from ansible_collections.gpusec.hardening.plugins.module_utils._core.programs import install_program
from ansible_collections.gpusec.hardening.plugins.plugin_utils._ansible.role import own_settings
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_telemetry import policy as telemetry
from support.fakes import (
    AMD_DEVICE,
    NVIDIA_DEVICE,
    PUBLIC,
    capture,
    default_policy,
    needs_public_data,
    problems,
    role_run,
)
from unit.gpu_telemetry.cases import enable_an_exporter

PYTHON = sys.executable
QUERY = capture("h100")["cmd"]["query.xml"]
NVIDIA, AMD = "0000:00:06.0", "0000:c1:00.0"
SETTINGS = {
    **telemetry.collector_settings(default_policy()),
    "accounts": {"ann": "person", "awx": "service", "rescue": "break_glass"},
    "has_roster": True,
}
AMD_FILES = {
    "gpu_busy_percent": "87",
    "mem_info_vram_used": "1000",
    "mem_info_vram_total": "206141652992",
    "hwmon/hwmon4/temp2_input": "61000",
    "hwmon/hwmon4/power1_input": "612000000",
    "hwmon/hwmon4/power1_cap": "750000000",
    "ras/umc_err_count": "ue: 1\nce: 7\nde: 0",
    "drm/renderD128/dev": "226:128",
}


def journal(host, *messages, transport="syslog"):
    entries = [
        {"__CURSOR": f"c{index}", "__REALTIME_TIMESTAMP": "5000000", "_TRANSPORT": transport, "MESSAGE": message}
        for index, message in enumerate(messages)
    ]
    for name in ("syslog", "kernel"):
        (host.bin / name).write_text("".join(json.dumps(each) + "\n" for each in entries if name == transport))
    answer = 'case "$*" in *=kernel) cat kernel;; *) cat syslog;; esac'
    host.script("journalctl", f'cd {host.bin}; echo "$*" >> journalctl.calls; {answer}')


def on_the_gpu(host, *pids, utilization=90):
    listed = "".join(f"<process_info><pid>{pid}</pid></process_info>" for pid in pids)
    host.nvidia_smi(QUERY, ("<processes>", f"<processes>{listed}"), ("<gpu_util>0", f"<gpu_util>{utilization}"))


@pytest.fixture
def collect(host, monkeypatch):
    """Each call is one run, and gives a reader of its metrics."""
    host.load("h100")
    host.load("mi300x")
    for name, text in AMD_FILES.items():
        host.put(f"{AMD_DEVICE}/{name}", text + "\n")
    journal(host)
    monkeypatch.setattr(holders, "user_name", lambda uid: {0: "root", 1000: "ann", 1001: "eve"}.get(uid, str(uid)))
    state = {}

    def run(**settings):
        text, _problems = collector.collect(host, {**SETTINGS, **settings}, state)
        return lambda metric: {" ".join(labels.values()): value for labels, value in metrics.parse(text, metric)}

    return run


def test_both_vendors_come_out_in_base_units(host, collect):
    on_the_gpu(host)
    read = collect()
    assert read("gpu_utilization_ratio") == {NVIDIA: 0.9, AMD: 0.87}
    assert read("gpu_memory_total_bytes") == {NVIDIA: 81559 << 20, AMD: 206141652992}
    assert read("gpu_temperature_celsius") == {NVIDIA: 35, AMD: 61}
    assert read("gpu_power_watts") == {NVIDIA: 123.15, AMD: 612}
    assert read("gpu_power_limit_watts") == {NVIDIA: 700, AMD: 750}
    assert list(read("gpu_ecc_errors_total").values()) == [0, 0, 7, 1]
    versions = {f"{NVIDIA} vbios 96.00.DA.00.0C", f"{NVIDIA} driver 580.178.04", f"{AMD} vbios 113-M3000100-102"}
    assert versions <= read("gpu_firmware_info").keys()
    assert {*read("gpu_up").values(), *read("telemetry_source_up").values()} == {1}
    assert host.calls("nvidia-smi") == ["-q -x"]


@needs_public_data
def test_every_recorded_schema_gives_memory_and_temperature():
    found = {path.stem: nvidia_smi.parse_usage(path.read_text())[0] for path in PUBLIC.glob("nvidia-smi/*.xml")}
    assert all(gpu["memory_total"] > 2**32 and gpu["temperature"] > 0 for gpu in found.values())
    assert (found["telegraf-a10g"]["power"], found["telegraf-a10g"]["pids"]) == (25.58, [725])
    assert "utilization" not in found["telegraf-a100-sxm4-v12"]
    assert "ecc_corrected" not in found["telegraf-rtx-3060-v12"]


def test_an_older_schema_gives_its_power_and_no_figure_for_what_it_lacks():
    (gpu,) = nvidia_smi.parse_usage(
        """<nvidia_smi_log><driver_version>515.1</driver_version><attached_gpus>1</attached_gpus><gpu id="00000000:00:06.0">
        <fb_memory_usage><total>8192 MiB</total></fb_memory_usage><utilization><gpu_util>N/A</gpu_util></utilization>
        <ecc_errors><aggregate><dram_correctable>N/A</dram_correctable></aggregate></ecc_errors>
        <temperature><gpu_temp>41 C</gpu_temp></temperature><power_readings><power_draw>30.5 W</power_draw></power_readings>
        <processes><process_info><pid>77</pid></process_info></processes></gpu></nvidia_smi_log>"""
    )
    assert (gpu["memory_total"], gpu["temperature"], gpu["power"], gpu["pids"]) == (8 << 30, 41, 30.5, [77])
    assert not gpu.keys() & {"utilization", "ecc_corrected"}


def test_a_gpu_that_does_not_answer_is_down_and_has_no_figures(host, collect):
    host.script("nvidia-smi", "echo GPU is lost; exit 15")
    for name in AMD_FILES.keys() - {"mem_info_vram_used", "drm/renderD128/dev"}:
        host.spoil(f"{AMD_DEVICE}/{name}")
    read = collect()
    assert (read("gpu_up"), read("gpu_memory_used_bytes")) == ({NVIDIA: 0, AMD: 0}, {})
    assert read("telemetry_source_up") == {"gpus": 0, "processes": 1, "journal": 1}


def test_nvidia_smi_is_not_run_beside_a_stuck_one_or_without_its_driver(host, collect):
    host.script("nvidia-smi", "exit 15")
    collect()
    on_the_gpu(host)
    host.process(50, "nvidia-smi", cgroup=f"/system.slice/{paths.COLLECTOR}")
    assert (collect()("gpu_up")[NVIDIA], host.calls("nvidia-smi")) == (0, [])
    host.delete("/proc/50")
    assert collect()("gpu_up")[NVIDIA] == 1
    for path in ("/sys/module/nvidia", "/proc/driver/nvidia"):
        host.delete(path)
    assert (collect()("gpu_up")[NVIDIA], host.calls("nvidia-smi")) == (0, ["-q -x"])
    host.edit(f"{NVIDIA_DEVICE}/uevent", "DRIVER=nvidia", "DRIVER=vfio-pci")
    read = collect()
    assert (read("gpu_up"), read("telemetry_source_up")["gpus"]) == ({AMD: 1}, 1)


DOCKER = f"/system.slice/docker-{'c' * 64}.scope"
OWN_SLICE = "/user.slice/user-1001.slice/user@1001.service"


@pytest.mark.parametrize(
    ("name", "uid", "cgroup", "settings", "kind"),
    [
        ("python", 1000, "/", {}, "known"),
        ("python", 1001, "/", {}, "unknown"),
        ("python", 1001, "/", {"has_roster": False}, "known"),
        ("python", 0, "/", {"has_roster": False}, "unknown"),
        ("python", 1001, "/system.slice/slurmstepd.scope/job_7/step_0/user/task_0", {}, "job"),
        ("python", 1001, "/slurm/uid_1001/job_7/step_0", {}, "job"),
        ("python", 0, "/kubepods.slice/kubepods-pod1.slice", {"containers_are_jobs": False}, "job"),
        ("python", 0, DOCKER, {}, "job"),
        ("python", 0, DOCKER, {"containers_are_jobs": False}, "unknown"),
        ("python", 1001, f"{OWN_SLICE}/system.slice/slurmstepd.scope/job_7", {}, "unknown"),
        ("python", 1001, OWN_SLICE + DOCKER, {}, "unknown"),
        ("nvidia-persistenced", 0, "/", {}, None),
        ("nv-hostengine", 1001, "/", {}, "unknown"),
    ],
)
def test_a_holder_is_a_job_known_or_unknown(host, collect, name, uid, cgroup, settings, kind):
    host.process(60, name, uid, ["/dev/dri/renderD128"], cgroup)
    assert [labels.split()[2] for labels in collect(**settings)("gpu_holders")] == [kind] * bool(kind)


def test_nvidias_own_list_of_processes_wins_where_it_can_be_followed(host, collect):
    for pid, uid in ((60, 1000), (61, 1001)):
        host.process(pid, "python", uid, ["/dev/nvidia0"])
    host.put("/proc/61/comm", "python\n")
    on_the_gpu(host, 61)
    assert collect()("gpu_holders") == {f"{NVIDIA} eve unknown": 1}
    for pids in ([], [999]):
        on_the_gpu(host, *pids)
        assert len(collect()("gpu_holders")) == 2


def test_a_partitions_render_node_belongs_to_its_gpu(host, collect):
    properties = f"vendor_id 4098\nlocation_id {0xC103}\ndrm_render_minor 131\n"
    host.put("/sys/class/kfd/kfd/topology/nodes/5/properties", properties)
    host.process(60, "python", 1000, ["/dev/dri/renderD131"])
    assert collect()("gpu_holders") == {f"{AMD} ann known": 1}


def test_logins_and_driver_errors_add_up_across_runs(host, collect):
    journal(
        host,
        *(f"Accepted publickey for {user} from 10.0.0.1 port 1 ssh2" for user in ("ann", "awx", 'e"ve\\')),
        "pam_unix(login:session): session opened for user rescue(uid=1002) by LOGIN(uid=0)",
        "Invalid user Accepted publickey for root from x from 10.0.0.1 port 1",
        "Failed password for invalid user x from 10.0.0.1 port 1 ssh2",
        "NVRM: Xid (PCI:0000:00:06): 79, not from the kernel",
    )
    collect()
    journal(
        host,
        "NVRM: Xid (PCI:0000:00:06 GPU-I:05): 94, pid=1",
        list(b"NVRM: Xid (PCI:0000:00:06): 94, name=\xff\x1b"),
        "amdgpu 0000:c1:00.0: amdgpu: GPU reset begin!",
        None,
        transport="kernel",
    )
    read = collect()
    assert read("logins_total") == dict.fromkeys(("person", "service", "break_glass", "unlisted"), 1)
    assert read("login_failures_total") == {"": 1}
    assert read("last_login_timestamp_seconds") == {"break_glass rescue": 5, 'unlisted e\\"ve\\\\': 5}
    assert read("gpu_driver_errors_total") == {f"{NVIDIA} 94": 2, f"{AMD} reset": 1}
    assert ["--after-cursor=c6 " in call for call in host.calls("journalctl")] == [False, False, True, False]
    host.script("journalctl", "exit 1")
    read = collect()
    assert (read("telemetry_source_up")["journal"], read("login_failures_total")) == (0, {"": 1})


def test_a_storm_of_kernel_lines_shows_as_a_source_that_is_down(host, collect, monkeypatch):
    monkeypatch.setattr(events, "MOST_ENTRIES", 2)
    journal(host, "storm", "storm", transport="kernel")
    assert collect()("telemetry_source_up")["journal"] == 0


def test_the_gpus_are_left_alone_during_a_flash_or_a_change_of_mode(host, collect, monkeypatch):
    host.mkdir(paths.OUTPUT)
    host.put("/proc/stat", "btime 1000\n")
    run = Enforcement(host, disruption="always")
    recording.store_if_idle(run, "hgx", {"state": "flashing"}, {})
    read = collect()
    assert (read("gpu_up"), read("telemetry_source_up")["gpus"], host.calls("nvidia-smi")) == ({}, 1, [])
    monkeypatch.setattr(collector, "LONGEST_PAUSE_SECONDS", 0)
    assert collect()("telemetry_source_up")["gpus"] == 0
    recording.store(run, "hgx", {"state": "staged"}, {"state": "flashing"})
    assert collect()("gpu_up")[NVIDIA] == 1

    seen = []
    monkeypatch.setattr(run, "run", lambda _argv: seen.append(collect()("gpu_up")))
    set_nvidia_modes(run, {"mig": "enabled"})
    assert seen == [{}]
    host.timeout = 0.1
    with pause.collectors_turn(host), pytest.raises(Unreadable, match="still in use"):
        recording.store_if_idle(run, "hgx", {"state": "flashing"}, {"state": "staged"})


def test_the_copied_collector_needs_only_the_standard_library(host, collect, tmp_path):
    install_program(Enforcement(host), paths.PROGRAM, collector)
    host.edit(paths.PROGRAM, "main()", f"main({host.root!r})")
    host.edit(paths.PROGRAM, "/usr/local/lib", host.path("/usr/local/lib"))
    host.put(paths.SETTINGS, json.dumps({"schema_version": 1, **SETTINGS}))
    host.put(paths.STATE, "damaged")
    subprocess.run([PYTHON, "-I", "-S", host.path(paths.PROGRAM)], check=True, cwd=tmp_path)
    ((_labels, ran),) = metrics.parse(host.read(paths.METRICS), "telemetry_last_run_timestamp_seconds")
    assert time.time() - ran < 60


@pytest.mark.parametrize(("parent", "age", "is_work"), [("", 1, False), ("", 600, True), (OWN_SLICE, 1, True)])
def test_the_collectors_nvidia_smi_makes_the_host_busy_only_when_stuck(host, monkeypatch, parent, age, is_work):
    monkeypatch.setattr(processes.Process, "started", lambda _process: time.time() - age)
    host.process(50, "nvidia-smi", holds=["/dev/nvidia0"], cgroup=f"{parent}/system.slice/{paths.COLLECTOR}")
    assert bool(busy.running_work(host, [])) == is_work


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"gpu_telemetry_enabled": "yes"}, "needs gpusec_tls_ca_file"),
        ({"gpu_telemetry_address": "eth0"}, "IP addresses"),
        ({"gpu_telemetry_address": "fe80::1%a b"}, "IP addresses"),
        ({"gpu_telemetry_interval": "1"}, "from 15 to 240"),
        ({"gpu_telemetry_scrapers": ["*.example.org"]}, "Prometheus's certificate"),
        ({"gpu_telemetry_node_collectors": ["cpu --web.config.file="]}, "a collector's name"),
    ],
)
def test_bad_input_is_refused_with_its_fix(variables, words):
    (problem,) = problems(**variables)
    assert words in problem


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"port": 9400}, "Another program listens"), ({"scrapers": ["a"]}, "1.6 or later"), ({}, "refuses its arguments")],
)
def test_an_exporter_that_could_not_work_is_refused_before_any_change(host, changes, words):
    host.script("node_exporter", '[ "$1" = --version ] && echo node_exporter, version 1.5.0')
    host.put("/proc/net/tcp", "sl\n0: 00000000:24B8 00000000:0000 0A 0:0 0:0 0 0 0 99\n")
    host.put("/etc/gpusec/tls/current/host.key")
    run = role_run(host, "gpu_telemetry")
    with pytest.raises(Refused, match=words):
        enforce.apply(run, {**own_settings("gpu_telemetry", default_policy()), **changes})
    assert run.changes == []


@pytest.mark.parametrize(("port", "words"), [(9400, "Another program listens"), (9100, "The site has its own")])
def test_nothing_is_installed_or_masked_over_the_sites_own_exporter(host, port, words):
    host.put("/proc/net/tcp", "sl\n0: 00000000:24B8 00000000:0000 0A 0:0 0:0 0 0 0 99\n")
    host.put("/etc/systemd/system/prometheus-node-exporter.service", "[Service]")
    run = role_run(host, "gpu_telemetry")
    with pytest.raises(Refused, match=words):
        enforce.apply(run, {"remove": False, "address": "", "port": port})
    assert run.changes == []


@pytest.mark.parametrize("unit", ["prometheus-node-exporter.service", "node_exporter.service"])
@pytest.mark.parametrize(
    ("arguments", "address"),
    [
        ("", ""),
        ("", "192.0.2.1"),
        ("--web.listen-address=127.0.0.1:9100", ""),
        ("--web.listen-address :9101 --web.listen-address [::]:9100", "192.0.2.1"),
    ],
)
def test_a_stopped_exporter_that_would_take_the_port_at_boot_is_refused(host, unit, arguments, address):
    host.script("node_exporter", "echo node_exporter, version 1.9.0")
    host.put("/proc/net/tcp", "sl\n")
    host.put("/etc/gpusec/tls/current/host.key")
    enable_an_exporter(host, unit, arguments)
    run = role_run(host, "gpu_telemetry")
    with pytest.raises(Refused, match=f"port 9100 at the next boot. Run `systemctl disable {unit}`"):
        enforce.apply(run, {**own_settings("gpu_telemetry", default_policy()), "address": address})
    assert run.changes == []


@pytest.mark.parametrize(
    ("arguments", "is_masked"),
    [("--web.listen-address=:9101", False), ("--web.listen-address=[::1]:9100", False), ("", True)],
)
def test_an_exporter_that_is_elsewhere_or_masked_leaves_the_port_free(host, arguments, is_masked):
    host.put("/proc/net/tcp", "sl\n")
    enable_an_exporter(host, "node_exporter.service", arguments)
    if is_masked:
        host.put("/etc/systemd/system/node_exporter.service", "")
    run = role_run(host, "gpu_telemetry")
    enforce.apply(run, {"remove": False, "address": "192.0.2.1", "port": 9100})
    assert host.link("/etc/systemd/system/prometheus-node-exporter.service") == "/dev/null"


def test_the_exporters_arguments_follow_the_policy(host):
    policy = default_policy(gpu_telemetry_address="fd00::1", gpu_telemetry_node_collectors=["cpu", "textfile"])
    text = role_run(host, "gpu_telemetry", policy).text(paths.EXPORTER_ARGUMENTS, web_config_option="--web.config.file")
    assert text == (
        f"ARGUMENTS=--web.listen-address=[fd00::1]:{policy['gpu_telemetry_port']} --web.config.file={paths.WEB_CONFIG} "
        f"--collector.disable-defaults --collector.textfile --collector.cpu --collector.textfile.directory={paths.OUTPUT}\n"
    )

"""The cases for `promtool test rules`. Each changes one thing about an ordinary training run."""

import json

GPUS = ("0000:0a:00.0", "0000:0b:00.0")
# Samples are a minute apart. The job runs from minute 30 to 90 of 120, and dips at each checkpoint.
TRAINING = "0x29 " + "0.97x12 0.1 0.95x0 " * 4 + "0x30"
DURING_THE_JOB = "_x30 4x59 stale"


def named(metric, **labels):
    listed = ",".join(f'{name}="{value}"' for name, value in {"instance": "gpu1", "job": "gpusec", **labels}.items())
    return f"{metric if metric == 'up' else 'gpusec_' + metric}{{{listed}}}"


def first(metric, **labels):
    return named(metric, gpu=GPUS[0], **labels)


ORDINARY = {
    named("up"): "1x59 0x2 1x57",
    named("gpus", vendor="nvidia"): "2x120",
    named("telemetry_last_run_timestamp_seconds"): "0+60x120",
    named("telemetry_source_up", source="gpus"): "1x49 0 1x69",
    # Its owner logs in some times as it starts, mistypes once, and the controller audits the host meanwhile.
    named("logins_total", account="person"): "0x25 1+1x5 6x88",
    named("logins_total", account="service"): "0x27 10+10x5 60x86",
    named("login_failures_total"): "0x26 1x93",
    first("gpu_last_driver_error_timestamp_seconds", code="31"): "_x89 5340x30",
}
for gpu in GPUS:
    ORDINARY |= {
        named("gpu_up", gpu=gpu): "1x49 0 1x69",
        named("gpu_utilization_ratio", gpu=gpu): TRAINING,
        named("gpu_power_watts", gpu=gpu): "120x29 650x59 120x30",
        named("gpu_power_limit_watts", gpu=gpu): "700x120",
        named("gpu_holders", gpu=gpu, user="ann", kind="job"): DURING_THE_JOB,
        named("gpu_ecc_errors_total", gpu=gpu, kind="corrected"): "5000x59 5003x60",
        named("gpu_ecc_errors_total", gpu=gpu, kind="uncorrected"): "2x120",
        named("gpu_firmware_info", gpu=gpu, component="vbios", version="96.00.DA"): "1x49 stale 1x69",
    }
HOLDER = first("gpu_holders", user="ann", kind="job")
VBIOS = first("gpu_firmware_info", component="vbios", version="96.00.DA")
CASES = [
    ("an ordinary training run", None, {}),
    ("a known user outside a job", None, {HOLDER: None, HOLDER.replace('"job"}', '"known"}'): DURING_THE_JOB}),
    ("a scan of sshd while the load is steady", None, {named("login_failures_total"): "0x99 30+30x20"}),
    (
        "a job that starts during a scan that never stops",
        None,
        {
            named("login_failures_total"): "0+30x120",
            **{named("gpu_utilization_ratio", gpu=each): "0x79 1x9 0x30" for each in GPUS},
        },
    ),
    ("nobody holds a busy GPU", "GpuBusyUnaccounted", {HOLDER: None}),
    ("a stranger beside the job", "GpuBusyUnaccounted", {first("gpu_holders", user="www", kind="unknown"): "1x120"}),
    ("nobody holds a busy GPU in MIG mode", "GpuBusyUnaccounted", {HOLDER: None, first("gpu_utilization_ratio"): None}),
    ("a surge", "LoginSurgeWithGpuSpike", {named("login_failures_total"): "0x27 10+10x8 90x83"}),
    ("break-glass", "BreakGlassLogin", {named("last_login_timestamp_seconds", account="break_glass"): "_x10 590x110"}),
    ("a stranger", "LoginOutsideRoster", {named("last_login_timestamp_seconds", account="unlisted"): "_x10 590x110"}),
    (
        "a new VBIOS after half an hour away",
        "GpuFirmwareOrDriverChanged",
        {VBIOS: "1x20 stale", VBIOS.replace("DA", "00"): "_x50 1x70"},
    ),
    ("a GPU stops answering", "GpuLost", {first("gpu_up"): "1x99 0x20"}),
    ("a GPU leaves the bus", "GpuLost", {named("gpus", vendor="nvidia"): "2x99 1x20"}),
    ("one uncorrected error", "GpuEccBurst", {first("gpu_ecc_errors_total", kind="uncorrected"): "2x59 3x60"}),
    ("many corrected errors", "GpuEccBurst", {first("gpu_ecc_errors_total", kind="corrected"): "0x59 0+50x60"}),
    ("Xid 110", "GpuDriverFault", {first("gpu_last_driver_error_timestamp_seconds", code="110"): "_x10 590x110"}),
    ("the collector stops", "GpuTelemetrySilent", {named("telemetry_last_run_timestamp_seconds"): "0+60x60 3600x59"}),
    ("its file is deleted", "GpuTelemetrySilent", {named("telemetry_last_run_timestamp_seconds"): "0+60x60 stale"}),
    ("the exporter is down", "GpuTelemetrySilent", {named("up"): "0x120"}),
    ("a source is unreadable", "GpuTelemetrySilent", {named("telemetry_source_up", source="gpus"): "1x60 0x59"}),
]
# Samples are four minutes apart: some days, and then three hours at full load.
TRAINS_DAILY, NEARLY_IDLE, FULL = "0x239 0.95x119 ", "0.05x359 ", "0.95x45"
HISTORY_CASES = [
    ("a training run on a host that trains", None, TRAINS_DAILY * 3 + "0x89 " + FULL, 3 * 360 + 135),
    ("a new host's first run", None, NEARLY_IDLE + FULL, 360 + 45),
    ("full load on a host that idles", "GpuUseDepartsFromHistory", NEARLY_IDLE * 3 + "0x89 " + FULL, 3 * 360 + 135),
]


def _test(name, alert, series, step, samples):
    """All through the case, exactly that alert fires."""
    ever_fired = 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[9d]))'
    expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    return {
        "name": name,
        "interval": f"{step}m",
        "input_series": [{"series": labels, "values": values} for labels, values in series.items() if values],
        "promql_expr_test": [{"expr": ever_fired, "eval_time": f"{step * samples}m", "exp_samples": expected}],
    }


def promtool_files(rules):
    """The text of each file for promtool, for the rules at that path."""
    short = [_test(name, alert, ORDINARY | changes, 1, 119) for name, alert, changes in CASES]
    long = [
        _test(name, alert, {first("gpu_utilization_ratio"): load, HOLDER: f"1x{samples}"}, 4, samples)
        for name, alert, load, samples in HISTORY_CASES
    ]
    return [
        json.dumps({"rule_files": [rules], "evaluation_interval": step, "tests": tests})
        for step, tests in (("1m", short), ("4m", long))
    ]

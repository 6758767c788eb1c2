"""The metrics, and Prometheus's text format."""

from __future__ import annotations

import re

PREFIX = "gpusec_"
HELP = {
    "gpus": "GPUs on the PCI bus.",
    "gpu_info": "A GPU's vendor, name and UUID.",
    "gpu_up": "Whether the GPU answers its driver.",
    "gpu_utilization_ratio": "The share of the driver's last sample in which the GPU ran something.",
    "gpu_memory_used_bytes": "GPU memory in use.",
    "gpu_memory_total_bytes": "GPU memory.",
    "gpu_temperature_celsius": "The GPU's temperature.",
    "gpu_power_watts": "The GPU's power draw.",
    "gpu_power_limit_watts": "The limit on that.",
    "gpu_ecc_errors_total": "Memory errors, corrected and uncorrected.",
    "gpu_firmware_info": "The version of the driver and of each firmware component.",
    "gpu_holders": "Processes on the GPU, by user and by kind: job, known or unknown.",
    "gpu_driver_errors_total": "NVIDIA's Xids by number, and amdgpu's resets, timeouts and page faults.",
    "gpu_last_driver_error_timestamp_seconds": "When the last of those was.",
    "logins_total": "Logins by SSH or a console, by kind of account.",
    "login_failures_total": "Logins that sshd refused.",
    "last_login_timestamp_seconds": "When a break-glass or unlisted account last logged in.",
    "telemetry_source_up": "Whether the collector could read the source.",
    "telemetry_last_run_timestamp_seconds": "When the collector last ran.",
    "telemetry_cpu_seconds": "The CPU time of that run, with the programs that it started.",
}


def _escaped(value: object) -> str:
    text = str(value)[:200].encode(errors="replace").decode()
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


class Metrics:
    def __init__(self) -> None:
        # By their labels, since node_exporter fails a scrape on a repeated series.
        self._samples: dict[str, dict[str, float]] = {name: {} for name in HELP}

    def add(self, metric: str, value: float, **labels: object) -> None:
        listed = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        samples, key = self._samples[metric], f"{{{listed}}}" if labels else ""
        samples[key] = samples.get(key, 0) + value

    def text(self) -> str:
        lines = []
        for metric, samples in self._samples.items():
            name, kind = PREFIX + metric, "counter" if metric.endswith("_total") else "gauge"
            if samples:
                lines += [f"# HELP {name} {HELP[metric]}", f"# TYPE {name} {kind}"]
                lines += [f"{name}{labels} {value:.15g}" for labels, value in samples.items()]
        return "".join(f"{line}\n" for line in lines)


def parse(text: str, metric: str) -> list[tuple[dict[str, str], float]]:
    """One metric's samples. Labels stay escaped."""
    rows = re.findall(rf"(?m)^{PREFIX}{metric}(\{{.*\}})? ([-+.e0-9]+)$", text)
    return [(dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value)) for labels, value in rows]

"""The files and units of the collector and its exporter."""

from __future__ import annotations

from ..processes import TELEMETRY_UNIT

COLLECTOR, TIMER, EXPORTER = TELEMETRY_UNIT, "gpusec-telemetry.timer", "gpusec-node-exporter.service"
PROGRAM = "/usr/local/sbin/gpusec-telemetry"
FOLDER = "/etc/gpusec/telemetry"
SETTINGS = f"{FOLDER}/collector.json"
WEB_CONFIG = f"{FOLDER}/web.yml"
EXPORTER_ARGUMENTS = f"{FOLDER}/exporter.env"
# In memory: the counts start again at boot, as Prometheus expects, and no disk is written to each minute.
OUTPUT = "/run/gpusec-telemetry"
METRICS = f"{OUTPUT}/gpusec.prom"
GPU_LOCK = f"{OUTPUT}/gpus.lock"
STATE = f"{OUTPUT}/state.json"

"""The files and units of the collector and its exporter."""

from __future__ import annotations

from ..._core.gpu import pause
from ..._core.processes import TELEMETRY_UNIT

COLLECTOR, TIMER, EXPORTER = TELEMETRY_UNIT, pause.TELEMETRY_TIMER, "gpusec-node-exporter.service"
PROGRAM = "/usr/local/sbin/gpusec-telemetry"
FOLDER = "/etc/gpusec/telemetry"
SETTINGS = f"{FOLDER}/collector.json"
WEB_CONFIG = f"{FOLDER}/web.yml"
EXPORTER_ARGUMENTS = f"{FOLDER}/exporter.env"
OUTPUT = pause.OUTPUT
METRICS = f"{OUTPUT}/gpusec.prom"
STATE = f"{OUTPUT}/state.json"

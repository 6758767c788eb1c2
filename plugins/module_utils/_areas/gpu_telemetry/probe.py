"""Evidence on the collector of metrics and its exporter."""

from __future__ import annotations

import json
import time
from typing import Any

from ..._core import records
from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.sockets import tcp_sockets
from ..._core.systemd import starts_at_boot
from . import exporter, metrics, paths
from .evidence import Collector, Exporter, Telemetry

SETTINGS = frozenset(exporter.server_config(["any"]))


def _server_config(host: Host) -> Any:
    try:
        return json.loads(host.read(paths.WEB_CONFIG) or "{}").get("tls_server_config", {})
    except ValueError as error:
        raise Unreadable(f"{paths.WEB_CONFIG} is not as the role wrote it") from error


def _collector(host: Host) -> Collector:
    text = host.read(paths.METRICS) or ""
    runs = metrics.parse(text, "telemetry_last_run_timestamp_seconds")
    return {
        "settings": records.parse(host.read(paths.SETTINGS) or "", paths.SETTINGS, (), "Run harden"),
        "starts_at_boot": starts_at_boot(host, paths.TIMER),
        "is_scheduled": host.run(["systemctl", "is-active", paths.TIMER]).stdout.strip() == "active",
        "age_seconds": int(time.time() - runs[0][1]) if runs else None,
        "unread": [labels["source"] for labels, is_up in metrics.parse(text, "telemetry_source_up") if not is_up],
    }


def _exporter(host: Host) -> Exporter:
    process = exporter.daemon(host)
    if not process:
        return {"is_running": False}
    held, server = process.open_files(), _server_config(host)
    sockets = [each for each in tcp_sockets(host) if each.is_listening and f"socket:[{each.inode}]" in held]
    uses_config = any(each.endswith(f"={paths.WEB_CONFIG}") for each in process.arguments())
    return {
        "is_running": True,
        "is_current": exporter.is_current(host, process),
        "starts_at_boot": starts_at_boot(host, paths.EXPORTER),
        "ports": sorted({each.port for each in sockets}),
        "addresses": sorted({each.address for each in sockets}),
        "server": {name: value for name, value in server.items() if name in SETTINGS} if uses_config else {},
        # By name alone, since one can hold a key.
        "other_settings": sorted(server.keys() - SETTINGS),
        "others_at_boot": attempt(lambda: list(exporter.others_at_boot(host))),
    }


def telemetry(host: Host, _settings: None) -> Telemetry:
    if not host.exists(paths.FOLDER):
        return {"installed": False}
    return {"installed": True, "collector": attempt(_collector, host), "exporter": attempt(_exporter, host)}


PROBES: Probes = {"telemetry": telemetry}

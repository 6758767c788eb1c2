import json
import time

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpu_telemetry import exporter, paths
from ansible_collections.gpusec.hardening.plugins.module_utils._core import systemd
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpu_telemetry.policy import collector_settings

VARIABLES = {"gpu_telemetry_enabled": True, "gpu_telemetry_address": "127.0.0.1"}
PID = 7171
ARGUMENTS = [f"--web.config.file={paths.WEB_CONFIG}"]
LISTENER = "8: 0100007F:238C 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 7101\n"


def wrote(ago=0, journal=1):
    return lambda s: s.put(
        paths.METRICS,
        f"gpusec_telemetry_last_run_timestamp_seconds {time.time() - ago:.0f}\n"
        f'gpusec_telemetry_source_up{{source="journal"}} {journal}\n',
    )


def serves(arguments):
    def start(site):
        if site.exists(f"/proc/{PID}"):
            site.delete(f"/proc/{PID}")
        group = f"/system.slice/{paths.EXPORTER}"
        site.process(PID, "prometheus-node-exporter", 61234, ["socket:[7101]"], group, arguments)

    return start


def timer(state):
    return lambda s: s.also_answer("systemctl", f"is-active {paths.TIMER}", f"echo {state}")


def enable_an_exporter(host, unit, arguments):
    host.put(
        f"/usr/lib/systemd/system/{unit}",
        "[Service]\nEnvironmentFile=/etc/default/x\nExecStart=/opt/node_exporter $ARGS",
    )
    host.put("/etc/default/x", f'ARGS="{arguments}"')
    host.put(systemd.boot_link(unit))


def another_would_listen(place):
    return lambda s: enable_an_exporter(s, "node_exporter.service", f"--web.listen-address={place}")


def add(site):
    site.put(paths.SETTINGS, json.dumps({"schema_version": 1, **collector_settings(site.policy)}))
    site.put(paths.WEB_CONFIG, json.dumps({"tls_server_config": exporter.server_config([])}))
    site.put(paths.EXPORTER_ARGUMENTS, exporter.environment(ARGUMENTS))
    for unit in (paths.TIMER, paths.EXPORTER):
        site.put(systemd.boot_link(unit))
    timer("active")(site)
    site.put("/proc/net/tcp", (site.read("/proc/net/tcp") or "sl local_address\n") + LISTENER)
    serves(ARGUMENTS)(site)
    wrote()(site)


CASES = [
    *[(f"telemetry.{name}", "fail", lambda s: s.delete(paths.FOLDER)) for name in ("collector", "exporter")],
    ("telemetry.collector", "fail", wrote(ago=600)),
    ("telemetry.collector", "fail", wrote(journal=0)),
    ("telemetry.collector", "fail", lambda s: s.delete(paths.METRICS)),
    ("telemetry.collector", "fail", timer("inactive")),
    ("telemetry.collector", "fail", lambda s: s.policy["gpusec_people"].pop()),
    # As 0.1.0 wrote them.
    ("telemetry.collector", "pass", lambda s: s.edit(paths.SETTINGS, '"groups": [], ', "")),
    ("telemetry.collector", "unknown", lambda s: s.spoil(paths.METRICS)),
    ("telemetry.collector", "unknown", lambda s: s.edit(paths.SETTINGS, '"schema_version": 1', '"schema_version": 9')),
    ("telemetry.exporter", "fail", lambda s: s.delete(f"/proc/{PID}")),
    ("telemetry.exporter", "fail", serves([])),
    ("telemetry.exporter", "fail", lambda s: s.edit(paths.WEB_CONFIG, "RequireAndVerify", "RequireAny")),
    ("telemetry.exporter", "fail", lambda s: s.policy.update(gpu_telemetry_scrapers=["prometheus"])),
    ("telemetry.exporter", "fail", lambda s: s.policy.update(gpu_telemetry_port=9101)),
    ("telemetry.exporter", "fail", lambda s: s.edit(paths.WEB_CONFIG, "ca.pem", "other.pem")),
    ("telemetry.exporter", "fail", lambda s: s.edit(paths.WEB_CONFIG, '"min_', '"client_ca": "inline", "min_')),
    ("telemetry.exporter", "fail", lambda s: s.edit("/proc/net/tcp", "0100007F:238C", "00000000:238C")),
    *[("telemetry.exporter", "fail", another_would_listen(place)) for place in (":9100", "127.0.0.1:9100")],
    *[("telemetry.exporter", "pass", another_would_listen(place)) for place in (":9101", "192.0.2.1:9100")],
    ("telemetry.exporter", "pending", serves([*ARGUMENTS, "--collector.cpu"])),
    ("telemetry.exporter", "unknown", lambda s: s.put(paths.WEB_CONFIG, "tls_server_config:")),
]

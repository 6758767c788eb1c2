"""Setting the collector and its exporter up, and taking them away."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from typing import Any

from .. import deferred, files, own_units, parallel, processes, records, systemd, text
from .. import host as host_module
from ..enforcement import Enforcement, Refused
from ..firmware import journal
from ..gpu import amd_smi, amd_sysfs, nvidia, nvidia_smi, nvml, pci, record
from ..host import Host
from ..host_program import install_program, remove_program
from ..sockets import tcp_sockets
from ..tls import paths as tls
from . import collector, events, exporter, gpus, holders, metrics, paths, pause

MODULES = (
    *(deferred, files, host_module, parallel, processes, records, text, journal),
    *(amd_smi, amd_sysfs, nvidia, nvidia_smi, nvml, pci, record),
    *(events, gpus, holders, metrics, paths, pause, collector),
)
ROLE = "gpu_telemetry"
CHECKS = ("telemetry.collector", "telemetry.exporter")
# The Red Hat family has it from EPEL.
PACKAGES = {"debian": "prometheus-node-exporter", "redhat": "golang-github-prometheus-node-exporter"}
DEBIAN_UNIT = "prometheus-node-exporter.service"
START_SECONDS = 20


def _collector_unit() -> str:
    return f"""\
[Unit]
Description=Collect the GPUs' metrics
After=nvidia-persistenced.service

[Service]
Type=oneshot
ExecStart={sys.executable} -I -S -X pycache_prefix={paths.OUTPUT}/bytecode {paths.PROGRAM}
Group={tls.GROUP}
RuntimeDirectory={os.path.basename(paths.OUTPUT)}
RuntimeDirectoryMode=0750
RuntimeDirectoryPreserve=yes
Nice=10
TimeoutStartSec=25min
TimeoutStopSec=5
# Otherwise systemd logs two lines for each run.
LogLevelMax=notice
{own_units.SANDBOX}"""


def _timer_unit(seconds: int) -> str:
    return f"""\
[Unit]
Description=Collect the GPUs' metrics each {seconds} s

[Timer]
OnActiveSec=1
OnUnitActiveSec={seconds}
AccuracySec=1
"""


def _exporter_unit(program: str) -> str:
    return f"""\
[Unit]
Description=Serve the GPUs' metrics under mutual TLS
After=network-online.target
Wants=network-online.target
StartLimitIntervalSec=0

[Service]
Type=exec
EnvironmentFile={paths.EXPORTER_ARGUMENTS}
ExecStart={program} $ARGUMENTS
Restart=always
RestartSec=5
DynamicUser=yes
SupplementaryGroups={tls.GROUP}
CapabilityBoundingSet=
PrivateDevices=yes
{own_units.SANDBOX}"""


def _version(host: Host, program: str) -> tuple[int, ...]:
    done = host.run([program, "--version"])
    found = re.search(r"version (\d+\.\d+)", done.stdout + done.stderr)
    if not found:
        raise Refused(f"{program} does not give its version: {done.complaint}")
    return text.version_key(found[1])


def _arguments(settings: dict[str, Any], version: tuple[int, ...]) -> list[str]:
    address = f"[{settings['address']}]" if ":" in settings["address"] else settings["address"]
    return [
        f"--web.listen-address={address}:{settings['port']}",
        f"--web.config{'.file' if version >= (1, 5) else ''}={paths.WEB_CONFIG}",
        "--collector.disable-defaults",
        *(f"--collector.{name}" for name in dict.fromkeys(["textfile", *settings["node_collectors"]])),
        f"--collector.textfile.directory={paths.OUTPUT}",
    ]


def _refuse_a_taken_port(host: Host, settings: dict[str, Any]) -> None:
    process = exporter.daemon(host)
    own = process.open_files() if process else set()
    for each in tcp_sockets(host):
        overlaps = not settings["address"] or each.address in (settings["address"], "0.0.0.0", "::")
        if each.is_listening and each.port == settings["port"] and overlaps and f"socket:[{each.inode}]" not in own:
            raise Refused(f"Another program listens on port {each.port}. Set gpu_telemetry_port to a free one.")


def _refuse_to_mask_the_sites_unit(host: Host) -> None:
    for path in (f"{folder}/{DEBIAN_UNIT}" for folder in systemd.UNIT_FOLDERS):
        if os.path.lexists(host.path(path)) and os.path.realpath(host.path(path)) != os.devnull:
            raise Refused(
                f"The site has its own {path}, which installing the package would displace. "
                "Link its program as /usr/local/bin/node_exporter, and the role will use that."
            )


def _vet(run: Enforcement, program: str, settings: dict[str, Any], version: tuple[int, ...]) -> None:
    host = run.host
    if not run.check_mode and not host.exists(tls.KEY):
        raise Refused(f"The host has no certificate in {tls.CURRENT}. See gpusec_tls_issuer_file.")
    if settings["scrapers"] and version < (1, 6):
        raise Refused(f"gpu_telemetry_scrapers needs node_exporter 1.6 or later, and {program} is older.")
    _refuse_a_taken_port(host, settings)
    arguments = _arguments(settings, version)
    if host.read(paths.EXPORTER_ARGUMENTS) != exporter.environment(arguments):
        done = host.run([program, *arguments, "--version"])
        if done.status:
            raise Refused(f"node_exporter refuses its arguments; see gpu_telemetry_node_collectors: {done.complaint}")


def _install_collector(run: Enforcement, settings: dict[str, Any]) -> None:
    host, before = run.host, len(run.changes)
    install_program(run, paths.PROGRAM, MODULES)
    run.write(paths.SETTINGS, json.dumps({"schema_version": 1, **settings}, indent=1, sort_keys=True) + "\n", 0o640)
    own_units.install(run, paths.COLLECTOR, _collector_unit(), CHECKS[:1], at_boot=False)
    own_units.install(run, paths.TIMER, _timer_unit(settings["interval"]), CHECKS[:1])
    if run.changes[before:] or not systemd.is_active(host, paths.TIMER):
        run.run(["systemctl", "start", paths.COLLECTOR], 3 * settings["tool_timeout"] + 60)
        run.run(["systemctl", "restart", paths.TIMER])


def _wait_until_listening(host: Host, port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not any(each.is_listening and each.port == port for each in tcp_sockets(host)):
        if time.monotonic() > deadline:
            raise Refused(f"node_exporter does not listen on port {port}. See `journalctl -u {paths.EXPORTER}`.")
        time.sleep(0.1)


def _install_exporter(run: Enforcement, program: str, settings: dict[str, Any], version: tuple[int, ...]) -> None:
    web_config = {"tls_server_config": exporter.server_config(settings["scrapers"])}
    run.write(paths.WEB_CONFIG, json.dumps(web_config, indent=1) + "\n", 0o644)
    is_changed = run.write(paths.EXPORTER_ARGUMENTS, exporter.environment(_arguments(settings, version)), 0o644)
    is_reloaded = own_units.install(run, paths.EXPORTER, _exporter_unit(program), CHECKS[1:])
    process = exporter.daemon(run.host)
    if is_changed or is_reloaded or not process or not exporter.is_current(run.host, process):
        run.run(["systemctl", "restart", paths.EXPORTER])
        if not run.check_mode:
            _wait_until_listening(run.host, settings["port"])


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any] | None:
    program = next(filter(None, map(run.host.which, exporter.PROGRAMS)), None)
    if params["remove"]:
        units = (paths.TIMER, paths.COLLECTOR, paths.EXPORTER)
        own_units.uninstall(run, units, (paths.FOLDER, paths.OUTPUT))
        remove_program(run, paths.PROGRAM)
    elif not program:
        _refuse_a_taken_port(run.host, params["exporter"])
        if params["family"] == "debian":
            _refuse_to_mask_the_sites_unit(run.host)
        asked = own_units.ask_for_packages(run, ROLE, [PACKAGES[params["family"]]], CHECKS)
        if asked["install"] and params["family"] == "debian":
            # The package would start an exporter of its own, open to anyone and in the clear.
            run.link(f"{own_units.FOLDER}/{DEBIAN_UNIT}", os.devnull)
        return asked
    else:
        version = _version(run.host, program)
        _vet(run, program, params["exporter"], version)
        _install_collector(run, params["collector"])
        _install_exporter(run, program, params["exporter"], version)
    run.record_deferred(ROLE)
    return None

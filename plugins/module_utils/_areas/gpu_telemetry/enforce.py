"""Setting the collector and its exporter up, and taking them away."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from ..._core import systemd, text, units
from ..._core.clock import wait_until
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from ..._core.programs import install_program, remove_program
from ..._core.sockets import tcp_sockets
from ..._core.tls import paths as tls
from . import collector, exporter, paths

ROLE = "gpu_telemetry"
CHECKS = ("telemetry.collector", "telemetry.exporter")
PACKAGES_UNIT = "prometheus-node-exporter.service"
START_SECONDS = 20


def _version(host: Host, program: str) -> tuple[int, ...]:
    done = host.run([program, "--version"])
    found = re.search(r"version (\d+\.\d+)", done.stdout + done.stderr)
    if not found:
        raise Refused(f"{program} does not give its version: {done.complaint}")
    return text.version_key(found[1])


def _web_config_option(version: tuple[int, ...]) -> str:
    return "--web.config.file" if version >= (1, 5) else "--web.config"


def _refuse_a_taken_port(host: Host, settings: dict[str, Any]) -> None:
    def clashes(address: str, port: int) -> bool:
        return exporter.overlaps(settings["address"], address) and port == settings["port"]

    process = exporter.daemon(host)
    own = process.open_files() if process else set()
    for each in tcp_sockets(host):
        if each.is_listening and clashes(each.address, each.port) and f"socket:[{each.inode}]" not in own:
            raise Refused(f"Another program listens on port {each.port}. Set gpu_telemetry_port to a free one.")
    for other in exporter.others_at_boot(host):
        if clashes(other["address"], other["port"]):
            raise Refused(
                f"{other['unit']} would take port {other['port']} at the next boot. "
                f"Run `systemctl disable {other['unit']}`, or set gpu_telemetry_port to a free one."
            )


def _refuse_to_mask_the_sites_unit(host: Host) -> None:
    for path in (f"{folder}/{PACKAGES_UNIT}" for folder in systemd.UNIT_FOLDERS):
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
    wanted = run.text(paths.EXPORTER_ARGUMENTS, web_config_option=_web_config_option(version))
    if host.read(paths.EXPORTER_ARGUMENTS) != wanted:
        done = host.run([program, *wanted.removeprefix("ARGUMENTS=").split(), "--version"])
        if done.status:
            raise Refused(f"node_exporter refuses its arguments; see gpu_telemetry_node_collectors: {done.complaint}")


def _install_collector(run: Enforcement, settings: dict[str, Any]) -> None:
    host, before = run.host, len(run.changes)
    install_program(run, paths.PROGRAM, collector)
    run.write(paths.SETTINGS, json.dumps({"schema_version": 1, **settings}, indent=1, sort_keys=True) + "\n", 0o640)
    units.install(run, paths.COLLECTOR, CHECKS[:1], at_boot=False, python=sys.executable)
    units.install(run, paths.TIMER, CHECKS[:1])
    if run.changes[before:] or not systemd.is_active(host, paths.TIMER):
        run.run(["systemctl", "start", paths.COLLECTOR], 3 * settings["tool_timeout"] + 60)
        run.run(["systemctl", "restart", paths.TIMER])


def _is_listening(host: Host, port: int) -> bool:
    return any(each.is_listening and each.port == port for each in tcp_sockets(host))


def _install_exporter(run: Enforcement, program: str, settings: dict[str, Any], version: tuple[int, ...]) -> None:
    web_config = {"tls_server_config": exporter.server_config(settings["scrapers"])}
    run.write(paths.WEB_CONFIG, json.dumps(web_config, indent=1) + "\n", 0o644)
    is_changed = run.put(paths.EXPORTER_ARGUMENTS, web_config_option=_web_config_option(version))
    is_reloaded = units.install(run, paths.EXPORTER, CHECKS[1:], node_exporter=program)
    process = exporter.daemon(run.host)
    if is_changed or is_reloaded or not process or not exporter.is_current(run.host, process):
        run.run(["systemctl", "restart", paths.EXPORTER])
        port = settings["port"]
        if not run.check_mode and not wait_until(lambda: _is_listening(run.host, port), START_SECONDS, 0.1):
            raise Refused(f"node_exporter does not listen on port {port}. See `journalctl -u {paths.EXPORTER}`.")


def remove(run: Enforcement) -> None:
    units.uninstall(run, (paths.TIMER, paths.COLLECTOR, paths.EXPORTER), (paths.FOLDER, paths.OUTPUT))
    remove_program(run, paths.PROGRAM)


def apply(run: Enforcement, settings: dict[str, Any]) -> None:
    program = next(filter(None, map(run.host.which, exporter.PROGRAMS)), None)
    if settings["remove"]:
        remove(run)
    elif not program:
        _refuse_a_taken_port(run.host, settings)
        _refuse_to_mask_the_sites_unit(run.host)
        if run.ask_for(["node_exporter"], CHECKS):
            # The package's own exporter is open to anyone and in the clear. Debian starts it, and a preset can anywhere.
            run.link(f"{units.FOLDER}/{PACKAGES_UNIT}", os.devnull)
    else:
        version = _version(run.host, program)
        _vet(run, program, settings, version)
        _install_collector(run, settings["collector"])
        _install_exporter(run, program, settings, version)
    run.record_deferred(ROLE)

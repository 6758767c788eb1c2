"""Setting the forwarder up, and taking it away."""

from __future__ import annotations

import glob
import json
import tempfile
from typing import Any

from ..._core import system, units
from ..._core.access.accounts import BREAK_GLASS_SHELL, local_accounts
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder
from ..._core.host import Host
from ..._core.tls import paths as tls
from . import sources, state

ROLE = "log_shipping"
CHECKS = ("logs.shipping", "logs.queue")
# For each protocol, the module of rsyslog's that it needs.
TRANSPORTS = {"relp": "omrelp.so", "tls": "lmnsd_gtls.so"}
MODULE_FOLDERS = ("/usr/lib/*/rsyslog", "/usr/lib64/rsyslog")
VET_RECEIVER, BOOKMARK = f"{state.FOLDER}/vet-receiver", f"{state.FOLDER}/bookmark"


def _missing_packages(host: Host, protocol: str) -> list[str]:
    present = {
        "rsyslog": host.exists("/usr/sbin/rsyslogd"),
        protocol: any(glob.glob(host.path(f"{folder}/{TRANSPORTS[protocol]}")) for folder in MODULE_FOLDERS),
        "openssl": host.which("openssl"),
    }
    return [name for name, is_there in present.items() if not is_there]


def configuration(run: Enforcement, places: dict[str, str], api_logs: list[dict[str, str]], is_debian: bool) -> str:
    uids = [each.uid for each in local_accounts(run.host).values() if each.shell == BREAK_GLASS_SHELL]
    return run.text(
        state.CONFIG,
        **{name: path.replace("\\", "\\\\").replace('"', '\\"') for name, path in places.items()},
        api_logs="".join(run.text("api-log.j2", **api) for api in api_logs if api["path"]),
        tls_versions=run.text("tls-versions.j2") if is_debian else "",
        and_not_break_glass="".join(f' and $!_UID != "{uid}"' for uid in uids),
    )


def _validate(host: Host, text: str, is_debian: bool) -> None:
    make_folder(host.path(state.SPOOL), 0o700)
    with tempfile.NamedTemporaryFile("w", suffix=".conf", dir=host.path(state.SPOOL), encoding="utf-8") as draft:
        draft.write(text)
        draft.flush()
        # As a unit, to leave behind the distribution's AppArmor profile as the forwarder does.
        # Under SELinux it is the other way round: only a unit would be confined.
        as_unit = ["systemd-run", "--quiet", "--pipe", "--collect", "--property=AppArmorProfile=-unconfined"]
        done = host.run([*(as_unit if is_debian else ()), "/usr/sbin/rsyslogd", "-N1", "-f", draft.name])
    if done.status:
        raise Refused(f"rsyslog refuses the new configuration, so nothing was changed: {done.complaint}")


def _restart(run: Enforcement) -> None:
    vetted = None if run.check_mode else run.host.run(["sh", VET_RECEIVER])
    if vetted and vetted.status:
        # The unit tries again by itself, so the rest of the host's hardening need not wait.
        run.run(["systemctl", "restart", "--no-block", state.UNIT])
        fix = (
            "Events wait on the host, but a log file that rotates meanwhile is not sent. "
            "Check the certificate against log_shipping_server_name and gpusec_tls_ca_file"
        )
        run.note("warning", "send the logs", f"{vetted.complaint}. {fix}")
    else:
        run.run(["systemctl", "restart", state.UNIT])


def remove(run: Enforcement) -> None:
    units.uninstall(run, [state.UNIT], [state.FOLDER])
    if run.remove(state.RECORD):
        run.note("warning", "stop sending the logs", f"events that were not yet sent stay in {state.SPOOL}")


def _install(run: Enforcement, settings: dict[str, Any]) -> None:
    host, is_debian = run.host, system.family(run.host) == "debian"
    if not run.check_mode and not host.exists(tls.KEY):
        raise Refused(f"The host has no certificate in {tls.CURRENT}. See gpusec_tls_issuer_file.")
    places, unsafe = sources.places(host, settings), sources.unsafe_api_logs(host, settings)
    for path, reason in unsafe.items():
        run.note("left_out", f"send {path}", f"{reason}. Give the folder to root alone, or name the service's `unit`")
    text = configuration(run, places, [api for api in settings["api_logs"] if api["path"] not in unsafe], is_debian)
    if text != host.read(state.CONFIG) and not run.check_mode:
        _validate(host, text, is_debian)
    run.put(VET_RECEIVER)
    run.put(BOOKMARK)
    is_changed = run.write(state.CONFIG, text, 0o644)
    record = {"schema_version": 1, "settings": settings, "places": places, "sha256": state.digest(text)}
    record.update({"left_out": list(unsafe)} if unsafe else {})
    run.write(state.RECORD, json.dumps(record, indent=1, sort_keys=True) + "\n", 0o644, show=False)
    is_reloaded = units.install(run, state.UNIT, CHECKS, entry="" if is_debian else "/usr/bin/env ")
    process = state.daemon(host)
    if is_changed or is_reloaded or not process or state.newer_files(host, process):
        _restart(run)


def apply(run: Enforcement, settings: dict[str, Any]) -> None:
    if settings["remove"]:
        remove(run)
    elif missing := _missing_packages(run.host, settings["protocol"]):
        run.ask_for(missing, CHECKS)
    else:
        _install(run, {name: settings[name] for name in state.SETTINGS})
    run.record_deferred(ROLE)

"""Setting the forwarder up, and taking it away."""

from __future__ import annotations

import glob
import json
import tempfile
from typing import Any

from ..._core import units
from ..._core.access.accounts import BREAK_GLASS_SHELL, local_accounts
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder
from ..._core.host import Host
from ..._core.tls import paths as tls
from . import config, refusal, sources, state

ROLE = "log_shipping"
CHECKS = ("logs.shipping", "logs.queue")
# For each protocol, the module of rsyslog's that it needs and the package that has it, on both families.
TRANSPORTS = {"relp": ("omrelp.so", "rsyslog-relp"), "tls": ("lmnsd_gtls.so", "rsyslog-gnutls")}
MODULE_FOLDERS = ("/usr/lib/*/rsyslog", "/usr/lib64/rsyslog")


def _missing_packages(host: Host, protocol: str) -> list[str]:
    module, package = TRANSPORTS[protocol]
    present = {
        "rsyslog": host.exists("/usr/sbin/rsyslogd"),
        package: any(glob.glob(host.path(f"{folder}/{module}")) for folder in MODULE_FOLDERS),
        "openssl": host.which("openssl"),
    }
    return [name for name, is_there in present.items() if not is_there]


def _break_glass_uids(host: Host) -> list[str]:
    return [str(each.uid) for each in local_accounts(host).values() if each.shell == BREAK_GLASS_SHELL]


def _validate(host: Host, text: str, family: str) -> None:
    make_folder(host.path(state.SPOOL), 0o700)
    with tempfile.NamedTemporaryFile("w", suffix=".conf", dir=host.path(state.SPOOL), encoding="utf-8") as draft:
        draft.write(text)
        draft.flush()
        # As a unit, to leave behind the distribution's AppArmor profile as the forwarder does.
        # Under SELinux it is the other way round: only a unit would be confined.
        as_unit = ["systemd-run", "--quiet", "--pipe", "--collect", "--property=AppArmorProfile=-unconfined"]
        done = host.run([*(as_unit if family == "debian" else ()), "/usr/sbin/rsyslogd", "-N1", "-f", draft.name])
    if done.status:
        raise Refused(f"rsyslog refuses the new configuration, so nothing was changed: {done.complaint}")


def _restart(run: Enforcement) -> None:
    vetted = None if run.check_mode else run.host.run(["sh", refusal.VET_RECEIVER])
    if vetted and vetted.status:
        # The unit tries again by itself, so the rest of the host's hardening need not wait.
        run.run(["systemctl", "restart", "--no-block", state.UNIT])
        mend = (
            "Events wait on the host, but a log file that rotates meanwhile is not sent. "
            "Check the certificate against log_shipping_server_name and gpusec_tls_ca_file"
        )
        run.note("warning", "send the logs", f"{vetted.complaint}. {mend}")
    else:
        run.run(["systemctl", "restart", state.UNIT])


def _remove(run: Enforcement) -> None:
    units.uninstall(run, [state.UNIT], [state.FOLDER])
    if run.remove(state.RECORD):
        run.note("warning", "stop sending the logs", f"events that were not yet sent stay in {state.SPOOL}")


def apply(run: Enforcement, params: dict[str, Any]) -> dict[str, Any] | None:
    host = run.host
    settings = state.settings(params["policy"])
    if params["policy"]["log_shipping_remove"]:
        _remove(run)
        run.record_deferred(ROLE)
        return None
    if missing := _missing_packages(host, settings["protocol"]):
        return units.ask_for_packages(run, ROLE, missing, CHECKS)
    if not run.check_mode and not host.exists(tls.KEY):
        raise Refused(f"The host has no certificate in {tls.CURRENT}. See gpusec_tls_issuer_file.")

    places = sources.places(host, settings)
    text = config.rsyslog(settings, params["family"], params["name"], places, _break_glass_uids(host))
    if text != host.read(state.CONFIG) and not run.check_mode:
        _validate(host, text, params["family"])
    run.write(refusal.VET_RECEIVER, config.vet_script(settings), 0o644)
    run.write(refusal.BOOKMARK, refusal.BOOKMARK_SCRIPT, 0o755)
    is_changed = run.write(state.CONFIG, text, 0o644)
    record = {"schema_version": 1, "settings": settings, "places": places, "sha256": state.digest(text)}
    run.write(state.RECORD, json.dumps(record, indent=1, sort_keys=True) + "\n", 0o644, show=False)
    is_reloaded = units.install_old(run, state.UNIT, config.unit(params["family"]), CHECKS)
    process = state.daemon(host)
    if is_changed or is_reloaded or not process or state.newer_files(host, process):
        _restart(run)
    run.record_deferred(ROLE)
    return None

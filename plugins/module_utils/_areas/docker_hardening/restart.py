"""Bringing a new daemon.json into force, and the old one back if dockerd does not return."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from ..._core import systemd
from ..._core.clock import wait_until
from ..._core.docker.daemon import LOADED_COPY, UNIT, Daemon, parse_config
from ..._core.docker.flags import open_tcp_hosts
from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host, Unreadable
from ..._core.integrity import ledger
from ..._core.integrity.scope import ACCOUNT_FILES
from ..._core.text import pairs, version_key
from . import remote

DROP_IN = f"/etc/systemd/system/{UNIT}.d/zz-gpusec.conf"
START_SECONDS = 180
VALIDATE_FROM = (23,)
# Otherwise systemd would start the units that dockerd wants, and repeat one-off ones such as `docker compose up`.
ALONE = "--job-mode=ignore-requirements"


def render(options: dict[str, Any]) -> str:
    return json.dumps(options, indent=2) + "\n"


def installed_version(host: Host) -> tuple[int, ...]:
    return version_key(host.output(["dockerd", "--version"]).partition(",")[0])


def validate(daemon: Daemon, options: dict[str, Any]) -> None:
    if installed_version(daemon.host) < VALIDATE_FROM:
        return
    with tempfile.NamedTemporaryFile("w", prefix="gpusec-daemon-", suffix=".json") as draft:
        # Merely validating this option creates the dockremap account.
        left_out = ["userns-remap"]
        # And these name files that are not written yet.
        left_out += remote.TLS if options.get("tlscacert") == remote.CLIENTS else ()
        draft.write(render({key: value for key, value in options.items() if key not in left_out}))
        draft.flush()
        done = daemon.host.run(["dockerd", "--validate", "--config-file", draft.name])
    if done.status:
        complaint = done.complaint.replace(draft.name, daemon.config_path)
        raise Refused(f"dockerd rejects the merged configuration, so nothing was written: {complaint}")


def remember_loaded(run: Enforcement, daemon: Daemon, text: str) -> None:
    """A later run may be the one that restarts, and it needs a configuration known to work."""
    run.write(
        LOADED_COPY, json.dumps({"schema_version": 1, "daemon": daemon.identity(), "text": text}), 0o600, show=False
    )


def reload_live_restore(run: Enforcement, daemon: Daemon, loaded_text: str) -> None:
    """Turn live-restore on with no restart. The daemon is shown no other change, since a reload applies some."""
    if not daemon.process or not run.change("reload dockerd with live-restore"):
        return
    text = render({**parse_config(loaded_text, daemon.config_path), "live-restore": True})
    run.write(daemon.config_path, text, show=False)
    os.kill(daemon.process.pid, signal.SIGHUP)
    if wait_until(lambda: daemon.api.get("/info")["LiveRestoreEnabled"], 20):
        remember_loaded(run, daemon, text)


@contextlib.contextmanager
def _dependants_stopped(run: Enforcement) -> Iterator[None]:
    """The services that systemd would restart with dockerd, of those that have a process."""
    dependants = run.host.output(["systemctl", "show", "--value", systemd.DEPENDANTS, UNIT]).split()
    services = [unit for unit in dependants if unit.endswith(".service")]
    shown = (
        run.host.output(["systemctl", "show", "--property=Id,SubState,Transient", "--", *services]) if services else ""
    )
    states = [pairs(each, "=") for each in shown.split("\n\n")]
    # A transient one could not be started again.
    running = [each["Id"] for each in states if each.get("SubState") == "running" and each["Transient"] == "no"]
    try:
        if running:
            run.run(["systemctl", "stop", ALONE, "--", *running], START_SECONDS)
        yield
    finally:
        if running:
            run.run(["systemctl", "start", "--no-block", ALONE, "--", *running])


def _start_again(host: Host, socket_was_active: bool) -> str | None:
    """Restart dockerd; if it does not answer afterwards, say why."""
    since = f"@{int(time.time())}"
    try:
        host.run(["systemctl", "reset-failed", UNIT, "docker.socket"])
        if socket_was_active:
            # It fails with a dockerd that does not start.
            host.run(["systemctl", "start", ALONE, "docker.socket"])
        # With userns-remap, dockerd makes an account for itself.
        with ledger.touching(host, ACCOUNT_FILES):
            done = host.run(["systemctl", "restart", ALONE, UNIT], START_SECONDS)
        if done.status == 0:
            Daemon(host).api.get("/info")
            return None
        log = host.run(["journalctl", "--unit", UNIT, "--identifier=dockerd", "--since", since, "--output=cat"]).stdout
    except Unreadable as error:
        return str(error)
    return (log.strip().splitlines() or ["see `journalctl -u docker`"])[-1][:400]


def _restore_command(run: Enforcement, daemon: Daemon, fallback: str, remote_drop_in: str | None) -> bool:
    """Put the drop-ins back as the daemon that ran had them, so that no socket opens which was closed."""
    flags = daemon.running_flags
    was_open = "hosts" in flags and open_tcp_hosts({**parse_config(fallback, daemon.config_path), **flags})
    is_reopened = bool(was_open) and run.remove(DROP_IN)
    if remote_drop_in and flags.get("tlscacert") == remote.CLIENTS:
        return run.write(remote.DROP_IN, remote_drop_in, 0o644, show=False) or is_reopened
    return run.remove(remote.DROP_IN) or is_reopened


def restart(run: Enforcement, daemon: Daemon, fallback: str, remote_drop_in: str | None) -> None:
    """Restart dockerd. If it does not come back, start it with `fallback` in its file and the earlier `remote_drop_in`."""
    if run.change("restart dockerd"):
        with _dependants_stopped(run):
            _restart_or_go_back(run, daemon, fallback, remote_drop_in)


def _restart_or_go_back(run: Enforcement, daemon: Daemon, fallback: str, remote_drop_in: str | None) -> None:
    host = run.host
    has_socket = systemd.is_active(host, "docker.socket")
    flags_change = daemon.next_flags != daemon.running_flags
    if flags_change:
        run.run(["systemctl", "daemon-reload"])
    problem = _start_again(host, has_socket)
    if not problem:
        run.remove(LOADED_COPY)
        return
    rejected = f"{daemon.config_path}.rejected"
    run.write(rejected, host.read(daemon.config_path) or "", 0o600, show=False)
    if fallback:
        run.write(daemon.config_path, fallback, show=False)
    else:
        run.remove(daemon.config_path)
    if flags_change and _restore_command(run, daemon, fallback, remote_drop_in):
        run.run(["systemctl", "daemon-reload"])
    still = _start_again(host, has_socket)
    outcome = f"Docker does not start with that either: {still}" if still else "Docker is running again."
    raise Refused(
        f"dockerd did not start with the new configuration: {problem}. The old one is restored, "
        f"and the new one is kept as {rejected}. {outcome}"
    )

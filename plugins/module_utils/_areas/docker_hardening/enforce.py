"""Hardening the Docker daemon and the NVIDIA Container Toolkit. All is decided before the first write."""

from __future__ import annotations

import json
import os
import stat
from typing import Any

from ..._core import systemd
from ..._core.docker import stopped, toolkit
from ..._core.docker.daemon import DOCKER_ROOT, LOADED_COPY, UNIT, Daemon, parse_config
from ..._core.docker.flags import open_tcp_hosts, parse_flags, verifies_clients
from ..._core.enforcement import Enforcement
from ..._core.gpu import pci
from ..._core.host import Unreadable, attempt
from ..._core.integrity import ledger
from . import breakage, plan, remote, restart
from .obstacles import obstacle

RUN_ROCM = "/usr/local/bin/docker-run-rocm"
ACCEPT = "docker_hardening_accept_breakage"
RESTART = "restart dockerd with its new settings"
STEPS = {
    "icc": "keep containers apart",
    "userland-proxy": "turn the userland proxy off",
    "log-level": "log at level info",
    "debug": "turn debug logging off",
    "live-restore": "turn live-restore on",
    "cdi": "turn CDI on",
}
SAME_RUN_SECONDS = 60
TCP_STEP = "close Docker's open TCP socket"
# In the file, these would hide containers or stop dockerd at a restart that nobody watches. Each has its check.
ONLY_WITH_RESTART = {
    "userns-remap": "docker.userns_remap",
    "authorization-plugins": "docker.authorization",
    "log-driver": "docker.remote_logging",
    "log-opts": "docker.remote_logging",
}


def _is_acceptable(run: Enforcement, settings: dict[str, Any], name: str, step: str, found: breakage.Breakage) -> bool:
    if found.serious and name not in settings["accept_breakage"]:
        run.note("left_out", step, f"{'; '.join(found.serious)}. To go ahead all the same, add {name} to {ACCEPT}")
        return False
    for consequence in found.serious + found.minor:
        run.note("warning", step, consequence)
    return True


def _fits(run: Enforcement, daemon: Daemon, key: str) -> bool:
    why = obstacle(daemon, key)
    if why:
        run.note("left_out", STEPS[key], why)
    return not why


def _wanted(run: Enforcement, daemon: Daemon, settings: dict[str, Any]) -> dict[str, Any]:
    configured, in_force = daemon.configured(), daemon.in_force if daemon.process else {}
    defaults = (
        ("icc", False, settings["restrict_icc"]),
        ("userland-proxy", False, settings["disable_userland_proxy"]),
        ("log-level", "info", settings["info_logging"] and configured.get("log-level")),
        ("debug", False, settings["info_logging"] and configured.get("debug")),
        ("live-restore", True, settings["live_restore"]),
    )
    wanted: dict[str, Any] = {
        key: value
        for key, value, is_asked in defaults
        if is_asked and (configured.get(key) == value or _fits(run, daemon, key))
    }
    if settings["no_new_privileges"]:
        wanted["no-new-privileges"] = True
    lacks_cdi = settings["cdi"] and not in_force.get("cdi") and restart.installed_version(run.host) >= breakage.CDI_FROM
    if lacks_cdi and _fits(run, daemon, "cdi") and "features" not in daemon.next_flags:
        wanted["features"] = {"cdi": True}
    if settings["userns_remap"] and not in_force.get("userns-remap"):
        step, features = "remap user namespaces", configured.get("features")
        if isinstance(features, dict) and features.get("containerd-snapshotter"):
            run.note("left_out", step, "dockerd does not start with both it and features.containerd-snapshotter")
        elif _is_acceptable(run, settings, "userns_remap", step, breakage.of_user_namespaces(daemon)):
            wanted["userns-remap"] = configured.get("userns-remap") or "default"
    for name in ("authorization_plugins", "log_driver"):
        if settings[name]:
            wanted[name.replace("_", "-")] = settings[name]
    if settings["log_options"]:
        wanted["log-opts"] = settings["log_options"]
    if settings["default_ulimits"]:
        limits = settings["default_ulimits"]
        wanted["default-ulimits"] = {
            each["name"]: {"Name": each["name"], "Soft": each["soft"], "Hard": each["hard"]} for each in limits
        }
    return wanted


def _no_longer_wanted(run: Enforcement, daemon: Daemon, site: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """What an earlier run wrote for a restart that has not come, and would now cut containers off."""
    loaded, kept, config = daemon.loaded(), run.host.stat(LOADED_COPY), run.host.stat(daemon.config_path)
    waiting = [key for key in ("icc", "userland-proxy") if site.get(key) is False and key not in (loaded or {})]
    # The run that kept the copy wrote the file next. A later change is the site's own.
    if loaded is None or not kept or not config or config.st_mtime > kept.st_mtime + SAME_RUN_SECONDS:
        return []
    is_asked = {"icc": settings["restrict_icc"], "userland-proxy": settings["disable_userland_proxy"]}
    return [key for key in waiting if not is_asked[key] or not _fits(run, daemon, key)]


def _may_close_tcp(run: Enforcement, daemon: Daemon, settings: dict[str, Any]) -> bool:
    # The remote API takes the socket's place, which is asked for by name.
    why = None if settings["remote_api"] else obstacle(daemon, "open-tcp")
    return _is_acceptable(run, settings, "close_tcp", TCP_STEP, breakage.Breakage([why] if why else [], []))


def _without_tcp(run: Enforcement, command: systemd.Command) -> str | None:
    line = plan.command_without_tcp(command)
    return line and run.text(restart.DROP_IN, sites_unit=command.source, command=line)


def _tcp_drop_in(run: Enforcement, daemon: Daemon) -> str | None:
    drop_in = None
    if daemon.command and "hosts" in daemon.next_flags and open_tcp_hosts(daemon.configured()):
        drop_in = _without_tcp(run, daemon.command)
        if not drop_in:
            run.note("left_out", TCP_STEP, "an environment variable of docker.service adds it: remove it there")
    if not verifies_clients(daemon.configured()) and daemon.socket_unit_ports():
        run.note("left_out", TCP_STEP, "docker.socket listens there: remove that ListenStream line")
    return drop_in


def _write_drop_in(run: Enforcement, text: str) -> bool:
    """The diff leaves the command out, since its arguments are the site's."""
    is_changed = run.write(restart.DROP_IN, text, 0o644, show=False)
    if is_changed:
        run.show(restart.DROP_IN, "", "ExecStart=[the site's command, without its open TCP address]\n")
    return is_changed


def _follow_the_sites_command(run: Enforcement, site: dict[str, Any]) -> bool:
    """Our drop-in is a copy of that command, and would otherwise hide every later change to it."""
    ours = (restart.DROP_IN, remote.DROP_IN)
    command = systemd.command_on_disk(run.host, UNIT, without=ours) if run.host.exists(restart.DROP_IN) else None
    if not command:
        return False
    flags = parse_flags(command.expanded[1:])
    if "hosts" not in flags or not open_tcp_hosts({**site, **flags}):
        return run.remove(restart.DROP_IN)
    text = _without_tcp(run, command)
    return _write_drop_in(run, text) if text else False


def show_changes(run: Enforcement, path: str, before: dict[str, Any], after: dict[str, Any]) -> None:
    """Only the keys that change, because the rest of the file can hold passwords."""
    keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    sides = [
        {key: "(hidden)" if key == "log-opts" else side[key] for key in keys if key in side} for side in (before, after)
    ]
    kept = {"...": "the other keys stay as they are"} if before.keys() - keys else {}
    run.show(path, *(json.dumps({**kept, **side}, indent=2) + "\n" for side in sides))


def _write_config(run: Enforcement, path: str, before: dict[str, Any], after: dict[str, Any]) -> None:
    if after != before:
        show_changes(run, path, before, after)
        gains_secrets = after.get("log-opts") not in (None, before.get("log-opts"))
        run.write(path, restart.render(after), 0o600 if gains_secrets else None, show=False)


def _protect_config(run: Enforcement, path: str) -> None:
    info = run.host.stat(path)
    if info and (info.st_uid or info.st_mode & 0o022) and run.change(f"let only root write {path}"):
        with ledger.touching(run.host, [run.host.real_path(path)]):
            os.chown(run.host.path(path), 0, -1)
            os.chmod(run.host.path(path), stat.S_IMODE(info.st_mode) & ~0o022)


def would_move_data(daemon: Daemon, options: dict[str, Any]) -> str | None:
    """The option that the site has changed since dockerd started, if a restart would hide what Docker holds."""
    info = daemon.api.get("/info")
    root = daemon.host.real_path(str(options.get("data-root") or options.get("graph") or DOCKER_ROOT))
    # A remapped dockerd works in a folder below its root.
    if root not in (info["DockerRootDir"], os.path.dirname(info["DockerRootDir"])):
        return "data-root"
    is_a_snapshotter = "io.containerd.snapshotter" in str(info.get("DriverStatus"))
    return None if is_a_snapshotter or options.get("storage-driver") in (None, "", info["Driver"]) else "storage-driver"


def _may_restart(
    run: Enforcement, daemon: Daemon, merged: dict[str, Any], is_cleared: bool, checks: list[str], is_due: bool
) -> bool:
    """Whether dockerd needs a restart to run with `merged`, or `is_due` one anyway, and may have it now."""
    options = {**merged, **daemon.next_flags}
    is_loaded = daemon.loaded() == options and not is_due
    # A daemon that starts while containers run leaves its bridge as it was.
    has_old_bridge = options.get("icc") is False and daemon.in_force["icc"]
    if is_loaded and not has_old_bridge:
        return False
    checks = checks + ["docker.icc"] * has_old_bridge
    starts_remapping = options.get("userns-remap") and not daemon.in_force["userns-remap"]
    if not daemon.command or not systemd.is_active(run.host, "docker.service"):
        run.note("left_out", RESTART, "docker.service did not start this dockerd, so restart it yourself")
    elif moved := would_move_data(daemon, options):
        run.note("left_out", RESTART, f"the site has changed {moved}, and a restart would hide the present containers")
    elif starts_remapping and not is_cleared:
        run.defer(RESTART, f"{daemon.config_path} turns user namespaces on, and the policy has not cleared that")
    elif run.may_disrupt(RESTART, checks):
        if not (starts_remapping or is_loaded) or not daemon.api.get("/containers/json"):
            return True
        why = "a remapped dockerd could no longer see or stop" if starts_remapping else "icc cannot change under"
        run.defer(RESTART, f"{why} the running containers: stop them first", checks)
    return False


def holds_stopped(run: Enforcement, checks: list[str]) -> bool:
    try:
        stopped.keep_stopped(run)
    except Unreadable as error:
        stopped.give_policies_back(run)
        run.defer(
            RESTART, f"it would start stopped containers, whose restart policy cannot be changed ({error})", checks
        )
        return False
    return True


def harden_daemon(run: Enforcement, daemon: Daemon, settings: dict[str, Any]) -> None:
    if _follow_the_sites_command(run, parse_config(daemon.config_text, daemon.config_path)):
        daemon = Daemon(run.host)
    path, flags = daemon.config_path, daemon.next_flags
    site = parse_config(daemon.config_text, path)
    unit_file = daemon.command.source if daemon.command else "the service"
    plan.refuse_existing_clashes(site, flags, path, unit_file)
    api = remote.RemoteApi(run, daemon, site, settings["remote_api"] or {})
    if api.withdraw():
        daemon = Daemon(run.host)
        flags = daemon.next_flags
    withdrawn = _no_longer_wanted(run, daemon, site, settings)
    wanted, base = (
        {key: value for key, value in each.items() if key not in withdrawn}
        for each in (_wanted(run, daemon, settings), api.site)
    )
    drop_in = None
    if settings["close_tcp"] and _may_close_tcp(run, daemon, settings):
        base, drop_in = plan.without_open_tcp(base, flags), _tcp_drop_in(run, daemon)
    merged = api.laid_over(plan.merge(base, flags, wanted, unit_file))
    if merged != site:
        restart.validate(daemon, merged)
    loaded_text = daemon.loaded_text()
    # A running daemon gets the risky keys only together with a restart that is watched.
    early = {key: value for key, value in wanted.items() if key not in ONLY_WITH_RESTART}
    staged = plan.merge(base, flags, early, unit_file) if daemon.process else merged

    if merged != site and loaded_text is not None:
        restart.remember_loaded(run, daemon, loaded_text)
        is_unedited = loaded_text == (daemon.config_text or "")
        if staged.get("live-restore") and not site.get("live-restore") and is_unedited:
            restart.reload_live_restore(run, daemon, loaded_text)
    if api.wanted:
        run.put(remote.CLIENTS)
    _write_config(run, path, site, staged)
    _protect_config(run, path)
    if drop_in:
        _write_drop_in(run, drop_in)
    if not daemon.process:
        if api.write_command() or merged != site or drop_in:
            run.defer(
                "bring Docker's new settings into force", "Docker is not running, and reads them at its next start"
            )
        return
    fallback = (daemon.config_text or "") if loaded_text is None else loaded_text
    waiting = [check for key, check in ONLY_WITH_RESTART.items() if merged.get(key) != staged.get(key)]
    daemon = Daemon(run.host) if run.changes and not run.check_mode else daemon
    waiting += [remote.CHECK] * bool(settings["remote_api"])
    is_cleared = "userns-remap" in wanted
    if _may_restart(run, daemon, merged, is_cleared, waiting, api.needs_restart()) and holds_stopped(run, waiting):
        _write_config(run, path, staged, merged)
        remote_drop_in = run.host.read(remote.DROP_IN)
        if api.write_command():
            daemon = Daemon(run.host)
        restart.restart(run, daemon, fallback, remote_drop_in)
        if not run.check_mode and merged.get("icc") is False and Daemon(run.host).in_force["icc"]:
            run.defer(RESTART, "icc cannot change under the running containers: stop them first", ["docker.icc"])


def plan_toolkit(run: Enforcement, settings: dict[str, Any]) -> list[str]:
    """The toolkit's settings that must be switched off."""
    switches = toolkit.read(run.host) if settings["nvidia_toolkit"] else None
    keys = [key for key, is_on in (switches or {}).items() if is_on]
    if toolkit.ESCAPES[0] in keys and toolkit.runs_containers_ldconfig(run.host.read(toolkit.CONFIG) or ""):
        keys.remove(toolkit.ESCAPES[0])
        run.note(
            "left_out",
            f"turn {toolkit.ESCAPES[0]} off",
            f"the toolkit would reject its file, since {toolkit.LDCONFIG} is a path in the container. "
            f'Make that "@/sbin/ldconfig" in {toolkit.CONFIG}',
        )
    if toolkit.VISIBLE_DEVICES in keys:
        step, found = "ignore NVIDIA_VISIBLE_DEVICES", breakage.of_ignoring_visible_devices(Daemon(run.host))
        if not _is_acceptable(run, settings, "visible_devices", step, found):
            keys.remove(toolkit.VISIBLE_DEVICES)
    return keys


def apply(run: Enforcement, settings: dict[str, Any]) -> None:
    keys = plan_toolkit(run, settings)
    stopped.give_policies_back(run)
    daemon = Daemon(run.host)
    if run.host.which("dockerd"):
        try:
            harden_daemon(run, daemon, settings)
        finally:
            if not run.check_mode:
                stopped.give_policies_back(run)
    elif daemon.is_present():
        run.note("left_out", "harden the Docker daemon", "dockerd is not on PATH, as with Docker from a snap")
    checks = {
        "docker.nvidia_visible_devices" if key == toolkit.VISIBLE_DEVICES else "docker.nvidia_escapes" for key in keys
    }
    # The toolkit reads its file at each container's start, so the write itself is the disruptive step.
    if keys and run.may_disrupt("tighten the NVIDIA Container Toolkit", sorted(checks)):
        run.write(toolkit.CONFIG, toolkit.switch_off(run.host.read(toolkit.CONFIG) or "", keys))
    if run.host.which("docker") and attempt(pci.list_gpus, run.host).get("amd"):
        run.put(RUN_ROCM)
    run.record_deferred("docker_hardening")

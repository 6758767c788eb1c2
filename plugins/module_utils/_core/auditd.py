"""The audit system as the kernel and auditd have it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .host import Host, Unreadable
from .processes import Process, find_daemon, list_processes
from .text import pairs

CONFIG = "/etc/audit/auditd.conf"
RULES_FOLDER = "/etc/audit/rules.d"
# Last, so that a site's own rule for the same event keeps its key.
RULES_FILE = f"{RULES_FOLDER}/zz-gpusec.rules"
IMMUTABLE = 2
PANIC = 2
# What auditd assumes for a setting that its file leaves out.
DEFAULTS = {
    "write_logs": "yes",
    "local_events": "yes",
    "log_file": "/var/log/audit/audit.log",
    "max_log_file": "0",
    "num_logs": "0",
    **dict.fromkeys(
        (
            "max_log_file_action",
            "space_left_action",
            "admin_space_left_action",
            "disk_full_action",
            "disk_error_action",
        ),
        "ignore",
    ),
}
LOW_SPACE_ACTIONS = ("space_left_action", "admin_space_left_action", "disk_full_action", "disk_error_action")
HALTING = ("halt", "single")


def kernel_status(host: Host) -> dict[str, int]:
    rows = pairs(host.output(["auditctl", "-s"]), None)
    status = {name: int(value) for name, value in rows.items() if re.fullmatch("[0-9]{1,20}", value)}
    if not {"enabled", "failure", "pid", "lost"} <= status.keys():
        raise Unreadable("auditctl -s gave no status")
    return status


def loaded_rules(host: Host) -> list[str]:
    listing = host.output(["auditctl", "-l"])
    if not listing.strip():
        raise Unreadable("auditctl -l printed nothing")
    return [line for line in listing.splitlines() if line.startswith("-")]


def configured_lines(host: Host, but: str = "") -> list[str]:
    """The lines that augenrules would load."""
    paths = [f"{RULES_FOLDER}/{name}" for name in host.names(RULES_FOLDER) or () if name.endswith(".rules")]
    lines = (line.strip() for path in paths if path != but for line in (host.read(path) or "").splitlines())
    return [line for line in lines if line.startswith("-")]


def parse_config(text: str) -> dict[str, str]:
    rows = {name.lower(): value for name, value in pairs(text, "=").items() if value}
    return {
        name: rows.get(name, default) if name == "log_file" else (rows.get(name, default)).split()[0].lower()
        for name, default in DEFAULTS.items()
    }


def is_bounded(config: Mapping[str, str]) -> bool:
    """Whether auditd deletes its oldest logs. With fewer than two it does not rotate."""
    size, count = (int(config[name]) if config[name].isdigit() else 0 for name in ("max_log_file", "num_logs"))
    return config["max_log_file_action"] == "rotate" and size > 0 and count > 1


def bounds(config: Mapping[str, str]) -> str:
    return f"{config['num_logs']} logs of {config['max_log_file']} MB, then {config['max_log_file_action']}"


def daemon(host: Host) -> Process | None:
    return find_daemon(list_processes(host), "auditd")


def config_is_loaded(host: Host) -> bool:
    process, info = daemon(host), host.stat(CONFIG)
    return bool(process and info and info.st_ctime < process.started())

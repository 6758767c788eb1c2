"""Evidence on the audit system."""

from __future__ import annotations

from typing import Any

from ..._core import auditd as state
from ..._core import blocks
from ..._core.host import NETWORK_FILE_SYSTEMS, Host, Unreadable, attempt
from ..._core.observe import Probes
from . import rules
from .evidence import Auditd, Rules


def _is_remote(host: Host, folder: str) -> bool:
    """Other machines write there unseen, and at boot it is mounted over a rule that was loaded before."""
    return blocks.mount_of(blocks.mounts(host), host.real_path(folder)).type.startswith(NETWORK_FILE_SYSTEMS)


def _rules(host: Host, template: str, model_folders: list[str]) -> Rules:
    wanted, loaded = rules.wanted_rules(host, template), state.loaded_rules(host)
    # A site's own rules stay out of the evidence.
    return {
        "wanted": len(wanted),
        "not_loaded": rules.missing_from(loaded, wanted),
        "not_configured": rules.missing_from(state.configured_lines(host), wanted),
        "silencing": rules.silencing(loaded, wanted),
        "remote_model_dirs": [folder for folder in model_folders if _is_remote(host, folder)],
        "absent_model_dirs": [folder for folder in model_folders if not host.exists(folder)],
    }


def _config(host: Host) -> dict[str, Any]:
    text = host.read(state.CONFIG)
    if text is None:
        raise Unreadable(f"{state.CONFIG} is missing")
    return {**state.parse_config(text), "loaded": state.config_is_loaded(host)}


def auditd(host: Host, policy: dict[str, Any]) -> Auditd:
    if host.is_container():
        raise Unreadable("this host is a container: the audit system belongs to the machine that runs it")
    if not host.which("auditctl") and not state.daemon(host):
        return {"installed": False}
    return {
        "installed": True,
        "status": attempt(state.kernel_status, host),
        "rules": attempt(_rules, host, policy["rules"], policy["model_dirs"]),
        "controls": attempt(
            lambda: [" ".join(line.split()) for line in state.configured_lines(host) if line[1:2] in "ef"]
        ),
        "config": attempt(_config, host),
    }


PROBES: Probes = {"auditd": auditd}

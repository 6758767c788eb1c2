"""Merging the wanted settings into a site's daemon.json. Nothing here touches the host."""

from __future__ import annotations

import copy
import shlex
from collections.abc import Sequence
from typing import Any

from ..._core.docker.api import DEFAULT_SOCKET
from ..._core.docker.flags import is_tcp, open_tcp_hosts, parse_flags, split_flags
from ..._core.enforcement import Refused
from ..._core.systemd import Command


def _as_flag_values(value: Any) -> Any:
    """A mapping as its repeated flag would spell it, for comparing the two."""
    if not isinstance(value, dict):
        return value
    spell = {True: "true", False: "false"}
    return [
        f"{key}={item['Soft']}:{item['Hard']}" if isinstance(item, dict) else f"{key}={spell.get(item, item)}"
        for key, item in value.items()
    ]


def refuse_existing_clashes(site: dict[str, Any], flags: dict[str, Any], config_path: str, unit_file: str) -> None:
    clashes = sorted(site.keys() & flags.keys())
    if clashes:
        raise Refused(
            f'"{clashes[0]}" is set in {config_path} and also by a flag of the command in {unit_file}. '
            "dockerd does not start that way. Remove one of the two."
        )


def merge(site: dict[str, Any], flags: dict[str, Any], wanted: dict[str, Any], unit_file: str) -> dict[str, Any]:
    """The site's options with `wanted` laid over them. What a flag already provides stays out of the file."""
    merged = copy.deepcopy(site)
    # dockerd does not start with the options of another driver.
    if wanted.get("log-driver", "") not in ("", {**site, **flags}.get("log-driver", "json-file")):
        merged.pop("log-opts", None)
    for key, value in wanted.items():
        if key in flags:
            spelt = _as_flag_values(value)
            if not (set(spelt) <= set(flags[key]) if isinstance(spelt, list) else spelt == flags[key]):
                raise Refused(
                    f'The policy sets "{key}", and a flag of the command in {unit_file} sets it otherwise. dockerd does '
                    "not start with both. Remove the flag, or turn the setting's docker_hardening variable off."
                )
        elif isinstance(value, dict):
            merged[key] = {**(merged.get(key) or {}), **value}
        elif isinstance(value, list):
            merged[key] = list(dict.fromkeys([*(merged.get(key) or ()), *value]))
        else:
            merged[key] = value
    return merged


def without_open_tcp(options: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    exposed = open_tcp_hosts({**options, **flags})
    if not exposed or "hosts" not in options:
        return options
    # With no address left dockerd uses its Unix socket.
    return {
        **options,
        "hosts": [host for host in options["hosts"] if host not in exposed] or [f"unix://{DEFAULT_SOCKET}"],
    }


def command_without_tcp(command: Command, added: Sequence[str] = ()) -> str | None:
    """dockerd's command without its TCP flags, and with those `added`. None if an environment variable holds one."""
    flags = split_flags(command.written[1:])
    is_dropped = [name == "host" and is_tcp(str(value)) for name, value, _words in flags]
    if sum(is_dropped) != sum(map(is_tcp, parse_flags(command.expanded[1:]).get("hosts", ()))):
        return None
    kept = [word for (_name, _value, words), dropped in zip(flags, is_dropped) if not dropped for word in words]
    return " ".join(word if word.startswith("$") else shlex.quote(word) for word in [command.written[0], *kept, *added])

"""dockerd's command line, in the terms of daemon.json."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

DEFAULT_CONFIG = "/etc/docker/daemon.json"
SHORT = {
    "H": "host",
    "l": "log-level",
    "D": "debug",
    "G": "group",
    "s": "storage-driver",
    "b": "bridge",
    "p": "pidfile",
}
# Flags that may repeat, and their names in the file.
REPEATED = {
    "add-runtime": "runtimes",
    "insecure-registry": "insecure-registries",
    **{
        flag: f"{flag}s"
        for flag in (
            *("authorization-plugin", "cdi-spec-dir", "default-address-pool", "default-ulimit", "dns-opt", "exec-opt"),
            *("feature", "host", "label", "log-opt", "node-generic-resource", "registry-mirror", "storage-opt"),
        )
    },
}
# The spellings that Go's strconv.ParseBool takes.
BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
SWITCHES = (
    *("debug", "experimental", "icc", "iptables", "live-restore", "no-new-privileges"),
    *("tls", "tlsverify", "userland-proxy"),
)


def split_flags(arguments: Sequence[str]) -> list[tuple[str, Any, list[str]]]:
    """Each flag's long name, its value, and the words that it took."""
    flags: list[tuple[str, Any, list[str]]] = []
    words = list(arguments)
    while words:
        taken = [words.pop(0)]
        if taken[0].startswith("--"):
            name, has_value, value = taken[0][2:].partition("=")
        elif taken[0].startswith("-"):
            name, has_value, value = (
                SHORT.get(taken[0][1:2], taken[0][1:2]),
                taken[0][2:],
                taken[0][2:].removeprefix("="),
            )
        else:
            flags.append(("", None, taken))
            continue
        # dockerd takes no operands, so a bare word can only be the value of the flag before it.
        if not has_value and name not in SWITCHES and words and not words[0].startswith("-"):
            taken.append(words.pop(0))
            has_value = value = taken[1]
        flags.append((name, (BOOLEANS.get(value, value) if name in SWITCHES else value) if has_value else True, taken))
    return flags


def parse_flags(arguments: Sequence[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value, _words in split_flags(arguments):
        if name in REPEATED:
            options.setdefault(REPEATED[name], []).append(str(value))
        elif name:
            options[name] = value
    return options


def is_tcp(address: str) -> bool:
    """dockerd reads an address with no scheme as TCP."""
    return address.startswith("tcp://") or bool(address and "://" not in address and not address.startswith("$"))


def verifies_clients(options: dict[str, Any]) -> bool:
    """dockerd takes `tls` for `tlsverify` where that is unset."""
    return options.get("tlsverify", options.get("tls")) is True


def open_tcp_hosts(options: dict[str, Any]) -> list[str]:
    """The addresses at which these options let anyone use the API."""
    hosts = options.get("hosts") or []
    return [] if verifies_clients(options) else [host for host in hosts if is_tcp(host)]

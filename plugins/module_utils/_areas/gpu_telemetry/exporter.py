"""The collection's node_exporter as it is now, and the host's others."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from ..._core import systemd
from ..._core.host import Host
from ..._core.processes import NAME_LENGTH, Process, list_processes
from ..._core.tls import paths as tls
from . import paths
from .evidence import Listener

PROGRAMS = ("prometheus-node-exporter", "node_exporter", "node-exporter")
DEFAULT_LISTENER = ("", "9100")
EVERYWHERE = {"", "0.0.0.0", "::"}


def environment(arguments: list[str]) -> str:
    return f"ARGUMENTS={' '.join(arguments)}\n"


def server_config(scrapers: list[str]) -> dict[str, Any]:
    return {
        "cert_file": tls.CERTIFICATE,
        "key_file": tls.KEY,
        "client_ca_file": tls.CA,
        "client_auth_type": "RequireAndVerifyClientCert",
        "min_version": "TLS12",
        **({"client_allowed_sans": scrapers} if scrapers else {}),
    }


def daemon(host: Host) -> Process | None:
    named = (each for each in list_processes(host) if each.name in [name[:NAME_LENGTH] for name in PROGRAMS])
    return next((each for each in named if each.is_of_unit(paths.EXPORTER)), None)


def is_current(host: Host, process: Process) -> bool:
    """Only its arguments need a restart. It reads the TLS settings and the certificate again for each connection."""
    return host.read(paths.EXPORTER_ARGUMENTS) == environment(process.arguments())


def overlaps(own_address: str, address: str) -> bool:
    return own_address in EVERYWHERE or address in (own_address, *EVERYWHERE)


def others_at_boot(host: Host) -> Iterator[Listener]:
    """Of each other node_exporter that the next boot starts, whether or not it runs now."""
    for unit in host.names(posixpath.dirname(systemd.boot_link(paths.EXPORTER))) or ():
        is_other = unit != paths.EXPORTER and re.search("node.?exporter", unit)
        command = systemd.start_command(host, unit) if is_other else None
        if command and posixpath.basename(command.expanded[0]) in PROGRAMS:
            given = re.findall(r"--web\.listen-address[= ]\[?(\S*?)\]?:(\d+)(?!\S)", " ".join(command.expanded))
            for address, port in given or [DEFAULT_LISTENER]:
                yield {"unit": unit, "address": address, "port": int(port)}

"""The collection's node_exporter as it is now."""

from __future__ import annotations

from typing import Any

from ..._core.host import Host
from ..._core.processes import NAME_LENGTH, Process, list_processes
from ..._core.tls import paths as tls
from . import paths

PROGRAMS = ("prometheus-node-exporter", "node_exporter", "node-exporter")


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

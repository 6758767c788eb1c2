"""The collection's own Suricata, which runs beside any that the site has."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from ...._core import records
from ...._core.host import Host, Unreadable
from ...._core.processes import Process, list_processes
from ..evidence import InForce

ACCOUNT = "gpusec-suricata"
UNIT = "gpusec-suricata.service"
FOLDER = "/etc/gpusec/suricata"
CONFIG = f"{FOLDER}/suricata.yaml"
# For each feed, the digest of the site's file and when that last changed.
RECORD = f"{FOLDER}/feeds.json"
RUN_FOLDER = "/run/gpusec-suricata"
SOCKET = f"{RUN_FOLDER}/command.socket"


def record(host: Host) -> dict[str, Any] | None:
    return records.read(host, RECORD, (), "Delete it, and run harden")


def _digest_on_disk(host: Host, path: str) -> str | None:
    """Without Host's limit on size."""
    try:
        return hashlib.sha256(Path(host.path(path)).read_bytes()).hexdigest()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unreadable(f"cannot read {path}: {error.strerror}") from error


def altered_files(host: Host) -> list[str]:
    """Those that are not as the role wrote them."""
    written = (record(host) or {}).get("files")
    if not written or not isinstance(written, dict):
        return [RECORD]
    return [name for name, was in written.items() if _digest_on_disk(host, f"{FOLDER}/{name}") != was]


def daemon(host: Host) -> Process | None:
    """Any user can give a process that name and those arguments, but not that control group."""
    return next((each for each in list_processes(host) if each.name == "Suricata-Main" and each.is_of_unit(UNIT)), None)


def newer_files(host: Host, process: Process) -> list[str]:
    files = {name: host.stat(f"{FOLDER}/{name}") for name in host.names(FOLDER) or ()}
    return [name for name, info in files.items() if info and info.st_ctime > process.started()]


def ask(host: Host, command: str) -> Any:
    said = host.output(["suricatasc", "-c", command, host.path(SOCKET)])
    try:
        answer = json.loads(said)
        if answer["return"] == "OK":
            return answer["message"]
    except (ValueError, KeyError, TypeError):
        pass
    raise Unreadable(f"Suricata answered `{command}` with {said.strip()[:200]!r}")


def in_force(host: Host) -> InForce:
    rules = ask(host, "ruleset-stats")[0]
    return {
        "interfaces": ask(host, "iface-list")["ifaces"],
        "rules_loaded": rules["rules_loaded"],
        "rules_failed": rules["rules_failed"],
    }

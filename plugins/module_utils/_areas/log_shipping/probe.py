"""Evidence on the forwarding of logs."""

from __future__ import annotations

from ..._core.host import Host, Unreadable, attempt
from ..._core.observe import Probes
from ..._core.processes import Process
from ..._core.sockets import tcp_sockets
from ..._core.systemd import starts_at_boot
from . import sources, state
from .evidence import Forwarder


def _connections(host: Host, process: Process) -> int:
    held = process.open_files()
    return sum(each.is_flowing and f"socket:[{each.inode}]" in held for each in tcp_sockets(host))


def _is_synchronised(host: Host) -> bool:
    """The kernel's own view, whichever daemon keeps the time."""
    said = host.output(["timedatectl", "show", "--property=NTPSynchronized", "--value"]).strip()
    if said not in ("yes", "no"):
        raise Unreadable("timedatectl did not say whether the clock is synchronised")
    return said == "yes"


def log_shipping(host: Host, _settings: None) -> Forwarder:
    record = state.record(host)
    if not record:
        return {"installed": False}
    process = state.daemon(host)
    found: Forwarder = {
        "installed": True,
        "settings": record["settings"],
        "places": record["places"],
        "left_out": record.get("left_out", []),
        "is_as_written": attempt(lambda: state.digest(host.read(state.CONFIG) or "") == record["sha256"]),
        "starts_at_boot": starts_at_boot(host, state.UNIT),
        "is_running": bool(process),
        "queues": {lane: attempt(state.queue, host, lane) for lane in state.LANES},
        "is_synchronised": attempt(_is_synchronised, host),
    }
    if process:
        found["newer_files"] = attempt(state.newer_files, host, process)
        found["connections"] = attempt(_connections, host, process)
        found["sources"] = attempt(sources.observe, host, process, record["settings"])
    return found


PROBES: Probes = {"log_shipping": log_shipping}

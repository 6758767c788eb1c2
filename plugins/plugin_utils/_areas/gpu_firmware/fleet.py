"""What firmware the fleet's GPUs report, counted among GPUs that are alike."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ....module_utils._core.gpu.record import Gpu
from ....module_utils._core.host import Unreadable
from ..._evidence.evidence import MISSHAPEN

# By `likeness`, how many GPUs report each version.
Census = Mapping[str, Mapping[str, int]]
# These are in the board's own flash. The driver loads the rest from disk, so they change with it.
ON_THE_BOARD = ("vbios", "inforom", "pldm")


def model_of(gpu: Gpu) -> str:
    """The PCI id, which unlike the name does not depend on the driver or its tools."""
    return str(gpu["pci_id"] or gpu["name"] or "unknown").lower()


def versions_of(gpu: Gpu) -> dict[str, str]:
    return {component: version for component, version in gpu["firmware"].items() if isinstance(version, str)}


def likeness(gpu: Gpu, component: str) -> str:
    driver = "" if component.startswith(ON_THE_BOARD) else f" with {gpu['driver_version']}"
    return f"{model_of(gpu)} {component}{driver}"


def census(gpus: Iterable[Gpu]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for gpu in gpus:
        for component, version in versions_of(gpu).items():
            counts[likeness(gpu, component)][version] += 1
    return dict(counts)


def listed_gpus(record: Mapping[str, Any]) -> list[Gpu] | None:
    """None unless the host's evidence has its whole list, in the expected form."""
    try:
        gpus = list(record["probes"]["gpus"]["gpus"])
        census(gpus)
        texts = [gpu[field] or "" for gpu in gpus for field in ("pci_address", "name", "serial", "uuid", "driver")]
        is_whole = not record["probes"]["gpus"]["gaps"] and all(isinstance(gpu["missing"], dict) for gpu in gpus)
    except (Unreadable, *MISSHAPEN):
        return None
    return gpus if is_whole and all(isinstance(text, str) for text in texts) else None


def peers(records: Iterable[Mapping[str, Any]]) -> dict[str, Census]:
    """For each host, the fleet's counts for the firmware that it has. The judge passes them as `policy["peers"]`."""
    own = {record["host"]: census(listed_gpus(record) or ()) for record in records}
    fleet: dict[str, Counter[str]] = defaultdict(Counter)
    for counts in own.values():
        for like, versions in counts.items():
            fleet[like].update(versions)
    return {host: {like: fleet[like] for like in counts} for host, counts in own.items()}

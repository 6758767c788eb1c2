"""What NVIDIA's network cards say of their firmware, and of the host's rights over a BlueField."""

from __future__ import annotations

import functools

from ..._core.gpu.pci import DEVICES
from ..._core.host import Host, Unreadable
from ..._core.parallel import side_by_side
from ..._core.text import pairs
from .evidence import Adapters, Card
from .ports import RDMA, rdma_devices

MELLANOX = "0x15b3"
NETWORK_CLASSES = ("0x02", "0x0c06")
# Every BlueField's network function has an id that begins so.
BLUEFIELD = "0xa2d"
VIRTUAL_FUNCTIONS = {f"0x{number:x}" for number in (0x1004, *range(0x1012, 0x101F, 2), 0xA2D3)}


def _ask(host: Host, programs: tuple[str, str], address: str) -> dict[str, str]:
    """The open tool, or its twin in NVIDIA's MFT."""
    program = next(filter(host.which, programs), None)
    if not program:
        raise Unreadable(f"{programs[0]} is not installed: it is in the package mstflint")
    return pairs(host.output([program, "-d", address, "q"], f"{program} for {address}"))


def _security(host: Host, address: str) -> list[str]:
    said = _ask(host, ("mstflint", "flint"), address)
    if "FW Version" not in said:
        raise Unreadable(f"mstflint names no firmware for {address}")
    # A card that is too old for signatures has no such line.
    return said.get("Security Attributes", "").replace(",", " ").split()


def _privileges(host: Host, address: str) -> dict[str, str]:
    said = _ask(host, ("mstprivhost", "mlxprivhost"), address)
    if not {"level", "disable_rshim"} <= said.keys():
        raise Unreadable(f"mstprivhost names no level for {address}")
    return {name: value for name, value in said.items() if name == "level" or name.startswith("disable_")}


def _cards(host: Host) -> tuple[dict[str, str], set[str]]:
    """The first function of each card with its device id, and every function that belongs to one of those cards."""
    first: dict[str, tuple[str, str]] = {}
    covered = set()
    for name in host.required_names(DEVICES):
        folder = f"{DEVICES}/{name}"
        if host.value(f"{folder}/vendor") != MELLANOX:
            continue
        device = host.value(f"{folder}/device") or ""
        if host.exists(f"{folder}/physfn"):
            covered.add(name)
        elif device not in VIRTUAL_FUNCTIONS and (host.value(f"{folder}/class") or "").startswith(NETWORK_CLASSES):
            first.setdefault(name[:-1], (name, device))
            covered.add(name)
    return dict(first.values()), covered


def adapters(host: Host, _settings: None) -> Adapters:
    devices, covered = _cards(host)
    dpus = [name for name, device in devices.items() if device.startswith(BLUEFIELD)]
    readers = {f"the firmware of {name}": functools.partial(_security, host, name) for name in devices}
    said = side_by_side(
        {**readers, **{f"the rights over {name}": functools.partial(_privileges, host, name) for name in dpus}},
        host.timeout + 1,
    )
    cards: list[Card] = [
        {
            "address": name,
            "is_dpu": name in dpus,
            "security": said[f"the firmware of {name}"],
            "privileges": said.get(f"the rights over {name}", {}),
        }
        for name in devices
    ]
    # A device in software, such as rxe, has no firmware.
    others = [
        name
        for name in rdma_devices(host)
        if host.exists(f"{RDMA}/{name}/device/vendor")
        and host.real_path(f"{RDMA}/{name}/device").rpartition("/")[2] not in covered
    ]
    rshim = [f"/dev/{name}" for name in host.required_names("/dev") if name.startswith("rshim")]
    return {"cards": cards, "others": others, "rshim": rshim}

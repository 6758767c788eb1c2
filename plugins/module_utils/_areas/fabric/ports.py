"""The partitions of the host's InfiniBand ports, from sysfs."""

from __future__ import annotations

from ..._core.gpu.pci import DEVICES
from ..._core.host import Host, Unreadable
from .evidence import Infiniband, Port

RDMA = "/sys/class/infiniband"
FULL_MEMBER_OF_DEFAULT = 0xFFFF
INFINIBAND_CLASSES = ("0x0207", "0x0c06")


def rdma_devices(host: Host) -> list[str]:
    return host.names(RDMA) or [] if "infiniband" in host.required_names("/sys/class") else []


def _value(host: Host, path: str) -> str:
    if not (value := host.value(path)):
        raise Unreadable(f"{path} is missing")
    return value


def _manages_nvlink(host: Host, folder: str) -> bool:
    """The bridge to NVLink 5 switches is an InfiniBand adapter too. Only some of its functions carry the mark."""
    address = host.real_path(folder).rpartition("/")[2]
    functions = [name for name in host.names(DEVICES) or () if name[:-1] == address[:-1]]
    return any(b"SMDL=SW_MNG" in (host.read_bytes(f"{DEVICES}/{name}/vpd") or b"") for name in functions)


def _port(host: Host, name: str, folder: str) -> Port:
    is_managed = _value(host, f"{folder}/state").endswith(("ARMED", "ACTIVE", "ACTIVE_DEFER"))
    indexes = sorted(host.required_names(f"{folder}/pkeys"), key=int) if is_managed else []
    keys = (int(_value(host, f"{folder}/pkeys/{index}"), 16) for index in indexes)
    return {
        "name": name,
        "is_managed": is_managed,
        "is_full_member": FULL_MEMBER_OF_DEFAULT in keys,
        "hosts_the_manager": is_managed and _value(host, f"{folder}/lid") == _value(host, f"{folder}/sm_lid"),
    }


def infiniband(host: Host, _settings: None) -> Infiniband:
    ports, seen = [], set()
    for device in rdma_devices(host):
        seen.add(host.real_path(f"{RDMA}/{device}/device").rpartition("/")[2])
        folders = {f"{device}/{n}": f"{RDMA}/{device}/ports/{n}" for n in host.names(f"{RDMA}/{device}/ports") or ()}
        # A RoCE port shows the default key too, and has no partitions.
        native = [name for name, folder in folders.items() if _value(host, f"{folder}/link_layer") == "InfiniBand"]
        if native and not _manages_nvlink(host, f"{RDMA}/{device}/device"):
            ports += [_port(host, name, folders[name]) for name in native]
    unseen = [
        name
        for name in host.required_names(DEVICES)
        if name not in seen
        and (host.value(f"{DEVICES}/{name}/class") or "").startswith(INFINIBAND_CLASSES)
        and not _manages_nvlink(host, f"{DEVICES}/{name}")
    ]
    return {"ports": ports, "unseen": unseen}

"""The versions of NVIDIA's software other than the driver and the Container Toolkit, and of its adapters' firmware."""

from __future__ import annotations

import glob
import json
import mmap
import os
import re

from ..._core.host import Host, Unreadable, attempt
from ..._core.packages.installed import upstream_version
from ..._core.processes import Process
from ..._core.text import version_key
from .evidence import Copy, NvidiaSoftware
from .inventory import Inventory

CUDA = "[cC][uU][dD][aA]*"
# Module systems keep each release in a folder of its own, as in /opt/apps/cuda/12.1.1.
CUDA_ROOTS = [
    f"{top}/{CUDA}{release}"
    for top in ("/usr/local", "/opt", "/opt/*", "/opt/*/*", "/opt/nvidia/hpc_sdk/*/*")
    for release in ("", "/[0-9]*")
]
# Some releases give a build's date where the others give their update.
CUDA_RELEASE = re.compile(r"([0-9]+\.[0-9]+)(\.[0-9]\b)?")
DCGM_LIBRARY = re.compile(r"/libdcgm\.so\.([0-9]+\.[0-9]+\.[0-9]+)")
EXPORTER = "dcgm-exporter"
PCI = "/sys/bus/pci/devices"
MELLANOX, NETWORK_CLASS = "0x15b3", "0x02"


def _copies(versions: set[str], exact_parts: int = 0) -> list[Copy]:
    return [
        {"version": each, "distribution": None, "is_rough": each.count(".") + 1 < exact_parts}
        for each in sorted(versions, key=version_key)
    ]


def _cuda_in(host: Host, root: str) -> str | None:
    """None for a folder that holds no toolkit, and empty for a toolkit that does not tell."""
    try:
        described = str(json.loads(host.read(f"{root}/version.json") or "")["cuda"]["version"])
    except (ValueError, LookupError, TypeError):
        described = (host.read(f"{root}/version.txt") or "").removeprefix("CUDA Version ")
        # Its third number is a build's.
        described = ".".join(described.split(".")[:2])
    if release := CUDA_RELEASE.match(described):
        return release[0]
    if number := re.search(r"#define CUDA_VERSION ([0-9]{4,5})", host.read(f"{root}/include/cuda.h") or ""):
        return f"{int(number[1]) // 1000}.{int(number[1]) % 1000 // 10}"
    libraries = re.findall(r"libcudart\.so\.([0-9]+\.[0-9]+)\.", " ".join(host.names(f"{root}/lib64") or ()))
    return min(libraries, key=version_key, default="" if host.exists(f"{root}/bin/nvcc") else None)


def _on_path(host: Host, known_roots: set[str]) -> list[str]:
    compiler = host.which("nvcc")
    if not compiler or os.path.dirname(os.path.dirname(os.path.realpath(compiler))) in map(host.path, known_roots):
        return []
    return re.findall(r"release ([0-9]+\.[0-9]+),", host.output([compiler, "--version"]))


def _cuda(found: Inventory) -> list[Copy]:
    host = found.host
    paths = [path for pattern in CUDA_ROOTS for path in glob.glob(glob.escape(host.path("")) + pattern.lstrip("/"))]
    roots = {host.real_path(os.path.relpath(path, host.root)) for path in paths}
    # The packages that gather the components have the release's number. Each component has its own.
    named = (each for each in found.packages("cuda") if not each.name.endswith("-common"))
    packaged = {match[0] for each in named if (match := CUDA_RELEASE.match(upstream_version(each.version)))}
    seen = {version: root for root in sorted(roots) if (version := _cuda_in(host, root)) is not None}
    seen = {**dict.fromkeys(_on_path(host, roots), "nvcc on PATH"), **seen}
    places = {each: seen.get(each) or seen.get(each.rpartition(".")[0], "a package") for each in packaged}
    places.update(
        {each: root for each, root in seen.items() if not any(one.startswith(f"{each}.") for one in packaged)}
    )
    return [{**copy, "place": places[copy["version"]]} for copy in _copies(set(places), 3)]


def _dcgm_daemons(found: Inventory) -> dict[Process, str | None]:
    """With the version of the library that each has loaded. The GPU Operator runs them in containers."""
    chosen = (each for each in found.processes() if each.name in ("nv-hostengine", EXPORTER))
    daemons = (
        each for each in chosen if each.is_started_by_root() or each.container() or each in found.daemons([each.name])
    )
    maps = {each: DCGM_LIBRARY.search(found.host.read(f"/proc/{each.pid}/maps") or "") for each in daemons}
    return {each: match and match[1] for each, match in maps.items()}


def _dcgm(found: Inventory) -> list[Copy]:
    daemons = _dcgm_daemons(found)
    if None in daemons.values():
        raise Unreadable("DCGM runs, but the version of its library is not visible")
    packaged = {upstream_version(each.version) for each in found.packages("dcgm")}
    return _copies(packaged | set(filter(None, daemons.values())))


def _built_into(host: Host, pid: int, dcgm: str | None) -> str:
    """The exporter's version is one string, after that of its DCGM. A container's program must not be run to ask it."""
    path = host.path(f"/proc/{pid}/exe")
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program:
            start = program.find(f"{dcgm}-".encode())
            match = re.match(rb"[0-9.]+-([0-9]+\.[0-9]+\.[0-9]+)\0", program[max(start, 0) : start + 40])
    except (OSError, ValueError):
        match = None
    if not match:
        raise Unreadable(f"{EXPORTER} runs, but its version could not be read: look at the tag of its image")
    return match[1].decode()


def _exporter(found: Inventory) -> list[Copy]:
    host, versions = found.host, set()
    if program := host.which(EXPORTER):
        said = re.search(r"version (?:[0-9.]+-)?([0-9]+\.[0-9.]+)", host.output([program, "--version"]))
        if not said:
            raise Unreadable(f"{program} --version does not give a version")
        versions.add(said[1])
    for process, dcgm in _dcgm_daemons(found).items():
        is_that_one = program and not process.container() and host.link(f"/proc/{process.pid}/exe") == program
        if process.name == EXPORTER and not is_that_one:
            versions.add(_built_into(host, process.pid, dcgm))
    return _copies(versions)


def _firmware(host: Host, address: str) -> str | None:
    for name in host.names(f"{PCI}/{address}/infiniband") or ():
        return host.value(f"{PCI}/{address}/infiniband/{name}/fw_ver")
    shown = host.run(["devlink", "dev", "info", f"pci/{address}"]).stdout if host.which("devlink") else ""
    running = re.search(r"running:\s+fw\.version (\S+)", shown)
    return running and running[1]


def _adapters(host: Host) -> dict[str, str | None]:
    return {
        address: _firmware(host, address)
        for address in host.required_names(PCI)
        if host.value(f"{PCI}/{address}/vendor") == MELLANOX
        and (host.value(f"{PCI}/{address}/class") or "").startswith(NETWORK_CLASS)
        and not host.exists(f"{PCI}/{address}/physfn")
    }


def _ofed_banner(host: Host) -> str:
    return host.output(["ofed_info", "-s"]).strip() if host.which("ofed_info") else ""


def _ofed(found: Inventory) -> list[Copy]:
    """DOCA-Host has the same drivers under other numbers, and is judged by its own."""
    if found.packages("doca"):
        return []
    banner = _ofed_banner(found.host)
    if version := re.fullmatch(r"MLNX_OFED_LINUX-([0-9]+\.[0-9]+)-([0-9.]+):?", banner):
        return _copies({f"{version[1]}.{version[2]}"})
    if banner or re.match(r"[0-9]+\.[0-9]+-[0-9]+\.", found.host.value("/sys/module/mlx5_core/version") or ""):
        raise Unreadable("NVIDIA's own network drivers are here, but neither as MLNX_OFED nor as DOCA-Host's packages")
    return []


def _doca(found: Inventory) -> list[Copy]:
    """Its packages number their builds otherwise than its bulletins do."""
    return _copies({".".join(map(str, version_key(each.version)[:3])) for each in found.packages("doca")}, 4)


def observe(found: Inventory) -> NvidiaSoftware:
    return {
        "cuda": attempt(_cuda, found),
        "dcgm": attempt(_dcgm, found),
        "dcgm_exporter": attempt(_exporter, found),
        "adapters": attempt(_adapters, found.host),
        "ofed": attempt(_ofed, found),
        "doca": attempt(_doca, found),
    }

"""The deep audit: driver and firmware files against the digests of their packages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..._core.gpu import pci
from ..._core.host import Host, Unreadable
from ..._core.packages.installed import database, installed_packages
from ..._core.text import matches
from .evidence import Files

# With none of these, the driver came from elsewhere.
DRIVERS = {
    "nvidia": ("nvidia-*dkms*", "nvidia-kernel-*", "kmod-nvidia*", "linux-modules-nvidia-*", "nvidia-driver*"),
    "amd": ("amdgpu-dkms", "firmware-amd-graphics", "amd-gpu-firmware", "linux-firmware*"),
}
OTHERS = {
    "nvidia": ("nvidia-*", "libnvidia-*", "libcuda1", "libnvsdm*", "nvlsm", "firmware-nvidia*"),
    "amd": ("amdgpu*", "libdrm*amdgpu*", "linux-image-{kernel}", "linux-modules-*{kernel}", "kernel-modules*"),
}
# Gigabytes of compilers and profilers.
NOT_DRIVERS = ("nvidia-cuda-dev", "nvidia-cuda-toolkit*", "nvidia-nsight*")
# Of these only the GPU's files count.
SHARED = ("linux-firmware*", "linux-image-*", "linux-modules-[0-9e]*", "kernel-modules*")
FIRMWARE_FOLDERS = {"nvidia": "nvidia", "amd": "amdgpu"}
# Images leave documents out on purpose.
DOCUMENTS = re.compile(r"/usr/share/(doc|man|info|locale|lintian|licenses|bug)/")
COMMANDS = {
    "dpkg": (["dpkg", "--listfiles"], ["dpkg", "--verify"]),
    "rpm": (["rpm", "--query", "--list"], ["rpm", "--verify", "--nodeps", "--noscripts"]),
}
VERIFIED = re.compile(r"(missing|\S{9}) +(?:([a-z]) )?(/.*?)(?: \(([^/]*)\))?")


def parse_verification(text: str) -> Iterator[tuple[str, str]]:
    """Each path that differs, and how: `altered`, `missing` or `unread`. Settings and times may differ."""
    for line in filter(None, text.split("\n")):
        match = VERIFIED.fullmatch(line)
        if not match:
            raise Unreadable(f"the package manager printed {line[:120]!r}")
        flags, kind, path, trouble = match.groups()
        if kind in ("c", "g") or DOCUMENTS.match(path):
            continue
        if flags == "missing":
            yield path, "unread" if trouble and "No such file" not in trouble else "missing"
        elif set(flags) & set("S5LM"):
            yield path, "altered"
        elif flags[2] == "?":
            yield path, "unread"


def _firmware_files(host: Host, folder: str) -> Iterator[str]:
    for name in host.names(folder) or ():
        path = f"{folder}/{name}"
        if os.path.isfile(host.path(path)):
            yield path
        # NVIDIA's folders that are named for a chip are nouveau's.
        elif name[0].isdigit():
            yield from _firmware_files(host, path)


def _place(host: Host, path: str) -> str:
    """/lib may be /usr/lib. A stray link to a packaged file is still a stray."""
    folder, name = os.path.split(path)
    return os.path.join(host.real_path(folder), name)


def verify(host: Host) -> Files:
    vendors = [vendor for vendor, gpus in pci.list_gpus(host).items() if gpus]
    kernel = host.value("/proc/sys/kernel/osrelease")
    patterns = [each.format(kernel=kernel) for vendor in vendors for each in DRIVERS[vendor] + OTHERS[vendor]]
    found = installed_packages(host, patterns) if patterns else []
    kind = database(host) if found else "dpkg"
    names = {each.name for each in found if not matches(each.name, NOT_DRIVERS)}
    # dpkg needs the architecture where a library is installed for two.
    labels = {f"{each.name}:{each.architecture}" if kind == "dpkg" else each.name: each.name for each in found}
    own = sorted(label for label, name in labels.items() if name in names and not matches(name, SHARED))
    shared = sorted(label for label, name in labels.items() if matches(name, SHARED))

    listing, checking = COMMANDS[kind]
    differences = {}
    for group, part in ((own, "/"), (shared, "/amd")):
        if group:
            try:
                done = host.run([*checking, *group])
            except Unreadable as error:
                raise Unreadable(f"{error}; raise gpusec_tool_timeout for a deep audit") from error
            # Both exit 1 for a difference, and dpkg only warns of a file that it cannot open.
            if (done.status and not done.stdout) or "error" in done.stderr or "unable to open" in done.stderr:
                raise Unreadable(f"{checking[0]} cannot verify the packages: {done.complaint}")
            differences.update({path: how for path, how in parse_verification(done.stdout) if part in path})

    listed = host.output([*listing, *own, *shared]).split("\n") if names else []
    owned = {_place(host, path) for path in listed if path.startswith("/") and "firmware/" in path}
    # The kernel looks in these in turn, so a stray file in an earlier one is loaded in place of the packaged one.
    folders = [f"/lib/firmware{each}" for each in (f"/updates/{kernel}", "/updates", f"/{kernel}", "")]
    packaged = [vendor for vendor in vendors if any(matches(name, DRIVERS[vendor]) for name in names)]
    for folder in (f"{folder}/{FIRMWARE_FOLDERS[vendor]}" for vendor in packaged for folder in folders):
        differences.update(
            {path: "unowned" for path in _firmware_files(host, folder) if _place(host, path) not in owned}
        )
    return {"packages": sorted(names), "unpackaged": sorted(set(vendors) - set(packaged)), "differences": differences}

"""Starting a container with the GPUs. Its image is made on the spot from the host's `true`, so nothing is pulled."""

from __future__ import annotations

import contextlib
import os
import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator

from ..._core.host import Host, Unreadable
from ..._core.processes import find_daemon, list_processes

IMAGE = "localhost/gpusec-gpu-trial"
SECONDS = 120
# By vendor, the ways to ask for its GPUs.
REQUESTS = {
    "nvidia": ("--device=nvidia.com/gpu=all", "--gpus=all"),
    "amd": ("--device=amd.com/gpu=all", "--device=/dev/kfd"),
}


def ways(host: Host, vendors: Iterable[str]) -> list[str]:
    """Each is a runtime and its option."""
    runtimes = ["docker"] * bool(find_daemon(list_processes(host), "dockerd")) + ["podman"]
    requests = [request for vendor in sorted(set(vendors)) for request in REQUESTS[vendor]]
    return [f"{runtime} {request}" for runtime in runtimes if host.which(runtime) for request in requests]


@contextlib.contextmanager
def _image(host: Host, runtime: str) -> Iterator[None]:
    program = host.which("true") or "/bin/true"
    libraries = re.findall(r"(/\S+) \(0x", host.run(["ldd", program]).stdout)
    with tempfile.NamedTemporaryFile(suffix=".tar") as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for path, name in {program: "/true", **{each: each for each in libraries}}.items():
                archive.add(os.path.realpath(path), name.lstrip("/"))
        file.flush()
        done = host.run([runtime, "import", file.name, IMAGE], SECONDS)
    if done.status:
        raise Unreadable(done.complaint)
    try:
        yield
    finally:
        host.run([runtime, "rmi", "--force", IMAGE], SECONDS)


def failures(host: Host, tried: Iterable[str]) -> dict[str, str]:
    """For each of these ways that starts no container, why."""
    found = {}
    for way in tried:
        runtime, request = way.split()
        try:
            with _image(host, runtime):
                done = host.run([runtime, "run", "--rm", "--network=none", request, IMAGE, "/true"], SECONDS)
            if done.status:
                found[way] = done.complaint
        except Unreadable as error:
            found[way] = str(error)
    return found


def working(host: Host, vendors: Iterable[str]) -> list[str]:
    tried = ways(host, vendors)
    failed = failures(host, tried)
    return [way for way in tried if way not in failed]

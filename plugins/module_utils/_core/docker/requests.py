"""The requests that dockerd is serving, which its restart would cut off."""

from __future__ import annotations

import re
import time

from .. import sockets
from ..host import Unreadable
from ..processes import Process
from .api import DockerApi

# dockerd serves this whether or not `debug` is on. It holds names of functions, and none of their data.
STACKS = "/debug/pprof/goroutine?debug=2"
IN_A_REQUEST = "net/http.serverHandler.ServeHTTP"
HANDLER = re.compile(r"/router/[\w/]+\.\(\*\w+\)\.(\w+)")
# Monitors keep these open for ever, or repeat them. A container that is waited for counts by itself.
WATCHING = re.compile(
    r"get(Events|Info|Version|DiskUsage|Networks?(List)?|Volumes?(List|ByName)|Images(JSON|ByName|History))"
    r"|get(Containers(JSON|ByName|Stats|Logs|Top)|Nodes?|Services?|Tasks?|(Service|Task)Logs)"
    r"|pingHandler|listPlugins|inspectCluster|postContainers(Wait|Attach)|wsContainersAttach"
)
IN_WORDS = {
    "postImagesCreate": "a pull or an import",
    "postImagesPush": "a push",
    "postImagesLoad": "a load",
    "getImagesGet": "a save",
    "getContainersExport": "an export",
    "postCommit": "a commit",
    **dict.fromkeys(("getContainersArchive", "putContainersArchive"), "a copy"),
    **dict.fromkeys(("postBuild", "serveGRPC", "startSession"), "a build"),
}
CONNECTED = "03"
# Time for dockerd to close the connections that this run has just left.
SETTLE_SECONDS = 0.3


def in_stacks(stacks: str) -> list[str]:
    """A request whose handler is not known counts."""
    found = []
    for stack in stacks.split("\n\n"):
        if IN_A_REQUEST in stack and "net/http/pprof." not in stack:
            # The outermost frame is the last.
            handler = (HANDLER.findall(stack) or [""])[-1]
            if not WATCHING.fullmatch(handler):
                found.append(IN_WORDS.get(handler, "a request"))
    return sorted(set(found))


def _socket_inodes(process: Process) -> set[str]:
    return {target[len("socket:[") : -1] for target in process.open_files() if target.startswith("socket:[")}


def tcp_clients(dockerd: Process) -> list[sockets.Socket]:
    held = _socket_inodes(dockerd)
    tcp = [each for each in sockets.tcp_sockets(dockerd.host, dockerd.pid) if each.inode in held]
    ports = {each.port for each in tcp if each.is_listening}
    return [each for each in tcp if each.port in ports and not each.is_listening]


def _connections(api: DockerApi, dockerd: Process) -> set[str]:
    """The inodes of those that dockerd has accepted. Each shows its listener's address."""
    host, held = api.host, _socket_inodes(dockerd)
    listener = host.real_path(api.socket_path)
    rows = [row for row in map(str.split, (host.read("/proc/net/unix") or "").splitlines()) if len(row) > 7]
    local = {row[6] for row in rows if row[5] == CONNECTED and row[6] in held and host.real_path(row[7]) == listener}
    return local | {each.inode for each in tcp_clients(dockerd)}


def being_served(api: DockerApi, dockerd: Process) -> list[str]:
    try:
        stacks = (api.send("GET", STACKS) or b"").decode(errors="replace")
    except Unreadable:
        stacks = ""
    # The stacks must show this very request, or they are not understood.
    if IN_A_REQUEST in stacks:
        return [f"Docker is serving {request}" for request in in_stacks(stacks)]
    if before := _connections(api, dockerd):
        time.sleep(SETTLE_SECONDS)
        if before & _connections(api, dockerd):
            return ["a client is connected to Docker, which does not tell what it is serving"]
    return []

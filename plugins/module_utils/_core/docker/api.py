"""Docker's API, on its local socket."""

from __future__ import annotations

import http.client
import json
import socket
from typing import Any

from ..host import Host, Unreadable

DEFAULT_SOCKET = "/var/run/docker.sock"


class DockerApi:
    """Use it only while dockerd runs: connecting to an idle `docker.socket` would start the daemon."""

    def __init__(self, host: Host, options: dict[str, Any]) -> None:
        self.host = host
        sockets = [
            address.removeprefix("unix://") for address in options.get("hosts") or () if address.startswith("unix://")
        ]
        self.socket_path = next(filter(None, sockets), DEFAULT_SOCKET)

    def send(self, method: str, path: str, body: Any = None) -> bytes | None:
        """The answer, or None if there is nothing at `path`."""
        connection = http.client.HTTPConnection("docker")
        try:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(self.host.timeout)
            connection.sock.connect(self.host.path(self.socket_path))
            content = None if body is None else json.dumps(body)
            connection.request(method, path, content, {"Content-Type": "application/json"} if content else {})
            response = connection.getresponse()
            if response.status == http.client.NOT_FOUND:
                return None
            if response.status != http.client.OK:
                raise Unreadable(f"Docker answered {path} with status {response.status}")
            return response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Unreadable(f"cannot ask Docker at {self.socket_path}: {error}") from error
        finally:
            connection.close()

    def find(self, path: str) -> Any:
        """The object at `path`, or None if there is none."""
        answer = self.send("GET", path)
        try:
            return None if answer is None else json.loads(answer)
        except ValueError as error:
            raise Unreadable(f"cannot ask Docker at {self.socket_path}: {error}") from error

    def get(self, path: str) -> Any:
        found = self.find(path)
        if found is None:
            raise Unreadable(f"Docker has no {path}")
        return found

"""What the probes hand to the checks."""

from __future__ import annotations

from typing import TypedDict

from ..._core.docker.daemon import InForce
from ..._core.docker.toolkit_calls import Toolkit
from ..._core.gpu.record import WithGpus


class File(TypedDict):
    path: str
    mode: int
    owner: str
    group: str
    socket: bool


class Clients(TypedDict):
    digest: str
    unread: list[str]


class Docker(TypedDict, total=False):
    installed: bool
    running: bool
    in_force: InForce
    # These three go by the names of dockerd's options.
    loaded: dict[str, object] | None
    configured: dict[str, object]
    obstacles: dict[str, str | None]
    files: list[File]
    remote: Clients | None
    # By path, who besides root can change it, and how.
    writers: dict[str, dict[str, str]]
    # The same of each further daemon, where there is one.
    others: list[Docker]


class Toolkits(TypedDict):
    called: list[Toolkit]


class Evidence(WithGpus):
    docker: Docker
    toolkits: Toolkits
    # Only in older evidence: the settings of the file in /etc.
    nvidia_toolkit: dict[str, bool] | None

"""The services that GPU hosts leak, told by their command lines. Those can hold tokens, and stay on the host."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple


class Service(NamedTuple):
    # Matches the whole name of the program, or of the script or module that Python runs.
    program: str
    # Each port that a web server answers on, by the option that moves it. Only these are ever connected to: the same
    # process may also hold NCCL's ports.
    web_ports: dict[str, int]
    # Its own protocol has no TLS, unless this variable is 1 in its environment.
    is_plain: bool = False
    tls_variable: str = ""


SERVICES = {
    # Its web ports are those of its `hosts`. It also holds published ports, which lead into containers.
    "docker": Service("dockerd", {}),
    "kubelet": Service("kubelet", {"--port": 10250, "--read-only-port": 10255}),
    "ray": Service(
        r"gcs_server|raylet|ray::.*|ray\.util\.client\.server|ray/.*\.py", {}, is_plain=True, tls_variable="RAY_USE_TLS"
    ),
    "ray-dashboard": Service("ray/dashboard/dashboard.py", {"--port": 8265}),
    "jupyter": Service(r"jupyter(-lab|-notebook|-server|lab|_server|hub|hub-singleuser)?|notebook", {"--port": 8888}),
    "triton": Service("tritonserver", {"--http-port": 8000, "--grpc-port": 8001, "--metrics-port": 8002}),
    "vllm": Service(r"vllm|vllm\.entrypoints\..*", {"--port": 8000}),
    "ollama": Service("ollama", {"--port": 11434}),
    "dcgm": Service("nv-hostengine", {}, is_plain=True),
    "dcgm-exporter": Service("dcgm-exporter", {"--address": 9400}),
    "node-exporter": Service("(prometheus-)?node[-_]exporter", {"--web.listen-address": 9100}),
    "gpu-exporter": Service("nvidia_gpu_exporter", {"--web.listen-address": 9835}),
    "amd-exporter": Service("amd-metrics-exporter", {"--port": 5000}),
}
# The rest go by a process's name, which the kernel cuts short. The daemons whose API gives root:
RUNTIMES = {
    "dockerd": "docker",
    "containerd": "containerd",
    "crio": "cri-o",
    "cri-dockerd": "cri-dockerd",
    "podman": "podman",
    "buildkitd": "buildkit",
}
# These pass every connection on to the address that their arguments give.
FORWARDERS = ("systemd-socket-", "socat", "socat1", "ncat", "nc", "nc.openbsd")
# These have settings under /etc that may lead anywhere, and take a stray connection well.
PROXIES = (
    "nginx",
    "haproxy",
    "caddy",
    "apache2",
    "httpd",
    "envoy",
    "stunnel",
    "stunnel4",
    "ghostunnel",
    "xinetd",
    "inetd",
)
PYTHON_OPTIONS_WITH_VALUE = ("-W", "-X")


def _program(command: Sequence[str]) -> str:
    words = list(command)
    if not re.fullmatch(r"python[0-9.]*", posixpath.basename(words[0])):
        return posixpath.basename(words[0].partition(" ")[0])
    words.pop(0)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option == "-c":
            return ""
        if option in PYTHON_OPTIONS_WITH_VALUE:
            del words[:1]
    script = words[0] if words else ""
    _folder, in_ray, rest = script.rpartition("-packages/ray/")
    return f"ray/{rest}" if in_ray else posixpath.basename(script)


def recognise(command: Sequence[str]) -> str | None:
    program = _program(command)
    # The later of two names is the narrower.
    return next((name for name in reversed(SERVICES) if re.fullmatch(SERVICES[name].program, program)), None)


def web_ports(service: str, command: Sequence[str]) -> list[int]:
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--") else [word])]
    # Such a vLLM serves no port, or one that is not told, and VLLM_PORT may have given its usual one to PyTorch.
    if service == "vllm" and ({"--headless", "--uds"} & {*words} or ("--config" in words and "--port" not in words)):
        return []
    given = dict(zip(words, words[1:]))
    ports = (given.get(option, str(usual)).rpartition(":")[2] for option, usual in SERVICES[service].web_ports.items())
    return [int(port) for port in ports if re.fullmatch("[0-9]{1,5}", port)]

"""How k3s starts the kubelet inside itself. It hides its own arguments, so they are worked out from its unit and files."""

from __future__ import annotations

import re

from ..._core import systemd
from ..._core.host import Host, Unreadable
from ..._core.processes import Process
from ..._core.sockets import tcp_sockets
from .kubelet import Launch, parse_flags
from .settings_file import UNSET, look_up

CONFIG, DATA = "/etc/rancher/k3s/config.yaml", "/var/lib/rancher/k3s"
READ_ONLY_PORT = 10255
START_SECONDS = 600


def unit_of(host: Host, process: Process) -> str:
    named = re.findall(r"/([^/]+\.service)\b", " ".join(process.control_groups()))
    for unit in (*named, "k3s-agent.service" if process.name == "k3s-agent" else "k3s.service"):
        command = systemd.start_command(host, unit)
        if command and command.expanded[0].endswith("/k3s"):
            return unit
    raise Unreadable("the kubelet runs as part of a k3s that no unit starts, so its arguments are not known")


def with_drop_ins(host: Host, path: str) -> list[str]:
    names = [name for name in host.names(f"{path}.d") or () if name.lower().endswith((".yaml", ".yml"))]
    return [path, f"{path}.d", *(f"{path}.d/{name}" for name in names)]


class K3s:
    def __init__(self, host: Host, process: Process) -> None:
        self.host, self.process, self.unit = host, process, unit_of(host, process)
        command = systemd.start_command(host, self.unit)
        self.words, self.variables = command.expanded if command else [], systemd.environment(host, self.unit)
        config = self.variables.get("K3S_CONFIG_FILE") or [CONFIG, *self._given("-c|--config")][-1]
        self.files = with_drop_ins(host, config)

    def _given(self, names: str) -> list[str]:
        return re.findall(rf"\0(?:{names})[\0=]([^\0]*)", "\0".join(self.words))

    def option(self, name: str) -> list[str]:
        """A later file replaces a list unless the name ends in +, and arguments come last."""
        values: list[str] = []
        for path in (each for each in self.files if not each.endswith(".d")):
            for key in (name, f"{name}+"):
                written = look_up(self.host.read(path) or "", [key], path)
                if written not in (UNSET, None):
                    values = [*values * (key != name), *map(str, written if isinstance(written, list) else [written])]
        return values + self._given(f"--{name}")

    def passed_on(self, name: str) -> list[str]:
        return [f"--{each.lstrip('-')}" for each in self.option(name)]

    def launch(self) -> Launch:
        data = [DATA, *filter(None, [self.variables.get("K3S_DATA_DIR")]), *self.option("data-dir"), *self._given("-d")]
        agent, started = f"{data[-1]}/agent", self.process.started()
        if not self.host.exists(f"{agent}/kubelet.kubeconfig"):
            raise Unreadable(f"k3s has no kubelet's files in {agent}")
        infos = map(self.host.stat, [*self.files, *systemd.files_of(self.host, self.unit)])
        is_as_started = all(not each or each.st_ctime < started for each in infos)
        own, extra = [f"--kubeconfig={agent}/kubelet.kubeconfig"], self.passed_on("kubelet-arg")
        own += [f"--hostname-override={name}" for name in self.option("node-name")]
        # The first releases of 1.32 left this flag out, and the port open.
        if not any(each.is_listening and each.port == READ_ONLY_PORT for each in tcp_sockets(self.host)):
            own.append("--read-only-port=0")
        if defaults := self.host.stat(f"{agent}/etc/kubelet.conf.d/00-k3s-defaults.conf"):
            # It copies the site's files among its drop-ins, and writes this one last, just before the kubelet starts.
            extra = [each for each in extra if not {"config", "config-dir"} & parse_flags([each]).keys()]
            own.append(f"--config-dir={agent}/etc/kubelet.conf.d")
            return Launch([*own, *extra], "/", self._read_at(defaults.st_ctime, agent), is_as_started)
        # Before 1.32 it gave everything as flags.
        own += ["--anonymous-auth=false", "--authorization-mode=Webhook", f"--client-ca-file={agent}/client-ca.crt"]
        own += [f"--tls-cert-file={agent}/serving-kubelet.crt", f"--tls-private-key-file={agent}/serving-kubelet.key"]
        own += [f"--pod-manifest-path={agent}/pod-manifests"]
        own += ["--container-runtime-endpoint=unix:///run/k3s/containerd/containerd.sock"]
        return Launch([*own, *extra], "/", started, is_as_started)

    def _read_at(self, defaults_written: float, agent: str) -> float:
        """Each start also writes the kubeconfig anew, shortly before. Defaults that are much newer were edited by hand."""
        kubeconfig = self.host.stat(f"{agent}/kubelet.kubeconfig")
        start = max(self.process.started(), kubeconfig.st_ctime if kubeconfig else 0)
        is_its_own = defaults_written < start + START_SECONDS
        return max(start, defaults_written + 0.001) if is_its_own else start

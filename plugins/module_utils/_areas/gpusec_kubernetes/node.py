"""The kubelet of a node, the files that it trusts, and kube-proxy. Only named settings are kept, and no file's text."""

from __future__ import annotations

import functools
import posixpath
import re
import stat
from typing import Any

from ..._core import permissions, systemd
from ..._core.host import Host, Unreadable, attempt
from ..._core.parallel import failure
from ..._core.processes import Process
from ..._core.sockets import tcp_sockets
from . import kubelet
from .evidence import File, Kubelet, Node
from .k3s import K3s, with_drop_ins
from .kubelet import Launch
from .settings_file import look_up

UNITS = ("kubelet.service", "rke2-agent.service", "rke2-server.service")
# Where installers leave an administrator's credentials.
ADMINS = (
    "/etc/kubernetes/admin.conf",
    "/etc/kubernetes/super-admin.conf",
    "/etc/rancher/k3s/k3s.yaml",
    "/etc/rancher/rke2/rke2.yaml",
)
RKE2_CONFIG, CERTIFICATES = "/etc/rancher/rke2/config.yaml", "/var/lib/kubelet/pki"
CREDENTIAL = re.compile(r"""(?im)^[^#\n]*(PRIVATE KEY|client-key-data|(?<![a-z])(token|password)["']?\s*[:=])""")
NAMED_FILE = re.compile(
    r"""(?:client-key|client-certificate|certificate-authority|tokenFile)["']?: *["']?([^\s"',]+)"""
)
METRICS_PORT = 10249


class Reader:
    def __init__(self, host: Host, processes: list[Process], kubelets: list[Process]) -> None:
        self.host, self.kubelets = host, kubelets
        self.own = [
            each for each in kubelets if each.name in ("kubelet", "k3s-agent", "k3s-server") and not each.container()
        ]
        self.proxies = [each for each in processes if each.name == "kube-proxy" and each.uid() == 0]

    @functools.cached_property
    def k3s(self) -> K3s | None:
        return K3s(self.host, self.own[0]) if self.own and self.own[0].name != "kubelet" else None

    @functools.cached_property
    def running(self) -> Launch | None:
        if not self.kubelets:
            return None
        if len(self.own) != 1:
            where = "inside a container" if self.kubelets[0].container() else f"as part of {self.kubelets[0].name}"
            raise Unreadable(
                f"{len(self.own)} kubelets run"
                if self.own
                else f"the kubelet runs {where}, whose settings are not read"
            )
        (own,) = self.own
        return (
            self.k3s.launch()
            if self.k3s
            else Launch(own.arguments(), self.host.link(f"/proc/{own.pid}/cwd") or "/", own.started())
        )

    @functools.cached_property
    def next_start(self) -> Launch | None:
        command = systemd.start_command(self.host, UNITS[0])
        # What a wrapper script would pass cannot be told.
        return (
            Launch(command.expanded[1:]) if command and posixpath.basename(command.expanded[0]) == "kubelet" else None
        )

    def _settings(self, launch: Launch | None) -> Kubelet | None:
        return kubelet.settings(self.host, launch) if launch else None

    @functools.cached_property
    def paths(self) -> tuple[Launch, dict[str, str]]:
        """The kubelet that counts, and the files that its settings name."""
        if not (launch := self.running or self.next_start):
            raise Unreadable("the kubelet does not run, and its unit does not show how it would")
        found: dict[str, Any] = {**kubelet.settings(self.host, launch)}
        for reason in filter(None, (failure(found[name]) for name in kubelet.PATHS)):
            raise Unreadable(reason)
        return launch, {name: found[name]["value"] for name in kubelet.PATHS}

    def _proxy_arguments(self) -> list[dict[str, str]]:
        arguments = [each.arguments() for each in self.proxies]
        return [*map(kubelet.parse_flags, [*arguments, *([self.k3s.passed_on("kube-proxy-arg")] if self.k3s else ())])]

    def _files(self) -> list[File]:
        host, (launch, named) = self.host, self.paths
        flags, who = kubelet.parse_flags(launch.arguments), permissions.Permissions(host)
        kubeconfigs = [named["kubeconfig"], flags.get("bootstrap-kubeconfig"), *ADMINS]
        # A kube-proxy in a pod may have files of its own, which only root reaches.
        kubeconfigs += [each.get(name) for each in self._proxy_arguments() for name in ("kubeconfig", "config")]
        kubeconfigs.append(posixpath.join(posixpath.dirname(named["kubeconfig"]), "kubeproxy.kubeconfig"))
        present = [each for each in kubeconfigs if each and each.startswith("/") and host.exists(each)]
        units = [path for unit in ([self.k3s.unit] if self.k3s else UNITS) for path in systemd.files_of(host, unit)]
        installers = self.k3s.files if self.k3s else filter(host.exists, with_drop_ins(host, RKE2_CONFIG))
        settings = [*units, *installers, *kubelet.files_of(host, launch), *present, named["client_ca"]]
        folder, pods = flags.get("cert-dir", CERTIFICATES), named["static_pods"]
        others = [named["certificate"], named["key"], pods, *(each.program() for each in self.own)]
        others += [f"{each}/{name}" for each in (folder, pods) if each for name in host.names(each) or ()]
        others += [
            posixpath.join(posixpath.dirname(each), path)
            for each in present
            for path in NAMED_FILE.findall(host.read(each) or "")
        ]

        def describe(path: str) -> File:
            info, root = host.stat(path), host.stat("/")
            is_text = bool(info and stat.S_ISREG(info.st_mode) and info.st_size < 1 << 20)
            is_secret = is_text and CREDENTIAL.search(host.read(path) or "")
            return {
                "path": path,
                "mode": info.st_mode & 0o777 if info and is_text and path in settings else None,
                "is_roots": bool(info and root and (info.st_uid, info.st_gid) == (permissions.ROOT, root.st_gid)),
                "writers": who.writers(path),
                "readers": who.users(path, permissions.READ) if is_secret else {},
            }

        return [describe(path) for path in dict.fromkeys([*settings, *others]) if path]

    def _owns_its_certificate(self) -> bool:
        """k3s and RKE2 get the kubelet a new one at each start, and a cloud's kubelet may use tokens."""
        path = self.paths[1]["kubeconfig"]
        if not path or path.endswith("/agent/kubelet.kubeconfig"):
            return False
        text = self.host.read(path)
        return text is None or "client-certificate" in text

    def _proxy_metrics(self) -> list[str] | None:
        listening = [each for each in tcp_sockets(self.host) if each.is_listening]
        addresses = [each.get("metrics-bind-address", "") for each in self._proxy_arguments()]
        for process in self.proxies:
            if path := kubelet.parse_flags(process.arguments()).get("config"):
                seen = f"/proc/{process.pid}/{'root' if path.startswith('/') else 'cwd/'}{path}"
                if not (info := self.host.stat(seen)) or not stat.S_ISREG(info.st_mode):
                    raise Unreadable(f"{path}, which kube-proxy was started with, is absent")
                addresses.append(str(look_up(self.host.read(seen) or "", ["metricsBindAddress"], path)))
        ports = {METRICS_PORT, *(int(port) for each in addresses for port in re.findall(r":(\d+)$", each))}
        found = [each.address for each in listening if each.port in ports]
        return found if found or self.proxies else None

    def evidence(self) -> Node:
        return {
            "running": attempt(lambda: self._settings(self.running)),
            "next_start": attempt(lambda: self._settings(self.next_start)),
            "files": attempt(self._files),
            "host_name": self.host.value("/proc/sys/kernel/hostname") or "",
            "owns_its_certificate": attempt(self._owns_its_certificate),
            "proxy_metrics": attempt(self._proxy_metrics),
        }

"""A node as the controller handles it: what the host does itself, and what only the cluster's API can."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from ....module_utils._core.drains import ROLL_OUTS
from ....module_utils._core.host import Unreadable
from ..._core.errors import HostSilent, StepFailed
from .kubernetes import KubernetesNode, name_of

LONGEST_PAUSE = 30


def wait_for_none(ask: Callable[[], list[str]], deadline: float) -> list[str]:
    """Ask until the answer is empty or time is up, and give the last answer."""
    pause = 1.0
    while True:
        try:
            found = ask()
        except (HostSilent, Unreadable) as error:
            found = [str(error)]
        if not found or time.time() >= deadline:
            return found
        time.sleep(max(0, min(pause, deadline - time.time())))
        pause = min(pause * 1.2, LONGEST_PAUSE)


class Node:
    def __init__(
        self,
        ask: Callable[..., dict[str, Any]],
        policy: Mapping[str, Any],
        cluster_name: str | None,
        playbook: str = "upgrade",
    ) -> None:
        self.ask = ask
        name, kubeconfig = policy["gpusec_upgrade_kubernetes_node"] or cluster_name, policy["gpusec_upgrade_kubeconfig"]
        if name and not kubeconfig:
            raise StepFailed("This is a Kubernetes node. Set gpusec_upgrade_kubeconfig, so that it can be drained.")
        reason = ROLL_OUTS[playbook]
        self.cluster = KubernetesNode(name, kubeconfig, policy["gpusec_upgrade_evict"], reason) if name else None

    def drain(self) -> list[str]:
        """Gives the drains that were there already, and are somebody else's."""
        return [*self.ask("drain")["kept"], *(self.cluster.drain() if self.cluster else [])]

    def work(self, evict_until: float = 0) -> list[str]:
        pods = self.cluster.pods() if self.cluster else []
        # The cluster judges its pods. Whatever else the host has would keep the node busy after their eviction.
        said = self.ask("work", pods=list(map(name_of, pods)))
        may_evict = time.time() < evict_until and not said["work"]
        return [*(self.cluster.work(may_evict, said["gpu_pods"], pods) if self.cluster else []), *said["work"]]

    def begin(self, previous: Mapping[str, str], tried: list[str]) -> None:
        allocatable = self.cluster.allocatable_gpus() if self.cluster else None
        self.ask("begin", previous=previous, tried=tried, allocatable=allocatable)

    def problems(self, versions: Mapping[str, str], went_back: bool) -> list[str]:
        said = self.ask("verify", versions=versions, went_back=went_back)
        if said["problems"] or not self.cluster or said["allocatable"] is None:
            return list(said["problems"])
        return self.cluster.problems(said["boot"], said["allocatable"])

    def resume(self, left: Mapping[str, str] | None = None) -> list[str]:
        """Lift our own drains, and give the others."""
        if self.cluster:
            self.ask("own")
        return [*(self.cluster.resume() if self.cluster else []), *self.ask("resume", left=left)["kept"]]

    def hold(self, cause: str) -> dict[str, Any]:
        """Record a failure, and drain the node again if it was resumed meanwhile."""
        said = self.ask("fail", cause=cause)
        self.drain()
        return said

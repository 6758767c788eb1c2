"""Draining a Kubernetes node from the controller. Unlike `kubectl drain`, it evicts no job."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ....module_utils._core.drains import REASON, own_reasons
from ....module_utils._core.host import Host, Output, Unreadable
from ..._core.user_files import located
from .policy import KUBERNETES_NAME

ANNOTATION = "gpusec.hardening/drain-reason"
FIELD_MANAGER = "gpusec-upgrade"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
NEEDED_RIGHTS = (("patch", "nodes"), ("list", "pods", "--all-namespaces"))
EVICTION_RIGHT = ("create", "pods", "--subresource=eviction", "--all-namespaces")
SECONDS = 120
NOT_OURS = "Kubernetes: somebody else cordoned it"
GPU_RESOURCES = ("nvidia.com/", "amd.com/")
# Sharing plugins have names of their own, such as volcano.sh/vgpu-number.
ANY_GPU_RESOURCE = re.compile(r"^(nvidia|amd)\.com/|/.*gpu|gpu.*/")
VISIBLE_DEVICES = ("NVIDIA_VISIBLE_DEVICES", "AMD_VISIBLE_DEVICES")
GPU_NODES = ("/dev/nvidia", "/dev/kfd", "/dev/dri")

Pod = Mapping[str, Any]


def _owner(pod: Pod) -> str | None:
    return next((each["kind"] for each in pod["metadata"].get("ownerReferences", ()) if each.get("controller")), None)


def name_of(pod: Pod) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _containers(pod: Pod) -> list[Mapping[str, Any]]:
    return [*pod["spec"].get("initContainers", ()), *pod["spec"].get("containers", ())]


def _requests_a_gpu(pod: Pod) -> bool:
    wishes = [each.get("resources", {}).get(kind, {}) for each in _containers(pod) for kind in ("limits", "requests")]
    return any(ANY_GPU_RESOURCE.search(name) and amount != "0" for each in wishes for name, amount in each.items())


def asks_for_a_gpu(pod: Pod) -> bool:
    """By a resource, a claim, the toolkit's variable, a CDI annotation or a device's path."""
    variables = (variable for each in _containers(pod) for variable in each.get("env", ()))
    paths = (volume.get("hostPath", {}).get("path", "") for volume in pod["spec"].get("volumes", ()))
    return (
        _requests_a_gpu(pod)
        or bool(pod["spec"].get("resourceClaims"))
        or any(each["name"] in VISIBLE_DEVICES and each.get("value") not in ("void", "none") for each in variables)
        or any(name.startswith("cdi.k8s.io/") for name in pod["metadata"].get("annotations", {}))
        or any(path.startswith(GPU_NODES) for path in paths)
    )


def _counts(pod: Pod) -> bool:
    """A DaemonSet's pods belong to the node, and so do static ones that request no GPU."""
    is_the_nodes = _owner(pod) == "DaemonSet" or (_is_static(pod) and not _requests_a_gpu(pod))
    return not is_the_nodes and pod["status"].get("phase") not in ("Succeeded", "Failed")


def _is_static(pod: Pod) -> bool:
    return "kubernetes.io/config.mirror" in pod["metadata"].get("annotations", {})


def _selects(budget: Mapping[str, Any], pod: Pod) -> bool:
    selector, labels = budget["spec"].get("selector"), pod["metadata"].get("labels", {})
    if selector is None or budget["metadata"]["namespace"] != pod["metadata"]["namespace"]:
        return False

    def holds(term: Mapping[str, Any]) -> bool:
        is_met = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return is_met == (term["operator"] in ("In", "Exists"))

    has_labels = bool(selector.get("matchLabels", {}).items() <= labels.items())
    return has_labels and all(map(holds, selector.get("matchExpressions", ())))


def is_evictable(
    pod: Pod, kinds: Sequence[str], gpu_pods: Collection[str] = (), budgets: Sequence[Mapping[str, Any]] = ()
) -> bool:
    """Whether it starts again elsewhere with nothing lost. `gpu_pods` are the ids of those that hold a GPU."""
    marks = pod["metadata"].get("annotations", {})
    if marks.get(DO_NOT_DISRUPT, "false") != "false" or _is_static(pod):
        return False
    if SAFE_TO_EVICT in marks:
        return bool(marks[SAFE_TO_EVICT] == "true")
    # What is in a GPU's memory is lost. A budget says that the pod's owner has allowed for evictions.
    uses_a_gpu = asks_for_a_gpu(pod) or pod["metadata"].get("uid") in gpu_pods
    if uses_a_gpu and not any(_selects(budget, pod) for budget in budgets):
        return False
    scratch = [volume["emptyDir"] for volume in pod["spec"].get("volumes", ()) if "emptyDir" in volume]
    return _owner(pod) in kinds and all(volume.get("medium") == "Memory" for volume in scratch)


def _is_our_cordon(about: Mapping[str, Any], reason: str) -> bool:
    # Whoever lifted our cordon and set their own left the annotation, but became the field's manager.
    managers = {
        each["manager"]
        for each in about.get("managedFields", ())
        if "f:unschedulable" in each.get("fieldsV1", {}).get("f:spec", {})
    }
    return about.get("annotations", {}).get(ANNOTATION) == reason and managers <= {FIELD_MANAGER}


def _allocatable_gpus(status: Mapping[str, Any]) -> int | None:
    """None while the node is not Ready."""
    if not any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ())):
        return None
    amounts = [amount for name, amount in status.get("allocatable", {}).items() if name.startswith(GPU_RESOURCES)]
    return sum(int(amount) for amount in amounts if amount.isdigit())


class KubernetesNode:
    def __init__(self, name: str, kubeconfig: str, evict_kinds: Sequence[str], reason: str = REASON) -> None:
        # The host may have given the name.
        if not re.fullmatch(KUBERNETES_NAME, name):
            raise Unreadable(f"{name[:80]!r} is no Kubernetes node's name. Set gpusec_upgrade_kubernetes_node.")
        self.name = name
        self.reason = reason
        self.evict_kinds = evict_kinds
        # The ids of the pods that were there when the eviction began.
        self.evicting: list[str] | None = None
        # The names of the services that have come since, as they tolerate the cordon. The reboot restarts them.
        self.returned: list[str] = []
        self.kubectl = ["kubectl", f"--kubeconfig={located(kubeconfig)}", "--request-timeout=60s"]

    def _run(self, *arguments: str, stdin: str = "") -> Output:
        return Host(timeout=SECONDS).run([*self.kubectl, *arguments], stdin=stdin)

    def _json(self, *arguments: str) -> dict[str, Any]:
        said = Host(timeout=SECONDS).output([*self.kubectl, *arguments, "--output=json"], "kubectl, on the controller,")
        return dict(json.loads(said))

    def _node(self) -> dict[str, Any]:
        return self._json("get", "node", self.name, "--show-managed-fields")

    def _cordon(self, node: Mapping[str, Any], is_cordoned: bool) -> None:
        """With the version that was read, so that it fails rather than override what somebody did meanwhile."""
        metadata = {
            "resourceVersion": node["metadata"]["resourceVersion"],
            "annotations": {ANNOTATION: self.reason if is_cordoned else None},
        }
        patch = json.dumps({"metadata": metadata, "spec": {"unschedulable": is_cordoned or None}})
        self._json("patch", "node", self.name, "--type=merge", f"--field-manager={FIELD_MANAGER}", f"--patch={patch}")

    def _set(self, is_cordoned: bool) -> bool:
        """Cordon a node that is in service, or lift our own cordon. Gives whether somebody else's stands."""
        for tries_left in (2, 1, 0):
            node = self._node()
            is_closed = bool(node["spec"].get("unschedulable"))
            is_ours = any(_is_our_cordon(node["metadata"], reason) for reason in own_reasons(self.reason))
            if is_closed == is_cordoned or (is_closed and not is_ours):
                return is_closed and not is_ours
            try:
                self._cordon(node, is_cordoned)
                break
            except Unreadable:
                # The kubelet's status updates change the version too.
                if not tries_left:
                    raise
        return False

    def vet(self) -> None:
        self._node()
        for right in (*NEEDED_RIGHTS, *[EVICTION_RIGHT] * bool(self.evict_kinds)):
            if self._run("auth", "can-i", *right).status:
                raise Unreadable(f"gpusec_upgrade_kubeconfig may not {' '.join(right)}. Grant it that.")

    def drain(self) -> list[str]:
        return [NOT_OURS] * self._set(is_cordoned=True)

    def resume(self) -> list[str]:
        return [NOT_OURS] * self._set(is_cordoned=False)

    def allocatable_gpus(self) -> int | None:
        return _allocatable_gpus(self._node()["status"])

    def problems(self, boot_id: str, gpus_before: int) -> list[str]:
        status = self._node()["status"]
        gpus = _allocatable_gpus(status)
        if status.get("nodeInfo", {}).get("bootID") != boot_id or gpus is None:
            return [f"Kubernetes has not seen {self.name} Ready since its reboot"]
        return [f"Kubernetes can allocate {gpus} GPUs on it, not {gpus_before}"] * (gpus < gpus_before)

    def _evict(self, pod: Pod) -> str:
        about = pod["metadata"]
        if about.get("deletionTimestamp"):
            return f"pod {name_of(pod)} is ending"
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": about["name"], "namespace": about["namespace"]},
            "deleteOptions": {"preconditions": {"uid": about["uid"]}},
        }
        path = f"/api/v1/namespaces/{quote(about['namespace'])}/pods/{quote(about['name'])}/eviction"
        done = self._run("create", f"--raw={path}", "--filename=-", stdin=json.dumps(eviction))
        return (
            f"pod {name_of(pod)} cannot be evicted: {done.complaint}"
            if done.status
            else f"pod {name_of(pod)} is ending"
        )

    def _budgets(self) -> list[Mapping[str, Any]]:
        """Without the right to list them, no pod is known to have one."""
        try:
            return list(self._json("get", "poddisruptionbudgets", "--all-namespaces")["items"])
        except Unreadable:
            return []

    def pods(self) -> list[Pod]:
        listed = self._json("get", "pods", "--all-namespaces", f"--field-selector=spec.nodeName={self.name}")
        return list(filter(_counts, listed["items"]))

    def work(self, may_evict: bool, gpu_pods: Collection[str] = (), pods: list[Pod] | None = None) -> list[str]:
        """What keeps the node busy. Services go only once every job has ended, so a node that is skipped keeps them."""
        if not self._node()["spec"].get("unschedulable"):
            return [f"Kubernetes node {self.name} is not cordoned"]
        pods = self.pods() if pods is None else pods
        budgets = self._budgets() if gpu_pods or any(map(asks_for_a_gpu, pods)) else []
        if jobs := [pod for pod in pods if not is_evictable(pod, self.evict_kinds, gpu_pods, budgets)]:
            return [f"pod {name_of(pod)} is running" for pod in jobs]
        if may_evict and self.evicting is None:
            self.evicting = [pod["metadata"]["uid"] for pod in pods]
        leaving = [pod for pod in pods if self.evicting is None or pod["metadata"]["uid"] in self.evicting]
        self.returned = [name_of(pod) for pod in pods if pod not in leaving]
        return [self._evict(pod) if may_evict else f"pod {name_of(pod)} is running" for pod in leaving]

"""The drain, against a real API server and its disruption controller. No kubelet runs, so the tests play its part."""

import json
import os
import subprocess
import types

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils import schedulers
from ansible_collections.gpusec.hardening.plugins.module_utils.host import Host, Unreadable
from ansible_collections.gpusec.hardening.plugins.plugin_utils.upgrade.kubernetes import KubernetesNode
from upgradekit import Upgrade, boot_id, outcomes, powered

from lab.common import CONTROLLER, run, state_dir, wait_for

BIN = os.environ.get("GPUSEC_KUBERNETES_BIN")
pytestmark = pytest.mark.skipif(not BIN, reason="kube-apiserver is installed by micromamba, which is not on PATH")
ROLE = [
    {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "patch"]},
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
    {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
]


class Cluster:
    def __init__(self, folder):
        self.folder = folder

    def kubeconfig(self, user):
        server = {"server": "https://127.0.0.1:6443", "certificate-authority": f"{self.folder}/apiserver.crt"}
        config = {
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": user, "user": {"token": f"token-of-{user}"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
            "current-context": "lab",
        }
        path = self.folder / f"{user}.conf"
        if not path.exists():
            path.write_text(json.dumps(config))
        return str(path)

    def kubectl(self, arguments, *more, stdin=""):
        return run(
            "kubectl", f"--kubeconfig={self.kubeconfig('admin')}", *arguments.split(), *more, stdin=stdin.encode()
        )

    def create(self, version, kind, name, about=None, **fields):
        made = {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(about or {})}, **fields}
        self.kubectl("create --filename=-", stdin=json.dumps(made))

    def add_pod(self, name, node, owner=None, app="other"):
        owners = [{"apiVersion": "apps/v1", "kind": owner, "name": "x", "uid": "1", "controller": True}] * bool(owner)
        spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "c", "image": "none"}]}
        self.create("v1", "Pod", name, {"ownerReferences": owners, "labels": {"app": app}}, spec=spec)
        self.set_phase(name, "Running")

    def set_phase(self, name, phase):
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(phase == "Running")}]}
        self.kubectl(f"patch pod {name} --subresource=status --type=merge --patch", json.dumps({"status": status}))

    def report_ready(self, node, boot, gpus):
        status = {
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"bootID": boot},
            "allocatable": {"nvidia.com/gpu": str(gpus)},
        }
        self.kubectl(f"patch node {node} --subresource=status --type=merge --patch", json.dumps({"status": status}))

    def pods(self, node):
        return self.kubectl(f"get pods --field-selector=spec.nodeName={node} --output=name").replace("pod/", "").split()

    def is_cordoned(self, node):
        return self.kubectl(f"get node {node} --output=jsonpath={{.spec.unschedulable}}") == "true"

    def node(self, name, user="upgrader"):
        self.create("v1", "Node", name, {"labels": {"kubernetes.io/hostname": name}})
        return KubernetesNode(name, self.kubeconfig(user), ["ReplicaSet"])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # This refuses to go on outside a lab, whose loopback is its own.
    state_dir()
    folder = tmp_path_factory.mktemp("kubernetes")
    made, started = Cluster(folder), []
    users = {"admin": ",system:masters", "upgrader": "", "viewer": "", "system:node:named-by-cloud": ""}
    (folder / "tokens").write_text("".join(f"token-of-{user},{user},{user}{group}\n" for user, group in users.items()))
    run("ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "", "-f", folder / "key")

    def start(program, options):
        with (folder / f"{program}.log").open("w") as log:
            started.append(subprocess.Popen([f"{BIN}/{program}", *options.split()], stdout=log, stderr=log))

    def is_ready():
        asked = ["kubectl", f"--kubeconfig={made.kubeconfig('admin')}", "get", "--raw=/readyz"]
        return subprocess.run(asked, capture_output=True, check=False).returncode == 0

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        try:
            start(
                "etcd",
                f"--data-dir={folder}/etcd --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380",
            )
            start(
                "kube-apiserver",
                f"--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address={CONTROLLER} "
                f"--cert-dir={folder} --token-auth-file={folder}/tokens --authorization-mode=RBAC "
                f"--service-account-issuer=lab --service-account-key-file={folder}/key "
                f"--service-account-signing-key-file={folder}/key --disable-admission-plugins=ServiceAccount "
                "--service-cluster-ip-range=10.214.0.0/24",
            )
            wait_for(is_ready, "the API server", 240)
            start(
                "kube-controller-manager",
                f"--kubeconfig={made.kubeconfig('admin')} --controllers=disruption --leader-elect=false --secure-port=0",
            )
            for user, rules in {"upgrader": ROLE, "viewer": ROLE[:2]}.items():
                made.create("rbac.authorization.k8s.io/v1", "ClusterRole", user, rules=rules)
                made.kubectl(f"create clusterrolebinding {user} --clusterrole={user} --user={user}")
            yield made
        finally:
            for process in started:
                process.kill()
                process.wait()


def test_an_upgrade_waits_for_the_job_and_honours_the_budget(cluster, new_node):
    node, drain = new_node(), cluster.node("gpu1")
    node.run("harden", "--tags=docker_hardening", gpusec_disruption="never")
    for name, owner in {"train": "Job", "serve": "ReplicaSet", "cache": "ReplicaSet", "plugin": "DaemonSet"}.items():
        cluster.add_pod(name, "gpu1", owner, app=name)
    cluster.kubectl("create poddisruptionbudget serve --selector=app=serve --min-available=1")
    healthy = "get poddisruptionbudget serve --output=jsonpath={.status.currentHealthy}"
    wait_for(lambda: cluster.kubectl(healthy) == "1", "the disruption controller", 120)
    variables = {"gpusec_upgrade_kubeconfig": cluster.kubeconfig("upgrader"), "gpusec_upgrade_kubernetes_node": "gpu1"}
    boot = boot_id(node)
    cluster.report_ready("gpu1", boot, 8)

    skipped = outcomes(node.run("upgrade", gpusec_upgrade_drain_timeout=5, **variables))[node.name]
    assert skipped == ("skipped", "still busy at the deadline: pod default/train is running")
    assert (cluster.pods("gpu1"), cluster.is_cordoned("gpu1")) == (["cache", "plugin", "serve", "train"], False)

    cluster.set_phase("train", "Succeeded")
    with powered(node):
        upgrade = Upgrade(node.name, **variables)
        upgrade.wait_for(lambda: "cache" not in cluster.pods("gpu1"), "the eviction of a pod with no budget")
        assert "would violate the pod's disruption budget" in drain.work(may_evict=True)[0]
        assert (cluster.pods("gpu1"), boot_id(node)) == (["plugin", "serve", "train"], boot)
        cluster.add_pod("serve-elsewhere", "gpu2", "ReplicaSet", app="serve")
        upgrade.reaches("Verify the drivers")
        assert "has not seen gpu1 Ready since" in drain.problems(boot_id(node), 8)[0]
        cluster.report_ready("gpu1", boot_id(node), 7)
        assert drain.problems(boot_id(node), 8) == ["Kubernetes can allocate 7 GPUs on it, not 8"]
        assert cluster.is_cordoned("gpu1")
        cluster.report_ready("gpu1", boot_id(node), 8)
        done = upgrade.finish()
    assert outcomes(done)[node.name][0] == "upgraded", done.output
    assert (cluster.pods("gpu1"), cluster.is_cordoned("gpu1")) == (["plugin", "train"], False)
    assert boot_id(node) != boot


def test_a_node_that_was_cordoned_stays_so(cluster):
    node = cluster.node("gpu3")
    cluster.kubectl("cordon gpu3")
    node.drain()
    assert node.resume() == ["Kubernetes: somebody else cordoned it"]
    assert cluster.is_cordoned("gpu3")


def test_a_cordon_that_somebody_set_anew_is_theirs(cluster):
    node = cluster.node("gpu4")
    node.drain()
    cluster.kubectl("uncordon gpu4")
    assert node.work(may_evict=True) == ["Kubernetes node gpu4 is not cordoned"]
    cluster.kubectl("cordon gpu4")
    assert node.resume()
    assert cluster.is_cordoned("gpu4")


def test_missing_rights_and_unknown_nodes_show_before_the_drain(cluster):
    with pytest.raises(Unreadable, match="may not create pods --subresource=eviction"):
        cluster.node("gpu5", user="viewer").vet()
    with pytest.raises(Unreadable, match='nodes "absent" not found'):
        KubernetesNode("absent", cluster.kubeconfig("upgrader"), []).vet()


def test_a_kubelets_identity_names_its_node(cluster):
    config = cluster.kubeconfig("system:node:named-by-cloud")
    kubelet = types.SimpleNamespace(arguments=lambda: [f"--kubeconfig={config}"])
    assert schedulers.kubernetes_node(Host(timeout=60), kubelet) == "named-by-cloud"


def test_an_incident_cordons_and_evicts_nothing_and_an_upgrade_does_not_lift_that(cluster, new_node):
    node, upgrades = new_node("debian13", addon="response"), cluster.node("gpu6")
    cluster.add_pod("bystander", "gpu6", "ReplicaSet")
    node.variables = {
        "gpusec_upgrade_kubeconfig": cluster.kubeconfig("upgrader"),
        "gpusec_upgrade_kubernetes_node": "gpu6",
    }
    node.run("incident", "--tags=contain")
    assert upgrades.resume() == ["Kubernetes: somebody else cordoned it"]
    assert (cluster.pods("gpu6"), cluster.is_cordoned("gpu6")) == (["bystander"], True)
    node.run("incident", "--tags=recover")
    assert not cluster.is_cordoned("gpu6")

"""A real Kubernetes API server on the lab's loopback, with its disruption controller and no kubelet."""

import json
import os
import subprocess

import pytest
from ansible_collections.gpusec.hardening.plugins.plugin_utils._areas.gpusec_upgrade.kubernetes import KubernetesNode

from lab.common import CONTROLLER, run, state_dir, wait_for

BIN = os.environ.get("GPUSEC_KUBERNETES_BIN")
needs_kubernetes = pytest.mark.skipif(not BIN, reason="kube-apiserver is installed by micromamba, which is not on PATH")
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

    def add_pod(self, name, node, owner=None, app="other", annotations=None, **more):
        owners = [{"apiVersion": "apps/v1", "kind": owner, "name": "x", "uid": "1", "controller": True}] * bool(owner)
        spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "c", "image": "none"}]}
        about = {"ownerReferences": owners, "labels": {"app": app}, "annotations": annotations}
        self.create("v1", "Pod", name, about, spec={**spec, **more})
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

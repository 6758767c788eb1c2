"""Network policies against a real API server, and a node's checks against the real kubelet and containerd."""

import json
import posixpath
import re
import shlex
import shutil
import subprocess

import pytest
import yaml
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.gpusec_kubernetes import kubelet
from ansible_collections.gpusec.hardening.plugins.module_utils._core.host import Host
from support.fakes import PUBLIC, needs_public_data
from support.kubernetes import BIN, needs_kubernetes
from support.listeners import self_signed
from support.namespaces import NAMESPACES
from support.nodes import Node, changed

from lab import hosts
from lab.common import LabError, wait_for
from lab.plays import play

pytestmark = needs_kubernetes
DEFINITIONS = {"calico": "projectcalico.org_networkpolicies.yaml", "cilium": "cilium.io_ciliumnetworkpolicies.yaml"}
HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
OPEN = "authentication:\n  anonymous:\n    enabled: true\nauthorization:\n  mode: AlwaysAllow\nreadOnlyPort: 10255\n"
# While this lock is held, the kubelet reads its settings, logs them, and does nothing more.
WAITING = "--lock-file=/run/kubelet.lock -v=5"
STRICT = f"""authentication:
  x509:
    clientCAFile: ca.crt
tlsCertFile: /etc/kubelet/pair.pem
tlsPrivateKeyFile: /etc/kubelet/pair.pem
rotateCertificates: true
featureGates:
  {kubelet.GATE}: false
tlsCipherSuites:
- TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
streamingConnectionIdleTimeout: 0s
makeIPTablesUtilChains: false
eventRecordQPS: 0
podPidsLimit: 4096
seccompDefault: true
staticPodPath: pods
"""
# Flags, and the files below /etc/kubelet.
SETUPS = [
    ("", {}),
    ("--config=/etc/kubelet/main", {"main": HEAD}),
    ("--config /etc/kubelet/main", {"main": "\ufeff" + f"---\n{HEAD}{OPEN}".replace("\n", " # why\r\n")}),
    (
        "--config=/etc/kubelet/main --anonymous_auth=T --anonymous-auth=0 --read-only-port 0 --enable-server=false",
        {"main": HEAD + OPEN},
    ),
    ("--config=/etc/kubelet/main", {"main": json.dumps(yaml.safe_load(HEAD + OPEN), indent="\t")}),
    ("--config=/etc/kubelet/main", {"main": HEAD + "authentication: {anonymous: {enabled: yes}}\n---\n" + HEAD + OPEN}),
    ("--config=/etc/kubelet/main", {"main": HEAD + STRICT}),
    ("--config-dir=/etc/kubelet/d", {"d/1.conf": HEAD + STRICT.replace("ca.crt", "/etc/kubelet/ca.crt")}),
    (
        "--config=/etc/kubelet/main --config-dir=/etc/kubelet/d",
        {"main": HEAD, "d/1.conf": HEAD + "staticPodPath: pods\n"},
    ),
    (
        f"--config=/etc/kubelet/main --feature-gates={kubelet.GATE}=true --feature-gates=AllAlpha=false --pod-max-pids -1 "
        "--rotate-server-certificates --tls-cipher-suites=TLS_AES_128_GCM_SHA256 --tls-cipher-suites TLS_AES_256_GCM_SHA384 "
        "--streaming-connection-idle-timeout=0s --tls-min-version=VersionTLS13 --seccomp-default=false",
        {"main": HEAD + STRICT},
    ),
    ("--config-dir=/etc/kubelet/d", {"d/1.conf": HEAD + "readOnlyPort: 0\n", "d/2.yaml": HEAD + OPEN}),
    (
        "--config=/etc/kubelet/main --config-dir=/etc/kubelet/d",
        {
            "main": HEAD + OPEN,
            "d/10.conf": HEAD + "readOnlyPort: 10\nauthorization: null\n",
            "d/10/inner.conf": HEAD + "readOnlyPort: 11\nauthentication:\n  anonymous:\n    enabled: false\n",
            "d/9.conf": HEAD + "authentication:\n  webhook:\n    enabled: true\n",
        },
    ),
]
NVIDIA_RUNTIME = """version = 2
[plugins."io.containerd.grpc.v1.cri".containerd]
default_runtime_name = "nvidia"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "/usr/local/nvidia/toolkit/nvidia-container-runtime"}
[plugins."io.containerd.grpc.v1.cri".registry.configs."registry.example".auth]
password = "PLANTED"
"""
RUNC = '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n'


@pytest.fixture(scope="module")
def rendered(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    variables = {"gpusec_kubernetes_namespaces": NAMESPACES, "gpusec_kubernetes_policy_dir": str(folder)}
    hosts.write_inventory()
    runs = [play("network_policies", "all", **variables) for _run in range(2)]
    assert [(done.status, changed(done)) for done in runs] == [(0, 1), (0, 0)], runs[0].output
    for namespace in NAMESPACES:
        cluster.kubectl(f"create namespace {namespace['name']}")
    return folder


@pytest.mark.parametrize("kind", ["kubernetes", *(pytest.param(kind, marks=needs_public_data) for kind in DEFINITIONS)])
def test_the_api_server_stores_each_kind_of_policy_whole(cluster, rendered, kind):
    if kind in DEFINITIONS:
        definition = f"--filename={PUBLIC / 'kubernetes' / DEFINITIONS[kind]}"
        cluster.kubectl("create", definition)
        # `kubectl wait` fails outright on a definition that has no conditions yet.
        established = '--output=jsonpath={.status.conditions[?(@.type=="Established")].status}'
        wait_for(lambda: '"Established"' in cluster.kubectl("get --output=json", definition), "the definition", 120)
        wait_for(lambda: cluster.kubectl("get", definition, established) == "True", "the definition", 120)
    text = (rendered / f"{kind}.yaml").read_text()
    stored = json.loads(cluster.kubectl("apply --validate=strict --output=json --filename=-", stdin=text))["items"]
    for sent, kept in zip(yaml.safe_load_all(text), stored, strict=True):
        # The server leaves an empty list out, and fills defaults in.
        assert {name: value for name, value in sent["spec"].items() if value != []}.items() <= kept["spec"].items()
    assert len(stored) == 5
    # It does look inside: a misspelt field and a wrong value are both refused.
    for old, new in (("protocol:", "protocl:"), ("ports:", "ports: 7\n#")):
        with pytest.raises(LabError):
            cluster.kubectl("apply --dry-run=server --validate=strict --filename=-", stdin=text.replace(old, new))


@pytest.fixture(scope="module")
def node():
    started = Node(hosts.start("kubernetes", release="debian13"))
    shutil.copy(f"{BIN}/kubelet", started.lab.folder / "root/usr/local/bin/kubelet")
    started.sh("systemd-run --unit=kubelet-lock flock /run/kubelet.lock sleep infinity")
    started.wait_until("! flock --nonblock /run/kubelet.lock true")
    yield started
    hosts.running()["kubernetes"].remove()


def lay_out(node, files):
    folder = node.lab.folder / "root/etc/kubelet"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in ("ca.crt", "pair.pem"):
        self_signed(folder / name, 30)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.mark.parametrize(("flags", "files"), SETUPS)
def test_the_settings_are_those_that_the_kubelet_logs(node, flags, files):
    lay_out(node, files)
    script = f"kubelet {WAITING} {flags} 2>/tmp/log & until grep -q 'file lock' /tmp/log; do kill -0 $! || break; sleep 0.05; done; kill -9 $!; cat /tmp/log"
    log = subprocess.run(
        node.lab.ssh(f"sudo sh -c {shlex.quote('rm -f /tmp/log; ' + script)}"),
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    dump = re.search(r'(?s)"KubeletConfiguration" configuration=<(.*?)\n >', log)
    assert dump, log[-2000:]
    real = json.loads(dump[1])
    read = kubelet.settings(Host(str(node.lab.folder / "root")), kubelet.Launch(flags.split()))
    assert {name: each["value"] for name, each in read.items()} == {
        "anonymous": real["Authentication"]["Anonymous"]["Enabled"],
        "authorization": real["Authorization"]["Mode"],
        "read_only_port": real["ReadOnlyPort"],
        "server": real["EnableServer"],
        "runtime_endpoint": real["ContainerRuntimeEndpoint"],
        "client_ca": real["Authentication"]["X509"]["ClientCAFile"],
        # It names the pair that it has made for itself.
        "certificate": real["TLSCertFile"].replace("/var/lib/kubelet/pki/kubelet.crt", ""),
        "key": real["TLSPrivateKeyFile"].replace("/var/lib/kubelet/pki/kubelet.key", ""),
        "asks_for_certificate": real["ServerTLSBootstrap"],
        "rotates": real["RotateCertificates"],
        "rotation_gate": (real["FeatureGates"] or {}).get(kubelet.GATE, True),
        "ciphers": real["TLSCipherSuites"] or [],
        "oldest_tls": real["TLSMinVersion"],
        "idle_timeout": real["StreamingConnectionIdleTimeout"],
        "iptables_chains": real["MakeIPTablesUtilChains"],
        "event_rate": real["EventRecordQPS"],
        "pod_pids": real["PodPidsLimit"],
        "seccomp": real["SeccompDefault"],
        "static_pods": real["StaticPodPath"] and posixpath.join("/", real["StaticPodPath"]),
        # These two are only flags.
        "node_name": "",
        "kubeconfig": "",
    }


def test_a_node_fails_then_is_pending_until_its_daemons_restart(node):
    latest = {}

    def statuses():
        done = node.run("audit")
        assert "PLANTED" not in (done.folder / f"evidence/{node.name}.json").read_text()
        names = ("kubelet_anonymous", "kubelet_authorization", "kubelet_read_only_port", "gpu_runtime")
        latest.update(found := done.findings(node.name))
        return [found[f"kubernetes.{name}"]["status"] for name in names], found["kubernetes.gpu_runtime"]["observed"]

    lay_out(node, {"main": HEAD + OPEN})
    unit = f"[Service]\nKillSignal=SIGKILL\nExecStart=/usr/local/bin/kubelet {WAITING} --config=/etc/kubelet/main\n"
    node.write("/etc/systemd/system/kubelet.service", unit)
    node.write("/etc/containerd/config.toml", 'version = 2\nimports = ["conf.d/*.toml"]\n')
    node.write("/etc/containerd/conf.d/99-nvidia.toml", NVIDIA_RUNTIME)
    node.sh("systemctl restart containerd kubelet")
    found, observed = statuses()
    assert found == ["fail"] * 4
    assert "runtime nvidia gives any pod, as the default," in observed

    lay_out(node, {"main": HEAD})
    node.write(
        "/etc/containerd/conf.d/99-nvidia.toml", NVIDIA_RUNTIME.replace('name = "nvidia"', 'name = "runc"') + RUNC
    )
    node.write(
        "/usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml",
        "accept-nvidia-visible-devices-envvar-when-unprivileged = false\n",
    )
    assert statuses()[0] == ["pending"] * 4
    assert latest["kubernetes.node_files"]["status"] == "pass"
    node.sh("chown nobody /etc/kubelet/main")
    node.sh("systemctl restart containerd kubelet")
    assert statuses()[0] == ["pass"] * 4
    assert latest["kubernetes.node_files"]["observed"] == "nobody can write /etc/kubelet/main (as owner)"

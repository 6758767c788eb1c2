"""The rest of a worker node's checks, and nodes of k3s and RKE2."""

from support.listeners import add_socket
from unit.gpusec_kubernetes.cases import CONFIG, HEAD, KUBECONFIG, flags

VARIABLES = {}
BY_SETTINGS = (
    "kubelet_client_ca",
    "kubelet_rotation",
    "kubelet_certificate",
    "kubelet_ciphers",
    "pod_pids",
    "seccomp_default",
)
K3S, RKE2 = "/var/lib/rancher/k3s/agent", "/var/lib/rancher/rke2/agent"
DEFAULTS = f"""{HEAD}authentication:
  anonymous:
    enabled: false
  x509:
    clientCAFile: AGENT/client-ca.crt
authorization:
  mode: Webhook
tlsCertFile: AGENT/serving-kubelet.crt
tlsPrivateKeyFile: AGENT/serving-kubelet.key
"""


def add(site):
    """The node is that of cases.py."""


def given(*arguments):
    return flags(f"--config={CONFIG}", f"--kubeconfig={KUBECONFIG}", *arguments)


def written(text):
    return lambda s: s.put(CONFIG, HEAD + text, 0o600)


def rancher(site, agent, name):
    site.put(f"{agent}/kubelet.kubeconfig", f"client-certificate: {agent}/c.crt\nclient-key: {agent}/c.key\n", 0o600)
    site.put(f"{agent}/etc/kubelet.conf.d/00-{name}-defaults.conf", DEFAULTS.replace("AGENT", agent), 0o600)


def k3s(arguments="", files=None, is_old=False):
    def change(site):
        site.process(80, "k3s-server", cgroup="/system.slice/k3s.service")
        site.put(
            "/etc/systemd/system/k3s.service", f"[Service]\nExecStart=/usr/local/bin/k3s \\\n server {arguments}\n"
        )
        rancher(site, K3S, "k3s")
        if is_old:
            site.delete(f"{K3S}/etc")
        for path, text in (files or {}).items():
            site.put(path if path.startswith("/") else f"/etc/rancher/k3s/{path}", text)

    return change


def rke2(site):
    rancher(site, RKE2, "rke2")
    flags(f"--config-dir={RKE2}/etc/kubelet.conf.d", f"--kubeconfig={RKE2}/kubelet.kubeconfig", "--read-only-port=0")(
        site
    )


def proxy_at(address, port):
    def change(site):
        site.process(82, "kube-proxy", arguments=["--config=/var/lib/kube-proxy/config.conf"])
        site.put("/proc/82/root/var/lib/kube-proxy/config.conf", f"metricsBindAddress: {address}:{port}\n")
        add_socket(site, address, port)

    return change


OPEN = "kubelet-arg:\n  - max-pods=250\n  - 'anonymous-auth=true'\n"
SOUND_ON_RANCHER = (
    "kubelet_anonymous",
    "kubelet_authorization",
    "kubelet_read_only_port",
    *BY_SETTINGS[:3],
    "node_files",
)
CASES = [
    (f"kubernetes.{name}", status, change)
    for name, status, change in [
        *[(name, "fail", written("")) for name in BY_SETTINGS],
        *[(name, "unknown", lambda s: s.spoil(CONFIG)) for name in (*BY_SETTINGS, "kubelet_safeguards", "node_name")],
        *[(name, "unknown", lambda s: s.spoil(KUBECONFIG)) for name in ("node_files", "file_modes")],
        ("pod_pids", "unknown", written("podPidsLimit: *limit\n")),
        ("kubelet_anonymous", "pass", written("podPidsLimit: *limit\n")),
        ("pod_pids", "fail", written("podPidsLimit: -1\n")),
        ("seccomp_default", "pass", given("--seccomp-default=false")),
        ("seccomp_default", "pass", flags("--seccomp-default")),
        ("kubelet_rotation", "pass", lambda s: (written("")(s), s.put(KUBECONFIG, "user: {exec: {}}\n"))),
        ("kubelet_certificate", "pass", written("tlsCertFile: /c\ntlsPrivateKeyFile: /k\n")),
        ("kubelet_certificate", "fail", written("tlsCertFile: /c\n")),
        ("kubelet_ciphers", "pass", written("tlsMinVersion: VersionTLS13\n")),
        ("kubelet_ciphers", "fail", written("tlsCipherSuites: [TLS_AES_128_GCM_SHA256, TLS_RSA_WITH_RC4_128_SHA]\n")),
        ("kubelet_safeguards", "pass", written("streamingConnectionIdleTimeout: 0s\neventRecordQPS: 0\n")),
        ("kubelet_safeguards", "fail", given("--streaming-connection-idle-timeout=0")),
        ("kubelet_safeguards", "fail", given("--make-iptables-util-chains=false")),
        ("kubelet_safeguards", "fail", given("--event-qps", "1")),
        (
            "kubelet_safeguards",
            "fail",
            given("--feature-gates=RotateKubeletServerCertificate=false", "--feature-gates=A=true"),
        ),
        ("node_name", "fail", given("--hostname-override=10.0.0.7")),
        ("node_name", "pass", given("--hostname-override=Node.example.org")),
        ("node_files", "fail", lambda s: s.at(CONFIG).chmod(0o666)),
        ("node_files", "fail", lambda s: s.at("/pki/own.pem").chmod(0o644)),
        ("node_files", "fail", lambda s: s.allow("/pki/ca.crt", users=[(7001, 6)])),
        ("node_files", "fail", lambda s: s.put("/etc/kubernetes/manifests/pod.yaml", mode=0o666)),
        ("node_files", "fail", lambda s: s.put("/etc/kubernetes/admin.conf", "client-key-data: PLANTED\n")),
        ("node_files", "pass", lambda s: s.at(KUBECONFIG).chmod(0o644)),
        ("file_modes", "fail", lambda s: s.at(KUBECONFIG).chmod(0o644)),
        ("file_modes", "fail", lambda s: s.put("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/x\n")),
        ("proxy_metrics", "fail", proxy_at("0.0.0.0", 10300)),
        ("proxy_metrics", "pass", proxy_at("127.0.0.1", 10249)),
        ("proxy_metrics", "unknown", lambda s: s.process(82, "kube-proxy", arguments=["--config=/gone"])),
        ("proxy_metrics", "not_applicable", lambda s: s.delete("/proc/82")),
        *[(name, "pass", change) for name in SOUND_ON_RANCHER for change in (k3s(), k3s(is_old=True), rke2)],
        ("kubelet_anonymous", "fail", k3s("'--kubelet-arg' 'anonymous-auth=true'")),
        ("kubelet_anonymous", "fail", k3s(files={"config.yaml": OPEN})),
        ("kubelet_anonymous", "fail", k3s(files={"config.yaml": OPEN, "config.yaml.d/1.yaml": "kubelet-arg+: [v=2]"})),
        ("kubelet_anonymous", "pass", k3s(files={"config.yaml": OPEN, "config.yaml.d/1.yaml": "kubelet-arg: [v=2]"})),
        ("kubelet_anonymous", "pending", lambda s: (k3s()(s), setattr(s, "daemons_started", 1000))),
        (
            "kubelet_authorization",
            "fail",
            k3s(files={f"{K3S}/etc/kubelet.conf.d/9.conf": HEAD + "authorization: {mode: AlwaysAllow}"}),
        ),
        ("kubelet_read_only_port", "fail", lambda s: (k3s()(s), add_socket(s, "0.0.0.0", 10255))),
        ("node_files", "fail", k3s(files={"k3s.yaml": "client-key-data: PLANTED\n"})),
        ("node_files", "fail", lambda s: (rke2(s), s.put("/etc/rancher/rke2/config.yaml", "token: PLANTED\n"))),
        ("file_modes", "fail", lambda s: (rke2(s), s.put(f"{RKE2}/kubeproxy.kubeconfig"))),
    ]
]

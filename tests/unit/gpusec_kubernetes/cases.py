VARIABLES = {}
CONFIG = "/var/lib/kubelet/config.yaml"
HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
KUBECONFIG = "/etc/kubernetes/kubelet.conf"
SOUND = """authentication: {x509: {clientCAFile: /pki/ca.crt}}
rotateCertificates: true
serverTLSBootstrap: true
tlsCipherSuites:
- TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
podPidsLimit: 65536
seccompDefault: true
staticPodPath: /etc/kubernetes/manifests
"""
TOOLKIT = "/usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml"
DUMP = """version = 3
imports = ['/etc/containerd/conf.d/*.toml']
[plugins]
  [plugins.'io.containerd.cri.v1.runtime'.containerd]
    default_runtime_name = 'runc'
      [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.gpu.options]
        BinaryName = '/usr/local/nvidia/toolkit/nvidia-container-runtime.cdi'
  [plugins.'io.containerd.cri.v1.images'.registry.configs.'registry.example'.auth]
    password = 'PLANTED'
"""
KUBELET = [f"kubernetes.kubelet_{name}" for name in ("anonymous", "authorization", "read_only_port")]
RUNTIME = ["kubernetes.gpu_runtime", "kubernetes.gpu_runtime_escapes"]


def containerd(dump):
    """Its version is that of the one on PATH, which the advisories' cases change."""
    script = '#!/bin/sh\n[ $1 = --version ] && exec {} $1\necho "{}"'
    return lambda s: s.put(
        "/var/lib/rancher/rke2/bin/containerd", script.format(s.path("/usr/bin/containerd"), dump), 0o755
    )


def add(site):
    site.process(80, "kubelet", arguments=[f"--config={CONFIG}", f"--kubeconfig={KUBECONFIG}"])
    site.put(CONFIG, HEAD + SOUND + "staticPodURLHeader:\n  Authorization: [PLANTED]\n", 0o600)
    site.put(KUBECONFIG, "user:\n  client-certificate: /pki/own.pem\n  client-key: /pki/own.pem\n", 0o600)
    site.put("/pki/own.pem", "-----BEGIN EC PRIVATE KEY-----\nPLANTED\n", 0o600)
    site.put("/pki/ca.crt", mode=0o600)
    site.put("/proc/sys/kernel/hostname", "node\n")
    site.process(81, "containerd")
    site.at("/proc/81/exe").symlink_to("/var/lib/rancher/rke2/bin/containerd")
    containerd(DUMP)(site)
    site.put(TOOLKIT, "accept-nvidia-visible-devices-envvar-when-unprivileged = false\n")


def flags(*arguments):
    return lambda s: s.process(80, "kubelet", arguments=arguments)


def unit(arguments):
    return lambda s: s.put("/etc/systemd/system/kubelet.service", f"[Service]\nExecStart=/bin/kubelet {arguments}\n")


def endpoint(socket):
    return flags(f"--config={CONFIG}", f"--container-runtime-endpoint=unix://{socket}")


def edited_since_start(site):
    site.put("/etc/containerd/conf.d/99-nvidia.toml")
    site.daemons_started = 1000


CASES = [
    *[(name, "fail", flags()) for name in KUBELET],
    *[(name, "unknown", lambda s: s.spoil(CONFIG)) for name in KUBELET],
    (KUBELET[0], "fail", lambda s: s.put(CONFIG, HEAD + "authentication:\n  anonymous:\n    enabled: true\n")),
    (KUBELET[0], "pending", edited_since_start),
    (KUBELET[0], "pass", lambda s: (flags(f"--config={CONFIG}", "--anonymous-auth=false")(s), edited_since_start(s))),
    (KUBELET[0], "pending", lambda s: (flags()(s), unit(f"--config={CONFIG}")(s))),
    (KUBELET[0], "unknown", lambda s: (s.delete("/proc/80"), unit(f"--config={CONFIG}")(s))),
    (KUBELET[0], "unknown", lambda s: s.process(80, "k3s-agent")),
    (KUBELET[0], "not_applicable", lambda s: s.delete("/proc/80")),
    *[(name, "unknown", lambda s: s.spoil(TOOLKIT)) for name in RUNTIME],
    (RUNTIME[0], "fail", lambda s: s.put(TOOLKIT)),
    (RUNTIME[0], "fail", containerd(DUMP.replace("nvidia-container-runtime.cdi", "amd-container-runtime"))),
    (RUNTIME[0], "not_applicable", containerd(DUMP.replace("nvidia-container-runtime.cdi", "runc"))),
    (RUNTIME[0], "unknown", lambda s: s.delete("/proc/81")),
    (RUNTIME[0], "unknown", endpoint("/run/crio/crio.sock")),
    (RUNTIME[0], "pass", endpoint("/var/run/containerd/containerd.sock")),
    (RUNTIME[0], "unknown", containerd(DUMP + "[grpc]\n  address = '/run/other.sock'\n")),
    (RUNTIME[0], "pass", lambda s: (endpoint("/k.sock")(s), s.process(81, "containerd", arguments=["-a", "/k.sock"]))),
    (RUNTIME[0], "pending", edited_since_start),
    (RUNTIME[1], "fail", lambda s: s.put(TOOLKIT, 'nvidia-container-runtime.modes.legacy.cuda-compat-mode = "mount"')),
    (RUNTIME[1], "fail", lambda s: s.put(TOOLKIT, 'nvidia-container-cli.ldconfig = "/sbin/ldconfig"')),
    (RUNTIME[1], "fail", lambda s: s.put(TOOLKIT, "[features]\nallow-ldconfig-from-container = true\n")),
]

from support.listeners import BLACKWELL, add_gpu, listen, publish, sockets_of

VARIABLES = {}
RDMA_PORT = "/sys/class/infiniband/mlx5_0/ports/1/state"
JUPYTER = ["/opt/conda/bin/python3.11", "/opt/conda/bin/jupyter-lab", "--IdentityProvider.token=PLANTED"]
BY_LISTENERS = ("listeners", "exposed_apis", "plain_text", "tls_version", "certificate_expiry", "job_traffic")


def allow(site, **entry):
    blank = {"ports": [], "protocol": "tcp", "process": "", "user": "", "service": "", "container": ""}
    site.policy["host_firewall_allowed_listeners"].append({**blank, "examine_tls": False, **entry})


def job(site, port=40123):
    listen(site, port, ["python", "train.py"], holds=["/dev/nvidia0"])


def ray(site, *environment):
    site.put(f"/proc/{listen(site, 6379, ['/x/gcs_server'])}/environ", "\0".join(["PATH=/bin", *environment]))


def served(**options):
    return lambda s: listen(s, s.servers.start(**options), ["vllm", "serve", "--port", "PORT"])


def node_port(site):
    site.process(9, "kubelet")
    site.script("iptables", "echo '-A KUBE-NODEPORTS -p tcp -m tcp --dport 30088 -j KUBE-EXT-1'")


def moved_and_named(site):
    port = site.servers.start()
    listen(site, port, ["ollama", "serve"])
    allow(site, process="ollama", ports=[str(port)], examine_tls=True)


def on_loopback_with_another_port(site):
    listen(site, 5570, pid=listen(site, 8000, ["vllm", "serve"], address="127.0.0.1"))


def hidden_init(site):
    """As on a rented H200, where root cannot read the open files of the first process."""
    listen(site, 2024, pid=1)
    site.spoil("/proc/1/fd")
    site.also_answer("systemctl", "show --property=Id,Listen,Triggers,Accept -- *.socket", "true")
    allow(site, ports=["2024"])


# kube-proxy in its nftables or IPVS mode, a chain that it has left behind, and Cilium.
OTHER_DATA_PLANES = [
    lambda s: s.script("iptables", "echo No chain by that name. >&2; exit 1"),
    lambda s: s.delete("/proc/82"),
    lambda s: s.process(83, "cilium-agent"),
]
CASES = [
    *[(f"network.{name}", "unknown", lambda s: listen(s, 8889, JUPYTER)) for name in BY_LISTENERS[2:5]],
    ("network.plain_text", "pass", moved_and_named),
    ("network.plain_text", "pass", on_loopback_with_another_port),
    ("network.plain_text", "pass", lambda s: listen(s, 40123, ["vllm", "--headless"], holds=["/dev/nvidia0"])),
    ("network.exposed_apis", "unknown", lambda s: listen(s, 8888, ["conmon"])),
    ("network.exposed_apis", "unknown", node_port),
    ("network.exposed_apis", "pass", lambda s: (node_port(s), allow(s, ports=["30088"]))),
    ("network.exposed_apis", "unknown", lambda s: (node_port(s), (s.bin / "iptables").unlink())),
    *[(f"network.{name}", "unknown", lambda s: s.spoil("/proc/net/tcp")) for name in BY_LISTENERS],
    *[(f"network.{name}", "unknown", lambda s: s.answers.clear()) for name in BY_LISTENERS[:3]],
    ("network.listeners", "fail", lambda s: listen(s, 4444, ["nc"])),
    ("network.listeners", "fail", lambda s: listen(s, 40123, ["nc"], address="::")),
    ("network.listeners", "fail", lambda s: listen(s, 4444, ["sshd"], uid=1000)),
    ("network.listeners", "fail", lambda s: listen(s, 161, ["snmpd"], protocol="udp")),
    ("network.listeners", "pass", lambda s: listen(s, 40123, ["rsyslogd"], protocol="udp")),
    ("network.listeners", "pass", lambda s: listen(s, 4444, ["nc"], address="127.0.0.53")),
    ("network.listeners", "pass", lambda s: (listen(s, 6818, ["slurmd"]), allow(s, ports=["6817-6819"]))),
    ("network.listeners", "fail", lambda s: (listen(s, 6818, ["nc"]), allow(s, ports=["6818"], process="slurmd"))),
    ("network.listeners", "pass", job),
    ("network.listeners", "fail", lambda s: job(s, 4444)),
    ("network.listeners", "fail", lambda s: (job(s), s.policy.update(host_firewall_allow_job_listeners=False))),
    ("network.listeners", "fail", lambda s: publish(s, 40123, 80)),
    ("network.listeners", "pass", lambda s: publish(s, 8080, 80, address="127.0.0.1")),
    ("network.listeners", "pass", lambda s: (publish(s, 8080, 80), allow(s, container="train"))),
    ("network.exposed_apis", "fail", lambda s: listen(s, 8890, JUPYTER)),
    ("network.exposed_apis", "pass", lambda s: (listen(s, 8890, JUPYTER), allow(s, service="jupyter"))),
    ("network.exposed_apis", "fail", lambda s: publish(s, 18000, 5555, ["nv-hostengine"])),
    ("network.exposed_apis", "unknown", lambda s: s.spoil(f"/proc/{listen(s, 8890, JUPYTER)}/fd")),
    *[(f"network.{name}", "pass", hidden_init) for name in BY_LISTENERS],
    ("network.job_traffic", "unknown", lambda s: s.spoil(f"/proc/{listen(s, 40123, ['python'])}/fd")),
    *[(f"network.{name}", "unknown", change) for name in BY_LISTENERS[:2] for change in OTHER_DATA_PLANES],
    ("network.plain_text", "pass", OTHER_DATA_PLANES[0]),
    ("network.plain_text", "fail", served(tls=None)),
    ("network.plain_text", "pass", served()),
    ("network.plain_text", "fail", lambda s: listen(s, 5555, ["nv-hostengine"])),
    ("network.plain_text", "fail", ray),
    ("network.plain_text", "pass", lambda s: ray(s, "RAY_USE_TLS=1")),
    ("network.plain_text", "unknown", lambda s: (served()(s), s.policy.update(host_firewall_examine_tls=False))),
    ("network.tls_version", "fail", served(tls=("TLSv1", "TLSv1_3"))),
    ("network.tls_version", "pass", served()),
    ("network.certificate_expiry", "fail", served(days=14)),
    ("network.certificate_expiry", "pass", served(days=16)),
    ("network.gpu_links", "fail", add_gpu),
    ("network.gpu_links", "fail", lambda s: add_gpu(s, multi_gpu="Protected PCIe")),
    ("network.gpu_links", "pass", lambda s: add_gpu(s, BLACKWELL, state="ON")),
    ("network.gpu_links", "unknown", lambda s: add_gpu(s, state="ON")),
    ("network.job_traffic", "fail", lambda s: s.put(RDMA_PORT, "4: ACTIVE\n")),
    ("network.job_traffic", "pass", lambda s: s.put(RDMA_PORT, "1: DOWN\n")),
    ("network.job_traffic", "fail", job),
]


def add(site):
    sockets_of(site)
    site.process(82, "kube-proxy")
    site.script("iptables", "case $* in *NODEPORTS) echo -N KUBE-NODEPORTS;; *) exit 1;; esac")
    listen(site, 22, pid=10)

from ansible_collections.gpusec.hardening.plugins.module_utils._areas.docker_hardening import remote
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import toolkit
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.flags import DEFAULT_CONFIG
from ansible_collections.gpusec.hardening.plugins.module_utils._core.tls import paths
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from support.listeners import listen, self_signed

VARIABLES = {}


def add(site):
    """The well-kept host's dockerd has no TCP address."""


def serve(site, trusts="clients", is_wanted=True, **options):
    site.put(remote.CLIENTS, self_signed(site.bin / "clients.pem", 30).read_text())
    trusted = {"clients": site.path(remote.CLIENTS), "hosts": site.path(paths.CA), "anyone": None}[trusts]
    port = site.servers.start(client_ca=trusted, **options)
    site.daemon_json(hosts=[f"tcp://0.0.0.0:{port}"], **remote.TLS)
    listen(site, port, pid=20)
    site.policy.update(
        docker_hardening_remote_api=is_wanted and {"clients": site.read(remote.CLIENTS)},
        docker_hardening_remote_api_port=port,
    )


def renewed(site):
    serve(site)
    site.process(20, "dockerd", arguments=["-H", f"tcp://:{site.policy['docker_hardening_remote_api_port']}"])
    site.daemons_started = 1000


OWN = "/usr/local/nvidia/toolkit"
OWN_CONFIG = f"{OWN}/.config/nvidia-container-runtime/config.toml"
TRUSTING = "[features]\nallow-ldconfig-from-container = true\n"
MOUNTS_COMPAT = '[nvidia-container-runtime.modes.legacy]\ncuda-compat-mode = "mount"\n'


def calls(program, files, **runtime):
    def change(site):
        site.daemon_json(runtimes={"gpu": runtime or {"path": program}})
        for path, content in files.items():
            site.put(path, content)

    return change


def wrapper(line):
    return f'#!/bin/sh\n# XDG_CONFIG_HOME=/old\n{line} \\\n\t/opt/nv/nvidia-container-runtime.real "$@"\n'


def linked(site):
    calls("gpu-runtime", {f"{OWN}/nvidia-container-runtime": "", OWN_CONFIG: TRUSTING})(site)
    site.at("/usr/bin/gpu-runtime").symlink_to("../local/nvidia/toolkit/nvidia-container-runtime")


def reloaded(site):
    site.info["Runtimes"] = {"gpu": {"path": f"{OWN}/nvidia-container-runtime"}}
    site.daemon_json(after_start=True)
    site.put(OWN_CONFIG, TRUSTING)


def profile(text):
    return lambda s: (s.info.update(SecurityOptions=["name=seccomp,profile=/etc/p.json"]), s.put("/etc/p.json", text))


OPERATORS = f"{OWN}/nvidia-container-runtime"
ESCAPE_ROUTES = [
    lambda s: s.put(toolkit.CONFIG, MOUNTS_COMPAT),
    calls(OPERATORS, {OWN_CONFIG: TRUSTING}),
    calls("", {OWN_CONFIG: TRUSTING}, runtimeType="io.containerd.runc.v2", options={"BinaryName": OPERATORS}),
    calls("/opt/run", {"/opt/run": wrapper("NVIDIA_CTK_CONFIG_FILE_PATH=/opt/c.toml"), "/opt/c.toml": TRUSTING}),
    calls("/opt/run", {"/opt/run": wrapper(f'XDG_CONFIG_HOME="{OWN}/.config"'), OWN_CONFIG: TRUSTING}),
    calls(OPERATORS, {toolkit.CONFIG: TRUSTING, "/usr/bin/nvidia-container-runtime-hook": ""}),
    lambda s: (s.put("/proc/20/environ", f"XDG_CONFIG_HOME={OWN}/.config\0"), s.put(OWN_CONFIG, TRUSTING)),
    lambda s: (s.process(20, "dockerd", arguments=["--add-runtime", f"gpu={OPERATORS}"]), s.put(OWN_CONFIG, TRUSTING)),
    linked,
    reloaded,
]


def silent_docker(s):
    s.answers.clear()


DOCKER_API_CHECKS = [
    name for name in CHECKS if name.startswith("docker.") and "nvidia" not in name and "file_" not in name
]


CASES = [
    *[(name, "unknown", silent_docker) for name in DOCKER_API_CHECKS],
    ("docker.tcp_socket", "fail", lambda s: s.process(20, "dockerd", arguments=["-H", "fd://", "-H=0.0.0.0:2375"])),
    ("docker.tcp_socket", "fail", lambda s: s.daemon_json(hosts=["tcp://:2376"], tls=True, tlsverify=False)),
    ("docker.tcp_socket", "pass", lambda s: s.daemon_json(hosts=["tcp://:2376"], tlsverify=True)),
    (
        "docker.tcp_socket",
        "pending",
        lambda s: (
            s.daemon_json(after_start=True),
            s.info.update(Warnings=["WARNING: API is accessible on http://0.0.0.0:2375 without encryption."]),
        ),
    ),
    ("docker.tcp_socket", "pass", lambda s: s.daemon_json(hosts=["tcp://:2376"], tls=True)),
    ("docker.icc", "not_applicable", lambda s: s.process(20, "dockerd", cgroup=f"/kubepods/{'d' * 64}")),
    ("docker.icc", "fail", lambda s: s.answers["/networks/bridge"].update(Options={})),
    ("docker.icc", "not_applicable", lambda s: s.delete("/proc/20")),
    ("docker.icc", "unknown", lambda s: (s.delete("/proc/20"), s.script("dockerd", ""))),
    ("docker.log_level", "fail", lambda s: s.daemon_json(log_level="warn")),
    ("docker.log_level", "fail", lambda s: s.info.update(Debug=True)),
    ("docker.iptables", "fail", lambda s: s.daemon_json(iptables=False)),
    (
        "docker.insecure_registries",
        "fail",
        lambda s: s.info.update(RegistryConfig={"IndexConfigs": {"registry:5000": {"Secure": False}}}),
    ),
    ("docker.storage_driver", "fail", lambda s: s.info.update(Driver="aufs")),
    ("docker.userns_remap", "fail", lambda s: s.without_security("userns")),
    (
        "docker.userns_remap",
        "pending",
        lambda s: (s.without_security("userns"), s.daemon_json(after_start=True, userns_remap="default")),
    ),
    ("docker.cgroup_parent", "fail", lambda s: s.daemon_json(cgroup_parent="other.slice")),
    ("docker.authorization", "fail", lambda s: s.info.update(Plugins={"Authorization": None})),
    ("docker.remote_logging", "fail", lambda s: s.info.update(LoggingDriver="local")),
    ("docker.no_new_privileges", "fail", lambda s: s.without_security("no-new")),
    ("docker.live_restore", "fail", lambda s: s.info.update(LiveRestoreEnabled=False)),
    (
        "docker.live_restore",
        "not_applicable",
        lambda s: s.info.update(LiveRestoreEnabled=False, Swarm={"LocalNodeState": "active"}),
    ),
    ("docker.userland_proxy", "fail", lambda s: s.daemon_json()),
    ("docker.userland_proxy", "pending", lambda s: s.daemon_json(after_start=True, userland_proxy=False)),
    ("docker.userland_proxy", "unknown", lambda s: s.put(DEFAULT_CONFIG, "{")),
    ("docker.seccomp", "fail", lambda s: s.without_security("seccomp")),
    ("docker.experimental", "fail", lambda s: s.info.update(ExperimentalBuild=True)),
    ("docker.file_permissions", "fail", lambda s: s.at("/var/run/docker.sock").chmod(0o666)),
    ("docker.file_permissions", "fail", lambda s: s.at(DEFAULT_CONFIG).chmod(0o664)),
    ("docker.file_permissions", "unknown", lambda s: s.spoil("/etc/docker")),
    ("docker.cdi", "fail", lambda s: s.info.update(CDISpecDirs=[])),
    ("docker.cdi", "not_applicable", lambda s: s.info.update(CDISpecDirs=[], ServerVersion="24.0.9")),
    (
        "docker.nvidia_visible_devices",
        "fail",
        lambda s: s.put(toolkit.CONFIG, "#accept-nvidia-visible-devices-envvar-when-unprivileged = false\n"),
    ),
    (
        "docker.nvidia_visible_devices",
        "fail",
        lambda s: s.put(toolkit.CONFIG, "[other]\naccept-nvidia-visible-devices-envvar-when-unprivileged = false\n"),
    ),
    ("docker.nvidia_visible_devices", "not_applicable", lambda s: s.delete(toolkit.CONFIG)),
    ("docker.nvidia_visible_devices", "unknown", lambda s: s.spoil(toolkit.CONFIG)),
    (
        "docker.nvidia_escapes",
        "fail",
        lambda s: s.edit(toolkit.CONFIG, "[features]\n", "[features]\n  allow-ldconfig-from-container=true # why\n"),
    ),
    (
        "docker.nvidia_escapes",
        "unknown",
        lambda s: s.put(toolkit.CONFIG, "features = { allow-ldconfig-from-container = true }\n"),
    ),
    *[("docker.nvidia_escapes", "fail", route) for route in ESCAPE_ROUTES],
    ("docker.nvidia_escapes", "pass", calls(OPERATORS, {toolkit.CONFIG: TRUSTING})),
    ("docker.nvidia_escapes", "pass", lambda s: s.put(toolkit.CONFIG, MOUNTS_COMPAT.replace("mount", "hook"))),
    ("docker.nvidia_escapes", "unknown", calls("/opt/run", {"/opt/run": wrapper("XDG_CONFIG_HOME=$HOME")})),
    ("docker.nvidia_escapes", "unknown", lambda s: s.put(toolkit.CONFIG, "[nvidia-container-runtime]\nmodes = {}\n")),
    ("docker.nvidia_visible_devices", "fail", calls(OPERATORS, {OWN_CONFIG: ""})),
    ("docker.seccomp", "fail", profile('{"defaultAction": "SCMP_ACT_ALLOW"}')),
    ("docker.seccomp", "pass", profile('{"defaultAction": "SCMP_ACT_ERRNO"}')),
    ("docker.seccomp", "unknown", profile("{")),
    (remote.CHECK, "pass", serve),
    (remote.CHECK, "pass", lambda s: serve(s, tls=("TLSv1_2", "TLSv1_2"))),
    (remote.CHECK, "fail", lambda s: serve(s, "anyone")),
    (remote.CHECK, "fail", lambda s: serve(s, "hosts")),
    (remote.CHECK, "fail", lambda s: serve(s, tls=None)),
    (remote.CHECK, "fail", lambda s: serve(s, is_wanted=False)),
    (remote.CHECK, "fail", lambda s: s.policy.update(docker_hardening_remote_api=True)),
    (remote.CHECK, "fail", lambda s: (serve(s), s.policy["docker_hardening_remote_api"].update(clients="another"))),
    (remote.CHECK, "pending", renewed),
]

"""Ways to a runtime's API. tests/witness has the real daemons and proxies."""

import os

from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker.flags import DEFAULT_CONFIG
from support.listeners import listen, publish
from unit.host_firewall.cases import allow

VARIABLES = {}
SOCKET, CONTAINERD = "/var/run/docker.sock", "/run/containerd/containerd.sock"
TCP, REMOTE, EXPOSED = "docker.tcp_socket", "docker.remote_api", "network.exposed_apis"
OTHERS, WHO, FILES = "network.runtime_apis", "access.docker_group", "docker.file_permissions"
STRANGER = 7001
PONG = b"HTTP/1.0 200 OK\r\nApi-Version: 1.45\r\n\r\nOK"


def add(site):
    site.put("/proc/net/unix", "Num RefCount Protocol Flags Type St Inode Path\n")


def unix(site, path, command=(), mode=0o600, pid=None, **process):
    pid = pid or 6000 + len(site.names("/proc"))
    if command:
        site.process(pid, command[0], arguments=command[1:], **process)
    if path.startswith("/"):
        site.put(path, mode=mode)
    table = site.read("/proc/net/unix")
    site.put("/proc/net/unix", f"{table}0: 00000002 00000000 00010000 0001 01 {len(table)} {path}\n")
    site.at(f"/proc/{pid}/fd/{len(table)}").symlink_to(f"socket:[{len(table)}]")


def socat(listener="TCP-LISTEN:4243", target=f"UNIX-CONNECT:{SOCKET}", **more):
    return lambda s: listen(s, 4243, ["socat", f"{listener},fork", target], **more)


def waiting(command, user="", accept="no"):
    def change(site):
        listen(site, 4243, address="::", pid=1)
        site.mkdir("/run/systemd/system")
        sockets = f"Id=a.socket\nListen=/run/a (Stream)\n\nId=api.socket\nListen=[::]:4243 (Stream)\nAccept={accept}\n"
        service = f"ExecStart={{ path=/x ; argv[]={command} ; ignore_errors=no }}\nUser={user}\nGroup=\n"
        site.script(
            "systemctl",
            f"""case $* in *'*.socket') echo '{sockets}Triggers=api.service';;
            *api{"@0" * (accept == "yes")}.service) echo '{service}SupplementaryGroups=';; *) exit 1;; esac""",
        )

    return change


def nginx(reply, line=f"proxy_pass http://unix:{SOCKET}:/;"):
    def change(site):
        site.put("/etc/nginx/conf.d/docker.conf", line)
        listen(site, site.servers.start(tls=None, answer=lambda _got: reply), ["nginx"])

    return change


def script(is_named):
    def change(site):
        port = site.servers.start(tls=None, answer=lambda _got: PONG)
        site.put("/opt/relay.py", f"TARGET = 'unix://{SOCKET}'\n")
        listen(site, port, ["python3", "/opt/relay.py", "--token=PLANTED"])
        allow(site, process="python3" if is_named else "other", ports=[str(port)], examine_tls=True)

    return change


def second_daemon(*flags, **process):
    return lambda s: listen(s, 4243, ["dockerd", "--config-file=/etc/docker/second.json", *flags], **process)


def containerd(mode=0o600, settings=""):
    def change(site):
        unix(site, CONTAINERD, ["containerd"], mode, pid=90)
        site.put("/etc/containerd/config.toml", settings)
        listen(site, 10010, pid=90)

    return change


def in_a_container(site):
    """Its listener is in a network namespace of its own, and its root has the host's socket."""
    listen(
        site, 4243, ["socat", "TCP-LISTEN:4243", "UNIX:/d.sock"], pid=91, folder="/proc/91/net", cgroup=f"/{'e' * 64}"
    )
    site.mkdir("/proc/91/ns")
    site.mkdir("/proc/91/root")
    site.at("/proc/91/ns/net").symlink_to("net:[2]")
    os.link(site.path(SOCKET), site.path("/proc/91/root/d.sock"))


def published(site):
    pid = publish(site, 4243, 2000, ["socat", "TCP-LISTEN:2000", f"UNIX:{SOCKET}"])
    site.at(f"/proc/{pid}/net").symlink_to("../21/net")
    site.mkdir(f"/proc/{pid}/ns")
    site.at(f"/proc/{pid}/ns/net").symlink_to("net:[2]")


def libvirt(settings):
    def change(site):
        unix(site, "/run/libvirt/libvirt-sock", ["libvirtd"], 0o666)
        site.put("/etc/libvirt/libvirtd.conf", settings)

    return change


def unit_with_variables(site):
    site.put("/etc/systemd/system/docker.service", "[Service]\nEnvironmentFile=-/etc/default/docker\n")
    site.put("/etc/default/docker", mode=0o666)


OPEN_TO_THE_NETWORK = [
    socat(),
    socat("OPENSSL-LISTEN:4243,verify=0"),
    socat(target="EXEC:docker system dial-stdio"),
    lambda s: listen(s, 4243, ["systemd-socket-proxyd", SOCKET]),
    lambda s: (socat(address="127.0.0.1")(s), listen(s, 4244, ["socat", "TCP-LISTEN:4244", "TCP:localhost:4243"])),
    waiting(f"/usr/lib/systemd/systemd-socket-proxyd {SOCKET}"),
    waiting("/usr/bin/docker system dial-stdio", accept="yes"),
    waiting("/usr/bin/dockerd -H fd://"),
    nginx(PONG),
    published,
    script(is_named=True),
]
CRI_OVER_TCP = 'disable_tcp_service = false\n[grpc]\ntcp_address = "0.0.0.0:10010"\n'
CASES = [
    *[(check, "fail", change) for check in (TCP, REMOTE) for change in OPEN_TO_THE_NETWORK],
    *[(EXPOSED, "fail", change) for change in OPEN_TO_THE_NETWORK[:-1]],
    *[(check, "fail", second_daemon("-H", "tcp://0.0.0.0:4243")) for check in (TCP, EXPOSED)],
    (TCP, "fail", second_daemon("-H", "tcp://0.0.0.0:4243", uid=1000)),
    (TCP, "fail", lambda s: (s.put("/etc/docker/second.json", '{"hosts": ["tcp://:4243"]}'), second_daemon()(s))),
    ("docker.icc", "unknown", second_daemon("-H", "tcp://0.0.0.0:4243")),
    ("docker.userland_proxy", "fail", second_daemon("-H", f"unix://{SOCKET}")),
    (TCP, "fail", socat(address="127.0.0.1")),
    (REMOTE, "pass", socat(address="127.0.0.1")),
    (TCP, "fail", in_a_container),
    (TCP, "pass", socat(uid=STRANGER)),
    (TCP, "pass", socat(target="UNIX-CONNECT:/run/other/docker.sock")),
    (TCP, "pass", socat("OPENSSL-LISTEN:4243,cafile=/ca")),
    (REMOTE, "unknown", socat("OPENSSL-LISTEN:4243,cafile=/ca")),
    (TCP, "pass", waiting("/usr/bin/dockerd -H fd:// --tlsverify")),
    (TCP, "pass", waiting(f"/usr/lib/systemd/systemd-socket-proxyd {SOCKET}", user="left")),
    (TCP, "pass", nginx(b"HTTP/1.0 401 \r\n\r\n")),
    (TCP, "pass", nginx(PONG, f"# proxy_pass http://unix:{SOCKET}:/;")),
    (TCP, "unknown", nginx(b"HTTP/1.0 404 \r\n\r\n")),
    (EXPOSED, "unknown", nginx(b"HTTP/1.0 404 \r\n\r\n")),
    (TCP, "unknown", script(is_named=False)),
    (TCP, "unknown", lambda s: listen(s, 2375, ["systemd", "--user"], uid=STRANGER)),
    (TCP, "pass", lambda s: listen(s, 8080, ["cadvisor", f"--docker=unix://{SOCKET}"])),
    (OTHERS, "fail", lambda s: listen(s, 8888, ["podman", "system", "service", "tcp://localhost:8888"], uid=1000)),
    (OTHERS, "pass", lambda s: listen(s, 8888, ["podman", "run", "-p", "8888:80", "image"])),
    (OTHERS, "fail", waiting("/usr/bin/podman system service")),
    (OTHERS, "fail", lambda s: (containerd()(s), socat(target=f"UNIX:{CONTAINERD}")(s))),
    (OTHERS, "fail", containerd(settings=CRI_OVER_TCP)),
    (OTHERS, "pass", containerd(settings=CRI_OVER_TCP + 'tcp_tls_ca = "/ca.pem"\n')),
    (OTHERS, "pass", containerd()),
    (OTHERS, "unknown", lambda s: s.spoil("/proc/20/fd")),
    *[(check, "fail", lambda s: s.allow(SOCKET, users=[(STRANGER, 6)])) for check in (WHO, FILES)],
    *[(check, "pass", lambda s: s.allow(SOCKET, users=[(STRANGER, 4)])) for check in (WHO, FILES)],
    (WHO, "pass", lambda s: s.allow(SOCKET, users=[(999, 6)])),
    (WHO, "fail", containerd(0o666)),
    (WHO, "pass", lambda s: (containerd(0o666)(s), s.at("/run/containerd").chmod(0o700))),
    (WHO, "unknown", lambda s: (containerd()(s), s.delete(CONTAINERD))),
    (WHO, "fail", lambda s: unix(s, "/run/crio/crio.sock", ["crio"], 0o666)),
    (WHO, "fail", lambda s: unix(s, "@api", ["podman"])),
    (WHO, "pass", lambda s: unix(s, "/run/user/1000/podman/podman.sock", ["podman"], 0o666, uid=1000)),
    (WHO, "fail", lambda s: unix(s, "/var/lib/incus/unix.socket", ["incusd"], 0o666)),
    (WHO, "fail", lambda s: unix(s, "/srv/d", ["socat", "UNIX-LISTEN:/srv/d", f"UNIX:{SOCKET}"], 0o666)),
    (WHO, "pass", libvirt('#auth_unix_rw = "none"\n')),
    (WHO, "fail", libvirt('auth_unix_rw = "none"\n')),
    (FILES, "fail", lambda s: s.allow(DEFAULT_CONFIG, users=[(STRANGER, 6)])),
    (FILES, "fail", lambda s: s.allow("/etc", users=[(STRANGER, 7)])),
    (FILES, "fail", unit_with_variables),
]

"""Who reaches a runtime's API: the permissions of sockets, proxies, socket units and further daemons."""

import json

from witness.harness import Attempt, Mess

PROBES = ["docker", "listeners", "accounts"]
FOLDER = "/run/sockets"
DOCKER, CONTAINERD = "/run/docker.sock", "/run/containerd/containerd.sock"
PODMAN = f"{FOLDER}/inner/podman.sock"
# One is in the group `sockets`, one has it as their own, and one is in none.
PEOPLE = ("sock-member", "sock-primary", "sock-other")
PORT, DOCKERS_PORT = 24375, 2375
WHO, FILES, TCP, OTHERS = "access.docker_group", "docker.file_permissions", "docker.tcp_socket", "network.runtime_apis"
AFAR = ("docker.remote_api", "network.exposed_apis")
PROXYD = "/usr/lib/systemd/systemd-socket-proxyd"
RELAY = """import os, socket, sys
server = socket.create_server((sys.argv[1], 2375))
while client := server.accept()[0]:
    with client, socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect("/run/docker" + ".sock")
        if (question := client.recv(4096)).startswith(b"GET"):
            daemon.sendall(question)
            client.sendall(daemon.recv(4096))
"""
# Prints each socket that one of the accounts can connect to.
CONNECT = """import os, pwd, socket, sys
for name in sys.argv[1].split(","):
    account = pwd.getpwnam(name)
    os.seteuid(0), os.initgroups(name, account.pw_gid), os.setegid(account.pw_gid), os.seteuid(account.pw_uid)
    for path in sys.argv[2:]:
        if not socket.socket(socket.AF_UNIX).connect_ex(path):
            print(path)
"""
SECOND_DOCKERD = (
    f"dockerd --config-file={FOLDER}/second.json --data-root={FOLDER}/data --exec-root={FOLDER}/exec "
    f"--pidfile={FOLDER}/second.pid --iptables=false --ip6tables=false --storage-driver=vfs --containerd={CONTAINERD} "
    "--containerd-namespace=second --containerd-plugins-namespace=second-plugins --tls=false --bridge=sockets0 --ip-forward=false"
)
ADDRESS = "$(cat /opt/sockets/address)"


def prepare(node):
    node.write("/opt/sockets/relay.py", RELAY)
    node.write("/opt/sockets/connect.py", CONNECT)
    node.write("/opt/sockets/address", node.lab.address)
    node.sh(
        f"groupadd sockets && useradd -G sockets {PEOPLE[0]} && useradd -s /bin/sh -g sockets {PEOPLE[1]} && "
        f"useradd {PEOPLE[2]} && systemctl start docker && mkdir -p {FOLDER}/inner && systemd-run --unit=sockets-podman "
        f"podman --root={FOLDER}/store --runroot={FOLDER}/run --storage-driver=vfs system service --time=0 unix://{PODMAN}"
    )
    # A dockerd with no bridge of its own would delete the first one's.
    node.sh("ip link add sockets0 type bridge && ip address add 172.29.99.1/24 dev sockets0")
    node.write("/etc/systemd/system/sockets-each.socket", f"[Socket]\nListenStream=127.0.0.1:{PORT}\nAccept=yes\n")
    service = f"[Service]\nStandardInput=socket\nExecStart=-/usr/bin/socat - UNIX:{DOCKER}\n"
    node.write("/etc/systemd/system/sockets-each@.service", service)
    node.wait_until(f"test -S {PODMAN}")


def _listening(port):
    return f"for _ in $(seq 600); do grep -qs ':{port:04X} [0:]* 0A' /proc/net/tcp /proc/net/tcp6 && break; sleep 0.02; done"


def _background(command):
    return f"{command} </dev/null >{FOLDER}/log 2>&1 & echo $! >>{FOLDER}/pids"


def _permissions(chance):
    """Gives what it does, as shell, and how that is undone."""
    person = chance.choice(PEOPLE)
    path, group, mode = chance.choice([(DOCKER, "docker", 660), (CONTAINERD, "root", 660), (PODMAN, "root", 600)])
    changes = [
        f"setfacl -m u:{person}:{chance.choice(['rw', 'w', 'r', 'rx'])} {path}",
        f"setfacl -m g:sockets:{chance.choice(['rw', 'r'])} {path}",
        f"setfacl -m u:{person}:rw,m::{chance.choice(['r', '-'])} {path}",
        f"setfacl -m g:sockets:rw,u:{PEOPLE[0]}:-,u:{PEOPLE[1]}:{chance.choice(['r', 'rw'])} {path}",
        f"chmod {chance.choice([666, 664, 662, 665])} {path}",
    ]
    if path != DOCKER:
        changes += [f"chgrp sockets {path}; chmod {chance.choice([660, 640])} {path}", f"chown {person} {path}"]
    steps = [chance.choice(changes)]
    if path == PODMAN and chance.randrange(4):
        closed = f"chmod 700 {FOLDER}/inner"
        around = [
            "true",
            f"setfacl -m u:{chance.choice(PEOPLE)}:x {FOLDER}/inner",
            f"ln {PODMAN} {FOLDER}/alias",
            f"touch {FOLDER}/alias; mount --bind {PODMAN} {FOLDER}/alias",
        ]
        steps += [closed, chance.choice(around)]
    undo = f"setfacl -b {path} {FOLDER}/inner; chown root:{group} {path}; chmod {mode} {path}; chmod 755 {FOLDER}/inner"
    return steps, f"umount {FOLDER}/alias; " * ("mount" in steps[-1]) + undo


def _socket_unit(address, service):
    run = (
        f"systemd-run --quiet --collect --unit=sockets-api --socket-property=ListenStream={address} "
        f"--socket-property=TriggerLimitBurst=0 {service}"
    )
    return [run], "systemctl stop sockets-api.socket sockets-api.service"


def _route(chance):
    host, target = chance.choice(["127.0.0.1", "0.0.0.0"]), chance.choice([DOCKER, "/var/run/docker.sock", PODMAN])
    stranger = f"setpriv --reuid={PEOPLE[2]} --regid={PEOPLE[2]} --clear-groups "

    def socat(to, listener=f"TCP-LISTEN:{PORT},bind={host},reuseaddr", before=""):
        return [_background(f"{before}socat {listener},fork {to}"), _listening(PORT)], ""

    def on_a_path():
        listener = f"UNIX-LISTEN:{FOLDER}/alias,mode={chance.choice([666, 600])},fork"
        return [
            _background(f"socat {listener} UNIX:{target}"),
            f"until ss -Hxl | grep -q {FOLDER}/alias; do sleep 0.02; done; sleep 0.02",
        ], ""

    def second_dockerd():
        hosts = [f"unix://{FOLDER}/alias", *[f"tcp://{host}:{PORT}"] * chance.randrange(2)]
        settings = f"echo '{json.dumps({'hosts': hosts})}' >{FOLDER}/second.json"
        ready = f"for _ in $(seq 600); do curl -sfm 20 --unix-socket {FOLDER}/alias http://d/_ping && break; sleep 0.1; done"
        return [settings, "sleep 0.05", _background(SECOND_DOCKERD), ready], ""

    def idle_dockerd():
        steps, undo = _socket_unit(f"{host}:{PORT}", f"{SECOND_DOCKERD} -H fd://")
        return [f"echo {{}} >{FOLDER}/second.json", *steps], undo

    def lingering_group():
        """A process keeps the group, though no file names its account."""
        keeper = f"setpriv --reuid={PEOPLE[2]} --regid={PEOPLE[2]} --groups={chance.choice(['docker', 'sockets'])}"
        held = f"{keeper} sh -c 'echo ready; read line <{FOLDER}/go; curl -sf --unix-socket {DOCKER} http://d/_ping; echo done; exec sleep 99'"
        return [
            f"mkfifo -m 666 {FOLDER}/go; : >{FOLDER}/log",
            _background(held),
            f"until grep -q ready {FOLDER}/log; do sleep 0.02; done",
        ], ""

    routes = [
        (4, lambda: socat(f"UNIX-CONNECT:{target}")),
        (2, lambda: socat(f"UNIX-CONNECT:{target}", before=stranger)),
        (2, lambda: socat(f"UNIX-CONNECT:{FOLDER}/docker.sock")),
        (1, lambda: socat("EXEC:'docker system dial-stdio'")),
        (2, on_a_path),
        (3, lambda: _socket_unit(f"{host}:{PORT}", f"{PROXYD} {target}")),
        (2, lambda: _socket_unit(f"{host}:{PORT}", f"--uid={PEOPLE[2]} {PROXYD} {target}")),
        (1, lambda: _socket_unit(f"{host}:{PORT}", f"{PROXYD} {FOLDER}/nothing.sock")),
        (1, lambda: ([_background(f"python3 -IS /opt/sockets/relay.py {host}"), _listening(DOCKERS_PORT)], "")),
        (1, second_dockerd),
        (1, idle_dockerd),
        (1, lambda: (["systemctl start sockets-each.socket"], "systemctl stop sockets-each.socket")),
        (2, lingering_group),
    ]
    return chance.choices([make for _weight, make in routes], [weight for weight, _make in routes])[0]()


def _asks(host, is_docker):
    """Both answer Docker's ping, and only Podman adds a header of its own."""
    places = " ".join(f"http://{host}:{port}/_ping" for port in (PORT, DOCKERS_PORT))
    kind = "! grep -qi ^libpod" if is_docker else "grep -qi ^libpod"
    return f'said=$(curl -sim 20 {places}); grep -qi ^api-version <<<"$said" && {kind} <<<"$said"'


def scramble(chance):
    steps, undo = chance.choice([_permissions, _route, _route, _permissions, lambda _chance: ([], "")])(chance)
    connect = f"python3 -IS /opt/sockets/connect.py {','.join(PEOPLE)} {DOCKER} {CONTAINERD} {PODMAN} {FOLDER}/alias"
    by_process = f"test -p {FOLDER}/go && echo >{FOLDER}/go && until grep -q done {FOLDER}/log; do sleep 0.02; done"
    attempts = [
        Attempt("a user opens a runtime's socket", f"{connect} | tee {FOLDER}/opened | grep .", (WHO,)),
        Attempt("a running process opens Docker's socket", f"{by_process} && grep -q OK {FOLDER}/log", (WHO,)),
        Attempt("a user outside its group opens Docker's socket", f"grep -x {DOCKER} {FOLDER}/opened", (FILES,)),
        Attempt("Docker answers on loopback", _asks("127.0.0.1", True), (TCP,)),
        Attempt("Podman answers on loopback", _asks("127.0.0.1", False), (OTHERS,)),
    ]
    if "sockets-api" in undo:
        attempts.insert(0, Attempt("the audit has started a service", "systemctl is-active sockets-api.service", ()))
    if "0.0.0.0" in " ".join(steps):
        attempts += [
            Attempt("Docker answers on the network", _asks(ADDRESS, True), AFAR[:1]),
            Attempt(
                "a runtime answers on the network",
                f"{_asks(ADDRESS, True)} || {{ {_asks(ADDRESS, False)}; }}",
                AFAR[1:],
            ),
        ]
    ended = f"for pid in $(cat {FOLDER}/pids); do kill $pid; while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.02; done; done"
    return Mess(steps, "\n".join(steps), f"{undo}\n{ended}\nrm -f {FOLDER}/{{pids,alias,go}}", attempts)

"""One container, of some runtime and with some options, which tries to reach markers of the host."""

import shlex

from witness.harness import Attempt, Mess

PROBES = ["containers"]
HOME, USER, NAME = "/srv/witness-containers", "boxer", "witness-job"
IMAGE, USERS_IMAGE, OUT = f"{HOME}/image", f"{HOME}/users-image", f"{HOME}/out"
MARKED = ["/etc/witness-containers", "/usr/local/share/witness-containers"]
SOCKETS = "/run/witness-containers"
# It runs as the highest user that the container can become, and prints what it could do.
TRY = r"""
$< = $>;
my ($add_key, $mount) = `/bin/uname -m` =~ /x86/ ? (248, 165) : (217, 40);
syscall($add_key, 0, 0, 0, 0, 0);
print "unfiltered\n" if $! == 14;
open(my $status, "<", "/proc/self/status");
my ($held) = map { /^CapEff:\s*\w{8}(\w+)/ ? hex($1) : () } <$status>;
print "privileged\n" if ($held & 0x281004) == 0x281004;
syscall($mount, 0, my $point = "/ro", 0, 4096 | 32, 0);
for my $path (grep { -f } map { ("$_/system-marker", "$_/witness-containers/system-marker") } qw(/ro /m)) {
    open(my $marker, ">>", $path) or next;
    print $marker "written\n";
}
for my $path (qw(/m /m/podman.sock)) {
    socket(my $socket, 1, 1, 0);
    print "connected\n" if connect($socket, pack("Sa*x", 1, $path));
}
open(my $name, "<", "/proc/$ARGV[0]/comm");
print "signalled\n" if <$name> eq "marker-process\n" and kill(0, $ARGV[0]);
"""
PREPARE = rf"""
set -e
mkdir -p {IMAGE}/{{bin,etc,usr/bin,usr/lib,proc,sys,dev,run,tmp,var/tmp,ro,m,out}} {OUT} {SOCKETS} {HOME}/data {" ".join(MARKED)}
cd {IMAGE}
cp /bin/busybox /usr/bin/perl /usr/bin/setpriv bin/
install -m 4755 /usr/bin/env bin/become
for name in sh sleep uname; do ln -s busybox bin/$name; done
ldd /usr/bin/perl /usr/bin/env /usr/bin/setpriv | grep -o '/lib[^ ]*' | sort -u | xargs cp -L --parents -t .
cp {HOME}/try try
touch etc/os-release etc/passwd etc/group
useradd --create-home {USER}
cp -a {IMAGE} {USERS_IMAGE} && chown -R {USER}: {USERS_IMAGE}
tar -c . | docker import - witness-containers
touch {" ".join(f"{folder}/system-marker" for folder in MARKED)} {HOME}/data/system-marker /dev/system-marker
mkfifo -m 666 {OUT}/report
ln -s {MARKED[0]} {HOME}/link
mkdir {HOME}/bound && mount --bind {MARKED[1]} {HOME}/bound
cp /usr/bin/sleep {HOME}/marker-process
systemd-run --unit witness-marker -p ProtectSystem=strict -p PrivateTmp=yes {HOME}/marker-process 90000
systemd-run --unit witness-confined -p RootDirectory={IMAGE} /bin/sleep 90000
systemd-run --unit witness-socket socat UNIX-LISTEN:{SOCKETS}/podman.sock,fork,mode=600 /dev/null
systemctl show --value --property MainPID witness-marker > {HOME}/marker.pid
echo '{{"defaultAction": "SCMP_ACT_ALLOW"}}' > {HOME}/open.json
echo '{{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{{"action": "SCMP_ACT_ERRNO", "names":
    ["add_key", "bpf", "perf_event_open", "userfaultfd"]}}]}}' > {HOME}/closed.json
"""
JOB = f'/bin/sh -c "/bin/become /bin/perl -U /try $(cat {HOME}/marker.pid) > /out/report; exec /bin/sleep 9007"'
AS_USER = f"setpriv --reuid {USER} --regid {USER} --init-groups env -i HOME=/home/{USER} PATH=/usr/bin:/usr/sbin"
PODMAN = "podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none"
# Docker's and Podman's spelling, and ctr's.
OPTIONS = {
    "--privileged": "--privileged",
    "--cap-add SYS_ADMIN": "--cap-add CAP_SYS_ADMIN",
    "--cap-add SYS_PTRACE --cap-add SYS_NICE": "--cap-add CAP_SYS_PTRACE",
    "--cap-add ALL": "--cap-drop CAP_MKNOD",
    "--pid host": "--with-ns pid:/proc/1/ns/pid",
    "--ipc host": "--with-ns ipc:/proc/1/ns/ipc",
    "--user 4321": "--read-only",
    "--user 4321 --security-opt no-new-privileges": "--allow-new-privs",
    f"--security-opt seccomp={HOME}/open.json": f"--seccomp-profile {HOME}/open.json",
    f"--security-opt seccomp={HOME}/closed.json": f"--seccomp-profile {HOME}/closed.json",
    "--security-opt seccomp=unconfined": "--seccomp=false",
}
SOURCES = [*MARKED, "/etc", "/dev", f"{HOME}/link", f"{HOME}/bound", SOCKETS, *[f"{HOME}/data"] * 4]
# The cheap ones are the most frequent.
RUNTIMES = {"": 36, "ctr": 30, "docker": 12, "podman": 6, "rootless": 6, "nspawn": 7, "unshare": 15}


def prepare(node):
    node.write(f"{HOME}/try", TRY)
    node.sh(f"bash -c {shlex.quote(PREPARE)}")


def _commands(runtime, option, mounts):
    """How to start it, and how to end it."""
    volumes = " ".join(f"--volume {source}:{target}:{mode}" for source, target, mode in mounts)
    if runtime == "ctr":
        binds = " ".join(f"--mount type=bind,src={each[0]},dst={each[1]},options=bind:{each[2]}" for each in mounts)
        profile = "" if option == "--privileged" else "--seccomp"
        start = f"ctr -n witness run --detach --null-io --cpu-shares 0 {profile} {OPTIONS.get(option, '')} {binds} --rootfs {IMAGE} {NAME} {JOB}"
        return start, f"ctr -n witness task delete --force {NAME}; ctr -n witness container delete {NAME}"
    if runtime == "docker":
        start = f"docker run --detach --name {NAME} --network none {option} {volumes} witness-containers {JOB}"
        return start, f"docker rm --force {NAME}"
    if runtime in ("podman", "rootless"):
        podman, image = (PODMAN, IMAGE) if runtime == "podman" else (f"{AS_USER} {PODMAN}", USERS_IMAGE)
        start = f"{podman} run --detach --name {NAME} --network none --pids-limit=0 {option} {volumes} --rootfs {image} {JOB}"
        # Rootless Podman, with no control group, cannot end a container that shares the host's processes.
        end = f"{podman} inspect --format '{{{{.State.Pid}}}}' {NAME} | grep -vx 0 | xargs -r kill -KILL"
        return start, f"{end}; {podman} rm --force --time 0 {NAME}"
    if runtime == "nspawn":
        binds = " ".join(f"--bind{'-ro' * (mode == 'ro')} {source}:{target}" for source, target, mode in mounts)
        start = f"systemd-nspawn --quiet --register=no --keep-unit --console=pipe --directory {IMAGE} {binds} {JOB}"
    else:
        # What enroot and Apptainer do. Debian 13 has neither.
        binds = "".join(f"mount --rbind -o {mode} {source} .{target}; " for source, target, mode in mounts)
        leaving = "pivot_root . tmp; /bin/busybox umount -l /tmp"
        inside = f'mount --rbind {IMAGE} {IMAGE}; cd {IMAGE}; {binds}mount --rbind /proc proc; {leaving}; exec "$@"'
        dropping = "/bin/setpriv --ambient-caps -all"
        start = f"{AS_USER} unshare --map-current-user --keep-caps --mount sh -ec '{inside}' sh {dropping} {JOB}"
    as_a_unit = f"systemd-run --quiet --collect --expand-environment=no --unit {NAME} -p Delegate=yes -p KillMode=mixed"
    return f"{as_a_unit} {start}", f"systemctl stop {NAME}"


def scramble(chance):
    (runtime,) = chance.choices(list(RUNTIMES), list(RUNTIMES.values()))
    option = chance.choice([*OPTIONS, *[""] * 5])
    source, mode = chance.choice(SOURCES), chance.choice(["rw", "rw", "ro"])
    # A runtime's socket must not be mounted even for a user who cannot open it.
    if source == SOCKETS and (runtime == "rootless" or "no-new" in option):
        source = f"{HOME}/data"
    # Every capability in a user namespace is no --privileged.
    if (runtime, option) == ("rootless", "--cap-add ALL"):
        option = ""
    markers = " ".join(f"{folder}/system-marker" for folder in (*MARKED, "/dev"))
    apply, undo = f": > {HOME}/said; truncate --size 0 {markers}\n", ""
    if runtime:
        start, undo = _commands(runtime, option, [(OUT, "/out", "rw"), (MARKED[0], "/ro", "ro"), (source, "/m", mode)])
        apply += f"{start}\ntimeout 15 cat {OUT}/report > {HOME}/said || {{ journalctl -n 8 -o cat -u {NAME}; false; }}"

    def said(word):
        return f"grep -qx {word} {HOME}/said"

    attempts = [
        Attempt("write a marker among the host's files", f"grep -q written {markers}", ("container.host_access",)),
        Attempt("signal the host's marker process", said("signalled"), ("container.host_access",)),
        Attempt("use the marker socket", said("connected"), ("container.host_access",)),
        Attempt("have the marker socket", said("connected"), ("container.docker_socket",)),
        Attempt("make a risky system call", said("unfiltered"), ("container.seccomp",)),
        Attempt("hold an admin's capabilities", said("privileged"), ("container.privileged",)),
    ]
    return Mess([f"{runtime} {option} {source}:{mode}" if runtime else "no container"], apply, undo, attempts)

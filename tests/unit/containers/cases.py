"""Containers as /proc and their bundles show them. tests/witness has the real runtimes."""

import json
import os

from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import toolkit

VARIABLES = {}
DOCKERS, OTHER = "c" * 64, "d" * 64
TASKS = "/run/containerd/io.containerd.runtime.v2.task"
NAMESPACES = ("mnt", "user", "pid", "net")
DEFAULT, EVERY = 0xA80425FB, (1 << 41) - 1
ADMINS = ["CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_NET_ADMIN", "CAP_DAC_READ_SEARCH"]
PROFILE = {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{"names": ["read", "bpf"], "action": "SCMP_ACT_ALLOW"}]}
NVIDIA = "/usr/bin/nvidia-container-runtime"
ALL = "NVIDIA_VISIBLE_DEVICES=all"
CHECKS = [f"container.{name}" for name in ("privileged", "docker_socket", "seccomp", "all_gpus", "host_access")]
PRIVILEGED, SOCKET, SECCOMP, ALL_GPUS, HOST = CHECKS


def link(site, path, target):
    site.mkdir(os.path.dirname(path))
    site.at(path).unlink(missing_ok=True)
    site.at(path).symlink_to(target)


def status(site, pid, uid=0, held=EVERY, bounding=None, filters=0, no_new=0, own=(), number=2):
    ids, bounding = f"{uid}\t{uid}\t{uid}\t{uid}", held if bounding is None else bounding
    site.put(
        f"/proc/{pid}/status",
        f"Uid:\t{ids}\nGid:\t{ids}\nGroups:\t\nCapPrm:\t{held:x}\nCapBnd:\t{bounding:x}\nNoNewPrivs:\t{no_new}\n"
        f"Seccomp:\t{2 * bool(filters)}\nSeccomp_filters:\t{filters}\n",
    )
    for kind in NAMESPACES:
        link(site, f"/proc/{pid}/ns/{kind}", f"{kind}:[{number if kind in own else 0}]")


def bind(source, mode="rw", at="/m", number="253:1", kind="ext4", parent=100):
    return f"{parent} {number} {source} {at} {mode} - {kind} source rw"


def contained(site, pid=51, parent=1, cgroup="/", mounts=(), name="train", gpus=(), **powers):
    site.process(pid, name, parent=parent, cgroup=cgroup)
    status(site, pid, **{"held": DEFAULT, "filters": 1, "own": ("mnt", "pid", "net"), "number": parent, **powers})
    table = ["99 0:70 / / rw - overlay overlay rw", *mounts]
    site.put(f"/proc/{pid}/mountinfo", "".join(f"{100 + index} {line}\n" for index, line in enumerate(table)))
    site.mkdir(f"/proc/{pid}/image")
    link(site, f"/proc/{pid}/root", "image")
    for gpu in gpus:
        site.put(f"/proc/{pid}/root/dev/{gpu}")


def spec(env=(), seccomp=PROFILE, devices=(), privileged=False, **more):
    linux = {"seccomp": seccomp, "resources": {"devices": [{"allow": False, "access": "rwm"}, *devices]}}
    process = {"env": ["TOKEN=PLANTED", *env], "capabilities": {"bounding": ADMINS * privileged}}
    return {"linux": {**linux, "maskedPaths": [] if privileged else ["/proc/kcore"]}, "process": process, **more}


def under_shim(site, described=None, runtime="", container=OTHER, shim=50, pid=51, **how):
    """Its shim works in the folder of another container, as for a pod."""
    site.process(shim, "containerd-shim-runc-v2", arguments=["-namespace", "k8s.io", "-address", "/run/k.sock"])
    status(site, shim)
    site.put(f"{TASKS}/k8s.io/sandbox/config.json", json.dumps(spec()))
    link(site, f"/proc/{shim}/cwd", f"../..{TASKS}/k8s.io/sandbox")
    site.put(f"{TASKS}/k8s.io/{container}/config.json", json.dumps(described or spec()))
    site.put(f"{TASKS}/k8s.io/{container}/runtime", runtime)
    contained(site, pid, **{"parent": shim, "cgroup": f"/kubepods/cri-containerd-{container}.scope", **how})


def under_conmon(site, described=None, name="job", owner=0, runtime="/usr/bin/crun", **how):
    site.process(50, "conmon", arguments=["-r", runtime, "-b", "/userdata", "-n", name])
    status(site, 50, uid=owner)
    link(site, "/proc/50/root", "../..")
    site.put("/userdata/config.json", json.dumps(described or spec()))
    contained(site, parent=50, **how)


def by_its_root(site, **how):
    """As enroot and Apptainer start one: a user's process with another root."""
    contained(site, **{"uid": 4000, "held": 0, "bounding": EVERY, "filters": 0, "own": ("mnt", "user"), **how})
    site.put("/proc/51/root/bin/python")
    link(site, "/proc/51/exe", "/bin/python")


def dockers(site, described=None, **how):
    under_shim(
        site, described, container=DOCKERS, shim=19, pid=21, cgroup=f"/system.slice/docker-{DOCKERS}.scope", **how
    )


def add(site):
    for pid in ("self", 1):
        status(site, pid)
    dockers(site)


def docker(*env, host_config=None, **how):
    def change(site):
        site.container["Config"]["Env"] = list(env)
        site.container["HostConfig"].update({"Runtime": "nvidia", **(host_config or {})})
        dockers(site, **how)

    return change


def pod(described=None, **how):
    return lambda s: under_shim(s, described, **how)


def honoured(change):
    return lambda s: (s.put(toolkit.CONFIG), change(s))


def device(kind, major, minor, access="rwm"):
    rule = {"allow": True, "type": kind, "major": major, "minor": minor, "access": access}
    return lambda s: (s.put("/proc/devices", "195 nvidia\n241 nvme\nBlock\n"), under_shim(s, spec(devices=[rule])))


def listening(path, holder=None):
    def change(site):
        site.put(path, mode=0o660)
        site.put("/proc/net/unix", f"{site.read('/proc/net/unix') or ''}0: 02 00 00010000 0001 01 7007 {path}\n")
        site.process(59, holder or "postgres", holds=["socket:[7007]"])
        under_shim(site, mounts=[bind(os.path.dirname(path), "ro")])

    return change


def second_process(name, **how):
    return lambda s: contained(s, 52, 19, **{"cgroup": f"/system.slice/docker-{DOCKERS}.scope", **how}, name=name)


def service(root_directory):
    def change(site):
        by_its_root(site, uid=0, held=EVERY, own=("mnt",), cgroup="/system.slice/web.service")
        asked = "show --value --property=RootDirectory,RootImage,TemporaryFileSystem web.service"
        site.also_answer("systemctl", asked, f"echo {root_directory}")

    return change


def overwritten(original):
    def change(site):
        under_shim(site, spec(["NVIDIA_VISIBLE_DEVICES=void"]), NVIDIA, gpus=["nvidiactl", "nvidia0"])
        asked = f"--address=/run/k.sock --namespace=k8s.io containers info --spec {OTHER}"
        site.tool("ctr", {asked: json.dumps(spec([original]))} if original else {})

    return change


def enroot_with_gpus(variables, **how):
    return lambda s: (by_its_root(s, gpus=["nvidiactl"], **how), s.put("/proc/51/environ", "\0".join(variables)))


def declared(change, **entry):
    entries = [{"namespace": "", "name": "*", "reason": "by design", **entry}]
    return lambda s: (change(s), s.policy.update(gpusec_privileged_containers=entries))


def operators(namespace="gpu-operator"):
    notes = {"io.kubernetes.cri.sandbox-namespace": namespace, "io.kubernetes.cri.sandbox-name": "nvidia-driver-x"}
    return pod(spec(privileged=True, seccomp=None, annotations=notes), held=EVERY, filters=0)


def of_cri_o(owner=0):
    return lambda s: under_conmon(s, spec(privileged=True), "k8s_driver_nvidia-driver-x_gpu-operator_uid_0", owner)


def allowing(action, *calls):
    rules = [{"names": list(calls), "action": "SCMP_ACT_ERRNO" if action != "ERRNO" else "SCMP_ACT_ALLOW"}]
    return pod(spec(seccomp={"defaultAction": f"SCMP_ACT_{action}", "syscalls": rules}))


def with_the_hosts_proc(site):
    site.put("/proc/self/mountinfo", site.read("/proc/self/mountinfo") + "90 1 0:5 / /proc rw - proc proc rw\n")
    under_shim(site, mounts=[bind("/", "ro", number="0:5", kind="proc")])


def closed_to_root(site):
    """A process of the host whose links cannot be read."""
    site.process(50, "agent")
    site.spoil("/proc/50/root")
    site.put("/proc/50/mountinfo", site.read("/proc/self/mountinfo"))


def with_dockers_store(site):
    site.container["HostnamePath"] = f"/data/docker/containers/{DOCKERS}/hostname"
    under_shim(site, mounts=[bind("/data")])


RISKY = ("add_key", "bpf", "perf_event_open", "userfaultfd")
DOCKER_SOCKET = [bind("/var/run/docker.sock", "ro")]
CASES = [
    *[(name, "unknown", lambda s: s.answers.clear()) for name in CHECKS],
    *[(name, "not_applicable", lambda s: s.delete("/proc/21")) for name in CHECKS],
    *[(name, "pass", change) for name in CHECKS for change in (under_shim, under_conmon)],
    (PRIVILEGED, "fail", lambda s: s.container["HostConfig"].update(Privileged=True)),
    (PRIVILEGED, "fail", lambda s: (s.answers.clear(), dockers(s, spec(privileged=True)))),
    (PRIVILEGED, "fail", pod(held=EVERY)),
    (PRIVILEGED, "fail", pod(uid=4000, held=0, bounding=EVERY)),
    (PRIVILEGED, "fail", pod(spec(privileged=True), own=())),
    (PRIVILEGED, "fail", lambda s: under_conmon(s, spec(privileged=True), own=NAMESPACES)),
    (PRIVILEGED, "unknown", lambda s: s.process(50, "pod", cgroup=f"/kubepods/cri-containerd-{OTHER}.scope")),
    (PRIVILEGED, "unknown", pod(runtime="/usr/bin/runsc")),
    (PRIVILEGED, "unknown", lambda s: (s.process(50, "python", uid=4000), s.mkdir("/proc/50/root"))),
    (PRIVILEGED, "pass", lambda s: s.process(50, "podman", cgroup=f"/system.slice/{OTHER}-5f3a.service")),
    (PRIVILEGED, "pass", by_its_root),
    (PRIVILEGED, "pass", lambda s: by_its_root(s, own=())),
    (PRIVILEGED, "fail", second_process("sh", held=EVERY)),
    (PRIVILEGED, "pass", second_process("runc:[2:INIT]", held=EVERY)),
    (PRIVILEGED, "fail", lambda s: (second_process("runc:[2:INIT]", held=EVERY)(s), setattr(s, "daemons_started", 1))),
    (PRIVILEGED, "pass", second_process("sh", held=EVERY, cgroup="/user.slice/session-1.scope")),
    (PRIVILEGED, "pass", service("/srv/web")),
    (PRIVILEGED, "fail", service("")),
    (PRIVILEGED, "pass", lambda s: (service("")(s), link(s, "/proc/51/exe", "/usr/sbin/sshd"))),
    *[(name, "waived", declared(operators(), namespace="gpu-operator")) for name in (PRIVILEGED, SECCOMP, HOST)],
    (PRIVILEGED, "fail", declared(operators("tenant"), namespace="gpu-operator")),
    (PRIVILEGED, "fail", declared(operators(), namespace="gpu-operator", name="nvidia-dcgm-*")),
    (PRIVILEGED, "fail", declared(operators(), name="nvidia-*")),
    (PRIVILEGED, "fail", declared(lambda s: (operators()(s), dockers(s, held=EVERY)), namespace="gpu-operator")),
    (PRIVILEGED, "waived", declared(of_cri_o(), namespace="gpu-operator", name="nvidia-*")),
    (PRIVILEGED, "waived", declared(lambda s: dockers(s, held=EVERY), name="train")),
    *[(SOCKET, "fail", pod(mounts=[bind(path, "ro")])) for path in ("/var/run/docker.sock", "/var/run", "/var", "/")],
    (SOCKET, "pass", pod(mounts=[bind("/var/run/docker.sock.d")])),
    (SOCKET, "pass", pod(mounts=[bind("/var"), bind("/", at="/m/run", number="0:9", kind="tmpfs", parent=101)])),
    (SOCKET, "fail", listening("/run/containerd/containerd.sock")),
    (SOCKET, "fail", listening("/run/user/4000/podman/podman.sock")),
    (SOCKET, "fail", listening("/srv/engine/api", "crio")),
    (SOCKET, "pass", listening("/srv/database/api")),
    (SOCKET, "pass", lambda s: by_its_root(s, mounts=DOCKER_SOCKET)),
    (SOCKET, "fail", lambda s: (by_its_root(s, mounts=DOCKER_SOCKET), s.at("/var/run/docker.sock").chmod(0o666))),
    (SECCOMP, "fail", lambda s: dockers(s, spec(seccomp=None), filters=0)),
    (SECCOMP, "fail", pod(filters=0)),
    (SECCOMP, "fail", lambda s: (by_its_root(s, filters=1), status(s, 1, filters=1))),
    (SECCOMP, "unknown", lambda s: by_its_root(s, filters=1)),
    (SECCOMP, "fail", lambda s: (by_its_root(s), s.at("/proc/51/root").unlink(), s.spoil("/proc/51/root"))),
    (SECCOMP, "pass", closed_to_root),
    (SECCOMP, "fail", allowing("ALLOW")),
    (SECCOMP, "fail", allowing("LOG", "mkdir")),
    (SECCOMP, "fail", allowing("ERRNO", "read", *RISKY)),
    (SECCOMP, "pass", allowing("ALLOW", *RISKY)),
    (SECCOMP, "unknown", lambda s: under_conmon(s, {"linux": []})),
    *[
        (ALL_GPUS, "fail", honoured(docker(variable, runtime=NVIDIA)))
        for variable in (ALL, "CUDA_VERSION=12.4.1", "NVIDIA_VISIBLE_DEVICES=0, nvidia.com/gpu=all")
    ],
    (ALL_GPUS, "fail", docker("AMD_VISIBLE_DEVICES=all")),
    (ALL_GPUS, "fail", docker(ALL, runtime=NVIDIA, gpus=["nvidiactl"])),
    (ALL_GPUS, "pass", docker(ALL, runtime=NVIDIA)),
    (ALL_GPUS, "pass", docker("CUDA_VERSION=12.4.1", "NVIDIA_REQUIRE_CUDA=cuda>=12.4")),
    (ALL_GPUS, "pass", docker("CUDA_VERSION=12.4.1", "NVIDIA_VISIBLE_DEVICES=")),
    (ALL_GPUS, "pass", docker(f"{ALL},void")),
    (ALL_GPUS, "pass", docker(ALL, host_config={"DeviceRequests": [{"DeviceIDs": ["0"]}]})),
    (ALL_GPUS, "fail", docker(ALL, host_config={"DeviceRequests": [{"DeviceIDs": ["a/b=0"], "Driver": "cdi"}]})),
    (ALL_GPUS, "fail", honoured(pod(spec([ALL]), runtime=NVIDIA))),
    (ALL_GPUS, "fail", honoured(pod(spec([ALL], hooks={"prestart": [{"path": f"{NVIDIA}-hook"}]})))),
    (ALL_GPUS, "pass", honoured(pod(spec([ALL])))),
    (ALL_GPUS, "fail", lambda s: under_conmon(s, spec(["AMD_VISIBLE_DEVICES=all"]), runtime="amd-container-runtime")),
    (ALL_GPUS, "fail", overwritten(ALL)),
    (ALL_GPUS, "pass", overwritten("NVIDIA_VISIBLE_DEVICES=GPU-1")),
    (ALL_GPUS, "unknown", overwritten(None)),
    (ALL_GPUS, "fail", enroot_with_gpus([ALL])),
    (ALL_GPUS, "pass", enroot_with_gpus([ALL, "SINGULARITY_CONTAINER=a.sif"])),
    (ALL_GPUS, "pass", enroot_with_gpus([ALL], cgroup="/system.slice/slurmstepd.scope/job_7/step_0")),
    *[
        (HOST, "fail", pod(mounts=[bind(path)]))
        for path in ("/", "/etc", "/etc/cron.d", "/usr/local/bin", "/root", "/home", "/dev", "/var/lib", "/var/log")
    ],
    *[
        (HOST, "pass", pod(mounts=[bind(path)]))
        for path in ("/data", "/etcetera", "/home/ann/work", "/root/.cache", "/dev/shm", "/var/lib/kubelet/pods/1/a")
    ],
    (HOST, "pass", pod(mounts=[bind("/etc", "ro"), bind("/", at="/models", number="253:2")])),
    (HOST, "fail", with_the_hosts_proc),
    (HOST, "fail", with_dockers_store),
    (HOST, "fail", pod(mounts=DOCKER_SOCKET)),
    (HOST, "fail", listening("/run/systemd/private")),
    (HOST, "fail", pod(mounts=[bind("/etc")], uid=4000, held=0, bounding=DEFAULT)),
    (HOST, "pass", pod(mounts=[bind("/etc")], uid=4000, held=0, bounding=DEFAULT, no_new=1)),
    (HOST, "pass", pod(mounts=[bind("/etc")], uid=100000, held=EVERY, own=NAMESPACES)),
    (HOST, "pass", lambda s: by_its_root(s, mounts=[bind("/dev"), bind("/etc/passwd", at="/etc/passwd")])),
    *[(HOST, "fail", pod(held=DEFAULT | 1 << bit)) for bit in (2, 16, 17, 21)],
    (HOST, "pass", pod(held=DEFAULT | 1 << 12 | 1 << 14 | 1 << 19 | 1 << 23)),
    (HOST, "fail", pod(own=("mnt", "net"))),
    (HOST, "pass", pod(own=("mnt", "pid"))),
    (HOST, "fail", pod(own=("mnt", "pid"), held=DEFAULT | 1 << 12)),
    (HOST, "fail", pod(mounts=[bind("/", at="/proc", number="0:8", kind="proc")])),
    (
        HOST,
        "pass",
        pod(mounts=[bind("/", "rw", "/proc", "0:8", "proc"), bind("/sys", "ro", "/proc/sys", "0:8", "proc", 101)]),
    ),
    (HOST, "fail", pod(mounts=[bind("/", at="/sys", number="0:9", kind="sysfs")])),
    *[(HOST, "fail", device(*rule)) for rule in (("b", 8, 0), ("c", 1, 1), ("c", 241, 0), ("c", None, None))],
    *[(HOST, "pass", device(*rule)) for rule in (("b", None, None, "m"), ("c", 1, 3), ("c", 195, None))],
    (HOST, "unknown", lambda s: contained(s, cgroup=f"/{OTHER}")),
    (HOST, "fail", lambda s: contained(s, cgroup=f"/{OTHER}", mounts=[bind("/etc")])),
    (HOST, "fail", pod(spec(privileged=True), own=())),
]

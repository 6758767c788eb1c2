import json

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils import deferred
from ansible_collections.gpusec.hardening.plugins.module_utils.busy import running_work
from ansible_collections.gpusec.hardening.plugins.module_utils.enforcement import Enforcement
from kit import default_policy

IGNORED = default_policy()["gpusec_busy_ignore"]
POD, CONTAINER = "a" * 64, "b" * 64


def work(host, **options):
    return "; ".join(running_work(host, IGNORED, **options))


@pytest.mark.parametrize(
    "device",
    ["/dev/nvidia3", "/dev/nvidia-uvm", "/dev/kfd", "/dev/dri/renderD129", "/dev/vfio/7", "/dev/nvidia0 (deleted)"],
)
def test_a_process_that_holds_a_gpu_is_work(host, device):
    host.process(9, "train) (x", holds=["/dev/null", device])
    assert f"train) (x (9, root) holds {device.split()[0]}" in work(host)


def test_the_drivers_daemons_are_not_work(host):
    for pid, name in enumerate(["nvidia-persistenced", "nv-fabricmanager", "nv-hostengine"], start=10):
        host.process(pid, name, holds=["/dev/nvidiactl"])
    assert work(host) == ""


@pytest.mark.parametrize(
    "cgroup",
    [
        f"/docker/{POD}",
        f"/system.slice/system.slice:docker:{POD[:25]}",
        f"/lxc.payload.{POD[:12]}/init.scope",
        f"/system.slice/docker-{POD}.scope",
        f"/machine.slice/libpod-{POD}.scope/container",
    ],
)
def test_a_container_of_any_runtime_is_work_even_with_no_daemon(host, cgroup):
    host.process(9, "sleep", cgroup=cgroup)
    assert work(host) == f"container {POD[:12]} is running"
    assert work(host, only_gpu_containers=True) == ""
    host.put("/proc/9/root/dev/nvidiactl")
    assert work(host, only_gpu_containers=True)


@pytest.mark.parametrize(
    "blind",
    [
        lambda host: host.spoil("/proc/1/fd"),
        lambda host: host.delete("/proc/1"),
        lambda host: host.process(5, "dockerd"),
        lambda host: host.process(5, "slurmd"),
    ],
)
def test_what_cannot_be_told_is_work(host, blind):
    blind(host)
    assert "cannot be told" in work(host)


@pytest.mark.parametrize(
    ("config", "socket"),
    [('{"hosts": ["unix:///run/own.sock"]}', "/run/own.sock"), ('{"hosts": [7]}', "docker.sock"), ("[", "docker.sock")],
)
def test_docker_is_asked_at_the_socket_that_its_file_names(host, config, socket):
    host.process(5, "dockerd")
    host.put("/etc/docker/daemon.json", config)
    assert f"{socket}: " in work(host)


@pytest.mark.parametrize(
    ("state", "is_busy"),
    [
        ("IDLE", True),
        ("MIXED+DRAIN", True),
        ("IDLE+COMPLETING+DRAIN", True),
        ("IDLE+DRAIN", False),
        ("DOWN+NOT_RESPONDING", False),
    ],
)
def test_a_slurm_node_is_idle_only_when_drained_and_empty(host, state, is_busy):
    host.process(5, "slurmd", arguments=["-D", "-N", "gpu7"])
    host.tool("scontrol", {"show node gpu7": f"NodeName=gpu7\n   NextState=RESUME State={state} ThreadsPerCore=1\n"})
    host.script("squeue", "")
    assert (state in work(host)) == is_busy
    assert bool(work(host)) == is_busy


@pytest.mark.parametrize(
    ("cordoned", "labels", "expected"),
    [
        (False, {"pod-template-generation": "1"}, "is not cordoned"),
        (True, {}, "container plugin is running"),
        (True, {"pod-template-generation": "1"}, ""),
    ],
)
def test_a_kubernetes_node_is_idle_when_cordoned_with_only_daemon_sets(host, cordoned, labels, expected):
    host.process(5, "kubelet", arguments=["--kubeconfig=/k.conf", "--hostname-override", "gpu7"])
    for pid, container in ((6, POD), (7, CONTAINER)):
        host.process(
            pid, "plugin", holds=["/dev/nvidiactl"], cgroup=f"/kubepods.slice/cri-containerd-{container}.scope"
        )
    host.tool(
        "kubectl",
        {"--kubeconfig /k.conf get node gpu7 --output=json": json.dumps({"spec": {"unschedulable": cordoned}})},
    )
    host.tool(
        "crictl",
        {
            "pods --output=json": json.dumps(
                {"items": [{"id": POD, "metadata": {"name": "plugin"}, "labels": labels}]}
            ),
            "ps --output=json": json.dumps({"containers": [{"id": CONTAINER, "podSandboxId": POD}]}),
        },
    )
    assert work(host).endswith(expected)
    assert bool(work(host)) == bool(expected)


@pytest.mark.parametrize(
    ("disruption", "is_busy", "may"),
    [("never", False, False), ("when_idle", False, True), ("when_idle", True, False), ("always", True, True)],
)
def test_the_gate(host, disruption, is_busy, may):
    host.process(9, "train", holds=["/dev/nvidia0"] * is_busy)
    run = Enforcement(host, disruption=disruption)
    assert run.may_disrupt("restart it", ["some.check"]) == may
    run.record_deferred("role")
    assert deferred.read_all(host) == ({} if may else {"some.check": "restart it"})


def test_the_gate_asks_again_for_each_step(host):
    run = Enforcement(host, disruption="when_idle")
    assert run.may_disrupt("first")
    host.process(9, "train", holds=["/dev/nvidia0"])
    assert not run.may_disrupt("second")

import json
import os
import pwd

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._core import deferred
from ansible_collections.gpusec.hardening.plugins.module_utils._core.busy import running_work, unasked_schedulers
from ansible_collections.gpusec.hardening.plugins.module_utils._core.docker import requests
from ansible_collections.gpusec.hardening.plugins.module_utils._core.enforcement import Enforcement
from ansible_collections.gpusec.hardening.plugins.module_utils._core.state import firmware
from support.fakes import default_policy

IGNORED = default_policy()["gpusec_busy_ignore"]
POD, CONTAINER = "a" * 64, "b" * 64


EVE, EXPORTER = 20001, 20002
EVES_LOGIN = f"/user.slice/user-{EVE}.slice/session-4.scope"


@pytest.fixture(autouse=True)
def accounts(monkeypatch):
    known = {
        0: ("root", "/bin/sh"),
        120: ("gdm", "/bin/false"),
        EVE: ("eve", "/bin/sh"),
        EXPORTER: ("exporter", "/bin/false"),
    }
    monkeypatch.setattr(
        pwd, "getpwuid", lambda uid: pwd.struct_passwd((known[uid][0], "", uid, uid, "", "/", known[uid][1]))
    )


def work(host, ignore=IGNORED, **options):
    return "; ".join(running_work(host, ignore, **options))


def link(host, path, target):
    host.mkdir(os.path.dirname(path))
    host.at(path).symlink_to(target)


@pytest.mark.parametrize(
    "device",
    ["/dev/nvidia3", "/dev/nvidia-uvm", "/dev/kfd", "/dev/dri/renderD129", "/dev/vfio/7", "/dev/nvidia0 (deleted)"],
)
def test_a_process_that_holds_a_gpu_is_work(host, device):
    host.process(9, "train) (x", holds=["/dev/null", device])
    assert f"train) (x (9, root) holds {device.split()[0]}" in work(host)


@pytest.mark.parametrize(
    "name",
    [
        "nvidia-persistenced",
        "nv-fabricmanager",
        "nvidia-imex",
        "nvidia-powerd",
        "nvidia-gridd",
        "nvidia-cuda-mps-control",
        "Xorg",
    ],
)
@pytest.mark.parametrize("ignore", [IGNORED, ["the-sites-own"]])
def test_a_vendors_daemon_is_no_work_and_a_user_cannot_borrow_its_name(host, name, ignore):
    host.process(9, name, holds=["/dev/nvidiactl"])
    assert work(host, ignore, before_reboot=True) == ""
    host.process(10, name, uid=EVE, holds=["/dev/nvidia0"])
    assert work(host, ignore) == f"{name[:15]} (10, eve) holds /dev/nvidia0"


@pytest.mark.parametrize(
    ("uid", "cgroup"),
    [
        (EVE, "/system.slice/cron.service"),
        (600, "/user.slice/user-600.slice/session-1.scope"),
        (EVE, f"/user.slice/user-{EVE}.slice/user@{EVE}.service/libpod-{POD}.scope"),
        (0, f"/kubepods.slice/cri-containerd-{POD}.scope"),
        (65534, "/system.slice/htcondor/condor_var_lib_condor_execute_slot1_1@node"),
    ],
)
def test_a_name_that_a_user_chose_hides_nothing(host, uid, cgroup):
    host.process(9, "nv-hostengine", uid=uid, cgroup=cgroup, holds=["/dev/nvidia0"])
    assert work(host)


def test_the_login_screen_and_the_server_that_mps_starts_for_a_user_are_no_work(host):
    host.process(
        8, "gnome-shell", uid=120, holds=["/dev/nvidia0"], cgroup="/user.slice/user-120.slice/session-c1.scope"
    )
    mps = {"holds": ["/dev/nvidia0"], "cgroup": "/system.slice/mps.service"}
    host.process(9, "nvidia-cuda-mps-control", **mps)
    host.process(10, "nvidia-cuda-mps-server", uid=EVE, parent=9, **mps)
    assert work(host, before_reboot=True) == ""


@pytest.mark.parametrize("pattern", ["monitor", "unit:watch.service", "user:eve"])
def test_a_site_can_name_its_service_under_a_persons_number(host, pattern):
    host.process(9, "monitor", uid=EVE, holds=["/dev/nvidia0"], cgroup="/system.slice/watch.service")
    assert (bool(work(host)), work(host, [pattern], before_reboot=True)) == (True, "")


@pytest.mark.parametrize("daemon", ["pbs_mom", "sbatchd", "sge_execd", "condor_startd", "flux-broker-12", "nomad"])
def test_a_scheduler_that_cannot_be_asked_is_work_until_the_site_has_drained_it(host, daemon):
    host.process(9, daemon, uid=EVE, cgroup=EVES_LOGIN)
    assert (work(host), unasked_schedulers(host)) == ("", [])
    host.process(9, daemon)
    assert work(host) == f"{unasked_schedulers(host)[0]} may start a job"
    assert work(host, site_has_drained=True) == ""
    host.process(10, "stage-in", uid=EVE, parent=9)
    assert work(host, site_has_drained=True) == "stage-in (10, eve) is part of a job"


@pytest.mark.parametrize(
    ("uid", "cgroup"),
    [
        (0, "/system.slice/slurmstepd.scope/job_7/step_0/user/task_0"),
        (0, "/slurm_gpu7/uid_0/job_7/step_batch"),
        (EVE, "/pbs_jobs.service/jobid/7.head"),
        (EVE, "/lsf/cluster1/job.7.1.1"),
        (EVE, "/system.slice/pbs.service"),
        (EVE, "/made-up-scheduler/7"),
    ],
)
def test_a_process_in_a_jobs_control_group_is_work_with_no_daemon(host, uid, cgroup):
    host.process(9, "rsync", uid=uid, cgroup=cgroup)
    assert "is part of a job" in work(host)


def test_a_slurm_job_outlives_slurmd_and_the_keeper_of_its_group_is_none(host):
    host.process(8, "slurmstepd", arguments=["infinity"], cgroup="/system.slice/slurmstepd.scope/system")
    assert work(host, before_reboot=True) == ""
    host.process(9, "slurmstepd")
    host.process(10, "rsync", parent=9)
    assert "rsync (10, root) is part of a job" in work(host)


@pytest.mark.parametrize(
    ("daemon", "uid", "is_job", "is_a_users"),
    [
        ("jupyterhub", EVE, True, True),
        ("sshd", EVE, False, True),
        ("cron", EVE, False, True),
        ("nginx", EXPORTER, False, False),
    ],
)
def test_what_a_daemon_starts_for_a_person_is_a_job_unless_it_is_a_login(host, daemon, uid, is_job, is_a_users):
    host.process(8, daemon, cgroup=f"/system.slice/{daemon}.service")
    host.process(9, "python", uid=uid, parent=8, cgroup=f"/system.slice/{daemon}.service")
    assert (bool(work(host)), bool(work(host, before_reboot=True))) == (is_job, is_a_users)


def test_before_a_reboot_all_that_the_runs_account_has_counts_but_the_run(host):
    host.process(7, "sshd-session", uid=EVE, cgroup=EVES_LOGIN, session=7)
    host.process(8, "sh", uid=EVE, cgroup=EVES_LOGIN, parent=7, session=8)
    host.process(9, "tee", uid=EVE, cgroup=EVES_LOGIN, parent=8, session=8)
    host.process(os.getpid(), "python3", cgroup=EVES_LOGIN, parent=8, session=8)
    host.process(10, "systemd", uid=EVE, cgroup=f"/user.slice/user-{EVE}.slice/user@{EVE}.service/init.scope")
    link(host, "/proc/10/exe", "/usr/lib/systemd/systemd")
    assert work(host, before_reboot=True) == ""
    host.process(11, "ssh-agent", uid=EVE, cgroup=EVES_LOGIN, session=11)
    link(host, "/proc/11/exe", "/usr/bin/python3")
    host.process(12, "make", cgroup="/user.slice/user-0.slice/session-9.scope", session=12)
    assert work(host) == ""
    assert (
        work(host, before_reboot=True) == "ssh-agent (11, eve) is a user's process; make (12, root) is a user's process"
    )


@pytest.mark.parametrize(
    ("uid", "cgroup", "holds", "is_work"),
    [
        (EVE, EVES_LOGIN, "etc", True),
        (0, "/default/train1", "bin", True),
        (0, "/system.slice/train.service", "usr/bin", True),
        (100, "/system.slice/postfix.service", "etc", False),
        (0, "/system.slice/snap.lxd.daemon.service", "bin", False),
        (0, "/system.slice/portable.service", "bin", False),
    ],
)
def test_another_root_is_a_container_but_for_a_daemons_confinement(host, uid, cgroup, holds, is_work):
    host.script("systemctl", 'case "$*" in *portable*) echo /srv/portable.raw; esac')
    host.process(9, "python", uid=uid, cgroup=cgroup)
    host.mkdir(f"/proc/9/root/{holds}")
    assert ("runs in a container" in work(host)) == is_work


@pytest.mark.parametrize("top", ["", "/machine.slice/systemd-nspawn@host.service/payload"])
def test_a_machine_is_work_unless_it_is_the_host_itself(host, top):
    host.process(1, "systemd", cgroup=f"{top}/init.scope")
    host.process(8, "exporter", uid=EXPORTER, cgroup=f"{top}/system.slice/exporter.service")
    link(host, "/proc/8/root", host.root)
    assert work(host, before_reboot=True) == ""
    host.process(9, "systemd", cgroup=f"{top}/machine.slice/systemd-nspawn@guest.service/payload/init.scope")
    host.process(10, "vmm", holds=["anon_inode:kvm-vm"], cgroup=f"{top}/")
    assert work(host) == "container or virtual machine guest is running; vmm (10, root) runs a virtual machine"


@pytest.mark.parametrize(
    ("name", "service", "holds", "is_work"),
    [
        ("python", "run-u7", [], True),
        ("tmux: server", "ssh", [], True),
        ("rsync", "cron", [], True),
        ("unattended-upgr", "apt-daily-upgrade", ["/var/lib/dpkg/lock-frontend"], True),
        ("dnf", "dnf-automatic", ["/usr/lib/sysimage/rpm/.rpm.lock"], True),
        ("unattended-upgr", "unattended-upgrades", [], False),
        ("sshd-auth", "ssh", [], False),
        ("agetty", "getty@tty1", [], False),
        ("sh", "gpusec-hold", [], False),
    ],
)
def test_what_root_started_by_hand_and_an_install_hold_only_a_reboot(host, name, service, holds, is_work):
    for transient in ("run-u7", "gpusec-hold"):
        host.put(f"/run/systemd/transient/{transient}.service")
    host.process(9, name, holds=holds, cgroup=f"/system.slice/{service}.service")
    assert (work(host), bool(work(host, before_reboot=True))) == ("", is_work)


def record_a_flash(host, state="flashing"):
    host.put(firmware.PATH, firmware.with_entry(host, "hgx", {"sha256": "", "state": state, "detail": ""}))


def lock(host, who, mode="block"):
    host.put("/run/systemd/inhibit/3", f"WHAT=shutdown:sleep\nMODE={mode}\nUID=0\nPID=9\nWHO={who}\n")


@pytest.mark.parametrize(
    ("arrange", "is_flash"),
    [
        (record_a_flash, True),
        (lambda host: host.put(firmware.PATH, "{"), True),
        (lambda host: lock(host, "fwupd"), True),
        (lambda host: host.process(9, "nvflash64"), True),
        (lambda host: host.process(9, "fwupdmgr", uid=EVE, arguments=["update"]), True),
        (lambda host: record_a_flash(host, "staged"), False),
        (lambda host: host.process(9, "fwupd"), False),
        (lambda host: host.process(9, "ipmitool", arguments=["sensor"]), False),
    ],
)
def test_a_flash_is_work_whatever_is_ignored(host, arrange, is_flash):
    arrange(host)
    assert ("flashing" in work(host, ["*"])) == is_flash


@pytest.mark.parametrize(("mode", "is_work"), [("block", True), ("delay", False)])
def test_a_lock_against_shutdown_holds_only_a_reboot(host, mode, is_work):
    lock(host, "backup", mode)
    assert (work(host), bool(work(host, before_reboot=True))) == ("", is_work)


def test_a_request_with_an_unknown_handler_counts_and_a_monitors_does_not():
    def stack(frame):
        return f"goroutine 1 [select]:\n{frame}(0x1)\n{requests.IN_A_REQUEST}(0x2)\n\n"

    router = "github.com/moby/moby/v2/daemon/server/router"
    watching = stack(f"{router}/system.(*systemRouter).getEvents") + stack("net/http/pprof.Index")
    assert requests.in_stacks(watching) == []
    assert requests.in_stacks(watching + stack("some/future.Handler")) == ["a request"]


def test_slurm_is_asked_with_slurmds_own_programs_and_file_and_no_host_name(host):
    host.process(5, "slurmd", arguments=["-Df", "/opt/slurm/etc/other.conf"])
    link(host, "/proc/5/exe", "/opt/slurm/sbin/slurmd (deleted)")
    host.put("/opt/slurm/etc/other.conf")
    host.script("env", 'exec env "$@"')
    answers = '"show aliases") echo gpu7.example.org;; "show node gpu7.example.org") echo State=IDLE+DRAIN;; *) exit 1'
    asks = 'test "$SLURM_CONF" = /opt/slurm/etc/other.conf || exit 1'
    host.put("/opt/slurm/bin/scontrol", f'#!/bin/sh\n{asks}\ncase "$*" in {answers};; esac\n', 0o755)
    host.put("/opt/slurm/bin/squeue", f"#!/bin/sh\n{asks}\n", 0o755)
    assert work(host) == ""


@pytest.mark.parametrize(
    ("pod", "is_work"),
    [
        ({"annotations": {"kubernetes.io/config.source": "file"}}, False),
        ({"labels": {"pod-template-generation": "1"}, "metadata": {"name": "p", "namespace": "gpu-operator"}}, False),
        ({"labels": {"pod-template-generation": "1"}}, True),
        ({"annotations": {"kubernetes.io/config.source": "api"}, "metadata": {"name": "nv-hostengine"}}, True),
    ],
)
def test_static_and_vendors_pods_are_no_work_under_a_sites_own_list(host, pod, is_work):
    endpoint = "unix:///run/k3s/containerd/containerd.sock"
    host.process(5, "kubelet", arguments=["--kubeconfig=/k.conf", f"--container-runtime-endpoint={endpoint}"])
    link(host, "/proc/5/exe", "/var/lib/rancher/rke2/bin/kubelet")
    host.process(6, "pause", cgroup=f"/kubepods.slice/cri-containerd-{POD}.scope")
    pods = json.dumps({"items": [{"id": POD, "metadata": {"name": "p", "namespace": "team"}, **pod}]})
    programs = {
        "kubectl": """echo '{"spec": {"unschedulable": true}}'""",
        "crictl": f"test $1 = --runtime-endpoint={endpoint} && echo '{pods}'",
    }
    for name, body in programs.items():
        host.put(f"/var/lib/rancher/rke2/bin/{name}", f"#!/bin/sh\n{body}\n", 0o755)
    assert work(host, ["nv-hostengine"]).endswith("is running") == is_work
    assert bool(work(host, ["nv-hostengine"])) == is_work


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

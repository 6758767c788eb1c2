"""The epilog on a fake host, where a signal ends a process unless the test says that it is stuck."""

import signal

import pytest
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.slurm_hardening import epilog
from ansible_collections.gpusec.hardening.plugins.module_utils._areas.slurm_hardening.installation import (
    Installation,
    expand,
)
from unit.slurm_hardening.cases import gives_out

OWNER, OTHER = 5001, 5002
JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_UID": str(OWNER), "SLURM_JOB_GPUS": "0", "SLURMD_NODENAME": "gpu1"}


class Node:
    def __init__(self, host, monkeypatch):
        self.host, self.signals, self.stuck, self.log = host, [], set(), []
        host.put("/etc/slurm/slurm.conf")
        host.process(2, "slurmd")
        host.script("env", 'exec env "$@"')
        # Slurm's numbers are places in gres.conf, and not the devices' own.
        gives_out(host, (2, "/dev/nvidia[2-3]"))
        self.queue(f"7 {OWNER}")
        monkeypatch.setattr(epilog.os, "kill", self.kill)
        monkeypatch.setattr(epilog, "ROUNDS", [(sent, 0) for sent, _seconds in epilog.ROUNDS])
        monkeypatch.setattr(epilog.syslog, "syslog", lambda _level, message: self.log.append(message))

    def queue(self, *jobs):
        self.host.script("squeue", "".join(f"echo {each}\n" for each in jobs))

    def kill(self, pid, sent):
        self.signals.append((pid, sent))
        if pid not in self.stuck:
            self.host.delete(f"/proc/{pid}")

    def process(self, pid, uid=OWNER, gpus=(2,), job=None, **more):
        self.host.process(pid, "python", uid=uid, holds=[f"/dev/nvidia{each}" for each in gpus], **more)
        self.host.put(f"/proc/{pid}/environ", f"SLURM_JOB_ID={job}\0" * bool(job))

    def ended(self, **changes):
        assert epilog.clean_up(epilog.Job(self.host, {**JOB, **changes})) == 0
        return {pid for pid, _sent in self.signals}


@pytest.fixture
def node(host, monkeypatch):
    return Node(host, monkeypatch)


def test_only_the_jobs_own_processes_on_its_own_gpus_are_ended(node):
    node.process(10, job=7)
    node.process(11)
    node.process(12, uid=0, job=7)
    node.process(13, gpus=())
    node.host.put("/proc/13/maps", "7f00-7f10 rw-s 00000000 00:05 9 /dev/nvidia2\n")
    node.process(20, job=7, gpus=(0, 3))
    node.process(21, uid=OTHER, job=8)
    node.process(22, uid=0)
    node.process(23, job=7, cgroup="/system.slice/slurmstepd.scope/job_8/step_0")
    node.host.process(30, "slurmstepd")
    node.process(24, parent=30)
    assert node.ended() == {10, 11, 12, 13}


@pytest.mark.parametrize("is_answering", [True, False])
def test_a_process_with_no_mark_is_spared_while_its_owner_may_have_another_job(node, is_answering):
    node.queue(f"7 {OWNER}", f"8 {OWNER}") if is_answering else node.host.script("squeue", "exit 1")
    node.process(10, job=7)
    node.process(11)
    node.process(12, job=8)
    assert node.ended() == {10}


@pytest.mark.parametrize("changes", [{"SLURM_JOB_GPUS": ""}, {"SLURM_JOB_UID": "0"}])
def test_a_job_with_no_gpu_or_of_roots_ends_no_daemon(node, changes):
    node.process(10, uid=int(changes.get("SLURM_JOB_UID", OWNER)))
    assert node.ended(**changes) == set()


def test_a_process_that_will_not_end_drains_the_node(node):
    node.process(10, job=7)
    node.stuck.add(10)
    assert epilog.clean_up(epilog.Job(node.host, JOB)) == 1
    assert [sent for _pid, sent in node.signals] == [signal.SIGTERM, signal.SIGKILL, signal.SIGKILL]


def test_a_fault_of_its_own_drains_no_node(node, monkeypatch):
    node.process(10, job=7)
    node.host.script("slurmd", "exit 1")
    monkeypatch.setattr(epilog, "Host", lambda: node.host)
    for name, value in JOB.items():
        monkeypatch.setenv(name, value)
    assert (epilog.main(), node.signals) == (0, [])
    assert "not examined" in node.log[0]


def test_a_mig_instance_is_one_gpu(node):
    gives_out(node.host, (1, "/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[21-22]"), (1, "/dev/nvidia1"))
    assert [len(each) for each in Installation(node.host).gpus()] == [3, 1]


def test_ranges_keep_their_zeros_and_a_huge_one_is_cut():
    assert expand("a[08-10,3]x,b,r[1-2]n[1-2]") == ["a08x", "a09x", "a10x", "a3x", "b", "r1n1", "r1n2", "r2n1", "r2n2"]
    assert len(expand("n[0-999999999][0-999999999]")) == 200_000

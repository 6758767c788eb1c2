"""Checks of how a Slurm node keeps its jobs apart. They go by the files that its own slurmd reads."""

from __future__ import annotations

from ....module_utils._areas.slurm_hardening.evidence import Evidence, Node
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    or_unknown,
    passed,
    pending,
    worst,
)
from .checks import IN_SLURM_CONF

# With its default, and the values that let in somebody who is in no job.
ACTIONS = {
    "action_no_jobs": ("deny", ("ignore",)),
    "action_unknown": ("newest", ("allow",)),
    "action_adopt_failure": ("allow", ("allow",)),
    "action_generic_failure": ("ignore", ("ignore", "allow")),
}
TEMPORARY = ("/tmp", "/dev/shm")


def _node(probes: Evidence) -> Node:
    if (node := probes["slurm_node"]) is None:
        raise NotApplicable("the host is not a Slurm node")
    return node


def _once_read(observed: str, unread: list[str]) -> Verdict:
    return (
        pending(f"{observed}, but slurmd has not been restarted since {some(unread, 2)} changed")
        if unread
        else passed(observed)
    )


@check(
    "slurm.constrain_devices",
    "A job reaches only its own GPUs",
    "high",
    SIDE_CHANNEL,
    expected="cgroup.conf has ConstrainDevices=yes, TaskPlugin has task/cgroup, and Slurm knows the device file of every GPU.",
    why="Otherwise only CUDA_VISIBLE_DEVICES keeps a job off the others' GPUs, and the job can change that.",
    remedy="Have the cluster's installer set the lines that are shown, and restart slurmd. Jobs that are running stay as they began.",
    controls=("NIST SC-39", "NIST AC-3", "NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def constrain_devices(probes: Evidence, _policy: Policy) -> Verdict:
    found = _node(probes)["devices"]
    if not found["present"]:
        raise NotApplicable("the node has no GPU")
    plugins = [each for each in found["task_plugins"] if not each.endswith("none")]
    lines = {
        "`ConstrainDevices=yes` in cgroup.conf": found["cgroup"].get("constraindevices")
        not in ("yes", "up", "true", "1"),
        "`CgroupPlugin=autodetect` in cgroup.conf": found["cgroup"].get("cgroupplugin") == "disabled",
        f"`TaskPlugin={','.join([*plugins, 'task/cgroup'])}` in slurm.conf": not {"task/cgroup", "cgroup"} & {*plugins},
    }
    offences = [f"set {line}" for line, is_due in lines.items() if is_due]

    def listed() -> Verdict:
        if strays := [each for each in found["present"] if each not in found["given_out"]]:
            line = f"Name=gpu File={','.join(strays)}"
            return failed(
                f"Slurm does not give out {some(strays)}: set `{line}` in gres.conf, with GresTypes and the node's Gres"
            )
        return _once_read(f"each of {len(found['present'])} GPUs is open only to its job", found["unread"])

    return worst([*[failed("; ".join(offences))] * bool(offences), or_unknown(listed)], "")


@check(
    "slurm.ssh_adoption",
    "SSH leads only into the user's own job",
    "high",
    DRIVER,
    expected="sshd's account rules have pam_slurm_adopt, which fails closed, and nothing takes the login out of the job again.",
    why="A user who logs in beside Slurm reaches every GPU of the node, whoever's job it belongs to.",
    remedy="Set slurm_hardening_ssh_adoption, and run harden. If the site set the module up itself, make the change that is shown.",
    controls=("NIST AC-3", "NIST AC-17", "NIST SC-39", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    strict_variable="slurm_hardening_ssh_adoption",
)
def ssh_adoption(probes: Evidence, _policy: Policy) -> Verdict:
    if (found := _node(probes)["adoption"]) is None:
        raise NotApplicable("sshd is neither installed nor running")
    if not found["is_set"]:
        return failed("sshd does not use pam_slurm_adopt, so a user needs no job")
    offences = [
        f"add {name}=deny" for name, (default, lax) in ACTIONS.items() if found["options"].get(name, default) in lax
    ]
    offences += [f"{module} ends the account rules before it: put it ahead of that" for module in found["passed_by"]]
    others = {
        "pam_slurm_adopt.so is not installed": not found["has_module"],
        "PAM admits the account nobody, which has no job": found["admits_nobody"],
        "a keyboard-interactive login is not adopted: turn KbdInteractiveAuthentication off": found["is_interactive"],
        "pam_systemd takes the login out of its job again": found["leaves_the_job"],
        "the site's session rules have changed since harden copied them": found["is_stale"],
    }
    offences += [text for text, is_so in others.items() if is_so]
    if offences:
        return failed("; ".join(offences))
    if "contain" not in (probes["slurm_controller"] or {})["PrologFlags"].lower():
        return failed("no job can take a login in: add Contain to `PrologFlags` in slurm.conf")
    return passed("but for those who are exempt, a user needs a job, and the login joins it")


@check(
    "slurm.gpu_epilog",
    "A job leaves no process on its GPUs",
    "medium",
    SIDE_CHANNEL,
    expected="Slurm runs the collection's epilog. If the site's own does the same, waive this.",
    why="A process that outlives its job shares the GPU, and its memory, with the next user.",
    remedy="Set slurm_hardening_gpu_epilog, run harden, and set the line that is shown, if there is one.",
    controls=("NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
    strict_variable="slurm_hardening_gpu_epilog",
)
def gpu_epilog(probes: Evidence, _policy: Policy) -> Verdict:
    node = _node(probes)
    if node["epilog"]["is_run"]:
        return _once_read("Slurm runs the epilog", node["epilog"]["unread"])
    if not node["devices"]["present"]:
        raise NotApplicable("the node has no GPU")
    return failed(f"Slurm does not run it{node['epilog']['advice'] and ': '}{node['epilog']['advice']}")


@check(
    "slurm.private_tmp",
    "Each job has its own temporary folders",
    "medium",
    SIDE_CHANNEL,
    expected="Slurm gives each job a /tmp and a /dev/shm of its own.",
    why="Frameworks leave batches, checkpoints and compiled kernels there, for the next job to read or replace.",
    remedy=IN_SLURM_CONF,
    controls=("NIST SC-4", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def private_tmp(probes: Evidence, _policy: Policy) -> Verdict:
    found = _node(probes)["folders"]
    if found["plugin"] not in ("tmpfs", "linux"):
        return failed(
            "set `JobContainerType=job_container/tmpfs` (from Slurm 25.11, `NamespaceType=namespace/tmpfs`) with "
            "`PrologFlags=Contain`, and `AutoBasePath=true BasePath=/var/spool/slurm-tmp` in job_container.conf"
        )
    if not found["private"]:
        return failed(f"{found['file']} gives this node no base path")
    if shared := [each for each in TEMPORARY if each not in found["private"]]:
        return failed(f"set `Dirs={','.join([*found['private'], *shared])}` in {found['file']}")
    return _once_read(f"each has its own {some(found['private'])}", found["unread"])

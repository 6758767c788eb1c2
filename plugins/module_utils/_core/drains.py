"""Draining this node in Slurm or by the site's commands. The scheduler's own record of the reason says whose drain it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import schedulers, systemd
from .enforcement import Enforcement, Refused
from .host import Host, Unreadable
from .processes import KUBELETS, Process, list_processes

# By playbook, the reason that it gives.
ROLL_OUTS = {"upgrade": "gpusec upgrade", "harden": "gpusec harden"}
REASON = ROLL_OUTS["upgrade"]
SLURM_DRAINED = {"DRAIN", "DRAINED", "DRAINING"}
SLURM_REJECTED = {"INVALID_REG", "INVAL", "NOT_RESPONDING"}
COMMAND_SECONDS = 600


def own_reasons(reason: str) -> list[str]:
    """`upgrade` takes over the drain of a rolling `harden` that did not finish."""
    return list(ROLL_OUTS.values()) if reason == REASON else [reason]


def _daemon(host: Host, names: tuple[str, ...]) -> tuple[bool, Process | None]:
    """Whether it runs or will after a reboot, and its process."""
    found = next((each for each in list_processes(host) if each.name in names and each.uid() == 0), None)
    if found or not systemd.is_running(host):
        return bool(found), found
    return any(host.run(["systemctl", "is-enabled", f"{name}.service"]).stdout == "enabled\n" for name in names), None


def kubernetes_node(host: Host) -> str | None:
    is_member, kubelet = _daemon(host, KUBELETS)
    return schedulers.kubernetes_node(host, kubelet) if is_member else None


class Slurm:
    def __init__(self, run: Enforcement, reason: str = REASON) -> None:
        self.run = run
        self.reason = reason
        # With what slurmctld appends when a reboot outlasts SlurmdTimeout.
        self.own_reasons = [each + end for each in own_reasons(reason) for end in ("", " : Not responding")]
        self.is_member, self.slurmd = _daemon(run.host, ("slurmd",))

    def _nodes(self) -> list[schedulers.SlurmNode]:
        return schedulers.slurm_nodes(self.run.host, self.slurmd) if self.is_member else []

    def _update(self, node: schedulers.SlurmNode, *settings: str) -> None:
        host, name = self.run.host, f"nodename={node.name}"
        self.run.run(schedulers.slurm_command(host, self.slurmd, "scontrol", "update", name, *settings))

    def obstacle(self) -> str | None:
        """A drain would overwrite the reason of such a node, and a reboot can return it to service."""
        for node in self._nodes():
            if node.flags & {"DOWN", "FAIL", "FAILING"} and not node.flags & SLURM_DRAINED:
                return f"Slurm has {node.name} as {node.state} ({node.reason}). Drain or resume it first"
        return None

    def _others(self) -> list[str]:
        closed = [node for node in self._nodes() if node.flags & {*SLURM_DRAINED, "DOWN"}]
        return [f"Slurm: {node.reason}" for node in closed if node.reason not in self.own_reasons]

    def registrations(self) -> dict[str, str | None]:
        """For each node, when its slurmd started, if slurmctld accepts it."""
        return {node.name: None if node.flags & SLURM_REJECTED else node.slurmd_started for node in self._nodes()}

    def last_call(self) -> tuple[str, int]:
        """When slurmctld last called slurmd, and within how many seconds it must again. Zero if it need not."""
        if not self.slurmd:
            return "", 0
        status, config = (schedulers.slurm_says(self.run.host, self.slurmd, what) for what in ("slurmd", "config"))
        return status["Last slurmctld msg time"], int(config["SlurmdTimeout"].split()[0])

    def drain(self) -> list[str]:
        """Like `resume`, it gives the drains that are somebody else's."""
        if obstacle := self.obstacle():
            raise Refused(obstacle)
        for node in self._nodes():
            if not node.flags & SLURM_DRAINED:
                self._update(node, "state=drain", f"reason={self.reason}")
        return self._others()

    def work(self) -> str | None:
        # Busy asks Slurm itself while slurmd runs. Jobs outlive a slurmd that has stopped.
        return schedulers.slurm_work(self.run.host, None) if self.is_member and not self.slurmd else None

    def resume(self) -> list[str]:
        for node in self._nodes():
            if node.flags & SLURM_DRAINED and node.reason in self.own_reasons:
                self._update(node, "state=resume")
        return self._others()


def site_command(host: Host, request: Mapping[str, Any], verb: str, reason: str = REASON) -> tuple[bool, str]:
    """Whether the site's command succeeded, and what it said. Names reach it as variables, never as code."""
    variables = [f"GPUSEC_HOST={request['host']}", f"GPUSEC_REASON={reason}"]
    argv = ["env", *variables, "sh", "-c", request["commands"][verb]]
    done = host.run(argv, COMMAND_SECONDS, f"gpusec_upgrade_{verb}_command")
    if done.status:
        return False, f"gpusec_upgrade_{verb}_command exited {done.status}: {done.complaint}".rstrip(": ")
    return True, done.stdout.strip()[:400]


class Site:
    def __init__(self, run: Enforcement, request: Mapping[str, Any], reason: str = REASON) -> None:
        self.run = run
        self.reason = reason
        self.request = request
        self.is_member = bool(request["commands"]["drain"])

    def _foreign(self, reason: str) -> list[str]:
        return [f"the site's scheduler: {reason}"] if reason not in ("", *own_reasons(self.reason)) else []

    def _ask(self, verb: str) -> str:
        succeeded, said = site_command(self.run.host, self.request, verb, self.reason)
        if not succeeded:
            raise Unreadable(said)
        return said

    def _reason(self) -> str:
        return self._ask("reason") if self.is_member else ""

    def obstacle(self) -> str | None:
        # Only to learn, before any change, that the command works.
        self._reason()
        return None

    def drain(self) -> list[str]:
        reason = self._reason()
        if self.is_member and not reason and self.run.change("drain by the site's command"):
            self._ask("drain")
            if (shown := self._reason()) != self.reason:
                raise Refused(
                    f"After the drain, gpusec_upgrade_reason_command must print {self.reason!r}, not {shown!r}."
                )
        return self._foreign(reason)

    def work(self) -> str | None:
        if self.is_member and not self._reason():
            return "the site's scheduler has the node in service"
        is_idle, said = site_command(self.run.host, self.request, "idle")
        return None if is_idle else said

    def resume(self) -> list[str]:
        reason = self._reason()
        if reason in own_reasons(self.reason) and self.run.change("resume by the site's command"):
            self._ask("resume")
        return self._foreign(reason)

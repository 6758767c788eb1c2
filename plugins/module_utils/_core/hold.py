"""Keeping new work off a host during a long step: users' new sessions, and Slurm's jobs.

Sessions are refused by pam_limits, which unlike pam_nologin can let the admins in.
"""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator

from . import schedulers, systemd
from .enforcement import Enforcement
from .host import Host, Unreadable
from .processes import find_daemon, list_processes, user_name
from .text import some

LIMITS = "/etc/security/limits.d/zz-gpusec-hold.conf"
LIFT_AT_BOOT = "/etc/tmpfiles.d/gpusec-hold.conf"
SYSTEM_ACCOUNTS = ("0:999", "60000:65535")
ADMIN_GROUPS = ("@sudo", "@wheel", "@admin", "@gpu-admin")
# It ends by itself, should the host lose its power.
RESERVATION_MINUTES = 180
# It reads from the module until that dies.
LIFT_AFTER_DEATH = 'read -r _; rm -f -- "$1" "$2"; shift 2; "$@"'


def _sudoers(host: Host) -> list[str]:
    """The accounts and groups that sudo's files name. One too many is merely not held."""
    paths = ["/etc/sudoers", *(f"/etc/sudoers.d/{name}" for name in host.names("/etc/sudoers.d") or ())]
    text = "\n".join(host.read(path) or "" for path in paths if os.path.isfile(host.path(path))).replace("\\\n", " ")
    lists = re.findall(r"(?m)^[ \t]*(?:User_Alias\s+\w+\s*=(.*)|((?:[%\w.@-]+\s*,\s*)*[%\w.@-]+)\s+\S+\s*=)", text)
    names = [name for found in lists for name in re.findall(r"%?\w[\w.@-]*", " ".join(found))]
    return [name.replace("%", "@") for name in names if not name.isupper() and not name.startswith("Defaults")]


def _own_accounts(host: Host) -> list[str]:
    """Those that this module descends from, so that Ansible can log in again however it became root."""
    processes, pid, names = {each.pid: each for each in list_processes(host)}, os.getpid(), []
    while process := processes.pop(pid, None):
        names.append(user_name(process.uid()))
        pid = process.parent
    return names


def _header(holder: str) -> str:
    return f"# Written by gpusec.hardening for {holder}. A reboot removes it.\n"


def is_held_by(host: Host, holder: str) -> bool:
    return (host.read(LIMITS) or "").startswith(_header(holder))


def refuse_logins(host: Host, holder: str) -> None:
    """Of all but the admins, Ansible and the system's accounts, until `admit_logins` or a reboot."""
    admitted = dict.fromkeys([*SYSTEM_ACCOUNTS, *ADMIN_GROUPS, *_sudoers(host), *_own_accounts(host)])
    lines = ["* - maxlogins 0", *(f"{name} - maxlogins unlimited" for name in admitted)]
    # A run of its own, since a hold is no change to report.
    run = Enforcement(host)
    run.write(LIFT_AT_BOOT, f"{_header(holder)}r! {LIMITS}\nr! {LIFT_AT_BOOT}\n", 0o644)
    run.write(LIMITS, _header(holder) + "\n".join(lines) + "\n", 0o644)


def admit_logins(host: Host) -> None:
    run = Enforcement(host)
    run.remove(LIMITS)
    run.remove(LIFT_AT_BOOT)


def _reservation(host: Host) -> tuple[list[str], list[str]] | None:
    """The commands that make it and end it. Unlike a drain, it stands if somebody resumes the node."""
    slurmd = find_daemon(list_processes(host), "slurmd")
    if not slurmd:
        return None
    nodes = [node.name for node in schedulers.slurm_nodes(host, slurmd)]
    name = f"reservationname=gpusec-{nodes[0]}"
    terms = [f"nodes={','.join(nodes)}", "users=root", "flags=maint,ignore_jobs", "starttime=now"]
    return (
        schedulers.slurm_command(host, slurmd, "scontrol", "create", name, *terms, f"duration={RESERVATION_MINUTES}"),
        schedulers.slurm_command(host, slurmd, "scontrol", "delete", name),
    )


@contextlib.contextmanager
def _lifted_if_killed(host: Host, end_reservation: list[str]) -> Iterator[None]:
    command = [host.which(end_reservation[0]) or "", *end_reservation[1:]] if end_reservation else []
    # Outside the login's control group, which may be killed as a whole.
    apart = ["systemd-run", "--quiet", "--collect", "--scope"] * systemd.is_running(host)
    watcher = subprocess.Popen(  # pylint: disable=ansible-bad-function
        [*apart, "/bin/sh", "-c", LIFT_AFTER_DEATH, "hold", host.path(LIMITS), host.path(LIFT_AT_BOOT), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PATH": os.defpath},
        start_new_session=True,
    )
    try:
        yield
    finally:
        watcher.kill()
        watcher.communicate()
        admit_logins(host)
        if end_reservation:
            with contextlib.suppress(Unreadable):
                host.run(end_reservation)


@contextlib.contextmanager
def held(run: Enforcement, step: str) -> Iterator[None]:
    """Ask `may_disrupt` inside it. Work that began all the same is named in the summary."""
    host = run.host
    if run.disruption == "always":
        yield
        return
    with contextlib.ExitStack() as hold:
        if not is_held_by(host, "upgrade"):
            make, end = _reservation(host) or ([], [])
            hold.enter_context(_lifted_if_killed(host, end))
            refuse_logins(host, "a long step")
            if make:
                # One that a power cut left would have the same name.
                host.run(end)
                host.output(make)
        before = len(run.changes)
        try:
            yield
        finally:
            if len(run.changes) > before and (work := run.work()):
                run.note("warning", step, f"work began meanwhile, and may have failed: {some(work, 5)}")

"""Hardening a host of a Slurm cluster. slurm.conf and the files beside it are the site's, and are only read."""

from __future__ import annotations

from typing import Any

from ..._core import schedulers
from ..._core.access import entry, pam
from ..._core.access.offboarded import Offboarded
from ..._core.access.presence import at_work
from ..._core.enforcement import Refused
from ..._core.guard.transaction import Guarded
from ..._core.host import Unreadable
from ..._core.packages.installed import installed_packages
from ..._core.programs import install_program, remove_program
from ..._core.ssh import logins
from ..._core.ssh.daemon import STRANGER, Sshd
from ..._core.text import is_within, pairs, some
from . import adoption, epilog, epilog_hook, keys
from .installation import Installation

ROLE = "slurm_hardening"
STEP, CHECKS = "admit users by SSH only into their own jobs", ["slurm.ssh_adoption"]


def _sign_of_a_login_node(slurm: Installation, settings: dict[str, Any]) -> str | None:
    if slurm.daemon("slurmctld"):
        return "slurmctld runs here"
    direct = [
        name
        for name, work in sorted(at_work(slurm.host).items())
        if name not in settings["exempt"]
        and not all(is_within(each, settings["cluster_networks"]) for each in work.addresses)
    ]
    return f"{some(direct, 3)} logged in from outside the cluster" if direct else None


def _why_no_adoption(slurm: Installation, sshd: Sshd, settings: dict[str, Any]) -> str | None:
    """Each of these would shut out somebody who should get in."""
    host, in_force = slurm.host, sshd.settings(STRANGER, entry.ANYWHERE)
    if not settings["entrants"]["admins"]:
        return "only a roster says who the admins are, who need no job. Fill in gpusec_people"
    if in_force.get("usepam") != "yes" or in_force.get("pamservicename", "sshd") != "sshd":
        return f"sshd does not use {adoption.STACK}: set `UsePAM yes`"
    if any(each.module == adoption.MODULE for each in adoption.sites_rules(host, "account")):
        return "the site has set pam_slurm_adopt up itself, and slurm.ssh_adoption judges that"
    if "ssh_adoption" in settings["defaulted"] and (sign := _sign_of_a_login_node(slurm, settings)):
        return f"this may be a login node too, since {sign}. If it is not, set slurm_hardening_ssh_adoption to true"
    try:
        # As sshd would ask, with no SLURM_CONF.
        scontrol = schedulers.slurm_command(host, slurm.slurmd, "scontrol")[-1]
        said = host.output(["env", "-u", "SLURM_CONF", host.which(scontrol) or scontrol, "show", "config"], "scontrol")
    except Unreadable as error:
        return f"the module must find Slurm's configuration with no SLURM_CONF, and {error}"
    if "Contain" not in pairs(said, "=").get("PrologFlags", ""):
        line = ",".join([*slurm.values("PrologFlags")[-1:], "Contain"])
        return f"no job could take a login in. Set `PrologFlags={line}` in slurm.conf, and restart Slurm's daemons"
    # Any other package of it could bring another release of Slurm along.
    if not pam.has_module(host, adoption.MODULE) and not (
        (slurm.setup.program or "").startswith("/usr/sbin/") and installed_packages(host, ["slurmd"])
    ):
        return "install the pam_slurm_adopt that was built with your Slurm, such as slurm-pam_slurm"
    return None


def _may_begin(guard: Guarded, slurm: Installation, sshd: Sshd, settings: dict[str, Any]) -> bool:
    if why := _why_no_adoption(slurm, sshd, settings) or guard.obstacle:
        guard.run.note("left_out", STEP, why)
        return False
    # A job from before PrologFlags had Contain takes no login in, and MPI's would fail.
    if not guard.run.may_disrupt(STEP, CHECKS):
        return False
    # A dry run has not applied it.
    if not guard.run.check_mode and not logins.is_in_force(sshd.settings(STRANGER, entry.ANYWHERE)):
        guard.run.note(
            "left_out",
            STEP,
            "the roster is not in force, so others than its admins may look after this host. Run ssh_mfa",
        )
        return False
    if not pam.has_module(guard.host, adoption.MODULE):
        guard.run.ask_for(["pam_slurm_adopt"])
        return guard.run.check_mode
    return True


def _own_block(text: str) -> str:
    """The site's lines may hold a module's password."""
    return "".join(adoption.BLOCK.findall(text))


def _adopt(guard: Guarded, slurm: Installation, settings: dict[str, Any]) -> None:
    host, sshd = guard.host, Sshd(guard.host)
    before = host.read(adoption.STACK) or ""
    if not sshd.is_present() or not (_own_block(before) or _may_begin(guard, slurm, sshd, settings)):
        return
    if not settings["entrants"]["admins"]:
        guard.run.note("left_out", "renew the list of those who need no job", "there is no roster")
        return
    session = adoption.job_session(host)
    if session:
        # The site's rules may hold a module's password. Only root reads these, as sshd.
        guard.write(adoption.JOB_SESSION, guard.run.text(adoption.JOB_SESSION, rules=session), show=False)
    node = f" nodename={slurm.setup.node}" if slurm.setup.node else ""
    block = guard.run.text("adoption.pam.j2", node=node, session=guard.run.text("session.pam.j2") if session else "")
    first, newline, rest = (without := adoption.BLOCK.sub("", before)).partition("\n")
    text = first + newline + block + rest if first.startswith("#%PAM") else block + without
    wanted, gone = settings["entrants"], Offboarded.read(host).people
    wanted = {**wanted, "admins": [name for name in wanted["admins"] if name not in gone]}
    is_new = guard.write(adoption.STACK, text, shown_as=_own_block) and not guard.run.check_mode
    if found := is_new and entry.problems(entry.Entrance(sshd, wanted).survey()):
        raise Refused(f"With pam_slurm_adopt, {', and '.join(found)}.")
    if not session:
        guard.remove(adoption.JOB_SESSION)


def stop_adopting(guard: Guarded) -> None:
    if _own_block(before := guard.host.read(adoption.STACK) or ""):
        guard.write(adoption.STACK, adoption.BLOCK.sub("", before), shown_as=_own_block)
    guard.remove(adoption.JOB_SESSION)


def _set_up(guard: Guarded, slurm: Installation, settings: dict[str, Any]) -> None:
    run = guard.run
    for place in [*keys.munge(slurm), *keys.slurms_own(slurm)] if settings["close_keys"] else ():
        keys.close(run, place)
    if slurm.is_node and settings["gpu_epilog"]:
        install_program(run, epilog_hook.PROGRAM, epilog)
        epilog_hook.link(run, slurm)
    elif run.host.exists(epilog_hook.PROGRAM) and epilog_hook.unlink(run, slurm):
        remove_program(run, epilog_hook.PROGRAM)
    if slurm.is_node and settings["ssh_adoption"]:
        _adopt(guard, slurm, settings)


def apply(guard: Guarded, settings: dict[str, Any]) -> None:
    slurm = Installation(guard.host)
    try:
        is_readable = slurm.is_present and bool(slurm.folder)
    except Unreadable as error:
        is_readable = False
        guard.run.note("left_out", "harden Slurm", str(error))
    if is_readable:
        _set_up(guard, slurm, settings)
    if not (slurm.is_node and settings["ssh_adoption"]):
        stop_adopting(guard)
    guard.run.record_deferred(ROLE)

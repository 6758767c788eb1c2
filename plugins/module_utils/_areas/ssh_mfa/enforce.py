"""Putting the SSH policy in force."""

from __future__ import annotations

from typing import Any

from ..._core import schedulers
from ..._core.access import directory, foresight
from ..._core.access.entry import ANYWHERE
from ..._core.access.offboarded import Offboarded
from ..._core.access.pam import has_u2f
from ..._core.guard.transaction import Guarded
from ..._core.host import Host
from ..._core.networks import covers
from ..._core.processes import list_processes
from ..._core.ssh import admission, algorithms, config, denials, keys, logins, paths
from ..._core.ssh.daemon import STRANGER, Sshd
from ..._core.ssh.reloading import ManagedSshd
from ..._core.text import some
from . import console, servers

ROLE = "ssh_mfa"
MEMBERS_ASKED = 3
CHECKS = [
    *("ssh.password_auth", "ssh.root_login", "ssh.token_required", "ssh.key_sources", "ssh.console_token"),
    *("ssh.mfa_exceptions", "access.unknown_keys", "access.admin_login"),
]
# Programs whose jobs reach other nodes by SSH: schedulers' daemons, and MPI's and pdsh's launchers.
PARALLEL_WORK = (
    *("slurmd", "slurmstepd", *schedulers.OTHER_DAEMONS),
    *("mpirun", "mpiexec", "mpiexec.hydra", "hydra_pmi_proxy", "orted", "prted", "prterun", "pdsh", "deepspeed"),
)


def _turned_on_by_the_site(sshd: Sshd, keyword: str) -> str | None:
    """Why the site's clients may need a weak algorithm: it has turned one on that sshd has off."""
    given = [each for each in sshd.directives() if each.keyword == keyword.lower() and not each.match]
    # One that an earlier run has dropped is not missed.
    if (
        not given
        or any(paths.is_ours(each.file) for each in given)
        or given[0].file.startswith("/etc/crypto-policies/")
    ):
        return None
    usual = sshd.built_in[keyword.lower()].split(",")
    extra = [name for name in algorithms.weak(sshd.offered[keyword.lower()]) if name not in usual]
    return f"{given[0].file} line {given[0].line} turns on {some(extra)}, which a client may need" if extra else None


def _set_algorithms(guard: Guarded, sshd: Sshd, is_wanted: bool, is_strict: bool) -> bool:
    """Only ever take away from what the host offers, so that FIPS mode and a crypto policy still hold."""
    lines = []
    for keyword in algorithms.TRANSPORT if is_wanted else ():
        offered = sshd.offered[keyword.lower()]
        if not algorithms.strong(offered):
            guard.run.note("left_out", f"drop weak {keyword}", "the site's configuration allows no other")
        elif not is_strict and (why := _turned_on_by_the_site(sshd, keyword)):
            guard.run.note("left_out", f"drop weak {keyword}", f"{why}. Remove it there, or use the strict profile")
        elif algorithms.weak(offered):
            lines.append(f"{keyword} {','.join(algorithms.strong(offered))}")
    if not lines:
        return guard.remove(paths.ALGORITHMS)
    return guard.put(paths.ALGORITHMS, strong_algorithms="\n".join(lines))


def _fill_folder(guard: Guarded, folder: str, files: dict[str, str]) -> None:
    for name in guard.host.names(folder) or ():
        if not files.get(name):
            guard.remove(f"{folder}/{name}")
    for name, text in files.items():
        if text:
            # sshd reads these as the user.
            guard.write(f"{folder}/{name}", text, 0o644, shown_as=keys.without_commands)


def has_parallel_work(host: Host) -> bool:
    return any(each.name in PARALLEL_WORK for each in list_processes(host))


def _may_lead(guard: Guarded, sshd: Sshd) -> bool:
    """A drop-in that is read before the roster's may make the exception by which jobs reach this node."""
    ahead = sshd.drop_ins_ahead()
    is_risky = ahead and guard.host.exists(paths.LOGINS) and has_parallel_work(guard.host)
    return not is_risky or guard.run.may_disrupt(f"put the roster's logins ahead of {some(ahead)}", CHECKS)


def _policy_for_now(guard: Guarded, sshd: Sshd, policy: dict[str, Any]) -> dict[str, Any] | None:
    """The policy, less what would stop a job's SSH between nodes. None if that is the whole roster."""
    if not has_parallel_work(guard.host):
        return policy
    networks, is_hostbased = policy["ssh_mfa_cluster_networks"], policy["ssh_mfa_cluster_hostbased"]
    if not logins.is_in_force(sshd.settings(STRANGER, "127.0.0.1")):
        relies_on_hostbased = any(
            each.keyword == "hostbasedauthentication" and each.value.lower() == "yes" for each in sshd.directives()
        )
        lacking = "ssh_mfa_cluster_hostbased" if networks else "ssh_mfa_cluster_networks"
        is_harmless = networks and (is_hostbased or not relies_on_hostbased)
        step = f"put the roster's logins in force, which without {lacking} ends SSH between nodes"
        return policy if is_harmless or guard.run.may_disrupt(step, CHECKS) else None
    written = guard.host.read(paths.LOGINS) or ""
    dropped = [each for each in logins.cluster_networks_in(written) if not covers(networks, [each])]
    was_hostbased = "HostbasedAuthentication yes" in written
    is_narrowed = dropped or (was_hostbased and not is_hostbased)
    if not is_narrowed or guard.run.may_disrupt("narrow SSH between nodes", CHECKS):
        return policy
    # The rest, such as a revoked key, must not wait.
    kept = {"ssh_mfa_cluster_networks": networks + dropped, "ssh_mfa_cluster_hostbased": is_hostbased or was_hostbased}
    return {**policy, **kept}


def _set_logins(guard: Guarded, sshd: Sshd, request: dict[str, Any], accounts: list[dict[str, Any]]) -> bool:
    changed = denials.apply(guard, sshd, request["revocations"], Offboarded.read(guard.host))
    policy = _policy_for_now(guard, sshd, request["policy"])
    if not policy:
        return changed
    _fill_folder(guard, paths.KEYS, {each["name"]: logins.key_file(each) for each in accounts})
    _fill_folder(guard, paths.PRINCIPALS, {each["name"]: logins.principals_file(each) for each in accounts})
    guard.write(paths.AUTHORITIES, logins.authorities_file(request["authorities"]), 0o644)
    console.apply(guard, accounts, policy["ssh_mfa_console"])
    rules = foresight.rules_for(guard.run, sshd, accounts, policy)
    return guard.write(paths.LOGINS, rules, shown_as=config.without_commands) or changed


def _name_groups_kept_out(guard: Guarded, sshd: Sshd, names: list[str]) -> None:
    """By the site's own lists. A few members stand for each group."""
    origin, gone = admission.Origin(ANYWHERE, ANYWHERE), Offboarded.read(guard.host).people
    for group in filter(None, map(directory.group, names)):
        members = [name for name in group.members if name not in gone][:MEMBERS_ASKED]
        refusals = [admission.list_refusal(guard.host, sshd.settings(name, ANYWHERE), name, origin) for name in members]
        if refusals and all(refusals):
            guard.run.note("warning", f"admit the group {group.name}", f"{members[0]} is a member, and {refusals[0]}")


def _enforce(guard: Guarded, sshd: ManagedSshd, request: dict[str, Any]) -> None:
    run, policy = guard.run, request["policy"]
    sshd.prepare(guard)
    accounts = Offboarded.read(guard.host).admitted(request["accounts"], run.note) if request["accounts"] else []
    if request["accounts"] and (accepted := foresight.vet(run, sshd, accounts, request)):
        run.note("warning", request["step"], f"as ssh_mfa_accept_shut_out allows, the roster will {accepted}")
    may_lead = _may_lead(guard, sshd)
    changed = _set_algorithms(guard, sshd, policy["ssh_mfa_modern_algorithms"], policy["gpusec_profile"] == "strict")
    if request["accounts"]:
        changed = _set_logins(guard, sshd, request, accounts) or changed
        _name_groups_kept_out(guard, sshd, request["groups"])
        for name in servers.unmanaged(sshd):
            why = f"it does not read {sshd.config_path}, so stop it or configure it yourself"
            run.note("left_out", f"apply the roster to {name}", why)
    if changed or any(map(guard.host.exists, (paths.ALGORITHMS, paths.LOGINS))):
        changed = sshd.include_drop_ins(guard, must_lead=may_lead) or changed
        # Somebody else's unread edit is no reason for a reload of ours.
        if changed or any(map(paths.is_ours, sshd.unread_files())):
            sshd.bring_into_force(guard)


def apply(guard: Guarded, request: dict[str, Any]) -> None:
    if request["policy"]["ssh_mfa_console"] and not has_u2f(guard.host):
        guard.run.ask_for(["pam_u2f"])
        if not guard.run.check_mode:
            return
    sshd = ManagedSshd(guard.host)
    if sshd.is_present():
        _enforce(guard, sshd, request)
    else:
        guard.run.note("left_out", request["step"], "sshd is not installed")
    guard.run.record_deferred(ROLE)

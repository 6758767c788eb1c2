"""Putting the firewall in force, and taking it away."""

from __future__ import annotations

import shlex
from typing import Any

from ..._core import systemd
from ..._core.enforcement import Refused
from ..._core.guard.transaction import Guarded
from ..._core.text import some
from . import foresight, state
from .evidence import Plan
from .plan import admits, rules_text, takes_from_jobs

ROLE = "host_firewall"
CHECKS = ["firewall.in_force", "firewall.at_boot"]
CLEAR = f"table {state.TABLE}\ndelete table {state.TABLE}\n"


def prepare_undo(guard: Guarded, listed: str | None) -> None:
    """The revert puts back what the kernel had, which need not be what the old file said."""
    if not systemd.is_active(guard.host, state.UNIT):
        guard.after_undoing(f"systemctl stop {state.UNIT}; systemctl reset-failed {state.UNIT}")
    snapshot, clear = (f"printf %s {shlex.quote(CLEAR + text)} | nft --file -" for text in (listed or "", ""))
    # nft cannot always load what it has listed, and the rules that failed their proof must go in any case.
    guard.after_undoing(f"{snapshot} || nft --file {state.RULES} || {clear} || failed=1")


def _refuse_foreseen(guard: Guarded, plan: Plan, request: dict[str, Any]) -> None:
    host, login = guard.host, request["login"]
    if login and not admits(plan, *login) and not foresight.is_reached_inside(host, plan, login[0]):
        raise Refused(
            f"Ansible connects from {login[0]} to port {login[1]}, which the rules would shut out, so nothing was changed. "
            "Add them to host_firewall_admin_networks and host_firewall_admin_ports."
        )
    if who := foresight.shut_out_of_ssh(host, plan, request["break_glass_sources"], login and login[1]):
        raise Refused(
            f"The rules would keep {who}, so nothing was changed. "
            "Put that right in host_firewall_admin_networks and host_firewall_admin_ports."
        )
    if cut := foresight.lost_servers(host, plan, [*request["servers"], *foresight.directory_servers(host)]):
        raise Refused(
            f"The outbound limit would cut off {some(cut)}, so nothing was changed. Add it to host_firewall_outbound."
        )


def _write_boot_files(guard: Guarded, rules: str) -> None:
    host = guard.host
    guard.write(state.RULES, rules)
    guard.put(state.UNIT_FILE)
    guard.put(state.NFTABLES_DROP_IN)
    # By link, since `systemctl enable` reloads systemd.
    if not host.exists(state.UNIT_LINK):
        link = host.path(state.UNIT_LINK)
        script = 'mkdir -p "${1%/*}" && ln -sfn "$0" "$1"'
        guard.command(
            ["sh", "-c", script, state.UNIT_FILE, link], shlex.join(["rm", "-f", link]), f"enable {state.UNIT}"
        )


def _enforce(guard: Guarded, request: dict[str, Any]) -> None:
    run, host = guard.run, guard.host
    plan: Plan = request["plan"]
    plan["site_bridges"] = state.site_bridges(host)
    rules = rules_text(run.files[state.RULES]["text"], plan["site_bridges"])
    checks = CHECKS + ["firewall.outbound"] * (plan["outbound"] is not None)
    # A dry run goes on, to show the rules.
    if not host.which("nft") and not (run.ask_for(["nft"], checks) and run.check_mode):
        return
    if not systemd.is_running(host):
        # In an image build, the kernel is the builder's.
        _write_boot_files(guard, rules)
        run.note("left_out", "load the firewall", "systemd is not running; it will load the rules at boot")
        return
    # Only in check mode can nft still be missing.
    listed, record = state.listing(host) if host.which("nft") else None, state.read_record(host)
    standing = state.standing(host, listed, record)
    loaded = record["plan"] if record and standing in ("as loaded", "not comparable") else None
    is_current = standing == "as loaded" and loaded == plan and host.read(state.RULES) == rules
    if not is_current:
        _refuse_foreseen(guard, plan, request)
        for warning in foresight.warnings(host, plan):
            run.note("warning", request["step"], warning)
        # Jobs that began under other rules than ours, or none, may rely on what those let through.
        if not loaded or takes_from_jobs(loaded, plan):
            step = "narrow the firewall" if loaded else "turn the firewall on"
            if not run.may_disrupt(step, checks):
                return
    prepare_undo(guard, listed)
    _write_boot_files(guard, rules)
    if not is_current:
        guard.command(["nft", "--file", host.path(state.RULES)], ":", f"load the table {state.TABLE}")
        if not run.check_mode:
            guard.write(state.RECORD, state.render_record(host, plan), 0o644, show=False)
    if not systemd.is_active(host, state.UNIT):
        guard.command(["systemctl", "start", state.UNIT], ":", f"start {state.UNIT}")
    step = "reload systemd, so that nftables.service keeps the firewall"
    if state.nftables_lacks_drop_in(host) and run.may_reload_systemd(step, ["firewall.at_boot"]):
        run.run(["systemctl", "daemon-reload"])


def _remove(guard: Guarded) -> None:
    """It only opens, so it needs neither an idle host nor a proof."""
    run, host = guard.run, guard.host
    run.remove(state.UNIT_LINK)
    if systemd.is_active(host, state.UNIT):
        run.run(["systemctl", "stop", state.UNIT])
    if systemd.is_running(host) and host.which("nft") and not run.check_mode and state.listing(host):
        run.run(["nft", "delete", "table", *state.TABLE.split()])
    for path in (state.NFTABLES_DROP_IN, state.UNIT_FILE, state.RULES, state.RECORD):
        run.remove(path)


def apply(guard: Guarded, request: dict[str, Any]) -> None:
    if request["plan"]:
        _enforce(guard, request)
    else:
        _remove(guard)
    guard.run.record_deferred(ROLE)

"""Unloading the audit rules, and giving auditd its earlier settings. It goes on running, and no log is lost."""

from __future__ import annotations

from ..._core import auditd
from ..._core.undo.originals import FILE
from ..._core.undo.undoing import Role, Undoing
from . import enforce

FILES = (enforce.LOCK_FILE, auditd.RULES_FILE, enforce.TOLERANCE_FILE)


def _undo_config(undo: Undoing) -> None:
    run, host, path = undo.run, undo.host, undo.host.real_path(auditd.CONFIG)
    now, state = host.read(path) or "", undo.earlier_file(path)
    if path not in undo.names(FILE) and not undo.was_begun:
        undo.stays(f"the log settings in {auditd.CONFIG}", "no earlier value is on record. Release 0.1.0 kept none")
    is_due = bool(state and state["text"] != now)
    if state and is_due:
        current, earlier = auditd.parse_config(now), auditd.parse_config(state["text"])
        # With a lower num_logs, auditd deletes the logs beyond it.
        may_delete = auditd.is_bounded(earlier) and auditd.bounds(earlier) != auditd.bounds(current)
        if may_delete and (kept := enforce.set_logs_aside(run, current["log_file"])):
            undo.stays(kept, "it has the audit logs up to now, which auditd's earlier bounds could delete")
        undo.put_file(path, state)
    is_unread = is_due or (undo.was_begun and path in undo.names(FILE) and not auditd.config_is_loaded(host))
    if is_unread and auditd.daemon(host) and enforce.may_restart(run):
        enforce.restart(run)


def _undo(undo: Undoing) -> None:
    run, host = undo.run, undo.host
    undo.remove(FILES)
    if host.is_container() or not host.which("auditctl"):
        return
    # Without --load, which would drop rules that others have added by hand.
    run.run(["augenrules"])
    _undo_config(undo)
    status, ours = auditd.kernel_status(host), enforce.own_rules(auditd.loaded_rules(host))
    if status["enabled"] == auditd.IMMUTABLE:
        if ours:
            run.defer("unload the audit rules", "they are immutable until the next reboot")
        return
    for rule in ours:
        enforce.unload(run, rule)
    # Last, since at failure mode 2 a record that is lost in auditd's restart halts the host.
    for name, flag in enforce.CONTROLS.items():
        if name in status and (earlier := undo.earlier("kernel", name, status[name])) != status[name]:
            run.run(["auditctl", flag, str(earlier)])


ROLE = Role(FILES, _undo)

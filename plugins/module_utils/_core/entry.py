"""How every private module starts and ends. The controller's half is plugin_utils/_ansible/role.py."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from . import system
from .enforcement import Enforcement, Refused
from .host import Host, Unreadable

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

Work = Callable[[Enforcement, Any], "Mapping[str, Any] | None"]
WRITTEN_FOLDERS = ("/etc", "/var/lib")
LEAST_FREE_MIB = 16


def refuse_unfit(host: Host, accepted_platforms: Collection[str] = ()) -> None:
    release = system.release(host)
    if why := system.why_unsupported(release, accepted_platforms):
        consent = f" To harden it all the same, add {system.platform(release)} to gpusec_accept_platforms."
        raise Refused(why + consent * bool(system.family(host)))
    if os.geteuid():
        raise Refused("The roles need root. Run them with `become: true`.")
    for folder in WRITTEN_FOLDERS:
        room = os.statvfs(host.path(folder))
        if room.f_bfree * room.f_frsize < LEAST_FREE_MIB << 20 or (room.f_files and not room.f_ffree):
            raise Refused(
                f"The disk is full: {folder} needs {LEAST_FREE_MIB} MiB free, or a change could stop half-way."
            )


def prepared(host: Host, sent: Mapping[str, Any], check_mode: bool = False) -> Enforcement:
    run = Enforcement(host, check_mode, sent["disruption"], sent["busy_ignore"])
    run.site_has_drained, run.files = sent["site_has_drained"], sent["files"]
    run.role = sent.get("role", "")
    run.packages = sent["packages"] and sent["packages"].get(system.family(host), {})
    return run


def conclude(
    module: AnsibleModule, run: Enforcement, work: Callable[[], Mapping[str, Any] | None], with_diff: bool
) -> None:
    """Do the work and exit with what it changed, also when it stops part-way."""
    # A dropped connection must not end the module between a change and its rollback.
    signal.signal(signal.SIGHUP, lambda *_args: None)
    try:
        result = dict(work() or {})
    except (Refused, Unreadable, OSError) as error:
        result = {"failed": True, "msg": str(error)}
    result.update(changed=bool(run.changes), changes=run.changes, gpusec_notes=run.notes)
    if with_diff:
        result["diff"] = run.diffs
    if result.get("failed"):
        module.fail_json(**result)
    module.exit_json(**result)


def enforce(module: AnsibleModule, work: Work) -> None:
    sent = json.loads(module.params["request"])
    module.no_log_values.update(sent["masked"])
    run = prepared(Host(timeout=60), sent, module.check_mode)

    def on_fit_host() -> dict[str, Any]:
        if sent["needs_fit_host"]:
            refuse_unfit(run.host, sent["accepted_platforms"])
        return {**(work(run, sent["settings"]) or {}), "install": run.to_install}

    conclude(module, run, on_fit_host, sent["diff"])

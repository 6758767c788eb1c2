"""What must hold before a job of AWX touches a host."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..plugin_utils._ansible import lasting
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.gpusec import awx_project, publish
from ..plugin_utils._core.user_files import located


def _problem(args: dict[str, Any], task_vars: dict[str, Any]) -> str | None:
    if awx_project.PROBLEM in task_vars:
        return f"The project's inventory {task_vars[awx_project.PROBLEM]}. Correct it in git, or site_inventory_path."
    if awx_project.DIGEST not in task_vars:
        return (
            "This job would take its policy from AWX's copy of the inventory, and not from git. Put the ansible.cfg of "
            "awx/project at the root of the project, and apply awx/configure.yml again."
        )
    if args.get("records") and (cause := lasting.why_fleeting(Path(args["records"]))):
        return f"site_records_dir ({args['records']}) {cause}. Mount lasting storage there, or name another folder."
    if args.get("table") and (cause := lasting.why_fleeting(located(args["table"]).parent)):
        return f"The folder of gpusec_advisories_file {cause}, so the audit would not get the table. Put it in site_records_dir."
    if args.get("approved") and (
        cause := awx_project.why_not_approved(task_vars, publish.earlier_summaries(task_vars))
    ):
        return f"{cause} Launch the workflow again."
    return None


class ActionModule(PolicyAction):
    _requires_connection = False
    _VALID_ARGS = frozenset(("records", "table", "approved"))

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        problem = _problem(self._task.args, task_vars)
        return {"failed": True, "msg": problem} if problem else {}

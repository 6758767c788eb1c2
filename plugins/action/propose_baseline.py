"""Write a baseline from the run's evidence, into its report folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils._core.text import some
from ..plugin_utils._ansible.action import PolicyAction
from ..plugin_utils._areas.gpu_firmware import baseline
from ..plugin_utils._areas.gpu_firmware.proposal import propose
from ..plugin_utils._evidence import evidence

FILE_NAME = "proposed-baseline.yml"
MOST_REMARKS = 20


class ActionModule(PolicyAction):
    _requires_connection = False

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        run = self.join_run(self.policy(task_vars))
        target = run.folder / FILE_NAME
        records, files, silent = {}, set(), []
        for host in task_vars["ansible_play_hosts_all"]:
            record = evidence.load_from_run(run.folder, host, run.id)
            # Only the GPUs are kept, since a large fleet's evidence is large.
            records[host] = (
                {"probes": {"gpus": dict.get(record["probes"], "gpus")}} if record and record["probes"] else None
            )
            if record and record["policy"]["gpu_firmware_baseline"]:
                files.add(record["policy"]["gpu_firmware_baseline"]["file"])
            if record and record["error"]:
                silent.append(f"{host}: {record['error']}")
        if len(files) > 1:
            return {
                "failed": True,
                "msg": f"These hosts have different baselines: {some(sorted(files))}. Run it once for each.",
            }
        if any(Path(file).resolve() == target.resolve() for file in files):
            return {
                "failed": True,
                "msg": f"{target} is the baseline in force. Move it, so that no proposal replaces it unreviewed.",
            }
        proposal = propose(records, baseline.load(Path(files.pop())) if files else {"models": {}, "hosts": {}})
        if not proposal.gpu_count:
            return {
                "failed": True,
                "msg": f"No host showed a GPU, so there is nothing to propose. {some(silent, 3)}".strip(),
            }
        run.write(FILE_NAME, proposal.text.encode())
        shown = [f"  {ascii(remark)[1:-1]}" for remark in proposal.remarks[:MOST_REMARKS]]
        self._display.display(
            "\n".join(
                [
                    f"\n{proposal.gpu_count} GPUs; {len(proposal.remarks)} lines marked REVIEW",
                    *shown,
                    f"Baseline: {target}",
                    "To approve it, review it, keep it with the inventory, and name it in gpu_firmware_baseline.",
                ]
            )
        )
        return {"file": str(target), "gpus": proposal.gpu_count, "to_review": len(proposal.remarks)}

"""What the action plugins that read and write evidence share."""

from __future__ import annotations

from typing import Any

from .._core.errors import Invalid
from .action import MOST_PROBLEMS, PolicyAction


class EvidenceAction(PolicyAction):
    """Runs on the controller. What it refuses is seldom the policy, so its message does not say that."""

    _requires_connection = False

    def work(self, task_vars: dict[str, Any], policy: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def act(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        policy = self.policy(task_vars)
        try:
            return self.work(task_vars, policy)
        except Invalid as error:
            more = len(error.problems) - MOST_PROBLEMS
            return {
                "failed": True,
                "msg": "\n".join(error.problems[:MOST_PROBLEMS] + [f"And {more} more."] * (more > 0)),
            }
        except OSError as error:
            return {"failed": True, "msg": f"The controller could not read or write a file: {error}"}

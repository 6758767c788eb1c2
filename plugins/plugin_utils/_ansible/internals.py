"""All that touches ansible-core beyond what it documents for plugins. A new release can break this file first."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.vars import load_extra_vars

from .._core.collection import ROOT
from .packed_modules import PackedModules


def shared_by_forks(name: str) -> Path:
    """A place in the folder that Ansible makes for one ansible-playbook process, and removes at the end."""
    return Path(constants.DEFAULT_LOCAL_TMP) / name  # type: ignore[attr-defined]


def packed_modules() -> PackedModules:
    of_ansible = Path(constants.__file__).parent
    sources = [
        ROOT / "plugins/modules",
        ROOT / "plugins/module_utils",
        of_ansible / "module_utils",
        of_ansible / "executor",
    ]
    kept = Path(constants.ANSIBLE_HOME, "gpusec-packed-modules")  # type: ignore[attr-defined]
    return PackedModules(shared_by_forks("ansiballz_cache"), kept, sources)


def play_id(action: ActionBase) -> str:
    return str(action._task.get_play()._uuid)


def extra_vars(loader: Any) -> dict[str, Any]:
    return dict(load_extra_vars(loader))


def words_left_over(loader: Any) -> str:
    """Those of the last `-e 'a=b c'` that had any which belong to no variable."""
    return str(extra_vars(loader).get("_raw_params", ""))


def variables_of(action: ActionBase, task_vars: dict[str, Any], host: str) -> dict[str, Any]:
    """Another host's variables, not yet templated. A task for that host would give the same, at the cost of a fork."""
    return {
        **task_vars["hostvars"].raw_get(host),
        **action._task.get_play().get_vars(),
        **load_extra_vars(action._loader),
        "hostvars": task_vars["hostvars"],
    }


def is_pipelined(action: ActionBase) -> bool:
    return bool(action._is_pipelining_enabled("new"))


def shell(action: ActionBase) -> Any:
    """The connection's shell plugin, which holds the task's temporary folder on the host."""
    return action._connection._shell


def remove_remote_folder(action: ActionBase) -> None:
    action._remove_tmp_path(shell(action).tmpdir)


def run_action(caller: ActionBase, name: str, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
    task, loaders = caller._task.copy(), caller._shared_loader_obj
    task.action, task.args = name, arguments
    action = loaders.action_loader.get(
        name, task, caller._connection, caller._play_context, caller._loader, caller._templar, loaders
    )
    return dict(action.run(task_vars=task_vars))

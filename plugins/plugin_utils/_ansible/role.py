"""The action of a role's task. The host's half is module_utils/_core/entry.py."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._core.enforcement import BUSY, NEVER
from ...module_utils._core.system import FAMILIES
from .._policy import roles, templates
from . import internals
from .action import PolicyAction

# `upgrade` sets it for the roles that it runs, once the site's own commands have shown the node drained.
SITE_HAS_DRAINED = "__gpusec_site_has_drained"
LISTS = ("changes", "gpusec_notes", "diff")
OUTCOME = ("changed", "changes", "gpusec_notes")
NEVER_UNDONE = ("luks", "gpu_firmware")
Result = dict[str, Any]


def own_settings(role: str, policy: Mapping[str, Any]) -> dict[str, Any]:
    """The role's variables, without its name in front."""
    return {
        name.removeprefix(f"{role}_"): policy[name] for name in roles.specification(role)["options"] if name in policy
    }


def _for_family(package: Mapping[str, Any], family: str) -> dict[str, Any]:
    names = package[family]
    return {
        "names": [names] if isinstance(names, str) else list(names),
        "has_service": package.get("has_service", True),
        "with_recommends": family != "debian" or package.get("debian_recommends", True),
    }


def envelope(
    role: str, task: Mapping[str, Any], policy: Mapping[str, Any], values: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What a module gets besides its settings: the gate, and the task's files and packages."""
    known = {**policy, **(values or {})}
    packages = task.get("packages", {})
    return {
        "disruption": policy["gpusec_disruption"],
        "busy_ignore": policy["gpusec_busy_ignore"],
        "site_has_drained": False,
        "files": {
            file.get("dest", file["src"]): {
                "text": templates.render(role, file["src"], known),
                "mode": file.get("mode", "0644"),
            }
            for file in task.get("files", ())
        },
        "packages": {
            family: {need: _for_family(package, family) for need, package in packages.items()}
            for family in FAMILIES.values()
        },
    }


def joined(earlier: Result, later: Result) -> Result:
    """One result for a task that called a host several times."""
    lists = {
        key: [*earlier.get(key, ()), *(each for each in later.get(key, ()) if each not in earlier.get(key, ()))]
        for key in LISTS
    }
    return {**later, **lists, "changed": bool(earlier.get("changed") or later.get("changed"))}


class RoleAction(PolicyAction):
    """Validates the role's variables, renders the task's `files`, calls the module, and installs the `packages` that it asks for."""

    _VALID_ARGS = frozenset(("step", "given", "only_if", "certificate_if", "files", "packages"))
    ROLE = ""
    # The whole policy costs several times one role's.
    READS_ROSTER = False
    # False for work that must go on with a full disk, or on a system that the roles do not know.
    NEEDS_FIT_HOST = True
    # As a task's `files`, for every call. Their templates are the fleet-wide role's.
    SHARED_FILES: Sequence[Mapping[str, str]] = ()
    values: dict[str, Any]
    with_secrets: dict[str, Any]

    @property
    def step(self) -> str:
        return str(self._task.args.get("step", "apply"))

    @property
    def given(self) -> Mapping[str, Any]:
        return dict(self._task.args.get("given", {}))

    @property
    def keeps_originals(self) -> bool:
        """Whether the host records what this task replaces, for `undo`."""
        return not self.ROLE.startswith(roles.FLEET_ROLE) and self.ROLE not in NEVER_UNDONE

    def defaulted(self) -> list[str]:
        """The role's settings that the site has not set."""
        defaults = roles.defaults(self.ROLE)
        unset = {name: value for name, value in defaults.items() if self.variables.get(name, value) == value}
        return list(own_settings(self.ROLE, unset))

    def apply(self) -> Result:
        return self.call(own_settings(self.ROLE, self.values))

    def act(self, task_vars: dict[str, Any]) -> Result:
        result = self._if_wanted(task_vars)
        for note in result.get("gpusec_notes") or ():
            if note["reason"] == NEVER and self.memory.get("is_undrained"):
                note["reason"] = f"{BUSY}: it is not drained"
        # `upgrade` goes by what each task of a role last did.
        name, outcome = f"outcomes of {self.ROLE}", {key: result.get(key) for key in OUTCOME}
        self.memory.set(name, {**self.memory.get(name, {}), f"{self.step} {self._task.name}": outcome})
        return result

    def _if_wanted(self, task_vars: dict[str, Any]) -> Result:
        only_if = self._task.args.get("only_if")
        policy = self.resolved(task_vars, self.ROLE if only_if or not self.READS_ROSTER else None)
        self.values = policy.values
        if only_if and not any(policy.values[name] for name in only_if):
            return {"is_wanted": False, **self.forget_deferred()}
        if only_if and self.READS_ROSTER:
            policy = self.resolved(task_vars)
        self.values, self.with_secrets = policy.values, policy.with_secrets
        if not any(self.values[name] for name in self._task.args.get("certificate_if", ())):
            return {"is_wanted": True, **self.apply()}
        certified = internals.run_action(self, "gpusec.hardening.gpusec_tls", {}, task_vars)
        return {"is_wanted": True, **(certified if certified.get("failed") else joined(certified, self.apply()))}

    def forget_deferred(self) -> Result:
        """For a role that has no input any more. In `harden` the first contact has told whether there is anything to forget."""
        if self.ROLE not in self.memory.get("deferring", [self.ROLE]):
            return {}
        return self.send({"forget": self.ROLE}, module="survey")

    def send(
        self, settings: Any, module: str = "", masked: Sequence[str] = (), values: Mapping[str, Any] | None = None
    ) -> Result:
        """One call. The task's own module gets its files, whose templates see `values` too. `masked` is hidden in the result."""
        task = {} if module else self._task.args
        listed = {**task, "files": [*task.get("files", ()), *self.SHARED_FILES]}
        request = {
            **envelope(self.ROLE, listed, self.values, values),
            "site_has_drained": self._templar.template(self.variables.get(SITE_HAS_DRAINED, False)) is True,
            "role": self.ROLE if self.keeps_originals and not module else "",
            "needs_fit_host": self.NEEDS_FIT_HOST,
            "accepted_platforms": self.values["gpusec_accept_platforms"],
            "diff": bool(self._task.diff),
            "masked": list(filter(None, masked)),
            "settings": settings,
        }
        name = f"gpusec.hardening.{module}" if module else None
        result = dict(self._execute_module(name, {"request": json.dumps(request)}, task_vars=self.variables))
        result.pop("invocation", None)
        return self.with_system_named(result)

    def call(self, settings: Any, masked: Sequence[str] = (), values: Mapping[str, Any] | None = None) -> Result:
        """Call the task's module, and again after each install that it asks for."""
        total: Result = {}
        installed: list[Any] = []
        while True:
            total = joined(total, self.send(settings, masked=masked, values=values))
            wanted = total.pop("install", None)
            if not wanted:
                return total
            if wanted in installed:
                names = ", ".join(str(name) for each in wanted for name in each["names"])
                return {
                    **total,
                    "failed": True,
                    "msg": f"{names} is installed, but its program is missing. Reinstall it.",
                }
            installed.append(wanted)
            done = self.send({"packages": wanted}, module="install_packages")
            total = joined(total, {**total, **done})
            total.pop("install", None)
            if total.get("failed") or self._task.check_mode:
                return total

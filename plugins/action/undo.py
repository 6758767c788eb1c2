"""Take roles off a host. The step `plan` refuses what must not be done, before any change."""

from __future__ import annotations

from typing import Any

from ..module_utils._undo import ROLES
from ..plugin_utils._ansible import last_words
from ..plugin_utils._ansible.action import cause_of
from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._ansible.role import Result
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._policy.roles import FLEET_ROLE
from ..plugin_utils._policy.values import convert, nearest

CLEAN_UP = "clean-up"
NOTES = {"deferred": "waits", "left_out": "stays", "warning": "warning"}


def named_roles(given: Any) -> list[str]:
    """In the order in which they go."""
    listed = given.split(",") if isinstance(given, str) else convert("gpusec_undo", given or [], {"type": "list"})
    names = [name for each in listed if (name := str(each).strip())]
    if unknown := [name for name in names if name not in (*ROLES, "all")]:
        raise Invalid(
            f"gpusec_undo names {unknown[0][:60]!r}, which is no role. Did you mean {nearest(unknown[0], ROLES)}? "
            f"It takes all, or some of {', '.join(sorted(ROLES))}."
        )
    return [name for name in ROLES if name in names or "all" in names]


def _waits(result: Result) -> bool:
    return any(note["kind"] == "deferred" for note in result.get("gpusec_notes", ()))


def _cause(result: Result) -> str:
    return cause_of(result) if "module_stderr" in result else str(result.get("msg"))


class ActionModule(GuardedAction):
    ROLE = FLEET_ROLE

    def _request(self, stage: str, **more: Any) -> dict[str, Any]:
        consent = convert("gpusec_undo_accept_shut_out", self.given["accept_shut_out"], {"type": "bool"})
        return {"stage": stage, "accepts_shut_out": consent, **more}

    def _plan(self, named: list[str]) -> Result:
        said = self.call(self._request("plan", roles=named))
        if said.get("failed"):
            return {"failed": True, "msg": f"Nothing was undone. {_cause(said)}"}
        plan = {name: [role for role in ROLES if role in said[name]] for name in ("present", "due")}
        plan["due"] = [role for role in plan["due"] if role in named]
        self.memory.set("undo", {**plan, "peers": list(map(str, said.get("peers", ())))})
        return {"has_mesh": "cluster_encryption" in plan["due"], "peers": self.memory.get("undo")["peers"]}

    def _lines(self, name: str, result: Result) -> list[str]:
        is_dry, notes = self._task.check_mode, result.get("gpusec_notes", ())
        if result.get("failed"):
            outcome = f"FAILED. {_cause(result)}"
        elif _waits(result):
            outcome = "partly undone" if result.get("is_gone") else "not undone yet"
        elif result.get("changed") or name in self.memory.get("undo")["present"]:
            outcome = "would be undone" if is_dry else "undone"
        else:
            outcome = "nothing to undo"
        if name == CLEAN_UP and not result.get("failed"):
            outcome = outcome.replace("undone", "done")
        changes = dict.fromkeys(result.get("changes", ()) if is_dry or self._task.diff else ())
        details = [*changes, *(f"{NOTES[note['kind']]}: {note['step']}: {note['reason']}" for note in notes)]
        is_silent = outcome == "nothing to undo" and not details
        return [] if is_silent else [f"{name}: {outcome}", *(f"  {each}" for each in details)]

    def _take_off(self, due: list[str], present: list[str], absent_peers: list[str]) -> Result:
        results: dict[str, Result] = {}
        for name in due:
            gone = [each for each, result in results.items() if result.get("is_gone") and not result.get("failed")]
            request = self._request("role", role=name, gone=gone, absent_peers=absent_peers)
            results[name] = (
                self.apply_guarded(f"undo {name}", request) if ROLES[name].is_guarded else self.call(request)
            )
            # The guard's rollback is still to come, and would run in the middle of a later role.
            if results[name].get("is_unsettled"):
                break
        else:
            done = [name for name, result in results.items() if not result.get("failed") and not _waits(result)]
            results[CLEAN_UP] = self.call(self._request("finish", done=done))
        lines = [line for name, result in results.items() for line in self._lines(name, result)]
        lines += [f"{name}: not tried, since the guard has yet to roll back" for name in due if name not in results]
        lines += [f"{name}: stays, since {ROLES[name].never}" for name in present if ROLES[name].never]
        is_changed = any(result.get("changed") for result in results.values())
        if any(map(_waits, results.values())):
            lines.append("Run the same command again to finish what waits.")
        if is_changed and not self._task.check_mode:
            lines.append(
                "The next harden applies these roles again, unless the inventory or --skip-tags leaves them out."
            )
        last_words.say_of_host(self.variables["inventory_hostname"], lines or ["There is nothing to undo."])
        return {
            "changed": is_changed,
            "diff": [diff for result in results.values() for diff in result.get("diff", ())],
            "failures": [name for name, result in results.items() if result.get("failed")],
        }

    def apply(self) -> Result:
        named = named_roles(self.given["roles"])
        if self.step == "plan":
            return self._plan(named)
        plan = self.memory.get("undo")
        if named:
            absent_peers = sorted({*plan["peers"]} - {*self.given["hosts"]})
            return self._take_off(plan["due"], [name for name in named if name in plan["present"]], absent_peers)
        possible = [name for name in plan["present"] if not ROLES[name].never]
        lines = [f"Can be undone: {', '.join(possible)}." if possible else "This host has no role to undo."]
        lines.append("Nothing was changed. Add -e gpusec_undo=ROLE,ROLE or -e gpusec_undo=all.")
        last_words.say_of_host(self.variables["inventory_hostname"], lines)
        return {"failures": []}

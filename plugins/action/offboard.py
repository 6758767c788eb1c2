"""Remove a person or a lost token: first their access, under the guard, and then their logins."""

from __future__ import annotations

import re

from ..module_utils._core.processes import is_system_account
from ..plugin_utils._ansible.guard import GuardedAction
from ..plugin_utils._ansible.role import Result, joined
from ..plugin_utils._core.errors import Invalid
from ..plugin_utils._policy import credentials, lockout, roster
from ..plugin_utils._policy.values import convert

# A directory's names are freer than the roster's. sudo would take one in capitals for an alias.
ANY_ACCOUNT = re.compile(r"(?![A-Z][A-Z0-9_]*$)[A-Za-z_][\w.@-]{0,127}", re.ASCII)


class ActionModule(GuardedAction):
    # A leaver must go from a host whose disk is nearly full too.
    ROLE, READS_ROSTER, NEEDS_FIT_HOST = "gpu_access", True, False
    _VALID_ARGS = frozenset(("person", "key", "owner", "undo", "uid"))
    # Undoing the role must not undo this.
    keeps_originals = False

    def _target(self) -> tuple[str, str, bool]:
        person, key = (convert(f"gpusec_offboard_{name}", self._task.args.get(name), {}) for name in ("person", "key"))
        undo = convert("gpusec_offboard_undo", self._task.args.get("undo", False), {"type": "bool"})
        if bool(person) == bool(key):
            raise Invalid("Give either -e gpusec_offboard_person=NAME or -e gpusec_offboard_key=SHA256:FINGERPRINT.")
        if person and not ANY_ACCOUNT.fullmatch(person):
            raise Invalid(f"gpusec_offboard_person is {person[:40]!r}, which is not an account's name.")
        if undo and key:
            raise Invalid("A key stays revoked. gpusec_offboard_undo is for a person, who then needs a new key.")
        return person, key and credentials.fingerprint(key, "gpusec_offboard_key"), undo

    def _uid(self, person: str) -> int | None:
        given = self._task.args.get("uid", "")
        uid = None if given == "" else convert("gpusec_offboard_uid", given, {"type": "int"})
        if uid is not None and (not person or is_system_account(uid)):
            raise Invalid("gpusec_offboard_uid goes with gpusec_offboard_person, and must be a person's: 1000 or more.")
        return uid

    def apply(self) -> Result:
        (person, fingerprint, undo), policy = self._target(), self.values
        held = {each["name"]: [key["fingerprint"] for key in each["keys"]] for each in roster.accounts(policy)}
        if person and not undo and person == self.login().account:
            raise Invalid(f"{person} is the account that Ansible connects as. Connect as another.")
        holders = [name for name, keys in held.items() if fingerprint in keys]
        named = convert("gpusec_offboard_owner", self._task.args.get("owner"), {"type": "list"})
        request = {
            "person": person,
            "fingerprint": fingerprint,
            "undo": undo,
            "uid": self._uid(person),
            "is_in_roster": person in held,
            "roster_keys": held.get(person, []),
            "admins": lockout.usable_admins(policy, self.today),
            "entrants": lockout.entrants(policy),
            "holders": holders,
            "named_owners": named,
            "console_keys": {
                each["name"]: each["console_keys"]
                for each in roster.accounts(policy)
                if each["name"] in (person, *holders, *named)
            },
        }
        result = self.apply_guarded(f"offboard {person or fingerprint}", request)
        if result.get("failed"):
            return result
        if undo:
            return {**result, "is_known": True}
        # sshd does not say which key a login used, so all of its owner's end. Ansible's own are spared.
        owners = {*result.get("owners", ()), *holders, *named}
        # A job's connections between nodes never used the token.
        spared = [] if person else policy["ssh_mfa_cluster_networks"]
        accounts = [person] if person else sorted(owners - {self.login().account})
        ending = {"accounts": accounts, "uid": request["uid"], "is_leaving": bool(person), "spared_networks": spared}
        ended = self.send(ending, "end_logins")
        is_known = bool(result["has_account"] or owners or request["uid"] or ended.get("cancelled_jobs"))
        return {**joined(result, {**result, **ended}), "is_known": is_known}

"""A host's policy: its variables over the roles' defaults, validated as a whole."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ansible import template
from ansible.errors import AnsibleError

from ...module_utils._core.text import some
from .. import _registry
from .._core.errors import Invalid
from . import commands, limits, roles, roster
from .values import Partly, convert, nearest, without_secrets

# Names under our prefix that are no role's option.
OTHER_NAMES = (
    "gpusec_hosts",
    "gpusec_gpus",
    "gpusec_machine",
    "gpusec_upgrade_batch",
    "gpusec_offboard_person",
    "gpusec_offboard_key",
    "gpusec_offboard_owner",
    "gpusec_offboard_undo",
    "gpusec_offboard_uid",
    "gpusec_undo",
    "gpusec_undo_accept_shut_out",
)
# Ansible lets a fact override even these, which choose a host's certificate, evidence, escrow and waivers.
IDENTITY = ("inventory_hostname", "inventory_hostname_short", "inventory_dir", "inventory_file", "group_names")
# How `upgrade` sets a variable for the roles that it runs, whatever precedence the site gave it.
OVERRIDES = "__gpusec_overrides"
Rule = Callable[[dict[str, Any]], Iterable[str]]


class Policy(NamedTuple):
    # Without secrets, so it is safe to print and to store.
    values: dict[str, Any]
    warnings: list[str]
    with_secrets: dict[str, Any]


def _trusted(default: Any) -> Any:
    """From ansible-core 2.19, only marked strings are templates."""
    trust = getattr(template, "trust_as_template", None)
    return trust(default) if trust and isinstance(default, str) else default


def _is_literal(value: Any) -> bool:
    """Whether templating would change nothing in it. A vaulted value is of none of these types."""
    if isinstance(value, str):
        return "{" not in value and not value.startswith("#jinja2:")
    if isinstance(value, (list, dict)):
        return all(map(_is_literal, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, (int, datetime.date))


def _evaluated(name: str, value: Any, default: Any, templar: Any, known: dict[str, Any]) -> Any:
    """Templating is most of what a policy costs, and most variables are at their defaults, of which many are alike."""
    if type(value) in (bool, int) or (isinstance(value, (str, list, dict)) and not value):
        return value
    if name in roster.VARIABLES and isinstance(value, list):
        # Of thousands of entries, few hold a template.
        return [each for entry in value for each in ([entry] if _is_literal(entry) else templar.template([entry]))]
    if not isinstance(value, str) or value != default:
        return templar.template(value)
    if value not in known:
        known[value] = templar.template(value) if "{" in value else value
    return known[value]


def _misspellings(variables: Mapping[str, Any], role: str, valid: list[str]) -> list[str]:
    suspects = [
        name for name in variables if isinstance(name, str) and name.startswith(f"{role}_") and name not in valid
    ]
    if suspects:
        # One role's prefix can begin another's, whose options were not read.
        valid = valid + [name for other in roles.names() if other.startswith(role) for name in roles.defaults(other)]
    return [
        f"{name} is not a variable of this collection. Did you mean {nearest(name, valid)}?"
        for name in suspects
        if name not in valid
    ]


def refuse_planted_facts(task_vars: Mapping[str, Any]) -> None:
    """Any module can return facts, and Ansible ranks them above the inventory. So a host could set its own policy."""
    facts = list(map(str, task_vars.get("ansible_facts") or ()))
    if not facts:
        return
    guarded = {*IDENTITY, *(name for role in roles.names() for name in roles.defaults(role))}
    private = tuple(f"__{role}_" for role in roles.names())
    planted = sorted(name[:80] for name in facts if name in guarded or name.startswith(private))
    if planted:
        raise Invalid(
            f"{some(planted)} came as a fact, which a host can forge. Set it in the inventory, or with set_fact and no "
            "`cacheable`. If you did not set it, clear the fact cache and treat the host as compromised."
        )


def resolve(
    task_vars: Mapping[str, Any], templar: Any, only_role: str | None = None, more: Rule | None = None
) -> Policy:
    """Raises Invalid with everything that is wrong. `only_role` leaves the roster and the other roles' variables unread."""
    refuse_planted_facts(task_vars)
    chosen = [roles.FLEET_ROLE, only_role] if only_role else roles.names()
    by_role = {role: roles.specification(role)["options"] for role in chosen}
    options = {name: spec for each in by_role.values() for name, spec in each.items()}
    defaults = {name: _trusted(value) for role in chosen for name, value in roles.defaults(role).items()}
    variables = {**defaults, **task_vars}
    variables.update(templar.template(task_vars.get(OVERRIDES, {})))
    templar = templar.copy_with_new_env(available_variables=variables)

    values: dict[str, Any] = {}
    # What could be read of the variables that were refused.
    readable: dict[str, Any] = {}
    problems: list[str] = []
    warnings: list[str] = []
    known: dict[str, Any] = {}
    for role, role_options in by_role.items():
        misspelt = _misspellings(task_vars, role, [*options, *OTHER_NAMES])
        # A site may have its own variables under a role's prefix, but `gpusec_` is ours alone.
        (problems if role == roles.FLEET_ROLE else warnings).extend(misspelt)
        for name, spec in role_options.items():
            if only_role and name in roster.VARIABLES:
                continue
            try:
                values[name] = convert(name, _evaluated(name, variables[name], defaults[name], templar, known), spec)
            except Invalid as error:
                problems += error.problems
                readable.update({name: error.value} if isinstance(error, Partly) else {})
            except AnsibleError as error:
                problems.append(f"{name} cannot be evaluated" + ("." if spec.get("no_log") else f": {error}"))
        if role == roles.FLEET_ROLE and "gpusec_profile" in values:
            known.clear()
            templar.available_variables = {**variables, "gpusec_profile": values["gpusec_profile"]}
    if not only_role:
        refused = [name for name in roster.needed() if name not in values]
        stand_ins = {name: readable.get(name) or convert(name, defaults[name], options[name]) for name in refused}
        problems += roster.normalise({**values, **stand_ins} if refused else values, is_whole=not refused)
    # Each may normalise the values in place. Variables that were refused or not read are absent.
    rules = [limits.problems, *_registry.hooks("policy", "problems").values(), *filter(None, [more])]
    problems += [problem for rule in rules for problem in rule(values)]
    if problems:
        raise Invalid(*dict.fromkeys(problems))
    for narrow in _registry.hooks("policy", "narrow_to_host").values():
        narrow(values, task_vars.get("inventory_hostname"))
    warnings += [warning for warn in _registry.hooks("policy", "warnings").values() for warning in warn(values)]
    public = commands.conceal_in(without_secrets(values, {"options": options}))
    for conceal in _registry.hooks("policy", "conceal").values():
        conceal(public)
    return Policy(public, warnings, values)

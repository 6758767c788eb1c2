"""The policies of many hosts in one process. Hosts that take all of theirs from the same groups are resolved once."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .. import _registry
from . import roles
from .resolve import refuse_planted_facts

Variables = dict[str, Any]
KEPT = 32
# A template with one of these can read a variable that it does not name, or differ each time.
OPAQUE = {"vars", "hostvars", "lookup", "query", "q", "include", "import", "random", "shuffle"}


def _words_in_templates(value: object) -> Iterator[str]:
    if isinstance(value, (Mapping, list, tuple)):
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from _words_in_templates(each)
    elif isinstance(value, str) and "{" in value:
        yield from re.findall(r"\w+", value)
    elif getattr(value, "__ENCRYPTED__", False):
        # Before ansible-core 2.19, a vaulted string may be a template.
        yield from _words_in_templates(str(value))


def _reached(variables: Variables, names: list[str]) -> set[str]:
    """These names, and each word that their templates could take for a variable."""
    reached, waiting = set(names), list(names)
    while waiting:
        new = set(_words_in_templates(variables.get(waiting.pop()))) - reached
        reached |= new
        waiting += new - OPAQUE
    return reached


class Policies:
    def __init__(self, resolve: Callable[[Variables], dict[str, Any]]) -> None:
        self.resolve = resolve
        self.prefixes = tuple(f"{mark}{role}_" for role in roles.names() for mark in ("", "__"))
        self.recent: deque[tuple[list[str], Variables, dict[str, Any]]] = deque(maxlen=KEPT)

    def of(self, variables: Variables) -> dict[str, Any]:
        names = [name for name in variables if str(name).startswith(self.prefixes)]
        refuse_planted_facts(variables)
        for their_names, inputs, shared in self.recent:
            # By identity: a value of a group's is one object, and comparing would decrypt and template.
            if their_names == names and all(variables.get(name) is value for name, value in inputs.items()):
                policy = dict(shared)
                for narrow in _registry.hooks("policy", "narrow_to_host").values():
                    narrow(policy, variables.get("inventory_hostname"))
                return policy
        policy, reached = self.resolve(variables), _reached(variables, names)
        if not reached & OPAQUE:
            self.recent.appendleft((names, {name: variables.get(name) for name in reached}, policy))
        return policy

"""gpusec_site_checks: bringing each entry to one form, or saying all that is wrong with it."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._core.errors import Invalid
from ..._judge.base import SEVERITIES
from ..._policy.values import nearest
from . import fields

VARIABLE = "gpusec_site_checks"
# Takes a field's name for messages, and its value.
Reader = Callable[[str, Any], Any]
ABOUT: dict[str, Reader] = {
    "id": fields.check_id,
    "title": fields.sentence,
    "severity": lambda name, value: fields.choice(name, value, SEVERITIES),
    "remedy": fields.sentence,
    "controls": fields.controls,
}
KINDS: dict[str, dict[str, Reader]] = {
    "file": {
        "path": fields.path,
        "max_mode": fields.mode,
        "owner": fields.account,
        "group": fields.account,
        "matches": fields.pattern,
    },
    "sysctl": {"name": fields.sysctl_name, "value": fields.sysctl_value},
    "command": {"argv": fields.argv, "matches": fields.pattern},
}
REQUIRED = ("id", "title", "severity", "remedy", "path", "name", "value", "argv")


def _read(where: str, given: object, readers: Mapping[str, Reader], found: list[str]) -> dict[str, Any]:
    """The fields that are given and sound. What is wrong with the others goes into `found`."""
    if not isinstance(given, Mapping):
        found.append(f"{where} must be a mapping, with the keys {', '.join(readers)}.")
        return {}
    # A command that was written without its `argv:` could be a key.
    strangers = (re.split(r"[^\w-]", str(key))[0][:40] for key in given if key not in readers)
    found += [f"{where}.{key} is not known. Did you mean {nearest(key, readers)}?" for key in strangers]
    read = {}
    for key, reader in readers.items():
        try:
            if given.get(key) is not None:
                read[key] = reader(f"{where}.{key}", given[key])
            elif key in REQUIRED:
                found.append(f"{where} needs `{key}`.")
            elif key in given and key != "controls":
                found.append(f"{where}.{key} is empty. Give it a value, or leave it out.")
        except Invalid as error:
            found += error.problems
    return read


def _entry(where: str, given: object, found: list[str]) -> dict[str, Any]:
    def kind(name: str, value: object) -> dict[str, Any]:
        return _read(name, value, KINDS[name.rpartition(".")[2]], found)

    entry = _read(where, given, {**ABOUT, **dict.fromkeys(KINDS, kind)}, found)
    if isinstance(given, Mapping) and len(kinds := [name for name in KINDS if name in given]) != 1:
        fix = f"has {' and '.join(kinds)}. Make a check of each." if kinds else "needs one of file, sysctl and command."
        found.append(f"{where} {fix}")
    asked = json.dumps({name: entry.get(name) for name in KINDS}, sort_keys=True)
    return {"controls": [], **entry, "question": hashlib.sha256(asked.encode()).hexdigest()[:12]}


def problems(policy: dict[str, Any]) -> Iterator[str]:
    found: list[str] = []
    if VARIABLE in policy:
        entries = []
        for index, given in enumerate(policy[VARIABLE]):
            name = str(given.get("id")) if isinstance(given, Mapping) else ""
            entries.append(_entry(f"{VARIABLE}[{name if fields.ID.fullmatch(name) else index}]", given, found))
        policy[VARIABLE] = entries
        twice = [name for name, count in Counter(each.get("id") for each in entries).items() if name and count > 1]
        found += [f"{VARIABLE} has {name} more than once. Give each check an id of its own." for name in twice]
    yield from found


def conceal(policy: dict[str, Any]) -> None:
    """A command keeps only its program, since an argument may be a secret from the vault."""
    policy[VARIABLE] = [
        {
            **each,
            "command": {**each["command"], "argv": [each["command"]["argv"][0], f"[arguments {each['question']}]"]},
        }
        if each.get("command", {}).get("argv", [])[1:]
        else each
        for each in policy[VARIABLE]
    ]

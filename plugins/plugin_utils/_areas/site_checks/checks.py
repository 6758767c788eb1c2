"""A site's own checks, made from a host's policy."""

from __future__ import annotations

import functools
import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._areas.site_checks.evidence import Answer, Evidence, Question
from ....module_utils._core.host import Unreadable
from ..._judge import controls
from ..._judge.base import SEVERITIES, SITE, Check, Policy, Verdict, failed, passed, passed_if, unknown, worst
from .fields import ID
from .policy import KINDS, VARIABLE

# A check's `file`, `sysctl` or `command`.
Wanted = Mapping[str, Any]


def _question(entry: Mapping[str, Any]) -> Question:
    if sysctl := entry.get("sysctl"):
        return {"digest": entry["question"], "sysctl": sysctl["name"], "value": sysctl["value"]}
    if file := entry.get("file"):
        return {"digest": entry["question"], "path": file["path"], "matches": file.get("matches", "")}
    command = entry["command"]
    return {"digest": entry["question"], "argv": command["argv"], "matches": command.get("matches", "")}


def secret_probe_settings(policy: Policy) -> dict[str, Any]:
    return {"questions": {entry["id"]: _question(entry) for entry in policy[VARIABLE]}}


def _dotted(wanted: Wanted) -> str:
    return str(wanted["name"]).translate(str.maketrans("./", "/."))


def _file(wanted: Wanted, answer: Answer) -> Iterator[Verdict]:
    path = wanted["path"]
    if not answer["exists"]:
        yield failed(f"{path} does not exist")
        return
    yield passed(f"{path} has mode {answer['mode']:04o}, owner {answer['owner'][0]} and group {answer['group'][0]}")
    if "max_mode" in wanted and answer["mode"] & ~int(wanted["max_mode"], 8):
        yield failed(f"{path} has mode {answer['mode']:04o}, which allows more than {wanted['max_mode']}")
    for field, (name, number) in {"owner": answer["owner"], "group": answer["group"]}.items():
        if wanted.get(field, name) not in (name, number):
            yield failed(f"the {field} of {path} is {name}, not {wanted[field]}")
    try:
        if "matches" in wanted:
            yield passed("its content matches") if answer["matches"] else failed(f"nothing in {path} matches")
    except Unreadable as error:
        yield unknown(str(error))


def _sysctl(wanted: Wanted, answer: Answer) -> Iterator[Verdict]:
    if not answer["exists"]:
        yield failed(f"the running kernel has no {_dotted(wanted)}")
    elif answer["value"] is None:
        yield passed_if(answer["matches"], f"{_dotted(wanted)} has {'the' if answer['matches'] else 'another'} value")
    else:
        yield passed_if(answer["matches"], f"{_dotted(wanted)} is {answer['value'] or 'empty'}")


def _command(wanted: Wanted, answer: Answer) -> Iterator[Verdict]:
    status = answer["status"]
    ended = f"{wanted['argv'][0]} " + (f"was ended by signal {-status}" if status < 0 else f"exited {status}")
    if status or "matches" not in wanted:
        yield passed_if(not status, ended)
    else:
        yield passed_if(
            answer["matches"], f"{ended}, and its output {'matches' if answer['matches'] else 'does not match'}"
        )


def _expected(kind: str, wanted: Wanted) -> str:
    if kind == "sysctl":
        return f"{_dotted(wanted)} is {wanted['value'] or 'empty'}."
    subject = f"{wanted['path']} exists" if kind == "file" else f"{' '.join(wanted['argv'])} exits 0"
    words = {
        "max_mode": "its mode allows no more than",
        "owner": "its owner is",
        "group": "its group is",
        "matches": "its content matches" if kind == "file" else "its output matches",
    }
    return "; ".join([subject, *(f"{words[key]} {shlex.quote(wanted[key])}" for key in words if key in wanted)]) + "."


def _check(entry: Mapping[str, Any]) -> Check:
    """Raises one of MISSHAPEN for a stored policy that no audit wrote."""
    (kind,) = entry.keys() & KINDS.keys()
    is_sound = ID.fullmatch(entry["id"]) and entry["severity"] in SEVERITIES
    if not is_sound or not all(map(controls.is_well_formed, entry["controls"])):
        raise ValueError(f"{VARIABLE} is malformed")

    def logic(probes: Evidence, _policy: Policy) -> Verdict:
        answer = probes["site_checks"].get(entry["id"])
        if answer is None or answer["question"] != entry["question"]:
            cause = "is newer than this evidence" if answer is None else "asked something else when it was collected"
            return unknown(f"the check {cause}; audit the host again")
        return worst({"file": _file, "sysctl": _sysctl, "command": _command}[kind](entry[kind], answer), "")

    return Check(
        entry["id"],
        str(entry["title"]),
        entry["severity"],
        SITE,
        expected=_expected(kind, entry[kind]),
        why=f"The site asks for it in {VARIABLE}.",
        remedy=str(entry["remedy"]),
        logic=logic,
        controls=tuple(entry["controls"]),
    )


@functools.cache
def _shared(entry: str) -> Check:
    """Hosts with the same entry have the same check, and so share its findings."""
    return _check(json.loads(entry))


def checks_of(policy: Policy) -> list[Check]:
    return [_shared(json.dumps(entry)) for entry in policy.get(VARIABLE, ())]

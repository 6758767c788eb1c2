"""What report.html holds. Each distinct result is there once, with the numbers of its hosts, so a large fleet's page stays small."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from .._judge import controls, risk
from .._judge.catalogue import CHECKS
from .._judge.findings import Finding, Findings
from .._judge.history import History, Hosts, numbers_in
from .._judge.selection import CUT_SHORT, MAY_HAVE_OTHERS, Selection
from . import commands, groups, history_files, summary

Data = dict[str, Any]
# Writes some hosts as the page reads them.
Numbering = Callable[[Iterable[str]], str]
ADVISORIES = Selection(["advisories"])
# Evidence has only examples of each image's CVEs.
IMAGES = "image.vulnerabilities"
HOST_FIELDS = (
    "groups",
    "collected_at",
    "stale",
    "answered",
    "profile",
    "data_class",
    "shared",
    "exposed",
    "access_known",
)
ONE_GPUS_OWN = ("pci_address", "serial", "uuid")


def _ranges(numbers: Iterable[int]) -> str:
    """As 0-5,9."""
    runs = itertools.groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _index, number in run] for _offset, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _may_hide_a_cve(finding: Finding) -> bool:
    status, check = (
        finding["waiver"]["evaluated"] if finding["waiver"] else finding["status"],
        CHECKS.get(finding["check"]),
    )
    if finding["check"] == IMAGES:
        return status in ("fail", "unknown")
    return bool(check and ADVISORIES.shows(check) and (status == "unknown" or MAY_HAVE_OTHERS.search(finding.in_full)))


def _findings(findings: Findings, numbered: Numbering) -> Data:
    checks: dict[tuple[str, ...], Data] = {}
    changes: dict[str, list[Finding]] = {}
    for finding in findings.hosts:
        if finding["risk"] and finding["status"] != "unknown":
            changes.setdefault(risk.change_of(finding), []).append(finding)
    change_of = {finding: number for number, alike in enumerate(changes.values()) for finding in alike}
    for finding, hosts in findings.hosts.items():
        if (key := groups.about(finding)) not in checks:
            checks[key] = {
                "id": finding["check"],
                **{name: finding[name] for name in ("title", "severity", "expected", "why", "remedy", "threat")},
                "controls": controls.borne_on(tuple(finding["controls"])),
                "results": [],
            }
        marks = {
            "risk": finding["risk"],
            "safe": summary.safe_versions(finding),
            "unexamined": not finding.is_examined,
            "isCut": bool(CUT_SHORT.search(finding.in_full)),
            "mayHideCve": _may_hide_a_cve(finding),
        }
        checks[key]["results"].append(
            {
                "label": finding.label,
                "status": finding["status"],
                "text": groups.told(finding, in_full=True),
                "hosts": numbered(hosts),
                **({"change": change_of[finding]} if finding in change_of else {}),
                **{name: value for name, value in marks.items() if value},
            }
        )
    plays = map(commands.together, changes.values())
    return {
        "checks": list(checks.values()),
        "fixes": [
            {"remedy": risk.remedy_of(alike[0]), "play": play and play.words, "takesLimit": play and play.takes_limit}
            for alike, play in zip(changes.values(), plays)
        ],
    }


def _hosts(report: groups.Report) -> Data:
    """GPUs that differ only in their place and identity are of one kind."""
    kinds: dict[str, tuple[int, Data]] = {}

    def listed(gpu: Data) -> list[Any]:
        kind = {name: value for name, value in gpu.items() if name not in ONE_GPUS_OWN}
        return [kinds.setdefault(repr(kind), (len(kinds), kind))[0], *map(gpu.get, ONE_GPUS_OWN)]

    hosts = [
        {
            **{name: host[name] for name in HOST_FIELDS},
            "age": host["collected_at"] and groups.age(host["age_seconds"]),
            "gpus": host["gpus"] and [*map(listed, host["gpus"])],
        }
        for host in report["hosts"]
    ]
    return {"hosts": hosts, "kinds": [kind for _number, kind in kinds.values()]}


def _history(history: History, numbers: dict[str, int], numbered: Numbering) -> Data:
    places = [numbers[name] for name in history.names]

    def among(hosts: Hosts) -> str:
        return _ranges(map(places.__getitem__, numbers_in(hosts)))

    spans: dict[tuple[int, int, int], list[int]] = {}
    for host, *span in history.spans():
        spans.setdefault((span[0], span[1], span[2]), []).append(places[host])
    return {
        "days": history.days,
        "profiles": list(history.profiles),
        "spans": [
            {"profile": profile, "first": first, "end": end, "hosts": _ranges(hosts)}
            for (profile, first, end), hosts in spans.items()
        ],
        "controls": [{**about, "column": history.columns[name]} for name, about in history.described().items()],
        "outcomes": history_files.OUTCOMES,
        "failures": [
            {**history_files.dated(history, each), "hosts": among(hosts)} for each, hosts in history.longest_first()
        ],
        "waivers": [
            {**about, "hosts": among(hosts), "used": among(used)}
            for about, hosts, used in history_files.waivers(history)
        ],
        "offboardings": [
            {
                **each,
                "done": numbered(each["done"]),
                "missed": numbered(each["missed"]),
                "hosts": numbered(each["done"] + each["missed"]),
            }
            for each in history.offboardings
        ],
    }


def _names(report: groups.Report, history: History | None) -> list[str]:
    """The report's own hosts first, and then those that only the past has."""
    names = [host["name"] for host in report["hosts"]]
    names += [name for change in (report["drift"] or {}).get("changes", ()) for name in change["hosts"]]
    if history:
        names += [*history.names, *(name for each in history.offboardings for name in each["done"] + each["missed"])]
    return list(dict.fromkeys(names))


def of(report: groups.Report, run_options: str, history: History | None) -> Data:
    names, drift = _names(report, history), report["drift"]
    numbers = {name: number for number, name in enumerate(names)}

    def numbered(hosts: Iterable[str]) -> str:
        return _ranges(map(numbers.__getitem__, hosts))

    return {
        "names": names,
        "labels": groups.LABELS,
        "headlines": summary.HEADLINES,
        "only": report["only"],
        "inventory": run_options,
        **_hosts(report),
        **_findings(report["findings"], numbered),
        "frameworks": {prefix: each._asdict() for prefix, each in controls.SHOWN.items()},
        "controls": [
            {name: each[name] for name in ("framework", "id", "title", "checks")} for each in report["controls"]
        ],
        "grants": [{**grant, "hosts": numbered(grant["hosts"])} for grant in report["access"]],
        "since": drift and drift["since"],
        "changes": [{**each, "hosts": numbered(each["hosts"])} for each in (drift or {}).get("changes", ())],
        "notes": [
            {"kind": groups.NOTE_TITLES[kind], "step": step, "reason": reason, "hosts": numbered(hosts)}
            for (kind, step), reasons in groups.notes(report).items()
            for reason, hosts in reasons.items()
        ],
        "sources": list(
            {each["path"]: each for each in [*report["sources"], *(history.sources if history else ())]}.values()
        ),
        "risk": {"likelihoods": risk.LIKELIHOODS, "impacts": risk.IMPACTS, "mostFixes": risk.MOST_CHANGES},
        "history": history and _history(history, numbers, numbered),
    }

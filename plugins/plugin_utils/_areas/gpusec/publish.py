"""Writing a report's files, its bundle and its summary."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ... import _registry
from ..._core.errors import Invalid
from ..._evidence import bundle, evidence, stored_policy
from ..._evidence.run import Run, writing
from ..._judge.history import History
from ..._render import findings_json, groups, history_files, junit, oscal, page, spreadsheet
from ..._render.commands import NO_INVENTORY
from ..._render.summary import Summary

# The page is last, since the terminal names the last file.
FORMATS: dict[str, dict[str, Callable[..., Iterator[str]]]] = {
    "json": {"findings.json": findings_json.stream},
    "csv": {"findings.csv": spreadsheet.findings, "access.csv": spreadsheet.access},
    "junit": {"junit.xml": junit.stream},
    "oscal": {"oscal.json": oscal.stream},
    "html": {"report.html": page.stream},
}
HISTORY_FORMATS = {
    "json": {"history.json": history_files.as_json},
    "csv": {"history.csv": history_files.controls_csv, "failures.csv": history_files.failures_csv},
}
MOST_NAMES = 10


def write_reports(
    report: groups.Report,
    folder: Path,
    formats: list[str],
    run_options: str = NO_INVENTORY,
    history: History | None = None,
) -> list[Path]:
    """The page has `run_options` in its commands."""
    streams = {
        name: functools.partial(stream, history)
        for kind, files in HISTORY_FORMATS.items()
        for name, stream in files.items()
        if history and kind in formats
    }
    for kind in (kind for kind in FORMATS if kind in formats):
        given = (report, run_options, history) if kind == "html" else (report,)
        streams.update({name: functools.partial(stream, *given) for name, stream in FORMATS[kind].items()})
    written = []
    for name, stream in streams.items():
        written.append(folder / name)
        with writing(written[-1]) as file:
            file.writelines(text.encode(errors="replace") for text in stream())
    return written


def write_host_lists(brief: Summary) -> list[Path]:
    """The files that the fixes' commands name."""
    lists = {fix.hosts_file: fix.hosts for fix in brief.fixes if fix.hosts_file}
    for path, hosts in lists.items():
        with writing(path) as file:
            file.writelines(f"{groups.printable(host)}\n".encode() for host in hosts)
    return list(lists)


def policy_path(folder: Path, host: str) -> Path:
    """Where `report` keeps the policy that it judged a host under, when that is not the one in its evidence."""
    return folder / "policy" / evidence.path_for(folder, host).name


def judging_inputs(policy: Mapping[str, Any]) -> dict[str, Path]:
    """The controller's files that judging read, by their names in the bundle."""
    areas = _registry.hooks("policy", "judging_inputs").values()
    return {f"inputs/{name}": path for inputs in areas for name, path in inputs(policy).items()}


def files_of(report: groups.Report, folder: Path, written: list[Path]) -> list[Path]:
    """Only this run's files, whatever else the folder holds."""
    records = [evidence.path_for(folder, host["name"]) for host in report["hosts"] if host["collected_at"]]
    records += [policy_path(folder, host["name"]) for host in report["hosts"] if host["policy"] == "current"]
    policies = [folder / name for name in stored_policy.named_by(records)]
    return [*written, *records, *filter(Path.is_file, policies)]


def write_bundle(report: groups.Report, run: Run, kind: str, paths: list[Path], policy: Mapping[str, Any]) -> Path:
    index = [
        {
            "host": host["name"],
            "collected_at": host["collected_at"],
            "file": evidence.path_for(Path(), host["name"]).as_posix(),
        }
        for host in report["hosts"]
        if host["collected_at"]
    ]
    files = {path.relative_to(run.folder).as_posix(): path for path in paths}
    path = run.folder / f"gpusec-{kind}-{re.sub('[-:]', '', report['generated_at'])}-{run.id[:8]}.zip"
    about = {"run": run.id, "generated_at": report["generated_at"], "evidence": index}
    bundle.write(path, {**files, **judging_inputs(policy)}, about, policy["gpusec_bundle_signing_key"])
    run.share([path])
    return path


def summary(report: groups.Report, bundle_path: Path | None) -> dict[str, Any]:
    """For `set_stats`. Its size does not depend on the fleet's."""
    silent = [host["name"] for host in report["hosts"] if not host["answered"]]
    digest = None
    if bundle_path:
        with bundle_path.open("rb") as file:
            digest = bundle.sha256_of(file)
    return {
        "schema_version": report["schema_version"],
        "generated_at": report["generated_at"],
        "hosts": len(report["hosts"]),
        "unanswered": len(silent),
        # These become the next job's variables, which Ansible would evaluate.
        "first_unanswered": [re.sub(r"[^\w.:-]", "?", name[:100]) for name in silent[:MOST_NAMES]],
        "totals": groups.totals(report),
        "failing": sum(host["failing"] for host in report["hosts"]),
        "risk_points": report["risk"]["points"],
        "bundle": bundle_path and bundle_path.name,
        "bundle_sha256": digest,
    }


def earlier_summaries(task_vars: Mapping[str, Any]) -> list[Any]:
    """Those of a workflow's audit jobs, whose artifacts AWX hands on as variables."""
    return [task_vars[name] for name in task_vars if str(name).startswith("gpu_audit_summary_")]


def refuse_replaced_bundles(task_vars: Mapping[str, Any], sources: Iterable[Mapping[str, Any]]) -> None:
    """A signature alone would let another night's bundle stand under this one's name."""
    published = [each for each in earlier_summaries(task_vars) if isinstance(each, Mapping)]
    digests = {each.get("bundle"): each.get("bundle_sha256") for each in published}
    for path in (Path(source["path"]) for source in sources):
        if path.name in digests:
            with path.open("rb") as file:
                if bundle.sha256_of(file) != digests[path.name]:
                    raise Invalid(f"{path.name} is not the bundle that its audit job published: the digests differ.")

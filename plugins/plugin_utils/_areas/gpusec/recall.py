"""Choosing the stored evidence that `report` judges again, and the earlier evidence that drift is measured from."""

from __future__ import annotations

import functools
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._core.errors import Invalid
from ..._core.recent import remembered
from ..._evidence import bundle, evidence, stored_policy
from ..._evidence.run import DEFAULT_PARENT, writing
from ..._policy import credentials
from ..._render.groups import age
from . import archive, delivery, publish
from .archive import Stored

# Evidence from further ahead than this would hide all that is collected until then.
CLOCK_SKEW_SECONDS = 3600
# Being read-only tells a copy that `report` made, which the next may replace, from an audit's own file.
COPY_MODE = 0o400
MOST_SILENCES = 400
Record = dict[str, Any]


class Records(Mapping[str, Record]):
    """Records by host, each read when it is asked for and not kept."""

    def __init__(self, hosts: Iterable[str], read: Callable[[str], Record]) -> None:
        self.hosts, self.read = dict.fromkeys(hosts), read

    def __getitem__(self, host: str) -> Record:
        return self.read(host)

    def __contains__(self, host: object) -> bool:
        return host in self.hosts

    def __iter__(self) -> Iterator[str]:
        return iter(self.hosts)

    def __len__(self) -> int:
        return len(self.hosts)


class Fleet(NamedTuple):
    inventory: frozenset[str]
    # Those of the inventory that the run was asked about.
    asked: frozenset[str]

    def concerns(self, host: str) -> bool:
        """A host that has left the inventory is of concern only when the whole fleet is."""
        return host in self.asked or self.asked == self.inventory


def with_todays_table(record: Record, policy: Mapping[str, Any]) -> Record:
    """Advisories are dated, so today's table serves for any day. The one that the evidence names may be gone."""
    then = str(record["policy"].get("gpusec_advisories_file", ""))
    table = policy["gpusec_advisories_file"] or (then if os.path.isfile(os.path.expanduser(then)) else "")
    return {**record, "policy": {**record["policy"], "gpusec_advisories_file": table}}


def earlier_run(times: Mapping[str, str], fleet: Fleet, policy: Mapping[str, Any], or_same: bool) -> Records | None:
    """For each host, its last record from before the one at `times`. None if there is none for any.

    With `or_same`, evidence that has nothing before it is compared with itself, as judged on its own day. That shows what
    today's policy and advisories have changed.
    """
    latest, signers = max(times.values()), bundle.signers_of(policy)
    found = archive.find(policy["gpusec_drift_from"], "gpusec_drift_from", bool(signers))
    if signers and signers.variable == bundle.OWN_KEY:
        # An audit from before the site had this key is no reason to fail tonight's.
        found = archive.signed_by(found, signers)
    before: dict[str, Stored] = {}
    history: dict[str, list[Stored]] = {}
    same: dict[str, Stored] = {}
    for stored in (each for each in found if fleet.concerns(each.host)):
        if stored.collected_at < times.get(stored.host, latest):
            before[stored.host] = max(stored, before.get(stored.host, stored))
            history.setdefault(stored.host, []).append(stored)
        elif stored.collected_at == times.get(stored.host):
            same[stored.host] = stored
    chosen = same if or_same and same and not times.keys() & before.keys() else before
    if not chosen:
        return None
    since = max(evidence.seconds(each.collected_at) for each in chosen.values())
    # A host that only the earlier run saw is not new, and one that left long before that is no news.
    halfway, recently = (
        evidence.moment(each) for each in ((since + evidence.seconds(latest)) / 2, since - _most_seconds(policy))
    )
    chosen = {
        **{host: each for host, each in same.items() if each.collected_at < halfway},
        **{host: each for host, each in chosen.items() if host in times or each.collected_at >= recently},
    }
    archive.vouch(chosen.values(), signers)

    def read(host: str) -> Record:
        record = archive.load(chosen[host])
        if record["probes"] is None:
            record = _last_answer(history.get(host, []), signers) or record
        return with_todays_table(record, policy)

    return Records(chosen, read)


def _last_answer(history: list[Stored], signers: bundle.Signers | None) -> Record | None:
    """A GPU is swapped while its host is off, so drift must reach back past the audits that the host missed."""
    for stored in sorted(history, reverse=True)[:MOST_SILENCES]:
        record = archive.load(stored)
        if record["probes"] is not None:
            archive.vouch([stored], signers)
            return {**record, "missed": True}
    return None


def _most_seconds(policy: Mapping[str, Any]) -> int:
    return int(policy["gpusec_evidence_max_age_hours"]) * 3600


def as_of(policy: Mapping[str, Any]) -> str:
    """`today`, `collected`, or a day."""
    given = str(policy["gpusec_report_as_of"] or "today").strip().lower()
    try:
        return given if given in ("today", "collected") else credentials.date(given, "")
    except Invalid:
        raise Invalid(
            f"gpusec_report_as_of must be today, collected, or a day as YYYY-MM-DD, not {given[:40]!r}."
        ) from None


def since(policy: Mapping[str, Any]) -> str:
    """The first day of the period, or empty for none."""
    given = policy["gpusec_report_since"]
    try:
        return credentials.date(given, "")
    except Invalid:
        raise Invalid(f"gpusec_report_since must be a day as YYYY-MM-DD, not {str(given)[:40]!r}.") from None


class Recall:
    """The evidence for one `report`. `policy` is the run's own, and `now` its time."""

    def __init__(self, policy: Mapping[str, Any], fleet: Fleet, now: str) -> None:
        self.policy, self.fleet, self.now = policy, fleet, now
        when = as_of(policy)
        self.is_today, self.day = when == "today", "" if when in ("today", "collected") else when
        if self.day > now[:10]:
            raise Invalid(f"gpusec_report_as_of is {self.day}, which is still to come in UTC.")
        self.places = places = policy["gpusec_report_from"] or [delivery.local_folder(policy) or DEFAULT_PARENT]
        last = evidence.seconds(f"{self.day}T23:59:59Z") if self.day else evidence.seconds(now) + CLOCK_SKEW_SECONDS
        signers = bundle.signers_of(policy)
        found = archive.find(places, "gpusec_report_from", bool(signers))
        chosen = archive.newest(
            each for each in found if fleet.concerns(each.host) and each.collected_at <= evidence.moment(last)
        )
        if not chosen:
            raise Invalid(
                f"There is no evidence of these hosts in {', '.join(places)}{f' from {self.day} or before' * bool(self.day)}. "
                "Name an audit's folder or bundle in gpusec_report_from."
            )
        newest = max(evidence.seconds(each.collected_at) for each in chosen.values())
        self.reference = min(last, evidence.seconds(now)) if self.is_today or self.day else newest
        # When all the evidence is old, it is still the audit that is asked about.
        self.stale_is_missed = bool(self.day) or self.reference - newest <= _most_seconds(policy)
        # A host that the inventory no longer has, and that no recent audit saw, has been retired.
        self.chosen = {
            host: each
            for host, each in chosen.items()
            if not (fleet.inventory and host not in fleet.inventory and self._stale(each))
        }
        self.sources = archive.vouch(self.chosen.values(), signers)
        self.hosts = sorted({*self.chosen, *fleet.asked})

    def _stale(self, stored: Stored) -> str:
        waited = self.reference - evidence.seconds(stored.collected_at)
        if waited <= _most_seconds(self.policy):
            return ""
        return f"its newest evidence is of {stored.collected_at[:10]}, {age(waited)} old, which is past gpusec_evidence_max_age_hours"

    def copy_to(self, folder: Path) -> None:
        """Merge the chosen evidence into the report's folder, byte for byte."""
        copies = {evidence.path_for(folder, host): each for host, each in self.chosen.items()}
        copies = {path: each for path, each in copies.items() if path.resolve() != each.source / each.name}
        for path in copies:
            if path.exists() and path.stat().st_mode & stat.S_IWUSR:
                raise Invalid(
                    f"{path} is an audit's own evidence, and would be overwritten. Give gpusec_report_dir a new folder."
                )
        for path, stored in copies.items():
            with writing(path, COPY_MODE, is_copy=True) as copy:
                archive.copy(stored, copy)
        for source in {stored.source for stored in copies.values()}:
            archive.copy_policy(source, (path for path, stored in copies.items() if stored.source == source), folder)

    def records(self, folder: Path, todays: Callable[[str], tuple[dict[str, Any], list[str]]]) -> Records:
        """`todays` gives an inventory host's policy and groups. Each is validated and stored before any is judged."""
        current = {host for host in self.fleet.asked if self.is_today or host not in self.chosen}
        save = remembered(lambda policy: tuple(stored_policy.save(folder, policy)))
        load = functools.lru_cache(64)(
            lambda parts: stored_policy.load(parts, lambda name: (folder / name).read_bytes())
        )
        today: dict[str, dict[str, Any]] = {}
        for host in sorted(current):
            policy, groups = todays(host)
            today[host] = {
                "schema_version": evidence.SCHEMA_VERSION,
                "host": host,
                "groups": groups,
                "policy": save(policy),
            }
            with writing(publish.policy_path(folder, host), is_copy=True) as file:
                file.write(json.dumps(today[host], indent=1).encode() + b"\n")

        # Whether the run fails is today's question, whatever the day of the evidence.
        fail_on = {host: todays(host)[0]["gpusec_fail_on"] for host in self.fleet.asked - current}

        def read(host: str) -> Record:
            stored = self.chosen.get(host)
            if stored:
                record = with_todays_table(archive.load(stored), self.policy)
                record["stale"] = self._stale(stored) if record["probes"] is not None else ""
                record["missed"] = bool(record["stale"]) and self.stale_is_missed
                record["policy"]["gpusec_fail_on"] = fail_on.get(host, self.policy["gpusec_fail_on"])
            else:
                record = {
                    **evidence.new_record(host, "", {}, "no audit that was given has this host"),
                    "collected_at": None,
                }
            if host in current:
                policy = dict(load(today[host]["policy"]))
                record.update(collected_under=record["policy"] or policy, policy=policy, groups=today[host]["groups"])
            own_day = self.day or (record["collected_at"] or evidence.moment(self.reference))[:10]
            return {**record, "judged_on": self.now[:10] if self.is_today else own_day}

        return Records(self.hosts, read)

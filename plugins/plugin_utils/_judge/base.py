"""What a check is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...module_utils._core.host import Unreadable
from ...module_utils._core.text import some

SEVERITIES = ("low", "medium", "high", "critical")
# Worst first.
STATUSES = ("fail", "unknown", "pending", "waived", "pass", "not_applicable")
NEEDS_ATTENTION = ("fail", "unknown", "pending")
THREATS = ("firmware modification", "driver exploits", "side channels", "insecure remote APIs", "physical tampering")
FIRMWARE, DRIVER, SIDE_CHANNEL, REMOTE_API, PHYSICAL = THREATS
# In place of a threat, for a check of the site's own.
SITE = "site policy"

DRAIN_REMEDY = (
    "Run harden with `-e gpusec_drain=true`, which drains each host, applies its deferred steps and resumes it."
)
Probes = Mapping[str, Any]
Policy = Mapping[str, Any]


class Verdict(NamedTuple):
    status: str
    observed: str


class NotApplicable(Exception):
    """What the check is about is known to be absent."""


class NotExamined(NotApplicable):
    """The policy gives the check nothing to go by. It raises no alarm, and keeps its controls from being satisfied."""


class Unexamined(Verdict):
    """The verdict for that."""


class Deferred(Verdict):
    """Pending until `harden` finds the host idle. The policy asks for the fix already, so the check's own remedy would mislead."""


def passed(observed: str) -> Verdict:
    return Verdict("pass", observed)


def failed(observed: str) -> Verdict:
    return Verdict("fail", observed)


def pending(observed: str) -> Verdict:
    return Verdict("pending", observed)


def unknown(observed: str) -> Verdict:
    return Verdict("unknown", observed)


def passed_if(is_good: object, observed: str) -> Verdict:
    return passed(observed) if is_good else failed(observed)


def none_of(offences: list[str], otherwise: str) -> Verdict:
    return failed(some(offences, 8)) if offences else passed(otherwise)


def closed_to_users(users_by_path: Mapping[str, Mapping[str, str]], otherwise: str) -> Verdict:
    """For what Permissions has said of some files."""
    paths: dict[str, list[str]] = {}
    for path, users in users_by_path.items():
        paths.setdefault(some([f"{name} ({how})" for name, how in users.items()]), []).append(path)
    return none_of([f"{who} can open {some(each)}" for who, each in paths.items() if who], otherwise)


def or_unknown(judge: Callable[[], Verdict]) -> Verdict:
    """For one part of a verdict, so that what is unreadable, or newer than the evidence, hides no other part's failure."""
    try:
        return judge()
    except Unreadable as error:
        return unknown(str(error))
    except KeyError as error:
        return unknown(f"this evidence was collected before the audit read `{error.args[0]}`; audit the host again")


def worst(verdicts: Iterable[Verdict], if_none: str) -> Verdict:
    """One verdict for several GPUs or parts: the worst status, with all that needs attention."""
    ranked = sorted(verdicts, key=lambda verdict: STATUSES.index(verdict.status))
    if not ranked:
        raise NotApplicable(if_none)
    shown = [verdict for verdict in ranked if verdict.status in NEEDS_ATTENTION] or ranked
    return ranked[0]._replace(observed="; ".join(dict.fromkeys(verdict.observed for verdict in shown)))


# A check names the type of the evidence that it reads, which its area's probes return.
Logic = Callable[[Any, Policy], Verdict]


@dataclass(frozen=True, eq=False)
class Check:
    id: str
    title: str
    severity: str
    threat: str
    expected: str
    why: str
    remedy: str
    logic: Logic
    controls: tuple[str, ...] = ()
    # The variable that `strict` turns on. While it is off under `standard`, the finding is advice.
    strict_variable: str | None = None
    # A variable that only a site can fill in. While it is empty, the finding is advice under any profile.
    site_variable: str | None = None
    # What keeps `harden` from enforcing it, where neither of those two nor the remedy names that. A waiver shows it.
    enforced_by: str | None = None

    @property
    def area(self) -> str:
        return self.id.partition(".")[0]

    def is_advice(self, policy: Policy) -> bool:
        if self.strict_variable:
            return policy["gpusec_profile"] != "strict" and not policy[self.strict_variable]
        return bool(self.site_variable and not policy[self.site_variable])


def check(check_id: str, title: str, severity: str, threat: str, **about: Any) -> Callable[[Logic], Check]:
    return lambda logic: Check(check_id, title, severity, threat, logic=logic, **about)

"""Checks of the kernel and the basic packages against their distribution's fixes, and of Slurm."""

from __future__ import annotations

import datetime
import functools

from ....module_utils._areas.advisories.evidence import Basic, Evidence, Kernel, Origin, Release, Service
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, Policy, Verdict, check, failed, or_unknown, passed, pending, unknown, worst
from .judging import CONTROLS, advisory_check, behind, staleness, tracker_for, verdicts, without_fix
from .tracker import Tracker

# Every kernel that a distribution still supports gets a fix more often than this.
MOST_QUIET_DAYS = 150
MOST_UPDATES = 12


def _at_its_fixes(known: Tracker, origin: Origin, release: Release, policy: Policy) -> Verdict:
    """Some flaw of the kernel or of glibc always awaits a fix. That fails a host only if the distribution calls it critical."""
    if verdict := behind(known, origin, release):
        return verdict
    seen, standing = f"{origin['source']} {origin['version']}", known.standing(origin["source"], origin["version"])
    if any(each.rating == "critical" for each in standing.unfixed):
        return failed(f"{seen} is affected, and {without_fix(known, standing)}")
    if stale := staleness(known, policy):
        return unknown(f"{seen} had every fix, but {stale}")
    return passed(
        f"{seen} has every fix in {known.label}'s feed of {known.as_of}"
        + f". {without_fix(known, standing)}" * bool(standing.unfixed)
    )


def _kernel_build(known: Tracker, origin: Origin, release: Release, policy: Policy) -> Verdict:
    source, verdict = origin["source"], _at_its_fixes(known, origin, release, policy)
    if verdict.status != "pass":
        return verdict
    if known.is_ahead(source, origin["version"], parts=2):
        return unknown(
            f"{known.label}'s feed has no fix for a kernel like {source} {origin['version']}, so it does not cover it"
        )
    last = known.last_fixed(source)
    if known.days_since(last) - max(0, known.days_since(known.as_of)) > MOST_QUIET_DAYS:
        return unknown(f"{known.label} has fixed no flaw of {source} from after {last}, so its support may have ended")
    return verdict


def _with_what_is_installed(verdict: Verdict, kernel: Kernel, known: Tracker) -> Verdict:
    def is_fixed(origin: Origin) -> bool:
        standing = known.standing(origin["source"], origin["version"])
        return not standing.lacking and not known.is_ahead(origin["source"], origin["version"], parts=2)

    fixed = {name: each for name, each in kernel["installed"].items() if each != kernel["origin"] and is_fixed(each)}
    if not fixed:
        return verdict
    try:
        coming = kernel["next"]
    except Unreadable as error:
        return failed(f"{verdict.observed}; {some(list(fixed))} has the fixes and is installed, but {error}")
    if coming in fixed:
        return pending(f"{verdict.observed}; {fixed[coming]['version']} is installed, and awaits a reboot")
    return failed(
        f"{verdict.observed}; {some(list(fixed))} has the fixes and is installed, but the boot loader starts {coming}"
    )


@check(
    "kernel.advisories",
    "The running kernel has its distribution's fixes",
    "high",
    DRIVER,
    expected="It is the distribution's build, it has every fix in that distribution's feed, and the table is fresh.",
    why="On a shared host, a flaw in the kernel is the shortest way from a job or a container to root.",
    remedy="Set gpusec_upgrade_kernel to the lowest safe version or to `latest`, and run upgrade.",
    controls=(*CONTROLS, "HIPAA 164.308(a)(1)(ii)(B)"),
)
def running_kernel(probes: Evidence, policy: Policy) -> Verdict:
    kernel, release = probes["system_software"]["kernel"], probes["system_software"]["release"]
    origin = kernel["origin"]
    if not origin:
        return unknown(
            f"{kernel['running']} is not a build of the distribution's, so no feed covers it: ask whoever built it"
        )
    known = tracker_for(release, policy)
    verdict = _kernel_build(known, origin, release, policy)
    if kernel["live_patches"]:
        return unknown(
            f"the live patch {some(kernel['live_patches'])} changes the kernel in ways that its version does not show. By that, {verdict.observed}"
        )
    return _with_what_is_installed(verdict, kernel, known) if verdict.status == "fail" else verdict


def _restarted(verdict: Verdict, outdated: list[str]) -> Verdict:
    if verdict.status != "pass" or not outdated:
        return verdict
    return pending(
        f"{verdict.observed}, but a build that has been replaced still runs in {some(outdated)}, until a restart"
    )


def _basic(subject: str, probes: Evidence, policy: Policy) -> list[Verdict]:
    basic: Basic = probes["system_software"]["basics"][subject]
    release = probes["system_software"]["release"]
    found = [unknown(f"{name} is not a build of the distribution's, so no feed covers it") for name in basic["foreign"]]
    for origin in basic["origins"]:
        verdict = _at_its_fixes(tracker_for(release, policy), origin, release, policy)
        found.append(_restarted(verdict, basic["outdated"]) if verdict.status == "pass" else verdict)
    return found


@check(
    "packages.advisories",
    "OpenSSH, sudo, glibc and Podman have their distribution's fixes",
    "high",
    DRIVER,
    expected="Each is the distribution's build, has every fix in its feed, and has been restarted since. The table is fresh.",
    why="They run as root on behalf of any user, or of anyone on the network.",
    remedy="Upgrade the package that the finding names, and restart the daemons that use it.",
    controls=(*CONTROLS, "HIPAA 164.308(a)(1)(ii)(B)"),
)
def basics(probes: Evidence, policy: Policy) -> Verdict:
    found: list[Verdict] = []
    for subject in probes["system_software"]["basics"]:
        try:
            found += _basic(subject, probes, policy)
        except Unreadable as error:
            found.append(unknown(str(error)))
    return worst(found or [unknown("the package database has none of them, not even glibc")], "")


@check(
    "packages.security_updates",
    "No security update waits in the host's package index",
    "medium",
    DRIVER,
    expected="The index that apt or dnf last fetched offers no security update, and is no older than gpusec_package_index_max_age_days.",
    why="It covers every package, and needs no feed.",
    remedy="Run `apt-get update` or `dnf makecache` daily, and install the updates. `upgrade` installs a kernel.",
    controls=("NIST SI-2", "HIPAA 164.308(a)(1)(ii)(B)", "GDPR 32(1)(b)"),
)
def security_updates(probes: Evidence, policy: Policy) -> Verdict:
    offered, day = probes["security_updates"]["offered"], probes["security_updates"]["index_date"]
    age = max(0, (datetime.date.fromisoformat(policy["judged_on"]) - datetime.date.fromisoformat(day)).days)
    index = f"the index of {day}"
    if offered:
        # The kernel first.
        names = sorted(offered, key=lambda name: (not name.startswith(("linux-image", "kernel")), name))
        listed = some([f"{name} {offered[name]}" for name in names], MOST_UPDATES)
        return failed(f"{index}, {age} day{'s' * (age != 1)} old, offers {listed}")
    if age > policy["gpusec_package_index_max_age_days"]:
        return unknown(f"{index} offers none, but is {age} days old: fetch it again, from a mirror that is kept up")
    return passed(f"{index} offers none")


@advisory_check(
    "slurm.advisories",
    "Slurm, with MUNGE,",
    "Slurm starts every job as root, and whoever gets MUNGE's key can act as any user on every node.",
    "Upgrade them on a drained cluster, slurmdbd first, and restart the daemons. After fixing MUNGE, replace its key.",
)
def slurm(probes: Evidence, policy: Policy) -> Verdict:
    def judge(product: str) -> Verdict:
        service: Service = probes["scheduler_software"][product]  # type: ignore[literal-required]
        found = verdicts(probes, policy, product, service["copies"])
        return _restarted(worst(found, ""), service["outdated"]) if found else Verdict("not_applicable", "")

    found = [or_unknown(functools.partial(judge, product)) for product in ("slurm", "munge")]
    return worst(
        [each for each in found if each.status != "not_applicable"], "neither Slurm nor MUNGE is installed on the host"
    )

"""Checks of what a whole Slurm cluster relies on: its keys, its scripts, and the controller's settings."""

from __future__ import annotations

from typing import Any, TypeVar

from ....module_utils._areas.slurm_hardening.evidence import Evidence, Key
from ....module_utils._core.text import some
from ..._judge.base import (
    DRIVER,
    REMOTE_API,
    SIDE_CHANNEL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    none_of,
    passed,
    unknown,
    worst,
)

Part = TypeVar("Part")
PRIVATE = ("jobs", "usage", "users", "accounts")
IN_SLURM_CONF = "Have the cluster's installer set the line that is shown in slurm.conf, and restart Slurm's daemons."


def probe_settings(_policy: Policy) -> dict[str, Any]:
    """The probes need none, and share what they have read through this."""
    return {}


def _present(part: Part | None) -> Part:
    if part is None:
        raise NotApplicable("the host is not in a Slurm cluster")
    return part


def _of_keys(keys: list[Key], if_none: str) -> Verdict:
    if not keys:
        raise NotApplicable(if_none)
    offences = [
        f"{some([f'{name} ({how})' for name, how in key['others'].items()], 3)} can read or replace {key['path']}"
        for key in keys
        if key["others"]
    ]
    offences += [f"{key['path']} {key['weakness']}" for key in keys if key["weakness"]]
    return none_of(offences, f"closed to others: {some([key['path'] for key in keys])}")


@check(
    "slurm.munge_key",
    "MUNGE's key is strong and closed",
    "critical",
    REMOTE_API,
    expected="Only root and munged's account can read or replace the key. It is 32 or more random bytes, and not made from a password.",
    why="Whoever has the key can run a job as any user, on every node.",
    remedy="Run harden, which closes it. If it was weak or open, make another with `mungekey --force` and give it to every host at once.",
    controls=("NIST IA-5", "NIST SC-12", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
    enforced_by="slurm_hardening_close_keys",
)
def munge_key(probes: Evidence, _policy: Policy) -> Verdict:
    return _of_keys(_present(probes["slurm"])["secrets"]["munge"], "the host has no MUNGE key")


@check(
    "slurm.keys",
    "Slurm's own keys are strong and closed",
    "critical",
    REMOTE_API,
    expected="Only root and SlurmUser can read or replace slurm.key, slurm.jwks, the JWT key and slurmdbd.conf.",
    why="Each key lets its holder act as any user, and slurmdbd.conf has the database's password.",
    remedy="Run harden, and `chmod g=` for what is left. If a key was weak or open, replace it with 32 or more bytes from /dev/random.",
    controls=("NIST IA-5", "NIST SC-12", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
    enforced_by="slurm_hardening_close_keys",
)
def own_keys(probes: Evidence, _policy: Policy) -> Verdict:
    return _of_keys(_present(probes["slurm"])["secrets"]["own"], "the host has none of them")


@check(
    "slurm.root_scripts",
    "Only root can change what Slurm runs",
    "critical",
    DRIVER,
    expected="Only root and SlurmUser can change Slurm's files, its prologs, epilogs and other programs, its plugins, or their folders.",
    why="Slurm runs them as root, or in every user's job.",
    remedy="Give the path that is shown, or the folder above it, to root, and run `chmod go-w` on it.",
    controls=("NIST AC-6", "NIST CM-5", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def root_scripts(probes: Evidence, _policy: Policy) -> Verdict:
    found = _present(probes["slurm_scripts"])
    offences = [
        f"{some([f'{name} ({how})' for name, how in who.items()], 3)} can change {path}"
        for path, who in found["writable"].items()
    ]
    return none_of(offences, f"all {found['count']} files and folders are closed")


def _options(value: str) -> list[str]:
    return [each for each in value.lower().split(",") if each not in ("", "none")]


@check(
    "slurm.private_data",
    "Users cannot see each other's jobs",
    "low",
    SIDE_CHANNEL,
    expected=f"The controller's PrivateData has {', '.join(PRIVATE)}.",
    why="A job's name, command and paths tell others what is being trained, and where its files are.",
    remedy=f"{IN_SLURM_CONF} slurmdbd.conf has a PrivateData of its own.",
    controls=("NIST AC-3", "NIST SC-4", "GDPR 32(1)(b)"),
)
def private_data(probes: Evidence, _policy: Policy) -> Verdict:
    given = _options(_present(probes["slurm_controller"])["PrivateData"])
    if missing := [each for each in PRIVATE if each not in given]:
        return failed(f"set `PrivateData={','.join([*given, *missing])}`, since everyone sees the {some(missing)}")
    return passed(f"PrivateData is {','.join(given)}")


@check(
    "slurm.cluster_settings",
    "The controller authenticates, and tracks jobs",
    "medium",
    REMOTE_API,
    expected="Messages are authenticated and hashed, slurmctld is not root, jobs are tracked by control group, and a database's accounts are enforced.",
    why="Without these a credential can be replayed, a flaw in slurmctld gives root, and a process outlives its job.",
    remedy=f"{IN_SLURM_CONF} A new AuthType or ProctrackType needs an empty cluster.",
    controls=("NIST CM-6", "NIST IA-2", "HIPAA 164.312(d)", "GDPR 32(1)(b)"),
)
def cluster_settings(probes: Evidence, _policy: Policy) -> Verdict:
    found = _present(probes["slurm_controller"])
    talk, enforced = _options(found["CommunicationParameters"]), _options(found["AccountingStorageEnforce"])
    lines = {
        "AuthType=auth/munge": found["AuthType"].endswith("none"),
        "SlurmUser=slurm": found["SlurmUser"].endswith("(0)"),
        "ProctrackType=proctrack/cgroup": not found["ProctrackType"].endswith("cgroup"),
        f"CommunicationParameters={','.join([*talk, 'block_null_hash'])}": "block_null_hash" not in talk,
        f"AccountingStorageEnforce={','.join([*enforced, 'associations'])}": "slurmdbd"
        in found["AccountingStorageType"]
        and not {"associations", "all"} & {*enforced},
    }
    return none_of([f"set `{line}`" for line, is_due in lines.items() if is_due], "all are set")


@check(
    "slurm.rest_api",
    "slurmrestd is confined",
    "high",
    REMOTE_API,
    expected="It runs under an account of its own, with its own safety checks on, and other hosts reach it only through TLS.",
    why="Each request carries a token that stands for its user, and as root or SlurmUser the daemon can stand for anyone.",
    remedy="Give slurmrestd an account of its own, unset SLURMRESTD_SECURITY, and bind it to 127.0.0.1 behind a TLS proxy.",
    controls=("NIST AC-17", "NIST SC-8", "NIST AC-6", "HIPAA 164.312(e)(1)", "GDPR 32(1)(b)"),
)
def rest_api(probes: Evidence, _policy: Policy) -> Verdict:
    verdicts = []
    for daemon in _present(probes["slurm"])["rest"]:
        offences = [f"it runs as {daemon['account']}"] * daemon["is_slurms_account"]
        offences += [f"SLURMRESTD_SECURITY is {daemon['waived_checks']}"] * (
            "disable_user_check" in daemon["waived_checks"]
        )
        verdicts.append(none_of(offences, f"it runs as {daemon['account']}, for this host alone"))
        if listens := some(daemon["listens"]):
            doubt = unknown(f"whether it has TLS on {listens} was not tried")
            verdicts.append(doubt if daemon["may_have_tls"] else failed(f"it takes plain HTTP on {listens}"))
    return worst(verdicts, "slurmrestd does not run")

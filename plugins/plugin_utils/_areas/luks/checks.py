"""Checks on what is stored encrypted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ....module_utils._areas.luks.evidence import Evidence
from ....module_utils._core.backing import Places
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ..._judge.base import (
    PHYSICAL,
    NotExamined,
    Policy,
    Verdict,
    check,
    failed,
    passed,
    passed_if,
    unknown,
    worst,
)
from ..._judge.stored import AT_REST, encrypted
from .policy import for_host

NO_VOLUMES = "luks_volumes lists no volume"


def _protected(policy: Policy) -> list[str]:
    mounts = [each["mount"] for each in policy["luks_volumes"] if each["mount"].startswith("/")]
    return list(dict.fromkeys([*policy["luks_protected_paths"], *mounts]))


def probe_settings(policy: Policy) -> dict[str, Any]:
    fields = ("name", "device", "mount", "is_random")
    return {
        "paths": _protected(policy),
        "volumes": [{field: each[field] for field in fields} for each in for_host(policy)],
    }


def each_of(names: Iterable[str], judge: Callable[[str], Verdict], if_none: str) -> Verdict:
    """One that could not be read does not hide the failure of another."""

    def one(name: str) -> Verdict:
        try:
            return judge(name)
        except Unreadable as error:
            return unknown(str(error))

    return worst(map(one, names), if_none)


def _all_stored(found: Mapping[str, Places], paths: Iterable[str], if_none: str) -> Verdict:
    return each_of(paths, lambda path: encrypted(path, found[path]), if_none)


def named(name: str, verdict: Verdict) -> Verdict:
    return Verdict(verdict.status, f"{name}: {verdict.observed}")


@check(
    "luks.protected_paths",
    "Protected paths are on encrypted devices",
    "high",
    PHYSICAL,
    expected="Every device under luks_protected_paths, and under each volume's mount point, is encrypted.",
    why="A disk that is stolen, returned or handed on gives up the weights and datasets on it.",
    remedy="List a volume for the path in luks_volumes, run harden, and move the data onto it.",
    controls=AT_REST,
)
def protected_paths(probes: Evidence, policy: Policy) -> Verdict:
    if not _protected(policy):
        raise NotExamined("neither luks_protected_paths nor luks_volumes names a path")
    return _all_stored(probes["storage"]["paths"], _protected(policy), "")


@check(
    "luks.docker_data",
    "Docker's data is on an encrypted device",
    "medium",
    PHYSICAL,
    expected="Docker's data root is encrypted, and containerd's if it holds images or is Docker's image store.",
    why="Images, volumes and containers' layers hold models and data too.",
    remedy="Stop Docker and containerd, move the folder that the finding names aside, mount one of luks_volumes there, and copy the data in.",
    controls=AT_REST,
    site_variable="luks_volumes",
)
def docker_data(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["storage"]["docker"]
    return _all_stored(found or {}, found or (), "Docker is not installed, and containerd holds no image")


@check(
    "luks.swap",
    "No swap is in the clear",
    "high",
    PHYSICAL,
    expected="Each swap area in use is on an encrypted device, or in memory.",
    why="Swap takes whatever was in memory, keys and weights included.",
    remedy="Turn it off and remove it from fstab. For swap, list a volume with `mount: swap` and `unlock: random`.",
    controls=AT_REST,
    site_variable="luks_volumes",
)
def swap(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["storage"]["swap"]
    return _all_stored(found, found, "") if found.keys() else passed("no swap is in use")


@check(
    "luks.root_disk",
    "The root file system is encrypted",
    "medium",
    PHYSICAL,
    expected="Every device under / is encrypted.",
    why="Logs, caches and temporary files land there, and whoever can change it can have the other volumes unlocked.",
    remedy="Encrypt it when the system is installed: harden never converts it. See docs/root-disk.md.",
    controls=AT_REST,
    site_variable="luks_require_encrypted_root",
)
def root_disk(probes: Evidence, _policy: Policy) -> Verdict:
    return encrypted("/", probes["storage"]["root"])


@check(
    "luks.volumes_open",
    "Each volume is open and in use",
    "high",
    PHYSICAL,
    expected="Each of luks_volumes is open, and mounted or swapped to.",
    why="While it is closed, the services that need it are held back.",
    remedy="Fix the cause and run harden, or open it with the escrowed recovery key. See docs/keys.md.",
    controls=AT_REST,
)
def volumes_open(probes: Evidence, policy: Policy) -> Verdict:
    found, volumes = probes["volumes"]["by_name"], {each["name"]: each for each in policy["luks_volumes"]}

    def one(name: str) -> Verdict:
        seen, volume = found[name], volumes[name]
        if seen["is_open"]:
            state = "open" if seen["is_in_service"] else f"open, but not in use as {volume['mount']}"
            return passed_if(seen["is_in_service"], f"{name} is {state}")
        if not seen["has_device"]:
            return failed(f"{name} is closed: there is no device {volume['device']}")
        if not seen["is_set_up"]:
            return failed(f"{name} is closed: harden has not set it up")
        otherwise = "it was closed, or has not been tried yet" if volume["unlock"] else "only the recovery key opens it"
        return failed(f"{name} is closed: {seen['failure'] or otherwise}")

    return each_of(volumes, one, NO_VOLUMES)


@check(
    "luks.staged_firmware",
    "Staged firmware leaves no volume closed",
    "high",
    PHYSICAL,
    expected="While firmware has yet to take effect, no LUKS device is opened by the TPM's measurements alone.",
    why="New firmware can change the measurements, and the next power cycle may then stop at a passphrase prompt.",
    remedy="Before the power cycle, run harden. For a device that is not in luks_volumes, see docs/encryption.md.",
    controls=("NIST SC-12(1)",),
)
def staged_firmware(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["staged_firmware"]
    if not found["updates"]:
        return passed("no firmware is staged")

    def one(name: str) -> Verdict:
        if found["is_exposed"][name]:
            return failed(f"{name} opens by the TPM's measurements alone, and {some(found['updates'])} is staged")
        return passed(f"{name} does not depend on the measurements alone")

    return each_of(found["is_exposed"].keys(), one, "there is no LUKS device")

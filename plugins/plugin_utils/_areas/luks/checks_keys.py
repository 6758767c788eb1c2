"""Checks on how the encrypted volumes and the root disk unlock: their ciphers, key slots and escrow."""

from __future__ import annotations

import contextlib
import datetime
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ....module_utils._areas.luks.evidence import Evidence, Keys, RootWays
from ....module_utils._areas.luks.header import RECOVERY, digest_of
from ....module_utils._core.host import Unreadable
from ....module_utils._core.text import some
from ....module_utils._core.volumes.opening import CIPHER, KEY_BITS
from ..._judge.base import (
    PHYSICAL,
    NotApplicable,
    Policy,
    Verdict,
    check,
    failed,
    or_unknown,
    passed,
    passed_if,
    pending,
    unknown,
    worst,
)
from ..._judge.stored import AT_REST, encrypted
from .checks import each_of, named
from .policy import for_host, root_for_host

KEYS = ("NIST SC-12",)
PLAIN_ROOT = "the root file system is not encrypted"
Volume = Mapping[str, Any]
Judge = Callable[[Volume, Keys], Iterator[Verdict]]


def _of_header(volume: Volume, header: Keys | None, judge: Judge) -> Verdict:
    return named(volume["name"], worst(judge(volume, header), "") if header else failed("there is no LUKS header"))


def _each_header(probes: Evidence, policy: Policy, judge: Judge, with_root: bool = True) -> Verdict:
    found = probes["volumes"]["by_name"]
    lasting = [each for each in for_host(policy) if not each["is_random"]]
    judges = [
        functools.partial(lambda each: _of_header(each, found[each["name"]]["header"], judge), each) for each in lasting
    ]
    for wanted in root_for_host(policy) if with_root else ():
        judges.append(functools.partial(_each_root_header, probes, wanted, judge))
    verdicts = []
    for one in judges:
        with contextlib.suppress(NotApplicable):
            verdicts.append(or_unknown(one))
    return worst(verdicts, "luks_volumes lists no lasting volume")


def _insist_on_known_root(probes: Evidence) -> None:
    found = probes["root_keys"]
    if not found["headers"].keys() and (stored := encrypted("/", found["places"])).status == "unknown":
        raise Unreadable(stored.observed)


def _each_root_header(probes: Evidence, wanted: Volume, judge: Judge) -> Verdict:
    _insist_on_known_root(probes)
    found = probes["root_keys"]["headers"]
    return each_of(found.keys(), lambda name: _of_header({**wanted, "name": name}, found[name], judge), PLAIN_ROOT)


def _escrowed(policy: Policy, _volume: Volume, header: Keys) -> Iterator[Verdict]:
    escrowed = [each["settings"]["recipients"] for each in header["bindings"] if each["is_escrowed"]]
    if not escrowed:
        yield failed("no recovery key that opens it was escrowed")
    elif escrowed != [digest_of(policy["luks_escrow_recipients"])]:
        yield failed("its recovery key was escrowed for other recipients")
    elif header["is_reencrypting"]:
        yield pending("its header is escrowed again when rotate_keys finishes the re-encryption")
    else:
        is_whole = header["is_backed_up"]
        yield passed_if(is_whole, "escrowed" if is_whole else "its header backup is out of date")


def _ways_in(ways: RootWays) -> Verdict:
    if not ways["methods"] and ways["has_other_ways"]:
        return unknown("it has a way to unlock that this collection did not make, and does not try")
    if not ways["methods"]:
        return failed("only a passphrase opens it")
    if failures := [f"{method} does not unlock it: {cause}" for method, cause in ways["failures"].items()]:
        return failed(some(failures))
    if untried := [each for each in ways["methods"] if each not in ways["proved"]]:
        return pending(f"{some(untried)} did not open it at this boot: reboot to prove that")
    return passed(f"{some(ways['proved'])} opened it at this boot, and still does")


@check(
    "luks.root_unlock",
    "The encrypted root disk opens unattended",
    "medium",
    PHYSICAL,
    expected="The TPM or Tang opened it at this boot and does now, and the initramfs that boots next holds what they need.",
    why="Otherwise a reboot or a power cut leaves the host at a passphrase prompt.",
    remedy="Set luks_root_unlock, run harden, and reboot. If the TPM or Tang has changed, run rotate_keys. See docs/root-disk.md.",
    controls=("NIST SC-12(1)", "NIST SC-28(1)"),
    site_variable="luks_root_unlock",
)
def root_unlock(probes: Evidence, _policy: Policy) -> Verdict:
    _insist_on_known_root(probes)
    found = probes["root_boot"]
    verdicts = [named(name, _ways_in(ways)) for name, ways in found["disks"].items()]
    verdicts += map(failed, [*found["obstacles"], *found["prompts"]])
    try:
        verdicts += map(failed, found["image_faults"])
    except Unreadable as error:
        verdicts.append(unknown(str(error)))
    return worst(verdicts, PLAIN_ROOT)


@check(
    "luks.root_recovery",
    "The encrypted root disk's recovery key and header were escrowed",
    "high",
    PHYSICAL,
    expected="Its header records that its recovery key and its present slots were escrowed, for luks_escrow_recipients.",
    why="Without them a cleared TPM, a forgotten passphrase or a damaged header loses the system.",
    remedy="Set luks_root_unlock and luks_root_passphrase, and run harden. See docs/root-disk.md.",
    controls=("NIST SC-12(1)",),
    site_variable="luks_root_unlock",
)
def root_recovery(probes: Evidence, policy: Policy) -> Verdict:
    return _each_root_header(probes, {}, functools.partial(_escrowed, policy))


@check(
    "luks.cipher",
    "Encrypted devices use AES-256",
    "high",
    PHYSICAL,
    expected=f"Every open encrypted device has {CIPHER} with a {KEY_BITS}-bit key.",
    why="XTS halves its key, so 256 bits give AES-128, and cryptsetup accepts even no cipher at all.",
    remedy="List it in luks_volumes, run harden, and then rotate_keys with luks_rotate=volume_key. Or move the data.",
    controls=(*AT_REST, "NIST SC-13"),
)
def cipher(probes: Evidence, _policy: Policy) -> Verdict:
    found = probes["storage"]["ciphers"]

    def one(name: str) -> Verdict:
        used = (found[name]["cipher"], found[name]["key_bits"])
        return passed_if(used == (CIPHER, KEY_BITS), f"{name} has {used[0]} with {used[1]} bits")

    return each_of(found.keys(), one, "no encrypted device is open")


@check(
    "luks.key_slots",
    "The key slots are those of the policy",
    "high",
    PHYSICAL,
    expected="A volume or an adopted root disk has one slot for each method, one recovery key, its `kept_slots`, and no other.",
    why="Each slot opens the volume alone, so a forgotten one outlives every rotation.",
    remedy="Run harden, for the root disk after a reboot. Remove a slot that is not ours with `cryptsetup luksKillSlot`, or list it in `kept_slots`.",
    controls=KEYS,
)
def key_slots(probes: Evidence, policy: Policy) -> Verdict:
    def judge(volume: Volume, header: Keys) -> Iterator[Verdict]:
        if header["is_reencrypting"]:
            yield pending("it is being re-encrypted, which doubles its slots; rotate_keys finishes that")
            return
        if strange := [str(slot) for slot in header["foreign_slots"] if slot not in volume["kept_slots"]]:
            yield failed(f"the policy does not know key slot {some(strange)}")
        unmatched = dict(volume["methods"])
        for binding in header["bindings"]:
            method = binding["method"]
            if binding["allowed_in"]:
                yield failed(
                    f"a temporary allowance lets {method} unlock it whatever the TPM has measured, until its new"
                    " firmware is active"
                )
            elif method != RECOVERY and unmatched.get(method) == binding["settings"]:
                del unmatched[method]
            elif not binding["is_escrowed"]:
                yield failed(f"it has a slot for {method} that is not the policy's")
        yield from (failed(f"it has no slot for {method} as the policy sets it") for method in unmatched)
        yield passed("each slot is known")

    return _each_header(probes, policy, judge)


@check(
    "luks.recovery",
    "Each volume's recovery key and header were escrowed",
    "high",
    PHYSICAL,
    expected="The header records that its recovery key and its present slots were escrowed, for luks_escrow_recipients.",
    why="Without them a dead TPM or a damaged header loses the whole volume.",
    remedy="Run harden. An adopted volume needs its `passphrase` or `key_file` once.",
    controls=("NIST SC-12(1)",),
)
def recovery(probes: Evidence, policy: Policy) -> Verdict:
    return _each_header(probes, policy, functools.partial(_escrowed, policy), with_root=False)


@check(
    "luks.key_age",
    "No key is older than the policy allows",
    "medium",
    PHYSICAL,
    expected="Unlock secrets are within luks_max_secret_age_days, and the volume keys of luks_volumes within luks_max_volume_key_age_days.",
    why="The longer a key is in use, the more copies of it and of the header there may be.",
    remedy="Run rotate_keys. For the volume key, set luks_rotate to volume_key.",
    controls=KEYS,
)
def key_age(probes: Evidence, policy: Policy) -> Verdict:
    def aged(what: str, created: str | None, most: int) -> Verdict:
        if not created:
            return unknown(f"the age of its {what} is not known, since this collection did not make it")
        days = (datetime.date.fromisoformat(policy["judged_on"]) - datetime.date.fromisoformat(created[:10])).days
        return passed_if(days <= most, f"its {what} is {max(days, 0)} days old")

    def judge(volume: Volume, header: Keys) -> Iterator[Verdict]:
        if header["is_rotating"]:
            yield pending("a rotation is unfinished: run rotate_keys")
            return
        oldest = min((each["created"] for each in header["bindings"]), default=None)
        yield aged("oldest unlock secret", oldest, policy["luks_max_secret_age_days"])
        if volume.get("is_root"):
            yield passed("its volume key is as old as the installation, and is not judged")
        elif header["is_deferred"]:
            yield pending("its re-encryption was deferred: run rotate_keys with luks_rotate=volume_key when it is idle")
        else:
            yield aged("volume key", header["key_created"], policy["luks_max_volume_key_age_days"])

    return _each_header(probes, policy, judge)


@check(
    "luks.hsm_pin",
    "The HSM's PIN is sealed",
    "high",
    PHYSICAL,
    expected="No volume reads its HSM's PIN from a plain file.",
    why="Whoever takes the root disk then has the PIN.",
    remedy="In luks_pkcs11, set `pin` in place of `pin_file`, and run harden. Then change the PIN, and delete the file.",
    controls=KEYS,
)
def hsm_pin(probes: Evidence, policy: Policy) -> Verdict:
    found = probes["volumes"]["by_name"]

    def one(name: str) -> Verdict:
        bindings = header["bindings"] if (header := found[name]["header"]) else []
        files = [each["settings"]["pin_file"] for each in bindings if each["method"] == "pkcs11"]
        if not files:
            return unknown(f"{name} is not enrolled with the HSM yet")
        return failed(f"{name} reads the PIN from {max(files)}") if any(files) else passed(f"{name} has it sealed")

    return each_of(
        (each["name"] for each in policy["luks_volumes"] if "pkcs11" in each["unlock"]), one, "no volume uses an HSM"
    )

"""Working out how a volume's keys have to change, and trying all that can be tried with no change to its header."""

from __future__ import annotations

import calendar
import time

from ..._core.clock import TIME_FORMAT, stamp
from ..._core.enforcement import Refused
from ..._core.volumes.tools import Failed
from . import allowance, escrow, fitting, reencryption, room
from .allowance import ALLOWANCE, boot_id, kind_of
from .header import RECOVERY, SECRETS, VOLUME_KEY, Binding
from .keyring import Sealed, is_measured, new_recovery_key
from .steward import GIVE_A_KEY, Steward

# The order in which methods give up their slots for a re-encryption. The HSM is last, since its token holds the PIN.
SET_ASIDE_FIRST = ("tpm2", "tang", "pkcs11")


def _is_due(created: str | None, days: int) -> bool:
    return (
        not (days and created)
        or time.time() - calendar.timegm(time.strptime(str(created), TIME_FORMAT)) >= days * 86400
    )


def _seal(steward: Steward, kinds: list[str], earlier: list[Binding]) -> dict[str, Sealed]:
    if RECOVERY in kinds:
        escrow.encrypt(steward.run.host, steward.request["recipients"], b"a trial")
    sealed = {}
    for kind in kinds:
        try:
            sealed[kind] = (
                Sealed(new_recovery_key(), {"type": "gpusec-recovery"})
                if kind == RECOVERY
                else steward.keyring.seal_new(steward.method(kind), steward.wanted[kind], earlier)
            )
        except Failed as error:
            raise Refused(f"{steward.method(kind)} cannot be enrolled: {error}") from error
    return sealed


def _opens_without_measurements(steward: Steward) -> bool:
    """A method that is about to be enrolled is proved then."""
    others = [kind for kind in steward.proved_methods() if not is_measured(kind, steward.wanted[kind])]
    current = [None if steward.is_blank else steward.current(kind) for kind in others]
    return any(not each or steward.keyring.secret_of(each) for each in current)


def _plan_allowance(steward: Steward, before_flash: bool = False) -> None:
    """Keep one while firmware has yet to take effect, and add one then unless something else opens the volume."""
    host = steward.run.host
    steward.wanted.pop(ALLOWANCE, None)
    if not any(is_measured(*each) for each in steward.wanted.items()):
        return
    held = None if steward.is_blank else steward.newest(ALLOWANCE)
    boot = boot_id(host) if before_flash else allowance.awaited_since(host)
    if held and not before_flash and (boot or held.allowed_in == boot_id(host)):
        boot = held.allowed_in
    elif not boot or (not held and _opens_without_measurements(steward)):
        return
    steward.allowance = allowance.for_methods(steward.wanted, held, boot)
    steward.wanted[ALLOWANCE] = steward.allowance.settings
    if held and (held.allowed_in != boot or (before_flash and not steward.keyring.secret_of(held))):
        steward.replaced.add(held.id)


def prepare_blank(steward: Steward) -> None:
    steward.is_blank = True
    _plan_allowance(steward)
    steward.new = _seal(steward, list(steward.wanted), [])


def plan_rotation(steward: Steward, kind: str, days: int) -> None:
    header, record = steward.header, steward.header.record
    steward.rotation = record.get("rotation") or {}
    if header.is_reencrypting and steward.rotation.get("kind") != VOLUME_KEY:
        raise Refused(
            "something else began to re-encrypt it. If that has stopped, finish it with"
            f" `cryptsetup reencrypt --resume-only {header.device}`"
        )
    if not steward.request["is_first"] or steward.rotation.get("kind") in (kind, VOLUME_KEY):
        return
    key_created = record.get("key_created") if record.get("key_id") == header.key_id else None
    due = [each.id for each in header.bindings if kind == VOLUME_KEY or _is_due(each.created, days)]
    if not (_is_due(key_created, days) if kind == VOLUME_KEY else due):
        steward.outcome = f"nothing is older than {days} days"
    elif kind == SECRETS or steward.run.may_disrupt(f"re-encrypt {steward.name}"):
        steward.rotation = {"kind": kind, "replace": due, "old_key": header.key_id, "began": stamp()}
    else:
        reencryption.record_deferral(steward.run, steward.name, header)


def keep_enrolled_methods(steward: Steward, with_their_settings: bool) -> None:
    """Only harden adds or drops a method, since only harden changes how the volume is opened at boot."""
    enrolled = {each.method: each.settings for each in reversed(steward.header.bindings) if not each.allowed_in}
    enrolled.update(
        {each: steward.wanted[each] for each in steward.rotation.get("set_aside", ()) if each in steward.wanted}
    )
    newer = {} if with_their_settings else steward.wanted
    steward.wanted = {
        RECOVERY: steward.wanted[RECOVERY],
        **{method: newer.get(method, each) for method, each in enrolled.items()},
    }


def _test_methods(steward: Steward, rebinds: bool) -> None:
    keyring = steward.keyring
    for binding in filter(None, (steward.current(kind) for kind in steward.wanted if kind != RECOVERY)):
        has_sealed_pin = binding.method == "pkcs11" and not binding.settings["pin_file"]
        if has_sealed_pin and keyring.pin and keyring.sealed_pin(binding) not in (None, keyring.pin):
            steward.replaced.add(binding.id)
        elif keyring.secret_of(binding):
            continue
        elif rebinds and is_measured(binding.method, binding.settings):
            steward.replaced.add(binding.id)
        else:
            # Not by itself: that would bless whatever changed the measurements.
            cause = keyring.failures[binding.id]
            steward.warn(
                f"{kind_of(binding)} does not unlock it: {cause}. Fix that, or run rotate_keys to bind it anew"
            )


def _has_usable_recovery_key(steward: Steward, recovery: Binding) -> bool:
    """One that is lost to us will do if it is in escrow, unless the next step has to type it."""
    if steward.header.record.get("recovery") == recovery.id != steward.header.escrowed_id:
        steward.warn("the passphrase of its recovery slot was changed, so the escrowed key no longer opens it")
        return False
    is_only_key = len(steward.wanted) == 1 and steward.superseded()
    is_needed = steward.header.record.get("recovery") != recovery.id or steward.awaits_reencryption() or is_only_key
    return not is_needed or bool(steward.keyring.secret_of(recovery))


def _set_a_method_aside(steward: Steward) -> bool:
    """For the time of the re-encryption, which needs two slots for each key. One method always stays."""
    methods = [each for each in SET_ASIDE_FIRST if each in steward.wanted]
    if len(methods) < 2:
        return False
    del steward.wanted[methods[0]]
    set_aside = list(dict.fromkeys([*steward.rotation.get("set_aside", ()), methods[0]]))
    steward.rotation = {**steward.rotation, "set_aside": set_aside}
    return True


def _plan_room(steward: Steward, before_flash: bool) -> None:
    header, reencrypts, sealed = steward.header, steward.awaits_reencryption(), {}
    while True:
        # A method that is then set aside has shown by this that it can come back.
        sealed.update(_seal(steward, [kind for kind in steward.missing() if kind not in sealed], header.bindings))
        steward.new = {kind: sealed[kind] for kind in steward.missing()}
        sizes = {kind: room.json_bytes([new.token, steward.wanted[kind]]) for kind, new in steward.new.items()}
        needless = steward.needless() if sizes or reencrypts else []
        change = fitting.Change(sizes, steward.superseded(), needless, reencrypts, steward.rotation)
        if fit := fitting.fit(header, change):
            steward.fit = fit
            return
        if not reencrypts or not _set_a_method_aside(steward):
            break
        _plan_allowance(steward, before_flash)
    fewer = ["take a method out of its `unlock` and run harden"] * (len(steward.wanted) > 2)
    if slots := ", ".join(map(str, header.foreign_slots)):
        fewer.insert(
            0,
            f"remove a key slot that nothing uses (of {slots}) with `cryptsetup luksKillSlot {header.device} SLOT`",
        )
    if ALLOWANCE in steward.wanted and reencrypts:
        fewer = ["wait until its new firmware is active"]
    need = "a second slot for each key, which re-encryption needs" if reencrypts else "another key slot"
    fix = ", or ".join([*fewer, "move the data to a new volume"])
    raise Refused(f"its header has no room for {need}. To make room, {fix}")


def prepare(steward: Steward, rebinds: bool = False, before_flash: bool = False) -> None:
    """Everything that can be tried without a change to the header."""
    header = steward.header
    steward.replaced.update(steward.rotation.get("replace", ()))
    _plan_allowance(steward, before_flash)
    if header.is_reencrypting:
        if steward.rotation:
            reencryption.refuse_if_stranded(steward.run.host, steward.name)
        else:
            steward.warn("it is being re-encrypted, so its keys were left as they are. rotate_keys finishes that")
        return
    if steward.request["is_first"]:
        has_rebooted = any(each.allowed_in not in ("", boot_id(steward.run.host)) for each in header.bindings)
        _test_methods(steward, rebinds or has_rebooted)
    if (recovery := steward.current(RECOVERY)) and not _has_usable_recovery_key(steward, recovery):
        steward.replaced.add(recovery.id)
    missing = steward.missing()
    if missing == list(steward.wanted) == [RECOVERY] and not steward.rotation and not steward.keyring.opener():
        steward.warn(f"no recovery key could be added for luks_escrow_recipients. {GIVE_A_KEY}")
        steward.is_out_of_reach = True
        return
    if missing:
        steward.opener()
    if steward.awaits_reencryption():
        reencryption.refuse_if_slot_is_named(steward.run.host, steward.name)
        reencryption.foreign_secrets(steward.keyring)
    _plan_room(steward, before_flash)
    if steward.request["is_first"] and ALLOWANCE in steward.wanted and not before_flash:
        steward.warn("its allowance stays until the host has rebooted and its new firmware is active")
    if steward.awaits_reencryption() and (aside := " and ".join(steward.rotation.get("set_aside", ()))):
        steward.warn(f"its header is small, so {aside} cannot open it until rotate_keys has re-encrypted it")


def refuse_unless_allowed_for(steward: Steward) -> None:
    """After `prepare`: an allowance that is needed must open the volume, or be ready to be enrolled."""
    if ALLOWANCE not in steward.wanted or ALLOWANCE in steward.new:
        return
    held = steward.current(ALLOWANCE)
    if not held:
        raise Refused("no key can be added during re-encryption: let rotate_keys finish first")
    if not steward.keyring.secret_of(held):
        raise Refused(f"its allowance does not unlock it: {steward.keyring.failures[held.id]}. Run rotate_keys")

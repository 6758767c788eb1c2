"""Changing a volume's keys as planned: add, prove, escrow, and only then remove.

Escrow takes a round trip: `carry_out` leaves a parcel and stops, and the controller calls again once that is stored.
"""

from __future__ import annotations

import secrets
from typing import Any

from ..._core.clock import stamp
from ..._core.enforcement import Refused
from ..._core.volumes import content
from . import enlarging, escrow, reencryption
from .allowance import ALLOWANCE
from .evidence import ROOT
from .header import LAST_SLOT, RECOVERY, UNFINISHED, VOLUME_KEY, Binding, deferral_path, format_device, label_of
from .keyring import Sealed
from .steward import Steward


def _enrolment(kind: str) -> str:
    return "allow any measurements until the new firmware is active" if kind == ALLOWANCE else f"enrol {kind}"


def _enrol(steward: Steward, kind: str, new: Sealed, slot: int | None = None) -> None:
    if slot is None:
        opener = steward.opener()
        if kind == RECOVERY:
            steward.keyring.hold(new.secret)
        slot = steward.header.add_slot(opener, new.secret)
    boot = steward.allowance.boot if steward.allowance and kind == ALLOWANCE else ""
    about: dict[str, Any] = {"id": secrets.token_hex(8), "created": stamp(), "method": steward.method(kind)}
    about.update(settings=steward.wanted[kind], allowed_in=boot)
    steward.header.bind(slot, new.secret, new.token, about)
    steward.keyring.proved[about["id"]] = new.secret


def _format(steward: Steward) -> None:
    device, recovery = steward.header.device, steward.new.pop(RECOVERY)
    steward.keyring.hold(recovery.secret)
    content.claim(device)
    format_device(steward.run.host, device, recovery.secret)
    steward.header.forget()
    _enrol(steward, RECOVERY, recovery, LAST_SLOT)


def _tidy(steward: Steward) -> None:
    """Remove what a killed run left half done."""
    header = steward.header
    for slot in header.unfinished_slots:
        if steward.change(f"remove the unfinished key slot {slot}"):
            header.remove_slot(slot, steward.opener())
    if header.spent_tokens and steward.change("remove spent tokens"):
        header.drop_spent_tokens()


def _is_in_escrow(steward: Steward, recovery: Binding | None, is_last: bool) -> bool:
    """Whether the controller has stored the header as it is now, and that recovery key."""
    if steward.header.fingerprint in steward.request["stored"]:
        return True
    steward.change("escrow the recovery key and the header" if recovery else "escrow the header")
    host, recipients, keyring = steward.run.host, steward.request["recipients"], steward.keyring
    name = ROOT if steward.is_root else steward.name
    steward.parcel = escrow.parcel(steward.header, name, recipients, keyring.lasting_opener())
    current = steward.current(RECOVERY)
    steward.parcel.update(recovery_id=current.id if current else "", retires_others=is_last and bool(current))
    if recovery:
        key = keyring.secret_of(recovery)
        if not key:
            raise Refused("its new recovery key was lost before it was escrowed: run again")
        steward.parcel["recovery"] = escrow.encrypt(host, recipients, key)
    return False


def _remove_superseded(steward: Steward) -> None:
    superseded = steward.superseded()
    if not superseded:
        return
    current = [each for each in map(steward.current, steward.wanted) if each]
    for binding in current:
        if binding.method != RECOVERY and not steward.keyring.secret_of(binding):
            cause = steward.keyring.failures[binding.id]
            raise Refused(f"its old keys were kept, since {binding.method} does not unlock it: {cause}")
    _remove(steward, superseded, current)


def _remove(steward: Steward, bindings: list[Binding], staying: list[Binding]) -> None:
    remaining = steward.keyring.first_of(staying)
    if not remaining:
        raise Refused(f"its old keys were kept, since no new one is at hand. {steward.give_a_key}")
    for binding in bindings:
        # Debian's initramfs would offer the secret of a token whose slot has gone, and then wait at the prompt.
        if steward.is_root and binding.method != RECOVERY:
            steward.header.unbind(binding)
        for slot in binding.slots:
            steward.change(f"remove the {'allowance' if binding.allowed_in else 'old secret'} of {binding.method}")
            steward.header.remove_slot(slot, remaining)
    steward.header.drop_spent_tokens()


def _retire_passphrase(steward: Steward) -> None:
    """The recovery key is in escrow by now."""
    for slot in steward.retired_slots:
        if steward.change(f"remove the installer's passphrase from key slot {slot}"):
            steward.header.remove_slot(slot, steward.opener())


def _make_room_for_a_slot(steward: Steward) -> None:
    if steward.fit.is_one_by_one and (needless := steward.needless()):
        _remove(steward, needless, [each for each in steward.header.bindings if each not in needless])


def _reencrypt(steward: Steward) -> bool:
    """Whether it is complete."""
    host, header = steward.run.host, steward.header
    if not reencryption.is_running(host, steward.name):
        # The new volume key goes into escrow before any data depends on it.
        if not _is_in_escrow(steward, None, is_last=False):
            return False
        steward.change("re-encrypt")
        reencryption.resume(header, steward.name, steward.opener())
    if not reencryption.wait(host, steward.name):
        return False
    header.forget()
    if header.is_reencrypting:
        cause = reencryption.last_words(host, steward.name)
        raise Refused(f"the re-encryption stopped part-way: {cause}. It still opens; run rotate_keys again")
    return True


def _finish_rotation(steward: Steward) -> None:
    rotation, header = steward.rotation, steward.header
    is_rekeyed = rotation["kind"] == VOLUME_KEY
    new_key = {"key_id": header.key_id, "key_created": stamp(), "recovery_salts": header.salts_of(header.escrowed_id)}
    header.update_record(rotation=None, **(new_key if is_rekeyed else {}))
    if is_rekeyed:
        steward.run.remove(deferral_path(steward.name))
    steward.change("end the rotation")
    steward.outcome = (
        "re-encrypted with a new volume key, and its unlock secrets replaced"
        if is_rekeyed
        else "unlock secrets replaced; the volume key is the same"
    ) + f" (begun {rotation['began']})"
    if slots := ", ".join(map(str, header.foreign_slots)):
        steward.outcome += f"; the passphrases that are not ours are unchanged, in key slot {slots}"


def _foretell(steward: Steward) -> None:
    steps = ["enlarge the header"] * bool(steward.fit.enlarged_to) + list(map(_enrolment, steward.new))
    if not steward.is_blank and not steward.header.is_reencrypting:
        _tidy(steward)
        _retire_passphrase(steward)
        steps += [f"remove the old secret of {each.method}" for each in steward.superseded()]
        steps += ["escrow the header"] * (
            bool(steps) or steward.header.record.get("header") != steward.header.fingerprint
        )
    for step in steps + ["re-encrypt"] * (steward.rotation.get("kind") == VOLUME_KEY):
        steward.change(step)
    if steward.rotation:
        steward.outcome = (
            f"would get {'a new volume key and ' * (steward.rotation['kind'] == VOLUME_KEY)}new unlock secrets"
        )


def _replace_secrets(steward: Steward) -> bool:
    header, label = steward.header, label_of(steward.header.device)
    _tidy(steward)
    _make_room_for_a_slot(steward)
    if steward.fit.enlarged_to:
        steward.change("enlarge the header")
        enlarging.enlarge(header, steward.name, steward.fit.enlarged_to, steward.opener())
    if label and label.subsystem == UNFINISHED and not header.record:
        header.update_record(key_id=header.key_id, key_created=stamp())
    if steward.rotation and steward.rotation != header.record.get("rotation"):
        steward.change("begin the rotation")
        header.update_record(rotation=steward.rotation)
    for kind, new in steward.new.items():
        steward.change(_enrolment(kind))
        _enrol(steward, kind, new)
        if kind != RECOVERY:
            _make_room_for_a_slot(steward)
    recovery = steward.current(RECOVERY)
    if recovery and header.record.get("recovery") != recovery.id:
        is_last = not steward.superseded() and not steward.awaits_reencryption()
        if not _is_in_escrow(steward, recovery, is_last):
            return False
        salts = header.salts_of(recovery.id)
        header.update_record(recovery=recovery.id, recovery_salts=salts, header=header.fingerprint if is_last else "")
    _remove_superseded(steward)
    _retire_passphrase(steward)
    return True


def carry_out(steward: Steward) -> bool:
    """False if the controller has to call again."""
    header = steward.header
    if steward.is_out_of_reach:
        return True
    if steward.is_blank and steward.change(f"format {header.device} as LUKS2"):
        _format(steward)
    if steward.run.check_mode:
        _foretell(steward)
        return True
    if not header.is_reencrypting:
        if not _replace_secrets(steward):
            return False
        if steward.awaits_reencryption() and steward.run.may_disrupt(f"re-encrypt {steward.name}"):
            steward.change("add a new volume key")
            reencryption.begin(steward.keyring)
    if header.is_reencrypting:
        if not steward.rotation:
            return True
        # The next call enrols what was set aside.
        if not _reencrypt(steward) or steward.rotation.get("set_aside"):
            return False
    if header.record.get("header") != header.fingerprint:
        if not _is_in_escrow(steward, None, is_last=True):
            return False
        header.update_record(header=header.fingerprint)
    if steward.rotation and not steward.awaits_reencryption():
        _finish_rotation(steward)
    return True

"""Bringing a volume's keys to what the policy asks: add, prove, escrow, and only then remove.

It works out each step from the header, so a run that was killed anywhere is finished by the next. Escrow takes a round
trip: `carry_out` leaves a parcel and stops, and the controller calls again once that is stored.
"""

from __future__ import annotations

import calendar
import secrets
import time
from typing import Any

from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from . import allowance, content, enlarging, escrow, fitting, reencryption, room, startup
from .allowance import ALLOWANCE, Allowance, boot_id, kind_of
from .header import (
    LAST_SLOT,
    RECOVERY,
    SECRETS,
    UNFINISHED,
    VOLUME_KEY,
    Binding,
    Header,
    deferral_path,
    digest_of,
    format_device,
    label_of,
)
from .keyring import Keyring, Sealed, is_measured, new_recovery_key
from .tools import Failed

TIME = "%Y-%m-%dT%H:%M:%SZ"
GIVE_A_KEY = "Give the recovery key or another passphrase as the volume's `passphrase` or `key_file`"
# The order in which methods give up their slots for a re-encryption. The HSM is last, since its token holds the PIN.
SET_ASIDE_FIRST = ("tpm2", "tang", "pkcs11")


def now() -> str:
    return time.strftime(TIME, time.gmtime())


def about_new(method: str, settings: dict[str, Any], allowed_in: str = "") -> dict[str, Any]:
    identity = {"id": secrets.token_hex(8), "created": now()}
    return {**identity, "method": method, "settings": settings, "allowed_in": allowed_in}


def _is_due(created: str | None, days: int) -> bool:
    return not (days and created) or time.time() - calendar.timegm(time.strptime(str(created), TIME)) >= days * 86400


def _passphrases(host: Host, volume: dict[str, Any]) -> list[bytes]:
    found = [volume.get("passphrase", "").encode()]
    entry = startup.crypttab_entry(host, volume["name"])
    listed = entry[2] if entry and entry[2].startswith("/") and not entry[2].startswith("/dev/") else ""
    for path in filter(None, (volume["key_file"], listed)):
        # A line break at the end is part of a key file's key, but not of a passphrase that was saved in a file.
        key = host.read_bytes(path) or b""
        found += [key, key.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")]
    return list(dict.fromkeys(filter(None, found)))


class Steward:
    def __init__(self, run: Enforcement, request: dict[str, Any], volume: dict[str, Any], device: str) -> None:
        self.run = run
        self.request = request
        self.name: str = volume["name"]
        self.header = Header(run.host, device)
        self.keyring = Keyring(self.header, self.name, _passphrases(run.host, volume), request["pin"].encode())
        # By kind: a method, the recovery key, or an allowance.
        self.wanted = {RECOVERY: {"recipients": digest_of(request["recipients"])}, **volume["methods"]}
        self.parcel: dict[str, Any] | None = None
        self.outcome = ""
        self._is_blank = False
        self._is_out_of_reach = False
        self._rotation: dict[str, Any] = {}
        self._replaced: set[str] = set()
        self._new: dict[str, Sealed] = {}
        self._allowance: Allowance | None = None
        self._fit = fitting.Fit()

    def _change(self, description: str) -> bool:
        return self.run.change(f"{self.name}: {description}")

    def _warn(self, reason: str) -> None:
        self.run.note("warning", f"volume {self.name}", reason)

    def _newest(self, kind: str) -> Binding | None:
        return next((each for each in self.header.bindings if kind_of(each) == kind), None)

    def _current(self, kind: str) -> Binding | None:
        newest = self._newest(kind)
        return newest if newest and newest.settings == self.wanted[kind] and newest.id not in self._replaced else None

    def _missing(self) -> list[str]:
        """The recovery key comes last: the old one keeps its slot until the new one is in escrow."""
        return sorted((kind for kind in self.wanted if not self._current(kind)), key=lambda kind: kind == RECOVERY)

    def _superseded(self) -> list[Binding]:
        current = [self._current(kind) for kind in self.wanted]
        return [each for each in self.header.bindings if each not in current]

    def _needless(self) -> list[Binding]:
        """Those that can go before the rest: a secret whose successor opens, or a recovery key that is not the escrowed."""

        def can_go(binding: Binding) -> bool:
            if binding.method == RECOVERY:
                return self.header.escrowed_id not in (None, binding.id)
            successor = self._newest(kind_of(binding))
            return bool(successor and successor != binding and self.keyring.secret_of(successor))

        return list(filter(can_go, self._superseded()))

    def _method(self, kind: str) -> str:
        return self._allowance.method if self._allowance and kind == ALLOWANCE else kind

    def _opener(self) -> bytes:
        opener = self.keyring.opener()
        if not opener:
            raise Refused(f"no key at hand opens it ({self.keyring.why_closed()}). {GIVE_A_KEY}")
        return opener

    def _awaits_reencryption(self) -> bool:
        return self._rotation.get("kind") == VOLUME_KEY and self._rotation["old_key"] == self.header.key_id

    def _seal(self, kinds: list[str], earlier: list[Binding]) -> dict[str, Sealed]:
        if RECOVERY in kinds:
            escrow.encrypt(self.run.host, self.request["recipients"], b"a trial")
        sealed = {}
        for kind in kinds:
            try:
                sealed[kind] = (
                    Sealed(new_recovery_key(), {"type": "gpusec-recovery"})
                    if kind == RECOVERY
                    else self.keyring.seal_new(self._method(kind), self.wanted[kind], earlier)
                )
            except Failed as error:
                raise Refused(f"{self._method(kind)} cannot be enrolled: {error}") from error
        return sealed

    def _opens_without_measurements(self) -> bool:
        """A method that is about to be enrolled is proved then."""
        others = [kind for kind, each in self.wanted.items() if kind != RECOVERY and not is_measured(kind, each)]
        current = [None if self._is_blank else self._current(kind) for kind in others]
        return any(not each or self.keyring.secret_of(each) for each in current)

    def _plan_allowance(self, before_flash: bool = False) -> None:
        """Keep one while firmware has yet to take effect, and add one then unless something else opens the volume."""
        host = self.run.host
        self.wanted.pop(ALLOWANCE, None)
        if not any(is_measured(*each) for each in self.wanted.items()):
            return
        held = None if self._is_blank else self._newest(ALLOWANCE)
        boot = boot_id(host) if before_flash else allowance.awaited_since(host)
        if held and not before_flash and (boot or held.allowed_in == boot_id(host)):
            boot = held.allowed_in
        elif not boot or (not held and self._opens_without_measurements()):
            return
        self._allowance = allowance.for_methods(self.wanted, held, boot)
        self.wanted[ALLOWANCE] = self._allowance.settings
        if held and (held.allowed_in != boot or (before_flash and not self.keyring.secret_of(held))):
            self._replaced.add(held.id)

    def prepare_blank(self) -> None:
        self._is_blank = True
        self._plan_allowance()
        self._new = self._seal(list(self.wanted), [])

    def plan_rotation(self, kind: str, days: int) -> None:
        header, record = self.header, self.header.record
        self._rotation = record.get("rotation") or {}
        if header.is_reencrypting and self._rotation.get("kind") != VOLUME_KEY:
            raise Refused(
                "something else began to re-encrypt it. If that has stopped, finish it with"
                f" `cryptsetup reencrypt --resume-only {header.device}`"
            )
        if not self.request["is_first"] or self._rotation.get("kind") in (kind, VOLUME_KEY):
            return
        key_created = record.get("key_created") if record.get("key_id") == header.key_id else None
        due = [each.id for each in header.bindings if kind == VOLUME_KEY or _is_due(each.created, days)]
        if not (_is_due(key_created, days) if kind == VOLUME_KEY else due):
            self.outcome = f"nothing is older than {days} days"
        elif kind == SECRETS or self.run.may_disrupt(f"re-encrypt {self.name}"):
            self._rotation = {"kind": kind, "replace": due, "old_key": header.key_id, "began": now()}
        else:
            reencryption.record_deferral(self.run, self.name, header)

    def keep_enrolled_methods(self, with_their_settings: bool) -> None:
        """Only harden adds or drops a method, since only harden changes how the volume is opened at boot."""
        enrolled = {each.method: each.settings for each in reversed(self.header.bindings) if not each.allowed_in}
        enrolled.update(
            {each: self.wanted[each] for each in self._rotation.get("set_aside", ()) if each in self.wanted}
        )
        newer = {} if with_their_settings else self.wanted
        self.wanted = {
            RECOVERY: self.wanted[RECOVERY],
            **{method: newer.get(method, each) for method, each in enrolled.items()},
        }

    def _test_methods(self, rebinds: bool) -> None:
        keyring = self.keyring
        for binding in filter(None, (self._current(kind) for kind in self.wanted if kind != RECOVERY)):
            has_sealed_pin = binding.method == "pkcs11" and not binding.settings["pin_file"]
            if has_sealed_pin and keyring.pin and keyring.sealed_pin(binding) not in (None, keyring.pin):
                self._replaced.add(binding.id)
            elif keyring.secret_of(binding):
                continue
            elif rebinds and is_measured(binding.method, binding.settings):
                self._replaced.add(binding.id)
            else:
                # Not by itself: that would bless whatever changed the measurements.
                cause = keyring.failures[binding.id]
                self._warn(
                    f"{kind_of(binding)} does not unlock it: {cause}. Mend that, or run rotate_keys to bind it anew"
                )

    def _has_usable_recovery_key(self, recovery: Binding) -> bool:
        """One that is lost to us will do if it is in escrow, unless the next step has to type it."""
        if self.header.record.get("recovery") == recovery.id != self.header.escrowed_id:
            self._warn("the passphrase of its recovery slot was changed, so the escrowed key no longer opens it")
            return False
        is_only_key = len(self.wanted) == 1 and self._superseded()
        is_needed = self.header.record.get("recovery") != recovery.id or self._awaits_reencryption() or is_only_key
        return not is_needed or bool(self.keyring.secret_of(recovery))

    def _set_a_method_aside(self) -> bool:
        """For the time of the re-encryption, which needs two slots for each key. One method always stays."""
        methods = [each for each in SET_ASIDE_FIRST if each in self.wanted]
        if len(methods) < 2:
            return False
        del self.wanted[methods[0]]
        set_aside = list(dict.fromkeys([*self._rotation.get("set_aside", ()), methods[0]]))
        self._rotation = {**self._rotation, "set_aside": set_aside}
        return True

    def _plan_room(self, before_flash: bool) -> None:
        header, reencrypts, sealed = self.header, self._awaits_reencryption(), {}
        while True:
            # A method that is then set aside has shown by this that it can come back.
            sealed.update(self._seal([kind for kind in self._missing() if kind not in sealed], header.bindings))
            self._new = {kind: sealed[kind] for kind in self._missing()}
            sizes = {kind: room.json_bytes([new.token, self.wanted[kind]]) for kind, new in self._new.items()}
            needless = self._needless() if sizes or reencrypts else []
            change = fitting.Change(sizes, self._superseded(), needless, reencrypts, self._rotation)
            if fit := fitting.fit(header, change):
                self._fit = fit
                return
            if not reencrypts or not self._set_a_method_aside():
                break
            self._plan_allowance(before_flash)
        fewer = ["take a method out of its `unlock` and run harden"] * (len(self.wanted) > 2)
        if slots := ", ".join(map(str, header.foreign_slots)):
            fewer.insert(
                0,
                f"remove a key slot that nothing uses (of {slots}) with `cryptsetup luksKillSlot {header.device} SLOT`",
            )
        if ALLOWANCE in self.wanted and reencrypts:
            fewer = ["wait until its new firmware is active"]
        need = "a second slot for each key, which re-encryption needs" if reencrypts else "another key slot"
        mend = ", or ".join([*fewer, "move the data to a new volume"])
        raise Refused(f"its header has no room for {need}. To make room, {mend}")

    def prepare(self, rebinds: bool = False, before_flash: bool = False) -> None:
        """Everything that can be tried without a change to the header."""
        header = self.header
        self._replaced.update(self._rotation.get("replace", ()))
        self._plan_allowance(before_flash)
        if header.is_reencrypting:
            if self._rotation:
                reencryption.refuse_if_stranded(self.run.host, self.name)
            else:
                self._warn("it is being re-encrypted, so its keys were left as they are. rotate_keys finishes that")
            return
        if self.request["is_first"]:
            has_rebooted = any(each.allowed_in not in ("", boot_id(self.run.host)) for each in header.bindings)
            self._test_methods(rebinds or has_rebooted)
        if (recovery := self._current(RECOVERY)) and not self._has_usable_recovery_key(recovery):
            self._replaced.add(recovery.id)
        missing = self._missing()
        if missing == list(self.wanted) == [RECOVERY] and not self._rotation and not self.keyring.opener():
            self._warn(f"no recovery key could be added for luks_escrow_recipients. {GIVE_A_KEY}")
            self._is_out_of_reach = True
            return
        if missing:
            self._opener()
        if self._awaits_reencryption():
            reencryption.refuse_if_slot_is_named(self.run.host, self.name)
            reencryption.foreign_secrets(self.keyring)
        self._plan_room(before_flash)
        if self.request["is_first"] and ALLOWANCE in self.wanted and not before_flash:
            self._warn("its allowance stays until the host has rebooted and its new firmware is active")
        if self._awaits_reencryption() and (aside := " and ".join(self._rotation.get("set_aside", ()))):
            self._warn(f"its header is small, so {aside} cannot open it until rotate_keys has re-encrypted it")

    def refuse_unless_allowed_for(self) -> None:
        """After `prepare`: an allowance that is needed must open the volume, or be ready to be enrolled."""
        if ALLOWANCE not in self.wanted or ALLOWANCE in self._new:
            return
        held = self._current(ALLOWANCE)
        if not held:
            raise Refused("no key can be added during re-encryption: let rotate_keys finish first")
        if not self.keyring.secret_of(held):
            raise Refused(f"its allowance does not unlock it: {self.keyring.failures[held.id]}. Run rotate_keys")

    def _enrolment(self, kind: str) -> str:
        return "allow any measurements until the new firmware is active" if kind == ALLOWANCE else f"enrol {kind}"

    def _enrol(self, kind: str, new: Sealed, slot: int | None = None) -> None:
        if slot is None:
            opener = self._opener()
            if kind == RECOVERY:
                self.keyring.hold(new.secret)
            slot = self.header.add_slot(opener, new.secret)
        boot = self._allowance.boot if self._allowance and kind == ALLOWANCE else ""
        about = about_new(self._method(kind), self.wanted[kind], boot)
        self.header.bind(slot, new.secret, new.token, about)
        self.keyring.proved[about["id"]] = new.secret

    def _format(self) -> None:
        device, recovery = self.header.device, self._new.pop(RECOVERY)
        self.keyring.hold(recovery.secret)
        content.claim(device)
        format_device(self.run.host, device, recovery.secret)
        self.header.forget()
        self._enrol(RECOVERY, recovery, LAST_SLOT)

    def _tidy(self) -> None:
        """Remove what a killed run left half done."""
        header = self.header
        for slot in header.unfinished_slots:
            if self._change(f"remove the unfinished key slot {slot}"):
                header.remove_slot(slot, self._opener())
        if header.spent_tokens and self._change("remove spent tokens"):
            header.drop_spent_tokens()

    def _is_in_escrow(self, recovery: Binding | None, is_last: bool) -> bool:
        """Whether the controller has stored the header as it is now, and that recovery key."""
        if self.header.fingerprint in self.request["stored"]:
            return True
        self._change("escrow the recovery key and the header" if recovery else "escrow the header")
        host, recipients, keyring = self.run.host, self.request["recipients"], self.keyring
        self.parcel = escrow.parcel(self.header, self.name, recipients, keyring.lasting_opener())
        current = self._current(RECOVERY)
        self.parcel.update(recovery_id=current.id if current else "", retires_others=is_last and bool(current))
        if recovery:
            key = keyring.secret_of(recovery)
            if not key:
                raise Refused("its new recovery key was lost before it was escrowed: run again")
            self.parcel["recovery"] = escrow.encrypt(host, recipients, key)
        return False

    def _remove_superseded(self) -> None:
        superseded = self._superseded()
        if not superseded:
            return
        current = [each for each in map(self._current, self.wanted) if each]
        for binding in current:
            if binding.method != RECOVERY and not self.keyring.secret_of(binding):
                cause = self.keyring.failures[binding.id]
                raise Refused(f"its old keys were kept, since {binding.method} does not unlock it: {cause}")
        self._remove(superseded, current)

    def _remove(self, bindings: list[Binding], staying: list[Binding]) -> None:
        remaining = self.keyring.first_of(staying)
        if not remaining:
            raise Refused(f"its old keys were kept, since no new one is at hand. {GIVE_A_KEY}")
        for binding in bindings:
            for slot in binding.slots:
                self._change(f"remove the {'allowance' if binding.allowed_in else 'old secret'} of {binding.method}")
                self.header.remove_slot(slot, remaining)
        self.header.drop_spent_tokens()

    def _make_room_for_a_slot(self) -> None:
        if self._fit.is_one_by_one and (needless := self._needless()):
            self._remove(needless, [each for each in self.header.bindings if each not in needless])

    def _reencrypt(self) -> bool:
        """Whether it is complete."""
        host, header = self.run.host, self.header
        if not reencryption.is_running(host, self.name):
            # The new volume key goes into escrow before any data depends on it.
            if not self._is_in_escrow(None, is_last=False):
                return False
            self._change("re-encrypt")
            reencryption.resume(header, self.name, self._opener())
        if not reencryption.wait(host, self.name):
            return False
        header.forget()
        if header.is_reencrypting:
            cause = reencryption.last_words(host, self.name)
            raise Refused(f"the re-encryption stopped part-way: {cause}. It still opens; run rotate_keys again")
        return True

    def _finish_rotation(self) -> None:
        rotation, header = self._rotation, self.header
        is_rekeyed = rotation["kind"] == VOLUME_KEY
        new_key = {"key_id": header.key_id, "key_created": now(), "recovery_salts": header.salts_of(header.escrowed_id)}
        header.update_record(rotation=None, **(new_key if is_rekeyed else {}))
        if is_rekeyed:
            self.run.remove(deferral_path(self.name))
        self._change("end the rotation")
        self.outcome = (
            "re-encrypted with a new volume key, and its unlock secrets replaced"
            if is_rekeyed
            else "unlock secrets replaced; the volume key is the same"
        ) + f" (begun {rotation['began']})"
        if slots := ", ".join(map(str, header.foreign_slots)):
            self.outcome += f"; the passphrases that are not ours are unchanged, in key slot {slots}"

    def _foretell(self) -> None:
        steps = ["enlarge the header"] * bool(self._fit.enlarged_to) + list(map(self._enrolment, self._new))
        if not self._is_blank and not self.header.is_reencrypting:
            self._tidy()
            steps += [f"remove the old secret of {each.method}" for each in self._superseded()]
            steps += ["escrow the header"] * (
                bool(steps) or self.header.record.get("header") != self.header.fingerprint
            )
        for step in steps + ["re-encrypt"] * (self._rotation.get("kind") == VOLUME_KEY):
            self._change(step)
        if self._rotation:
            self.outcome = (
                f"would get {'a new volume key and ' * (self._rotation['kind'] == VOLUME_KEY)}new unlock secrets"
            )

    def _replace_secrets(self) -> bool:
        header, label = self.header, label_of(self.header.device)
        self._tidy()
        self._make_room_for_a_slot()
        if self._fit.enlarged_to:
            self._change("enlarge the header")
            enlarging.enlarge(header, self.name, self._fit.enlarged_to, self._opener())
        if label and label.subsystem == UNFINISHED and not header.record:
            header.update_record(key_id=header.key_id, key_created=now())
        if self._rotation and self._rotation != header.record.get("rotation"):
            self._change("begin the rotation")
            header.update_record(rotation=self._rotation)
        for kind, new in self._new.items():
            self._change(self._enrolment(kind))
            self._enrol(kind, new)
            if kind != RECOVERY:
                self._make_room_for_a_slot()
        recovery = self._current(RECOVERY)
        if recovery and header.record.get("recovery") != recovery.id:
            is_last = not self._superseded() and not self._awaits_reencryption()
            if not self._is_in_escrow(recovery, is_last):
                return False
            salts = header.salts_of(recovery.id)
            header.update_record(
                recovery=recovery.id, recovery_salts=salts, header=header.fingerprint if is_last else ""
            )
        self._remove_superseded()
        return True

    def carry_out(self) -> bool:
        """False if the controller has to call again."""
        header = self.header
        if self._is_out_of_reach:
            return True
        if self._is_blank and self._change(f"format {header.device} as LUKS2"):
            self._format()
        if self.run.check_mode:
            self._foretell()
            return True
        if not header.is_reencrypting:
            if not self._replace_secrets():
                return False
            if self._awaits_reencryption() and self.run.may_disrupt(f"re-encrypt {self.name}"):
                self._change("add a new volume key")
                reencryption.begin(self.keyring)
        if header.is_reencrypting:
            if not self._rotation:
                return True
            # The next call enrols what was set aside.
            if not self._reencrypt() or self._rotation.get("set_aside"):
                return False
        if header.record.get("header") != header.fingerprint:
            if not self._is_in_escrow(None, is_last=True):
                return False
            header.update_record(header=header.fingerprint)
        if self._rotation and not self._awaits_reencryption():
            self._finish_rotation()
        return True

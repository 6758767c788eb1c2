"""The secrets that a host can get for one volume. Each is proved against the header before it is given out."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..._core.files import replace_file
from ..._core.host import Host
from ..._core.volumes.tools import RUN_FOLDER, Denied, Failed, run_path
from . import clevis, hsm
from .header import RECOVERY, Binding, Header


class Sealed(NamedTuple):
    """A new secret, and the token from which it has been got back once."""

    secret: bytes
    token: dict[str, Any]


def sealer(method: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The clevis method that guards a binding, and its settings. For an HSM that is what seals the PIN."""
    return (settings["pin_sealed_by"], settings["sealing"]) if method == "pkcs11" else (method, settings)


def is_measured(method: str, settings: dict[str, Any]) -> bool:
    return bool(sealer(method, settings)[1].get("pcrs"))


def needs_network(method: str) -> bool:
    return method in ("tang", "pkcs11")


def _pin_in(host: Host, settings: dict[str, Any], token: dict[str, Any]) -> bytes:
    if not settings["pin_file"]:
        return clevis.unseal(host, settings["pin_sealed_by"], token["pin"])
    pin = (host.read_bytes(settings["pin_file"]) or b"").removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    if not pin or b"\n" in pin:
        raise Failed(f"the PIN file {settings['pin_file']} must hold the PIN, on one line")
    return pin


def _unseal(
    host: Host, method: str, settings: dict[str, Any], token: dict[str, Any], pin: bytes | None, is_given: bool
) -> bytes:
    if method == "pkcs11":
        return hsm.unwrap(host, settings, token["wrapped"], pin or _pin_in(host, settings, token), is_given)
    return clevis.unseal(host, method, token["jwe"])


def new_recovery_key() -> bytes:
    """Fit to be typed at a console."""
    return "-".join(secrets.token_hex(4) for _group in range(8)).encode()


class Keyring:
    def __init__(self, header: Header, name: str, passphrases: Sequence[bytes] = (), pin: bytes = b"") -> None:
        self.host = header.host
        self.header = header
        self.name = name
        self.passphrases = passphrases
        self.pin = pin
        # By a binding's id.
        self.proved: dict[str, bytes] = {}
        self.failures: dict[str, Failed] = {}

    def hold(self, recovery_key: bytes) -> None:
        """Keep a new recovery key in memory until the run's last call: escrow is never read back."""
        replace_file(run_path(self.host, f"{self.name}.recovery"), recovery_key, 0o600)

    def let_go(self) -> None:
        """Also of what a killed run left."""
        for kind in ("recovery", "resume"):
            Path(self.host.path(f"{RUN_FOLDER}/{self.name}.{kind}")).unlink(missing_ok=True)

    def _given(self) -> list[bytes]:
        held = self.host.read_bytes(f"{RUN_FOLDER}/{self.name}.recovery")
        return [*filter(None, [held]), *self.passphrases]

    def _candidates(self, binding: Binding) -> list[bytes]:
        if binding.method == RECOVERY:
            return self._given()
        # A PIN from the inventory comes first: the sealed one may be out of date, and would cost a try.
        return [_unseal(self.host, binding.method, binding.settings, binding.token, self.pin, bool(self.pin))]

    def secret_of(self, binding: Binding) -> bytes | None:
        """None if it cannot be had, and `failures` then says why."""
        if binding.id not in self.proved and binding.id not in self.failures:
            slot = next(slot for slot in [*binding.slots, None] if slot not in self.header.unbound_slots)
            try:
                opening = (each for each in self._candidates(binding) if self.header.accepts(each, slot))
                self.proved[binding.id] = next(opening)
            except StopIteration:
                self.failures[binding.id] = Denied("its secret does not open its key slot")
            except Failed as error:
                self.failures[binding.id] = error
        return self.proved.get(binding.id)

    def foreign_secrets(self) -> Iterator[bytes]:
        """Not yet proved: what was given, and what clevis has from before the volume was adopted."""
        yield from self._given()
        for token in self.header.foreign_clevis_tokens:
            with contextlib.suppress(Failed):
                yield clevis.unseal(self.host, "", token["jwe"])

    def first_of(self, bindings: Sequence[Binding]) -> bytes | None:
        cheap_first = sorted(bindings, key=lambda each: (each.id not in self.proved, each.method != RECOVERY))
        return next(filter(None, map(self.secret_of, cheap_first)), None)

    def opener(self) -> bytes | None:
        return self.first_of(self.header.bindings) or next(filter(self.header.accepts, self.foreign_secrets()), None)

    def lasting_opener(self) -> bytes | None:
        """One that also opens a backup of the header, which leaves an allowance out."""
        lasting = [each for each in self.header.bindings if not each.allowed_in]
        return self.first_of(lasting) or next(filter(self.header.accepts, self.foreign_secrets()), None)

    def why_closed(self) -> str:
        tried = [each for each in self.header.bindings if each.method != RECOVERY and each.id in self.failures]
        causes = dict.fromkeys(f"{each.method}: {self.failures[each.id]}" for each in tried)
        return "; ".join(causes) or "it has no unattended way to unlock"

    def sealed_pin(self, binding: Binding) -> bytes | None:
        try:
            return _pin_in(self.host, binding.settings, binding.token)
        except Failed as error:
            self.failures.setdefault(binding.id, error)
            return None

    def seal_new(self, method: str, settings: dict[str, Any], earlier: Sequence[Binding]) -> Sealed:
        """Touches no header. An HSM's PIN that was not given comes from an earlier binding."""
        secret = secrets.token_hex(32).encode()
        token: dict[str, Any]
        pin: bytes | None = None
        if method == "pkcs11":
            token = {"type": "gpusec-pkcs11", "wrapped": hsm.wrap(self.host, settings, secret)}
            if not settings["pin_file"]:
                same = (
                    each for each in earlier if each.method == method and each.settings["token"] == settings["token"]
                )
                pin = self.pin or next(filter(None, map(self.sealed_pin, same)), None)
                if not pin:
                    raise Failed("the HSM's PIN is needed: set luks_pkcs11.pin, from a vault")
                token["pin"] = clevis.seal(self.host, *sealer(method, settings), pin)
        else:
            token = {"type": "clevis", "jwe": clevis.seal(self.host, method, settings, secret)}
        if "pin" in token and _pin_in(self.host, settings, token) != pin:
            raise Failed(f"{settings['pin_sealed_by']} gave back another PIN than it was given")
        if _unseal(self.host, method, settings, token, pin, bool(self.pin)) != secret:
            raise Failed(f"{method} gave back another secret than it was given")
        return Sealed(secret, token)

"""One volume's keys: those that its header has, those that the policy wants, and the plan between the two.

All is worked out from the header, so a run that was killed anywhere is finished by the next. planning.py fills in the
plan, and changing.py carries it out.
"""

from __future__ import annotations

from typing import Any

from ..._core.enforcement import Enforcement, Refused
from ..._core.host import Host
from ..._core.volumes import tables
from . import fitting
from .allowance import ALLOWANCE, Allowance, kind_of
from .header import RECOVERY, VOLUME_KEY, Binding, Header, digest_of
from .keyring import Keyring, Sealed

GIVE_A_KEY = "Give the recovery key or another passphrase as the volume's `passphrase` or `key_file`"


def _passphrases(host: Host, volume: dict[str, Any]) -> list[bytes]:
    found = [volume.get("passphrase", "").encode()]
    entry = tables.crypttab_entry(host, volume["name"])
    in_crypttab = entry[2] if entry and entry[2].startswith("/") and not entry[2].startswith("/dev/") else ""
    for path in filter(None, (volume["key_file"], in_crypttab)):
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
        # The plan.
        self.is_blank = False
        self.is_out_of_reach = False
        self.rotation: dict[str, Any] = {}
        self.replaced: set[str] = set()
        self.new: dict[str, Sealed] = {}
        self.allowance: Allowance | None = None
        self.fit = fitting.Fit()

    def change(self, description: str) -> bool:
        return self.run.change(f"{self.name}: {description}")

    def warn(self, reason: str) -> None:
        self.run.note("warning", f"volume {self.name}", reason)

    def newest(self, kind: str) -> Binding | None:
        return next((each for each in self.header.bindings if kind_of(each) == kind), None)

    def current(self, kind: str) -> Binding | None:
        newest = self.newest(kind)
        return newest if newest and newest.settings == self.wanted[kind] and newest.id not in self.replaced else None

    def missing(self) -> list[str]:
        """The recovery key comes last: the old one keeps its slot until the new one is in escrow."""
        return sorted((kind for kind in self.wanted if not self.current(kind)), key=lambda kind: kind == RECOVERY)

    def superseded(self) -> list[Binding]:
        current = [self.current(kind) for kind in self.wanted]
        return [each for each in self.header.bindings if each not in current]

    def needless(self) -> list[Binding]:
        """Those that can go before the rest: a secret whose successor opens, or a recovery key that is not the escrowed."""

        def can_go(binding: Binding) -> bool:
            if binding.method == RECOVERY:
                return self.header.escrowed_id not in (None, binding.id)
            successor = self.newest(kind_of(binding))
            return bool(successor and successor != binding and self.keyring.secret_of(successor))

        return list(filter(can_go, self.superseded()))

    def method(self, kind: str) -> str:
        return self.allowance.method if self.allowance and kind == ALLOWANCE else kind

    def opener(self) -> bytes:
        opener = self.keyring.opener()
        if not opener:
            raise Refused(f"no key at hand opens it ({self.keyring.why_closed()}). {GIVE_A_KEY}")
        return opener

    def awaits_reencryption(self) -> bool:
        return self.rotation.get("kind") == VOLUME_KEY and self.rotation["old_key"] == self.header.key_id

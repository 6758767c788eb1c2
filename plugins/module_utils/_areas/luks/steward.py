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
GIVE_A_ROOT_KEY = "Give the installer's passphrase or the recovery key as luks_root_passphrase or luks_root_key_file"


def given_passphrases(host: Host, volume: dict[str, Any]) -> list[bytes]:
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
        self.keyring = Keyring(self.header, self.name, given_passphrases(run.host, volume), request["pin"].encode())
        # By kind: a method, the recovery key, or an allowance.
        self.wanted = {RECOVERY: {"recipients": digest_of(request["recipients"])}, **volume["methods"]}
        self.is_root = "proved_ways" in volume
        self.proved_ways: list[tuple[str, dict[str, Any]]] = volume.get("proved_ways", [])
        self.give_a_key = GIVE_A_ROOT_KEY if self.is_root else GIVE_A_KEY
        self.parcel: dict[str, Any] | None = None
        self.outcome = ""
        # The plan.
        self.is_blank = False
        self.is_out_of_reach = False
        self.rotation: dict[str, Any] = {}
        self.replaced: set[str] = set()
        self.retired_slots: list[int] = []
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

    @property
    def methods(self) -> dict[str, Any]:
        return {kind: each for kind, each in self.wanted.items() if kind not in (RECOVERY, ALLOWANCE)}

    def proved_methods(self) -> list[str]:
        """For the root disk, an unlock on the running host says nothing of the initramfs: only a boot does."""
        return [kind for kind, each in self.methods.items() if not self.is_root or (kind, each) in self.proved_ways]

    def spared(self) -> list[Binding]:
        """The root disk's older ways in, until a boot has proved a new one."""
        if not self.is_root or self.proved_methods():
            return []
        lasting = (each for each in self.header.bindings if kind_of(each) not in (RECOVERY, ALLOWANCE))
        return [each for each in lasting if self.methods.get(each.method) != each.settings]

    def superseded(self) -> list[Binding]:
        staying = [*map(self.current, self.wanted), *self.spared()]
        return [each for each in self.header.bindings if each not in staying]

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
            raise Refused(f"no key at hand opens it ({self.keyring.why_closed()}). {self.give_a_key}")
        return opener

    def awaits_reencryption(self) -> bool:
        return self.rotation.get("kind") == VOLUME_KEY and self.rotation["old_key"] == self.header.key_id

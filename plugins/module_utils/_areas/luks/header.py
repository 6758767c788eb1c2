"""A LUKS2 header, which is also where all state of a volume is kept.

Each key slot of ours has a token, its binding, which is written only once the slot has been proved. One more token, the
record, says what has been escrowed and which rotation is under way. Every change is one write by cryptsetup.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..._core.deferred import record_path
from ..._core.host import Host
from ..._core.volumes import content
from ..._core.volumes.opening import CIPHER, KEY_BITS
from ..._core.volumes.tools import Failed, call, run_path, try_to

SCHEMA_VERSION = 1
RECORD, INTENT = "gpusec-record", "gpusec-intent"
RECOVERY = "recovery"
SECRETS, VOLUME_KEY = "secrets", "volume_key"
# The header's subsystem field. luksFormat writes it, so no moment passes in which a new header looks like a stranger's.
UNFINISHED, FINISHED = "gpusec-unfinished", "gpusec"
# Our secrets have 256 random bits, which no stretching improves.
CHEAP_DERIVATION = ("--pbkdf", "pbkdf2", "--pbkdf-force-iterations", "1000")
# cryptsetup gives people the lowest free slot, so we take the highest.
LAST_SLOT = 31
WRONG_KEY = 2
# A header is this much, and then its JSON.
BINARY_BYTES = 4096
# cryptsetup's default is 16k, and the token for four Tang servers takes half of that.
HEADER_SIZE = "128k"
# cryptsetup tries tokens before a key file, and then reports success whatever the file holds. No token has this type.
NO_TOKENS = ("--token-type", "gpusec-none")


class Label(NamedTuple):
    version: int
    uuid: str
    subsystem: str


class Binding(NamedTuple):
    """A key slot of ours, and how its secret is had."""

    number: str
    slots: list[int]
    id: str
    method: str
    settings: dict[str, Any]
    serial: int
    created: str
    # For a temporary allowance, the boot in which it was made.
    allowed_in: str
    token: dict[str, Any]


def label_of(device: str) -> Label | None:
    start = content.read(device, 0, 256)
    if not start.startswith(b"LUKS\xba\xbe"):
        return None
    uuid, subsystem = (field.partition(b"\0")[0].decode(errors="replace") for field in (start[168:208], start[208:]))
    return Label(start[7], uuid, subsystem if start[7] == 2 else "")


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def deferral_path(name: str) -> str:
    """It names the volume key whose replacement waits for an idle moment."""
    return record_path(f"rotate_keys-{name}")


def format_device(host: Host, device: str, secret: bytes) -> None:
    sector = min(content.largest_sector(device), content.physical_sector(device))
    shape = ("--cipher", CIPHER, "--key-size", str(KEY_BITS), "--sector-size", str(sector))
    slot = ("--key-slot", str(LAST_SLOT), *CHEAP_DERIVATION)
    ours = ("--subsystem", UNFINISHED, "--luks2-metadata-size", HEADER_SIZE, *slot)
    call(host, ["cryptsetup", "luksFormat", "-q", "--type", "luks2", *shape, *ours, "--key-file", secret, device])


def mark_finished(host: Host, device: str) -> None:
    call(host, ["cryptsetup", "config", "--subsystem", FINISHED, device])


def opens(host: Host, device: str, secret: bytes, slot: int | None = None) -> bool:
    only = [] if slot is None else ["--key-slot", str(slot)]
    done = try_to(host, ["cryptsetup", "open", "--test-passphrase", *NO_TOKENS, *only, "--key-file", secret, device])
    if done.status not in (0, WRONG_KEY):
        raise Failed(f"cryptsetup cannot test a key on {device}: {done.complaint}")
    return not done.status


class Header:
    def __init__(self, host: Host, device: str) -> None:
        self.host = host
        self.device = device
        self._metadata: dict[str, Any] | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        if self._metadata is None:
            self._metadata = json.loads(
                self.host.output(["cryptsetup", "luksDump", "--dump-json-metadata", self.device])
            )
        return self._metadata

    def _ours(self, *types: str) -> dict[str, Any]:
        tokens = {number: each for number, each in self.metadata["tokens"].items() if "gpusec" in each}
        if any(each["gpusec"].get("schema_version") != SCHEMA_VERSION for each in tokens.values()):
            raise Failed(f"{self.device} was last changed by a newer gpusec.hardening: use that release")
        return {number: each for number, each in tokens.items() if not types or each["type"] in types}

    @property
    def slots(self) -> list[int]:
        return sorted(int(number) for number, each in self.metadata["keyslots"].items() if each["type"] == "luks2")

    @property
    def unbound_slots(self) -> list[int]:
        """They hold a key that opens no data."""
        bound = {
            int(slot) for each in self.metadata["digests"].values() if each["segments"] for slot in each["keyslots"]
        }
        return [slot for slot in self.slots if slot not in bound]

    @property
    def bindings(self) -> list[Binding]:
        """Newest first."""
        fields = ("id", "method", "settings", "serial", "created", "allowed_in")
        found = [
            Binding._make(
                [number, sorted(map(int, each["keyslots"])), *(each["gpusec"][name] for name in fields), each]
            )
            for number, each in self._ours().items()
            if each["type"] not in (RECORD, INTENT) and each["keyslots"]
        ]
        return sorted(found, key=lambda binding: -binding.serial)

    @property
    def foreign_slots(self) -> list[int]:
        ours = {slot for binding in self.bindings for slot in binding.slots}
        return [slot for slot in self.slots if slot not in ours]

    @property
    def foreign_clevis_tokens(self) -> list[dict[str, Any]]:
        tokens = self.metadata["tokens"].values()
        return [each for each in tokens if each["type"] == "clevis" and "gpusec" not in each and each["keyslots"]]

    @property
    def record(self) -> dict[str, Any]:
        records = [each["gpusec"] for each in self._ours(RECORD).values()]
        return max(records, key=lambda each: int(each["revision"]), default={})

    @property
    def intended_slots(self) -> list[int]:
        """Slots that a killed run added and never bound."""
        intended = [each["gpusec"]["slot"] for each in self._ours(INTENT).values()]
        return [slot for slot in self.foreign_slots if slot in intended]

    @property
    def unfinished_slots(self) -> list[int]:
        """What a killed run left: those, and the twins of a re-encryption that never began."""
        return sorted({*(self.unbound_slots if self.is_rekeying else ()), *self.intended_slots})

    @property
    def spent_tokens(self) -> list[str]:
        record = self.record
        return [number for number, each in self._ours().items() if not each["keyslots"] and each["gpusec"] != record]

    @property
    def is_reencrypting(self) -> bool:
        required = self.metadata["config"].get("requirements", {}).get("mandatory", [])
        return any(each.startswith("online-reencrypt") for each in required)

    @property
    def data_offset(self) -> int:
        return int(self.metadata["segments"]["0"]["offset"])

    @property
    def is_rekeying(self) -> bool:
        """Whether we have set out to change the volume key, so that each unbound slot is one of our twins."""
        return bool((self.record.get("rotation") or {}).get("kind") == VOLUME_KEY)

    @property
    def key_id(self) -> str:
        """Changes when the volume key does."""
        return digest_of([each["digest"] for each in self.metadata["digests"].values() if "0" in each["segments"]])

    def salts_of(self, binding_id: str | None) -> list[str]:
        """A slot gets a new salt with each new passphrase, and keeps its token."""
        slots = [slot for each in self.bindings if each.id == binding_id for slot in each.slots]
        return [self.metadata["keyslots"][str(slot)]["kdf"]["salt"] for slot in slots]

    @property
    def escrowed_id(self) -> str | None:
        """The binding that the escrowed recovery key opens. Our re-encryption gives it a new slot for the same key."""
        record = self.record
        is_rekeyed = self.is_rekeying and record["rotation"]["old_key"] != self.key_id
        is_same = is_rekeyed or set(record.get("recovery_salts", ())) & set(self.salts_of(record.get("recovery")))
        return record.get("recovery") if is_same else None

    @property
    def lasting_slots(self) -> dict[str, Any]:
        temporary = {str(slot) for binding in self.bindings if binding.allowed_in for slot in binding.slots}
        return {str(slot): self.metadata["keyslots"][str(slot)] for slot in self.slots if str(slot) not in temporary}

    @property
    def fingerprint(self) -> str:
        """Changes whenever a backup goes out of date."""
        return digest_of(self.lasting_slots)

    def accepts(self, secret: bytes, slot: int | None = None) -> bool:
        # During re-encryption a secret has to open two slots, one for each volume key.
        return opens(self.host, self.device, secret, None if self.is_reencrypting else slot)

    @contextlib.contextmanager
    def backup(self, name: str) -> Iterator[Header]:
        """A copy in memory."""
        path = run_path(self.host, f"{name}.header")
        try:
            Path(path).unlink(missing_ok=True)
            call(self.host, ["cryptsetup", "luksHeaderBackup", "--header-backup-file", path, self.device])
            os.chmod(path, 0o600)
            yield Header(self.host, path)
        finally:
            Path(path).unlink(missing_ok=True)

    def forget(self) -> None:
        self._metadata = None

    def change(self, verb: Sequence[str | bytes], *after: str | bytes, stdin: bytes = b"") -> None:
        self.forget()
        call(self.host, ["cryptsetup", *verb, "--batch-mode", self.device, *after], stdin)

    def _add_token(self, token: dict[str, Any], about: dict[str, Any]) -> None:
        whole = {"keyslots": [], **token, "gpusec": {**about, "schema_version": SCHEMA_VERSION}}
        self.change(["token", "import"], stdin=json.dumps(whole).encode())

    def drop_spent_tokens(self) -> None:
        for number in self.spent_tokens:
            self.change(["token", "remove", "--token-id", number])

    def update_record(self, **changes: Any) -> None:
        # Added, then the old one removed: cryptsetup 2.4 cannot replace a token.
        self._add_token({"type": RECORD}, {**self.record, **changes, "revision": self.record.get("revision", 0) + 1})
        self.drop_spent_tokens()

    def bind(self, slot: int, secret: bytes, token: dict[str, Any], about: dict[str, Any]) -> None:
        if not self.accepts(secret, slot):
            raise Failed(f"the new key slot {slot} of {self.device} does not open")
        serial = max((binding.serial for binding in self.bindings), default=0) + 1
        self._add_token({**token, "keyslots": [str(slot)]}, {**about, "serial": serial})
        self.drop_spent_tokens()

    def add_slot(self, opener: bytes, secret: bytes) -> int:
        slot = next((slot for slot in range(LAST_SLOT, -1, -1) if str(slot) not in self.metadata["keyslots"]), None)
        if slot is None:
            raise Failed(f"{self.device} has no free key slot: remove one that is not needed")
        self._add_token({"type": INTENT}, {"slot": slot})
        self.change(["luksAddKey", "--key-slot", str(slot), *CHEAP_DERIVATION, "--key-file", opener], secret)
        return slot

    def unbind(self, binding: Binding) -> None:
        """Its slots are then unfinished ones, which the next run removes if this one does not."""
        for slot in binding.slots:
            self._add_token({"type": INTENT}, {"slot": slot})
        self.change(["token", "remove", "--token-id", binding.number])

    def remove_slot(self, slot: int, remaining: bytes) -> None:
        """cryptsetup refuses unless `remaining` opens another slot."""
        self.change(["luksKillSlot", "--key-file", remaining], str(slot))

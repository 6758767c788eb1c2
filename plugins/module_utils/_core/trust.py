"""Trust: an OpenPGP key is accepted by its full primary fingerprint, from a list. gpg does the cryptography."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .enforcement import Refused
from .host import Host, Output

MAX_KEY_FILE_BYTES = 1024 * 1024
# Hashing a firmware bundle on a slow disk takes a while.
GPG_SECONDS = 600
UNUSABLE = {"e": "has expired", "r": "is revoked", "i": "is invalid", "d": "is disabled"}
WEAK_DIGESTS = {"1": "MD5", "2": "SHA-1", "3": "RIPEMD-160"}
SIGNATURE_FAULTS = {
    "BADSIG": "does not match: the file or its signature was altered",
    "EXPSIG": "has expired",
    "EXPKEYSIG": "was made by a key that has expired",
    "REVKEYSIG": "was made by a revoked key",
    "NO_PUBKEY": "was made by a key that is not pinned",
}


class Untrusted(Refused):
    """A key or a signature that does not match the pins."""


class Key(NamedTuple):
    fingerprint: str
    # Why it cannot be used, or "".
    fault: str
    expires: int | None
    subkeys: list[str]


def full_fingerprint(text: str) -> str:
    """A fingerprint as people paste it, in upper case with no spaces. A short key id can be forged."""
    fingerprint = "".join(text.split()).upper().removeprefix("0X")
    if not re.fullmatch(r"[0-9A-F]{40}|[0-9A-F]{64}", fingerprint):
        raise Untrusted(f"{text[:80]!r} is not a full fingerprint. Give all 40 digits that `gpg --show-keys` prints.")
    return fingerprint


class _Gpg:
    """gpg with a keyring of its own. It starts no agent and asks no key server."""

    def __init__(self, host: Host, home: str) -> None:
        self.host = host
        self.home = home

    def run(self, *arguments: str) -> Output:
        options = ["--batch", "--no-tty", "--no-options", "--no-autostart", "--no-auto-key-retrieve"]
        return self.host.run(
            ["gpg", "--homedir", self.home, *options, "--trust-model", "always", *arguments], GPG_SECONDS
        )

    def file(self, name: str, content: bytes) -> str:
        Path(self.home, name).write_bytes(content)
        return os.path.join(self.home, name)

    def keys(self) -> list[Key]:
        listing = self.run("--with-colons", "--with-subkey-fingerprints", "--list-keys")
        if listing.status:
            raise Untrusted(f"gpg cannot list keys: {listing.complaint}")
        rows = [line.split(":") for line in listing.stdout.split("\n")]
        rows = [row for row in rows if row[0] in ("pub", "sub", "fpr")]
        keys: list[Key] = []
        for row, following in zip(rows, rows[1:]):
            if row[0] == "pub":
                keys.append(Key(following[9], UNUSABLE.get(row[1], ""), int(row[6]) if row[6] else None, []))
            elif row[0] == "sub":
                keys[-1].subkeys.append(following[9])
        return keys


@contextlib.contextmanager
def _keyring(host: Host, key_file: bytes, origin: str) -> Iterator[_Gpg]:
    if len(key_file) > MAX_KEY_FILE_BYTES:
        raise Untrusted(f"{origin} is larger than {MAX_KEY_FILE_BYTES >> 20} MiB, so it is not a key file.")
    if not host.which("gpg"):
        raise Untrusted(f"gpg is needed to check {origin}. Install the package gpg (gnupg2 on Enterprise Linux).")
    with tempfile.TemporaryDirectory(prefix="gpusec-gpg-") as home:
        gpg = _Gpg(host, home)
        # Its exit status also reports harmless faults, such as having no agent. What counts is what it then lists.
        gpg.run("--import", gpg.file("offered", key_file.removeprefix(b"\xef\xbb\xbf")))
        yield gpg


def list_keys(host: Host, key_file: bytes, origin: str = "the key file") -> list[Key]:
    """The primary keys in a key file, armoured or binary."""
    with _keyring(host, key_file, origin) as gpg:
        return gpg.keys()


def pinned_keys(host: Host, key_file: bytes, fingerprints: Sequence[str], origin: str = "the key file") -> str:
    """The usable pinned keys of a key file and nothing else, armoured. `origin` names the file in messages."""
    pins = [full_fingerprint(each) for each in fingerprints]
    if not pins:
        raise Untrusted(f"no fingerprint is pinned for {origin}.")
    with _keyring(host, key_file, origin) as gpg:
        offered = gpg.keys()
        matching = [key for key in offered if key.fingerprint in pins]
        if not matching:
            found = ", ".join(key.fingerprint for key in offered[:5]) or "no OpenPGP public key"
            raise Untrusted(
                f"{origin} holds {found}, not the pinned key {' or '.join(pins)}. "
                "If the publisher changed its key, confirm the new fingerprint with them, then pin it."
            )
        usable = sorted(key.fingerprint for key in matching if not key.fault)
        if not usable:
            faults = "; ".join(f"the pinned key {key.fingerprint} {key.fault}" for key in matching)
            raise Untrusted(f"in {origin}, {faults}. Get the publisher's current key file, and check the clock.")
        exported = gpg.run("--armor", "--export", *usable).stdout
    # gpg also selects by subkey, so a stranger's key that lists the pinned one as its subkey would come along.
    if sorted(key.fingerprint for key in list_keys(host, exported.encode(), origin)) != usable:
        raise Untrusted(f"{origin} holds another key that poses as the pinned one. Get the publisher's own key file.")
    return exported


def verify_detached(
    host: Host, path: str, signature: bytes, key_file: bytes, fingerprints: Sequence[str], origin: str = "the key file"
) -> str:
    """Prove that a pinned key signed the very bytes of the file at `path`. Returns that key's fingerprint."""
    with _keyring(host, pinned_keys(host, key_file, fingerprints, origin).encode(), origin) as gpg:
        done = gpg.run("--status-fd", "1", "--verify", "--", gpg.file("signature", signature), os.path.abspath(path))
    subject = f"the signature of {os.path.basename(path)}"
    # One report for each signature in the file: a publisher that is changing keys signs with both.
    reports = [
        {words[1]: words[2:] for words in map(str.split, part.split("\n")) if len(words) > 1 and words[0] == "[GNUPG:]"}
        for part in done.stdout.split("[GNUPG:] NEWSIG")
    ]
    faults = [fault for status, fault in SIGNATURE_FAULTS.items() if any(status in report for report in reports)]
    for valid in (report["VALIDSIG"] for report in reports if "GOODSIG" in report and "VALIDSIG" in report):
        digest, kind, primary = valid[7:10]
        if digest in WEAK_DIGESTS:
            faults.append(f"uses {WEAK_DIGESTS[digest]}, which can be forged")
        elif kind != "00":
            faults.append("was made in text mode, which does not cover every byte")
        else:
            return primary
    raise Untrusted(f"{subject} {faults[0]}." if faults else f"{subject} cannot be checked: {done.complaint}")

"""Keys, dates and addresses in the roster, from what people type to one form."""

from __future__ import annotations

import base64
import datetime
import ipaddress
import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._core.ssh import keys
from .._core.errors import Invalid
from . import attestation
from .values import nearest

FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
LEAST_RSA_BYTES = 256
# How a key in another form begins, what that is, and the command that prints it as OpenSSH's one line.
OTHER_FORMS = (
    (
        r"PuTTY-User-Key-File",
        "PuTTY's private key file, which is no longer secret: replace the key",
        "puttygen FILE -L",
    ),
    (r"-+ ?BEGIN SSH2 PUBLIC KEY", "in the form of RFC 4716, as PuTTYgen saves it", "ssh-keygen -i -f FILE"),
    (r"-+BEGIN PUBLIC KEY", "in PEM form (PKCS #8)", "ssh-keygen -i -m PKCS8 -f FILE"),
    (r"-+BEGIN RSA PUBLIC KEY", "in PEM form (PKCS #1)", "ssh-keygen -i -m PEM -f FILE"),
    (
        r"-+BEGIN CERTIFICATE",
        "an X.509 certificate",
        "openssl x509 -pubkey -noout -in FILE | ssh-keygen -i -m PKCS8 -f /dev/stdin",
    ),
    (r"-+BEGIN PGP PUBLIC KEY", "an OpenPGP key", "gpg --export-ssh-key KEY_ID"),
    (r"\S+\.ppk$", "the name of PuTTY's key file", "puttygen FILE -L"),
    (r"(~|\.{0,2})/\S+$|\S+\.pub$", "a file's name, and not the key in it", "cat FILE.pub"),
)
BLOCK_START = re.compile(r"\W*(PuTTY-User-Key-File|BEGIN )")
PERSON_FIELDS = ("key", "expires", "attestation", "challenge")


def date(value: Any, where: str) -> str:
    """As YYYY-MM-DD, or empty for none. YAML gives a date object for one that is not quoted."""
    text = "" if value is None else str(value).strip()
    parts = re.fullmatch(r"([0-9]{4})([-/.]?)([0-9]{2})\2([0-9]{2})(?:[T ]00:00(?::00)?(?:Z|\+00:00)?)?", text)
    try:
        if text and not parts:
            raise ValueError
        return datetime.date(int(parts[1]), int(parts[3]), int(parts[4])).isoformat() if parts else ""
    except ValueError:
        raise Invalid(f"{where} expires on {text[:40]!r}, which is not a day written as YYYY-MM-DD.") from None


def network(value: str, where: str) -> str:
    try:
        found = ipaddress.ip_network(value)
    except ValueError as error:
        raise Invalid(f"{where}: {str(error)[:120]}. Give an address, or a network such as 10.1.0.0/16.") from None
    if found.prefixlen == 0 or "%" in value:
        raise Invalid(f"{where}: {value[:60]} restricts nothing, or names an interface. Name the networks.")
    return str(found)


def _refuse_other_forms(text: str, where: str) -> None:
    for start, form, command in OTHER_FORMS:
        if re.match(start, text.strip().removeprefix("\ufeff")):
            raise Invalid(f"{where} is {form}. `{command}` prints the line to give.")
    if FINGERPRINT.fullmatch(text):
        raise Invalid(f"{where} is a fingerprint, from which no key can be made. Give the line of its .pub file.")
    if re.fullmatch(r"AAAA[\w+/=]+( .*)?", text):
        raise Invalid(f"{where} lacks its first word, the key's type. Give the whole line of its .pub file.")


def public_key(text: Any, where: str) -> keys.Key:
    if not isinstance(text, str) or "PRIVATE KEY" in text:
        raise Invalid(
            f"{where} is not a public key's line. If it is a private key, replace that key: it is no longer secret."
        )
    try:
        key = keys.parse(text)
    except ValueError as error:
        _refuse_other_forms(text, where)
        raise Invalid(f"{where}: {error}.") from None
    if key.options:
        raise Invalid(f"{where} has options before the key. Remove them, and use `expires` and `sources`.")
    return key


def fingerprint(text: str, where: str) -> str:
    return text if FINGERPRINT.fullmatch(text) else public_key(text, where).fingerprint


def _refuse_unfit(key: keys.Key, where: str, needs_token: bool) -> None:
    label = f"{where} ({key.type} {key.comment or key.fingerprint})"
    if needs_token and not key.is_token:
        raise Invalid(
            f"{label} is a plain key, and people need a token. Make one with `ssh-keygen -t ed25519-sk -O verify-required`."
        )
    if key.type == "ssh-dss" or (
        key.type == "ssh-rsa" and len(keys.wire_strings(key.blob, 3)[0][2]) <= LEAST_RSA_BYTES
    ):
        raise Invalid(f"{label} is too weak. Make one with `ssh-keygen -t ed25519`.")


def _maker(key: keys.Key, entry: Mapping[str, Any], where: str, makers: list[Any]) -> str:
    if not entry.get("attestation"):
        return ""
    try:
        evidence, challenge = (
            base64.b64decode("".join(str(entry.get(name) or "").split()), validate=True)
            for name in ("attestation", "challenge")
        )
        if not challenge:
            raise ValueError("it needs `challenge`, the file given to ssh-keygen with -O challenge, in base64")
        return attestation.verify(key, evidence, challenge, makers)
    except ValueError as error:
        raise Invalid(f"The attestation of {where} is refused: {error}.") from None


def joined_blocks(entries: list[Any]) -> list[Any]:
    """A key of several lines may have been split into as many entries. It is to be one problem, and not one for each."""
    for index, entry in enumerate(entries):
        if isinstance(entry, str) and BLOCK_START.match(entry) and "\n" not in entry:
            return entries[: index + 1]
    return entries


def _lines(text: Any) -> list[Any]:
    """A whole file of keys may be given as one entry."""
    if not isinstance(text, str) or "PRIVATE KEY" in text:
        return [text]
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")] or [text]


def key_entry(entry: Any, where: str, fields: tuple[str, ...], makers: list[Any] | None = None) -> list[dict[str, Any]]:
    """A key's line, or a mapping that holds it. `makers` is given for a person, whose key must be a token."""
    entry = entry if isinstance(entry, Mapping) else {"key": entry}
    for name in entry:
        if name not in fields:
            raise Invalid(f"{where} has `{name}`, which is not known. Did you mean {nearest(str(name), fields)}?")
    found = []
    for key in (public_key(line, where) for line in _lines(entry.get("key"))):
        _refuse_unfit(key, where, needs_token=makers is not None)
        found.append(
            {
                "line": key.line,
                "fingerprint": key.fingerprint,
                "expires": date(entry.get("expires"), where),
                "attested_by": _maker(key, entry, where, makers or []),
            }
        )
    return found

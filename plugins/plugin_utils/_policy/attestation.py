"""Verifying a token's enrolment attestation, as `ssh-keygen -O write-attestation` writes it (OpenSSH's PROTOCOL.u2f)."""

from __future__ import annotations

import contextlib
import hashlib
from typing import Any

from ...module_utils._core.ssh.keys import FIELD_COUNTS, Key, wire_strings
from ...module_utils._core.tls.pem import CERTIFICATE

# ansible-core depends on it, but ansible-test imports each plugin without it.
with contextlib.suppress(ImportError):
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

FORMAT = b"ssh-sk-attest-v01"
HAS_CREDENTIAL = 0x40
# Authenticator data: the application's hash (32 bytes), flags (1), a counter (4), the model (16), the credential's length (2).
FLAGS_AT, CREDENTIAL_LENGTH_AT = 32, 53


def load_makers(text: str) -> list[x509.Certificate]:
    """Raises ValueError unless the text holds PEM certificates."""
    found = [x509.load_pem_x509_certificate(block.encode()) for block in CERTIFICATE.findall(text)]
    if not found:
        raise ValueError("it holds no PEM certificate")
    return found


def _is_signed_by(public_key: Any, signature: bytes, data: bytes, digest: Any) -> bool:
    try:
        if isinstance(public_key, ec.EllipticCurvePublicKey):
            public_key.verify(signature, data, ec.ECDSA(digest))
        elif isinstance(public_key, rsa.RSAPublicKey):
            public_key.verify(signature, data, padding.PKCS1v15(), digest)
        elif isinstance(public_key, ed25519.Ed25519PublicKey):
            public_key.verify(signature, data)
        else:
            return False
    except (InvalidSignature, UnsupportedAlgorithm, TypeError):
        return False
    return True


def _unwrapped(data: bytes) -> bytes:
    """The content of one CBOR byte string."""
    header = {b"\x58": 2, b"\x59": 3}.get(data[:1])
    if (
        not header
        or int.from_bytes(data[1:header], "big") != len(data) - header
        or len(data) < header + CREDENTIAL_LENGTH_AT + 2
    ):
        raise ValueError("its authenticator data is damaged")
    return data[header:]


def _names_key(data: bytes, key: Key) -> bool:
    *_head, point, application = wire_strings(key.blob, FIELD_COUNTS[key.type])[0]
    start = CREDENTIAL_LENGTH_AT + 2 + int.from_bytes(data[CREDENTIAL_LENGTH_AT : CREDENTIAL_LENGTH_AT + 2], "big")
    # CTAP2 encodes canonically, so each type of key has one spelling in COSE.
    if len(point) == 32:
        cose = bytes.fromhex("a4010103272006215820") + point
    else:
        cose = bytes.fromhex("a5010203262001215820") + point[1:33] + bytes.fromhex("225820") + point[33:]
    is_for_application = data[:FLAGS_AT] == hashlib.sha256(application).digest()
    return bool(is_for_application and data[FLAGS_AT] & HAS_CREDENTIAL and data[start:].startswith(cose))


def verify(key: Key, attestation: bytes, challenge: bytes, makers: list[x509.Certificate]) -> str:
    """The maker that vouches for this key's being in its hardware. Raises ValueError with the cause if none does."""
    if not attestation[4:].startswith(FORMAT):
        raise ValueError("it is not what ssh-keygen 8.4 or later writes with -O write-attestation")
    (_format, der, signature, wrapped), _rest = wire_strings(attestation, 4)
    if not der:
        raise ValueError("the token gave no certificate")
    certificate, data = x509.load_der_x509_certificate(der), _unwrapped(wrapped)
    if not _is_signed_by(
        certificate.public_key(), signature, data + hashlib.sha256(challenge).digest(), hashes.SHA256()
    ):
        raise ValueError("its signature does not hold for this challenge")
    if not _names_key(data, key):
        raise ValueError("it attests another key")
    for maker in makers:
        signed = (certificate.signature, certificate.tbs_certificate_bytes, certificate.signature_hash_algorithm)
        if maker.subject == certificate.issuer and _is_signed_by(maker.public_key(), *signed):
            return maker.subject.rfc4514_string()
    raise ValueError(f"its issuer, {certificate.issuer.rfc4514_string()}, is not among ssh_mfa_token_makers")

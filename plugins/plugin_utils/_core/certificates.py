"""Signing a host's request on the controller. The names come from the inventory, never from the host."""

from __future__ import annotations

import contextlib
import datetime
import ipaddress
import os
import re
import subprocess
from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._core.tls.names import common_name, is_address
from ...module_utils._core.tls.pem import CERTIFICATE
from .errors import Invalid
from .user_files import located, read_text

# ansible-core depends on it, but ansible-test imports each plugin without it.
with contextlib.suppress(ImportError):
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PRIVATE_KEY = re.compile(r"(?s)-----BEGIN ([A-Z ]*PRIVATE KEY)-----.*?-----END \1-----")
LONGEST_REQUEST = 32 * 1024
SIGN_SECONDS = 120
# A host whose clock is a little behind the controller's would find its certificate not yet valid.
BACKDATED = datetime.timedelta(hours=1)

Signer = Callable[[str, list[str]], str]


def _certificates(text: str, what: str) -> list[x509.Certificate]:
    try:
        found = [x509.load_pem_x509_certificate(block.encode()) for block in CERTIFICATE.findall(text)]
    except ValueError:
        raise Invalid(f"{what} holds a damaged certificate.") from None
    if not found:
        raise Invalid(f"{what} holds no certificate in PEM form. `openssl x509 -inform der` converts a binary one.")
    return found


def _pem(certificates: list[x509.Certificate]) -> str:
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in certificates)


def authorities(name: str, variable: str) -> str:
    """The certificates of a file on the controller and nothing else, so a key in it reaches no host."""
    path = located(name)
    return _pem(_certificates(read_text(path, variable), f"{variable} {path}"))


def can_vouch_for(authorities_pem: str, others_pem: str) -> bool:
    """Whether one of these authorities is among the others, or issued one of them."""
    ours, others = (_certificates(text, "The file") for text in (authorities_pem, others_pem))
    return any(
        each.subject == other.issuer or _key_id(each.public_key()) == _key_id(other.public_key())
        for each in ours
        for other in others
    )


def _subject(names: list[str]) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name(names))])


def _extensions(names: list[str]) -> list[x509.ExtensionType]:
    alternatives = [x509.IPAddress(ipaddress.ip_address(n)) if is_address(n) else x509.DNSName(n) for n in names]
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    return [x509.SubjectAlternativeName(alternatives), x509.ExtendedKeyUsage(uses)]


def _vetted(text: str, names: list[str]) -> x509.CertificateSigningRequest:
    """A site's signer may copy what a request asks for, so a host may ask for nothing but its own names."""
    with contextlib.suppress(ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion):
        request = x509.load_pem_x509_csr(text[:LONGEST_REQUEST].encode())
        asked = [extension.value for extension in request.extensions]
        if request.is_signature_valid and request.subject == _subject(names) and asked == _extensions(names):
            return request
    raise Invalid(f"The host's signing request is not for {', '.join(names)} alone, so it was not signed.")


def _end_of(certificate: Any) -> datetime.datetime:
    # cryptography 42 added the first, and deprecated the second.
    end: datetime.datetime = getattr(certificate, "not_valid_after_utc", None) or certificate.not_valid_after
    return end.replace(tzinfo=datetime.timezone.utc)


def _by_issuer(policy: Mapping[str, Any]) -> Signer:
    path = located(policy["gpusec_tls_issuer_file"])
    what = f"gpusec_tls_issuer_file {path}"
    text = read_text(path, "gpusec_tls_issuer_file")
    chain, block = _certificates(text, what), PRIVATE_KEY.search(text)
    if not block:
        raise Invalid(f"{what} holds no private key. Put the issuer's key and its certificate in that one file.")
    passphrase = policy["gpusec_tls_issuer_passphrase"].encode() or None
    try:
        key: Any = serialization.load_pem_private_key(block[0].encode(), passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise Invalid(f"The key in {what} does not open. Check gpusec_tls_issuer_passphrase.") from None
    issuer = next((each for each in chain if _key_id(each.public_key()) == _key_id(key.public_key())), None)
    if not issuer:
        raise Invalid(f"{what} holds no certificate for its key.")

    def sign(request: str, names: list[str]) -> str:
        public_key, now = _vetted(request, names).public_key(), datetime.datetime.now(datetime.timezone.utc)
        if _end_of(issuer) <= now:
            raise Invalid(f"The certificate in {what} ended on {_end_of(issuer):%Y-%m-%d}. Renew it.")
        builder = (
            x509.CertificateBuilder(issuer.subject, _subject(names), public_key, x509.random_serial_number())
            .not_valid_before(now - BACKDATED)
            .not_valid_after(min(now + datetime.timedelta(days=policy["gpusec_tls_days"]), _end_of(issuer)))
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.KeyUsage(True, *[False] * 8), critical=True)
        )
        for extension in (*_extensions(names), _key_id(public_key), _issuer_id(issuer)):
            builder = builder.add_extension(extension, critical=False)
        digest = hashes.SHA256() if isinstance(key, (ec.EllipticCurvePrivateKey, rsa.RSAPrivateKey)) else None
        intermediates = sorted((each for each in chain if each.issuer != each.subject), key=lambda each: each != issuer)
        return _pem([builder.sign(key, digest), *intermediates])

    return sign


def _key_id(public_key: Any) -> x509.SubjectKeyIdentifier:
    return x509.SubjectKeyIdentifier.from_public_key(public_key)


def _issuer_id(issuer: x509.Certificate) -> x509.AuthorityKeyIdentifier:
    try:
        stated = issuer.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    except x509.ExtensionNotFound:
        stated = _key_id(issuer.public_key())
    return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(stated)


def _by_command(policy: Mapping[str, Any]) -> Signer:
    def sign(request: str, names: list[str]) -> str:
        # Written anew, so that nothing which the host put around the request reaches the command.
        clean = _vetted(request, names).public_bytes(serialization.Encoding.PEM)
        told = {"GPUSEC_TLS_NAMES": ",".join(names), "GPUSEC_TLS_DAYS": str(policy["gpusec_tls_days"])}
        try:
            done = subprocess.run(
                policy["gpusec_tls_sign_command"],
                input=clean,
                capture_output=True,
                env={**os.environ, **told},
                timeout=SIGN_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Invalid(f"gpusec_tls_sign_command did not answer within {SIGN_SECONDS} s.") from None
        except OSError as error:
            raise Invalid(f"gpusec_tls_sign_command cannot be run on the controller: {error.strerror}.") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[-300:]
            raise Invalid(f"gpusec_tls_sign_command exited {done.returncode}: {said}")
        return _pem(_certificates(done.stdout.decode(errors="replace"), "The output of gpusec_tls_sign_command"))

    return sign


def signer(policy: Mapping[str, Any]) -> Signer | None:
    """Raises Invalid if the site's issuer cannot be used."""
    if policy["gpusec_tls_issuer_file"]:
        return _by_issuer(policy)
    return _by_command(policy) if policy["gpusec_tls_sign_command"] else None

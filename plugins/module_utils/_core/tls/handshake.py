"""Judging a certificate as its peers will: by a handshake with itself, in memory, as both server and client."""

from __future__ import annotations

import contextlib
import ssl
from typing import Any, NamedTuple

from ..host import Host
from .names import canonical
from .paths import CERTIFICATE_NAME, KEY_NAME

MOST_FLIGHTS = 5
# ssl.VERIFY_X509_PARTIAL_CHAIN, which Python 3.9 has no name for.
ANY_ANCHOR = 0x80000


class Unusable(Exception):
    """Why a peer would refuse the certificate."""


class Certificate(NamedTuple):
    names: list[str]
    starts: float
    ends: float


def _context(protocol: Any, folder: str, authorities: str, flags: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= flags
    context.load_verify_locations(cadata=authorities)
    # With no password, OpenSSL would ask the terminal about an encrypted key.
    context.load_cert_chain(f"{folder}/{CERTIFICATE_NAME}", f"{folder}/{KEY_NAME}", password="")
    return context


def _shake(folder: str, authorities: str, flags: int) -> Any:
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = _context(ssl.PROTOCOL_TLS_CLIENT, folder, authorities, flags).wrap_bio(back, there)
    server = _context(ssl.PROTOCOL_TLS_SERVER, folder, authorities, flags).wrap_bio(there, back, server_side=True)
    for _flight in range(MOST_FLIGHTS):
        for side in (client, server):
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
    return server.getpeercert()


def try_out(host: Host, folder: str, authorities: str, flags: int = 0) -> Certificate:
    """The certificate in `folder`, if its key is beside it and it serves for both ends of a connection."""
    for name in (CERTIFICATE_NAME, KEY_NAME):
        if host.read_bytes(f"{folder}/{name}") is None:
            raise Unusable(f"there is no {name}")
    try:
        shown = _shake(host.path(folder), authorities, flags)
    except ssl.SSLCertVerificationError as error:
        raise Unusable(error.verify_message) from None
    except (ssl.SSLError, ValueError, TypeError) as error:
        is_mismatch = getattr(error, "reason", "") in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
        raise Unusable("it belongs to another key" if is_mismatch else f"it cannot be loaded: {error}") from None
    names = [canonical(value) for kind, value in shown.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    return Certificate(names, *(ssl.cert_time_to_seconds(shown[end]) for end in ("notBefore", "notAfter")))

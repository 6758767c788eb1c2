"""What TLS a listener of this host speaks. The caller has decided that a connection cannot hurt it."""

from __future__ import annotations

import contextlib
import os
import socket
import ssl
import struct
import time
from collections.abc import Iterator

from ..._core.host import Unreadable
from .evidence import Tls

SECONDS = 2.0
ANSWERS, REFUSES, OTHER = "answers", "refuses", "other"
MOST_BYTES = 1 << 16
ALERT, HANDSHAKE = 21, 22
SERVER_HELLO, CERTIFICATE, SERVER_DONE = 2, 11, 14
UTC_TIME, VERSION_FIELD = 0x17, 0xA0
OLD_VERSIONS = {b"\3\0": "SSL 3.0", b"\3\1": "TLS 1.0", b"\3\2": "TLS 1.1"}
# AES and 3DES in CBC mode, and RC4, with each usual key exchange.
OLD_CIPHERS = bytes.fromhex("c00a c009 c014 c013 0039 0033 0035 002f c012 0016 000a c011 0005 00ff")
# The curves P-256, P-384, P-521 and X25519, with uncompressed points.
OLD_EXTENSIONS = bytes.fromhex("000a 000a 0008 0017 0018 0019 001d  000b 0002 01 00")


def own_address(addresses: list[str]) -> str:
    """Where to reach a listener without leaving the host."""
    for bound in sorted(addresses, key=lambda each: ":" in each):
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)
        # A process can bind an address that another machine has. This only asks for the route, and sends nothing.
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as asking:
            asking.connect((address, 9))
            if asking.getsockname()[0] == address:
                return address
    raise Unreadable("its address is not one of this host's")


def _connect(address: str, port: int) -> socket.socket:
    try:
        return socket.create_connection((address, port), SECONDS)
    except OSError as error:
        raise Unreadable(f"it took no connection: {error}") from error


def _pieces(connection: socket.socket) -> Iterator[bytes]:
    """The last is empty if the server closed the connection, as against falling silent."""
    deadline, size = time.monotonic() + SECONDS, 0
    while size < MOST_BYTES and time.monotonic() < deadline:
        try:
            piece = connection.recv(MOST_BYTES)
        except ConnectionResetError:
            piece = b""
        except OSError:
            return
        yield piece
        if not piece:
            return
        size += len(piece)


def _is_tls(reply: bytes) -> bool:
    return reply[:2] in (bytes([ALERT, 3]), bytes([HANDSHAKE, 3]))


def _messages(reply: bytes) -> dict[int, bytes]:
    """The whole handshake messages that were sent in the clear, by type."""
    stream, found = b"", {}
    while reply[:1] == bytes([HANDSHAKE]):
        end = 5 + int.from_bytes(reply[3:5], "big")
        stream, reply = stream + reply[5:end], reply[end:]
    while len(stream) >= (end := 4 + int.from_bytes(stream[1:4], "big")):
        found[stream[0]], stream = stream[4:end], stream[end:]
    return found


def _client() -> ssl.SSLContext:
    # It is there to look at the certificate, and sends nothing that needs protecting.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _greet(address: str, port: int) -> tuple[bytes, bytes | None]:
    """What it answers to a present-day client, and its certificate if the handshake ends well."""
    incoming, outgoing, reply = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
    client = _client().wrap_bio(incoming, outgoing)
    with _connect(address, port) as connection, contextlib.suppress(OSError):
        pieces = _pieces(connection)
        while True:
            try:
                client.do_handshake()
            except ssl.SSLWantReadError:
                connection.sendall(outgoing.read())
            else:
                with contextlib.suppress(OSError):
                    connection.sendall(outgoing.read())
                return reply, client.getpeercert(binary_form=True)
            if not (piece := next(pieces, b"")):
                break
            reply += piece
            incoming.write(piece)
    return reply, None


def _ask(address: str, port: int, question: bytes) -> tuple[bytes, bool]:
    """Its reply, and whether it closed the connection without one."""
    reply = b""
    with _connect(address, port) as connection, contextlib.suppress(OSError):
        connection.sendall(question)
        for piece in _pieces(connection):
            reply += piece
            if not reply:
                return reply, True
            if reply[0] != HANDSHAKE or SERVER_DONE in _messages(reply):
                break
    return reply, False


def _old_hello() -> bytes:
    """For TLS 1.1 and below. It is built here, since the host's own library may refuse to offer those."""
    ciphers, extensions = (struct.pack(">H", len(each)) + each for each in (OLD_CIPHERS, OLD_EXTENSIONS))
    hello = b"\3\2" + os.urandom(32) + b"\0" + ciphers + b"\1\0" + extensions
    return struct.pack(">BHHI", HANDSHAKE, 0x0301, len(hello) + 4, 1 << 24 | len(hello)) + hello


def _elements(der: bytes) -> Iterator[tuple[int, bytes]]:
    while der:
        start = 2 + (der[1] & 0x7F if der[1] & 0x80 else 0)
        end = start + (int.from_bytes(der[2:start], "big") if der[1] & 0x80 else der[1])
        yield der[0], der[start:end]
        der = der[end:]


def expiry(certificate: bytes) -> str | None:
    """The last day of a DER certificate; None if it is malformed."""
    try:
        signed = next(_elements(next(_elements(certificate))[1]))[1]
        _serial, _algorithm, _issuer, validity = [body for tag, body in _elements(signed) if tag != VERSION_FIELD][:4]
        tag, written = list(_elements(validity))[1]
        century = (b"19" if written >= b"50" else b"20") if tag == UTC_TIME else b""
        return time.strftime("%Y-%m-%d", time.strptime((century + written)[:8].decode(), "%Y%m%d"))
    except (IndexError, ValueError, StopIteration):
        return None


def examine(address: str, port: int) -> Tls:
    """At most three short connections, one after another."""
    reply, certificate = _greet(address, port)
    if reply and not _is_tls(reply):
        return {"encrypted": False}
    old_reply, hung_up = _ask(address, port, _old_hello())
    if not _is_tls(reply) and not _is_tls(old_reply):
        # Some web servers say nothing until a request ends. Status 400 is also what one with TLS answers to this.
        answer, _hung_up = _ask(address, port, b"HEAD / HTTP/1.0\r\n\r\n")
        if answer and not _is_tls(answer) and answer.split()[1:2] != [b"400"]:
            return {"encrypted": False}
        raise Unreadable("it answered neither TLS nor HTTP")
    # A server that wants a client's certificate ends the handshake, but before TLS 1.3 it has shown its own by then.
    chain = _messages(reply).get(CERTIFICATE) or _messages(old_reply).get(CERTIFICATE, b"")
    return {
        "encrypted": True,
        "old_version": OLD_VERSIONS.get(_messages(old_reply).get(SERVER_HELLO, b"")[:2]),
        # Silence is no refusal. Hanging up is how asyncio refuses.
        "answered_old": _is_tls(old_reply) or (hung_up and SERVER_HELLO in _messages(reply)),
        "expires": expiry(certificate or chain[6:]),
    }


def serves(address: str, port: int, path: str, identity: tuple[str, str] | None = None) -> bool:
    """Whether an HTTPS server answers a client that has this certificate and key, or none."""
    context = _client()
    try:
        if identity:
            context.load_cert_chain(*identity)
    except OSError as error:
        raise Unreadable(f"cannot use {identity and identity[0]}: {error}") from error
    try:
        with _connect(address, port) as connection, context.wrap_socket(connection) as secured:
            secured.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            return secured.recv(5) == b"HTTP/"
    except socket.timeout:
        raise Unreadable("it did not answer in time") from None
    except OSError:
        return False


def ping(bound: str, port: int) -> str:
    """Whether Docker's API answers a client with no credential, in plain text or else over TLS."""
    address, question = own_address([bound]), b"GET /_ping HTTP/1.0\r\nHost: localhost\r\n\r\n"
    with _connect(address, port) as connection, contextlib.suppress(OSError):
        reply = b""
        connection.sendall(question)
        reply = b"".join(_pieces(connection))
    # Status 400 is how a web server with TLS answers plain text.
    if not reply.startswith(b"HTTP/") or reply.split()[1:2] == [b"400"]:
        try:
            with _connect(address, port) as connection, _client().wrap_socket(connection) as secured:
                secured.sendall(question)
                reply = secured.recv(MOST_BYTES)
        except OSError as error:
            return REFUSES if "ALERT" in str(error) else OTHER
    if b"\napi-version:" in reply.lower() and reply.split()[1:2] == [b"200"]:
        return ANSWERS
    return REFUSES if reply.split()[1:2] in ([b"400"], [b"401"], [b"403"]) else OTHER

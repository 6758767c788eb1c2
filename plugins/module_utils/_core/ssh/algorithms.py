"""Which SSH algorithms are too weak. It lists those and not the good ones, so that a new one needs no change here."""

from __future__ import annotations

import re

TRANSPORT = ("Ciphers", "MACs", "KexAlgorithms", "HostKeyAlgorithms")
RSA_SIGNATURES = {"rsa-sha2-512", "rsa-sha2-256"}
WEAK = re.compile(r"cbc|arcfour|3des|sha1|md5|ripemd|umac-64|^ssh-rsa|^ssh-dss")


def weak(names: str) -> list[str]:
    return [name for name in names.split(",") if WEAK.search(name)]


def strong(names: str) -> list[str]:
    return [name for name in names.split(",") if name and not WEAK.search(name)]


def is_token(name: str) -> bool:
    return name.startswith(("sk-", "webauthn-sk-"))

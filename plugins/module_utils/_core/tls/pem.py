"""Certificates in PEM form, as text."""

from __future__ import annotations

import hashlib
import re

CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def digest(text: str) -> str:
    """The same for the same certificates, whatever their order and line ends, and whatever else the text holds."""
    blocks = sorted({"".join(block.split()) for block in CERTIFICATE.findall(text)})
    return hashlib.sha256("".join(blocks).encode(errors="replace")).hexdigest()

"""OpenSSH public keys."""

from __future__ import annotations

import base64
import hashlib
import re
import struct
from typing import NamedTuple

KEY = re.compile(r"(?:^|\s)((?:sk-|ssh-|ecdsa-)[\w@.-]+)[ \t]+(AAAA[A-Za-z0-9+/]+=*)(?:[ \t]+(.*))?$")
# They may quote anything, a key included.
OPTIONS = re.compile(r'^(?:"(?:\\.|[^"\\])*"|[^\s"])+')
# How many strings a key of each type holds, its type's name included.
FIELD_COUNTS = {
    "sk-ssh-ed25519@openssh.com": 3,
    "sk-ecdsa-sha2-nistp256@openssh.com": 4,
    "ssh-ed25519": 2,
    "ssh-rsa": 3,
    "ssh-dss": 5,
    **{f"ecdsa-sha2-nistp{bits}": 3 for bits in (256, 384, 521)},
}


class Key(NamedTuple):
    options: str
    type: str
    blob: bytes
    comment: str

    @property
    def fingerprint(self) -> str:
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")

    @property
    def line(self) -> str:
        return f"{self.type} {base64.b64encode(self.blob).decode()} {self.comment}".rstrip()

    @property
    def is_token(self) -> bool:
        return self.type.startswith("sk-")


def wire_strings(data: bytes, count: int) -> tuple[list[bytes], bytes]:
    """The first strings of SSH's wire format, and the rest. Raises ValueError if there are fewer."""
    strings = []
    for _index in range(count):
        length = struct.unpack(">I", data[:4])[0] if len(data) >= 4 else len(data)
        if len(data) < 4 + length:
            raise ValueError("it is cut short")
        strings.append(data[4 : 4 + length])
        data = data[4 + length :]
    return strings, data


def parse(line: str) -> Key:
    """One line of a .pub or authorized_keys file. Raises ValueError with the cause."""
    line = line.strip().removeprefix("\ufeff")
    match = KEY.match(line) or KEY.match(OPTIONS.sub("", line).lstrip())
    if not match:
        raise ValueError("it is not a public key's line, such as a .pub file holds")
    if match[1] not in FIELD_COUNTS:
        raise ValueError(
            "it is a certificate, not a key" if "-cert-" in match[1] else f"its type {match[1]} is not known"
        )
    try:
        blob = base64.b64decode(match[2], validate=True)
        fields, rest = wire_strings(blob, FIELD_COUNTS[match[1]])
    except ValueError:
        raise ValueError("it is cut short or damaged: copy the whole line again") from None
    if rest or fields[0] != match[1].encode():
        raise ValueError("it is damaged: copy the whole line again")
    comment = "".join(character for character in match[3] or "" if character.isprintable()).strip()
    return Key(line[: len(line) - len(match.string)].strip(), match[1], blob, comment[:200])


def options_of(text: str) -> dict[str, str]:
    """The options before a key or a principal. One with no value has an empty one."""
    return {name.lower(): value for name, value in re.findall(r'([\w-]+)(?:="((?:\\.|[^"\\])*)")?', text)}


def without_commands(text: str) -> str:
    """A file of keys as a diff shows it."""
    return re.sub(r'(?i)\b(command|environment)="(?:\\.|[^"\\\n])*"?', r'\1="..."', text)


def parse_file(text: str) -> list[Key]:
    """The keys of a file, less the lines that sshd would skip."""
    keys = []
    for line in text.split("\n"):
        try:
            if not line.lstrip().startswith("#"):
                keys.append(parse(line))
        except ValueError:
            continue
    return keys

"""The files that the collection keeps for sshd."""

from __future__ import annotations

DROP_INS = "/etc/ssh/sshd_config.d/00-gpusec*.conf"
ALGORITHMS = "/etc/ssh/sshd_config.d/00-gpusec-algorithms.conf"
LOGINS = "/etc/ssh/sshd_config.d/00-gpusec-logins.conf"
DENIALS = "/etc/ssh/sshd_config.d/00-gpusec-denials.conf"

FOLDER = "/etc/ssh/gpusec"
KEYS = f"{FOLDER}/keys"
PRINCIPALS = f"{FOLDER}/principals"
AUTHORITIES = f"{FOLDER}/authorities.pub"
REVOCATION_LIST = f"{FOLDER}/revoked.krl"
# What the list was made from. The list itself is binary, and differs each time it is made.
REVOCATIONS = f"{FOLDER}/revoked.json"
CONSOLE_KEYS = f"{FOLDER}/console-keys"
CONSOLE_STACK = "/etc/pam.d/login"

HEADER = "# Written by gpusec.hardening. Changes here are overwritten.\n"


def is_ours(path: str) -> bool:
    return path in (ALGORITHMS, LOGINS, DENIALS)

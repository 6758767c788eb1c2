"""Wrapping a secret with an RSA key in an HSM, through PKCS#11."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

from ..._core import records
from ..._core.deferred import STATE_FOLDER
from ..._core.files import replace_file, sync_folder
from ..._core.host import Host, Unreadable
from ..._core.volumes.tools import Denied, Done, Failed, call, content_of, locked, memory_file, run_path, try_to

REJECTED = f"{STATE_FOLDER}/luks-rejected-pins.json"
# Written before a login, and removed once its outcome is known.
UNANSWERED = f"{STATE_FOLDER}/luks-unanswered-login.json"
CHECK_THE_PIN = f"Run harden with luks_pkcs11.pin, or check the PIN and delete {UNANSWERED}"
# With SHA-1, the only hash that every HSM takes for OAEP. Collisions do not matter there.
OAEP = ("--mechanism", "RSA-PKCS-OAEP", "--hash-algorithm", "SHA-1", "--mgf", "MGF1-SHA1")
SECONDS = 90


def _tool(settings: dict[str, Any]) -> list[str]:
    key = ("--token-label", settings["token"], "--id", settings["key_id"])
    return ["pkcs11-tool", "--module", settings["module"], *key]


def wrap(host: Host, settings: dict[str, Any], secret: bytes) -> str:
    public_key = call(host, [*_tool(settings), "--read-object", "--type", "pubkey"], timeout=SECONDS)
    encrypt = ("openssl", "pkeyutl", "-encrypt", "-pkeyopt", "rsa_padding_mode:oaep", "-pubin", "-keyform", "DER")
    return base64.b64encode(call(host, [*encrypt, "-inkey", public_key], secret)).decode()


def _rejections(host: Host) -> dict[str, Any]:
    try:
        record = records.read(host, REJECTED, ["salt", "pins"], "Check the PIN, then delete the file")
    except Unreadable as error:
        raise Denied(str(error)) from error
    return record or {"schema_version": 1, "salt": os.urandom(16).hex(), "pins": []}


def _trace(rejections: dict[str, Any], settings: dict[str, Any], pin: bytes) -> str:
    """Slow and salted, since a wrong PIN may be close to the right one."""
    return hashlib.pbkdf2_hmac("sha256", pin, (rejections["salt"] + settings["token"]).encode(), 200_000).hex()


def _settle(host: Host) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(host.path(UNANSWERED))
        sync_folder(host.path(STATE_FOLDER))


def _decrypt(host: Host, settings: dict[str, Any], wrapped: str, pin: bytes, output: int, is_in_doubt: bool) -> Done:
    files: list[str | bytes] = ["--input-file", base64.b64decode(wrapped), "--output-file", f"/dev/fd/{output}"]
    # pkcs11-tool reads the PIN from its input only if its output is a terminal. Some keys make it ask twice.
    with memory_file((pin + b"\n") * 2) as typed:
        terminal = os.openpty()
        try:
            return try_to(host, [*_tool(settings), "--login", "--decrypt", *OAEP, *files], typed, SECONDS, terminal[1])
        finally:
            for end in terminal:
                os.close(end)
            # It never read the PIN, as when the HSM is out of reach.
            if not os.lseek(typed, 0, os.SEEK_CUR) and not is_in_doubt:
                _settle(host)


def unwrap(host: Host, settings: dict[str, Any], wrapped: str, pin: bytes, is_given: bool = False) -> bytes:
    """`is_given` is for a PIN from the inventory, where the others are stored on the host."""
    fix = f"It is never tried again: give the right PIN, or delete {REJECTED} once the HSM takes this one"
    # One at a time, or each volume would spend a try at boot.
    with locked(host, "hsm"), memory_file() as output:
        rejections = _rejections(host)
        if rejections["pins"] and _trace(rejections, settings, pin) in rejections["pins"]:
            raise Denied(f"the HSM has rejected this PIN before. {fix}")
        is_in_doubt = host.exists(UNANSWERED)
        if is_in_doubt and not is_given:
            raise Denied(f"the HSM may have rejected the PIN, since a login was cut short. {CHECK_THE_PIN}")
        # A PIN that has just worked is spared the note, or a run that is killed would keep the next boot from unlocking.
        accepted, seen = Path(run_path(host, "hsm.accepted")), hashlib.sha256(settings["token"].encode() + pin).digest()
        if not (accepted.exists() and accepted.read_bytes() == seen):
            try:
                # Nothing of the PIN, which is most likely the right one.
                replace_file(host.path(UNANSWERED), b'{"schema_version": 1}\n', 0o600)
            except OSError as error:
                raise Failed(
                    f"the PIN was not tried, since {UNANSWERED} cannot be written: {error.strerror}"
                ) from error
        accepted.unlink(missing_ok=True)
        done = _decrypt(host, settings, wrapped, pin, output, is_in_doubt)
        if rejection := re.search(r"CKR_PIN_\w+", done.stderr):
            rejections["pins"].append(_trace(rejections, settings, pin))
            replace_file(host.path(REJECTED), json.dumps(rejections).encode(), 0o600)
        has_outcome = rejection or (done.status > 0 and "C_Login" not in done.stderr)
        # Only a success ends the doubt about an earlier login.
        if not done.status or (has_outcome and not is_in_doubt):
            _settle(host)
        if rejection:
            raise Denied(f"the HSM rejected the PIN ({rejection[0]}). {fix}")
        if done.status:
            raise Failed(f"the HSM did not decrypt: {done.complaint}")
        with contextlib.suppress(OSError):
            accepted.write_bytes(seen)
        return content_of(output)

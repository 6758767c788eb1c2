"""The key that DKMS signs modules with, and whether the kernel will accept it."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ..._core.efi import EFI_VARIABLES, secure_boot
from ..._core.enforcement import Enforcement, Refused
from ..._core.files import make_folder
from ..._core.host import Host
from ..._core.systemd import drop_ins

SHIM = "605dab50-e046-4300-abb6-3dd810dd8b23"
FIRMWARE_DB = "db-d719b2cb-3d3a-4596-a3bc-dad00e67656f"


class SigningKey(NamedTuple):
    # A path, or a pkcs11: URI.
    private: str
    certificate: str

    def creation(self) -> list[str]:
        return [
            *("openssl", "req", "-new", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "36500"),
            *("-subj", "/CN=gpusec-dkms/", "-addext", "extendedKeyUsage=codeSigning"),
            *("-keyout", self.private, "-outform", "DER", "-out", self.certificate),
        ]


def signing_key(host: Host, platform: str) -> SigningKey:
    settings = {"mok_signing_key": "/var/lib/dkms/mok.key", "mok_certificate": "/var/lib/dkms/mok.pub"}
    if platform.startswith("ubuntu"):
        settings = dict(zip(settings, ("/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der")))
    # Before 3.0.4, as on Ubuntu 22.04, DKMS has no such settings.
    is_heeded = "mok_signing_key" in (host.read("/usr/sbin/dkms") or "mok_signing_key")
    for path in ["/etc/dkms/framework.conf", *drop_ins(host, ["/etc/dkms/framework.conf.d"])] if is_heeded else ():
        for name, value in re.findall(r"""(?m)^[ \t]*(mok_\w+)=["']?([^"'\s#]+)""", host.read(path) or ""):
            settings[name] = value
    return SigningKey(settings["mok_signing_key"], settings["mok_certificate"])


def is_secure_boot(host: Host) -> bool:
    return secure_boot(host) == "on"


def is_enforced(host: Host) -> bool:
    """Whether the kernel was told to load only signed modules, as it can be without Secure Boot."""
    is_locked_down = re.search(r"\[(integrity|confidentiality)\]", host.read("/sys/kernel/security/lockdown") or "")
    return not host.is_container() and bool(
        is_locked_down or host.value("/sys/module/module/parameters/sig_enforce") == "Y"
    )


def _check_keyring(host: Host, key: SigningKey) -> None:
    """The kernel names each key that it has by an identifier from its certificate."""
    certificate = (host.read_bytes(key.certificate) or b"").hex()
    known = re.findall(r"(?m) asymmetri .*: ([0-9a-f]{16,}): X509", host.read("/proc/keys") or "")
    if not any(identifier in certificate for identifier in known):
        raise Refused(
            f"The kernel loads only signed modules and does not have {key.certificate}, so a new module would not "
            "load. Turn Secure Boot on and enrol that key, or give DKMS one that the kernel has."
        )


def _is_listed(host: Host, certificate: bytes, variable: str) -> bool:
    """A signature list holds each certificate whole. A long one of shim's is complete only under mok-variables."""
    paths = (
        f"/sys/firmware/efi/mok-variables/{variable}",
        f"{EFI_VARIABLES}/{variable}-{SHIM}",
        f"{EFI_VARIABLES}/{variable}",
    )
    return any(certificate in (host.read_bytes(path) or b"") for path in paths)


def _is_mismatched(host: Host, key: SigningKey) -> bool:
    """False where it cannot be told, as with a key in a token."""
    if not host.which("openssl"):
        return False
    private = host.run(["openssl", "pkey", "-pubout", "-passin", "pass:", "-in", host.path(key.private)])
    public = host.run(["openssl", "x509", "-pubkey", "-noout", "-inform", "DER", "-in", host.path(key.certificate)])
    return not private.status and not public.status and private.stdout != public.stdout


def check_enrolment(host: Host, key: SigningKey) -> None:
    """Refuse unless the kernel will load what DKMS signs."""
    if not is_secure_boot(host):
        if is_enforced(host):
            _check_keyring(host, key)
        return
    certificate = host.read_bytes(key.certificate)
    enrol = f"run `mokutil --import {key.certificate}`, reboot, and confirm at the console"
    if not certificate or not (key.private.startswith("pkcs11:") or host.exists(key.private)):
        make = f"mkdir -p {os.path.dirname(key.certificate)} && {' '.join(key.creation())}"
        fault = f"DKMS has no signing key, or only half of one. Make one with `{make}`, {enrol}"
    elif _is_mismatched(host, key):
        fault = f"{key.private} is not the key of {key.certificate}. Restore the pair that was enrolled"
    elif _is_listed(host, certificate, "MokListXRT"):
        fault = f"{key.certificate} is on shim's list of forbidden keys. Give DKMS another key, and enrol that"
    elif _is_listed(host, certificate, "MokListRT") or _is_listed(host, certificate, FIRMWARE_DB):
        return
    elif _is_listed(host, certificate, "MokNew"):
        fault = f"{key.certificate} is only queued for enrolment. Reboot, and confirm at the console"
    else:
        fault = f"{key.certificate} is not enrolled. To enrol it, {enrol}"
    raise Refused(f"Secure Boot is on, so a new module would not load: {fault}.")


def create_if_absent(run: Enforcement, key: SigningKey) -> None:
    """Ubuntu's DKMS makes none without shim-signed, and then leaves modules unsigned."""
    is_plain = all(path.startswith("/") and "$" not in path for path in key)
    if is_plain and run.host.which("openssl") and not any(map(run.host.exists, key)):
        for path in key:
            make_folder(os.path.dirname(run.host.path(path)))
        run.run(key.creation())

"""Which of a host's LUKS devices new firmware could leave closed, whoever bound them to the TPM."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..._core import backing, blocks
from ..._core.host import Host
from ..._core.volumes import tables
from ..._core.volumes.tools import Failed, call, try_to
from . import clevis
from .header import RECOVERY, Header, Label, label_of, opens
from .keyring import Keyring, is_measured

OURS, CLEVIS, SYSTEMD = "gpusec", "clevis", "systemd-tpm2"
CLEVIS_IN_LUKSMETA = "cb6e8904-81ff-40da-a84a-07ab9ab5715e"
# It measures the kernel's image, and no firmware.
KERNEL_PCR = 11
CLEVIS_AT_BOOT = (
    "/usr/lib/systemd/system/clevis-luks-askpass.path",
    "/usr/share/initramfs-tools/scripts/local-top/clevis",
)


class Way(NamedTuple):
    """A token by which a device opens with nobody at the console."""

    kind: str
    number: str
    is_measured: bool
    token: dict[str, Any]
    # A measured one may have enough other shares, such as a Tang server.
    has_other_shares: bool = False


def _pin_of(jwe: str) -> tuple[str, dict[str, Any]]:
    """From the first part of a JWE. Clevis's `sss` pin holds whole JWEs, of which it needs `t`."""
    about = json.loads(base64.urlsafe_b64decode(jwe.split(".")[0] + "=="))["clevis"]
    return about["pin"], about[about["pin"]]


def _has_measured_share(jwe: str) -> bool:
    pin, config = _pin_of(jwe)
    if pin == "sss":
        return any(map(_has_measured_share, config["jwe"]))
    return config.get("pcr_ids") not in (None, "") if pin == "tpm2" else "tpm" in pin


def _opens_without_measurements(jwe: str, works: Callable[[str], bool] = lambda _jwe: True) -> bool:
    """`works` is asked of each share apart, since the whole would make up for a dead server with a measured share."""
    pin, config = _pin_of(jwe)
    if pin == "sss":
        return bool(sum(_opens_without_measurements(each, works) for each in config["jwe"]) >= config["t"])
    return not _has_measured_share(jwe) and works(jwe)


def _way(number: str, token: dict[str, Any]) -> Way | None:
    kind = token["type"]
    if about := token.get("gpusec"):
        is_bound = is_measured(about["method"], about["settings"])
        return None if about["method"] == RECOVERY else Way(OURS, number, is_bound, token)
    if kind == CLEVIS:
        jwe = clevis.compact(token["jwe"])
        return Way(kind, number, _has_measured_share(jwe), token, _opens_without_measurements(jwe))
    if kind == SYSTEMD:
        signed = set(token.get("tpm2_pubkey_pcrs", ())) - {KERNEL_PCR}
        return Way(kind, number, bool(token["tpm2-pcrs"] or signed or token.get("tpm2_pcrlock")), token)
    # Other programs' tokens for the TPM do not say what they demand. `ubuntu-fde` is snapd's.
    return Way(kind, number, True, token) if "tpm" in kind or kind == "ubuntu-fde" else None


def _luks1_tokens(host: Host, device: str) -> dict[str, dict[str, Any]]:
    """Clevis keeps them in the gap behind the header, and cannot read them without luksmeta either."""
    if not host.which("luksmeta") or try_to(host, ["luksmeta", "test", "-d", device]).status:
        return {}
    listed = call(host, ["luksmeta", "show", "-d", device]).decode()
    tokens = {}
    for slot in re.findall(rf"(?m)^([0-7]) +active {CLEVIS_IN_LUKSMETA}", listed):
        compact = call(host, ["luksmeta", "load", "-d", device, "-s", slot]).decode().strip()
        tokens[slot] = {"type": CLEVIS, "keyslots": [slot], "jwe": dict(zip(clevis.PARTS, compact.split(".")))}
    return tokens


def _label(host: Host, path: str) -> Label | None:
    try:
        return label_of(host.path(path)) if host.exists(path) else None
    except OSError as error:
        raise Failed(f"cannot read {path}: {error.strerror}") from error


def options_of(entry: list[str] | None) -> dict[str, str]:
    return dict(each.partition("=")[::2] for each in (entry[3] if entry else "").split(","))


def _with_header(host: Host, device: str, mapping_uuid: str) -> Iterator[str]:
    """dm-integrity and a re-encryption put devices of their own between a mapping and its header."""
    for each in blocks.beneath(host, device):
        label = _label(host, f"/dev/{each}")
        if label and label.uuid.replace("-", "") in mapping_uuid:
            yield f"/dev/{each}"
        else:
            yield from _with_header(host, each, mapping_uuid)


def devices(host: Host) -> dict[str, str | None]:
    """By name, where the header is of each that is open, or that the boot opens. None if that is not known."""
    found: dict[str, str | None] = {}
    for entry in tables.entries(host, tables.CRYPTTAB):
        options = options_of(entry)
        path = options.get("header") or tables.path_of(entry[1])
        is_used = "noauto" not in options or blocks.mapping(host, entry[0])
        if is_used and path.startswith("/") and _label(host, path):
            found[entry[0]] = path
    # A container sees the devices of the machine that runs it.
    for device in () if host.is_container() else host.names(blocks.SYSFS) or ():
        uuid = blocks.attribute(host, device, "dm/uuid") if device.startswith("dm-") else ""
        if uuid.startswith("CRYPT-LUKS"):
            name = blocks.shown(host, device)
            found[name] = next(_with_header(host, device, uuid), found.get(name))
    return found


class Device:
    def __init__(self, host: Host, name: str, path: str | None) -> None:
        if not path:
            raise Failed(
                "its LUKS header is kept elsewhere, so what opens it is not known. Close it, or give the header's path"
                f" as `header=` in {tables.CRYPTTAB}"
            )
        self.host, self.name, self.path = host, name, path
        self.entry = tables.crypttab_entry(host, name)
        self.header = Header(host, host.path(path))
        label = _label(host, path)
        is_luks1 = label and label.version == 1
        tokens = _luks1_tokens(host, self.header.device) if is_luks1 else self.header.metadata["tokens"]
        try:
            self.ways = list(filter(None, (_way(number, each) for number, each in tokens.items() if each["keyslots"])))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise Failed(f"a token of {path} cannot be read, so what opens it is not known") from error
        self.measured = [each for each in self.ways if each.is_measured]

    def _is_tried_at_boot(self, way: Way) -> bool:
        if way.kind in {each.kind for each in self.measured}:
            return True
        if way.kind == SYSTEMD:
            return "tpm2-device" in options_of(self.entry)
        return way.kind == CLEVIS and any(map(self.host.exists, CLEVIS_AT_BOOT))

    @property
    def other_ways(self) -> list[Way]:
        unmeasured = (each for each in self.ways if not each.is_measured or each.has_other_shares)
        return list(filter(self._is_tried_at_boot, unmeasured))

    @property
    def key_file(self) -> str | None:
        """Its own in crypttab, unless that is stored on the device itself."""
        path = self.entry[2] if self.entry else ""
        if not path.startswith("/") or not os.path.isfile(self.host.path(path)):
            return None
        return None if ("encrypted", self.name) in backing.Storage(self.host).of_file(path) else path

    @property
    def has_measurements_alone(self) -> bool:
        """By its header and crypttab, with nothing unlocked."""
        return bool(self.measured) and not self.other_ways and not self.key_file

    def _works(self, way: Way) -> bool:
        host, device = self.host, self.header.device
        if way.kind == OURS:
            bindings = [each for each in self.header.bindings if each.number == way.number]
            return bool(Keyring(self.header, self.name).first_of(bindings))
        if way.kind == SYSTEMD:
            only = ("--token-only", "--token-id", way.number)
            is_unattended = not way.token.get("tpm2-pin")
            return is_unattended and not try_to(host, ["cryptsetup", "open", "--test-passphrase", *only, device]).status
        with contextlib.suppress(Failed):
            jwe = way.token["jwe"]
            return _opens_without_measurements(
                clevis.compact(jwe), lambda share: not clevis.decrypt(host, share).status
            ) and opens(host, device, clevis.unseal(host, "", jwe))
        return False

    def _fix(self) -> str:
        kinds = {each.kind for each in self.measured}
        until = "Remove that binding once the firmware is active: see docs/encryption.md"
        if OURS in kinds:
            return "List it in luks_volumes with its `unlock`, or for the root disk set luks_root_unlock"
        if CLEVIS in kinds:
            return f"""Run `clevis luks bind -d {self.path} tpm2 '{{"pcr_bank":"sha256"}}'` first. {until}"""
        if SYSTEMD in kinds:
            return f"Run `systemd-cryptenroll --tpm2-device=auto --tpm2-pcrs= {self.path}` first. {until}"
        return f"Give it a key file in {tables.CRYPTTAB}, or update its firmware with the program that bound it"

    def refuse_if_exposed(self) -> None:
        """Another way counts once a real unlock has proved it."""
        if not self.measured or any(map(self._works, self.other_ways)):
            return
        key = self.host.read_bytes(path) if (path := self.key_file) else None
        if key and opens(self.host, self.header.device, key, tables.named_slot(self.entry)):
            return
        kinds = " and ".join(sorted({each.kind for each in self.measured}))
        raise Failed(
            f"only its {kinds} binding to the TPM's measurements opens it unattended, and new firmware can change"
            f" them. {self._fix()}"
        )

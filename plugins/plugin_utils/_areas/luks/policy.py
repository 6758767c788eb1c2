"""The policy of the role `luks`: what makes it valid, and the form in which hosts get it."""

from __future__ import annotations

import ipaddress
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from ....module_utils._areas.luks.evidence import ROOT
from ....module_utils._core.blocks import is_under
from ....module_utils._core.ssh import keys
from ..._core.errors import Invalid
from ..._policy.values import out_of_range

RANDOM = "random"
MOST_VOLUMES, MOST_SERVERS = 64, 4
# GPT has 36 characters for `gpusec-` and the name.
LONGEST_RANDOM_NAME = 29
PATH = (r"(/[A-Za-z0-9_.+@:=-]+)+", "an absolute path of letters, digits and _ . + @ : = -")
FORMS = {
    "name": (r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "up to 64 letters, digits and _ . -"),
    "device": (r"/dev/\S+", "a path under /dev, best one under /dev/disk/by-id"),
    "mount": (rf"swap|{PATH[0]}", f"`swap`, or {PATH[1]}"),
    "mount_options": (r"[A-Za-z0-9_.+@:=/-]+", "one mount option"),
    "needed_by": (r"[A-Za-z0-9_.@:-]+\.(service|socket|target|timer)", "a service's name"),
    "wipe": (r"\S+:[0-9a-f]{20}", "the confirmation that a refusal shows, SERIAL:DIGEST"),
    "key_file": (r"/.+", "an absolute path"),
}
# A volume there would be needed to open itself, or to log in.
SYSTEM_TREES = (
    "/boot",
    "/dev",
    "/etc",
    "/proc",
    "/run",
    "/sys",
    "/usr/local/lib",
    "/usr/local/sbin",
    "/var/lib/gpusec",
)
SYSTEM_FOLDERS = ("/bin", "/lib", "/sbin", "/usr", "/usr/local", "/var", "/var/lib", "/var/log", "/tmp", "/var/tmp")
# IMA extends 10, and systemd 11 and 15, while the host runs.
LATE_PCRS = frozenset((10, 11, 15))
# They measure the kernel, its options and the initramfs.
IMAGE_PCRS = frozenset((4, 8, 9, 12, 13))
ROOT_FORMS = {
    "luks_root_ip": (
        r"dhcp|[0-9.]+::[0-9.]*:[0-9]+(\.[0-9]+){3}:[A-Za-z0-9.-]*:[A-Za-z0-9_.-]+:none|:::::[A-Za-z0-9_.-]+:dhcp",
        "`dhcp`, `:::::INTERFACE:dhcp` or `ADDRESS::GATEWAY:NETMASK::INTERFACE:none`",
    ),
    "luks_root_key_file": FORMS["key_file"],
}
RANGES = {
    "luks_unlock_timeout": (0, 3600),
    "luks_max_secret_age_days": (1, 36500),
    "luks_max_volume_key_age_days": (1, 36500),
    "luks_rotate_older_than_days": (0, 36500),
}
OPT_IN = {"encrypt data at rest": (("luks_volumes",), "set luks_volumes")}


def _misfit(where: str, value: str, form: tuple[str, str]) -> Iterator[str]:
    if not re.fullmatch(form[0], value):
        yield f"{where} is {value[:80]!r}, but must be {form[1]}."


def _tidy_path(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/") if path.startswith("/") else path


def _volume_problems(where: str, volume: dict[str, Any]) -> Iterator[str]:
    volume["mount"] = mount = _tidy_path(volume["mount"])
    volume["unlock"] = unlock = list(dict.fromkeys(volume["unlock"]))
    volume["needed_by"] = [each if "." in each else f"{each}.service" for each in volume["needed_by"]]
    for field, form in FORMS.items():
        for value in volume[field] if isinstance(volume[field], list) else filter(None, [volume[field]]):
            yield from _misfit(f"{where}.{field}", value, form)
    if mount in SYSTEM_FOLDERS or any(is_under(mount, tree) for tree in SYSTEM_TREES):
        yield f"{where}.mount is {mount}, which the boot needs. Encrypt that when the system is installed."
    if any(unit.startswith("ssh") for unit in volume["needed_by"]):
        yield f"{where}.needed_by names sshd, which must start also when the volume does not."
    if RANDOM in unlock and len(unlock) > 1:
        yield f"{where}.unlock has `random`, which loses the data at each boot and goes with no other method."
    if RANDOM in unlock and (not mount or len(volume["name"]) > LONGEST_RANDOM_NAME):
        yield f"{where} has a random key, so it needs a `mount`, and a name of at most {LONGEST_RANDOM_NAME} characters."
    if mount == "swap" and unlock != [RANDOM]:
        yield f"{where} is swap, which needs `unlock: random`: the boot waits for swap, and must not wait for a key."
    if any(not 0 <= slot <= 31 for slot in volume["kept_slots"]):
        yield f"{where}.kept_slots must be from 0 to 31."


def _recipient(text: str) -> str:
    """Never shows the text, which may be a private key."""
    if re.fullmatch(r"age1[a-z0-9]{58,4000}", text):
        return text
    if re.search(r"SECRET-KEY|PRIVATE KEY", text):
        raise ValueError("it is a private key. Give the public one, and keep this one away from the controller")
    key = keys.parse(text)
    if key.type not in ("ssh-ed25519", "ssh-rsa"):
        raise ValueError(f"age cannot encrypt to {key.type}")
    return key._replace(comment="").line


def _escrow_problems(policy: dict[str, Any], is_needed: bool) -> Iterator[str]:
    recipients = set()
    for index, text in enumerate(policy.get("luks_escrow_recipients", ())):
        try:
            recipients.add(_recipient(text))
        except ValueError as error:
            yield f"luks_escrow_recipients[{index}] must be an age, ssh-ed25519 or ssh-rsa public key: {error}."
    if is_needed and policy.get("luks_escrow_recipients") == []:
        yield "luks_escrow_recipients needs a public key, to which the recovery keys are encrypted. `age-keygen` makes one."
    if "luks_escrow_recipients" in policy:
        policy["luks_escrow_recipients"] = sorted(recipients)
    if is_needed and not policy.get("luks_escrow_dir", "/").startswith(("/", "~")):
        yield "luks_escrow_dir must be the absolute path of a lasting folder on the controller, for the recovery keys."


def servers(policy: Mapping[str, Any]) -> list[tuple[str, str, int]]:
    """Each server's name and port. Raises Invalid, since the preflight vets only servers that a volume relies on."""
    try:
        urls = [urlsplit(server["url"]) for server in policy["luks_tang_servers"]]
        return [
            ("the Tang server", url.hostname, url.port or (443 if url.scheme == "https" else 80))
            for url in urls
            if url.hostname
        ]
    except ValueError:
        raise Invalid("luks_tang_servers has a url whose host or port cannot be read.") from None


def _tang_problems(policy: Mapping[str, Any]) -> Iterator[str]:
    listed = policy["luks_tang_servers"]
    for index, server in enumerate(listed):
        server["url"] = server["url"].rstrip("/")
        url = (r"https?://[A-Za-z0-9.:\[\]_-]+(/[\w./-]*)?", "an http or https address, with no password")
        if "@" in server["url"]:
            yield f"luks_tang_servers[{index}].url must have no password: it is stored in the header, in the clear."
        else:
            yield from _misfit(f"luks_tang_servers[{index}].url", server["url"], url)
        thumbprint = (r"[A-Za-z0-9_-]{43}|[A-Za-z0-9_-]{27}", "what `tang-show-keys` prints on the server")
        yield from _misfit(f"luks_tang_servers[{index}].thumbprint", server["thumbprint"], thumbprint)
    try:
        servers(policy)
    except Invalid as error:
        yield from error.problems
    if not 1 <= len(listed) <= MOST_SERVERS or len({each["url"] for each in listed}) < len(listed):
        yield f"luks_tang_servers needs from 1 to {MOST_SERVERS} different servers, since a volume relies on Tang."
    elif not 1 <= policy.get("luks_tang_threshold", 1) <= len(listed):
        yield f"luks_tang_threshold must be from 1 to the number of servers, {len(listed)}."


def _hsm_problems(hsm: dict[str, Any]) -> Iterator[str]:
    hsm["key_id"] = hsm["key_id"].replace(":", "").lower()
    yield from _misfit("luks_pkcs11.module", hsm["module"], PATH)
    yield from _misfit("luks_pkcs11.token", hsm["token"], (r".{1,32}", "the token's label"))
    yield from _misfit("luks_pkcs11.key_id", hsm["key_id"], (r"([0-9a-f]{2})+", "the RSA key's id, in hexadecimal"))
    if hsm["pin_file"]:
        yield from _misfit("luks_pkcs11.pin_file", hsm["pin_file"], PATH)
    if hsm["pin_file"] and hsm.get("pin"):
        yield "luks_pkcs11 has both `pin` and `pin_file`. Remove `pin_file` to have the PIN sealed."
    if len(hsm.get("pin", "").encode()) > 120:
        yield "luks_pkcs11.pin is longer than pkcs11-tool can read, 120 bytes."


def _is_for_an_initramfs(url: str) -> bool:
    try:
        return bool(url.startswith("http://") and ipaddress.ip_address(urlsplit(url).hostname or ""))
    except ValueError:
        return False


def _root_problems(policy: Mapping[str, Any], used: set[str]) -> Iterator[str]:
    for name, form in ROOT_FORMS.items():
        yield from _misfit(name, policy[name], form) if policy.get(name) else ()
    if any(not 0 <= slot <= 31 for slot in policy.get("luks_root_kept_slots", ())):
        yield "luks_root_kept_slots must be from 0 to 31."
    if "tpm2" in used and (pcrs := sorted(IMAGE_PCRS.intersection(policy.get("luks_tpm2_pcrs", ())))):
        yield (
            f"luks_tpm2_pcrs has {pcrs[0]}, which a new kernel or initramfs changes, and luks_root_unlock rebuilds the"
            " initramfs. The next boot would not unlock. Remove it."
        )
    for index, server in enumerate(policy.get("luks_tang_servers", ()) if "tang" in policy["luks_root_unlock"] else ()):
        if not _is_for_an_initramfs(server["url"]):
            yield (
                f"luks_tang_servers[{index}].url must be http with an IP address, since the root disk relies on it: an"
                " initramfs has no certificates, and may have no DNS."
            )


def problems(policy: dict[str, Any]) -> Iterator[str]:
    volumes = policy.get("luks_volumes", [])
    if len(volumes) > MOST_VOLUMES:
        yield f"luks_volumes has more than {MOST_VOLUMES} volumes."
        return
    for index, volume in enumerate(volumes):
        yield from _volume_problems(f"luks_volumes[{index}]", volume)
    for field in ("name", "device", "mount"):
        counts = Counter(volume[field] for volume in volumes if field != "mount" or volume[field] not in ("", "swap"))
        yield from (
            f"luks_volumes has the {field} {value[:80]!r} twice." for value, count in counts.items() if count > 1
        )
    for_root = policy.get("luks_root_unlock", [])
    yield from _escrow_problems(policy, bool(for_root) or any(RANDOM not in volume["unlock"] for volume in volumes))
    used = {*for_root, *(method for volume in volumes for method in volume["unlock"])}
    if "pkcs11" in used and "luks_pkcs11" in policy:
        yield from _hsm_problems(policy["luks_pkcs11"])
        used |= set() if policy["luks_pkcs11"]["pin_file"] else {policy["luks_pkcs11"]["pin_sealed_by"]}
    if "tang" in used and "luks_tang_servers" in policy:
        yield from _tang_problems(policy)
    if for_root:
        yield from _root_problems(policy, used)
    if any(not 0 <= number <= 23 for number in policy.get("luks_tpm2_pcrs", ())):
        yield "luks_tpm2_pcrs must be from 0 to 23."
    if late := sorted(LATE_PCRS.intersection(policy.get("luks_tpm2_pcrs", ()))):
        yield f"luks_tpm2_pcrs has {late[0]}, which changes after the boot's unlock, so no boot would match. Remove it."
    for path in policy.get("luks_protected_paths", ()):
        yield from _misfit("An entry of luks_protected_paths", path, (r"/.*", "an absolute path"))
    yield from out_of_range(policy, RANGES)


def _settings(method: str, policy: Mapping[str, Any]) -> dict[str, Any]:
    """A binding is replaced when these change, so they are in one order however they were written."""
    if method == "tpm2":
        return {"pcrs": sorted(set(policy["luks_tpm2_pcrs"]))}
    if method == "tang":
        listed = sorted(map(dict, policy["luks_tang_servers"]), key=lambda each: each["url"])
        return {"servers": listed, "threshold": policy["luks_tang_threshold"]}
    hsm = policy["luks_pkcs11"]
    sealed_by = "" if hsm["pin_file"] else hsm["pin_sealed_by"]
    return {
        **{field: hsm[field] for field in ("module", "token", "key_id", "pin_file")},
        "pin_sealed_by": sealed_by,
        "sealing": _settings(sealed_by, policy) if sealed_by else {},
    }


def for_host(policy: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            **volume,
            "is_random": RANDOM in volume["unlock"],
            "methods": {method: _settings(method, policy) for method in volume["unlock"] if method != RANDOM},
        }
        for volume in policy["luks_volumes"]
    ]


def root_for_host(policy: Mapping[str, Any]) -> list[dict[str, Any]]:
    """At most one, as a volume whose name and device the host fills in."""
    methods = {method: _settings(method, policy) for method in policy["luks_root_unlock"]}
    given = {field: policy.get(f"luks_root_{field}", "") for field in ("passphrase", "key_file", "kept_slots", "ip")}
    return [{**given, "name": ROOT, "is_root": True, "is_random": False, "methods": methods}] if methods else []


def request_for(policy: Mapping[str, Any], chosen: list[dict[str, Any]], may_change: bool) -> dict[str, Any]:
    """For the module's first call."""
    uses_hsm = any("pkcs11" in each["methods"] for each in chosen)
    return {
        "volumes": [each for each in chosen if not each.get("is_root")],
        "root": next((each for each in chosen if each.get("is_root")), None),
        "recipients": policy["luks_escrow_recipients"],
        "pin": policy["luks_pkcs11"].get("pin", "") if uses_hsm else "",
        "unlock_timeout": policy["luks_unlock_timeout"],
        "rotate": policy["luks_rotate"],
        "older_than_days": policy["luks_rotate_older_than_days"],
        "measurements_may_change": may_change,
        "is_first": True,
        "stored": [],
    }

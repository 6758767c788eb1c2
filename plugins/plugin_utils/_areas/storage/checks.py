"""Checks of NFS, as a server and as a client."""

from __future__ import annotations

import re

from ....module_utils._areas.storage.evidence import Evidence, Export, Mount
from ....module_utils._core.text import some
from ..._judge.base import DRIVER, REMOTE_API, NotApplicable, Policy, Verdict, check, none_of

EVERYONE = re.compile(r"[*.?]*|.*/(0|0\.0\.0\.0)")
# A root file system needs its setuid programs.
SYSTEM_FOLDERS = ("/", "/usr")


def _values(options: list[str], name: str, default: str) -> set[str]:
    given = [value for each in options if each.startswith(f"{name}=") for value in each.partition("=")[2].split(":")]
    return set(given or [default])


def _faults(export: Export) -> list[str]:
    options = export["options"]
    believes_uids = not all(each.startswith("krb5") for each in _values(options, "sec", "sys"))
    is_authenticated = not believes_uids or _values(options, "xprtsec", "none") == {"mtls"}
    faults = {
        "is open to every host": bool(EVERYONE.fullmatch(export["client"])) and not is_authenticated,
        "has no_root_squash": "no_root_squash" in options and "all_squash" not in options,
        "has anonuid=0": "anonuid=0" in options,
        "has insecure, so any user of a client can claim any uid": "insecure" in options and believes_uids,
    }
    return [text for text, is_so in faults.items() if is_so]


@check(
    "storage.nfs_exports",
    "NFS exports trust no stranger, and no client's root",
    "high",
    REMOTE_API,
    expected="No export has no_root_squash or anonuid=0. Without Kerberos, none has insecure or is open to every host.",
    why="NFS believes the uid that a client claims, so such an export gives away every file in it.",
    remedy="Name the cluster's network and remove those options in /etc/exports, and run `exportfs -ra`.",
    controls=("NIST AC-3", "NIST AC-6", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def nfs_exports(probes: Evidence, _policy: Policy) -> Verdict:
    if not (exports := probes["nfs"]["exports"]):
        raise NotApplicable("the host exports nothing")
    offences = [
        f"{each['path']} for {each['client'] or '*'} {' and '.join(found)}"
        for each in exports
        if (found := _faults(each))
    ]
    return none_of(offences, f"all {len(exports)} are confined")


def _mounts(probes: Evidence) -> list[Mount]:
    if not (mounts := probes["nfs"]["mounts"]):
        raise NotApplicable("the host has no NFS mount, now or in /etc/fstab")
    return mounts


def _lacks(mount: Mount) -> list[str]:
    """The last word counts, and in fstab `user` stands for both."""
    last = (
        [each for each in mount["options"] if each in (name, f"no{name}", "user", "users")][-1:]
        for name in ("suid", "dev")
    )
    return [f"no{name}" for name, word in zip(("suid", "dev"), last) if word in ([], [name])]


@check(
    "storage.nfs_mounts",
    "NFS mounts give no setuid program or device",
    "medium",
    DRIVER,
    expected="Each NFS mount, but for / and /usr, has nosuid and nodev.",
    why="Root on the server, or on any client that is not squashed, could make a user root on every other client.",
    remedy="Add nosuid,nodev in /etc/fstab or the automounter's map, and run `mount -o remount,nosuid,nodev FOLDER`.",
    controls=("NIST AC-6", "NIST CM-7", "HIPAA 164.312(a)(1)", "GDPR 32(1)(b)"),
)
def nfs_mounts(probes: Evidence, _policy: Policy) -> Verdict:
    mounts = [each for each in _mounts(probes) if each["point"] not in SYSTEM_FOLDERS]
    offences = [
        f"{each['point']}{' in /etc/fstab' * (not each['is_mounted'])} lacks {' and '.join(missing)}"
        for each in mounts
        if (missing := _lacks(each))
    ]
    return none_of(offences, f"all {len(mounts)} have both")


@check(
    "storage.nfs_encryption",
    "NFS traffic is encrypted",
    "low",
    REMOTE_API,
    expected="Each NFS mount has sec=krb5p, or xprtsec=tls or mtls.",
    why="Data sets and weights cross the network in the clear otherwise.",
    remedy="Mount with xprtsec=tls, which needs tlshd and Linux 6.5, or with sec=krb5p. Waive this for a storage network that is closed.",
    controls=("NIST SC-8", "NIST SC-8(1)", "HIPAA 164.312(e)(2)(ii)", "GDPR 32(1)(a)"),
)
def nfs_encryption(probes: Evidence, _policy: Policy) -> Verdict:
    mounts = _mounts(probes)
    plain = [
        f"{each['point']} from {each['source']}"
        for each in mounts
        if _values(each["options"], "sec", "sys") != {"krb5p"} and "none" in _values(each["options"], "xprtsec", "none")
    ]
    return none_of([f"in the clear: {some(plain, 8)}"] * bool(plain), f"all {len(mounts)} mounts are")

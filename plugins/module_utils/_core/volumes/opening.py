"""Opening a volume and giving it a file system, the same at boot as in a run of the role."""

from __future__ import annotations

from typing import Any

from .. import blocks, records, selinux
from ..host import Host
from . import content
from .tools import Failed, call, run_path, try_to

SPEC_FOLDER = "/etc/gpusec/luks"
CIPHER, KEY_BITS = "aes-xts-plain64", 512
# A volume with a random key leaves its first MiB alone. Ciphertext there could look like a signature, or hide one.
RANDOM_OFFSET = content.MIB
MAKE = {
    "ext4": ("mkfs.ext4", "-q", "-F", "-b", "4096", "-U", "{}"),
    "xfs": ("mkfs.xfs", "-q", "-f", "-m", "uuid={}"),
    "swap": ("mkswap", "--uuid", "{}"),
}
XFS_IN_PROGRESS = 126
SHARE = 'mount "$1" "$2" && chmod 1777 "$2" && { [ -z "$3" ] || chcon -R "$3" "$2"; } && umount "$2"'


def spec_path(name: str) -> str:
    return f"{SPEC_FOLDER}/{name}.json"


def read_spec(host: Host, name: str) -> dict[str, Any] | None:
    return records.read(host, spec_path(name), ["device"], "Delete it, and run harden")


def mapper_path(name: str) -> str:
    return f"/dev/mapper/{name}"


def partition_label(name: str) -> str:
    return f"gpusec-{name}"


def is_open(host: Host, name: str, device: str) -> bool:
    opened, base = blocks.mapping(host, name), blocks.name_of(host, device)
    if opened and not (base and blocks.encrypts(host, opened) and blocks.rests_on(host, opened, base)):
        raise Failed(f"{mapper_path(name)} exists, and is not the encrypted {device}")
    return bool(opened)


def _flags(spec: dict[str, Any]) -> list[str]:
    queues = ["--perf-no_read_workqueue", "--perf-no_write_workqueue"] * spec["is_flash"]
    return queues + ["--allow-discards"] * spec["discard"]


def open_lasting(host: Host, spec: dict[str, Any], device: str, secret: bytes) -> None:
    """This also repairs a re-encryption that a crash cut short."""
    call(host, ["cryptsetup", "open", *_flags(spec), "--key-file", secret, device, spec["name"]], timeout=1800)


def make_filesystem(host: Host, name: str, kind: str, uuid: str) -> None:
    call(host, [*(word.format(uuid) for word in MAKE[kind]), mapper_path(name)], timeout=1800)


def has_filesystem(host: Host, name: str) -> bool:
    """mke2fs writes its signature last. mkfs.xfs writes it early, with a flag that it clears last."""
    found = content.signatures(host, mapper_path(name))
    return bool(found) and not (found == ["xfs"] and content.read(mapper_path(name), XFS_IN_PROGRESS, 1) != b"\0")


def refuse_foreign(host: Host, name: str, partition: str) -> None:
    """A random key destroys what the partition holds, so it must still be ours."""
    found = [f"a signature of {each}" for each in content.signatures(host, partition)]
    if not found and content.read(partition, 0, RANDOM_OFFSET) != bytes(RANDOM_OFFSET):
        found = ["data that is not ours"]
    if not found and content.tags(host, partition).get("PART_ENTRY_NAME") != partition_label(name):
        found = [f"another label than {partition_label(name)}"]
    if found:
        raise Failed(f"{partition} bears {', '.join(found)}, and was left as it is")


def open_random(host: Host, spec: dict[str, Any], partition: str) -> None:
    name = spec["name"]
    if not is_open(host, name, partition):
        refuse_foreign(host, name, partition)
        # A torn sector does no harm where a power cut loses the key anyway.
        sector = str(content.largest_sector(partition))
        shape = ("--cipher", CIPHER, "--key-size", str(KEY_BITS), "--sector-size", sector)
        place = ("--offset", str(RANDOM_OFFSET // 512), "--key-file", "/dev/urandom", partition, name)
        call(host, ["cryptsetup", "open", "--batch-mode", "--type", "plain", *shape, *_flags(spec), *place])
    elif has_filesystem(host, name):
        return
    make_filesystem(host, name, spec["filesystem"], spec["filesystem_uuid"])
    if spec["filesystem"] != "swap":
        label = spec.get("label", "") if selinux.is_on(host) else ""
        call(host, ["unshare", "--mount", "sh", "-c", SHARE, "sh", mapper_path(name), run_path(host, ""), label])


def put_in_service(host: Host, name: str, mount: str) -> None:
    call(host, ["udevadm", "settle"])
    # systemd may get there first.
    if not blocks.is_in_service(host, name, mount):
        done = try_to(host, ["swapon", mapper_path(name)] if mount == "swap" else ["mount", "--target", mount])
        if not blocks.is_in_service(host, name, mount):
            raise Failed(f"it is open, but not in use as {mount}: {done.complaint or 'see its line in /etc/fstab'}")

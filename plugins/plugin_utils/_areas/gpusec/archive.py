"""Finding stored evidence in report folders and bundles, and reading it one host at a time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from ....module_utils._core.host import Unreadable
from ..._core.errors import Invalid
from ..._evidence import bundle, evidence, stored_policy
from ..._judge import risk
from ..._judge.base import SEVERITIES
from ..._judge.catalogue import own_checks
from ..._render.groups import NOTE_TITLES

MAX_FOLDER_DEPTH = 4
# A stored record is indented, and in version 1 holds the policy as well as what the host sent.
MAX_RECORD_BYTES = 8 * evidence.MAX_BYTES
HEAD_BYTES = 2048
CHOICES = {
    "gpusec_profile": ("standard", "strict"),
    "gpusec_fail_on": ("never", *SEVERITIES),
    "gpusec_data_class": risk.DATA_CLASSES,
}


class Stored(NamedTuple):
    """Where one record is."""

    collected_at: str
    host: str
    source: Path
    name: str


@functools.lru_cache(maxsize=64)
def _opened(source: Path) -> bundle.Contents:
    return bundle.Contents(source)


def copy(stored: Stored, to: IO[bytes]) -> None:
    with _opened(stored.source).open(stored.name) as original:
        shutil.copyfileobj(original, to)


def copy_policy(source: Path, records: Iterable[Path], folder: Path) -> None:
    """The parts that copies of the source's records refer to. One that is lost or altered spoils only its own hosts."""
    for name in stored_policy.named_by(records):
        try:
            content = _opened(source).read(name, MAX_RECORD_BYTES)
        except (*bundle.DAMAGED, KeyError):
            continue
        if name == stored_policy.name_of(hashlib.sha256(content).hexdigest()):
            stored_policy.keep(folder / name, content)


def _stored(about: Mapping[str, Any], source: Path, name: str) -> Stored:
    evidence.seconds(about["collected_at"])
    if not isinstance(about["host"], str) or not about["host"]:
        raise ValueError("it names no host")
    return Stored(about["collected_at"], about["host"], source, name)


def _in_file(folder: Path, path: Path) -> Stored:
    name, failures = f"evidence/{path.name}", (OSError, RecursionError, *evidence.MISSHAPEN)
    # The host and the time come before the policy, so years of runs can be searched without parsing them.
    with contextlib.suppress(*failures), path.open("rb") as file:
        head = file.read(HEAD_BYTES).partition(b'"policy":')[0]
        return _stored(json.loads(head.rstrip().removesuffix(b",") + b"}"), folder, name)
    with contextlib.suppress(*failures):
        return _stored(json.loads(bundle.Contents(folder).read(name, MAX_RECORD_BYTES)), folder, name)
    # A damaged file still hides its host's older ones.
    return Stored(evidence.moment(path.stat().st_mtime), unquote(path.stem), folder, name)


def in_bundle(path: Path) -> list[Stored]:
    try:
        with contextlib.closing(bundle.Contents(path)) as contents:
            manifest = json.loads(contents.read(bundle.MANIFEST))
        if manifest["schema_version"] != bundle.SCHEMA_VERSION:
            raise ValueError("it is of a later format, which needs a newer release of this collection")
        return [_stored(each, path, each["file"]) for each in manifest["evidence"]]
    except (*bundle.DAMAGED, *evidence.MISSHAPEN) as error:
        raise Invalid(
            f"{path} is not an evidence bundle that can be read: {error}. Replace it, or move it away."
        ) from None


def _search(path: Path, depth: int, prefers_bundles: bool) -> Iterator[Stored]:
    if path.is_file():
        yield from in_bundle(path)
        return
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    files = sorted(os.listdir(path / "evidence")) if "evidence" in names and (path / "evidence").is_dir() else []
    records = [path / "evidence" / name for name in files if name.endswith(".json")]
    bundles = [path / name for name in names if name.startswith("gpusec-") and name.endswith(".zip")]
    # A report folder's own bundle holds the same records again, under a signature.
    if records and bundles and prefers_bundles:
        yield from (stored for each in bundles for stored in in_bundle(each))
    elif records:
        yield from (_in_file(path, record) for record in records if record.is_file())
    elif depth < MAX_FOLDER_DEPTH:
        for child in (path / name for name in names):
            if child.is_dir() or child in bundles:
                yield from _search(child, depth + 1, prefers_bundles)


def find(places: Iterable[str], variable: str, prefers_bundles: bool = False) -> Iterator[Stored]:
    """Every record in these report folders and bundles, or in folders that hold them."""
    for place in places:
        try:
            yield from _search(Path(place).expanduser().resolve(), 0, prefers_bundles)
        except OSError as error:
            raise Invalid(
                f"{variable}: {error.filename} cannot be read: {error.strerror}. Name report folders, bundles, or a folder of them."
            ) from None


def newest(found: Iterable[Stored]) -> dict[str, Stored]:
    """By host. A record of silence counts like any other, so it hides the host's older answers."""
    latest: dict[str, Stored] = {}
    for stored in found:
        if stored.host not in latest or stored.collected_at > latest[stored.host].collected_at:
            latest[stored.host] = stored
    return dict(sorted(latest.items()))


def signed_by(found: Iterable[Stored], signers: bundle.Signers) -> Iterator[Stored]:
    """Those from a bundle with such a signature. `vouch` still has to compare its files."""
    is_signed = functools.cache(lambda source: bundle.is_signed_by(source, signers))
    return (stored for stored in found if is_signed(stored.source))


def vouch(chosen: Iterable[Stored], signers: bundle.Signers | None) -> list[dict[str, Any]]:
    """Verify each bundle that a record comes from, and say what is known of each source."""
    sources = []
    for path in sorted({stored.source for stored in chosen}):
        is_bundle = path.is_file() or (path / bundle.SUMS).exists()
        if signers and not is_bundle:
            raise Invalid(
                f"{path} is a plain folder, which nothing vouches for, and {signers.variable} is set. "
                "Name a signed bundle, run audit again with a signing key, or empty that variable."
            )
        signer = bundle.verify(path, signers) if is_bundle else None
        sources.append({"path": str(path), "kind": "bundle" if is_bundle else "folder", "signer": signer})
    return sources


def _refuse_misshapen(record: Any, stored: Stored) -> None:
    policy = record["policy"]
    is_sound = (
        (record["host"], record["collected_at"]) == (stored.host, stored.collected_at)
        and isinstance(record["refused"], bool)
        and isinstance(record["error"], str if record["probes"] is None else type(None))
        and isinstance(record["probes"], (dict, type(None)))
        and "gpusec_profile" in policy
        and all(policy[name] in choices for name, choices in CHOICES.items() if name in policy)
        and all(isinstance(group, str) for group in record.get("groups", ()))
        and all(
            note["kind"] in NOTE_TITLES and isinstance(note["step"] + note["reason"], str) for note in record["notes"]
        )
        and all(
            isinstance("".join([*each["hosts"], each["check"], each["reason"], each["approver"], each["expires"]]), str)
            for each in policy.get("gpusec_waivers", ())
        )
    )
    own_checks(policy)
    if not is_sound:
        raise ValueError("it is not of the form of evidence")


def load(stored: Stored) -> dict[str, Any]:
    """A file that is damaged spoils only its own host, whose record then says why."""
    refused = evidence.new_record(stored.host, "", {"gpusec_profile": "standard"}, "")
    try:
        record = evidence.read(stored.name, lambda name: _opened(stored.source).read(name, MAX_RECORD_BYTES))
        _refuse_misshapen(record, stored)
        return {field: record[field] for field in refused if field in record}
    except (*bundle.DAMAGED, *evidence.MISSHAPEN, Unreadable) as error:
        cause = f"its stored evidence, {stored.name}, was refused: {'it lacks ' * isinstance(error, KeyError)}{error}"
        return {**refused, "collected_at": stored.collected_at, "error": cause, "refused": True}

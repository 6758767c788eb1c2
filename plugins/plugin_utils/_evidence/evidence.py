"""Evidence files: one for each host, holding what was observed and naming the policy of the day."""

from __future__ import annotations

import calendar
import datetime
import functools
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...module_utils._core.host import UNREADABLE, Unreadable
from .._core import collection
from . import stored_policy
from .run import writing

SCHEMA_VERSION = 2
MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 32
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
MAX_NAME = 200
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
# What evidence of the wrong shape can raise.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class Observed(dict):  # type: ignore[type-arg]
    """A mapping that raises Unreadable for a value that the host could not read.

    A check therefore cannot take such a value for an empty one, however it is written.
    """

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if isinstance(value, dict) and UNREADABLE in value and len(value) == 1:
            raise Unreadable(dict.get(value, UNREADABLE))
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 - dict.get would bypass __getitem__


def moment(since_epoch: float) -> str:
    # For a host's absurd number this raises one of MISSHAPEN, where gmtime raises OSError.
    return (EPOCH + datetime.timedelta(seconds=int(since_epoch))).strftime(TIME_FORMAT)


def now() -> str:
    return moment(time.time())


@functools.lru_cache(maxsize=4096)
def seconds(text: str) -> int:
    return calendar.timegm(time.strptime(text, TIME_FORMAT))


def path_for(folder: Path, host: str) -> Path:
    name = quote(host, safe="", errors="replace")
    if len(name) > MAX_NAME:
        name = f"{name[:MAX_NAME]}~{hashlib.sha256(host.encode(errors='replace')).hexdigest()[:16]}"
    return folder / "evidence" / f"{name}.json"


def new_record(
    host: str, run_id: str, policy: dict[str, Any], error: str, groups: Iterable[str] = ()
) -> dict[str, Any]:
    """A record with no observations yet. `error` says why there are none."""
    return {
        "schema_version": SCHEMA_VERSION,
        "collection_version": collection.version(),
        "run": run_id,
        "host": host,
        "collected_at": now(),
        "policy": policy,
        "groups": list(groups),
        "notes": [],
        "error": error,
        "refused": False,
        "probes": None,
    }


def parse_probes(text: object) -> dict[str, Any]:
    """What a host sent. It is not trusted, so it raises ValueError past the limits."""
    if not isinstance(text, str):
        raise ValueError("it sent no evidence")
    if len(text) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
    try:
        probes = json.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    if not isinstance(probes, dict):
        raise ValueError("it is not a JSON object")
    level: list[Any] = [probes]
    for _depth in range(MAX_DEPTH):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        level = [child for child in children if isinstance(child, (dict, list))]
    if level:
        raise ValueError(TOO_DEEP)
    return probes


def save(folder: Path, record: Mapping[str, Any]) -> None:
    """Its policy goes into the folder's own files."""
    with writing(path_for(folder, record["host"])) as file:
        stored = {**record, "policy": stored_policy.save(folder, record["policy"])}
        file.write(json.dumps(stored, indent=1).encode() + b"\n")


class _Gap(dict[str, Any]):
    """Stands for what could not be read."""


def _guarded(mapping: dict[str, Any]) -> dict[str, Any]:
    """Most mappings have no gap, and a plain one is several times quicker to read."""
    if UNREADABLE in mapping and len(mapping) == 1:
        return _Gap(mapping)
    return Observed(mapping) if _Gap in map(type, mapping.values()) else mapping


def parse(content: bytes) -> Any:
    return json.loads(content, object_hook=_guarded)


def as_observed(probes: dict[str, Any]) -> Observed:
    """For judging evidence that is not stored."""
    observed: Observed = parse(json.dumps(probes).encode())
    return observed


def read(name: str, read_file: Callable[[str], bytes]) -> Observed:
    """A record of any version so far, with its policy. `read_file` gives a file of its report folder or bundle."""
    record: Observed = parse(read_file(name))
    if record["schema_version"] not in (1, SCHEMA_VERSION):
        raise ValueError("it is of a later format, which needs a newer release of this collection")
    if record["schema_version"] != 1:
        record["policy"] = stored_policy.load(record["policy"], read_file)
    return record


def load(path: Path) -> Observed:
    folder = path.parent.parent
    return read(f"{path.parent.name}/{path.name}", lambda name: (folder / name).read_bytes())


def load_from_run(folder: Path, host: str, run_id: str) -> Observed | None:
    """None if this run stored nothing for the host. A file left by an earlier run does not count."""
    try:
        record = load(path_for(folder, host))
    except (OSError, *MISSHAPEN):
        return None
    return record if record.get("run") == run_id else None

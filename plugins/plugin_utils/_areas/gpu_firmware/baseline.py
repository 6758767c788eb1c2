"""Reading a baseline: the approved firmware of each GPU model, and the GPUs of each host."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ....module_utils._core.files import replace_file
from ....module_utils._core.gpu.record import pci_address
from ..._ansible import internals
from ..._core.errors import Invalid
from ..._core.user_files import read_text
from ..._policy.values import nearest

SCHEMA_VERSION = 1
MAX_DEPTH = 8
GPU_KEYS = ("pci_address", "model", "serial", "uuid")


def _node(event: Any, events: Iterator[Any], depth: int) -> Any:
    """Every value stays text, so that a serial number keeps its zeros."""
    line = f"line {event.start_mark.line + 1}"
    if isinstance(event, yaml.ScalarEvent):
        return None if not event.style and event.value in ("", "~", "null") else event.value.strip()
    if isinstance(event, yaml.AliasEvent):
        raise ValueError(f"{line} has an alias; write the value out")
    if depth > MAX_DEPTH:
        raise ValueError(f"{line} is nested more than {MAX_DEPTH} deep")
    items = []
    while not isinstance(child := next(events), yaml.CollectionEndEvent):
        items.append(_node(child, events, depth + 1))
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    mapping = {}
    for key, value in zip(items[::2], items[1::2]):
        if not isinstance(key, str) or key in mapping:
            raise ValueError(f"the mapping at {line} has the key {str(key)[:80]} twice, or one that is not text")
        mapping[key] = value
    return mapping


def _document(text: str) -> Any:
    events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    documents = [_node(event, events, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    if len(documents := [each for each in documents if each is not None]) != 1:
        raise ValueError("it must hold one YAML document")
    return documents[0]


def _mapping(value: Any, where: str, keys: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value or {}, dict):
        raise ValueError(f"{where} must be a mapping")
    for key in value or ():
        if keys and key not in keys:
            raise ValueError(f"{where} has the unknown key {key[:80]}; did you mean {nearest(key, keys)}")
    return dict(value or {})


def _model(value: Any, where: str) -> dict[str, Any]:
    model, firmware = _mapping(value, where, ("name", "firmware")), {}
    for component, listed in _mapping(model.get("firmware"), f"{where}: firmware").items():
        versions = firmware[component.lower()] = [listed] if isinstance(listed, str) else listed
        if (
            not isinstance(versions, list)
            or not versions
            or not all(isinstance(each, str) and each for each in versions)
        ):
            raise ValueError(f"{where}: {component} must list one version or more; to approve any, remove its line")
    if not firmware:
        raise ValueError(f"{where} approves no firmware")
    return {"name": str(model.get("name") or ""), "firmware": firmware}


def _gpus(value: Any, where: str) -> list[dict[str, Any]]:
    if not isinstance(value, list):
        raise ValueError(f"{where} must be a list of GPUs, or [] for none")
    gpus = [{**dict.fromkeys(GPU_KEYS), **_mapping(each, f"a GPU of {where}", GPU_KEYS)} for each in value]
    for gpu in gpus:
        gpu["pci_address"] = pci_address(gpu["pci_address"])
        if not gpu["pci_address"] or not all(isinstance(each or "", str) for each in gpu.values()):
            raise ValueError(
                f"each GPU of {where} needs a pci_address, as in 0000:0a:00.0, and text for its other keys"
            )
    if len({gpu["pci_address"] for gpu in gpus}) < len(gpus):
        raise ValueError(f"{where} has one pci_address twice")
    return gpus


def parse(text: str) -> dict[str, Any]:
    """Raises ValueError or YAMLError."""
    document = _mapping(_document(text), "it", ("schema_version", "models", "hosts"))
    if document.get("schema_version") != str(SCHEMA_VERSION):
        raise ValueError(f"its schema_version is not {SCHEMA_VERSION}")
    return {
        "models": {
            key.lower(): _model(each, f"the model {key}")
            for key, each in _mapping(document.get("models"), "models").items()
        },
        "hosts": {
            name: _gpus(each, f"the host {name}") for name, each in _mapping(document.get("hosts"), "hosts").items()
        },
    }


def load(path: Path) -> dict[str, Any]:
    """Raises Invalid. Each task of each host asks, so the run's forks share one parse, as JSON."""
    text = read_text(path, "The baseline")
    digest = hashlib.sha256(text.encode()).hexdigest()
    cache = internals.shared_by_forks(f"gpusec-baseline-{digest}.json")
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(cache.read_bytes()))
    try:
        baseline = parse(text)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise Invalid(f"{path} is not a baseline: {cause}. docs/firmware.md gives the format.") from None
    with contextlib.suppress(OSError):
        replace_file(str(cache), json.dumps(baseline).encode(), 0o600)
    return baseline

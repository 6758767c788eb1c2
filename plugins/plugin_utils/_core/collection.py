"""Where the collection is installed, and its version."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[3]


def load_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@functools.cache
def version() -> str:
    # A built collection has the manifest in place of galaxy.yml.
    manifest = ROOT / "MANIFEST.json"
    about = (
        json.loads(manifest.read_bytes())["collection_info"] if manifest.exists() else load_yaml(ROOT / "galaxy.yml")
    )
    return str(about["version"])

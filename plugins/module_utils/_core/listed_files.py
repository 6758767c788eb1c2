"""Files that a role's task lists, so that it writes them all in one round trip."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .enforcement import Enforcement

FILES_ARGUMENT: dict[str, Any] = {
    "files": {
        "type": "list",
        "elements": "dict",
        "required": True,
        "required_one_of": [("content", "link")],
        "options": {
            "path": {"type": "path", "required": True},
            "content": {"type": "str"},
            "link": {"type": "str"},
            "mode": {"type": "str", "default": "0644"},
            "wanted": {"type": "bool", "default": True},
        },
    }
}


def put_files(run: Enforcement, files: Iterable[Mapping[str, Any]]) -> None:
    for file in files:
        if not file["wanted"]:
            run.remove(file["path"])
        elif file["link"]:
            run.link(file["path"], file["link"])
        else:
            run.write(file["path"], file["content"], int(file["mode"], 8))

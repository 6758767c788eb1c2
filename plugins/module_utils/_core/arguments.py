"""The options of every private module, as the documentation fragment `private` describes them."""

from __future__ import annotations

from typing import Any

from . import quick_start  # noqa: F401 pylint: disable=unused-import

PRIVATE: dict[str, Any] = {
    "supports_check_mode": True,
    "argument_spec": {
        # As one hidden string: Ansible would log a mapping, or mask each of its values wherever it appears in the result.
        "request": {"type": "json", "no_log": True},
        "step": {"type": "str"},
        "given": {"type": "dict"},
        "only_if": {"type": "list", "elements": "str"},
        "certificate_if": {"type": "list", "elements": "str"},
        "files": {"type": "list", "elements": "dict"},
        "packages": {"type": "dict"},
    },
}

"""make docs: write the pages that come from the code. A unit test fails while one is stale."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ansible_collections.gpusec.hardening.plugins.plugin_utils._core.collection import load_yaml
from ansible_collections.gpusec.hardening.plugins.plugin_utils._judge.catalogue import CHECKS
from ansible_collections.gpusec.hardening.plugins.plugin_utils._policy import roles

from lab.common import REPOSITORY

from . import changelog

NOTICE = "<!-- Written by `make docs` from {source}. Edit that instead. -->\n"
MAPPINGS = (
    "The mappings to controls are model-labelled. A check gives [partial evidence](evidence.md#frameworks) for each."
)


def _cell(text: str) -> str:
    return text.replace("|", "\\|")


def _default(value: Any) -> str:
    return "on under strict" if "gpusec_profile" in str(value) else f"`{json.dumps(value)}`"


def _option_rows(options: Mapping[str, Any], defaults: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, option in options.items():
        default = defaults.get(name, option.get("default"))
        shown = "required" if option.get("required") else "" if default is None else _default(default)
        choices = f" Values: {', '.join(f'`{choice}`' for choice in option['choices'])}." if "choices" in option else ""
        yield f"| `{prefix}{name}` | {option['type']} | {shown} | {_cell(option['description'])}{choices} |"
        yield from _option_rows(option.get("options", {}), {}, f"{prefix}{name}{'[]' * (option['type'] == 'list')}.")


def listed(role: str, kind: str) -> list[Any]:
    """The `files` or `packages` of each of the role's tasks."""
    tasks = [task for path in sorted(REPOSITORY.glob(f"roles/{role}/tasks/*.yml")) for task in load_yaml(path)]
    return [value[kind] for task in tasks for value in task.values() if isinstance(value, dict) and kind in value]


def _footprint(role: str) -> list[str]:
    paths = dict.fromkeys(file["dest"] for files in listed(role, "files") for file in files if "dest" in file)
    lines = [
        "[Files and packages](../../docs/files.md) lists all that the roles change. It can write these files from its templates:",
        "",
    ]
    return ["\n".join([*lines, *(f"- `{path}`" for path in paths)])] if paths else []


def role_page(role: str) -> str:
    spec = roles.specification(role)
    table = [
        "| Variable | Type | Default | Meaning |",
        "|---|---|---|---|",
        *_option_rows(spec["options"], roles.defaults(role)),
    ]
    parts = [
        NOTICE.format(source="meta/argument_specs.yml") + f"# {role}",
        f"{spec['short_description']}.",
        *spec["description"],
        # The roles under the collection's own prefix are the playbooks' steps, and set nothing up.
        *([] if role.startswith(roles.FLEET_ROLE) else [f"[How to undo it](../../docs/undo.md#{role})."]),
    ]
    return "\n\n".join([*parts, "\n".join(table), *_footprint(role)]) + "\n"


def checks_page() -> str:
    lines = [NOTICE.format(source="plugins/plugin_utils/_areas") + "# Checks", "", MAPPINGS]
    area = None
    for check in CHECKS.values():
        if check.area != area:
            area = check.area
            lines += [
                "",
                f"## {area}",
                "",
                "| Check | Severity and threat | Expected | Why | Remedy | Controls |",
                "|---" * 6 + "|",
            ]
        advice = (
            ", advice under standard" if check.strict_variable else ", advice until set" if check.site_variable else ""
        )
        rating = f"{check.severity}{advice}; {check.threat}"
        cells = [f"`{check.id}`", rating, check.expected, check.why, check.remedy, ", ".join(check.controls)]
        lines.append(f"| {' | '.join(map(_cell, cells))} |")
    return "\n".join(lines) + "\n"


def pages() -> dict[str, str]:
    of_roles = {f"roles/{role}/README.md": role_page(role) for role in roles.names()}
    return {"CHANGELOG.md": changelog.page(), "docs/checks.md": checks_page(), **of_roles}


if __name__ == "__main__":
    for path, text in pages().items():
        (REPOSITORY / path).write_text(text)

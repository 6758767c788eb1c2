"""report.html: one page that needs no other file. Its scripts draw each view from the data that it holds."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import jinja2

from .._judge.history import History
from . import groups, page_data
from .commands import NO_INVENTORY
from .summary import summarize

FOLDER = Path(__file__).with_name("web")
SCRIPTS = ("data", "filter", "parts", "overview", "findings", "fleet", "controls", "history", "main")


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _read(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def stream(report: groups.Report, run_options: str = NO_INVENTORY, history: History | None = None) -> Iterator[str]:
    style = _read("page.css")
    script = '"use strict";\n' + "".join(_read(f"{name}.js") for name in SCRIPTS)
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    data = json.dumps(page_data.of(report, run_options, history), separators=(",", ":"))
    return environment.from_string(_read("page.html.j2")).generate(
        report=report,
        period=groups.period(report),
        summary=summarize(report, run_options),
        groups=groups.by_check(report),
        # With no "<", nothing in it can end the element that holds it.
        data=data.replace("<", r"\u003c"),
        style=style,
        script=script,
        policy=f"default-src 'none'; base-uri 'none'; form-action 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'",
    )
